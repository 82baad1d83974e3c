//! The `gyre` program, as its users meet it.

#![cfg(unix)]

mod calls;
mod containers;
mod helix_sdk;
mod history;
mod payloads;
mod reruns;
mod results;
mod running;
mod specs;
mod state;
mod support;
