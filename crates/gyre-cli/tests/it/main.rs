//! The `gyre` program, as its users meet it.

#![cfg(unix)]

mod running;
mod support;
