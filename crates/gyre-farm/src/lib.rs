//! The queue, leases and history. All state is in the database and the store, so a [`Farm`] can be
//! dropped, killed or opened twice at any moment.

mod agents;
mod bell;
mod benching;
mod books;
mod claim;
mod content;
mod copy;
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
mod staging;
mod status;
mod submit;
mod tokens;
mod vault;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gyre_api::job::Retention;
use gyre_api::{ErrorKind, Result};
use gyre_blobs::Store;

pub use bell::{Polled, Wake};
pub use copy::Copied;
pub use db::{FORMAT_VERSION, Location, PostgresAddress};
pub use staging::{Staged, StagedName};
pub use tokens::new_secret;
pub use vault::Bucket;

use bell::{Bell, Ring};
use books::Books;
use db::{Database, Durability};
use own_pool::OwnPool;
use vault::Vault;

pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
pub const DEFAULT_RETENTION: Retention = Retention { keep_days: 90.0 };

#[derive(Clone, Debug)]
pub struct Options {
    pub database: Location,
    /// Holds all content, of which the store is then a cache.
    pub bucket: Option<Arc<dyn Bucket>>,
    pub lease: Duration,
    pub retention: Retention,
    /// Jobs sent through this handle belong to this process, and only agents that call it get their items.
    pub local: bool,
}

impl Options {
    pub fn new(database: impl Into<Location>) -> Self {
        Self {
            database: database.into(),
            bucket: None,
            lease: DEFAULT_LEASE,
            retention: DEFAULT_RETENTION,
            local: false,
        }
    }
}

pub struct Farm {
    database: Arc<Database>,
    /// Where local senders keep their locks.
    dir: PathBuf,
    store: Store,
    vault: Option<Arc<Vault>>,
    bell: Arc<Bell>,
    lease: Duration,
    retention: Retention,
    own_pool: Option<OwnPool>,
    signing_key: OnceLock<[u8; 32]>,
}

impl Farm {
    /// Opens the database, creating or migrating it as needed.
    pub fn open(options: Options, store: Store) -> Result<Self> {
        let Options { database, bucket, lease, retention, local } = options;
        let dir = match &database {
            Location::Sqlite(file) => file.parent().unwrap_or(file).to_owned(),
            Location::Postgres(_) => store.path().to_owned(),
        };
        let unusable =
            |error| ErrorKind::Unavailable.because(format!("cannot use {}: {error}", dir.display()));
        std::fs::create_dir_all(&dir).map_err(unusable)?;
        let own_pool = local.then(|| OwnPool::create(&dir)).transpose().map_err(unusable)?;
        let bell = Arc::default();
        let database = Arc::new(Database::open(&database, &bell)?);
        let vault = if local { None } else { Vault::open(&database, bucket)? };
        if let Some(vault) = &vault {
            store.become_cache_of(vault.clone());
        }
        let farm = Self {
            database,
            dir,
            store,
            vault,
            bell,
            lease,
            retention,
            own_pool,
            signing_key: OnceLock::new(),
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

    /// Runs `work` in a transaction, and then wakes those who wait for what it changed. It may run more than once.
    fn transact<T>(
        &self,
        durability: Durability,
        mut work: impl FnMut(&mut Books<'_>) -> Result<T>,
    ) -> Result<T> {
        let (value, rings) = self.database.write(durability, |tx| {
            let mut books = Books::open(tx, gyre_api::now());
            Ok((work(&mut books)?, books.close()?))
        })?;
        self.ring(rings);
        Ok(value)
    }

    /// Wakes waiters on every server.
    fn ring(&self, rings: Vec<Ring>) {
        self.database.pass_on(&rings);
        self.bell.ring(rings);
    }
}
