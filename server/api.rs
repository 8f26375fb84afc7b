//! REST and gRPC on one port. These adapters decode, call the gateway and encode; they decide nothing.

mod authenticate;
mod console;
mod descriptors;
mod edge;
pub mod gateway;
mod grpc;
mod intake;
mod openapi;
mod operations;
mod public;
mod rest;
mod services;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, LengthLimitError, Limited};

pub use self::edge::Options;
use self::gateway::Gateway;
use self::intake::Intake;
pub use self::intake::Peer;
pub use self::openapi::openapi;
use self::operations::Operations;
pub use self::rest::text::diagnosis as diagnosis_as_text;
use crate::base::error::{Error, Reason, Result};

/// The same on both transports.
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// Whatever `public` does not list is behind the token check, unknown paths included.
pub async fn router(gateway: Arc<Gateway>, options: &Options) -> anyhow::Result<Router> {
    let intake = Intake {
        gateway: gateway.clone(),
        operations: Operations::load()?,
        client_timeout: options.client_timeout,
    };
    let protected = rest::router(gateway.clone())?
        .merge(grpc::router(&gateway)?)
        .fallback(no_such_route)
        .method_not_allowed_fallback(method_not_allowed)
        .layer(from_fn_with_state(Arc::new(intake), intake::receive));
    let public = public::router(gateway, &options.path_prefix)
        .await?
        .merge(console::router(&options.sign_ins)?);
    Ok(edge::around(public.fallback_service(protected), options))
}

async fn no_such_route(request: Request) -> Response {
    let detail = format!(
        "there is no route {}; /docs lists them",
        request.uri().path()
    );
    refuse(request.headers(), Reason::NoSuchRoute.because(detail))
}

async fn method_not_allowed(request: Request) -> Response {
    let detail = format!(
        "{} does not take {}",
        request.uri().path(),
        request.method()
    );
    refuse(request.headers(), Reason::MethodNotAllowed.because(detail))
}

/// An error in the form of the transport that the request came by.
fn refuse(request_headers: &HeaderMap, error: Error) -> Response {
    let content_type = request_headers.get(CONTENT_TYPE);
    if content_type
        .is_some_and(|content_type| content_type.as_bytes().starts_with(b"application/grpc"))
    {
        return tonic::Status::from(error).into_http();
    }
    error.into_response()
}

async fn read_body(body: Body) -> Result<Bytes> {
    let collected = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
    collected
        .map(|body| body.to_bytes())
        .map_err(|error| match error.is::<LengthLimitError>() {
            true => Reason::TooLarge.because(format!(
                "a request may have {} MiB at most",
                MAX_REQUEST_BYTES >> 20
            )),
            false => Error::invalid(format!("cannot read the request: {error}")),
        })
}
