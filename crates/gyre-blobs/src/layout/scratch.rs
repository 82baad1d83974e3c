//! A folder that is emptied and used again.

use std::fs;
use std::path::Path;

use super::Access;
use super::folder::Folder;
use crate::Result;

/// While tests leave it alone, each call costs one `stat`.
#[derive(Debug)]
pub struct Scratch {
    folder: Folder,
    access: Access,
}

impl Scratch {
    /// Creates or empties `dir`.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Access::Private)
    }

    pub fn open_with(dir: impl AsRef<Path>, access: Access) -> Result<Self> {
        let mut scratch = Self { folder: Folder::new(dir.as_ref())?, access };
        scratch.clear().map(|()| scratch)
    }

    pub fn path(&self) -> &Path {
        &self.folder.path
    }

    /// False too if it can no longer be listed.
    pub fn is_empty(&self) -> bool {
        self.folder.is_pristine()
            || fs::read_dir(self.path()).is_ok_and(|mut children| children.next().is_none())
    }

    pub fn clear(&mut self) -> Result<()> {
        self.folder.clear(self.access)
    }

    /// Empties it, for another user if need be.
    pub fn clear_for(&mut self, access: Access) -> Result<()> {
        if std::mem::replace(&mut self.access, access) == access {
            self.clear()
        } else {
            self.folder.replace(access)
        }
    }
}
