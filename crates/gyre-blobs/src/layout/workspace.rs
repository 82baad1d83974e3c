//! The folder that a work item runs in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gyre_digest::Digest;

use super::changes::{scan, was_written};
use super::mirror::{Mirror, Record, copy};
use super::{LayOut, Slot};
use crate::stamp::FileType;
use crate::store::hash_file;
use crate::{Result, Store, sys};

/// Larger files are not hashed by a mark, so `chmod` counts as a write to them.
const MAX_MARK_HASH: u64 = 64 << 20;

/// A private copy of one tree after another. Each is made by repairing the last.
#[derive(Debug)]
pub struct Workspace {
    store: Store,
    mirror: Mirror,
    marked: Option<HashMap<PathBuf, Record>>,
    slot: Option<Slot>,
}

impl Store {
    /// A workspace inside the store. It starts from what the last one of this `affinity` left, even in another
    /// process.
    pub fn workspace(&self, affinity: &str) -> Result<Workspace> {
        self.kept_workspace('w', affinity)
    }

    pub(super) fn kept_workspace(&self, pool: char, affinity: &str) -> Result<Workspace> {
        let slot = Slot::acquire(self, pool, affinity)?;
        let mirror = Mirror::load(&slot.content(), &slot.note())?;
        Ok(Workspace { store: self.clone(), mirror, marked: None, slot: Some(slot) })
    }
}

impl Workspace {
    /// Whatever is in `dir` goes at the first [`Self::lay_out`].
    pub fn open(store: &Store, dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { store: store.clone(), mirror: Mirror::new(dir.as_ref())?, marked: None, slot: None })
    }

    pub fn path(&self) -> &Path {
        &self.mirror.folder.path
    }

    /// Makes the folder exactly `tree`, or empty. No process may still be using it.
    pub fn lay_out(&mut self, tree: Option<Digest>, how: LayOut) -> Result<()> {
        let tree = tree.map(|tree| self.store.tree(tree)).transpose()?.unwrap_or_default();
        self.marked = None;
        let before = self.mirror.bytes();
        let result = self.mirror.repair(&self.store, &tree, how, copy);
        if self.slot.is_some() {
            self.store.count_usage(self.mirror.bytes() - before);
        }
        result
    }

    /// The files created or written since the last lay-out or mark, as sorted relative paths. A folder that cannot
    /// be listed is given in place of its files.
    pub fn changes(&self) -> Vec<PathBuf> {
        if self.mirror.folder.is_pristine() {
            return Vec::new();
        }
        let mut found = scan(self.path());
        found.retain(|(name, stamp)| was_written(self.path(), name, stamp, self.record(name)));
        if !found.is_empty() && self.marked.is_none() && cfg!(unix) {
            // A file that has only moved with its folder has the very same stamp.
            let laid_out: HashMap<_, _> =
                self.mirror.records.iter().map(|(_, record)| (record.stamp.identity, record.stamp)).collect();
            found.retain(|(_, stamp)| {
                stamp.kind != FileType::File || laid_out.get(&stamp.identity) != Some(stamp)
            });
        }
        let mut names: Vec<_> = found.into_iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        names
    }

    /// Makes [`Self::changes`] start from now.
    pub fn mark(&mut self) -> Result<()> {
        let mut marked = HashMap::new();
        for (name, stamp) in scan(self.path()) {
            let content = match self.record(&name) {
                Some(record) if record.stamp == stamp => record.content,
                _ if stamp.kind != FileType::File || stamp.size > MAX_MARK_HASH => None,
                _ => sys::open_plain(&self.path().join(&name))
                    .and_then(hash_file)
                    .ok()
                    .map(|(digest, _)| digest),
            };
            marked.insert(name, Record { stamp, content });
        }
        let newest = marked.values().map(|record| record.stamp.changed).max();
        self.marked = Some(marked);
        newest.map_or(Ok(()), |newest| self.mirror.folder.wait_past(newest))
    }

    pub(super) fn save(&mut self) {
        if let Some(slot) = &self.slot {
            self.mirror.save(&slot.note());
        }
    }

    fn record(&self, name: &Path) -> Option<&Record> {
        match &self.marked {
            Some(marked) => marked.get(name),
            None if cfg!(windows) => self.mirror.record(&name.to_str()?.replace('\\', "/")),
            None => self.mirror.record(name.to_str()?),
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.save();
    }
}
