//! What a migration creates on the control plane, and the patch that commits it.

use serde_json::{Value, json};

use super::outline::{Group, Item, Outline};
use crate::fleet::ResourceType;
use crate::karmada::manifest::portable;
use crate::karmada::markers::{RETAIN_REPLICAS, SKIP_AUTO_PROPAGATION};
use crate::karmada::{OVERRIDE_POLICIES, PROPAGATION_POLICIES};
use crate::object::Object;

/// One group's objects, in the order in which they must be created.
pub struct Staging {
    pub overrides: Option<Value>,
    pub policy: Value,
    pub templates: Vec<Value>,
}

/// Without the label, Karmada would create the namespace in every member, and delete it there,
/// with all that is in it, when it is deleted here.
pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {SKIP_AUTO_PROPAGATION: "true"}}})
}

/// `live` holds the member's object for each of the group's items.
pub fn staging(outline: &Outline, group: &Group, live: &[Value]) -> Staging {
    let pinned = live
        .iter()
        .find(|live| group.has_overrides && !node_ports(live).is_empty());
    let overrides = pinned.map(|service| port_overrides(outline, group, service));
    let mut spec = json!({
        "resourceSelectors": live.iter().map(selector).collect::<Vec<_>>(),
        "placement": {
            "clusterAffinity": {"clusterNames": [outline.cluster]},
            // The objects have nowhere else to go, so no taint may keep them off or evict them.
            "clusterTolerations": [{"operator": "Exists"}],
        },
        "priority": group.priority,
        // Only under these three can a template be deleted again with no effect on the member.
        "suspension": {"dispatching": true},
        "conflictResolution": "Abort",
        "preserveResourcesOnDeletion": false,
    });
    if overrides.is_some() {
        spec["dependentOverrides"] = json!([group.policy]);
    }
    Staging {
        overrides,
        policy: policy(&PROPAGATION_POLICIES, outline, group, spec),
        templates: group
            .items
            .iter()
            .zip(live)
            .map(|(item, live)| template(item, live))
            .collect(),
    }
}

/// One patch, so that no Work is ever released without both of the other settings. Some Karmada
/// releases do not resume when `suspension` is removed whole, so it is left empty.
pub fn commit_patch() -> Value {
    json!({"spec": {"suspension": {"dispatching": null}, "conflictResolution": "Overwrite", "preserveResourcesOnDeletion": true}})
}

/// Whether a policy still has the settings under which undoing is harmless.
pub fn is_staged(policy: &Value) -> bool {
    policy.flag("/spec/suspension/dispatching")
        && policy["spec"]["conflictResolution"] == "Abort"
        && !policy.flag("/spec/preserveResourcesOnDeletion")
}

/// A Service's node ports, each with the JSON Pointer to it.
pub fn node_ports(live: &Value) -> Vec<(String, &Value)> {
    let ports = live
        .items("/spec/ports")
        .iter()
        .filter(|_| live.group_kind() == ("", "Service"));
    ports
        .enumerate()
        .filter_map(|(index, port)| {
            Some((
                format!("/spec/ports/{index}/nodePort"),
                port.get("nodePort")?,
            ))
        })
        .collect()
}

fn template(item: &Item, live: &Value) -> Value {
    let mut template = portable(live);
    for (pointer, _) in node_ports(live) {
        template.discard(&pointer);
    }
    if item.retain_replicas {
        template.set_metadata("labels", RETAIN_REPLICAS, "true");
    }
    template
}

/// The control plane allocates node ports from one range for all members, so the template gets
/// whichever is free there, and this gives the member back its own.
fn port_overrides(outline: &Outline, group: &Group, service: &Value) -> Value {
    let patches = node_ports(service).into_iter();
    let patches: Vec<_> = patches
        .map(|(path, port)| json!({"path": path, "operator": "add", "value": port}))
        .collect();
    let spec = json!({
        "resourceSelectors": [selector(service)],
        "overrideRules": [{"targetCluster": {"clusterNames": [outline.cluster]}, "overriders": {"plaintext": patches}}],
    });
    policy(&OVERRIDE_POLICIES, outline, group, spec)
}

fn policy(kind: &ResourceType, outline: &Outline, group: &Group, spec: Value) -> Value {
    let metadata = json!({"name": group.policy, "namespace": outline.namespace});
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
}

fn selector(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object.kind(), "name": object.name()})
}
