//! Sending jobs and reading their state.

use gyre_blobs::{Digest, Tree};
use gyre_core::job::{Labels, Setup, WorkItem};
use gyre_core::ledger::TestCounts;
use gyre_core::queue::Queue;
use gyre_core::verdict::{ItemCounts, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::attached::Attached;
use crate::attempt::{AGENT_LOG_NAME, Attempt, agent_log};
use crate::log::LogPosition;

pub const MAX_ITEMS_PER_PART: usize = 5000;
pub const MAX_PAGE: u32 = 5000;
/// The longest that a farm holds a request open.
pub const MAX_WAIT_SECONDS: f64 = 60.0;

/// One part of a job. Parts are sent in order, and sending one twice changes nothing.
/// The job starts when its last part is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    /// Chosen by the sender.
    pub id: Uuid,
    pub queue: Queue,
    #[serde(default)]
    pub labels: Labels,
    pub setup: Setup,
    /// Items in the whole job.
    pub total: u32,
    /// Items in earlier parts.
    #[serde(default)]
    pub offset: u32,
    pub items: Vec<WorkItem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub id: Uuid,
    pub queue: Queue,
    pub labels: Labels,
    pub verdict: Option<Verdict>,
    pub counts: ItemCounts,
    pub tests: TestCounts,
    pub created_at: i64,
    pub finished_at: Option<i64>,
    /// The job whose failed items this one repeats.
    pub retry_of: Option<Uuid>,
    /// Grows with every change.
    pub version: i64,
}

/// Holds a request for a job's status open until there is news.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct JobWait {
    /// Answer once the version is past this one. Without it, answer once the job is finished.
    pub after: Option<i64>,
    pub wait_seconds: f64,
}

/// Why a job's waiting items wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub reason: String,
    /// Until the next item starts, and until the last does.
    pub next_seconds: Option<f64>,
    pub last_seconds: Option<f64>,
}

/// Jobs come newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub id_prefix: Option<String>,
    pub project: Option<String>,
    pub source: Option<String>,
    pub build: Option<String>,
    /// The property `BuildId`, which names a run of a CI pipeline.
    pub build_id: Option<String>,
    pub queue: Option<String>,
    pub verdict: Option<Verdict>,
    /// Only jobs that have no verdict yet.
    pub unfinished: bool,
    /// Only jobs sent before this one, to get the next page.
    pub before: Option<Uuid>,
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemState {
    Waiting,
    Running,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ItemStatus {
    /// Its place in the job, from 0, by which requests name it.
    pub index: u32,
    pub name: String,
    pub state: ItemState,
    pub verdict: Option<Verdict>,
    /// It failed, but the job's policy says that this does not fail the job.
    pub tolerated: bool,
    pub reason: String,
    pub exit_code: Option<i32>,
    pub attempts: u32,
    /// Across all attempts.
    pub executions: u32,
    pub tests: TestCounts,
    /// The agent that has it, or that gave the verdict.
    pub agent: Option<String>,
    pub wait_seconds: f64,
    pub setup_seconds: f64,
    pub run_seconds: f64,
    /// Its place in the order in which the job's items finished.
    pub finish_order: Option<i64>,
}

/// Items come in the job's order, except with `finished_after`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ItemFilter {
    pub name: Option<String>,
    /// The first index to return, to get the next page.
    pub from: u32,
    /// Only items with a later `finish_order`, in that order.
    pub finished_after: Option<i64>,
    /// Only finished items that did not pass, or that have flaky or quarantined tests.
    pub notable: bool,
    /// Only running items.
    pub running: bool,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ItemDetail {
    pub status: ItemStatus,
    pub attempts: Vec<Attempt>,
    /// The number of the attempt that gave the verdict.
    pub deciding_attempt: Option<u32>,
}

impl ItemDetail {
    /// The attempt that gave the verdict or, until there is one, the latest.
    pub fn main_attempt(&self) -> Option<&Attempt> {
        let deciding = self.attempts.iter().find(|attempt| Some(attempt.number) == self.deciding_attempt);
        deciding.or(self.attempts.last())
    }

    /// The tree of what the main attempt uploaded.
    pub fn uploads(&self) -> Option<Digest> {
        self.main_attempt()?.record.files
    }

    /// The files in [`Self::uploads`], and the logs of all attempts. An upload hides a log of the same name.
    pub fn files(&self, uploads: Option<&Tree>) -> Vec<FileInfo> {
        let uploaded =
            uploads.into_iter().flat_map(Tree::files).map(|(path, _, size)| (path.to_owned(), size));
        let consoles = self.consoles().map(|(path, _, log)| (path, log.size()));
        let agent_log = self
            .attempts
            .first()
            .map(|_| (AGENT_LOG_NAME.to_owned(), agent_log(&self.attempts).len() as u64));
        let logs =
            consoles.chain(agent_log).filter(|(path, _)| uploads.is_none_or(|tree| tree.get(path).is_none()));
        uploaded.chain(logs).map(|(path, size)| FileInfo { path, size }).collect()
    }

    /// Every execution's console log: its name among the item's files, and where it begins.
    pub fn consoles(&self) -> impl Iterator<Item = (String, LogPosition, &Attached)> {
        self.attempts.iter().flat_map(|Attempt { number, record, .. }| {
            (1..).zip(&record.executions).map(move |(execution, record)| {
                let start = LogPosition { attempt: *number, execution, offset: 0 };
                (format!("console.{number:04}{execution:04}.log"), start, &record.log)
            })
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct TestFilter {
    /// Only failed, flaky and quarantined tests.
    pub notable: bool,
    pub limit: Option<u32>,
}

/// All that is needed to run an item again. Its payload URLs may hold secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Recipe {
    pub queue: Queue,
    pub setup: Setup,
    pub item: WorkItem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileInfo {
    pub path: String,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Retention {
    /// Finished jobs older than this are removed, with their history and files.
    pub keep_days: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Collected {
    pub jobs: u64,
    pub bytes: u64,
}
