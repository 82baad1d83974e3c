//! Checks that every element and attribute of a file is one that MSBuild has, so that nothing is skipped unseen.

use std::sync::Arc;

use crate::error::{At, Location, Result, bail, quoted};
use crate::item::is_well_known;
use crate::names::{is_name, same};
use crate::project::is_reserved;
use crate::xml::Element;

/// The attributes of an item element that are not metadata.
const ITEM_ATTRIBUTES: &[&str] = &[
    "Include",
    "Exclude",
    "Remove",
    "Update",
    "Condition",
    "Label",
    "KeepMetadata",
    "RemoveMetadata",
    "KeepDuplicates",
    "MatchOnMetadata",
    "MatchOnMetadataOptions",
];

/// Metadata as an item element sets it, by attribute or by child.
pub(crate) struct Assignment<'e> {
    pub name: &'e Arc<str>,
    pub value: &'e Arc<str>,
    pub condition: &'e str,
    pub location: &'e Location,
}

pub(crate) fn assignments(item: &Element) -> impl Iterator<Item = Assignment<'_>> {
    let attributes = item.attributes.iter().filter(|(name, _)| !ITEM_ATTRIBUTES.contains(&&**name));
    let attributes =
        attributes.map(|(name, value)| Assignment { name, value, condition: "", location: &item.location });
    attributes.chain(item.children.iter().map(|child| Assignment {
        name: &child.name,
        value: &child.text,
        condition: child.condition(),
        location: &child.location,
    }))
}

pub(crate) fn check(root: &Element) -> Result<()> {
    if !root.is("Project") {
        return Err(
            crate::Error::new(format!("expected <Project>, found <{}>", root.name)).at(&root.location)
        );
    }
    check_structure(root, false)
}

/// For an element: its required attributes, its other attributes, and its children (`*` for any).
fn rules(name: &str) -> (&'static str, &'static str, &'static str) {
    match name {
        "Project" => (
            "",
            "*",
            "PropertyGroup ItemGroup ItemDefinitionGroup Import ImportGroup Choose Target UsingTask Sdk \
             ProjectExtensions",
        ),
        "PropertyGroup" | "ItemGroup" | "ItemDefinitionGroup" => ("", "Condition", "*"),
        "Import" => ("Project", "Condition Sdk Version MinimumVersion", ""),
        "ImportGroup" => ("", "Condition", "Import"),
        "Sdk" => ("Name", "Version MinimumVersion", ""),
        "Choose" => ("", "", "When Otherwise"),
        "When" => ("Condition", "", "PropertyGroup ItemGroup Choose"),
        "Otherwise" => ("", "", "PropertyGroup ItemGroup Choose"),
        "Target" => (
            "Name",
            "Condition DependsOnTargets BeforeTargets AfterTargets Inputs Outputs Returns KeepDuplicateOutputs",
            "*",
        ),
        "OnError" => ("ExecuteTargets", "Condition", ""),
        "Output" => ("TaskParameter", "Condition ItemName PropertyName", ""),
        _task => ("", "*", "Output"),
    }
}

fn allows(words: &str, word: &str) -> bool {
    words.split(' ').any(|allowed| allowed == "*" || allowed == word)
}

fn check_structure(element: &Element, in_target: bool) -> Result<()> {
    let name = &*element.name;
    if matches!(name, "UsingTask" | "ProjectExtensions") {
        return Ok(());
    }
    let (required, optional, children) = rules(name);
    check_attributes(element, required, optional)
        .and_then(|()| check_no_text(element))
        .at(&element.location)?;
    for (index, child) in element.children.iter().enumerate() {
        let checked = match name {
            "PropertyGroup" => check_property(child),
            "ItemGroup" => check_item(child, in_target),
            "ItemDefinitionGroup" => check_definition(child),
            _ if child.is("Otherwise") && (index == 0 || index + 1 < element.children.len()) => {
                Err(crate::Error::new("<Otherwise> must be last, after at least one <When>"))
            }
            _ if allows(children, &child.name) => check_structure(child, in_target || name == "Target"),
            _ => Err(crate::Error::new(format!("<{}> cannot stand inside <{name}>", child.name))),
        };
        checked.at(&child.location)?;
    }
    Ok(())
}

fn check_attributes(element: &Element, required: &str, optional: &str) -> Result<()> {
    for (name, _) in element.attributes.iter() {
        if &**name != required && &**name != "Label" && !allows(optional, name) {
            bail!("<{}> has no attribute `{name}` (letter case matters)", element.name);
        }
    }
    if !required.is_empty() && element.get(required).is_empty() {
        bail!("<{}> needs the attribute `{required}`", element.name);
    }
    Ok(())
}

fn check_no_text(element: &Element) -> Result<()> {
    if !element.text.is_empty() {
        bail!("the text {} cannot stand directly inside <{}>", quoted(&element.text), element.name);
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    if !is_name(name) {
        bail!("{} is not a valid name: use letters, digits, `_` and `-`", quoted(name));
    }
    Ok(())
}

fn check_property(property: &Element) -> Result<()> {
    check_name(&property.name)?;
    if is_reserved(&property.name) {
        bail!("the property `{}` is reserved and cannot be set", property.name);
    }
    check_attributes(property, "", "Condition")
}

fn check_item(item: &Element, in_target: bool) -> Result<()> {
    check_metadata(item)?;
    let operations = ["Include", "Remove", "Update"].iter().filter(|name| !item.get(name).is_empty()).count();
    if operations > 1 || (operations == 0 && (!in_target || item.attribute("Include").is_some())) {
        bail!("<{}> needs exactly one of Include, Remove and Update, and not empty", item.name);
    }
    if !item.get("Exclude").is_empty() && item.get("Include").is_empty() {
        bail!("Exclude goes only with Include");
    }
    Ok(())
}

fn check_definition(definition: &Element) -> Result<()> {
    if let Some(name) = ITEM_ATTRIBUTES[..4].iter().find(|name| definition.attribute(name).is_some()) {
        bail!("an item definition cannot have `{name}`; put items in an <ItemGroup>");
    }
    check_metadata(definition)
}

fn check_metadata(item: &Element) -> Result<()> {
    check_name(&item.name)?;
    check_no_text(item)?;
    for (name, _) in item.attributes.iter() {
        if let Some(meant) = ITEM_ATTRIBUTES.iter().find(|known| same(known, name) && **known != &**name) {
            bail!("the attribute `{name}` must be spelled `{meant}`");
        }
    }
    for child in item.children.iter() {
        check_attributes(child, "", "Condition").at(&child.location)?;
    }
    assignments(item).try_for_each(|Assignment { name, location, .. }| {
        if is_well_known(name) {
            return Err(crate::Error::new(format!("the metadata `{name}` is reserved")).at(location));
        }
        check_name(name).at(location)
    })
}
