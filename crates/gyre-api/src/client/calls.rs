//! The request for each of a farm's calls.

use std::fmt::Display;

use gyre_blobs::Remote;
use gyre_core::ledger::Test;
use serde::Serialize;
use ureq::http::Method;
use uuid::Uuid;

use super::Client;
use super::content::Content;
use super::request::{Request, segment};
use super::wire::{AgentRequest, CollectRequest, RetryRequest};
use crate::agent::{Exchange, Orders};
use crate::fleet::{AgentAction, AgentStatus, QueueSettings, QueueStatus};
use crate::history::{FlakyTest, History, HistoryFilter, MetricSample};
use crate::job::{
    Collected, ItemDetail, ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait, Recipe, Retention,
    Submission, TestFilter, Waiting,
};
use crate::log::{LogChunk, LogQuery};
use crate::token::{Grant, NewToken, TokenInfo};
use crate::{ContentScope, FarmApi, Result};

impl Client {
    fn get(&self, path: impl Display) -> Request<'_> {
        self.request(Method::GET, path)
    }

    fn post(&self, path: impl Display, body: &impl Serialize) -> Result<Request<'_>> {
        self.request(Method::POST, path).json(body)
    }
}

impl FarmApi for Client {
    fn content(&self, scope: ContentScope) -> Option<Box<dyn Remote + '_>> {
        Some(Box::new(Content { client: self, scope, asked: Default::default() }))
    }

    fn submit(&self, part: &Submission) -> Result<JobStatus> {
        self.post("/jobs", part)?.slow().answer()
    }

    fn cancel(&self, job: Uuid) -> Result<JobStatus> {
        self.post(format_args!("/jobs/{job}/cancel"), &())?.slow().answer()
    }

    fn retry(&self, job: Uuid, new: Uuid) -> Result<JobStatus> {
        self.post(format_args!("/jobs/{job}/retry"), &RetryRequest { id: new })?.slow().answer()
    }

    fn jobs(&self, filter: &JobFilter) -> Result<Vec<JobStatus>> {
        self.get("/jobs").query(filter)?.answer()
    }

    fn job(&self, job: Uuid, wait: JobWait) -> Result<JobStatus> {
        self.get(format_args!("/jobs/{job}")).query(&wait)?.held(wait.wait_seconds).answer()
    }

    fn waiting(&self, job: Uuid) -> Result<Option<Waiting>> {
        self.get(format_args!("/jobs/{job}/waiting")).answer()
    }

    fn items(&self, job: Uuid, filter: &ItemFilter) -> Result<Vec<ItemStatus>> {
        self.get(format_args!("/jobs/{job}/items")).query(filter)?.answer()
    }

    fn item(&self, job: Uuid, index: u32) -> Result<ItemDetail> {
        self.get(format_args!("/jobs/{job}/items/{index}")).answer()
    }

    fn tests(&self, job: Uuid, index: u32, filter: TestFilter) -> Result<Vec<Test>> {
        self.get(format_args!("/jobs/{job}/items/{index}/tests")).query(&filter)?.answer()
    }

    fn log(&self, job: Uuid, index: u32, query: LogQuery) -> Result<LogChunk> {
        self.get(format_args!("/jobs/{job}/items/{index}/log"))
            .query(&query)?
            .held(query.wait_seconds)
            .answer()
    }

    fn recipe(&self, job: Uuid, index: u32) -> Result<Recipe> {
        self.get(format_args!("/jobs/{job}/items/{index}/recipe")).answer()
    }

    fn history(&self, filter: &HistoryFilter) -> Result<History> {
        self.get("/history").query(filter)?.slow().answer()
    }

    fn flaky(&self, filter: &HistoryFilter) -> Result<Vec<FlakyTest>> {
        self.get("/history/flaky").query(filter)?.slow().answer()
    }

    fn metrics(&self, filter: &HistoryFilter) -> Result<Vec<MetricSample>> {
        self.get("/history/metrics").query(filter)?.slow().answer()
    }

    fn collect_garbage(&self, retention: Option<Retention>) -> Result<Collected> {
        self.post("/gc", &CollectRequest { retention })?.slow().answer()
    }

    fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.get("/queues").answer()
    }

    fn put_queue(&self, settings: &QueueSettings) -> Result<()> {
        self.post("/queues", settings)?.answer()
    }

    fn remove_queue(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, format_args!("/queues/{}", segment(name))).answer()
    }

    fn agents(&self) -> Result<Vec<AgentStatus>> {
        self.get("/agents").answer()
    }

    fn manage_agent(&self, name: &str, action: AgentAction) -> Result<()> {
        self.post(format_args!("/agents/{}", segment(name)), &AgentRequest { action })?.answer()
    }

    fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.get("/tokens").answer()
    }

    fn create_token(&self, grant: &Grant) -> Result<NewToken> {
        self.post("/tokens", grant)?.answer_once()
    }

    fn revoke_token(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, format_args!("/tokens/{}", segment(name))).answer()
    }

    fn exchange(&self, exchange: &Exchange) -> Result<Orders> {
        self.post("/exchange", exchange)?.held(exchange.wait_seconds).answer_once()
    }
}
