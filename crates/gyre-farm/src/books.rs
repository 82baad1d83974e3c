//! Every change of an item's state goes through here, so that a job's counts add up in every commit.

use std::collections::BTreeMap;

use gyre_api::Result;
use gyre_api::attempt::Attempt;
use gyre_core::ledger::TestCounts;
use gyre_core::verdict::{ItemCounts, Judgement, Verdict};
use uuid::Uuid;

use crate::bell::{EVERYONE, Ring, Topic};
use crate::db::{Json, Tx, from_row, params};
use crate::history;
use crate::rows::{ITEM_COUNTS, ItemKey, Summary, Ticket};

/// The changes of one transaction. They reach each job's row once, at the end and in a fixed order, so that
/// concurrent transactions hold its lock briefly and cannot deadlock.
pub(crate) struct Books<'a> {
    pub tx: &'a mut Tx<'a>,
    pub now: i64,
    pub rings: Vec<Ring>,
    changes: BTreeMap<i64, Change>,
    states: BTreeMap<i64, JobState>,
    /// By ordinal and then job, since jobs that share estimates mostly have their items in the same order.
    estimates: BTreeMap<(u32, i64), f64>,
}

#[derive(Default)]
struct Change {
    added: Amounts,
    removed: Amounts,
    served: bool,
    timed_items: u64,
    timed_seconds: f64,
    settled: Vec<Settled>,
    /// Places in the finish order to set aside for items that are settled all at once.
    reserved_order: u64,
    requeued: bool,
    acquittals: u32,
}

impl Change {
    /// In the job's finish order.
    fn places(&self) -> u64 {
        self.settled.len() as u64 + self.reserved_order
    }
}

#[derive(Default)]
struct Amounts {
    items: ItemCounts,
    tests: TestCounts,
}

impl Amounts {
    fn count(&mut self, judgement: &Judgement) {
        *self.items.of(judgement.verdict) += 1;
        self.items.tolerated += u64::from(judgement.tolerated && judgement.is_failure());
        self.tests += judgement.tests;
    }

    fn columns(&self) -> [i64; 14] {
        let ItemCounts { total: _, waiting, running, passed, failed, timed_out, error, cancelled, tolerated } =
            self.items;
        let tests = self.tests;
        [
            waiting,
            running,
            passed,
            failed,
            timed_out,
            error,
            cancelled,
            tolerated,
            tests.total,
            tests.passed,
            tests.failed,
            tests.skipped,
            tests.quarantined,
            tests.flaky,
        ]
        .map(|count| count.min(1 << 40) as i64)
    }
}

struct Settled {
    ordinal: u32,
    attempts: u32,
    executions: u32,
    agent: String,
    attempt: u32,
    summary: Summary,
}

struct JobState {
    uuid: Uuid,
    pool: String,
    cancel_reason: Option<String>,
    finish_order: i64,
    counts: ItemCounts,
}
from_row!(JobState { uuid, pool, cancel_reason, finish_order, counts });

impl<'a> Books<'a> {
    pub fn open(tx: &'a mut Tx<'a>, now: i64) -> Self {
        let (rings, changes, states, estimates) = Default::default();
        Self { tx, now, rings, changes, states, estimates }
    }

    fn change(&mut self, job: i64) -> &mut Change {
        self.changes.entry(job).or_default()
    }

    /// Marks a job as changed in a way that moves no item.
    pub fn touch(&mut self, job: i64) {
        self.change(job);
    }

    /// A trial found the fault in one of the job's items, and not in the machine.
    pub fn acquit(&mut self, job: i64, weight: u32) {
        self.change(job).acquittals += weight;
    }

    /// Those that are not in the job's row yet.
    pub fn acquittals_now(&self, job: i64) -> u32 {
        self.changes.get(&job).map_or(0, |change| change.acquittals)
    }

    pub fn revise_estimate(&mut self, item: ItemKey, seconds: f64) {
        self.estimates.insert((item.ordinal, item.job), seconds);
    }

    /// A job's waiting and running counts, given those in its row.
    pub fn current(&self, job: i64, waiting: u64, running: u64) -> (u64, u64) {
        let Some(Change { added, removed, .. }) = self.changes.get(&job) else { return (waiting, running) };
        (
            (waiting + added.items.waiting).saturating_sub(removed.items.waiting),
            (running + added.items.running).saturating_sub(removed.items.running),
        )
    }

    /// Out of waiting. Unless this is for a lease, `settle` must follow.
    pub fn dequeue(&mut self, Ticket { item, rank, .. }: &Ticket) -> Result<()> {
        self.change(item.job).removed.items.waiting += 1;
        self.tx.execute(
            "DELETE FROM waiting WHERE job = ?1 AND rank = ?2 AND ordinal = ?3",
            params![item.job, rank, item.ordinal],
        )
    }

