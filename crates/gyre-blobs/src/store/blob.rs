//! Putting content in and getting it out.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;

use gyre_digest::Digest;
use tempfile::TempPath;

use super::seal::{Intact, Refresh, seal};
use crate::error::{Context, if_found};
use crate::stamp::on_disk;
use crate::{Error, Result, Store, digest_of, sys};

/// Content up to this size is hashed in memory, and written only if it is new.
const SMALL: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Can be read or fetched again, so it need not survive a power cut.
    Payload,
    /// The next [`Store::sync`] makes it durable.
    Record,
}

/// Feeds all of `reader` to `hasher` and to `write`.
pub(crate) fn copy_hashed<E>(
    mut reader: impl Read,
    hasher: &mut blake3::Hasher,
    read_error: impl Fn(io::Error) -> E,
    mut write: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(Digest, u64), E> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]));
    BUFFER.with_borrow_mut(|buffer| {
        loop {
            match reader.read(buffer) {
                Ok(0) => return Ok((Digest(hasher.finalize().into()), hasher.count())),
                Ok(length) => {
                    write(&buffer[..length])?;
                    hasher.update(&buffer[..length]);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(read_error(error)),
            }
        }
    })
}

pub(crate) fn hash_file(file: impl Read) -> io::Result<(Digest, u64)> {
    copy_hashed(file, &mut blake3::Hasher::new(), |error| error, |_| Ok(()))
}

/// A file that is about to become a blob. Dropping it deletes it.
pub(crate) struct Incoming {
    pub file: File,
    pub path: TempPath,
}

