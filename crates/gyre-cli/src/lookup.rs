//! From what the user typed to jobs and items.

use gyre_api::FarmApi;
use gyre_api::job::{ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait};
pub use gyre_api::pages::items;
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
