//! Making containers and jobs, and cancelling jobs.

use std::collections::{BTreeMap, HashSet};

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use gyre_api::job::JobStatus;
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_core::job::{Job, Labels};
use gyre_core::queue::Queue;
use gyre_farm::{Farm, StagedName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::blobs::{BLOB_TIME, WRITE_TIME};
use super::dialect::{time_span, timestamp, without_nulls};
use super::links::{CONTAINER_NAME, DAY, Origin, Right, derived_id};
use super::{fleet, job_list};
use crate::caller::Caller;
use crate::error::Reply;
use crate::routes::{ADMIN, ANONYMOUS, SUBMIT, Shared, Who};

/// The names under which a job's list is kept, by whether its sender had a token.
const PRIVATE_LIST: &str = "job-list.json";
const OPEN_LIST: &str = "open-job-list.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ContainerRequest {
    expiration_in_days: f64,
    target_queue: String,
}

pub(super) async fn create_container(
    State(app): Shared,
    Extension(caller): Who,
    Extension(origin): Extension<Origin>,
    Json(request): Json<ContainerRequest>,
) -> Reply<Json<Value>> {
    caller.require_queue(&request.target_queue)?;
    if !origin.is_secure {
        tracing::warn!(
            "Helix's senders upload only by HTTPS: turn on TLS, or have the proxy set X-Forwarded-Proto"
        );
    }
    let (container, now) = (Uuid::new_v4(), gyre_api::now());
    let life = ((request.expiration_in_days * DAY as f64) as i64).clamp(0, BLOB_TIME);
    let describe = |farm: &Farm| {
        Ok(json!({
            "StorageAccountName": origin.account_name(container),
            "ContainerName": CONTAINER_NAME,
            "ReadToken": Right::ReadContainer(container).token(farm, now + life)?,
            "WriteToken": Right::WriteContainer(container).token(farm, now + life.min(WRITE_TIME))?,
            "Creator": caller.name(),
            "Created": timestamp(now),
            "Expiration": timestamp(now + life),
        }))
    };
    app.call(describe).await.map(Json)
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct JobRequest {
    r#type: String,
    list_uri: String,
    queue_id: String,
    queue_alias: Option<String>,
    docker_tag: Option<String>,
    creator: Option<String>,
    build: Option<String>,
    source: Option<String>,
    source_prefix: Option<String>,
    team_project: Option<String>,
    repository: Option<String>,
    branch: Option<String>,
    properties: Option<BTreeMap<String, Option<String>>>,
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

impl JobRequest {
    fn queue(&self) -> Result<Queue> {
        let id = &self.queue_id;
        let text = match (given(&self.docker_tag), given(&self.queue_alias).filter(|alias| alias != id)) {
            (None, _) => id.clone(),
            (Some(image), None) => format!("{id}@{image}"),
            (Some(image), Some(alias)) => format!("({alias}){id}@{image}"),
        };
        text.parse().map_err(|error| ErrorKind::Invalid.because(error))
    }

    fn labels(&self, caller: &Caller) -> Labels {
        let parts = [&self.source_prefix, &self.team_project, &self.repository, &self.branch];
        let joined = || parts.into_iter().filter_map(given).collect::<Vec<_>>().join("/");
        let source = given(&self.source).map_or_else(joined, str::to_owned);
        // A resubmission has only the joined form, and must share its history with the first job.
        let repository = source.split_once("/refs/").and_then(|(head, _)| head.splitn(3, '/').nth(2));
        let properties = self.properties.iter().flatten();
        Labels {
            project: repository.unwrap_or(&self.r#type).to_owned(),
            kind: self.r#type.clone(),
            build: self.build.clone().unwrap_or_default(),
            creator: given(&self.creator).unwrap_or(caller.name()).to_owned(),
            properties: properties.filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect(),
            source,
        }
    }
}

pub(super) async fn create_job(
    State(app): Shared,
    Extension(caller): Who,
    Extension(origin): Extension<Origin>,
    headers: HeaderMap,
    Json(request): Json<JobRequest>,
) -> Reply<Json<Value>> {
    let queue = request.queue()?;
    caller.require_queue(queue.name())?;
    let create = |farm: &Farm| {
        // The request is part of it, so that a key used twice never answers for other work with an old job's verdict.
        let id = match headers.get("idempotency-key") {
            Some(key) => derived_id(farm, &(key.as_bytes(), caller.name(), &request))?,
            None => Uuid::new_v4(),
        };
        submit(farm, &caller, id, &request, app.limits.body_bytes.into())?;
        let stats = fleet::find_queue(farm, queue.name())?;
        Ok(json!({
            "Name": id,
            "CancellationToken": Right::Cancel(id).sign(farm, i64::MAX)?.to_string(),
            "SummaryUrl": origin.job(id, ""),
            "QueueStats": without_nulls(json!({
                "QueueName": stats.settings.name,
                "Depth": stats.waiting,
                "EstimatedWait": stats.backlog_seconds.map(time_span),
                "GeneratedAt": timestamp(gyre_api::now()),
            })),
        }))
    };
    app.call(create).await.map(Json)
}

fn submit(farm: &Farm, caller: &Caller, id: Uuid, request: &JobRequest, limit: u64) -> Result<JobStatus> {
    let foreign =
        || ErrorKind::Invalid.because("the job list must be uploaded to a container from POST /api/storage");
    let (_, list) = job_list::upload_at(farm, &request.list_uri)?.ok_or_else(foreign)?;
    let (queue, labels) = (request.queue()?, request.labels(caller));
    let (setup, items) = job_list::read(farm, list, queue.shell(), limit)?;
    // The farm checks part by part, and would be left with the first parts of a job that can never start.
    gyre_core::check::job(items.len(), &labels, &setup, &items)
        .map_err(|it| ErrorKind::Invalid.because(it))?;
    let mut names = HashSet::new();
    if let Some(item) = items.iter().find(|item| !names.insert(&item.name)) {
        return Err(ErrorKind::Invalid.because(format!("two work items are named {:?}", item.name)));
    }
    let name = if caller.role() == ANONYMOUS { OPEN_LIST } else { PRIVATE_LIST };
    let at = StagedName { container: derived_id(farm, &id)?, name, block: "" };
    farm.stage(at, list, gyre_api::now() + BLOB_TIME, false)?;
    gyre_api::send::submit(farm, id, Job { queue, labels, setup, items })
}

/// A link to the list that a job was made from. The URLs in it are secrets, so it is only for those who could have
/// sent the job.
pub(super) fn list_link(farm: &Farm, caller: &Caller, origin: &Origin, job: Uuid) -> Result<Option<String>> {
    let names: &[&str] = match caller.role() {
        ADMIN | SUBMIT => &[PRIVATE_LIST, OPEN_LIST],
        ANONYMOUS => &[OPEN_LIST],
        _ => &[],
    };
    let container = derived_id(farm, &job)?;
    for name in names {
        if farm.staged(StagedName { container, name, block: "" })?.is_some() {
            let token = Right::ReadContainer(container).token(farm, gyre_api::now() + DAY)?;
            return Ok(Some(origin.blob(container, name, &token)));
        }
    }
    Ok(None)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CancelQuery {
    #[serde(default)]
    job_cancellation_token: String,
}

pub(super) async fn cancel(
    State(app): Shared,
    Extension(caller): Who,
    Path(job): Path<Uuid>,
    Query(query): Query<CancelQuery>,
) -> Reply<()> {
    if caller.role() == ANONYMOUS {
        Right::Cancel(job).check(&app.farm, i64::MAX, &query.job_cancellation_token)?;
    }
    app.call(|farm| farm.cancel(job).map(drop)).await
}
