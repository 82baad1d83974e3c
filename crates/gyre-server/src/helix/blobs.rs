//! The part of Azure's Blob service that senders use.

use std::io::{self, Write};

use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use gyre_api::{ErrorKind, Result};
use gyre_farm::{Farm, Staged, StagedName};
use quick_xml::events::Event;
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::task::block_in_place;
use tokio::time::timeout;
use uuid::Uuid;

use super::dialect::ERROR_CODE;
use super::links::{BlobToken, DAY};
use crate::app::App;
use crate::error::{Refusal, Reply};
use crate::routes::Shared;
use crate::routes::files::ranged;

/// Jobs use other jobs' uploads, so a blob's life is its own.
pub(super) const BLOB_TIME: i64 = 30 * DAY;
pub(super) const WRITE_TIME: i64 = DAY;
/// These three are Azure's.
const MAX_NAME_BYTES: usize = 1024;
const MAX_BLOCK_ID_BYTES: usize = 88;
const MAX_BLOCKS: usize = 50_000;
const MAX_BLOCK_LIST_BYTES: u64 = 8 << 20;

#[derive(Deserialize)]
pub(super) struct Operation {
    comp: Option<String>,
    blockid: Option<String>,
}

fn azure_error(status: StatusCode, code: &'static str, message: String) -> Response {
    ([(ERROR_CODE, code)], Refusal::new(status, message)).into_response()
}

fn tag(file: Staged) -> String {
    format!("\"{}\"", file.digest)
}

/// Adds what Azure's clients expect of a download.
pub(super) fn as_blob(response: Response, tag: &str) -> Response {
    ([("x-ms-blob-type", "BlockBlob"), ("etag", tag)], response).into_response()
}

/// Get Blob and Get Blob Properties.
pub(super) async fn get(
    State(app): Shared,
    Path((container, name)): Path<(Uuid, String)>,
    Query(token): Query<BlobToken>,
    Query(operation): Query<Operation>,
    request: HeaderMap,
) -> Reply<Response> {
    token.check_read(&app.farm, container)?;
    if let Some(other) = operation.comp {
        return Err(unknown_operation(&other));
    }
    let Some(file) = app.farm.staged(StagedName { container, name: &name, block: "" })? else {
        return Ok(azure_error(StatusCode::NOT_FOUND, "BlobNotFound", format!("there is no blob {name:?}")));
    };
    if request.get(header::IF_MATCH).is_some_and(|wanted| wanted != "*" && *wanted != tag(file)) {
        let message = format!("the blob {name:?} was replaced");
        return Ok(azure_error(StatusCode::PRECONDITION_FAILED, "ConditionNotMet", message));
    }
    let content = app.call(|farm| Ok(farm.store().open_blob(file.digest)?)).await?;
    let response = as_blob(ranged(&app, Box::new(content), &request).await?, &tag(file));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], response).into_response())
}

fn unknown_operation(name: &str) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, format!("Gyre's blobs do not have the operation {name:?}"))
}

/// Put Blob, Put Block and Put Block List.
pub(super) async fn put(
    State(app): Shared,
    Path((container, name)): Path<(Uuid, String)>,
    Query(token): Query<BlobToken>,
    Query(operation): Query<Operation>,
    request: HeaderMap,
    body: Body,
) -> Reply<Response> {
    token.check_write(&app.farm, container)?;
    check_name("a blob's name", &name, MAX_NAME_BYTES)?;
    let mut at = StagedName { container, name: &name, block: "" };
    let (farm, limit) = (&app.farm, app.limits.pack_bytes);
    let _room = app.transfers.enter(1).await?;
    let mut spool = NamedTempFile::new()?;
    match operation.comp.as_deref() {
        None => receive(&app, body, limit, &mut spool).await?,
        Some("block") => {
            at.block = operation.blockid.as_deref().unwrap_or_default();
            check_name("a block's id", at.block, MAX_BLOCK_ID_BYTES)?;
            receive(&app, body, limit, &mut spool).await?;
        }
        Some("blocklist") => {
            let mut list = Vec::new();
            receive(&app, body, MAX_BLOCK_LIST_BYTES, &mut list).await?;
            block_in_place(|| join_blocks(farm, at, &list, limit, &mut spool))?;
        }
        Some(other) => return Err(unknown_operation(other)),
    }
    let replace = request.get(header::IF_NONE_MATCH).is_none_or(|it| it != "*");
    Ok(match block_in_place(|| keep(farm, at, &spool, replace))? {
        Some(file) => (StatusCode::CREATED, [(header::ETAG, tag(file))]).into_response(),
        None => azure_error(
            StatusCode::CONFLICT,
            "BlobAlreadyExists",
            format!("there is already a blob {name:?}"),
        ),
    })
}

