//! The report for programs. Items are written as they are read, since a job may have a million.

use gyre_api::FarmApi;
use gyre_api::job::{ItemFilter, JobStatus, Waiting};
use gyre_core::verdict::Verdict;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use uuid::Uuid;

use crate::failure::Result;
use crate::lookup;

#[derive(Serialize)]
struct Report<'a> {
    verdict: Option<Verdict>,
    jobs: Vec<Job<'a>>,
}

#[derive(Serialize)]
struct Job<'a> {
    #[serde(flatten)]
    status: &'a JobStatus,
    waiting: Option<Waiting>,
    items: Items<'a>,
}

struct Items<'a>(&'a dyn FarmApi, Uuid);

impl Serialize for Items<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for item in lookup::items(self.0, self.1, ItemFilter::default()) {
            list.serialize_element(&item.map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}

pub fn print_jobs(farm: &dyn FarmApi, jobs: &[JobStatus]) -> Result<()> {
    let mut report =
        Report { verdict: Verdict::of_all(jobs.iter().map(|job| job.verdict)), jobs: Vec::new() };
    for status in jobs {
        let waiting = if status.counts.waiting > 0 { farm.waiting(status.id)? } else { None };
        report.jobs.push(Job { status, waiting, items: Items(farm, status.id) });
    }
    Ok(super::print_json(&report)?)
}
