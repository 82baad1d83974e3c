//! Every route, and who may call it.

mod content;
pub(crate) mod files;
pub(crate) mod fleet;
mod history;
pub(crate) mod jobs;
mod server;
mod tokens;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use gyre_api::token::Role;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use crate::app::App;
use crate::caller::Caller;
use crate::error::Refusal;
use crate::gate::{self, Gate};
use crate::{helix, openapi};

pub(crate) type Shared = State<Arc<App>>;
pub(crate) type Who = Extension<Arc<Caller>>;
type Route = (&'static str, UtoipaMethodRouter<Arc<App>>, &'static [Option<Role>]);

pub(crate) const ADMIN: Option<Role> = Some(Role::Admin);
pub(crate) const SUBMIT: Option<Role> = Some(Role::Submit);
pub(crate) const READ: Option<Role> = Some(Role::Read);
const AGENT: Option<Role> = Some(Role::Agent);
/// No token. Such a caller reaches only the open queues, and nothing at all if there are none.
pub(crate) const ANONYMOUS: Option<Role> = None;

macro_rules! table {
    ($($module:ident::$handler:ident: $($role:ident)+;)+) => {
        vec![$((stringify!($handler), routes!($module::$handler), &[$($role),+])),+]
    };
}

/// The gate checks the role, and that a `{job}` in the path is within the caller's queues. A handler checks the
/// queues that a body names, and filters what it lists.
fn table() -> Vec<Route> {
    table! {
        jobs::send_jobs:            ADMIN SUBMIT            ANONYMOUS;
        jobs::cancel_jobs:          ADMIN SUBMIT            ANONYMOUS;
        jobs::retry_jobs:           ADMIN SUBMIT;
        jobs::list_jobs:            ADMIN SUBMIT READ       ANONYMOUS;
        jobs::read_jobs:            ADMIN SUBMIT READ       ANONYMOUS;
        jobs::explain_waits:        ADMIN SUBMIT READ       ANONYMOUS;
        jobs::list_items:           ADMIN SUBMIT READ       ANONYMOUS;
        jobs::read_items:           ADMIN SUBMIT READ       ANONYMOUS;
        jobs::list_tests:           ADMIN SUBMIT READ       ANONYMOUS;
        jobs::follow_logs:          ADMIN SUBMIT READ       ANONYMOUS;
        jobs::read_recipes:         ADMIN SUBMIT READ       ANONYMOUS;
        files::list_files:          ADMIN SUBMIT READ       ANONYMOUS;
        files::read_files:          ADMIN SUBMIT READ       ANONYMOUS;
        files::read_consoles:       ADMIN SUBMIT READ       ANONYMOUS;
        content::find_missing:      ADMIN SUBMIT      AGENT ANONYMOUS;
        content::resume_uploads:    ADMIN SUBMIT      AGENT ANONYMOUS;
        content::upload_packs:      ADMIN SUBMIT      AGENT ANONYMOUS;
        content::download_packs:    ADMIN SUBMIT READ AGENT ANONYMOUS;
        history::read_history:      ADMIN SUBMIT READ;
        history::list_flaky_tests:  ADMIN SUBMIT READ;
        history::list_item_metrics: ADMIN SUBMIT READ;
        fleet::take_work:           ADMIN             AGENT;
        fleet::list_queues:         ADMIN SUBMIT READ       ANONYMOUS;
        fleet::change_queues:       ADMIN;
        fleet::remove_queues:       ADMIN;
        fleet::list_agents:         ADMIN SUBMIT READ;
        fleet::manage_agents:       ADMIN;
        tokens::list_tokens:        ADMIN;
        tokens::create_tokens:      ADMIN;
        tokens::revoke_tokens:      ADMIN;
        server::collect_garbage:    ADMIN;
        server::scrape_metrics:     ADMIN SUBMIT READ;
        server::read_openapi:       ADMIN SUBMIT READ;
    }
}

pub(crate) fn router(app: &Arc<App>, has_tls: bool) -> Router {
    let mut router = OpenApiRouter::with_openapi(openapi::frame()).routes(routes!(server::check_health));
    for (operation, (schemas, mut paths, handler), roles) in table() {
        openapi::describe_access(&mut paths, roles);
        let gate =
            Arc::new(Gate { app: app.clone(), operation, roles, takes_pack: operation == "upload_packs" });
        router = router.routes((schemas, paths, handler.route_layer(from_fn_with_state(gate, gate::pass))));
    }
    let (router, document): (_, OpenApi) = router.split_for_parts();
    router
        .fallback_service(helix::router(app, has_tls))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this call takes another method")
        })
        // The gate has its own.
        .layer(DefaultBodyLimit::disable())
        .layer(Extension(Arc::new(document)))
        .with_state(app.clone())
}
