//! Writing packs.

use std::fs::File;
use std::io::{self, Cursor, Read, Take, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gyre_digest::Digest;

use super::{BLOB, END, MAGIC};
use crate::error::Context;
use crate::parallel::lock;
use crate::store::copy_hashed;
use crate::{Error, Result, Store};

/// Each block is a zstd frame, so that the level can change between them.
const BLOCK: usize = 1 << 20;

/// A pack, made as it is read.
pub struct Pack {
    store: Store,
    /// Each with the offset to start from.
    waiting: std::vec::IntoIter<(Digest, u64)>,
    current: Option<Outgoing>,
    plain: Vec<u8>,
    packed: Cursor<Vec<u8>>,
    compressor: zstd::bulk::Compressor<'static>,
    /// `None` keeps to one level.
    pace: Option<Pace>,
    ended: bool,
    pub(super) skip_missing: bool,
    /// Why reading failed, which the transport in between may not pass on.
    pub(crate) failure: Option<Error>,
    pub(super) sent: u64,
}

struct Outgoing {
    digest: Digest,
    size: u64,
    content: Take<File>,
    hasher: blake3::Hasher,
    /// The user's file, if the content is not in the store.
    original: Option<PathBuf>,
}

/// How fast the reader takes what it is given. Compressing hard only pays while the network is slower.
#[derive(Default)]
struct Pace {
    bytes: f64,
    waited: Duration,
    since: Option<Instant>,
}

impl Pace {
    fn next_level(&mut self, last_block: usize) -> i32 {
        let Some(since) = self.since else { return 1 };
        self.bytes = self.bytes * 0.875 + last_block as f64;
        self.waited = self.waited.mul_f64(0.875) + since.elapsed();
        match self.bytes / self.waited.as_secs_f64() {
            ..10e6 => 3,
            ..50e6 => 1,
            _ => -50,
        }
    }
}

impl Store {
    /// A pack of those of `digests` that are here.
    pub fn pack(&self, digests: &[Digest]) -> Pack {
        self.pack_parts(digests.iter().map(|digest| (*digest, 0)).collect())
    }

    /// A pack of the rest of one blob, for a receiver that has its first `offset` bytes.
    pub fn pack_from(&self, digest: Digest, offset: u64) -> Pack {
        self.pack_parts(vec![(digest, offset)])
    }

    /// A pack that will be stored, so it is compressed however fast it is taken. It fails if a blob is not here.
    pub(crate) fn pack_to_keep(&self, digests: impl Iterator<Item = Digest>) -> Pack {
        Pack {
            pace: None,
            skip_missing: false,
            ..self.pack_parts(digests.map(|digest| (digest, 0)).collect())
        }
    }

    /// Writes [`Self::pack`], and returns its length.
    pub fn write_pack(&self, digests: &[Digest], mut to: impl Write) -> Result<u64> {
        let mut pack = self.pack(digests);
        while pack.next_block()? {
            to.write_all(pack.packed.get_ref()).map_err(Error::Transfer)?;
        }
        to.flush().map_err(Error::Transfer).map(|()| pack.sent)
    }

    fn pack_parts(&self, parts: Vec<(Digest, u64)>) -> Pack {
        Pack {
            store: self.clone(),
            waiting: parts.into_iter(),
            current: None,
            plain: MAGIC.into(),
            packed: Cursor::default(),
            compressor: zstd::bulk::Compressor::default(),
            pace: Some(Pace::default()),
            ended: false,
            skip_missing: true,
            failure: None,
            sent: 0,
        }
    }
}

impl Pack {
    /// False at the end.
    fn next_block(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let level = self.pace.as_mut().map_or(1, |pace| pace.next_level(self.packed.get_ref().len()));
        while self.plain.len() < BLOCK && !self.ended {
            if let Some(blob) = self.current.take() {
                self.current = self.advance(blob)?;
            } else if let Some((digest, offset)) = self.waiting.next() {
                self.current = match self.start(digest, offset) {
                    Err(Error::Missing(_)) if self.skip_missing => None,
                    other => Some(other?),
                };
            } else {
                self.plain.push(END);
                self.ended = true;
            }
        }
        self.packed.set_position(0);
        let packed = self.packed.get_mut();
        packed.clear();
        packed.reserve(zstd::zstd_safe::compress_bound(self.plain.len()));
        self.compressor.set_compression_level(level).map_err(Error::Transfer)?;
        self.sent += self.compressor.compress_to_buffer(&self.plain, packed).map_err(Error::Transfer)? as u64;
        self.plain.clear();
        if let Some(pace) = &mut self.pace {
            pace.since = Some(Instant::now());
        }
        Ok(true)
    }

    fn start(&mut self, digest: Digest, offset: u64) -> Result<Outgoing> {
        let (file, size, original) = match self.store.open_sized(digest) {
            Ok((file, size)) => (file, size, None),
            Err(Error::Missing(_)) => {
                let (path, size) =
                    lock(&self.store.0.originals).get(&digest).cloned().ok_or(Error::Missing(digest))?;
                (File::open(&path).map_err(Error::unreadable(&path))?, size, Some(path))
            }
            Err(error) => return Err(error),
        };
        let offset = offset.min(size);
        let mut blob =
            Outgoing { digest, size, content: file.take(size), hasher: blake3::Hasher::new(), original };
        if offset > 0 {
            let skipped =
                copy_hashed(blob.content.by_ref().take(offset), &mut blob.hasher, |error| error, |_| Ok(()));
            self.blame_read(&blob, skipped)?;
        }
        self.plain.push(BLOB);
        self.plain.extend(digest.0.into_iter().chain(size.to_le_bytes()).chain(offset.to_le_bytes()));
        Ok(blob)
    }

    /// Returns the blob if more of it is left.
    fn advance(&mut self, mut blob: Outgoing) -> Result<Option<Outgoing>> {
        let start = self.plain.len();
        let wanted = blob.content.limit().min((BLOCK - start) as u64);
        self.plain.reserve(wanted as usize);
        let read = blob.content.by_ref().take(wanted).read_to_end(&mut self.plain);
        let length = self.blame_read(&blob, read)?;
        blob.hasher.update(&self.plain[start..]);
        if blob.content.limit() > 0 && length > 0 {
            return Ok(Some(blob));
        }
        match &blob.original {
            _ if blob.hasher.finalize() == blob.digest.0 && blob.content.limit() == 0 => Ok(None),
            Some(path) => {
                Err(Error::invalid(path.display(), "it changed while it was being sent; send again"))
            }
            None => self.store.drop_corrupt(blob.digest, blob.size).and(Err(Error::Missing(blob.digest))),
        }
    }

    fn blame_read<T>(&self, blob: &Outgoing, result: io::Result<T>) -> Result<T> {
        match &blob.original {
            Some(path) => result.map_err(Error::unreadable(path)),
            None => result.doing("read", &self.store.blob_path(blob.digest)),
        }
    }
}

impl Read for Pack {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failure.is_none() && self.packed.position() == self.packed.get_ref().len() as u64 {
            self.failure = self.next_block().err();
        }
        match &self.failure {
            Some(failure) => Err(io::Error::other(failure.to_string())),
            None => self.packed.read(buffer),
        }
    }
}
