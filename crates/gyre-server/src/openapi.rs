//! The parts of the OpenAPI document that no single handler gives.

use gyre_api::client::wire::JSON_TYPE;
use gyre_api::token::Role;
use serde_json::json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Paths, Ref, ResponseBuilder};

const SCHEME: &str = "token";

/// Content that is not text.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(crate) struct Binary(());

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Gyre", description = "Send jobs to a test farm, follow them, and run their items."),
    components(schemas(gyre_api::Error))
)]
struct Frame;

pub(crate) fn frame() -> OpenApi {
    let mut document = <Frame as utoipa::OpenApi>::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    document
}

/// Adds who may make these calls, and how they fail.
pub(crate) fn describe_access(paths: &mut Paths, roles: &[Option<Role>]) {
    let names = roles.iter().flatten().filter_map(|role| json!(role).as_str().map(str::to_owned));
    let mut security: Vec<_> = names.map(|role| SecurityRequirement::new(SCHEME, [role])).collect();
    security.extend(roles.contains(&None).then(SecurityRequirement::default));
    let failure = ResponseBuilder::new()
        .description("What went wrong")
        .content(JSON_TYPE, Content::new(Some(Ref::from_schema_name("Error"))))
        .build();
    for path in paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.delete].into_iter().flatten() {
            operation.security = Some(security.clone());
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
    }
}
