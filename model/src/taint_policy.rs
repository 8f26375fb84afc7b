//! What makes a ClusterTaintPolicy valid, and what Karmada does with one.

use karmada_gateway_proto::v1::{Taint, TaintEffect};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::object::Object;
use crate::placement::Affinity;
use crate::{labels, taints};

pub const ADD_ON: &str = "/spec/addOnConditions";
pub const REMOVE_ON: &str = "/spec/removeOnConditions";
const STATUSES: [&str; 3] = ["True", "False", "Unknown"];

/// Karmada admits all of these faults. Some never match, and a bad taint blocks every other policy on its cluster.
pub fn check(policy: &Value) -> Result<(), String> {
    let own = taints::of(policy);
    if own.is_empty() {
        return Err("taints must have at least one".to_owned());
    }
    taints::check(&own)?;
    if policy.items(ADD_ON).is_empty() && policy.items(REMOVE_ON).is_empty() {
        return Err(
            "give addOnConditions or removeOnConditions; an empty list never matches".to_owned(),
        );
    }
    for list in [ADD_ON, REMOVE_ON] {
        check_conditions(policy.items(list))
            .map_err(|why| format!("in {}, {why}", list.trim_start_matches("/spec/")))?;
    }
    check_target(&policy["spec"]["targetClusters"])
        .map_err(|why| format!("in targetClusters, {why}"))
}

fn check_conditions(tests: &[Value]) -> Result<(), String> {
    for (index, test) in tests.iter().enumerate() {
        let kind = test.text("/conditionType");
        let statuses = test.items("/statusValues");
        labels::check_key(kind)
            .map_err(|_| format!("conditionType must be a name such as Ready, not {kind:?}"))?;
        if !["In", "NotIn"].contains(&test.text("/operator")) {
            return Err(format!(
                "the operator must be In or NotIn, not {:?}",
                test.text("/operator")
            ));
        } else if statuses.is_empty()
            || !statuses
                .iter()
                .all(|status| STATUSES.contains(&status.text("")))
        {
            return Err(format!(
                "statusValues must be some of \"True\", \"False\" and \"Unknown\", not {}",
                test["statusValues"]
            ));
        } else if !STATUSES.iter().any(|status| passes(test, status)) {
            return Err(format!("no status of {kind} can pass"));
        } else if tests[..index]
            .iter()
            .any(|earlier| earlier["conditionType"] == kind)
        {
            return Err(format!(
                "{kind} is tested twice; the tests combine with \"and\", so list its statuses in one"
            ));
        }
    }
    Ok(())
}

fn check_target(target: &Value) -> Result<(), String> {
    labels::check_selector(&target["labelSelector"])?;
    for requirement in target.items("/fieldSelector/matchExpressions") {
        let key = requirement.text("/key");
        if !["provider", "region", "zone"].contains(&key) {
            return Err(format!(
                "a fieldSelector's key must be provider, region or zone, not {key:?}"
            ));
        } else if !["In", "NotIn"].contains(&requirement.text("/operator"))
            || requirement.items("/values").is_empty()
        {
            return Err(format!(
                "the test of {key} must be In or NotIn, with values"
            ));
        }
    }
    Ok(())
}

fn passes(test: &Value, status: &str) -> bool {
    let is_listed = test
        .items("/statusValues")
        .iter()
        .any(|value| value == status);
    test["operator"] == if is_listed { "In" } else { "NotIn" }
}

fn matches(tests: &[Value], cluster: &Cluster) -> bool {
    let is_passed = |test: &Value| {
        cluster
            .condition(test.text("/conditionType"))
            .is_some_and(|condition| passes(test, condition.text("/status")))
    };
    !tests.is_empty() && tests.iter().all(is_passed)
}

pub fn targets(policy: &Value, cluster: &Cluster) -> bool {
    let target = Affinity::deserialize(&policy["spec"]["targetClusters"]);
    target.unwrap_or_default().matches(cluster)
}

pub fn adds_now(policy: &Value, cluster: &Cluster) -> bool {
    targets(policy, cluster)
        && matches(policy.items(ADD_ON), cluster)
        && !matches(policy.items(REMOVE_ON), cluster)
}

/// Karmada never changes the value of a taint that is there.
pub fn add(list: &mut Vec<Taint>, more: &[Taint]) {
    let new: Vec<_> = more
        .iter()
        .filter(|taint| !taints::has(list, taint))
        .cloned()
        .collect();
    list.extend(new);
}

