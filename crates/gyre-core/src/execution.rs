//! One run of a work item's command.

use std::fmt;

use gyre_results::TestCase;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    /// Ended by a signal or, on Windows, an unhandled exception.
    Crashed {
        code: i32,
        cause: String,
    },
    TimedOut,
    Cancelled,
    /// The command could not be started, through no fault of the machine.
    NotStarted(String),
}

impl Ending {
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) | Self::Crashed { code, .. } => Some(*code),
            Self::TimedOut | Self::Cancelled | Self::NotStarted(_) => None,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Crashed { code, cause } => write!(f, "crashed with {cause} (exit code {code})"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::NotStarted(reason) => write!(f, "could not start: {reason}"),
        }
    }
}

/// Everything about one execution that bears on the verdict.
#[derive(Clone, Debug)]
pub struct Execution {
    pub ending: Ending,
    /// The tests of all the result files that it wrote.
    pub cases: Vec<TestCase>,
    /// How many result files it wrote, sound or not.
    pub files: usize,
    /// Result files that are unreadable or cut short, and failures recorded outside any test.
    pub problems: Vec<String>,
}
