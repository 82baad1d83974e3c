//! One JUnit file for whole jobs, with a suite for each item.

use std::fs::File;
use std::path::Path;

use gyre_api::job::{ItemFilter, ItemStatus, JobStatus, TestFilter};
use gyre_api::{ErrorKind, FarmApi, Result, pages};
use gyre_core::ledger::{Status, Test};
use gyre_core::verdict::Verdict;
use gyre_results::{Detail, JunitWriter, Mark, Outcome, Suite, TestCase};

/// Leaves out the items for which `counts` is false.
pub fn write(
    farm: &dyn FarmApi,
    jobs: &[JobStatus],
    counts: impl Fn(&JobStatus, &ItemStatus) -> bool,
    path: &Path,
) -> Result<()> {
    let cannot_write =
        |error| ErrorKind::Invalid.because(format!("cannot write {}: {error}", path.display()));
    let mut writer = File::create(path).and_then(JunitWriter::new).map_err(cannot_write)?;
    for job in jobs {
        let id = job.id.to_string();
        for item in pages::items(farm, job.id, ItemFilter::default()) {
            let item = item?;
            if !counts(job, &item) {
                continue;
            }
            let tests = if item.tests.total > 0 {
                farm.tests(job.id, item.index, TestFilter::default())?
            } else {
                Vec::new()
            };
            let cases: Vec<_> =
                tests.into_iter().map(merged).chain(stand_in(&item).map(|case| (case, Mark::None))).collect();
            let name = if jobs.len() > 1 { format!("{} on {}", item.name, job.queue) } else { item.name };
            let suite = Suite {
                name: &name,
                properties: &[("job", &id), ("queue", job.queue.as_str())],
                errors: &[],
            };
            writer.suite(suite, cases.iter().map(|(case, mark)| (case, *mark))).map_err(cannot_write)?;
        }
    }
    writer.finish().map(drop).map_err(cannot_write)
}

fn merged(test: Test) -> (TestCase, Mark) {
    let (outcome, mark) = match test.status {
        Status::Passed => (Outcome::Passed, Mark::None),
        Status::Flaky => (Outcome::Passed, Mark::Flaky),
        Status::Failed => (Outcome::Failed, Mark::None),
        Status::Skipped => (Outcome::Skipped, Mark::None),
        Status::Quarantined => (Outcome::Failed, Mark::Quarantined),
    };
    let detail = test.failure().cloned().map(Box::new).or(test.case.detail);
    (TestCase { outcome, detail, ..test.case }, mark)
}

/// A case for the item itself, where its tests do not tell its story.
pub fn stand_in(item: &ItemStatus) -> Option<TestCase> {
    let passed = item.verdict == Some(Verdict::Passed);
    if if passed { item.tests.total > 0 } else { item.tests.failed > 0 } {
        return None;
    }
    let message = if item.verdict.is_some() { item.reason.clone() } else { "it has not finished".to_owned() };
    Some(TestCase {
        name: format!("{}.WorkItemExecution", item.name),
        display_name: None,
        class: Some(item.name.as_str().into()),
        assembly: None,
        outcome: if passed { Outcome::Passed } else { Outcome::Failed },
        seconds: item.run_seconds,
        detail: (!passed).then(|| Box::new(Detail { message, ..Detail::default() })),
    })
}
