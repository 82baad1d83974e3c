//! The `gyre` program, as its users meet it.

#![cfg(unix)]

mod calls;
mod ci;
mod containers;
mod farm;
#[cfg(target_os = "linux")]
mod faults;
mod fleet;
mod harness;
mod helix_api;
mod helix_sdk;
mod history;
#[cfg(target_os = "linux")]
mod kubernetes;
mod moving;
mod payloads;
mod reruns;
mod results;
mod running;
mod separate_user;
mod specs;
mod state;
mod support;
