//! A folder in `kept` that one holder has at a time.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::stamp::{Stamp, now};
use crate::store::FileLock;
use crate::{Result, Store, digest_of, sys};

const CONDEMNED: &str = "deleted";

#[derive(Debug)]
pub(crate) struct Slot {
    pub(super) dir: PathBuf,
    _lock: FileLock,
}

impl Slot {
    /// The first free slot of this pool and affinity. Affinities whose short names collide only share copies.
    pub(super) fn acquire(store: &Store, pool: char, affinity: &str) -> Result<Self> {
        let _guard = store.guard()?;
        let name = &digest_of(affinity.as_bytes()).to_string()[..6];
        let mut number = 0;
        loop {
            let dir = store.path().join("kept").join(format!("{pool}{name}{number}"));
            fs::create_dir_all(&dir).doing("create", &dir)?;
            if let Some(slot) = Self::try_lock(&dir)? {
                slot.touch();
                return Ok(slot);
            }
            number += 1;
        }
    }

    /// The caller must keep housekeeping away.
    pub(super) fn try_lock(dir: &Path) -> Result<Option<Self>> {
        Ok(FileLock::try_exclusive(&dir.join("lock"))?.map(|lock| Self { dir: dir.into(), _lock: lock }))
    }

    /// Moves a slot that nobody holds out of use, and returns what to delete. Guards must be excluded.
    pub fn condemn(dir: &Path) -> Result<Option<PathBuf>> {
        if dir.extension().is_some_and(|extension| extension == CONDEMNED) {
            return Ok(Some(dir.into()));
        }
        if Self::try_lock(dir)?.is_none() {
            return Ok(None);
        }
        let condemned = dir.with_file_name(format!("{:x}.{CONDEMNED}", now()));
        fs::rename(dir, &condemned).doing("rename", dir).map(|()| Some(condemned))
    }

    pub fn last_used(dir: &Path) -> i64 {
        Stamp::at(&dir.join("lock")).map_or(0, |stamp| stamp.modified)
    }

    /// What the holder hands to tests.
    pub(super) fn content(&self) -> PathBuf {
        self.dir.join("d")
    }

    pub(super) fn note(&self) -> PathBuf {
        self.dir.join("note")
    }

    fn touch(&self) {
        let _ = sys::set_modified(&self.dir.join("lock"), now());
    }
}
