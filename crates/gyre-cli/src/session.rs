//! What `run` and `retry` share: being the agent if there is no server, waiting, and reporting.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use gyre_agent::Agent;
use gyre_api::FarmApi;
use gyre_api::job::{JobStatus, Retention};
use gyre_farm::Farm;
use uuid::Uuid;

use crate::connection::Connection;
use crate::failure::{Exit, Failure, Result};
use crate::output::{self, json, report};
use crate::{follow, interrupt};

/// How long a local run bears with a database that it cannot write to.
const LOCAL_PATIENCE: Duration = Duration::from_secs(10);
const COLLECT_INTERVAL: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct SessionArgs {
    /// Items to run at once on this machine [default: its cores]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=i64::from(gyre_api::agent::MAX_SLOTS)))]
    slots: Option<u32>,
    /// Return once the server has the jobs
    #[arg(long, conflicts_with = "junit")]
    pub no_wait: bool,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    limits: Limits,
    /// Without a server: days after which finished jobs are removed
    #[arg(long, env = "GYRE_KEEP_DAYS", value_name = "DAYS", default_value_t = gyre_farm::DEFAULT_RETENTION.keep_days, help_heading = "Limits")]
    keep_days: f64,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Also write all results as one JUnit file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// What an agent on this machine keeps.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Past this size, the least recently used payloads are dropped
    #[arg(long, env = "GYRE_CACHE_LIMIT", value_name = "SIZE", default_value = "20GiB")]
    pub cache_limit: ByteSize,
    /// Past this size, a console log keeps its head and tail
    #[arg(long, env = "GYRE_LOG_LIMIT", value_name = "SIZE", default_value = "64MiB")]
    log_limit: ByteSize,
    /// The most that is kept of one item's uploads and dumps
    #[arg(long, env = "GYRE_UPLOAD_LIMIT", value_name = "SIZE", default_value = "32GiB")]
    upload_limit: ByteSize,
}

impl Limits {
    /// `slots` is by default the number of cores.
    pub fn agent_options(&self, dir: PathBuf, queue: &str, slots: Option<u32>) -> gyre_agent::Options {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let mut options = gyre_agent::Options::new(dir, queue.to_owned(), slots.unwrap_or_else(cores));
        options.log_cap = self.log_limit.as_u64();
        options.upload_limits.max_bytes = self.upload_limit.as_u64();
        options
    }
}

impl ReportArgs {
    /// Finds out before a long run that its report could not be written, and leaves no stale one.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.junit else { return Ok(()) };
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        folder.and_then(|()| std::fs::File::create(path)).map(drop).map_err(Failure::cannot_write(path))
    }

    pub fn print(
        &self,
        connection: &Connection,
        jobs: &[JobStatus],
        scope: report::Scope,
        as_json: bool,
    ) -> Result {
        if let Some(path) = &self.junit {
            gyre_report::junit::write(&*connection.farm, jobs, |_, _| true, path)?;
        }
        let printed = if as_json {
            json::print_jobs(&*connection.farm, jobs)
        } else {
            report::print_jobs(connection, jobs, scope)
        };
        printed.or_else(|failure| if failure.is_closed_pipe() { Ok(()) } else { Err(failure) })?;
        Ok(Exit::of(gyre_core::verdict::Verdict::of_all(jobs.iter().map(|job| job.verdict))))
    }
}

impl SessionArgs {
    pub fn check(&self, has_server: bool) -> Result<()> {
        if self.no_wait && !has_server {
            return Err(Failure::bad_input(
                "--no-wait needs a server: without one, this process runs the items itself",
            )
            .help("set GYRE_SERVER, or leave out --no-wait"));
        }
        self.report.check()
    }

    /// Runs the jobs if they are local, and waits until they are finished.
    pub fn see_through(
        &self,
        connection: &Connection,
        jobs: &mut [JobStatus],
        cancel_on_interrupt: bool,
    ) -> Result<()> {
        if cancel_on_interrupt || connection.local.is_some() {
            let (farm, ids): (_, Vec<Uuid>) =
                (Arc::downgrade(&connection.farm), jobs.iter().map(|job| job.id).collect());
            interrupt::answer_with([Box::new(move || {
                output::say("Cancelling. Interrupt again to leave at once.");
                farm.upgrade().inspect(|farm| cancel_all(&**farm, &ids));
            }) as _]);
        }
        let Some(farm) = &connection.local else {
            return follow::until_finished(&connection.farm, jobs, || Ok(()));
        };

        let mut options =
            self.limits.agent_options(connection.home.agents(), gyre_core::queue::LOCAL, self.slots);
        options.slots = options
            .slots
            .min(jobs.iter().map(|job| job.counts.total).sum::<u64>().clamp(1, u32::MAX.into()) as u32);
        options.patience = Some(LOCAL_PATIENCE);
        let agent = Agent::start(options, connection.farm.clone(), farm.store().clone())?;
        let handle = agent.handle();
        let followed = follow::until_finished(&connection.farm, jobs, || {
            handle.failure().map_or(Ok(()), |error| Err(error.into()))
        });
        handle.abort();
        // The jobs' verdicts are stored, whatever happens to the agent now.
        let _ = agent.join();
        followed
    }

    /// Keeps the data folder within its limits.
    pub fn tidy(&self, connection: &Connection) {
        let limit = self.limits.cache_limit.as_u64();
        let tidied = match &connection.local {
            Some(farm) => self.tidy_local(farm, &connection.home.0.join("collected")),
            None => connection.store(false).and_then(|cache| {
                Ok(cache
                    .over_limit(limit)
                    .then(|| cache.evict(limit, &Default::default()))
                    .transpose()
                    .map(drop)?)
            }),
        };
        if let Err(failure) = tidied {
            output::warn(&format!("cannot tidy the data folder: {failure}"));
        }
    }

    fn tidy_local(&self, farm: &Farm, stamp: &std::path::Path) -> Result<()> {
        farm.store().release_holds()?;
        let age = stamp
            .metadata()
            .and_then(|stamp| stamp.modified())
            .ok()
            .map(|at| at.elapsed().unwrap_or_default());
        if age.is_none_or(|age| age > COLLECT_INTERVAL) {
            std::fs::File::create(stamp)?.set_modified(SystemTime::now())?;
            if age.is_some() {
                farm.collect_garbage(Some(Retention { keep_days: self.keep_days }))?;
            }
        }
        Ok(farm.limit_payloads(self.limits.cache_limit.as_u64())?)
    }

    /// Reports on the jobs as they stand.
    pub fn conclude(
        &self,
        connection: &Connection,
        jobs: &[JobStatus],
        waited: bool,
        as_json: bool,
    ) -> Result {
        let exit = match waited || as_json {
            true => self.report.print(connection, jobs, report::Scope::Notable, as_json)?,
            false => output::print(&jobs.iter().map(|job| format!("{}\n", job.id)).collect::<String>())
                .map(|()| Exit::Passed)?,
        };
        self.tidy(connection);
        Ok(match exit {
            _ if interrupt::happened() => Exit::Interrupted,
            _ if !waited => Exit::Passed,
            exit => exit,
        })
    }
}

pub fn cancel_all(farm: &dyn FarmApi, jobs: &[Uuid]) {
    for &job in jobs {
        match farm.cancel(job) {
            Err(error) if error.kind != gyre_api::ErrorKind::NotFound => {
                output::warn(&format!("cannot cancel job {job}: {error}"))
            }
            _ => {}
        }
    }
}
