use std::sync::Arc;

use gyre_api::agent::{AgentInfo, Assignment, Condition, Exchange, Orders, Report};
use gyre_api::attached::{Attached, Bytes};
use gyre_api::attempt::{AttemptRecord, ExecutionRecord};
use gyre_api::fleet::QueueSettings;
use gyre_api::job::{ItemFilter, ItemStatus, JobStatus, JobWait};
use gyre_api::{FarmApi, send};
use gyre_blobs::Store;
use gyre_core::execution::Ending;
use gyre_core::job::{Job, Labels, Setup, Shell, WorkItem};
use gyre_core::verdict::Verdict;
use gyre_farm::{Farm, Location, Options};
use uuid::Uuid;

pub const QUEUE: &str = "Linux";

pub struct Rig {
    pub farm: Arc<Farm>,
    database: Location,
    dir: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self::set_up(crate::engines::chosen(dir.path()), dir)
    }

    pub fn at(database: Location) -> Self {
        Self::set_up(database, tempfile::tempdir().unwrap())
    }

    fn set_up(database: Location, dir: tempfile::TempDir) -> Self {
        let rig = Self { farm: Self::open(&database, &dir), database, dir };
        rig.farm.put_queue(&QueueSettings { name: QUEUE.into(), open: false }).unwrap();
        rig
    }

    fn open(database: &Location, dir: &tempfile::TempDir) -> Arc<Farm> {
        let store = Store::open(dir.path().join("store")).unwrap();
        Arc::new(Farm::open(Options::new(database.clone()), store).unwrap())
    }

    /// Another handle on the same data, as after a restart.
    pub fn reopen(&self) -> Arc<Farm> {
        Self::open(&self.database, &self.dir)
    }

    pub fn send(&self, job: Job) -> Uuid {
        send::submit(&*self.farm, Uuid::new_v4(), job).unwrap().id
    }

    /// Also checks that the job's counts are those of its items.
    #[track_caller]
    pub fn status(&self, job: Uuid) -> JobStatus {
        let (status, items) = (self.farm.job(job, JobWait::default()).unwrap(), self.items(job));
        let mut counts = gyre_core::verdict::ItemCounts { total: items.len() as u64, ..Default::default() };
        for item in &items {
            match item.verdict {
                Some(verdict) => *counts.of(verdict) += 1,
                None if item.agent.is_some() => counts.running += 1,
                None => counts.waiting += 1,
            }
        }
        assert_eq!((status.counts, status.verdict), (counts, counts.verdict()));
        status
    }

    pub fn items(&self, job: Uuid) -> Vec<ItemStatus> {
        self.farm.items(job, &ItemFilter::default()).unwrap()
    }

    pub fn agent(&self, name: &str) -> Agent {
        let mut agent = Agent { farm: self.farm.clone(), info: info(name), sequence: 0, held: Vec::new() };
        agent.claim(0);
        agent
    }

    /// Ends the lease of every agent.
    pub fn let_leases_expire(&self) {
        self.farm.enforce_deadlines(gyre_api::now() + 2 * self.farm.lease().as_millis() as i64).unwrap();
    }
}

/// Its items are named `0`, `1` and so on.
pub fn job(items: usize) -> Job {
    Job {
        queue: QUEUE.to_uppercase().parse().unwrap(),
        labels: Labels { project: "project".into(), ..Labels::default() },
        setup: Setup::new(Shell::Posix),
        items: (0..items).map(|number| WorkItem::new(number.to_string(), "true")).collect(),
    }
}

pub fn info(name: &str) -> AgentInfo {
    let [os, arch, version] = ["linux", "x86_64", "0"].map(String::from);
    AgentInfo {
        name: name.into(),
        session: Uuid::new_v4(),
        queue: QUEUE.into(),
        slots: 16,
        os,
        arch,
        containers: None,
        version,
    }
}

pub fn record(verdict: Verdict) -> AttemptRecord {
    let log = Attached::Inline(Bytes(verdict.as_str().into()));
    let execution =
        ExecutionRecord { ending: Ending::Exited(0), seconds: 0.001, log, result_files: Vec::new() };
    AttemptRecord { executions: vec![execution], ..AttemptRecord::without_result(verdict, "") }
}

pub struct Agent {
    pub farm: Arc<Farm>,
    pub info: AgentInfo,
    sequence: u32,
    pub held: Vec<Assignment>,
}

impl Agent {
    /// The next call, with nothing to say.
    pub fn heartbeat(&mut self) -> Exchange {
        self.sequence += 1;
        Exchange {
            agent: self.info.clone(),
            sequence: self.sequence,
            joined: self.sequence > 1,
            running: self.held.iter().map(|assignment| assignment.lease).collect(),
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
        }
    }

    pub fn call(&mut self, change: impl FnOnce(&mut Exchange)) -> Orders {
        let mut exchange = self.heartbeat();
        change(&mut exchange);
        let orders = self.farm.exchange(&exchange).unwrap();
        self.held.extend(orders.assignments.iter().cloned());
        orders
    }

    /// Returns the names of the items that it got.
    pub fn claim(&mut self, slots: u32) -> Vec<String> {
        self.call(|call| call.free_slots = slots)
            .assignments
            .into_iter()
            .map(|assignment| assignment.item.name)
            .collect()
    }

    /// Gives up the oldest lease that it holds.
    pub fn report(&mut self, record: AttemptRecord) -> Report {
        Report { lease: self.held.remove(0).lease, record, wants_remote_rerun: false, metrics: Vec::new() }
    }

    pub fn finish_with(&mut self, record: AttemptRecord) -> Orders {
        let report = self.report(record);
        self.call(|call| call.reports.push(report))
    }

    pub fn finish(&mut self, verdict: Verdict) -> Orders {
        self.finish_with(record(verdict))
    }

    /// Runs one item, if it gets one.
    pub fn run_one(&mut self, verdict: impl FnOnce(&str) -> Verdict) -> bool {
        self.claim(1).pop().map(|name| self.finish(verdict(&name))).is_some()
    }

    pub fn restart(&mut self) {
        (self.info.session, self.sequence, self.held) = (Uuid::new_v4(), 0, Vec::new());
        self.claim(0);
    }
}
