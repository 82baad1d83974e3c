//! Taking jobs in, repeating their failures, and cancelling them.

use std::collections::{BTreeSet, HashSet};

use gyre_api::job::{JobStatus, MAX_ITEMS_PER_PART, Submission};
use gyre_api::{ErrorKind, Result};
use gyre_core::job::{BUILD_ID_PROPERTY, Content, WorkItem};
use gyre_core::order::Rank;
use gyre_digest::Digest;
use uuid::Uuid;

use crate::bell::{EVERYONE, Topic};
use crate::books::Books;
use crate::db::{Durability, Json, Tx, params};
use crate::rows::{self, ContentKind, ItemKey, Ticket};
use crate::{Farm, history, queues};

impl Farm {
    pub(crate) fn take_part(&self, part: &Submission, retry_of: Option<Uuid>) -> Result<JobStatus> {
        check(part)?;
        let trees: BTreeSet<Digest> =
            part.setup.payloads_with(&part.items).filter_map(Content::tree).collect();
        // A local sender has only just stored them, and is the only one who will read them.
        if self.own_pool.is_none() || retry_of.is_some() {
            for &tree in &trees {
                if !self.store.is_complete(tree)? {
                    return Err(ErrorKind::Invalid
                        .because(match retry_of {
                        Some(job) => format!("the payloads of job {job} were dropped to keep within GYRE_CACHE_LIMIT: run its spec again"),
                        None => format!("the farm does not have all of the payload {tree}"),
                    }));
                }
            }
            self.store.sync()?;
        }
        self.transact(Durability::Full, |books| {
            let sql =
                "SELECT id, total, received, cancel_reason, queue FROM jobs WHERE uuid = ?1 /*FOR UPDATE*/";
            let conflict = |what: &str| Err(ErrorKind::Conflict.because(format!("job {} {what}", part.id)));
            let job = match books
                .tx
                .optional::<(i64, u32, u32, Option<String>, gyre_core::queue::Queue)>(sql, params![part.id])?
            {
                None if part.offset == 0 => self.create_job(books, part, retry_of)?,
                Some((.., queue)) if queue != part.queue => return conflict("was sent to another queue"),
                Some((_, total, received, ..)) if total == part.total && part.offset < received => {
                    return Ok(());
                }
                Some((_, _, _, Some(_), _)) => return conflict("was cancelled"),
                Some((id, total, received, ..)) if total == part.total && part.offset == received => id,
                _ => return conflict("has other items, or lacks the part before this one"),
            };
            trees.iter().try_for_each(|&tree| ContentKind::Payload.keep(books.tx, job, tree))?;
            add_items(books, job, part)
        })?;
        self.job_status(part.id)
    }

    fn create_job(&self, books: &mut Books<'_>, part: &Submission, retry_of: Option<Uuid>) -> Result<i64> {
        let Submission { id, queue, labels, setup, total, .. } = part;
        let pool = match &self.own_pool {
            Some(own) => own.name().to_owned(),
            None => queues::require(books.tx, queue)?,
        };
        let scope = history::scope(books.tx, &labels.project, &queue.history_key())?;
        let wait_timeout = gyre_api::seconds(setup.policy.wait_timeout_seconds).as_millis() as i64;
        // This machine is a local job's only agent, so it must take the items and say what it lacks.
        let containers = queue.image().is_some() && self.own_pool.is_none();
        let job = books.tx.one(
            "INSERT INTO jobs (uuid, pool, queue, containers, scope, project, source, build, priority, wait_timeout,
                               retry_of, created_at, total, waiting, build_id)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?13, ?14) RETURNING id",
            params![
                id, pool, queue, containers, scope, labels.project, labels.source, labels.build, setup.policy.priority,
                wait_timeout, retry_of, books.now, total, labels.properties.get(BUILD_ID_PROPERTY).cloned()
            ],
        )?;
        books.tx.execute(
            "INSERT INTO job_specs (job, labels, policy, setup) VALUES (?1, ?2, ?3, ?4)",
            params![job, Json(labels), Json(setup.policy), Json(setup)],
        )?;
        Ok(job)
    }

    pub(crate) fn retry_failures(&self, job: Uuid, new: Uuid) -> Result<JobStatus> {
        let JobStatus { queue, labels, verdict, counts, .. } = self.job_status(job)?;
        let total = (counts.total - counts.passed) as u32;
        if verdict.is_none() || total == 0 {
            let state = if verdict.is_none() { "is not finished" } else { "has no item that did not pass" };
            return Err(ErrorKind::Conflict.because(format!("job {job} {state}")));
        }
        let (id, setup) = self.database.read(|tx| {
            let id = rows::job_id(tx, job)?;
            Ok((id, rows::setup(tx, id)?))
        })?;
        let mut part = Submission { id: new, queue, labels, setup, total, offset: 0, items: Vec::new() };
        let mut from = 0;
        loop {
            let items: Vec<(u32, Json<WorkItem>)> = self.database.read(|tx| {
                tx.all(
                    "SELECT ordinal, spec FROM items JOIN item_specs USING (job, ordinal)
                     WHERE job = ?1 AND ordinal >= ?2 AND verdict <> 'passed' ORDER BY ordinal LIMIT ?3",
                    params![id, from, MAX_ITEMS_PER_PART as u64],
                )
            })?;
            from = items.last().map_or(from, |(ordinal, _)| ordinal + 1);
            part.items = items.into_iter().map(|(_, Json(item))| item).collect();
            let status = self.take_part(&part, Some(job))?;
            part.offset += part.items.len() as u32;
            if part.offset == total {
                return Ok(status);
            }
        }
    }
}

