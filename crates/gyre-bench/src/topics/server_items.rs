//! Items through a server and one agent: how many a second, and how soon one comes back.

use std::iter::repeat_n;
use std::process::Stdio;

use anyhow::{Result, ensure};
use gyre_api::FarmApi;
use gyre_api::job::JobWait;
use gyre_results::Outcome;

use super::items::{ITEMS, XARGS, xargs};
use crate::cluster::{Server, reach};
use crate::project::{COMMAND, Project};
use crate::rig::{Rig, check_passed};
use crate::sqlite::Bare;
use crate::stopwatch::{medians, time};
use crate::table::{Goal, Row, thousands};
use crate::{sample, stand_in};

const BACK_TO_BACK: usize = 200;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let server = Server::start(rig, "server")?;
    let url = server.client.url();
    let _agent = server.add_agent(rig, url)?;

    let items = rig.bench.scaled(ITEMS);
    let project = Project::of(repeat_n(COMMAND, items));
    let [seconds, xargs] = medians(rig.bench.rounds, || {
        Ok([project.run_with(rig, &reach(url))?.printed("hi")?.seconds, xargs(rig, items)?])
    })?;
    let [round_trip, floor] = one_item(rig, &server)?;

    let work = format!("{} items of `{COMMAND}` through a server", thousands(items));
    let floor_name = "one spawn and two durable commits";
    Ok(vec![
        Row::timed(work, seconds, XARGS, xargs, Goal::Times(1.5)),
        Row::timed(
            "One item from send to verdict, back to back",
            round_trip,
            floor_name,
            floor,
            Goal::Times(3.0),
        ),
    ])
}

fn one_item(rig: &Rig, server: &Server) -> Result<[f64; 2]> {
    let back_to_back = |work: &mut dyn FnMut() -> Result<()>| {
        rig.sync()?;
        medians(rig.bench.scaled(BACK_TO_BACK), || Ok([time(&mut *work)?])).map(|[seconds]| seconds)
    };
    let mut round_trip = || {
        let job = stand_in::submit(&server.client, 0, 1)?;
        check_passed(&server.client.job(job.id, JobWait { after: None, wait_seconds: 30.0 })?, 1)
    };
    let mut bare = Bare::create(&rig.path("bare.db"))?;
    let row = [sample::case(0, Outcome::Passed)];
    let mut shell = rig.shell(COMMAND);
    let mut floor = || {
        bare.commit(&row)?;
        ensure!(shell.stdout(Stdio::null()).status()?.success(), "`{COMMAND}` failed");
        bare.commit(&row)
    };
    medians(rig.bench.rounds, || Ok([back_to_back(&mut round_trip)?, back_to_back(&mut floor)?]))
}
