//! Waits for jobs, and shows their progress meanwhile.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use gyre_api::FarmApi;
use gyre_api::job::{ItemFilter, ItemStatus, JobStatus, JobWait};

use crate::failure::Result;
use crate::lookup;
use crate::output::progress::Progress;

/// A job's changes are gathered for this long. Its end is told at once.
const GATHER_SECONDS: f64 = 0.2;
const QUIET_SECONDS: f64 = 30.0;
const TICK: Duration = Duration::from_millis(250);

pub struct Update {
    pub status: JobStatus,
    pub finished: Vec<ItemStatus>,
    /// Some of the running items.
    pub running: Vec<ItemStatus>,
    /// Why nothing of the job runs.
    pub stalled: Option<String>,
}

/// `check` is called now and then, and ends the wait by failing.
pub fn until_finished(
    farm: &Arc<dyn FarmApi>,
    jobs: &mut [JobStatus],
    check: impl Fn() -> Result<()>,
) -> Result<()> {
    let mut progress = Progress::new(jobs);
    let (sender, updates) = mpsc::channel();
    let mut watchers = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let (farm, job, sender, every_item) =
            (farm.clone(), job.clone(), sender.clone(), progress.shows_every_item());
        watchers.push(std::thread::spawn(move || {
            if let Err(error) = watch(&*farm, job, every_item, index, &sender) {
                let _ = sender.send(Err(error));
            }
        }));
    }
    drop(sender);
    loop {
        match updates.recv_timeout(TICK) {
            Ok(update) => {
                let (index, update) = update?;
                jobs[index] = update.status.clone();
                progress.update(jobs, index, update);
            }
            Err(RecvTimeoutError::Timeout) => check()?,
            Err(RecvTimeoutError::Disconnected) => break,
        }
        progress.tick(jobs);
    }
    watchers.into_iter().for_each(|watcher| drop(watcher.join()));
    Ok(())
}

type Updates = Sender<gyre_api::Result<(usize, Update)>>;

fn watch(
    farm: &dyn FarmApi,
    mut last: JobStatus,
    every_item: bool,
    index: usize,
    updates: &Updates,
) -> gyre_api::Result<()> {
    let job = last.id;
    let (mut finished_after, mut seen) = (Some(0), 0);
    let mut wait = JobWait { after: None, wait_seconds: GATHER_SECONDS };
    loop {
        let status = farm.job(job, wait)?;
        let is_quiet = status.version == last.version;
        wait = match is_quiet {
            true => JobWait { after: Some(status.version), wait_seconds: QUIET_SECONDS },
            false => JobWait { after: None, wait_seconds: GATHER_SECONDS },
        };
        let of_interest = status.counts.finished() - if every_item { 0 } else { status.counts.passed };
        let mut finished = Vec::new();
        if std::mem::replace(&mut seen, of_interest) != of_interest {
            let filter = ItemFilter { finished_after, notable: !every_item, ..ItemFilter::default() };
            finished = lookup::items(farm, job, filter).collect::<gyre_api::Result<_>>()?;
            finished_after = finished.last().map_or(finished_after, |item| item.finish_order);
        }
        let running = match status.counts.running {
            0 => Vec::new(),
            _ => farm.items(job, &ItemFilter { running: true, limit: Some(8), ..ItemFilter::default() })?,
        };
        let is_stalled = is_quiet && status.counts.running == 0 && status.verdict.is_none();
        let stalled =
            if is_stalled { farm.waiting(job)?.as_ref().map(crate::output::text::waiting) } else { None };
        last = status.clone();
        if updates.send(Ok((index, Update { status, finished, running, stalled }))).is_err()
            || last.verdict.is_some()
        {
            return Ok(());
        }
    }
}
