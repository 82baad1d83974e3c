#![cfg(unix)]

mod adb_device;
mod android;
mod apple;
mod browsers;
mod command_line;
mod engines;
mod rig;
mod rust_suite;
mod sharing;
mod web_server;
