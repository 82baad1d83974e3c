//! Unpacking zip and tar archives straight into the store.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Mutex;

use flate2::bufread::GzDecoder;
use gyre_digest::Digest;
use tar::EntryType;
use zip::ZipArchive;

use super::snapshot::resolve;
use crate::parallel::{lock, threads_for, try_map};
use crate::stamp::{FileType, Stamp, now};
use crate::store::{Guard, Purpose, notes};
use crate::tree::{MAX_ENTRIES, normalize, too_many_entries};
use crate::tree_builder::{DIR_MODE, TreeBuilder};
use crate::{Entry, Error, Kind, Result, Store};

/// An archive may expand to the larger of these.
const MIN_EXPANSION_LIMIT: u64 = 8 << 30;
const MAX_EXPANSION_RATIO: u64 = 200;
/// The most that a tar may hold between two files' contents: names, attributes and padding.
const MAX_TAR_OVERHEAD: u64 = 16 << 20;

impl Store {
    /// Stores the content of a zip, tar, tar.gz or tar.zst file, whatever its name. An unchanged archive is
    /// unpacked once.
    pub fn snapshot_archive(&self, path: impl AsRef<Path>) -> Result<Digest> {
        let started = now();
        let (real, stamp) = resolve(path.as_ref(), FileType::File)?;
        let note = self.note_path("archive", real.as_os_str().as_encoded_bytes());
        if let Some((seen, tree)) = notes::read::<(Stamp, Digest)>(&note)
            && seen == stamp
            && self.reuse(tree)?
        {
            return Ok(tree);
        }
        let tree = self.unpack(&real, &path.as_ref().display().to_string())?;
        if stamp.settled_by(started) {
            notes::write(&note, &(stamp, tree));
        }
        Ok(tree)
    }

    /// Whether a tree that was stored earlier is still whole. If so it is held like a new snapshot.
    pub(super) fn reuse(&self, tree: Digest) -> Result<bool> {
        let guard = self.guard()?;
        let whole = self.has_all(&guard, tree, Purpose::Payload)?;
        if whole {
            self.hold(&guard, tree, true, Purpose::Payload)?;
        }
        Ok(whole)
    }

    pub(super) fn unpack(&self, path: &Path, label: &str) -> Result<Digest> {
        let unreadable = Error::unreadable(path);
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let limit = size.saturating_mul(MAX_EXPANSION_RATIO).max(MIN_EXPANSION_LIMIT);
        let archive = Archive { store: self, guard: self.guard()?, label, limit };
        let mut file = BufReader::with_capacity(128 << 10, file);
        let tree = match file.fill_buf().map_err(unreadable)? {
            head if head.get(257..262) == Some(b"ustar") => archive.tar(file),
            [0x1f, 0x8b, ..] => archive.tar(Gzip(Some(GzDecoder::new(file)))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                archive.tar(zstd::Decoder::with_buffer(file).map_err(unreadable)?)
            }
            [b'P', b'K', ..] => archive.zip(path, size),
            _ => Err(archive.refuse("it is not a zip, tar, tar.gz or tar.zst archive")),
        }?;
        tree.store(self, &archive.guard, Purpose::Payload, label)
    }
}

struct Archive<'a> {
    store: &'a Store,
    guard: Guard,
    label: &'a str,
    limit: u64,
}

