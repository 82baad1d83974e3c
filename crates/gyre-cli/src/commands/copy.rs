//! `gyre backup` and `gyre migrate`.

use std::path::{Path, PathBuf};

use gyre_server::Config;

use super::server::DataArgs;
use crate::failure::{Exit, Result};
use crate::home::Home;
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Backup {
    /// To restore, make it a server's GYRE_HOME
    folder: PathBuf,
    #[command(flatten)]
    from: DataArgs,
}

#[derive(clap::Args)]
pub struct Migrate {
    /// The postgres:// URL of a database with no farm in it
    #[arg(long, value_name = "URL")]
    to_database: String,
    /// An s3://, gs:// or az:// URL, or a folder
    #[arg(long, value_name = "URL")]
    to_storage: String,
    #[command(flatten)]
    from: DataArgs,
}

impl Backup {
    pub fn run(self, json: bool) -> Result {
        copy(self.from, &Config::default(), &Home::at(self.folder)?.0, json)
    }
}

impl Migrate {
    pub fn run(self, json: bool) -> Result {
        let (database, storage) = (Some(self.to_database.into()), Some(self.to_storage.into()));
        // It holds only the bucket's cache.
        let home = tempfile::tempdir_in(Home::open()?.0)?;
        copy(self.from, &Config { database, storage, ..Config::default() }, home.path(), json)
    }
}

fn copy(from: DataArgs, to: &Config, to_home: &Path, json: bool) -> Result {
    let copied = gyre_server::copy_farm((&from.config()?, &Home::open()?.0), (to, to_home))?;
    if json {
        output::print_json(&copied)?;
    } else {
        let (jobs, files) = (text::count(copied.jobs, "job"), text::count(copied.files, "file"));
        output::print(&format!("Copied {jobs} and {files}\n"))?;
    }
    if copied.absent_files > 0 {
        let absent = text::count(copied.absent_files, "file");
        output::warn(&format!("the farm no longer had {absent} of its jobs, such as evicted payloads"));
    }
    Ok(Exit::Passed)
}
