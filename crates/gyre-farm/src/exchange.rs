//! Answers an agent's call: takes its reports, squares its leases with the farm's, and gives it work.

use std::collections::{BTreeMap, HashSet};

use gyre_api::agent::{Condition, Exchange, MAX_CLAIM, MAX_SLOTS, Orders};
use gyre_api::{ErrorKind, Result};
use gyre_core::queue::Queue;

use crate::agents::Agent;
use crate::bell::{EVERYONE, Polled, Topic};
use crate::books::Books;
use crate::claim::{self, Appetite};
use crate::db::{Durability, params};
use crate::ending::Finished;
use crate::rows::{ActiveJob, Lease};
use crate::{Farm, logs};

const MAX_AGENT_NAME_BYTES: usize = 200;

impl Farm {
    /// One try at [`gyre_api::FarmApi::exchange`]. `owner` names the token that the agent showed.
    pub fn poll_exchange(&self, exchange: &Exchange, owner: &str) -> Result<Polled<Orders>> {
        self.try_exchange(exchange, owner).inspect_err(|error| self.excuse(&exchange.agent, owner, error))
    }

    fn try_exchange(&self, exchange: &Exchange, owner: &str) -> Result<Polled<Orders>> {
        let pool = self.pool_of_agent(exchange)?;
        // Slow work comes first, outside the transaction.
        let finished = self.unpack_all(&exchange.reports)?;
        let durability = if finished.is_empty() { Durability::Relaxed } else { Durability::Full };
        if durability == Durability::Full {
            self.store.sync()?;
        }

        // A later call replaces one that is being held open.
        let own_topic = Topic::Agent(exchange.agent.name.clone());
        let holds = exchange.wait_seconds > 0.0;
        let (answer, wake) = self.transact(durability, |books| {
            let mut agent = self.admit(books, exchange, &pool, owner)?;
            if exchange.sequence < agent.sequence {
                return Ok((Orders::default(), None));
            }
            if exchange.sequence > agent.sequence {
                self.ring(vec![(own_topic.clone(), EVERYONE)]);
            }
            let work = (exchange.free_slots > 0).then(|| Topic::Work(pool.clone()));
            let wake = holds.then(|| self.bell.listen([own_topic.clone()].into_iter().chain(work)));
            let orders = self.answer(books, &mut agent, exchange, &finished)?;
            let news = !(orders.assignments.is_empty()
                && orders.stop.is_empty()
                && orders.follow == exchange.following);
            Ok((orders, wake.filter(|_| !news)))
        })?;
        Ok(Polled { answer: Orders { lease_seconds: self.lease.as_secs_f64(), ..answer }, wake })
    }

    fn pool_of_agent(&self, exchange: &Exchange) -> Result<String> {
        let info = &exchange.agent;
        let invalid = |message: String| Err(ErrorKind::Invalid.because(message));
        if info.name.is_empty()
            || info.name.len() > MAX_AGENT_NAME_BYTES
            || info.name.contains(char::is_control)
        {
            return invalid(format!(
                "an agent's name has 1 to {MAX_AGENT_NAME_BYTES} bytes and no control characters"
            ));
        }
        if !(1..=MAX_SLOTS).contains(&info.slots) {
            return invalid(format!("an agent has 1 to {MAX_SLOTS} slots"));
        }
        match &self.own_pool {
            Some(own) => Ok(own.name().to_owned()),
            None => crate::queues::plain_queue(&info.queue).as_ref().map(Queue::key).map_err(Clone::clone),
        }
    }

