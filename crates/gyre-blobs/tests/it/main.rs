#![cfg(unix)]

mod archives;
mod checkouts;
mod housekeeping;
mod rig;
mod snapshots;
mod transfers;
mod uploads;
mod urls;
mod workspaces;
