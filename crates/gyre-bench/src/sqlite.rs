//! Bare SQLite, as durable as Gyre's, for baselines.

use std::path::Path;

use anyhow::Result;
use gyre_results::TestCase;
use rusqlite::Connection;

/// One table, with no index.
pub struct Bare(Connection);

impl Bare {
    pub fn create(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             CREATE TABLE results (name TEXT, outcome INTEGER, duration REAL)",
        )?;
        Ok(Self(connection))
    }

    pub fn commit(&mut self, cases: &[TestCase]) -> Result<()> {
        let transaction = self.0.transaction()?;
        let mut insert = transaction.prepare_cached("INSERT INTO results VALUES (?1, ?2, ?3)")?;
        for case in cases {
            insert.execute((&case.name, case.outcome as u8, case.seconds))?;
        }
        drop(insert);
        Ok(transaction.commit()?)
    }
}
