//! Each topic measures a few related goals.

mod backlog;
mod fleet;
mod harness;
mod hello;
mod history;
mod items;
mod monitor;
mod own_payloads;
mod planning;
mod reading;
mod scale;
mod server_items;
mod server_payload;
mod shared_payload;
mod split;
mod storing;

use anyhow::Result;

use crate::rig::Rig;
use crate::table::Row;

pub struct Topic {
    pub name: &'static str,
    /// Under root, it runs a second time as `nobody`.
    pub also_unprivileged: bool,
    pub run: fn(&Rig) -> Result<Vec<Row>>,
}

pub const TOPICS: &[Topic] = &[
    Topic { name: "items", also_unprivileged: true, run: items::run },
    Topic { name: "shared-payload", also_unprivileged: true, run: shared_payload::run },
    Topic { name: "own-payloads", also_unprivileged: true, run: own_payloads::run },
    Topic { name: "hello", also_unprivileged: true, run: hello::run },
    Topic { name: "reading", also_unprivileged: false, run: reading::run },
    Topic { name: "storing", also_unprivileged: false, run: storing::run },
    Topic { name: "history", also_unprivileged: false, run: history::run },
    Topic { name: "split", also_unprivileged: false, run: split::run },
    Topic { name: "server-items", also_unprivileged: false, run: server_items::run },
    Topic { name: "server-payload", also_unprivileged: false, run: server_payload::run },
    Topic { name: "backlog", also_unprivileged: false, run: backlog::run },
    Topic { name: "scale", also_unprivileged: false, run: scale::run },
    Topic { name: "fleet", also_unprivileged: false, run: fleet::run },
    Topic { name: "monitor", also_unprivileged: false, run: monitor::run },
    Topic { name: "planning", also_unprivileged: false, run: planning::run },
    Topic { name: "harness", also_unprivileged: false, run: harness::run },
];
