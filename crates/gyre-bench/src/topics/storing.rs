//! Storing a million test results: a whole `gyre run` of items that each copy a prepared result file.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use gyre_results::{Format, Outcome, Report};

use crate::project::Project;
use crate::rig::Rig;
use crate::sample;
use crate::sqlite::Bare;
use crate::stopwatch::medians;
use crate::table::{Goal, Row, thousands};

const RESULTS: usize = 1_000_000;
const TESTS_PER_ITEM: [usize; 2] = [100_000, 1000];
const ROWS_PER_COMMIT: usize = 100;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let results = rig.bench.scaled(RESULTS);
    let mut rows = Vec::new();
    for tests in TESTS_PER_ITEM {
        let tests = tests.min(results);
        rows.extend(measure(rig, results / tests, tests)?);
    }
    Ok(rows)
}

fn measure(rig: &Rig, items: usize, tests: usize) -> Result<[Row; 3]> {
    let prepared = rig.path("prepared");
    fs::create_dir(&prepared)?;
    let mut reports = Vec::new();
    for item in 0..items {
        let cases = (item * tests..(item + 1) * tests).map(|index| sample::case(index, Outcome::Passed));
        let report = Report { cases: cases.collect(), ..Report::default() };
        gyre_results::write(Format::Junit, &report, File::create(prepared.join(item.to_string()))?)?;
        reports.push(report);
    }
    let project = Project::of((0..items).map(|item| format!(r#"cp "$PREPARED/{item}" junit.xml"#)));
    let gyre = || {
        let finished = project.run_with(rig, &[("PREPARED", prepared.display().to_string())])?;
        let stored = finished.job.tests;
        ensure!(stored.passed == (items * tests) as u64 && stored.total == stored.passed, "got {stored:?}");
        Ok(finished.usage.seconds)
    };
    let inserts = |rows_per_commit| {
        rig.remove(&["bare.db"])?;
        let mut bare = Bare::create(&rig.path("bare.db"))?;
        let mut batches = reports.iter().flat_map(|report| report.cases.chunks(rows_per_commit));
        rig.time(|| batches.try_for_each(|cases| bare.commit(cases)))
    };
    let [first, batched, second, by_item] = medians(rig.bench.few_rounds(), || {
        rig.remove(&["home"])?;
        Ok([gyre()?, inserts(ROWS_PER_COMMIT)?, gyre()?, inserts(tests)?])
    })?;
    rig.remove(&["prepared"])?;
    let work = |run| format!("Storing {} items of {} results, {run} run", thousands(items), thousands(tests));
    let baseline = format!("bare SQLite inserts, {ROWS_PER_COMMIT} a commit");
    Ok([
        Row::timed(work("first"), first, &baseline, batched, Goal::Times(2.0)),
        Row::timed(work("second"), second, &baseline, batched, Goal::Times(2.0)),
        Row::timed(work("first"), first, "the same, one commit an item", by_item, Goal::None),
    ])
}
