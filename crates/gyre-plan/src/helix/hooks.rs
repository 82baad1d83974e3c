//! The targets of a project that run after its jobs are sent, and after they finish.

use std::fmt;
use std::ops::Range;

use gyre_core::job::{Job, Source};
use gyre_core::queue::Queue;
use gyre_msbuild::{Engine, Item, Project};

use super::real_msbuild::Waiting;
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
    msbuild: Option<Waiting>,
}

impl Hooks {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, jobs: Vec::new(), waiting: Vec::new(), unclaimed: 0, msbuild: None }
    }

    pub(super) fn add_job(&mut self, build: Project, job: &Job<Source>) {
        let sent = sent_job(build.location(), &job.queue, job.items.len());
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

    pub(super) fn waiting_in(self, msbuild: Option<Waiting>) -> Self {
        Self { msbuild, ..self }
    }

    pub(super) fn if_needed(self) -> Option<Self> {
        (self.msbuild.is_some()
            || !self.waiting.is_empty()
            || self.jobs.iter().any(|job| job.build.is_some()))
        .then_some(self)
    }

    /// Runs the hooks that see `HelixJobId`. `ids` follows the plan's jobs, with `None` for one that was not sent.
    pub fn after_send(&mut self, ids: &[Option<String>]) -> Result<HookOutput, PlanError> {
        for (job, id) in self.jobs.iter_mut().zip(ids) {
            job.id.clone_from(id);
            if let (Some(mut build), Some(id)) = (job.build.take(), id) {
                build.set_escaped_property("HelixJobId", &gyre_msbuild::escape(id));
                build.add_items("SentJob", vec![job.sent.named(id)])?;
                self.engine.resume(&mut build)?;
            }
        }
        self.output("sending")
    }

    /// Runs the hooks that see `SentJob` and `CompletedWorkItem`. Without a wait, call it with no items.
    pub fn after_completion(mut self, items: &[CompletedItem]) -> Result<HookOutput, PlanError> {
        if let Some(msbuild) = self.msbuild.take() {
            return msbuild.finish(&self.outcome(0..self.jobs.len(), items));
        }
        for (mut build, jobs) in std::mem::take(&mut self.waiting) {
            for (item_type, items) in self.outcome(jobs, items) {
                build.add_items(item_type, items)?;
            }
            self.engine.resume(&mut build)?;
        }
        self.output("finishing")
    }

    fn output(&mut self, activity: &str) -> Result<HookOutput, PlanError> {
        if self.engine.has_paused() { Err(too_late()) } else { Ok(take_log(&mut self.engine, activity)) }
    }

    fn outcome(&self, jobs: Range<usize>, items: &[CompletedItem]) -> Outcome {
        let sent = |job: &PlannedJob| Some(job.sent.named(job.id.as_ref()?));
        let sent = self
            .jobs
            .iter()
            .enumerate()
            .map(|(position, job)| sent(job).filter(|_| jobs.contains(&position)));
        outcome(sent.collect(), items)
    }
}

pub(super) fn too_late() -> PlanError {
    PlanError::new("a target that runs after the jobs were sent describes more jobs, which were not run")
        .help("describe all jobs before CoreTest ends, or run the projects one after the other")
}

/// The items that a build gets back, by type.
pub(super) type Outcome = Vec<(&'static str, Vec<Item>)>;

/// `sent` has each job's `SentJob` item, or `None` for a job that is not this build's or was not sent.
pub(super) fn outcome(sent: Vec<Option<Item>>, items: &[CompletedItem]) -> Outcome {
    let completed = items.iter().filter_map(|item| Some(completed(item, sent.get(item.job)?.as_ref()?)));
    vec![("CompletedWorkItem", completed.collect()), ("SentJob", sent.into_iter().flatten().collect())]
}

/// A job's `SentJob` item, yet to be named.
pub(super) fn sent_job(location: &gyre_msbuild::Location, queue: &Queue, item_count: usize) -> Item {
    Item::new("", location)
        .with("WorkItemCount", &item_count.to_string())
        .with("HelixTargetQueue", queue.as_str())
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
