//! Lists that are longer than one answer.

use uuid::Uuid;

use crate::job::{ItemFilter, ItemStatus, JobFilter, JobStatus, MAX_PAGE};
use crate::{FarmApi, Result};

/// All the jobs that `filter` selects, newest first.
pub fn jobs(farm: &dyn FarmApi, mut filter: JobFilter) -> Result<Vec<JobStatus>> {
    let mut jobs = Vec::new();
    filter.limit = Some(MAX_PAGE);
    loop {
        let page = farm.jobs(&filter)?;
        filter.before = page.get(MAX_PAGE as usize - 1).map(|last| last.id);
        jobs.extend(page);
        if filter.before.is_none() {
            return Ok(jobs);
        }
    }
}

/// All the items that `filter` selects, a page at a time.
pub fn items(farm: &dyn FarmApi, job: Uuid, filter: ItemFilter) -> impl Iterator<Item = Result<ItemStatus>> {
    let mut next = Some(filter);
    let pages = std::iter::from_fn(move || {
        let filter = next.take()?;
        let page = match farm.items(job, &filter) {
            Ok(page) => page,
            Err(error) => return Some(vec![Err(error)]),
        };
        next =
            page.last().filter(|_| page.len() == MAX_PAGE as usize).map(|last| match filter.finished_after {
                Some(_) => ItemFilter { finished_after: last.finish_order, ..filter },
                None => ItemFilter { from: last.index + 1, ..filter },
            });
        Some(page.into_iter().map(Ok).collect())
    });
    pages.flatten()
}
