//! Which policies a rollback leaves without a purpose.

use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::policy::{OverridePolicy, OverrideRule};
use serde_json::{Value, json};

use super::needs::Released;

pub enum Tidying {
    Delete,
    /// A merge patch that drops the selectors of released objects.
    Trim(Value),
}

/// Nothing for a policy that could select any other object, or that a person wrote for others too.
pub fn of(policy: &Value, released: &[Released]) -> Option<Tidying> {
    let is_spent = |selector: &&Value| {
        let namespace = selector["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or(policy.namespace());
        let is_named = |item: &&Released| {
            item.key.name == selector.text("/name")
                && (item.key.kind.group(), &*item.key.kind.kind) == selector.group_kind()
                && item.key.namespace == namespace
        };
        released
            .iter()
            .find(is_named)
            .is_some_and(|item| item.is_whole || addresses_only(policy, item))
    };
    let (spent, kept): (Vec<_>, Vec<_>) = policy
        .items("/spec/resourceSelectors")
        .iter()
        .partition(is_spent);
    match (spent.is_empty(), kept.is_empty()) {
        (true, _) => None,
        (false, true) => Some(Tidying::Delete),
        (false, false) => (!policy.annotation(CREATED_BY_JOB).is_empty())
            .then(|| Tidying::Trim(json!({"spec": {"resourceSelectors": kept}}))),
    }
}

/// Whether an override policy has rules for no cluster but those that the object leaves.
fn addresses_only(policy: &Value, released: &Released) -> bool {
    let is_left = |name: &String| {
        released
            .instances
            .iter()
            .any(|instance| *name == instance.cluster)
    };
    let is_only_for_those = |rule: &OverrideRule| {
        let names = &rule.target_cluster.cluster_names;
        !names.is_empty() && names.iter().all(is_left)
    };
    policy.kind().ends_with("OverridePolicy")
        && OverridePolicy::parse(policy.clone())
            .is_ok_and(|policy| policy.rules().iter().all(is_only_for_those))
}
