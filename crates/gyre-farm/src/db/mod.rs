//! The little that the farm needs of a database.
//!
//! Queries keep to the SQL that SQLite and PostgreSQL share. Parameters are `?1`, `?2` and so on. A row lock is
//! a comment, `/*FOR UPDATE*/`, since SQLite has one writer at a time and no such clause.

mod engine;
mod migrate;
mod postgres;
mod sqlite;
mod value;

use std::sync::LazyLock;

use gyre_api::Result;

pub(crate) use engine::Database;
pub use engine::Location;
pub use migrate::FORMAT_VERSION;
pub use postgres::Address as PostgresAddress;
pub(crate) use value::{FromValue, Json, Row, ToValue, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Durability {
    /// On disk before the call returns.
    Full,
    /// Survives the process but perhaps not a power cut. For heartbeats and leases, which agents make good.
    Relaxed,
}

const BATCH: usize = 100;
static BATCH_LIST: LazyLock<String> =
    LazyLock::new(|| (2..BATCH + 2).map(|number| format!("?{number}")).collect::<Vec<_>>().join(","));

/// An open transaction.
pub(crate) trait Connection {
    fn run(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()>;

    /// Runs a query once for each of `keys`, with as few round trips as the engine allows.
    fn run_each(
        &mut self,
        sql: &str,
        keys: &[&[Value<'_>]],
        each: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        keys.iter().try_for_each(|key| self.run(sql, key, each))
    }

    /// The statement may be held back until the next query or the commit, which then reports its failure.
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.run(sql, params, &mut |_| Ok(()))
    }

    /// As [`Self::execute`], for a statement that joins many rows, however few the planner expects.
    fn execute_join(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.execute(sql, params)
    }

    /// Whether each value of an `IN` list is sure to be looked up in an index.
    fn seeks_lists(&self) -> bool {
        true
    }

    /// Waits for the other transactions that took a turn at `what`, where there is no row to lock.
    fn take_turn(&mut self, _what: &str) -> Result<()> {
        Ok(())
    }

    /// Makes the table's next id follow `last`, after rows were inserted with their ids.
    fn continue_ids(&mut self, table: &str, last: i64) -> Result<()>;
}

pub(crate) type Tx<'a> = dyn Connection + 'a;

impl Tx<'_> {
    pub fn map<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        mut read: impl FnMut(&mut Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.run(sql, params, &mut |mut row| read(&mut row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn all<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        self.map(sql, params, T::from_row)
    }

    /// Runs `sql`, which has the parameter `?1` and ends in `IN`, for `key` and every one of `values`.
    pub fn all_among<T: FromRow>(&mut self, sql: &str, key: i64, values: &[impl ToValue]) -> Result<Vec<T>> {
        if !self.seeks_lists() {
            let keys = values.iter().map(|value| [Value::Int(key), value.to_value()]);
            return self.all_each(&format!("{sql} (?2)"), &keys.collect::<Vec<_>>());
        }
        let mut rows = Vec::new();
        for values in values.chunks(BATCH) {
            // Padded with nulls, so that few statements are prepared.
            let size = if values.len() == 1 { 1 } else { BATCH };
            let values =
                values.iter().map(ToValue::to_value).chain(std::iter::repeat(Value::Null)).take(size);
            let params: Vec<_> = std::iter::once(Value::Int(key)).chain(values).collect();
            rows.extend(
                self.all(&format!("{sql} ({})", if size == 1 { "?2" } else { &BATCH_LIST }), &params)?,
            );
        }
        Ok(rows)
    }

    fn all_each<T: FromRow, const N: usize>(&mut self, sql: &str, keys: &[[Value<'_>; N]]) -> Result<Vec<T>> {
        let mut rows = Vec::with_capacity(keys.len());
        let keys: Vec<&[Value<'_>]> = keys.iter().map(|key| &key[..]).collect();
        self.run_each(sql, &keys, &mut |mut row| T::from_row(&mut row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The one row that `sql` gives for each of `keys`.
    pub fn one_each<T: FromRow, const N: usize>(
        &mut self,
        sql: &str,
        keys: impl Iterator<Item = [i64; N]>,
    ) -> Result<Vec<T>> {
        let keys: Vec<_> = keys.map(|key| key.map(Value::Int)).collect();
        let rows = self.all_each(sql, &keys)?;
        if rows.len() == keys.len() {
            Ok(rows)
        } else {
            Err(value::damaged(format_args!("no row for {sql}")))
        }
    }

    pub fn optional<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.pop())
    }

    pub fn one<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<T> {
        self.optional(sql, params)?.ok_or_else(|| value::damaged(format_args!("no row for {sql}")))
    }
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: &mut Row<'_>) -> Result<Self>;
}

impl<T: FromValue> FromRow for T {
    fn from_row(row: &mut Row<'_>) -> Result<Self> {
        row.take()
    }
}

macro_rules! tuple_from_row {
    ($($name:ident)+) => {
        impl<$($name: FromRow),+> FromRow for ($($name,)+) {
            fn from_row(row: &mut Row<'_>) -> Result<Self> {
                Ok(($($name::from_row(row)?,)+))
            }
        }
    };
}
tuple_from_row!(A B);
tuple_from_row!(A B C);
tuple_from_row!(A B C D);
tuple_from_row!(A B C D E);

/// Reads a struct from columns selected in the order given.
macro_rules! from_row {
    ($name:ty { $($field:ident),+ $(,)? }) => {
        impl $crate::db::FromRow for $name {
            fn from_row(row: &mut $crate::db::Row<'_>) -> gyre_api::Result<Self> {
                Ok(Self { $($field: $crate::db::FromRow::from_row(row)?),+ })
            }
        }
    };
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::db::ToValue::to_value(&$value)),*] };
}

pub(crate) use {from_row, params};

/// A pattern for `LIKE ... ESCAPE '\'` that matches `text` alone.
pub(crate) fn like_literal(text: &str) -> String {
    text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_")
}
