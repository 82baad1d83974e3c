//! The links that the server hands out, and their signatures.
//!
//! Senders upload to `https://{StorageAccountName}.blob.core.windows.net/{ContainerName}`. With `HOST/CONTAINER` as the
//! account's name, Azure's domain becomes part of the path's first segment, the only one that always survives.

use axum::http::uri::Authority;
use gyre_api::{ErrorKind, Result};
use gyre_farm::Farm;
use percent_encoding::{PercentEncode, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::routes::files::ESCAPED_IN_NAMES;

pub(super) const VERSION: &str = "2019-06-17";
pub(super) const CONTAINER_NAME: &str = "blobs";
pub(super) const DAY: i64 = 86_400_000;
const AZURE_DOMAIN: &str = ".blob.core.windows.net";
const ITEM_LINK_TIME: i64 = 7 * DAY;

#[derive(Clone)]
pub(super) struct Origin {
    pub is_secure: bool,
    pub host: Authority,
}

impl Origin {
    fn url(&self, path: std::fmt::Arguments<'_>) -> String {
        format!("{}://{}/{path}", if self.is_secure { "https" } else { "http" }, self.host)
    }

    /// A call about a job, which takes a token. `rest` is empty or starts with a slash.
    pub fn job(&self, job: Uuid, rest: &str) -> String {
        self.url(format_args!("api/jobs/{job}{rest}?api-version={VERSION}"))
    }

    pub fn account_name(&self, container: Uuid) -> String {
        format!("{}/{}", self.host, container.simple())
    }

    pub fn blob(&self, container: Uuid, name: &str, token: &str) -> String {
        self.url(format_args!(
            "{}{AZURE_DOMAIN}/{CONTAINER_NAME}/{}{token}",
            container.simple(),
            escaped(name)
        ))
    }

    /// One of an item's files or, without a path, its console log. The signature is not in the query, to which
    /// clients append a second `?`.
    pub fn item(&self, farm: &Farm, job: Uuid, index: u32, path: Option<&str>) -> Result<String> {
        let until = gyre_api::now() + ITEM_LINK_TIME;
        let signature = Right::ReadItem { job, index, path }.sign(farm, until)?;
        let kind = if path.is_some() { "files" } else { "consoles" };
        let names = path.into_iter().flat_map(|path| path.split('/'));
        let path: String = names.flat_map(|name| std::iter::once("/").chain(escaped(name))).collect();
        Ok(self.url(format_args!("helix/{kind}/{until}/{signature}/{job}/{index}{path}")))
    }
}

pub(super) fn escaped(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, ESCAPED_IN_NAMES)
}

/// The container and the blob's name, still escaped, if the path is that of one of Gyre's blobs.
pub(super) fn blob_in(path: &str) -> Option<(Uuid, &str)> {
    let (account, rest) = path.trim_start_matches('/').split_once('/')?;
    let name =
        rest.split_once('/').filter(|(first, _)| *first == CONTAINER_NAME).map_or(rest, |(_, name)| name);
    Some((account.strip_suffix(AZURE_DOMAIN)?.parse().ok()?, name))
}

/// What a signature allows, and nothing else.
#[derive(Serialize)]
pub(super) enum Right<'a> {
    ReadContainer(Uuid),
    WriteContainer(Uuid),
    ReadItem { job: Uuid, index: u32, path: Option<&'a str> },
    Cancel(Uuid),
}

fn signature(farm: &Farm, message: &impl Serialize) -> Result<blake3::Hash> {
    farm.sign(&serde_json::to_vec(message).map_err(std::io::Error::other)?)
}

/// An id that follows from `parts`, and that nobody else can work out.
pub(super) fn derived_id(farm: &Farm, parts: &impl Serialize) -> Result<Uuid> {
    let hash = signature(farm, &("id", parts))?;
    Ok(uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash.as_bytes()[index])).into_uuid())
}

impl Right<'_> {
    pub fn sign(&self, farm: &Farm, until: i64) -> Result<blake3::Hash> {
        signature(farm, &(self, until))
    }

    pub fn check(&self, farm: &Farm, until: i64, given: &str) -> Result<()> {
        // Hashes are compared in constant time.
        if given.parse().ok() != Some(self.sign(farm, until)?) {
            return Err(
                ErrorKind::Forbidden.because("the signature is not this server's, or is for something else")
            );
        }
        if until <= gyre_api::now() {
            return Err(ErrorKind::Forbidden.because("the link has expired"));
        }
        Ok(())
    }

    /// A query that [`BlobToken`] reads.
    pub fn token(&self, farm: &Farm, until: i64) -> Result<String> {
        let permission = if matches!(self, Self::WriteContainer(_)) { "w" } else { "r" };
        Ok(format!("?sp={permission}&se={until}&sig={}", self.sign(farm, until)?))
    }
}

/// It has the names of Azure's own tokens, since some clients drop any others.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BlobToken {
    sp: String,
    se: i64,
    sig: String,
}

impl BlobToken {
    /// Whoever may write may read too: senders look at a blob that they could not replace.
    pub fn check_read(&self, farm: &Farm, container: Uuid) -> Result<()> {
        match self.sp.as_str() {
            "w" => self.check_write(farm, container),
            _ => Right::ReadContainer(container).check(farm, self.se, &self.sig),
        }
    }

    pub fn check_write(&self, farm: &Farm, container: Uuid) -> Result<()> {
        Right::WriteContainer(container).check(farm, self.se, &self.sig)
    }
}
