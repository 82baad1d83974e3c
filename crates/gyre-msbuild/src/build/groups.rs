//! Property groups and item groups inside targets.

use std::borrow::Cow;
use std::collections::HashSet;

use super::batch::{Bucket, buckets};
use super::state::{Change, Edit, Filter};
use crate::error::{At, Result, bail};
use crate::evaluate::items::matching_on_metadata;
use crate::expand::syntax::MetadataRef;
use crate::expand::{Expander, MetadataSource, check_count};
use crate::glob::{Matching, Selection};
use crate::item::{Item, Metadata};
use crate::project::{Project, Property};
use crate::schema::assignments;
use crate::xml::Element;

/// `target_start` is the last id that was given before the group's target began.
pub(super) fn run(project: &mut Project, group: &Element, target_start: u64) -> Result<()> {
    if !Expander::new(project, &group.location).holds(group.condition())? {
        return Ok(());
    }
    // While a group runs, MSBuild shows its new items before those that the target added earlier.
    let earlier = target_start + 1..project.state.last_id + 1;
    let reorders =
        group.is("ItemGroup") && !earlier.is_empty() && group.children.iter().skip(1).any(reads_items);
    let (is_earlier, is_new) =
        (|item: &Item| earlier.contains(&item.id), |item: &Item| item.id >= earlier.end);
    for element in group.children.iter() {
        let before = project.state.last_id;
        let changes =
            if group.is("PropertyGroup") { property(project, element) } else { item(project, element) };
        changes.and_then(|changes| project.state.apply(changes)).at(&element.location)?;
        if reorders {
            swap_last_runs(project.state.items.or_default(&element.name), is_earlier, |item| {
                item.id > before
            });
        }
    }
    let mut restored = HashSet::new();
    for element in group.children.iter().filter(|element| reorders && restored.insert(&element.name)) {
        swap_last_runs(project.state.items.or_default(&element.name), is_new, is_earlier);
    }
    Ok(())
}

fn reads_items(element: &Element) -> bool {
    let mut texts = element.attributes.iter().map(|(_, value)| value).chain([&element.text]);
    texts.any(|text| text.contains(['@', '%'])) || element.children.iter().any(reads_items)
}

/// If the list ends in a run of `first` items and a run of `second` items, they change places.
fn swap_last_runs(items: &mut [Item], first: impl Fn(&Item) -> bool, second: impl Fn(&Item) -> bool) {
    let middle = items.len() - items.iter().rev().take_while(|item| second(item)).count();
    if middle < items.len() {
        let start = middle - items[..middle].iter().rev().take_while(|item| first(item)).count();
        items[start..].rotate_left(middle - start);
    }
}

fn property(project: &Project, element: &Element) -> Result<Vec<Change>> {
    let mut last = None;
    for bucket in buckets(project, &[&element.text, element.condition()], None)? {
        let expander = bucket.expander(project, &element.location);
        if expander.holds(element.condition())? {
            last = Some(expander.shared(&element.text)?);
        }
    }
    let set = |value| {
        Change::Set(element.name.clone(), Property { value, location: Some(element.location.clone()) })
    };
    Ok(last.map(set).into_iter().collect())
}

