//! The subcommands.

mod agent;
mod copy;
mod eval;
mod files;
mod fleet;
mod helix_sdk;
mod history;
mod item;
mod jobs;
mod kubernetes;
mod logs;
mod metrics;
mod monitor;
mod plan;
mod repro;
mod results;
mod run;
mod server;
mod token;

use crate::failure::{Failure, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Plan a spec's jobs, run them and report
    Run(run::Run),
    /// Print the jobs that a spec makes, and send nothing
    Plan(plan::Plan),
    /// Print the items or properties of an MSBuild project
    Eval(eval::Eval),
    /// List jobs, newest first
    Jobs(jobs::List),
    /// Report on a job or one of its items as it stands
    Show(jobs::Show),
    /// Wait for jobs to finish, and report
    Wait(jobs::Wait),
    /// Print an item's console log
    Logs(logs::Logs),
    /// Save an item's uploaded files, dumps and logs
    Files(files::Files),
    /// Cancel jobs
    Cancel(jobs::Cancel),
    /// Run again the items of a job that did not pass
    Retry(jobs::Retry),
    /// Follow the jobs of a CI build, and publish their results to it
    Monitor(Box<monitor::Monitor>),
    /// Lay out an item on this machine, and run it or open a shell there
    Repro(repro::Repro),
    /// Read or convert test result files
    Results(results::Results),
    /// Show how a test or an item has fared across jobs
    History(history::History),
    /// Rank the tests that pass on rerun
    Flaky(history::Flaky),
    /// List or export the metrics that items have sent
    Metrics(metrics::Metrics),
    /// Remove old jobs, and the files that only they needed
    Gc(jobs::Collect),
    /// Make `dotnet msbuild` run Helix projects with Gyre
    #[command(subcommand)]
    HelixSdk(helix_sdk::HelixSdk),
    /// Serve a farm to other machines
    Server(server::Serve),
    /// Copy this machine's farm, even while it runs, into a new folder
    Backup(copy::Backup),
    /// Copy this machine's farm and its files into PostgreSQL and a bucket
    Migrate(copy::Migrate),
    /// Run a server's work items on this machine
    Agent(agent::Join),
    /// Run agents in Kubernetes pods while their queues have work
    Kubernetes(kubernetes::Control),
    /// List, add, remove, open or close a server's queues
    Queues(fleet::Queues),
    /// List, drain, enable or remove a server's agents
    Agents(fleet::Agents),
    /// Create, list or revoke a server's tokens
    #[command(subcommand)]
    Token(token::Token),
    /// From inside a work item: ask for a retry or a reboot, or send a metric
    #[command(subcommand)]
    Item(item::Item),
    /// Run test apps on Android, Apple platforms, browsers and WASI, as `xharness` does
    Harness,
}

impl Command {
    pub fn run(self, json: bool) -> Result {
        match self {
            Self::Run(command) => command.run(json),
            Self::Plan(command) => command.run(json),
            Self::Eval(command) => command.run(),
            Self::Jobs(command) => command.run(json),
            Self::Show(command) => command.run(json),
            Self::Wait(command) => command.run(json),
            Self::Logs(command) => command.run(json),
            Self::Files(command) => command.run(json),
            Self::Cancel(command) => command.run(json),
            Self::Retry(command) => command.run(json),
            Self::Monitor(command) => command.run(json),
            Self::Repro(command) => command.run(json),
            Self::Results(command) => command.run(json),
            Self::History(command) => command.run(json),
            Self::Flaky(command) => command.run(json),
            Self::Metrics(command) => command.run(json),
            Self::Gc(command) => command.run(json),
            Self::HelixSdk(command) => command.run(),
            Self::Server(command) => command.run(json),
            Self::Backup(command) => command.run(json),
            Self::Migrate(command) => command.run(json),
            Self::Agent(command) => command.run(json),
            Self::Kubernetes(command) => command.run(json),
            Self::Queues(command) => command.run(json),
            Self::Agents(command) => command.run(json),
            Self::Token(command) => command.run(json),
            Self::Item(command) => command.run(),
            Self::Harness => Err(Failure::bad_input("`harness` must come first, before any option")),
        }
    }
}

/// Parses `NAME=VALUE`.
fn assignment(text: &str) -> std::result::Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err("the form is NAME=VALUE".to_owned()),
    }
}
