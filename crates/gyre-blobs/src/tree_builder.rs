//! Making trees: from entries in any order, and from other trees.

use std::collections::BTreeMap;
use std::fmt::Display;

use gyre_digest::Digest;

use crate::store::{Guard, Purpose};
use crate::tree::{
    Entry, Kind, MAX_ENTRIES, Tree, check_path, join, normalize, stays_inside, too_many_entries,
};
use crate::{Error, Result, Store};

pub(crate) const DIR_MODE: u32 = 0o755;

#[derive(Default)]
pub(crate) struct TreeBuilder {
    entries: BTreeMap<String, (u32, Kind)>,
}

impl TreeBuilder {
    /// Replaces what is at the entry's path, except that two folders merge. Adds the folders above it.
    pub fn add(&mut self, Entry { path, mode, kind }: Entry) -> Result<(), String> {
        check_path(&path)?;
        for (end, _) in path.rmatch_indices('/') {
            let parent = &path[..end];
            match self.entries.get(parent) {
                Some((_, Kind::Dir)) => break,
                Some(_) => return Err(format!("{path:?} is inside {parent:?}, which is not a folder")),
                None => drop(self.entries.insert(parent.into(), (DIR_MODE, Kind::Dir))),
            }
        }
        if kind != Kind::Dir && matches!(self.entries.get(&path), Some((_, Kind::Dir))) {
            // '0' is the character after '/'.
            self.entries.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
        }
        let mode = if matches!(kind, Kind::Symlink { .. }) { 0o777 } else { mode & 0o777 };
        self.entries.insert(path, (mode, kind));
        if self.entries.len() > MAX_ENTRIES { Err(too_many_entries()) } else { Ok(()) }
    }

    pub fn get(&self, path: &str) -> Option<&(u32, Kind)> {
        self.entries.get(path)
    }

    /// Makes `path` a folder, whatever it or those above it were.
    pub fn force_dir(&mut self, path: &str) {
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        for dir in ends.filter(|end| *end > 0).map(|end| &path[..end]) {
            if !matches!(self.entries.get(dir), Some((_, Kind::Dir))) {
                self.entries.insert(dir.into(), (DIR_MODE, Kind::Dir));
            }
        }
    }

    /// Returns their paths.
    pub fn remove_outside_links(&mut self) -> Vec<String> {
        let target = |path: &str| self.entries.get(path)?.1.link_target();
        let mut removed = Vec::new();
        for (path, (_, kind)) in &self.entries {
            if kind.link_target().is_some_and(|to| !stays_inside(path, &to, target)) {
                removed.push(path.clone());
            }
        }
        removed.iter().for_each(|path| drop(self.entries.remove(path)));
        if !removed.is_empty() {
            // Other links may have led through these.
            removed.extend(self.remove_outside_links());
        }
        removed
    }

    /// `what` names the tree in errors.
    pub fn store(self, store: &Store, guard: &Guard, purpose: Purpose, what: impl Display) -> Result<Digest> {
        let entries =
            self.entries.into_iter().map(|(path, (mode, kind))| Entry { path, mode, kind }).collect();
        let tree = Tree::new(entries).map_err(|reason| Error::invalid(what, reason))?;
        store.put_tree(guard, tree, purpose)
    }
}

/// A folder inside a tree, as a user writes it.
pub(crate) fn destination(path: &str) -> Result<String> {
    normalize(&path.replace('\\', "/")).map_err(|reason| Error::invalid("a payload's destination", reason))
}

impl Store {
    /// Places each tree at its destination (`""` for the top). Folders merge; otherwise the later entry wins.
    pub fn merge(&self, parts: &[(&str, Digest)]) -> Result<Digest> {
        const WHAT: &str = "the merged payload";
        let guard = self.guard()?;
        let mut merged = TreeBuilder::default();
        for (place, tree) in parts {
            let place = destination(place)?;
            merged.force_dir(&place);
            for entry in self.tree(*tree)?.entries() {
                let entry =
                    Entry { path: join(&place, &entry.path), mode: entry.mode, kind: entry.kind.clone() };
                merged.add(entry).map_err(|reason| Error::invalid(WHAT, reason))?;
            }
        }
        merged.store(self, &guard, Purpose::Payload, WHAT)
    }

    /// The same tree with the chosen files executable, for senders and archives that have no modes.
    pub fn make_executable(&self, tree: Digest, chosen: impl Fn(&str) -> bool) -> Result<Digest> {
        let guard = self.guard()?;
        let mut entries = self.tree(tree)?.entries().to_vec();
        for entry in entries.iter_mut().filter(|entry| entry.file().is_some() && chosen(&entry.path)) {
            entry.mode |= 0o111;
        }
        let changed = Tree::new(entries).map_err(|reason| Error::invalid(tree, reason))?;
        self.put_tree(&guard, changed, Purpose::Payload)
    }
}
