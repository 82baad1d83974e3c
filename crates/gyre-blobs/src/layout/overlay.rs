//! Checkouts that copy nothing, on Linux 6.5 and later.
//!
//! The lower layer holds an empty stand-in for each file, with its own inode, mode and owner, whose attributes send
//! the kernel to the blob for its data. Hard links to blobs would make equal files look like one file.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gyre_digest::Digest;
use rustix::fs::{XattrFlags, fsetxattr, setxattr};
use rustix::mount::MountFlags;

use super::folder::Folder;
use super::mirror::Mirror;
use super::{LayOut, Slot};
use crate::error::Context;
use crate::parallel::lock;
use crate::remove::remove;
use crate::store::{children, hash_file};
use crate::{Error, Result, Store, Tree, sys};

/// A smaller tree is copied sooner than it is mounted and unmounted.
const MIN_BYTES: u64 = 8 << 20;
const JUST_CHECKED: Duration = Duration::from_millis(100);
const POOL: char = 'o';

#[derive(Debug)]
pub(super) struct Overlay {
    slot: Slot,
}

impl Overlay {
    /// `None` if the tree should be copied instead.
    pub fn try_mount(store: &Store, digest: Digest, affinity: &str, how: LayOut) -> Result<Option<Self>> {
        if !rustix::process::geteuid().is_root() {
            return Ok(None);
        }
        unmount_abandoned(store)?;
        let tree = store.tree(digest)?;
        if !store.0.options.overlay || store.0.overlay_failed.load(Relaxed) || tree.size() < MIN_BYTES {
            return Ok(None);
        }
        let last_snapshot = *lock(&store.0.last_snapshot);
        if !last_snapshot.is_some_and(|(last, time)| last == digest && time.elapsed() < JUST_CHECKED) {
            store.require(digest)?;
        }
        let overlay = Self { slot: Slot::acquire(store, POOL, affinity)? };
        match overlay.mount(store, &tree, how) {
            Ok(()) => Ok(Some(overlay)),
            Err(error) if error.is_disk_full() => Err(error),
            Err(error) => {
                tracing::debug!("copying payloads, since overlays do not work here: {error}");
                store.0.overlay_failed.store(true, Relaxed);
                Ok(None)
            }
        }
    }

    pub fn path(&self) -> PathBuf {
        self.slot.content()
    }

    fn mount(&self, store: &Store, tree: &Tree, how: LayOut) -> Result<()> {
        let [lower, upper, work] = ["lower", "upper", "work"].map(|name| self.slot.dir.join(name));
        let target = self.path();
        // Root in a container or a user namespace fails here, before any work is done.
        let privileged = setxattr(&self.slot.dir, "trusted.gyre", b"", XattrFlags::empty());
        privileged.map_err(io::Error::from).doing("mark", &self.slot.dir)?;
        discard(&self.slot).doing("clear", &self.slot.dir)?;
        Folder::new(&upper)?.clear(how.access)?;
        for dir in [&work, &target] {
            fs::create_dir(dir).doing("create", dir)?;
        }
        let mut stand_ins = Mirror::load(&lower, &self.slot.note())?;
        let before = stand_ins.records.len() as i64;
        stand_ins.repair(store, tree, how, redirect)?;
        stand_ins.save(&self.slot.note());
        store.count_usage((stand_ins.records.len() as i64 - before) * 4096);

        let mut options = Vec::new();
        for (key, dir) in [
            ("lowerdir=", &lower),
            ("::", &store.path().join("blobs")),
            (",upperdir=", &upper),
            (",workdir=", &work),
        ] {
            options.extend(key.bytes().chain(escape(dir.as_os_str())));
        }
        // Without `volatile`, unmounting would flush the whole disk.
        options.extend(b",metacopy=on,redirect_dir=on,index=off,volatile");
        let mounted = CString::new(options).map_err(io::Error::other).and_then(|options| {
            Ok(rustix::mount::mount("gyre", &target, "overlay", MountFlags::empty(), &*options)?)
        });
        mounted.doing("mount", &target)?;

        // A kernel that ignored the attributes would serve zeros.
        let sample = tree.files().filter(|(_, _, size)| *size > 0).min_by_key(|(_, _, size)| *size);
        let Some((name, digest, _)) = sample else { return Ok(()) };
        let path = target.join(name);
        if File::open(&path).and_then(hash_file).doing("read", &path)?.0 != digest {
            return Err(Error::io("read", &path)(io::ErrorKind::InvalidData.into()));
        }
        Ok(())
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        if let Err(error) = discard(&self.slot) {
            tracing::warn!("cannot clear {}: {error}", self.slot.dir.display());
        }
    }
}

fn redirect(_: &Store, file: &mut File, path: &Path, digest: Digest, size: u64) -> Result<()> {
    if size == 0 {
        return Ok(());
    }
    let name = digest.to_string();
    let blob = format!("/{}/{}", &name[..2], &name[2..]);
    file.set_len(size).doing("size", path)?;
    [("trusted.overlay.metacopy", ""), ("trusted.overlay.redirect", &blob)].iter().try_for_each(
        |(name, value)| {
            fsetxattr(&*file, *name, value.as_bytes(), XattrFlags::empty())
                .map_err(io::Error::from)
                .doing("mark", path)
        },
    )
}

fn escape(path: &OsStr) -> impl Iterator<Item = u8> {
    path.as_bytes().iter().flat_map(|byte| br"\,:".contains(byte).then_some(b'\\').into_iter().chain([*byte]))
}

/// Unmounts, and deletes what was written.
fn discard(slot: &Slot) -> io::Result<()> {
    let _ = sys::unmount(&slot.content());
    [slot.content(), slot.dir.join("upper"), slot.dir.join("work")].iter().try_for_each(|dir| remove(dir))
}

/// Cleans up after processes that were killed.
fn unmount_abandoned(store: &Store) -> Result<()> {
    let _guard = store.guard()?;
    for dir in children(&store.path().join("kept"))? {
        if dir.file_name().is_some_and(|name| name.as_bytes().starts_with(&[POOL as u8]))
            && dir.join("upper").exists()
            && let Some(slot) = Slot::try_lock(&dir)?
        {
            drop(Overlay { slot });
        }
    }
    Ok(())
}
