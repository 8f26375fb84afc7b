//! An error in the form of the transport that a request came by, for the code that serves both.

use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::grpc;
use crate::base::error::Error;

pub fn refuse(request_headers: &HeaderMap, error: Error) -> Response {
    let content_type = request_headers.get(CONTENT_TYPE);
    if content_type.is_some_and(|label| label.as_bytes().starts_with(b"application/grpc")) {
        grpc::refusal(error)
    } else {
        error.into_response()
    }
}
