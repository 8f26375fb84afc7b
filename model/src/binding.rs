//! What a ResourceBinding or ClusterResourceBinding says.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Eviction, ObjectRef};
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::{CLUSTER_RESOURCE_BINDINGS, RESOURCE_BINDINGS};
use crate::object::Object;
use crate::policies::{affinities, divides_replicas};
use crate::resource_type::ResourceType;
use crate::work;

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

/// The scheduler's entry for a cluster, with its replicas there.
pub fn target<'a>(binding: &'a Value, cluster: &str) -> Option<&'a Value> {
    binding
        .items("/spec/clusters")
        .iter()
        .find(|it| it["name"] == cluster)
}

pub fn is_suspended_in(binding: &Value, cluster: &str) -> bool {
    binding.flag("/spec/suspension/dispatching")
        || binding
            .items("/spec/suspension/dispatchingOnClusters/clusterNames")
            .iter()
            .any(|it| it == cluster)
}

pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";

/// The placement that it was last scheduled with. Evictions go by its tolerations, not by the spec's.
pub fn applied_placement(binding: &Value) -> Option<Value> {
    serde_json::from_str(binding.annotation(APPLIED_PLACEMENT)).ok()
}

/// The groups of clusters that the scheduler will still try, beginning with the one in use.
pub fn open_affinities(binding: &Value) -> &[Value] {
    let groups = affinities(&binding["spec"]["placement"]);
    let in_use = &binding["status"]["schedulerObservingAffinityName"];
    &groups[groups
        .iter()
        .position(|it| it["affinityName"] == *in_use)
        .unwrap_or_default()..]
}

/// Whether its replicas are shared out among its clusters.
pub fn is_divided(binding: &Value) -> bool {
    divides_replicas(&binding["spec"]["placement"])
        && binding["spec"]["replicas"].as_i64() > Some(0)
}

/// The unfinished eviction from a cluster.
pub fn eviction<'a>(binding: &'a Value, cluster: &str) -> Option<&'a Value> {
    binding
        .items("/spec/gracefulEvictionTasks")
        .iter()
        .find(|task| task["fromCluster"] == cluster)
}

pub fn evictions(binding: &Value) -> impl Iterator<Item = Eviction> {
    binding
        .items("/spec/gracefulEvictionTasks")
        .iter()
        .map(|task| Eviction {
            object: Some(template(binding)),
            cluster: task.text("/fromCluster").to_owned(),
            reason: task.text("/reason").to_owned(),
            started_at: Deserialize::deserialize(&task["creationTimestamp"]).ok(),
            replicas: Deserialize::deserialize(&task["replicas"]).ok(),
            placed_in: clusters(binding).into_iter().map(str::to_owned).collect(),
            preserved: work::preserves(binding),
            purge_mode: task.text("/purgeMode").to_owned(),
        })
}
