use std::io::Write;
use std::path::PathBuf;

use gyre_core::job::{ItemOptions, Job, Labels, Setup, Source};
use gyre_core::queue::Queue;
use serde::Serialize;

use crate::failure::{Exit, Result};
use crate::output::{self, text};

/// What selects the work.
#[derive(clap::Args)]
pub struct Selection {
    /// A Helix project, a gyre.toml, or a folder that holds one
    #[arg(default_value = ".")]
    pub spec: PathBuf,
    /// Set a property of the spec
    #[arg(short, long = "property", value_name = "NAME=VALUE", value_parser = super::assignment)]
    pub properties: Vec<(String, String)>,
    /// Use this queue in place of the spec's. `local` is this machine
    #[arg(long = "queue", value_name = "QUEUE")]
    pub queues: Vec<Queue>,
    /// Pass if the spec selects no work
    #[arg(long)]
    allow_empty: bool,
    /// Read a Helix project with real MSBuild, for one that needs compiled tasks or other SDKs
    #[arg(long)]
    pub msbuild: bool,
}

impl Selection {
    pub fn plan(&self) -> Result<gyre_plan::Plan> {
        let mut plan = gyre_plan::plan(&gyre_plan::Request {
            spec: self.spec.clone(),
            properties: self.properties.clone(),
            queues: self.queues.clone(),
            allow_empty: self.allow_empty,
            msbuild: self.msbuild,
        })?;
        relay(&plan.notes, &plan.warnings);
        crate::ci::prepare(&mut plan.jobs);
        Ok(plan)
    }
}

/// Prints what a spec had to say.
pub fn relay(notes: &[String], warnings: &[String]) {
    notes.iter().for_each(|note| output::say(&text::block(note)));
    warnings.iter().for_each(|warning| output::warn(warning));
}

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct JobView<'a> {
    queue: &'a Queue,
    labels: &'a Labels,
    #[serde(flatten)]
    setup: &'a Setup<Source>,
    items: Vec<ItemView<'a>>,
}

#[derive(Serialize)]
struct ItemView<'a> {
    name: &'a str,
    command: &'a str,
    timeout_seconds: serde_json::Number,
    payload: &'a Option<Source>,
    #[serde(flatten)]
    options: Option<&'a ItemOptions>,
}

impl Plan {
    pub fn run(self, json: bool) -> Result {
        let redacted = |source| match source {
            Source::Url(url) => Source::Url(gyre_blobs::redact_url(&url)),
            local => local,
        };
        let jobs: Vec<_> =
            self.selection.plan()?.jobs.into_iter().map(|job| job.map_payloads(redacted)).collect();
        if json {
            output::print_json(&std::collections::BTreeMap::from([(
                "jobs",
                jobs.iter().map(view).collect::<Vec<_>>(),
            )]))?;
        } else {
            let mut out = output::stdout();
            jobs.iter().try_for_each(|job| write_job(&mut out, job))?;
            out.flush()?;
        }
        Ok(Exit::Passed)
    }
}

fn view(job: &Job<Source>) -> JobView<'_> {
    // Whole seconds are written as whole numbers.
    let number = |seconds: f64| {
        serde_json::Number::from_f64(seconds)
            .filter(|_| seconds.fract() != 0.0)
            .unwrap_or((seconds as u64).into())
    };
    let items = job.items.iter().map(|item| ItemView {
        name: &item.name,
        command: &item.command,
        timeout_seconds: number(item.timeout_seconds),
        payload: &item.payload,
        options: item.options.as_deref(),
    });
    JobView { queue: &job.queue, labels: &job.labels, setup: &job.setup, items: items.collect() }
}

fn write_job(out: &mut dyn Write, job: &Job<Source>) -> std::io::Result<()> {
    let place = |source: &Source| match source {
        Source::Directory(path) | Source::Archive(path) | Source::File(path) => {
            text::line(&path.to_string_lossy())
        }
        Source::Url(url) => text::line(url),
    };
    let queue = console::style(text::line(job.queue.as_str())).bold();
    writeln!(out, "{queue}: {}", text::count(job.items.len() as u64, "item"))?;
    for shared in &job.setup.shared {
        let destination = if shared.destination.is_empty() {
            String::new()
        } else {
            format!(" in {}", text::line(&shared.destination))
        };
        writeln!(out, "  shared payload {}{destination}", place(&shared.payload))?;
    }
    for item in &job.items {
        let payload =
            item.payload.as_ref().map(|payload| format!(", payload {}", place(payload))).unwrap_or_default();
        writeln!(
            out,
            "  {} (at most {}{payload})",
            text::line(&item.name),
            text::duration(item.timeout_seconds)
        )?;
        out.write_all(text::quoted(&item.command, "    $ ", 5).as_bytes())?;
    }
    Ok(())
}
