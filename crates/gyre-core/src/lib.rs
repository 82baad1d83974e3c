//! Jobs, verdicts, retry rules and ordering. Nothing here does I/O or reads a clock.

pub mod job;
pub mod mistake;
pub mod queue;
pub mod rules;