/// `all` are the policies, oldest first. Each adds and then removes, so the newest has the last word.
pub fn effect(policy: &Value, all: &[Value], cluster: &Cluster) -> TaintEffect {
    let before = cluster.spec.taints.clone();
    let mut after = before.clone();
    for each in all.iter().filter(|policy| targets(policy, cluster)) {
        let its = taints::of(each);
        if matches(each.items(ADD_ON), cluster) {
            add(&mut after, &its);
        }
        if matches(each.items(REMOVE_ON), cluster) {
            after.retain(|taint| !taints::has(&its, taint));
        }
    }
    let own = taints::of(policy);
    let only_in = |list: &[Taint], other: &[Taint]| {
        list.iter()
            .filter(|taint| taints::has(&own, taint) && !taints::has(other, taint))
            .cloned()
            .collect()
    };
    TaintEffect {
        cluster: cluster.name().to_owned(),
        matches_add: matches(policy.items(ADD_ON), cluster),
        matches_remove: matches(policy.items(REMOVE_ON), cluster),
        present: only_in(&before, &[]),
        added: only_in(&after, &before),
        removed: only_in(&before, &after),
    }
}

/// The taints of `old` on a cluster that none of the `remaining` policies would ever remove. It may have
/// set them before the cluster's labels changed.
pub fn abandoned(old: &Value, remaining: &[Value], cluster: &Cluster) -> Vec<Taint> {
    let is_tended = |taint: &Taint| {
        taints::is_automatic(taint)
            || remaining
                .iter()
                .any(|policy| targets(policy, cluster) && taints::has(&taints::of(policy), taint))
    };
    let own = taints::of(old);
    cluster
        .spec
        .taints
        .clone()
        .into_iter()
        .filter(|taint| taints::has(&own, taint) && !is_tended(taint))
        .collect()
}

/// What is valid, and probably not meant.
pub fn doubts(policy: &Value, clusters: &[Cluster]) -> Vec<String> {
    let targeted = clusters
        .iter()
        .filter(|cluster| targets(policy, cluster))
        .collect::<Vec<_>>();
    let mut found = Vec::new();
    let named = policy
        .items("/spec/targetClusters/clusterNames")
        .iter()
        .chain(policy.items("/spec/targetClusters/exclude"));
    found.extend(
        named
            .filter(|name| clusters.iter().all(|cluster| *name != cluster.name()))
            .map(|name| format!("Karmada has no member {name}")),
    );
    if targeted.is_empty() {
        found.push("it targets no cluster".to_owned());
    }
    for kind in policy
        .items(ADD_ON)
        .iter()
        .chain(policy.items(REMOVE_ON))
        .map(|test| test.text("/conditionType"))
    {
        let doubt = format!(
            "none of its clusters has the condition {kind}, so that test does not pass, even with NotIn"
        );
        if !targeted.is_empty()
            && targeted
                .iter()
                .all(|cluster| cluster.condition(kind).is_none())
            && !found.contains(&doubt)
        {
            found.push(doubt);
        }
    }
    if policy.items(REMOVE_ON).is_empty() {
        found.push(
            "it has no removeOnConditions, so its taints stay until they are removed by hand"
                .to_owned(),
        );
    }
    let readiness = policy
        .items(ADD_ON)
        .iter()
        .find(|test| test["conditionType"] == "Ready");
    if readiness.is_some_and(|test| passes(test, "False") != passes(test, "Unknown")) {
        found.push(
            "a lost Push member has Ready=False and a lost Pull \
             member Ready=Unknown, and it matches only one of those"
                .to_owned(),
        );
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(list: &str, kind: &str, operator: &str) -> Value {
        json!({"spec": {list: [{"conditionType": kind, "operator": operator, "statusValues": ["True"]}], "taints": [{"key": "k", "effect": "NoSchedule"}]}})
    }

    #[test]
    fn a_newer_policy_has_the_last_word_and_an_absent_condition_never_matches() {
        let cluster = Cluster::parse(
            json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        )
        .unwrap();
        let (adding, removing) = (
            policy("addOnConditions", "Ready", "In"),
            policy("removeOnConditions", "Ready", "In"),
        );
        let added = |all: [&Value; 2]| {
            effect(&adding, &all.map(Value::clone), &cluster)
                .added
                .len()
        };
        assert_eq!(
            [added([&adding, &removing]), added([&removing, &adding])],
            [0, 1]
        );
        assert!(!adds_now(
            &policy("addOnConditions", "Healthy", "NotIn"),
            &cluster
        ));
    }
}
