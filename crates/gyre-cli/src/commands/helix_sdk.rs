//! The drop-in Helix SDK: installing it, and doing what its builds ask for.

use std::path::{Path, PathBuf};

use clap::Parser;
use gyre_api::job::{ItemFilter, JobStatus};
use gyre_core::job::{Job, Source};
use gyre_core::queue::LOCAL;
use gyre_core::verdict::Verdict;
use gyre_plan::{CompletedItem, HandOver, Sending};
use serde::{Deserialize, Serialize};

use super::files::Downloads;
use super::run::{Run, completed_item, send};
use crate::connection::{Connection, Server};
use crate::failure::{Exit, Failure, Result};
use crate::output::{self, text};
use crate::{ci, interrupt, lookup};

#[derive(clap::Subcommand)]
pub enum HelixSdk {
    /// Install Gyre's Microsoft.DotNet.Helix.Sdk into the .NET SDK that applies here
    Install {
        /// Install into this folder instead, to be named in the variable MSBuildSDKsPath
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Started by the SDK, once for each build
    #[command(hide = true)]
    HandOver { file: PathBuf },
}

/// `gyre run` with no flags, whose settings still follow the environment.
#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    run: Run,
}

/// What the build that gives the verdict needs to know of a job that another build sent.
#[derive(Serialize, Deserialize)]
struct Note {
    is_local: bool,
    downloads: Downloads,
    expected_failures: Vec<String>,
}

impl HelixSdk {
    pub fn run(self) -> Result {
        match self {
            Self::Install { into } => install(into.map(std::path::absolute).transpose()?.as_deref()),
            Self::HandOver { file } => hand_over(&file).or_else(|failure| {
                for_msbuild(&failure.in_msbuild_format());
                Ok(Exit::BadInput)
            }),
        }
    }
}

fn install(into: Option<&Path>) -> Result {
    let sdk = gyre_plan::install_sdk(&std::env::current_exe()?, &std::env::current_dir()?, into)?;
    output::say(&format!("Installed {}", sdk.display()));
    if let Some(folder) = into {
        output::say("Set this variable to use it:");
        output::print(&format!("MSBuildSDKsPath={}\n", text::argument(&folder.to_string_lossy())))?;
    }
    Ok(Exit::Passed)
}

/// The SDK turns a line with this mark into an error or a warning of the build.
fn for_msbuild(line: &str) {
    output::say(&format!("##{line}"));
}

fn warn(message: &str) {
    for_msbuild(&format!("gyre : warning GYRE3: {}", text::line(message)));
}

fn hand_over(file: &Path) -> Result {
    interrupt::answer_with([]);
    let mut build = HandOver::read(file)?;
    let run = Defaults::parse_from([Path::new("gyre"), &build.project]).run;
    build.plan.warnings.iter().for_each(|warning| warn(warning));
    if let Some(job) = build.plan.jobs.pop() {
        start(&run, &mut build, job)?;
    }
    let mut outcome = Outcome::default();
    if build.is_last {
        for is_local in [true, false] {
            outcome.gather(&run, &build, is_local)?;
        }
    }
    output::print(&build.reply(&outcome.items, &outcome.failures))?;
    Ok(if interrupt::happened() { Exit::Interrupted } else { Exit::Passed })
}

fn connect(sending: &Sending, is_local: bool) -> Result<Connection> {
    Connection::to(Server::for_spec(sending).filter(|_| !is_local))
}

