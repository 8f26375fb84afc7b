//! REST, gRPC and Kubernetes' own API on one port. These adapters decode, call the gateway and encode; they decide nothing.
//!
//! `services` is the table of all RPCs. Each row is a `binding`, which gives `rest` a route and `grpc` a method over
//! the same handler. A request passes the `edge`, and unless it is `public` or for the `console`, the `intake`, which
//! checks its token and limits, reads its `body` and keeps its `call_record`. `kubernetes` has no rows, as it serves every type.

mod authenticate;
mod binding;
mod body;
mod call;
mod call_record;
mod console;
mod descriptors;
mod edge;
mod format;
pub mod gateway;
mod grpc;
mod intake;
mod kubernetes;
mod openapi;
mod operations;
mod public;
mod refusal;
mod rest;
mod services;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::Response;

use self::body::Bodies;
pub use self::edge::Options;
use self::gateway::Gateway;
use self::intake::Intake;
pub use self::intake::Peer;
pub use self::openapi::openapi;
use self::refusal::refuse;
pub use self::rest::text::diagnosis as diagnosis_as_text;
use crate::base::error::Reason;

/// Whatever `public` does not list is behind the token check, unknown paths included.
pub async fn router(gateway: Arc<Gateway>, options: &Options) -> anyhow::Result<Router> {
    let bindings = services::all();
    let intake = Intake {
        gateway: gateway.clone(),
        operations: binding::operations(&bindings)?,
        bodies: Bodies::new(options.client_timeout),
    };
    let (rpcs, routes): (Vec<_>, Vec<_>) = bindings
        .into_iter()
        .map(|binding| (binding.rpc, binding.route))
        .unzip();
    let protected = rest::router(gateway.clone(), routes.into_iter().flatten().collect())?
        .merge(grpc::router(&gateway, rpcs)?)
        .merge(kubernetes::router(gateway.clone()))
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
