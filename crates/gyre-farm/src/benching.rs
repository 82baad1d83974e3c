//! Applies [`gyre_core::health`]: puts items on trial, benches agents and reruns their victims.

use gyre_api::Result;
use gyre_api::attempt::Attempt;
use gyre_core::attempt::{Next, Tally};
use gyre_core::health::{TRIALS_PER_JOB, can_spare_one};
use gyre_core::order::Rank;
use gyre_core::verdict::Verdict;

use crate::agents::{self, Agent, Peer, WORKING};
use crate::books::Books;
use crate::db::{Json, Tx, params};
use crate::history;
use crate::rows::{Baggage, ItemKey, Summary, Ticket, Trial};

/// How long a verdict may be held back for a step of a trial that no agent has time for.
const LONGEST_TRIAL_WAIT_MILLIS: i64 = 10 * 60 * 1000;

pub(crate) enum Review {
    Settle,
    /// With the verdict of this earlier attempt.
    SettleAsBefore(u32),
    Requeue {
        urgent: bool,
    },
}

impl Trial {
    /// The attempt that gives the verdict if the trial goes no further. A peer's pass may be a flaky test's,
    /// so it replaces a failure only once the first machine is known to be broken.
    pub fn outcome(&self, suspect_is_benched: bool) -> Option<u32> {
        if suspect_is_benched { self.peer_pass } else { self.standing.or(self.peer_pass) }
    }

    /// Whether `agent` may run the next step.
    pub fn admits(&self, agent: i64, peers: &[Peer]) -> bool {
        let mut witnesses =
            peers.iter().filter(|peer| peer.id != self.suspect && peer.health.is_sound()).peekable();
        match self.peer_pass {
            Some(_) => agent == self.suspect,
            None if witnesses.peek().is_some() => witnesses.any(|peer| peer.id == agent),
            None => agent != self.suspect || (self.standing.is_none() && peers.len() <= 1),
        }
    }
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
    // An agent that is gone, or that knows what ails it, needs no watching.
    let counts_against = !passed && agent.online && agent.paused.is_none();
    if passed {
        agent.health.passed();
    }
    match baggage.trial.take() {
        Some(trial @ Trial { peer_pass: Some(_), .. }) => {
            if passed {
                books.acquit(item.job, TRIALS_PER_JOB);
            } else if counts_against && agent.benched.is_none() && agent.health.lost_trial() {
                bench(books, agent)?;
            }
            Ok(trial.outcome(agent.benched.is_some()).map_or(Review::Settle, Review::SettleAsBefore))
        }
        trial if !passed && agent.benched.is_some() => {
            (baggage.trial, baggage.tally.continues) = (trial, None);
            Ok(Review::Requeue { urgent: false })
        }
        Some(trial) if judgement.verdict == Verdict::Error && next == Next::Requeue => {
            baggage.trial = Some(trial);
            Ok(Review::Requeue { urgent: true })
        }
        Some(trial) => {
            let suspect = Peer::with_id(books.tx, trial.suspect)?;
            let trial = Trial { peer_pass: passed.then_some(attempt.number), ..trial };
            if passed && suspect.is_some_and(|suspect| !suspect.benched && suspect.health.is_suspect()) {
                (baggage.trial, baggage.tally.continues) = (Some(trial), None);
                return Ok(Review::Requeue { urgent: true });
            }
            if !passed && agent.health.is_sound() {
                books.acquit(item.job, 1);
            }
            let outcome = trial.outcome(suspect.is_some_and(|suspect| suspect.benched));
            Ok(outcome.map_or(next.into(), Review::SettleAsBefore))
        }
        None if counts_against => {
            agent.health.failed(books.now);
            let standing = (next == Next::Settle).then_some(attempt.number);
            let is_worth_a_trial = (judgement.is_failure() || next == Next::Requeue)
                && agent.health.calls_for_trial(standing.is_some());
            if !is_worth_a_trial || !can_hold_trial(books, agent, item.job)? {
                return Ok(next.into());
            }
            baggage.tally.continues.take_if(|_| standing.is_some());
            baggage.trial = Some(Trial { suspect: agent.id, standing, peer_pass: None });
            Ok(Review::Requeue { urgent: true })
        }
        None => Ok(next.into()),
    }
}

fn can_hold_trial(books: &mut Books<'_>, agent: &Agent, job: i64) -> Result<bool> {
    let acquittals: u32 = books.tx.one("SELECT acquittals FROM jobs WHERE id = ?1", params![job])?;
    Ok(acquittals + books.acquittals_now(job) < TRIALS_PER_JOB
        && agents::able_to_run(books.tx, job)?
            .iter()
            .any(|peer| peer.id != agent.id && peer.health.is_sound()))
}

/// The waiting items whose trial cannot or need not go on, each with the attempt that gives its verdict.
pub(crate) fn stalled_trials(tx: &mut Tx<'_>, now: i64, lock: bool) -> Result<Vec<(Ticket, u32)>> {
    let sql = format!(
        "SELECT job, ordinal, rank, since, estimate, baggage, wait_timeout FROM jobs CROSS JOIN waiting
         WHERE verdict IS NULL AND job = id AND rank = ?1 {}",
        if lock { "/*FOR UPDATE OF waiting SKIP LOCKED*/" } else { "" }
    );
    let mut stalled = Vec::new();
    for (ticket, wait_timeout) in tx.all::<(Ticket, i64)>(&sql, params![Rank::URGENT])? {
        let Some(trial) = ticket.baggage.as_ref().and_then(|baggage| baggage.0.trial) else { continue };
        let peers = agents::able_to_run(tx, ticket.item.job)?;
        if ticket.since + wait_timeout.min(LONGEST_TRIAL_WAIT_MILLIS) < now
            || !peers.iter().any(|peer| trial.admits(peer.id, &peers))
        {
            let is_benched = Peer::with_id(tx, trial.suspect)?.is_some_and(|suspect| suspect.benched);
            stalled.extend(trial.outcome(is_benched).map(|attempt| (ticket, attempt)));
        }
    }
    Ok(stalled)
}

fn bench(books: &mut Books<'_>, agent: &mut Agent) -> Result<()> {
    // Or two at once could bench more than half of the queue.
    books.tx.take_turn(&format!("bench {}", agent.pool))?;
    let sql = format!(
        "SELECT count(CASE WHEN id <> ?2 AND {WORKING} THEN 1 END), count(CASE WHEN online = 1 THEN benched END)
         FROM agents WHERE pool = ?1"
    );
    let (peers, benched): (u32, u32) = books.tx.one(&sql, params![agent.pool, agent.id])?;
    if !can_spare_one(peers + 1, benched) {
        return Ok(());
    }
    let (streak, strikes) = (agent.health.streak, agent.health.strikes);
    agent.benched = Some(format!(
        "it failed {streak} items in a row, and {strikes} of them again after a peer had passed them"
    ));
    tracing::warn!(agent = agent.name, streak, "benched");
    agent.save(books.tx)?;
    rerun_victims(books, agent)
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
        let baggage = Some(Json(Baggage { tally, trial: None }));
        books.requeue(&Ticket { item, rank: Rank::URGENT, since: books.now, estimate: None, baggage })?;
    }
    Ok(())
}
