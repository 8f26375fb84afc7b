//! What a pause holds. `ledger` records it on each policy or binding, and `split` gives one object a policy of its own.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::ledger::Ledger;
use crate::key::Key;
use crate::snapshot::{Chain, Snapshot};

pub mod ledger;
pub mod split;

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
