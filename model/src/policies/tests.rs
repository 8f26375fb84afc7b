use serde_json::json;

use super::*;

fn web() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}}})
}

/// A policy with one selector of Deployments, narrowed by `narrowing`.
fn policy(namespace: &str, name: &str, priority: i64, narrowing: Value) -> Value {
    let mut selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    json_patch::merge(&mut selector, &narrowing);
    json!({"metadata": {"namespace": namespace, "name": name},
        "spec": {"priority": priority, "resourceSelectors": [selector]}})
}

fn by_labels(app: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}})
}

fn names(policies: Vec<&Value>) -> Vec<&str> {
    policies.into_iter().map(Object::name).collect()
}

#[test]
fn a_selector_matches_by_name_then_labels_then_kind() {
    let name_and_other_labels =
        json!({"name": "web", "labelSelector": {"matchLabels": {"app": "db"}}});
    for (narrowing, expected) in [
        (json!({}), Some(Specificity::Kind)),
        (by_labels("web"), Some(Specificity::Labels)),
        (json!({"labelSelector": {}}), Some(Specificity::Labels)),
        (name_and_other_labels, Some(Specificity::Name)),
        (by_labels("db"), None),
        (json!({"name": "db"}), None),
        (json!({"apiVersion": "apps/v1beta1"}), None),
        (json!({"kind": "StatefulSet"}), None),
        (json!({"namespace": "other"}), None),
    ] {
        let policy = policy("", "p", 0, narrowing.clone());
        assert_eq!(specificity(&policy, &web()), expected, "{narrowing}");
    }
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    assert!(selects(&policy("shop", "p", 0, json!({})), &web()));
    assert!(!selects(&policy("other", "p", 0, json!({})), &web()));
}

#[test]
fn without_selectors_only_an_override_selects_everything_in_its_scope() {
    let bare = |kind, namespace| json!({"kind": kind, "metadata": {"namespace": namespace}});
    let role = json!({"kind": "ClusterRole", "metadata": {"name": "view"}});
    assert!(selects(&bare("OverridePolicy", "shop"), &web()));
    assert!(selects(&bare("ClusterOverridePolicy", ""), &web()));
    assert!(selects(&bare("ClusterOverridePolicy", ""), &role));
    assert!(!selects(&bare("OverridePolicy", "shop"), &role));
    assert!(!selects(&bare("PropagationPolicy", "shop"), &web()));
}

#[test]
fn claims_go_by_scope_priority_specificity_and_name() {
    let policies = [
        policy("", "cluster-wide", 9, json!({"name": "web"})),
        policy("shop", "b", 0, json!({})),
        policy("shop", "a", 0, json!({})),
        policy("shop", "labels", 0, by_labels("web")),
        policy("shop", "named", 0, json!({"name": "web"})),
        policy("shop", "urgent", 1, json!({})),
        policy("shop", "unrelated", 5, by_labels("db")),
    ];
    assert_eq!(
        names(claim_order(&policies, &web())),
        ["urgent", "named", "labels", "a", "b", "cluster-wide"]
    );
    assert_eq!(
        names(override_order(&policies, &web())),
        ["cluster-wide", "a", "b", "urgent", "labels", "named"]
    );
}

#[test]
fn an_affinity_names_the_part_that_rules_a_cluster_out() {
    let cluster = json!({"metadata": {"name": "east", "labels": {"app": "web"}},
        "spec": {"region": "eu", "zones": ["a", "b"]}});
    let field = |key, operator, values: &[&str]| {
        json!({"fieldSelector": {"matchExpressions": [
            {"key": key, "operator": operator, "values": values}]}})
    };
    for (affinity, expected) in [
        (Value::Null, None),
        (json!({"clusterNames": []}), None),
        (json!({"clusterNames": ["west", "east"]}), None),
        (json!({"clusterNames": ["west"]}), Some(Mismatch::NotNamed)),
        (
            json!({"clusterNames": ["east"], "exclude": ["east"]}),
            Some(Mismatch::Excluded),
        ),
        (by_labels("web"), None),
        (by_labels("db"), Some(Mismatch::Labels)),
        (field("region", "In", &["eu"]), None),
        (field("zone", "In", &["b", "c"]), None),
        (field("provider", "NotIn", &["aws"]), None),
        (field("zone", "NotIn", &["b"]), Some(Mismatch::Fields)),
        (field("provider", "In", &["aws"]), Some(Mismatch::Fields)),
        (field("provider", "Exists", &[]), Some(Mismatch::Fields)),
    ] {
        let found = affinity_mismatch(&affinity, &cluster);
        assert_eq!(found, expected, "{affinity}");
        assert_eq!(affinity_matches(&affinity, &cluster), expected.is_none());
    }
}

#[test]
fn both_forms_of_override_rules_address_clusters() {
    let east = json!({"metadata": {"name": "east"}});
    let rule = |name, id| json!({"targetCluster": {"clusterNames": [name]}, "overriders": id});
    let rules = [rule("west", 1), rule("east", 2), json!({"overriders": 3})];
    let current = json!({"spec": {"overrideRules": rules}});
    assert_eq!(overriders_for(&current, &east), [2, 3]);
    assert_eq!(overriders_for(&json!({"spec": rules[1]}), &east), [2]);
    assert!(overriders_for(&json!({"spec": rules[0]}), &east).is_empty());
}

#[test]
fn a_toleration_must_cover_key_value_and_effect() {
    let cluster =
        json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}});
    for (toleration, covers) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "gpu", "value": "yes"}), true),
        (json!({"key": "gpu"}), false),
        (json!({"key": "ssd", "operator": "Exists"}), false),
        (json!({"operator": "Exists", "effect": "NoExecute"}), false),
    ] {
        let placement = json!({"clusterTolerations": [toleration]});
        let taint = untolerated_taint(&placement, &cluster);
        assert_eq!(taint.is_none(), covers, "{placement}");
    }
}
