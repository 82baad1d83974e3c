//! The agent's threads: one for each slot, and a few that take turns at calling the farm.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gyre_api::agent::{AgentInfo, Exchange};
use gyre_api::{ContentScope, Error, ErrorKind, FarmApi, Result};
use gyre_blobs::Store;
use gyre_core::verdict::Verdict;
use parking_lot::{Condvar, Mutex, MutexGuard};
use uuid::Uuid;

use crate::Options;
use crate::attempt::{Outcome, Task};
use crate::dispatch::{Dispatch, Step};
use crate::fault::Fault;
use crate::folder::Folder;
use crate::housekeeping::{self, Prefetcher};
use crate::site::Site;
use crate::slot::Slot;

/// One holds a call open, one replaces it, and one is spare in case the replaced call is slow to return.
const CALLERS: usize = 3;
/// A slot that has been idle for this long frees the disk that its last item filled.
const TIDY_AFTER: Duration = Duration::from_secs(2);
const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const UPLOAD_RETRY: Duration = Duration::from_secs(1);
/// How long an agent that is leaving keeps trying to hand in results.
const LAST_REPORT_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It was told to, at once or when idle.
    Asked,
    /// An item asked for a reboot, and its results are stored.
    Reboot,
}

pub struct Agent {
    handle: Handle,
    name: String,
    slots: Vec<JoinHandle<()>>,
    helpers: Vec<JoinHandle<()>>,
    _folder: Folder,
}

/// Steers an agent from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Crew>);

struct Crew {
    site: Arc<Site>,
    prefetcher: Prefetcher,
    state: Mutex<State>,
    wake_slots: Condvar,
    wake_callers: Condvar,
    wake_others: Condvar,
}

struct State {
    dispatch: Dispatch,
    departure: Departure,
    aborted: bool,
    end: Option<Result<()>>,
}

