use std::sync::Arc;

use gyre_api::job::{ItemFilter, ItemStatus, JobStatus};
use gyre_core::job::{Job, Shell, Source};
use gyre_core::queue::{LOCAL, Platform};
use gyre_core::verdict::Verdict;
use gyre_plan::{CompletedItem, Hooks, Plan};
use uuid::Uuid;

use super::files::Downloads;
use super::plan::{Selection, relay};
use crate::connection::{Connection, Server};
use crate::failure::{Exit, Failure, Result};
use crate::output::{self, text};
use crate::session::{SessionArgs, cancel_all};
use crate::{ci, interrupt, lookup};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    selection: Selection,
    /// Go before jobs of lower priority on the farm [default: the spec's, or 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    job_priority: Option<i32>,
    /// In CI: cancel the jobs that this pipeline sent for an earlier commit of the branch
    #[arg(long, env = "GYRE_CANCEL_SUPERSEDED", value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) cancel_superseded: bool,
    #[command(flatten)]
    pub(super) session: SessionArgs,
}

impl Run {
    pub fn run(self, json: bool) -> Result {
        interrupt::answer_with([]);
        let Plan { mut jobs, sending, mut hooks, .. } = self.selection.plan()?;
        let asks_for_here = self.selection.queues.iter().any(|queue| queue.key() == LOCAL);
        let server = Server::for_spec(&sending).filter(|_| !asks_for_here);
        self.session.check(server.is_some())?;
        if server.is_none() {
            self.check_platforms(&jobs)?;
        }
        let reporter = if self.session.no_wait { None } else { ci::Reporter::for_spec(&sending, &mut jobs)? };
        let waits = server.is_none() || reporter.is_some() || (sending.wait && !self.session.no_wait);
        ci::refuse_unchecked_expectations(&jobs, waits)?;
        let connection = Connection::to(server)?;
        let ids = self.assign_ids(&connection, &jobs, sending.fail_on_missing_queue)?;
        let mut kept = ids.iter();
        jobs.retain(|_| kept.next().is_some_and(Option::is_some));
        for job in &mut jobs {
            job.setup.policy.priority = self.job_priority.unwrap_or(job.setup.policy.priority);
        }

        let expected: Vec<_> = jobs.iter().map(|job| job.setup.expected_failures.clone()).collect();
        let downloads = Downloads::of(&jobs, sending.download_dir);
        let mut sent = send(&connection, jobs, ids.iter().flatten().copied().collect())?;
        if let Some(hooks) = &mut hooks {
            let printed = hooks.after_send(&ids.iter().map(|id| id.map(String::from)).collect::<Vec<_>>());
            let printed = printed.inspect_err(|_| {
                cancel_all(&*connection.farm, &ids.iter().flatten().copied().collect::<Vec<_>>())
            })?;
            relay(&printed.notes, &printed.warnings);
        }
        if self.cancel_superseded && connection.local.is_none() {
            ci::cancel_superseded(&*connection.farm);
        }
        if waits {
            self.session.see_through(&connection, &mut sent, sending.cancel_on_interrupt)?;
            reporter.inspect(|reporter| reporter.publish(&connection, &sent));
            for (job, expected) in sent.iter_mut().zip(&expected) {
                ci::check_expected_failures(&*connection.farm, job, expected)?;
            }
            downloads.save(&connection, &sent)?;
        }
        let hooks_passed = hooks.map_or(Ok(true), |hooks| finish_hooks(hooks, &connection, &ids, waits))?;
        let exit = self.session.conclude(&connection, &sent, waits, json)?;
        Ok(if exit == Exit::Passed && !hooks_passed { Exit::Failed } else { exit })
    }

    /// With no server this machine stands in for every queue, but not for one that names another platform.
    pub(super) fn check_platforms(&self, jobs: &[Job<Source>]) -> Result<()> {
        let fits = |job: &&Job<Source>| {
            Platform::host().satisfies(job.queue.platform())
                && (cfg!(windows) || job.setup.shell == Shell::Posix)
        };
        let (here, elsewhere): (Vec<_>, Vec<_>) = jobs.iter().partition(fits);
        if elsewhere.is_empty() {
            return Ok(());
        }
        let mut command = format!("gyre run {}", text::argument(&self.selection.spec.to_string_lossy()));
        for (name, value) in &self.selection.properties {
            let is_secret = name.to_lowercase().contains("token");
            command += &format!(
                " -p {}",
                text::argument(&format!("{name}={}", if is_secret { "..." } else { value }))
            );
        }
        command.extend(self.selection.msbuild.then_some(" --msbuild"));
        let queues = here.iter().map(|job| job.queue.as_str()).chain(here.is_empty().then_some(LOCAL));
        command.extend(queues.map(|queue| format!(" --queue {}", text::argument(queue))));
        let names: Vec<_> = elsewhere.iter().map(|job| job.queue.as_str()).collect();
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        Err(Failure::bad_input(format!(
            "this machine ({os}, {arch}) cannot stand in for {}",
            names.join(", ")
        ))
        .help(format!("set GYRE_SERVER to use a farm, or run here with:\n  {command}")))
    }

