//! Getting payloads into the agent's store.

use std::sync::Arc;
use std::time::Instant;

use gyre_api::ContentScope;
use gyre_blobs::{Error, FetchOptions};
use gyre_core::job::Content;
use gyre_digest::Digest;
use uuid::Uuid;

use crate::control::Control;
use crate::fault::Fault;
use crate::site::Site;

/// Each round replaces the corrupt content that the one before found.
const FETCH_ROUNDS: u32 = 5;

/// Makes all of `content` present, and returns its tree.
pub(crate) fn fetch(site: &Site, job: Uuid, content: &Content) -> Result<Digest, Fault> {
    match *content {
        Content::Url(ref url) => Ok(site.store.fetch_url(url, &FetchOptions::default())?),
        Content::Tree(tree) => {
            if let Some(remote) = site.farm.content(ContentScope::Tree { job, tree }) {
                site.store.pull(&*remote, tree).map_err(|error| Fault::Machine(error.to_string()))?;
            }
            Ok(tree)
        }
    }
}

pub(crate) struct Fetcher<'a> {
    pub site: &'a Arc<Site>,
    pub job: Uuid,
    pub control: &'a Control,
    pub deadline: Instant,
    pub executables: Option<globset::GlobSet>,
}

impl Fetcher<'_> {
    /// Calls `lay_out` with the trees of `contents`, fetching them first only if it finds something missing.
    pub fn with_trees<T>(
        &self,
        contents: &[&Content],
        mut lay_out: impl FnMut(&[Digest]) -> gyre_blobs::Result<T>,
    ) -> Result<T, Fault> {
        let mut lay_out = |trees: &[Digest]| match &self.executables {
            None => lay_out(trees),
            Some(globs) => {
                let marked = trees
                    .iter()
                    .map(|&tree| self.site.store.make_executable(tree, |path| globs.is_match(path)));
                lay_out(&marked.collect::<gyre_blobs::Result<Vec<_>>>()?)
            }
        };
        let mut trees: Option<Vec<Digest>> = contents.iter().map(|content| content.tree()).collect();
        let mut pins = Vec::new();
        for _ in 0..FETCH_ROUNDS {
            match trees.as_deref().map(&mut lay_out) {
                None | Some(Err(Error::Missing(_))) => {}
                Some(result) => return Ok(result?),
            }
            for tree in contents.iter().filter_map(|content| content.tree()) {
                pins.push(self.site.store.pin(tree)?);
            }
            trees =
                Some(contents.iter().map(|&content| self.fetch(content.clone())).collect::<Result<_, _>>()?);
        }
        lay_out(&trees.unwrap_or_default()).map_err(|error| match error {
            Error::Missing(_) => {
                Fault::Machine(format!("{error}. Past GYRE_CACHE_LIMIT, old jobs lose their payloads"))
            }
            other => other.into(),
        })
    }

    fn fetch(&self, content: Content) -> Result<Digest, Fault> {
        let (site, job) = (self.site.clone(), self.job);
        self.control.within(self.deadline, "fetching a payload", move || fetch(&site, job, &content))
    }
}