    fn answer(
        &self,
        books: &mut Books<'_>,
        agent: &mut Agent,
        exchange: &Exchange,
        finished: &[Finished],
    ) -> Result<Orders> {
        let was_working = agent.takes_work();
        agent.sequence = exchange.sequence;
        agent.online = true;
        agent.paused = match &exchange.condition {
            Condition::Paused(reason) => Some(reason.chars().take(500).collect()),
            Condition::Ready | Condition::Leaving => None,
        };
        books.tx.execute(
            "UPDATE agents SET seen_at = ?2, expires_at = ?3 WHERE id = ?1",
            params![agent.id, books.now, books.now + self.lease.as_millis() as i64],
        )?;

        let mut leases: BTreeMap<i64, Lease> =
            Lease::of_agent(books.tx, agent.id)?.into_iter().map(|lease| (lease.id, lease)).collect();
        // Never an id that this agent may still hold, even if a power cut has undone the claim that made it.
        let next_lease =
            leases.keys().next_back().map_or(0, |id| id + 1).max(i64::from(exchange.sequence) << 16);
        for finished in finished {
            // A report on a lease that is over was already stored, or comes too late.
            if let Some(lease) = leases.remove(&finished.lease) {
                self.end_attempt(books, agent, lease, finished)?;
            }
        }
        let mut jobs = ActiveJob::of_pool(books.tx, &agent.pool)?;
        let cancelled: HashSet<i64> = jobs.iter().filter(|job| job.cancelled).map(|job| job.id).collect();
        let held: HashSet<i64> = exchange.running.iter().chain(&exchange.reserved).copied().collect();
        let released: HashSet<i64> = exchange.released.iter().copied().collect();
        let takes_work = agent.takes_work() && exchange.condition == Condition::Ready;
        let unused = leases.extract_if(.., |id, lease| {
            released.contains(id)
                || (!held.contains(id) && (!takes_work || cancelled.contains(&lease.ticket.item.job)))
        });
        for (_, lease) in unused {
            books.end_lease(agent.id, &lease)?;
            books.requeue(&lease.ticket)?;
        }
        for id in &exchange.running {
            if leases.get(id).is_some_and(|lease| lease.started_at.is_none()) {
                let sql = "UPDATE leases SET started_at = ?3 WHERE agent = ?1 AND id = ?2";
                books.tx.execute(sql, params![agent.id, id, books.now])?;
            }
        }
        for log in &exchange.logs {
            let lease = leases.get(&log.lease).filter(|lease| lease.followed_until > 0);
            if let Some((lease, job)) = lease
                .and_then(|lease| Some((lease, jobs.iter().find(|job| job.id == lease.ticket.item.job)?)))
            {
                logs::append_live(books.tx, lease.ticket.item, log)?;
                books.rings.push((Topic::Log(job.uuid), EVERYONE));
            }
        }

        if exchange.condition == Condition::Leaving {
            self.take_offline(books, agent, "shut down")?;
            return Ok(Orders::default());
        }
        agent.save(books.tx)?;
        if was_working && !takes_work {
            books.rings.push((Topic::Work(agent.pool.clone()), EVERYONE));
        }

        let is_over =
            |id: &&i64| leases.get(id).is_none_or(|lease| cancelled.contains(&lease.ticket.item.job));
        let mut orders = Orders {
            stop: held.iter().filter(is_over).filter(|id| !exchange.stopping.contains(id)).copied().collect(),
            follow: (leases.values())
                .filter(|lease| lease.followed_until > books.now && held.contains(&lease.id))
                .map(|lease| lease.id)
                .collect(),
            ..Orders::default()
        };
        for job in &mut jobs {
            (job.waiting, job.running) = books.current(job.id, job.waiting, job.running);
        }
        let is_active = |uuid| jobs.iter().any(|job| job.uuid == uuid && job.waiting + job.running > 0);
        orders.finished_jobs = exchange.jobs.iter().copied().filter(|&uuid| !is_active(uuid)).collect();

        // The leases that the agent does not know of were in an answer that it never got.
        let mut granted: Vec<Lease> =
            leases.into_values().filter(|lease| !held.contains(&lease.id)).collect();
        if takes_work {
            let lost = granted.len() as u32;
            let free = exchange.free_slots.min(exchange.agent.slots);
            let appetite = Appetite {
                agent: agent.id,
                containers: exchange.agent.containers.is_some(),
                now: free.saturating_sub(lost),
                ahead: exchange.ahead.min(MAX_CLAIM - free).saturating_sub(lost.saturating_sub(free)),
                next_lease,
            };
            let claimed = claim::claim(books, &mut jobs, &appetite)?;
            granted.extend(claimed.leases);
            if claimed.skipped && granted.len() < free as usize {
                // Whoever has those items locked may leave them, and nothing rings for that.
                self.database.ring_later(Topic::Agent(agent.name.clone()));
            }
            if exchange.ahead == 0 && granted.len() >= free as usize {
                orders.upcoming = claim::upcoming(books.tx, &jobs, &appetite, exchange)?;
            }
        }
        self.describe(books.tx, &granted, &jobs, exchange, &mut orders)?;
        Ok(orders)
    }
}