impl Agent {
    pub fn start(options: Options, farm: Arc<dyn FarmApi>, store: Store) -> Result<Self> {
        let unusable =
            |error| ErrorKind::Unavailable.because(format!("cannot use {}: {error}", options.dir.display()));
        let folder = Folder::claim(&options.dir).map_err(unusable)?;
        let site = Arc::new(Site::open(options.clone(), farm, store, folder.path.clone()).map_err(unusable)?);
        // A local run has nobody to tell, and meets the engine only if an item needs it.
        let containers = site.farm.content(ContentScope::Upload).and_then(|_| site.containers.probe());
        let host = gethostname::gethostname();
        let info = AgentInfo {
            name: options.name.clone().unwrap_or_else(|| format!("{}-{}", host.display(), folder.suffix)),
            session: Uuid::new_v4(),
            queue: options.queue.clone(),
            slots: options.slots,
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            containers,
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let name = info.name.clone();
        let mut dispatch = Dispatch::new(info, Instant::now());
        dispatch.pause(housekeeping::check_disk(&site), Instant::now());
        let crew = Arc::new(Crew {
            site,
            prefetcher: Prefetcher::default(),
            state: Mutex::new(State { dispatch, departure: Departure::Asked, aborted: false, end: None }),
            wake_slots: Condvar::new(),
            wake_callers: Condvar::new(),
            wake_others: Condvar::new(),
        });
        let spawn = |name: &str, work: Box<dyn FnOnce(&Crew) + Send>| {
            let crew = crew.clone();
            std::thread::Builder::new().name(name.to_owned()).spawn(move || {
                if catch_unwind(AssertUnwindSafe(|| work(&crew))).is_err() {
                    crew.end(&mut crew.state.lock(), Err(ErrorKind::Unavailable.because("the agent failed")));
                }
            })
        };
        let mut helpers: Vec<_> =
            (0..CALLERS).map(|_| spawn("caller", Box::new(Crew::call))).collect::<std::io::Result<_>>()?;
        if options.disk.is_some() {
            helpers.push(spawn("disk", Box::new(Crew::watch_disk))?);
        }
        if let Some(limit) = options.leave_when_idle {
            helpers.push(spawn("idle", Box::new(move |crew| crew.leave_when_idle(limit)))?);
        }
        let slots = (0..options.slots).map(|number| spawn("slot", Box::new(move |crew| crew.work(number))));
        let slots = slots.collect::<std::io::Result<_>>()?;
        Ok(Self { handle: Handle(crew), name, slots, helpers, _folder: folder })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Waits for the agent to leave. Nothing that it started is running afterwards.
    pub fn join(self) -> Result<Departure> {
        let crew = &self.handle.0;
        self.slots.into_iter().for_each(|thread| drop(thread.join()));
        let mut state = crew.state.lock();
        crew.wake_others.wait_while(&mut state, |state| state.end.is_none());
        let (end, departure, jobs) = (state.end.clone(), state.departure, state.dispatch.take_jobs());
        drop(state);
        drop(jobs);
        // A call that was held open by a farm behind a broken network would keep us here for nothing.
        if crew.site.farm.content(ContentScope::Upload).is_none() {
            self.helpers.into_iter().for_each(|thread| drop(thread.join()));
        }
        end.transpose().map(|_| departure)
    }
}

impl Handle {
    /// Finish what is running, and leave.
    pub fn drain(&self) {
        let mut state = self.0.state.lock();
        state.departure = Departure::Asked;
        state.dispatch.drain(Instant::now());
        self.0.wake_all();
    }

    /// Stop what is running, so that the farm can give it to others, and leave.
    pub fn abort(&self) {
        self.drain();
        let mut state = self.0.state.lock();
        state.aborted = true;
        state.dispatch.stop_everything(Instant::now());
    }

    /// Why the agent gave up, if it has.
    pub fn failure(&self) -> Option<Error> {
        self.0.state.lock().end.clone()?.err()
    }
}

impl Crew {
    fn wake_all(&self) {
        for waiters in [&self.wake_slots, &self.wake_callers, &self.wake_others] {
            waiters.notify_all();
        }
    }

    fn end(&self, state: &mut State, end: Result<()>) {
        state.end.get_or_insert(end);
        state.dispatch.stop_everything(Instant::now());
        self.wake_all();
    }

    fn call(&self) {
        let mut state = self.state.lock();
        while state.end.is_none() {
            match state.dispatch.step(Instant::now()) {
                Step::Wait(None) => self.wake_callers.wait(&mut state),
                Step::Wait(Some(until)) => drop(self.wake_callers.wait_until(&mut state, until)),
                Step::Call(exchange) => {
                    // Another thread must keep the time while this one is held.
                    if exchange.wait_seconds > 0.0
                        && !(exchange.reserved.is_empty() && exchange.following.is_empty())
                    {
                        self.wake_callers.notify_one();
                    }
                    self.exchange(&mut state, &exchange);
                }
            }
        }
    }

    fn exchange(&self, state: &mut MutexGuard<'_, State>, exchange: &Exchange) {
        match MutexGuard::unlocked(state, || self.site.farm.exchange(exchange)) {
            Ok(mut orders) => {
                let (upcoming, joined) = (std::mem::take(&mut orders.upcoming), state.dispatch.has_joined());
                let Some(answered) = state.dispatch.answered(exchange.sequence, orders, Instant::now())
                else {
                    return;
                };
                if !joined {
                    tracing::info!(
                        name = exchange.agent.name,
                        queue = exchange.agent.queue,
                        slots = exchange.agent.slots,
                        "joined"
                    );
                }
                if answered.left {
                    return self.end(state, Ok(()));
                }
                for _ in 0..state.dispatch.waiting_tasks().min(self.site.options.slots as usize) {
                    self.wake_slots.notify_one();
                }
                self.prefetcher.fetch(&self.site, upcoming);
                if !answered.finished_jobs.is_empty() {
                    self.wake_callers.notify_one();
                    MutexGuard::unlocked(state, || drop(answered));
                }
            }
            Err(error) => {
                let Some(outage) = state.dispatch.failed(exchange.sequence, Instant::now()) else { return };
                if error.kind != ErrorKind::Unavailable
                    || self.site.options.patience.is_some_and(|limit| outage >= limit)
                {
                    self.end(state, Err(error));
                } else if state.dispatch.is_drained() && !state.dispatch.has_unstored_reports() {
                    self.end(state, Ok(()));
                } else if state.dispatch.is_drained() && (state.aborted || outage > LAST_REPORT_PATIENCE) {
                    self.end(state, Err(error));
                } else if outage.is_zero() {
                    tracing::warn!(%error, "cannot reach the farm; work goes on, and the call is repeated");
                }
            }
        }
    }

    fn work(&self, number: u32) {
        let mut slot = None;
        let mut is_tidy = true;
        let mut state = self.state.lock();
        while state.end.is_none() && !state.dispatch.is_drained() {
            if let Some(task) = state.dispatch.start_task() {
                let begun = Instant::now();
                let outcome = MutexGuard::unlocked(&mut state, || self.perform(number, &mut slot, task));
                if outcome.report.record.judgement.verdict == Verdict::Error {
                    self.check_disk(&mut state);
                }
                let now = Instant::now();
                if outcome.wants_reboot && !state.dispatch.is_draining() {
                    state.departure = Departure::Reboot;
                    state.dispatch.drain(now);
                    self.wake_callers.notify_one();
                }
                if state.dispatch.finish_task(outcome.report, now - begun, now) {
                    self.wake_callers.notify_one();
                }
                is_tidy = false;
            } else if is_tidy {
                self.wake_slots.wait(&mut state);
            } else if self.wake_slots.wait_for(&mut state, TIDY_AFTER).timed_out() {
                MutexGuard::unlocked(&mut state, || slot.iter_mut().for_each(|slot| slot.folders.tidy()));
                is_tidy = true;
            }
        }
        drop(state);
        self.wake_slots.notify_all();
        slot.iter_mut().filter(|_| !is_tidy).for_each(|slot| slot.folders.tidy());
    }

    fn perform(&self, number: u32, slot: &mut Option<Slot>, task: Task) -> Outcome {
        let open = || {
            let work = self.site.store.workspace(&format!("slot {number}"))?;
            Slot::open(self.site.clone(), &self.site.dir.join(number.to_string()), work)
        };
        let attempt = || -> std::result::Result<_, Fault> {
            let mut opened = slot.take().map_or_else(open, Ok)?;
            let outcome = opened.attempt(&task);
            *slot = Some(opened);
            self.upload(&task, &outcome).map(|()| outcome)
        };
        match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(fault)) => Outcome::of_fault(&task, Error::from(fault).message),
            Err(_) => Outcome::of_fault(&task, "the agent failed while running it".to_owned()),
        }
    }

