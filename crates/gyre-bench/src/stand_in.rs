//! An agent that runs nothing, to work a farm as fast as it can go.

use anyhow::Result;
use gyre_api::FarmApi;
use gyre_api::agent::{AgentInfo, Assignment, Condition, Exchange, MAX_SLOTS, Report};
use gyre_api::attached::{Attached, Bytes};
use gyre_api::attempt::{AttemptRecord, ExecutionRecord};
use gyre_api::job::JobStatus;
use gyre_core::execution::{Ending, Execution};
use gyre_core::job::{ItemOptions, Job, Labels, Policy, Setup, Shell, WorkItem};
use gyre_core::ledger::Ledger;
use gyre_core::rules::{Decision, Fate};
use gyre_core::verdict::judge;
use gyre_results::TestCase;
use uuid::Uuid;

use crate::project::{COMMAND, QUEUE};

pub struct StandIn<'a> {
    farm: &'a dyn FarmApi,
    exchange: Exchange,
}

impl<'a> StandIn<'a> {
    pub fn new(farm: &'a dyn FarmApi) -> Self {
        Self::named(farm, "stand-in".to_owned())
    }

    pub fn named(farm: &'a dyn FarmApi, name: String) -> Self {
        let agent = AgentInfo {
            name,
            session: Uuid::new_v4(),
            queue: QUEUE.to_owned(),
            slots: MAX_SLOTS,
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            containers: None,
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let exchange = Exchange {
            agent,
            sequence: 0,
            joined: false,
            running: Vec::new(),
            reserved: Vec::new(),
            stopping: Vec::new(),
            following: Vec::new(),
            released: Vec::new(),
            reports: Vec::new(),
            logs: Vec::new(),
            free_slots: 0,
            ahead: 0,
            jobs: Vec::new(),
            condition: Condition::Ready,
            wait_seconds: 0.0,
        };
        Self { farm, exchange }
    }

    /// Reports on all that it held, and claims up to `wanted` items.
    pub fn exchange(&mut self, reports: Vec<Report>, wanted: u32) -> Result<Vec<Assignment>> {
        self.exchange.sequence += 1;
        (self.exchange.reports, self.exchange.free_slots) = (reports, wanted);
        let orders = self.farm.exchange(&self.exchange)?;
        self.exchange.jobs.retain(|job| !orders.finished_jobs.contains(job));
        self.exchange.jobs.extend(orders.jobs.iter().map(|job| job.id));
        Ok(orders.assignments)
    }
}

/// After one execution, with no rule that reruns anything.
pub fn ledger(cases: Vec<TestCase>) -> Ledger {
    let execution = Execution { files: 1, ending: Ending::Exited(0), cases, problems: Vec::new() };
    let mut ledger = Ledger::default();
    ledger
        .record(execution, &ItemOptions::default(), &|_| Decision { fate: Fate::Fail, rule: String::new() });
    ledger
}

/// Of a command that exited with 0. `tests` is the stored form of `ledger`.
pub fn report(assignment: &Assignment, ledger: &Ledger, tests: Option<Attached>) -> Report {
    let ending = Ending::Exited(0);
    let judgement = judge(&ending, &[], ledger, &ItemOptions::default(), &Policy::default());
    let log = Attached::Inline(Bytes::default());
    let executions = vec![ExecutionRecord { ending, seconds: 1.0, log, result_files: Vec::new() }];
    let record =
        AttemptRecord { judgement, setup_seconds: 0.0, executions, tests, files: None, notes: Vec::new() };
    Report { lease: assignment.lease, record, wants_remote_rerun: false, metrics: Vec::new() }
}

/// Sends a job of items that would print `hi`.
pub fn submit(farm: &dyn FarmApi, build: usize, items: usize) -> Result<JobStatus> {
    submit_with(
        farm,
        Labels { project: "rocket".to_owned(), build: build.to_string(), ..Labels::default() },
        items,
    )
}

pub fn submit_with(farm: &dyn FarmApi, labels: Labels, items: usize) -> Result<JobStatus> {
    let job = Job {
        queue: QUEUE.parse().map_err(anyhow::Error::msg)?,
        labels,
        setup: Setup::new(Shell::Posix),
        items: (0..items).map(|item| WorkItem::new(format!("item-{item}"), COMMAND)).collect(),
    };
    Ok(gyre_api::send::submit(farm, Uuid::new_v4(), job)?)
}
