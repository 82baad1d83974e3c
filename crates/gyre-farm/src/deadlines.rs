//! What happens when time passes: leases end, and items give up waiting.

use gyre_api::Result;
use gyre_core::verdict::{Judgement, Verdict};
use uuid::Uuid;

use crate::agents::Agent;
use crate::db::{Durability, params};
use crate::{Farm, queues, submit};

/// An agent that has been offline for this long is forgotten, unless it is benched or drained.
const FORGET_AGENTS_MILLIS: i64 = 7 * 24 * 3600 * 1000;

impl Farm {
    /// Gives every agent a full lease from `now`. A server calls this when it starts or has been out of touch
    /// with its database, since that silence was not the agents' fault.
    pub fn renew_leases(&self, now: i64) -> Result<()> {
        let until = now + self.lease.as_millis() as i64;
        // An agent whose row is locked is being heard.
        let sql = "UPDATE agents SET expires_at = ?1
                   WHERE id IN (SELECT id FROM agents WHERE online = 1 AND expires_at < ?1 /*FOR UPDATE SKIP LOCKED*/)";
        self.database.write(Durability::Relaxed, |tx| tx.execute(sql, params![until]))
    }

    /// Acts on every deadline that has passed at `now`. A server calls this several times a lease.
    pub fn enforce_deadlines(&self, now: i64) -> Result<()> {
        self.cancel_orphans()?;
        const SILENT: &str =
            "SELECT id FROM agents WHERE online = 1 AND expires_at < ?1 AND pool NOT LIKE '@%'";
        for id in self.database.read(|tx| tx.all::<i64>(SILENT, params![now]))? {
            self.transact(Durability::Relaxed, |books| {
                let Some(mut agent) = Agent::with_id(books.tx, id)? else { return Ok(()) };
                if books.tx.optional::<i64>(&format!("{SILENT} AND id = ?2"), params![now, id])?.is_some() {
                    tracing::warn!(agent = agent.name, "lease expired");
                    self.take_offline(books, &mut agent, "fell silent, and its lease ended")?;
                }
                Ok(())
            })?;
        }
        self.finish_cancelling()?;
        self.end_stalled_trials(now)?;
        self.expire_waiting(now)
    }

    /// Cancels the items that were locked when their job was cancelled, by a claim that then left them.
    fn finish_cancelling(&self) -> Result<()> {
        let sql = "SELECT id FROM jobs WHERE verdict IS NULL AND cancel_reason IS NOT NULL AND waiting > 0";
        for job in self.database.read(|tx| tx.all(sql, params![]))? {
            self.transact(Durability::Full, |books| {
                if books
                    .tx
                    .optional::<i64>(&format!("{sql} AND id = ?1 /*FOR UPDATE*/"), params![job])?
                    .is_some()
                {
                    books.touch(job);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn expire_waiting(&self, now: i64) -> Result<()> {
        // An item that came back to the queue has its time to wait afresh.
        const STARVED: &str = "SELECT id, uuid, total - received, wait_timeout FROM jobs
             WHERE verdict IS NULL AND waiting > 0 AND running = 0 AND pool NOT LIKE '@%'
               AND created_at + wait_timeout < ?1 AND served_at + wait_timeout < ?1
               AND NOT EXISTS (SELECT 1 FROM waiting WHERE job = id AND since + wait_timeout >= ?1)";
        if self.database.read(|tx| tx.all::<i64>(STARVED, params![now]))?.is_empty() {
            return Ok(());
        }
        self.transact(Durability::Full, |books| {
            for (job, uuid, unsent, timeout) in books.tx.all::<(i64, Uuid, u64, i64)>(
                &format!("{STARVED} ORDER BY id /*FOR UPDATE*/"),
                params![now],
            )? {
                if unsent > 0 {
                    submit::cancel(books, job, "the rest of the job was never sent")?;
                    continue;
                }
                let why = queues::waiting(books.tx, uuid)?.map(|waiting| waiting.reason).unwrap_or_default();
                let reason = format!("no agent took it in {} s: {why}", timeout / 1000);
                books.settle_waiting(job, Judgement::without_result(Verdict::Error, reason))?;
            }
            Ok(())
        })
    }

    pub(crate) fn forget_old_agents(&self, now: i64) -> Result<()> {
        let sql = "DELETE FROM agents WHERE online = 0 AND seen_at < ?1 AND benched IS NULL AND drained = 0";
        self.database.write(Durability::Relaxed, |tx| tx.execute(sql, params![now - FORGET_AGENTS_MILLIS]))
    }
}
