//! Queues, and why items wait in them.

use gyre_api::agent::AgentInfo;
use gyre_api::fleet::{QueueSettings, QueueStatus};
use gyre_api::job::Waiting;
use gyre_api::{ErrorKind, Result};
use gyre_core::order;
use gyre_core::queue::{Os, Queue};
use uuid::Uuid;

use crate::agents::WORKING;
use crate::db::{Json, Tx, from_row, params};
use crate::rows::{self, ActiveJob};

from_row!(QueueSettings { name, open });

/// A queue's name, with no alias or image.
pub(crate) fn plain_queue(name: &str) -> Result<Queue> {
    let queue: Queue = name.parse().map_err(|error| ErrorKind::Invalid.because(error))?;
    match queue.image() {
        Some(_) => Err(ErrorKind::Invalid
            .because(format!("name the queue alone, as {}: jobs choose the image", queue.name()))),
        None => Ok(queue),
    }
}

pub(crate) fn settings(tx: &mut Tx<'_>, queue: &Queue) -> Result<Option<QueueSettings>> {
    tx.optional("SELECT name, open FROM queues WHERE pool = ?1", params![queue.key()])
}

/// The pool of a queue that must exist, and that cannot be removed during this transaction.
pub(crate) fn require(tx: &mut Tx<'_>, queue: &Queue) -> Result<String> {
    let unknown = || ErrorKind::UnknownQueue.because(format!("the farm has no queue named {}", queue.name()));
    let sql = "SELECT pool FROM queues WHERE pool = ?1 /*FOR KEY SHARE*/";
    tx.optional(sql, params![queue.key()])?.ok_or_else(unknown)
}

pub(crate) fn put(tx: &mut Tx<'_>, settings: &QueueSettings) -> Result<()> {
    let queue = plain_queue(&settings.name)?;
    tx.execute(
        "INSERT INTO queues (pool, name, open) VALUES (?1, ?2, ?3) ON CONFLICT (pool) DO UPDATE SET open = ?3",
        params![queue.key(), queue, settings.open],
    )
}

pub(crate) fn remove(tx: &mut Tx<'_>, name: &str) -> Result<()> {
    let pool = require(tx, &plain_queue(name)?)?;
    // First, to wait for the jobs that are being sent to it.
    tx.execute("DELETE FROM queues WHERE pool = ?1", params![pool])?;
    let online: u32 = tx.one("SELECT count(*) FROM agents WHERE pool = ?1 AND online = 1", params![pool])?;
    if online > 0 || !ActiveJob::of_pool(tx, &pool)?.is_empty() {
        return Err(
            ErrorKind::Conflict.because(format!("the queue {name} still has agents or unfinished jobs"))
        );
    }
    tx.execute("DELETE FROM agents WHERE pool = ?1 AND online = 0", params![pool])
}

pub(crate) fn list(tx: &mut Tx<'_>) -> Result<Vec<QueueStatus>> {
    let queues: Vec<(String, QueueSettings)> =
        tx.all("SELECT pool, name, open FROM queues ORDER BY pool", params![])?;
    let status = |(pool, settings): (String, _)| {
        let pool = Pool::read(tx, &pool)?;
        let mut containers: Vec<Os> = Vec::new();
        for os in pool.working.iter().filter_map(|agent| agent.containers) {
            containers.extend((!containers.contains(&os)).then_some(os));
        }
        let waits: Vec<Waiting> = (0..pool.jobs.len()).filter_map(|job| pool.waiting(job)).collect();
        Ok(QueueStatus {
            settings,
            agents: pool.working.len() as u32,
            slots: pool.slots(false),
            containers,
            jobs: pool.jobs.len() as u32,
            waiting: pool.jobs.iter().map(|job| job.waiting).sum(),
            running: pool.jobs.iter().map(|job| job.running).sum(),
            backlog_seconds: waits.iter().filter_map(|wait| wait.last_seconds).reduce(f64::max),
            waiting_reason: waits.into_iter().next().map(|wait| wait.reason),
        })
    };
    queues.into_iter().map(status).collect()
}

