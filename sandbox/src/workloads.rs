//! Many small Deployments that run in a member with no help from Karmada.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    Cluster,
    object::{Object, stub},
    wait,
};

const PATIENCE: Duration = Duration::from_secs(3600);

pub(crate) fn name(index: usize) -> String {
    format!("app-{index}")
}

/// Returns once the pod of each is running.
pub(crate) async fn install(member: &Cluster, namespace: &str, count: usize) -> Result<()> {
    member
        .insert(&stub("v1", "Namespace", "", namespace))
        .await?;
    let creations = stream::iter(0..count)
        .map(async |index| member.insert(&deployment(namespace, index)).await);
    creations
        .buffer_unordered(8)
        .try_collect::<Vec<_>>()
        .await?;
    wait::within(PATIENCE, "the pods to run", || async {
        let all = member
            .get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"))
            .await?;
        Ok(all["items"]
            .items()
            .iter()
            .all(|it| it["status"]["availableReplicas"] == 1)
            .then_some(()))
    })
    .await
}

/// The resource version of each pod, by its UID. Any change to a pod shows in these.
pub(crate) async fn pods(member: &Cluster, namespace: &str) -> Result<BTreeMap<String, String>> {
    let all = member
        .get(&format!("/api/v1/namespaces/{namespace}/pods"))
        .await?;
    let version = |pod: &Value| {
        (
            pod.uid().to_owned(),
            pod["metadata"]["resourceVersion"].text().to_owned(),
        )
    };
    Ok(all["items"].items().iter().map(version).collect())
}

pub(crate) async fn are_all_managed(member: &Cluster, namespace: &str) -> Result<bool> {
    let path = format!(
        "/apis/apps/v1/namespaces/{namespace}/deployments?limit=1&labelSelector=!karmada.io/managed"
    );
    Ok(member.get(&path).await?["items"].items().is_empty())
}

pub(crate) fn deployment(namespace: &str, index: usize) -> Value {
    let mut deployment = stub("apps/v1", "Deployment", namespace, &name(index));
    let labels = json!({"app": deployment.name()});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "images.example.com/app:1"}]}});
    deployment["spec"] =
        json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": pod});
    deployment
}
