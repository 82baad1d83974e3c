//! Reads and writes test result files.

mod case;

pub use case::{Detail, Outcome, TestCase};