pub(crate) fn waiting(tx: &mut Tx<'_>, job: Uuid) -> Result<Option<Waiting>> {
    let id = rows::job_id(tx, job)?;
    let pool: String = tx.one("SELECT pool FROM jobs WHERE id = ?1", params![id])?;
    let pool = Pool::read(tx, &pool)?;
    Ok(pool.jobs.iter().position(|job| job.id == id).and_then(|job| pool.waiting(job)))
}

struct Pool {
    jobs: Vec<ActiveJob>,
    working: Vec<AgentInfo>,
    online: u32,
    /// The jobs whose next item has been tried before.
    returned: Vec<i64>,
}

impl Pool {
    fn read(tx: &mut Tx<'_>, pool: &str) -> Result<Self> {
        let sql = format!("SELECT info FROM agents WHERE pool = ?1 AND {WORKING}");
        Ok(Self {
            jobs: ActiveJob::of_pool(tx, pool)?,
            working: tx.map(&sql, params![pool], |row| Ok(row.take::<Json<_>>()?.0))?,
            online: tx.one("SELECT count(*) FROM agents WHERE pool = ?1 AND online = 1", params![pool])?,
            returned: tx.all(
                "SELECT id FROM jobs WHERE pool = ?1 AND verdict IS NULL
                 AND (SELECT baggage FROM waiting WHERE job = id ORDER BY rank, ordinal LIMIT 1) IS NOT NULL",
                params![pool],
            )?,
        })
    }

    fn slots(&self, containers: bool) -> u32 {
        self.working
            .iter()
            .filter(|agent| !containers || agent.containers.is_some())
            .map(|agent| agent.slots)
            .sum()
    }

    fn waiting(&self, own: usize) -> Option<Waiting> {
        let job = Some(&self.jobs[own]).filter(|job| job.waiting > 0)?;
        let slots = self.slots(job.containers);
        let stuck = match slots {
            _ if !job.complete => Some("the job is still being sent"),
            0 if self.online == 0 => Some("no agent is connected to the queue"),
            0 if self.working.is_empty() => Some("every agent of the queue is benched, drained or paused"),
            0 => Some("no agent of the queue can run containers"),
            _ if self.returned.contains(&job.id)
                && self.jobs.iter().map(|job| job.running).sum::<u64>() < slots.into() =>
            {
                Some("its next item has run before, and is kept for an agent other than the idle ones")
            }
            _ => None,
        };
        if let Some(reason) = stuck {
            return Some(Waiting { reason: reason.to_owned(), next_seconds: None, last_seconds: None });
        }
        let higher: u64 =
            self.jobs.iter().filter(|other| other.priority > job.priority).map(|other| other.waiting).sum();
        let reason = match (higher, self.jobs.len() - 1) {
            (1.., _) => format!("{higher} items of higher priority go first"),
            (0, 0) => format!("the queue's {slots} slots are taken"),
            (0, others) => {
                format!("the queue's {slots} slots are taken, and shared with {others} other jobs")
            }
        };
        let mean = |items: u64, seconds: f64| (items > 0).then(|| seconds / items as f64);
        let overall = mean(
            self.jobs.iter().map(|job| job.timed_items).sum(),
            self.jobs.iter().map(|job| job.timed_seconds).sum(),
        );
        let forecast = overall.map(|overall| {
            let means: Vec<f64> = self
                .jobs
                .iter()
                .map(|job| mean(job.timed_items, job.timed_seconds).unwrap_or(overall))
                .collect();
            order::forecast(&self.jobs.iter().map(ActiveJob::load).collect::<Vec<_>>(), &means, own, slots)
        });
        let (next_seconds, last_seconds) = forecast.unzip();
        Some(Waiting { reason, next_seconds, last_seconds })
    }
}
