//! An evaluated project: its properties, items and targets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::build::Progress;
use crate::build::state::{Change, State};
use crate::error::{At, Location, Result};
use crate::escape::{escape, unescape};
use crate::expand::Expander;
use crate::item::{Item, Metadata};
use crate::names::{NameMap, same};
use crate::paths;
use crate::xml::Element;

const FILE_PROPERTIES: [&str; 6] = ["", "Name", "Extension", "FullPath", "Directory", "DirectoryNoRoot"];

/// Splits a reserved property's name into whether it is about the current file, and the part of the path.
fn reserved(name: &str) -> Option<(bool, &'static str)> {
    let after = |prefix: &str| name.split_at_checked(prefix.len()).filter(|(head, _)| same(head, prefix));
    let part = |rest: &str| FILE_PROPERTIES.into_iter().find(|part| same(part, rest));
    match (after("MSBuildThisFile"), after("MSBuildProject")) {
        (Some((_, rest)), _) => Some((true, part(rest)?)),
        (_, Some((_, rest))) if same(rest, "File") => Some((false, "")),
        (_, Some((_, rest))) if !rest.is_empty() => Some((false, part(rest)?)),
        _ => None,
    }
}

pub(crate) fn is_reserved(name: &str) -> bool {
    reserved(name).is_some()
}

#[derive(Clone, Debug)]
pub(crate) struct Property {
    pub value: Arc<str>,
    /// Where it was last set, if in a file.
    pub location: Option<Location>,
}

/// Global properties: names in lower case and sorted, values escaped.
pub(crate) type Globals = std::collections::BTreeMap<String, String>;

#[derive(Debug)]
pub struct Project {
    pub(crate) location: Location,
    pub(crate) directory: PathBuf,
    pub(crate) globals: Globals,
    /// Properties from the environment and from MSBuild itself, beneath the project's own.
    pub(crate) inherited: Arc<NameMap<Arc<str>>>,
    pub(crate) state: State,
    pub(crate) definitions: NameMap<Metadata>,
    pub(crate) targets: NameMap<Element>,
    pub(crate) before_hooks: NameMap<Vec<String>>,
    pub(crate) after_hooks: NameMap<Vec<String>>,
    pub(crate) initial_targets: Vec<String>,
    pub(crate) default_targets: Vec<String>,
    /// Tasks that a `UsingTask` declares, and so takes away from the built-in ones.
    pub(crate) compiled_tasks: NameMap<()>,
    /// The item elements, outside targets, whose wildcards found no file.
    pub(crate) empty_wildcards: NameMap<Vec<Location>>,
    pub(crate) progress: Progress,
}

impl Project {
    /// A project with nothing in it yet but its global and inherited properties.
    pub(crate) fn blank(location: Location, globals: Globals, inherited: Arc<NameMap<Arc<str>>>) -> Self {
        let mut state = State::default();
        for (name, value) in &globals {
            state.properties.insert(name, Property { value: value.as_str().into(), location: None });
        }
        Self {
            directory: location.file().parent().unwrap_or(location.file()).to_owned(),
            location,
            globals,
            inherited,
            state,
            definitions: NameMap::default(),
            targets: NameMap::default(),
            before_hooks: NameMap::default(),
            after_hooks: NameMap::default(),
            initial_targets: Vec::new(),
            default_targets: Vec::new(),
            compiled_tasks: NameMap::default(),
            empty_wildcards: NameMap::default(),
            progress: Progress::default(),
        }
    }

