//! Item definitions and item groups outside targets.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::error::{At, Error, Result};
use crate::escape::split_list;
use crate::expand::syntax::{MetadataRef, list_refs, metadata_refs};
use crate::expand::{Expander, MetadataSource, check_count};
use crate::glob::{Glob, Matching, Selection};
use crate::item::{Item, Metadata, is_well_known};
use crate::names::{NameMap, same};
use crate::project::Project;
use crate::schema::assignments;
use crate::xml::Element;

/// `%(...)` inside an item definition. Well-known metadata waits until there is an item.
struct Definition<'a>(&'a str, &'a Metadata);

impl MetadataSource for Definition<'_> {
    fn value(&self, reference: MetadataRef) -> Option<Cow<'_, str>> {
        let value = self.1.get(reference.name).filter(|_| reference.applies_to(self.0));
        (!is_well_known(reference.name)).then(|| value.map_or("", |value| value).into())
    }
}

pub(super) fn define(project: &mut Project, group: &Element) -> Result<()> {
    let holds = |project: &Project, element: &Element| {
        Expander::new(project, &element.location).without_items().holds(element.condition())
    };
    if !holds(project, group)? {
        return Ok(());
    }
    for element in group.children.iter() {
        if !holds(project, element)? {
            continue;
        }
        let mut defaults = project.definitions.get(&element.name).cloned().unwrap_or_default();
        for assignment in assignments(element) {
            let source = Definition(&element.name, &defaults);
            let expander = Expander::new(project, assignment.location).without_items().with_metadata(&source);
            if expander.holds(assignment.condition)? {
                let value = expander.shared(assignment.value).at(assignment.location)?;
                if list_refs(&value).next().is_some() {
                    return Err(
                        Error::new("an item definition cannot use item lists").at(assignment.location)
                    );
                }
                defaults.set_default(assignment.name.clone(), value);
            }
        }
        project.definitions.insert(&element.name, defaults);
    }
    Ok(())
}

/// `%(...)` inside an item: its own metadata, or that of the item of another type that an `Update` matched.
struct Own<'a> {
    item_type: &'a str,
    item: &'a Item,
    matched: &'a [(&'a str, &'a Item)],
    base: &'a Path,
}

impl MetadataSource for Own<'_> {
    fn value(&self, reference: MetadataRef) -> Option<Cow<'_, str>> {
        let own = [(self.item_type, self.item)];
        let item = own.iter().chain(self.matched).find(|(item_type, _)| reference.applies_to(item_type));
        Some(item.map_or("".into(), |&(_, item)| item.escaped_metadata(reference.name, self.base)))
    }
}

fn decorate(project: &Project, element: &Element, item: &mut Item, matched: &[(&str, &Item)]) -> Result<()> {
    for assignment in assignments(element) {
        let source = Own { item_type: &element.name, item, matched, base: project.directory() };
        let expander = Expander::new(project, assignment.location).with_metadata(&source);
        if expander.holds(assignment.condition)? {
            let value = expander.shared(assignment.value).at(assignment.location)?;
            item.metadata.set(assignment.name.clone(), value);
        }
    }
    Ok(())
}

/// The metadata references in an element's metadata.
fn references(element: &Element) -> impl Iterator<Item = MetadataRef<'_>> {
    let texts = assignments(element).flat_map(|assignment| [&**assignment.value, assignment.condition]);
    texts.flat_map(metadata_refs).map(|(_, reference)| reference)
}

/// Finds the items of one type by name, so that many `Update`s and `Remove`s stay linear.
#[derive(Default)]
struct Index {
    ids: HashMap<String, Vec<u64>>,
    /// The id of the last item that is in `ids`.
    last: u64,
}

#[derive(Default)]
pub(super) struct ItemPass {
    indexes: NameMap<Index>,
}

impl ItemPass {
    pub fn group(&mut self, project: &mut Project, group: &Element) -> Result<()> {
        if !Expander::new(project, &group.location).holds(group.condition())? {
            return Ok(());
        }
        group.children.iter().try_for_each(|element| self.element(project, element).at(&element.location))
    }

    fn element(&mut self, project: &mut Project, element: &Element) -> Result<()> {
        if !Expander::new(project, &element.location).holds(element.condition())? {
            Ok(())
        } else if !element.get("Include").is_empty() {
            include(project, element)
        } else if !element.get("Update").is_empty() {
            self.update(project, element)
        } else {
            self.remove(project, element)
        }
    }

