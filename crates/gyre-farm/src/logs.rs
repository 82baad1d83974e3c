//! Console logs: the stored ones, and those of running items, which agents send only while somebody watches.

use std::io::{Read, Seek, SeekFrom};

use gyre_api::agent::LiveLog;
use gyre_api::attached::Bytes;
use gyre_api::attempt::Attempt;
use gyre_api::job::{ItemDetail, MAX_WAIT_SECONDS};
use gyre_api::log::{LogChunk, LogPosition, LogQuery, MAX_CHUNK_BYTES};
use gyre_api::{ErrorKind, Result};
use uuid::Uuid;

use crate::bell::{EVERYONE, Polled, Topic};
use crate::db::{Durability, Tx, params};
use crate::rows::ItemKey;
use crate::{Farm, status};

/// How much of a running execution's output is kept for those who watch.
const LIVE_WINDOW_BYTES: u64 = 8 << 20;
/// A request keeps a log coming for longer than the request can last.
const FOLLOW_MILLIS: i64 = MAX_WAIT_SECONDS as i64 * 1000 + 10_000;

pub(crate) fn append_live(tx: &mut Tx<'_>, item: ItemKey, log: &LiveLog) -> Result<()> {
    let stop = log.offset.saturating_add(log.bytes.0.len() as u64);
    tx.execute(
        "INSERT INTO live_logs (job, ordinal, execution, stop, bytes) VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
        params![item.job, item.ordinal, log.execution, stop, log.bytes.0],
    )?;
    tx.execute(
        "DELETE FROM live_logs WHERE job = ?1 AND ordinal = ?2 AND execution = ?3 AND stop < ?4",
        params![item.job, item.ordinal, log.execution, stop.saturating_sub(LIVE_WINDOW_BYTES)],
    )
}

impl Farm {
    /// One try at [`gyre_api::FarmApi::log`].
    pub fn poll_log(&self, job: Uuid, index: u32, query: LogQuery) -> Result<Polled<LogChunk>> {
        let wake = self.bell.listen([Topic::Log(job), Topic::Job(job)]);
        let (item, detail, live) = self.with_item(job, index, |tx, item| {
            let detail = status::item_detail(tx, item)?;
            let current = detail.attempts.len() as u32 + 1;
            let is_live =
                detail.status.verdict.is_none() && query.attempt.is_none_or(|number| number == current);
            let at = LogPosition {
                attempt: current,
                execution: query.execution.unwrap_or(1),
                offset: query.offset,
            };
            Ok((item, detail, is_live.then(|| read_live(tx, item, at)).transpose()?))
        })?;
        let Some(answer) = live else {
            return Ok(Polled { answer: self.read_stored(&detail, query)?, wake: None });
        };
        self.ask_for_live(item)?;
        Ok(Polled { wake: answer.bytes.0.is_empty().then_some(wake), answer })
    }

    fn ask_for_live(&self, item: ItemKey) -> Result<()> {
        let until = gyre_api::now() + FOLLOW_MILLIS;
        let sql = "SELECT name FROM leases JOIN agents ON agents.id = agent WHERE job = ?1 AND ordinal = ?2 AND followed_until < ?3";
        let Some(agent) = self
            .database
            .read(|tx| tx.optional::<String>(sql, params![item.job, item.ordinal, until - 5000]))?
        else {
            return Ok(());
        };
        self.transact(Durability::Relaxed, |books| {
            books.rings.push((Topic::Agent(agent.clone()), EVERYONE));
            let sql = "UPDATE leases SET followed_until = ?3 WHERE job = ?1 AND ordinal = ?2";
            books.tx.execute(sql, params![item.job, item.ordinal, until])
        })
    }

    fn read_stored(&self, detail: &ItemDetail, query: LogQuery) -> Result<LogChunk> {
        let missing =
            |what: String| ErrorKind::NotFound.because(format!("{:?} has no {what}", detail.status.name));
        let attempt = match query.attempt {
            Some(number) => detail.attempts.iter().find(|attempt| attempt.number == number),
            None => detail.main_attempt(),
        };
        let Some(Attempt { number, record, .. }) = attempt else {
            // An item that was cancelled before it ran has an empty log, also for one who was following it.
            let at = LogPosition { attempt: detail.attempts.len() as u32 + 1, execution: 1, offset: 0 };
            return match query.attempt {
                Some(number) if number != at.attempt => Err(missing(format!("attempt {number}"))),
                _ => Ok(LogChunk { at, bytes: Bytes::default(), live: false, next: None }),
            };
        };
        let executions = record.executions.len() as u32;
        let mut at = LogPosition {
            attempt: *number,
            execution: query.execution.unwrap_or(executions.max(1)),
            offset: query.offset,
        };
        let (mut bytes, mut size) = (Vec::new(), 0);
        match record.executions.get((at.execution as usize).wrapping_sub(1)) {
            Some(execution) => {
                size = execution.log.size();
                at.offset = query.tail.map_or(at.offset, |tail| size.saturating_sub(tail)).min(size);
                let mut log = execution.log.open(&self.store)?;
                log.seek(SeekFrom::Start(at.offset))?;
                log.take(MAX_CHUNK_BYTES).read_to_end(&mut bytes)?;
                if bytes.is_empty() && at.offset < size {
                    return Err(ErrorKind::Unavailable.because("the stored log is shorter than it was"));
                }
            }
            // The logs of an attempt whose agent was lost are lost with it.
            None if executions == 0 => {}
            None => return Err(missing(format!("execution {} in attempt {number}", at.execution))),
        }
        let offset = at.offset + bytes.len() as u64;
        let next = if offset < size {
            Some(LogPosition { offset, ..at })
        } else if at.execution < executions {
            Some(LogPosition { execution: at.execution + 1, offset: 0, ..at })
        } else {
            let more = (at.attempt as usize) < detail.attempts.len() || detail.status.verdict.is_none();
            more.then_some(LogPosition { attempt: at.attempt + 1, execution: 1, offset: 0 })
        };
        Ok(LogChunk { at, bytes: Bytes(bytes), live: false, next })
    }
}

/// The first stretch of live output at or after `from`.
fn read_live(tx: &mut Tx<'_>, item: ItemKey, from: LogPosition) -> Result<LogChunk> {
    let pieces: Vec<(u32, u64, Vec<u8>)> = tx.all(
        "SELECT execution, stop, bytes FROM live_logs WHERE job = ?1 AND ordinal = ?2 AND (execution, stop) > (?3, ?4)
         ORDER BY execution, stop LIMIT 64",
        params![item.job, item.ordinal, from.execution, from.offset],
    )?;
    let (mut at, mut next, mut bytes) = (from, from, Vec::new());
    for (execution, stop, piece) in pieces {
        let start = LogPosition { execution, offset: stop.saturating_sub(piece.len() as u64), ..from };
        if start > next {
            if !bytes.is_empty() {
                break;
            }
            (at, next) = (start, start);
        }
        bytes.extend(&piece[(next.offset - start.offset) as usize..]);
        next.offset = stop;
    }
    Ok(LogChunk { at, bytes: Bytes(bytes), live: true, next: Some(next) })
}
