//! A job's shared payload.

use std::path::{Path, PathBuf};

use gyre_digest::Digest;

use super::{LayOut, Workspace};
use crate::store::Purpose;
use crate::{Error, Pin, Result, Store};

/// A writable tree that only its holder sees. What is written to it is discarded.
#[derive(Debug)]
pub struct Checkout {
    path: PathBuf,
    form: Form,
    store: Store,
    tree: Digest,
    _pin: Pin,
}

#[derive(Debug)]
enum Form {
    Copy {
        _held: Box<Workspace>,
    },
    #[cfg(target_os = "linux")]
    Overlay {
        _held: super::overlay::Overlay,
    },
}

impl Checkout {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_overlay(&self) -> bool {
        !matches!(self.form, Form::Copy { .. })
    }

    /// An overlay reads the store's own files. This fails with [`Error::Missing`] if one of those has been damaged
    /// or deleted since, in which case a test's result cannot be trusted. It costs one `stat` for each file.
    pub fn verify(&self) -> Result<()> {
        if self.is_overlay() { self.store.require(self.tree) } else { Ok(()) }
    }
}

impl Store {
    /// Trees of one `affinity`, such as a project's name, are expected to be alike: each is made from the last.
    pub fn checkout(&self, tree: Digest, affinity: &str) -> Result<Checkout> {
        self.checkout_with(tree, affinity, LayOut::default())
    }

    pub fn checkout_with(&self, tree: Digest, affinity: &str, how: LayOut) -> Result<Checkout> {
        let _pin = self.pin(tree)?;
        #[cfg(target_os = "linux")]
        if let Some(overlay) = super::overlay::Overlay::try_mount(self, tree, affinity, how)? {
            let (path, form) = (overlay.path(), Form::Overlay { _held: overlay });
            return Ok(Checkout { path, form, store: self.clone(), tree, _pin });
        }
        let mut copy = Box::new(self.kept_workspace('c', affinity)?);
        copy.lay_out(Some(tree), how)?;
        copy.save();
        Ok(Checkout {
            path: copy.path().into(),
            form: Form::Copy { _held: copy },
            store: self.clone(),
            tree,
            _pin,
        })
    }

    pub(super) fn require(&self, tree: Digest) -> Result<()> {
        self.lacking(tree, Purpose::Payload)?
            .first()
            .map_or(Ok(()), |(digest, _)| Err(Error::Missing(*digest)))
    }
}
