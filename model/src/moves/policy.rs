//! The policy under which a leg's objects move: their own, or a copy of the one that they share.

use serde_json::{Value, json};

use super::{Clusters, Leg, typed};
use crate::cluster_set::ClusterSet;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::{self, CREATED_BY_JOB};
use crate::object::Object;
use crate::patches::merge_patch;
use crate::pause::ledger::Ledger;
use crate::policy::Policy;

/// On a copy: the policy that it was made from, as `namespace/name`. Its objects go back once the two place them alike.
const MOVED_FROM: &str = "gateway.karmada.io/moved-from";

/// The copy of `origin` that selects a leg's objects by name. It is in their namespace, whatever its origin's scope.
pub fn copy(origin: &Policy, leg: &Leg) -> Value {
    let mut copy = leg.policy.stub();
    copy.set_metadata(
        "annotations",
        MOVED_FROM,
        &format!("{}/{}", origin.namespace(), origin.name()),
    );
    if !origin.annotation(CREATED_BY_JOB).is_empty() {
        copy.set_metadata(
            "annotations",
            CREATED_BY_JOB,
            origin.annotation(CREATED_BY_JOB),
        );
    }
    markers::copy_rescues(origin, &mut copy);
    copy["spec"] = origin["spec"].clone();
    // The objects have their overrides by now, and a namespaced policy could not name cluster-wide ones.
    for field in ["suspension", "preemption", "dependentOverrides"] {
        copy.discard(&format!("/spec/{field}"));
    }
    copy["spec"]["priority"] = leg.priority.into();
    copy["spec"]["resourceSelectors"] = leg.objects().map(Key::selector).collect();
    copy
}

pub fn origin_of(copy: &Value) -> Option<Key> {
    let (namespace, name) = copy.annotation(MOVED_FROM).split_once('/')?;
    Some(Key::new(
        policy_types(!namespace.is_empty())[0],
        namespace,
        name,
    ))
}

/// Whether a copy's objects could go back to its origin with no effect.
pub fn is_spent(copy: &Policy, origin: &Policy) -> bool {
    copy.spec.placement == origin.spec.placement && is_free(copy) && is_free(origin)
}

/// Whether a policy is neither suspended nor on its way out.
pub fn is_free(policy: &Policy) -> bool {
    policy.spec.suspension.clusters().is_empty() && !policy.is_being_deleted()
}

/// The merge patch that gives a policy or a binding this placement; empty if it has it.
pub fn placing(stored: &Value, placement: &Value) -> Value {
    let present = &stored["spec"]["placement"];
    match typed(present) == typed(placement) {
        true => json!({}),
        false => json!({"spec": {"placement": merge_patch(present, placement)}}),
    }
}

/// The merge patch that suspends `held`, and no other of the leg's `sources`. Pauses stay as they are.
pub fn holding(stored: &Value, sources: &Clusters, held: &Clusters, members: &[String]) -> Value {
    let mut ledger = Ledger::of(stored);
    ledger.external = ledger
        .external
        .difference(&ClusterSet::of(sources))
        .union(&ClusterSet::of(held));
    ledger.patch(stored, members).unwrap_or(json!({}))
}
