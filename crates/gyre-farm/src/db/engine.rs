//! Either database, behind one type.

use std::path::PathBuf;
use std::sync::Arc;

use gyre_api::Result;

use super::postgres::{Address, Postgres};
use super::sqlite::Sqlite;
use super::{Durability, Tx};
use crate::bell::{Bell, Ring, Topic};

#[derive(Clone, Debug)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Address),
}

impl From<PathBuf> for Location {
    fn from(file: PathBuf) -> Self {
        Self::Sqlite(file)
    }
}

pub(crate) enum Database {
    Sqlite(Box<Sqlite>),
    Postgres(Box<Postgres>),
}

impl Database {
    /// `bell` gets the rings of other servers.
    pub fn open(location: &Location, bell: &Arc<Bell>) -> Result<Self> {
        Ok(match location {
            Location::Sqlite(file) => Self::Sqlite(Sqlite::open(file)?.into()),
            Location::Postgres(address) => Self::Postgres(Postgres::open(address, bell.clone())?.into()),
        })
    }

    /// Runs `work`, perhaps more than once, on one snapshot of what is committed.
    pub fn read<T>(&self, work: impl FnMut(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(database) => database.read(work),
            Self::Postgres(database) => database.read(work),
        }
    }

    /// Runs `work` atomically, and again if it lost a race. Returns once it is committed.
    pub fn write<T>(&self, durability: Durability, work: impl FnMut(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(database) => database.write(durability, work),
            Self::Postgres(database) => database.write(durability, work),
        }
    }

    pub fn tidy(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(database) => database.tidy(),
        }
    }

    /// Rings the bells of the other servers, which only PostgreSQL has.
    pub fn pass_on(&self, rings: &[Ring]) {
        if let Self::Postgres(database) = self {
            database.pass_on(rings);
        }
    }

    /// Rings once the transactions at work now are likely to be over. SQLite has no others.
    pub fn ring_later(&self, topic: Topic) {
        if let Self::Postgres(database) = self {
            database.ring_later(topic);
        }
    }
}
