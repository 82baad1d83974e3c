//! Items and their metadata.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use crate::error::Location;
use crate::escape::{escape, unescape};
use crate::expand::syntax::replace_metadata;
use crate::glob::Glob;
use crate::names::same;
use crate::paths;

/// The metadata that every item has, besides `Identity`, in the order in which MSBuild prints it.
pub const WELL_KNOWN_METADATA: [&str; 14] = [
    "FullPath",
    "RootDir",
    "Filename",
    "Extension",
    "RelativeDir",
    "Directory",
    "RecursiveDir",
    "ModifiedTime",
    "CreatedTime",
    "AccessedTime",
    "DefiningProjectFullPath",
    "DefiningProjectDirectory",
    "DefiningProjectName",
    "DefiningProjectExtension",
];

pub(crate) fn is_well_known(name: &str) -> bool {
    same(name, "Identity") || WELL_KNOWN_METADATA.iter().any(|known| same(known, name))
}

#[derive(Clone, Debug)]
struct Entry {
    name: Arc<str>,
    value: Arc<str>,
    /// It comes from an item definition, so `%(Filename)` and the like in it are expanded on reading.
    is_default: bool,
}

/// Shared between items until one of them changes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata(Arc<[Entry]>);

impl Metadata {
    fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.iter().filter(|entry| same(&entry.name, name)).min_by_key(|entry| entry.is_default)
    }

    /// Leaves out the defaults that lie hidden beneath an item's own values.
    fn visible(&self) -> impl Iterator<Item = &Entry> {
        self.0
            .iter()
            .filter(|entry| !entry.is_default || self.entry(&entry.name).is_some_and(|top| top.is_default))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<str>> {
        self.entry(name).map(|entry| &entry.value)
    }

    fn put(&mut self, entry: Entry) {
        match self.0.iter().position(|old| old.is_default == entry.is_default && same(&old.name, &entry.name))
        {
            Some(index) => Arc::make_mut(&mut self.0)[index] = entry,
            None => self.0 = self.0.iter().cloned().chain([entry]).collect(),
        }
    }

    pub fn set(&mut self, name: Arc<str>, value: Arc<str>) {
        self.put(Entry { name, value, is_default: false });
    }

    pub fn set_default(&mut self, name: Arc<str>, value: Arc<str>) {
        self.put(Entry { name, value, is_default: true });
    }

    /// Takes every value of `other`.
    pub fn overwrite(&mut self, other: &Self) {
        if self.0.is_empty() {
            *self = other.clone();
        } else {
            other.0.iter().for_each(|entry| self.put(entry.clone()));
        }
    }

    /// Takes the values of `other` for the names that it lacks.
    pub fn fill_from(&mut self, other: &Self) {
        if !other.0.is_empty() {
            let own = std::mem::replace(self, other.clone());
            self.overwrite(&own);
        }
    }

    /// Drops the item's own metadata, except where `keep` says otherwise. Defaults stay.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0 = self.0.iter().filter(|entry| entry.is_default || keep(&entry.name)).cloned().collect();
    }

    /// Equal for two sets with the same names and values.
    pub fn fingerprint(&self) -> Vec<(String, Arc<str>)> {
        let mut all: Vec<_> =
            self.visible().map(|e| (e.name.to_ascii_lowercase(), e.value.clone())).collect();
        all.sort();
        all
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub(crate) identity: Arc<str>,
    pub(crate) metadata: Metadata,
    /// The wildcard that found the item.
    pub(crate) glob: Option<Arc<Glob>>,
    /// Tells the item from its equals within one project. Given when it is added.
    pub(crate) id: u64,
    pub location: Location,
}

impl Item {
    pub fn from_escaped(identity: impl Into<Arc<str>>, location: &Location) -> Self {
        let (identity, location) = (identity.into(), location.clone());
        Self { identity, metadata: Metadata::default(), glob: None, id: 0, location }
    }

    pub fn new(identity: &str, location: &Location) -> Self {
        Self::from_escaped(escape(identity), location)
    }

    /// An item with this one's metadata.
    pub fn named(&self, identity: &str) -> Self {
        Self { identity: escape(identity).into(), ..self.clone() }
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        self.with_escaped(name, &escape(value))
    }

    pub fn with_escaped(mut self, name: &str, escaped: &str) -> Self {
        self.metadata.set(name.into(), escaped.into());
        self
    }

    pub fn identity(&self) -> Cow<'_, str> {
        unescape(&self.identity)
    }

    /// The names of the metadata that was set, which leaves out the well-known.
    pub fn metadata_names(&self) -> impl Iterator<Item = &str> {
        self.metadata.visible().map(|entry| &*entry.name)
    }

    /// Any metadata, or empty text. `base` is the project's folder.
    pub fn metadata(&self, name: &str, base: &Path) -> Cow<'_, str> {
        match self.escaped_metadata(name, base) {
            Cow::Borrowed(text) => unescape(text),
            Cow::Owned(text) => unescape(&text).into_owned().into(),
        }
    }

    pub fn escaped_metadata(&self, name: &str, base: &Path) -> Cow<'_, str> {
        self.lookup(name, base).unwrap_or_default()
    }

    pub(crate) fn lookup(&self, name: &str, base: &Path) -> Option<Cow<'_, str>> {
        match self.metadata.entry(name) {
            Some(entry) if entry.is_default => {
                Some(replace_metadata(&entry.value, |reference| self.well_known(reference.name, base)))
            }
            Some(entry) => Some(Cow::Borrowed(&entry.value)),
            None => self.well_known(name, base),
        }
    }

    fn well_known(&self, name: &str, base: &Path) -> Option<Cow<'_, str>> {
        if same(name, "Identity") {
            return Some(Cow::Borrowed(&self.identity));
        }
        let name = *WELL_KNOWN_METADATA.iter().find(|known| same(known, name))?;
        let path = self.identity();
        let full = || paths::full_text(base, &path);
        let root = || full().split_inclusive(paths::SLASHES).next().unwrap_or_default().to_owned();
        let defining = || paths::text_of(self.location.file());
        let value = match name {
            "FullPath" => full(),
            "RootDir" => root(),
            "Filename" => paths::split_extension(&path).0.to_owned(),
            "Extension" => paths::split_extension(&path).1.to_owned(),
            "RelativeDir" => paths::split_file(&path).0.to_owned(),
            "Directory" => paths::split_file(&full()).0[root().len()..].to_owned(),
            "RecursiveDir" => self.glob.as_ref().map(|glob| glob.recursive_dir(&path)).unwrap_or_default(),
            "DefiningProjectFullPath" => defining(),
            "DefiningProjectDirectory" => paths::split_file(&defining()).0.to_owned(),
            "DefiningProjectName" => paths::split_extension(&defining()).0.to_owned(),
            "DefiningProjectExtension" => paths::split_extension(&defining()).1.to_owned(),
            time => file_time(Path::new(&full()), time).unwrap_or_default(),
        };
        Some(escape(&value).into_owned().into())
    }
}

fn file_time(path: &Path, which: &str) -> Option<String> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    let time = match which {
        "ModifiedTime" => file.modified(),
        "CreatedTime" => file.created(),
        _ => file.accessed(),
    };
    Some(jiff::ZonedDateTime::try_from(time.ok()?).ok()?.strftime("%Y-%m-%d %H:%M:%S%.7f").to_string())
}
