//! Reading a large result file of each format.

use std::fs::File;

use anyhow::{Result, ensure};
use gyre_results::{Format, Outcome, Report};

use crate::rig::Rig;
use crate::sample;
use crate::stopwatch::medians;
use crate::table::{Amount, Goal, Row};

const FILE_BYTES: usize = 200_000_000;
const FILE: &str = "results.xml";
/// One test in this many fails, and one is skipped.
const GROUP: usize = 50;
/// Python's start, and the freeing of its tree, are not counted.
const PYTHON: &str = "import os, sys, time, xml.etree.ElementTree as tree
start = time.perf_counter()
parsed = tree.parse(sys.argv[1])
print(time.perf_counter() - start, flush=True)
os._exit(0)";

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    if rig.find("python3").is_none() {
        return Ok(vec![Row::not_run("Reading a large result file", "python3")]);
    }
    let mut rows = Vec::new();
    for format in Format::ALL {
        let groups = write_file(rig, format)?;
        let [seconds, bytes, python_seconds, python_bytes] = medians(rig.bench.few_rounds(), || {
            let gyre = rig.measure(1, &rig.gyre(&["results", FILE]))?;
            check_counts(&gyre.stdout, groups)?;
            let python = rig.measure(0, rig.command("python3").args(["-c", PYTHON, FILE]))?;
            Ok([gyre.usage.seconds, gyre.usage.bytes, python.stdout.trim().parse()?, python.usage.bytes])
        })?;
        let megabytes = rig.path(FILE).metadata()?.len() as f64 / 1e6;
        let work = format!("`gyre results` on {megabytes:.0} MB of {format}");
        let (bytes, python_bytes) = (Amount::Bytes(bytes), Amount::Bytes(python_bytes));
        rows.push(Row::timed(&work, seconds, "`ElementTree`", python_seconds, Goal::OneIn(4)));
        rows.push(Row::against(work + ", memory", bytes, "`ElementTree`", python_bytes, Goal::OneIn(10)));
    }
    Ok(rows)
}

/// Returns the number of groups of tests in it.
fn write_file(rig: &Rig, format: Format) -> Result<usize> {
    const SAMPLE_GROUPS: usize = 100;
    let mut sample = Vec::new();
    gyre_results::write(format, &report(SAMPLE_GROUPS), &mut sample)?;
    let groups = (rig.bench.scaled(FILE_BYTES) * SAMPLE_GROUPS).div_ceil(sample.len());
    gyre_results::write(format, &report(groups), File::create(rig.path(FILE))?)?;
    Ok(groups)
}

fn report(groups: usize) -> Report {
    let outcome = |index| *[Outcome::Failed, Outcome::Skipped].get(index % GROUP).unwrap_or(&Outcome::Passed);
    let cases = (0..groups * GROUP).map(|index| sample::case(index, outcome(index)));
    Report { cases: cases.collect(), ..Report::default() }
}

fn check_counts(printed: &str, groups: usize) -> Result<()> {
    let summary = printed.lines().last().unwrap_or_default();
    for (count, outcome) in [(groups * (GROUP - 2), "passed"), (groups, "failed"), (groups, "skipped")] {
        let expected = format!(" {count} {outcome}");
        ensure!(summary.contains(&expected), "expected{expected}, but got `{summary}`");
    }
    Ok(())
}
