//! The rows that several parts of the farm read and write.

use gyre_api::attempt::{Attempt, AttemptRecord};
use gyre_api::{ErrorKind, Result};
use gyre_core::attempt::Tally;
use gyre_core::job::{Setup, WorkItem};
use gyre_core::ledger::TestCounts;
use gyre_core::order::{Load, Rank};
use gyre_core::verdict::{ItemCounts, Judgement};
use gyre_digest::Digest;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::db::{FromRow, Json, Row, Tx, from_row, params};

pub(crate) const ITEM_COUNTS: &str =
    "total, waiting, running, passed, failed, timed_out, error, cancelled, tolerated";
from_row!(ItemCounts { total, waiting, running, passed, failed, timed_out, error, cancelled, tolerated });

pub(crate) const TEST_COUNTS: &str =
    "tests, tests_passed, tests_failed, tests_skipped, tests_quarantined, tests_flaky";
from_row!(TestCounts { total, passed, failed, skipped, quarantined, flaky });

pub(crate) const ITEM_SPEC: &str = "SELECT spec FROM item_specs WHERE job = ?1 AND ordinal = ?2";

pub(crate) fn job_id(tx: &mut Tx<'_>, job: Uuid) -> Result<i64> {
    tx.optional("SELECT id FROM jobs WHERE uuid = ?1", params![job])?.ok_or_else(|| no_such_job(job))
}

pub(crate) fn no_such_job(job: Uuid) -> gyre_api::Error {
    ErrorKind::NotFound.because(format!("there is no job {job}"))
}

pub(crate) fn setup(tx: &mut Tx<'_>, job: i64) -> Result<Setup> {
    Ok(tx.one::<Json<_>>("SELECT setup FROM job_specs WHERE job = ?1", params![job])?.0)
}

/// An unfinished job, as claims see it.
pub(crate) struct ActiveJob {
    pub id: i64,
    pub uuid: Uuid,
    pub source: String,
    pub priority: i32,
    pub waiting: u64,
    pub running: u64,
    pub served_at: i64,
    pub containers: bool,
    /// All its parts have been sent.
    pub complete: bool,
    pub cancelled: bool,
    pub timed_items: u64,
    pub timed_seconds: f64,
}
from_row!(ActiveJob {
    id,
    uuid,
    source,
    priority,
    waiting,
    running,
    served_at,
    containers,
    complete,
    cancelled,
    timed_items,
    timed_seconds
});

impl ActiveJob {
    /// Oldest first.
    pub fn of_pool(tx: &mut Tx<'_>, pool: &str) -> Result<Vec<Self>> {
        tx.all(
            "SELECT id, uuid, source, priority, waiting, running, served_at, containers,
                    CASE WHEN received = total THEN 1 ELSE 0 END, CASE WHEN cancel_reason IS NULL THEN 0 ELSE 1 END,
                    timed_items, timed_seconds
             FROM jobs WHERE pool = ?1 AND verdict IS NULL ORDER BY id",
            params![pool],
        )
    }

    pub fn load(&self) -> Load<'_> {
        let waiting = if self.complete && !self.cancelled { self.waiting } else { 0 };
        Load {
            priority: self.priority,
            source: &self.source,
            waiting,
            running: self.running,
            served_at: self.served_at,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ItemKey {
    pub job: i64,
    pub ordinal: u32,
}
from_row!(ItemKey { job, ordinal });

impl ItemKey {
    pub fn find(tx: &mut Tx<'_>, job: Uuid, index: u32) -> Result<Self> {
        let id = job_id(tx, job)?;
        tx.optional("SELECT job, ordinal FROM items WHERE job = ?1 AND ordinal = ?2", params![id, index])?
            .ok_or_else(|| ErrorKind::NotFound.because(format!("job {job} has no item {index}")))
    }

    pub fn spec(self, tx: &mut Tx<'_>) -> Result<WorkItem> {
        Ok(tx.one::<Json<_>>(ITEM_SPEC, params![self.job, self.ordinal])?.0)
    }

    pub fn attempts(self, tx: &mut Tx<'_>) -> Result<Vec<Attempt>> {
        tx.all(
            "SELECT number, agent, started_at, finished_at, wait_seconds, record
             FROM attempts WHERE job = ?1 AND ordinal = ?2 ORDER BY number",
            params![self.job, self.ordinal],
        )
    }

    pub fn attempt(self, tx: &mut Tx<'_>, number: u32) -> Result<Option<Attempt>> {
        Ok(self.attempts(tx)?.into_iter().find(|attempt| attempt.number == number))
    }
}

from_row!(Attempt { number, agent, started_at, finished_at, wait_seconds, record });

impl FromRow for AttemptRecord {
    fn from_row(row: &mut Row<'_>) -> Result<Self> {
        Ok(row.take::<Json<Self>>()?.0)
    }
}

/// An item's place in the queue, which it keeps while it is leased.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub item: ItemKey,
    pub rank: Rank,
    pub since: i64,
    pub estimate: Option<f64>,
    pub baggage: Option<Json<Baggage>>,
}
from_row!(Ticket { item, rank, since, estimate, baggage });

impl Ticket {
    pub fn enqueue(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.execute(
            "INSERT INTO waiting (job, ordinal, rank, since, estimate, baggage) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![self.item.job, self.item.ordinal, self.rank, self.since, self.estimate, self.baggage],
        )
    }
}

/// What an item carries from one attempt to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Baggage {
    pub tally: Tally,
    pub trial: Option<Trial>,
}

/// The item runs again to show whether an agent is broken. See [`gyre_core::health`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub suspect: i64,
    /// The failed attempt whose verdict stands unless the suspect is benched.
    pub standing: Option<u32>,
    /// The attempt in which a peer passed it. The next is then the suspect's.
    pub peer_pass: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub id: i64,
    pub ticket: Ticket,
    pub started_at: Option<i64>,
    pub followed_until: i64,
}
from_row!(Lease { id, ticket, started_at, followed_until });

impl Lease {
    pub fn of_agent(tx: &mut Tx<'_>, agent: i64) -> Result<Vec<Self>> {
        tx.all(
            "SELECT id, job, ordinal, rank, since, estimate, baggage, started_at, followed_until
             FROM leases WHERE agent = ?1 ORDER BY id",
            params![agent],
        )
    }
}

/// What a finished item came to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub judgement: Judgement,
    /// Waiting, set-up and running.
    pub seconds: [f32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContentKind {
    Payload,
    Files,
    Blob,
}

impl ContentKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Payload => "payload",
            Self::Files => "files",
            Self::Blob => "blob",
        }
    }

    pub fn keep(self, tx: &mut Tx<'_>, job: i64, digest: Digest) -> Result<()> {
        tx.execute(
            "INSERT INTO job_content (job, digest, kind) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            params![job, digest, self.as_str()],
        )
    }
}