/// Sends the job. A local one also runs now, since it lives only as long as this process.
fn start(run: &Run, build: &mut HandOver, job: Job<Source>) -> Result<()> {
    let (sending, queue, item_count) = (build.plan.sending.clone(), job.queue.clone(), job.items.len());
    let connection = connect(&sending, queue.key() == LOCAL)?;
    let expected_failures = job.setup.expected_failures.clone();
    let (is_local, mut jobs) = (connection.local.is_some(), vec![job]);
    ci::prepare(&mut jobs);
    let is_reported = ci::Reporter::for_spec(&sending, &mut jobs)?.is_some();
    ci::refuse_unchecked_expectations(&jobs, is_local || is_reported || sending.wait)?;
    if is_local {
        let help = "set GYRE_SERVER to use a farm, or pass -p:GyreQueues=local to run here";
        run.check_platforms(&jobs).map_err(|failure| failure.help(help))?;
    }
    let ids = match run.assign_ids(&connection, &jobs, true) {
        Err(missing) if missing.is_bad_input() && !sending.fail_on_missing_queue && !build.is_last => {
            warn(&missing.to_string());
            return Ok(());
        }
        ids => ids?,
    };
    let note = Note { is_local, downloads: Downloads::of(&jobs, sending.download_dir), expected_failures };
    let mut sent = send(&connection, jobs, ids.into_iter().flatten().collect())?;
    if is_local {
        run.session.see_through(&connection, &mut sent, true)?;
    } else if run.cancel_superseded {
        ci::cancel_superseded(&*connection.farm);
    }
    run.session.tidy(&connection);
    let note = serde_json::to_string(&note).map_err(std::io::Error::from)?;
    sent.iter().for_each(|job| build.add_sent(&queue, item_count, &job.id.to_string(), &note));
    Ok(())
}

#[derive(Default)]
struct Outcome {
    items: Vec<CompletedItem>,
    failures: Vec<String>,
}

impl Outcome {
    /// Waits for the jobs that ran here, or else for those on the server, and takes in how they ended.
    fn gather(&mut self, run: &Run, build: &HandOver, is_local: bool) -> Result<()> {
        let sending = &build.plan.sending;
        let mut sent = Vec::new();
        for (position, (id, note)) in build.sent().into_iter().enumerate() {
            let note: Note = serde_json::from_str(&note)
                .map_err(|_| Failure::bad_input(format!("the SentJob `{id}` was not sent by this build")))?;
            sent.extend((note.is_local == is_local).then_some((position, id, note)));
        }
        let reporter = ci::Reporter::for_spec(sending, &mut [])?;
        if sent.is_empty() || !(is_local || sending.wait || reporter.is_some()) {
            return Ok(());
        }
        let connection = connect(sending, is_local)?;
        let mut jobs: Vec<_> =
            sent.iter().map(|(_, id, _)| lookup::job(&*connection.farm, id)).collect::<Result<_>>()?;
        if !is_local {
            run.session.see_through(&connection, &mut jobs, sending.cancel_on_interrupt)?;
        }
        reporter.inspect(|reporter| reporter.publish(&connection, &jobs));
        for ((position, _, note), job) in sent.iter().zip(&mut jobs) {
            ci::check_expected_failures(&*connection.farm, job, &note.expected_failures)?;
            note.downloads.save(&connection, std::slice::from_ref(job))?;
            self.add(&connection, *position, job)?;
        }
        Ok(())
    }

    fn add(&mut self, connection: &Connection, position: usize, job: &JobStatus) -> Result<()> {
        let word = |verdict| console::strip_ansi_codes(&text::verdict(verdict).to_string()).trim().to_owned();
        let has_failed = job.verdict != Some(Verdict::Passed);
        for item in lookup::items(&*connection.farm, job.id, ItemFilter::default()) {
            let item = item?;
            let completed = completed_item(connection, position, job.id, &item)?;
            if has_failed && completed.failed && !item.tolerated {
                let (name, verdict, see) = (&item.name, word(item.verdict), &completed.console_uri);
                self.failures.push(format!(
                    "Work item `{name}` on {}: {verdict}, {}. See: {see}",
                    job.queue, item.reason
                ));
            }
            self.items.push(completed);
        }
        let summary =
            format!("Job {} on {}: {}; {}", job.id, job.queue, word(job.verdict), text::items(&job.counts));
        if has_failed {
            self.failures.push(summary)
        } else {
            output::say(&summary)
        }
        Ok(())
    }
}
