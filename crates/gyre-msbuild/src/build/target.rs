//! Runs the body of one target.

use std::collections::HashSet;

use super::batch::{Bucket, buckets};
use super::groups;
use super::state::{Merged, State};
use crate::engine::Engine;
use crate::error::{At, Location, Result, bail};
use crate::expand::Expander;
use crate::item::Item;
use crate::names::same;
use crate::project::Project;
use crate::xml::Element;
use crate::{paths, tasks};

/// A target in progress.
pub(crate) struct Run<'r> {
    pub engine: &'r mut Engine,
    pub project: &'r mut Project,
    /// The project as the targets that this one calls see it: without this one's changes.
    outside: Option<State>,
    bucket: &'r Bucket,
}

impl<'r> Run<'r> {
    /// Runs other targets of the project, and gives what they return.
    pub fn call(&mut self, targets: &[String], asked_at: &Location) -> Result<Vec<Item>> {
        self.swap_states();
        let result = self.engine.call(self.project, targets, asked_at);
        self.swap_states();
        result.map(|()| targets.iter().flat_map(|target| self.project.results(target)).cloned().collect())
    }

    /// Goes on from the state that called targets have left, which `MSBuild` does and `CallTarget` does not.
    pub fn see_called_changes(&mut self) -> Result<()> {
        let changes = self.project.state.undo();
        if let Some(outside) = &self.outside {
            self.project.state = outside.clone();
        }
        self.begin_batch();
        self.project.state.replay(changes)
    }

    fn begin_batch(&mut self) {
        self.project.state.begin(self.bucket.lists().map(|(item_type, items)| (item_type, items.to_vec())));
    }

    fn swap_states(&mut self) {
        if let Some(outside) = &mut self.outside {
            outside.last_id = self.project.state.last_id;
            std::mem::swap(outside, &mut self.project.state);
        }
    }

    fn body(&mut self, target: &Element) -> Result<()> {
        let Some(is_current) = is_up_to_date(&self.bucket.expander(self.project, &target.location), target)?
        else {
            return Ok(());
        };
        let start = self.project.state.last_id;
        for step in target.children.iter() {
            match &*step.name {
                "PropertyGroup" | "ItemGroup" => groups::run(self.project, step, start)?,
                "OnError" => {}
                _ => tasks::run(self, step, is_current).at(&step.location)?,
            }
        }
        Ok(())
    }

    fn on_error(&mut self, target: &Element) -> Result<()> {
        for handler in target.children.iter().filter(|step| step.is("OnError")) {
            let expander = Expander::new(self.project, &handler.location);
            if expander.holds(handler.condition())? {
                let targets = expander.list(handler.get("ExecuteTargets"))?;
                self.engine.call(self.project, &targets, &handler.location)?;
            }
        }
        Ok(())
    }

    fn batches(&mut self, target: &Element, buckets: &'r [Bucket]) -> Result<()> {
        if buckets.len() == 1 && self.outside.is_none() {
            return self.body(target);
        }
        let mut changes = Merged::default();
        let result = buckets.iter().try_for_each(|bucket| {
            self.bucket = bucket;
            self.begin_batch();
            let result = self.body(target);
            changes.add(self.project.state.undo());
            result
        });
        self.swap_states();
        self.project.state.replay(changes.into_changes()).and(result)
    }
}

/// Gives the items that the target returns.
pub(super) fn run(engine: &mut Engine, project: &mut Project, target: &Element) -> Result<Vec<Item>> {
    let texts = ["Inputs", "Outputs", "Returns"].map(|name| target.get(name));
    let batches = buckets(project, &texts, None)?;
    let may_call = target.children.iter().any(|step| same(&step.name, "CallTarget") || calls_itself(step));
    let outside = may_call.then(|| project.state.clone());
    let mut run = Run { engine, project, outside, bucket: &batches[0] };
    if let Err(error) = run.batches(target, &batches) {
        // The first error is the one to report, whatever becomes of its handlers.
        let _ = run.on_error(target);
        return Err(error);
    }

    // `Outputs` are returned only in a file from before `Returns` existed.
    let is_modern = |other: &Element| {
        other.attribute("Returns").is_some() && other.location.file() == target.location.file()
    };
    let returns = target.get(if project.targets.values().any(is_modern) { "Returns" } else { "Outputs" });
    if returns.is_empty() {
        return Ok(Vec::new());
    }
    let mut returned = Vec::new();
    for bucket in buckets(project, &texts, None)? {
        returned.extend(bucket.expander(project, &target.location).items(returns)?);
    }
    let keep = target.get("KeepDuplicateOutputs");
    if keep.is_empty() || !Expander::new(project, &target.location).holds(keep)? {
        let mut seen = HashSet::new();
        returned.retain(|item| seen.insert((item.identity.to_lowercase(), item.metadata.fingerprint())));
    }
    Ok(returned)
}

/// An `MSBuild` task may turn out to name the running project itself, unless the host wrote it.
fn calls_itself(step: &Element) -> bool {
    same(&step.name, "MSBuild") && !step.location.is_in_sdk()
}

/// Whether `Inputs` and `Outputs` say that the target's tasks have nothing to do.
/// `None` if either list is empty, which skips the target's items and properties too.
fn is_up_to_date(expander: &Expander, target: &Element) -> Result<Option<bool>> {
    if target.get("Inputs").is_empty() {
        return Ok(Some(false));
    }
    if target.get("Outputs").is_empty() {
        bail!("a target with Inputs needs Outputs");
    }
    let times = |attribute| -> Result<Option<Vec<_>>> {
        let path = |entry: &String| paths::full_path(expander.directory(), entry);
        let entries = expander.list(target.get(attribute))?;
        Ok(entries.iter().map(|entry| path(entry).metadata().and_then(|file| file.modified()).ok()).collect())
    };
    Ok(match (times("Inputs")?, times("Outputs")?) {
        (Some(none), _) | (_, Some(none)) if none.is_empty() => None,
        (Some(inputs), Some(outputs)) => Some(inputs.iter().max() <= outputs.iter().min()),
        _ => Some(false),
    })
}
