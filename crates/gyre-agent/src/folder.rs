//! An agent's own folder. Folders are numbered and reused, which keeps paths short and names stable.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use uuid::Uuid;

pub(crate) struct Folder {
    pub path: PathBuf,
    /// Tells this folder's agent from the others on machines of the same name.
    pub suffix: String,
    _lock: File,
}

impl Folder {
    /// The first folder in `parent` that no live agent has.
    pub fn claim(parent: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let path = std::path::absolute(parent.join(number.to_string()))?;
            fs::create_dir_all(&path)?;
            let mut lock = File::options().read(true).append(true).create(true).open(path.join("id"))?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    number += 1;
                    continue;
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
            let mut suffix = String::new();
            if lock.read_to_string(&mut suffix)? == 0 {
                suffix = Uuid::new_v4().simple().to_string()[..6].to_owned();
                lock.write_all(suffix.as_bytes())?;
            }
            return Ok(Self { path, suffix, _lock: lock });
        }
    }
}
