//! What a live handle is using, written down where other processes can see it.
//!
//! Each handle that writes has a folder in `live`, with a lock that shows it to be alive, its unfinished files,
//! and a log of its claims in which the last record for a digest counts.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use gyre_digest::Digest;

use super::{FileLock, Guard, Purpose, Roots, children};
use crate::error::{Context, if_found};
use crate::parallel::lock;
use crate::stamp::{SECOND, now};
use crate::{Result, Store, remove, sys};

const MINUTE: i64 = 60 * SECOND;
/// Digest, whether it is a tree, and until when it is claimed.
const RECORD: usize = 32 + 1 + 8;

#[derive(Clone, Copy, Default)]
struct Claim {
    is_tree: bool,
    pins: usize,
    held_until: i64,
}

impl Claim {
    fn until(&self) -> i64 {
        if self.pins > 0 { i64::MAX } else { self.held_until }
    }

    fn record(&self, digest: Digest) -> Vec<u8> {
        [&digest.0[..], &[self.is_tree.into()], &self.until().to_le_bytes()].concat()
    }
}

pub(super) struct Session {
    claims: HashMap<Digest, Claim>,
    log: File,
    records: usize,
    rewrite_at: usize,
    // Dropped in this order, since Windows deletes no open file.
    _alive: FileLock,
    dir: tempfile::TempDir,
}

impl Session {
    fn start(live: &Path) -> Result<Self> {
        sys::create_private_dir(live).doing("create", live)?;
        let _starting = FileLock::exclusive(&live.with_extension("lock"))?;
        reap(live)?;
        let dir = tempfile::Builder::new().prefix("").tempdir_in(live).doing("create a folder in", live)?;
        let alive = FileLock::exclusive(&dir.path().join("lock"))?;
        let log = File::create(dir.path().join("claims")).doing("create a file in", dir.path())?;
        Ok(Self { claims: HashMap::new(), log, records: 0, rewrite_at: 1024, _alive: alive, dir })
    }

    fn change(&mut self, digest: Digest, change: impl FnOnce(&mut Claim)) -> io::Result<()> {
        let old = self.claims.get(&digest).copied().unwrap_or_default();
        let mut claim = old;
        change(&mut claim);
        if (claim.until(), claim.is_tree) != (old.until(), old.is_tree) {
            if let Err(error) = self.log.write_all(&claim.record(digest)) {
                self.log.seek(SeekFrom::Start((self.records * RECORD) as u64))?;
                return Err(error);
            }
            self.records += 1;
        }
        self.claims.insert(digest, claim);
        Ok(())
    }

    /// The guard keeps readers away meanwhile.
    fn rewrite(&mut self, _: &Guard) -> io::Result<()> {
        let now = now();
        self.claims.retain(|_, claim| claim.until() > now);
        let records: Vec<u8> = self.claims.iter().flat_map(|(digest, claim)| claim.record(*digest)).collect();
        self.log.rewind()?;
        self.log.write_all(&records)?;
        self.records = self.claims.len();
        self.rewrite_at = 2 * self.records + 1024;
        self.log.set_len(records.len() as u64)
    }
}

/// Removes the folders of dead handles and returns the others.
fn reap(live: &Path) -> Result<Vec<PathBuf>> {
    let mut alive = children(live)?;
    alive.retain(|dir| {
        let dead = matches!(FileLock::try_exclusive(&dir.join("lock")), Ok(Some(_)));
        !(dead && remove::remove(dir).is_ok())
    });
    Ok(alive)
}

/// Keeps a tree and its files in the store until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Pin {
    store: Store,
    tree: Digest,
}

impl Drop for Pin {
    fn drop(&mut self) {
        // If this cannot be written, the tree stays pinned until the handle closes.
        let _ = self.store.with_session(|session| session.change(self.tree, |claim| claim.pins -= 1));
    }
}

