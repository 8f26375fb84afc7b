//! A pin is an entry of a binding's `requiredBy` that names the binding itself.
//!
//! Karmada keeps a Work in each of its clusters, also after the scheduler has dropped that.

use serde_json::{Value, json};

use super::Clusters;
use super::steering::{Shares, targets};
use crate::binding::Binding;
use crate::object::Object;
use crate::pause::ledger::has_pause;

/// On a pinned binding: the id of the job.
pub const MOVED_BY: &str = "gateway.karmada.io/moved-by";

pub fn mover(binding: &Value) -> Option<&str> {
    Some(binding.annotation(MOVED_BY)).filter(|job| !job.is_empty())
}

/// The merge patch that pins every cluster that the object is in, and `more`.
pub fn pin(binding: &Binding, more: &Shares, job: &str) -> Value {
    let mut shares = more.clone();
    let placed = binding
        .spec
        .targets()
        .map(|target| (target.name.clone(), target.replicas));
    shares.extend(placed);
    let mut entries = others(binding);
    let mut own = json!({"name": binding.name(), "clusters": targets(&shares)});
    if !binding.namespace().is_empty() {
        own["namespace"] = binding.namespace().into();
    }
    entries.push(own);
    json!({"metadata": {"annotations": {MOVED_BY: job}}, "spec": {"requiredBy": entries}})
}

/// The merge patch that ends the pin, and restores the flag that was changed for the copies which now go.
///
/// One patch does both, because Karmada deletes the Works that are not needed before it writes the others.
pub fn unpin(binding: &Binding, preserves: bool) -> Value {
    let mut patch = json!({"spec": {"preserveResourcesOnDeletion": preserves}});
    // A pause of a dependency has the same entry.
    if !has_pause(binding) {
        patch["spec"]["requiredBy"] = Some(others(binding))
            .filter(|others| !others.is_empty())
            .into();
    }
    // Between a stop and the start, the move is not over.
    if !binding.spec.is_scheduling_suspended() {
        patch["metadata"] = json!({"annotations": {MOVED_BY: null}});
    }
    patch
}

/// The clusters that only the pin keeps.
pub fn surplus(binding: &Binding) -> Clusters {
    let (own, leaders): (Vec<_>, Vec<_>) = binding
        .spec
        .required_by
        .iter()
        .partition(|entry| entry.name == binding.name());
    let mut surplus: Clusters = own
        .iter()
        .flat_map(|entry| &entry.clusters)
        .map(|target| target.name.clone())
        .collect();
    for target in leaders
        .iter()
        .flat_map(|entry| &entry.clusters)
        .chain(&binding.spec.clusters)
    {
        surplus.remove(&target.name);
    }
    surplus
}

fn others(binding: &Binding) -> Vec<Value> {
    let entries = binding.items("/spec/requiredBy").iter();
    entries
        .filter(|entry| entry["name"] != binding.name())
        .cloned()
        .collect()
}
