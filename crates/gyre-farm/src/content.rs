//! Which content belongs to a job, and the files of its items.

use std::io::Cursor;

use gyre_api::attached::ReadSeek;
use gyre_api::attempt::{AGENT_LOG_NAME, agent_log};
use gyre_api::job::FileInfo;
use gyre_api::{ErrorKind, Result};
use gyre_digest::Digest;
use uuid::Uuid;

use crate::db::params;
use crate::rows::{self, ContentKind};
use crate::{Farm, status};

impl Farm {
    /// Whether `tree` is one of the job's payloads.
    pub fn is_payload_of(&self, job: Uuid, tree: Digest) -> Result<bool> {
        self.refers_to(job, tree, ContentKind::Payload)
    }

    /// Whether `tree` holds the files that one of the job's attempts uploaded.
    pub fn is_upload_of(&self, job: Uuid, tree: Digest) -> Result<bool> {
        self.refers_to(job, tree, ContentKind::Files)
    }

    fn refers_to(&self, job: Uuid, digest: Digest, kind: ContentKind) -> Result<bool> {
        self.database.read(|tx| {
            let job = rows::job_id(tx, job)?;
            let sql = "SELECT count(*) FROM job_content WHERE job = ?1 AND digest = ?2 AND kind = ?3";
            tx.one(sql, params![job, digest, kind.as_str()])
        })
    }

    /// What the item's main attempt uploaded, and the logs of all its attempts.
    pub fn files(&self, job: Uuid, index: u32) -> Result<Vec<FileInfo>> {
        let detail = self.with_item(job, index, status::item_detail)?;
        let uploads = detail.uploads().map(|tree| self.store.tree(tree)).transpose()?;
        Ok(detail.files(uploads.as_deref()))
    }

    /// One of [`Self::files`].
    pub fn open_file(&self, job: Uuid, index: u32, path: &str) -> Result<Box<dyn ReadSeek>> {
        let detail = self.with_item(job, index, status::item_detail)?;
        if let Some(tree) = detail.uploads()
            && let Some((digest, _)) = self.store.tree(tree)?.get(path).and_then(|entry| entry.file())
        {
            return Ok(Box::new(self.store.open_blob(digest)?));
        }
        if path == AGENT_LOG_NAME && !detail.attempts.is_empty() {
            return Ok(Box::new(Cursor::new(agent_log(&detail.attempts))));
        }
        let missing =
            || ErrorKind::NotFound.because(format!("{:?} has no file {path:?}", detail.status.name));
        detail.consoles().find(|(name, ..)| name == path).ok_or_else(missing)?.2.open(&self.store)
    }
}
