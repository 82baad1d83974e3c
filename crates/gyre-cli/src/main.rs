//! The `gyre` program.

mod ci;
mod commands;
mod connection;
mod daemon;
mod failure;
mod follow;
mod home;
mod interrupt;
mod item_user;
mod lookup;
mod output;
mod session;

use std::process::ExitCode;

use clap::Parser;

/// Reading a million results or MSBuild items is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "gyre", version, about, after_help = failure::EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print only JSON on stdout
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

fn main() -> ExitCode {
    gyre_process::warden_entry();
    if let Some(args) = harness_arguments() {
        return gyre_harness::main(args);
    }
    let Cli { command, json } = Cli::parse();
    ExitCode::from(command.run(json).unwrap_or_else(|failure| failure.report(json)) as u8)
}

/// The harness has a syntax of its own. Agents reach it through a link to this program named `xharness`.
fn harness_arguments() -> Option<std::env::ArgsOs> {
    let mut args = std::env::args_os();
    let is_linked = std::path::Path::new(&args.next()?).file_stem()? == "xharness";
    (is_linked || args.next()? == "harness").then_some(args)
}
