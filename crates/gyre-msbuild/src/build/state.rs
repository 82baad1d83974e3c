//! A project's properties and items, and changes to them that can be held back, undone and replayed.
//!
//! Every batch starts from the same state, and their changes are merged afterwards. Undoing a batch costs as
//! much as the batch changed, where copying the state for each would be quadratic.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::error::Result;
use crate::expand::check_count;
use crate::item::{Item, Metadata};
use crate::names::NameMap;
use crate::project::Property;

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Set(Arc<str>, Property),
    Add(Arc<str>, Vec<Item>),
    Remove(Arc<str>, Vec<u64>),
    Modify(Arc<str>, Vec<u64>, Edit),
}

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub filter: Option<Filter>,
    pub set: Metadata,
}

/// `KeepMetadata` or `RemoveMetadata`, the one place where the letter case of a name matters.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub names: Vec<String>,
    pub keeps_named: bool,
}

impl Edit {
    pub fn apply(&self, item: &mut Item) {
        if let Some(Filter { names, keeps_named }) = &self.filter {
            item.metadata.retain(|name| names.iter().any(|named| named == name) == *keeps_named);
        }
        item.metadata.overwrite(&self.set);
    }
}

#[derive(Clone, Debug)]
enum SavedList {
    /// Items have only been added since.
    Length(usize),
    Whole(Vec<Item>),
}

#[derive(Clone, Debug, Default)]
struct Journal {
    changes: Vec<Change>,
    properties: NameMap<Option<Property>>,
    lists: NameMap<SavedList>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub properties: NameMap<Property>,
    pub items: NameMap<Vec<Item>>,
    pub last_id: u64,
    journal: Option<Journal>,
}

/// The changes of many batches, without the values that later ones replace.
#[derive(Default)]
pub(crate) struct Merged {
    properties: NameMap<Property>,
    added: NameMap<Vec<Item>>,
    edits: Vec<Change>,
}

impl Merged {
    pub fn add(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Set(name, property) => drop(self.properties.insert(&name, property)),
                Change::Add(item_type, items) => self.added.or_default(&item_type).extend(items),
                edit => self.edits.push(edit),
            }
        }
    }

    pub fn into_changes(self) -> Vec<Change> {
        let set = self.properties.into_entries().map(|(name, property)| Change::Set(name.into(), property));
        let added = self.added.into_entries().map(|(item_type, items)| Change::Add(item_type.into(), items));
        set.chain(added).chain(self.edits).collect()
    }
}

#[derive(Default)]
struct Pending {
    removed: HashSet<u64>,
    edits: HashMap<u64, Vec<Arc<Edit>>>,
}

impl State {
    /// Gives new items their ids.
    pub fn number(&mut self, items: &mut [Item]) {
        for item in items {
            self.last_id += 1;
            item.id = self.last_id;
        }
    }

    pub fn apply(&mut self, mut changes: Vec<Change>) -> Result<()> {
        for change in &mut changes {
            if let Change::Add(_, items) = change {
                self.number(items);
            }
        }
        self.replay(changes)
    }

    /// Applies changes whose items already have ids, with one pass over each list that is edited.
    pub fn replay(&mut self, changes: Vec<Change>) -> Result<()> {
        let mut pending = NameMap::<Pending>::default();
        for change in changes {
            self.record(&change);
            match change {
                Change::Set(name, property) => drop(self.properties.insert(&name, property)),
                Change::Add(item_type, items) => {
                    let list = self.items.or_default(&item_type);
                    list.extend(items);
                    check_count(list.len())?;
                }
                Change::Remove(item_type, ids) => pending.or_default(&item_type).removed.extend(ids),
                Change::Modify(item_type, ids, edit) => {
                    let (edits, edit) = (&mut pending.or_default(&item_type).edits, Arc::new(edit));
                    ids.into_iter().for_each(|id| edits.entry(id).or_default().push(edit.clone()));
                }
            }
        }
        for (item_type, Pending { removed, edits }) in pending.into_entries() {
            self.items.or_default(&item_type).retain_mut(|item| {
                edits.get(&item.id).into_iter().flatten().for_each(|edit| edit.apply(item));
                !removed.contains(&item.id)
            });
        }
        Ok(())
    }

    fn record(&mut self, change: &Change) {
        let Some(journal) = &mut self.journal else { return };
        journal.changes.push(change.clone());
        let item_type = match change {
            Change::Set(name, _) => {
                if !journal.properties.contains(name) {
                    journal.properties.insert(name, self.properties.get(name).cloned());
                }
                return;
            }
            Change::Add(item_type, _) | Change::Remove(item_type, _) | Change::Modify(item_type, ..) => {
                item_type
            }
        };
        let list = self.items.or_default(item_type);
        let length = match journal.lists.get(item_type) {
            Some(SavedList::Whole(_)) => return,
            Some(SavedList::Length(length)) => *length,
            None => list.len(),
        };
        let only_adds = matches!(change, Change::Add(..));
        let saved =
            if only_adds { SavedList::Length(length) } else { SavedList::Whole(list[..length].to_vec()) };
        journal.lists.insert(item_type, saved);
    }

    /// Starts to record changes, with some lists narrowed to a batch's items.
    pub fn begin<'t>(&mut self, narrowed: impl Iterator<Item = (&'t str, Vec<Item>)>) {
        let mut journal = Journal::default();
        for (item_type, items) in narrowed {
            let whole = std::mem::replace(self.items.or_default(item_type), items);
            journal.lists.insert(item_type, SavedList::Whole(whole));
        }
        self.journal = Some(journal);
    }

    /// Returns to the state at [`Self::begin`], and gives the changes since.
    pub fn undo(&mut self) -> Vec<Change> {
        let Journal { changes, properties, lists } = self.journal.take().unwrap_or_default();
        for (name, old) in properties.into_entries() {
            match old {
                Some(old) => self.properties.insert(&name, old),
                None => self.properties.remove(&name),
            };
        }
        for (item_type, saved) in lists.into_entries() {
            let list = self.items.or_default(&item_type);
            match saved {
                SavedList::Length(length) => list.truncate(length),
                SavedList::Whole(whole) => *list = whole,
            }
        }
        changes
    }
}
