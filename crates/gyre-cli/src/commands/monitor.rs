//! `gyre monitor`, with the flags, variables and exit codes of `dotnet-helix-job-monitor`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::BoolishValueParser;
use gyre_monitor::azure::{Attachments, AzureDevOps, Style};
use gyre_monitor::github::GitHub;
use gyre_monitor::gitlab::GitLab;
use gyre_monitor::{Build, Console, Options, Service, System, Variables};
use gyre_plan::Sending;
use serde_json::json;

use crate::connection::{Connection, Server};
use crate::failure::{Exit, Failure, Result};
use crate::{ci, interrupt, output};

const GITLAB_JUNIT: &str = "gyre-junit.xml";

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 passed, 1 failed or stopped, 2 bad usage.")]
pub struct Monitor {
    /// The farm, if GYRE_SERVER is not set. HELIX_ACCESSTOKEN is its token
    #[arg(long, value_name = "URL")]
    helix_base_uri: Option<String>,
    /// How often to ask the CI system about its jobs. The farm's news comes at once
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    polling_interval_seconds: u32,
    /// Then cancel the farm's work, and fail
    #[arg(long, value_name = "MINUTES", default_value_t = 360.0, value_parser = minutes)]
    max_wait_minutes: f64,
    /// The monitor's own job in the pipeline
    #[arg(long, value_name = "NAME", default_value = "HelixJobMonitor")]
    job_monitor_name: String,
    /// Do not wait for this pipeline job, such as one that waits for the monitor
    #[arg(long, value_name = "NAME")]
    ignore_job: Vec<String>,
    /// Every job that sends work has finished, so do not ask the CI system about them
    #[arg(long)]
    after_pipeline: bool,
    /// A failed test fails an item that exited 0 [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    fail_on_failed_tests: Option<bool>,
    /// Pass if the build sent no jobs
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    allow_no_helix_jobs: Option<bool>,
    /// Print the status at every poll
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    verbose: Option<bool>,
    /// Write each item's latest results as one JUnit file [default on GitLab: gyre-junit.xml]
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Has no effect, since the monitor keeps no files
    #[arg(long, hide = true)]
    working_directory: Option<PathBuf>,
    #[command(flatten)]
    azure: AzureArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Azure Pipelines")]
struct AzureArgs {
    /// The repository's owner, if its name lacks it
    #[arg(long)]
    organization: Option<String>,
    /// [default: BUILD_REPOSITORY_NAME]
    #[arg(long)]
    repository: Option<String>,
    /// [default: BUILD_REASON]
    #[arg(long)]
    build_reason: Option<String>,
    /// [default: BUILD_SOURCEBRANCH]
    #[arg(long)]
    source_branch: Option<String>,
    /// [default: BUILD_BUILDID]
    #[arg(long)]
    build_id: Option<String>,
    /// [default: SYSTEM_TEAMFOUNDATIONCOLLECTIONURI]
    #[arg(long)]
    collection_uri: Option<String>,
    /// [default: SYSTEM_TEAMPROJECT]
    #[arg(long)]
    team_project: Option<String>,
    /// [default: SYSTEM_STAGENAME]
    #[arg(long)]
    stage_name: Option<String>,
    /// [default: SYSTEM_STAGEATTEMPT]
    #[arg(long)]
    stage_attempt: Option<String>,
    /// Jobs to publish at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    test_result_upload_parallelism: u16,
    /// Which tests get their output and logs attached
    #[arg(long, value_name = "MODE", default_value = "Failed", ignore_case = true, value_parser = ["Failed", "All", "None"])]
    test_result_attachment_mode: String,
    /// Name tests Namespace.Type.Method [default: HELIX_USE_FULLY_QUALIFIED_TEST_NAME]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    use_fully_qualified_test_name: Option<bool>,
}

fn minutes(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim().parse().ok().filter(|minutes| *minutes > 0.0).ok_or("it is not a number above 0")
}

impl AzureArgs {
    /// The process's variables, under these flags.
    fn variables(&self) -> Variables {
        let mut variables = Variables::of_process();
        let flags = [
            ("BUILD_REPOSITORY_NAME", &self.repository),
            ("BUILD_REASON", &self.build_reason),
            ("BUILD_SOURCEBRANCH", &self.source_branch),
            ("BUILD_BUILDID", &self.build_id),
            ("SYSTEM_TEAMFOUNDATIONCOLLECTIONURI", &self.collection_uri),
            ("SYSTEM_TEAMPROJECT", &self.team_project),
            ("SYSTEM_STAGENAME", &self.stage_name),
            ("SYSTEM_STAGEATTEMPT", &self.stage_attempt),
            (ci::FULL_NAMES_VARIABLE, &self.use_fully_qualified_test_name.map(|on| on.to_string())),
        ];
        for (name, flag) in flags {
            flag.iter().for_each(|value| variables.set(name, value));
        }
        variables
    }