impl Archive<'_> {
    fn refuse(&self, reason: impl Display) -> Error {
        Error::invalid(self.label, reason)
    }

    fn damaged(&self, error: impl Display) -> Error {
        self.refuse(format!("the archive is damaged or unsupported: {error}"))
    }

    fn check_size(&self, expanded: u128) -> Result<()> {
        if expanded > self.limit.into() {
            return Err(self.refuse(format!("it expands to more than {} GiB", self.limit >> 30)));
        }
        Ok(())
    }

    fn text<'t>(&self, bytes: &'t [u8]) -> Result<&'t str> {
        let refuse =
            |_| self.refuse(format!("the name {:?} is not valid UTF-8", String::from_utf8_lossy(bytes)));
        str::from_utf8(bytes).map_err(refuse)
    }

    fn path(&self, name: &str) -> Result<String> {
        normalize(name).map_err(|reason| self.refuse(format!("the entry {reason}")))
    }

    fn file(&self, path: &str, content: impl Read, declared: u64) -> Result<Kind> {
        let damaged = |error: io::Error| self.damaged(format!("{path:?}: {error}"));
        // Reading past the end is what makes a zip entry check its CRC.
        let content = content.take(declared.saturating_add(1));
        let (digest, size) =
            self.store.put_reader(content, declared.saturating_add(1), Purpose::Payload, damaged)?;
        if size != declared {
            return Err(self.damaged(format!("{path:?} is not of its stated size")));
        }
        Ok(Kind::File { digest, size })
    }

    fn add(&self, tree: &mut TreeBuilder, entry: Entry) -> Result<()> {
        if entry.path.is_empty() && entry.kind == Kind::Dir {
            return Ok(());
        }
        tree.add(entry).map_err(|reason| self.refuse(reason))
    }

    fn zip(&self, path: &Path, size: u64) -> Result<TreeBuilder> {
        let open = || {
            let file = File::open(path).map_err(Error::unreadable(path))?;
            ZipArchive::new(BufReader::new(file)).map_err(|error| self.damaged(error))
        };
        let zip = open()?;
        if zip.len() > MAX_ENTRIES {
            return Err(self.refuse(too_many_entries()));
        }
        let sizes =
            (0..zip.len()).map(|index| zip.by_index_data(index).map(|entry| u128::from(entry.size())));
        self.check_size(sizes.sum::<Result<_, _>>().map_err(|error| self.damaged(error))?)?;

        let indexes: Vec<usize> = (0..zip.len()).collect();
        let idle_readers = Mutex::new(vec![zip]);
        let entries = try_map(&indexes, threads_for(indexes.len(), size), |&index| {
            let idle = lock(&idle_readers).pop();
            let mut zip = idle.map_or_else(open, Ok)?;
            let entry = self.zip_entry(&mut zip, index);
            lock(&idle_readers).push(zip);
            entry
        })?;
        let mut tree = TreeBuilder::default();
        entries.into_iter().try_for_each(|entry| self.add(&mut tree, entry))?;
        Ok(tree)
    }

    fn zip_entry(&self, zip: &mut ZipArchive<BufReader<File>>, index: usize) -> Result<Entry> {
        let entry = zip.by_index(index).map_err(|error| self.damaged(error))?;
        // Some Windows tools write backslashes.
        let name = entry.name().map_err(|error| self.damaged(error))?.replace('\\', "/");
        let path = self.path(&name)?;
        let mode = entry.unix_mode().map(|mode| mode & 0o777).filter(|mode| *mode != 0);
        let (mode, kind) = if name.ends_with('/') {
            // Tools that know no modes give folders those of files, which would make them impossible to enter.
            (mode.filter(|mode| mode & 0o100 != 0).unwrap_or(DIR_MODE), Kind::Dir)
        } else if entry.is_symlink() {
            let target = io::read_to_string(entry.take(4096)).map_err(|error| self.damaged(error))?;
            (0o777, Kind::Symlink { target })
        } else {
            let size = entry.size();
            (mode.unwrap_or(0o644), self.file(&path, entry, size)?)
        };
        Ok(Entry { path, mode, kind })
    }

    fn tar(&self, reader: impl Read) -> Result<TreeBuilder> {
        let damaged = |error| self.damaged(error);
        let allowance = Cell::new(MAX_TAR_OVERHEAD);
        let mut tar = tar::Archive::new(Rationed { reader, allowance: &allowance });
        let mut tree = TreeBuilder::default();
        let mut expanded = 0;
        for entry in tar.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            let (kind, size) = (entry.header().entry_type(), entry.size());
            expanded += u128::from(size) + u128::from(MAX_TAR_OVERHEAD.saturating_sub(allowance.get()));
            self.check_size(expanded)?;
            allowance.set(size + MAX_TAR_OVERHEAD);
            if kind == EntryType::XGlobalHeader {
                continue;
            }
            let path = self.path(self.text(&entry.path_bytes())?)?;
            let mode = entry.header().mode().map_err(damaged)?;
            let target = self.text(&entry.link_name_bytes().unwrap_or_default())?.to_owned();
            let kind = match kind {
                EntryType::Directory => Kind::Dir,
                EntryType::Regular if entry.path_bytes().ends_with(b"/") => Kind::Dir,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    self.file(&path, entry, size)?
                }
                EntryType::Symlink => Kind::Symlink { target },
                EntryType::Link => match tree.get(&self.path(&target)?) {
                    Some((_, kind)) if *kind != Kind::Dir => kind.clone(),
                    _ => {
                        return Err(
                            self.refuse(format!("{path:?} is a hard link to {target:?}, which it lacks"))
                        );
                    }
                },
                _ => {
                    tracing::warn!("{}: skipping {path:?}, which is not a file, folder or link", self.label);
                    continue;
                }
            };
            self.add(&mut tree, Entry { path, mode, kind })?;
        }
        // The compression's checksum comes last. A tar that was cut between two files lacks its closing block.
        if io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)? == 0 {
            return Err(self.damaged("it is cut short"));
        }
        Ok(tree)
    }
}

/// All members of a gzip file. The library's reader for them rejects the zeros that BSD tar adds at the end.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let more = member.get_mut().fill_buf()?.first().is_some_and(|byte| *byte != 0);
            self.0 = self.0.take().filter(|_| more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Stops a tar's reader from holding an endless name in memory.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too large"))?);
        Ok(length)
    }
}
