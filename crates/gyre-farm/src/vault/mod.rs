//! Content in a bucket, with its index in the database. Each server's store is only a cache of it.
//!
//! A pack has its row before it is uploaded, and loses it only after it is deleted, so no crash leaves an object
//! that nothing knows of. A blob has its row only while its pack is whole in the bucket.

mod sweep;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::sync::Arc;

use gyre_api::{ErrorKind, Result};
use gyre_blobs::Origin;
use gyre_digest::Digest;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Farm;
use crate::db::{Database, Durability, Tx, params};

/// A blob's time of last use is written only when it is this old. It must be far below the grace of a sweep.
const STALE_MILLIS: i64 = 600_000;
/// An upload that takes longer is given up, well before a sweep takes it for abandoned.
const LONGEST_UPLOAD_MILLIS: i64 = 12 * 3_600_000;

/// An object store. Every call blocks.
pub trait Bucket: Send + Sync + std::fmt::Debug {
    fn put(&self, name: &str, content: &mut dyn Read) -> io::Result<()>;

    /// `None` if there is no such object.
    fn get(&self, name: &str) -> io::Result<Option<Box<dyn Read>>>;

    /// It is no error if an object is already gone.
    fn delete(&self, names: &[String]) -> io::Result<()>;

    /// A URL that lets anyone read the object for a short while, if agents are to be sent to the bucket.
    fn direct_url(&self, name: &str) -> io::Result<Option<String>>;
}

pub(crate) struct Vault {
    database: Arc<Database>,
    bucket: Arc<dyn Bucket>,
    /// The name of an object that shows the bucket to be this farm's.
    mark: String,
    /// Packs whose rows must go. They are noted first, since a reader may be inside a transaction.
    lost: Mutex<BTreeSet<String>>,
}

fn stored_mark(tx: &mut Tx<'_>) -> Result<Option<String>> {
    tx.optional("SELECT mark FROM bucket", params![])
}

fn to_blobs(error: impl ToString) -> gyre_blobs::Error {
    gyre_blobs::Error::Origin(error.to_string())
}

impl Vault {
    /// Refuses storage other than the farm's own, since all its content would seem lost.
    pub fn open(database: &Arc<Database>, bucket: Option<Arc<dyn Bucket>>) -> Result<Option<Arc<Self>>> {
        let refuse = |why: &str| Err(ErrorKind::Invalid.because(why));
        let (bucket, mark) = match (bucket, database.read(stored_mark)?) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return refuse("this farm's files are in a bucket: name it with --storage"),
            (Some(bucket), Some(mark)) => (bucket, mark),
            (Some(bucket), None) => {
                let mark = database.write(Durability::Full, |tx| adopt(tx, &*bucket))?;
                (bucket, mark)
            }
        };
        if bucket.get(&mark)?.is_none() {
            return refuse(&format!(
                "this farm's files are not in {bucket:?}, which lacks the object {mark}"
            ));
        }
        Ok(Some(Arc::new(Self { database: database.clone(), bucket, mark, lost: Mutex::default() })))
    }

    fn forget_lost(&self) -> Result<()> {
        let lost = std::mem::take(&mut *self.lost.lock());
        // Without the mark it is the bucket that is away, not the packs.
        if lost.is_empty() || self.bucket.get(&self.mark)?.is_none() {
            return Ok(());
        }
        self.database.write(Durability::Full, |tx| {
            let sql = "DELETE FROM blobs WHERE pack = (SELECT id FROM packs WHERE name = ?1)";
            lost.iter().try_for_each(|name| tx.execute(sql, params![name]))
        })
    }

    fn use_blobs(&self, digests: &[Digest]) -> Result<HashMap<Digest, u64>> {
        self.forget_lost()?;
        let now = gyre_api::now();
        let sql = "SELECT digest, size, CASE WHEN used_at < ?1 THEN 1 ELSE 0 END FROM blobs WHERE digest IN";
        let rows: Vec<(Digest, u64, bool)> =
            self.database.read(|tx| tx.all_among(sql, now - STALE_MILLIS, digests))?;
        let (mut stale, fresh): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.2);
        let mut sizes: HashMap<_, _> = fresh.into_iter().map(|(digest, size, _)| (digest, size)).collect();
        if !stale.is_empty() {
            // In the order in which everyone locks these rows.
            stale.sort_unstable();
            let stale: Vec<Digest> = stale.into_iter().map(|row| row.0).collect();
            // A sweep may have come first. What is left after the update, none can take.
            sizes.extend(self.database.write(Durability::Relaxed, |tx| {
                tx.all_among::<i64>("UPDATE blobs SET used_at = ?1 WHERE digest IN", now, &stale)?;
                let sql = "SELECT digest, size FROM blobs WHERE used_at > ?1 AND digest IN";
                tx.all_among::<(Digest, u64)>(sql, now - STALE_MILLIS, &stale)
            })?);
        }
        Ok(sizes)
    }

    fn add_pack(&self, blobs: &[(Digest, u64)], content: &mut dyn Read) -> Result<()> {
        let (name, begun) = (format!("packs/{}", Uuid::new_v4().simple()), gyre_api::now());
        let pack: i64 = self.database.write(Durability::Relaxed, |tx| {
            let sql = "INSERT INTO packs (name, begun_at) VALUES (?1, ?2) RETURNING id";
            tx.one(sql, params![name, begun])
        })?;
        let mut content = content.take(u64::MAX);
        self.bucket.put(&name, &mut content)?;
        let (bytes, now) = (u64::MAX - content.limit(), gyre_api::now());
        if now - begun > LONGEST_UPLOAD_MILLIS {
            return Err(ErrorKind::Unavailable.because("the upload to the bucket took too long"));
        }
        let mut blobs = blobs.to_vec();
        blobs.sort_unstable();
        self.database.write(Durability::Full, |tx| {
            let sql = "UPDATE packs SET bytes = ?3 WHERE id = ?1 AND name = ?2 RETURNING id";
            if tx.optional::<i64>(sql, params![pack, name, bytes])?.is_none() {
                return Err(ErrorKind::Unavailable.because("the database crashed during the upload"));
            }
            let sql = "INSERT INTO blobs (digest, pack, size, used_at) VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT (digest) DO UPDATE SET used_at = ?4";
            blobs.iter().try_for_each(|(digest, size)| tx.execute(sql, params![digest, pack, size, now]))
        })
    }
}

