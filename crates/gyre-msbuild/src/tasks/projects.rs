//! The `MSBuild` and `CallTarget` tasks.

use std::path::PathBuf;

use super::{Call, Task};
use crate::engine::{Engine, set_global};
use crate::error::{Error, Result, bail, quoted};
use crate::escape::{escape, split_list, unescape};
use crate::evaluate::evaluate;
use crate::item::Item;
use crate::paths;
use crate::project::Globals;

pub(super) const TASKS: &[Task] = &[
    Task {
        name: "CallTarget",
        parameters: "Targets RunEachTargetSeparately UseResultsCache",
        run: call_target,
    },
    Task {
        name: "MSBuild",
        parameters: "Projects! Targets Properties RemoveProperties BuildInParallel StopOnFirstFailure \
                     SkipNonexistentProjects SkipNonexistentTargets RebaseOutputs RunEachTargetSeparately \
                     ToolsVersion UnloadProjectsOnCompletion UseResultsCache",
        run: msbuild,
    },
];

fn call_target(call: &mut Call) -> Result<()> {
    let returned = call.run.call(&call.list("Targets")?, &call.element.location)?;
    call.output("TargetOutputs", returned);
    Ok(())
}

/// Sets `A=1;B=2`. An entry without `=` continues the value before it.
fn set_each(globals: &mut Globals, list: &str) -> Result<()> {
    let mut last = None;
    for entry in split_list(list).map(unescape) {
        let (name, value) = match (entry.split_once('='), last) {
            (Some((name, value)), _) => (name.trim().to_owned(), escape(value.trim()).into_owned()),
            (None, Some((name, value))) => (name, format!("{value};{}", escape(&entry))),
            (None, None) => bail!("the property {} is not NAME=VALUE", quoted(&entry)),
        };
        set_global(globals, &name, &value)?;
        last = Some((name, value));
    }
    Ok(())
}

fn globals_for(call: &Call, project: &Item) -> Result<Globals> {
    let metadata = |name| project.metadata(name, call.run.project.directory());
    let mut globals = call.run.project.globals.clone();
    match metadata("Properties") {
        own if own.is_empty() => {
            set_each(&mut globals, &call.expander().escaped(call.raw("Properties").unwrap_or_default())?)?
        }
        own => set_each(&mut globals, &own)?,
    }
    set_each(&mut globals, &metadata("AdditionalProperties"))?;
    let undefined = metadata("UndefineProperties");
    for name in call.list("RemoveProperties")?.iter().map(String::as_str).chain(split_list(&undefined)) {
        globals.remove(&name.to_ascii_lowercase());
    }
    Ok(globals)
}

fn msbuild(call: &mut Call) -> Result<()> {
    let targets = call.list("Targets")?;
    let skips_targets = call.flag("SkipNonexistentTargets", false)?;
    let mut outputs = Vec::new();
    for project in call.items("Projects")? {
        let key = (call.path_of(&project), globals_for(call, &project)?);
        if !key.0.exists() && call.text("SkipNonexistentProjects")?.eq_ignore_ascii_case("true") {
            continue;
        }
        let own = &call.run.project;
        let mut returned = if key.0 == own.path() && key.1 == own.globals {
            let mut targets = if targets.is_empty() { own.default_targets.clone() } else { targets.clone() };
            targets.retain(|target| !skips_targets || own.has_target(target));
            let returned = call.run.call(&targets, &call.element.location)?;
            call.run.see_called_changes()?;
            returned
        } else {
            call.run.engine.nested(|engine| build_child(engine, &key, &targets, skips_targets))?
        };
        let rebases = call.flag("RebaseOutputs", false)?;
        for item in &mut returned {
            if rebases {
                item.identity =
                    paths::combine([&*escape(paths::split_file(&project.identity()).0), &item.identity])
                        .into();
            }
            item.metadata.set("MSBuildSourceProjectFile".into(), escape(&paths::text_of(&key.0)).into());
            item.metadata.fill_from(&project.metadata);
        }
        outputs.extend(returned);
    }
    call.output("TargetOutputs", outputs);
    Ok(())
}

fn build_child(
    engine: &mut Engine,
    key: &(PathBuf, Globals),
    targets: &[String],
    skips_targets: bool,
) -> Result<Vec<Item>> {
    let mut child = match engine.children.remove(key) {
        Some(child) => child,
        None => evaluate(engine, &key.0, key.1.clone())?,
    };
    let mut targets = if targets.is_empty() { child.default_targets.clone() } else { targets.to_vec() };
    match targets.iter().find(|target| !child.has_target(target)) {
        Some(_) if skips_targets => targets.retain(|target| child.has_target(target)),
        Some(missing) => return Err(Error::new(format!("{} has no target `{missing}`", key.0.display()))),
        None => {}
    }
    let was_paused = child.is_paused();
    if !targets.is_empty() {
        engine.build(&mut child, &targets)?;
    }
    if child.is_paused() && !was_paused {
        engine.paused.push(key.clone());
    }
    let returned = |target: &String| -> Vec<_> {
        child
            .results(target)
            .iter()
            .map(|item| item.clone().with("MSBuildSourceTargetName", target))
            .collect()
    };
    let outputs = targets.iter().flat_map(returned).collect();
    engine.children.insert(key.clone(), child);
    Ok(outputs)
}
