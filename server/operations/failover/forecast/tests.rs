use serde_json::json;

use super::*;

fn cluster(name: &str, taints: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"taints": taints}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})
}

fn draining(name: &str) -> Value {
    cluster(name, json!([{"key": "drain", "effect": "NoExecute"}]))
}

fn bound(name: &str, placement: Value) -> Value {
    json!({"metadata": {"name": name, "annotations": {"policy.karmada.io/applied-placement": placement.to_string()}},
        "spec": {"resource": {"kind": "Deployment", "name": name}, "replicas": 2, "placement": placement, "clusters": [{"name": "a"}]}})
}

fn preview(bindings: &[Value], others: &[Value]) -> Preview {
    let mut preview = Preview::default();
    Scene {
        bindings,
        clusters: others,
        now: Timestamp::now(),
    }
    .forecast(&draining("a"), &mut preview);
    preview
}

#[test]
fn only_a_cluster_that_the_scheduler_could_choose_is_somewhere_to_go() {
    let verdict = |placement: Value, other: Value| {
        preview(&[bound("web", placement)], &[other]).forecasts[0].verdict()
    };
    let (free, mut down, mut lacking) = (
        cluster("b", json!([])),
        cluster("b", json!([])),
        cluster("b", json!([])),
    );
    down["status"]["conditions"][0]["status"] = "False".into();
    lacking["status"]["apiEnablements"] =
        json!([{"groupVersion": "v1", "resources": [{"kind": "Pod"}]}]);
    let backup = json!({"clusterAffinities": [{"affinityName": "main", "clusterNames": ["a"]}, {"affinityName": "backup", "clusterNames": ["b"]}]});
    assert_eq!(
        [
            verdict(json!({}), free.clone()),
            verdict(backup, free.clone())
        ],
        [Verdict::Moves; 2]
    );
    for (placement, other) in [
        (json!({"clusterAffinity": {"exclude": ["b"]}}), free.clone()),
        (
            json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 2}]}),
            free,
        ),
        (
            json!({}),
            cluster("b", json!([{"key": "cordon", "effect": "NoSchedule"}])),
        ),
        (json!({}), draining("b")),
        (json!({}), down),
        (json!({}), lacking),
    ] {
        assert_eq!(
            verdict(placement.clone(), other.clone()),
            Verdict::Stranded,
            "{placement} {other}"
        );
    }
}

#[test]
fn the_first_matching_toleration_decides_and_its_time_runs_from_the_taint() {
    let now = Timestamp::from_unix_millis(100_000);
    let tainted = cluster(
        "a",
        json!([{"key": "drain", "effect": "NoExecute", "timeAdded": Timestamp::from_unix_millis(70_000)}]),
    );
    let delay = |tolerations: Value| {
        eviction_delay(&json!({"clusterTolerations": tolerations}), &tainted, now)
            .map(|it| it.as_secs())
    };
    let (timed, lasting) = (
        json!({"key": "drain", "operator": "Exists", "tolerationSeconds": 45}),
        json!({"operator": "Exists"}),
    );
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
fn a_claim_is_lost_with_the_last_workload_that_takes_it_along() {
    let claim = |parents: &[&str]| {
        let parents = Vec::from_iter(
            parents
                .iter()
                .map(|name| json!({"name": name, "clusters": [{"name": "a"}]})),
        );
        json!({"spec": {"resource": {"kind": "PersistentVolumeClaim", "name": "data"}, "requiredBy": parents}})
    };
    let codes = |claim| {
        let bindings = [
            bound("web", json!({})),
            bound(
                "db",
                json!({"clusterTolerations": [{"operator": "Exists"}]}),
            ),
            claim,
        ];
        Vec::from_iter(
            preview(&bindings, &[cluster("b", json!([]))])
                .findings
                .into_iter()
                .map(|it| it.code),
        )
    };
    assert_eq!(codes(claim(&["web"])), ["CLAIM_DELETED"]);
    assert_eq!(codes(claim(&["web", "db"])), [""; 0]);
}

fn codes(bindings: &[Value]) -> Vec<String> {
    let findings = preview(bindings, &[cluster("b", json!([]))]).findings;
    findings.into_iter().map(|it| it.code).collect()
}

#[test]
fn an_evicted_namespace_takes_along_what_tolerates_the_taint() {
    let mut space = bound("team", json!({}));
    space["spec"]["resource"] = json!({"apiVersion": "v1", "kind": "Namespace", "name": "team"});
    let mut db = bound(
        "db",
        json!({"clusterTolerations": [{"operator": "Exists"}]}),
    );
    assert_eq!(codes(&[space.clone(), db.clone()]), ["CONTENTS_DELETED"]);
    db["spec"]["resource"]["namespace"] = "team".into();
    assert_eq!(codes(&[space, db]), ["CONTENTS_DELETED", "STRANDED"]);
}

#[test]
fn another_copy_counts_only_if_it_runs() {
    let with_copy = |status: Value| {
        let mut web = bound("web", json!({}));
        web["spec"]["clusters"] = json!([{"name": "a"}, {"name": "b"}]);
        web["status"]["aggregatedStatus"] = json!([status]);
        codes(&[web])
    };
    assert_eq!(
        with_copy(json!({"clusterName": "b", "applied": true})),
        [""; 0]
    );
    assert_eq!(with_copy(json!({"clusterName": "b"})), ["STRANDED"]);
    assert_eq!(
        with_copy(json!({"clusterName": "b", "applied": true, "health": "Unhealthy"})),
        ["STRANDED"]
    );
}

#[test]
fn a_pause_does_not_hide_an_orphan() {
    let mut web = bound("web", json!({}));
    web["spec"]["preserveResourcesOnDeletion"] = true.into();
    web["spec"]["suspension"]["dispatching"] = true.into();
    assert_eq!(codes(&[web]), ["HURT_BY_PAUSE", "ORPHANED"]);
}
