//! What a server must know to decide who may see a job.

use gyre_api::Result;
use uuid::Uuid;

use crate::db::params;
use crate::{Farm, rows};

impl Farm {
    /// The key of the queue whose agents take the job. A local job has none, whatever queue it names.
    pub fn queue_of(&self, job: Uuid) -> Result<Option<String>> {
        let sql = "SELECT pool FROM jobs WHERE uuid = ?1";
        let pool: Option<String> = self.database.read(|tx| tx.optional(sql, params![job]))?;
        Ok(Some(pool.ok_or_else(|| rows::no_such_job(job))?).filter(|pool| !pool.starts_with('@')))
    }

    /// The keys of the queues that need no token.
    pub fn open_queues(&self) -> Result<Vec<String>> {
        self.database.read(|tx| tx.all("SELECT pool FROM queues WHERE open = 1", params![]))
    }
}