    /// Waiting to running.
    pub fn lease(&mut self, ticket: &Ticket, agent: i64, id: i64, started: bool) -> Result<()> {
        let Ticket { item, rank, since, estimate, baggage } = ticket;
        self.dequeue(ticket)?;
        self.tx.execute(
            "INSERT INTO leases (agent, id, job, ordinal, rank, since, estimate, baggage, started_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            params![
                agent,
                id,
                item.job,
                item.ordinal,
                rank,
                since,
                estimate,
                baggage,
                started.then_some(self.now)
            ],
        )?;
        let change = self.change(item.job);
        change.added.items.running += 1;
        change.served = true;
        Ok(())
    }

    /// Out of running. `requeue` or `settle` must follow.
    pub fn end_lease(&mut self, agent: i64, lease: &crate::rows::Lease) -> Result<()> {
        let item = lease.ticket.item;
        self.tx.execute("DELETE FROM leases WHERE agent = ?1 AND id = ?2", params![agent, lease.id])?;
        if lease.followed_until > 0 {
            self.tx.execute(
                "DELETE FROM live_logs WHERE job = ?1 AND ordinal = ?2",
                params![item.job, item.ordinal],
            )?;
        }
        self.change(item.job).removed.items.running += 1;
        Ok(())
    }

    /// Into waiting.
    pub fn requeue(&mut self, ticket: &Ticket) -> Result<()> {
        ticket.enqueue(self.tx)?;
        if let Some(Json(baggage)) = &ticket.baggage {
            self.tx.execute(
                "UPDATE items SET attempts = ?3, executions = ?4 WHERE job = ?1 AND ordinal = ?2",
                params![
                    ticket.item.job,
                    ticket.item.ordinal,
                    baggage.tally.attempts,
                    baggage.tally.executions
                ],
            )?;
        }
        let change = self.change(ticket.item.job);
        change.added.items.waiting += 1;
        change.requeued = true;
        Ok(())
    }

    /// Into the verdict of `attempt`, after so many attempts and executions in all.
    pub fn settle(&mut self, item: ItemKey, attempt: Attempt, attempts: u32, executions: u32) {
        let Attempt { number, agent, wait_seconds, record, .. } = attempt;
        let seconds = [wait_seconds, record.setup_seconds, record.run_seconds()];
        let change = self.change(item.job);
        change.added.count(&record.judgement);
        change.timed_items += 1;
        change.timed_seconds += seconds[1] + seconds[2];
        let summary =
            Summary { judgement: record.judgement, seconds: seconds.map(|seconds| seconds.min(1e9) as f32) };
        change.settled.push(Settled {
            ordinal: item.ordinal,
            attempts,
            executions,
            agent,
            attempt: number,
            summary,
        });
    }

    /// Out of a verdict, in a job that is not finished. `requeue` must follow.
    pub fn unsettle(&mut self, item: ItemKey, judgement: &Judgement) -> Result<()> {
        self.change(item.job).removed.count(judgement);
        self.tx.execute(
            "UPDATE items SET verdict = NULL, notable = 0, finish_order = NULL, finished_at = NULL, agent = NULL,
                              attempt = NULL, summary = NULL
             WHERE job = ?1 AND ordinal = ?2",
            params![item.job, item.ordinal],
        )
    }

    /// Gives a job's waiting items one verdict, but for those that another transaction has locked to claim them.
    pub fn settle_waiting(&mut self, job: i64, judgement: Judgement) -> Result<()> {
        let span: u64 = self.tx.one("SELECT total FROM jobs WHERE id = ?1", params![job])?;
        self.change(job).reserved_order += span;
        self.post()?;
        let first_order = self.states[&job].finish_order - span as i64 + 1;
        self.tx.execute_join(
            "UPDATE items SET verdict = ?2, notable = 1, finish_order = ?3 + ordinal, finished_at = ?4, summary = ?5
             WHERE job = ?1 AND ordinal IN (SELECT ordinal FROM waiting WHERE job = ?1 /*FOR UPDATE SKIP LOCKED*/)",
            params![job, judgement.verdict, first_order, self.now, Json(Summary { judgement: judgement.clone(), seconds: [0.0; 3] })],
        )?;
        self.tx.execute(
            "DELETE FROM waiting WHERE job = ?1
             AND (SELECT verdict FROM items WHERE items.job = ?1 AND items.ordinal = waiting.ordinal) IS NOT NULL",
            params![job],
        )?;
        let sql = "SELECT count(*) FROM items WHERE job = ?1 AND finish_order >= ?2";
        let settled: u64 = self.tx.one(sql, params![job, first_order])?;
        let change = self.change(job);
        change.removed.items.waiting += settled;
        *change.added.items.of(judgement.verdict) += settled;
        self.post()
    }

    /// Writes the changes so far to the rows of their jobs and items.
    pub fn post(&mut self) -> Result<()> {
        for ((ordinal, job), seconds) in std::mem::take(&mut self.estimates) {
            history::record_estimate(self.tx, ItemKey { job, ordinal }, seconds)?;
        }
        let changes = std::mem::take(&mut self.changes);
        for (job, change) in &changes {
            let (added, removed) = (change.added.columns(), change.removed.columns());
            let d: [i64; 14] = std::array::from_fn(|column| added[column] - removed[column]);
            let served_at = change.served.then_some(self.now);
            let places = change.places();
            self.tx.execute(
                "UPDATE jobs SET version = version + 1, served_at = coalesce(?2, served_at),
                    finish_order = finish_order + ?3, timed_items = timed_items + ?4, timed_seconds = timed_seconds + ?5,
                    waiting = waiting + ?6, running = running + ?7, passed = passed + ?8, failed = failed + ?9,
                    timed_out = timed_out + ?10, error = error + ?11, cancelled = cancelled + ?12,
                    tolerated = tolerated + ?13, tests = tests + ?14, tests_passed = tests_passed + ?15,
                    tests_failed = tests_failed + ?16, tests_skipped = tests_skipped + ?17,
                    tests_quarantined = tests_quarantined + ?18, tests_flaky = tests_flaky + ?19,
                    acquittals = acquittals + ?20
                 WHERE id = ?1",
                params![
                    job, served_at, places, change.timed_items, change.timed_seconds.min(1e15), d[0], d[1], d[2], d[3], d[4], d[5],
                    d[6], d[7], d[8], d[9], d[10], d[11], d[12], d[13], change.acquittals
                ],
            )?;
        }
        let sql =
            format!("SELECT uuid, pool, cancel_reason, finish_order, {ITEM_COUNTS} FROM jobs WHERE id = ?1");
        let states: Vec<JobState> = self.tx.one_each(&sql, changes.keys().map(|&job| [job]))?;
        for ((job, change), state) in changes.into_iter().zip(states) {
            for (order, settled) in (state.finish_order - change.places() as i64 + 1..).zip(change.settled) {
                self.write_item(job, order, settled)?;
            }
            if change.requeued {
                // Some agents may not take a returned item, so all must look.
                self.rings.push((Topic::Work(state.pool.clone()), EVERYONE));
            }
            self.states.insert(job, state);
        }
        Ok(())
    }

    fn write_item(&mut self, job: i64, order: i64, settled: Settled) -> Result<()> {
        let Settled { ordinal, attempts, executions, agent, attempt, summary } = settled;
        let Judgement { verdict, tests, .. } = summary.judgement;
        let notable =
            verdict != Verdict::Passed || tests.failed > 0 || tests.flaky > 0 || tests.quarantined > 0;
        self.tx.execute(
            "UPDATE items SET attempts = ?3, executions = ?4, verdict = ?5, notable = ?6, finish_order = ?7,
                              finished_at = ?8, agent = ?9, attempt = ?10, summary = ?11
             WHERE job = ?1 AND ordinal = ?2",
            params![
                job,
                ordinal,
                attempts,
                executions,
                verdict,
                notable,
                order,
                self.now,
                agent,
                attempt,
                Json(summary)
            ],
        )
    }

    /// Posts the changes, and gives each job that they complete its verdict. Returns whom to wake after the commit.
    pub fn close(mut self) -> Result<Vec<Ring>> {
        self.post()?;
        let cancelled: Vec<(i64, String)> = (self.states.iter())
            .filter(|(_, state)| state.counts.waiting > 0)
            .filter_map(|(&job, state)| Some((job, state.cancel_reason.clone()?)))
            .collect();
        for (job, reason) in cancelled {
            self.settle_waiting(job, Judgement::without_result(Verdict::Cancelled, reason))?;
        }
        for (job, state) in self.states {
            if let Some(verdict) = state.counts.verdict() {
                self.tx.execute(
                    "UPDATE jobs SET verdict = ?2, finished_at = ?3 WHERE id = ?1 AND verdict IS NULL",
                    params![job, verdict, self.now],
                )?;
                self.rings.push((Topic::JobFinished(state.uuid), EVERYONE));
            }
            self.rings.push((Topic::Job(state.uuid), EVERYONE));
        }
        Ok(self.rings)
    }
}
