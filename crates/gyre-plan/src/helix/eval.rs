//! Shows a project's items and properties as `dotnet msbuild -getItem -getProperty` does.

use std::path::Path;

use gyre_msbuild::{Item, WELL_KNOWN_METADATA};
use serde_json::{Map, Value};

use super::host;
use crate::PlanError;

/// Gives `{"Properties": {...}, "Items": {...}}`, or a string if one property is all that is asked for.
///
/// Only the named `targets` run, and they stop short of sending anything.
pub fn eval(
    project: &Path,
    properties: &[(String, String)],
    targets: &[String],
    item_types: &[String],
    property_names: &[String],
) -> Result<Value, PlanError> {
    let mut engine = host::engine();
    let mut project = engine.evaluate(project, properties)?;
    if !targets.is_empty() {
        engine.build(&mut project, &names(targets))?;
    }
    let (item_types, property_names) = (names(item_types), names(property_names));
    if let ([], [name]) = (&item_types[..], &property_names[..]) {
        return Ok(project.property(name).into());
    }
    let mut answer = Map::new();
    if !property_names.is_empty() {
        answer.insert(
            "Properties".into(),
            property_names.iter().map(|name| (name, project.property(name))).collect(),
        );
    }
    if !item_types.is_empty() {
        let list = |item_type| {
            project.items(item_type).iter().map(|item| fields(item, project.directory())).collect::<Value>()
        };
        answer.insert(
            "Items".into(),
            item_types.iter().map(|item_type| (item_type, list(item_type))).collect(),
        );
    }
    Ok(answer.into())
}

/// As on MSBuild's command line, one argument may hold several names.
fn names(arguments: &[String]) -> Vec<String> {
    let all = arguments.iter().flat_map(|argument| argument.split([',', ';'])).map(str::trim);
    all.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn fields(item: &Item, base: &Path) -> Value {
    let names = ["Identity"].into_iter().chain(item.metadata_names()).chain(WELL_KNOWN_METADATA);
    names.map(|name| (name, item.metadata(name, base))).collect()
}
