//! The record of an attempt. Agents send it and the farm stores it as it is, so new fields need defaults.

use std::collections::BTreeMap;

use gyre_core::execution::Ending;
use gyre_core::verdict::{Judgement, Verdict};
use gyre_digest::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::attached::Attached;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptRecord {
    pub judgement: Judgement,
    /// Spent fetching and laying out payloads.
    pub setup_seconds: f64,
    pub executions: Vec<ExecutionRecord>,
    /// The encoded ledger, if there were tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Attached>,
    /// The tree of uploaded files and dumps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
    /// What the agent did besides running the command: reruns and their rules, killed processes, dropped files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl AttemptRecord {
    /// For an attempt that ended before its command gave a result.
    pub fn without_result(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            judgement: Judgement::without_result(verdict, reason),
            setup_seconds: 0.0,
            executions: Vec::new(),
            tests: None,
            files: None,
            notes: Vec::new(),
        }
    }

    pub fn run_seconds(&self) -> f64 {
        self.executions.iter().fold(0.0, |sum, execution| sum + execution.seconds)
    }

    /// The single blobs that it refers to. `files` is a tree besides.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.executions.iter().map(|execution| &execution.log).chain(&self.tests).filter_map(Attached::digest)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExecutionRecord {
    pub ending: Ending,
    pub seconds: f64,
    pub log: Attached,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub result_files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metric {
    pub name: String,
    pub value: f64,
    #[serde(default)]
    pub dimensions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub agent: String,
    pub started_at: i64,
    pub finished_at: i64,
    pub wait_seconds: f64,
    #[serde(flatten)]
    pub record: AttemptRecord,
}

pub const AGENT_LOG_NAME: &str = "run_client.log";

/// The text of [`AGENT_LOG_NAME`].
pub fn agent_log(attempts: &[Attempt]) -> String {
    let mut lines = Vec::new();
    for Attempt { number, agent, record, .. } in attempts {
        lines.push(format!("Attempt {number} on {agent}: set up in {:.3} s", record.setup_seconds));
        for (execution, ExecutionRecord { ending, seconds, .. }) in (1..).zip(&record.executions) {
            lines.push(format!("Execution {execution} {ending} after {seconds:.3} s"));
        }
        lines.extend_from_slice(&record.notes);
        let Judgement { verdict, reason, .. } = &record.judgement;
        lines.push(format!(
            "Attempt {number}: {verdict}{}{reason}\n",
            if reason.is_empty() { "" } else { ": " }
        ));
    }
    lines.join("\n")
}
