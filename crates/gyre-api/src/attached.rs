//! Logs and test lists, which travel and are stored inside their record when small.

use std::io::{Cursor, Read, Seek};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gyre_blobs::Store;
use gyre_core::ledger::Ledger;
use gyre_digest::Digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::{ErrorKind, Result};

pub const MAX_INLINE_BYTES: usize = 8192;
const LEDGER_FORMAT: u8 = 1;
const MAX_LEDGER_BYTES: u64 = 2 << 30;

/// Bytes, written in JSON as base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, format = Byte)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Attached {
    Inline(Bytes),
    Blob { digest: Digest, size: u64 },
}

pub trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

impl Attached {
    pub fn store(bytes: Vec<u8>, store: &Store) -> Result<Self> {
        if bytes.len() <= MAX_INLINE_BYTES {
            return Ok(Self::Inline(Bytes(bytes)));
        }
        Ok(Self::Blob { digest: store.put_bytes(&bytes)?, size: bytes.len() as u64 })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.0.len() as u64,
            Self::Blob { size, .. } => *size,
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Inline(_) => None,
            Self::Blob { digest, .. } => Some(*digest),
        }
    }

    pub fn open(&self, store: &Store) -> Result<Box<dyn ReadSeek>> {
        Ok(match self {
            Self::Inline(bytes) => Box::new(Cursor::new(bytes.0.clone())),
            Self::Blob { digest, .. } => Box::new(store.open_blob(*digest)?),
        })
    }
}

/// A stored format: a version byte, then MessagePack arrays under zstd. Fields may only be added at the end
/// of a struct, with a default.
pub fn encode_ledger(ledger: &Ledger) -> Result<Vec<u8>> {
    let packed = rmp_serde::to_vec(ledger).map_err(|error| ErrorKind::Invalid.because(error))?;
    Ok([&[LEDGER_FORMAT], &zstd::bulk::compress(&packed, 1)?[..]].concat())
}

pub fn decode_ledger(mut encoded: impl Read) -> Result<Ledger> {
    let unreadable =
        |cause: &dyn std::fmt::Display| ErrorKind::Invalid.because(format!("unreadable test list: {cause}"));
    let mut format = [0];
    encoded.read_exact(&mut format).map_err(|error| unreadable(&error))?;
    if format != [LEDGER_FORMAT] {
        return Err(unreadable(&format_args!("format {} needs a newer Gyre", format[0])));
    }
    let mut packed = Vec::new();
    zstd::Decoder::new(encoded)?
        .take(MAX_LEDGER_BYTES)
        .read_to_end(&mut packed)
        .map_err(|error| unreadable(&error))?;
    rmp_serde::from_slice(&packed).map_err(|error| unreadable(&error))
}
