//! Sending jobs and reading them.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use gyre_api::client::wire::RetryRequest;
use gyre_api::job::{
    ItemDetail, ItemFilter, ItemStatus, JobFilter, JobStatus, JobWait, Recipe, Submission, TestFilter,
    Waiting,
};
use gyre_api::log::{LogChunk, LogQuery};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_core::job::Content;
use gyre_core::ledger::Test;
use gyre_farm::Farm;
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use super::{ADMIN, ANONYMOUS, SUBMIT, Shared, Who};
use crate::caller::Caller;
use crate::error::Reply;

/// How many jobs are read at a time while looking for those that a caller may see.
const SEARCH_PAGE: u32 = 500;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct JobPath {
    job: Uuid,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct ItemPath {
    pub job: Uuid,
    /// The item's place in the job, from 0.
    pub index: u32,
}

/// Senders choose ids, so one may name a job that is somebody else's.
fn require_new_or_own(farm: &Farm, caller: &Caller, job: Uuid) -> Result<()> {
    if caller.queues().is_none() {
        return Ok(());
    }
    match farm.job(job, JobWait::default()) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(status) if caller.may_change(&status.labels) => caller.require_job(farm, job),
        Ok(_) => Err(caller.refuse("change a job that somebody else sent")),
    }
}

/// Send one part of a job
#[utoipa::path(post, path = "/api/v1/jobs", request_body = Submission, responses((status = OK, body = JobStatus)))]
pub(super) async fn send_jobs(
    State(app): Shared,
    Extension(caller): Who,
    Json(mut part): Json<Submission>,
) -> Reply<Json<JobStatus>> {
    caller.require_queue(part.queue.name())?;
    if caller.role() == ANONYMOUS && part.setup.policy.priority > 0 {
        return Err(caller.refuse("raise a job's priority").into());
    }
    caller.sign(&mut part.labels);
    let send = |farm: &Farm| require_new_or_own(farm, &caller, part.id).and_then(|()| farm.submit(&part));
    app.call(send).await.map(Json)
}

/// Cancel a job
#[utoipa::path(post, path = "/api/v1/jobs/{job}/cancel", params(JobPath), responses((status = OK, body = JobStatus)))]
pub(super) async fn cancel_jobs(
    State(app): Shared,
    Extension(caller): Who,
    Path(JobPath { job }): Path<JobPath>,
) -> Reply<Json<JobStatus>> {
    app.call(|farm| require_new_or_own(farm, &caller, job).and_then(|()| farm.cancel(job))).await.map(Json)
}

/// Make a new job of the items that did not pass
#[utoipa::path(post, path = "/api/v1/jobs/{job}/retry", params(JobPath), request_body = RetryRequest,
    responses((status = OK, body = JobStatus)))]
pub(super) async fn retry_jobs(
    State(app): Shared,
    Extension(caller): Who,
    Path(JobPath { job }): Path<JobPath>,
    Json(RetryRequest { id }): Json<RetryRequest>,
) -> Reply<Json<JobStatus>> {
    app.call(|farm| require_new_or_own(farm, &caller, id).and_then(|()| farm.retry(job, id))).await.map(Json)
}

/// List jobs, newest first
#[utoipa::path(get, path = "/api/v1/jobs", params(JobFilter), responses((status = OK, body = Vec<JobStatus>)))]
pub(super) async fn list_jobs(
    State(app): Shared,
    Extension(caller): Who,
    Query(filter): Query<JobFilter>,
) -> Reply<Json<Vec<JobStatus>>> {
    app.call(|farm| visible_jobs(farm, &caller, filter)).await.map(Json)
}

fn visible_jobs(farm: &Farm, caller: &Caller, mut filter: JobFilter) -> Result<Vec<JobStatus>> {
    let mut page = farm.jobs(&filter)?;
    let wanted = page.len();
    let mut visible = Vec::new();
    while let Some(last) = page.last() {
        filter = JobFilter { before: Some(last.id), limit: Some(SEARCH_PAGE), ..filter };
        for job in page {
            if caller.reaches(job.queue.name()) && caller.reaches_job(farm, job.id)? {
                visible.push(job);
            } else if filter.build_id.is_some() {
                // A part of a build must not pass for the whole.
                return Err(gyre_api::ErrorKind::Forbidden
                    .because("that build has jobs on a queue that you may not read"));
            }
            if visible.len() == wanted {
                return Ok(visible);
            }
        }
        page = farm.jobs(&filter)?;
    }
    Ok(visible)
}

