//! An agent's leases, and when it calls the farm. Nothing here blocks or reads a clock.
//!
//! One call is current at a time. When the agent has nothing to say, that call is one that the farm holds open;
//! as soon as it has, a new call replaces it. Short items are claimed ahead and reported in groups, so that one
//! commit serves many, and whatever has waited here too long is given back.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gyre_api::agent::{AgentInfo, Assignment, Condition, Exchange, LeaseId, LiveLog, Orders, Report};
use uuid::Uuid;

use crate::attempt::Task;
use crate::control::Control;
use crate::job::Job;

/// How long news may be held back while the slots have other work.
const LINGER: Duration = Duration::from_millis(25);
/// The agent reserves as many items as it finished short ones in this time.
const RESERVE_WINDOW: Duration = Duration::from_millis(100);
const SHORT_ITEM: Duration = Duration::from_millis(50);
const MAX_RESERVED: usize = 512;
const RELEASE_AFTER: Duration = Duration::from_millis(250);
const LIVE_LOG_INTERVAL: Duration = Duration::from_millis(100);
const MAX_REPORTS_PER_CALL: usize = 256;
/// A call takes no further report once it has this many tests, which bounds the farm's memory and time for it.
const MAX_TESTS_PER_CALL: u64 = 200_000;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const HOLD_SECONDS: f64 = 20.0;

pub(crate) enum Step {
    Call(Box<Exchange>),
    /// Ask again at this time, or when something changes.
    Wait(Option<Instant>),
}

struct Current {
    sequence: u32,
    held_open: bool,
    leaving: bool,
    /// How many of each it carries.
    reports: usize,
    released: usize,
}

pub(crate) struct Dispatch {
    info: AgentInfo,
    jobs: HashMap<Uuid, Arc<Job>>,
    reserved: VecDeque<(Assignment, Arc<Job>, Instant)>,
    running: BTreeMap<LeaseId, Arc<Control>>,
    following: Vec<LeaseId>,
    /// Kept until the farm has answered a call that carried them.
    reports: Vec<Report>,
    released: Vec<LeaseId>,
    logs: Vec<LiveLog>,
    short_finishes: VecDeque<Instant>,
    last_finish: Instant,
    paused: Option<String>,
    draining: bool,
    sequence: u32,
    joined: bool,
    current: Option<Current>,
    /// When the farm must hear of something that has happened.
    news_due: Option<Instant>,
    answered_at: Instant,
    logs_read_at: Instant,
    /// Since when calls have failed, and when to try again.
    outage: Option<(Instant, Instant)>,
}

/// What the caller has to do after an answer.
#[derive(Default)]
pub(crate) struct Answered {
    /// To be dropped once no lock is held, since that cleans folders.
    pub finished_jobs: Vec<Arc<Job>>,
    pub left: bool,
}

impl Dispatch {
    pub fn new(info: AgentInfo, now: Instant) -> Self {
        Self {
            info,
            jobs: HashMap::new(),
            reserved: VecDeque::new(),
            running: BTreeMap::new(),
            following: Vec::new(),
            reports: Vec::new(),
            released: Vec::new(),
            logs: Vec::new(),
            short_finishes: VecDeque::new(),
            last_finish: now,
            paused: None,
            draining: false,
            sequence: 0,
            joined: false,
            current: None,
            news_due: Some(now),
            answered_at: now,
            logs_read_at: now,
            outage: None,
        }
    }

    /// Returns whether that is sooner than any news was due before.
    fn tell_by(&mut self, due: Instant) -> bool {
        let sooner = self.news_due.is_none_or(|earlier| due < earlier);
        self.news_due = self.news_due.filter(|_| !sooner).or(Some(due));
        sooner
    }

    pub fn waiting_tasks(&self) -> usize {
        self.reserved.len()
    }

    pub fn has_joined(&self) -> bool {
        self.joined
    }

    pub fn start_task(&mut self) -> Option<Task> {
        let (assignment, job, _) = self.reserved.pop_front()?;
        let control = Arc::new(Control::new(assignment.lease));
        self.running.insert(assignment.lease, control.clone());
        Some(Task { assignment, job, control })
    }

