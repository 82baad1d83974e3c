//! What to run, and how it ended.

use std::{ffi::OsStr, path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::Script;

#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// Names the run for [`Canceller::cancel`](crate::Canceller::cancel).
    pub id: u64,
    pub program: Program<'a>,
    pub cwd: &'a Path,
    /// Added to the warden's base environment. Of two equal names, the later wins.
    pub env: &'a [(&'a str, &'a OsStr)],
    /// Covers pre and post commands too.
    pub timeout: Duration,
    /// Receives the process tree, stacks and dumps after a timeout. Created only then.
    pub evidence_dir: Option<&'a Path>,
}

#[derive(Clone, Copy, Debug)]
pub enum Program<'a> {
    Script(&'a Script<'a>),
    /// A program and its arguments, with no shell. A bare name is looked up on the run's own `PATH`.
    Argv(&'a [&'a OsStr]),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
    /// The command never ran, for a reason that would be the same on another machine.
    NotStarted(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub ending: Ending,
    pub elapsed: Duration,
    /// The id and command line of processes that had to be killed.
    pub leftovers: Vec<String>,
    /// The size of the log as kept.
    pub log_bytes: u64,
    /// How many bytes were cut from the middle of the log.
    pub log_cut: u64,
    /// The whole log, if it is at most [`SMALL_LOG_BYTES`](crate::SMALL_LOG_BYTES). When this is set, use it
    /// and not the file: a command that ends within milliseconds leaves the file empty.
    pub small_log: Option<Vec<u8>>,
    /// Why the log is incomplete, such as a full disk: the machine's fault.
    pub log_error: Option<String>,
}
