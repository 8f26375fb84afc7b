//! The gRPC transport.
//!
//! An `Rpc` serves one method with a handler. Its requests pass `strict` first, and its errors become a `status`.

mod codec;
pub mod keystrokes;
mod status;
mod strict;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use karmada_gateway_proto::FILE_DESCRIPTOR_SET;
use tonic::codec::CompressionEncoding::{Gzip, Zstd};
use tonic::server::{Grpc, NamedService};
use tonic::{Status, Streaming};
use tower::service_fn;

use self::codec::Protobuf;
use super::call::{Answer, Call, Handler, Message};
use super::descriptors::{Descriptors, grpc_path};
use super::gateway::Gateway;
use crate::auth::watchdog::Feed;
use crate::base::error::{Error, Result};

/// Its last argument says whether answers may be compressed.
type Serve = dyn Fn(Call, Request, bool) -> BoxFuture<'static, Response> + Send + Sync;

pub struct Rpc {
    pub name: &'static str,
    pub is_compressed: bool,
    /// The names of the handler's request and answer, which must be those of the .proto files.
    messages: [String; 2],
    serve: Box<Serve>,
}

/// Serves a request with one of `Grpc`'s methods. Their bounds differ, so a function could not take them.
macro_rules! rpc {
    ($name:ident, $handler:ident, $method:ident, $finish:expr) => {
        Self {
            name: $name,
            is_compressed: false,
            messages: [In::name().into_owned(), Out::name().into_owned()],
            serve: Box::new(move |call, request, is_compressed| {
                let mut call = Some(call);
                let service = service_fn(move |request: tonic::Request<_>| {
                    let answer = call.take().map(|call| $handler(call, request.into_inner()));
                    async move {
                        let answer =
                            answer.ok_or_else(|| Status::internal("a call was served twice"))?;
                        Ok::<_, Status>(tonic::Response::new($finish(answer.await?)))
                    }
                });
                let mut grpc = Grpc::new(Protobuf::<In, Out>::default());
                if is_compressed {
                    grpc = grpc.send_compressed(Zstd).send_compressed(Gzip);
                }
                async move { grpc.$method(service, request).await.into_response() }.boxed()
            }),
        }
    };
}

impl Rpc {
    pub fn unary<In: Message, Out: Message, A: Answer<Out>>(
        name: &'static str,
        handler: impl Handler<In, A>,
    ) -> Self {
        rpc!(name, handler, unary, std::convert::identity)
    }

    pub fn stream<In: Message, Out: Message, A: Answer<Feed<Out>>>(
        name: &'static str,
        handler: impl Handler<In, A>,
    ) -> Self {
        rpc!(name, handler, server_streaming, with_statuses)
    }

    pub fn duplex<In: Message, Out: Message, A: Answer<Feed<Out>>>(
        name: &'static str,
        handler: impl Handler<Streaming<In>, A>,
    ) -> Self {
        rpc!(name, handler, streaming, with_statuses)
    }
}

fn with_statuses<T: 'static>(feed: Feed<T>) -> BoxStream<'static, Result<T, Status>> {
    feed.err_into().boxed()
}

pub fn router(gateway: &Arc<Gateway>, rpcs: Vec<Rpc>) -> anyhow::Result<Router> {
    let descriptors = Descriptors::load()?;
    let mut router = Router::new();
    for rpc in rpcs {
        let method = descriptors.rpc(rpc.name)?;
        let declared = [method.input(), method.output()].map(|message| message.name().to_owned());
        ensure!(
            rpc.messages == declared,
            "{} is bound to a handler of {:?}",
            rpc.name,
            rpc.messages
        );
        let path = grpc_path(&method);
        let rpc = Arc::new(rpc);
        let gateway = gateway.clone();
        let serve = move |mut request: Request| async move {
            let serving = async {
                let call = Call::new(gateway, &mut request)?;
                let (request, _lease) = strict::checked(&method, request).await?;
                Ok((rpc.serve)(call, request, rpc.is_compressed).await)
            };
            serving.await.unwrap_or_else(refusal)
        };
        router = router.route(&path, axum::routing::any(serve));
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(router
        .merge(mount(reflection().build_v1()?))
        .merge(mount(reflection().build_v1alpha()?)))
}

pub fn refusal(error: Error) -> Response {
    Status::from(error).into_http()
}

pub fn mount<S>(service: S) -> Router
where
    S: tower::Service<Request, Error = Infallible> + NamedService + Clone + Send + Sync + 'static,
    S::Response: IntoResponse,
    S::Future: Send,
{
    Router::new().route_service(&format!("/{}/{{rpc}}", S::NAME), service)
}
