//! The store's folder and the handle to it.
//!
//! | Folder | Holds |
//! |---|---|
//! | `blobs` | Content, as `ab/cdef…`. All else can be lost without harm |
//! | `live` | For each handle, its unfinished files and what it has pinned |
//! | `notes` | What sources looked like when they were last read |
//! | `partial` | Large blobs whose transfer was cut |
//! | `kept` | Laid-out trees that wait to be used again |

mod blob;
mod durable;
mod housekeeping;
mod lock;
pub(crate) mod notes;
mod origin;
mod seal;
mod session;
mod trees;
mod usage;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use gyre_digest::Digest;

pub(crate) use blob::{Incoming, Purpose, copy_hashed, hash_file};
pub use housekeeping::{Removed, Roots};
pub(crate) use lock::{FileLock, Guard};
pub use origin::Origin;
pub use session::Pin;

use crate::error::Context;
use crate::{Error, Result, sys};

#[derive(Clone, Debug)]
pub struct Options {
    /// A folder that snapshots skip, besides the store's own.
    pub exclude: Option<PathBuf>,
    /// Snapshots of files and folders only hash, and [`Store::push`] reads the originals. Such trees cannot be
    /// laid out here.
    pub sender: bool,
    /// Whether checkouts may be overlay mounts. By default they may, unless `GYRE_OVERLAY` is `off`.
    pub overlay: bool,
}

impl Default for Options {
    fn default() -> Self {
        let off = std::env::var_os("GYRE_OVERLAY").is_some_and(|value| value.eq_ignore_ascii_case("off"));
        Self { exclude: None, sender: false, overlay: !off }
    }
}

/// A handle to a store. Clones are the same handle.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    root: PathBuf,
    pub options: Options,
    #[cfg(target_os = "linux")]
    pub overlay_failed: std::sync::atomic::AtomicBool,
    /// Where a sender saw the content that it did not copy.
    pub originals: Mutex<HashMap<Digest, (PathBuf, u64)>>,
    /// The tree whose files were checked last, and when.
    pub last_snapshot: Mutex<Option<(Digest, Instant)>>,
    /// By the first byte of a tree's digest, so that slots that need the same tree fetch it once.
    pub pulling: [Mutex<()>; 256],
    origin: OnceLock<Arc<dyn Origin>>,
    session: Mutex<Option<session::Session>>,
    trees: Mutex<trees::Cache>,
    unsynced: durable::Unsynced,
    usage: usage::Usage,
}

impl Store {
    /// Opens the store in `dir`, creating it if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// See [`Options::sender`].
    pub fn open_sender(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options { sender: true, ..Options::default() })
    }

    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let root = std::path::absolute(&dir).doing("open", dir.as_ref())?;
        if !root.join("blobs").is_dir() {
            create_folders(&root)?;
        }
        Ok(Self(Arc::new(Shared {
            usage: usage::Usage::new(root.join("usage")),
            root,
            options,
            #[cfg(target_os = "linux")]
            overlay_failed: false.into(),
            originals: Mutex::default(),
            last_snapshot: Mutex::default(),
            pulling: [const { Mutex::new(()) }; 256],
            origin: OnceLock::new(),
            session: Mutex::default(),
            trees: Mutex::default(),
            unsynced: durable::Unsynced::default(),
        })))
    }

    /// Runs `work` again if it failed because someone deleted the store's folders, as people do with caches.
    pub(crate) fn with_folders<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => {
                create_folders(self.path())?;
                self.revive_session()?;
                work()
            }
            other => other,
        }
    }

    pub fn path(&self) -> &Path {
        &self.0.root
    }

    /// The room left on the store's disk.
    pub fn free_bytes(&self) -> Result<u64> {
        self.with_folders(|| sys::free_bytes(self.path()).doing("measure the free space of", self.path()))
    }

    /// Where the blob is or would be.
    pub fn blob_path(&self, digest: Digest) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.path().as_os_str().len() + 80);
        let name = blake3::Hash::from(digest.0).to_hex();
        path.push(self.path());
        path.extend(["blobs", &name[..2], &name[2..]]);
        path
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Store").field(&self.0.root).finish()
    }
}

fn create_folders(root: &Path) -> Result<()> {
    // Tests that run as another user must reach `kept`, and nothing else.
    fs::create_dir_all(root.join("kept")).doing("create", root)?;
    let private = ["live", "notes", "partial", "blobs"].map(|name| root.join(name));
    private.iter().try_for_each(|dir| sys::create_private_dir(dir).doing("create", dir))
}

/// The paths in one of the store's folders, which someone may have deleted.
pub(crate) fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    let listing = crate::error::if_found(fs::read_dir(dir)).doing("list", dir)?;
    listing.into_iter().flatten().map(|child| Ok(child.doing("list", dir)?.path())).collect()
}