    /// An id for each job whose queue exists.
    pub(super) fn assign_ids(
        &self,
        connection: &Connection,
        jobs: &[Job<Source>],
        fail_on_missing: bool,
    ) -> Result<Vec<Option<Uuid>>> {
        if connection.local.is_some() || jobs.is_empty() {
            return Ok(jobs.iter().map(|_| Some(Uuid::new_v4())).collect());
        }
        let known: Vec<String> =
            connection.farm.queues()?.into_iter().map(|queue| queue.settings.name).collect();
        let exists = |job: &Job<Source>| known.iter().any(|name| name.to_lowercase() == job.queue.key());
        let missing: Vec<_> = jobs.iter().filter(|job| !exists(job)).map(|job| job.queue.name()).collect();
        let message = format!("the farm has no queue named {}, or you may not use it", missing.join(" or "));
        if missing.len() == jobs.len() || (fail_on_missing && !missing.is_empty()) {
            let choices = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(Failure::bad_input(message)
                .help(format!("its queues: {choices}. Choose with --queue; `--queue local` runs here")));
        }
        if !missing.is_empty() {
            output::warn(&format!("{message}; its job is left out"));
        }
        Ok(jobs.iter().map(|job| exists(job).then(Uuid::new_v4)).collect())
    }
}

/// Sends all of the jobs or, as far as it can, none.
pub(super) fn send(
    connection: &Connection,
    jobs: Vec<Job<Source>>,
    ids: Vec<Uuid>,
) -> Result<Vec<JobStatus>> {
    let farm = &*connection.farm;
    let (jobs, uploaded) = gyre_api::send::upload(farm, &connection.store(true)?, jobs)?;
    if uploaded > 0 {
        output::say(&format!("Uploaded {}", bytesize::ByteSize(uploaded)));
    }
    let (weak, to_cancel) = (Arc::downgrade(&connection.farm), ids.clone());
    let give_up: interrupt::Action = Box::new(move || {
        weak.upgrade().inspect(|farm| cancel_all(&**farm, &to_cancel));
        std::process::exit(Exit::Interrupted as i32)
    });
    interrupt::answer_with([give_up]);
    let mut sent = Vec::new();
    for (&id, job) in ids.iter().zip(jobs) {
        let status =
            gyre_api::send::submit(farm, id, job).inspect_err(|_| cancel_all(farm, &ids[..sent.len()]))?;
        output::say(&format!(
            "Job {id} on {}: {}",
            text::line(status.queue.as_str()),
            text::count(status.counts.total, "item")
        ));
        sent.push(status);
    }
    interrupt::answer_with([]);
    Ok(sent)
}

/// `job` is the position of the job `id` in the plan.
pub(super) fn completed_item(
    connection: &Connection,
    job: usize,
    id: Uuid,
    item: &ItemStatus,
) -> Result<CompletedItem> {
    let command = |verb| format!("{} {verb} {id} {}", connection.program, text::argument(&item.name));
    let failed = item.verdict != Some(Verdict::Passed);
    let names = if failed { super::files::names(connection, id, item.index)? } else { Vec::new() };
    let files = names.into_iter().map(|name| (name, command("files"))).collect();
    Ok(CompletedItem { job, name: item.name.clone(), failed, console_uri: command("logs"), files })
}

/// Returns whether the spec's last hooks raised no error. The jobs' report is printed either way.
fn finish_hooks(hooks: Hooks, connection: &Connection, ids: &[Option<Uuid>], waited: bool) -> Result<bool> {
    let mut completed = Vec::new();
    for (job, id) in ids.iter().enumerate().filter_map(|(job, id)| Some((job, id.filter(|_| waited)?))) {
        for item in lookup::items(&*connection.farm, id, ItemFilter::default()) {
            completed.push(completed_item(connection, job, id, &item?)?);
        }
    }
    let printed = hooks.after_completion(&completed);
    Ok(printed
        .map(|printed| relay(&printed.notes, &printed.warnings))
        .map_err(|error| Failure::from(error).report(false))
        .is_ok())
}
