//! How Helix's clients spell paths, tokens, times and errors.

use axum::Json;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gyre_api::client::wire::JSON_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use super::links::{Origin, VERSION, blob_in};
use crate::error::{self, Refusal, Reply};
use crate::gate;

#[derive(Deserialize)]
struct TokenQuery {
    access_token: String,
}

/// Rewrites a request into the form that the routes and the gate know.
pub(super) async fn understand(
    State(has_tls): State<bool>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let path = plain_path(request.uri().path());
    let uri = format!("{path}?{}", request.uri().query().unwrap_or_default());
    let uri: Uri = uri.parse().map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
    let origin = origin(request.headers(), has_tls);
    let headers = request.headers_mut();
    if let Some(bearer) = token(headers, &uri).and_then(|token| format!("Bearer {token}").parse().ok()) {
        headers.insert(header::AUTHORIZATION, bearer);
    }
    if let Some(range) = headers.remove("x-ms-range") {
        headers.insert(header::RANGE, range);
    }
    // It has no body. Another site's page gains nothing by that, since the call needs a secret.
    if path.ends_with("/cancel") {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON_TYPE));
    }
    request.extensions_mut().insert(origin);
    *request.uri_mut() = uri;
    Ok(next.run(request).await)
}

fn plain_path(path: &str) -> String {
    if let Some((container, name)) = blob_in(path) {
        return format!("/helix/blobs/{container}/{name}");
    }
    let mut segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    if segments.starts_with(&["api", VERSION]) {
        segments.remove(1);
    }
    format!("/{}", segments.join("/"))
}

fn token(headers: &HeaderMap, uri: &Uri) -> Option<String> {
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let Query(TokenQuery { access_token }) = Query::try_from_uri(uri).ok()?;
        return Some(access_token).filter(|token| !token.is_empty());
    };
    let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("token").then(|| token.to_owned())
}

/// The address by which the caller came. It goes only into the answer to that caller.
fn origin(headers: &HeaderMap, has_tls: bool) -> Origin {
    let first = |name: &str| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
    let host = first("x-forwarded-host").or(first("host")).and_then(|host| host.parse().ok());
    Origin {
        is_secure: has_tls || first("x-forwarded-proto").is_some_and(|it| it.eq_ignore_ascii_case("https")),
        host: host.unwrap_or(Authority::from_static("localhost")),
    }
}

/// Gives errors the shape in which Helix's clients show them.
pub(super) async fn answer(request: Request, next: Next) -> Response {
    let mut response = error::as_json(next.run(request).await).await;
    gate::disarm(&mut response);
    if response.status().is_success() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let error: Value = serde_json::from_slice(&body).unwrap_or_default();
    head.headers.remove(header::CONTENT_LENGTH);
    if head.status == StatusCode::RANGE_NOT_SATISFIABLE {
        head.headers.insert(ERROR_CODE, HeaderValue::from_static("InvalidRange"));
    }
    (head, Json(json!({"Message": error["message"]}))).into_response()
}

/// The header by which Azure's clients tell errors apart.
pub(super) const ERROR_CODE: &str = "x-ms-error-code";

/// The clients' numbers and times cannot be null, so a field without a value is left out.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

pub(super) fn timestamp(at: i64) -> String {
    jiff::Timestamp::from_millisecond(at).unwrap_or_default().to_string()
}

/// As .NET's `TimeSpan`.
pub(super) fn time_span(seconds: f64) -> String {
    let span = gyre_api::seconds(seconds);
    let whole = span.as_secs();
    let days = if whole < 86_400 { String::new() } else { format!("{}.", whole / 86_400) };
    let (hours, minutes) = (whole / 3600 % 24, whole / 60 % 60);
    format!("{days}{hours:02}:{minutes:02}:{:02}.{:03}", whole % 60, span.subsec_millis())
}
