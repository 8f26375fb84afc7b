//! A workload's pods, to tell whether a takeover rolled them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies::pod_spec;
use crate::error::Result;
use crate::fleet::{Api, ResourceType};
use crate::object::{Object, selector_text};

const PODS: ResourceType = ResourceType::namespaced("v1", "Pod", "pods");

#[derive(Serialize, Deserialize)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// The hash of the pod template that it was made from.
    pub revision: String,
}

pub fn selector(workload: &Value) -> Option<String> {
    pod_spec(workload).and(selector_text(&workload["spec"]["selector"]))
}

/// The pods that are not on their way out; none for an object that is no workload.
pub async fn of(member: &Api, workload: &Value) -> Result<Vec<Pod>> {
    let Some(selector) = selector(workload) else {
        return Ok(Vec::new());
    };
    let pods = member
        .list_metadata(&PODS, workload.namespace(), &selector)
        .await?;
    let pods = pods
        .iter()
        .filter(|pod| !pod.is_being_deleted())
        .map(|pod| Pod {
            name: pod.name().to_owned(),
            uid: pod.uid().to_owned(),
            revision: [
                pod.label("pod-template-hash"),
                pod.label("controller-revision-hash"),
            ]
            .concat(),
        });
    Ok(pods.collect())
}
