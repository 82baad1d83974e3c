//! What every request but the health check passes through: who, whether, how much, and then the record of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::RequestExt;
use axum::body::{Body, HttpBody};
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use gyre_api::client::wire::{JSON_TYPE, PACK_TYPE};
use gyre_api::token::Role;
use tokio::sync::OwnedSemaphorePermit;

use crate::app::App;
use crate::caller::Caller;
use crate::error::{self, Refusal, Reply};

/// A body up to this size takes no share of the room for bodies.
const SMALL_BODY: u64 = 64 << 10;

pub(crate) struct Gate {
    pub app: Arc<App>,
    pub operation: &'static str,
    /// `None` is a caller with no token.
    pub roles: &'static [Option<Role>],
    /// The handler reads the body itself.
    pub takes_pack: bool,
}

pub(crate) async fn pass(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let begun = Instant::now();
    let (uri, only_reads) = (request.uri().clone(), request.method().is_safe());
    let caller = Caller::identify(&gate.app.farm, request.headers()).map(Arc::new);
    let admitted = match &caller {
        Ok(caller) => gate.admit(caller, &mut request).await,
        Err(error) => Err(error.clone().into()),
    };
    let mut response = match admitted {
        Ok(_room) => error::as_json(next.run(request).await).await,
        Err(refusal) => refusal.into_response(),
    };
    disarm(&mut response);

    let (operation, status, took) = (gate.operation, response.status().as_u16(), begun.elapsed());
    gate.app.stats.count(operation, status, took);
    let (path, token, millis) =
        (uri.path(), caller.as_deref().map_or("", Caller::name), took.as_millis() as u64);
    // Agents and transfers never rest. The remaining changes are people's, and worth a line each.
    let is_routine = only_reads || gate.roles.contains(&Some(Role::Agent));
    if is_routine && status < 400 {
        tracing::debug!(operation, path, token, status, millis, "call");
    } else {
        tracing::info!(operation, path, token, status, millis, "call");
    }
    response
}

/// Keeps browsers from running or storing an answer.
pub(crate) fn disarm(response: &mut Response) {
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
}

impl Gate {
    async fn admit(
        &self,
        caller: &Arc<Caller>,
        request: &mut Request,
    ) -> Reply<Option<OwnedSemaphorePermit>> {
        if !self.roles.contains(&caller.role()) {
            return Err(caller.refuse(self.operation.replace('_', " ")).into());
        }
        if caller.queues().is_some() {
            let bad_path = |error: &dyn std::fmt::Display| Refusal::new(StatusCode::BAD_REQUEST, error);
            let params: RawPathParams = request.extract_parts().await.map_err(|error| bad_path(&error))?;
            if let Some((_, job)) = params.iter().find(|(name, _)| *name == "job") {
                caller.require_job(&self.app.farm, job.parse().map_err(|error| bad_path(&error))?)?;
            }
        }
        request.extensions_mut().insert(caller.clone());
        if request.method() != Method::POST {
            return Ok(None);
        }
        // A browser sends neither type to another site without asking first, and nothing here says yes.
        let wanted = if self.takes_pack { PACK_TYPE } else { JSON_TYPE };
        let given =
            request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
        if !given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted)) {
            let message = format!("this call needs `Content-Type: {wanted}`");
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        if self.takes_pack { Ok(None) } else { self.read_body(request.body_mut()).await }
    }

    /// Replaces `body` with the whole of it. Returns the room that it takes.
    async fn read_body(&self, body: &mut Body) -> Reply<Option<OwnedSemaphorePermit>> {
        let limits = &self.app.limits;
        let limit = u64::from(limits.body_bytes);
        let too_large = || {
            let message = format!("the request is larger than the server's limit of {limit} bytes");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let room = match body.size_hint().exact().unwrap_or(limit) {
            size if size > limit => return Err(too_large()),
            ..=SMALL_BODY => None,
            size => Some(self.app.body_kibibytes.enter(size.div_ceil(1024) as u32).await?),
        };
        let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
        let mut pieces = std::mem::take(body).into_data_stream();
        let read = async {
            while let Some(piece) = pieces.next().await {
                bytes
                    .extend_from_slice(&piece.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?);
                if bytes.len() as u64 > limit {
                    return Err(too_large());
                }
            }
            Ok(())
        };
        tokio::time::timeout(Duration::from_secs(limits.body_seconds.into()), read).await.map_err(
            |_| {
                let message = format!("the request's body did not arrive in {} s", limits.body_seconds);
                Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
            },
        )??;
        *body = bytes.into();
        Ok(room)
    }
}
