//! What reading a file gives.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Outcome, TestCase};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Junit,
    Xunit,
    Nunit2,
    Nunit3,
    Trx,
}

impl Format {
    pub const ALL: [Self; 5] = [Self::Junit, Self::Xunit, Self::Nunit2, Self::Nunit3, Self::Trx];

    pub fn name(self) -> &'static str {
        match self {
            Self::Junit => "junit",
            Self::Xunit => "xunit",
            Self::Nunit2 => "nunit2",
            Self::Nunit3 => "nunit3",
            Self::Trx => "trx",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(text));
        known.ok_or_else(|| format!("the formats are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: Option<Format>,
    /// Every complete record, in the file's order, also those that came before a defect.
    pub cases: Vec<TestCase>,
    /// Failures that the file records outside any test.
    pub errors: Vec<String>,
    pub defect: Option<Defect>,
}

/// A [`Report`] whose cases were handed over one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: Option<Format>,
    pub counts: Counts,
    pub errors: Vec<String>,
    pub defect: Option<Defect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Counts {
    pub fn of(outcomes: impl IntoIterator<Item = Outcome>) -> Self {
        let mut counts = Self::default();
        outcomes.into_iter().for_each(|outcome| counts.add(outcome));
        counts
    }

    pub fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Passed => self.passed += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::Skipped => self.skipped += 1,
        }
    }

    pub fn total(self) -> u64 {
        self.passed + self.failed + self.skipped
    }
}

/// Why a file may hold less than its run produced. It reads well after the file's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defect {
    pub kind: DefectKind,
    pub cause: String,
    /// Line and column, from 1. Columns count bytes of UTF-8.
    pub position: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DefectKind {
    /// The bytes could not be had.
    Unreadable,
    Empty,
    CutShort,
    /// Not XML, broken XML, or past a limit.
    Malformed,
    /// Sound XML of some other kind.
    NotResults,
}

impl Defect {
    pub(crate) fn new(kind: DefectKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), position: None }
    }

    pub(crate) fn unreadable(cause: &std::io::Error) -> Self {
        Self::new(DefectKind::Unreadable, format!("cannot be read: {cause}"))
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.position.map_or(Ok(()), |(line, column)| write!(f, " (line {line}, column {column})"))
    }
}

impl std::error::Error for Defect {}
