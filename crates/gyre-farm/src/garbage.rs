//! Removing old jobs, and content that no kept job needs.

use std::time::Duration;

use gyre_api::job::{Collected, Retention};
use gyre_api::{ErrorKind, Result};
use gyre_blobs::Roots;
use gyre_digest::Digest;

use crate::Farm;
use crate::db::{Durability, Tx, params};
use crate::rows::ContentKind;

/// Content arrives at a server before the job or report that needs it, and is spared for this long.
const UPLOAD_GRACE: Duration = Duration::from_secs(3600);
const TABLES_BY_JOB: [&str; 8] =
    ["items", "item_specs", "attempts", "metrics", "outcomes", "flakes", "job_content", "job_specs"];

impl Farm {
    /// [`gyre_api::FarmApi::collect_garbage`], as of `now`.
    pub fn collect(&self, retention: Retention, now: i64) -> Result<Collected> {
        if retention.keep_days.is_nan() || retention.keep_days < 0.0 {
            return Err(ErrorKind::Invalid.because("jobs are kept for zero or more days"));
        }
        let cutoff = now.saturating_sub((retention.keep_days * 86_400_000.0) as i64);
        let old: Vec<i64> = self
            .database
            .read(|tx| tx.all("SELECT id FROM jobs WHERE finished_at <= ?1", params![cutoff]))?;
        for job in &old {
            // Durable, or a power cut could bring back a job whose content is gone.
            self.database.write(Durability::Full, |tx| {
                for table in TABLES_BY_JOB {
                    tx.execute(&format!("DELETE FROM {table} WHERE job = ?1"), params![job])?;
                }
                tx.execute("DELETE FROM jobs WHERE id = ?1", params![job])
            })?;
        }
        if !old.is_empty() {
            self.forget_unused_history()?;
        }
        self.forget_old_agents(now)?;
        self.forget_expired_files(now)?;
        if let Some(vault) = &self.vault {
            let cutoff = now - UPLOAD_GRACE.as_millis() as i64;
            let bytes = vault.sweep(&self.store, &self.roots(true)?, cutoff)?;
            return Ok(Collected { jobs: old.len() as u64, bytes });
        }
        let grace = if self.own_pool.is_some() { Duration::ZERO } else { UPLOAD_GRACE };
        let removed = self.store.sweep(&self.roots(true)?, grace)?;
        Ok(Collected { jobs: old.len() as u64, bytes: removed.bytes })
    }

    /// Keeps the queue fast, and a bucket's cache within `cache_bytes`. A server calls this every few seconds.
    pub fn tidy(&self, cache_bytes: u64) -> Result<()> {
        self.trim_cache(cache_bytes).and(self.database.tidy())
    }

    fn forget_unused_history(&self) -> Result<()> {
        const UNUSED: &str =
            "SELECT id FROM suites WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE suite = id)";
        self.database.write(Durability::Relaxed, |tx| {
            for suite in tx.all::<i64>(&format!("{UNUSED} /*FOR UPDATE SKIP LOCKED*/"), params![])? {
                // Results may have come between the look and the lock.
                tx.execute(
                    &format!("DELETE FROM tests WHERE suite = ({UNUSED} AND id = ?1)"),
                    params![suite],
                )?;
                tx.execute(&format!("DELETE FROM suites WHERE id = ({UNUSED} AND id = ?1)"), params![suite])?;
            }
            tx.execute(
                "DELETE FROM estimates WHERE scope NOT IN (SELECT DISTINCT scope FROM jobs)",
                params![],
            )
        })
    }

    /// Shrinks the store to `limit_bytes`, by dropping the least recently used payloads of finished jobs.
    /// Logs, results and uploaded files stay.
    pub fn limit_payloads(&self, limit_bytes: u64) -> Result<()> {
        if self.store.over_limit(limit_bytes) {
            self.store.evict(limit_bytes, &self.roots(false)?)?;
        }
        Ok(())
    }

    fn roots(&self, with_finished_payloads: bool) -> Result<Roots> {
        self.database.read(|tx| roots(tx, with_finished_payloads))
    }
}

pub(crate) fn roots(tx: &mut Tx<'_>, with_finished_payloads: bool) -> Result<Roots> {
    let rows: Vec<(Digest, String)> = tx.all(
        "SELECT DISTINCT digest, kind FROM job_content JOIN jobs ON id = job WHERE ?1 = 1 OR kind <> ?2 OR verdict IS NULL",
        params![with_finished_payloads, ContentKind::Payload.as_str()],
    )?;
    let mut roots = Roots { blobs: crate::staging::blobs(tx)?, ..Roots::default() };
    for (digest, kind) in rows {
        if kind == ContentKind::Blob.as_str() { &mut roots.blobs } else { &mut roots.trees }.push(digest);
    }
    Ok(roots)
}
