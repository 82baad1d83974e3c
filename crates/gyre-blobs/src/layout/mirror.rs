//! A folder that is made equal to a tree by changing only what differs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::survey::Survey;
use super::{Access, LayOut, make_link, place};
use crate::error::Context;
use crate::parallel::{threads_for, try_map};
use crate::stamp::{Stamp, on_disk};
use crate::store::{hash_file, notes};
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

pub(super) fn content(kind: &Kind) -> Option<Digest> {
    match kind {
        Kind::File { digest, .. } => Some(*digest),
        Kind::Symlink { target } => Some(digest_of(target.as_bytes())),
        Kind::Dir => None,
    }
}

type Saved = ([u8; 32], Access, Option<Stamp>, Vec<(String, Record)>);

#[derive(Debug)]
pub(super) struct Mirror {
    pub folder: Folder,
    /// Sorted by path.
    pub records: Vec<(String, Record)>,
    access: Access,
    /// False after a restart, when a file may have kept its stamp and lost its data.
    stamps_are_proof: bool,
    unsaved: bool,
}

impl Mirror {
    pub fn new(dir: &Path) -> Result<Self> {
        let (folder, records) = (Folder::new(dir)?, Vec::new());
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

    pub fn record(&self, path: &str) -> Option<&Record> {
        let index = self.records.binary_search_by(|(recorded, _)| recorded.as_str().cmp(path)).ok()?;
        Some(&self.records[index].1)
    }

    pub fn bytes(&self) -> i64 {
        self.records.iter().map(|(_, record)| on_disk(record.stamp.size) as i64).sum()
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
        let root = self.folder.path.clone();
        let recorded = notes::align(&self.records, tree.entries().iter().map(|entry| &*entry.path));
        let survey = Survey { tree, recorded, how, stamps_are_proof: self.stamps_are_proof };
        let mut kept = match self.folder.restore(how.access).and_then(|_| survey.prune(&root)) {
            Ok(kept) => kept,
            Err(_) => self.folder.replace(how.access).map(|()| vec![None; tree.entries().len()])?,
        };
        let newest = complete(store, &root, tree, how, fill, &mut kept);

        let intact = matches!(newest, Ok(None)) && self.stamps_are_proof;
        let same_paths =
            self.records.iter().map(|(path, _)| path).eq(tree.entries().iter().map(|it| &it.path));
        if !(intact && same_paths) {
            let records = tree.entries().iter().zip(kept);
            self.records =
                records.filter_map(|(entry, record)| Some((entry.path.clone(), record?))).collect();
            (self.stamps_are_proof, self.unsaved) = (cfg!(unix), true);
        }
        newest?.map_or(Ok(()), |newest| self.folder.wait_past(newest))
    }
}

/// Creates the entries that have no record, and returns the time of the last one.
fn complete(
    store: &Store,
    root: &Path,
    tree: &Tree,
    how: LayOut,
    fill: Fill,
    records: &mut [Option<Record>],
) -> Result<Option<i64>> {
    let entries = tree.entries();
    let mut lacking: [Vec<usize>; 3] = Default::default();
    for (index, entry) in entries.iter().enumerate().filter(|(index, _)| records[*index].is_none()) {
        // Links come last, so that nothing is ever written through one.
        let turn = match entry.kind {
            Kind::Dir => 0,
            Kind::File { .. } => 1,
            Kind::Symlink { .. } => 2,
        };
        lacking[turn].push(index);
    }
    let mut newest = None;
    for indexes in lacking {
        let sizes: Vec<u64> = indexes.iter().filter_map(|index| Some(entries[*index].file()?.1)).collect();
        let threads = threads_for(sizes.len(), sizes.iter().fold(0, |sum, size| size.saturating_add(sum)));
        let stamps = try_map(&indexes, threads, |index| create(store, root, &entries[*index], how, fill))?;
        for (index, stamp) in indexes.into_iter().zip(stamps) {
            newest = newest.max(Some(stamp.changed));
            records[index] = Some(Record { stamp, content: content(&entries[index].kind) });
        }
    }
    // Folders stay writable until they are filled.
    for (entry, record) in entries.iter().zip(records).rev() {
        if entry.kind == Kind::Dir && record.is_some_and(|record| record.stamp.mode != how.mode(entry)) {
            let path = place(root, entry)?;
            sys::set_mode(&path, how.mode(entry)).doing("set the mode of", &path)?;
        }
    }
    Ok(newest)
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
