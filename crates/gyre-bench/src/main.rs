//! Measures Gyre against its speed goals, on Linux. See `docs/benchmark.md`.

mod big_payload;
mod cluster;
mod postgres;
mod project;
mod relay;
mod rig;
mod sample;
mod sqlite;
mod stand_in;
mod stopwatch;
mod table;
mod topics;

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use rig::{Bench, Rig, User};
use table::{Row, Table};
use topics::TOPICS;

/// Measures Gyre against its speed goals. Exits with 1 if it misses one or gives a wrong answer.
#[derive(Parser)]
struct Args {
    /// The topics to run [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(TOPICS.iter().map(|topic| topic.name)))]
    names: Vec<String>,
    /// The program to measure [default: a release build of this workspace]
    #[arg(long, value_name = "PATH")]
    gyre: Option<PathBuf>,
    /// Rounds to take the median of. The longest rows get a third as many, and the shortest five times as many
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Shrinks the work, as in 0.1, to try a row out. The goals are meant for full size
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Where to keep scratch files: on a real disk, and open to all users
    #[arg(long, value_name = "FOLDER", default_value = "/var/tmp")]
    dir: PathBuf,
}

fn main() -> ExitCode {
    match stopwatch::entry().unwrap_or_else(|| run(Args::parse())) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.scale > 0.0 && args.scale <= 1.0, "--scale must be above 0, and at most 1");
    let gyre = args.gyre.map_or_else(build_gyre, Ok)?;
    let bench = Bench::new(&gyre, &args.dir, args.rounds.into(), args.scale)?;
    let mut table = Table::start(args.scale);
    let is_chosen = |name| args.names.is_empty() || args.names.iter().any(|chosen| chosen == name);
    for topic in TOPICS.iter().filter(|topic| is_chosen(topic.name)) {
        let both = topic.also_unprivileged && rustix::process::geteuid().is_root();
        for user in [User::Own].into_iter().chain(both.then_some(User::Nobody)) {
            let suffix = match user {
                _ if !both => "",
                User::Own => ", as root",
                User::Nobody => ", as nobody",
            };
            let started = Instant::now();
            let rows = Rig::new(&bench, user).and_then(|rig| (topic.run)(&rig));
            if rig::check_interrupt().is_err() {
                return Ok(ExitCode::from(130));
            }
            let rows = rows.unwrap_or_else(|error| {
                eprintln!("error in {}{suffix}: {error:#}", topic.name);
                vec![Row::broken(topic.name)]
            });
            rows.iter().for_each(|row| table.print(row, suffix));
            table.note_time(format!("{}{suffix}", topic.name), started.elapsed());
        }
    }
    Ok(if table.finish() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn build_gyre() -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--release", "--package=gyre-cli", "--bin=gyre"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; name a program with --gyre")?;
    ensure!(built.status.success(), "cannot build gyre");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<serde_json::Value>();
    let program = messages.flatten().find_map(|message| message["executable"].as_str().map(PathBuf::from));
    program.context("cargo named no program")
}
