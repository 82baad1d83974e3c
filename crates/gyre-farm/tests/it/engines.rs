//! Where a test's farm is: in SQLite, or in PostgreSQL if `GYRE_TEST_ENGINE` is `postgres`. `.ci/services` starts it.

use std::path::Path;

use gyre_farm::Location;
use uuid::Uuid;

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests under .ci/services"))
}

/// The URL of a farm that does not exist yet.
pub fn new_postgres_url() -> String {
    format!("{}?schema=test_{}", variable("GYRE_TEST_POSTGRES"), Uuid::new_v4().simple())
}

pub fn postgres(url: &str) -> Location {
    Location::Postgres(url.parse().unwrap())
}

pub fn chosen(dir: &Path) -> Location {
    match std::env::var("GYRE_TEST_ENGINE").as_deref() {
        Ok("postgres") => postgres(&new_postgres_url()),
        Ok("sqlite") | Err(_) => dir.join("farm.db").into(),
        Ok(other) => panic!("GYRE_TEST_ENGINE is sqlite or postgres, not {other}"),
    }
}
