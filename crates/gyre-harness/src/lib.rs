//! Runs test apps on Android, Apple platforms, browsers and WASI, from XHarness's command lines.
//! See `docs/xharness.md`.

#[macro_use]
mod log;

mod android;
mod apple;
mod command;
mod exit;
mod files;
mod options;
mod process;
mod record;
mod results;
mod sharing;
mod wasm;

use std::ffi::OsString;
use std::process::ExitCode;

use command::Command;
use exit::Code;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PLATFORMS: &[&[Command]] = &[android::COMMANDS, apple::COMMANDS, wasm::COMMANDS];

/// Runs one command line, given without the program's name.
///
/// The program must have called [`gyre_process::warden_entry`].
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let code = match args.into_iter().map(OsString::into_string).collect::<Result<Vec<_>, _>>() {
        Ok(words) => command::dispatch(&words),
        Err(word) => {
            eprintln!("xharness: the argument {} is not Unicode", word.display());
            Code::INVALID_ARGUMENTS
        }
    };
    process::release();
    log::flush();
    code.into()
}
