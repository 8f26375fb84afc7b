//! The labels, annotations and finalizers by which Karmada recognises its own.

use serde_json::Value;

use crate::object::Object;

pub const MANAGED: &str = "karmada.io/managed";
pub const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
pub const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
pub const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
pub const CLUSTER_BINDING_ID: &str = "clusterresourcebinding.karmada.io/permanent-id";
pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";
pub const WORK_ID: &str = "work.karmada.io/permanent-id";
pub const WORK_NAME: &str = "work.karmada.io/name";
pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
pub const APPLIED_OVERRIDES: &str = "policy.karmada.io/applied-overrides";
pub const APPLIED_CLUSTER_OVERRIDES: &str = "policy.karmada.io/applied-cluster-overrides";
pub const WORK_FINALIZER: &str = "karmada.io/execution-controller";
pub const CLUSTER_FINALIZER: &str = "karmada.io/cluster-controller";

pub fn policy_id_label(policy: &Value) -> &'static str {
    if policy.namespace().is_empty() {
        CLUSTER_POLICY_ID
    } else {
        POLICY_ID
    }
}

pub fn binding_id_label(binding: &Value) -> &'static str {
    if binding.namespace().is_empty() {
        CLUSTER_BINDING_ID
    } else {
        BINDING_ID
    }
}

pub fn binding_finalizer(binding: &Value) -> &'static str {
    if binding.namespace().is_empty() {
        "karmada.io/cluster-resource-binding-controller"
    } else {
        "karmada.io/binding-controller"
    }
}

pub fn is_managed(object: &Value) -> bool {
    object.label(MANAGED) == "true"
}
