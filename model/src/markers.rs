//! The labels and annotations by which Karmada, and the gateway, keep their books.

use karmada_gateway_proto::v1::ObjectRef;
use serde_json::Value;

use crate::kinds::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES};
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

/// The label by which KubeFed knows its objects in a member.
pub const KUBEFED_MANAGED: &str = "kubefed.io/managed";
/// On what Karmada makes for its own use.
pub const SYSTEM: &str = "karmada.io/system";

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

/// The policy that has claimed a template.
#[derive(Debug, PartialEq)]
pub enum Claimant<'a> {
    Policy(&'a str),
    ClusterPolicy(&'a str),
}

impl<'a> Claimant<'a> {
    pub fn of(template: &'a Value) -> Option<Self> {
        match (
            template.annotation(POLICY_NAME),
            template.annotation(CLUSTER_POLICY_NAME),
        ) {
            ("", "") => None,
            ("", name) => Some(Self::ClusterPolicy(name)),
            (name, _) => Some(Self::Policy(name)),
        }
    }
}

impl Claimant<'_> {
    /// The policy, for a template in `namespace`.
    pub fn reference(&self, namespace: &str) -> ObjectRef {
        match self {
            Self::Policy(name) => PROPAGATION_POLICIES.reference(namespace, name),
            Self::ClusterPolicy(name) => CLUSTER_PROPAGATION_POLICIES.reference("", name),
        }
    }
}

impl std::fmt::Display for Claimant<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Policy(name) => write!(out, "PropagationPolicy {name}"),
            Self::ClusterPolicy(name) => write!(out, "ClusterPropagationPolicy {name}"),
        }
    }
}
