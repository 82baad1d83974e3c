//! What a farm offers its users and its agents, whether it is in this process or behind a server.
//!
//! Times named `*_at` are milliseconds since the Unix epoch.

pub mod agent;
pub mod attached;
pub mod attempt;
pub mod client;
mod error;
pub mod fleet;
pub mod history;
pub mod job;
pub mod log;
pub mod pages;
pub mod send;
mod service;
pub mod token;

pub use client::{Client, ClientOptions};
pub use error::{Error, ErrorKind, Result};
pub use service::{ContentScope, FarmApi};

pub fn now() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

/// A span of seconds from a request or a spec, which may be negative, huge or not a number.
pub fn seconds(seconds: f64) -> std::time::Duration {
    const TEN_YEARS: f64 = 3650.0 * 86_400.0;
    std::time::Duration::try_from_secs_f64(seconds.clamp(0.0, TEN_YEARS)).unwrap_or_default()
}
