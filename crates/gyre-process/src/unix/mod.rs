//! On Unix, commands are children of a helper process, which outlives the agent just long enough to kill them.
//!
//! ```text
//! agent ── guard ── helper ── command ── ...
//! ```
//!
//! The guard does nothing but clean up if the helper is killed, as by a command that kills its parent.

mod client;
mod helper;
mod signals;
mod spawn;
mod supervisor;
mod tree;
mod wire;

#[cfg_attr(target_os = "linux", path = "table_proc.rs")]
#[cfg_attr(not(target_os = "linux"), path = "table_ps.rs")]
mod table;

use std::{io, os::unix::fs::PermissionsExt, path::Path};

pub(crate) use client::{Backend, Interrupter};
pub use helper::warden_entry;
pub(crate) use spawn::start_debugger;
pub(crate) use table::{describe_threads, loaded_files};

pub(crate) fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
