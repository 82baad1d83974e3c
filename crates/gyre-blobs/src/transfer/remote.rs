//! Pushing and pulling: only what is missing, in batches, several at a time, until it has all arrived.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gyre_digest::Digest;

use super::{PackLimits, RESUMABLE};
use crate::parallel::{lock, try_map};
use crate::store::Purpose;
use crate::{Error, Result, Store};

const MAX_QUERY: usize = 10_000;
const MAX_BATCH_BLOBS: usize = 2_000;
const MAX_BATCH_BYTES: u64 = 32 << 20;
const STREAMS: usize = 4;
/// In a row, with no progress between them.
const MAX_FAILURES: u32 = 5;

/// Another store. No call is given more than 10,000 digests.
///
/// A call that fails is tried again, unless the error's kind is `PermissionDenied`, `InvalidInput`, `NotFound` or
/// `Unsupported`.
pub trait Remote: Sync {
    /// Its [`Store::missing`].
    fn missing(&self, digests: &[Digest]) -> io::Result<Vec<Digest>>;

    /// Its [`Store::read_pack`].
    fn upload(&self, pack: &mut dyn Read) -> io::Result<()>;

    /// Its [`Store::pack`].
    fn download(&self, digests: &[Digest]) -> io::Result<Box<dyn Read + '_>>;

    /// Its [`Store::received`]. Without this, a large upload that is cut starts over.
    fn received(&self, _digest: Digest) -> io::Result<u64> {
        Ok(0)
    }

    /// Its [`Store::pack_from`]. Without this, a large download that is cut starts over.
    fn download_from(&self, digest: Digest, _offset: u64) -> io::Result<Box<dyn Read + '_>> {
        self.download(&[digest])
    }
}

type Blob = (Digest, u64);

impl Store {
    /// Sends what `remote` lacks of the trees, their files and the blobs. Returns the compressed bytes sent.
    pub fn push(&self, remote: &(impl Remote + ?Sized), trees: &[Digest], blobs: &[Digest]) -> Result<u64> {
        let mut wanted = Vec::new();
        for &tree in trees {
            wanted.extend(self.tree(tree)?.blobs());
        }
        for &digest in blobs.iter().chain(trees) {
            wanted.push((digest, self.size_of(digest, Purpose::Payload)?.unwrap_or(0)));
        }
        let mut seen = HashSet::new();
        wanted.retain(|(digest, _)| seen.insert(*digest));
        let queries: Vec<_> = wanted.chunks(MAX_QUERY).collect();
        let lacking = try_map(&queries, STREAMS, |blobs| retry(|_| lacking_at(remote, blobs)))?.concat();

        let moved = AtomicU64::new(0);
        try_map(&batches(&lacking), STREAMS, |batch| {
            let mut left = batch.to_vec();
            retry(|attempt| {
                if attempt.is_repeat {
                    left = lacking_at(remote, &left)?;
                }
                let (mut pack, offset) = match left[..] {
                    [] => return Ok(()),
                    [(digest, RESUMABLE..)] => {
                        let offset = remote.received(digest).map_err(Error::Transfer)?;
                        (self.pack_from(digest, offset), offset)
                    }
                    _ => (self.pack(&digests(&left)), 0),
                };
                attempt.note_left(&left, offset);
                pack.skip_missing = false;
                let sent = remote.upload(&mut pack);
                moved.fetch_add(pack.sent, Relaxed);
                pack.failure.map_or(sent.map_err(Error::Transfer), Err)
            })
        })?;
        Ok(moved.into_inner())
    }

    /// Fetches what is lacking here of `tree` and its files. Returns the compressed bytes received.
    /// [`Error::Missing`] means that `remote` lacks it too.
    pub fn pull(&self, remote: &(impl Remote + ?Sized), tree: Digest) -> Result<u64> {
        let _pin = self.pin(tree)?;
        let moved = self.pull_blobs(remote, &[tree])?;
        let lacking = self.lacking(tree, Purpose::Payload)?;
        let _turn = (!lacking.is_empty()).then(|| lock(&self.0.pulling[usize::from(tree.0[0])]));
        Ok(moved + self.fetch(remote, &lacking)?)
    }

    /// Like [`Self::pull`], for single blobs such as logs, or the listing of a tree without its files.
    pub fn pull_blobs(&self, remote: &(impl Remote + ?Sized), blobs: &[Digest]) -> Result<u64> {
        self.fetch(remote, &self.lacking_here(&blobs.iter().map(|digest| (*digest, 0)).collect::<Vec<_>>())?)
    }