    fn service(&self, variables: &Variables) -> Result<AzureDevOps> {
        for name in ["BUILD_REPOSITORY_NAME", "BUILD_SOURCEBRANCH", "SYSTEM_STAGENAME"] {
            variables.require(name)?;
        }
        let attachments = match &*self.test_result_attachment_mode.to_lowercase() {
            "all" => Attachments::All,
            "none" => Attachments::None,
            _ => Attachments::Failed,
        };
        let fully_qualified = ci::is_on(variables, ci::FULL_NAMES_VARIABLE);
        Ok(AzureDevOps::new(variables, Style { fully_qualified, attachments, inline: false })?)
    }
}

impl Monitor {
    pub fn run(self, json: bool) -> Result {
        self.follow(json).or_else(|failure| {
            failure.report(json);
            Ok(Exit::Failed)
        })
    }

    fn follow(self, json: bool) -> Result {
        let variables = self.azure.variables();
        let system = System::detect(&variables).ok_or_else(|| {
            Failure::bad_input(
                "no CI system is running this: BUILD_BUILDID, GITHUB_RUN_ID and CI_PIPELINE_ID are not set",
            )
            .help("for a build in Azure Pipelines, pass --build-id. `gyre wait` follows jobs by their ids")
        })?;
        let build = Build::new(system, &variables, self.azure.organization.as_deref())?;
        let service: Arc<dyn Service> = match system {
            System::Azure => Arc::new(self.azure.service(&variables)?),
            System::GitHub => Arc::new(GitHub::new(&variables)?),
            System::GitLab => Arc::new(GitLab::new(&variables)?),
        };
        let token = variables.get("HELIX_ACCESSTOKEN").map(str::to_owned);
        let named = Sending {
            server: self.helix_base_uri.filter(|url| !url.trim().is_empty()),
            token,
            ..Sending::default()
        };
        let server = Server::for_spec(&named).ok_or_else(|| {
            Failure::bad_input("the monitor needs a farm").help("set GYRE_SERVER, or pass --helix-base-uri")
        })?;
        let interval = gyre_api::seconds(self.polling_interval_seconds.max(1).into());
        let options = Options {
            poll_interval: (!self.after_pipeline).then_some(interval),
            max_wait: gyre_api::seconds(self.max_wait_minutes * 60.0),
            ignored: self.ignore_job.into_iter().chain([self.job_monitor_name]).collect(),
            upload_threads: self.azure.test_result_upload_parallelism.into(),
            junit: self.junit.or((system == System::GitLab).then(|| GITLAB_JUNIT.into())),
            fail_on_failed_tests: self.fail_on_failed_tests != Some(false),
            allow_no_jobs: self.allow_no_helix_jobs == Some(true),
            verbose: self.verbose == Some(true),
        };

        let farm = Connection::to(Some(server))?.for_monitor();
        let monitor =
            gyre_monitor::Monitor::new(farm, service, build, Console { system, to_stderr: json }, options);
        // A runner sends SIGINT and then SIGTERM, and the second must not cut the cancelling short.
        let stop = |stopper: gyre_monitor::Stopper| Box::new(move || stopper.stop()) as interrupt::Action;
        interrupt::answer_with([monitor.stopper(), monitor.stopper()].map(stop));
        let conclusion = monitor.run()?;
        if json {
            let mut report = json!(conclusion);
            report["verdict"] = if conclusion.passed() { "passed" } else { "failed" }.into();
            output::print_json(&report)?;
        }
        Ok(if conclusion.passed() { Exit::Passed } else { Exit::Failed })
    }
}
