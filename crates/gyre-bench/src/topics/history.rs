//! Questions to a history of ten million results.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gyre_api::attached::{Attached, encode_ledger};
use gyre_api::history::{FlakyTest, History};
use gyre_blobs::Store;
use gyre_farm::{Farm, Options};
use gyre_results::{Detail, Outcome};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::rig::Rig;
use crate::sample;
use crate::stand_in::{self, StandIn};
use crate::stopwatch::medians;
use crate::table::{Amount, Row, thousands};

/// This test fails in the later half of the runs.
const BROKEN: usize = 1;
/// One test in a hundred is flaky, in one run in ten.
const FLAKY_TESTS: usize = 100;
const FLAKY_RUNS: usize = 10;

#[derive(Clone, Copy)]
struct Shape {
    runs: usize,
    items: usize,
    tests_per_item: usize,
}

#[derive(Deserialize)]
struct Flaky {
    tests: Vec<FlakyTest>,
}

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let many_tests = Shape { runs: 10, items: rig.bench.scaled(1000), tests_per_item: 1000 };
    let many_runs = Shape { runs: rig.bench.scaled(10_000), items: 1, tests_per_item: 1000 };
    let mut rows = Vec::new();
    for shape in [many_tests, many_runs] {
        rig.remove(&["home"])?;
        let flakes = fill(rig, shape)?;
        let check_flaky = |Flaky { tests }| {
            let is_right = |flaky: &FlakyTest| {
                flakes.get(&flaky.test.name) == Some(&flaky.flaky) && flaky.runs == shape.runs as u64
            };
            tests.first().map(|top| &top.flaky) == flakes.values().max() && tests.iter().all(is_right)
        };
        let check_history = |history: History| {
            let [test] = &history.tests[..] else { return false };
            let began = test.failing_since.as_ref().map(|run| &run.occasion.build);
            test.test.name == sample::name(BROKEN) && began == Some(&(shape.runs / 2).to_string())
        };
        let part = format!("(step: {BROKEN})");
        let timed = [
            ("`gyre flaky`", ask(rig, &["flaky"], check_flaky)?),
            ("`gyre history`", ask(rig, &["history", &sample::name(BROKEN)], check_history)?),
            ("`gyre history` by part of a name", ask(rig, &["history", &part], check_history)?),
        ];
        let (runs, tests) = (thousands(shape.runs), thousands(shape.items * shape.tests_per_item));
        rows.extend(timed.map(|(question, seconds)| {
            let work = format!("{question}, on {runs} runs of {tests} tests");
            Row::under(work, Amount::Seconds(seconds), Amount::Seconds(0.2))
        }));
    }
    Ok(rows)
}

fn ask<T: DeserializeOwned>(rig: &Rig, args: &[&str], is_right: impl Fn(T) -> bool) -> Result<f64> {
    let [seconds] = medians(rig.bench.rounds, || {
        let ran = rig.measure(0, rig.gyre(args).arg("--json"))?;
        ensure!(
            is_right(serde_json::from_str(&ran.stdout)?),
            "wrong answer to {args:?}: {:.2000}",
            ran.stdout
        );
        Ok([ran.usage.seconds])
    })?;
    Ok(seconds)
}

/// Fills the data folder through the farm's own calls. Returns how often each test passed on rerun.
fn fill(rig: &Rig, shape: Shape) -> Result<HashMap<String, u64>> {
    let options = Options { local: true, ..Options::new(rig.path("home/farm.db")) };
    let farm = Farm::open(options, Store::open(rig.path("home/store"))?)?;
    let mut agent = StandIn::new(&farm);
    let mut flakes = HashMap::new();
    let mut rng = Rng::with_seed(3);
    let mut reports = Vec::new();
    for run in 0..shape.runs {
        stand_in::submit(&farm, run, shape.items)?;
        let mut left = shape.items;
        while left > 0 {
            crate::rig::check_interrupt()?;
            let assignments = agent.exchange(std::mem::take(&mut reports), 100)?;
            ensure!(!assignments.is_empty(), "the farm handed out none of {left} waiting items");
            left -= assignments.len();
            for assignment in assignments {
                let first = assignment.index as usize * shape.tests_per_item;
                let cases = (first..first + shape.tests_per_item).map(|test| {
                    let fails = test == BROKEN && run >= shape.runs / 2;
                    let mut case = sample::case(test, if fails { Outcome::Failed } else { Outcome::Passed });
                    if test % FLAKY_TESTS == 0 && rng.usize(..FLAKY_RUNS) == 0 {
                        case.detail = Some(Box::new(Detail { runner_retries: 1, ..Detail::default() }));
                        *flakes.entry(case.name.clone()).or_default() += 1;
                    }
                    case
                });
                let ledger = stand_in::ledger(cases.collect());
                let stored = Attached::store(encode_ledger(&ledger)?, farm.store())?;
                reports.push(stand_in::report(&assignment, &ledger, Some(stored)));
            }
        }
    }
    agent.exchange(reports, 0)?;
    Ok(flakes)
}