    /// Sends the attempt's logs and files, for as long as the farm is out of reach and may still want them.
    fn upload(&self, task: &Task, outcome: &Outcome) -> std::result::Result<(), Fault> {
        let record = &outcome.report.record;
        let blobs: Vec<_> = record.blobs().collect();
        if blobs.is_empty() && record.files.is_none() {
            return Ok(());
        }
        let Some(remote) = self.site.farm.content(ContentScope::Upload) else { return Ok(()) };
        let mut failures = 0;
        while let Err(error) = self.site.store.push(&*remote, record.files.as_slice(), &blobs) {
            failures += u32::from(!self.state.lock().dispatch.is_out_of_touch());
            if failures > 5 || task.control.is_stopped() {
                return Err(Fault::Machine(format!("its logs and files could not be uploaded: {error}")));
            }
            std::thread::sleep(UPLOAD_RETRY);
        }
        Ok(())
    }

    fn leave_when_idle(&self, limit: Duration) {
        let mut state = self.state.lock();
        while state.end.is_none() && !state.dispatch.is_draining() {
            let left = limit.saturating_sub(state.dispatch.idle_for(Instant::now()));
            if left.is_zero() {
                tracing::info!("leaving, for lack of work");
                state.dispatch.drain(Instant::now());
                return self.wake_all();
            }
            self.wake_others.wait_for(&mut state, left);
        }
    }

    fn watch_disk(&self) {
        let mut state = self.state.lock();
        while state.end.is_none() {
            self.wake_others.wait_for(&mut state, DISK_CHECK_INTERVAL);
            self.check_disk(&mut state);
        }
    }

    fn check_disk(&self, state: &mut MutexGuard<'_, State>) {
        let shortage = MutexGuard::unlocked(state, || housekeeping::check_disk(&self.site));
        state.dispatch.pause(shortage, Instant::now());
        self.wake_callers.notify_one();
    }
}
