//! Helix's API, version 2019-06-17, over the same farm and behind the same gate. `docs/helix-api.md` is its manual.

mod blobs;
mod dialect;
mod files;
mod fleet;
mod items;
mod job_list;
mod jobs;
mod links;
mod send;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{MethodRouter, any, get, post};
use gyre_api::token::Role;

use crate::app::App;
use crate::error::Refusal;
use crate::gate::{self, Gate};
use crate::routes::{ADMIN, ANONYMOUS, READ, SUBMIT};

type Roles = &'static [Option<Role>];

const SENDERS: Roles = &[ADMIN, SUBMIT, ANONYMOUS];
const READERS: Roles = &[ADMIN, SUBMIT, READ, ANONYMOUS];
const KNOWN_READERS: Roles = &[ADMIN, SUBMIT, READ];

/// What no stock client calls, and Gyre does not have.
const UNIMPLEMENTED: [&str; 6] = [
    "/api/aggregate/{*rest}",
    "/api/analysis/{*rest}",
    "/api/info/1esimages",
    "/api/logs/{*rest}",
    "/api/scalesets/{*rest}",
    "/api/storage/renew",
];

fn table() -> Vec<(&'static str, MethodRouter<Arc<App>>, &'static str, Roles)> {
    vec![
        ("/api/info/queues", get(fleet::queues), "list_queues", READERS),
        ("/api/info/queues/{queue}", get(fleet::queue), "list_queues", READERS),
        ("/api/machines/{queue}/{machine}/state", get(fleet::machine), "list_agents", KNOWN_READERS),
        ("/api/storage", post(send::create_container), "upload_payloads", SENDERS),
        ("/api/jobs", post(send::create_job), "send_jobs", SENDERS),
        ("/api/jobs/{job}/cancel", post(send::cancel), "cancel_jobs", SENDERS),
        ("/api/jobs", get(jobs::list), "list_jobs", READERS),
        ("/api/jobs/{job}", get(jobs::summary), "read_jobs", READERS),
        ("/api/jobs/{job}/details", get(jobs::details), "read_jobs", READERS),
        ("/api/jobs/{job}/results", get(jobs::results), "read_jobs", READERS),
        ("/api/jobs/{job}/wait", get(jobs::wait), "read_jobs", READERS),
        ("/api/jobs/{job}/pf", get(items::pass_fail), "list_items", READERS),
        ("/api/jobs/{job}/workitems", get(items::list), "list_items", READERS),
        ("/api/jobs/{job}/workitems/{name}", get(items::details), "read_items", READERS),
        ("/api/jobs/{job}/workitems/{name}/console", get(files::console), "read_consoles", READERS),
        ("/api/jobs/{job}/workitems/{name}/files", get(files::list), "list_files", READERS),
        ("/api/jobs/{job}/workitems/{name}/files/{*path}", get(files::file), "read_files", READERS),
    ]
}

/// Answers every request that is not for one of Gyre's own routes.
pub(crate) fn router(app: &Arc<App>, has_tls: bool) -> Router {
    // These three take a signature in place of a token.
    let mut router = Router::new()
        .route("/helix/blobs/{container}/{*name}", get(blobs::get).put(blobs::put))
        .route("/helix/consoles/{until}/{signature}/{job}/{index}", get(files::linked))
        .route("/helix/files/{until}/{signature}/{job}/{index}/{*path}", get(files::linked));
    for (path, handler, operation, roles) in table() {
        let gate = Arc::new(Gate { app: app.clone(), operation, roles, takes_pack: false });
        router = router.route(path, handler.route_layer(from_fn_with_state(gate, gate::pass)));
    }
    for path in UNIMPLEMENTED {
        let refuse =
            async || Refusal::new(StatusCode::NOT_IMPLEMENTED, "Gyre does not have this call of Helix's");
        router = router.route(path, any(refuse));
    }
    let router = router
        .route_layer(from_fn(dialect::answer))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "the server has no such call"))
        .with_state(app.clone());
    // A router of its own, since a path can only be changed before it is routed.
    Router::new().fallback_service(router).layer(from_fn_with_state(has_tls, dialect::understand))
}
