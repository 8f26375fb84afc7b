//! Which templates a policy selects, and which clusters it addresses.

use std::cmp::Reverse;

use karmada_gateway_proto::v1::ObjectRef;
use serde_json::Value;

use crate::object::{Object, selector_matches};

/// How closely a policy's selectors name a template, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Specificity {
    Kind,
    Labels,
    Name,
}

/// Whether a propagation or override policy, of either scope, selects a template.
pub fn selects(policy: &Value, object: &Value) -> bool {
    specificity(policy, object).is_some()
}

/// Whether a propagation policy selects this object, were its labels to fit.
pub fn may_select(policy: &Value, object: &ObjectRef) -> bool {
    let allows = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
    allows(policy.namespace(), &object.namespace)
        && policy.items("/spec/resourceSelectors").iter().any(|it| {
            it.kind() == object.kind
                && allows(it.text("/namespace"), &object.namespace)
                && allows(it.text("/name"), &object.name)
        })
}

/// The closest of the policy's selectors that match `object`, if any does.
pub fn specificity(policy: &Value, object: &Value) -> Option<Specificity> {
    if !is_cluster_wide(policy) && policy.namespace() != object.namespace() {
        return None;
    }
    let selectors = policy.items("/spec/resourceSelectors");
    if selectors.is_empty() {
        // The items of a list may lack their kind, so an override is told by what it cannot have.
        let propagates =
            policy.kind().ends_with("PropagationPolicy") || !policy["spec"]["placement"].is_null();
        return (!propagates).then_some(Specificity::Kind);
    }
    let matches = selectors
        .iter()
        .filter_map(|each| selected_by(each, object));
    matches.max()
}

fn is_cluster_wide(policy: &Value) -> bool {
    policy.namespace().is_empty()
}

fn selected_by(selector: &Value, object: &Value) -> Option<Specificity> {
    let namespace = selector.text("/namespace");
    if selector.text("/apiVersion") != object.text("/apiVersion")
        || selector.text("/kind") != object.kind()
        || !(namespace.is_empty() || namespace == object.namespace())
    {
        return None;
    }
    match (selector.text("/name"), &selector["labelSelector"]) {
        ("", Value::Null) => Some(Specificity::Kind),
        ("", labels) => {
            selector_matches(labels, &object["metadata"]["labels"]).then_some(Specificity::Labels)
        }
        (name, _) => (name == object.name()).then_some(Specificity::Name),
    }
}

pub fn priority(policy: &Value) -> i64 {
    policy["spec"]["priority"].as_i64().unwrap_or_default()
}

/// The propagation policies that select `object`. The first would claim it, were it unclaimed.
pub fn claim_order<'a>(
    policies: impl IntoIterator<Item = &'a Value>,
    object: &Value,
) -> Vec<&'a Value> {
    selecting(policies, object, |policy, specificity| {
        (Reverse(priority(policy)), Reverse(specificity))
    })
}

/// The override policies that select `object`, in the order in which Karmada applies them.
pub fn override_order<'a>(
    policies: impl IntoIterator<Item = &'a Value>,
    object: &Value,
) -> Vec<&'a Value> {
    let mut ordered = selecting(policies, object, |_, specificity| specificity);
    ordered.sort_by_key(|policy| !is_cluster_wide(policy));
    ordered
}

/// The policies that select `object`: namespaced ones first, then by `rank`, then by name.
fn selecting<'a, Rank: Ord>(
    policies: impl IntoIterator<Item = &'a Value>,
    object: &Value,
    rank: impl Fn(&Value, Specificity) -> Rank,
) -> Vec<&'a Value> {
    let mut ranked: Vec<_> = policies
        .into_iter()
        .filter_map(|policy| {
            let rank = rank(policy, specificity(policy, object)?);
            Some(((is_cluster_wide(policy), rank, policy.name()), policy))
        })
        .collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

