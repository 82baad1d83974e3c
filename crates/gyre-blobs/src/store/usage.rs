//! A running count of the store's size, so that checking its limit costs no scan.
//!
//! A killed process loses a few megabytes of the count. Each eviction measures the truth and resets it.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::FileLock;
use crate::error::Context;
use crate::{Result, Store};

const MAX_UNSAVED: i64 = 8 << 20;

pub(super) struct Usage {
    path: PathBuf,
    unsaved: AtomicI64,
}

impl Usage {
    pub fn new(path: PathBuf) -> Self {
        Self { path, unsaved: AtomicI64::new(0) }
    }

    pub fn add(&self, bytes: i64) {
        if (self.unsaved.fetch_add(bytes, Relaxed) + bytes).abs() > MAX_UNSAVED {
            let _ = self.total();
        }
    }

    pub fn total(&self) -> Result<u64> {
        let mut file = FileLock::exclusive(&self.path)?;
        let mut saved = [0; 8];
        let saved = file.0.read_exact(&mut saved).map_or(0, |()| u64::from_le_bytes(saved));
        let total = saved.saturating_add_signed(self.unsaved.swap(0, Relaxed));
        if total != saved {
            file.0
                .rewind()
                .and_then(|()| file.0.write_all(&total.to_le_bytes()))
                .doing("write", &self.path)?;
        }
        Ok(total)
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        if *self.unsaved.get_mut() != 0 {
            let _ = self.total();
        }
    }
}

impl Store {
    /// Whether [`Self::evict`] has work to do. Reads one small file.
    pub fn over_limit(&self, limit_bytes: u64) -> bool {
        // The count is most likely unwritable because the disk is full.
        self.used_bytes().map_or(true, |used| used > limit_bytes)
    }

    /// About how much of the disk the content and the kept copies take.
    pub fn used_bytes(&self) -> Result<u64> {
        self.0.usage.total()
    }

    pub(crate) fn count_usage(&self, bytes: i64) {
        self.0.usage.add(bytes);
    }
}
