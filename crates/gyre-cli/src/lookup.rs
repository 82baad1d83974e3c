//! From what the user typed to jobs and items.

use gyre_api::FarmApi;
use gyre_api::job::{ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait, MAX_PAGE};
use uuid::Uuid;

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct ItemRef {
    /// The job's id, the start of it, or `last`
    pub job: String,
    /// The work item's name
    pub item: String,
}

impl ItemRef {
    pub fn find(&self, farm: &dyn FarmApi) -> Result<(Uuid, ItemStatus)> {
        let job = job(farm, &self.job)?.id;
        Ok((job, item(farm, job, &self.item)?))
    }
}

pub fn job(farm: &dyn FarmApi, typed: &str) -> Result<JobStatus> {
    let typed = typed.trim();
    if let Ok(id) = typed.parse() {
        return Ok(farm.job(id, JobWait::default())?);
    }
    let filter = match typed.eq_ignore_ascii_case("last") {
        true => JobFilter { limit: Some(1), ..JobFilter::default() },
        false => JobFilter { id_prefix: Some(typed.to_owned()), limit: Some(2), ..JobFilter::default() },
    };
    match <[JobStatus; 1]>::try_from(farm.jobs(&filter)?) {
        Ok([job]) if !typed.is_empty() => Ok(job),
        Err(jobs) if jobs.len() > 1 => {
            Err(Failure::bad_input(format!("the ids of several jobs begin with `{typed}`")))
        }
        _ => Err(Failure::bad_input(format!("there is no job `{typed}`")).help("`gyre jobs` lists them")),
    }
}

pub fn item(farm: &dyn FarmApi, job: Uuid, name: &str) -> Result<ItemStatus> {
    let found = farm.items(job, &ItemFilter { name: Some(name.to_owned()), ..ItemFilter::default() })?.pop();
    found.ok_or_else(|| {
        Failure::bad_input(format!("job {job} has no item named `{name}`"))
            .help(format!("`gyre show {job}` lists them"))
    })
}

/// All the items that `filter` selects, a page at a time.
pub fn items(
    farm: &dyn FarmApi,
    job: Uuid,
    filter: ItemFilter,
) -> impl Iterator<Item = gyre_api::Result<ItemStatus>> {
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
