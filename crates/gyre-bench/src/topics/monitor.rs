//! Publishing a large build to a stand-in for Azure DevOps, and how soon a finished job's results follow.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use gyre_api::FarmApi;
use gyre_api::agent::Report;
use gyre_api::attached::{Attached, Bytes, encode_ledger};
use gyre_core::job::Labels;
use gyre_monitor::{Build, System, Variables};
use gyre_results::Outcome;
use gyre_standins::azure::Azure;

use crate::cluster::{Daemon, Server, reach};
use crate::rig::Rig;
use crate::sample;
use crate::stand_in::{self, StandIn};
use crate::stopwatch::medians;
use crate::table::{Amount, Goal, MIB, Row, thousands};

const JOBS: usize = 80;
const ITEMS: usize = 7000;
const TESTS: usize = 250_000;
const LATENCY: Duration = Duration::from_millis(50);

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let server = Server::start(rig, "server")?;
    let azure = gyre_standins::StandIn::start(Azure::default(), LATENCY)?;
    let mut variables = Variables::default();
    azure.variables().into_iter().for_each(|(name, value)| variables.set(name, value));
    let mut labels = Labels::default();
    Build::new(System::Azure, &variables, None)?.tag(&mut labels);
    let mut monitor = rig.gyre(&["monitor"]);
    monitor.envs(azure.variables()).envs(reach(server.client.url()));

    let [jobs, items, tests] = [JOBS, ITEMS, TESTS].map(|count| rig.bench.scaled(count));
    let mut agent = StandIn::new(&server.client);
    let mut shares = (0..items).map(|item| share(tests, items, item));
    for job in 0..jobs {
        let reports = work(
            &server.client,
            &mut agent,
            &labels,
            shares.by_ref().take(share(items, jobs, job)).collect(),
        )?;
        agent.exchange(reports, 0)?;
    }
    let [seconds, bytes, requests] = medians(rig.bench.rounds, || {
        azure.state().runs.clear();
        let before = azure.calls().len();
        let usage = rig.measure(0, &monitor)?.usage;
        let published: usize =
            azure.state().runs.iter().filter(|run| !run.tags.is_empty()).map(|run| run.results.len()).sum();
        ensure!(published == tests, "{published} of {tests} results were published");
        Ok([usage.seconds, usage.bytes, (azure.calls().len() - before) as f64])
    })?;

    azure.state().set_build_job("inProgress", None);
    let _monitor = Daemon::start(rig, "monitor", &mut monitor)?;
    let [delay] = medians(rig.bench.rounds, || {
        let reports = work(&server.client, &mut agent, &labels, vec![1])?;
        std::thread::sleep(Duration::from_secs(1));
        let finished = Instant::now();
        agent.exchange(reports, 0)?;
        while finished.elapsed() < Duration::from_secs(60) {
            let calls = azure.calls();
            if let Some(call) =
                calls.iter().find(|call| call.at > finished && call.path.ends_with("/results"))
            {
                return Ok([(call.at - finished).as_secs_f64()]);
            }
            std::thread::sleep(LATENCY);
        }
        bail!("a finished job was not published")
    })?;

    let work =
        format!("`gyre monitor` on {} tests in {} items and {jobs} jobs", thousands(tests), thousands(items));
    let (requests, batches) = (Amount::Count(requests), Amount::Count(items as f64));
    Ok(vec![
        Row::under(
            "From a job's end to its first published result",
            Amount::Seconds(delay),
            Amount::Seconds(1.0),
        ),
        Row::under(&work, Amount::Seconds(seconds), Amount::Seconds(20.0)),
        Row::under(format!("{work}, memory"), Amount::Bytes(bytes), Amount::Bytes(200.0 * MIB)),
        Row::against(format!("{work}, requests"), requests, "one batch an item", batches, Goal::OneIn(10)),
    ])
}

/// The part of `total` that falls to one of `parts`.
fn share(total: usize, parts: usize, part: usize) -> usize {
    total * (part + 1) / parts - total * part / parts
}

/// Sends a job whose items have these numbers of tests, claims it, and returns the reports that would end it.
fn work(farm: &dyn FarmApi, agent: &mut StandIn, labels: &Labels, tests: Vec<usize>) -> Result<Vec<Report>> {
    stand_in::submit_with(farm, labels.clone(), tests.len())?;
    let assignments = agent.exchange(Vec::new(), tests.len() as u32)?;
    ensure!(assignments.len() == tests.len(), "the farm held back waiting items");
    let report = |(assignment, count)| {
        // Each of a class of its own, since the rows of one method are published as one result.
        let ledger =
            stand_in::ledger((0..count).map(|test| sample::case(test * 40, Outcome::Passed)).collect());
        Ok(stand_in::report(assignment, &ledger, Some(Attached::Inline(Bytes(encode_ledger(&ledger)?)))))
    };
    assignments.iter().zip(tests).map(report).collect()
}
