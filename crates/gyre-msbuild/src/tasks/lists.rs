//! Tasks that only compute items and properties.

use std::collections::HashSet;

use super::{Call, Task};
use crate::error::{Result, bail, quoted};
use crate::escape::escape;
use crate::glob::Matching;
use crate::item::Item;
use crate::paths;

pub(super) const TASKS: &[Task] = &[
    Task { name: "CreateProperty", parameters: "Value", run: create_property },
    Task {
        name: "CreateItem",
        parameters: "Include Exclude AdditionalMetadata PreserveExistingMetadata",
        run: create_item,
    },
    Task { name: "RemoveDuplicates", parameters: "Inputs", run: remove_duplicates },
    Task { name: "ConvertToAbsolutePath", parameters: "Paths!", run: absolute_paths },
    Task { name: "CombinePath", parameters: "BasePath Paths!", run: combine_paths },
    Task { name: "FindUnderPath", parameters: "Path! Files UpdateToAbsolutePaths", run: find_under_path },
];

fn create_property(call: &mut Call) -> Result<()> {
    let value = call.items("Value")?;
    call.output("ValueSetByTask", value.clone());
    call.output("Value", value);
    Ok(())
}

fn create_item(call: &mut Call) -> Result<()> {
    let raw = |name| call.raw(name).unwrap_or_default();
    let mut items = call.expander().included(raw("Include"), raw("Exclude"), Matching::Names)?;
    let preserves = call.flag("PreserveExistingMetadata", false)?;
    for pair in call.list("AdditionalMetadata")? {
        let Some((name, value)) = pair.split_once('=') else { bail!("{} is not NAME=VALUE", quoted(&pair)) };
        for item in items.iter_mut().filter(|item| !preserves || item.metadata.get(name.trim()).is_none()) {
            item.metadata.set(name.trim().into(), escape(value.trim()).into());
        }
    }
    call.output("Include", items);
    Ok(())
}

fn remove_duplicates(call: &mut Call) -> Result<()> {
    let mut items = call.items("Inputs")?;
    let (count, mut seen) = (items.len(), HashSet::new());
    items.retain(|item| seen.insert(item.identity().to_lowercase()));
    call.output("HadAnyDuplicates", vec![call.item(if items.len() < count { "True" } else { "False" })]);
    call.output("Filtered", items);
    Ok(())
}

fn moved(items: Vec<Item>, path: impl Fn(&str) -> String) -> Vec<Item> {
    items.into_iter().map(|item| Item { identity: escape(&path(&item.identity())).into(), ..item }).collect()
}

fn absolute(call: &Call, items: Vec<Item>) -> Vec<Item> {
    moved(items, |path| paths::full_text(call.run.project.directory(), path))
}

fn absolute_paths(call: &mut Call) -> Result<()> {
    call.output("AbsolutePaths", absolute(call, call.items("Paths")?));
    Ok(())
}

fn combine_paths(call: &mut Call) -> Result<()> {
    let base = call.text("BasePath")?;
    call.output("CombinedPaths", moved(call.items("Paths")?, |path| paths::combine([&base, path])));
    Ok(())
}

fn find_under_path(call: &mut Call) -> Result<()> {
    let folder = call.path("Path")?;
    let (inside, outside) =
        call.items("Files")?.into_iter().partition(|item| call.path_of(item).starts_with(&folder));
    call.output(
        "InPath",
        if call.flag("UpdateToAbsolutePaths", false)? { absolute(call, inside) } else { inside },
    );
    call.output("OutOfPath", outside);
    Ok(())
}