/// The `overriders` of each rule that addresses `cluster`, in order.
pub fn overriders_for<'a>(policy: &'a Value, cluster: &Value) -> Vec<&'a Value> {
    override_rules(policy)
        .iter()
        .filter(|rule| affinity_matches(&rule["targetCluster"], cluster))
        .map(|rule| &rule["overriders"])
        .collect()
}

/// An override policy's rules. In the deprecated form, the spec itself is the only one.
pub fn override_rules(policy: &Value) -> &[Value] {
    match policy.items("/spec/overrideRules") {
        [] => std::slice::from_ref(&policy["spec"]),
        rules => rules,
    }
}

/// The part of a `ClusterAffinity` that rules a cluster out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Excluded,
    NotNamed,
    Labels,
    Fields,
}

/// A placement's groups of clusters, in the order in which the scheduler tries them.
pub fn affinities(placement: &Value) -> &[Value] {
    match placement.items("/clusterAffinities") {
        [] => std::slice::from_ref(&placement["clusterAffinity"]),
        groups => groups,
    }
}

/// Whether the replicas are shared out among the clusters, rather than run in each.
pub fn divides_replicas(placement: &Value) -> bool {
    let scheduling = &placement["replicaScheduling"];
    !scheduling.is_null() && scheduling["replicaSchedulingType"] != "Duplicated"
}

/// Whether a `ClusterAffinity` admits a Cluster object. Null admits all.
pub fn affinity_matches(affinity: &Value, cluster: &Value) -> bool {
    affinity_mismatch(affinity, cluster).is_none()
}

/// `Excluded` and `NotNamed` come first, and need only the cluster's name.
pub fn affinity_mismatch(affinity: &Value, cluster: &Value) -> Option<Mismatch> {
    let lists = |names: &[Value]| names.iter().any(|name| name == cluster.name());
    let names = affinity.items("/clusterNames");
    let fields = affinity.items("/fieldSelector/matchExpressions");
    if lists(affinity.items("/exclude")) {
        Some(Mismatch::Excluded)
    } else if !names.is_empty() && !lists(names) {
        Some(Mismatch::NotNamed)
    } else if !selector_matches(&affinity["labelSelector"], &cluster["metadata"]["labels"]) {
        Some(Mismatch::Labels)
    } else if !fields.iter().all(|field| field_matches(field, cluster)) {
        Some(Mismatch::Fields)
    } else {
        None
    }
}

fn field_matches(requirement: &Value, cluster: &Value) -> bool {
    let values = match requirement.text("/key") {
        "zone" => cluster.items("/spec/zones"),
        key @ ("provider" | "region") => match &cluster["spec"][key] {
            value if value.text("").is_empty() => &[],
            value => std::slice::from_ref(value),
        },
        _ => &[],
    };
    let wanted = requirement.items("/values");
    let overlaps = values.iter().any(|value| wanted.contains(value));
    match requirement.text("/operator") {
        "In" => overlaps,
        "NotIn" => !overlaps,
        "Exists" => !values.is_empty(),
        "DoesNotExist" => values.is_empty(),
        _ => false,
    }
}

/// Whether a toleration covers a taint.
pub fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let any_or_same = |field| [taint.text(field), ""].contains(&toleration.text(field));
    any_or_same("/effect")
        && any_or_same("/key")
        && match toleration.text("/operator") {
            "" | "Equal" => toleration.text("/value") == taint.text("/value"),
            operator => operator == "Exists",
        }
}

/// The first taint of `cluster` that keeps a placement from being scheduled there anew.
pub fn untolerated_taint<'a>(placement: &Value, cluster: &'a Value) -> Option<&'a Value> {
    let tolerations = placement.items("/clusterTolerations");
    cluster.items("/spec/taints").iter().find(|taint| {
        matches!(taint.text("/effect"), "NoSchedule" | "NoExecute")
            && !tolerations.iter().any(|each| tolerates(each, taint))
    })
}

#[cfg(test)]
mod tests;
