//! Files on a run, a result or a sub-result.

use gyre_api::attached::Bytes;
use gyre_api::log::{LogPosition, LogQuery, MAX_CHUNK_BYTES};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use ureq::http::Method;
use uuid::Uuid;

use super::List;
use crate::http::{Http, repeat};
use crate::{Farm, Result};

/// A longer file keeps its end. The service takes 75 MiB.
const MAX_BYTES: u64 = MAX_CHUNK_BYTES;

pub(super) struct Attachment {
    /// Unique among its holder's.
    name: String,
    content: Content,
}

pub(super) enum Content {
    Text(String),
    Console { index: u32, at: LogPosition },
}

impl Attachment {
    pub fn new(name: &str, content: Content) -> Self {
        Self { name: name.replace(|c: char| !c.is_alphanumeric() && c != '.' && c != '-', "_"), content }
    }

    pub fn bytes(&self) -> usize {
        if let Content::Text(text) = &self.content { text.len() } else { 0 }
    }

    /// `url` lists the holder's attachments and takes new ones.
    pub fn send(&self, http: &Http, farm: &Farm, job: Uuid, url: &str, may_be_there: bool) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Stored {
            file_name: String,
        }
        let stream = match self.content {
            Content::Text(ref text) => {
                Bytes(text.as_bytes()[text.len().saturating_sub(MAX_BYTES as usize)..].into())
            }
            Content::Console { index, at } => {
                farm.api.log(job, index, LogQuery { tail: Some(MAX_BYTES), ..LogQuery::at(at, 0.0) })?.bytes
            }
        };
        if stream.0.is_empty() {
            return Ok(());
        }
        let body = json!({"fileName": self.name, "stream": stream, "attachmentType": "GeneralAttachment"});
        repeat(|is_unsure| {
            if (is_unsure || may_be_there)
                && http.get::<List<Stored>>(url)?.value.iter().any(|it| it.file_name == self.name)
            {
                return Ok(());
            }
            http.send::<IgnoredAny>(Method::POST, url, &body).map(drop)
        })
    }
}
