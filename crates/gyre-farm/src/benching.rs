//! Applies [`gyre_core::health`]: asks for second opinions, benches agents and reruns their victims.

use std::collections::BTreeSet;

use gyre_api::Result;
use gyre_api::attempt::Attempt;
use gyre_core::attempt::{Next, Tally};
use gyre_core::health::{BAD_JOB_AFTER, BENCH_AFTER};
use gyre_core::order::Rank;
use gyre_core::verdict::Verdict;

use crate::agents::{self, Agent, WORKING};
use crate::books::Books;
use crate::db::{Json, Tx, params};
use crate::history;
use crate::rows::{Baggage, Doubt, ItemKey, Lease, Summary, Ticket};

pub(crate) enum Review {
    Settle,
    /// With the verdict of this earlier attempt.
    SettleAsBefore(u32),
    Requeue {
        urgent: bool,
    },
}

/// Locks the agents on whom these leases are second opinions, before anything that they may be waiting for.
pub(crate) fn lock_suspects<'a>(tx: &mut Tx<'_>, leases: impl Iterator<Item = &'a Lease>) -> Result<()> {
    let doubts = leases.filter_map(|lease| lease.ticket.baggage.as_ref()?.0.doubt);
    let suspects: BTreeSet<i64> = doubts.map(|doubt| doubt.agent).collect();
    suspects.into_iter().try_for_each(|id| Agent::with_id(tx, id).map(drop))
}

/// Weighs an attempt as evidence about machines. `next` is what would follow if all machines were sound.
pub(crate) fn review(
    books: &mut Books<'_>,
    agent: &mut Agent,
    item: ItemKey,
    attempt: &Attempt,
    next: Next,
    baggage: &mut Baggage,
) -> Result<Review> {
    let judgement = &attempt.record.judgement;
    let passed = judgement.verdict == Verdict::Passed;
    if passed {
        agent.health.passed();
    } else if agent.benched.is_some() {
        baggage.tally.continues = None;
        return Ok(Review::Requeue { urgent: false });
    }
    if let Some(doubt) = baggage.doubt {
        if judgement.verdict == Verdict::Error && next == Next::Requeue {
            return Ok(Review::Requeue { urgent: true });
        }
        baggage.doubt = None;
        let benched = doubt.agent != agent.id && weigh(books, doubt.agent, item.job, passed)?;
        // A pass elsewhere may be a flaky test's, so it counts only once the first machine is known to be broken.
        return Ok(doubt.standing.filter(|_| !benched).map_or(next.into(), Review::SettleAsBefore));
    }
    // An agent that is gone, or that knows what ails it, needs no watching.
    if passed || !agent.online || agent.paused.is_some() {
        return Ok(next.into());
    }
    agent.health.failed(books.now);
    let standing = match next {
        Next::Settle if judgement.is_failure() => Some(attempt.number),
        Next::Requeue => None,
        Next::Settle => return Ok(Review::Settle),
    };
    if !agent.health.is_suspect() || !can_get_second_opinion(books, agent, item.job)? {
        return Ok(next.into());
    }
    if standing.is_some() {
        baggage.tally.continues = None;
    }
    baggage.doubt = Some(Doubt { agent: agent.id, standing });
    Ok(Review::Requeue { urgent: true })
}

fn can_get_second_opinion(books: &mut Books<'_>, agent: &Agent, job: i64) -> Result<bool> {
    let confirmed: u32 = books.tx.one("SELECT confirmed_failures FROM jobs WHERE id = ?1", params![job])?;
    let confirmed = confirmed + books.failures_confirmed_now(job);
    Ok(confirmed < BAD_JOB_AFTER && agents::able_to_run(books.tx, job)?.iter().any(|&peer| peer != agent.id))
}

/// Counts a second opinion for or against a suspect. Returns whether it is benched.
fn weigh(books: &mut Books<'_>, suspect: i64, job: i64, peer_passed: bool) -> Result<bool> {
    if !peer_passed {
        books.confirm_failure(job);
    }
    let Some(mut suspect) = Agent::with_id(books.tx, suspect)? else { return Ok(false) };
    if suspect.benched.is_some() {
        return Ok(true);
    }
    suspect.health.second_opinion(peer_passed);
    if suspect.health.strikes >= BENCH_AFTER {
        // Or two at once could bench more than half of the queue.
        books.tx.take_turn(&format!("bench {}", suspect.pool))?;
    }
    let sql = format!(
        "SELECT count(CASE WHEN id <> ?2 AND {WORKING} THEN 1 END), count(CASE WHEN online = 1 THEN benched END)
         FROM agents WHERE pool = ?1"
    );
    let (peers, benched): (u32, u32) = books.tx.one(&sql, params![suspect.pool, suspect.id])?;
    if suspect.health.deserves_bench(peers as usize + 1, benched as usize) {
        let (streak, strikes) = (suspect.health.streak, suspect.health.strikes);
        suspect.benched = Some(format!(
            "it failed {streak} items in a row, and other agents passed the {strikes} that they tried"
        ));
        tracing::warn!(agent = suspect.name, streak, "benched");
        rerun_victims(books, &suspect)?;
    }
    suspect.save(books.tx)?;
    Ok(suspect.benched.is_some())
}

fn rerun_victims(books: &mut Books<'_>, agent: &Agent) -> Result<()> {
    books.post()?;
    let victims: Vec<(ItemKey, u32, u32, Json<Summary>)> = books.tx.all(
        "SELECT job, ordinal, attempts, executions, summary FROM jobs JOIN items ON job = id
         WHERE pool = ?1 AND jobs.verdict IS NULL AND cancel_reason IS NULL
           AND agent = ?2 AND items.verdict <> 'passed' AND items.finished_at >= ?3 /*FOR UPDATE*/",
        params![agent.pool, agent.name, agent.health.since],
    )?;
    for (item, attempts, executions, Json(summary)) in victims {
        books.unsettle(item, &summary.judgement)?;
        history::forget_tests(books.tx, item)?;
        let tally = Tally { attempts, executions, agents: vec![agent.id], ..Tally::default() };
        let baggage = Some(Json(Baggage { tally, doubt: None }));
        books.requeue(&Ticket { item, rank: Rank::URGENT, since: books.now, estimate: None, baggage })?;
    }
    Ok(())
}
