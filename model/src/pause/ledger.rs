//! Who holds a policy or a binding, kept in an annotation beside the suspension that follows from it.
//!
//! One patch writes both, so they cannot part, and any difference is the work of someone else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::binding::Binding;
use crate::cluster_set::ClusterSet;
use crate::object::Object;

pub const LEDGER: &str = "gateway.karmada.io/pauses";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// By the pause's id.
    pub pauses: BTreeMap<String, ClusterSet>,
    /// What someone else has suspended.
    #[serde(skip_serializing_if = "ClusterSet::is_empty")]
    pub external: ClusterSet,
    /// On a split policy: what someone else has suspended on its origin.
    #[serde(skip_serializing_if = "ClusterSet::is_empty")]
    pub inherited: ClusterSet,
    /// The suspension as the gateway last left it.
    written: ClusterSet,
}

/// Whether a policy or a binding carries a pause.
pub fn has_pause(object: &Value) -> bool {
    !Ledger::of(object).pauses.is_empty()
}

impl Ledger {
    pub fn of(object: &Value) -> Self {
        let mut ledger: Self = serde_json::from_str(object.annotation(LEDGER)).unwrap_or_default();
        let now = ClusterSet::suspended_by(object);
        let written = &ledger.written;
        if now != *written {
            ledger.external = if now == ClusterSet::ALL || *written == ClusterSet::ALL {
                now
            } else {
                ledger
                    .external
                    .intersection(&now)
                    .union(&now.difference(written))
            };
        }
        ledger
    }

    /// An empty set removes the pause.
    pub fn set(&mut self, id: &str, held_in: &ClusterSet) {
        if held_in.is_empty() {
            self.pauses.remove(id)
        } else {
            self.pauses.insert(id.to_owned(), held_in.clone())
        };
    }

    pub fn pauses_in(&self, cluster: &str) -> impl Iterator<Item = &String> {
        self.pauses
            .iter()
            .filter(move |(_, held_in)| held_in.contains(cluster))
            .map(|(id, _)| id)
    }

    pub fn is_external_in(&self, cluster: &str) -> bool {
        self.external.contains(cluster) || self.inherited.contains(cluster)
    }

    pub fn paused(&self) -> ClusterSet {
        self.pauses
            .values()
            .fold(ClusterSet::NONE, |all, held_in| all.union(held_in))
    }

    /// The merge patch that makes `object` show this ledger; `None` if it does.
    pub fn patch(mut self, object: &Value, members: &[String]) -> Option<Value> {
        self.written = self
            .paused()
            .union(&self.external)
            .union(&self.inherited)
            .expressible(members);
        let is_needed = !self.pauses.is_empty() || !self.inherited.is_empty();
        let text = is_needed.then(|| json!(self).to_string());
        let mut patch = json!({
            "metadata": {"annotations": {LEDGER: text}},
            "spec": {"suspension": self.written.suspension_patch()},
        });
        if object.kind() == "ResourceBinding" && object["spec"]["placement"].is_null() {
            patch["spec"]["requiredBy"] = self.requiring_itself(object).into();
        }
        let is_shown = object.annotation(LEDGER) == text.unwrap_or_default()
            && ClusterSet::suspended_by(object) == self.written;
        (!is_shown).then_some(patch)
    }

    /// Karmada deletes a dependency as soon as its workload's template stops referring to it, although
    /// the paused pods still do. So its binding is made to require itself in the held clusters.
    fn requiring_itself(&self, follower: &Value) -> Vec<Value> {
        let mut parents = follower.items("/spec/requiredBy").to_vec();
        parents.retain(|parent| parent["name"] != follower.name());
        let paused = self.paused();
        let binding = Binding::parse(follower.clone()).unwrap_or_default();
        let held = binding
            .clusters()
            .into_iter()
            .filter(|cluster| paused.contains(cluster));
        let held: Vec<_> = held.map(|name| json!({"name": name})).collect();
        if !held.is_empty() {
            parents.push(json!({"namespace": follower.namespace(), "name": follower.name(), "clusters": held}));
        }
        parents
    }
}

#[cfg(test)]
mod tests;
