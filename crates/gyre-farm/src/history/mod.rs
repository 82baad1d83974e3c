//! Outcomes and durations across jobs.
//!
//! A test's name is stored once, with a number. Its results are packed by number into blocks, one row for each
//! block and item, so that a result costs six bytes and one test's past is a range of rows.

mod block;
mod query;
mod record;

pub(crate) use query::{flaky, metrics, of_name};
pub(crate) use record::{Outcomes, estimates, forget_tests, record_estimate, record_tests, scope};