    /// Returns whether the time of the next call has moved.
    pub fn finish_task(&mut self, report: Report, took: Duration, now: Instant) -> bool {
        self.running.remove(&report.lease);
        self.reports.push(report);
        self.last_finish = now;
        if took < SHORT_ITEM {
            self.short_finishes.push_back(now);
        }
        let runs_low = 2 * self.reserved.len() <= self.reserve_target(now);
        self.tell_by(if runs_low { now } else { now + LINGER })
    }

    fn reserve_target(&mut self, now: Instant) -> usize {
        while self.short_finishes.pop_front_if(|at| *at + RESERVE_WINDOW < now).is_some() {}
        self.short_finishes.len().min(MAX_RESERVED)
    }

    fn release_reserved(&mut self, now: Instant) {
        self.released.extend(self.reserved.drain(..).map(|(assignment, ..)| assignment.lease));
        self.tell_by(now);
    }

    pub fn pause(&mut self, reason: Option<String>, now: Instant) {
        if self.paused.is_some() != reason.is_some() {
            self.paused = reason;
            self.release_reserved(now);
        }
    }

    /// Takes no more work, and leaves once what is running has been reported.
    pub fn drain(&mut self, now: Instant) {
        self.draining = true;
        self.release_reserved(now);
    }

    pub fn stop_everything(&mut self, now: Instant) {
        self.drain(now);
        self.running.values().for_each(|control| control.stop());
    }

    pub fn is_draining(&self) -> bool {
        self.draining
    }

    /// Zero while there is anything to run or to report.
    pub fn idle_for(&self, now: Instant) -> Duration {
        let is_idle = self.running.is_empty() && self.reserved.is_empty() && self.reports.is_empty();
        if is_idle { now - self.last_finish } else { Duration::ZERO }
    }

    pub fn is_out_of_touch(&self) -> bool {
        self.outage.is_some()
    }

    pub fn is_drained(&self) -> bool {
        self.draining && self.running.is_empty()
    }

    pub fn has_unstored_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    pub fn take_jobs(&mut self) -> Vec<Arc<Job>> {
        self.jobs.drain().map(|(_, job)| job).collect()
    }

    pub fn step(&mut self, now: Instant) -> Step {
        let slots_busy = self.running.len() == self.info.slots as usize;
        let mut release_at = self.reserved.front().map(|(.., since)| *since + RELEASE_AFTER);
        if release_at.take_if(|at| *at <= now).is_some() && slots_busy {
            self.release_reserved(now);
        }
        let logs_at = (!self.following.is_empty() && self.logs.is_empty()).then(|| self.read_logs(now));
        let call_at = match (&self.current, self.outage) {
            (Some(current), _) if !current.held_open => None,
            (Some(_), _) => self.news_due,
            (None, Some((_, retry_at))) => Some(retry_at),
            // While items run, a report is likely to come before a call that is held open would be answered.
            (None, None) if self.running.is_empty() && self.reserved.is_empty() => Some(now),
            (None, None) => Some(
                self.news_due.map_or(self.answered_at + LINGER, |due| due.min(self.answered_at + LINGER)),
            ),
        };
        if call_at.is_some_and(|at| at <= now) {
            return Step::Call(Box::new(self.begin_call(now)));
        }
        Step::Wait([call_at, release_at, logs_at].into_iter().flatten().min())
    }

    /// Returns when to read them again.
    fn read_logs(&mut self, now: Instant) -> Instant {
        if self.logs_read_at + LIVE_LOG_INTERVAL <= now {
            self.logs_read_at = now;
            let controls = self.following.iter().filter_map(|lease| self.running.get(lease));
            self.logs.extend(controls.flat_map(|control| control.take_output()));
            if !self.logs.is_empty() {
                self.tell_by(now);
            }
        }
        self.logs_read_at + LIVE_LOG_INTERVAL
    }

