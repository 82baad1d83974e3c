//! Storing what a test left in its upload folders. Nothing that it left there is an error.

use std::fs;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use gyre_digest::Digest;
use tempfile::TempPath;

use super::inside_link;
use crate::error::if_found;
use crate::parallel::{threads_for, try_map};
use crate::stamp::{FileType, Stamp};
use crate::store::{Incoming, Purpose, hash_file};
use crate::tree::{MAX_ENTRIES, check_path, join};
use crate::tree_builder::{TreeBuilder, destination};
use crate::{Entry, Error, Kind, Result, Store, sys};

#[derive(Clone, Copy, Debug)]
pub struct TakeLimits {
    /// Folders and links count too.
    pub max_files: usize,
    pub max_bytes: u64,
}

impl Default for TakeLimits {
    fn default() -> Self {
        Self { max_files: 100_000, max_bytes: 32 << 30 }
    }
}

/// A path that was left out, and why.
pub type Dropped = (String, String);

struct Found {
    name: String,
    path: PathBuf,
    stamp: Stamp,
}

struct Harvest {
    left: TakeLimits,
    files: Vec<Found>,
    others: Vec<Entry>,
    dropped: Vec<Dropped>,
}

impl Harvest {
    fn list(&mut self, root: &Path, prefix: &str, inner: &str) -> io::Result<()> {
        let mut children = fs::read_dir(root.join(inner))?.collect::<io::Result<Vec<_>>>()?;
        children.sort_by_cached_key(fs::DirEntry::file_name);
        let count = children.len();
        for (index, child) in children.into_iter().enumerate() {
            let inner = join(inner, &child.file_name().to_string_lossy());
            let name = join(prefix, &inner);
            if self.left.max_files == 0 {
                let reason =
                    format!("too many files: it and {} more in its folder were left", count - index - 1);
                self.dropped.push((name, reason));
                break;
            }
            self.left.max_files -= 1;
            if let Err(reason) = self.add(&child, root, prefix, &inner) {
                self.dropped.push((name, reason.to_string()));
            }
        }
        Ok(())
    }

    fn add(&mut self, child: &fs::DirEntry, root: &Path, prefix: &str, inner: &str) -> io::Result<()> {
        let refuse = io::Error::other;
        let name = join(prefix, inner);
        child.file_name().to_str().ok_or_else(|| refuse("its name is not valid Unicode"))?;
        check_path(&name).map_err(io::Error::other)?;
        let stamp = Stamp::from(child.metadata()?);
        match stamp.kind {
            FileType::File => {
                let left = self.left.max_bytes.checked_sub(stamp.size);
                self.left.max_bytes =
                    left.ok_or_else(|| refuse("it would pass the limit on the size of uploads"))?;
                self.files.push(Found { name, path: child.path(), stamp });
            }
            FileType::Dir => {
                self.list(root, prefix, inner)?;
                self.others.push(Entry { path: name, mode: stamp.mode | 0o700, kind: Kind::Dir });
            }
            FileType::Symlink => {
                let target =
                    inside_link(root, inner).ok_or_else(|| refuse("it is a link that leads outside"))?;
                self.others.push(Entry { path: name, mode: 0o777, kind: Kind::Symlink { target } });
            }
            FileType::Other => return Err(refuse("it is not a file, folder or link")),
        }
        Ok(())
    }
}

impl Store {
    /// Stores each folder's content under its prefix, and lists what had to be left out. Files may be moved away.
    /// The tree is safe from housekeeping for ten minutes, and durable after [`Self::sync`].
    pub fn take_dirs(&self, dirs: &[(&str, &Path)], limits: TakeLimits) -> Result<(Digest, Vec<Dropped>)> {
        let left = TakeLimits { max_files: limits.max_files.min(MAX_ENTRIES / 2), ..limits };
        let mut harvest = Harvest { left, files: Vec::new(), others: Vec::new(), dropped: Vec::new() };
        for (prefix, dir) in dirs {
            let prefix = destination(prefix)?;
            let listed = if_found(Stamp::at(dir)).and_then(|stamp| match stamp {
                None => Ok(()),
                Some(stamp) if stamp.kind == FileType::Dir => harvest.list(dir, &prefix, ""),
                Some(_) => Err(io::Error::other("it is no longer a folder")),
            });
            harvest.dropped.extend(listed.err().map(|error| (prefix, error.to_string())));
        }
        let Harvest { files, others: mut entries, mut dropped, .. } = harvest;

        let guard = self.guard()?;
        let bytes = files.iter().map(|file| file.stamp.size).sum();
        let taken = try_map(&files, threads_for(files.len(), bytes), |file| match self.take_file(file) {
            Err(Error::Source { cause, .. }) => Ok(Err(cause.to_string())),
            other => other.map(Ok),
        })?;
        for (Found { name, stamp, .. }, taken) in files.into_iter().zip(taken) {
            match taken {
                Ok((digest, size)) => {
                    entries.push(Entry { path: name, mode: stamp.mode, kind: Kind::File { digest, size } })
                }
                Err(reason) => dropped.push((name, reason)),
            }
        }
        let mut tree = TreeBuilder::default();
        // Where prefixes overlap, a file in one folder may have the name of a folder in another. The folder
        // wins, since its content is added first.
        entries.sort_by(|a, b| b.path.cmp(&a.path));
        for entry in entries {
            let name = entry.path.clone();
            let clash = entry.kind != Kind::Dir && tree.get(&name).is_some();
            let added = if clash { Err("another upload has the same name".into()) } else { tree.add(entry) };
            dropped.extend(added.err().map(|reason| (name, reason)));
        }
        dropped.extend(
            tree.remove_outside_links()
                .into_iter()
                .map(|name| (name, "it is a link that leads outside".into())),
        );
        Ok((tree.store(self, &guard, Purpose::Record, "the uploaded files")?, dropped))
    }

    fn take_file(&self, Found { path, stamp: listed, .. }: &Found) -> Result<(Digest, u64)> {
        let unreadable = Error::unreadable(path);
        let mut file = sys::open_plain(path).map_err(unreadable)?;
        let stamp = Stamp::from(file.metadata().map_err(unreadable)?);
        if (stamp.kind, stamp.identity) != (listed.kind, listed.identity) {
            return Err(unreadable(io::Error::other("it was replaced while it was being stored")));
        }
        // Nobody else may be able to write to a blob.
        if stamp.links == 1 && sys::is_mine(&stamp) && stamp.size == listed.size {
            let (digest, size) = hash_file((&file).take(stamp.size)).map_err(unreadable)?;
            if self.has(digest, Purpose::Record)? {
                return Ok((digest, size));
            }
            if file.metadata().is_ok_and(|meta| Stamp::from(meta) == stamp) {
                let mut path = TempPath::try_from_path(path).map_err(unreadable)?;
                path.disable_cleanup(true);
                let incoming = Incoming { file: file.try_clone().map_err(unreadable)?, path };
                // Moving fails across file systems and out of a read-only folder.
                if self.publish(incoming, digest, size, Purpose::Record).is_ok() {
                    return Ok((digest, size));
                }
            }
            file.rewind().map_err(unreadable)?;
        }
        self.put_source(&file, path, listed.size, Purpose::Record)
    }
}
