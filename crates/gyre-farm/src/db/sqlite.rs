//! SQLite, with one writer whose concurrent callers share a commit, and any number of readers.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gyre_api::{Error, ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};
use rusqlite::types::{Assign, ValueRef};

use super::migrate::{Dialect, FORMAT_VERSION, migrate, stored_version};
use super::value::Columns;
use super::{Connection, Durability, Row, Tx, Value, params};

const DIALECT: Dialect = Dialect {
    id: "INTEGER PRIMARY KEY AUTOINCREMENT",
    bytes: "BLOB",
    clustered: "WITHOUT ROWID",
    text: "TEXT",
};
/// How long to wait for another process to finish writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a commit may be put off so that more writers can join it.
const LONGEST_GROUP: Duration = Duration::from_millis(10);
const IDLE_READERS: usize = 8;

pub(crate) struct Sqlite {
    path: PathBuf,
    readers: Mutex<Vec<Session>>,
    writer: Mutex<Writer>,
    queued_writers: AtomicUsize,
}

struct Writer {
    session: Session,
    durability: Durability,
    open: Option<Group>,
}

/// The writes that will share one commit.
struct Group {
    begun: Instant,
    outcome: Arc<OnceLock<Result<()>>>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let mut session = Session::open(path)?;
        session.batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY")?;
        let current = stored_version(&mut session).is_ok_and(|version| version == FORMAT_VERSION);
        let writer = Writer { session, durability: Durability::Full, open: None };
        let database = Self {
            path: path.to_owned(),
            readers: Mutex::default(),
            writer: Mutex::new(writer),
            queued_writers: 0.into(),
        };
        if !current {
            // Changing the journal mode ignores the busy timeout, so first starts take turns.
            let turn = std::fs::File::create(path.with_extension("lock"))?;
            turn.lock()?;
            database.writer.lock().session.batch("PRAGMA journal_mode = WAL")?;
            database.write(Durability::Relaxed, |tx| migrate(tx, &DIALECT))?;
        }
        Ok(database)
    }

    /// Runs `work` on one snapshot of what is committed.
    pub fn read<T>(&self, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut session = idle.map_or_else(|| Session::open(&self.path), Ok)?;
        session.control("BEGIN")?;
        let value = work(&mut session);
        session.control("COMMIT")?;
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(session);
        }
        value
    }

    /// Runs `work` atomically. Returns once it is committed.
    pub fn write<T>(&self, durability: Durability, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.queued_writers.fetch_add(1, Ordering::SeqCst);
        let mut writer = self.writer.lock();
        self.queued_writers.fetch_sub(1, Ordering::SeqCst);

        let joins = writer.open.is_some();
        let outcome = writer.join(durability)?;
        // The writers queued behind must not be left waiting for a commit that nobody makes.
        let value = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            if joins { writer.session.in_savepoint(work) } else { work(&mut writer.session) }
        }))
        .unwrap_or_else(|_| {
            Err(writer.abort(ErrorKind::Unavailable.because("the farm failed while writing")))
        });
        match &value {
            Err(error) if !joins || writer.session.inner.is_autocommit() => {
                writer.abort(ErrorKind::Unavailable.because(error));
            }
            _ if writer.can_wait() && self.queued_writers.load(Ordering::SeqCst) > 0 => {
                MutexGuard::unlock_fair(writer);
            }
            _ => writer.commit(),
        }
        let value = value?;
        outcome.wait().clone().map(|()| value)
    }
}

impl Writer {
    fn join(&mut self, durability: Durability) -> Result<Arc<OnceLock<Result<()>>>> {
        if let Some(group) = &self.open {
            return Ok(group.outcome.clone());
        }
        if self.durability != durability {
            self.session.batch(match durability {
                Durability::Full => "PRAGMA synchronous = FULL",
                Durability::Relaxed => "PRAGMA synchronous = NORMAL",
            })?;
            self.durability = durability;
        }
        self.session.control("BEGIN IMMEDIATE")?;
        Ok(self.open.insert(Group { begun: Instant::now(), outcome: Arc::default() }).outcome.clone())
    }

    /// A relaxed commit is cheap, and no writer that needs a full one may join it.
    fn can_wait(&self) -> bool {
        self.durability == Durability::Full
            && self.open.as_ref().is_some_and(|group| group.begun.elapsed() < LONGEST_GROUP)
    }

    fn commit(&mut self) {
        match self.session.control("COMMIT") {
            Ok(()) => self.close(Ok(())),
            Err(error) => drop(self.abort(error)),
        }
    }

    fn abort(&mut self, error: Error) -> Error {
        // After some errors, such as a full disk, SQLite has rolled back by itself.
        let _ = self.session.control("ROLLBACK");
        self.close(Err(error.clone()));
        error
    }

    fn close(&mut self, outcome: Result<()>) {
        if let Some(group) = self.open.take() {
            group.outcome.get_or_init(|| outcome);
        }
    }
}

struct Session {
    inner: rusqlite::Connection,
    path: PathBuf,
}

impl Session {
    fn open(path: &Path) -> Result<Self> {
        let inner = rusqlite::Connection::open(path).map_err(|error| failure(path, &error))?;
        inner.busy_timeout(BUSY_TIMEOUT).map_err(|error| failure(path, &error))?;
        inner.set_prepared_statement_cache_capacity(128);
        Ok(Self { inner, path: path.to_owned() })
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.inner.execute_batch(sql).map_err(|error| failure(&self.path, &error))
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.run(sql, &[], &mut |_| Ok(()))
    }

    fn in_savepoint<T>(&mut self, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.control("SAVEPOINT joined")?;
        let value = work(self);
        if value.is_err() && self.control("ROLLBACK TO joined").is_err() {
            let _ = self.control("ROLLBACK");
            return value;
        }
        self.control("RELEASE joined").and(value)
    }
}

fn failure(path: &Path, error: &rusqlite::Error) -> Error {
    ErrorKind::Unavailable.because(format!("the database {} failed: {error}", path.display()))
}

impl Connection for Session {
    fn run(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let failed = |error| failure(&self.path, &error);
        let mut statement = self.inner.prepare_cached(sql).map_err(failed)?;
        let mut rows = statement.query(rusqlite::params_from_iter(params)).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            each(Row::new(row))?;
        }
        Ok(())
    }

    fn continue_ids(&mut self, table: &str, last: i64) -> Result<()> {
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?1", params![table])?;
        self.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (?1, ?2)", params![table, last])
    }
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Value::Null => to.assign_null(),
            Value::Int(int) => to.assign_int(*int),
            Value::Real(real) => to.assign_real(*real),
            Value::Text(text) => to.assign_transient_text(text),
            Value::Blob(bytes) => to.assign_transient_blob(bytes),
        }
    }
}

impl Columns for rusqlite::Row<'_> {
    fn column(&self, index: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(index).map_err(super::value::damaged)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(int) => Value::Int(int),
            ValueRef::Real(real) => Value::Real(real),
            ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(super::value::damaged)?.into()),
            ValueRef::Blob(bytes) => Value::Blob(bytes),
        })
    }
}
