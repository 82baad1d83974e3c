//! Brings a database of any earlier format up to date.

use gyre_api::{ErrorKind, Result};

use super::{Tx, params};

/// Step `n` turns format `n` into format `n + 1`. A released step never changes.
const STEPS: [&str; 1] = [include_str!("0001-farm.sql")];

pub const FORMAT_VERSION: u32 = STEPS.len() as u32;

/// What an engine writes for each placeholder in the steps.
pub(super) struct Dialect {
    /// `{id}`: a primary key that counts up and is never used again.
    pub id: &'static str,
    /// `{bytes}`.
    pub bytes: &'static str,
    /// `{clustered}`: the table's rows are kept in its primary key.
    pub clustered: &'static str,
    /// `TEXT`, compared byte by byte.
    pub text: &'static str,
}

pub(super) fn stored_version(tx: &mut Tx<'_>) -> Result<u32> {
    let version = tx.one("SELECT coalesce(max(version), 0) FROM format", params![])?;
    if version > FORMAT_VERSION {
        return Err(ErrorKind::Invalid.because(format!(
            "the farm's data has format {version} and this Gyre reads up to {FORMAT_VERSION}: upgrade Gyre"
        )));
    }
    Ok(version)
}

pub(super) fn migrate(tx: &mut Tx<'_>, dialect: &Dialect) -> Result<()> {
    tx.execute("CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)", params![])?;
    let stored = stored_version(tx)?;
    for (version, step) in (1u32..).zip(STEPS).skip(stored as usize) {
        let step = step
            .replace("TEXT", dialect.text)
            .replace("{id}", dialect.id)
            .replace("{bytes}", dialect.bytes)
            .replace("{clustered}", dialect.clustered);
        for statement in step.split(';').filter(|statement| !statement.trim().is_empty()) {
            tx.execute(statement, params![])?;
        }
        tx.execute("INSERT INTO format (version) VALUES (?1)", params![version])?;
    }
    Ok(())
}
