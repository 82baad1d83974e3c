//! What an agent keeps of a job between its items: the shared folder and the retry rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gyre_api::agent::JobBrief;
use gyre_blobs::{Checkout, LayOut, Scratch};
use gyre_core::rules::RetryRules;
use gyre_digest::Digest;
use parking_lot::Mutex;

use crate::fault::Fault;
use crate::payload::Fetcher;
use crate::site::Site;

const RULES_FILE: &str = "test-configuration.json";

pub(crate) struct Job {
    pub brief: JobBrief,
    /// Where to copy the shared payload to, so that it outlasts this process.
    pub export_to: Option<PathBuf>,
    shared: Mutex<Option<Arc<Shared>>>,
}

pub(crate) struct Shared {
    pub rules: RetryRules,
    pub path: PathBuf,
    holder: Option<Holder>,
}

enum Holder {
    Checkout(Checkout),
    Empty(Scratch, Arc<Site>),
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(Holder::Empty(folder, site)) = self.holder.take() {
            site.return_empty_folder(folder);
        }
    }
}

impl Job {
    pub fn new(brief: JobBrief) -> Self {
        Self { brief, export_to: None, shared: Mutex::default() }
    }

    /// Lays the shared payload out for the first item that asks.
    pub fn shared(&self, fetcher: &Fetcher<'_>) -> Result<Arc<Shared>, Fault> {
        let mut shared = self.shared.lock();
        match &*shared {
            Some(shared) => Ok(shared.clone()),
            None if fetcher.control.is_stopped() => Err(Fault::Stopped),
            None => Ok(shared.insert(Arc::new(self.lay_out(fetcher)?)).clone()),
        }
    }

    /// Fails if the cache behind `shared` has been damaged. The next item then gets a fresh folder.
    pub fn verify(&self, shared: &Shared) -> Result<(), Fault> {
        let Some(Holder::Checkout(checkout)) = &shared.holder else { return Ok(()) };
        checkout.verify().map_err(|error| {
            self.shared.lock().take_if(|current| std::ptr::eq(&**current, shared));
            Fault::Machine(format!("the shared payload was damaged on this machine: {error}"))
        })
    }

    fn lay_out(&self, fetcher: &Fetcher<'_>) -> Result<Shared, Fault> {
        let (site, JobBrief { queue, setup, .. }) = (fetcher.site, &self.brief);
        let access = site.access(queue);
        let mut rules = setup.retry_rules.clone();
        if setup.shared.is_empty() && self.export_to.is_none() {
            let folder = site.borrow_empty_folder(access)?;
            let path = folder.path().to_owned();
            return Ok(Shared {
                rules: parse(rules)?,
                path,
                holder: Some(Holder::Empty(folder, site.clone())),
            });
        }
        let contents: Vec<_> = setup.shared.iter().map(|shared| &shared.payload).collect();
        let (path, holder) = fetcher.with_trees(&contents, |trees| {
            let parts: Vec<(&str, Digest)> = setup
                .shared
                .iter()
                .zip(trees)
                .map(|(shared, &tree)| (shared.destination.as_str(), tree))
                .collect();
            let tree = site.store.merge(&parts)?;
            if rules.is_none()
                && let Some((digest, _)) =
                    site.store.tree(tree)?.get(RULES_FILE).and_then(|entry| entry.file())
            {
                rules = Some(encoding_rs::UTF_8.decode(&site.store.read_blob(digest)?).0.into_owned());
            }
            let how = LayOut { executable_scripts: false, access };
            if let Some(path) = &self.export_to {
                return copy_to(site, tree, how, path).map(|()| (path.clone(), None));
            }
            let checkout = site.store.checkout_with(tree, &queue.history_key(), how)?;
            Ok((checkout.path().to_owned(), Some(Holder::Checkout(checkout))))
        })?;
        Ok(Shared { rules: parse(rules)?, path, holder })
    }
}

fn copy_to(site: &Site, tree: Digest, how: LayOut, path: &Path) -> gyre_blobs::Result<()> {
    gyre_blobs::Workspace::open(&site.store, path)?.lay_out(Some(tree), how)
}

fn parse(rules: Option<String>) -> Result<RetryRules, Fault> {
    let parsed = rules.as_deref().map(RetryRules::parse).transpose();
    Ok(parsed.map_err(|error| Fault::User(format!("{RULES_FILE}: {error}")))?.unwrap_or_default())
}
