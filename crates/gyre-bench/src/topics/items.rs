//! What an item costs when its command costs next to nothing.

use std::iter::repeat_n;

use anyhow::Result;

use crate::project::{COMMAND, Project};
use crate::rig::{Rig, SLOTS};
use crate::stopwatch::medians;
use crate::table::{Amount, Goal, MIB, Row, thousands};

pub const ITEMS: usize = 5000;
pub const XARGS: &str = "`xargs -P2 sh -c`";

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let (few, many) = (rig.bench.scaled(ITEMS), rig.bench.scaled(10 * ITEMS));
    let gyre = |items| {
        rig.remove(&["home"])?;
        Project::of(repeat_n(COMMAND, items)).run(rig)?.printed("hi")
    };
    let [seconds, xargs] = medians(rig.bench.rounds, || Ok([gyre(few)?.seconds, xargs(rig, few)?]))?;
    let [many_seconds, bytes] =
        medians(rig.bench.few_rounds(), || gyre(many).map(|usage| [usage.seconds, usage.bytes]))?;
    let work = |items| format!("{} items of `{COMMAND}`", thousands(items));
    Ok(vec![
        Row::timed(work(few), seconds, XARGS, xargs, Goal::Times(1.3)),
        Row::timed(
            work(many) + ", per item",
            many_seconds / many as f64,
            &format!("at {} items", thousands(few)),
            seconds / few as f64,
            Goal::Times(1.1),
        ),
        Row::under(work(many) + ", memory", Amount::Bytes(bytes), Amount::Bytes(150.0 * MIB)),
    ])
}

pub fn xargs(rig: &Rig, items: usize) -> Result<f64> {
    std::fs::write(rig.path("commands"), format!("{COMMAND}\0").repeat(items))?;
    rig.seconds(&rig.shell(&format!("xargs -0 -n1 -P{SLOTS} /bin/sh -c <commands >/dev/null")))
}
