//! The cluster proxy. It logs in as the member's impersonator, so the member decides who may pass.

use std::{error::Error, io, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{copy, split};

use super::{BASE, Failure};
use crate::{
    object::{Object, stub},
    standin::{
        Plane,
        crds::{STORED_CLUSTER, STORED_CLUSTER_API},
    },
};

const ANSWER_LIMIT: Duration = Duration::from_secs(60);

pub(super) async fn forward(
    State(plane): State<Arc<Plane>>,
    mut request: Request,
) -> Result<Response, Failure> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let within_clusters = &head.uri.path()[BASE.len() + "/clusters/".len()..];
    let (name, path) = within_clusters.split_once("/proxy").unwrap_or_default();
    let query = head.uri.query().unwrap_or_default();
    if query
        .split('&')
        .any(|pair| pair.split('=').next() == Some("dryRun"))
    {
        return Err(Failure::new(
            StatusCode::BAD_REQUEST,
            "BadRequest",
            "dryRun is not supported",
        ));
    }
    let Some(cluster) = plane
        .client
        .fetch(&stub(STORED_CLUSTER_API, STORED_CLUSTER, "", name))
        .await?
    else {
        let message = format!("clusters.cluster.karmada.io {name:?} not found");
        return Err(Failure::new(StatusCode::NOT_FOUND, "NotFound", message));
    };
    let member = plane.member(&cluster).await?;
    let endpoint = cluster["spec"]["apiEndpoint"].text();
    let separator = if query.is_empty() { "" } else { "?" };
    let mut request = (member
        .proxy_client
        .request(head.method, format!("{endpoint}{path}{separator}{query}")))
    .headers(impersonating(&head.headers))
    .bearer_auth(&member.impersonator_token);
    if head.headers.contains_key(header::UPGRADE) {
        request = request.header(header::CONNECTION, "Upgrade");
    }
    if !hyper::body::Body::is_end_stream(&body) {
        request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    match tokio::time::timeout(ANSWER_LIMIT, request.send()).await {
        Ok(Ok(answer)) if answer.status() == StatusCode::SWITCHING_PROTOCOLS => {
            let head = (answer.status(), answer.headers().clone());
            tokio::spawn(tunnel(upgrade, answer));
            Ok(head.into_response())
        }
        Ok(Ok(answer)) => Ok(relayed(answer)),
        Ok(Err(error)) => Err(unreachable_member(endpoint, &error)),
        Err(_) => {
            let message = "Timeout: request did not complete within the allotted timeout";
            Err(Failure::new(
                StatusCode::GATEWAY_TIMEOUT,
                "Timeout",
                message,
            ))
        }
    }
}

/// The caller's headers, with the identity that the control plane established as impersonation.
fn impersonating(incoming: &HeaderMap) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in incoming {
        match name.as_str() {
            "x-remote-user" => headers.append("impersonate-user", value.clone()),
            "x-remote-group"
                if value == "system:authenticated" || value == "system:unauthenticated" =>
            {
                continue;
            }
            "x-remote-group" => headers.append("impersonate-group", value.clone()),
            "host" | "authorization" | "connection" | "transfer-encoding" => continue,
            other if other.starts_with("x-remote-") || other.starts_with("impersonate-") => {
                continue;
            }
            _ => headers.append(name, value.clone()),
        };
    }
    headers
}

/// Like Karmada's, it closes both directions as soon as one ends.
async fn tunnel(upgrade: OnUpgrade, answer: reqwest::Response) -> anyhow::Result<u64> {
    let (mut from_caller, mut to_caller) = split(TokioIo::new(upgrade.await?));
    let (mut from_member, mut to_member) = split(answer.upgrade().await?);
    Ok(tokio::select! {
        sent = copy(&mut from_caller, &mut to_member) => sent?,
        received = copy(&mut from_member, &mut to_caller) => received?,
    })
}

fn relayed(answer: reqwest::Response) -> Response {
    let mut response = http::Response::from(answer).map(Body::new);
    response.headers_mut().remove(header::CONNECTION);
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    response
}

/// Clients tell causes apart by Go's wording, so the common one is reproduced.
fn unreachable_member(endpoint: &str, error: &reqwest::Error) -> Failure {
    let causes = std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
    let root = causes.last().unwrap_or(error);
    let cause = match root.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => {
            format!(
                "dial tcp {}: connect: connection refused",
                endpoint.trim_start_matches("https://")
            )
        }
        _ => root.to_string(),
    };
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "", cause)
}
