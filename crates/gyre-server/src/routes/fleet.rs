//! Queues and agents.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use gyre_api::agent::{Exchange, Orders};
use gyre_api::client::wire::AgentRequest;
use gyre_api::fleet::{AgentStatus, QueueSettings, QueueStatus};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_farm::Farm;

use super::{Shared, Who};
use crate::caller::Caller;
use crate::error::Reply;

pub(crate) fn visible_queues(farm: &Farm, caller: &Caller) -> Result<Vec<QueueStatus>> {
    Ok(farm.queues()?.into_iter().filter(|queue| caller.reaches(&queue.settings.name)).collect())
}

pub(crate) fn visible_agents(farm: &Farm, caller: &Caller) -> Result<Vec<AgentStatus>> {
    Ok(farm.agents()?.into_iter().filter(|agent| caller.reaches(&agent.queue)).collect())
}

/// An agent's heartbeat, results and claim
#[utoipa::path(post, path = "/api/v1/exchange", request_body = Exchange, responses((status = OK, body = Orders)))]
pub(super) async fn take_work(
    State(app): Shared,
    Extension(caller): Who,
    Json(exchange): Json<Exchange>,
) -> Reply<Json<Orders>> {
    caller.require_queue(&exchange.agent.queue)?;
    let poll = |farm: &Farm| farm.poll_exchange(&exchange, caller.name());
    app.hold(&app.exchanges, &caller, app.farm.patience_with(&exchange), poll).await.map(Json)
}

/// List queues
#[utoipa::path(get, path = "/api/v1/queues", responses((status = OK, body = Vec<QueueStatus>)))]
pub(super) async fn list_queues(State(app): Shared, Extension(caller): Who) -> Reply<Json<Vec<QueueStatus>>> {
    app.call(|farm| visible_queues(farm, &caller)).await.map(Json)
}

/// Create a queue, or change it
#[utoipa::path(post, path = "/api/v1/queues", request_body = QueueSettings, responses((status = NO_CONTENT)))]
pub(super) async fn change_queues(
    State(app): Shared,
    Extension(caller): Who,
    Json(settings): Json<QueueSettings>,
) -> Reply<StatusCode> {
    caller.require_queue(&settings.name)?;
    app.call(|farm| farm.put_queue(&settings)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Remove a queue that has no agents and no unfinished jobs
#[utoipa::path(delete, path = "/api/v1/queues/{name}", params(("name" = String, Path)),
    responses((status = NO_CONTENT)))]
pub(super) async fn remove_queues(
    State(app): Shared,
    Extension(caller): Who,
    Path(name): Path<String>,
) -> Reply<StatusCode> {
    caller.require_queue(&name)?;
    app.call(|farm| farm.remove_queue(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// List agents
#[utoipa::path(get, path = "/api/v1/agents", responses((status = OK, body = Vec<AgentStatus>)))]
pub(super) async fn list_agents(State(app): Shared, Extension(caller): Who) -> Reply<Json<Vec<AgentStatus>>> {
    app.call(|farm| visible_agents(farm, &caller)).await.map(Json)
}

/// Drain, enable or remove an agent
#[utoipa::path(post, path = "/api/v1/agents/{name}", params(("name" = String, Path)), request_body = AgentRequest,
    responses((status = NO_CONTENT)))]
pub(super) async fn manage_agents(
    State(app): Shared,
    Extension(caller): Who,
    Path(name): Path<String>,
    Json(AgentRequest { action }): Json<AgentRequest>,
) -> Reply<StatusCode> {
    let manage = |farm: &Farm| {
        if caller.queues().is_some() && visible_agents(farm, &caller)?.iter().all(|agent| agent.name != name)
        {
            return Err(
                ErrorKind::NotFound.because(format!("this token's queues have no agent named {name}"))
            );
        }
        farm.manage_agent(&name, action)
    };
    app.call(manage).await.map(|()| StatusCode::NO_CONTENT)
}
