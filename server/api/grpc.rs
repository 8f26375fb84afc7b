//! The gRPC transport.

mod status;
mod strict;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use karmada_gateway_proto::FILE_DESCRIPTOR_SET;
use tonic::server::NamedService;
use tonic::{Request, Response, Status};

use super::authenticate::session;
use super::descriptors::Descriptors;
use super::gateway::Gateway;
use super::services;
use crate::auth::Caller;

pub type Answer<T> = Result<Response<T>, Status>;

pub fn router(gateway: &Arc<Gateway>) -> anyhow::Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let services = services::ALL
        .iter()
        .map(|service| (service.grpc)(gateway.clone()));
    Ok(services
        .fold(Router::new(), Router::merge)
        .route_layer(from_fn_with_state(
            Descriptors::load()?,
            strict::refuse_unknown_fields,
        ))
        .merge(mount(reflection().build_v1()?))
        .merge(mount(reflection().build_v1alpha()?)))
}

pub fn mount<S>(service: S) -> Router
where
    S: tower::Service<axum::extract::Request, Error = Infallible>
        + NamedService
        + Clone
        + Send
        + Sync
        + 'static,
    S::Response: IntoResponse,
    S::Future: Send,
{
    Router::new().route_service(&format!("/{}/{{rpc}}", S::NAME), service)
}

/// Mounts a service whose answers may be large, and are compressed for a client that accepts that.
macro_rules! mount_compressed {
    ($server:expr) => {{
        use tonic::codec::CompressionEncoding::{Gzip, Zstd};
        $crate::api::grpc::mount($server.send_compressed(Zstd).send_compressed(Gzip))
    }};
}
pub(super) use mount_compressed;

/// Splits a request into its caller and its message.
pub fn open<T>(mut request: Request<T>) -> Result<(Caller, T), Status> {
    Ok((
        session(request.extensions_mut())?.caller,
        request.into_inner(),
    ))
}