fn check(part: &Submission) -> Result<()> {
    let count = part.items.len();
    if count == 0 || count > MAX_ITEMS_PER_PART || part.offset as usize + count > part.total as usize {
        let message =
            format!("a part has 1 to {MAX_ITEMS_PER_PART} items, and the parts add up to the job's total");
        return Err(ErrorKind::Invalid.because(message));
    }
    gyre_core::check::job(part.total as usize, &part.labels, &part.setup, &part.items)
        .map_err(|problem| ErrorKind::Invalid.because(problem))
}

fn add_items(books: &mut Books<'_>, job: i64, part: &Submission) -> Result<()> {
    let (scope, pool, containers): (i64, String, bool) =
        books.tx.one("SELECT scope, pool, containers FROM jobs WHERE id = ?1", params![job])?;
    let names: Vec<&str> = part.items.iter().map(|item| item.name.as_str()).collect();
    if let Some(name) = repeated_name(books.tx, job, &names, part.offset > 0)? {
        return Err(ErrorKind::Invalid.because(format!("two work items are named {name:?}")));
    }
    let estimates = history::estimates(books.tx, scope, &names)?;
    for (ordinal, item) in (part.offset..).zip(&part.items) {
        let estimate = estimates.get(&item.name).copied();
        books.tx.execute(
            "INSERT INTO items (job, ordinal, name) VALUES (?1, ?2, ?3)",
            params![job, ordinal, item.name],
        )?;
        books.tx.execute(
            "INSERT INTO item_specs (job, ordinal, spec) VALUES (?1, ?2, ?3)",
            params![job, ordinal, Json(item)],
        )?;
        let rank = Rank::longest_first(estimate);
        Ticket { item: ItemKey { job, ordinal }, rank, since: books.now, estimate, baggage: None }
            .enqueue(books.tx)?;
    }
    let received = part.offset + part.items.len() as u32;
    books.tx.execute(
        "UPDATE jobs SET received = ?2, timed_items = timed_items + ?3, timed_seconds = timed_seconds + ?4 WHERE id = ?1",
        params![job, received, estimates.len() as u64, estimates.values().fold(0.0, |sum, seconds| sum + seconds)],
    )?;
    if received == part.total {
        // A few more than there are items, in case some of the woken agents have stopped taking work.
        books.rings.push((Topic::Work(pool), if containers { EVERYONE } else { received as usize + 2 }));
    }
    Ok(())
}

fn repeated_name(
    tx: &mut Tx<'_>,
    job: i64,
    names: &[&str],
    has_earlier_parts: bool,
) -> Result<Option<String>> {
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|&&name| !seen.insert(name)) {
        return Ok(Some((*name).to_owned()));
    }
    let earlier = if has_earlier_parts { names } else { &[] };
    Ok(tx.all_among("SELECT name FROM items WHERE job = ?1 AND name IN", job, earlier)?.pop())
}

/// Cancels what waits, and tells the agents that hold the rest to stop.
pub(crate) fn cancel(books: &mut Books<'_>, job: i64, reason: &str) -> Result<()> {
    // Parts that were never sent are dropped from the count.
    let cancelled = books.tx.optional::<i64>(
        "UPDATE jobs SET cancel_reason = ?2, waiting = waiting - (total - received), total = received
         WHERE id = ?1 AND verdict IS NULL AND cancel_reason IS NULL RETURNING id",
        params![job, reason],
    )?;
    if cancelled.is_some() {
        books.touch(job);
        let sql = "SELECT DISTINCT name FROM leases JOIN agents ON agents.id = agent WHERE job = ?1";
        let holders: Vec<String> = books.tx.all(sql, params![job])?;
        books.rings.extend(holders.into_iter().map(|name| (Topic::Agent(name), EVERYONE)));
    }
    Ok(())
}
