//! Telling from `stat` alone that a file has not changed.

use std::fs;
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileType {
    File,
    Dir,
    Symlink,
    Other,
}

impl From<fs::FileType> for FileType {
    fn from(kind: fs::FileType) -> Self {
        match kind {
            _ if kind.is_symlink() => Self::Symlink,
            _ if kind.is_dir() => Self::Dir,
            _ if kind.is_file() => Self::File,
            _ => Self::Other,
        }
    }
}

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub kind: FileType,
    /// Device and inode.
    pub identity: (u64, u64),
    pub owner: (u32, u32),
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    pub modified: i64,
    /// Moves with every change, and no program can set it back.
    pub changed: i64,
}

impl Stamp {
    /// Does not follow a link.
    pub fn at(path: &Path) -> io::Result<Self> {
        fs::symlink_metadata(path).map(Self::from)
    }

    /// Whether any change after `time` must alter this stamp. File systems read a clock that ticks slowly, and
    /// a second write within one tick leaves no trace.
    pub fn settled_by(&self, time: i64) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 } + 20 * MILLISECOND;
        self.changed.saturating_add(tick) < time
    }

    pub fn is_same_dir(&self, other: &Self) -> bool {
        self.kind == FileType::Dir
            && (self.kind, self.identity, self.owner) == (other.kind, other.identity, other.owner)
    }
}

pub(crate) fn now() -> i64 {
    nanos(SystemTime::now())
}

pub(crate) fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// What `size` bytes take of a disk.
pub(crate) fn on_disk(size: u64) -> u64 {
    size.div_ceil(4096).max(1).saturating_mul(4096)
}