fn item(project: &Project, element: &Element) -> Result<Vec<Change>> {
    let mut texts: Vec<_> =
        ["Include", "Exclude", "Remove", "Condition"].map(|name| element.get(name)).into();
    texts.extend(assignments(element).flat_map(|assignment| [&**assignment.value, assignment.condition]));
    let item_type = &element.name;
    let (mut changes, mut added, mut present) = (Vec::new(), Vec::new(), None);
    let removes_by_name = !element.get("Remove").is_empty() && element.attribute("MatchOnMetadata").is_none();
    let mut unwanted = Selection::new(project.directory(), Matching::Names);
    for bucket in buckets(project, &texts, Some(item_type))? {
        let expander = bucket.expander(project, &element.location);
        if !expander.holds(element.condition())? {
            continue;
        }
        if !element.get("Include").is_empty() {
            let mut items = include(&expander, &bucket, element)?;
            if !expander.holds(element.get("KeepDuplicates"))? {
                let key = |item: &Item| (item.identity.to_lowercase(), item.metadata.fingerprint());
                let present: &mut HashSet<_> =
                    present.get_or_insert_with(|| project.items(item_type).iter().map(key).collect());
                let mut fresh = HashSet::new();
                items.retain(|item| !present.contains(&key(item)) && fresh.insert(key(item)));
            }
            added.extend(items);
            check_count(added.len())?;
        } else if removes_by_name && bucket.items(item_type).is_none() {
            // Every batch would search the whole list, so it is searched once for all.
            unwanted.names.extend(expander.selection(element.get("Remove"), Matching::Names)?.names);
        } else if !element.get("Remove").is_empty() {
            changes.push(Change::Remove(item_type.clone(), removed(&expander, element)?));
        } else {
            let ids = expander.items_of(item_type).iter().map(|item| item.id).collect();
            changes.push(Change::Modify(item_type.clone(), ids, edit(&expander, &bucket, element)?));
        }
    }
    if !unwanted.names.is_empty() {
        changes.push(Change::Remove(item_type.clone(), ids_in(&unwanted, project.items(item_type))));
    }
    changes.push(Change::Add(item_type.clone(), added));
    Ok(changes)
}

fn include(expander: &Expander, bucket: &Bucket, element: &Element) -> Result<Vec<Item>> {
    let edit = edit(expander, bucket, element)?;
    let defaults = expander.project.definitions.get(&element.name);
    let layers = Layers { item_type: &element.name, set: &Metadata::default(), bucket, defaults };
    let mut items = expander.with_metadata(&layers).included(
        element.get("Include"),
        element.get("Exclude"),
        Matching::Names,
    )?;
    for item in &mut items {
        item.location = element.location.clone();
        edit.apply(item);
    }
    expander.project.apply_definitions(&element.name, &mut items);
    Ok(items)
}

fn removed(expander: &Expander, element: &Element) -> Result<Vec<u64>> {
    let items = expander.items_of(&element.name);
    if element.attribute("MatchOnMetadata").is_some() {
        return Ok(matching_on_metadata(expander, element)?.into_iter().map(|at| items[at].id).collect());
    }
    Ok(ids_in(&expander.selection(element.get("Remove"), Matching::Names)?, items))
}

fn ids_in(selection: &Selection, items: &[Item]) -> Vec<u64> {
    items.iter().filter(|item| selection.contains(&item.identity)).map(|item| item.id).collect()
}

/// `%(...)` in a new item's metadata: what the element has set so far, else the batch, else the definition.
struct Layers<'a> {
    item_type: &'a str,
    set: &'a Metadata,
    bucket: &'a Bucket,
    defaults: Option<&'a Metadata>,
}

impl MetadataSource for Layers<'_> {
    fn value(&self, reference: MetadataRef) -> Option<Cow<'_, str>> {
        let own = |metadata| {
            Metadata::get(metadata, reference.name).filter(|_| reference.applies_to(self.item_type))
        };
        let value = own(self.set).map(|value| &**value).or_else(|| self.bucket.get(reference));
        Some(value.or_else(|| own(self.defaults?).map(|value| &**value)).unwrap_or_default().into())
    }
}

fn edit(expander: &Expander, bucket: &Bucket, element: &Element) -> Result<Edit> {
    let (kept, dropped) =
        (expander.list(element.get("KeepMetadata"))?, expander.list(element.get("RemoveMetadata"))?);
    let filter = match (kept.is_empty(), dropped.is_empty()) {
        (true, true) => None,
        (false, true) => Some(Filter { names: kept, keeps_named: true }),
        (true, false) => Some(Filter { names: dropped, keeps_named: false }),
        (false, false) => bail!("KeepMetadata and RemoveMetadata cannot be used together"),
    };
    let defaults = expander.project.definitions.get(&element.name);
    let mut set = Metadata::default();
    for assignment in assignments(element) {
        let layers = Layers { item_type: &element.name, set: &set, bucket, defaults };
        let source: &dyn MetadataSource = if element.get("Include").is_empty() { bucket } else { &layers };
        let expander = Expander { location: assignment.location, metadata: Some(source), ..*expander };
        if expander.holds(assignment.condition)? {
            let value = expander.shared(assignment.value).at(assignment.location)?;
            set.set(assignment.name.clone(), value);
        }
    }
    Ok(Edit { filter, set })
}
