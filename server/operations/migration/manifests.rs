//! The shapes of what a migration creates on the control plane, and the patch that commits it.

use model::kinds::NAMESPACES;
use model::markers::SKIP_AUTO_PROPAGATION;
use model::object::Object;
use serde_json::{Value, json};

use super::extension::EXTENDED_BY_JOB;
use super::outline::Group;

/// Without the label, Karmada would create the namespace in every member, and delete it there,
/// with all that is in it, when it is deleted here.
pub fn namespace(name: &str) -> Value {
    let mut namespace = NAMESPACES.stub("", name);
    namespace.set_metadata("labels", SKIP_AUTO_PROPAGATION, "true");
    namespace
}

pub fn policy(group: &Group, priority: i32) -> Value {
    let spec = json!({
        "resourceSelectors": group.items.iter().map(|item| item.key.selector()).collect::<Vec<_>>(),
        "placement": {
            "clusterAffinity": {"clusterNames": group.clusters},
            // The objects have nowhere else to go, so no taint may keep them off or evict them.
            "clusterTolerations": [{"operator": "Exists"}],
        },
        "priority": priority,
        // Only under these three can a template be deleted again with no effect on the member.
        "suspension": {"dispatching": true},
        "conflictResolution": "Abort",
        "preserveResourcesOnDeletion": false,
    });
    let mut policy = group.policy.stub();
    policy["spec"] = spec;
    policy
}

/// One patch, so that no Work is ever released without both of the other settings.
pub fn commit_patch() -> Value {
    json!({"spec": {"suspension": {"dispatching": null}, "conflictResolution": "Overwrite", "preserveResourcesOnDeletion": true}})
}

/// Ends an extension, whether its clusters are still listed or not.
pub fn end_extension_patch() -> Value {
    json!({
        "metadata": {"annotations": {EXTENDED_BY_JOB: null}},
        "spec": {"suspension": {"dispatchingOnClusters": null}, "conflictResolution": "Overwrite"},
    })
}

/// Whether a policy still has the settings under which undoing is harmless.
pub fn is_staged(policy: &Value) -> bool {
    policy.flag("/spec/suspension/dispatching")
        && policy["spec"]["conflictResolution"] == "Abort"
        && !preserves(policy)
}

/// Kubernetes lets only an administrator create one before its role.
pub fn is_role_binding(template: &Value) -> bool {
    template["roleRef"].is_object()
}

pub fn preserves(policy: &Value) -> bool {
    policy.flag("/spec/preserveResourcesOnDeletion")
}
