//! A server on PostgreSQL, with 3,000 agents that run nothing and a million waiting items.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gyre_api::FarmApi;
use gyre_api::agent::Assignment;
use gyre_api::job::JobWait;
use gyre_core::job::Labels;
use gyre_core::ledger::Ledger;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use uuid::Uuid;

use crate::cluster::Server;
use crate::postgres::Postgres;
use crate::rig::{Rig, check_interrupt};
use crate::stand_in::{self, StandIn};
use crate::stopwatch::time;
use crate::table::{Amount, Goal, MIB, Row, thousands};

const AGENTS: usize = 3000;
const WAITING: usize = 1_000_000;
const JOB_ITEMS: usize = 20_000;
const SOURCES: usize = 16;
const SECONDS: usize = 120;
/// Those of an agent on a machine with four cores.
const SLOTS: u32 = 4;
/// Agents take turns on these threads. The others stay connected, and hold their items.
const CALLS_AT_ONCE: usize = 8;

struct Fleet<'a> {
    server: &'a Server,
    agents: Mutex<VecDeque<(StandIn<'a>, Vec<Assignment>)>>,
    jobs: Mutex<Vec<Uuid>>,
    job_items: usize,
    waiting: usize,
    completed: AtomicUsize,
}

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let bench = rig.bench;
    let (agents, waiting, seconds) =
        (bench.scaled(AGENTS).max(CALLS_AT_ONCE), bench.scaled(WAITING), bench.scaled(SECONDS));
    let work = format!("PostgreSQL, {} agents, {} waiting items", thousands(agents), thousands(waiting));
    let Some(postgres) = Postgres::start(rig)? else { return Ok(vec![Row::not_run(work, "initdb")]) };
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })?;
    let bare = postgres.bare_claims_per_second(seconds.div_ceil(12))?;

    let server = Server::start_with(rig, "server", &["--database", &postgres.url])?;
    let clients = (0..agents).map(|_| server.connect()).collect::<Result<Vec<_>>>()?;
    let agent =
        |(number, client)| (StandIn::named(client as &dyn FarmApi, format!("agent-{number}")), Vec::new());
    let fleet = Fleet {
        server: &server,
        agents: Mutex::new(clients.iter().enumerate().map(agent).collect()),
        jobs: Mutex::default(),
        job_items: bench.scaled(JOB_ITEMS),
        waiting: waiting + agents * SLOTS as usize,
        completed: 0.into(),
    };
    let sending = time(|| fleet.refill())?;
    (0..agents).try_for_each(|_| fleet.turn(SLOTS))?;
    postgres.sql("CHECKPOINT")?;

    let third = Duration::from_secs_f64(seconds as f64 / 3.0);
    let rates =
        fleet.work(SLOTS, None, || Ok([fleet.rate(third)?, fleet.rate(third)?, fleet.rate(third)?]))?;
    let rate = rates.iter().sum::<f64>() / 3.0;
    let status = fleet.work(SLOTS, Some(rate / 10.0), || fleet.slow_status(third))?;
    (0..agents).try_for_each(|_| fleet.turn(1))?;
    let one_by_one = fleet.work(1, None, || fleet.rate(third))?;
    fleet.check()?;

    let per_item = |what: &str, rate: f64, goal| {
        let work = format!("{work}: an item, {what} ({} a second)", thousands(rate as usize));
        Row::timed(work, 1.0 / rate, "a bare claim in `pgbench`", 1.0 / bare, goal)
    };
    let peak = Amount::Bytes(server.process.peak_bytes()?);
    Ok(vec![
        per_item(&format!("{SLOTS} to a call, for {seconds} s"), rate, Goal::Times(2.0)),
        // The goal is "no decay". A tenth allows for noise.
        Row::timed(
            format!("{work}: in the last third"),
            1.0 / rates[2],
            "the first",
            1.0 / rates[0],
            Goal::Times(1.1),
        ),
        per_item("one to a call", one_by_one, Goal::None),
        per_item("sent", fleet.waiting as f64 / sending, Goal::None),
        Row::under(
            format!("{work}: job status at a tenth of the rate, 99th percentile"),
            Amount::Seconds(status),
            Amount::Seconds(0.05),
        ),
        Row::under(format!("{work}: the server's memory"), peak, Amount::Bytes(500.0 * MIB)),
    ])
}

