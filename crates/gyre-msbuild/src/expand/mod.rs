//! Expands metadata, then properties, then item lists, as MSBuild does.

mod lists;
mod properties;
pub(crate) mod syntax;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use self::syntax::{MetadataRef, list_refs, replace_metadata};
use crate::build::batch::Bucket;
use crate::error::{Location, Result, bail, quoted};
use crate::escape::{split_list, unescape, unmark};
use crate::glob::{Glob, Matching, Selection};
use crate::item::Item;
use crate::paths;
use crate::project::Project;

pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;
pub(crate) const MAX_ITEMS: usize = 2_000_000;

pub(crate) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES {
        bail!("this expands to more than {} MiB of text", MAX_TEXT_BYTES >> 20);
    }
    Ok(())
}

pub(crate) fn check_count(items: usize) -> Result<()> {
    if items > MAX_ITEMS {
        bail!("this makes more than {MAX_ITEMS} items of one type");
    }
    Ok(())
}

/// Gives `%(...)` its value, or `None` to leave it as it is.
pub(crate) trait MetadataSource {
    fn value(&self, reference: MetadataRef) -> Option<Cow<'_, str>>;
}

#[derive(Clone, Copy)]
pub(crate) struct Expander<'a> {
    pub project: &'a Project,
    /// The element being expanded, which decides `MSBuildThisFile` and its relatives.
    pub location: &'a Location,
    pub metadata: Option<&'a dyn MetadataSource>,
    /// Narrows the item lists that are batched.
    pub bucket: Option<&'a Bucket>,
    /// False while properties and item definitions are evaluated, when there are no items yet.
    pub has_items: bool,
}

/// Applies `next` to text that may already be owned, with no copy if it changes nothing.
fn then<'t>(text: Cow<'t, str>, next: impl FnOnce(&str) -> Result<Cow<str>>) -> Result<Cow<'t, str>> {
    let changed = match next(&text)? {
        Cow::Borrowed(_) => None,
        Cow::Owned(changed) => Some(changed),
    };
    Ok(changed.map_or(text, Cow::Owned))
}

impl<'a> Expander<'a> {
    pub fn new(project: &'a Project, location: &'a Location) -> Self {
        Self { project, location, metadata: None, bucket: None, has_items: true }
    }

    pub fn without_items(self) -> Self {
        Self { has_items: false, ..self }
    }

    pub fn with_metadata(self, metadata: &'a dyn MetadataSource) -> Self {
        Self { metadata: Some(metadata), ..self }
    }

    pub fn directory(&self) -> &'a Path {
        self.project.directory()
    }

    fn before_lists<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        let text = match self.metadata {
            Some(source) => replace_metadata(text, |reference| source.value(reference)),
            None => text.into(),
        };
        then(text, |text| self.properties(text, 0))
    }

    pub fn escaped<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        let mut text = self.before_lists(text)?;
        if self.has_items {
            text = then(text, |text| self.join_lists(text))?;
        }
        then(text, |text| Ok(paths::adjust_if_path(text, self.directory())))
    }

    /// [`Self::escaped`], sharing the text if there is nothing to expand.
    pub fn shared(&self, text: &Arc<str>) -> Result<Arc<str>> {
        Ok(match self.escaped(text)? {
            Cow::Borrowed(_) => text.clone(),
            Cow::Owned(expanded) => expanded.into(),
        })
    }

    pub fn plain(&self, text: &str) -> Result<String> {
        Ok(unescape(&self.escaped(text)?).into_owned())
    }

    /// The entries of a list, as plain text.
    pub fn list(&self, text: &str) -> Result<Vec<String>> {
        Ok(split_list(&self.escaped(text)?).map(|entry| unescape(entry).into_owned()).collect())
    }

    /// Calls `each` for every entry of a list of items.
    fn entries(&self, text: &str, mut each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        for entry in split_list(&self.before_lists(text)?) {
            match list_refs(entry).next().filter(|_| self.has_items) {
                Some((range, list)) if range.len() == entry.len() => {
                    each(Entry::Items(self.list_items(&list)?))?
                }
                Some(_) => bail!(
                    "{} joins an item list with other text; use a `;` between them, or a transform",
                    quoted(entry)
                ),
                None => each(Entry::Text(&paths::native(&unmark(entry))))?,
            }
        }
        Ok(())
    }

    /// The items that a task's parameter names. Wildcards stay as they are.
    pub fn items(&self, text: &str) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        self.entries(text, |entry| {
            match entry {
                Entry::Items(found) => items.extend(found),
                Entry::Text(text) => items.push(Item::from_escaped(text, self.location)),
            }
            check_count(items.len())
        })?;
        Ok(items)
    }

    /// The items that an `Include` names, less those that its `Exclude` does. `of_lists` is how that is
    /// compared with the items that come from other lists.
    pub fn included(&self, include: &str, exclude: &str, of_lists: Matching) -> Result<Vec<Item>> {
        let (mut items, mut from_lists, mut from_text) = (Vec::new(), None, None);
        self.entries(include, |entry| {
            let (mut found, excluded, mode) = match entry {
                Entry::Items(found) => (found, &mut from_lists, of_lists),
                Entry::Text(text) => (self.files_or_name(text)?, &mut from_text, Matching::Paths),
            };
            if excluded.is_none() && !exclude.is_empty() {
                *excluded = Some(self.selection(exclude, mode)?);
            }
            found.retain(|item| !excluded.as_ref().is_some_and(|excluded| excluded.contains(&item.identity)));
            items.extend(found);
            check_count(items.len())
        })?;
        Ok(items)
    }

    fn files_or_name(&self, text: &str) -> Result<Vec<Item>> {
        let Some(glob) = Glob::parse(text, self.directory()).map(Arc::new) else {
            return Ok(vec![Item::from_escaped(text, self.location)]);
        };
        let item = |file: &String| Item { glob: Some(glob.clone()), ..Item::new(file, self.location) };
        Ok(glob.files()?.iter().map(item).collect())
    }

    pub fn selection(&self, text: &str, mode: Matching) -> Result<Selection<'a>> {
        let mut selection = Selection::new(self.directory(), mode);
        self.entries(text, |entry| {
            match entry {
                Entry::Items(items) => items.iter().for_each(|item| selection.add_name(&item.identity)),
                Entry::Text(text) => match Glob::parse(text, self.directory()) {
                    Some(glob) => selection.add_glob(glob)?,
                    None => selection.add_name(text),
                },
            }
            Ok(())
        })?;
        Ok(selection)
    }
}

enum Entry<'t> {
    Text(&'t str),
    Items(Vec<Item>),
}
