//! Progress on stderr: a live display on a terminal, and plain lines elsewhere.

use std::time::{Duration, Instant};

use gyre_api::job::{ItemStatus, JobStatus};
use gyre_core::verdict::Verdict;
use indicatif::{ProgressBar, ProgressStyle};

use super::{say, text};
use crate::follow::Update;

/// With more items than this, only those that did not pass get a line.
const MOST_ITEMS_LISTED: u64 = 200;
const MOST_LINES: u64 = 1000;
const MOST_RUNNING_SHOWN: usize = 8;
/// Some CI systems end a step that is silent for long.
const SIGN_OF_LIFE: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: Option<ProgressBar>,
    every_item: bool,
    lines: u64,
    last_line_at: Instant,
    /// For each job: its running items, as of when, and why it is stalled.
    running: Vec<(Vec<ItemStatus>, Instant)>,
    stalled: Vec<Option<String>>,
}

impl Progress {
    pub fn new(jobs: &[JobStatus]) -> Self {
        let total = jobs.iter().map(|job| job.counts.total).sum();
        let is_live = console::user_attended_stderr() && std::env::var_os("CI").is_none();
        let bar = is_live.then(|| ProgressBar::new(total)).filter(|bar| !bar.is_hidden()).map(|bar| {
            let template = "{spinner:.cyan} [{bar:24.cyan}] {pos}/{len} {elapsed} {msg}";
            bar.with_style(
                ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> "),
            )
        });
        Self {
            bar,
            every_item: total <= MOST_ITEMS_LISTED,
            lines: 0,
            last_line_at: Instant::now(),
            running: vec![(Vec::new(), Instant::now()); jobs.len()],
            stalled: vec![None; jobs.len()],
        }
    }

    pub fn shows_every_item(&self) -> bool {
        self.every_item
    }

    fn print(&mut self, lines: &[String]) {
        if !lines.is_empty() {
            self.last_line_at = Instant::now();
            match &self.bar {
                Some(bar) => bar.println(lines.join("\n")),
                None => say(&lines.join("\n")),
            }
        }
    }

    pub fn update(&mut self, jobs: &[JobStatus], index: usize, update: Update) {
        let queue = if jobs.len() > 1 {
            format!(" on {}", text::line(jobs[index].queue.as_str()))
        } else {
            String::new()
        };
        let mut lines = Vec::new();
        for item in update.finished.iter().filter(|item| item.verdict != Some(Verdict::Cancelled)) {
            self.lines += 1;
            if self.lines <= MOST_LINES {
                let tests = if item.tests.total > 0 {
                    format!(" ({})", text::tests(&item.tests))
                } else {
                    String::new()
                };
                let (verdict, took) =
                    (text::verdict(item.verdict).for_stderr(), text::duration(item.run_seconds));
                lines.push(format!("{verdict:>9} {took:>8}  {}{queue}{tests}", text::line(&item.name)));
            }
        }
        if update.stalled != self.stalled[index] && self.bar.is_none() {
            lines.extend(update.stalled.iter().map(|why| format!("Waiting{queue}: {why}")));
        }
        self.print(&lines);
        (self.running[index], self.stalled[index]) = ((update.running, Instant::now()), update.stalled);
    }

    pub fn tick(&mut self, jobs: &[JobStatus]) {
        let sum = |count: fn(&JobStatus) -> u64| jobs.iter().map(count).sum::<u64>();
        let finished = sum(|job| job.counts.finished());
        let bad = finished - sum(|job| job.counts.passed);
        let running = self.running.iter().flat_map(|(items, as_of)| {
            let started = items.iter().filter(|item| item.attempts > 0);
            started.map(|item| {
                (text::line(&item.name), text::duration(item.run_seconds + as_of.elapsed().as_secs_f64()))
            })
        });
        let running = running.take(MOST_RUNNING_SHOWN);
        if let Some(bar) = &self.bar {
            let width = usize::from(console::Term::stderr().size().1).saturating_sub(1);
            let stalled = self.stalled.iter().flatten().map(|why| format!("  waiting: {why}"));
            let lines = running.map(|(name, took)| format!("  running {took:>8}  {name}")).chain(stalled);
            let below: String =
                lines.map(|line| format!("\n{}", console::truncate_str(&line, width, "…"))).collect();
            bar.set_position(finished);
            bar.set_message(if bad > 0 { format!("{bad} not passed{below}") } else { below });
        } else if self.last_line_at.elapsed() > SIGN_OF_LIFE {
            let names: Vec<_> = running.map(|(name, took)| format!("{name} ({took})")).collect();
            let names = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
            let total = sum(|job| job.counts.total);
            self.print(&[format!("{finished} of {total} finished, {bad} not passed; running {names}")]);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
