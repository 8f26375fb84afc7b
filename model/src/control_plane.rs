//! What a write does to the control plane itself, which is a real API server with Karmada running on it.

use karmada_gateway_proto::v1::Finding;
use serde_json::Value;

use crate::diff::edits;
use crate::finding::Code;
use crate::generated::is_generated;
use crate::key::Key;
use crate::object::Object;
use crate::predict::Change;
use crate::snapshot::Snapshot;
use crate::{CONTROL_PLANE, names};

/// The role, and its binding, by which Karmada lets administrators through the cluster proxy.
const PROXY_ROLE: &str = "cluster-proxy-admin";

const OWN_ROLES: [&str; 5] = [PROXY_ROLE, "cluster-admin", "admin", "edit", "view"];

pub fn findings(snapshot: &Snapshot, change: &Change) -> Option<Finding> {
    const BREAKS_KARMADA: &str = "Karmada itself depends on it; deleting it may delete \
         every workload from the members, or cut them off";
    let key = &change.key;
    if let Some(after) = &change.after {
        if reschedules(snapshot, key, after) {
            let message = format!(
                "{key} has the scheduler place workloads afresh, which may delete their copies, paused or not"
            );
            return Some(Code::ImpactUnknown.about(key, CONTROL_PLANE, message));
        }
        let is_unchanged = snapshot
            .template(key)
            .is_some_and(|before| edits(before, after).is_empty());
        let message = side_effect(key, after).filter(|_| !is_unchanged)?;
        return Some(Code::ActsOnPlane.about(key, CONTROL_PLANE, message));
    }
    let message = BREAKS_KARMADA.to_owned();
    is_karmadas(snapshot, key).then(|| Code::PartOfKarmada.about(key, CONTROL_PLANE, message))
}

fn is_karmadas(snapshot: &Snapshot, key: &Key) -> bool {
    let webhooks = snapshot
        .template(key)
        .map_or(&[][..], |stored| stored.items("/webhooks"));
    match key.group_kind() {
        ("apiextensions.k8s.io" | "apiregistration.k8s.io", _) => key.name.ends_with(".karmada.io"),
        ("admissionregistration.k8s.io", _) => webhooks
            .iter()
            .any(|webhook| webhook.text("/name").ends_with(".karmada.io")),
        ("rbac.authorization.k8s.io", "ClusterRole" | "ClusterRoleBinding") => {
            key.name == PROXY_ROLE
        }
        ("", "Namespace") => names::is_reserved_namespace(&key.name),
        ("", "Secret") => snapshot
            .clusters
            .values()
            .any(|cluster| cluster.secrets().contains(key)),
        _ => false,
    }
}

fn reschedules(snapshot: &Snapshot, key: &Key, after: &Value) -> bool {
    const TRIGGER: &str = "/spec/rescheduleTriggeredAt";
    let is_triggered_already = || {
        snapshot.bound().any(|(_, _, binding)| {
            binding.key() == *key && binding.text(TRIGGER) == after.text(TRIGGER)
        })
    };
    match key.group_kind() {
        ("apps.karmada.io", "WorkloadRebalancer") => true,
        ("work.karmada.io", _) => !after.text(TRIGGER).is_empty() && !is_triggered_already(),
        _ => false,
    }
}

/// What a template does on the control plane, as a sentence.
pub fn side_effect(name: impl std::fmt::Display, template: &Value) -> Option<String> {
    effect_of(template)
        .map(|effect| format!("a template is a real object, so {name} would also {effect}"))
}

fn effect_of(template: &Value) -> Option<&'static str> {
    // A member's ServiceAccounts cannot log in to the control plane, but its users may.
    let names_people = template
        .items("/subjects")
        .iter()
        .any(|subject| subject.kind() != "ServiceAccount");
    let is_aggregated = template["metadata"]["labels"]
        .as_object()
        .is_some_and(|labels| labels.keys().any(|key| key.contains("/aggregate-to-")));
    match template.group_kind() {
        ("rbac.authorization.k8s.io", "ClusterRole") if is_aggregated => {
            Some("add its rules to the control plane's aggregated roles")
        }
        ("rbac.authorization.k8s.io", "ClusterRole")
            if OWN_ROLES.contains(&template.name())
                || template.name().starts_with("system:")
                || is_generated(template) =>
        {
            Some("change one of the control plane's own roles")
        }
        ("rbac.authorization.k8s.io", "ClusterRoleBinding") => {
            Some("grant its role on the whole control plane")
        }
        ("rbac.authorization.k8s.io", "RoleBinding") if names_people => {
            Some("grant its role to those users on the control plane")
        }
        ("admissionregistration.k8s.io", _) => Some("take part in the control plane's admission"),
        ("apiregistration.k8s.io" | "flowcontrol.apiserver.k8s.io", _) => {
            Some("change how the control plane serves requests")
        }
        ("apiextensions.k8s.io", _) if template["spec"]["conversion"]["strategy"] == "Webhook" => {
            Some("make the control plane call its conversion webhook")
        }
        _ => None,
    }
}
