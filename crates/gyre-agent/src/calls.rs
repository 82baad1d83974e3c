//! What a work item can ask of its agent. Calls are lines of JSON in a file, which works from any language,
//! as any user and inside containers.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use gyre_api::attempt::Metric;
use serde::{Deserialize, Serialize};

pub const CALLS_VARIABLE: &str = "GYRE_CALLS";
pub(crate) const CALLS_FILE: &str = "calls.jsonl";
/// For one execution: about 50,000 metrics.
const MAX_CALLS_BYTES: u64 = 4 << 20;
const MAX_TEXT_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Retry(String),
    Reboot(String),
    Metric(Metric),
}

impl Call {
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        File::options().append(true).create(true).open(path)?.write_all(&line)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub retry: Option<String>,
    pub reboot: Option<String>,
    pub metrics: Vec<Metric>,
}

impl Calls {
    /// Adds the calls in `path`. Returns how many lines had to be ignored.
    pub fn read(&mut self, path: &Path) -> io::Result<usize> {
        if fs::symlink_metadata(path).is_err() {
            return Ok(0);
        }
        let mut text = Vec::new();
        open_plain_file(path)?.take(MAX_CALLS_BYTES).read_to_end(&mut text)?;
        let brief =
            |reason: String| Some(reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', ""));
        let mut ignored = 0;
        for line in text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
            match serde_json::from_slice(line) {
                Ok(Call::Retry(reason)) => self.retry = brief(reason),
                Ok(Call::Reboot(reason)) => self.reboot = brief(reason),
                Ok(Call::Metric(metric))
                    if metric.name.len() <= MAX_TEXT_BYTES && !metric.name.contains('\0') =>
                {
                    self.metrics.push(metric);
                }
                _ => ignored += 1,
            }
        }
        Ok(ignored)
    }
}

/// Opens a file that an item made, which must not be a link to one of the agent's, or a pipe that never ends.
pub(crate) fn open_plain_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}
