//! The farm's answer to each call of its API.

use std::time::{Duration, Instant};

use gyre_api::agent::{Exchange, Orders};
use gyre_api::fleet::{AgentAction, AgentStatus, QueueSettings, QueueStatus};
use gyre_api::history::{FlakyTest, History, HistoryFilter, MetricSample};
use gyre_api::job::{
    Collected, ItemDetail, ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait, MAX_WAIT_SECONDS, Recipe,
    Retention, Submission, TestFilter, Waiting,
};
use gyre_api::log::{LogChunk, LogQuery};
use gyre_api::token::{Grant, NewToken, TokenInfo};
use gyre_api::{ContentScope, FarmApi, Result};
use gyre_blobs::Remote;
use gyre_core::ledger::Test;
use gyre_core::queue::Queue;
use uuid::Uuid;

use crate::db::Durability;
use crate::{Farm, Polled, history, queues, rows, status, submit, tokens};

/// SQLite cannot tell one process of another's writes, so a local farm looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

impl Farm {
    /// How long a call that asks for `wait_seconds` may be held open.
    pub fn patience(wait_seconds: f64) -> Duration {
        gyre_api::seconds(wait_seconds.min(MAX_WAIT_SECONDS))
    }

    /// As [`Self::patience`], for an agent, which must call several times in a lease.
    pub fn patience_with(&self, exchange: &Exchange) -> Duration {
        Self::patience(exchange.wait_seconds).min(self.lease / 3)
    }

    pub fn queue_settings(&self, queue: &Queue) -> Result<Option<QueueSettings>> {
        self.database.read(|tx| queues::settings(tx, queue))
    }

    fn hold_open<T>(&self, patience: Duration, poll: impl Fn() -> Result<Polled<T>>) -> Result<T> {
        let begun = Instant::now();
        loop {
            let Polled { answer, wake } = poll()?;
            let left = patience.saturating_sub(begun.elapsed());
            let Some(wake) = wake.filter(|_| !left.is_zero()) else { return Ok(answer) };
            if self.own_pool.is_none() {
                if !wake.block(left) {
                    return Ok(answer);
                }
            } else if !wake.block(left.min(LOOK_AGAIN)) {
                self.cancel_orphans()?;
            }
        }
    }
}

impl FarmApi for Farm {
    fn content(&self, _scope: ContentScope) -> Option<Box<dyn Remote + '_>> {
        None
    }

    fn submit(&self, part: &Submission) -> Result<JobStatus> {
        self.take_part(part, None)
    }

    fn cancel(&self, job: Uuid) -> Result<JobStatus> {
        self.transact(Durability::Full, |books| {
            let id = rows::job_id(books.tx, job)?;
            submit::cancel(books, id, "the job was cancelled")
        })?;
        self.job_status(job)
    }

    fn retry(&self, job: Uuid, new: Uuid) -> Result<JobStatus> {
        self.retry_failures(job, new)
    }

    fn jobs(&self, filter: &JobFilter) -> Result<Vec<JobStatus>> {
        self.list_jobs(filter)
    }

    fn job(&self, job: Uuid, wait: JobWait) -> Result<JobStatus> {
        self.hold_open(Self::patience(wait.wait_seconds), || self.poll_job(job, wait))
    }

    fn waiting(&self, job: Uuid) -> Result<Option<Waiting>> {
        self.database.read(|tx| queues::waiting(tx, job))
    }

    fn items(&self, job: Uuid, filter: &ItemFilter) -> Result<Vec<ItemStatus>> {
        self.list_items(job, filter)
    }

    fn item(&self, job: Uuid, index: u32) -> Result<ItemDetail> {
        self.with_item(job, index, status::item_detail)
    }

    fn tests(&self, job: Uuid, index: u32, filter: TestFilter) -> Result<Vec<Test>> {
        self.list_tests(job, index, filter)
    }

    fn log(&self, job: Uuid, index: u32, query: LogQuery) -> Result<LogChunk> {
        self.hold_open(Self::patience(query.wait_seconds), || self.poll_log(job, index, query))
    }

    fn recipe(&self, job: Uuid, index: u32) -> Result<Recipe> {
        self.with_item(job, index, status::recipe)
    }

    fn history(&self, filter: &HistoryFilter) -> Result<History> {
        self.database.read(|tx| history::of_name(tx, filter))
    }

    fn flaky(&self, filter: &HistoryFilter) -> Result<Vec<FlakyTest>> {
        self.database.read(|tx| history::flaky(tx, filter))
    }

    fn metrics(&self, filter: &HistoryFilter) -> Result<Vec<MetricSample>> {
        self.database.read(|tx| history::metrics(tx, filter))
    }

    fn collect_garbage(&self, retention: Option<Retention>) -> Result<Collected> {
        self.collect(retention.unwrap_or(self.retention), gyre_api::now())
    }

    fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.database.read(queues::list)
    }

    fn put_queue(&self, settings: &QueueSettings) -> Result<()> {
        self.database.write(Durability::Full, |tx| queues::put(tx, settings))
    }

    fn remove_queue(&self, name: &str) -> Result<()> {
        self.database.write(Durability::Full, |tx| queues::remove(tx, name))
    }

    fn agents(&self) -> Result<Vec<AgentStatus>> {
        self.list_agents()
    }

    fn manage_agent(&self, name: &str, action: AgentAction) -> Result<()> {
        self.act_on_agent(name, action)
    }

    fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.list_tokens()
    }

    fn create_token(&self, grant: &Grant) -> Result<NewToken> {
        self.add_token(grant, tokens::new_secret()?)
    }

    fn revoke_token(&self, name: &str) -> Result<()> {
        self.remove_token(name)
    }

    fn exchange(&self, exchange: &Exchange) -> Result<Orders> {
        self.hold_open(self.patience_with(exchange), || self.poll_exchange(exchange, ""))
    }
}
