//! `@(Type)`, with its transforms and item functions.

use std::borrow::Cow;
use std::collections::HashSet;

use super::syntax::{ListRef, Step, list_refs, metadata_refs, replace_metadata};
use super::{Expander, check_length};
use crate::error::{Result, bail};
use crate::escape::{escape, split_list};
use crate::functions::{self, Value};
use crate::item::{Item, Metadata, is_well_known};
use crate::paths;

impl<'a> Expander<'a> {
    /// The items of a type, narrowed to the current batch.
    pub fn items_of(&self, item_type: &str) -> &'a [Item] {
        self.bucket
            .and_then(|bucket| bucket.items(item_type))
            .unwrap_or_else(|| self.project.items(item_type))
    }

    pub(super) fn join_lists<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        let (mut joined, mut end) = (String::new(), 0);
        for (range, list) in list_refs(text) {
            joined.push_str(&text[end..range.start]);
            self.join(&list, &mut joined)?;
            end = range.end;
        }
        Ok(if end == 0 { text.into() } else { (joined + &text[end..]).into() })
    }

    fn join(&self, list: &ListRef, joined: &mut String) -> Result<()> {
        for (index, item) in self.resolve(list)?.iter().enumerate() {
            if index > 0 {
                joined.push_str(list.separator.unwrap_or(";"));
            }
            joined.push_str(&item.identity);
            check_length(joined.len())?;
        }
        Ok(())
    }

    pub(super) fn list_items(&self, list: &ListRef) -> Result<Vec<Item>> {
        let mut items = match list.separator {
            Some(_) => {
                let mut joined = String::new();
                self.join(list, &mut joined)?;
                vec![Item::from_escaped(joined, self.location)]
            }
            None => self.resolve(list)?.into_owned(),
        };
        items.retain(|item| !item.identity.is_empty());
        for item in &mut items {
            if let Cow::Owned(native) = paths::native(&item.identity) {
                item.identity = native.into();
            }
        }
        Ok(items)
    }

    /// The list after all its steps. Entries that became empty are still there.
    fn resolve(&self, list: &ListRef) -> Result<Cow<'a, [Item]>> {
        let mut items = Cow::Borrowed(self.items_of(list.item_type));
        for step in &list.steps {
            items = Cow::Owned(match *step {
                Step::Transform(template) => self.transform(&items, template)?,
                Step::Call { name, arguments } => {
                    self.item_function(&items, name, &self.arguments(arguments, 0)?)?
                }
            });
        }
        Ok(items)
    }

    fn transform(&self, items: &[Item], template: &str) -> Result<Vec<Item>> {
        if let Some((_, qualified)) = metadata_refs(template).find(|(_, found)| found.item_type.is_some()) {
            bail!("a transform cannot name an item type; write `%({})`", qualified.name);
        }
        let transform = |item: &Item| {
            let template = if item.identity.is_empty() { "" } else { template };
            let value =
                replace_metadata(template, |found| Some(item.escaped_metadata(found.name, self.directory())));
            check_length(value.len()).map(|()| renamed(item, &value))
        };
        items.iter().map(transform).collect()
    }

    fn item_function(&self, items: &[Item], name: &str, arguments: &[Value]) -> Result<Vec<Item>> {
        let base = self.directory();
        let single = |text: &str| vec![Item::from_escaped(text, self.location)];
        let filtered =
            |keep: &mut dyn FnMut(&Item) -> bool| items.iter().filter(|i| keep(i)).cloned().collect();
        let mapped = |path: &dyn Fn(&str) -> String| {
            items.iter().map(|item| renamed(item, &escape(&path(&item.identity())))).collect()
        };
        let has = |item: &Item, name: &str, value: &str| {
            item.metadata(name, base).to_lowercase() == value.to_lowercase()
        };
        let texts: Vec<_> = arguments.iter().map(Value::text).collect();
        let mut seen = HashSet::new();
        Ok(match (name.to_ascii_lowercase().as_str(), &texts[..]) {
            ("count", []) => single(&items.len().to_string()),
            ("distinct", []) => {
                filtered(&mut |item| !item.identity.is_empty() && seen.insert(item.identity.to_lowercase()))
            }
            ("distinctwithcase", []) => {
                filtered(&mut |item| !item.identity.is_empty() && seen.insert(item.identity.to_string()))
            }
            ("reverse", []) => items.iter().rev().cloned().collect(),
            ("exists", []) => filtered(&mut |item| paths::full_path(base, &item.identity()).exists()),
            ("hasmetadata", [name]) => filtered(&mut |item| !item.escaped_metadata(name, base).is_empty()),
            ("withmetadatavalue", [name, value]) => filtered(&mut |item| has(item, name, value)),
            ("withoutmetadatavalue", [name, value]) => filtered(&mut |item| !has(item, name, value)),
            ("anyhavemetadatavalue", [name, value]) => match items.iter().find(|item| has(item, name, value))
            {
                Some(item) => vec![renamed(item, "true")],
                None => single("false"),
            },
            ("clearmetadata", []) => {
                items.iter().map(|item| Item { metadata: Metadata::default(), ..item.clone() }).collect()
            }
            ("metadata", [name]) => {
                let values = |item| -> Vec<_> {
                    let value = Item::escaped_metadata(item, name, base);
                    match value.contains(';') {
                        true => split_list(&value).map(|entry| renamed(item, entry)).collect(),
                        false => (!value.is_empty()).then(|| renamed(item, &value)).into_iter().collect(),
                    }
                };
                items.iter().flat_map(values).collect()
            }
            ("directoryname", []) => {
                mapped(&|path| paths::directory_name(&paths::full_text(base, path)).into())
            }
            ("combine", [tail]) => mapped(&|path| paths::combine([path, tail])),
            ("getpathsofalldirectoriesabove", []) => {
                let paths: Vec<_> =
                    items.iter().map(|item| paths::full_path(base, &item.identity())).collect();
                let above: std::collections::BTreeSet<_> =
                    paths.iter().flat_map(|p| p.ancestors().skip(1)).collect();
                above.into_iter().map(|folder| Item::new(&paths::text_of(folder), self.location)).collect()
            }
            (_, []) if is_well_known(name) => {
                items.iter().map(|item| renamed(item, &item.escaped_metadata(name, base))).collect()
            }
            _ => {
                let call = |item: &Item| {
                    if item.identity.is_empty() {
                        bail!("`{name}` cannot be called on an entry that a transform left empty");
                    }
                    let result =
                        functions::call_member(Value::Text(item.identity().into()), name, arguments)?;
                    Ok(renamed(item, &result.escaped()))
                };
                items.iter().map(call).collect::<Result<_>>()?
            }
        })
    }
}

fn renamed(item: &Item, escaped: &str) -> Item {
    Item { identity: escaped.into(), ..item.clone() }
}