impl Store {
    /// The tree need not be here yet: pin first, then pull.
    pub fn pin(&self, tree: Digest) -> Result<Pin> {
        self.claim(&self.guard()?, tree, |claim| {
            claim.is_tree = true;
            claim.pins += 1;
        })?;
        Ok(Pin { store: self.clone(), tree })
    }

    /// Ends the protection of what this handle has stored so far, which otherwise lasts an hour for snapshots and
    /// ten minutes for the rest. Pins stay.
    pub fn release_holds(&self) -> Result<()> {
        let guard = self.guard()?;
        *lock(&self.0.last_snapshot) = None;
        self.with_session(|session| {
            session.claims.values_mut().for_each(|claim| claim.held_until = 0);
            session.rewrite(&guard)
        })
    }

    /// Protects new content while the caller records it somewhere.
    pub(crate) fn hold(&self, guard: &Guard, digest: Digest, is_tree: bool, purpose: Purpose) -> Result<()> {
        let until = hold_end(purpose);
        self.claim(guard, digest, |claim| {
            claim.is_tree |= is_tree;
            claim.held_until = claim.held_until.max(until);
        })
    }

    /// Costs no system call for a blob that was just held.
    pub(super) fn hold_blob(&self, digest: Digest) -> Result<()> {
        let held_until =
            self.with_session(|session| Ok(session.claims.get(&digest).map(|claim| claim.held_until)))?;
        if held_until >= Some(hold_end(Purpose::Record)) {
            return Ok(());
        }
        self.hold(&self.guard()?, digest, false, Purpose::Record)
    }

    /// Carries the claims over to a new folder, if the session's own was deleted.
    pub(super) fn revive_session(&self) -> Result<()> {
        let mut session = lock(&self.0.session);
        let Some(old) = session.as_mut().filter(|session| !session.dir.path().exists()) else {
            return Ok(());
        };
        let mut new = Session::start(&self.path().join("live"))?;
        for (digest, claim) in &old.claims {
            new.change(*digest, |new| *new = *claim).doing("write the claims in", new.dir.path())?;
        }
        *old = new;
        Ok(())
    }

    pub(super) fn session_dir(&self) -> Result<PathBuf> {
        self.with_session(|session| Ok(session.dir.path().to_owned()))
    }

    /// What all live handles claim. The answer holds for as long as guards are excluded.
    pub(super) fn claimed(&self) -> Result<Roots> {
        let live = self.path().join("live");
        let _starting = FileLock::exclusive(&live.with_extension("lock"))?;
        let mut roots = Roots::default();
        let now = now();
        for dir in reap(&live)? {
            let log =
                if_found(fs::read(dir.join("claims"))).doing("read the claims in", &dir)?.unwrap_or_default();
            let records = log.as_chunks::<RECORD>().0.iter();
            let last: HashMap<_, _> = records.filter_map(|record| record.split_first_chunk::<32>()).collect();
            for (digest, rest) in last {
                if rest.last_chunk().is_some_and(|until| i64::from_le_bytes(*until) > now) {
                    if rest[0] == 1 { &mut roots.trees } else { &mut roots.blobs }.push(Digest(*digest));
                }
            }
        }
        Ok(roots)
    }

    fn claim(&self, guard: &Guard, digest: Digest, change: impl FnOnce(&mut Claim)) -> Result<()> {
        self.with_session(|session| {
            if session.records >= session.rewrite_at {
                session.rewrite(guard)?;
            }
            session.change(digest, change)
        })
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> io::Result<T>) -> Result<T> {
        let mut session = lock(&self.0.session);
        let session = match &mut *session {
            Some(session) => session,
            none => none.insert(Session::start(&self.path().join("live"))?),
        };
        work(session).doing("write the claims in", session.dir.path())
    }
}

/// Rounded up, so that holding the same content again and again seldom writes.
fn hold_end(purpose: Purpose) -> i64 {
    (now() / MINUTE + if purpose == Purpose::Payload { 61 } else { 11 }) * MINUTE
}
