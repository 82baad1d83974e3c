//! What must hold of a job, whatever kind of spec it came from.
//!
//! Errors here have no place: the caller knows the line and adds it with [`PlanError::at`].

use std::collections::{BTreeMap, HashSet};
use std::fs;

use gyre_core::job::{
    Job, Labels, MAX_ITEMS_PER_JOB, MAX_NAME_BYTES, Policy, Setup, SharedPayload, Source, WorkItem,
};
use gyre_core::queue::Queue;

use crate::PlanError;

const MAX_TIMEOUT_DAYS: f64 = 365.0;
const MAX_ATTEMPTS: u32 = 100;

/// Gathers a job, checking each part as it is added.
pub struct JobBuilder {
    job: Job<Source>,
    names: HashSet<String>,
    /// Many items share a payload, which is looked at once.
    checked_payloads: HashSet<Source>,
}

impl JobBuilder {
    pub fn new(queue: Queue, labels: Labels, mut setup: Setup<Source>) -> Result<Self, PlanError> {
        commands(setup.pre_commands.iter().chain(&setup.post_commands))?;
        environment(&setup.env)?;
        policy(&setup.policy)?;
        let Labels { project, source, kind, build, creator, properties } = &labels;
        let pairs = properties.iter().flat_map(|(name, value)| [name, value]);
        for text in [project, source, kind, build, creator].into_iter().chain(pairs) {
            no_nul(text, "a label")?;
        }
        let shared = std::mem::take(&mut setup.shared);
        let job = Job { queue, labels, setup, items: Vec::new() };
        let mut builder = Self { job, names: HashSet::new(), checked_payloads: HashSet::new() };
        shared.into_iter().try_for_each(|each| builder.add_shared(each.payload, &each.destination))?;
        Ok(builder)
    }

    /// `folder` is the destination as typed, with either kind of slash.
    pub fn add_shared(&mut self, payload: Source, folder: &str) -> Result<(), PlanError> {
        self.check_payload(&payload)?;
        self.job.setup.shared.push(SharedPayload { payload, destination: relative_path(folder)? });
        Ok(())
    }

    pub fn add_item(&mut self, item: WorkItem<Source>) -> Result<(), PlanError> {
        self.name(&item.name)?;
        self.item(&item).map_err(|error| PlanError {
            message: format!("work item `{}`: {}", item.name, error.message),
            ..error
        })?;
        self.job.items.push(item);
        Ok(())
    }

    pub fn finish(self) -> Job<Source> {
        self.job
    }

    fn name(&mut self, name: &str) -> Result<(), PlanError> {
        item_count(self.job.items.len() + 1)?;
        if name.trim().is_empty() {
            return Err(PlanError::new("a work item has an empty name"));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(PlanError::new(format!("a work item's name is longer than {MAX_NAME_BYTES} bytes")));
        }
        no_nul(name, "a work item's name")?;
        if !self.names.insert(name.to_owned()) {
            return Err(PlanError::new(format!("two work items are named `{name}`"))
                .help("logs, files and history are found by name, so give each item its own"));
        }
        Ok(())
    }

    fn item(&mut self, item: &WorkItem<Source>) -> Result<(), PlanError> {
        if item.command.trim().is_empty() {
            return Err(PlanError::new("the command is empty"));
        }
        let options = item.options();
        commands(options.pre_commands.iter().chain([&item.command]).chain(&options.post_commands))?;
        timeout(item.timeout_seconds)?;
        environment(&options.env)?;
        no_nul(item.suite(), "the suite's name")?;
        for path in options.result_globs.iter().chain(&options.download_files) {
            relative_path(path)?;
        }
        item.payload.as_ref().map_or(Ok(()), |payload| self.check_payload(payload))
    }

    /// Adding a payload checks it too; this is for a caller that has a better place for the error.
    pub fn check_payload(&mut self, payload: &Source) -> Result<(), PlanError> {
        if self.checked_payloads.contains(payload) {
            return Ok(());
        }
        match payload {
            Source::Url(url) => download_url(url)?,
            Source::Directory(path) | Source::Archive(path) | Source::File(path) => {
                let refuse = |why: &str| PlanError::new(format!("the payload {} {why}", path.display()));
                let found = fs::metadata(path).map_err(|cause| match cause.kind() {
                    std::io::ErrorKind::NotFound => refuse("does not exist")
                        .help("build it first; a relative path starts from the spec's folder"),
                    _ => refuse(&format!("cannot be read: {cause}")),
                })?;
                match payload {
                    Source::Directory(_) if !found.is_dir() => return Err(refuse("is not a folder")),
                    Source::Archive(_) | Source::File(_) if !found.is_file() => {
                        return Err(refuse("is not a file"));
                    }
                    _ => {}
                }
            }
        }
        self.checked_payloads.insert(payload.clone());
        Ok(())
    }
}

pub fn item_count(count: usize) -> Result<(), PlanError> {
    if count > MAX_ITEMS_PER_JOB {
        return Err(PlanError::new(format!("a job may hold at most {MAX_ITEMS_PER_JOB} work items"))
            .help("run several tests in each item, or split the spec"));
    }
    Ok(())
}

pub fn timeout(seconds: f64) -> Result<(), PlanError> {
    if seconds > 0.0 && seconds <= MAX_TIMEOUT_DAYS * 86_400.0 {
        return Ok(());
    }
    Err(PlanError::new(format!(
        "a timeout must be above zero and at most {MAX_TIMEOUT_DAYS} days, not {seconds} seconds"
    )))
}

pub fn policy(policy: &Policy) -> Result<(), PlanError> {
    if !(1..=MAX_ATTEMPTS).contains(&policy.max_attempts) || policy.retries_on_failure >= MAX_ATTEMPTS {
        return Err(PlanError::new(format!("a work item must have from 1 to {MAX_ATTEMPTS} attempts")));
    }
    timeout(policy.wait_timeout_seconds)?;
    timeout(policy.setup_timeout_seconds)
}

/// A path that stays inside the folder it starts from, with `/` between its parts.
pub fn relative_path(typed: &str) -> Result<String, PlanError> {
    no_nul(typed, "a path")?;
    let outside = || {
        PlanError::new(format!("`{typed}` leads outside its folder"))
            .help("write a relative path that does not climb out with `..`")
    };
    let has_drive = matches!(typed.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if typed.starts_with(['/', '\\']) || has_drive {
        return Err(outside());
    }
    let mut parts = Vec::new();
    for part in typed.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| {
        !rest.is_empty() && ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    })
}

fn download_url(url: &str) -> Result<(), PlanError> {
    no_nul(url, "a payload's URL")?;
    if is_url(url) {
        return Ok(());
    }
    // The query is left out, since it often holds a signature.
    let shown = url.split('?').next().unwrap_or_default();
    Err(PlanError::new(format!("the payload `{shown}` is not an http:// or https:// URL")))
}

fn commands<'a>(lines: impl IntoIterator<Item = &'a String>) -> Result<(), PlanError> {
    lines.into_iter().try_for_each(|line| no_nul(line, "a command"))
}

fn environment(variables: &BTreeMap<String, String>) -> Result<(), PlanError> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(PlanError::new(format!("{name:?} cannot be the name of an environment variable")));
        }
        no_nul(value, "an environment variable")?;
    }
    Ok(())
}

fn no_nul(text: &str, what: &str) -> Result<(), PlanError> {
    if text.contains('\0') {
        return Err(PlanError::new(format!("{what} holds a NUL character")));
    }
    Ok(())
}
