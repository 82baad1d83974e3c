//! Why an attempt ended before its command could give a result.

use gyre_api::ErrorKind;
use gyre_blobs::Blame;

#[derive(Debug)]
pub(crate) enum Fault {
    /// Every machine would have the same trouble.
    User(String),
    Machine(String),
    /// The farm or the agent's operator ended the attempt.
    Stopped,
}

impl From<gyre_blobs::Error> for Fault {
    fn from(error: gyre_blobs::Error) -> Self {
        if error.blame() == Blame::User {
            Self::User(error.to_string())
        } else {
            Self::Machine(error.to_string())
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Machine(error.to_string())
    }
}

impl From<gyre_api::Error> for Fault {
    fn from(error: gyre_api::Error) -> Self {
        Self::Machine(error.message)
    }
}

impl From<Fault> for gyre_api::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::User(message) => ErrorKind::Invalid.because(message),
            Fault::Machine(message) => ErrorKind::Unavailable.because(message),
            Fault::Stopped => ErrorKind::Unavailable.because("it was stopped"),
        }
    }
}
