//! Removing from the bucket what no job needs. Any number of servers may do so at once.

use std::collections::HashSet;

use gyre_api::{ErrorKind, Result};
use gyre_blobs::{Roots, Store};
use gyre_digest::Digest;

use super::{LONGEST_UPLOAD_MILLIS, Vault};
use crate::db::{Durability, params};

const PAGE: u32 = 1000;

impl Vault {
    /// Removes what is not among `roots` and was last used before `cutoff`, and returns the bytes freed.
    ///
    /// `roots` must have been read after `cutoff` was chosen. A job or report that came too late to be among them
    /// has then used its blobs since.
    pub(crate) fn sweep(&self, cache: &Store, roots: &Roots, cutoff: i64) -> Result<u64> {
        let needed = cache.expand(roots)?.into_iter().collect();
        // Or the listings may only have seemed to be gone.
        if self.bucket.get(&self.mark)?.is_none() {
            return Err(ErrorKind::Unavailable.because(format!("{:?} has lost {}", self.bucket, self.mark)));
        }
        self.forget_blobs(&needed, cutoff)?;
        self.delete_empty_packs(cutoff - 2 * LONGEST_UPLOAD_MILLIS)
    }

    fn forget_blobs(&self, needed: &HashSet<Digest>, cutoff: i64) -> Result<()> {
        let mut after = Digest([0; 32]);
        loop {
            let sql = "SELECT digest FROM blobs WHERE digest > ?1 AND used_at < ?2 ORDER BY digest LIMIT ?3";
            let mut page: Vec<Digest> = self.database.read(|tx| tx.all(sql, params![after, cutoff, PAGE]))?;
            let Some(&last) = page.last() else { return Ok(()) };
            after = last;
            page.retain(|digest| !needed.contains(digest));
            if !page.is_empty() {
                // Durable, or a crash could bring back the row of a blob whose pack is gone.
                self.database.write(Durability::Full, |tx| {
                    tx.all_among::<i64>("DELETE FROM blobs WHERE used_at < ?1 AND digest IN", cutoff, &page)
                })?;
            }
        }
    }

    /// A pack gets all its blobs when it gets its size, so one that has a size and no blobs stays empty.
    fn delete_empty_packs(&self, abandoned_before: i64) -> Result<u64> {
        let sql = "SELECT id, name, coalesce(bytes, 0) FROM packs WHERE id > ?1 AND (bytes IS NOT NULL OR begun_at < ?2)
                   AND NOT EXISTS (SELECT 1 FROM blobs WHERE pack = id) ORDER BY id LIMIT ?3";
        let (mut after, mut freed) = (0, 0);
        loop {
            let page: Vec<(i64, String, u64)> =
                self.database.read(|tx| tx.all(sql, params![after, abandoned_before, PAGE]))?;
            let Some(&(last, ..)) = page.last() else { return Ok(freed) };
            after = last;
            self.bucket.delete(&page.iter().map(|(_, name, _)| name.clone()).collect::<Vec<_>>())?;
            self.database.write(Durability::Relaxed, |tx| {
                page.iter()
                    .try_for_each(|(id, ..)| tx.execute("DELETE FROM packs WHERE id = ?1", params![id]))
            })?;
            freed += page.iter().map(|(.., bytes)| bytes).sum::<u64>();
        }
    }
}
