//! The labels and annotations by which Karmada, and the gateway, keep their books.

use serde_json::{Value, json};

use crate::key::Key;
use crate::kinds::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES};
use crate::names;
use crate::object::Object;

pub const MANAGED: &str = "karmada.io/managed";
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
/// On a Work's manifest and on the member's object: the UID of their template.
pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
/// On everything that a job creates: the job's id.
pub const CREATED_BY_JOB: &str = "gateway.karmada.io/job";
/// On a policy: the tolerations that rescues have added.
pub const RESCUE_TOLERATIONS: &str = "gateway.karmada.io/rescue-tolerations";

/// On what `karmada-gateway rbac` prints: the role that it is for.
pub const ROLE: &str = "gateway.karmada.io/role";

/// A template with this label is left alone by Karmada's detector.
pub const CLAIMED_BY: &str = "resourcetemplate.karmada.io/claimed-by";
/// The label by which KubeFed knows its objects in a member.
pub const KUBEFED_MANAGED: &str = "kubefed.io/managed";
/// On what Karmada makes for its own use.
pub const SYSTEM: &str = "karmada.io/system";

/// On a policy: the annotation with the id of the last job for whose objects a cluster was added to it.
pub fn added_by(cluster: &str) -> String {
    format!("gateway.karmada.io/added-{cluster}")
}

/// This label is the only test that Karmada makes before it updates or deletes a member's object.
pub fn is_managed(object: &Value) -> bool {
    object.label(MANAGED) == "true"
}

/// Whether a label or annotation key is bookkeeping, as opposed to the user's own.
pub fn is_marker(key: &str) -> bool {
    const KEEPERS: [&str; 7] = [
        "work",
        "resourcetemplate",
        "resourcebinding",
        "clusterresourcebinding",
        "propagationpolicy",
        "clusterpropagationpolicy",
        "gateway",
    ];
    let keeper = key.split_once(".karmada.io/").map(|(keeper, _)| keeper);
    key == MANAGED
        || (key != RETAIN_REPLICAS && keeper.is_some_and(|keeper| KEEPERS.contains(&keeper)))
}

const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";

/// The labels and annotations of a claim, by a policy of either scope.
pub const CLAIM: [(&str, &str); 5] = [
    ("labels", POLICY_ID),
    ("annotations", POLICY_NAME),
    ("annotations", POLICY_NAMESPACE),
    ("labels", CLUSTER_POLICY_ID),
    ("annotations", CLUSTER_POLICY_NAME),
];

/// Marks a template, a binding or a patch of one as claimed by a stored policy. Karmada then
/// weighs no rival for it.
pub fn claim(object: &mut Value, policy: &Value) {
    let (id, name) = match policy.namespace() {
        "" => (CLUSTER_POLICY_ID, CLUSTER_POLICY_NAME),
        namespace => {
            object.set_metadata("annotations", POLICY_NAMESPACE, namespace);
            (POLICY_ID, POLICY_NAME)
        }
    };
    object.set_metadata("labels", id, policy.label(id));
    object.set_metadata("annotations", name, policy.name());
}

/// The merge patch that hands a template or a binding to a stored policy, from one of either scope.
pub fn claiming(policy: &Value) -> Value {
    let mut patch = json!({"metadata": {}});
    for (map, marker) in CLAIM {
        patch["metadata"][map][marker] = Value::Null;
    }
    claim(&mut patch, policy);
    patch
}

/// Whether a template or a binding has a stored policy's markers, with or without another's.
pub fn has_claim_of(claimed: &Value, policy: &Value) -> bool {
    let mut marked = claimed.clone();
    claim(&mut marked, policy);
    marked == *claimed
}

/// The policy, of either scope, whose markers a template or a binding has.
pub fn claimant(claimed: &Value) -> Option<Key> {
    let named = |id: &str, name: &str| {
        claimed["metadata"]["labels"].get(id)?;
        Some(claimed.annotation(name)).filter(|name| !name.is_empty())
    };
    let namespaced = named(POLICY_ID, POLICY_NAME)
        .map(|name| Key::new(&PROPAGATION_POLICIES, claimed.namespace(), name));
    let cluster_wide = || named(CLUSTER_POLICY_ID, CLUSTER_POLICY_NAME);
    namespaced.or_else(|| Some(Key::new(&CLUSTER_PROPAGATION_POLICIES, "", cluster_wide()?)))
}

/// A copy of a policy has its tolerations, and must be found when a rescue's are taken back.
pub fn copy_rescues(origin: &Value, copy: &mut Value) {
    let rescues = origin.annotation(RESCUE_TOLERATIONS);
    if !rescues.is_empty() {
        copy.set_metadata("annotations", RESCUE_TOLERATIONS, rescues);
    }
}

/// The label selector for what a stored policy has claimed.
pub fn claimed_by(policy: &Value) -> String {
    let id = if policy.namespace().is_empty() {
        CLUSTER_POLICY_ID
    } else {
        POLICY_ID
    };
    format!("{id}={}", policy.label(id))
}

/// Whether Karmada creates a Namespace in every member, with no policy.
pub fn is_sent_everywhere(namespace: &Value) -> bool {
    let name = namespace.name();
    let is_skipped = name == "default" || names::is_system_namespace(name);
    namespace.group_kind() == ("", "Namespace")
        && !is_skipped
        && !namespace.is_being_deleted()
        && !namespace
            .label(SKIP_AUTO_PROPAGATION)
            .eq_ignore_ascii_case("true")
}

/// The labels of the Works that Karmada makes for a quota or a multi-cluster Service, with no binding.
pub fn works_made_for(key: &Key) -> Option<[(String, String); 2]> {
    let prefix = match key.group_kind() {
        ("policy.karmada.io", "FederatedResourceQuota") => "federatedresourcequota.karmada.io",
        ("networking.karmada.io", "MultiClusterService") => "multiclusterservice.karmada.io",
        _ => return None,
    };
    Some([
        (format!("{prefix}/namespace"), key.namespace.clone()),
        (format!("{prefix}/name"), key.name.clone()),
    ])
}
