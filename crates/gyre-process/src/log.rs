//! A log file of bounded size that keeps the head and the tail of what is written to it.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{failed_to, mask::TokenMask, replace_file};

/// Logs up to this size are also handed back in memory.
pub const SMALL_LOG_BYTES: usize = 8 << 10;
const MAX_TAIL_BYTES: u64 = 4 << 20;

/// The head goes to the file as it arrives. The tail (half the cap, at most 4 MiB) waits in memory until
/// [`finish`](Self::finish), so the file only ever grows and can be followed by offset.
///
/// Writing never fails, because a full disk must not block the command: the summary has the first error.
#[derive(Debug)]
pub struct CappedLog {
    path: PathBuf,
    file: File,
    head_cap: u64,
    tail_cap: usize,
    /// All that is meant for the file so far, while that is small.
    small: Vec<u8>,
    /// Whether `small` has yet to be written.
    held: bool,
    kept: u64,
    received: u64,
    tail: VecDeque<u8>,
    at_line_start: bool,
    mask: TokenMask,
    error: Option<io::Error>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSummary {
    /// The size of the log as kept: at most the cap, plus the line that marks the cut.
    pub bytes: u64,
    pub cut: u64,
    /// The whole log, if it is at most [`SMALL_LOG_BYTES`].
    pub small: Option<Vec<u8>>,
    pub error: Option<String>,
}

impl CappedLog {
    /// Starts an empty log at `path`, in place of any file there.
    pub fn create(path: &Path, cap: u64) -> io::Result<Self> {
        let tail_cap = (cap / 2).min(MAX_TAIL_BYTES);
        Ok(Self {
            path: path.to_owned(),
            file: replace_file(path)?,
            head_cap: cap - tail_cap,
            tail_cap: tail_cap as usize,
            small: Vec::new(),
            held: false,
            kept: 0,
            received: 0,
            tail: VecDeque::new(),
            at_line_start: true,
            mask: TokenMask::default(),
            error: None,
        })
    }

    /// Adds a message of Gyre's own, on a line of its own.
    pub fn note(&mut self, message: &str) {
        let separator = if self.at_line_start { "" } else { "\n" };
        self.append(format!("{separator}gyre: {message}\n").as_bytes());
    }

    /// Writes out the tail.
    pub fn finish(mut self) -> LogSummary {
        self.complete()
    }

    /// Empties a completed log. Until [`go_live`](Self::go_live), small output stays in memory: for a quick
    /// command, writing and emptying a file would be much of the cost.
    pub(crate) fn restart(&mut self) -> io::Result<()> {
        if !self.held && self.kept > 0 {
            // Not truncation, after which ext4 flushes the file whenever a reader closes it.
            self.file = replace_file(&self.path)?;
        }
        self.small.clear();
        self.mask = TokenMask::default();
        (self.held, self.kept, self.received, self.at_line_start) = (true, 0, 0, true);
        Ok(())
    }

    pub(crate) fn go_live(&mut self) {
        if std::mem::take(&mut self.held) {
            self.error = self.file.write_all(&self.small).err();
        }
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) {
        let bytes = self.mask.apply(bytes);
        let Some(&last) = bytes.last() else { return };
        self.at_line_start = last == b'\n';
        let room = self.head_cap.saturating_sub(self.received).min(bytes.len() as u64);
        self.received += bytes.len() as u64;
        let (head, rest) = bytes.split_at(room as usize);
        self.keep(head);
        let rest = &rest[rest.len().saturating_sub(self.tail_cap)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.tail_cap));
        self.tail.extend(rest);
    }

    pub(crate) fn complete(&mut self) -> LogSummary {
        let mut tail = std::mem::take(&mut self.tail);
        let cut = self.received - self.kept - tail.len() as u64;
        if cut > 0 {
            self.keep(format!("\ngyre: the log is over its limit; {cut} bytes were cut here\n").as_bytes());
        }
        self.keep(tail.make_contiguous());
        LogSummary {
            bytes: self.kept,
            cut,
            small: (self.kept <= SMALL_LOG_BYTES as u64).then(|| std::mem::take(&mut self.small)),
            error: self.error.take().map(|error| failed_to("write", &self.path)(error).to_string()),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.kept += bytes.len() as u64;
        if self.kept <= SMALL_LOG_BYTES as u64 {
            self.small.extend_from_slice(bytes);
        } else {
            self.go_live();
        }
        if !self.held && self.error.is_none() {
            self.error = self.file.write_all(bytes).err();
        }
    }
}

impl Write for CappedLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
