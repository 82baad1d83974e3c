//! The server itself.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use gyre_api::client::wire::CollectRequest;
use gyre_api::job::Collected;
use gyre_api::{ErrorKind, FarmApi};
use prometheus_client::registry::Registry;
use utoipa::openapi::OpenApi;

use super::fleet::{visible_agents, visible_queues};
use super::{Shared, Who};
use crate::error::Reply;
use crate::stats;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Whether the server is ready
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = str)))]
pub(super) async fn check_health(State(app): Shared) -> Reply<&'static str> {
    // The cause names the server's files, and anyone may ask.
    app.farm.open_queues().map_err(|error| {
        tracing::error!(%error, "the health check failed");
        ErrorKind::Unavailable.because("the database does not answer")
    })?;
    Ok("ok\n")
}

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = str)))]
pub(super) async fn scrape_metrics(State(app): Shared, Extension(caller): Who) -> Reply<Response> {
    let (queues, agents) =
        app.call(|farm| Ok((visible_queues(farm, &caller)?, visible_agents(farm, &caller)?))).await?;
    let mut registry = Registry::with_prefix("gyre");
    stats::register_fleet(&mut registry, &queues, &agents);
    if caller.queues().is_none() {
        app.stats.register(&mut registry);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| ErrorKind::Unavailable.because(error))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

/// This document
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = OK, body = Object)))]
pub(super) async fn read_openapi(Extension(document): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(document)
}

/// Remove old jobs, and the content that only they needed
#[utoipa::path(post, path = "/api/v1/gc", request_body = CollectRequest, responses((status = OK, body = Collected)))]
pub(super) async fn collect_garbage(
    State(app): Shared,
    Extension(caller): Who,
    Json(CollectRequest { retention }): Json<CollectRequest>,
) -> Reply<Json<Collected>> {
    if caller.queues().is_some() {
        return Err(caller.refuse("remove the old jobs of every queue").into());
    }
    app.call(|farm| farm.collect_garbage(retention)).await.map(Json)
}