    fn fetch(&self, remote: &(impl Remote + ?Sized), lacking: &[Blob]) -> Result<u64> {
        let moved = AtomicU64::new(0);
        try_map(&batches(lacking), STREAMS, |batch| {
            retry(|attempt| {
                // Another slot or process may have fetched some of them meanwhile.
                let left = self.lacking_here(batch)?;
                let offset = if let [(digest, _)] = left[..] { self.received(digest) } else { 0 };
                attempt.note_left(&left, offset);
                let pack = match left[..] {
                    [] => return Ok(()),
                    [(digest, _)] if offset > 0 => remote.download_from(digest, offset),
                    _ => remote.download(&digests(&left)),
                };
                let pack = Counted { reader: pack.map_err(Error::Transfer)?, count: &moved };
                let limits = PackLimits { max_blobs: left.len(), ..PackLimits::default() };
                let arrived: HashSet<_> = match self.receive(pack, limits, Purpose::Payload) {
                    // A bad pack is no fault of the user's.
                    Err(error @ Error::Invalid { .. }) => {
                        return Err(Error::Transfer(io::Error::other(error)));
                    }
                    other => other?.into_iter().collect(),
                };
                left.iter()
                    .find(|(digest, _)| !arrived.contains(digest))
                    .map_or(Ok(()), |it| Err(Error::Missing(it.0)))
            })
        })?;
        Ok(moved.into_inner())
    }

    fn lacking_here(&self, blobs: &[Blob]) -> Result<Vec<Blob>> {
        let lacking = try_map(blobs, 1, |blob| Ok((!self.has(blob.0, Purpose::Payload)?).then_some(*blob)))?;
        Ok(lacking.into_iter().flatten().collect())
    }
}

fn lacking_at(remote: &(impl Remote + ?Sized), blobs: &[Blob]) -> Result<Vec<Blob>> {
    let mut sizes: HashMap<_, _> = blobs.iter().copied().collect();
    let missing = remote.missing(&digests(blobs)).map_err(Error::Transfer)?;
    Ok(missing.iter().filter_map(|digest| sizes.remove_entry(digest)).collect())
}

fn digests(blobs: &[Blob]) -> Vec<Digest> {
    blobs.iter().map(|(digest, _)| *digest).collect()
}

/// The large blobs come first, so that no stream is left alone with one at the end.
fn batches(blobs: &[Blob]) -> Vec<Vec<Blob>> {
    let (large, small): (Vec<Blob>, Vec<Blob>) = blobs.iter().partition(|(_, size)| *size >= RESUMABLE);
    let mut batches: Vec<Vec<Blob>> = large.into_iter().map(|blob| vec![blob]).collect();
    let mut bytes = MAX_BATCH_BYTES;
    for blob in small {
        match batches.last_mut() {
            Some(batch) if bytes < MAX_BATCH_BYTES && batch.len() < MAX_BATCH_BLOBS => batch.push(blob),
            _ => {
                batches.push(vec![blob]);
                bytes = 0;
            }
        }
        bytes += blob.1;
    }
    batches
}

struct Attempt {
    is_repeat: bool,
    failures: u32,
    least_left: i128,
}

impl Attempt {
    /// A transfer that gets further each time may go on for as long as it takes.
    fn note_left(&mut self, blobs: &[Blob], arrived: u64) {
        let left = blobs.iter().map(|(_, size)| i128::from(*size) + 1).sum::<i128>() - i128::from(arrived);
        if left < self.least_left {
            (self.least_left, self.failures) = (left, 0);
        }
    }
}

fn retry<T>(mut work: impl FnMut(&mut Attempt) -> Result<T>) -> Result<T> {
    use ErrorKind::{InvalidInput, NotFound, PermissionDenied, Unsupported};
    let mut attempt = Attempt { is_repeat: false, failures: 0, least_left: i128::MAX };
    loop {
        match work(&mut attempt) {
            Err(Error::Transfer(error))
                if attempt.failures < MAX_FAILURES
                    && !matches!(error.kind(), PermissionDenied | InvalidInput | NotFound | Unsupported) =>
            {
                tracing::debug!("trying a transfer again: {error}");
            }
            result => return result,
        }
        // From 10 ms to 2.5 s.
        std::thread::sleep(Duration::from_millis(10 << (2 * attempt.failures)));
        attempt.is_repeat = true;
        attempt.failures += 1;
    }
}

struct Counted<'a, R> {
    reader: R,
    count: &'a AtomicU64,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|length| _ = self.count.fetch_add(*length as u64, Relaxed))
    }
}
