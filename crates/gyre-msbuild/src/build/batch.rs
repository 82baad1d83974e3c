//! Batching: an element that uses `%(...)` runs once for each distinct set of values.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Location, Result, bail, quoted};
use crate::expand::syntax::{MetadataRef, list_refs, metadata_refs};
use crate::expand::{Expander, MetadataSource};
use crate::item::Item;
use crate::names::same;
use crate::project::Project;

/// What all the buckets of one element share.
#[derive(Debug, Default)]
struct Layout {
    /// Each reference's item type, if it names one, and its name.
    references: Vec<(Option<String>, String)>,
    item_types: Vec<String>,
}

impl Layout {
    fn position(&self, reference: MetadataRef) -> Option<usize> {
        self.references.iter().position(|(item_type, name)| {
            same(name, reference.name)
                && same(item_type.as_deref().unwrap_or(""), reference.item_type.unwrap_or(""))
        })
    }

    fn add_type(&mut self, item_type: &str) {
        if !self.item_types.iter().any(|known| same(known, item_type)) {
            self.item_types.push(item_type.to_owned());
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Bucket {
    layout: Arc<Layout>,
    values: Vec<String>,
    lists: Vec<Vec<Item>>,
}

impl Bucket {
    /// `None` for a type that is not batched.
    pub fn items(&self, item_type: &str) -> Option<&[Item]> {
        self.lists().find(|(batched, _)| same(batched, item_type)).map(|(_, items)| items)
    }

    pub fn lists(&self) -> impl Iterator<Item = (&str, &[Item])> {
        self.layout.item_types.iter().map(String::as_str).zip(self.lists.iter().map(Vec::as_slice))
    }

    pub fn get(&self, reference: MetadataRef) -> Option<&str> {
        self.values.get(self.layout.position(reference)?).map(String::as_str)
    }

    pub fn expander<'a>(&'a self, project: &'a Project, location: &'a Location) -> Expander<'a> {
        Expander { bucket: Some(self), ..Expander::new(project, location).with_metadata(self) }
    }
}

impl MetadataSource for Bucket {
    fn value(&self, reference: MetadataRef) -> Option<Cow<'_, str>> {
        Some(self.get(reference).unwrap_or_default().into())
    }
}

/// The buckets of an element with these `texts`; always at least one. `own_type` is an item element's type.
pub(crate) fn buckets(project: &Project, texts: &[&str], own_type: Option<&str>) -> Result<Vec<Bucket>> {
    let mut layout = Layout::default();
    for (_, reference) in texts.iter().flat_map(|text| metadata_refs(text)) {
        if layout.position(reference).is_none() {
            layout.references.push((reference.item_type.map(str::to_owned), reference.name.to_owned()));
            reference.item_type.inspect(|item_type| layout.add_type(item_type));
        }
    }
    if let Some((_, name)) = layout.references.iter().find(|(item_type, _)| item_type.is_none()).cloned() {
        let listed = texts.iter().flat_map(|text| list_refs(text)).map(|(_, list)| list.item_type);
        listed.chain(own_type).for_each(|item_type| layout.add_type(item_type));
        if layout.item_types.is_empty() {
            bail!("`%({name})` does not say of which items; write `%(Type.{name})`");
        }
    }

    let layout = Arc::new(layout);
    let mut buckets = Vec::new();
    let mut positions = HashMap::new();
    for (list, item_type) in layout.item_types.iter().enumerate() {
        for item in project.items(item_type) {
            let values = values_of(item, item_type, &layout, project)?;
            let key: Vec<_> = values.iter().map(|value| value.to_uppercase()).collect();
            let position = *positions.entry(key).or_insert(buckets.len());
            if position == buckets.len() {
                buckets.push(Bucket {
                    layout: layout.clone(),
                    values,
                    lists: vec![Vec::new(); layout.item_types.len()],
                });
            }
            let items = &mut buckets[position].lists[list];
            // Most buckets hold one item, and there may be very many.
            items.reserve_exact(usize::from(items.is_empty()));
            items.push(item.clone());
        }
    }
    if buckets.is_empty() {
        buckets.push(Bucket::default());
    }
    Ok(buckets)
}

fn values_of(item: &Item, item_type: &str, layout: &Layout, project: &Project) -> Result<Vec<String>> {
    let value = |(of_type, name): &(Option<String>, String)| match of_type {
        Some(of_type) if !same(of_type, item_type) => Ok(String::new()),
        Some(_) => Ok(item.escaped_metadata(name, project.directory()).into_owned()),
        None => match item.lookup(name, project.directory()) {
            Some(value) => Ok(value.into_owned()),
            None => bail!(
                "the {item_type} item {} has no metadata `{name}`; give it one, or write `%({item_type}.{name})`",
                quoted(&item.identity())
            ),
        },
    };
    layout.references.iter().map(value).collect()
}