    fn begin_call(&mut self, now: Instant) -> Exchange {
        let target = self.reserve_target(now);
        let mut tests = 0;
        let fitting = self.reports.iter().take(MAX_REPORTS_PER_CALL).take_while(|report| {
            let fits = tests < MAX_TESTS_PER_CALL;
            tests += report.record.judgement.tests.total;
            fits
        });
        let (sent, unsent) = self.reports.split_at(fitting.count());
        let leaving = self.is_drained() && unsent.is_empty();
        let condition = match &self.paused {
            _ if leaving => Condition::Leaving,
            _ if self.draining => Condition::Paused("it is shutting down".to_owned()),
            Some(reason) => Condition::Paused(reason.clone()),
            None => Condition::Ready,
        };
        let (slots, held) = (self.info.slots as usize, self.running.len() + self.reserved.len());
        let takes = |count: usize| if condition == Condition::Ready { count as u32 } else { 0 };
        let has_news = !(sent.is_empty() && self.released.is_empty() && self.logs.is_empty());
        let held_open = self.joined && self.outage.is_none() && !has_news && !leaving;
        self.sequence += 1;
        self.news_due = (!unsent.is_empty()).then_some(now);
        self.current = Some(Current {
            sequence: self.sequence,
            held_open,
            leaving,
            reports: sent.len(),
            released: self.released.len(),
        });
        Exchange {
            agent: self.info.clone(),
            sequence: self.sequence,
            joined: self.joined,
            running: self.running.keys().copied().chain(unsent.iter().map(|report| report.lease)).collect(),
            reserved: self.reserved.iter().map(|(assignment, ..)| assignment.lease).collect(),
            stopping: self
                .running
                .iter()
                .filter(|(_, control)| control.is_stopped())
                .map(|(&lease, _)| lease)
                .collect(),
            following: self.following.clone(),
            released: self.released.clone(),
            reports: sent.to_vec(),
            logs: std::mem::take(&mut self.logs),
            free_slots: takes(slots.saturating_sub(held)),
            ahead: if held_open { 0 } else { takes(target.saturating_sub(held.saturating_sub(slots))) },
            jobs: self.jobs.keys().copied().collect(),
            wait_seconds: if held_open { HOLD_SECONDS } else { 0.0 },
            condition,
        }
    }

    /// `None` if the call has been replaced, in which case the farm repeats what matters of its answer.
    pub fn answered(&mut self, sequence: u32, orders: Orders, now: Instant) -> Option<Answered> {
        let call = self.current.take_if(|current| current.sequence == sequence)?;
        (self.joined, self.outage, self.answered_at) = (true, None, now);
        self.reports.drain(..call.reports);
        self.released.drain(..call.released);
        for brief in orders.jobs {
            self.jobs.entry(brief.id).or_insert_with(|| Arc::new(Job::new(brief)));
        }
        for lease in &orders.stop {
            if let Some(control) = self.running.get(lease) {
                control.stop();
            } else if let Some(index) =
                self.reserved.iter().position(|(assignment, ..)| assignment.lease == *lease)
            {
                self.reserved.remove(index);
                self.released.push(*lease);
            }
        }
        for assignment in orders.assignments {
            match self.jobs.get(&assignment.job).filter(|_| !self.draining) {
                Some(job) => self.reserved.push_back((assignment, job.clone(), now)),
                None => self.released.push(assignment.lease),
            }
        }
        if !self.released.is_empty() {
            self.tell_by(now);
        }
        for (lease, control) in &self.running {
            control.set_followed(orders.follow.contains(lease));
        }
        self.following = orders.follow;
        let finished_jobs = orders.finished_jobs.iter().filter_map(|id| self.jobs.remove(id)).collect();
        Some(Answered { finished_jobs, left: call.leaving })
    }

    /// Returns for how long calls have been failing, or `None` if this one had been replaced.
    pub fn failed(&mut self, sequence: u32, now: Instant) -> Option<Duration> {
        self.current.take_if(|current| current.sequence == sequence)?;
        let since = self.outage.map_or(now, |(since, _)| since);
        self.outage = Some((since, now + (now - since).clamp(FIRST_RETRY, LONGEST_RETRY)));
        Some(now - since)
    }
}
