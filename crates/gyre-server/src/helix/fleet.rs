//! Queues and machines.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gyre_api::fleet::{AgentState, QueueStatus};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_farm::Farm;
use serde_json::{Value, json};

use super::dialect::without_nulls;
use crate::error::Reply;
use crate::routes::fleet::{visible_agents, visible_queues};
use crate::routes::{Shared, Who};

/// The SDK fails a build whose queue has no date of removal.
const NEVER: &str = "2999-01-01";

fn describe(queue: &QueueStatus) -> Value {
    json!({
        "QueueId": queue.settings.name,
        "EstimatedRemovalDate": NEVER,
        "IsAvailable": true,
        "IsInternalOnly": !queue.settings.open,
        "IsOnPremises": true,
        "QueueDepth": queue.waiting,
    })
}

pub(super) fn find_queue(farm: &Farm, name: &str) -> Result<QueueStatus> {
    let found =
        farm.queues()?.into_iter().find(|queue| queue.settings.name.to_lowercase() == name.to_lowercase());
    found.ok_or_else(|| ErrorKind::UnknownQueue.because(format!("there is no queue named {name}")))
}

pub(super) async fn queues(State(app): Shared, Extension(caller): Who) -> Reply<Json<Vec<Value>>> {
    Ok(Json(app.call(|farm| visible_queues(farm, &caller)).await?.iter().map(describe).collect()))
}

pub(super) async fn queue(
    State(app): Shared,
    Extension(caller): Who,
    Path(name): Path<String>,
) -> Reply<Json<Value>> {
    caller.require_queue(&name)?;
    Ok(Json(describe(&app.call(|farm| find_queue(farm, &name)).await?)))
}

pub(super) async fn machine(
    State(app): Shared,
    Extension(caller): Who,
    Path((queue, name)): Path<(String, String)>,
) -> Reply<Json<Value>> {
    let agents = app.call(|farm| visible_agents(farm, &caller)).await?;
    let agent = agents
        .into_iter()
        .find(|agent| {
            agent.queue.to_lowercase() == queue.to_lowercase() && agent.name.eq_ignore_ascii_case(&name)
        })
        .ok_or_else(|| {
            ErrorKind::NotFound.because(format!("the queue {queue} has no machine named {name}"))
        })?;
    Ok(Json(without_nulls(json!({
        "State": format!("{:?}", agent.state),
        "IsOnline": agent.state == AgentState::Ready,
        "OfflineReason": agent.reason,
        "OperatingSystemGroup": agent.os,
    }))))
}
