//! Which policies are left without a purpose when objects leave Karmada.

use serde_json::{Value, json};

use crate::key::Key;
use crate::markers::CREATED_BY_JOB;
use crate::object::Object;
use crate::own_values::rules::is_gateways;
use crate::policy::{OverridePolicy, OverrideRule};

/// An object that leaves, and its clusters if it leaves only some.
pub type Departure<'a> = (&'a Key, Option<Vec<&'a str>>);

pub enum Tidying {
    Delete,
    /// A merge patch that drops the selectors of the objects, or the rules for the clusters that they leave.
    Trim(Value),
}

/// Nothing for a policy that could select any other object, or that a person wrote for others too.
pub fn of(policy: &Value, departures: &[Departure<'_>]) -> Option<Tidying> {
    let departure = |selector: &Value| {
        let namespace = selector["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty());
        let place = (
            namespace.unwrap_or(policy.namespace()),
            selector.text("/name"),
        );
        departures
            .iter()
            .find(|(key, _)| key.place() == place && key.group_kind() == selector.group_kind())
    };
    // A converted policy names it in `dependentOverrides`, and would wait for it for good.
    let may_be_awaited = is_gateways(policy) && policy.annotation(CREATED_BY_JOB).is_empty();
    let is_spent = |selector: &&Value| {
        departure(selector).is_some_and(|(_, left)| {
            left.as_ref()
                .is_none_or(|left| !may_be_awaited && addresses_only(policy, left))
        })
    };
    let selectors = policy.items("/spec/resourceSelectors");
    let (spent, kept): (Vec<_>, Vec<_>) = selectors.iter().partition(is_spent);
    match (spent.is_empty(), kept.is_empty(), selectors) {
        (false, true, _) => Some(Tidying::Delete),
        _ if !is_gateways(policy) => None,
        (false, false, _) => Some(Tidying::Trim(json!({"spec": {"resourceSelectors": kept}}))),
        (true, _, [only]) => {
            without_clusters(policy, departure(only)?.1.as_ref()?).map(Tidying::Trim)
        }
        (true, ..) => None,
    }
}

/// Whether an override policy has rules for no cluster but these.
fn addresses_only(policy: &Value, clusters: &[&str]) -> bool {
    let is_only_for_those = |rule: &OverrideRule| {
        let names = &rule.target_cluster.cluster_names;
        !names.is_empty() && names.iter().all(|name| clusters.contains(&name.as_str()))
    };
    policy.kind().ends_with("OverridePolicy")
        && OverridePolicy::parse(policy.clone())
            .is_ok_and(|policy| policy.rules().iter().all(is_only_for_those))
}

/// The patch after which an override policy knows nothing of these clusters.
fn without_clusters(policy: &Value, clusters: &[&str]) -> Option<Value> {
    let before = policy.items("/spec/overrideRules");
    let mut rules = before.to_vec();
    rules.retain_mut(|rule| {
        let was_named = !rule.items("/targetCluster/clusterNames").is_empty();
        for list in ["/targetCluster/clusterNames", "/targetCluster/exclude"] {
            if let Some(Value::Array(names)) = rule.pointer_mut(list) {
                names.retain(|name| !clusters.contains(&name.text("")));
            }
        }
        if rule["targetCluster"] == json!({"exclude": []}) {
            rule.discard("/targetCluster");
        }
        !was_named || !rule.items("/targetCluster/clusterNames").is_empty()
    });
    (rules != before).then(|| json!({"spec": {"overrideRules": rules}}))
}
