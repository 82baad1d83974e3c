//! Making content survive a power cut, many blobs at a time.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Mutex;

use gyre_digest::Digest;

use super::seal::{Intact, Refresh, seal};
use crate::error::{Context, if_found};
use crate::parallel::{lock, try_map};
use crate::{Result, Store, sys};

/// Bounds the memory of a handle that never syncs.
const MAX_WAITING: usize = 200_000;

#[derive(Default)]
pub(super) struct Unsynced {
    waiting: Mutex<HashSet<Digest>>,
    /// The folders of `blobs` whose own names are durable. Held throughout a sync, since a caller whose blobs
    /// another thread took must wait for that thread.
    durable_shards: Mutex<HashSet<u8>>,
}

impl Store {
    /// Makes durable what this handle has put, taken, read from packs or reported as present.
    ///
    /// Snapshots and pulls are left to the system. After a restart they are hashed before they are used.
    pub fn sync(&self) -> Result<()> {
        let unsynced = &self.0.unsynced;
        let mut shards = lock(&unsynced.durable_shards);
        let blobs: Vec<Digest> = std::mem::take(&mut *lock(&unsynced.waiting)).into_iter().collect();
        self.sync_blobs(&blobs, &mut shards).inspect_err(|_| lock(&unsynced.waiting).extend(&blobs))
    }

    pub(super) fn sync_later(&self, digest: Digest) -> Result<()> {
        let mut waiting = lock(&self.0.unsynced.waiting);
        waiting.insert(digest);
        let full = waiting.len() >= MAX_WAITING;
        drop(waiting);
        if full { self.sync() } else { Ok(()) }
    }

    fn sync_blobs(&self, blobs: &[Digest], durable_shards: &mut HashSet<u8>) -> Result<()> {
        if let Some(origin) = self.origin() {
            return self.secure(origin, blobs).map(drop);
        }
        // Disks serve flushes that wait together as one.
        let threads = |count: usize| count.div_ceil(4).min(16);
        try_map(blobs, threads(blobs.len()), |digest| {
            let path = self.blob_path(*digest);
            if_found(sys::sync_file(&path)).doing("sync", &path).inspect_err(|_| {
                // The system may have discarded the data, and would not report that again.
                let _ = sys::remove_file(&path);
            })
        })?;
        let shards: BTreeSet<u8> = blobs.iter().map(|digest| digest.0[0]).collect();
        let top = self.path().join("blobs");
        let mut dirs: Vec<_> = shards.iter().map(|shard| top.join(format!("{shard:02x}"))).collect();
        if shards.iter().any(|shard| !durable_shards.contains(shard)) {
            let levels = if durable_shards.is_empty() { 2 } else { 1 };
            dirs.extend(top.ancestors().take(levels).map(Path::to_owned));
        }
        try_map(&dirs, threads(dirs.len()), |dir| if_found(sys::sync_dir(dir)).doing("sync", dir))?;
        durable_shards.extend(shards);
        for &digest in blobs {
            if let Some(blob) = self.check(digest, Refresh::Lazily)? {
                seal(&self.blob_path(digest), digest, Intact { durable: true, ..blob });
            }
        }
        Ok(())
    }
}
