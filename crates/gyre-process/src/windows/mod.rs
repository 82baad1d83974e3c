//! On Windows, each command runs in a job object, which the system empties if the agent dies.

mod backend;
mod job;
mod table;

use std::{
    io,
    os::windows::{
        io::{FromRawHandle, OwnedHandle},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Command},
};

use windows_sys::Win32::{
    Foundation::{HANDLE, INVALID_HANDLE_VALUE},
    System::Threading::CREATE_NO_WINDOW,
};

pub(crate) use backend::{Backend, Interrupter};
pub(crate) use table::loaded_files;

use crate::User;

/// Call this first in `main`. It does nothing on Windows, where a warden needs no helper process.
pub fn warden_entry() {}

pub(crate) fn is_executable(file: &Path) -> bool {
    file.is_file()
}

pub(crate) fn describe_threads(_pid: u32) -> String {
    String::new()
}

pub(crate) fn start_debugger(mut command: Command, _user: Option<&User>) -> io::Result<Child> {
    command.creation_flags(CREATE_NO_WINDOW).spawn()
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` is what a call that makes a handle has just returned.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and has no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
