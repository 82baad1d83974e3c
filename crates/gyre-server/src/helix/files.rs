//! An item's files and console log, by name with a token or by a signed link.

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use gyre_api::{FarmApi, Result};
use gyre_core::verdict::Verdict;
use gyre_farm::Farm;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::blobs::as_blob;
use super::items::index_of;
use super::links::{Origin, Right};
use crate::error::Reply;
use crate::routes::Shared;
use crate::routes::files::{ConsoleQuery, FileQuery, read_consoles, read_files};
use crate::routes::jobs::ItemPath;

/// Where agents keep copies of result files. Helix's monitor would count their tests a second time.
const EVIDENCE: &str = "gyre/execution-";

/// Each file's name and link. Clients join a name to a folder unchecked, on any system.
pub(super) fn links(farm: &Farm, origin: &Origin, job: Uuid, index: u32) -> Result<Vec<(String, String)>> {
    let paths = farm.files(job, index)?.into_iter().map(|file| file.path);
    paths
        .filter(|path| !path.starts_with(EVIDENCE) && gyre_core::check::relative_path(path).is_ok())
        .map(|path| origin.item(farm, job, index, Some(&path)).map(|link| (path, link)))
        .collect()
}

pub(super) async fn list(
    State(app): Shared,
    Extension(origin): Extension<Origin>,
    Path((job, name)): Path<(Uuid, String)>,
) -> Reply<Json<Vec<Value>>> {
    let links = app.call(|farm| links(farm, &origin, job, index_of(farm, job, &name)?)).await?;
    Ok(Json(links.iter().map(|(name, link)| json!({"Name": name, "Link": link})).collect()))
}

pub(super) async fn file(
    app: Shared,
    Path((job, name, path)): Path<(Uuid, String, String)>,
    request: HeaderMap,
) -> Reply<Response> {
    let index = app.call(|farm| index_of(farm, job, &name)).await?;
    read_files(app, Path(ItemPath { job, index }), Query(FileQuery { path }), request).await
}

pub(super) async fn console(
    app: Shared,
    Path((job, name)): Path<(Uuid, String)>,
    request: HeaderMap,
) -> Reply<Response> {
    let index = app.call(|farm| index_of(farm, job, &name)).await?;
    console_at(app, job, index, request).await
}

/// Clients print this link for every red item, so one that never ran has its reason there.
async fn console_at(app: Shared, job: Uuid, index: u32, request: HeaderMap) -> Reply<Response> {
    let item = app.call(|farm| farm.item(job, index)).await?;
    if item.main_attempt().is_some_and(|attempt| !attempt.record.executions.is_empty()) {
        return read_consoles(app, Path(ItemPath { job, index }), Query(ConsoleQuery::default()), request)
            .await;
    }
    let verdict = item.status.verdict.map_or("not finished", Verdict::as_str);
    Ok(format!("There is no console log. The work item is {verdict}. {}\n", item.status.reason)
        .into_response())
}

#[derive(Deserialize)]
pub(super) struct Link {
    until: i64,
    signature: String,
    job: Uuid,
    index: u32,
    path: Option<String>,
}

pub(super) async fn linked(app: Shared, Path(link): Path<Link>, request: HeaderMap) -> Reply<Response> {
    let Link { until, signature, job, index, path } = link;
    Right::ReadItem { job, index, path: path.as_deref() }.check(&app.farm, until, &signature)?;
    let response = match path {
        Some(path) => {
            read_files(app, Path(ItemPath { job, index }), Query(FileQuery { path }), request).await?
        }
        None => console_at(app, job, index, request).await?,
    };
    // A finished item's files never change.
    Ok(as_blob(response, &format!("\"{job}-{index}\"")))
}
