use karmada_gateway_proto::Timestamp;
use serde_json::json;

use super::*;
use crate::placement::Mismatch;

fn web() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}}})
}

/// A policy with one selector of Deployments, narrowed by `narrowing`.
fn policy(namespace: &str, name: &str, priority: i64, narrowing: Value) -> Policy {
    let mut selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    json_patch::merge(&mut selector, &narrowing);
    Policy::parse(json!({"metadata": {"namespace": namespace, "name": name},
        "spec": {"priority": priority, "resourceSelectors": [selector]}}))
    .unwrap()
}

fn by_labels(app: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}})
}

fn names<Spec>(policies: Vec<&Typed<Spec>>) -> Vec<&str> {
    policies.into_iter().map(|policy| policy.name()).collect()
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
        assert_eq!(policy.specificity(&web()), expected, "{narrowing}");
    }
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    assert!(policy("shop", "p", 0, json!({})).selects(&web()));
    assert!(!policy("other", "p", 0, json!({})).selects(&web()));
}

#[test]
fn without_selectors_only_an_override_selects_everything_in_its_scope() {
    let bare =
        |namespace| OverridePolicy::parse(json!({"metadata": {"namespace": namespace}})).unwrap();
    let role = json!({"kind": "ClusterRole", "metadata": {"name": "view"}});
    assert!(bare("shop").selects(&web()));
    assert!(bare("").selects(&web()));
    assert!(bare("").selects(&role));
    assert!(!bare("shop").selects(&role));
    assert!(!Policy::default().selects(&web()));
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
        names(override_order(
            &policies.map(|policy| OverridePolicy::parse((*policy).clone()).unwrap()),
            &web()
        )),
        ["cluster-wide", "a", "b", "urgent", "labels", "named"]
    );
}

#[test]
fn an_affinity_names_the_part_that_rules_a_cluster_out() {
    let cluster = Cluster::parse(
        json!({"metadata": {"name": "east", "labels": {"app": "web"}},
        "spec": {"region": "eu", "zones": ["a", "b"]}}),
    )
    .unwrap();
    let field = |key, operator, values: &[&str]| {
        json!({"fieldSelector": {"matchExpressions": [
            {"key": key, "operator": operator, "values": values}]}})
    };
    for (affinity, expected) in [
        (json!({}), None),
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
        let found = Affinity::deserialize(&affinity).unwrap().mismatch(&cluster);
        assert_eq!(found, expected, "{affinity}");
    }
    let mut older = cluster;
    older.spec.scheduler = crate::release::SchedulerRelease::V1_17;
    for (zones, is_match) in [(&["b", "c"][..], false), (&["a", "b", "c"], true)] {
        let affinity = Affinity::deserialize(&field("zone", "In", zones)).unwrap();
        assert_eq!(affinity.matches(&older), is_match, "{zones:?}");
    }
}

#[test]
fn both_forms_of_override_rules_address_clusters() {
    let east = Cluster::parse(json!({"metadata": {"name": "east"}})).unwrap();
    let rule = |name, id| json!({"targetCluster": {"clusterNames": [name]}, "overriders": id});
    let applied = |spec: Value| -> Value {
        OverridePolicy::parse(json!({"spec": spec}))
            .unwrap()
            .overriders_for(&east)
            .cloned()
            .collect()
    };
    assert_eq!(
        applied(json!({"overrideRules": [rule("west", 1), rule("east", 2), {"overriders": 3}]})),
        json!([2, 3])
    );
    assert_eq!(applied(rule("east", 2)), json!([2]));
    assert_eq!(applied(rule("west", 1)), json!([]));
}

#[test]
fn a_toleration_must_cover_key_value_and_effect() {
    let cluster = Cluster::parse(
        json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}}),
    )
    .unwrap();
    for (toleration, covers) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "gpu", "value": "yes"}), true),
        (json!({"key": "gpu"}), false),
        (json!({"key": "ssd", "operator": "Exists"}), false),
        (json!({"operator": "Exists", "effect": "NoExecute"}), false),
    ] {
        let placement =
            Placement::deserialize(json!({"clusterTolerations": [toleration]})).unwrap();
        assert_eq!(
            placement.untolerated_taint(&cluster).is_none(),
            covers,
            "{toleration}"
        );
    }
}

#[test]
fn the_first_matching_toleration_decides_and_its_time_runs_from_the_taint() {
    let taint = json!({"key": "drain", "effect": "NoExecute", "timeAdded": Timestamp::from_unix_millis(70_000)});
    let tainted = Cluster::parse(json!({"spec": {"taints": [taint]}})).unwrap();
    let delay = |tolerations: Value| {
        let placement = Placement::deserialize(json!({"clusterTolerations": tolerations})).unwrap();
        placement
            .eviction_delay(&tainted, Timestamp::from_unix_millis(100_000))
            .map(|delay| delay.as_secs())
    };
    let timed = json!({"key": "drain", "operator": "Exists", "tolerationSeconds": 45});
    let lasting = json!({"operator": "Exists"});
    assert_eq!(
        [
            delay(json!([timed, lasting])),
            delay(json!([lasting, timed]))
        ],
        [Some(15), None]
    );
    assert_eq!(
        delay(json!([{"key": "other", "operator": "Exists"}])),
        Some(0)
    );
}

#[test]
fn a_mistyped_field_is_an_error_and_a_null_one_is_absent() {
    let error = Policy::parse(json!({"spec": {"propagateDeps": "hunter2"}})).unwrap_err();
    assert!(
        error.detail.starts_with("spec.propagateDeps") && !error.detail.contains("hunter2"),
        "{error}"
    );
    assert_eq!(
        Policy::parse(json!({"spec": {"placement": null}}))
            .unwrap()
            .spec,
        PolicySpec::default()
    );
}

#[test]
fn a_policy_is_ahead_of_its_own_binding_until_that_has_its_placement_and_suspension() {
    let spec = |cluster: &str, is_suspended: bool| {
        let placement = json!({"clusterAffinity": {"clusterNames": [cluster]}});
        json!({"placement": placement, "suspension": {"dispatching": is_suspended}})
    };
    let policy = |name: &str, activation: &str| {
        let mut spec = spec("a", true);
        spec["activationPreference"] = activation.into();
        let metadata = json!({"namespace": "shop", "name": name});
        Policy::parse(json!({"kind": "PropagationPolicy", "metadata": metadata, "spec": spec}))
            .unwrap()
    };
    let binding = |spec: Value| {
        let mut binding = crate::markers::claiming(&policy("web", ""));
        binding["metadata"]["namespace"] = "shop".into();
        binding["spec"] = spec;
        Binding::parse(binding).unwrap()
    };
    assert!(!policy("web", "").is_ahead_of(&binding(spec("a", true))));
    for behind in [spec("b", true), spec("a", false)].map(binding) {
        assert!(policy("web", "").is_ahead_of(&behind));
        assert!(!policy("web", "Lazy").is_ahead_of(&behind));
        assert!(!policy("other", "").is_ahead_of(&behind));
    }
}
