//! The two sides that a monitor stands between.

use std::sync::Arc;

use gyre_api::FarmApi;
use gyre_api::job::JobStatus;
use gyre_api::log::LogPosition;
use uuid::Uuid;

use crate::Conclusion;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// The request had no effect, and may work later.
    #[error("{0}")]
    Throttled(String),
    /// The request may or may not have had its effect.
    #[error("{0}")]
    Unsure(String),
}

impl From<gyre_api::Error> for Error {
    /// The farm's client has already tried for as long as it should.
    fn from(error: gyre_api::Error) -> Self {
        Self::Refused(error.message)
    }
}

/// A CI system, as far as one run of a pipeline goes.
pub trait Service: Send + Sync {
    /// The pipeline's jobs that the monitor must outlast, without its own. `None` if they are not known yet.
    fn pipeline(&self) -> Result<Option<Vec<PipelineJob>>>;

    /// Publishes a finished job, or the part of it that is missing.
    fn publish(&self, _farm: &Farm, _job: &JobStatus) -> Result<()> {
        Ok(())
    }

    /// Publishes what is only known at the end.
    fn conclude(&self, _farm: &Farm, _conclusion: &Conclusion) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PipelineJob {
    pub name: String,
    /// Its other names, and those of the group that it is in.
    pub aliases: Vec<String>,
    pub finished: bool,
    pub failed: bool,
    /// Given only by a system whose jobs share names, where nothing else tells which of them ran again.
    pub started_at: Option<i64>,
}

impl PipelineJob {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.aliases.iter().chain([&self.name]).any(|own| own.eq_ignore_ascii_case(name))
    }
}

#[derive(Clone)]
pub struct Farm {
    pub api: Arc<dyn FarmApi>,
    /// The server's address, if the farm has one.
    pub url: Option<String>,
}

impl Farm {
    /// Where a person reads an item's console log: by default that of its last execution.
    pub fn log_link(&self, job: Uuid, index: u32, at: Option<LogPosition>) -> Option<String> {
        let query = at.map(|at| format!("?attempt={}&execution={}", at.attempt, at.execution));
        let server = self.url.as_ref()?.trim_end_matches('/');
        Some(format!("{server}/api/v1/jobs/{job}/items/{index}/console{}", query.unwrap_or_default()))
    }
}
