//! Locks between processes. The system releases them when a process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::error::Context;
use crate::{Result, Store, sys};

#[derive(Debug)]
pub(crate) struct FileLock(pub File);

impl FileLock {
    pub fn exclusive(path: &Path) -> Result<Self> {
        Self::wait(path, File::lock)
    }

    /// `None` if another holds it.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open(path).doing("open", path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).doing("lock", path),
        }
    }

    fn wait(path: &Path, lock: fn(&File) -> io::Result<()>) -> Result<Self> {
        let file = open(path).doing("open", path)?;
        loop {
            match lock(&file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => return other.doing("lock", path).map(|()| Self(file)),
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> io::Result<File> {
    sys::private_file().read(true).write(true).create(true).truncate(false).open(path)
}

/// While one exists, housekeeping removes nothing. Content that is checked or stored under a guard, and pinned or
/// refreshed before the guard ends, cannot vanish in between.
pub(crate) struct Guard {
    _lock: FileLock,
}

impl Store {
    pub(crate) fn guard(&self) -> Result<Guard> {
        self.with_folders(|| {
            Ok(Guard { _lock: FileLock::wait(&self.path().join("lock"), File::lock_shared)? })
        })
    }

    /// Waits until no guard exists, and keeps new ones waiting.
    pub(super) fn exclude_guards(&self) -> Result<FileLock> {
        FileLock::exclusive(&self.path().join("lock"))
    }
}
