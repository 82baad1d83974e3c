use std::io::Write;

use gyre_api::FarmApi;
use gyre_api::log::{LogPosition, LogQuery};
use uuid::Uuid;

use crate::connection::Connection;
use crate::failure::{Exit, Result};
use crate::lookup::ItemRef;
use crate::{interrupt, output};

const FOLLOW_WAIT_SECONDS: f64 = 30.0;
/// How long a running item's agent gets to send what there is so far.
const SNAPSHOT_WAIT_SECONDS: f64 = 1.5;

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    item: ItemRef,
    /// Keep printing until the item is finished
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
    /// By default, the attempt that is running or that gave the verdict
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// By default, the attempt's last
    #[arg(long, value_name = "N")]
    execution: Option<u32>,
}

impl Logs {
    pub fn run(self, json: bool) -> Result {
        interrupt::answer_with([]);
        let connection = Connection::open()?;
        let farm = &*connection.farm;
        let (job, item) = self.item.find(farm)?;
        let query = LogQuery { attempt: self.attempt, execution: self.execution, ..LogQuery::default() };
        if json {
            let mut log = Vec::new();
            copy(farm, job, item.index, query, &mut log)?;
            output::print_json(
                &serde_json::json!({"job": job, "item": item.name, "log": String::from_utf8_lossy(&log)}),
            )?;
        } else if self.follow && item.verdict.is_none() {
            follow(farm, job, item.index, query)?;
        } else {
            copy(farm, job, item.index, query, &mut std::io::stdout().lock())?;
        }
        Ok(Exit::Passed)
    }
}

fn same_log(a: LogPosition, b: LogPosition) -> bool {
    (a.attempt, a.execution) == (b.attempt, b.execution)
}

/// Copies one execution's log, as far as it goes now.
pub fn copy(farm: &dyn FarmApi, job: Uuid, index: u32, query: LogQuery, out: &mut dyn Write) -> Result<()> {
    let mut query = LogQuery { wait_seconds: SNAPSHOT_WAIT_SECONDS, ..query };
    loop {
        let chunk = farm.log(job, index, query)?;
        out.write_all(&chunk.bytes.0)?;
        match chunk.next.filter(|&next| same_log(next, chunk.at) && !chunk.bytes.0.is_empty()) {
            Some(next) => query = LogQuery::at(next, 0.0),
            None if chunk.live => {
                break output::say("The item is not finished. --follow prints the rest as it comes.");
            }
            None => break,
        }
    }
    Ok(out.flush()?)
}

fn follow(farm: &dyn FarmApi, job: Uuid, index: u32, first: LogQuery) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let mut query =
        LogQuery { execution: first.execution.or(Some(1)), wait_seconds: FOLLOW_WAIT_SECONDS, ..first };
    let mut printed: Option<LogPosition> = None;
    loop {
        let chunk = farm.log(job, index, query)?;
        match printed {
            _ if chunk.bytes.0.is_empty() => {}
            Some(last) if !same_log(last, chunk.at) => {
                output::say(&format!(
                    "--- attempt {}, execution {} ---",
                    chunk.at.attempt, chunk.at.execution
                ));
            }
            _ if chunk.at.offset > query.offset => {
                output::say(&format!(
                    "--- {} bytes skipped; the stored log will have them ---",
                    chunk.at.offset - query.offset
                ));
            }
            _ => {}
        }
        printed = Some(chunk.at).filter(|_| !chunk.bytes.0.is_empty()).or(printed);
        out.write_all(&chunk.bytes.0)?;
        out.flush()?;
        let Some(next) = chunk.next else { return Ok(()) };
        query = LogQuery::at(next, FOLLOW_WAIT_SECONDS);
    }
}
