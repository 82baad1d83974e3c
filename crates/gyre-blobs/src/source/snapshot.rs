//! Storing the user's folders and files, reading only those that changed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gyre_digest::Digest;

use super::inside_link;
use crate::parallel::{lock, threads_for, try_map};
use crate::stamp::{FileType, Stamp, now};
use crate::store::{Purpose, hash_file, notes};
use crate::tree::{MAX_ENTRIES, check_path, join, too_many_entries};
use crate::{Entry, Error, Kind, Result, Store, Tree};

/// By path in the tree.
type Seen = HashMap<String, (Stamp, Digest)>;

struct SourceFile {
    name: String,
    path: PathBuf,
    stamp: Stamp,
}

#[derive(Default)]
struct Walk {
    excluded: Vec<PathBuf>,
    /// The folders that are being listed, outermost first.
    open: Vec<PathBuf>,
    files: Vec<SourceFile>,
    others: Vec<Entry>,
}

impl Walk {
    /// `dir` is canonical. Links may stay within the folder that was entered last through a link, or the top one:
    /// `scope` is that folder and the length of its name in the tree.
    fn list(&mut self, dir: &Path, name: &str, scope: (&Path, usize)) -> Result<()> {
        self.open.push(dir.into());
        for child in fs::read_dir(dir).map_err(Error::unreadable(dir))? {
            let child = child.map_err(Error::unreadable(dir))?;
            let path = child.path();
            let stamp = Stamp::from(child.metadata().map_err(Error::unreadable(&path))?);
            let name = join(name, file_name(&path)?);
            check_path(&name).map_err(|reason| Error::invalid(scope.0.display(), reason))?;
            if self.files.len() + self.others.len() >= MAX_ENTRIES {
                return Err(Error::invalid(self.open[0].display(), too_many_entries()));
            }
            self.add(path, name, stamp, scope)?;
        }
        self.open.pop();
        Ok(())
    }

    fn add(&mut self, path: PathBuf, name: String, stamp: Stamp, scope: (&Path, usize)) -> Result<()> {
        match stamp.kind {
            FileType::File => self.files.push(SourceFile { name, path, stamp }),
            FileType::Dir if self.excluded.contains(&path) => {}
            FileType::Dir => {
                self.list(&path, &name, scope)?;
                self.others.push(Entry { path: name, mode: stamp.mode & 0o777, kind: Kind::Dir });
            }
            FileType::Symlink => match inside_link(scope.0, &name[scope.1..]) {
                Some(target) => {
                    self.others.push(Entry { path: name, mode: 0o777, kind: Kind::Symlink { target } })
                }
                None => self.follow(&path, name)?,
            },
            FileType::Other => {
                tracing::warn!("skipping {}, which is not a file, folder or link", path.display())
            }
        }
        Ok(())
    }

    fn follow(&mut self, link: &Path, name: String) -> Result<()> {
        let refuse = |reason: String| Error::invalid(link.display(), reason);
        let target = fs::canonicalize(link).map_err(|error| {
            refuse(format!("this link leads out of the payload, and its target cannot be copied: {error}"))
        })?;
        if self.open.iter().any(|dir| dir.starts_with(&target)) {
            return Err(refuse(format!("this link leads to {}, which contains it", target.display())));
        }
        let stamp = Stamp::at(&target).map_err(Error::unreadable(&target))?;
        let scope = (&*target, name.len() + 1);
        self.add(target.clone(), name, stamp, scope)
    }
}

fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.ok_or_else(|| Error::invalid(path.display(), "its name is not valid Unicode; rename it"))
}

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
        let mut walk = Walk { excluded: excluded.flat_map(fs::canonicalize).collect(), ..Walk::default() };
        walk.list(&dir, "", (&dir, 0))?;
        self.snapshot(&dir, started, &walk.files, walk.others)
    }

    /// Stores a tree that holds this one file, under its own name.
    pub fn snapshot_file(&self, path: impl AsRef<Path>) -> Result<Digest> {
        let started = now();
        let (real, stamp) = resolve(path.as_ref(), FileType::File)?;
        let file = SourceFile { name: file_name(path.as_ref())?.into(), path: real.clone(), stamp };
        self.snapshot(&real, started, &[file], Vec::new())
    }

    fn snapshot(
        &self,
        source: &Path,
        started: i64,
        files: &[SourceFile],
        mut entries: Vec<Entry>,
    ) -> Result<Digest> {
        let note = self.note_path("folder", source.as_os_str().as_encoded_bytes());
        let seen: Seen = notes::read(&note).unwrap_or_default();
        let known =
            |file: &SourceFile| seen.get(&file.name).filter(|seen| seen.0 == file.stamp).map(|seen| seen.1);
        let new_bytes = files.iter().filter(|file| known(file).is_none()).map(|file| file.stamp.size).sum();

        let guard = self.guard()?;
        let blobs = try_map(files, threads_for(files.len(), new_bytes), |file| match known(file) {
            Some(digest) if self.0.options.sender || self.has(digest, Purpose::Payload)? => {
                Ok((digest, file.stamp.size))
            }
            _ => self.read_source(file),
        })?;
        let read = || files.iter().zip(&blobs);

        let settled = || read().filter(|(file, _)| file.stamp.settled_by(started));
        if settled().any(|(file, blob)| known(file) != Some(blob.0)) {
            let seen: HashMap<_, _> =
                settled().map(|(file, blob)| (&file.name, (file.stamp, blob.0))).collect();
            notes::write(&note, &seen);
        }
        if self.0.options.sender {
            lock(&self.0.originals).extend(read().map(|(file, blob)| (blob.0, (file.path.clone(), blob.1))));
        }
        entries.extend(read().map(|(file, &(digest, size))| Entry {
            path: file.name.clone(),
            mode: file.stamp.mode & 0o777,
            kind: Kind::File { digest, size },
        }));
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let tree = Tree::new(entries).map_err(|reason| Error::invalid(source.display(), reason))?;
        self.put_tree(&guard, tree, Purpose::Payload)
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
