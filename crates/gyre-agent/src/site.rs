//! What all of an agent's slots share.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use gyre_api::FarmApi;
use gyre_blobs::{Access, Scratch, Store};
use parking_lot::Mutex;

use crate::container::Containers;
use crate::tools::Tools;
use crate::{Options, environment};

pub(crate) struct Site {
    pub options: Options,
    pub farm: Arc<dyn FarmApi>,
    pub store: Store,
    pub dir: PathBuf,
    pub tools: Tools,
    pub containers: Arc<Containers>,
    pub inherited: Vec<(OsString, OsString)>,
    empty_folders: Mutex<(usize, Vec<Scratch>)>,
}

impl Site {
    pub fn open(options: Options, farm: Arc<dyn FarmApi>, store: Store, dir: PathBuf) -> io::Result<Self> {
        let tools = Tools::install(dir.join("tools"))?;
        let mut inherited = environment::inherited(std::env::vars_os(), &options.secrets);
        inherited.retain(|(name, _)| options.env.iter().all(|(replaced, _)| replaced != name));
        inherited.extend_from_slice(&options.env);
        let containers = Arc::new(Containers::new(dir.clone()));
        Ok(Self { options, farm, store, dir, tools, containers, inherited, empty_folders: Mutex::default() })
    }

    /// Who must be able to write to the folders of an item of `queue`.
    pub fn access(&self, queue: &gyre_core::queue::Queue) -> Access {
        match &self.options.user {
            _ if queue.image().is_some() => Access::Everyone,
            Some(user) => Access::Owner { uid: user.uid, gid: user.gid },
            None => Access::Private,
        }
    }

    /// The shared folder of a job that has no shared payload.
    pub fn borrow_empty_folder(&self, access: Access) -> gyre_blobs::Result<Scratch> {
        let mut pool = self.empty_folders.lock();
        let Some(mut folder) = pool.1.pop() else {
            pool.0 += 1;
            return Scratch::open_with(self.dir.join(format!("shared{}", pool.0)), access);
        };
        drop(pool);
        folder.clear_for(access).map(|()| folder)
    }

    pub fn return_empty_folder(&self, mut folder: Scratch) {
        if folder.clear().is_ok() {
            self.empty_folders.lock().1.push(folder);
        }
    }
}
