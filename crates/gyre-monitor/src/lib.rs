//! Follows the jobs that one run of a CI pipeline sent to a farm, and publishes their results to it.
//!
//! The monitor keeps no state of its own. What was resubmitted is read from the farm, and what was published
//! from the CI system, so it can be killed at any moment.

pub mod azure;
mod conclusion;
mod console;
pub mod github;
pub mod gitlab;
mod http;
mod identity;
mod lineage;
mod monitor;
mod publisher;
mod service;

pub use conclusion::{Conclusion, Failure};
pub use console::Console;
pub use identity::{Build, REPORTER_PROPERTY, System, Variables};
pub use monitor::{Monitor, Options, Stopper};
pub use publisher::publish_all;
pub use service::{Error, Farm, PipelineJob, Result, Service};