impl Store {
    /// Stores a log or a result. It is safe from housekeeping for ten minutes, and durable after [`Self::sync`].
    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = digest_of(bytes);
        self.hold_blob(digest)?;
        self.put_hashed(bytes, digest, Purpose::Record)?;
        Ok(digest)
    }

    /// Like [`Self::put_bytes`], for a file of any size. Returns its size too.
    pub fn put_file(&self, path: impl AsRef<Path>) -> Result<(Digest, u64)> {
        let path = path.as_ref();
        let file = File::open(path).doing("open", path)?;
        let size = file.metadata().doing("read", path)?.len();
        let guard = self.guard()?;
        let (digest, size) =
            self.put_reader(file.take(size), size, Purpose::Record, Error::io("read", path))?;
        self.hold(&guard, digest, false, Purpose::Record)?;
        Ok((digest, size))
    }

    pub fn open_blob(&self, digest: Digest) -> Result<File> {
        self.open_sized(digest).map(|(file, _)| file)
    }

    /// The whole blob, checked against its digest.
    pub fn read_blob(&self, digest: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_blob(digest, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    pub(crate) fn open_sized(&self, digest: Digest) -> Result<(File, u64)> {
        self.bring(&[digest])?;
        let blob = self.check(digest, Refresh::Lazily)?.ok_or(Error::Missing(digest))?;
        let path = self.blob_path(digest);
        Ok((if_found(File::open(&path)).doing("open", &path)?.ok_or(Error::Missing(digest))?, blob.size))
    }

    /// What was written must be thrown away if this fails.
    pub(crate) fn copy_blob(&self, digest: Digest, write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (file, size) = self.open_sized(digest)?;
        let read_error = |error| Error::io("read", &self.blob_path(digest))(error);
        if copy_hashed(file.take(size), &mut blake3::Hasher::new(), read_error, write)?.0 != digest {
            self.drop_corrupt(digest, size)?;
            return Err(Error::Missing(digest));
        }
        Ok(())
    }

    /// Whether the blob is here. If it is, it now serves `purpose` too.
    pub(crate) fn has(&self, digest: Digest, purpose: Purpose) -> Result<bool> {
        self.size_of(digest, purpose).map(|size| size.is_some())
    }

    pub(crate) fn size_of(&self, digest: Digest, purpose: Purpose) -> Result<Option<u64>> {
        let refresh = if purpose == Purpose::Record { Refresh::Always } else { Refresh::Lazily };
        let Some(blob) = self.check(digest, refresh)? else { return Ok(None) };
        if purpose == Purpose::Record && !blob.durable {
            self.sync_later(digest)?;
        }
        Ok(Some(blob.size))
    }

    pub(crate) fn put_hashed(&self, bytes: &[u8], digest: Digest, purpose: Purpose) -> Result<()> {
        if self.has(digest, purpose)? {
            return Ok(());
        }
        let mut incoming = self.incoming()?;
        incoming.file.write_all(bytes).doing("write", &incoming.path)?;
        self.publish(incoming, digest, bytes.len() as u64, purpose)
    }

    /// `reader` must end within `size` bytes.
    pub(crate) fn put_reader(
        &self,
        mut reader: impl Read,
        size: u64,
        purpose: Purpose,
        read_error: impl Fn(io::Error) -> Error,
    ) -> Result<(Digest, u64)> {
        if size <= SMALL {
            let mut bytes = Vec::with_capacity(size as usize);
            reader.read_to_end(&mut bytes).map_err(read_error)?;
            let digest = digest_of(&bytes);
            return self.put_hashed(&bytes, digest, purpose).map(|()| (digest, bytes.len() as u64));
        }
        let mut incoming = self.incoming()?;
        let write = |chunk: &[u8]| incoming.file.write_all(chunk).doing("write", &incoming.path);
        let (digest, size) = copy_hashed(reader, &mut blake3::Hasher::new(), read_error, write)?;
        self.publish(incoming, digest, size, purpose).map(|()| (digest, size))
    }

    /// Stores up to `size` bytes of one of the user's files. Hashing is far cheaper than writing, so it comes first.
    pub(crate) fn put_source(
        &self,
        mut file: &File,
        path: &Path,
        size: u64,
        purpose: Purpose,
    ) -> Result<(Digest, u64)> {
        let unreadable = Error::unreadable(path);
        if size > SMALL {
            let (digest, size) = hash_file(file.take(size)).map_err(unreadable)?;
            if self.has(digest, purpose)? {
                return Ok((digest, size));
            }
            file.rewind().map_err(unreadable)?;
        }
        self.put_reader(file.take(size), size, purpose, unreadable)
    }

    pub(crate) fn incoming(&self) -> Result<Incoming> {
        self.with_folders(|| {
            let dir = self.session_dir()?;
            let (file, path) =
                tempfile::NamedTempFile::new_in(&dir).doing("create a file in", &dir)?.into_parts();
            Ok(Incoming { file, path })
        })
    }

    /// Gives the file its name as a blob, in one step.
    pub(crate) fn publish(
        &self,
        incoming: Incoming,
        digest: Digest,
        size: u64,
        purpose: Purpose,
    ) -> Result<()> {
        let Incoming { file, path: mut from } = incoming;
        let path = self.blob_path(digest);
        sys::set_file_mode(&file, 0o400).doing("protect", &from)?;
        if purpose == Purpose::Record {
            sys::start_writing(&file);
        }
        drop(file);
        let mut tries = 0;
        // Never replace a blob: it may be durable, and this file is not yet.
        while let Err(failure) = from.persist_noclobber(&path) {
            tries += 1;
            match (failure.error.kind(), path.parent()) {
                (ErrorKind::AlreadyExists, _) if self.has(digest, purpose)? => return Ok(()),
                (ErrorKind::AlreadyExists, _) if tries < 4 => {}
                (ErrorKind::NotFound, Some(shard)) if tries < 4 => {
                    sys::create_private_dir(shard).doing("create", shard)?
                }
                _ => return Err(failure.error).doing("store", &path),
            }
            from = failure.path;
        }
        seal(&path, digest, Intact { size, durable: false });
        self.0.usage.add(on_disk(size) as i64);
        if purpose == Purpose::Record { self.sync_later(digest) } else { Ok(()) }
    }
}
