//! The farm on a real database, with agents that are played by hand.

mod benching;
mod crowd;
mod engines;
mod history;
mod leases;
mod model;
mod postgres;
mod queues;
mod staging;
mod support;
mod vault;
