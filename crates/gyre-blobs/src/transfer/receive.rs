//! Reading packs. Nothing in one is trusted.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;

use gyre_digest::Digest;
use tempfile::TempPath;

use super::{BLOB, END, MAGIC, RESUMABLE};
use crate::error::Context;
use crate::stamp::Stamp;
use crate::store::{FileLock, Incoming, Purpose, copy_hashed};
use crate::{Error, Result, Store, digest_of};

/// Smaller blobs are checked in memory.
const SMALL: u64 = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    pub max_blobs: usize,
    /// Of all its blobs together, uncompressed.
    pub max_bytes: u64,
}

impl Default for PackLimits {
    fn default() -> Self {
        Self { max_blobs: 100_000, max_bytes: 256 << 30 }
    }
}

fn refuse(reason: impl std::fmt::Display) -> Error {
    Error::invalid("the pack", reason)
}

fn array<const N: usize>(from: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map_err(Error::Transfer).map(|()| bytes)
}

impl Store {
    /// Stores a pack's blobs and returns their digests. They are durable after [`Self::sync`]. If this fails, the
    /// blobs that arrived whole are kept.
    pub fn read_pack(&self, from: impl Read, limits: PackLimits) -> Result<Vec<Digest>> {
        let Some(origin) = self.origin() else { return self.receive(from, limits, Purpose::Record) };
        // The sender's next call may reach another cache.
        let digests = self.receive(from, limits, Purpose::Payload)?;
        self.secure(origin, &digests).map(|_| digests)
    }

    /// How much of a blob arrived before its transfer was cut.
    pub fn received(&self, digest: Digest) -> u64 {
        Stamp::at(&self.partial_path(digest)).map_or(0, |stamp| stamp.size)
    }

    pub(crate) fn receive(
        &self,
        from: impl Read,
        limits: PackLimits,
        purpose: Purpose,
    ) -> Result<Vec<Digest>> {
        let mut pack = zstd::Decoder::new(from).map_err(Error::Transfer)?;
        pack.window_log_max(23).map_err(Error::Transfer)?;
        if array(&mut pack)? != *MAGIC {
            return Err(refuse("it is not a pack, or was made by a newer Gyre"));
        }
        let mut digests = Vec::new();
        let mut bytes_left = limits.max_bytes;
        loop {
            match array(&mut pack)? {
                // Reading to the end lets the transport use its connection again.
                [END] if pack.read(&mut [0]).map_err(Error::Transfer)? == 0 => return Ok(digests),
                [BLOB] if digests.len() < limits.max_blobs => {}
                [BLOB] => return Err(refuse(format!("it has more than {} blobs", limits.max_blobs))),
                _ => return Err(refuse("it is malformed")),
            }
            let digest = Digest(array(&mut pack)?);
            let (size, offset) =
                (u64::from_le_bytes(array(&mut pack)?), u64::from_le_bytes(array(&mut pack)?));
            let too_large = || refuse(format!("it holds more than {} bytes", limits.max_bytes));
            bytes_left = bytes_left.checked_sub(size).ok_or_else(too_large)?;
            let length = size.checked_sub(offset).ok_or_else(|| refuse("it is malformed"))?;
            self.receive_blob(pack.by_ref().take(length), digest, size, offset, purpose)?;
            digests.push(digest);
        }
    }

    fn receive_blob(
        &self,
        mut from: impl Read,
        digest: Digest,
        size: u64,
        offset: u64,
        purpose: Purpose,
    ) -> Result<()> {
        let wrong = || refuse(format!("the content sent as {digest} has another digest"));
        if size <= SMALL && offset == 0 {
            let mut bytes = vec![0; size as usize];
            from.read_exact(&mut bytes).map_err(Error::Transfer)?;
            return if digest_of(&bytes) == digest {
                self.put_hashed(&bytes, digest, purpose)
            } else {
                Err(wrong())
            };
        }
        let (lock, mut incoming) = self.landing(digest, size)?;
        let mut hasher = blake3::Hasher::new();
        let mut write = |chunk: &[u8]| (&incoming.file).write_all(chunk).doing("write", &incoming.path);
        let partial = self.partial_path(digest);
        if offset > 0 {
            let (hasher, unreadable) = (&mut hasher, Error::io("read", &partial));
            // The lock may be held by the receiver of a connection that has yet to time out.
            let earlier = match lock {
                Some(_) => copy_hashed((&incoming.file).take(offset), hasher, unreadable, |_| Ok(())),
                None => File::open(&partial)
                    .map_err(Error::Transfer)
                    .and_then(|file| copy_hashed(file.take(offset), hasher, unreadable, &mut write)),
            };
            if !matches!(earlier, Ok((_, length)) if length == offset) {
                let _ = fs::remove_file(&partial);
                return Err(Error::Transfer(io::Error::other(format!(
                    "the start of {digest} is no longer here"
                ))));
            }
        }
        let received = copy_hashed(from, &mut hasher, Error::Transfer, write);
        if matches!(received, Err(Error::Transfer(_)))
            || received.as_ref().is_ok_and(|(_, length)| *length < size)
        {
            incoming.path.disable_cleanup(lock.is_some());
            return received.and(Err(Error::Transfer(ErrorKind::UnexpectedEof.into())));
        }
        if received?.0 == digest {
            if lock.is_some() {
                incoming.file.set_len(size).doing("write", &incoming.path)?;
            }
            return self.publish(incoming, digest, size, purpose);
        }
        if offset == 0 {
            return Err(wrong());
        }
        // The earlier part may be the bad one. Without it, another try can succeed.
        let _ = fs::remove_file(&partial);
        Err(Error::Transfer(io::Error::other(wrong())))
    }

    /// The file to receive into. With a lock, it is the one that outlives a cut transfer.
    fn landing(&self, digest: Digest, size: u64) -> Result<(Option<FileLock>, Incoming)> {
        let path = self.partial_path(digest);
        if size >= RESUMABLE
            && let Ok(Some(lock)) = FileLock::try_exclusive(&path)
            // Between opening and locking, another receiver may have made this very file a blob.
            && let (Ok(locked), Ok(named)) = (lock.0.metadata(), Stamp::at(&path))
            && Stamp::from(locked).identity == named.identity
        {
            let file = lock.0.try_clone().doing("open", &path)?;
            return Ok((
                Some(lock),
                Incoming { file, path: TempPath::try_from_path(&path).doing("open", &path)? },
            ));
        }
        Ok((None, self.incoming()?))
    }

    fn partial_path(&self, digest: Digest) -> PathBuf {
        self.path().join("partial").join(digest.to_string())
    }
}
