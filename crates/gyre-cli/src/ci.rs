//! What `gyre run` does when a CI system runs it.

use std::collections::HashSet;
use std::sync::Arc;

use gyre_api::job::{ItemFilter, JobFilter, JobStatus, TestFilter};
use gyre_api::{FarmApi, pages};
use gyre_core::job::{Job, Source};
use gyre_core::ledger::Status;
use gyre_core::verdict::Verdict;
use gyre_monitor::azure::{AzureDevOps, Style};
use gyre_monitor::{Build, Console, REPORTER_PROPERTY, Service, System, Variables};
use gyre_plan::Sending;

use crate::connection::Connection;
use crate::failure::{Failure, Result};
use crate::session::cancel_all;
use crate::{interrupt, output};

pub const FULL_NAMES_VARIABLE: &str = "HELIX_USE_FULLY_QUALIFIED_TEST_NAME";
/// A shorter value could be part of an unrelated text by chance.
const SHORTEST_TOKEN: usize = 12;
const UPLOAD_THREADS: usize = 4;

impl From<gyre_monitor::Error> for Failure {
    fn from(error: gyre_monitor::Error) -> Self {
        Self::bad_input(error.to_string())
    }
}

pub fn is_on(variables: &Variables, name: &str) -> bool {
    variables.get(name).is_some_and(|value| ["true", "1", "yes", "on"].contains(&&*value.to_lowercase()))
}

fn build(variables: &Variables) -> Option<Build> {
    Build::new(System::detect(variables)?, variables, None).ok()
}

/// Ties the jobs to the pipeline's run, and takes its token out of them.
pub fn prepare(jobs: &mut [Job<Source>]) {
    let variables = Variables::of_process();
    if let Some(build) = build(&variables) {
        jobs.iter_mut().for_each(|job| build.tag(&mut job.labels));
    }
    for name in System::TOKENS {
        let Some(token) = variables.get(name).filter(|token| token.len() >= SHORTEST_TOKEN) else { continue };
        let holders = jobs.iter_mut().flat_map(texts).filter(|text| text.contains(token));
        if holders.map(|text| *text = text.replace(token, "***")).count() > 0 {
            output::warn(&format!("the spec passes {name} to its work items, which get *** in its place"));
        }
    }
}

fn texts(job: &mut Job<Source>) -> impl Iterator<Item = &mut String> {
    let items = job.items.iter_mut().flat_map(|item| {
        let options = item.options.iter_mut().flat_map(|options| {
            options.pre_commands.iter_mut().chain(&mut options.post_commands).chain(options.env.values_mut())
        });
        options.chain([&mut item.command])
    });
    let setup = &mut job.setup;
    let shared = setup.pre_commands.iter_mut().chain(&mut setup.post_commands).chain(setup.env.values_mut());
    items.chain(shared).chain(job.labels.properties.values_mut())
}

/// A failure here only wastes machines, so it stops nothing.
pub fn cancel_superseded(farm: &dyn FarmApi) {
    let Some(build) = build(&Variables::of_process()) else { return };
    let filter =
        JobFilter { source: Some(build.sources[0].clone()), unfinished: true, ..JobFilter::default() };
    let jobs = pages::jobs(farm, filter)
        .inspect_err(|error| output::warn(&format!("cannot look for older jobs: {error}")));
    for job in jobs.iter().flatten().filter(|job| build.replaces(&job.labels)) {
        output::say(&format!("Cancelling job {}, which a newer push has replaced", job.id));
        cancel_all(farm, &[job.id]);
    }
}

/// Publishes to Azure DevOps from the process that sent the jobs.
pub struct Reporter(Arc<dyn Service>);

impl Reporter {
    /// Unless the spec says, there is a reporter wherever there is a token for it.
    pub fn for_spec(sending: &Sending, jobs: &mut [Job<Source>]) -> Result<Option<Self>> {
        if sending.reporter == Some(false) {
            return Ok(None);
        }
        let variables = Variables::of_process();
        if sending.reporter.is_none() && variables.get("SYSTEM_ACCESSTOKEN").is_none() {
            return Ok(None);
        }
        let style = Style {
            fully_qualified: is_on(&variables, FULL_NAMES_VARIABLE),
            inline: true,
            ..Style::default()
        };
        let service = AzureDevOps::new(&variables, style).map_err(|error| {
            Failure::bad_input(format!("cannot report to Azure Pipelines: {error}"))
                .help("outside a pipeline, pass -p EnableAzurePipelinesReporter=false")
        })?;
        for job in jobs {
            job.labels.properties.insert(REPORTER_PROPERTY.to_owned(), true.to_string());
        }
        Ok(Some(Self(Arc::new(service))))
    }

    pub fn publish(&self, connection: &Connection, jobs: &[JobStatus]) {
        if interrupt::happened() {
            return;
        }
        let problems = gyre_monitor::publish_all(&self.0, &connection.for_monitor(), jobs, UPLOAD_THREADS);
        problems.iter().for_each(|problem| Console { system: System::Azure, to_stderr: true }.error(problem));
    }
}

pub fn refuse_unchecked_expectations(jobs: &[Job<Source>], waits: bool) -> Result<()> {
    if waits || jobs.iter().all(|job| job.setup.expected_failures.is_empty()) {
        return Ok(());
    }
    Err(Failure::bad_input(
        "only a sender that waits for its jobs can check AzurePipelinesExpectedTestFailure",
    ))
}

/// Fails a finished job in which a test that is meant to fail did not. Any other failure is the farm's to judge.
pub fn check_expected_failures(farm: &dyn FarmApi, job: &mut JobStatus, expected: &[String]) -> Result<()> {
    if expected.is_empty() {
        return Ok(());
    }
    let mut seen = HashSet::new();
    for item in pages::items(farm, job.id, ItemFilter { notable: true, ..ItemFilter::default() }) {
        let item = item?;
        let tests = farm.tests(job.id, item.index, TestFilter { notable: true, limit: None })?;
        let failed =
            tests.into_iter().filter(|test| matches!(test.status, Status::Failed | Status::Quarantined));
        for case in failed.map(|test| test.case).chain(gyre_report::junit::stand_in(&item)) {
            seen.extend(expected.iter().filter(|name| case.is_named(name)));
        }
    }
    for name in expected.iter().filter(|name| !seen.contains(name)) {
        Failure::bad_input(format!("{name} was expected to fail on {}, and did not", job.queue))
            .report(false);
        job.verdict = job.verdict.max(Some(Verdict::Failed));
    }
    Ok(())
}
