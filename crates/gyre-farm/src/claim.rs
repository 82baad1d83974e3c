//! Picks the items that an agent gets, and describes them to it.

use std::collections::BTreeSet;
use std::io::Read;

use gyre_api::Result;
use gyre_api::agent::{Assignment, Earlier, Exchange, JobBrief, Orders, Upcoming};
use gyre_api::attached::Bytes;
use gyre_core::order::{self, Load, Rank};

use crate::books::Books;
use crate::db::{Json, Tx, params};
use crate::rows::{self, ActiveJob, ItemKey, Lease, Ticket};
use crate::{Farm, agents};

/// An item known to take longer is never reserved, since it could start sooner elsewhere.
const LONGEST_RESERVED_SECONDS: f64 = 0.1;

pub(crate) struct Appetite {
    pub agent: i64,
    pub containers: bool,
    /// Items to start at once, and to reserve.
    pub now: u32,
    pub ahead: u32,
    pub next_lease: i64,
}

pub(crate) struct Claimed {
    pub leases: Vec<Lease>,
    /// Some waiting items were locked by another transaction, or have just been taken.
    pub skipped: bool,
}

fn loads<'a>(jobs: &'a [ActiveJob], appetite: &Appetite) -> Vec<Load<'a>> {
    let load = |job: &'a ActiveJob| match job.containers && !appetite.containers {
        true => Load { waiting: 0, ..job.load() },
        false => job.load(),
    };
    jobs.iter().map(load).collect()
}

pub(crate) fn claim(books: &mut Books<'_>, jobs: &mut [ActiveJob], appetite: &Appetite) -> Result<Claimed> {
    let wanted = (appetite.now + appetite.ahead) as usize;
    let (mut leases, mut skipped) = (Vec::new(), false);
    // A job may yield less than its share, which then goes to the others.
    while leases.len() < wanted {
        let turns = order::share(&loads(jobs, appetite), wanted - leases.len());
        if turns.is_empty() {
            break;
        }
        let mut offers: Vec<Option<std::vec::IntoIter<Ticket>>> = jobs.iter().map(|_| None).collect();
        for &index in &turns {
            let job = &mut jobs[index];
            let tickets = match &mut offers[index] {
                Some(tickets) => tickets,
                none => {
                    let share = turns.iter().filter(|&&turn| turn == index).count();
                    let (tickets, seen) = next_tickets(books.tx, job.id, appetite.agent, share)?;
                    skipped |= tickets.len() < share && seen < job.waiting;
                    none.insert(tickets.into_iter())
                }
            };
            let starts = leases.len() < appetite.now as usize;
            let is_short = |ticket: &Ticket| {
                ticket.baggage.is_none()
                    && ticket.estimate.is_none_or(|seconds| seconds < LONGEST_RESERVED_SECONDS)
            };
            let Some(ticket) = tickets.next().filter(|ticket| starts || is_short(ticket)) else {
                (job.waiting, *tickets) = Default::default();
                continue;
            };
            let id = appetite.next_lease + leases.len() as i64;
            books.lease(&ticket, appetite.agent, id, starts)?;
            (job.waiting, job.running, job.served_at) = (job.waiting - 1, job.running + 1, books.now);
            leases.push(Lease { id, ticket, started_at: starts.then_some(books.now), followed_until: 0 });
        }
    }
    Ok(Claimed { leases, skipped })
}

/// The first `count` waiting items of a job that `agent` may take, and how many were looked at.
fn next_tickets(tx: &mut Tx<'_>, job: i64, agent: i64, count: usize) -> Result<(Vec<Ticket>, u64)> {
    let (mut tickets, mut seen) = (Vec::new(), 0);
    let mut peers = None;
    let (mut after, mut page_size) = ((Rank::URGENT, -1), count as u64);
    loop {
        let page: Vec<Ticket> = tx.all(
            "SELECT job, ordinal, rank, since, estimate, baggage FROM waiting
             WHERE job = ?1 AND (rank, ordinal) > (?2, ?3) ORDER BY rank, ordinal LIMIT ?4 /*FOR UPDATE SKIP LOCKED*/",
            params![job, after.0, after.1, page_size],
        )?;
        let is_last = (page.len() as u64) < page_size;
        for ticket in page {
            seen += 1;
            after = (ticket.rank, i64::from(ticket.item.ordinal));
            if let Some(Json(baggage)) = &ticket.baggage
                && (baggage.trial.is_some() || baggage.tally.agents.contains(&agent))
            {
                let peers = match &mut peers {
                    Some(peers) => peers,
                    none => none.insert(agents::able_to_run(tx, job)?),
                };
                let is_admitted = match baggage.trial {
                    Some(trial) => trial.admits(agent, peers),
                    None => {
                        baggage.tally.admits(agent, &peers.iter().map(|peer| peer.id).collect::<Vec<_>>())
                    }
                };
                if !is_admitted {
                    continue;
                }
            }
            tickets.push(ticket);
            if tickets.len() == count {
                return Ok((tickets, seen));
            }
        }
        if is_last {
            return Ok((tickets, seen));
        }
        page_size *= 2;
    }
}

