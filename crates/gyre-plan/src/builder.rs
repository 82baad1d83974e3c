//! Gathers a job from any kind of spec.
//!
//! Errors here have no place: the caller knows the line and adds it with [`PlanError::at`].

use std::collections::HashSet;
use std::fs;

use gyre_core::check::{self, download_url, relative_path};
use gyre_core::job::{Job, Labels, Setup, SharedPayload, Source, WorkItem};
use gyre_core::queue::Queue;

use crate::PlanError;

/// Gathers a job, checking each part as it is added.
pub struct JobBuilder {
    job: Job<Source>,
    names: HashSet<String>,
    /// Many items share a payload, which is looked at once.
    checked_payloads: HashSet<Source>,
}

impl JobBuilder {
    pub fn new(queue: Queue, labels: Labels, mut setup: Setup<Source>) -> Result<Self, PlanError> {
        check::setup(&setup)?;
        check::labels(&labels)?;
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
        check::item_count(self.job.items.len() + 1)?;
        check::item(&item)?;
        if !self.names.insert(item.name.clone()) {
            return Err(PlanError::new(format!("two work items are named `{}`", item.name))
                .help("logs, files and history are found by name, so give each item its own"));
        }
        if let Some(payload) = &item.payload {
            self.check_payload(payload).map_err(|error| PlanError {
                message: format!("work item `{}`: {}", item.name, error.message),
                ..error
            })?;
        }
        self.job.items.push(item);
        Ok(())
    }

    pub fn finish(self) -> Job<Source> {
        self.job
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
