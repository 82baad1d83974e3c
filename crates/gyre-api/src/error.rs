use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize, ToSchema)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The request is wrong, or past a limit.
    Invalid,
    NotFound,
    UnknownQueue,
    /// The request does not fit the state of things.
    Conflict,
    /// No token, or one that the farm does not know.
    Unauthenticated,
    Forbidden,
    /// The farm, its database or its storage did not answer. The same request may work later.
    Unavailable,
}

impl ErrorKind {
    pub fn because(self, message: impl ToString) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

impl From<gyre_blobs::Error> for Error {
    fn from(error: gyre_blobs::Error) -> Self {
        match error.blame() {
            gyre_blobs::Blame::User => ErrorKind::Invalid.because(error),
            _ => ErrorKind::Unavailable.because(error),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        ErrorKind::Unavailable.because(error)
    }
}
