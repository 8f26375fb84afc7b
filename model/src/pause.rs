//! What a pause holds. `ledger` records it on each policy or binding, and `split` gives one object a policy of its own.
//!
//! `version` is what it keeps of each template, and `restoration` the way back to that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::ledger::Ledger;
use crate::key::Key;
use crate::object::Object;
use crate::policy::ResourceSelector;
use crate::snapshot::{Chain, Snapshot};

pub mod ledger;
pub mod restoration;
pub mod split;
pub mod version;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PauseTarget {
    Policy(Key),
    Workload(Key),
    Everything,
}

/// What the pause found when it was set.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub objects: Vec<Covered>,
    /// Dependencies that it leaves free, because an unpaused workload needs them too.
    pub shared: Vec<Covered>,
    /// The policies that it holds whole, and so whatever they claim later.
    pub policies: BTreeSet<Key>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Covered {
    pub key: Key,
    pub clusters: Vec<String>,
    pub policy: Option<Key>,
    /// The UID of its Work in each of those clusters.
    #[serde(default)]
    pub works: BTreeMap<String, String>,
}

impl Covered {
    /// How it has been taken from a cluster that it was paused in, as a clause.
    pub fn departure(&self, snapshot: &Snapshot, cluster: &str) -> Option<String> {
        let binding = snapshot.binding(&self.key);
        if let Some(task) = binding.and_then(|binding| binding.spec.eviction(cluster)) {
            return Some(format!(
                "is being evicted from {cluster}, for the reason {}",
                task.reason
            ));
        }
        let work = snapshot.work(&self.key, cluster);
        let is_same = |paused: &String| {
            work.is_some_and(|work| work.uid() == paused && !work.is_being_deleted())
        };
        if binding.is_none_or(|binding| !binding.clusters().contains(cluster)) {
            Some(format!(
                "has left {cluster}: it was deleted, placed elsewhere, scaled out of it or evicted"
            ))
        } else if self.works.get(cluster).is_none_or(is_same) {
            None
        } else {
            Some(format!(
                "has left {cluster}, as by an eviction; it is placed there again, but the pause keeps it from being written"
            ))
        }
    }
}

impl PauseTarget {
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Policy(key) | Self::Workload(key) => Some(key),
            Self::Everything => None,
        }
    }

    /// Where all that it affects is; empty for anywhere.
    pub fn namespace(&self) -> &str {
        self.key().map_or("", |key| &key.namespace)
    }
}

impl fmt::Display for PauseTarget {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key() {
            Some(key) => key.fmt(out),
            None => out.write_str("everything"),
        }
    }
}

impl Coverage {
    /// Whether a selector names one of its objects, and so can select nothing that comes later.
    pub fn lists(&self, selector: &ResourceSelector) -> bool {
        !selector.name.is_empty()
            && self
                .objects
                .iter()
                .any(|covered| selector.may_select(&covered.key))
    }

    pub fn has(&self, key: &Key, chain: &Chain) -> bool {
        let is_listed = self
            .objects
            .binary_search_by(|covered| covered.key.cmp(key))
            .is_ok();
        is_listed
            || chain
                .policy()
                .is_some_and(|policy| self.policies.contains(&policy))
    }

    /// Whether the paused pods depend on an object that the pause does not hold.
    pub fn shares(&self, key: &Key) -> bool {
        self.shared.iter().any(|shared| shared.key == *key)
    }
}

impl Snapshot {
    /// What decides an object's suspension: its policy, or with none its binding.
    pub fn suspender_of<'a>(&'a self, chain: &'a Chain) -> &'a Value {
        let policy = self.policy_of(chain).map(|(_, policy)| &**policy);
        policy.or(chain.binding.as_deref()).unwrap_or(&Value::Null)
    }

    pub fn ledger_of(&self, key: &Key) -> Ledger {
        let chain = self.chains.get(key);
        chain
            .map(|chain| Ledger::of(self.suspender_of(chain)))
            .unwrap_or_default()
    }

    /// The policy that a split object goes back to, if that has come to place it differently.
    pub fn diverged_origin(&self, chain: &Chain) -> Option<Key> {
        let (_, copy) = self.policy_of(chain)?;
        let origin = split::origin_of(copy)?;
        let is_alike = self.policies.get(&origin).is_some_and(|policy| {
            policy.spec.placement == copy.spec.placement
                && chain
                    .template
                    .present()
                    .is_none_or(|template| policy.selects(template))
        });
        (!is_alike).then_some(origin)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::binding::Binding;
    use crate::kinds::DEPLOYMENTS;
    use crate::work::Work;

    #[test]
    fn a_copy_has_departed_from_the_start_of_its_eviction_and_although_it_is_placed_again() {
        let covered = Covered {
            key: Key::new(&DEPLOYMENTS, "shop", "web"),
            clusters: vec!["a".into()],
            policy: None,
            works: [("a".into(), "paused".into())].into(),
        };
        let departure = |spec: Value, uid: &str| {
            let mut snapshot = Snapshot::default();
            let chain = snapshot.chains.entry(covered.key.clone()).or_default();
            chain.binding = Some(Binding::parse(json!({"spec": spec})).unwrap());
            chain.works.insert(
                "a".into(),
                Work::parse(json!({"metadata": {"uid": uid}})).unwrap(),
            );
            covered.departure(&snapshot, "a").unwrap_or_default()
        };
        let placed = json!({"clusters": [{"name": "a"}]});
        assert_eq!(departure(placed.clone(), "paused"), "");
        assert!(departure(placed, "later").contains("placed there again"));
        assert!(departure(json!({}), "paused").starts_with("has left a:"));
        let evicting =
            json!({"gracefulEvictionTasks": [{"fromCluster": "a", "reason": "TaintUntolerated"}]});
        assert!(departure(evicting, "paused").contains("being evicted"));
    }
}