/// Makes an unused bucket the farm's, and returns its mark.
fn adopt(tx: &mut Tx<'_>, bucket: &dyn Bucket) -> Result<String> {
    tx.take_turn("bucket")?;
    if let Some(mark) = stored_mark(tx)? {
        return Ok(mark);
    }
    if tx.optional::<i64>("SELECT job FROM job_content LIMIT 1", params![])?.is_some() {
        let message = "this farm's files are in a folder: `gyre migrate` copies a farm and its files";
        return Err(ErrorKind::Invalid.because(message));
    }
    let mark = format!("farms/{}", Uuid::new_v4());
    bucket.put(&mark, &mut &b"The packs beside this folder belong to a Gyre farm.\n"[..])?;
    tx.execute("INSERT INTO bucket (mark) VALUES (?1)", params![mark]).map(|()| mark)
}

impl Origin for Vault {
    fn sizes(&self, digests: &[Digest]) -> gyre_blobs::Result<HashMap<Digest, u64>> {
        self.use_blobs(digests).map_err(to_blobs)
    }

    fn keep(&self, blobs: &[(Digest, u64)], pack: &mut dyn Read) -> gyre_blobs::Result<()> {
        self.add_pack(blobs, pack).map_err(to_blobs)
    }

    fn locate(&self, digests: &[Digest]) -> gyre_blobs::Result<Vec<(String, Digest)>> {
        let sql = "SELECT (SELECT name FROM packs WHERE id = pack), digest FROM blobs WHERE size >= ?1 AND digest IN";
        let rows = self.database.read(|tx| tx.all_among(sql, 0, digests)).map_err(to_blobs)?;
        Ok(HashMap::<String, Digest>::from_iter(rows).into_iter().collect())
    }

    fn open(&self, name: &str) -> gyre_blobs::Result<Option<Box<dyn Read>>> {
        self.bucket.get(name).map_err(to_blobs)
    }

    fn note_lost(&self, name: &str) {
        tracing::error!(name, "a pack is missing from the bucket, or corrupt");
        self.lost.lock().insert(name.to_owned());
    }
}

impl Farm {
    /// Where a pack of this one blob can be had straight from the bucket, if it is large enough to be worth it.
    pub fn direct_url(&self, digest: Digest) -> Result<Option<String>> {
        let Some(vault) = &self.vault else { return Ok(None) };
        let sql = "SELECT name FROM blobs JOIN packs ON id = pack WHERE digest = ?1 AND size >= ?2";
        let name: Option<String> =
            self.database.read(|tx| tx.optional(sql, params![digest, gyre_blobs::RESUMABLE]))?;
        Ok(name.map(|name| vault.bucket.direct_url(&name)).transpose()?.flatten())
    }

    /// Shrinks the store, if it is a bucket's cache and has outgrown `limit_bytes`.
    pub(crate) fn trim_cache(&self, limit_bytes: u64) -> Result<()> {
        let Some(vault) = &self.vault else { return Ok(()) };
        if self.store.over_limit(limit_bytes) {
            self.store.evict(limit_bytes / 5 * 4, &gyre_blobs::Roots::default())?;
        }
        vault.forget_lost()
    }

    /// For a call that failed. If the bucket is to blame, the agent is still there and must keep its leases.
    pub(crate) fn excuse(&self, agent: &gyre_api::agent::AgentInfo, owner: &str, error: &gyre_api::Error) {
        if self.vault.is_some() && error.kind == ErrorKind::Unavailable {
            let sql = "UPDATE agents SET expires_at = ?4 WHERE name = ?1 AND session = ?2 AND owner = ?3 AND online = 1";
            let until = gyre_api::now() + self.lease.as_millis() as i64;
            // If it is the database that fails, every lease is renewed when it is back.
            let _ = (self.database).write(Durability::Relaxed, |tx| {
                tx.execute(sql, params![agent.name, agent.session, owner, until])
            });
        }
    }
}
