//! Who holds a policy or a binding, kept in an annotation beside the suspension that follows from it.
//!
//! One patch writes both, so they cannot part, and any difference is the work of someone else.

use std::collections::BTreeMap;

use model::binding;
use model::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reach::Reach;

pub const LEDGER: &str = "gateway.karmada.io/pauses";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// By the pause's id.
    pub pauses: BTreeMap<String, Reach>,
    /// What someone else has suspended.
    #[serde(skip_serializing_if = "Reach::is_empty")]
    pub external: Reach,
    /// On a split policy: what someone else has suspended on its origin.
    #[serde(skip_serializing_if = "Reach::is_empty")]
    pub inherited: Reach,
    /// The suspension as the gateway last left it.
    written: Reach,
}

/// Whether a policy or a binding carries a pause.
pub fn is_carrying(carrier: &Value) -> bool {
    !Ledger::of(carrier).pauses.is_empty()
}

impl Ledger {
    pub fn of(carrier: &Value) -> Self {
        let mut ledger: Self = serde_json::from_str(carrier.annotation(LEDGER)).unwrap_or_default();
        let (now, written) = (Reach::suspended_by(carrier), &ledger.written);
        if now != *written {
            ledger.external = match now == Reach::ALL || *written == Reach::ALL {
                true => now,
                false => ledger.external.and(&now).or(&now.less(written)),
            };
        }
        ledger
    }

    /// An empty reach removes the pause.
    pub fn set(&mut self, id: &str, reach: &Reach) {
        match reach.is_empty() {
            true => self.pauses.remove(id),
            false => self.pauses.insert(id.to_owned(), reach.clone()),
        };
    }

    pub fn pauses_in(&self, cluster: &str) -> impl Iterator<Item = &String> {
        self.pauses
            .iter()
            .filter(move |(_, reach)| reach.has(cluster))
            .map(|(id, _)| id)
    }

    pub fn is_external_in(&self, cluster: &str) -> bool {
        self.external.has(cluster) || self.inherited.has(cluster)
    }

    pub fn paused(&self) -> Reach {
        self.pauses
            .values()
            .fold(Reach::NONE, |all, reach| all.or(reach))
    }

    /// The merge patch that makes `carrier` show this ledger; `None` if it does.
    pub fn patch(mut self, carrier: &Value, members: &[String]) -> Option<Value> {
        self.written = self
            .paused()
            .or(&self.external)
            .or(&self.inherited)
            .expressible(members);
        let is_needed = !self.pauses.is_empty() || !self.inherited.is_empty();
        let text = is_needed.then(|| json!(self).to_string());
        let mut patch = json!({
            "metadata": {"annotations": {LEDGER: text}},
            "spec": {"suspension": self.written.suspension_patch()},
        });
        if carrier.kind() == "ResourceBinding" && carrier["spec"]["placement"].is_null() {
            patch["spec"]["requiredBy"] = self.requiring_itself(carrier).into();
        }
        let is_shown = carrier.annotation(LEDGER) == text.unwrap_or_default()
            && Reach::suspended_by(carrier) == self.written;
        (!is_shown).then_some(patch)
    }

    /// Karmada deletes a dependency as soon as its workload's template stops referring to it, although
    /// the paused pods still do. So its binding is made to require itself in the held clusters.
    fn requiring_itself(&self, follower: &Value) -> Vec<Value> {
        let mut parents = follower.items("/spec/requiredBy").to_vec();
        parents.retain(|parent| parent["name"] != follower.name());
        let paused = self.paused();
        let held = binding::clusters(follower)
            .into_iter()
            .filter(|cluster| paused.has(cluster));
        let held = Vec::from_iter(held.map(|name| json!({"name": name})));
        if !held.is_empty() {
            parents.push(json!({"namespace": follower.namespace(), "name": follower.name(), "clusters": held}));
        }
        parents
    }
}

#[cfg(test)]
mod tests;
