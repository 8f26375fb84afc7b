//! What a Work says.

use serde_json::Value;

use crate::names;
use crate::object::Object;

pub const MANIFESTS: &str = "/spec/workload/manifests";
/// The annotations that record which overrides ran, with their values: cluster-wide, then namespaced.
pub const APPLIED_OVERRIDES: [&str; 2] = [
    "policy.karmada.io/applied-cluster-overrides",
    "policy.karmada.io/applied-overrides",
];

/// What it writes to its member. A Work that Karmada makes has exactly one.
pub fn manifest(work: &Value) -> &Value {
    work.items(MANIFESTS).first().unwrap_or(&Value::Null)
}

pub fn cluster(work: &Value) -> &str {
    names::cluster_of(work.namespace()).unwrap_or_default()
}

pub fn is_suspended(work: &Value) -> bool {
    work.flag("/spec/suspendDispatching")
}

/// Karmada has seen the suspension, so no write is still on its way.
pub fn is_held(work: &Value) -> bool {
    is_suspended(work)
        && work
            .condition("Dispatching")
            .is_some_and(|it| it["status"] == "False")
}

/// Karmada has seen that the Work is not suspended, and has begun to write it.
pub fn is_dispatching(work: &Value) -> bool {
    !is_suspended(work)
        && work
            .condition("Dispatching")
            .is_some_and(|it| it["status"] == "True")
}

/// Whether a Work, or the binding or policy above it, leaves the member's object when it is deleted.
pub fn preserves(carrier: &Value) -> bool {
    carrier.flag("/spec/preserveResourcesOnDeletion")
}

/// Why its last write to the member failed.
pub fn failure(work: &Value) -> Option<&str> {
    let applied = work
        .condition("Applied")
        .filter(|applied| applied["status"] == "False")?;
    let message = applied.text("/message");
    // A member's complaint may quote the object; Karmada's own about a namesake does not.
    let may_quote = manifest(work).is_secret() && !message.contains("already exist");
    Some(if may_quote {
        "the Work's Applied condition has the cause"
    } else {
        message
    })
}

pub fn has_applied(work: &Value, policy: &Value) -> bool {
    let record = work.annotation(APPLIED_OVERRIDES[usize::from(!policy.namespace().is_empty())]);
    let applied: Vec<Value> = serde_json::from_str(record).unwrap_or_default();
    applied
        .iter()
        .any(|entry| entry["policyName"] == policy.name())
}
