//! Turns each kind of spec into the same jobs.

mod request;

pub use request::{Plan, Request, Sending};
