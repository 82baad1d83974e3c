//! Evaluation: properties and imports in the order written, then item definitions, items and targets.

pub(crate) mod items;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::engine::{Engine, Level};
use crate::error::{At, Error, Result, bail, quoted};
use crate::escape::{split_list, unescape};
use crate::expand::Expander;
use crate::glob::Glob;
use crate::names::NameMap;
use crate::paths;
use crate::project::{Globals, Project, Property};
use crate::xml::Element;

const MAX_IMPORT_DEPTH: usize = 100;

pub(crate) fn evaluate(engine: &mut Engine, path: &Path, globals: Globals) -> Result<Project> {
    let root = engine.document(path)?;
    let mut fixed = NameMap::default();
    for name in globals.keys() {
        fixed.insert(name, ());
    }
    let project = Project::blank(root.location.clone(), globals, engine.inherited.clone());
    let mut pass =
        PropertyPass { engine, project, fixed, imported: HashSet::new(), depth: 0, later: Vec::new() };
    pass.file(&root)?;

    let PropertyPass { mut project, later, .. } = pass;
    let all = |name| later.iter().filter(move |element| element.is(name));
    all("ItemDefinitionGroup").try_for_each(|group| items::define(&mut project, group))?;
    let mut item_pass = items::ItemPass::default();
    all("ItemGroup").try_for_each(|group| item_pass.group(&mut project, group))?;
    add_targets(&mut project, &all("Target").collect::<Vec<_>>())?;
    Ok(project)
}

fn add_targets(project: &mut Project, targets: &[&Element]) -> Result<()> {
    for &target in targets {
        project.targets.insert(target.get("Name"), target.clone());
    }
    if project.default_targets.is_empty() {
        project.default_targets.extend(targets.first().map(|target| target.get("Name").to_owned()));
    }
    for target in targets {
        let name = target.get("Name");
        // Only the last definition of a name counts.
        if project.targets.get(name).is_some_and(|last| last.location == target.location) {
            let hooked = |attribute| Expander::new(project, &target.location).list(target.get(attribute));
            let (before, after) = (hooked("BeforeTargets"), hooked("AfterTargets"));
            for hooked in before.at(&target.location)? {
                project.before_hooks.or_default(&hooked).push(name.to_owned());
            }
            for hooked in after.at(&target.location)? {
                project.after_hooks.or_default(&hooked).push(name.to_owned());
            }
        }
    }
    Ok(())
}

struct PropertyPass<'e> {
    engine: &'e mut Engine,
    project: Project,
    /// The global properties that the project cannot change.
    fixed: NameMap<()>,
    imported: HashSet<PathBuf>,
    depth: usize,
    /// The elements for later passes, in order.
    later: Vec<Element>,
}

