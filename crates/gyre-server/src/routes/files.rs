//! An item's files and logs as they are. Strangers wrote them, so no browser may take them for a page.

use std::io::{Read, Seek, SeekFrom};

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use gyre_api::attached::ReadSeek;
use gyre_api::job::FileInfo;
use gyre_api::log::LogPosition;
use gyre_api::{ErrorKind, FarmApi};
use gyre_farm::Farm;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;
use utoipa::IntoParams;

use super::Shared;
use super::jobs::ItemPath;
use crate::app::App;
use crate::error::{Refusal, Reply};
use crate::openapi::Binary;

const PIECE_BYTES: usize = 512 << 10;
pub(crate) const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct FileQuery {
    /// As the list of files has it.
    pub path: String,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ConsoleQuery {
    /// By default, the attempt that gave the verdict.
    attempt: Option<u32>,
    /// By default, the attempt's last.
    execution: Option<u32>,
}

/// A body that is read as the client takes it, so that a slow client holds no thread.
pub(super) fn streamed(mut from: impl Read + Send + 'static, room: OwnedSemaphorePermit) -> Body {
    Body::from_stream(futures_util::stream::iter(std::iter::from_fn(move || {
        let _room = &room;
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let read =
            tokio::task::block_in_place(|| from.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece));
        read.map(|length| (length > 0).then_some(piece)).transpose()
    })))
}

/// All of `file`, or the one range that `request` asks for.
pub(crate) async fn ranged(app: &App, mut file: Box<dyn ReadSeek>, request: &HeaderMap) -> Reply<Response> {
    let room = app.transfers.enter(1).await?;
    let size = file.seek(SeekFrom::End(0))?;
    // A server may ignore a range. One with a condition is ignored because no validator is ever given out.
    let asked = request.get(header::RANGE).filter(|_| !request.contains_key(header::IF_RANGE));
    let asked = asked.and_then(|it| http_range_header::parse_range_header(it.to_str().ok()?).ok());
    let (status, start, length, content_range) = match asked.map(|ranges| ranges.validate(size)).as_ref() {
        Some(Ok(ranges)) if ranges.len() == 1 && size > 0 => {
            let (first, last) = ranges[0].clone().into_inner();
            let content_range = [(header::CONTENT_RANGE, format!("bytes {first}-{last}/{size}"))];
            (StatusCode::PARTIAL_CONTENT, first, last - first + 1, Some(content_range))
        }
        Some(Err(_)) => {
            let refusal =
                Refusal::new(StatusCode::RANGE_NOT_SATISFIABLE, format!("the file has {size} bytes"));
            return Ok(([(header::CONTENT_RANGE, format!("bytes */{size}"))], refusal).into_response());
        }
        _ => (StatusCode::OK, 0, size, None),
    };
    file.seek(SeekFrom::Start(start))?;
    let headers = [(header::ACCEPT_RANGES, "bytes".to_owned()), (header::CONTENT_LENGTH, length.to_string())];
    Ok((status, content_range, headers, streamed(file.take(length), room)).into_response())
}

/// Adds the headers that describe a file, unless the answer is a refusal.
fn described<const N: usize>(response: Response, headers: [(header::HeaderName, &str); N]) -> Response {
    if response.status().is_success() { (headers, response).into_response() } else { response }
}

/// What an item uploaded, and its logs
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/files", params(ItemPath),
    responses((status = OK, body = Vec<FileInfo>)))]
pub(super) async fn list_files(
    State(app): Shared,
    Path(ItemPath { job, index }): Path<ItemPath>,
) -> Reply<Json<Vec<FileInfo>>> {
    app.call(|farm| farm.files(job, index)).await.map(Json)
}

/// One of an item's files, as an attachment. Takes `Range`
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/file", params(ItemPath, FileQuery),
    responses((status = "2XX", body = Binary, content_type = "application/octet-stream")))]
pub(crate) async fn read_files(
    State(app): Shared,
    Path(ItemPath { job, index }): Path<ItemPath>,
    Query(FileQuery { path }): Query<FileQuery>,
    request: HeaderMap,
) -> Reply<Response> {
    let file = app.call(|farm| farm.open_file(job, index, &path)).await?;
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or_default(), ESCAPED_IN_NAMES);
    let disposition = format!("attachment; filename*=UTF-8''{name}");
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok(described(ranged(&app, file, &request).await?, headers))
}

/// The console log of an execution that is over, as plain text. Takes `Range`
#[utoipa::path(get, path = "/api/v1/jobs/{job}/items/{index}/console", params(ItemPath, ConsoleQuery),
    responses((status = "2XX", body = str)))]
pub(crate) async fn read_consoles(
    State(app): Shared,
    Path(ItemPath { job, index }): Path<ItemPath>,
    Query(query): Query<ConsoleQuery>,
    request: HeaderMap,
) -> Reply<Response> {
    let open = |farm: &Farm| {
        let item = farm.item(job, index)?;
        let attempt = query.attempt.or(item.main_attempt().map(|attempt| attempt.number));
        let fits = |at: &LogPosition| {
            Some(at.attempt) == attempt && query.execution.is_none_or(|it| it == at.execution)
        };
        let missing =
            || ErrorKind::NotFound.because(format!("{:?} has no such stored log", item.status.name));
        item.consoles().filter(|(_, at, _)| fits(at)).last().ok_or_else(missing)?.2.open(farm.store())
    };
    let response = ranged(&app, app.call(open).await?, &request).await?;
    Ok(described(response, [(header::CONTENT_TYPE, "text/plain; charset=utf-8")]))
}
