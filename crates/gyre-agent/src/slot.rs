//! The folders in which one item after another runs. They are emptied and reused, since making them is slow.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gyre_blobs::{Access, LayOut, Scratch, Workspace};
use gyre_digest::Digest;

use crate::calls::CALLS_FILE;
use crate::container::Image;
use crate::executor::Executor;
use crate::fault::Fault;
use crate::site::Site;

pub(crate) struct Slot {
    pub site: Arc<Site>,
    pub folders: Folders,
    pub executor: Executor,
    /// The image of the item that was last prepared.
    pub image: Option<Image>,
}

pub(crate) struct Folders {
    pub work: Workspace,
    pub upload: Scratch,
    pub dumps: Scratch,
    /// What the item and the agent tell each other.
    pub mail: Scratch,
    /// What the agent adds to the item's files: earlier result files, and evidence of hangs.
    pub kept: Scratch,
    pub scripts: PathBuf,
    pub log: PathBuf,
    /// What `work` was last made from.
    pub laid_out: (Option<Digest>, LayOut),
}

impl Slot {
    pub fn open(site: Arc<Site>, dir: &Path, work: Workspace) -> Result<Self, Fault> {
        let scratch = |name| Scratch::open(dir.join(name));
        let folders = Folders {
            work,
            upload: scratch("upload")?,
            dumps: scratch("dumps")?,
            mail: scratch("mail")?,
            kept: scratch("kept")?,
            scripts: dir.join("scripts"),
            log: dir.join("console.log"),
            laid_out: Default::default(),
        };
        Ok(Self { site, folders, executor: Executor::default(), image: None })
    }
}

impl Folders {
    pub fn calls_file(&self) -> PathBuf {
        self.mail.path().join(CALLS_FILE)
    }

    /// Leaves exactly `payload` in the work folder, and nothing in the others.
    pub fn reset(&mut self, payload: Option<Digest>, access: Access) -> gyre_blobs::Result<()> {
        self.laid_out = (payload, LayOut { executable_scripts: true, access });
        self.work.lay_out(payload, self.laid_out.1)?;
        [&mut self.upload, &mut self.dumps, &mut self.mail]
            .into_iter()
            .try_for_each(|folder| folder.clear_for(access))?;
        self.kept.clear()
    }

    /// Frees the disk that the last item filled, and keeps its payload for the next to be made from.
    pub fn tidy(&mut self) {
        let (payload, LayOut { access, .. }) = self.laid_out;
        if let Err(error) = self.reset(payload, access).or_else(|_| self.reset(None, access)) {
            tracing::warn!(%error, "cannot clean a work folder");
        }
    }
}
