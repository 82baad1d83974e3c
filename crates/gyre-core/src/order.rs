//! Which job gets the next free slot, and which of its items goes first.

use std::cmp::Reverse;
use std::collections::HashMap;

/// A job's claim on a queue.
#[derive(Clone, Debug)]
pub struct Load<'a> {
    pub priority: i32,
    pub source: &'a str,
    /// Items that could be handed out.
    pub waiting: u64,
    pub running: u64,
    /// When an item was last handed out; 0 if never.
    pub served_at: i64,
}

/// Shares out `slots` among `jobs`, which are oldest first. Returns a job's index for each slot filled.
///
/// The highest priority goes first. Within it goes the source with the fewest running items, or if they tie
/// the one served longest ago. Within a source goes the job with the least left to start.
pub fn share(jobs: &[Load<'_>], slots: usize) -> Vec<usize> {
    let mut index_of = HashMap::new();
    let mut sources: Vec<(u64, i64)> = Vec::new();
    let mut contenders = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let source = *index_of.entry(job.source).or_insert_with(|| {
            sources.push((0, 0));
            sources.len() - 1
        });
        sources[source] = (sources[source].0 + job.running, sources[source].1.max(job.served_at));
        if job.waiting > 0 {
            contenders.push((index, source, job.waiting));
        }
    }
    let mut turn = jobs.iter().map(|job| job.served_at).max().unwrap_or(0);
    std::iter::from_fn(|| {
        let (index, source, waiting) =
            contenders.iter_mut().filter(|(_, _, waiting)| *waiting > 0).min_by_key(
                |(index, source, waiting)| (Reverse(jobs[*index].priority), sources[*source], *waiting),
            )?;
        *waiting -= 1;
        turn += 1;
        sources[*source] = (sources[*source].0 + 1, turn);
        Some(*index)
    })
    .take(slots)
    .collect()
}

/// An item's place among those of its job: lower starts sooner, and equals keep the spec's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub i64);

impl Rank {
    /// Before everything, for a run that tells whether a machine is broken.
    pub const URGENT: Self = Self(i64::MIN);
    /// An item that has never run could be the longest.
    const UNKNOWN: Self = Self(-(1 << 40));
    /// Coarse enough that noise does not shuffle very short items.
    const SECONDS_PER_STEP: f64 = 0.02;

    pub fn longest_first(estimate: Option<f64>) -> Self {
        estimate.map_or(Self::UNKNOWN, |seconds| Self(-((seconds / Self::SECONDS_PER_STEP).min(1e12) as i64)))
    }

    /// Behind every item that is waiting at `now`.
    pub fn back(now: i64) -> Self {
        Self(now.max(1))
    }
}

/// The new estimate of an item's duration, or `None` if the old one is close enough to keep.
pub fn revise_estimate(old: Option<f64>, seconds: f64, passed: bool) -> Option<f64> {
    let Some(old) = old else { return Some(seconds) };
    // A failure that comes early says nothing about how long a pass takes.
    let informative = passed || seconds > old;
    let differs = (seconds - old).abs() > (0.05 * old).max(Rank::SECONDS_PER_STEP);
    (informative && differs).then_some(0.25 * old + 0.75 * seconds)
}

/// Roughly how many seconds until the next and the last waiting item of `jobs[own]` start, if nothing new is sent.
/// `item_seconds` gives each job's mean item duration.
pub fn forecast(jobs: &[Load<'_>], item_seconds: &[f64], own: usize, slots: u32) -> (f64, f64) {
    let mine = &jobs[own];
    let (mut before, mut busy, mut running) = (0.0, 0.0, 0);
    let mut by_source: HashMap<&str, f64> = HashMap::new();
    for (index, (job, seconds)) in jobs.iter().zip(item_seconds).enumerate() {
        let work = job.waiting as f64 * seconds;
        busy += job.running as f64 * seconds;
        running += job.running;
        let sibling_first = job.source == mine.source && (job.waiting, index) < (mine.waiting, own);
        if job.priority > mine.priority || (job.priority == mine.priority && sibling_first) {
            before += work;
        } else if job.priority == mine.priority && job.source != mine.source {
            *by_source.entry(job.source).or_default() += work;
        }
    }
    let own_work = mine.waiting.saturating_sub(1) as f64 * item_seconds[own];
    let alongside = by_source.values().fold(0.0, |sum, work| sum + work.min(own_work));
    let slots = f64::from(slots.max(1));
    let next = (before + busy / running.max(1) as f64) / slots;
    (next, next + (own_work + alongside) / slots)
}