    /// The positions of the items that `text` names, in order.
    fn select(&mut self, project: &Project, element: &Element, text: &str) -> Result<Vec<usize>> {
        let selection = Expander::new(project, &element.location).selection(text, Matching::Paths)?;
        let items = project.items(&element.name);
        if !selection.globs.is_empty() {
            return Ok((0..items.len()).filter(|&at| selection.contains(&items[at].identity)).collect());
        }
        // During evaluation, ids only ever ascend along a list.
        let index = self.indexes.or_default(&element.name);
        for item in &items[items.partition_point(|item| item.id <= index.last)..] {
            index
                .ids
                .entry(Selection::path_key(project.directory(), &item.identity))
                .or_default()
                .push(item.id);
            index.last = item.id;
        }
        let ids = selection.names.iter().filter_map(|name| index.ids.get(name)).flatten();
        let mut positions: Vec<_> =
            ids.filter_map(|id| items.binary_search_by_key(id, |item| item.id).ok()).collect();
        positions.sort_unstable();
        Ok(positions)
    }

    fn update(&mut self, project: &mut Project, element: &Element) -> Result<()> {
        let key = |item: &Item| Selection::path_key(project.directory(), &item.identity);
        let others = references(element).filter_map(|reference| reference.item_type);
        let others: HashSet<_> = others.filter(|other| !same(other, &element.name)).collect();
        let by_name =
            |other| project.items(other).iter().map(|item| (key(item), item)).collect::<HashMap<_, _>>();
        let others: Vec<_> = others.into_iter().map(|other| (other, by_name(other))).collect();
        let mut updated = Vec::new();
        for position in self.select(project, element, element.get("Update"))? {
            let mut item = project.items(&element.name)[position].clone();
            let matched = others.iter().filter_map(|(other, items)| Some((*other, *items.get(&key(&item))?)));
            let matched: Vec<_> = matched.collect();
            decorate(project, element, &mut item, &matched)?;
            updated.push((position, item));
        }
        let items = project.state.items.or_default(&element.name);
        updated.into_iter().for_each(|(position, item)| items[position] = item);
        Ok(())
    }

    fn remove(&mut self, project: &mut Project, element: &Element) -> Result<()> {
        let positions = match element.attribute("MatchOnMetadata") {
            Some(_) => matching_on_metadata(&Expander::new(project, &element.location), element)?,
            None => self.select(project, element, element.get("Remove"))?,
        };
        let items = project.state.items.or_default(&element.name);
        if let [position] = positions[..] {
            items.remove(position);
        } else if !positions.is_empty() {
            let mut all = 0..;
            items.retain(|_| all.next().is_some_and(|position| positions.binary_search(&position).is_err()));
        }
        Ok(())
    }
}

fn include(project: &mut Project, element: &Element) -> Result<()> {
    let expander = Expander::new(project, &element.location);
    let mut items = expander.included(element.get("Include"), element.get("Exclude"), Matching::Paths)?;
    let is_text = |entry: &str| !entry.starts_with(['@', '$']) || !entry.ends_with(')');
    let has_wildcard = split_list(element.get("Include"))
        .any(|entry| is_text(entry) && Glob::parse(entry, project.directory()).is_some());
    if has_wildcard && items.iter().all(|item| item.glob.is_none()) {
        project.empty_wildcards.or_default(&element.name).push(element.location.clone());
    }
    project.apply_definitions(&element.name, &mut items);
    if references(element).next().is_some() {
        for item in &mut items {
            item.location = element.location.clone();
            decorate(project, element, item, &[])?;
        }
    } else if !items.is_empty() {
        let mut template = Item::from_escaped("", &element.location);
        decorate(project, element, &mut template, &[])?;
        for item in &mut items {
            item.location = element.location.clone();
            item.metadata.overwrite(&template.metadata);
        }
    }
    project.state.number(&mut items);
    let list = project.state.items.or_default(&element.name);
    list.extend(items);
    check_count(list.len())
}

/// The positions of the items that a `Remove` with `MatchOnMetadata` names.
pub(crate) fn matching_on_metadata(expander: &Expander, element: &Element) -> Result<Vec<usize>> {
    let base = expander.directory();
    let names = expander.list(element.get("MatchOnMetadata"))?;
    let options = element.get("MatchOnMetadataOptions");
    let key = |item: &Item| -> Vec<_> {
        let values = names.iter().map(|name| item.escaped_metadata(name, base));
        let normal = |value: Cow<str>| match options {
            _ if same(options, "CaseInsensitive") => value.to_lowercase(),
            _ if same(options, "PathLike") => Selection::path_key(base, &value),
            _ => value.into_owned(),
        };
        values.map(normal).collect()
    };
    let removed: HashSet<_> = expander.items(element.get("Remove"))?.iter().map(key).collect();
    let items = expander.items_of(&element.name);
    Ok((0..items.len()).filter(|&position| removed.contains(&key(&items[position]))).collect())
}
