//! Removing what nobody needs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_digest::Digest;

use super::{FileLock, children};
use crate::error::{Context, if_found};
use crate::layout::Slot;
use crate::stamp::{FileType, SECOND, Stamp, now, on_disk};
use crate::{Result, Store, remove};

const NOTE_LIFE: i64 = 30 * 24 * 3600 * SECOND;
/// How many removals keep other users of the store waiting at a time.
const BATCH: usize = 1024;

/// Content that must stay. A tree stands for its files too.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    pub trees: Vec<Digest>,
    pub blobs: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub bytes: u64,
    /// The size of the store afterwards.
    pub remaining_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Thing {
    KeptCopy,
    Partial,
    Blob(Digest),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    used: i64,
    thing: Thing,
    bytes: u64,
}

#[derive(Default)]
struct Needed {
    blobs: HashSet<Digest>,
    expanded: HashSet<Digest>,
}

impl Needed {
    fn add(&mut self, store: &Store, roots: &Roots) -> Result<()> {
        self.blobs.extend(roots.blobs.iter().chain(&roots.trees));
        for &digest in &roots.trees {
            if !self.expanded.contains(&digest)
                && let Some(tree) = store.tree_if_present(digest)?
            {
                self.blobs.extend(tree.files().map(|(_, digest, _)| digest));
                self.expanded.insert(digest);
            }
        }
        Ok(())
    }
}

impl Store {
    /// Every blob that `roots` stand for, once, with each tree's files together.
    pub fn expand(&self, roots: &Roots) -> Result<Vec<Digest>> {
        let (mut seen, mut all) = (HashSet::new(), Vec::new());
        for trees in roots.trees.chunks(BATCH) {
            self.bring(trees)?;
            for &digest in trees {
                let tree = self.tree_if_present(digest)?;
                let files = tree.iter().flat_map(|tree| tree.files().map(|(_, digest, _)| digest));
                all.extend(files.chain([digest]).filter(|digest| seen.insert(*digest)));
            }
        }
        all.extend(roots.blobs.iter().filter(|digest| seen.insert(**digest)));
        Ok(all)
    }

    /// Removes kept copies and content, least recently used first, until the store fits in `limit_bytes`. Spares
    /// `keep`, and whatever a live process has checked out, pinned or just stored.
    pub fn evict(&self, limit_bytes: u64, keep: &Roots) -> Result<Removed> {
        self.collect(keep, |_, remaining| remaining > limit_bytes)
    }

    /// Removes all that [`Self::evict`] could and that has not been used for `grace`.
    pub fn sweep(&self, keep: &Roots, grace: Duration) -> Result<Removed> {
        let cutoff = now().saturating_sub(grace.as_nanos().try_into().unwrap_or(i64::MAX));
        // A seal may be a moment ahead of the clock.
        self.collect(keep, |candidate, _| grace.is_zero() || candidate.used < cutoff)
    }

    fn collect(&self, keep: &Roots, due: impl Fn(&Candidate, u64) -> bool) -> Result<Removed> {
        let _only_collector =
            self.with_folders(|| FileLock::exclusive(&self.path().join("collector.lock")))?;
        self.remove_old_notes()?;
        let mut needed = Needed::default();
        needed.add(self, keep)?;
        needed.add(self, &self.claimed()?)?;
        // With a full disk the count may be unwritable, and that is when this must work.
        let counted = self.used_bytes().unwrap_or(0);
        let mut candidates = self.candidates()?;
        let total: u64 = candidates.iter().map(|(candidate, _)| candidate.bytes).sum();
        candidates
            .retain(|(it, _)| !matches!(it.thing, Thing::Blob(digest) if needed.blobs.contains(&digest)));
        candidates.sort_unstable();

        let mut remaining = total;
        for batch in candidates.chunks(BATCH) {
            if !due(&batch[0].0, remaining) {
                break;
            }
            let mut slots = Vec::new();
            let exclusive = self.exclude_guards()?;
            needed.add(self, &self.claimed()?)?;
            for (candidate, path) in batch {
                if !due(candidate, remaining) {
                    break;
                }
                let removed = match (candidate.thing, path) {
                    (Thing::Blob(digest), _) => {
                        !needed.blobs.contains(&digest)
                            && remove_if_unused(&self.blob_path(digest), candidate.used)?
                    }
                    (Thing::KeptCopy, Some(path)) => {
                        Slot::condemn(path)?.map(|slot| slots.push(slot)).is_some()
                    }
                    (_, path) => {
                        path.as_ref().map_or(Ok(false), |path| remove_if_unused(path, candidate.used))?
                    }
                };
                remaining -= if removed { candidate.bytes } else { 0 };
            }
            drop(exclusive);
            for slot in slots {
                if let Err(error) = remove::remove(&slot) {
                    tracing::warn!("cannot delete {}: {error}", slot.display());
                }
            }
        }
        self.count_usage(remaining as i64 - counted as i64);
        let _ = self.used_bytes();
        Ok(Removed { bytes: total - remaining, remaining_bytes: remaining })
    }

    /// Everything in the store. Blobs, which may be millions, come without their paths.
    fn candidates(&self) -> Result<Vec<(Candidate, Option<PathBuf>)>> {
        let file = |path: &Path, thing| -> Result<Option<Candidate>> {
            let stamp = if_found(Stamp::at(path)).doing("check", path)?;
            Ok(stamp.map(|stamp| Candidate { used: stamp.modified, thing, bytes: on_disk(stamp.size) }))
        };
        let mut all = Vec::new();
        for shard in children(&self.path().join("blobs"))?.iter().filter(|shard| shard.is_dir()) {
            for path in children(shard)? {
                let name: String =
                    [shard, &path].iter().filter_map(|part| part.file_name()?.to_str()).collect();
                if let Ok(digest) = name.parse() {
                    all.extend(file(&path, Thing::Blob(digest))?.map(|blob| (blob, None)));
                }
            }
        }
        for path in children(&self.path().join("partial"))? {
            all.extend(file(&path, Thing::Partial)?.map(|partial| (partial, Some(path))));
        }
        for path in children(&self.path().join("kept"))? {
            if let Ok(stamp) = Stamp::at(&path)
                && stamp.kind == FileType::Dir
            {
                let bytes = disk_usage(&path, stamp.identity.0);
                all.push((
                    Candidate { used: Slot::last_used(&path), thing: Thing::KeptCopy, bytes },
                    Some(path),
                ));
            }
        }
        Ok(all)
    }

    fn remove_old_notes(&self) -> Result<()> {
        for path in children(&self.path().join("notes"))? {
            if Stamp::at(&path).is_ok_and(|stamp| now() - stamp.modified > NOTE_LIFE) {
                remove::remove(&path).doing("remove", &path)?;
            }
        }
        Ok(())
    }
}

fn remove_if_unused(path: &Path, last_used: i64) -> Result<bool> {
    if Stamp::at(path).is_ok_and(|stamp| stamp.modified != last_used) {
        return Ok(false);
    }
    remove::remove(path).doing("remove", path).map(|()| true)
}

/// As much as can be seen of a folder that may be in use. Mounts are not entered.
fn disk_usage(dir: &Path, device: u64) -> u64 {
    let children = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let sizes = children.filter_map(|child| {
        let meta = child.metadata().ok()?;
        let allocated = crate::sys::allocated(&meta);
        let stamp = Stamp::from(meta);
        let enter = stamp.kind == FileType::Dir && (cfg!(windows) || stamp.identity.0 == device);
        Some(allocated + if enter { disk_usage(&child.path(), device) } else { 0 })
    });
    sizes.sum()
}
