//! Knowing from one `stat` that a blob is intact.
//!
//! A blob's modification time is its seal: the time of its last use, whose last digits are a checksum of that
//! time, the digest and the size. Any write breaks the seal, and so does putting the time back later, which moves
//! the change time. Until the blob has reached the disk the checksum also covers the machine's boot, so a power
//! cut breaks the seal too. A blob with a broken seal is hashed, and then sealed again or dropped.

use std::fs::File;
use std::path::Path;

use gyre_digest::Digest;

use super::blob::hash_file;
use crate::error::{Context, if_found};
use crate::stamp::{FileType, MILLISECOND, SECOND, Stamp, now, on_disk};
use crate::{Result, Store, remove, sys};

const CHECKSUM_RANGE: i64 = 10 * MILLISECOND;
/// How long the system may take to apply a seal.
const MAX_DELAY: i64 = 100 * MILLISECOND;

/// When a check also marks the blob as used.
#[derive(Clone, Copy)]
pub(crate) enum Refresh {
    Always,
    /// Often enough to tell what was least recently used.
    Lazily,
}

#[derive(Clone, Copy)]
pub(crate) struct Intact {
    pub size: u64,
    pub durable: bool,
}

fn seal_at(time: i64, digest: Digest, Intact { size, durable }: Intact) -> i64 {
    let base = time - time.rem_euclid(CHECKSUM_RANGE);
    let mut input = [0; 48];
    input[..32].copy_from_slice(&digest.0);
    input[32..40].copy_from_slice(&base.to_le_bytes());
    input[40..].copy_from_slice(&size.to_le_bytes());
    let [a, b, c, d, ..] =
        *blake3::keyed_hash(if durable { &[0; 32] } else { &sys::BOOT }, &input).as_bytes();
    let checksum = i64::from(u32::from_le_bytes([a, b, c, d])) % (CHECKSUM_RANGE / sys::TIME_STEP);
    base + checksum * sys::TIME_STEP
}

/// A failure only means that the next check will hash the blob.
pub(super) fn seal(path: &Path, digest: Digest, blob: Intact) {
    let _ = sys::set_modified(path, seal_at(now(), digest, blob));
}

fn read_seal(stamp: &Stamp, digest: Digest) -> Option<Intact> {
    let untouched = stamp.kind == FileType::File && stamp.changed.saturating_sub(stamp.modified) < MAX_DELAY;
    let states = [true, false].map(|durable| Intact { size: stamp.size, durable });
    states.into_iter().find(|blob| untouched && stamp.modified == seal_at(stamp.modified, digest, *blob))
}

impl Store {
    /// `None` if the blob is absent, or was corrupt and has now been dropped.
    pub(crate) fn check(&self, digest: Digest, refresh: Refresh) -> Result<Option<Intact>> {
        let path = self.blob_path(digest);
        let Some(stamp) = if_found(Stamp::at(&path)).doing("check", &path)? else { return Ok(None) };
        if let Some(blob) = read_seal(&stamp, digest) {
            if matches!(refresh, Refresh::Always) || now() - stamp.modified > 600 * SECOND {
                seal(&path, digest, blob);
            }
            return Ok(Some(blob));
        }
        let content = (stamp.kind == FileType::File).then(|| File::open(&path).and_then(hash_file));
        match content.map(if_found).transpose().doing("check", &path)? {
            Some(None) => Ok(None),
            Some(Some((found, size))) if found == digest => {
                let blob = Intact { size, durable: false };
                seal(&path, digest, blob);
                Ok(Some(blob))
            }
            _ => self.drop_corrupt(digest, stamp.size).map(|()| None),
        }
    }

    pub(crate) fn drop_corrupt(&self, digest: Digest, size: u64) -> Result<()> {
        let path = self.blob_path(digest);
        tracing::warn!("dropping {}, which is corrupt", path.display());
        remove::remove(&path).doing("remove the corrupt", &path)?;
        self.0.usage.add(-(on_disk(size) as i64));
        Ok(())
    }
}
