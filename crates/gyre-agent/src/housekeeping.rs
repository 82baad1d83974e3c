//! Background work on the cache: filling it ahead of time, and keeping it within its budget.

use std::collections::VecDeque;
use std::sync::Arc;

use gyre_api::ContentScope;
use gyre_api::agent::Upcoming;
use gyre_blobs::Roots;
use gyre_core::job::Content;
use parking_lot::Mutex;

use crate::payload;
use crate::site::Site;

const REMEMBERED: usize = 64;

/// Evicts what the budget demands. Returns why the agent should take no work, if it should not.
pub(crate) fn check_disk(site: &Site) -> Option<String> {
    let (budget, store) = (site.options.disk?, &site.store);
    let shortage = || -> gyre_blobs::Result<u64> {
        let missing = budget.min_free_bytes.saturating_sub(store.free_bytes()?);
        if missing == 0 && !store.over_limit(budget.cache_bytes) {
            return Ok(0);
        }
        let limit = budget.cache_bytes.min(store.used_bytes()?.saturating_sub(missing));
        store.evict(limit, &Roots::default())?;
        Ok(budget.min_free_bytes.saturating_sub(store.free_bytes()?))
    };
    match shortage() {
        Ok(0) => None,
        Ok(_) => {
            Some(format!("it has less than {} MiB of free disk", budget.min_free_bytes.div_ceil(1 << 20)))
        }
        Err(error) => Some(format!("its cache cannot be used: {error}")),
    }
}

/// Fetches the payloads that the farm expects the agent to need, one batch at a time.
#[derive(Default)]
pub(crate) struct Prefetcher(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    fetched: VecDeque<Upcoming>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Prefetcher {
    pub fn fetch(&self, site: &Arc<Site>, mut upcoming: Vec<Upcoming>) {
        let mut recent = self.0.lock();
        upcoming.retain(|next| {
            let is_elsewhere =
                matches!(next.content, Content::Url(_)) || site.farm.content(ContentScope::Upload).is_some();
            is_elsewhere && !recent.fetched.contains(next)
        });
        if upcoming.is_empty() || recent.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        recent.fetched.extend(upcoming.iter().cloned());
        let forgotten = recent.fetched.len().saturating_sub(REMEMBERED);
        recent.fetched.drain(..forgotten);
        let site = site.clone();
        // A failure will show, and be reported, when an item needs the payload.
        let fetch =
            move || upcoming.iter().for_each(|next| drop(payload::fetch(&site, next.job, &next.content)));
        recent.thread = std::thread::Builder::new().spawn(fetch).ok();
    }
}
