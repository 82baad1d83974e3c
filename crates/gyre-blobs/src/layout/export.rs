//! Copying a tree into one of the user's folders.

use std::fs::{self, File};
use std::path::Path;

use gyre_digest::Digest;

use super::mirror::copy;
use super::{make_link, place};
use crate::error::{Context, if_found};
use crate::stamp::{FileType, Stamp};
use crate::{Kind, Result, Store, sys};

impl Store {
    /// Copies `tree` into `dir`. Files and links of the same names are replaced, and everything else stays.
    pub fn export(&self, tree: Digest, dir: impl AsRef<Path>) -> Result<()> {
        let dir = dir.as_ref();
        let tree = self.tree(tree)?;
        fs::create_dir_all(dir).doing("create", dir)?;
        let mut new_dirs = Vec::new();
        let (links, others): (Vec<_>, _) =
            tree.entries().iter().partition(|it| matches!(it.kind, Kind::Symlink { .. }));
        for entry in others.into_iter().chain(links) {
            let path = place(dir, entry)?;
            match if_found(Stamp::at(&path)).doing("check", &path)? {
                Some(found) if found.kind == FileType::Dir && entry.kind == Kind::Dir => continue,
                Some(_) => sys::remove_file(&path).doing("replace", &path)?,
                None => {}
            }
            match &entry.kind {
                Kind::Dir => {
                    fs::create_dir(&path).doing("create", &path)?;
                    new_dirs.push((path, entry.mode));
                }
                Kind::Symlink { target } => make_link(target, &path).doing("create", &path)?,
                Kind::File { digest, size } => {
                    let mut file = File::create_new(&path).doing("create", &path)?;
                    copy(self, &mut file, &path, *digest, *size)
                        .inspect_err(|_| drop(sys::remove_file(&path)))?;
                    sys::set_file_mode(&file, entry.mode).doing("set the mode of", &path)?;
                }
            }
        }
        new_dirs
            .iter()
            .rev()
            .try_for_each(|(path, mode)| sys::set_mode(path, *mode).doing("set the mode of", path))
    }
}
