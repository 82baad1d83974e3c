//! Tokens. An admin who is limited to queues deals only in tokens within that limit.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use gyre_api::FarmApi;
use gyre_api::token::{Grant, NewToken, TokenInfo};
use gyre_farm::Farm;

use super::{Shared, Who};
use crate::error::Reply;

/// List tokens, without their secrets
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = OK, body = Vec<TokenInfo>)))]
pub(super) async fn list_tokens(State(app): Shared, Extension(caller): Who) -> Reply<Json<Vec<TokenInfo>>> {
    let tokens = app.call(Farm::tokens).await?;
    Ok(Json(tokens.into_iter().filter(|token| caller.covers(&token.grant)).collect()))
}

/// Create a token
#[utoipa::path(post, path = "/api/v1/tokens", request_body = Grant, responses((status = OK, body = NewToken)))]
pub(super) async fn create_tokens(
    State(app): Shared,
    Extension(caller): Who,
    Json(grant): Json<Grant>,
) -> Reply<Json<NewToken>> {
    if !caller.covers(&grant) {
        return Err(caller.refuse("create a token for more queues than its own").into());
    }
    let token = app.call(|farm| farm.create_token(&grant)).await?;
    tracing::info!(name = grant.name, role = ?grant.role, queues = ?grant.queues, by = caller.name(), "new token");
    Ok(Json(token))
}

/// Revoke a token
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", params(("name" = String, Path)),
    responses((status = NO_CONTENT)))]
pub(super) async fn revoke_tokens(
    State(app): Shared,
    Extension(caller): Who,
    Path(name): Path<String>,
) -> Reply<StatusCode> {
    let revoke = |farm: &Farm| {
        if farm.tokens()?.iter().any(|token| token.grant.name == name && !caller.covers(&token.grant)) {
            return Err(caller.refuse("revoke a token for more queues than its own"));
        }
        farm.revoke_token(&name)
    };
    app.call(revoke).await.map(|()| StatusCode::NO_CONTENT)
}
