//! Small files that only save work. One that is lost, torn or of another version reads as absent.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Store, digest_of};

/// Change this with the shape of any note.
const VERSION: &[u8; 32] = b"gyre notes, version 2           ";

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (body, checksum) = bytes.split_last_chunk::<32>()?;
    (blake3::keyed_hash(VERSION, body) == *checksum).then(|| postcard::from_bytes(body).ok())?
}

/// Writes in place: replacing a file by renaming or truncating makes ext4 flush it.
pub(crate) fn write(path: &Path, note: &impl Serialize) {
    let mut bytes = postcard::to_stdvec(note).expect("notes are plain data");
    bytes.extend(blake3::keyed_hash(VERSION, &bytes).as_bytes());
    let written = crate::sys::private_file().write(true).create(true).truncate(false).open(path).and_then(
        |mut file| {
            file.write_all(&bytes)?;
            file.set_len(bytes.len() as u64)
        },
    );
    if let Err(error) = written {
        tracing::debug!("cannot write {}: {error}", path.display());
    }
}

/// What `noted` says of each of `paths`. Both must be sorted.
pub(crate) fn align<'a, T: Copy>(
    noted: &[(String, T)],
    paths: impl Iterator<Item = &'a str>,
) -> Vec<Option<T>> {
    let mut noted = noted.iter().peekable();
    let find = |path: &str| {
        while noted.next_if(|(noted, _)| **noted < *path).is_some() {}
        noted.next_if(|(noted, _)| noted == path).map(|(_, value)| *value)
    };
    paths.map(find).collect()
}

impl Store {
    /// Named by a hash, so that `subject` may be a secret.
    pub(crate) fn note_path(&self, kind: &str, subject: &[u8]) -> PathBuf {
        self.path().join("notes").join(format!("{kind}-{}", &digest_of(subject).to_string()[..32]))
    }
}
