//! A folder that is made equal to a tree by changing only what differs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::{Access, LayOut, make_link, place};
use crate::error::Context;
use crate::parallel::{threads_for, try_map};
use crate::remove::remove_known;
use crate::stamp::{FileType, Stamp, on_disk};
use crate::store::{hash_file, notes};
use crate::tree::join;
use crate::{Entry, Error, Kind, Result, Store, Tree, digest_of, sys};

/// Writes a new file's content.
pub(super) type Fill = fn(&Store, &mut File, &Path, Digest, u64) -> Result<()>;

pub(super) fn copy(store: &Store, file: &mut File, path: &Path, digest: Digest, _size: u64) -> Result<()> {
    store.copy_blob(digest, |chunk| file.write_all(chunk).doing("write", path))
}

/// While a path has this stamp, it has this content.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub stamp: Stamp,
    pub content: Option<Digest>,
}

impl Record {
    pub fn has_content(&self, path: &Path) -> bool {
        let hash = || sys::open_plain(path).and_then(hash_file).ok().map(|(digest, _)| digest);
        self.content.is_some() && hash() == self.content
    }
}

fn content(kind: &Kind) -> Option<Digest> {
    match kind {
        Kind::File { digest, .. } => Some(*digest),
        Kind::Symlink { target } => Some(digest_of(target.as_bytes())),
        Kind::Dir => None,
    }
}

type Saved = ([u8; 32], Access, Option<Stamp>, HashMap<String, Record>);

#[derive(Debug)]
pub(super) struct Mirror {
    pub folder: Folder,
    pub records: HashMap<String, Record>,
    access: Access,
    /// False after a restart, when a file may have kept its stamp and lost its data.
    stamps_are_proof: bool,
    unsaved: bool,
}

impl Mirror {
    pub fn new(dir: &Path) -> Result<Self> {
        let (folder, records) = (Folder::new(dir)?, HashMap::new());
        Ok(Self { folder, records, access: Access::Private, stamps_are_proof: cfg!(unix), unsaved: false })
    }

    /// An outdated note is harmless: it vouches only for files that still have the stamps in it.
    pub fn load(dir: &Path, note: &Path) -> Result<Self> {
        let mut mirror = Self::new(dir)?;
        if let Some((boot, access, top, records)) = notes::read::<Saved>(note) {
            (mirror.access, mirror.folder.known, mirror.records) = (access, top, records);
            mirror.stamps_are_proof &= boot == *sys::BOOT;
        }
        Ok(mirror)
    }

    pub fn save(&mut self, note: &Path) {
        if std::mem::take(&mut self.unsaved) {
            notes::write(note, &(*sys::BOOT, self.access, self.folder.known, &self.records));
        }
    }

    pub fn bytes(&self) -> i64 {
        self.records.values().map(|record| on_disk(record.stamp.size) as i64).sum()
    }

    pub fn repair(&mut self, store: &Store, tree: &Tree, how: LayOut, fill: Fill) -> Result<()> {
        if self.access != how.access {
            self.records.clear();
            self.folder.replace(how.access)?;
            self.access = how.access;
        }
        if tree.entries().is_empty() {
            self.unsaved |= !self.records.is_empty();
            self.records.clear();
            return self.folder.clear(how.access);
        }
        let mut kept = vec![None; tree.entries().len()];
        let root = self.folder.path.clone();
        let restored = self.folder.restore(how.access);
        if restored.and_then(|_| Survey { mirror: self, tree, how }.prune(&root, "", &mut kept)).is_err() {
            kept.fill(None);
            self.folder.replace(how.access)?;
        }
        self.unsaved |= !self.stamps_are_proof || kept.contains(&None) || kept.len() != self.records.len();
        self.records.retain(|path, _| tree.position(path).is_some_and(|index| kept[index].is_some()));
        self.stamps_are_proof = cfg!(unix);

        let lacking =
            || tree.entries().iter().zip(&kept).filter(|(_, kept)| kept.is_none()).map(|(entry, _)| entry);
        let of_kind =
            |wanted: fn(&Kind) -> bool| lacking().filter(|entry| wanted(&entry.kind)).collect::<Vec<_>>();
        let mut newest = None;
        // Links come last, so that nothing is ever written through one.
        for entries in [
            of_kind(|kind| *kind == Kind::Dir),
            of_kind(|kind| matches!(kind, Kind::File { .. })),
            of_kind(|kind| matches!(kind, Kind::Symlink { .. })),
        ] {
            let sizes: Vec<u64> = entries.iter().filter_map(|entry| Some(entry.file()?.1)).collect();
            let threads =
                threads_for(sizes.len(), sizes.iter().fold(0, |sum, size| size.saturating_add(sum)));
            let stamps = try_map(&entries, threads, |entry| create(store, &root, entry, how, fill))?;
            for (entry, stamp) in entries.iter().zip(stamps) {
                newest = newest.max(Some(stamp.changed));
                self.records.insert(entry.path.clone(), Record { stamp, content: content(&entry.kind) });
            }
        }
        // Folders stay writable until they are filled.
        for (entry, mode) in tree.entries().iter().zip(kept).rev() {
            if entry.kind == Kind::Dir && mode != Some(how.mode(entry)) {
                let path = place(&root, entry)?;
                sys::set_mode(&path, how.mode(entry)).doing("set the mode of", &path)?;
            }
        }
        newest.map_or(Ok(()), |newest| self.folder.wait_past(newest))
    }
}

