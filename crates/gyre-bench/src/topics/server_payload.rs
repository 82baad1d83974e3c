//! A large shared payload, from a sender through a server to an agent, none of which has seen it.

use anyhow::Result;

use crate::big_payload::{BigPayload, CHANGED_BYTES};
use crate::cluster::{Server, reach};
use crate::relay::Relay;
use crate::rig::Rig;
use crate::stopwatch::medians;
use crate::table::{Amount, Goal, Row};

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let payload = BigPayload::get(rig)?;
    let project = payload.quick_project();
    let [cold, changed] = medians(rig.bench.rounds, || {
        rig.remove(&["home", "server", "agent"])?;
        let server = Server::start(rig, "server")?;
        let url = server.client.url();
        let _agent = server.add_agent(rig, url)?;
        let cold = project.run_with(rig, &reach(url))?.usage.seconds;
        payload.change_one_file()?;
        Ok([cold, project.run_with(rig, &reach(url))?.usage.seconds])
    })?;
    let moved = Amount::Bytes(bytes_for_one_change(rig, payload)?);

    let there_and_on = Amount::Bytes(2.0 * CHANGED_BYTES as f64);
    let one_file = "That payload with one file changed, through a server";
    Ok(vec![
        payload.against_zip(rig, format!("{} to a cold agent", payload.label), cold, Goal::OneIn(5))?,
        payload.against_zip(rig, one_file.to_owned(), changed, Goal::OneIn(50))?,
        Row::against(
            format!("{one_file}, bytes moved"),
            moved,
            "that file, up and down",
            there_and_on,
            Goal::Times(1.25),
        ),
    ])
}

/// Goes on from the last round's data folders. It is not timed, since the relay takes time of its own.
fn bytes_for_one_change(rig: &Rig, payload: &BigPayload) -> Result<f64> {
    let server = Server::start(rig, "server")?;
    let relay = Relay::to(server.client.url())?;
    let _agent = server.add_agent(rig, &relay.url)?;
    payload.thorough_project().run_with(rig, &reach(&relay.url))?;
    payload.change_one_file()?;
    relay.take_bytes();
    payload.quick_project().run_with(rig, &reach(&relay.url))?;
    Ok(relay.take_bytes())
}