/// A job's status, at once or when it changes
#[utoipa::path(get, path = "/api/v1/jobs/{job}", params(JobPath, JobWait), responses((status = OK, body = JobStatus)))]
pub(super) async fn read_jobs(
    State(app): Shared,
    Extension(caller): Who,
    Path(JobPath { job }): Path<JobPath>,
    Query(wait): Query<JobWait>,
) -> Reply<Json<JobStatus>> {
    let patience = Farm::patience(wait.wait_seconds);
    app.hold(&app.calls, &caller, patience, |farm| farm.poll_job(job, wait)).await.map(Json)
}

/// Why a job's items wait, or null if none does
#[utoipa::path(get, path = "/api/v1/jobs/{job}/waiting", params(JobPath),
    responses((status = OK, body = Option<Waiting>)))]
pub(super) async fn explain_waits(
    State(app): Shared,
    Path(JobPath { job }): Path<JobPath>,
) -> Reply<Json<Option<Waiting>>> {
    app.call(|farm| farm.waiting(job)).await.map(Json)
}

/// List a job's items
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items", params(JobPath, ItemFilter),
    responses((status = OK, body = Vec<ItemStatus>)))]
pub(super) async fn list_items(
    State(app): Shared,
    Path(JobPath { job }): Path<JobPath>,
    Query(filter): Query<ItemFilter>,
) -> Reply<Json<Vec<ItemStatus>>> {
    app.call(|farm| farm.items(job, &filter)).await.map(Json)
}

/// An item and its attempts
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}", params(ItemPath),
    responses((status = OK, body = ItemDetail)))]
pub(super) async fn read_items(
    State(app): Shared,
    Path(ItemPath { job, index }): Path<ItemPath>,
) -> Reply<Json<ItemDetail>> {
    app.call(|farm| farm.item(job, index)).await.map(Json)
}

/// An item's tests
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/tests", params(ItemPath, TestFilter),
    responses((status = OK, body = Vec<Test>)))]
pub(super) async fn list_tests(
    State(app): Shared,
    Path(ItemPath { job, index }): Path<ItemPath>,
    Query(filter): Query<TestFilter>,
) -> Reply<Json<Vec<Test>>> {
    app.call(|farm| farm.tests(job, index, filter)).await.map(Json)
}

/// A stretch of an item's console log, stored or live
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/log", params(ItemPath, LogQuery),
    responses((status = OK, body = LogChunk)))]
pub(super) async fn follow_logs(
    State(app): Shared,
    Extension(caller): Who,
    Path(ItemPath { job, index }): Path<ItemPath>,
    Query(query): Query<LogQuery>,
) -> Reply<Json<LogChunk>> {
    let patience = Farm::patience(query.wait_seconds);
    app.hold(&app.calls, &caller, patience, |farm| farm.poll_log(job, index, query)).await.map(Json)
}

/// All that is needed to run an item again
///
/// Payload URLs keep their credentials and query only for the roles admin and submit.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/recipe", params(ItemPath),
    responses((status = OK, body = Recipe)))]
pub(super) async fn read_recipes(
    State(app): Shared,
    Extension(caller): Who,
    Path(ItemPath { job, index }): Path<ItemPath>,
) -> Reply<Json<Recipe>> {
    let mut recipe = app.call(|farm| farm.recipe(job, index)).await?;
    if ![ADMIN, SUBMIT].contains(&caller.role()) {
        let shared = recipe.setup.shared.iter_mut().map(|shared| &mut shared.payload);
        for payload in shared.chain(&mut recipe.item.payload) {
            if let Content::Url(url) = payload {
                *url = gyre_blobs::redact_url(url);
            }
        }
    }
    Ok(Json(recipe))
}
