//! A placement that is a plain list of clusters, as a migration writes it.

use serde_json::{Value, json};

use crate::object::Object;

pub const CLUSTER_NAMES: &str = "/spec/placement/clusterAffinity/clusterNames";

/// Whether a placement is a plain list of clusters, so that editing the list affects no other.
pub fn is_plain_list(policy: &Value) -> bool {
    let placement = &policy["spec"]["placement"];
    let has_only = |part: &Value, allowed: &[&str]| {
        part.as_object()
            .is_some_and(|fields| fields.keys().all(|key| allowed.contains(&key.as_str())))
    };
    !policy.items(CLUSTER_NAMES).is_empty()
        && has_only(
            placement,
            &["clusterAffinity", "clusterTolerations", "replicaScheduling"],
        )
        && has_only(&placement["clusterAffinity"], &["clusterNames"])
        && (placement["replicaScheduling"].is_null()
            || placement["replicaScheduling"]["replicaSchedulingType"] == "Duplicated")
        && policy["spec"]["activationPreference"] != "Lazy"
}

/// A merge patch that removes clusters from a plain list.
pub fn without_clusters(policy: &Value, clusters: &[String]) -> Value {
    let kept = policy
        .items(CLUSTER_NAMES)
        .iter()
        .filter(|name| clusters.iter().all(|cluster| *name != cluster));
    json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": Vec::from_iter(kept)}}}})
}

/// A merge patch that adds clusters to a plain list.
pub fn with_clusters(policy: &Value, clusters: &[String]) -> Value {
    let mut patch = without_clusters(policy, clusters);
    if let Some(Value::Array(names)) = patch.pointer_mut(CLUSTER_NAMES) {
        names.extend(clusters.iter().map(|name| json!(name)));
    }
    patch
}
