//! What every kind of spec turns into: jobs and their work items.
//!
//! The type parameter is how a payload is named: a [`Source`] on the sender's disk once planned,
//! stored [`Content`] once sent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gyre_digest::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::queue::Queue;

pub const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;
pub const DEFAULT_ATTEMPTS: u32 = 3;
pub const MAX_ITEMS_PER_JOB: usize = 1_000_000;
pub const MAX_NAME_BYTES: usize = 4096;
/// The job property by which a monitor finds the jobs of one run of a CI pipeline.
pub const BUILD_ID_PROPERTY: &str = "BuildId";

/// A payload as a spec names it. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The folder's contents.
    Directory(PathBuf),
    /// An archive to unpack.
    Archive(PathBuf),
    /// One file, under its own name.
    File(PathBuf),
    /// An archive for the agent to download and unpack.
    Url(String),
}

/// A payload as the farm and its agents know it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Tree(Digest),
    Url(String),
}

impl Content {
    pub fn tree(&self) -> Option<Digest> {
        match self {
            Self::Tree(tree) => Some(*tree),
            Self::Url(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shell {
    Posix,
    Cmd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job<P = Content> {
    pub queue: Queue,
    pub labels: Labels,
    pub setup: Setup<P>,
    pub items: Vec<WorkItem<P>>,
}

impl<P> Job<P> {
    pub fn payloads(&self) -> impl Iterator<Item = &P> {
        self.setup.payloads_with(&self.items)
    }

    pub fn map_payloads<Q>(self, mut map: impl FnMut(P) -> Q) -> Job<Q> {
        let Setup {
            shell,
            shared,
            pre_commands,
            post_commands,
            env,
            executables,
            retry_rules,
            expected_failures,
            policy,
        } = self.setup;
        let shared = shared.into_iter().map(|SharedPayload { payload, destination }| SharedPayload {
            payload: map(payload),
            destination,
        });
        let setup = Setup {
            shell,
            shared: shared.collect(),
            pre_commands,
            post_commands,
            env,
            executables,
            retry_rules,
            expected_failures,
            policy,
        };
        let items =
            self.items.into_iter().map(|WorkItem { name, command, timeout_seconds, payload, options }| {
                WorkItem { name, command, timeout_seconds, payload: payload.map(&mut map), options }
            });
        Job { queue: self.queue, labels: self.labels, setup, items: items.collect() }
    }
}

/// Where a job comes from. Labels change nothing about how its items run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Labels {
    /// Keys the history of the job's tests, so it is the same from run to run and from checkout to checkout.
    pub project: String,
    /// Jobs with one source share one fair part of a queue.
    pub source: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub build: String,
    pub creator: String,
    pub properties: BTreeMap<String, String>,
}

/// What all of a job's items have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Setup<P = Content> {
    pub shell: Shell,
    /// Merged in this order into the one folder that the job's items share.
    #[serde(default = "Vec::new")]
    pub shared: Vec<SharedPayload<P>>,
    #[serde(default)]
    pub pre_commands: Vec<String>,
    #[serde(default)]
    pub post_commands: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Patterns for payload files to make executable, for senders and archives that have no modes.
    #[serde(default)]
    pub executables: Vec<String>,
    /// The text of `test-configuration.json`.
    #[serde(default)]
    pub retry_rules: Option<String>,
    /// The names of tests that are meant to fail. They count as quarantined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expected_failures: Vec<String>,
    #[serde(default)]
    pub policy: Policy,
}

impl<P> Setup<P> {
    /// The shared payloads, and those of `items`.
    pub fn payloads_with<'a>(&'a self, items: &'a [WorkItem<P>]) -> impl Iterator<Item = &'a P> {
        self.shared
            .iter()
            .map(|shared| &shared.payload)
            .chain(items.iter().filter_map(|item| item.payload.as_ref()))
    }

    pub fn new(shell: Shell) -> Self {
        Self {
            shell,
            shared: Vec::new(),
            pre_commands: Vec::new(),
            post_commands: Vec::new(),
            env: BTreeMap::new(),
            executables: Vec::new(),
            retry_rules: None,
            expected_failures: Vec::new(),
            policy: Policy::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SharedPayload<P = Content> {
    pub payload: P,
    /// A relative path with `/` between its parts; empty for the shared folder itself.
    #[serde(default)]
    pub destination: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Policy {
    pub fail_on_test_failure: bool,
    pub fail_on_item_failure: bool,
    /// Attempts in all, for machine faults and infrastructure retries.
    pub max_attempts: u32,
    /// Further attempts for an item that failed for any reason.
    pub retries_on_failure: u32,
    /// Higher goes first.
    pub priority: i32,
    /// How long an item may wait while no agent takes any of the job's items.
    pub wait_timeout_seconds: f64,
    /// How long an agent may take to fetch and lay out an item's payloads and image.
    pub setup_timeout_seconds: f64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            fail_on_test_failure: true,
            fail_on_item_failure: true,
            max_attempts: DEFAULT_ATTEMPTS,
            retries_on_failure: 0,
            priority: 0,
            wait_timeout_seconds: 4.0 * 3600.0,
            setup_timeout_seconds: 1800.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkItem<P = Content> {
    /// A label, unique within the job. It never becomes part of a path.
    pub name: String,
    pub command: String,
    pub timeout_seconds: f64,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub payload: Option<P>,
    /// Boxed because most items have none, and a job may hold a million items.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<Box<ItemOptions>>,
}

impl<P> WorkItem<P> {
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            command: command.into(),
            timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            payload: None,
            options: None,
        }
    }

    pub fn options(&self) -> &ItemOptions {
        static NONE: ItemOptions = ItemOptions::NONE;
        self.options.as_deref().unwrap_or(&NONE)
    }

    pub fn set_options(&mut self, options: ItemOptions) {
        self.options = (options != ItemOptions::NONE).then(|| Box::new(options));
    }

    /// The size of its name, commands and variables.
    pub fn text_bytes(&self) -> usize {
        let ItemOptions { pre_commands, post_commands, env, .. } = self.options();
        let texts = [&self.name, &self.command].into_iter().chain(pre_commands).chain(post_commands);
        texts.chain(env.keys()).chain(env.values()).map(String::len).sum()
    }

    /// The name under which the history of this item's tests is kept.
    pub fn suite(&self) -> &str {
        self.options().suite.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ItemOptions {
    pub pre_commands: Vec<String>,
    pub post_commands: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub expected_exit_code: i32,
    /// Exit codes that mean "tests failed" and nothing worse.
    pub test_failure_exit_codes: Vec<i32>,
    /// Patterns for result files, relative to the work and upload folders, besides the usual names.
    pub result_globs: Vec<String>,
    /// The command runs a test framework, so leaving no results is a failure.
    pub expects_results: bool,
    /// Result files that came with the payload count as if the command had written them.
    pub read_payload_results: bool,
    /// Keys history in place of the item's name, for items whose names change from run to run.
    pub suite: Option<String>,
    /// Uploaded files that the sender fetches when the job ends.
    pub download_files: Vec<String>,
}

impl ItemOptions {
    const NONE: Self = Self {
        pre_commands: Vec::new(),
        post_commands: Vec::new(),
        env: BTreeMap::new(),
        expected_exit_code: 0,
        test_failure_exit_codes: Vec::new(),
        result_globs: Vec::new(),
        expects_results: false,
        read_payload_results: false,
        suite: None,
        download_files: Vec::new(),
    };
}
