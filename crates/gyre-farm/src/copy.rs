//! Copying a whole farm, to move it or to back it up.

use std::collections::HashSet;
use std::io::{self, Read};

use gyre_api::{ErrorKind, Result};
use gyre_blobs::{PackLimits, Remote, Store};
use gyre_digest::Digest;
use serde::Serialize;

use crate::db::{Database, Durability, Tx, params};
use crate::{Farm, garbage};

/// These describe the database and its bucket, not the farm.
const OWN_TABLES: [&str; 4] = ["format", "bucket", "packs", "blobs"];
/// Between batches, a bucket's cache is emptied if it holds more than this.
const CACHE_BYTES: u64 = 1 << 30;
const BATCH_BLOBS: usize = 5000;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Copied {
    pub jobs: u64,
    pub files: u64,
    /// Files that jobs refer to and the farm no longer had, such as the evicted payloads of local runs.
    pub absent_files: u64,
}

impl Farm {
    /// Copies this farm, as it is at one moment, into an empty one. It may be at work meanwhile. If this fails,
    /// `target` is still empty, and another try sends only the files that it lacks.
    pub fn copy_into(&self, target: &Self) -> Result<Copied> {
        if self.vault.is_some() || !matches!(*self.database, Database::Sqlite(_)) {
            let message = "only a farm in SQLite and a folder can be copied: back up PostgreSQL and buckets with their own tools";
            return Err(ErrorKind::Invalid.because(message));
        }
        self.database.read(|source| {
            let mut tables: Vec<String> = source.all(
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
                params![],
            )?;
            tables.retain(|table| !OWN_TABLES.contains(&&**table));
            target.database.read(|tx| require_empty(tx, &tables))?;
            let (files, absent_files) = self.copy_content(source, target)?;
            target.database.write(Durability::Full, |tx| {
                tx.take_turn("migration")?;
                require_empty(tx, &tables)?;
                tables.iter().try_for_each(|table| copy_table(source, tx, table))?;
                let counters: Vec<(String, i64)> =
                    source.all("SELECT name, seq FROM sqlite_sequence", params![])?;
                (counters.iter().filter(|(table, last)| tables.contains(table) && *last > 0))
                    .try_for_each(|(table, last)| tx.continue_ids(table, *last))
            })?;
            Ok(Copied { jobs: source.one("SELECT count(*) FROM jobs", params![])?, files, absent_files })
        })
    }

    fn copy_content(&self, source: &mut Tx<'_>, target: &Self) -> Result<(u64, u64)> {
        // Only the payloads of finished jobs are ever dropped on purpose.
        let needed = garbage::roots(source, false)?;
        let lost = self.store.missing(&self.store.expand(&needed)?)?.len();
        if lost > 0 {
            let folder = self.store.path().display();
            let message =
                format!("{folder} lacks {lost} of the farm's files: is it the storage that the server uses?");
            return Err(ErrorKind::Invalid.because(message));
        }
        // In this order the files of one folder share packs.
        let digests = self.store.expand(&garbage::roots(source, true)?)?;
        let mut absent = 0;
        for batch in digests.chunks(BATCH_BLOBS) {
            let lacking: HashSet<_> = self.store.missing(batch)?.into_iter().collect();
            let present: Vec<Digest> = batch.iter().copied().filter(|it| !lacking.contains(it)).collect();
            self.store.push(&Nearby(&target.store), &[], &present)?;
            target.store.sync()?;
            target.trim_cache(CACHE_BYTES)?;
            absent += lacking.len() as u64;
        }
        Ok((digests.len() as u64 - absent, absent))
    }
}

fn require_empty(tx: &mut Tx<'_>, tables: &[String]) -> Result<()> {
    for table in tables {
        if tx.optional::<i64>(&format!("SELECT 1 FROM {table} LIMIT 1"), params![])?.is_some() {
            let message = format!("the target already holds a farm (it has {table}): name an empty one");
            return Err(ErrorKind::Conflict.because(message));
        }
    }
    Ok(())
}

fn copy_table(source: &mut Tx<'_>, target: &mut Tx<'_>, table: &str) -> Result<()> {
    let columns: Vec<String> = source.all("SELECT name FROM pragma_table_info(?1)", params![table])?;
    let marks: Vec<String> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
    let (names, marks) = (columns.join(", "), marks.join(", "));
    let insert = format!("INSERT INTO {table} ({names}) VALUES ({marks})");
    source.run(&format!("SELECT {names} FROM {table}"), params![], &mut |mut row| {
        target.execute(&insert, &columns.iter().map(|_| row.borrow()).collect::<Result<Vec<_>>>()?)
    })
}

/// Another store in this process.
struct Nearby<'a>(&'a Store);

impl Remote for Nearby<'_> {
    fn missing(&self, digests: &[Digest]) -> io::Result<Vec<Digest>> {
        self.0.missing(digests).map_err(io::Error::other)
    }

    fn upload(&self, pack: &mut dyn Read) -> io::Result<()> {
        let limits = PackLimits { max_bytes: u64::MAX, ..PackLimits::default() };
        self.0.read_pack(pack, limits).map(drop).map_err(io::Error::other)
    }

    fn download(&self, digests: &[Digest]) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.pack(digests)))
    }
}
