//! Why a spec could not be planned, and where.

use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct PlanError {
    pub message: String,
    /// What to try.
    pub help: Option<String>,
    pub location: Option<Location>,
}

/// A place in a text file. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: PathBuf,
    pub line: u32,
    pub column: u32,
}

impl PlanError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, location: None }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Places the error, unless it has a place already.
    pub fn at(mut self, location: Location) -> Self {
        self.location.get_or_insert(location);
        self
    }

    pub(crate) fn unreadable(path: &Path, cause: std::io::Error) -> Self {
        Self::new(format!("cannot read {}: {cause}", path.display()))
    }
}

impl From<gyre_core::check::Problem> for PlanError {
    fn from(problem: gyre_core::check::Problem) -> Self {
        Self { help: problem.help.map(str::to_owned), ..Self::new(problem.message) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file.display(), self.line, self.column)
    }
}
