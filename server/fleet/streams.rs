//! Answers that take as long as they take. The deadline covers only their start.
//!
//! A log or a watch is a plain body. A terminal is a WebSocket, whose messages `channels` reads.

mod channels;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::ACCEPT;
use http::request::Builder;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;

pub use self::channels::{Channels, Input};
use super::{Api, ApiPath, failure, media};
use crate::base::error::{Error, Reason, Result, one_line};

impl Api {
    /// A pod's log as it arrives. Dropping the stream closes the connection.
    pub async fn stream(&self, path: &ApiPath) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.stream_as(path, media::ANY).await.map_err(of_a_pod)
    }

    pub(super) async fn stream_as(
        &self,
        path: &ApiPath,
        accept: &'static str,
    ) -> Result<BoxStream<'static, Result<Bytes>>> {
        let attempt =
            |request: Builder| self.open(request.header(ACCEPT, accept).body(Body::empty()));
        Ok(self.chunks(self.send(Method::GET, path, attempt).await?.into_body()))
    }

    pub(super) fn chunks(&self, body: Body) -> BoxStream<'static, Result<Bytes>> {
        let cluster = self.cluster().to_owned();
        let chunks = body.into_data_stream();
        chunks
            .map_err(move |error| lost(&error).in_cluster(&cluster))
            .boxed()
    }

    /// Opens a pod's `exec` or `attach`.
    pub async fn connect(&self, path: &ApiPath) -> Result<Channels> {
        let attempt = async |request: Builder| {
            let request = request.body(Vec::new()).map_err(Error::internal)?;
            match self.client().connect(request).await {
                Ok(connection) => Ok(Channels::new(connection, self.cluster())),
                Err(kube::Error::Api(status)) => {
                    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY);
                    let body = serde_json::to_vec(&status).map_err(Error::internal)?;
                    Err(of_a_pod(self.refusal(code, &body)))
                }
                Err(kube::Error::UpgradeConnection(error)) => Err(not_upgraded(&error)),
                Err(error) => Err(self.unreachable(error)),
            }
        };
        self.send(Method::GET, path, &attempt).await
    }

    pub(super) fn refusal(&self, code: StatusCode, body: &[u8]) -> Error {
        failure::from_status(code, body, self.is_proxied())
    }
}

/// Every cluster has pods. It is a kubelet whose 404 names no object.
pub(super) fn of_a_pod(mut error: Error) -> Error {
    if error.reason == Reason::TypeNotServed {
        error.reason = Reason::NotFound;
    }
    error
}

pub(super) fn not_upgraded(cause: &dyn std::fmt::Display) -> Error {
    Reason::Upstream.because(format!(
        "something on the way to the API server does not pass WebSockets on: {cause}"
    ))
}

fn lost(cause: &(dyn std::error::Error + 'static)) -> Error {
    Reason::Unreachable.because(format!("the connection was lost: {}", one_line(cause)))
}
