//! What went wrong, and where.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// A thin pointer, since every element and item holds a location.
    file: Arc<PathBuf>,
    pub line: u32,
    pub column: u32,
}

impl Location {
    pub fn start_of(file: &Path) -> Self {
        Self { file: Arc::new(file.to_owned()), line: 1, column: 1 }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Whether the text came from the host and not from a file.
    pub fn is_in_sdk(&self) -> bool {
        !self.file.is_absolute()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({},{})", self.file.display(), self.line, self.column)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", location.as_ref().map(|at| format!("{at}: ")).unwrap_or_default())]
pub struct Error {
    pub message: String,
    pub location: Option<Location>,
    /// The project may be right, but needs something that only real MSBuild has.
    pub unsupported: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, unsupported: false }
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self { unsupported: true, ..Self::new(message) }
    }

    /// Places the error, unless it has a place already.
    pub fn at(mut self, location: &Location) -> Self {
        self.location.get_or_insert_with(|| location.clone());
        self
    }

    pub(crate) fn io(action: &str, path: &Path, error: impl fmt::Display) -> Self {
        Self::new(format!("cannot {action} {}: {error}", path.display()))
    }
}

pub(crate) trait At {
    fn at(self, location: &Location) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, location: &Location) -> Self {
        self.map_err(|error| error.at(location))
    }
}

/// A user's text, short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    let text = crate::escape::unmark(text.trim());
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::Error::new(format!($($message)*))) };
}
pub(crate) use bail;
