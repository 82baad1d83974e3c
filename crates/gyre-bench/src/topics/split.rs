//! Longest first, by history, on a suite whose spec lists its longest items last.

use anyhow::Result;

use crate::project::Project;
use crate::rig::{Rig, SLOTS};
use crate::stopwatch::medians;
use crate::table::{Goal, Row};

const ITEMS: u32 = 40;
const LONGEST_SECONDS: f64 = 2.5;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let durations = (1..=ITEMS).rev().map(|rank| rig.bench.scale * LONGEST_SECONDS / f64::from(rank));
    let perfect = durations.clone().sum::<f64>() / SLOTS as f64;
    let project = Project::of(durations.map(|seconds| format!("sleep {seconds:.6}")));
    let [second] = medians(rig.bench.few_rounds(), || {
        rig.remove(&["home"])?;
        project.run(rig)?;
        Ok([project.run(rig)?.usage.seconds])
    })?;
    let work = format!("{ITEMS} items of skewed durations, second run");
    Ok(vec![Row::timed(work, second, "a perfect split", perfect, Goal::Times(1.05))])
}
