//! The commands that act on whole jobs.

use gyre_api::job::{JobFilter, JobStatus, JobWait, Retention, TestFilter};
use gyre_core::verdict::Verdict;
use serde_json::json;
use uuid::Uuid;

use crate::connection::Connection;
use crate::failure::{Exit, Result};
use crate::output::report::{self, Scope};
use crate::output::{self, text};
use crate::session::{ReportArgs, SessionArgs};
use crate::{follow, interrupt, lookup};

/// How long `cancel` waits for running items to stop before it reports.
const CANCEL_WAIT_SECONDS: f64 = 5.0;

#[derive(clap::Args)]
pub struct List {
    #[arg(long)]
    project: Option<String>,
    #[arg(long)]
    source: Option<String>,
    #[arg(long)]
    build: Option<String>,
    #[arg(long)]
    queue: Option<String>,
    /// passed, failed, error or cancelled
    #[arg(long, value_parser = |name: &str| Verdict::named(&name.to_lowercase()).ok_or("that is not a verdict"))]
    verdict: Option<Verdict>,
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: u32,
}

impl List {
    pub fn run(self, json: bool) -> Result {
        let Self { project, source, build, queue, verdict, limit } = self;
        let filter =
            JobFilter { project, source, build, queue, verdict, limit: Some(limit), ..JobFilter::default() };
        let jobs = Connection::open()?.farm.jobs(&filter)?;
        if json {
            output::print_json(&json!({ "jobs": jobs }))?;
            return Ok(Exit::Passed);
        }
        let row = |job: &JobStatus| {
            [
                job.id.to_string(),
                text::verdict(job.verdict).to_string(),
                text::time(job.created_at),
                format!("{}/{}", job.counts.passed, job.counts.total),
                format!("{}/{}", job.tests.passed, job.tests.total),
                text::line(job.queue.as_str()),
                text::line(&job.labels.project),
            ]
        };
        let header = ["JOB", "VERDICT", "SENT", "ITEMS PASSED", "TESTS PASSED", "QUEUE", "PROJECT"];
        output::print_table(header, jobs.iter().map(row).collect(), "No jobs. `gyre run` sends one.")?;
        Ok(Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Show {
    /// The job's id, the start of it, or `last`
    job: String,
    /// Show this item's attempts, executions and tests
    #[arg(conflicts_with = "junit")]
    item: Option<String>,
    #[command(flatten)]
    report: ReportArgs,
}

impl Show {
    pub fn run(self, json: bool) -> Result {
        let connection = Connection::open()?;
        let farm = &*connection.farm;
        let job = lookup::job(farm, &self.job)?;
        let Some(name) = self.item else {
            return self.report.print(&connection, &[job], Scope::Everything, json);
        };
        let detail = farm.item(job.id, lookup::item(farm, job.id, &name)?.index)?;
        if json {
            let tests = farm.tests(job.id, detail.status.index, TestFilter::default())?;
            let (verdict, item, attempts) = (detail.status.verdict, &detail.status, &detail.attempts);
            output::print_json(
                &json!({"verdict": verdict, "job": job.id, "item": item, "attempts": attempts, "tests": tests}),
            )?;
        } else {
            report::print_item(&connection, job.id, &detail)?;
        }
        Ok(Exit::of(detail.status.verdict))
    }
}

#[derive(clap::Args)]
pub struct Jobs {
    /// A job's id, the start of it, or `last`
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
}

impl Jobs {
    fn find(&self, connection: &Connection) -> Result<Vec<JobStatus>> {
        self.jobs.iter().map(|typed| lookup::job(&*connection.farm, typed)).collect()
    }
}

#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    report: ReportArgs,
}

impl Wait {
    pub fn run(self, json: bool) -> Result {
        interrupt::answer_with([]);
        self.report.check()?;
        let connection = Connection::open()?;
        let mut jobs = self.jobs.find(&connection)?;
        follow::until_finished(&connection.farm, &mut jobs, || Ok(()))?;
        self.report.print(&connection, &jobs, Scope::Notable, json)
    }
}

#[derive(clap::Args)]
pub struct Cancel {
    #[command(flatten)]
    jobs: Jobs,
}

impl Cancel {
    pub fn run(self, json: bool) -> Result {
        let connection = Connection::open()?;
        let (farm, mut jobs) = (&*connection.farm, self.jobs.find(&connection)?);
        jobs.iter().try_for_each(|job| farm.cancel(job.id).map(drop))?;
        for job in &mut jobs {
            *job = farm.job(job.id, JobWait { after: None, wait_seconds: CANCEL_WAIT_SECONDS })?;
            output::say(&format!(
                "{}  job {}; {}",
                text::verdict(job.verdict).for_stderr(),
                job.id,
                text::items(&job.counts)
            ));
        }
        if json {
            output::json::print_jobs(farm, &jobs)?;
        }
        Ok(Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Retry {
    /// The job's id, the start of it, or `last`
    job: String,
    #[command(flatten)]
    session: SessionArgs,
}

impl Retry {
    pub fn run(self, json: bool) -> Result {
        interrupt::answer_with([]);
        let connection = Connection::open()?;
        self.session.check(connection.local.is_none())?;
        let old = lookup::job(&*connection.farm, &self.job)?;
        if old.counts.passed == old.counts.total {
            output::say("Every item of that job passed, so there is nothing to run again.");
            return self.session.conclude(&connection, &[old], true, json);
        }
        let mut jobs = [connection.farm.retry(old.id, Uuid::new_v4())?];
        output::say(&format!(
            "Job {} repeats {} of job {}",
            jobs[0].id,
            text::count(jobs[0].counts.total, "item"),
            old.id
        ));
        if !self.session.no_wait {
            self.session.see_through(&connection, &mut jobs, true)?;
        }
        self.session.conclude(&connection, &jobs, !self.session.no_wait, json)
    }
}

#[derive(clap::Args)]
pub struct Collect {
    /// Keep finished jobs for this many days [default: the server's setting, or GYRE_KEEP_DAYS, or 90]
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<f64>,
    #[arg(long, env = "GYRE_KEEP_DAYS", hide = true)]
    local_keep_days: Option<f64>,
}

impl Collect {
    pub fn run(self, json: bool) -> Result {
        let connection = Connection::open()?;
        let keep_days = self.keep_days.or(self.local_keep_days.filter(|_| connection.local.is_some()));
        let collected =
            connection.farm.collect_garbage(keep_days.map(|keep_days| Retention { keep_days }))?;
        if json {
            output::print_json(&collected)?;
        } else {
            let (jobs, freed) = (text::count(collected.jobs, "job"), bytesize::ByteSize(collected.bytes));
            output::print(&format!("Removed {jobs} and {freed} of files\n"))?;
        }
        Ok(Exit::Passed)
    }
}