/// The payloads of the item that is next in line.
pub(crate) fn upcoming(
    tx: &mut Tx<'_>,
    jobs: &[ActiveJob],
    appetite: &Appetite,
    exchange: &Exchange,
) -> Result<Vec<Upcoming>> {
    let Some(job) = order::share(&loads(jobs, appetite), 1).pop().map(|index| &jobs[index]) else {
        return Ok(Vec::new());
    };
    let mut contents = Vec::new();
    if !exchange.jobs.contains(&job.uuid) {
        contents.extend(rows::setup(tx, job.id)?.shared.into_iter().map(|shared| shared.payload));
    }
    // In a large fleet another agent will most likely get that item, so only the shared payloads are worth it.
    if jobs.iter().map(|job| job.running).sum::<u64>() <= 4 * u64::from(exchange.agent.slots) {
        let sql = "SELECT job, ordinal FROM waiting WHERE job = ?1 ORDER BY rank, ordinal LIMIT 1";
        if let Some(item) = tx.optional::<ItemKey>(sql, params![job.id])? {
            contents.extend(item.spec(tx)?.payload);
        }
    }
    Ok(contents.into_iter().map(|content| Upcoming { job: job.uuid, content }).collect())
}

impl Farm {
    /// Adds to `orders` all that the agent needs to run `leases`.
    pub(crate) fn describe(
        &self,
        tx: &mut Tx<'_>,
        leases: &[Lease],
        jobs: &[ActiveJob],
        exchange: &Exchange,
        orders: &mut Orders,
    ) -> Result<()> {
        let keys = leases.iter().map(|lease| [lease.ticket.item.job, lease.ticket.item.ordinal.into()]);
        let items = tx.one_each(rows::ITEM_SPEC, keys)?;
        let mut unknown = BTreeSet::new();
        for (Lease { id, ticket, .. }, Json(item)) in leases.iter().zip(items) {
            let Some(job) = jobs.iter().find(|job| job.id == ticket.item.job) else { continue };
            unknown.extend((!exchange.jobs.contains(&job.uuid)).then_some([job.id]));
            orders.assignments.push(Assignment {
                lease: *id,
                job: job.uuid,
                index: ticket.item.ordinal,
                item,
                earlier: self.earlier(tx, ticket)?,
            });
        }
        let sql = "SELECT uuid, queue, setup FROM jobs JOIN job_specs ON job = id WHERE id = ?1";
        let briefs = tx.one_each(sql, unknown.into_iter())?.into_iter();
        orders.jobs.extend(briefs.map(|(id, queue, Json(setup))| JobBrief { id, queue, setup }));
        Ok(())
    }

    fn earlier(&self, tx: &mut Tx<'_>, ticket: &Ticket) -> Result<Option<Box<Earlier>>> {
        let Some(Json(baggage)) = &ticket.baggage else { return Ok(None) };
        let mut ledger = None;
        if let Some(continued) = baggage.tally.continues
            && let Some(tests) =
                ticket.item.attempt(tx, continued.attempt)?.and_then(|attempt| attempt.record.tests)
        {
            self.store.bring(tests.digest().as_slice())?;
            // If it is lost, the agent gets an empty one that it cannot read, and reports a fault.
            let mut bytes = Vec::new();
            if let Err(error) =
                tests.open(&self.store).and_then(|mut tests| Ok(tests.read_to_end(&mut bytes)?))
            {
                tracing::error!(%error, "cannot read the tests of an earlier attempt");
            }
            ledger = Some(Bytes(bytes));
        }
        Ok(Some(Box::new(Earlier { tally: baggage.tally.clone(), ledger })))
    }
}
