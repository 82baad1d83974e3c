//! The queue, leases and history. All state is in the database and the store, so a [`Farm`] can be
//! dropped, killed or opened twice at any moment.

mod agents;
mod bell;
mod benching;
mod books;
mod claim;
mod content;
mod db;
mod deadlines;
mod ending;
mod exchange;
mod garbage;
mod history;
mod logs;
mod own_pool;
mod queues;
mod reach;
mod rows;
mod service;
mod status;
mod submit;
mod tokens;

use std::path::PathBuf;
use std::time::Duration;

use gyre_api::job::Retention;
use gyre_api::{ErrorKind, Result};
use gyre_blobs::Store;

pub use bell::{Polled, Wake};
pub use db::FORMAT_VERSION;
pub use tokens::new_secret;

use bell::Bell;
use books::Books;
use db::{Database, Durability};
use own_pool::OwnPool;

pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
pub const DEFAULT_RETENTION: Retention = Retention { keep_days: 90.0 };

#[derive(Clone, Debug)]
pub struct Options {
    /// The SQLite file.
    pub database: PathBuf,
    pub lease: Duration,
    pub retention: Retention,
    /// Jobs sent through this handle belong to this process, and only agents that call it get their items.
    pub local: bool,
}

impl Options {
    pub fn new(database: PathBuf) -> Self {
        Self { database, lease: DEFAULT_LEASE, retention: DEFAULT_RETENTION, local: false }
    }
}

pub struct Farm {
    database: Database,
    /// The database's folder.
    dir: PathBuf,
    store: Store,
    bell: Bell,
    lease: Duration,
    retention: Retention,
    own_pool: Option<OwnPool>,
}

impl Farm {
    /// Opens the database, creating or migrating it as needed.
    pub fn open(options: Options, store: Store) -> Result<Self> {
        let Options { database, lease, retention, local } = options;
        let dir = database.parent().unwrap_or(&database).to_owned();
        let unusable =
            |error| ErrorKind::Unavailable.because(format!("cannot use {}: {error}", dir.display()));
        std::fs::create_dir_all(&dir).map_err(unusable)?;
        let own_pool = local.then(|| OwnPool::create(&dir)).transpose().map_err(unusable)?;
        let farm = Self {
            database: Database::open(&database)?,
            dir,
            store,
            bell: Bell::default(),
            lease,
            retention,
            own_pool,
        };
        farm.cancel_orphans()?;
        Ok(farm)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// Runs `work` in a transaction, and then wakes those who wait for what it changed.
    fn transact<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&mut Books<'_>) -> Result<T>,
    ) -> Result<T> {
        let (value, rings) = self.database.write(durability, |tx| {
            let mut books = Books::open(tx, gyre_api::now());
            Ok((work(&mut books)?, books.close()?))
        })?;
        self.bell.ring(rings);
        Ok(value)
    }
}