impl Fleet<'_> {
    /// Sends as many items as have been completed, so that the backlog stays.
    fn refill(&self) -> Result<()> {
        loop {
            let sent = self.jobs.lock().unwrap().len();
            if sent * self.job_items >= self.waiting + self.completed.load(Relaxed) {
                return Ok(());
            }
            let source = format!("pr/{}", sent % SOURCES);
            let labels = Labels { project: "rocket".to_owned(), source, ..Labels::default() };
            let job = stand_in::submit_with(&self.server.client, labels, self.job_items)?;
            self.jobs.lock().unwrap().push(job.id);
        }
    }

    /// The agent that has been quiet longest reports on all that it holds, and claims `slots` more.
    fn turn(&self, slots: u32) -> Result<()> {
        let (mut agent, held) = self.agents.lock().unwrap().pop_front().context("no agent is free")?;
        let reports = held.iter().map(|item| stand_in::report(item, &Ledger::default(), None)).collect();
        let claimed = agent.exchange(reports, slots)?;
        ensure!(claimed.len() == slots as usize, "asked for {slots} items, and got {}", claimed.len());
        self.completed.fetch_add(held.len(), Relaxed);
        self.agents.lock().unwrap().push_back((agent, claimed));
        Ok(())
    }

    /// Completes items while `measure` runs: `rate` of them a second, or as many as it can.
    fn work<T>(&self, slots: u32, rate: Option<f64>, measure: impl FnOnce() -> Result<T>) -> Result<T> {
        let (done, begun) = (AtomicBool::new(false), Instant::now());
        let pause = rate.map_or(0.0, |rate| CALLS_AT_ONCE as f64 * f64::from(slots) / rate);
        let repeat = |pause: f64, offset: f64, step: &dyn Fn() -> Result<()>| {
            (0..).take_while(|_| !done.load(Relaxed)).try_for_each(|round: u32| {
                let due = Duration::from_secs_f64(pause * (f64::from(round) + offset));
                std::thread::sleep(due.saturating_sub(begun.elapsed()));
                step()
            })
        };
        std::thread::scope(|scope| {
            let mut threads = vec![scope.spawn(|| repeat(0.1, 0.0, &|| self.refill()))];
            threads.extend((0..CALLS_AT_ONCE).map(|number| {
                scope.spawn(move || repeat(pause, number as f64 / CALLS_AT_ONCE as f64, &|| self.turn(slots)))
            }));
            let measured = measure();
            done.store(true, Relaxed);
            threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked")).and(measured)
        })
    }

    fn rate(&self, span: Duration) -> Result<f64> {
        let (before, begun) = (self.completed.load(Relaxed), Instant::now());
        while begun.elapsed() < span {
            check_interrupt()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok((self.completed.load(Relaxed) - before) as f64 / begun.elapsed().as_secs_f64())
    }

    /// The 99th percentile of the time to get a job's status.
    fn slow_status(&self, span: Duration) -> Result<f64> {
        let (jobs, begun, mut times) = (self.jobs.lock().unwrap().clone(), Instant::now(), Vec::new());
        for &job in jobs.iter().cycle().take_while(|_| begun.elapsed() < span) {
            times.push(time(|| Ok(self.server.client.job(job, JobWait::default()).map(drop)?))?);
            std::thread::sleep(Duration::from_millis(10));
        }
        times.sort_by(f64::total_cmp);
        Ok(times[times.len() * 99 / 100])
    }

    fn check(&self) -> Result<()> {
        let mut counted = [0; 2];
        for &job in self.jobs.lock().unwrap().iter() {
            let counts = self.server.client.job(job, JobWait::default())?.counts;
            counted = [counted[0] + counts.passed as usize, counted[1] + counts.running as usize];
        }
        let expected = [self.completed.load(Relaxed), self.agents.lock().unwrap().len()];
        ensure!(counted == expected, "expected {expected:?} passed and running items, but got {counted:?}");
        Ok(())
    }
}
