//! Serves Clusters by relaying to the kind that stores them, and renaming it in both directions.

use std::sync::Arc;

use axum::{
    Json,
    body::{Body, Bytes},
    extract::State,
    response::{IntoResponse, Response},
};
use futures::stream;
use http::{
    HeaderMap, Method, Uri,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::{Value, json};

use super::Failure;
use crate::{
    mirror::lines,
    object::Object,
    standin::{
        Plane,
        crds::{STORED_CLUSTER, STORED_CLUSTER_API, STORED_CLUSTER_GROUP, STORED_CLUSTERS},
    },
};

const GROUP: &str = "cluster.karmada.io";

pub(super) async fn discovery() -> Json<Value> {
    let resource = |name, singular, kind, verbs: &[&str]| {
        json!({
            "name": name, "singularName": singular, "namespaced": false, "kind": kind, "verbs": verbs,
        })
    };
    let all = [
        "create",
        "delete",
        "deletecollection",
        "get",
        "list",
        "patch",
        "update",
        "watch",
    ];
    let proxied = ["create", "delete", "get", "patch", "update"];
    Json(json!({
        "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{GROUP}/v1alpha1"),
        "resources": [
            resource("clusters", "cluster", "Cluster", &all),
            resource("clusters/proxy", "", "ClusterProxyOptions", &proxied),
            resource("clusters/status", "", "Cluster", &["get", "patch", "update"]),
        ],
    }))
}

/// The control plane has authorized the caller already, so the relayed request is the admin's.
pub(super) async fn relay(
    State(plane): State<Arc<Plane>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    let public = format!("{GROUP}/v1alpha1/clusters");
    let path = target.replacen(
        &public,
        &format!("{STORED_CLUSTER_API}/{STORED_CLUSTERS}"),
        1,
    );
    let mut request = plane
        .client
        .request(method, &path)
        .header(ACCEPT, json_only(&headers))
        .body(as_stored(body));
    if let Some(content_type) = headers.get(CONTENT_TYPE) {
        request = request.header(CONTENT_TYPE, content_type);
    }
    let response = request.send().await?;
    let status = response.status();
    let renamed = stream::try_unfold(lines(response), async |mut lines| {
        let line = lines.next_line().await?;
        std::io::Result::Ok(line.map(|line| (as_public(&line) + "\n", lines)))
    });
    Ok((
        status,
        [(CONTENT_TYPE, "application/json")],
        Body::from_stream(renamed),
    )
        .into_response())
}

/// Renaming text would corrupt a protobuf answer.
fn json_only(headers: &HeaderMap) -> String {
    let accepted = headers
        .get(ACCEPT)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let json = accepted
        .split(',')
        .map(str::trim)
        .filter(|format| format.starts_with("application/json"));
    json.chain(["application/json"])
        .collect::<Vec<_>>()
        .join(",")
}

fn as_stored(body: Bytes) -> Bytes {
    match serde_json::from_slice::<Value>(&body) {
        Ok(mut object) if object.kind() == "Cluster" => {
            object["apiVersion"] = STORED_CLUSTER_API.into();
            object["kind"] = STORED_CLUSTER.into();
            object.to_string().into()
        }
        _ => body,
    }
}

fn as_public(text: &str) -> String {
    text.replace(STORED_CLUSTER_GROUP, GROUP)
        .replace(STORED_CLUSTERS, "clusters")
        .replace(STORED_CLUSTER, "Cluster")
}
