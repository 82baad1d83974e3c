//! Start, watch and kill a process tree.
//!
//! A [`Warden`] runs one command at a time, keeps its output in a capped log, and makes sure that
//! nothing the command started outlives it. Programs that use one call [`warden_entry`] first thing
//! in `main`. [`Script`] and [`CappedLog`] also work alone, for commands that something else starts.

mod crash;
mod evidence;
mod log;
mod mask;
mod process;
mod run;
mod script;
mod session;
mod user;
mod warden;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;

pub use crash::{crash_name, signal_name};
pub use log::{CappedLog, LogSummary, SMALL_LOG_BYTES};
pub use platform::warden_entry;
pub use run::{Ending, Exit, Program, Run};
pub use script::{Conclusion, PreparedScript, Script, Shell};
pub use user::User;
pub use warden::{Canceller, Warden, WardenOptions};

use std::{io, path::Path};

/// Says in an error what was being done, and to which file.
fn failed_to<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> io::Error + 'a {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

/// Makes an empty file. On Unix it is a new one, so a link that a command left in its place leads nowhere.
fn replace_file(path: &Path) -> io::Result<std::fs::File> {
    if cfg!(windows) {
        // There, the name of a deleted file can stay taken for as long as anyone has it open.
        return std::fs::File::create(path).map_err(failed_to("create", path));
    }
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => std::fs::File::create_new(path),
    }
    .map_err(failed_to("create", path))
}
