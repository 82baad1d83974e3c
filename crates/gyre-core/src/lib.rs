//! Jobs, verdicts, retry rules and ordering. Nothing here does I/O or reads a clock.

pub mod attempt;
pub mod check;
pub mod execution;
pub mod health;
pub mod job;
pub mod ledger;
pub mod mistake;
pub mod order;
pub mod queue;
pub mod rules;
pub mod verdict;
