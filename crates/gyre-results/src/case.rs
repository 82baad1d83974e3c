//! One test, as one result file reports it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TestCase {
    /// Namespace, class, method and any arguments.
    pub name: String,
    /// The title that the file gives the test, where it is not the name.
    pub display_name: Option<String>,
    /// The namespace and class that begin `name`.
    pub class: Option<Arc<str>>,
    /// The file name of the assembly that holds the test, without folder or extension.
    pub assembly: Option<Arc<str>>,
    pub outcome: Outcome,
    pub seconds: f64,
    pub detail: Option<Box<Detail>>,
}

impl TestCase {
    /// Whether `name` is its full name or its title.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.display_name.as_deref() == Some(name)
    }
}

/// What a file says about a test that did not simply pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Detail {
    /// The failure's message, or the reason for a skip.
    pub message: String,
    pub stack: String,
    pub exception_type: String,
    pub output: String,
    /// Failures that the test's own runner retried before it reached the outcome.
    pub runner_retries: u32,
}
