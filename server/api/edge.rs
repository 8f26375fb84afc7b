//! What browsers and proxies need: CORS, gRPC-Web and a path prefix.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Uri};
use tonic_web::GrpcWebLayer;
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use super::intake::REQUEST_ID;
use crate::auth::SignIn;

pub struct Options {
    /// Empty, or like `/gateway`.
    pub path_prefix: String,
    pub cors_origins: Vec<HeaderValue>,
    /// How long a request may take to arrive.
    pub client_timeout: Duration,
    pub sign_ins: Vec<SignIn>,
}

pub fn around(router: Router, options: &Options) -> Router {
    let mut outer = Router::new().fallback_service(tower::service_fn(move |request| {
        translate_grpc_web(router.clone(), request)
    }));
    if !options.path_prefix.is_empty() {
        outer = outer.layer(from_fn_with_state(
            Arc::from(options.path_prefix.as_str()),
            under_prefix,
        ));
    }
    if !options.cors_origins.is_empty() {
        outer = outer.layer(cors(options.cors_origins.clone()));
    }
    outer
}

/// tonic's layer refuses any HTTP/1.1 request that is not gRPC-Web, so it gets only those that are.
async fn translate_grpc_web(router: Router, request: Request) -> Result<Response, Infallible> {
    let label = request.headers().get(CONTENT_TYPE);
    if label.is_some_and(|label| label.as_bytes().starts_with(b"application/grpc-web")) {
        Ok(GrpcWebLayer::new()
            .layer(router)
            .oneshot(request)
            .await?
            .into_response())
    } else {
        router.oneshot(request).await
    }
}

/// A path is served with or without the prefix: proxies differ on removing it, and gRPC clients cannot send it.
async fn under_prefix(
    State(prefix): State<Arc<str>>,
    mut request: Request,
    next: Next,
) -> Response {
    if request.uri().path() == &*prefix {
        return Redirect::temporary(&format!("{prefix}/")).into_response();
    }
    if let Some(inner) = without(&prefix, request.uri()) {
        *request.uri_mut() = inner;
    }
    let mut response = next.run(request).await;
    if let Some(location) = response.headers_mut().get_mut(LOCATION)
        && location.as_bytes().starts_with(b"/")
        && let Ok(prefixed) =
            HeaderValue::from_bytes(&[prefix.as_bytes(), location.as_bytes()].concat())
    {
        *location = prefixed;
    }
    response
}

fn without(prefix: &str, uri: &Uri) -> Option<Uri> {
    let rest = uri
        .path_and_query()?
        .as_str()
        .strip_prefix(prefix)
        .filter(|rest| rest.starts_with('/'))?;
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = Some(rest.parse().ok()?);
    Uri::from_parts(parts).ok()
}

/// No credentials are allowed, as the gateway takes no cookie: a page must hold a token itself.
fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    let of_grpc =
        ["grpc-status", "grpc-message", "grpc-status-details-bin"].map(HeaderName::from_static);
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([[LOCATION, RETRY_AFTER, REQUEST_ID], of_grpc].concat())
        .max_age(Duration::from_secs(600))
}
