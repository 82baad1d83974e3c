//! Removing from a used folder all that is not as a tree has it.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::LayOut;
use super::mirror::{Record, content};
use crate::parallel::walk;
use crate::remove::remove_known;
use crate::stamp::{FileType, Stamp};
use crate::{Kind, Tree, sys};

pub(super) struct Survey<'a> {
    pub tree: &'a Tree,
    /// What was laid out at the path of each of the tree's entries.
    pub recorded: Vec<Option<Record>>,
    pub how: LayOut,
    pub stamps_are_proof: bool,
}

struct Dir {
    path: PathBuf,
    /// The entries below it, and the length of the start that their paths share.
    below: Range<usize>,
    prefix: usize,
}

type Kept = Vec<(usize, Record)>;

impl Survey<'_> {
    /// Returns a record for each entry that is in place. Folders are left writable.
    pub fn prune(&self, root: &Path) -> io::Result<Vec<Option<Record>>> {
        let mut all = vec![None; self.recorded.len()];
        let top = Dir { path: root.into(), below: 0..all.len(), prefix: 0 };
        let gather = |kept: Kept| {
            kept.into_iter().for_each(|(index, record)| all[index] = Some(record));
            Ok(())
        };
        walk(top, |dir| self.visit(&dir), gather).map(|()| all)
    }

    fn visit(&self, dir: &Dir) -> io::Result<(Kept, Vec<Dir>)> {
        let entries = &self.tree.entries()[dir.below.clone()];
        let (mut kept, mut dirs, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
        for child in fs::read_dir(&dir.path)? {
            let child = child?;
            let mut stamp = Stamp::from(child.metadata()?);
            let name = child.file_name();
            let found = entries
                .binary_search_by(|entry| entry.path.as_bytes()[dir.prefix..].cmp(name.as_encoded_bytes()));
            let Some(index) =
                found.ok().map(|at| dir.below.start + at).filter(|at| self.is_right(*at, &stamp, &child))
            else {
                unwanted.push((child.path(), stamp.kind));
                continue;
            };
            let entry = &self.tree.entries()[index];
            if stamp.kind == FileType::Dir {
                let path = child.path();
                if stamp.mode & 0o700 != 0o700 {
                    stamp.mode |= 0o700;
                    sys::set_mode(&path, stamp.mode)?;
                }
                sys::strip_attributes(&path)?;
                dirs.push(Dir { path, below: self.tree.below(index), prefix: entry.path.len() + 1 });
            }
            kept.push((index, Record { stamp, content: content(&entry.kind) }));
        }
        unwanted.iter().try_for_each(|(path, kind)| remove_known(path, *kind))?;
        Ok((kept, dirs))
    }

    fn is_right(&self, index: usize, found: &Stamp, child: &fs::DirEntry) -> bool {
        let entry = &self.tree.entries()[index];
        let Some(record) = &self.recorded[index] else { return false };
        let unchanged = record.stamp == *found && record.content == content(&entry.kind);
        match entry.kind {
            Kind::Dir => found.is_same_dir(&record.stamp),
            Kind::Symlink { .. } => unchanged && found.kind == FileType::Symlink && self.stamps_are_proof,
            Kind::File { .. } => {
                unchanged
                    && found.kind == FileType::File
                    && (cfg!(windows) || found.mode == self.how.mode(entry))
                    && (self.stamps_are_proof || record.has_content(&child.path()))
            }
        }
    }
}