impl PropertyPass<'_> {
    fn expander<'a>(&'a self, element: &'a Element) -> Expander<'a> {
        Expander::new(&self.project, &element.location).without_items()
    }

    fn holds(&self, element: &Element) -> Result<bool> {
        let base = match &*element.name {
            "PropertyGroup" | "Import" | "ImportGroup" => self.folder_of(element),
            _ => self.project.directory(),
        };
        self.expander(element).holds_in(element.condition(), base)
    }

    fn folder_of<'a>(&'a self, element: &'a Element) -> &'a Path {
        let folder = element.location.file().parent().filter(|_| !element.location.is_in_sdk());
        folder.unwrap_or(self.project.directory())
    }

    fn file(&mut self, root: &Element) -> Result<()> {
        if self.depth == MAX_IMPORT_DEPTH {
            bail!("imports are nested more than {MAX_IMPORT_DEPTH} deep");
        }
        self.imported.insert(root.location.file().to_owned());
        let list = |attribute| self.expander(root).list(root.get(attribute)).at(&root.location);
        let (initial, default, local) =
            (list("InitialTargets")?, list("DefaultTargets")?, list("TreatAsLocalProperty")?);
        self.project.initial_targets.extend(initial);
        if self.project.default_targets.is_empty() {
            self.project.default_targets = default;
        }
        for name in local {
            self.fixed.remove(&name);
        }

        let named = root.children.iter().filter(|child| child.is("Sdk")).map(|sdk| (sdk.get("Name"), sdk));
        let sdks: Vec<_> = split_list(root.get("Sdk")).map(|name| (name, root)).chain(named).collect();
        self.depth += 1;
        sdks.iter().try_for_each(|(sdk, by)| self.import_sdk(sdk, "Sdk.props", by))?;
        self.children(root)?;
        sdks.iter().try_for_each(|(sdk, by)| self.import_sdk(sdk, "Sdk.targets", by))?;
        self.depth -= 1;
        Ok(())
    }

    fn children(&mut self, parent: &Element) -> Result<()> {
        parent.children.iter().try_for_each(|child| self.element(child).at(&child.location))
    }

    fn element(&mut self, element: &Element) -> Result<()> {
        match &*element.name {
            "ItemGroup" | "ItemDefinitionGroup" | "Target" => self.later.push(element.clone()),
            "UsingTask" => {
                let name = element.get("TaskName");
                self.project.compiled_tasks.insert(name.rsplit('.').next().unwrap_or(name), ());
            }
            "Choose" => {
                for branch in element.children.iter() {
                    if self.holds(branch)? {
                        return self.children(branch);
                    }
                }
            }
            "PropertyGroup" if self.holds(element)? => {
                element
                    .children
                    .iter()
                    .try_for_each(|property| self.property(property).at(&property.location))?;
            }
            "ImportGroup" if self.holds(element)? => self.children(element)?,
            "Import" if self.holds(element)? => self.import(element)?,
            _ => {}
        }
        Ok(())
    }

    fn property(&mut self, property: &Element) -> Result<()> {
        let expander = self.expander(property);
        if !self.fixed.contains(&property.name) && expander.holds(property.condition())? {
            let value = expander.shared(&property.text)?;
            let location = Some(property.location.clone());
            self.project.state.properties.insert(&property.name, Property { value, location });
        }
        Ok(())
    }

    fn import(&mut self, import: &Element) -> Result<()> {
        let files = self.expander(import).escaped(import.get("Project"))?.into_owned();
        if let Some(sdk) = import.attribute("Sdk") {
            return self.import_sdk(sdk, &files, import);
        }
        if files.trim().is_empty() {
            bail!("the project to import, {}, is empty", quoted(import.get("Project")));
        }
        let base = self.folder_of(import).to_owned();
        for entry in split_list(&files) {
            let found = match Glob::parse(entry, &base) {
                Some(glob) => glob.files()?,
                None => vec![unescape(entry).into_owned()],
            };
            for path in found.iter().map(|file| paths::full_path(&base, file)) {
                if !path.exists() {
                    let needs_install =
                        ["MSBuildToolsPath", "MSBuildExtensionsPath", "MSBuildBinPath", "MSBuildSDKsPath"];
                    if needs_install.iter().any(|name| import.get("Project").contains(name)) {
                        return self.import_sdk("MSBuild", paths::split_file(entry).1, import);
                    }
                    return Err(Error::io("import", &path, "there is no such file"));
                }
                let root = self.engine.document(&path)?;
                self.import_once(&root, import)?;
            }
        }
        Ok(())
    }

    fn import_sdk(&mut self, reference: &str, file: &str, by: &Element) -> Result<()> {
        let sdk = reference.split_once('/').map_or(reference, |(name, _version)| name).trim();
        let root = self.engine.sdk_document(sdk, file).at(&by.location)?;
        self.import_once(&root, by)
    }

    fn import_once(&mut self, root: &Element, by: &Element) -> Result<()> {
        if !self.imported.contains(root.location.file()) {
            return self.file(root);
        }
        if !root.location.is_in_sdk() && !by.location.is_in_sdk() {
            let text =
                format!("{} is already imported, so this import is skipped", root.location.file().display());
            self.engine.log(Level::Warning, text, &by.location);
        }
        Ok(())
    }
}