struct Survey<'a> {
    mirror: &'a Mirror,
    tree: &'a Tree,
    how: LayOut,
}

impl Survey<'_> {
    /// Removes all that is not as the tree has it, and notes the mode of the rest by its place in the tree.
    fn prune(&self, dir: &Path, name: &str, kept: &mut [Option<u32>]) -> io::Result<()> {
        let mut unwanted = Vec::new();
        let mut dirs = Vec::new();
        for child in fs::read_dir(dir)? {
            let child = child?;
            let stamp = Stamp::from(child.metadata()?);
            let index = child.file_name().to_str().and_then(|child| self.tree.position(&join(name, child)));
            match index.filter(|index| self.is_right(&self.tree.entries()[*index], &stamp, &child)) {
                Some(index) if stamp.kind == FileType::Dir => dirs.push((child.path(), index, stamp.mode)),
                Some(index) => kept[index] = Some(stamp.mode),
                None => unwanted.push((child.path(), stamp.kind)),
            }
        }
        unwanted.iter().try_for_each(|(path, kind)| remove_known(path, *kind))?;
        for (path, index, mode) in dirs {
            if mode & 0o700 != 0o700 {
                sys::set_mode(&path, mode | 0o700)?;
            }
            sys::strip_attributes(&path)?;
            kept[index] = Some(mode | 0o700);
            self.prune(&path, &self.tree.entries()[index].path, kept)?;
        }
        Ok(())
    }

    fn is_right(&self, entry: &Entry, found: &Stamp, child: &fs::DirEntry) -> bool {
        let Some(record) = self.mirror.records.get(&entry.path) else { return false };
        let proof = self.mirror.stamps_are_proof;
        let unchanged = record.stamp == *found && record.content == content(&entry.kind);
        match entry.kind {
            Kind::Dir => found.is_same_dir(&record.stamp),
            Kind::Symlink { .. } => unchanged && found.kind == FileType::Symlink && proof,
            Kind::File { .. } => {
                let same_mode = cfg!(windows) || found.mode == self.how.mode(entry);
                unchanged
                    && found.kind == FileType::File
                    && same_mode
                    && (proof || record.has_content(&child.path()))
            }
        }
    }
}

fn create(store: &Store, root: &Path, entry: &Entry, how: LayOut, fill: Fill) -> Result<Stamp> {
    let path = &place(root, entry)?;
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::invalid(
            path.display(),
            "the payload has another name that this file system takes for the same",
        ),
        _ => Error::io("create", path)(error),
    };
    match &entry.kind {
        Kind::Dir => sys::private_dir().create(path).map_err(failed)?,
        Kind::Symlink { target } => make_link(target, path).map_err(failed)?,
        Kind::File { digest, size } => {
            let mut file = sys::private_file().write(true).create_new(true).open(path).map_err(failed)?;
            fill(store, &mut file, path, *digest, *size)?;
            sys::set_file_mode(&file, how.mode(entry)).doing("set the mode of", path)?;
        }
    }
    how.access.give(path).doing("change the owner of", path)?;
    Stamp::at(path).doing("check", path)
}
