//! A member's metrics API. It is a pair of custom resources, so the member's RBAC guards it and a
//! test can write any figure.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Cluster,
    controller::digest,
    fleet::install_crd,
    object::{Object, now, owned_by, stub},
};

const API_VERSION: &str = "metrics.k8s.io/v1beta1";

/// Before the member's controllers start, so that its garbage collector knows the kinds.
pub(crate) async fn install(member: &Cluster) -> Result<()> {
    for (kind, plural, scope) in [
        ("PodMetrics", "pods", "Namespaced"),
        ("NodeMetrics", "nodes", "Cluster"),
    ] {
        let mut definition = stub(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &format!("{plural}.metrics.k8s.io"),
        );
        definition.set_annotation("api-approved.kubernetes.io", "unapproved, a stand-in");
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        definition["spec"] = json!({
            "group": "metrics.k8s.io", "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": anything}}],
        });
        install_crd(member, &definition).await?;
    }
    Ok(())
}

pub(crate) async fn report_node(member: &Cluster, node: &Value) -> Result<()> {
    let mut metrics = sample("NodeMetrics", node);
    metrics["usage"] = made_up_usage(member.name(), 200);
    member.apply_object(&metrics).await.map(drop)
}

pub(crate) async fn report_pod(member: &Cluster, pod: &Value) -> Result<()> {
    let measured = |container: &Value| json!({"name": container["name"], "usage": made_up_usage(&format!("{}/{}", pod.uid(), container["name"]), 1)});
    let mut metrics = sample("PodMetrics", pod);
    metrics["containers"] = pod["spec"]["containers"]
        .items()
        .iter()
        .map(measured)
        .collect();
    member.apply_object(&metrics).await.map(drop)
}

fn sample(kind: &str, measured: &Value) -> Value {
    let mut metrics = stub(API_VERSION, kind, measured.namespace(), measured.name());
    metrics["metadata"]["labels"] = measured["metadata"]["labels"].clone();
    metrics["metadata"]["ownerReferences"] = owned_by(measured);
    metrics["timestamp"] = now().into();
    metrics["window"] = "15s".into();
    metrics
}

/// In metrics-server's units, and not round in any other.
fn made_up_usage(seed: &str, scale: u64) -> Value {
    let (nanocores, kibibytes) = (
        1_000_000 + digest(seed) % 200_000_000,
        10_000 + digest((seed, 1)) % 500_000,
    );
    json!({"cpu": format!("{}n", nanocores * scale), "memory": format!("{}Ki", kibibytes * scale)})
}
