//! A pod's log, and the tunnels of exec, attach and port-forward, each from the pod's own cluster.

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::StatusCode;
use hyper::upgrade::OnUpgrade;
use karmada_gateway_proto::v1::{OperationScope, StreamPodLogsRequest};
use karmada_gateway_proto::{Duration, Timestamp};

use super::objects;
use super::request::{Base, KubeRequest, Verb};
use crate::api::call::Call;
use crate::api::rest::reply;
use crate::base::error::{Error, Result};
use crate::fleet::{ApiPath, Handshake};
use crate::queries::pods::{PodName, Tunnel};

const TUNNEL_PARAMETERS: [&str; 7] = [
    "container",
    "command",
    "stdin",
    "stdout",
    "stderr",
    "tty",
    "ports",
];

async fn pod(call: &Call, asked: &KubeRequest) -> Result<PodName> {
    let Base::Members(members) = &asked.base else {
        return Err(Error::invalid(
            "pods run in the members, so ask at /kubernetes/members",
        ));
    };
    let address = asked.address(members)?;
    Ok(PodName {
        cluster: call
            .gateway
            .resources
            .cluster_of(call.caller(), &address)
            .await?,
        namespace: address.selectors.namespace,
        name: address.name,
    })
}

pub async fn logs(call: Call, asked: KubeRequest) -> Result<Response> {
    let PodName {
        cluster,
        namespace,
        name,
    } = pod(&call, &asked).await?;
    let since_time: Option<jiff::Timestamp> = asked.parsed("sinceTime")?;
    let request = StreamPodLogsRequest {
        name,
        namespace,
        operation_scope: OperationScope::Members.into(),
        cluster,
        container: asked.value("container").to_owned(),
        follow: asked.is_set("follow"),
        tail: asked.parsed("tailLines")?,
        since: asked
            .parsed("sinceSeconds")?
            .map(|seconds| Duration { seconds, nanos: 0 }),
        since_time: since_time.map(|time| Timestamp::from_unix_millis(time.as_millisecond())),
        previous: asked.is_set("previous"),
        timestamps: asked.is_set("timestamps"),
        limit_bytes: asked.parsed("limitBytes")?.unwrap_or_default(),
    };
    let log = call.gateway.resources.logs(&call.session, &request).await?;
    Ok(objects::followed(reply::text(Body::from_stream(log))))
}

pub async fn tunnel(call: Call, asked: KubeRequest, mut request: Request) -> Result<Response> {
    let client: Option<OnUpgrade> = request.extensions_mut().remove();
    let handshake = Handshake::new(request.method(), request.headers());
    let Some((client, handshake)) = client.zip(handshake) else {
        return Err(Error::invalid(
            "this takes a WebSocket or SPDY handshake, over HTTP/1.1",
        ));
    };
    let tunnel = Tunnel {
        pod: pod(&call, &asked).await?,
        subresource: match asked.verb {
            Verb::Exec => "exec",
            Verb::Attach => "attach",
            _ => "portforward",
        },
        query: asked.with_query(ApiPath::fixed(""), &TUNNEL_PARAMETERS),
        handshake,
    };
    let (headers, running) = call
        .gateway
        .resources
        .tunnel(&call.session, tunnel, client)
        .await?;
    call.gateway.tasks.spawn(running.count());
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}
