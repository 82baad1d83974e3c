//! Work items, and their verdicts in Helix's terms.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gyre_api::job::{ItemFilter, ItemState, ItemStatus};
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_core::verdict::Verdict;
use gyre_farm::Farm;
use serde_json::{Value, json};
use uuid::Uuid;

use super::dialect::{time_span, timestamp, without_nulls};
use super::files;
use super::links::{Origin, derived_id, escaped};
use crate::error::Reply;
use crate::routes::Shared;

/// Helix's codes for an item that no machine could run, and for one that ran out of time.
const DEAD_LETTER: i32 = -1;
const TIMED_OUT: i32 = -3;

/// Clients take an exit code for the end of an item, and 0 for a pass. So it follows from the verdict, and is the
/// command's own only where the two agree.
fn state_and_exit_code(item: &ItemStatus) -> (&'static str, Option<i32>) {
    match item.verdict {
        None if item.state == ItemState::Waiting => ("Waiting", None),
        None => ("Running", None),
        Some(Verdict::Passed) => ("Finished", Some(0)),
        Some(Verdict::Failed) => ("Failed", item.exit_code.filter(|&code| code != 0).or(Some(1))),
        Some(Verdict::TimedOut) => ("TimedOut", Some(TIMED_OUT)),
        Some(Verdict::Error | Verdict::Cancelled) => ("Failed", Some(DEAD_LETTER)),
    }
}

fn all(farm: &Farm, job: Uuid) -> Result<Vec<ItemStatus>> {
    gyre_api::pages::items(farm, job, ItemFilter::default()).collect()
}

pub(super) fn index_of(farm: &Farm, job: Uuid, name: &str) -> Result<u32> {
    let found = farm.items(job, &ItemFilter { name: Some(name.to_owned()), ..ItemFilter::default() })?;
    let missing = || ErrorKind::NotFound.because(format!("job {job} has no work item {name:?}"));
    found.first().map(|item| item.index).ok_or_else(missing)
}

fn describe(farm: &Farm, origin: &Origin, job: Uuid, item: &ItemStatus) -> Result<Value> {
    let (state, exit_code) = state_and_exit_code(item);
    Ok(json!({
        "Job": job,
        "Name": item.name,
        "State": state,
        "ExitCode": exit_code,
        "ConsoleOutputUri": item.verdict.map(|_| origin.item(farm, job, item.index, None)).transpose()?,
        "DetailsUrl": origin.job(job, &format!("/workitems/{}", escaped(&item.name))),
    }))
}

pub(super) async fn list(
    State(app): Shared,
    Extension(origin): Extension<Origin>,
    Path(job): Path<Uuid>,
) -> Reply<Json<Vec<Value>>> {
    let read = |farm: &Farm| {
        all(farm, job)?.iter().map(|item| describe(farm, &origin, job, item).map(without_nulls)).collect()
    };
    app.call(read).await.map(Json)
}

pub(super) async fn pass_fail(State(app): Shared, Path(job): Path<Uuid>) -> Reply<Json<Value>> {
    let items = app.call(|farm| all(farm, job)).await?;
    let finished = items.iter().filter_map(|item| Some((&item.name, state_and_exit_code(item).1?)));
    let names = |passed| Vec::from_iter(finished.clone().filter(|it| (it.1 == 0) == passed).map(|it| it.0));
    let working = items.len() - finished.clone().count();
    Ok(Json(json!({"Total": items.len(), "Working": working, "Passed": names(true), "Failed": names(false)})))
}

pub(super) async fn details(
    State(app): Shared,
    Extension(origin): Extension<Origin>,
    Path((job, name)): Path<(Uuid, String)>,
) -> Reply<Json<Value>> {
    let read = |farm: &Farm| {
        let detail = farm.item(job, index_of(farm, job, &name)?)?;
        let (item, attempt) =
            (&detail.status, detail.main_attempt().filter(|_| detail.status.verdict.is_some()));
        let files = files::links(farm, &origin, job, item.index)?;
        let reason = Some(&item.reason).filter(|reason| !reason.is_empty());
        let mut details = describe(farm, &origin, job, item)?;
        details["Id"] = json!(derived_id(farm, &(job, item.index))?);
        details["MachineName"] = json!(item.agent);
        details["Queued"] = json!(timestamp(farm.job(job, Default::default())?.created_at));
        details["Started"] = json!(attempt.map(|attempt| timestamp(attempt.started_at)));
        details["Finished"] = json!(attempt.map(|attempt| timestamp(attempt.finished_at)));
        details["Delay"] = json!(attempt.map(|_| time_span(item.wait_seconds)));
        details["Duration"] = json!(attempt.map(|_| time_span(item.run_seconds)));
        details["Errors"] =
            reason.iter().map(|reason| json!({"Id": item.verdict, "Message": reason})).collect();
        details["Files"] = files.iter().map(|(name, link)| json!({"FileName": name, "Uri": link})).collect();
        for unused in ["Warnings", "Logs", "OtherEvents"] {
            details[unused] = json!([]);
        }
        Ok(without_nulls(details))
    };
    app.call(read).await.map(Json)
}
