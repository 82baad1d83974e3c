//! Reading and writing trees, with the recent ones kept in memory.

use std::collections::HashMap;
use std::sync::Arc;

use gyre_digest::Digest;

use super::{Guard, Purpose};
use crate::parallel::{lock, threads_for, try_map};
use crate::tree::MAX_MANIFEST_BYTES;
use crate::{Error, Result, Store, Tree, digest_of};

const MAX_CACHED_ENTRIES: usize = 100_000;

#[derive(Default)]
pub(super) struct Cache {
    trees: HashMap<Digest, Arc<Tree>>,
    entries: usize,
}

impl Cache {
    fn insert(&mut self, digest: Digest, tree: Arc<Tree>) {
        if self.entries > MAX_CACHED_ENTRIES {
            *self = Self::default();
        }
        self.entries += tree.entries().len() + 1;
        self.trees.insert(digest, tree);
    }
}

fn too_large(digest: Digest) -> Error {
    Error::invalid(format!("tree {digest}"), format!("its listing is larger than {MAX_MANIFEST_BYTES} bytes"))
}

pub(super) fn wrong_size(tree: Digest, file: Digest) -> Error {
    Error::invalid(format!("tree {tree}"), format!("it gives the wrong size for {file}"))
}

impl Store {
    pub fn tree(&self, digest: Digest) -> Result<Arc<Tree>> {
        if let Some(tree) = lock(&self.0.trees).trees.get(&digest) {
            return Ok(tree.clone());
        }
        self.bring(&[digest])?;
        if self.size_of(digest, Purpose::Payload)?.is_some_and(|size| size > MAX_MANIFEST_BYTES) {
            return Err(too_large(digest));
        }
        let tree = Tree::decode(&self.read_blob(digest)?);
        let tree = Arc::new(tree.map_err(|reason| Error::invalid(format!("tree {digest}"), reason))?);
        lock(&self.0.trees).insert(digest, tree.clone());
        Ok(tree)
    }

    pub(super) fn tree_if_present(&self, digest: Digest) -> Result<Option<Arc<Tree>>> {
        match self.tree(digest) {
            Err(Error::Missing(_)) => Ok(None),
            tree => tree.map(Some),
        }
    }

    /// Those of `digests` that are not here. The others count as just used, so [`Self::sweep`] spares them for its
    /// grace, and the next [`Self::sync`] makes sure that they are durable.
    pub fn missing(&self, digests: &[Digest]) -> Result<Vec<Digest>> {
        if let Some(origin) = self.origin() {
            let kept = self.secure(origin, digests)?;
            return Ok(digests.iter().copied().filter(|digest| !kept.contains_key(digest)).collect());
        }
        let _guard = self.guard()?;
        let absent = try_map(digests, threads_for(digests.len() / 4, 0), |digest| {
            Ok((!self.has(*digest, Purpose::Record)?).then_some(*digest))
        })?;
        Ok(absent.into_iter().flatten().collect())
    }

    /// Whether the tree and all its files are here, with the effects of [`Self::missing`].
    pub fn is_complete(&self, tree: Digest) -> Result<bool> {
        match self.origin() {
            Some(origin) => self.secure_tree(origin, tree),
            None => self.has_all(&self.guard()?, tree, Purpose::Record),
        }
    }

    pub(crate) fn has_all(&self, _: &Guard, tree: Digest, purpose: Purpose) -> Result<bool> {
        Ok(self.has(tree, purpose)? && self.lacking(tree, purpose)?.is_empty())
    }

    /// The files of `tree` that are not here, with their sizes.
    pub(crate) fn lacking(&self, tree: Digest, purpose: Purpose) -> Result<Vec<(Digest, u64)>> {
        let blobs = self.tree(tree)?.blobs();
        let absent = try_map(&blobs, threads_for(blobs.len() / 4, 0), |&(digest, size)| {
            match self.size_of(digest, purpose)? {
                Some(found) if found != size => Err(wrong_size(tree, digest)),
                found => Ok(found.is_none().then_some((digest, size))),
            }
        })?;
        Ok(absent.into_iter().flatten().collect())
    }

    pub(crate) fn put_tree(&self, guard: &Guard, tree: Tree, purpose: Purpose) -> Result<Digest> {
        let bytes = tree.encode();
        let digest = digest_of(&bytes);
        if bytes.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(too_large(digest));
        }
        self.put_hashed(&bytes, digest, purpose)?;
        self.hold(guard, digest, true, purpose)?;
        lock(&self.0.trees).insert(digest, Arc::new(tree));
        Ok(digest)
    }
}
