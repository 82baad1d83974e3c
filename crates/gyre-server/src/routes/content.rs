//! Uploading and downloading content, in packs.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::{StreamExt, stream};
use gyre_api::client::wire::{DirectPack, MAX_DIGESTS, PACK_TYPE, PackRequest};
use gyre_api::job::JobWait;
use gyre_api::{ErrorKind, FarmApi, Result};
use gyre_blobs::{Pack, PackLimits};
use gyre_digest::Digest;
use gyre_farm::Farm;
use serde::Deserialize;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};
use utoipa::IntoParams;
use uuid::Uuid;

use super::files::streamed;
use super::{ADMIN, AGENT, SUBMIT, Shared, Who};
use crate::caller::Caller;
use crate::error::Reply;
use crate::openapi::Binary;

/// A client reads no answer until it has sent everything, so the rest of a refused pack is dropped for this long.
const DISCARD_TIME: Duration = Duration::from_secs(3);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct TreePath {
    job: Uuid,
    /// One of the job's payloads, or the files of one of its attempts.
    #[param(value_type = String)]
    tree: Digest,
}

fn check_count(digests: &[Digest]) -> Result<()> {
    match digests.len() {
        ..=MAX_DIGESTS => Ok(()),
        _ => Err(ErrorKind::Invalid.because(format!("a request names at most {MAX_DIGESTS} digests"))),
    }
}

/// Those of the digests that the server lacks
#[utoipa::path(post, path = "/api/v1/content/missing", request_body = Vec<Digest>,
    responses((status = OK, body = Vec<Digest>)))]
pub(super) async fn find_missing(
    State(app): Shared,
    Json(digests): Json<Vec<Digest>>,
) -> Reply<Json<Vec<Digest>>> {
    check_count(&digests)?;
    app.call(|farm| Ok(farm.store().missing(&digests)?)).await.map(Json)
}

/// How many bytes of a large blob arrived before its upload was cut
#[utoipa::path(get, path = "/api/v1/content/partial/{digest}", params(("digest" = String, Path)),
    responses((status = OK, body = u64, content_type = "application/json")))]
pub(super) async fn resume_uploads(State(app): Shared, Path(digest): Path<Digest>) -> Reply<Json<u64>> {
    app.call(|farm| Ok(farm.store().received(digest))).await.map(Json)
}

/// Upload a pack. Each blob is checked against its digest
#[utoipa::path(post, path = "/api/v1/content/packs",
    request_body(content = Binary, content_type = "application/vnd.gyre.pack"), responses((status = NO_CONTENT)))]
pub(super) async fn upload_packs(State(app): Shared, body: Body) -> Reply<StatusCode> {
    let room = app.transfers.enter(1).await?;
    let stall = app.limits.header_time();
    let pieces = stream::try_unfold(body.into_data_stream(), move |mut body| async move {
        let piece = timeout(stall, body.next()).await?.transpose().map_err(io::Error::other)?;
        io::Result::Ok(piece.map(|piece| (piece, body)))
    });
    let mut pack = SyncIoBridge::new(StreamReader::new(Box::pin(pieces.fuse())));
    let limits = PackLimits { max_blobs: app.limits.pack_blobs as usize, max_bytes: app.limits.pack_bytes };
    // On another thread, since this one's task is what feeds the body.
    let read = tokio::task::spawn_blocking(move || {
        let _room = room;
        (app.farm.store().read_pack(&mut pack, limits), pack)
    });
    let (Err(error), pack) = read.await.map_err(io::Error::other)? else { return Ok(StatusCode::NO_CONTENT) };
    let _ = timeout(DISCARD_TIME, pack.into_inner().into_inner().count()).await;
    Err(match error {
        gyre_blobs::Error::Transfer(_) => ErrorKind::Conflict.because(error).into(),
        _ => error.into(),
    })
}

/// Download a tree's listing, or blobs of that tree, as a pack
#[utoipa::path(post, path = "/api/v1/jobs/{job}/trees/{tree}/pack", params(TreePath), request_body = PackRequest,
    responses((status = OK, content((Binary = "application/vnd.gyre.pack"), (DirectPack = "application/json")))))]
pub(super) async fn download_packs(
    State(app): Shared,
    Extension(caller): Who,
    Path(path): Path<TreePath>,
    Json(wanted): Json<PackRequest>,
) -> Reply<Response> {
    check_count(&wanted.digests)?;
    let room = app.transfers.enter(1).await?;
    // As a transfer, since the blobs may have to come from a bucket first.
    block_in_place(|| {
        let farm = &app.farm;
        check_access(farm, &caller, path, &wanted)?;
        if let (&[digest], 0, true) = (&wanted.digests[..], wanted.offset, wanted.direct)
            && let Some(url) = farm.direct_url(digest)?
        {
            return Ok(Json(DirectPack { url }).into_response());
        }
        Ok(([(header::CONTENT_TYPE, PACK_TYPE)], streamed(pack(farm, &wanted)?, room)).into_response())
    })
}

fn check_access(
    farm: &Farm,
    caller: &Caller,
    TreePath { job, tree }: TreePath,
    wanted: &PackRequest,
) -> Result<()> {
    let is_payload = farm.is_payload_of(job, tree)?;
    if caller.role() == AGENT {
        let is_at_work =
            farm.queue_of(job)?.is_some() && farm.job(job, JobWait::default())?.verdict.is_none();
        if !(is_payload && is_at_work) {
            return Err(caller.refuse("download anything but the payloads of unfinished jobs"));
        }
    } else if !is_payload && !farm.is_upload_of(job, tree)? {
        return Err(ErrorKind::NotFound.because(format!("job {job} has no tree {tree}")));
    } else if is_payload && ![ADMIN, SUBMIT].contains(&caller.role()) {
        // With its reporter on, Microsoft's sender writes the pipeline's token into its scripts.
        let properties = farm.job(job, JobWait::default())?.labels.properties;
        if properties.keys().any(|key| key.eq_ignore_ascii_case("AzurePipelinesTestRunId")) {
            return Err(caller.refuse("download payloads that hold a pipeline's token"));
        }
    }
    let mut foreign: HashSet<Digest> = wanted.digests.iter().copied().filter(|&it| it != tree).collect();
    if !foreign.is_empty() {
        farm.store().tree(tree)?.files().for_each(|(_, digest, _)| _ = foreign.remove(&digest));
    }
    if let Some(digest) = foreign.iter().next() {
        return Err(ErrorKind::NotFound.because(format!("the tree {tree} does not hold {digest}")));
    }
    Ok(())
}

fn pack(farm: &Farm, wanted: &PackRequest) -> Result<Pack> {
    // Once the answer has begun, a failure can only cut it short.
    farm.store().bring(&wanted.digests)?;
    match (&wanted.digests[..], wanted.offset) {
        (digests, 0) => Ok(farm.store().pack(digests)),
        (&[digest], offset) => Ok(farm.store().pack_from(digest, offset)),
        _ => Err(ErrorKind::Invalid.because("an offset goes with a single digest")),
    }
}
