//! Errors, as `application/problem+json` (RFC 9457).

use std::fmt::Display;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

/// A request that was not served, and why.
#[derive(Debug)]
pub(super) struct Problem {
    status: StatusCode,
    detail: String,
    entry: Option<RefusedEntry>,
}

/// Where a refused entry stands in its account.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct RefusedEntry {
    pub(super) position: u64,
    pub(super) balance: i64,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Display) -> Self {
        Self { status, detail: detail.to_string(), entry: None }
    }

    pub(super) fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("{what} is over {limit} bytes"))
    }

    pub(super) fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(super) fn refused(entry: RefusedEntry, detail: impl Display) -> Self {
        Self { entry: Some(entry), ..Self::new(StatusCode::CONFLICT, detail) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        #[derive(Serialize)]
        struct Body {
            title: Option<&'static str>,
            status: u16,
            detail: String,
            #[serde(flatten)]
            entry: Option<RefusedEntry>,
        }

        let Self { status, detail, entry } = self;
        let body =
            Body { title: status.canonical_reason(), status: status.as_u16(), detail, entry };
        let mut response = super::json(status, &body);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
