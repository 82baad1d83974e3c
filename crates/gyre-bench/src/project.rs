//! Helix projects, and checked runs of them.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gyre_api::job::JobStatus;
use serde::Deserialize;

use crate::rig::{Rig, SLOTS, check_passed};
use crate::stopwatch::Usage;

pub const QUEUE: &str = "bench";
pub const COMMAND: &str = "echo hi";
const FILE: &str = "bench.proj";

#[derive(Default)]
pub struct Project {
    elements: String,
    items: usize,
}

/// Text that neither XML nor MSBuild gives a meaning to.
fn escape(text: impl Display) -> String {
    let escape = |char| match char {
        '%' | '$' | '@' | ';' | '*' | '?' | '&' | '<' | '"' => format!("%{:02X}", char as u32),
        _ => char.to_string(),
    };
    text.to_string().chars().map(escape).collect()
}

impl Project {
    /// Items are named `item-0` and so on.
    pub fn of(commands: impl IntoIterator<Item = impl Display>) -> Self {
        let mut project = Self::default();
        commands.into_iter().for_each(|command| project.add(command, None));
        project
    }

    pub fn add(&mut self, command: impl Display, payload: Option<&Path>) {
        let payload = payload.map(|path| format!(r#" PayloadDirectory="{}""#, escape(path.display())));
        self.elements += &format!(
            "<HelixWorkItem Include=\"item-{}\" Command=\"{}\"{} />\n",
            self.items,
            escape(command),
            payload.unwrap_or_default()
        );
        self.items += 1;
    }

    pub fn sharing(mut self, payload: &Path) -> Self {
        self.elements += &format!("<HelixCorrelationPayload Include=\"{}\" />\n", escape(payload.display()));
        self
    }

    /// Times `gyre run` with no server.
    pub fn run(&self, rig: &Rig) -> Result<Finished> {
        self.run_with(rig, &[])
    }

    /// Times `gyre run`, and then checks that the farm has stored a pass for every item.
    pub fn run_with(&self, rig: &Rig, env: &[(&str, String)]) -> Result<Finished> {
        #[derive(Deserialize)]
        struct Jobs {
            jobs: Vec<JobStatus>,
        }
        let text = format!(
            "<Project Sdk=\"Microsoft.DotNet.Helix.Sdk\" DefaultTargets=\"Test\">
             <PropertyGroup><HelixTargetQueues>{QUEUE}</HelixTargetQueues></PropertyGroup>
             <ItemGroup>\n{}</ItemGroup></Project>",
            self.elements
        );
        std::fs::write(rig.path(FILE), text)?;
        let gyre = |args: &[&str]| {
            let mut command = rig.gyre(args);
            command.envs(env.iter().cloned());
            command
        };
        let started_at = gyre_api::now();
        let usage = rig.measure(0, &gyre(&["run", FILE, "--slots", &SLOTS.to_string()]))?.usage;
        let Jobs { jobs } = rig.json(&mut gyre(&["jobs"]))?;
        let job = jobs.into_iter().find(|job| job.created_at >= started_at).context("no job was stored")?;
        check_passed(&job, self.items)?;
        let last_log =
            rig.run(&mut gyre(&["logs", &job.id.to_string(), &format!("item-{}", self.items - 1)]))?;
        Ok(Finished { usage, job, last_log })
    }
}

pub struct Finished {
    pub usage: Usage,
    pub job: JobStatus,
    last_log: String,
}

impl Finished {
    /// Checks the last item's log.
    pub fn printed(self, line: &str) -> Result<Usage> {
        ensure!(self.last_log.trim_end() == line, "expected the log {line:?}, but got {:?}", self.last_log);
        Ok(self.usage)
    }
}
