//! What the command line and the monitor both say of jobs.

pub mod junit;
pub mod text;
