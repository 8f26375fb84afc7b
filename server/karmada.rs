//! Karmada's objects and rules. All but `holdings`, `key` and `lookup` is pure functions over data.

pub mod binding;
pub mod dependencies;
pub mod derive;
pub mod diff;
pub mod generated;
pub mod health;
pub mod holdings;
pub mod image;
pub mod key;
pub mod lookup;
pub mod manifest;
pub mod markers;
pub mod names;
pub mod overriders;
pub mod policies;
pub mod secrets;
pub mod taints;
pub mod work;

use crate::fleet::ResourceType;

pub static PROPAGATION_POLICIES: ResourceType = ResourceType::namespaced(
    "policy.karmada.io/v1alpha1",
    "PropagationPolicy",
    "propagationpolicies",
);
pub static OVERRIDE_POLICIES: ResourceType = ResourceType::namespaced(
    "policy.karmada.io/v1alpha1",
    "OverridePolicy",
    "overridepolicies",
);
pub static RESOURCE_BINDINGS: ResourceType = ResourceType::namespaced(
    "work.karmada.io/v1alpha2",
    "ResourceBinding",
    "resourcebindings",
);
pub static CLUSTER_PROPAGATION_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterPropagationPolicy",
    "clusterpropagationpolicies",
);
pub static CLUSTER_OVERRIDE_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterOverridePolicy",
    "clusteroverridepolicies",
);
pub static CLUSTER_RESOURCE_BINDINGS: ResourceType = ResourceType::cluster_scoped(
    "work.karmada.io/v1alpha2",
    "ClusterResourceBinding",
    "clusterresourcebindings",
);
pub static TAINT_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterTaintPolicy",
    "clustertaintpolicies",
);
pub static WORKS: ResourceType =
    ResourceType::namespaced("work.karmada.io/v1alpha1", "Work", "works");

/// Karmada's detector ignores these namespaces, whatever its flags say.
pub fn is_reserved_namespace(namespace: &str) -> bool {
    matches!(namespace, "karmada-system" | "karmada-cluster")
        || namespace.starts_with("karmada-es-")
}

/// Karmada's detector ignores these types.
pub fn is_never_propagated(group: &str, kind: &str) -> bool {
    const OWN_GROUPS: [&str; 8] = [
        "apps",
        "autoscaling",
        "cluster",
        "config",
        "networking",
        "policy",
        "remedy",
        "work",
    ];
    matches!(
        (group, kind),
        ("", "Event") | ("events.k8s.io" | "coordination.k8s.io", _)
    ) || group
        .strip_suffix(".karmada.io")
        .is_some_and(|group| OWN_GROUPS.contains(&group))
}
