//! Prepared statements on one connection. Those that return nothing are held back and sent with the next query.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use gyre_api::{Error, Result};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, BindError};
use postgres_protocol::{IsNull, Oid};

use super::wire::{Connector, Refusal, Wire};
use crate::db::value::{Columns, damaged};
use crate::db::{Connection, Row, Value, params};

const BYTEA: Oid = 17;
const INT8: Oid = 20;
const INT4: Oid = 23;
const TEXT: Oid = 25;
const FLOAT8: Oid = 701;
const INFERRED: Oid = 0;
/// The replies to what is held back must fit in the socket's buffers, or both sides would wait to write.
const MAX_HELD_STATEMENTS: usize = 400;
const MAX_HELD_BYTES: usize = 1 << 20;

type Each<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<()>;

/// Why a session can no longer be used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// It lost a race with another transaction, and was rolled back.
    Conflict,
    Disconnected,
    Other,
}

pub(super) struct Session {
    connector: Arc<Connector>,
    wire: Wire,
    numbers: HashMap<String, usize>,
    statements: Vec<Statement>,
    /// The statements whose columns, and whose results, the server has yet to send.
    undescribed: VecDeque<usize>,
    unfinished: VecDeque<usize>,
    /// Batches whose replies have not been read.
    unanswered: usize,
    answered: bool,
    /// Closing the connection then is all the recovery there is.
    pub fault: Option<(Fault, Error)>,
}

struct Statement {
    name: String,
    columns: Vec<Oid>,
}

fn translate(sql: &str) -> String {
    // SQLite's LIKE ignores letter case.
    sql.replace(" LIKE ?", " ILIKE ?").replace('?', "$").replace("/*", "").replace("*/", "")
}

/// PostgreSQL's text cannot hold NUL, which the name of a test can.
fn escape(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte < 2) {
        true => text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02").into(),
        false => text.into(),
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    match text.contains('\x01') {
        true => text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01").into(),
        false => text.into(),
    }
}

fn type_of(value: &Value<'_>) -> Oid {
    match value {
        Value::Null => INFERRED,
        Value::Int(_) => INT8,
        Value::Real(_) => FLOAT8,
        Value::Text(_) => TEXT,
        Value::Blob(_) => BYTEA,
    }
}

/// Numbers go as text, which suits whatever type was inferred for a parameter that was null at first.
fn encode(value: &Value<'_>, to: &mut BytesMut) -> std::result::Result<IsNull, std::fmt::Error> {
    match value {
        Value::Null => return Ok(IsNull::Yes),
        Value::Int(int) => write!(to, "{int}")?,
        Value::Real(real) => write!(to, "{real:e}")?,
        Value::Text(text) => to.extend_from_slice(escape(text).as_bytes()),
        Value::Blob(bytes) => to.extend_from_slice(bytes),
    }
    Ok(IsNull::No)
}

impl Session {
    pub fn open(connector: &Arc<Connector>) -> Result<Self> {
        Ok(Self {
            wire: connector.connect(None).map_err(|error| connector.failure(&error))?,
            connector: connector.clone(),
            numbers: HashMap::new(),
            statements: Vec::new(),
            undescribed: VecDeque::new(),
            unfinished: VecDeque::new(),
            unanswered: 0,
            answered: false,
            fault: None,
        })
    }

    pub fn mark(&mut self) {
        self.answered = false;
    }

    /// Whether the server has been heard from since [`Self::mark`].
    pub fn has_been_answered(&self) -> bool {
        self.answered
    }

    /// Sends what is held back, and waits for it to succeed.
    pub fn settle(&mut self) -> Result<()> {
        self.round_trip(0, &mut |_| Ok(()))
    }

    /// Sends what is held back. The next query reads the replies.
    pub fn dispatch(&mut self) -> Result<()> {
        frontend::sync(&mut self.wire.output);
        self.unanswered += 1;
        self.guarded(|session| session.wire.send())
    }