    pub fn path(&self) -> &Path {
        self.location.file()
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Where the `<Project>` element is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// A property's value, or empty text.
    pub fn property(&self, name: &str) -> String {
        unescape(&self.lookup(name, &self.location)).into_owned()
    }

    /// A property's value as a task would receive it: with the item lists in it expanded, and still escaped.
    pub fn escaped_argument(&self, name: &str) -> Result<String> {
        let location = self.property_location(name);
        Ok(Expander::new(self, location).escaped(&format!("$({name})")).at(location)?.into_owned())
    }

    /// Where a property was last set, or else where the project is.
    pub fn property_location(&self, name: &str) -> &Location {
        let set_at = self.state.properties.get(name).and_then(|property| property.location.as_ref());
        set_at.filter(|location| !location.is_in_sdk()).unwrap_or(&self.location)
    }

    /// The targets in the project's own file that hook on to others, each with the names of those others.
    pub fn hooks_in_file(&self) -> Vec<(&Location, Vec<String>)> {
        let hooked = |target: &Element| {
            let names = |attribute| Expander::new(self, &target.location).list(target.get(attribute));
            ["BeforeTargets", "AfterTargets"].into_iter().flat_map(names).flatten().collect::<Vec<_>>()
        };
        let own = self.targets.values().filter(|target| target.location.file() == self.path());
        let mut hooks: Vec<_> = own.map(|target| (&target.location, hooked(target))).collect();
        hooks.retain(|(_, names)| !names.is_empty());
        hooks.sort_by_key(|(location, _)| location.line);
        hooks
    }

    pub fn set_escaped_property(&mut self, name: &str, escaped: &str) {
        self.state.properties.insert(name, Property { value: escaped.into(), location: None });
    }

    /// The global properties, with names in lower case.
    pub fn escaped_globals(&self) -> impl Iterator<Item = (&str, &str)> {
        self.globals.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Where the targets are that come from a file and name `target` in `AfterTargets`.
    pub fn own_hooks_after(&self, target: &str) -> impl Iterator<Item = &Location> {
        let hooks =
            self.after_hooks.get(target).into_iter().flatten().filter_map(|hook| self.targets.get(hook));
        hooks.map(|hook| &hook.location).filter(|location| !location.is_in_sdk())
    }

    pub fn items(&self, item_type: &str) -> &[Item] {
        self.state.items.get(item_type).map_or(&[], Vec::as_slice)
    }

    pub fn add_items(&mut self, item_type: &str, mut items: Vec<Item>) -> Result<()> {
        self.apply_definitions(item_type, &mut items);
        self.state.apply(vec![Change::Add(item_type.into(), items)])
    }

    pub fn take_items(&mut self, item_type: &str) -> Vec<Item> {
        self.state.items.remove(item_type).unwrap_or_default()
    }

    /// Where items of a type were to be included by a wildcard that found no file.
    pub fn empty_wildcards(&self, item_type: &str) -> &[Location] {
        self.empty_wildcards.get(item_type).map_or(&[], Vec::as_slice)
    }

    pub fn has_target(&self, name: &str) -> bool {
        self.targets.contains(name)
    }

    /// Whether any target that comes from a file, and not from an SDK, has yet to run.
    pub fn has_own_targets_left(&self) -> bool {
        self.targets
            .values()
            .any(|target| !target.location.is_in_sdk() && !self.progress.has_run(target.get("Name")))
    }

    pub(crate) fn apply_definitions(&self, item_type: &str, items: &mut [Item]) {
        if let Some(defaults) = self.definitions.get(item_type) {
            items.iter_mut().for_each(|item| item.metadata.fill_from(defaults));
        }
    }

    /// The escaped value of `$(name)` as written at `location`.
    pub(crate) fn lookup(&self, name: &str, location: &Location) -> Arc<str> {
        let Some((is_this_file, part)) = reserved(name) else {
            let own = self.state.properties.get(name).map(|property| &property.value);
            return own.or_else(|| self.inherited.get(name)).cloned().unwrap_or_default();
        };
        let path = paths::text_of(if is_this_file { location.file() } else { self.path() });
        let folder = if is_this_file { paths::split_file(&path).0 } else { paths::directory_name(&path) };
        escape(match part {
            "Name" => paths::split_extension(&path).0,
            "Extension" => paths::split_extension(&path).1,
            "FullPath" => &path,
            "Directory" => folder,
            "DirectoryNoRoot" => folder.split_once(paths::SLASHES).map_or(folder, |(_, below)| below),
            _ => paths::split_file(&path).1,
        })
        .into()
    }
}
