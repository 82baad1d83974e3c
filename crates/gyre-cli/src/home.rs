//! The data folder, `GYRE_HOME`.

use std::fs::DirBuilder;
use std::path::PathBuf;

use gyre_blobs::Store;

use crate::failure::{Failure, Result};

#[derive(Clone, Debug)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn open() -> Result<Self> {
        let named = std::env::var_os("GYRE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named.or_else(|| Some(dirs::data_local_dir()?.join("gyre")));
        let path =
            path.ok_or_else(|| Failure::bad_input("this user has no home folder").help("set GYRE_HOME"))?;
        Self::at(path).map_err(|failure| failure.help("set GYRE_HOME to a folder that you can write to"))
    }

    /// Creates the folder for this user alone, since jobs hold commands and logs.
    pub fn at(path: PathBuf) -> Result<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let created = std::path::absolute(&path).and_then(|path| {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            builder.recursive(true).create(&path).map(|()| Self(path))
        });
        created.map_err(|error| {
            Failure::bad_input(format!("cannot use the data folder {}: {error}", path.display()))
        })
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("farm.db")
    }

    pub fn agents(&self) -> PathBuf {
        self.0.join("agents")
    }

    pub fn repros(&self) -> PathBuf {
        self.0.join("repro")
    }

    /// The store of the local farm.
    pub fn store(&self) -> Result<Store> {
        self.open_store("store", false)
    }

    /// For what is sent to or fetched from a server. A `sender` uploads files from where they are.
    pub fn cache(&self, sender: bool) -> Result<Store> {
        self.open_store("cache", sender)
    }

    /// What `gyre agent` has fetched, and what it has yet to upload.
    pub fn agent_cache(&self) -> Result<Store> {
        self.open_store("agent-cache", false)
    }

    fn open_store(&self, name: &str, sender: bool) -> Result<Store> {
        let options = gyre_blobs::Options { exclude: Some(self.0.clone()), sender, ..Default::default() };
        Ok(Store::open_with(self.0.join(name), options)?)
    }
}
