//! The order of targets: dependencies, hooks, and each target once.

pub(crate) mod batch;
mod groups;
pub(crate) mod state;
pub(crate) mod target;

use crate::engine::Engine;
use crate::error::{At, Error, Location, Result, bail};
use crate::expand::Expander;
use crate::item::Item;
use crate::names::{NameMap, same};
use crate::project::Project;

const MAX_NESTED_BUILDS: usize = 32;
/// Skipped targets that hook on to each other would go round for ever.
const MAX_SKIPS_IN_A_ROW: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Waiting,
    /// Its dependencies and the hooks before it are on the stack above it.
    Ready,
    /// Its condition was false, so only its hooks run.
    Skipped,
    /// Ready, and it has had its pause.
    Paused,
}

#[derive(Debug)]
struct Entry {
    name: String,
    stage: Stage,
    asked_at: Location,
}

/// An explicit stack, so that a build can pause.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    stack: Vec<Entry>,
    /// The targets that have run, with what each returned.
    results: NameMap<Vec<Item>>,
    /// An error that `ErrorAndContinue` put off until the end.
    pub deferred: Option<Error>,
}

impl Progress {
    pub fn has_run(&self, target: &str) -> bool {
        self.results.contains(target)
    }

    fn push(&mut self, names: &[String], asked_at: &Location) {
        let entry =
            |name: &String| Entry { name: name.clone(), stage: Stage::Waiting, asked_at: asked_at.clone() };
        self.stack.extend(names.iter().rev().map(entry));
    }
}

impl Project {
    /// Whether its build stopped where the host asked for a pause.
    pub fn is_paused(&self) -> bool {
        self.progress.stack.last().is_some_and(|entry| entry.stage == Stage::Paused)
    }

    /// What a target returned; nothing if it has not run.
    pub(crate) fn results(&self, target: &str) -> &[Item] {
        self.progress.results.get(target).map_or(&[], Vec::as_slice)
    }
}

impl Engine {
    /// Runs the initial targets, then `targets` or else the default ones, until they end or the build pauses.
    pub fn build(&mut self, project: &mut Project, targets: &[String]) -> Result<()> {
        if project.is_paused() {
            return Ok(());
        }
        let targets = if targets.is_empty() { &project.default_targets } else { targets };
        project.progress.push(targets, &project.location);
        project.progress.push(&project.initial_targets, &project.location);
        self.resume(project)
    }

    /// Goes on with a build that has paused.
    pub fn resume(&mut self, project: &mut Project) -> Result<()> {
        self.run_stack(project, 0).inspect_err(|_| project.progress.stack.clear())?;
        project.progress.deferred.take().map_or(Ok(()), Err)
    }

    /// Runs `work` one level further inside tasks that start builds.
    pub(crate) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTED_BUILDS {
            bail!("MSBuild and CallTarget tasks are nested more than {MAX_NESTED_BUILDS} deep");
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Runs targets to their end from inside another target of the same project.
    pub(crate) fn call(
        &mut self,
        project: &mut Project,
        targets: &[String],
        asked_at: &Location,
    ) -> Result<()> {
        let floor = project.progress.stack.len();
        project.progress.push(targets, asked_at);
        let result = self.nested(|engine| engine.run_stack(project, floor));
        let is_unfinished = project.progress.stack.len() > floor;
        project.progress.stack.truncate(floor);
        result?;
        if is_unfinished {
            return Err(Error::unsupported(format!(
                "`{}` cannot run from inside a task; name it in DependsOnTargets instead",
                targets.join(";")
            )));
        }
        Ok(())
    }

    fn run_stack(&mut self, project: &mut Project, floor: usize) -> Result<()> {
        let mut skips = 0;
        while let Some(entry) = project.progress.stack.get_mut(floor..).and_then(|stack| stack.last_mut()) {
            let Some(target) = project.targets.get(&entry.name).cloned() else {
                return Err(Error::new(format!("there is no target `{}`", entry.name)).at(&entry.asked_at));
            };
            match entry.stage {
                _ if project.progress.results.contains(&entry.name) => drop(project.progress.stack.pop()),
                Stage::Skipped if skips == MAX_SKIPS_IN_A_ROW => {
                    return Err(Error::new("targets hook on to each other in a circle").at(&target.location));
                }
                Stage::Skipped => {
                    skips += 1;
                    project.progress.stack.pop();
                }
                Stage::Waiting => schedule(project, &target).at(&target.location)?,
                Stage::Ready if self.host.pauses_before(&entry.name) => {
                    entry.stage = Stage::Paused;
                    break;
                }
                Stage::Ready | Stage::Paused => {
                    entry.stage = Stage::Ready;
                    skips = 0;
                    let returned = target::run(self, project, &target).at(&target.location)?;
                    project.progress.results.insert(target.get("Name"), returned);
                    project.progress.stack.pop();
                }
            }
        }
        Ok(())
    }
}

/// Surrounds the target on top of the stack with what runs before and after it.
fn schedule(project: &mut Project, target: &crate::xml::Element) -> Result<()> {
    let name = target.get("Name");
    let expander = Expander::new(project, &target.location);
    let runs = expander.holds(target.condition())?;
    let dependencies = if runs { expander.list(target.get("DependsOnTargets"))? } else { Vec::new() };

    let progress = &mut project.progress;
    let mut after = project.after_hooks.get(name).cloned().unwrap_or_default();
    after.retain(|hook| !progress.stack.iter().any(|entry| same(&entry.name, hook)));
    let Some(mut entry) = progress.stack.pop() else { return Ok(()) };
    let started =
        progress.stack.iter().filter(|entry| entry.stage != Stage::Waiting).map(|entry| &*entry.name);
    let cycle: Vec<_> = started.skip_while(|started| !same(started, name)).collect();
    if !cycle.is_empty() {
        bail!("targets depend on each other in a circle: {} -> {name}", cycle.join(" -> "));
    }
    progress.push(&after, &target.location);
    entry.stage = if runs { Stage::Ready } else { Stage::Skipped };
    progress.stack.push(entry);
    progress.push(project.before_hooks.get(name).map_or(&[], Vec::as_slice), &target.location);
    progress.push(&dependencies, &target.location);
    Ok(())
}
