//! What the planner is asked, and what it answers.

use std::path::PathBuf;

use gyre_core::job::{Job, Source};
use gyre_core::queue::Queue;

use crate::Hooks;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A spec file, or a folder that holds exactly one.
    pub spec: PathBuf,
    /// `-p NAME=VALUE`, in the order given.
    pub properties: Vec<(String, String)>,
    /// Replaces the spec's queues, unless empty.
    pub queues: Vec<Queue>,
    /// A spec that selects no work is not an error.
    pub allow_empty: bool,
    /// Real MSBuild reads a Helix project, in place of the built-in evaluator.
    pub msbuild: bool,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// One for each queue that has work.
    pub jobs: Vec<Job<Source>>,
    pub sending: Sending,
    pub warnings: Vec<String>,
    /// What the spec printed while it was read.
    pub notes: Vec<String>,
    /// What the spec does after its jobs are sent and after they finish, if anything.
    pub hooks: Option<Hooks>,
}

/// What a spec says about how its jobs are sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Sending {
    pub wait: bool,
    pub fail_on_missing_queue: bool,
    /// Cancel the jobs if the wait is interrupted.
    pub cancel_on_interrupt: bool,
    /// Whether the sender publishes results to Azure Pipelines. `None` leaves it to where the sender runs.
    pub reporter: Option<bool>,
    /// The farm that the spec names, and the token that it gives for that farm.
    pub server: Option<String>,
    pub token: Option<String>,
    /// Where items' `download_files` go, under `<job>/<item>/`.
    pub download_dir: Option<PathBuf>,
}

impl Default for Sending {
    fn default() -> Self {
        Self {
            wait: true,
            fail_on_missing_queue: true,
            cancel_on_interrupt: true,
            reporter: Some(false),
            server: None,
            token: None,
            download_dir: None,
        }
    }
}
