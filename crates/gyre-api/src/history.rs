//! What the farm remembers of tests, items and metrics across jobs.

use gyre_core::ledger::Status;
use gyre_core::verdict::Verdict;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::attempt::Metric;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct HistoryFilter {
    /// A test's or item's full name or, if none has it, a part of a test's. For metrics, the metric's name.
    pub name: Option<String>,
    pub project: Option<String>,
    pub queue: Option<String>,
    /// Only this job. For metrics alone.
    pub job: Option<Uuid>,
    /// The most runs, flaky tests or metrics to return.
    pub limit: Option<u32>,
}

/// What a test's history is kept under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TestKey {
    pub name: String,
    pub project: String,
    pub suite: String,
    pub queue: String,
}

/// When and where something ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Occasion {
    pub job: Uuid,
    pub item: String,
    pub build: String,
    pub agent: Option<String>,
    pub finished_at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestRun {
    #[serde(flatten)]
    pub occasion: Occasion,
    pub status: Status,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestHistory {
    #[serde(flatten)]
    pub test: TestKey,
    /// The first failure since the test last passed, if it has not passed since.
    pub failing_since: Option<TestRun>,
    /// Newest first.
    pub runs: Vec<TestRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ItemRun {
    #[serde(flatten)]
    pub occasion: Occasion,
    pub project: String,
    pub queue: String,
    pub verdict: Verdict,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub tests: Vec<TestHistory>,
    /// Runs of work items of that name, newest first.
    pub items: Vec<ItemRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FlakyTest {
    #[serde(flatten)]
    pub test: TestKey,
    /// Times that it passed on rerun.
    pub flaky: u64,
    pub runs: u64,
    pub last: Occasion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MetricSample {
    #[serde(flatten)]
    pub metric: Metric,
    pub job: Uuid,
    pub queue: String,
    pub item: String,
    pub attempt: u32,
    pub sent_at: i64,
}
