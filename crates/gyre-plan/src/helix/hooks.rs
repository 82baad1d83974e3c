//! The targets of a project that run after its jobs are sent, and after they finish.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use gyre_core::job::{Job, Source};
use gyre_msbuild::{Engine, Item, Project};

use super::take_log;
use crate::PlanError;

/// What a project's hooks printed.
#[derive(Debug, Default)]
pub struct HookOutput {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// A finished work item, as the project's `CompletedWorkItem` shows it.
#[derive(Clone, Debug, Default)]
pub struct CompletedItem {
    /// The position of its job in the plan.
    pub job: usize,
    pub name: String,
    pub failed: bool,
    /// Where its console log can be read.
    pub console_uri: String,
    /// The name and address of each file that it uploaded.
    pub files: Vec<(String, String)>,
}

struct PlannedJob {
    /// Its `SentJob` item, which is named once the job has an id.
    sent: Item,
    id: Option<String>,
    /// Kept only if it has targets left to run.
    build: Option<Project>,
}

/// A project's paused builds. Call [`Self::after_send`], then [`Self::after_completion`].
pub struct Hooks {
    engine: Engine,
    jobs: Vec<PlannedJob>,
    /// The builds that wait for the verdict, each with the positions of its jobs.
    waiting: Vec<(Project, Range<usize>)>,
    /// The first job that no outer build has claimed.
    unclaimed: usize,
}

impl Hooks {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, jobs: Vec::new(), waiting: Vec::new(), unclaimed: 0 }
    }

    pub(super) fn add_job(&mut self, build: Project, job: &Job<Source>) {
        let sent = Item::new("", build.location())
            .with("WorkItemCount", &job.items.len().to_string())
            .with("HelixTargetQueue", job.queue.as_str());
        self.jobs.push(PlannedJob {
            sent,
            id: None,
            build: Some(build).filter(Project::has_own_targets_left),
        });
    }

    pub(super) fn add_outer(&mut self, build: Project) {
        let jobs = self.unclaimed..self.jobs.len();
        self.unclaimed = jobs.end;
        if build.has_own_targets_left() {
            self.waiting.push((build, jobs));
        }
    }

    pub(super) fn if_needed(self) -> Option<Self> {
        (!self.waiting.is_empty() || self.jobs.iter().any(|job| job.build.is_some())).then_some(self)
    }

    /// Runs the hooks that see `HelixJobId`. `ids` follows the plan's jobs, with `None` for one that was not sent.
    pub fn after_send(&mut self, ids: &[Option<String>]) -> Result<HookOutput, PlanError> {
        for (job, id) in self.jobs.iter_mut().zip(ids) {
            job.id.clone_from(id);
            if let (Some(mut build), Some(id)) = (job.build.take(), id) {
                build.set_property("HelixJobId", id);
                build.add_items("SentJob", vec![job.sent.named(id)])?;
                self.engine.resume(&mut build)?;
            }
        }
        Ok(take_log(&mut self.engine, "sending"))
    }

    /// Runs the hooks that see `SentJob` and `CompletedWorkItem`. Without a wait, call it with no items.
    pub fn after_completion(mut self, items: &[CompletedItem]) -> Result<HookOutput, PlanError> {
        for (mut build, jobs) in self.waiting {
            let sent =
                jobs.filter_map(|job| Some((job, self.jobs[job].sent.named(self.jobs[job].id.as_ref()?))));
            let sent: Vec<_> = sent.collect();
            let by_position: HashMap<_, _> = sent.iter().cloned().collect();
            let completed =
                items.iter().filter_map(|item| Some(completed(item, by_position.get(&item.job)?)));
            build.add_items("CompletedWorkItem", completed.collect())?;
            build.add_items("SentJob", sent.into_iter().map(|(_, job)| job).collect())?;
            self.engine.resume(&mut build)?;
        }
        Ok(take_log(&mut self.engine, "finishing"))
    }
}

fn completed(item: &CompletedItem, job: &Item) -> Item {
    let files = item.files.iter().map(|(name, link)| serde_json::json!({ "Name": name, "Link": link }));
    job.named(&format!("{}/{}", job.identity(), item.name))
        .with("JobName", &job.identity())
        .with("WorkItemName", &item.name)
        .with("ConsoleOutputUri", &item.console_uri)
        .with("Failed", &item.failed.to_string())
        .with("UploadedFiles", &files.collect::<serde_json::Value>().to_string())
}

/// Shows nothing of the builds, whose properties include the environment.
impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
