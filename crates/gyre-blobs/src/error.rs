//! What failed, where, and whose fault it is.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use gyre_digest::Digest;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether another machine could do better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    User,
    Machine,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The content is absent, or was found corrupt and dropped. Storing or pulling it again repairs that.
    #[error("content {0} is not in the store, or was corrupt and has been dropped")]
    Missing(Digest),
    /// One of the store's own files or folders.
    #[error("cannot {operation} {}: {cause}", path.display())]
    Io { operation: &'static str, path: PathBuf, cause: io::Error },
    /// One of the user's files or folders.
    #[error("cannot read {}: {cause}", path.display())]
    Source { path: PathBuf, cause: io::Error },
    #[error("{what}: {reason}")]
    Invalid { what: String, reason: String },
    /// `url` is redacted.
    #[error("cannot download {url}: {reason}")]
    Download { url: String, reason: String, blame: Blame },
    #[error("cannot transfer content: {0}")]
    Transfer(io::Error),
    /// The place that a store is a cache of did not answer.
    #[error("{0}")]
    Origin(String),
}

impl Error {
    pub fn blame(&self) -> Blame {
        match self {
            Self::Source { .. } | Self::Invalid { .. } => Blame::User,
            Self::Transfer(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Blame::User,
            Self::Missing(_) | Self::Io { .. } | Self::Transfer(_) | Self::Origin(_) => Blame::Machine,
            Self::Download { blame, .. } => *blame,
        }
    }

    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn invalid(what: impl Display, reason: impl Display) -> Self {
        Self::Invalid { what: what.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Source { path: path.into(), cause }
    }

    pub(crate) fn io(operation: &'static str, path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Io { operation, path: path.into(), cause }
    }
}

pub(crate) trait Context<T> {
    fn doing(self, operation: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn doing(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(Error::io(operation, path))
    }
}

/// Turns "not found" into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
