//! Runs the body of one target.

use std::collections::HashSet;

use super::batch::{Bucket, buckets};
use super::groups;
use super::state::State;
use crate::engine::Engine;
use crate::error::{At, Location, Result};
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
}

impl Run<'_> {
    /// Runs other targets of the project, and gives what they return.
    pub fn call(&mut self, targets: &[String], asked_at: &Location) -> Result<Vec<Item>> {
        self.swap_states();
        let result = self.engine.call(self.project, targets, asked_at);
        self.swap_states();
        result.map(|()| targets.iter().flat_map(|target| self.project.results(target)).cloned().collect())
    }

    fn swap_states(&mut self) {
        if let Some(outside) = &mut self.outside {
            outside.last_id = self.project.state.last_id;
            std::mem::swap(outside, &mut self.project.state);
        }
    }

    fn body(&mut self, target: &Element, bucket: &Bucket) -> Result<()> {
        let is_current = is_up_to_date(&bucket.expander(self.project, &target.location), target)?;
        for step in target.children.iter() {
            match &*step.name {
                "PropertyGroup" | "ItemGroup" => groups::run(self.project, step)?,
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

    fn batches(&mut self, target: &Element, buckets: &[Bucket]) -> Result<()> {
        if buckets.len() == 1 && self.outside.is_none() {
            return self.body(target, &buckets[0]);
        }
        let mut changes = Vec::new();
        let result = buckets.iter().try_for_each(|bucket| {
            self.project.state.begin(bucket.lists().map(|(item_type, items)| (item_type, items.to_vec())));
            let result = self.body(target, bucket);
            changes.extend(self.project.state.undo());
            result
        });
        self.swap_states();
        self.project.state.replay(changes).and(result)
    }
}

/// Gives the items that the target returns.
pub(super) fn run(engine: &mut Engine, project: &mut Project, target: &Element) -> Result<Vec<Item>> {
    let texts = ["Inputs", "Outputs", "Returns"].map(|name| target.get(name));
    let batches = buckets(project, &texts, None)?;
    let may_call = target.children.iter().any(|step| same(&step.name, "CallTarget") || calls_itself(step));
    let outside = may_call.then(|| project.state.clone());
    let mut run = Run { engine, project, outside };
    if let Err(error) = run.batches(target, &batches) {
        // The first error is the one to report, whatever becomes of its handlers.
        let _ = run.on_error(target);
        return Err(error);
    }

    let returns = target.attribute("Returns").map_or(target.get("Outputs"), |returns| returns);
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
fn is_up_to_date(expander: &Expander, target: &Element) -> Result<bool> {
    if target.get("Inputs").is_empty() {
        return Ok(false);
    }
    let times = |attribute| -> Result<Option<Vec<_>>> {
        let path = |entry: &String| paths::full_path(expander.directory(), entry);
        let entries = expander.list(target.get(attribute))?;
        Ok(entries.iter().map(|entry| path(entry).metadata().and_then(|file| file.modified()).ok()).collect())
    };
    Ok(match (times("Inputs")?, times("Outputs")?) {
        (Some(none), _) | (_, Some(none)) if none.is_empty() => true,
        (Some(inputs), Some(outputs)) => inputs.iter().max() <= outputs.iter().min(),
        _ => false,
    })
}
