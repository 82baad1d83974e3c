//! Opening the farm that a configuration names, and copying it to another.

use std::path::Path;
use std::sync::Arc;

use gyre_api::{ErrorKind, Result};
use gyre_blobs::Store;
use gyre_farm::{Bucket, Copied, Farm, Location};

use crate::Config;
use crate::bucket::CloudBucket;

/// In the home folder. Never the store of a farm that has no bucket, since anything in a cache may be evicted.
const CACHE_FOLDER: &str = "bucket-cache";

pub(crate) fn open_farm(config: &Config, home: &Path) -> Result<Farm> {
    let database = config.database(home)?;
    let (folder, bucket) = match config
        .storage
        .as_ref()
        .map(|place| &place.text)
        .filter(|text| CloudBucket::is_meant_by(text))
    {
        Some(url) => (home.join(CACHE_FOLDER), Some(Arc::new(CloudBucket::open(url)?) as Arc<dyn Bucket>)),
        None => (config.storage_path(home)?, None),
    };
    if let Location::Sqlite(file) = &database {
        create_private(file).map_err(|error| {
            ErrorKind::Invalid.because(format!("cannot create {}: {error}", file.display()))
        })?;
    }
    let options = gyre_farm::Options {
        bucket,
        lease: gyre_api::seconds(config.lease_seconds),
        retention: gyre_api::job::Retention { keep_days: config.keep_days },
        ..gyre_farm::Options::new(database)
    };
    Farm::open(options, Store::open(folder)?)
}

/// Copies a farm in SQLite and a folder into an empty one of any kind. Each is a configuration and a home folder.
pub fn copy_farm(from: (&Config, &Path), to: (&Config, &Path)) -> Result<Copied> {
    if let Location::Sqlite(file) = from.0.database(from.1)?
        && !file.is_file()
    {
        return Err(ErrorKind::Invalid.because(format!("there is no farm at {}", file.display())));
    }
    let source = open_farm(from.0, from.1)?;
    source.copy_into(&open_farm(to.0, to.1)?)
}

/// The database holds the secrets in payload URLs, and work items may run on this machine too.
fn create_private(database: &Path) -> std::io::Result<()> {
    database.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(database) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
