//! The farm on a real database, with agents that are played by hand.

mod benching;
mod history;
mod leases;
mod model;
mod queues;
mod support;
