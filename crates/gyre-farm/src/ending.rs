//! Stores an attempt that has ended, and settles its item or puts it back.

use gyre_api::agent::{LeaseId, Report};
use gyre_api::attached::decode_ledger;
use gyre_api::attempt::{Attempt, AttemptRecord, Metric};
use gyre_api::{ErrorKind, Result};
use gyre_core::attempt::{Ended, Next, Tally};
use gyre_core::job::Policy;
use gyre_core::order::{Rank, revise_estimate};
use gyre_core::verdict::Verdict;
use rayon::prelude::*;

use crate::Farm;
use crate::agents::Agent;
use crate::benching::{Review, stalled_trials};
use crate::books::Books;
use crate::db::{Durability, Json, Tx, params};
use crate::history::{self, Outcomes};
use crate::rows::{ContentKind, ItemKey, Lease, Ticket};

const TESTS_WORTH_A_THREAD: u64 = 10_000;

/// A report, with its tests read.
pub(crate) struct Finished {
    pub lease: LeaseId,
    record: AttemptRecord,
    wants_remote_rerun: bool,
    metrics: Vec<Metric>,
    outcomes: Outcomes,
}

impl Farm {
    pub(crate) fn unpack_all(&self, reports: &[Report]) -> Result<Vec<Finished>> {
        let tests = reports.iter().map(|report| report.record.judgement.tests.total);
        if tests.filter(|&tests| tests >= TESTS_WORTH_A_THREAD).count() > 1 {
            reports.par_iter().map(|report| self.unpack(report)).collect()
        } else {
            reports.iter().map(|report| self.unpack(report)).collect()
        }
    }

    fn unpack(&self, report: &Report) -> Result<Finished> {
        let Report { lease, mut record, wants_remote_rerun, metrics } = report.clone();
        let blobs: Vec<_> = record.blobs().collect();
        let is_whole = self.own_pool.is_some()
            || (self.store.missing(&blobs)?.is_empty()
                && record.files.map_or(Ok(true), |tree| self.store.is_complete(tree))?);
        let outcomes = match is_whole {
            true => self.outcomes(&record),
            false => Err(ErrorKind::Invalid.because("its logs or files did not arrive")),
        };
        let outcomes = match outcomes {
            Err(error) if error.kind == ErrorKind::Invalid => {
                record = AttemptRecord::without_result(
                    Verdict::Error,
                    format!("the agent's report is unusable: {error}"),
                );
                Outcomes::default()
            }
            outcomes => outcomes?,
        };
        Ok(Finished { lease, record, wants_remote_rerun, metrics, outcomes })
    }

    fn outcomes(&self, record: &AttemptRecord) -> Result<Outcomes> {
        let Some(tests) = &record.tests else { return Ok(Outcomes::default()) };
        Ok(Outcomes::of(decode_ledger(tests.open(&self.store)?)?))
    }

    /// Ends the leases of an agent that will never report on them.
    pub(crate) fn lose_leases(
        &self,
        books: &mut Books<'_>,
        agent: &mut Agent,
        what_happened: &str,
    ) -> Result<()> {
        for lease in Lease::of_agent(books.tx, agent.id)? {
            if lease.started_at.is_none() {
                books.end_lease(agent.id, &lease)?;
                books.requeue(&lease.ticket)?;
                continue;
            }
            let record = AttemptRecord::without_result(
                Verdict::Error,
                format!("the agent {} {what_happened}", agent.name),
            );
            let lost = Finished {
                lease: lease.id,
                record,
                wants_remote_rerun: false,
                metrics: Vec::new(),
                outcomes: Outcomes::default(),
            };
            self.end_attempt(books, agent, lease, &lost)?;
        }
        Ok(())
    }

