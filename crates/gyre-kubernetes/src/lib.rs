//! Agents in pods, on demand.
//!
//! A `PodTemplate` backs a queue. The controller adds pods while items wait, and each pod's agent leaves by itself
//! when it is idle. The controller keeps no state that matters, so it can be restarted or run several times over.

mod cluster;
mod controller;
mod decision;
mod pod;
mod template;
mod tokens;

pub use cluster::{Access, Cluster};
pub use controller::Controller;
