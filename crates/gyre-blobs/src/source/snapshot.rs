//! Storing the user's folders and files, reading only those that changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use gyre_digest::Digest;

use super::listing::{Listing, SourceFile, file_name, list};
use crate::parallel::{lock, threads_for, try_map};
use crate::stamp::{FileType, Stamp, now};
use crate::store::{Purpose, hash_file, notes};
use crate::{Entry, Error, Kind, Result, Store, Tree};

/// The canonical path and the stamp of what `path` leads to, which must be of `kind`.
pub(super) fn resolve(path: &Path, kind: FileType) -> Result<(PathBuf, Stamp)> {
    let real = fs::canonicalize(path).map_err(Error::unreadable(path))?;
    let stamp = Stamp::at(&real).map_err(Error::unreadable(path))?;
    if stamp.kind != kind {
        let wanted = if kind == FileType::Dir { "folder" } else { "file" };
        return Err(Error::invalid(path.display(), format!("it is not a {wanted}")));
    }
    Ok((real, stamp))
}

impl Store {
    /// Stores a folder and returns its tree, which is safe from housekeeping for an hour.
    pub fn snapshot_dir(&self, path: impl AsRef<Path>) -> Result<Digest> {
        let started = now();
        let (dir, _) = resolve(path.as_ref(), FileType::Dir)?;
        let excluded = [Some(self.path()), self.0.options.exclude.as_deref()].into_iter().flatten();
        let listing = list(&dir, &excluded.flat_map(fs::canonicalize).collect::<Vec<_>>())?;
        self.snapshot(&dir, started, listing)
    }

    /// Stores a tree that holds this one file, under its own name.
    pub fn snapshot_file(&self, path: impl AsRef<Path>) -> Result<Digest> {
        let started = now();
        let (real, stamp) = resolve(path.as_ref(), FileType::File)?;
        let file = SourceFile { name: file_name(path.as_ref())?.into(), path: real.clone(), stamp };
        self.snapshot(&real, started, Listing { files: vec![file], others: Vec::new() })
    }

    fn snapshot(&self, source: &Path, started: i64, listing: Listing) -> Result<Digest> {
        let Listing { mut files, others: mut entries } = listing;
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let note = self.note_path("folder", source.as_os_str().as_encoded_bytes());
        let seen: Vec<(String, (Stamp, Digest))> = notes::read(&note).unwrap_or_default();
        let seen = notes::align(&seen, files.iter().map(|file| &*file.name));
        let known = |(file, seen): (SourceFile, Option<(Stamp, Digest)>)| {
            let digest = seen.filter(|(stamp, _)| *stamp == file.stamp).map(|(_, digest)| digest);
            (file, digest)
        };
        let files: Vec<_> = files.into_iter().zip(seen).map(known).collect();
        let new_bytes =
            files.iter().filter(|(_, known)| known.is_none()).map(|(file, _)| file.stamp.size).sum();

        let sender = self.0.options.sender;
        let guard = self.guard()?;
        let blobs = try_map(&files, threads_for(files.len(), new_bytes), |(file, known)| match *known {
            Some(digest) if sender || self.has(digest, Purpose::Payload)? => Ok((digest, file.stamp.size)),
            _ => self.read_source(file),
        })?;

        let settled = || files.iter().zip(&blobs).filter(|((file, _), _)| file.stamp.settled_by(started));
        if settled().any(|((_, known), (digest, _))| *known != Some(*digest)) {
            let seen = settled().map(|((file, _), (digest, _))| (&file.name, (file.stamp, digest)));
            notes::write(&note, &seen.collect::<Vec<_>>());
        }
        for ((SourceFile { name, path, stamp }, _), (digest, size)) in files.into_iter().zip(blobs) {
            entries.push(Entry { path: name, mode: stamp.mode & 0o777, kind: Kind::File { digest, size } });
            if sender {
                lock(&self.0.originals).insert(digest, (path, size));
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let tree = Tree::new(entries).map_err(|reason| Error::invalid(source.display(), reason))?;
        let digest = self.put_tree(&guard, tree, Purpose::Payload)?;
        if !sender {
            *lock(&self.0.last_snapshot) = Some((digest, Instant::now()));
        }
        Ok(digest)
    }

    fn read_source(&self, SourceFile { path, .. }: &SourceFile) -> Result<(Digest, u64)> {
        let file = File::open(path).map_err(Error::unreadable(path))?;
        if self.0.options.sender {
            return hash_file(&file).map_err(Error::unreadable(path));
        }
        let size = file.metadata().map_err(Error::unreadable(path))?.len();
        self.put_source(&file, path, size, Purpose::Payload)
    }
}
