//! Several handles on one farm, with everything happening at once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use gyre_api::agent::Condition;
use gyre_api::attached::{Attached, encode_ledger};
use gyre_api::attempt::AttemptRecord;
use gyre_api::fleet::AgentAction;
use gyre_api::history::HistoryFilter;
use gyre_api::job::{ItemFilter, JobWait, Retention};
use gyre_api::{FarmApi, send};
use gyre_core::execution::{Ending, Execution};
use gyre_core::job::ItemOptions;
use gyre_core::ledger::Ledger;
use gyre_core::rules::{Decision, Fate};
use gyre_core::verdict::Verdict;
use gyre_farm::Farm;
use gyre_results::{Outcome, TestCase};
use uuid::Uuid;

use crate::support::{Agent, Rig, job, record};

const SENDERS: usize = 3;
const JOBS_EACH: usize = 6;
const ITEMS: usize = 40;
const PATIENCE: Duration = Duration::from_secs(120);

/// A pass with one test, named as the item is.
fn pass_with_test(name: &str, farm: &Farm) -> AttemptRecord {
    let (display_name, class, assembly, detail) = Default::default();
    let name = format!("test {name}.");
    let case =
        TestCase { name, display_name, class, assembly, outcome: Outcome::Passed, seconds: 0.5, detail };
    let execution =
        Execution { files: 1, ending: Ending::Exited(0), cases: vec![case], problems: Vec::new() };
    let mut ledger = Ledger::default();
    ledger
        .record(execution, &ItemOptions::default(), &|_| Decision { fate: Fate::Rerun, rule: String::new() });
    let tests = Some(Attached::store(encode_ledger(&ledger).unwrap(), farm.store()).unwrap());
    AttemptRecord { tests, ..record(Verdict::Passed) }
}

/// Agent 0 is broken. All of them now and then give work back, restart or leave.
fn work(number: usize, mut agent: Agent, farms: &[std::sync::Arc<Farm>], done: &AtomicBool) {
    let begun = Instant::now();
    for round in (number..).take_while(|_| !done.load(Relaxed) && begun.elapsed() < PATIENCE) {
        agent.farm = farms[round % farms.len()].clone();
        let mut reports = Vec::new();
        while agent.held.len() > round % 2 {
            let name = &agent.held[0].item.name;
            let record = match (number, &**name) {
                (0, _) | (_, "7") => record(Verdict::Failed),
                _ if round % 11 == 0 => record(Verdict::Error),
                _ => pass_with_test(name, &agent.farm),
            };
            reports.push(agent.report(record));
        }
        let released = (round % 7 == 0).then(|| agent.held.pop()).flatten().map(|held| held.lease);
        agent.call(|call| {
            (call.reports, call.released) = (reports, released.into_iter().collect());
            (call.free_slots, call.ahead, call.wait_seconds) = (2, round as u32 % 3, 0.02);
            call.condition = if round % 29 == 0 { Condition::Leaving } else { Condition::Ready };
        });
        if round % 29 == 0 || round % 31 == 0 {
            agent.restart();
        }
    }
}

/// Returns each job with its items as they were when it was first seen to have a verdict.
fn send_and_wait(farm: &Farm) -> Vec<(Uuid, Vec<gyre_api::job::ItemStatus>)> {
    let one = |number: usize| {
        let mut job = job(ITEMS);
        for (index, item) in job.items.iter_mut().enumerate() {
            item.set_options(ItemOptions {
                suite: Some(format!("suite {}", index % 2)),
                ..Default::default()
            });
        }
        let id = send::submit(farm, Uuid::new_v4(), job).unwrap().id;
        let (mut after, begun) = (None, Instant::now());
        loop {
            assert!(begun.elapsed() < PATIENCE, "job {id} never ended");
            let status = farm.job(id, JobWait { after, wait_seconds: 0.5 }).unwrap();
            let counts = status.counts;
            let settled = counts.passed + counts.failed + counts.error + counts.cancelled;
            assert_eq!(counts.waiting + counts.running + settled, ITEMS as u64);
            if status.verdict.is_some() {
                return (id, farm.items(id, &ItemFilter::default()).unwrap());
            }
            if number % 3 == 1 && settled > 5 {
                farm.cancel(id).unwrap();
            }
            after = Some(status.version);
        }
    };
    (0..JOBS_EACH).map(one).collect()
}

fn keep_house(farm: &Farm, done: &AtomicBool) {
    let begun = Instant::now();
    for round in (1..).take_while(|_| !done.load(Relaxed) && begun.elapsed() < PATIENCE) {
        let leap = if round % 20 == 0 { 2 * farm.lease().as_millis() as i64 } else { 0 };
        farm.enforce_deadlines(gyre_api::now() + leap).unwrap();
        farm.renew_leases(gyre_api::now()).unwrap();
        if round % 5 == 0 {
            farm.collect_garbage(Some(Retention { keep_days: 1.0 })).unwrap();
            farm.manage_agent("agent 0", AgentAction::Enable).unwrap();
        }
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn no_item_is_lost_or_judged_twice_in_a_crowd() {
    let rig = Rig::new();
    let (farms, done) = ([rig.farm.clone(), rig.reopen(), rig.reopen()], AtomicBool::new(false));
    let sent: Vec<_> = thread::scope(|scope| {
        let (farms, done) = (&farms, &done);
        for number in 0..8 {
            let agent = rig.agent(&format!("agent {number}"));
            scope.spawn(move || work(number, agent, farms, done));
        }
        for farm in &farms[1..] {
            scope.spawn(|| keep_house(farm, done));
        }
        let senders: [_; SENDERS] = std::array::from_fn(|it| scope.spawn(move || send_and_wait(&farms[it])));
        let sent = senders.map(|sender| sender.join());
        done.store(true, Relaxed);
        sent.into_iter().flat_map(Result::unwrap).collect()
    });

    let mut passes: HashMap<String, usize> = HashMap::new();
    for (job, items) in sent {
        assert!(rig.status(job).verdict.is_some());
        assert_eq!(rig.items(job), items, "a finished job changed");
        let mut places: Vec<_> = items.iter().map(|item| item.finish_order.unwrap()).collect();
        places.sort_unstable();
        places.dedup();
        assert_eq!(places.len(), ITEMS);
        for item in items {
            let detail = rig.farm.item(job, item.index).unwrap();
            assert_eq!(detail.attempts.len() as u32, item.attempts);
            if item.verdict == Some(Verdict::Passed) {
                assert_eq!(detail.main_attempt().unwrap().record.judgement.verdict, Verdict::Passed);
                *passes.entry(item.name).or_default() += 1;
            }
        }
    }
    assert_eq!(passes.len(), ITEMS - 1, "every item but the one that always fails passed in some job");
    for (name, count) in passes {
        let filter = HistoryFilter { name: Some(format!("test {name}.")), ..HistoryFilter::default() };
        assert_eq!(rig.farm.history(&filter).unwrap().tests[0].runs.len(), count, "the history of {name}");
    }
}
