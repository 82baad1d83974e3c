//! What the server does by itself as time passes.

use std::sync::Arc;
use std::time::Duration;

use gyre_api::{FarmApi, Result};
use gyre_farm::Farm;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::app::App;

const LONGEST_TICK: Duration = Duration::from_secs(2);
const FIRST_COLLECTION: Duration = Duration::from_secs(300);
const COLLECTION_INTERVAL: Duration = Duration::from_secs(3600);
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn keep_deadlines(app: Arc<App>) {
    let tick = LONGEST_TICK.min(app.farm.lease() / 10);
    let mut last_round = Some(gyre_api::now());
    loop {
        sleep(tick).await;
        match block_in_place(|| round(&app.farm, last_round)) {
            Ok(now) => last_round = Some(now),
            Err(error) if last_round.take().is_some() => tracing::error!(%error, "cannot enforce deadlines"),
            Err(_) => {}
        }
    }
}

/// Agents cannot be heard while the server is stopped or its database is locked or failing. That is no fault of
/// theirs, and nor is a jump of the clock.
fn round(farm: &Farm, last_round: Option<i64>) -> Result<i64> {
    // This renews nothing, but waits for the database as an agent's call does.
    farm.renew_leases(0)?;
    let now = gyre_api::now();
    let stall = (farm.lease() / 3).as_millis() as i64;
    if last_round.is_none_or(|last| now - last > stall) {
        farm.renew_leases(now)?;
        tracing::warn!("the server was out of touch, so every agent has a new lease");
    }
    farm.enforce_deadlines(now).map(|()| now)
}

pub(crate) async fn collect_garbage(app: Arc<App>) {
    sleep(FIRST_COLLECTION).await;
    loop {
        match block_in_place(|| app.farm.collect_garbage(None)) {
            Ok(collected) => {
                tracing::info!(jobs = collected.jobs, bytes = collected.bytes, "collected garbage")
            }
            Err(error) => tracing::error!(%error, "cannot collect garbage"),
        }
        sleep(COLLECTION_INTERVAL).await;
    }
}

pub(crate) async fn tidy(app: Arc<App>) {
    loop {
        sleep(TIDY_INTERVAL).await;
        if let Err(error) = block_in_place(|| app.farm.tidy(app.limits.cache_bytes)) {
            tracing::error!(%error, "cannot tidy up");
        }
    }
}
