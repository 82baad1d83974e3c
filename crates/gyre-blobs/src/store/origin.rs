//! A store as a mere cache of content that is kept elsewhere.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Read};
use std::sync::Arc;

use gyre_digest::Digest;

use super::Purpose;
use super::trees::wrong_size;
use crate::parallel::{lock, try_map};
use crate::{Error, PackLimits, Result, Store, digest_of};

/// Uploads or downloads at once, for one call.
const STREAMS: usize = 8;
/// Small blobs share a pack of about this size. It is fetched whole when one of them is needed.
const PACK_BYTES: u64 = 4 << 20;
const PACK_BLOBS: usize = 2000;

/// Where a cache's content really is, as packs. Its failures are [`Error::Origin`].
pub trait Origin: Send + Sync {
    /// The size of each of `digests` that it has. Those count as just used.
    fn sizes(&self, digests: &[Digest]) -> Result<HashMap<Digest, u64>>;

    /// Keeps `pack`, which holds `blobs`, for good.
    fn keep(&self, blobs: &[(Digest, u64)], pack: &mut dyn Read) -> Result<()>;

    /// The packs that hold any of `digests`: the name of each, and one of those digests.
    fn locate(&self, digests: &[Digest]) -> Result<Vec<(String, Digest)>>;

    /// `None` if the pack is gone.
    fn open(&self, name: &str) -> Result<Option<Box<dyn Read>>>;

    /// The pack is gone or corrupt, so its blobs must be asked for again.
    fn note_lost(&self, name: &str);
}

impl Store {
    /// From now on, what is missing here is fetched from `origin`, and durable means kept there.
    ///
    /// # Panics
    /// If this handle already has an origin.
    pub fn become_cache_of(&self, origin: Arc<dyn Origin>) {
        assert!(self.0.origin.set(origin).is_ok(), "a store has one origin");
    }

    pub(crate) fn origin(&self) -> Option<&dyn Origin> {
        self.0.origin.get().map(|origin| &**origin)
    }

    /// Fetches those of `digests` that only the origin has, several packs at a time. Reading a blob does this too.
    pub fn bring(&self, digests: &[Digest]) -> Result<()> {
        let Some(origin) = self.origin() else { return Ok(()) };
        let absent = try_map(digests, 1, |&it| Ok((!self.has(it, Purpose::Payload)?).then_some(it)))?;
        let absent: Vec<Digest> = absent.into_iter().flatten().collect();
        if absent.is_empty() {
            return Ok(());
        }
        try_map(&origin.locate(&absent)?, STREAMS, |(name, wanted)| self.bring_pack(origin, name, *wanted))
            .map(drop)
    }

    fn bring_pack(&self, origin: &dyn Origin, name: &str, wanted: Digest) -> Result<()> {
        // A whole fleet asks for a new payload at the same moment.
        let _turn = lock(&self.0.pulling[usize::from(digest_of(name.as_bytes()).0[0])]);
        if self.has(wanted, Purpose::Payload)? {
            return Ok(());
        }
        let Some(pack) = origin.open(name)? else {
            origin.note_lost(name);
            return Ok(());
        };
        let mut pack = Watched { reader: pack, failure: None };
        let limits = PackLimits { max_blobs: PACK_BLOBS, max_bytes: u64::MAX };
        match (self.receive(&mut pack, limits, Purpose::Payload), pack.failure) {
            (Err(_), Some(failure)) => Err(Error::Origin(failure)),
            (Err(Error::Invalid { .. } | Error::Transfer(_)), None) => {
                origin.note_lost(name);
                Ok(())
            }
            (received, _) => received.map(drop),
        }
    }

    /// Gives the origin those of `digests` that are only here. Returns the sizes of all that it then has.
    pub(crate) fn secure(&self, origin: &dyn Origin, digests: &[Digest]) -> Result<HashMap<Digest, u64>> {
        if digests.is_empty() {
            return Ok(HashMap::new());
        }
        let mut sizes = origin.sizes(digests)?;
        let mut only_here = Vec::new();
        for &digest in digests {
            if let Entry::Vacant(entry) = sizes.entry(digest)
                && let Some(size) = self.size_of(digest, Purpose::Payload)?
            {
                only_here.push((digest, *entry.insert(size)));
            }
        }
        try_map(&into_packs(only_here), STREAMS, |blobs| {
            let mut pack = self.pack_to_keep(blobs.iter().map(|(digest, _)| *digest));
            let kept = origin.keep(blobs, &mut pack);
            pack.failure.map_or(kept, Err)
        })?;
        Ok(sizes)
    }

    /// As [`Self::is_complete`].
    pub(super) fn secure_tree(&self, origin: &dyn Origin, tree: Digest) -> Result<bool> {
        let Some(mut blobs) = self.tree_if_present(tree)?.map(|listing| listing.blobs()) else {
            return Ok(false);
        };
        let digests: Vec<Digest> = blobs.iter().map(|(digest, _)| *digest).chain([tree]).collect();
        let sizes = self.secure(origin, &digests)?;
        let is_whole = digests.iter().all(|digest| sizes.contains_key(digest));
        blobs.retain(|(digest, size)| sizes.get(digest).is_some_and(|found| found != size));
        blobs.first().map_or(Ok(is_whole), |(digest, _)| Err(wrong_size(tree, *digest)))
    }
}

fn into_packs(blobs: Vec<(Digest, u64)>) -> Vec<Vec<(Digest, u64)>> {
    let (large, small): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|(_, size)| *size >= PACK_BYTES);
    let mut packs: Vec<Vec<_>> = large.into_iter().map(|blob| vec![blob]).collect();
    let mut bytes = PACK_BYTES;
    for blob in small {
        if bytes >= PACK_BYTES || packs.last().is_some_and(|pack| pack.len() == PACK_BLOBS) {
            packs.push(Vec::new());
            bytes = 0;
        }
        bytes += blob.1;
        packs.last_mut().expect("one was just made").push(blob);
    }
    packs
}

/// Tells a transfer that broke off from a pack that is itself cut short.
struct Watched<R> {
    reader: R,
    failure: Option<String>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect_err(|error| self.failure = Some(error.to_string()))
    }
}
