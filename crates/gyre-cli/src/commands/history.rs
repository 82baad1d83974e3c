use std::fmt::Write;

use gyre_api::history::{FlakyTest, HistoryFilter, ItemRun, Occasion, TestHistory, TestKey};

use crate::connection::Connection;
use crate::failure::{Exit, Failure, Result};
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Scope {
    /// Only this project, as `gyre jobs` names it
    #[arg(long)]
    project: Option<String>,
    /// Only this queue
    #[arg(long)]
    queue: Option<String>,
    /// The most rows to show
    #[arg(short = 'n', long)]
    limit: Option<u32>,
}

impl Scope {
    pub fn filter(self, name: Option<String>) -> HistoryFilter {
        HistoryFilter { name, project: self.project, queue: self.queue, limit: self.limit, job: None }
    }
}

#[derive(clap::Args)]
pub struct History {
    /// A test's full name or a part of it, or a work item's name
    #[arg(value_name = "TEST")]
    name: String,
    #[command(flatten)]
    scope: Scope,
}

const HEADER: [&str; 7] = ["WHEN", "OUTCOME", "TOOK", "JOB", "BUILD", "AGENT", "WHERE"];

fn row(occasion: &Occasion, outcome: impl ToString, seconds: f64, place: &str) -> [String; 7] {
    let Occasion { job, build, agent, finished_at, .. } = occasion;
    let agent = text::line(agent.as_deref().unwrap_or_default());
    [
        text::time(*finished_at),
        outcome.to_string(),
        text::duration(seconds),
        job.to_string(),
        text::line(build),
        agent,
        text::line(place),
    ]
}

impl History {
    pub fn run(self, json: bool) -> Result {
        let history = Connection::open()?.farm.history(&self.scope.filter(Some(self.name.clone())))?;
        if history.tests.is_empty() && history.items.is_empty() {
            return Err(Failure::bad_input(format!("no test or item named like `{}` has run", self.name)));
        }
        if json {
            output::print_json(&history)?;
            return Ok(Exit::Passed);
        }
        let mut sections: Vec<String> = history.tests.iter().map(test_section).collect();
        if !history.items.is_empty() {
            let row =
                |run: &ItemRun| row(&run.occasion, text::verdict(Some(run.verdict)), run.seconds, &run.queue);
            let table = text::table(HEADER, history.items.iter().map(row).collect());
            sections.push(format!("Work item {}\n{table}", console::style(text::line(&self.name)).bold()));
        }
        output::print(&sections.join("\n"))?;
        Ok(Exit::Passed)
    }
}

fn test_section(history: &TestHistory) -> String {
    let TestKey { name, project, suite, queue } = &history.test;
    let place = text::line(&format!("in {suite} of {project}, on {queue}"));
    let mut section = format!("Test {} {place}\n", console::style(text::line(name)).bold());
    if let Some(first) = &history.failing_since {
        let Occasion { job, agent, finished_at, .. } = &first.occasion;
        let agent = text::line(agent.as_deref().unwrap_or_default());
        let _ =
            writeln!(section, "Failing since {}, first in job {job} on {agent}", text::time(*finished_at));
    }
    let rows = history
        .runs
        .iter()
        .map(|run| row(&run.occasion, text::status(run.status), run.seconds, &run.occasion.item));
    section + &text::table(HEADER, rows.collect())
}

#[derive(clap::Args)]
pub struct Flaky {
    #[command(flatten)]
    scope: Scope,
    /// Print rules for test-configuration.json that quarantine these tests
    #[arg(long)]
    quarantine: bool,
}

impl Flaky {
    pub fn run(self, json: bool) -> Result {
        let tests = Connection::open()?.farm.flaky(&self.scope.filter(None))?;
        if self.quarantine {
            let names: std::collections::BTreeSet<_> = tests.iter().map(|flaky| &flaky.test.name).collect();
            output::print(&format!("{{{}}}\n", gyre_core::rules::quarantine_rule(names)))?;
        } else if json {
            output::print_json(&serde_json::json!({ "tests": tests }))?;
        } else {
            let row = |FlakyTest { test, flaky, runs, last }: &FlakyTest| {
                let rate = format!("{flaky} of {runs}");
                [
                    rate,
                    text::time(last.finished_at),
                    text::short(last.job),
                    text::line(&test.queue),
                    text::line(&test.suite),
                    text::line(&test.name),
                ]
            };
            let header = ["PASSED ON RERUN", "LAST", "JOB", "QUEUE", "SUITE", "TEST"];
            output::print_table(header, tests.iter().map(row).collect(), "No test has passed on a rerun.")?;
        }
        Ok(Exit::Passed)
    }
}
