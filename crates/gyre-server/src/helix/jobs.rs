//! Reading jobs.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use gyre_api::job::{JobFilter, JobStatus, JobWait, MAX_PAGE};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_farm::Farm;
use serde_json::{Value, json};
use uuid::Uuid;

use super::dialect::{timestamp, without_nulls};
use super::links::Origin;
use super::send::list_link;
use crate::caller::Caller;
use crate::error::Reply;
use crate::routes::{Shared, Who};

const DEFAULT_COUNT: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

fn describe(origin: &Origin, job: &JobStatus) -> Value {
    json!({
        "Name": job.id,
        "QueueId": job.queue.name(),
        "Creator": job.labels.creator,
        "Source": job.labels.source,
        "Type": job.labels.kind,
        "Build": job.labels.build,
        "Properties": job.labels.properties,
        "Created": timestamp(job.created_at),
        "Finished": job.finished_at.map(timestamp),
        "InitialWorkItemCount": job.counts.total,
        "Errors": [],
        "DetailsUrl": origin.job(job.id, "/details"),
        "WaitUrl": origin.job(job.id, "/wait"),
    })
}

/// Whether the job passes one of a query's filters. Parameters that are no filter pass.
fn fits(job: &JobStatus, key: &str, wanted: &str) -> bool {
    let labels = &job.labels;
    let is_wanted = |value: &String| value.eq_ignore_ascii_case(wanted);
    match key {
        "creator" => is_wanted(&labels.creator),
        "type" => is_wanted(&labels.kind),
        "build" => is_wanted(&labels.build),
        "name" => is_wanted(&job.id.to_string()),
        _ => key.strip_prefix("properties[").and_then(|rest| rest.strip_suffix(']')).is_none_or(|property| {
            labels
                .properties
                .iter()
                .any(|(name, value)| name.eq_ignore_ascii_case(property) && is_wanted(value))
        }),
    }
}

fn search(farm: &Farm, caller: &Caller, query: &[(String, String)]) -> Result<Vec<JobStatus>> {
    let value = |name: &str| query.iter().find(|(key, _)| key == name).map(|(_, value)| value);
    let count = value("count").map_or(Ok(DEFAULT_COUNT), |count| count.parse());
    let count = count.map_err(|error| ErrorKind::Invalid.because(format!("`count` is wrong: {error}")))?;
    let mut filter = JobFilter {
        source: value("source").cloned(),
        build_id: value("properties[buildid]").cloned(),
        limit: Some(MAX_PAGE / 10),
        ..Default::default()
    };
    let mut found = Vec::new();
    while found.len() < count {
        let page = farm.jobs(&filter)?;
        let Some(last) = page.last() else { break };
        filter.before = Some(last.id);
        for job in page {
            if query.iter().all(|(key, wanted)| fits(&job, key, wanted))
                && caller.reaches_job(farm, job.id)?
            {
                found.push(job);
            }
        }
    }
    found.truncate(count);
    Ok(found)
}

pub(super) async fn list(
    State(app): Shared,
    Extension(caller): Who,
    Extension(origin): Extension<Origin>,
    Query(mut query): Query<Vec<(String, String)>>,
) -> Reply<Json<Vec<Value>>> {
    query.iter_mut().for_each(|(key, _)| key.make_ascii_lowercase());
    let jobs = app.call(|farm| search(farm, &caller, &query)).await?;
    Ok(Json(jobs.iter().map(|job| without_nulls(describe(&origin, job))).collect()))
}

pub(super) async fn summary(
    State(app): Shared,
    Extension(origin): Extension<Origin>,
    Path(job): Path<Uuid>,
) -> Reply<Json<Value>> {
    let job = app.call(|farm| farm.job(job, JobWait::default())).await?;
    Ok(Json(without_nulls(describe(&origin, &job))))
}

pub(super) async fn details(
    State(app): Shared,
    Extension(caller): Who,
    Extension(origin): Extension<Origin>,
    Path(job): Path<Uuid>,
) -> Reply<Json<Value>> {
    let read =
        |farm: &Farm| Ok((farm.job(job, JobWait::default())?, list_link(farm, &caller, &origin, job)?));
    let (job, list) = app.call(read).await?;
    let (mut details, counts) = (describe(&origin, &job), &job.counts);
    details["JobList"] = json!(list);
    details["QueueAlias"] = json!(job.queue.alias().unwrap_or(job.queue.name()));
    details["DockerTag"] = json!(job.queue.image().unwrap_or_default());
    details["WorkItems"] = json!({
        "Unscheduled": 0,
        "Waiting": counts.waiting,
        "Running": counts.running,
        "Finished": counts.total - counts.waiting - counts.running,
        "ListUrl": origin.job(job.id, "/workitems"),
    });
    Ok(Json(without_nulls(details)))
}

/// There is no token for all of a job's results: each link has its own signature.
pub(super) async fn results(State(app): Shared, Path(job): Path<Uuid>) -> Reply<Json<Value>> {
    app.call(|farm| farm.job(job, JobWait::default())).await.map(|_| Json(json!({})))
}

/// Callers read only the status, so it is a success only if the job is over.
pub(super) async fn wait(State(app): Shared, Extension(caller): Who, Path(job): Path<Uuid>) -> Reply<()> {
    let job =
        app.hold(&app.calls, &caller, LONGEST_WAIT, |farm| farm.poll_job(job, JobWait::default())).await?;
    Ok(job
        .verdict
        .map(drop)
        .ok_or_else(|| ErrorKind::Unavailable.because("the job is not finished: ask again"))?)
}