    pub(crate) fn end_attempt(
        &self,
        books: &mut Books<'_>,
        agent: &mut Agent,
        lease: Lease,
        finished: &Finished,
    ) -> Result<()> {
        let &Finished { ref record, wants_remote_rerun, ref metrics, ref outcomes, .. } = finished;
        let mut record = record.clone();
        books.end_lease(agent.id, &lease)?;
        let Ticket { item, since, estimate, baggage, .. } = lease.ticket;
        let mut baggage = baggage.unwrap_or_default().0;

        let (policy, cancelled) = match record.judgement.verdict {
            Verdict::Passed => (Policy::default(), false),
            _ => policy_and_cancelled(books.tx, item.job)?,
        };
        if record.judgement.verdict == Verdict::Cancelled && !cancelled {
            record.judgement.verdict = Verdict::Error;
            record.judgement.reason = format!("the agent {} stopped it", agent.name);
        }
        let executions = record.executions.len() as u32;
        let ended = Ended { agent: agent.id, executions, judgement: &record.judgement, wants_remote_rerun };
        let next = baggage.tally.after(ended, &policy);

        let spent = ((record.setup_seconds + record.run_seconds()) * 1000.0) as i64;
        let started_at = lease.started_at.unwrap_or(books.now.saturating_sub(spent)).max(since);
        let attempt = Attempt {
            number: baggage.tally.attempts,
            agent: agent.name.clone(),
            started_at,
            finished_at: books.now,
            wait_seconds: (started_at - since) as f64 / 1000.0,
            record,
        };
        store_attempt(books.tx, item, &attempt, metrics)?;

        let review = match cancelled {
            // Back in the queue, it is cancelled with the rest.
            true if attempt.record.judgement.verdict == Verdict::Error => Review::Requeue { urgent: false },
            true => Review::Settle,
            false => crate::benching::review(books, agent, item, &attempt, next, &mut baggage)?,
        };
        match review {
            Review::Requeue { urgent } => {
                let rank = if urgent { Rank::URGENT } else { Rank::back(books.now) };
                books.requeue(&Ticket {
                    item,
                    rank,
                    since: books.now,
                    estimate,
                    baggage: Some(Json(baggage)),
                })
            }
            Review::Settle => settle(books, item, attempt, outcomes, &baggage.tally, estimate),
            Review::SettleAsBefore(number) => {
                self.settle_as_before(books, item, number, &baggage.tally, estimate)
            }
        }
    }

    fn settle_as_before(
        &self,
        books: &mut Books<'_>,
        item: ItemKey,
        number: u32,
        tally: &Tally,
        estimate: Option<f64>,
    ) -> Result<()> {
        let lost = || ErrorKind::Unavailable.because("the farm's database has lost an attempt");
        let earlier = item.attempt(books.tx, number)?.ok_or_else(lost)?;
        // History can do without a test list that has been lost since it was checked.
        let outcomes = self.outcomes(&earlier.record).unwrap_or_default();
        settle(books, item, earlier, &outcomes, tally, estimate)
    }

    /// Gives their verdicts to the items whose trial no agent can go on with at `now`.
    pub(crate) fn end_stalled_trials(&self, now: i64) -> Result<()> {
        if self.database.read(|tx| stalled_trials(tx, now, false))?.is_empty() {
            return Ok(());
        }
        self.transact(Durability::Full, |books| {
            stalled_trials(books.tx, now, true)?.into_iter().try_for_each(|(ticket, number)| {
                books.dequeue(&ticket)?;
                let tally = ticket.baggage.unwrap_or_default().0.tally;
                self.settle_as_before(books, ticket.item, number, &tally, ticket.estimate)
            })
        })
    }
}

impl From<Next> for Review {
    fn from(next: Next) -> Self {
        match next {
            Next::Settle => Self::Settle,
            Next::Requeue => Self::Requeue { urgent: false },
        }
    }
}

fn policy_and_cancelled(tx: &mut Tx<'_>, job: i64) -> Result<(Policy, bool)> {
    let (Json(policy), reason): (_, Option<String>) = tx.one(
        "SELECT policy, cancel_reason FROM jobs JOIN job_specs ON job = id WHERE id = ?1",
        params![job],
    )?;
    Ok((policy, reason.is_some()))
}

fn store_attempt(tx: &mut Tx<'_>, item: ItemKey, attempt: &Attempt, metrics: &[Metric]) -> Result<()> {
    let Attempt { number, agent, started_at, finished_at, wait_seconds, record } = attempt;
    tx.execute(
        "INSERT INTO attempts (job, ordinal, number, agent, started_at, finished_at, wait_seconds, record)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
        params![item.job, item.ordinal, number, agent, started_at, finished_at, wait_seconds, Json(record)],
    )?;
    for digest in record.blobs() {
        ContentKind::Blob.keep(tx, item.job, digest)?;
    }
    if let Some(tree) = record.files {
        ContentKind::Files.keep(tx, item.job, tree)?;
    }
    for Metric { name, value, dimensions } in metrics {
        tx.execute(
            "INSERT INTO metrics (job, ordinal, attempt, sent_at, name, value, dimensions) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            params![item.job, item.ordinal, number, finished_at, name, value, Json(dimensions)],
        )?;
    }
    Ok(())
}

fn settle(
    books: &mut Books<'_>,
    item: ItemKey,
    attempt: Attempt,
    outcomes: &Outcomes,
    tally: &Tally,
    estimate: Option<f64>,
) -> Result<()> {
    let verdict = attempt.record.judgement.verdict;
    if !matches!(verdict, Verdict::Error | Verdict::Cancelled) {
        history::record_tests(books.tx, item, outcomes)?;
        let first = attempt.record.executions.first().filter(|_| tally.continues.is_none());
        if let Some(seconds) =
            first.and_then(|first| revise_estimate(estimate, first.seconds, verdict == Verdict::Passed))
        {
            books.revise_estimate(item, seconds);
        }
    }
    books.settle(item, attempt, tally.attempts, tally.executions);
    Ok(())
}
