//! Errors as HTTP answers.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use gyre_api::{Error, ErrorKind};

pub(crate) type Reply<T> = Result<T, Refusal>;

pub(crate) struct Refusal {
    status: StatusCode,
    error: Error,
}

impl Refusal {
    /// For the statuses that say more than an error's kind does.
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        let kind = match status.as_u16() {
            404 => ErrorKind::NotFound,
            408 | 429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Invalid,
        };
        Self { status, error: kind.because(message) }
    }
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match error.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound | ErrorKind::UnknownQueue => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::error!(error = self.error.message, "a call failed");
        }
        let advice = match self.error.kind {
            ErrorKind::Unauthenticated => {
                Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
            }
            ErrorKind::Unavailable => Some([(header::RETRY_AFTER, HeaderValue::from_static("1"))]),
            _ => None,
        };
        (self.status, advice, Json(self.error)).into_response()
    }
}

/// axum refuses a request that does not parse, or fits no route, in plain text.
pub(crate) async fn as_json(response: Response) -> Response {
    let status = response.status();
    let content_type = response.headers().get(header::CONTENT_TYPE);
    if !status.is_client_error() || content_type.is_some_and(|it| it == gyre_api::client::wire::JSON_TYPE) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let status = if status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::BAD_REQUEST } else { status };
    Refusal::new(status, String::from_utf8_lossy(&text)).into_response()
}