    fn round_trip(&mut self, queries: usize, each: Each<'_>) -> Result<()> {
        self.dispatch()?;
        self.guarded(|session| session.read_replies(queries, each))?
    }

    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        if let Some((_, error)) = &self.fault {
            return Err(error.clone());
        }
        work(self).map_err(|cause| {
            let fault = match Refusal::within(&cause).map(|refusal| &*refusal.code) {
                // A failure to serialise, a deadlock, and a key that another inserted first.
                Some("40001" | "40P01" | "23505") => Fault::Conflict,
                // The server is shutting down, or has crashed.
                None | Some("57P01" | "57P02" | "57P05") => Fault::Disconnected,
                Some(_) => Fault::Other,
            };
            self.fault.insert((fault, self.connector.failure(&cause))).1.clone()
        })
    }

    fn prepare(&mut self, sql: &str, params: &[Value<'_>]) -> io::Result<usize> {
        if let Some(&number) = self.numbers.get(sql) {
            return Ok(number);
        }
        let number = self.statements.len();
        let name = format!("s{number}");
        frontend::parse(&name, &translate(sql), params.iter().map(type_of), &mut self.wire.output)?;
        frontend::describe(b'S', &name, &mut self.wire.output)?;
        self.statements.push(Statement { name, columns: Vec::new() });
        self.numbers.insert(sql.to_owned(), number);
        self.undescribed.push_back(number);
        Ok(number)
    }

    fn hold(&mut self, sql: &str, params: &[Value<'_>]) -> io::Result<()> {
        let number = self.prepare(sql, params)?;
        let (name, output) = (&self.statements[number].name, &mut self.wire.output);
        let formats = params.iter().map(|value| i16::from(matches!(value, Value::Blob(_))));
        frontend::bind("", name, formats, params, |value, to| Ok(encode(value, to)?), [1], output).map_err(
            |error| match error {
                BindError::Conversion(error) => io::Error::other(error),
                BindError::Serialization(error) => error,
            },
        )?;
        self.unfinished.push_back(number);
        frontend::execute("", 0, output)
    }

    /// Hands `each` the rows of the last `queries` statements. Its first error is returned once all is read.
    fn read_replies(&mut self, queries: usize, each: Each<'_>) -> io::Result<Result<()>> {
        let (mut outcome, mut ranges) = (Ok(()), Vec::new());
        while self.unanswered > 0 {
            match self.wire.receive()? {
                Message::DataRow(row)
                    if (1..=queries).contains(&self.unfinished.len()) && outcome.is_ok() =>
                {
                    ranges.clear();
                    row.ranges().for_each(|range| {
                        ranges.push(range);
                        Ok(())
                    })?;
                    let types = &self.statements[self.unfinished[0]].columns;
                    outcome = each(Row::new(&Fields { bytes: row.buffer(), ranges: &ranges, types }));
                }
                Message::CommandComplete(_) | Message::EmptyQueryResponse => {
                    self.unfinished.pop_front();
                }
                Message::NoData => _ = self.undescribed.pop_front(),
                Message::RowDescription(body) => {
                    if let Some(number) = self.undescribed.pop_front() {
                        self.statements[number].columns =
                            body.fields().map(|it| Ok(it.type_oid())).collect()?;
                    }
                }
                Message::ReadyForQuery(_) => self.unanswered -= 1,
                _ => {}
            }
        }
        self.answered = true;
        Ok(outcome)
    }
}

impl Connection for Session {
    fn run(&mut self, sql: &str, params: &[Value<'_>], each: Each<'_>) -> Result<()> {
        self.run_each(sql, &[params], each)
    }

    fn run_each(&mut self, sql: &str, keys: &[&[Value<'_>]], each: Each<'_>) -> Result<()> {
        keys.chunks(MAX_HELD_STATEMENTS).try_for_each(|keys| {
            self.guarded(|session| keys.iter().try_for_each(|key| session.hold(sql, key)))?;
            self.round_trip(keys.len(), each)
        })
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        if self.unfinished.len() >= MAX_HELD_STATEMENTS || self.wire.output.len() >= MAX_HELD_BYTES {
            self.settle()?;
        }
        self.guarded(|session| session.hold(sql, params))
    }

    fn execute_join(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.execute("SET LOCAL enable_nestloop = off", params![])?;
        self.execute(sql, params)?;
        self.execute("SET LOCAL enable_nestloop = on", params![])
    }

    /// Until a table that has grown is analysed, the planner would rather scan it for each list.
    fn seeks_lists(&self) -> bool {
        false
    }

    fn take_turn(&mut self, what: &str) -> Result<()> {
        let name = format!("gyre {} {what}", self.connector.address.schema);
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended(?1, 0))", params![name])
    }

    fn continue_ids(&mut self, table: &str, last: i64) -> Result<()> {
        self.execute("SELECT setval(pg_get_serial_sequence(?1, 'id'), ?2)", params![table, last])
    }
}

struct Fields<'a> {
    bytes: &'a [u8],
    ranges: &'a [Option<Range<usize>>],
    types: &'a [Oid],
}

impl Columns for Fields<'_> {
    fn column(&self, index: usize) -> Result<Value<'_>> {
        let field = self.ranges.get(index).zip(self.types.get(index));
        let (Some(range), &kind) = field.ok_or_else(|| damaged(format_args!("no column {index}")))? else {
            return Ok(Value::Null);
        };
        let bytes = &self.bytes[range.clone()];
        Ok(match kind {
            INT8 => Value::Int(i64::from_be_bytes(bytes.try_into().map_err(damaged)?)),
            INT4 => Value::Int(i32::from_be_bytes(bytes.try_into().map_err(damaged)?).into()),
            FLOAT8 => Value::Real(f64::from_be_bytes(bytes.try_into().map_err(damaged)?)),
            TEXT => Value::Text(unescape(str::from_utf8(bytes).map_err(damaged)?)),
            BYTEA => Value::Blob(bytes),
            // The sum of integers is one such, unless it is cast to BIGINT.
            _ => return Err(damaged(format_args!("column {index} has the unexpected type {kind}"))),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_comes_back_as_it_was(text in "[\\x00-\\x04a]{0,8}") {
            let stored = escape(&text);
            prop_assert!(!stored.contains('\0'));
            prop_assert_eq!(unescape(&stored), &*text);
        }
    }
}
