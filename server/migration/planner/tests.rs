use serde_json::json;

use super::*;
use crate::fleet::ResourceType;

fn key(api_version: &'static str, kind: &'static str, name: &str) -> Key {
    let plural = format!("{}s", kind.to_lowercase()).into();
    (
        ResourceType {
            plural,
            ..ResourceType::namespaced(api_version, kind, "")
        },
        name.to_owned(),
    )
}

fn survey() -> Survey {
    let cluster = json!({"metadata": {"name": "member1"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    Survey {
        cluster,
        namespace: "shop".into(),
        ..Survey::default()
    }
}

fn add(survey: &mut Survey, key: &Key, mut object: Value) {
    object["apiVersion"] = json!(key.0.api_version);
    object["kind"] = json!(key.0.kind);
    object["metadata"]["name"] = json!(key.1);
    survey.objects.insert(key.clone(), Some(object));
}

fn name(survey: &mut Survey, key: Key, object: Value) {
    add(survey, &key, object);
    survey.named.push(key);
}

fn using(config_maps: &[&str]) -> Value {
    let sources: Vec<_> = config_maps
        .iter()
        .map(|name| json!({"configMapRef": {"name": name}}))
        .collect();
    json!({"spec": {"replicas": 1, "template": {"spec": {"containers": [{"envFrom": sources}]}}}})
}

fn groups(outline: &Outline) -> Vec<String> {
    let names = |group: &Group| {
        Vec::from_iter(group.items.iter().map(|item| item.object.name.clone())).join(" ")
    };
    outline
        .groups
        .iter()
        .map(|group| format!("{}: {}", group.policy, names(group)))
        .collect()
}

fn codes(outline: &Outline) -> Vec<&str> {
    outline
        .findings
        .iter()
        .map(|finding| finding.code.as_str())
        .collect()
}

#[test]
fn each_object_goes_under_exactly_one_policy() {
    let mut survey = survey();
    name(&mut survey, key("v1", "ConfigMap", "common"), json!({}));
    name(&mut survey, key("v1", "ConfigMap", "alone"), json!({}));
    name(
        &mut survey,
        key("apps/v1", "Deployment", "a"),
        using(&["common"]),
    );
    name(
        &mut survey,
        key("apps/v1", "Deployment", "b"),
        using(&["common", "own"]),
    );
    add(&mut survey, &key("v1", "ConfigMap", "own"), json!({}));
    let outline = outline(&survey);
    assert_eq!(
        groups(&outline),
        [
            "a-deployment: a common",
            "b-deployment: b own",
            "alone-configmap: alone"
        ]
    );
    assert_eq!(
        Vec::from_iter(outline.items().map(|item| item.ordinal)),
        [0, 1, 2, 3, 4]
    );
}

#[test]
fn what_is_not_ours_to_take_is_skipped_with_its_reason() {
    let mut survey = survey();
    name(
        &mut survey,
        key("apps/v1", "Deployment", "web"),
        using(&["gone", "kube-root-ca.crt", "managed", "owned"]),
    );
    survey.objects.insert(key("v1", "ConfigMap", "gone"), None);
    add(
        &mut survey,
        &key("v1", "ConfigMap", "kube-root-ca.crt"),
        json!({}),
    );
    add(
        &mut survey,
        &key("v1", "ConfigMap", "managed"),
        json!({"metadata": {"labels": {"karmada.io/managed": "true"}}}),
    );
    add(
        &mut survey,
        &key("v1", "ConfigMap", "owned"),
        json!({"metadata": {"ownerReferences": [{"controller": true}]}}),
    );
    let outline = outline(&survey);
    assert_eq!(groups(&outline), ["web-deployment: web"]);
    let reasons = Vec::from_iter(
        outline
            .skipped
            .iter()
            .map(|skipped| skipped.reason.as_str()),
    );
    assert_eq!(
        reasons,
        ["ABSENT", "GENERATED", "ALREADY_MANAGED", "CONTROLLER_OWNED"]
    );
    assert_eq!(codes(&outline), ["MISSING_DEPENDENCY"]);
}

#[test]
fn the_policy_outranks_rivals_and_takes_no_name_in_use() {
    let policy = |name, priority: i64, selector| json!({"metadata": {"name": name}, "spec": {"priority": priority, "resourceSelectors": [selector]}});
    let mut survey = survey();
    name(&mut survey, key("apps/v1", "Deployment", "web"), using(&[]));
    survey.plane.policies = vec![
        policy("web-deployment", 5000, json!({"kind": "Deployment"})),
        policy(
            "no-rival",
            9000,
            json!({"kind": "Deployment", "name": "other"}),
        ),
    ];
    let group = &outline(&survey).groups[0];
    assert_eq!(
        (&group.policy[..], group.priority),
        ("web-deployment-2", 5001)
    );

    survey.plane.policies.push(policy(
        "highest",
        i32::MAX.into(),
        json!({"kind": "Deployment"}),
    ));
    assert_eq!(codes(&outline(&survey)), ["RIVAL_POLICY"]);
}

#[test]
fn long_and_odd_names_give_valid_distinct_policy_names() {
    let mut survey = survey();
    for object in [
        format!("{}a", "x".repeat(200)),
        format!("{}b", "x".repeat(200)),
        "System:Team.A".to_owned(),
    ] {
        name(
            &mut survey,
            key("rbac.authorization.k8s.io/v1", "Role", &object),
            json!({}),
        );
    }
    let names = Vec::from_iter(
        outline(&survey)
            .groups
            .into_iter()
            .map(|group| group.policy),
    );
    assert_eq!(
        names,
        [
            "x".repeat(58),
            format!("{}-2", "x".repeat(58)),
            "system-team-a-role".to_owned()
        ]
    );
}

#[test]
fn an_autoscaler_keeps_a_deployments_replicas_and_is_a_risk_for_other_kinds() {
    let mut survey = survey();
    for kind in ["Deployment", "StatefulSet"] {
        name(&mut survey, key("apps/v1", kind, "web"), using(&[]));
        survey.autoscalers.push(json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": "web"}}}));
    }
    let outline = outline(&survey);
    assert_eq!(
        Vec::from_iter(outline.items().map(|item| item.retain_replicas)),
        [true, false]
    );
    assert_eq!(codes(&outline), ["AUTOSCALED_REPLICAS"]);
}

#[test]
fn each_trap_in_an_object_is_a_finding() {
    let done = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    for (key, object, code) in [
        (
            key("apps/v1", "Deployment", "web"),
            json!({"spec": {"replicas": 0}}),
            "ZERO_REPLICAS",
        ),
        (key("batch/v1", "Job", "import"), done, "FINISHED_JOB"),
        (
            key("batch/v1", "Job", "import"),
            json!({"spec": {"ttlSecondsAfterFinished": 60}}),
            "JOB_TTL",
        ),
        (
            key("coordination.k8s.io/v1", "Lease", "leader"),
            json!({}),
            "NOT_PROPAGATED",
        ),
        (
            key("v1", "ConfigMap", "old"),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            "BEING_DELETED",
        ),
    ] {
        let mut survey = survey();
        name(&mut survey, key, object);
        assert_eq!(codes(&outline(&survey)), [code]);
    }
}

#[test]
fn an_unready_member_and_karmadas_own_namespaces_are_blockers() {
    let mut survey = Survey {
        namespace: "karmada-cluster".into(),
        ..survey()
    };
    survey.cluster["status"]["conditions"][0]["status"] = json!("False");
    name(&mut survey, key("v1", "ConfigMap", "web"), json!({}));
    assert_eq!(
        codes(&outline(&survey)),
        ["CLUSTER_NOT_READY", "NOT_PROPAGATED"]
    );
}