fn check_name(what: &str, name: &str, most: usize) -> Result<()> {
    if name.is_empty() || name.len() > most || name.contains(char::is_control) {
        return Err(
            ErrorKind::Invalid.because(format!("{what} has 1 to {most} bytes and no control characters"))
        );
    }
    Ok(())
}

fn too_large(limit: u64) -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the upload is larger than the server's limit of {limit} bytes"),
    )
}

async fn receive(app: &App, body: Body, limit: u64, to: &mut impl Write) -> Reply<()> {
    if body.size_hint().lower() > limit {
        return Err(too_large(limit));
    }
    let (mut pieces, mut left) = (body.into_data_stream(), limit);
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the upload stalled");
    while let Some(piece) = timeout(app.limits.header_time(), pieces.next()).await.map_err(stalled)? {
        let piece = piece.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
        left = left.checked_sub(piece.len() as u64).ok_or_else(|| too_large(limit))?;
        block_in_place(|| to.write_all(&piece))?;
    }
    Ok(())
}

fn block_ids(list: &[u8]) -> Result<Vec<String>> {
    let bad =
        |why: &dyn std::fmt::Display| ErrorKind::Invalid.because(format!("the block list is wrong: {why}"));
    let (text, ..) = encoding_rs::UTF_8.decode(list);
    let (mut reader, mut ids) = (quick_xml::Reader::from_str(&text), Vec::new());
    loop {
        match reader.read_event().map_err(|error| bad(&error))? {
            Event::Start(element) if element.name() == quick_xml::name::QName("BlockList") => {}
            Event::Start(_) if ids.len() == MAX_BLOCKS => {
                return Err(bad(&format!("it has over {MAX_BLOCKS} blocks")));
            }
            Event::Start(element) => {
                ids.push(reader.read_text(element.name()).map_err(|error| bad(&error))?.trim().to_owned());
            }
            Event::End(_) | Event::Empty(_) => return Ok(ids),
            Event::Eof => return Err(bad(&"it is cut short, or is not XML")),
            _ => {}
        }
    }
}

fn join_blocks(farm: &Farm, at: StagedName<'_>, list: &[u8], limit: u64, to: &mut impl Write) -> Reply<()> {
    let find = |block: &String| {
        check_name("a block's id", block, MAX_BLOCK_ID_BYTES)?;
        let missing = || ErrorKind::Invalid.because(format!("the block {block:?} was not uploaded"));
        farm.staged(StagedName { block, ..at })?.ok_or_else(missing)
    };
    let blocks = block_ids(list)?.iter().map(find).collect::<Result<Vec<_>>>()?;
    if blocks.iter().map(|block| block.size).sum::<u64>() > limit {
        return Err(too_large(limit));
    }
    for block in blocks {
        io::copy(&mut farm.store().open_blob(block.digest)?, to)?;
    }
    Ok(())
}

/// `None` if the name is taken.
fn keep(farm: &Farm, at: StagedName<'_>, spool: &NamedTempFile, replace: bool) -> Result<Option<Staged>> {
    let (digest, size) = farm.store().put_file(spool.path())?;
    let (file, is_whole) = (Staged { digest, size }, at.block.is_empty());
    if !farm.stage(at, file, gyre_api::now() + if is_whole { BLOB_TIME } else { WRITE_TIME }, replace)? {
        return Ok(None);
    }
    if is_whole {
        // Now, so that making a job of thousands of payloads stays quick. If this is no archive, a job that takes it for
        // one gets the error.
        let _ = farm.unpack_staged(digest, at.name);
    }
    Ok(Some(file))
}
