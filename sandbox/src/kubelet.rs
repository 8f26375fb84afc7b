//! The node's endpoint for logs, exec, attach and port-forward. Only an API server may call it.
//!
//! Logs come from the pod's annotations, and commands are imitated: nothing runs on the host.

mod logs;
mod port_forward;
mod shell;
mod terminal;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use axum::{
    Router,
    extract::{FromRequestParts, Path, Query},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use http::{StatusCode, request::Parts};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    Cluster,
    controller::Task,
    mirror::{Changes, Mirror},
    object::Object,
    pki::Pki,
    standin::{front_proxy_only, serve},
};

struct Kubelet {
    member: Cluster,
    pods: Arc<Mirror>,
    changes: Changes,
    /// The pod's UID and the kind of each open stream.
    streams: Mutex<BTreeMap<Uuid, (String, &'static str)>>,
}

/// Returns the port that it listens on.
pub(crate) async fn start(
    member: &Cluster,
    pods: &Arc<Mirror>,
    changes: &Changes,
    pki: &Pki,
) -> Result<(u16, Task)> {
    let kubelet = Kubelet {
        member: member.clone(),
        pods: pods.clone(),
        changes: changes.clone(),
        streams: Mutex::default(),
    };
    let router = Router::new()
        .route(
            "/containerLogs/{namespace}/{pod}/{container}",
            get(logs::serve),
        )
        .route("/exec/{namespace}/{pod}/{container}", get(terminal::exec))
        .route(
            "/attach/{namespace}/{pod}/{container}",
            get(terminal::attach),
        )
        .route("/portForward/{namespace}/{pod}", any(port_forward::serve))
        .with_state(Arc::new(kubelet));
    serve(router, pki, front_proxy_only(pki)?).await
}

/// A request for one container. It counts as an open stream until it is dropped.
struct Call {
    kubelet: Arc<Kubelet>,
    id: Uuid,
    pod: Value,
    container: String,
    query: Vec<(String, String)>,
}

impl FromRequestParts<Arc<Kubelet>> for Call {
    type Rejection = Response;

    async fn from_request_parts(
        head: &mut Parts,
        kubelet: &Arc<Kubelet>,
    ) -> Result<Self, Response> {
        let Path((namespace, pod, container)) =
            Path::<(String, String, String)>::from_request_parts(head, &())
                .await
                .map_err(IntoResponse::into_response)?;
        let Query(query) = Query::try_from_uri(&head.uri).map_err(IntoResponse::into_response)?;
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}");
        let pod = (kubelet.member.get(&path).await)
            .map_err(|error| (StatusCode::NOT_FOUND, format!("{error:#}")).into_response())?;
        let mut kinds = ["exec", "attach"].into_iter();
        let kind = kinds.find(|kind| head.uri.path()[1..].starts_with(kind));
        let (id, stream) = (
            Uuid::now_v7(),
            (pod.uid().to_owned(), kind.unwrap_or("logs")),
        );
        kubelet.streams.lock().unwrap().insert(id, stream);
        Ok(Self {
            kubelet: kubelet.clone(),
            id,
            pod,
            container,
            query,
        })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.kubelet.streams.lock().unwrap().remove(&self.id);
    }
}

impl Call {
    fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let pairs = self.query.iter().filter(move |(name, _)| name == key);
        pairs.map(|(_, value)| value.as_str())
    }

    fn parsed<T: std::str::FromStr>(&self, key: &'static str) -> Option<T> {
        self.values(key).next()?.parse().ok()
    }

    fn is_set(&self, key: &'static str) -> bool {
        self.values(key).any(|value| matches!(value, "1" | "true"))
    }

    /// The kinds of the pod's other open streams, oldest first.
    fn other_streams(&self) -> Vec<&'static str> {
        let streams = self.kubelet.streams.lock().unwrap();
        let others = streams
            .iter()
            .filter(|(id, (pod, _))| **id != self.id && pod == self.pod.uid());
        others.map(|(_, (_, kind))| *kind).collect()
    }
}
