//! Takes work from a farm and runs it. The farm may be in this process or behind a server.

mod agent;
mod attempt;
pub mod calls;
mod container;
mod control;
mod dispatch;
mod environment;
mod executor;
mod fault;
mod folder;
mod housekeeping;
mod job;
mod options;
mod patterns;
mod payload;
mod repro;
mod results;
mod site;
mod slot;
mod tools;

pub use agent::{Agent, Departure, Handle};
pub use environment::is_secret_variable;
pub use options::{DiskBudget, Options};
pub use repro::Repro;
