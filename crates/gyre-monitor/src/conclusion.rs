//! What a build comes to. It is read from the farm and the pipeline, never from what was published.

use std::collections::{HashMap, HashSet};

use gyre_api::job::{ItemFilter, ItemStatus, JobStatus};
use gyre_api::pages;
use gyre_core::verdict::{Verdict, failed_tests_reason};
use gyre_report::text;
use serde::Serialize;
use uuid::Uuid;

use crate::lineage::Lineage;
use crate::{Farm, Result};

#[derive(Debug, Default, Serialize)]
pub struct Conclusion {
    /// The jobs that count, with their resubmissions.
    pub jobs: Vec<JobStatus>,
    /// The items whose latest incarnation did not pass.
    pub failures: Vec<Failure>,
    /// Whatever else makes the build red.
    pub problems: Vec<String>,
    /// What could not be published. It does not bear on the verdict.
    pub unpublished: Vec<String>,
    /// By job, the names of the items that a later job repeats.
    #[serde(skip)]
    repeated: HashMap<Uuid, HashSet<String>>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub job: Uuid,
    pub queue: String,
    pub item: ItemStatus,
    pub log: Option<String>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { job, queue, item, log } = self;
        write!(f, "{} on {queue} (job {}): {}", item.name, text::short(*job), item.reason)?;
        log.iter().try_for_each(|log| write!(f, ". Log: {log}"))
    }
}

impl Conclusion {
    pub fn passed(&self) -> bool {
        self.failures.is_empty() && self.problems.is_empty()
    }

    pub(crate) fn is_latest(&self, job: &JobStatus, item: &ItemStatus) -> bool {
        self.repeated.get(&job.id).is_none_or(|names| !names.contains(&item.name))
    }

    /// An item's latest incarnation decides, whichever finished last.
    pub(crate) fn add(&mut self, farm: &Farm, lineage: &Lineage, fail_on_failed_tests: bool) -> Result<()> {
        let mut later = HashSet::new();
        for (place, job) in lineage.jobs.iter().enumerate().rev() {
            let failed = failures(farm, job, fail_on_failed_tests)?;
            self.failures.extend(failed.into_iter().filter(|failure| !later.contains(&failure.item.name)));
            self.repeated.insert(job.id, later.clone());
            if place > 0 {
                for item in pages::items(&*farm.api, job.id, ItemFilter::default()) {
                    later.insert(item?.name);
                }
            }
        }
        self.jobs.extend(lineage.jobs.iter().map(|&job| job.clone()));
        Ok(())
    }

    pub(crate) fn headline(&self) -> String {
        match (self.failures.len() as u64, self.problems.first()) {
            (0, None) => format!("Passed: {}", text::count(self.jobs.len() as u64, "job")),
            (0, Some(problem)) => format!("Failed: {problem}"),
            (failed, _) => format!("Failed: {} did not pass", text::count(failed, "item")),
        }
    }
}

/// The finished items that fail the job.
pub(crate) fn failures(farm: &Farm, job: &JobStatus, fail_on_failed_tests: bool) -> Result<Vec<Failure>> {
    let mut failures = Vec::new();
    if job.verdict == Some(Verdict::Passed) {
        return Ok(failures);
    }
    for item in pages::items(&*farm.api, job.id, ItemFilter { notable: true, ..ItemFilter::default() }) {
        let item = item?;
        let only_tests_failed = item.exit_code == Some(0) && item.reason == failed_tests_reason(&item.tests);
        if !(item.verdict == Some(Verdict::Passed)
            || item.tolerated
            || (only_tests_failed && !fail_on_failed_tests))
        {
            let log = farm.log_link(job.id, item.index, None).filter(|_| item.executions > 0);
            failures.push(Failure { job: job.id, queue: job.queue.to_string(), item, log });
        }
    }
    Ok(failures)
}
