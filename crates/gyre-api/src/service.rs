//! The calls that a farm answers.

use gyre_blobs::Remote;
use gyre_core::ledger::Test;
use gyre_digest::Digest;
use uuid::Uuid;

use crate::Result;
use crate::agent::{Exchange, Orders};
use crate::fleet::{AgentAction, AgentStatus, QueueSettings, QueueStatus};
use crate::history::{FlakyTest, History, HistoryFilter, MetricSample};
use crate::job::{
    Collected, ItemDetail, ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait, Recipe, Retention,
    Submission, TestFilter, Waiting,
};
use crate::log::{LogChunk, LogQuery};
use crate::token::{Grant, NewToken, TokenInfo};

/// Downloads name what they are for, so that knowing a hash gives no right to its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentScope {
    Upload,
    /// One of a job's payloads, or the files of one of its attempts.
    Tree {
        job: Uuid,
        tree: Digest,
    },
}

/// Implemented by the farm itself and by the client of a server. Every call blocks, and can be repeated safely,
/// but for `create_token`.
pub trait FarmApi: Send + Sync {
    /// The way to the farm's content, or `None` if the caller's own store is the farm's.
    fn content(&self, scope: ContentScope) -> Option<Box<dyn Remote + '_>>;

    fn submit(&self, part: &Submission) -> Result<JobStatus>;
    fn cancel(&self, job: Uuid) -> Result<JobStatus>;
    /// Makes the job `new` from the items of a finished job that did not pass.
    fn retry(&self, job: Uuid, new: Uuid) -> Result<JobStatus>;

    fn jobs(&self, filter: &JobFilter) -> Result<Vec<JobStatus>>;
    fn job(&self, job: Uuid, wait: JobWait) -> Result<JobStatus>;
    /// None if no item of the job is waiting.
    fn waiting(&self, job: Uuid) -> Result<Option<Waiting>>;
    fn items(&self, job: Uuid, filter: &ItemFilter) -> Result<Vec<ItemStatus>>;
    fn item(&self, job: Uuid, index: u32) -> Result<ItemDetail>;
    fn tests(&self, job: Uuid, index: u32, filter: TestFilter) -> Result<Vec<Test>>;
    fn log(&self, job: Uuid, index: u32, query: LogQuery) -> Result<LogChunk>;
    fn recipe(&self, job: Uuid, index: u32) -> Result<Recipe>;

    fn history(&self, filter: &HistoryFilter) -> Result<History>;
    fn flaky(&self, filter: &HistoryFilter) -> Result<Vec<FlakyTest>>;
    fn metrics(&self, filter: &HistoryFilter) -> Result<Vec<MetricSample>>;
    /// Removes old jobs and the content that only they needed. Without `retention`, the farm's own applies.
    fn collect_garbage(&self, retention: Option<Retention>) -> Result<Collected>;

    fn queues(&self) -> Result<Vec<QueueStatus>>;
    /// Creates the queue or changes it.
    fn put_queue(&self, settings: &QueueSettings) -> Result<()>;
    fn remove_queue(&self, name: &str) -> Result<()>;
    fn agents(&self) -> Result<Vec<AgentStatus>>;
    fn manage_agent(&self, name: &str, action: AgentAction) -> Result<()>;

    fn tokens(&self) -> Result<Vec<TokenInfo>>;
    fn create_token(&self, grant: &Grant) -> Result<NewToken>;
    fn revoke_token(&self, name: &str) -> Result<()>;

    fn exchange(&self, exchange: &Exchange) -> Result<Orders>;
}
