//! A server with a million waiting items, beside one with a thousand.

use anyhow::{Result, ensure};
use gyre_api::FarmApi;
use gyre_api::job::JobWait;
use gyre_core::ledger::Ledger;

use crate::cluster::Server;
use crate::rig::Rig;
use crate::stand_in::{self, StandIn};
use crate::stopwatch::{medians, time};
use crate::table::{Amount, Goal, MIB, Row, thousands};

const FEW: usize = 1000;
const MANY: usize = 1_000_000;
const CLAIMS_PER_ROUND: usize = 100;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let claims = rig.bench.rounds * CLAIMS_PER_ROUND;
    let many = rig.bench.scaled(MANY).max(FEW + claims);
    let (small, large) = (Server::start(rig, "small")?, Server::start(rig, "large")?);
    stand_in::submit(&small.client, 0, FEW + claims)?;
    let job = stand_in::submit(&large.client, 0, many)?;
    rig.sync()?;

    let (mut at_few, mut at_many) = (StandIn::new(&small.client), StandIn::new(&large.client));
    let [seconds, at_few] = medians(claims, || Ok([claim(&mut at_many)?, claim(&mut at_few)?]))?;
    let counts = large.client.job(job.id, JobWait::default())?.counts;
    ensure!([counts.passed, counts.waiting] == [claims as u64, (many - claims) as u64], "got {counts:?}");

    let work = format!("{} waiting items", thousands(many));
    let bytes = Amount::Bytes(large.process.peak_bytes()?);
    Ok(vec![
        Row::under(format!("{work}, the server's memory"), bytes, Amount::Bytes(150.0 * MIB)),
        // The goal is "no slower". A tenth allows for noise.
        Row::timed(
            format!("{work}, one claim"),
            seconds,
            &format!("at {} items", thousands(FEW)),
            at_few,
            Goal::Times(1.1),
        ),
    ])
}

/// The report is a call of its own, so that its durable commit does not hide the claim's cost.
fn claim(agent: &mut StandIn) -> Result<f64> {
    let mut claimed = Vec::new();
    let seconds = time(|| agent.exchange(Vec::new(), 1).map(|assignments| claimed = assignments))?;
    ensure!(claimed.len() == 1, "asked for one item, and got {}", claimed.len());
    agent.exchange(vec![stand_in::report(&claimed[0], &Ledger::default(), None)], 0)?;
    Ok(seconds)
}
