//! The kinds that the stand-in defines for itself.

use serde_json::{Value, json};

use crate::object::stub;

pub(super) const POLICY_API: &str = "policy.karmada.io/v1alpha1";
pub(super) const BINDING_API: &str = "work.karmada.io/v1alpha2";
pub(super) const WORK_API: &str = "work.karmada.io/v1alpha1";

/// Clusters are kept under this kind, so that storage, patches and watches are Kubernetes' own.
pub(super) const STORED_CLUSTER_GROUP: &str = "stand-in.invalid";
pub(super) const STORED_CLUSTER_API: &str = "stand-in.invalid/v1alpha1";
pub(super) const STORED_CLUSTER: &str = "StoredCluster";
pub(super) const STORED_CLUSTERS: &str = "storedclusters";

/// Karmada's kinds with their usual defaults, but with schemas that accept any field.
pub(crate) fn permissive_crds() -> Vec<Value> {
    let text = |default| json!({"type": "string", "default": default});
    let policy = json!({
        "conflictResolution": text("Abort"),
        "preemption": text("Never"),
        "schedulerName": text("default-scheduler"),
        "priority": {"type": "integer", "default": 0},
    });
    let none = json!({});
    [
        (
            POLICY_API,
            "PropagationPolicy",
            "propagationpolicies",
            "pp",
            &policy,
        ),
        (
            POLICY_API,
            "ClusterPropagationPolicy",
            "clusterpropagationpolicies",
            "cpp",
            &policy,
        ),
        (
            POLICY_API,
            "OverridePolicy",
            "overridepolicies",
            "op",
            &none,
        ),
        (
            POLICY_API,
            "ClusterOverridePolicy",
            "clusteroverridepolicies",
            "cop",
            &none,
        ),
        (
            BINDING_API,
            "ResourceBinding",
            "resourcebindings",
            "rb",
            &none,
        ),
        (
            BINDING_API,
            "ClusterResourceBinding",
            "clusterresourcebindings",
            "crb",
            &none,
        ),
        (WORK_API, "Work", "works", "wk", &none),
        (
            POLICY_API,
            "ClusterTaintPolicy",
            "clustertaintpolicies",
            "ctp",
            &none,
        ),
    ]
    .map(|(api_version, kind, plural, short, spec)| {
        let mut crd = definition(api_version, kind, plural, spec);
        crd["spec"]["names"]["shortNames"] = json!([short]);
        crd
    })
    .into()
}

pub(super) fn stored_cluster_crd() -> Value {
    let mut crd = definition(
        STORED_CLUSTER_API,
        STORED_CLUSTER,
        STORED_CLUSTERS,
        &json!({}),
    );
    let ready = r#".status.conditions[?(@.type=="Ready")].status"#;
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([
        {"name": "Version", "type": "string", "jsonPath": ".status.kubernetesVersion"},
        {"name": "Mode", "type": "string", "jsonPath": ".spec.syncMode"},
        {"name": "Ready", "type": "string", "jsonPath": ready},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    crd
}

fn definition(api_version: &str, kind: &str, plural: &str, spec_fields: &Value) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let open = |fields: &Value| {
        json!({
            "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": fields,
        })
    };
    let mut crd = stub(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &format!("{plural}.{group}"),
    );
    crd["spec"] = json!({
        "group": group,
        "scope": if kind.contains("Cluster") { "Cluster" } else { "Namespaced" },
        "names": {"kind": kind, "plural": plural},
        "versions": [{
            "name": version, "served": true, "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": open(&json!({"spec": open(spec_fields)}))},
        }],
    });
    crd
}
