//! What a ResourceBinding or ClusterResourceBinding says.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::ObjectRef;
use serde_json::Value;

use super::{CLUSTER_RESOURCE_BINDINGS, RESOURCE_BINDINGS};
use crate::fleet::ResourceType;
use crate::object::Object;

/// The type of the bindings of templates in `namespace`, which is empty for cluster-scoped ones.
pub fn type_for(namespace: &str) -> &'static ResourceType {
    match namespace {
        "" => &CLUSTER_RESOURCE_BINDINGS,
        _ => &RESOURCE_BINDINGS,
    }
}

/// The label that a binding shares with its Works.
pub fn id_label(binding: &Value) -> &'static str {
    match binding.namespace() {
        "" => "clusterresourcebinding.karmada.io/permanent-id",
        _ => "resourcebinding.karmada.io/permanent-id",
    }
}

pub fn template(binding: &Value) -> ObjectRef {
    let text = |field| binding["spec"]["resource"].text(field).to_owned();
    ObjectRef {
        api_version: text("/apiVersion"),
        kind: text("/kind"),
        namespace: text("/namespace"),
        name: text("/name"),
    }
}

/// The scheduler's choice, and the clusters of the workloads that take the object along.
pub fn clusters(binding: &Value) -> BTreeSet<&str> {
    clusters_without(binding, |_| false)
}

/// Where the object would stay if the bindings that `is_gone` picks, by name, no longer required it.
pub fn clusters_without(binding: &Value, is_gone: impl Fn(&str) -> bool) -> BTreeSet<&str> {
    let parents = binding
        .items("/spec/requiredBy")
        .iter()
        .filter(|parent| !is_gone(parent.text("/name")));
    let followed = parents.flat_map(|parent| parent.items("/clusters"));
    binding
        .items("/spec/clusters")
        .iter()
        .chain(followed)
        .map(|cluster| cluster.text("/name"))
        .collect()
}

/// The unfinished eviction from a cluster.
pub fn eviction<'a>(binding: &'a Value, cluster: &str) -> Option<&'a Value> {
    binding
        .items("/spec/gracefulEvictionTasks")
        .iter()
        .find(|task| task["fromCluster"] == cluster)
}
