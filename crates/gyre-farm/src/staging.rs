//! Files that arrive under a name, ahead of the jobs that use them, and the signatures of the links to them.

use gyre_api::{Error, Result};
use gyre_digest::Digest;
use uuid::Uuid;

use crate::db::{Durability, Tx, from_row, params};
use crate::{Farm, new_secret};

#[derive(Clone, Copy, Debug)]
pub struct StagedName<'a> {
    pub container: Uuid,
    pub name: &'a str,
    /// Empty for the whole file.
    pub block: &'a str,
}

/// A blob in the farm's store.
#[derive(Clone, Copy, Debug)]
pub struct Staged {
    pub digest: Digest,
    pub size: u64,
}

from_row!(Staged { digest, size });

impl Farm {
    /// The same on all of the farm's servers, and not to be guessed without its database.
    pub fn sign(&self, message: &[u8]) -> Result<blake3::Hash> {
        if let Some(key) = self.signing_key.get() {
            return Ok(blake3::keyed_hash(key, message));
        }
        const SELECT: &str = "SELECT secret FROM signing_keys";
        let secret: String = match self.database.read(|tx| tx.optional(SELECT, params![]))? {
            Some(secret) => secret,
            None => self.database.write(Durability::Full, |tx| {
                let sql = "INSERT INTO signing_keys (id, secret) VALUES (1, ?1) ON CONFLICT DO NOTHING";
                tx.execute(sql, params![new_secret()?])?;
                tx.one(SELECT, params![])
            })?,
        };
        let key =
            self.signing_key.get_or_init(|| blake3::derive_key("gyre link, format 1", secret.as_bytes()));
        Ok(blake3::keyed_hash(key, message))
    }

    /// Names a blob and keeps it until `expires_at`. Returns false if the name is taken and must not be replaced.
    pub fn stage(&self, at: StagedName<'_>, file: Staged, expires_at: i64, replace: bool) -> Result<bool> {
        self.store.sync()?;
        let added = self.database.write(Durability::Full, |tx| {
            tx.optional::<u64>(
                "INSERT INTO staged (container, name, block, digest, size, expires_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (container, name, block) DO UPDATE
                 SET digest = excluded.digest, size = excluded.size, tree = NULL, expires_at = excluded.expires_at
                 WHERE staged.expires_at <= ?7 RETURNING size",
                params![
                    at.container, at.name, at.block, file.digest, file.size, expires_at,
                    if replace { i64::MAX } else { gyre_api::now() }
                ],
            )
        })?;
        Ok(added.is_some())
    }

    pub fn staged(&self, at: StagedName<'_>) -> Result<Option<Staged>> {
        self.database.read(|tx| {
            tx.optional(
                "SELECT digest, size FROM staged WHERE container = ?1 AND name = ?2 AND block = ?3 AND expires_at > ?4",
                params![at.container, at.name, at.block, gyre_api::now()],
            )
        })
    }

    /// The tree of a staged archive. Equal archives are unpacked once, whatever their names. Errors call it `label`.
    pub fn unpack_staged(&self, archive: Digest, label: &str) -> Result<Digest> {
        let sql = "SELECT tree FROM staged WHERE digest = ?1 AND tree IS NOT NULL LIMIT 1";
        if let Some(tree) = self.database.read(|tx| tx.optional(sql, params![archive]))?
            && self.store.is_complete(tree)?
        {
            return Ok(tree);
        }
        // Opening it checks that it is here and whole.
        self.store.open_blob(archive)?;
        let path = self.store.blob_path(archive);
        let tree = self.store.snapshot_archive(&path).map_err(|error| {
            let Error { kind, message } = error.into();
            kind.because(message.replace(&path.display().to_string(), label))
        })?;
        // With a bucket, this is what puts it within the other servers' reach.
        self.store.is_complete(tree)?;
        self.database.write(Durability::Relaxed, |tx| {
            tx.execute("UPDATE staged SET tree = ?2 WHERE digest = ?1", params![archive, tree])
        })?;
        Ok(tree)
    }

    pub(crate) fn forget_expired_files(&self, now: i64) -> Result<()> {
        self.database.write(Durability::Full, |tx| {
            tx.execute("DELETE FROM staged WHERE expires_at <= ?1", params![now])
        })
    }
}

pub(crate) fn blobs(tx: &mut Tx<'_>) -> Result<Vec<Digest>> {
    tx.all("SELECT DISTINCT digest FROM staged", params![])
}
