use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Job, JobState, Pause};
use serde_json::{Value, json};

use super::*;
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::kinds::{CLUSTERS, DEPLOYMENTS, OVERRIDE_POLICIES};
use crate::markers::CREATED_BY_JOB;
use crate::object::Object;
use crate::own_values::rules::WRITTEN_FOR;
use crate::policy::OverridePolicy;
use crate::work::Work;

const EPOCH: &str = "1970-01-01T00:00:00Z";

fn after(seconds: i64) -> Timestamp {
    Timestamp { seconds, nanos: 0 }
}

fn found(items: impl IntoIterator<Item = HealthItem>) -> String {
    let each = items
        .into_iter()
        .map(|item| format!("{}@{}", item.code, item.cluster));
    Vec::from_iter(each).join(" ")
}

/// A sound binding in the members a and b, with this merged in.
fn binding(patch: Value) -> Binding {
    let sound = |name| json!({"clusterName": name, "applied": true, "health": "Healthy"});
    let policy = json!({"metadata": {"namespace": "shop", "name": "web", "labels": {"propagationpolicy.karmada.io/permanent-id": "1"}}});
    let mut binding = json!({
        "metadata": {"creationTimestamp": EPOCH, "generation": 1},
        "spec": {"resource": DEPLOYMENTS.reference("shop", "web"), "placement": {}, "clusters": [{"name": "a"}, {"name": "b"}]},
        "status": {"schedulerObservedGeneration": 1, "conditions": [{"type": "Scheduled", "status": "True"}], "aggregatedStatus": [sound("a"), sound("b")]}});
    crate::markers::claim(&mut binding, &policy);
    json_patch::merge(&mut binding, &patch);
    Binding::parse(binding).unwrap()
}

#[test]
fn a_binding_is_faulted_at_once_for_a_failure_and_only_later_for_a_delay() {
    let reports = |a: Value| json!({"status": {"aggregatedStatus": [a, {"clusterName": "b", "applied": true}]}});
    let mut paused = reports(json!({}));
    paused["spec"] = json!({"suspension": {"dispatching": true}});
    for (patch, at_first, later) in [
        (json!({}), "", ""),
        (paused, "", ""),
        (
            json!({"metadata": {"generation": 2, "labels": null}}),
            "",
            "",
        ),
        (
            json!({"spec": {"placement": null}, "status": {"conditions": []}}),
            "",
            "",
        ),
        (
            json!({"metadata": {"deletionTimestamp": EPOCH}, "status": null}),
            "",
            "",
        ),
        (
            json!({"status": {"conditions": []}}),
            "",
            "NOT_SCHEDULED@Karmada",
        ),
        (
            json!({"status": {"conditions": [{"type": "Scheduled", "status": "False"}]}}),
            "NOT_SCHEDULED@Karmada",
            "NOT_SCHEDULED@Karmada",
        ),
        (
            json!({"metadata": {"generation": 2}}),
            "",
            "NOT_SCHEDULED@Karmada",
        ),
        (
            json!({"spec": {"suspension": {"scheduling": true}}}),
            "NOT_SCHEDULED@Karmada",
            "NOT_SCHEDULED@Karmada",
        ),
        (reports(json!({})), "", "NOT_APPLIED@a"),
        (
            reports(json!({"clusterName": "a", "appliedMessage": "denied"})),
            "NOT_APPLIED@a",
            "NOT_APPLIED@a",
        ),
        (
            reports(json!({"clusterName": "a", "applied": true, "health": "Unhealthy"})),
            "UNHEALTHY@a",
            "UNHEALTHY@a",
        ),
        (
            json!({"spec": {"gracefulEvictionTasks": [{"fromCluster": "c"}]}}),
            "EVICTING@c",
            "EVICTING@c",
        ),
    ] {
        let binding = binding(patch.clone());
        assert_eq!(
            [14, 15].map(|age| found(of_binding(&binding, after(age)))),
            [at_first, later],
            "{patch}"
        );
        assert_eq!(is_troubled(&binding), !later.is_empty(), "{patch}");
    }
}

#[test]
fn a_members_complaint_about_a_secret_is_not_repeated() {
    let said = |kind| {
        let reports = [json!({"clusterName": "a", "appliedMessage": "hunter2"})];
        let refused = binding(
            json!({"spec": {"resource": {"kind": kind}}, "status": {"aggregatedStatus": reports}}),
        );
        of_binding(&refused, after(0))[0]
            .message
            .contains("hunter2")
    };
    assert_eq!(["ConfigMap", "Secret"].map(said), [true, false]);
}

#[test]
fn a_template_without_a_claim_is_sound_only_while_it_is_new_or_taken_along() {
    let mut template = DEPLOYMENTS.stub("shop", "web");
    template["metadata"]["creationTimestamp"] = EPOCH.into();
    let is_faulted = |binding: Option<Binding>, age| {
        of_unclaimed(&template, binding.as_ref(), after(age)).is_some()
    };
    assert!(!is_faulted(None, 0) && is_faulted(None, 60));
    assert!(is_faulted(Some(binding(json!({}))), 0));
    assert!(!is_faulted(
        Some(binding(
            json!({"spec": {"requiredBy": [{"name": "other"}]}})
        )),
        60
    ));
}

#[test]
fn a_member_that_is_down_stands_for_all_that_waits_for_it() {
    let mut down = CLUSTERS.stub("", "a");
    down["status"] =
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "at 10.0.0.1"}]});
    let down = Cluster::parse(down).unwrap();
    let said = |may_read| of_cluster(&down, 2, may_read, after(0)).unwrap().message;
    assert!(said(true).contains("10.0.0.1") && !said(false).contains("10.0.0.1"));

    let work = json!({"metadata": {"namespace": "karmada-es-a", "deletionTimestamp": EPOCH}});
    let work = Work::parse(work).unwrap();
    assert_eq!(of_leaving(&work, after(1)), None);
    let mut items = of_binding(
        &binding(json!({"status": {"aggregatedStatus": []}})),
        after(60),
    );
    items.extend(of_leaving(&work, after(60)));
    assert_eq!(
        found(items.clone()),
        "NOT_APPLIED@a NOT_APPLIED@b WORK_STUCK@a"
    );
    items.extend(of_cluster(&down, 2, true, after(60)));
    keep_causes(&mut items);
    assert_eq!(found(items), "NOT_APPLIED@b CLUSTER_NOT_READY@a");
}

#[test]
fn an_override_is_faulted_where_it_fails_and_if_the_gateway_wrote_it_without_checks() {
    let mut template = DEPLOYMENTS.stub("shop", "web");
    template["spec"] =
        json!({"template": {"spec": {"containers": [{"name": "main"}, {"name": "side"}]}}});
    let clusters = ["a", "b"].map(|name| Cluster::parse(CLUSTERS.stub("", name)).unwrap());
    let judged = |marks: &[&str], path: &str, value: &str| {
        let mut policy = OVERRIDE_POLICIES.stub("shop", "web");
        marks
            .iter()
            .for_each(|mark| policy.set_metadata("annotations", mark, "{}"));
        let step = json!({"operator": "replace", "path": format!("/spec/template/spec/containers/{path}"), "value": value});
        policy["spec"] = json!({"overrideRules": [{"targetCluster": {"clusterNames": ["b"]}, "overriders": {"plaintext": [step]}}]});
        let items = of_overrides(
            &template,
            &[&OverridePolicy::parse(policy).unwrap()],
            &[&clusters[0], &clusters[1]],
        );
        assert!(!format!("{items:?}").contains("hunter2"), "{items:?}");
        found(items)
    };
    assert_eq!(judged(&[], "0/name", "hunter2"), "");
    assert_eq!(judged(&[], "2/name", "hunter2"), "OVERRIDE_FAILS@b");
    assert_eq!(judged(&[WRITTEN_FOR], "0/name", "side"), "OVERRIDE_FAILS@b");
    assert_eq!(
        judged(&[CREATED_BY_JOB], "0/name", "hunter2"),
        "OVERRIDE_UNSAFE@Karmada"
    );
    assert_eq!(
        judged(&[CREATED_BY_JOB, WRITTEN_FOR], "0/name", "hunter2"),
        ""
    );
}

#[test]
fn a_job_needs_someone_until_it_is_rolled_back_and_a_pause_once_it_is_overdue() {
    let job = |state: JobState| Job {
        state: state.into(),
        ..Job::default()
    };
    let rolled_back = Job {
        rolled_back_by: vec!["other".into()],
        ..job(JobState::Failed)
    };
    let undoing = Job {
        still_undoing: true,
        ..job(JobState::Cancelled)
    };
    let jobs = [
        job(JobState::Failed),
        rolled_back,
        job(JobState::Cancelled),
        undoing,
        job(JobState::Waiting),
    ];
    assert_eq!(
        jobs.map(|job| found(of_job(&job))),
        [
            "JOB_FAILED@Karmada",
            "",
            "",
            "JOB_FAILED@Karmada",
            "JOB_WAITING@Karmada"
        ]
    );
    let pauses = [false, true].map(|overdue| {
        found(of_pause(&Pause {
            overdue,
            ..Pause::default()
        }))
    });
    assert_eq!(pauses, ["", "PAUSE_OVERDUE@Karmada"]);
}

#[test]
fn scheduling_that_a_move_holds_leads_to_that_job() {
    let held = binding(json!({
        "metadata": {"annotations": {crate::moves::pin::MOVED_BY: "job-1"}},
        "spec": {"suspension": {"scheduling": true}},
    }));
    let item = super::propagation::of_scheduling(&held, Timestamp::now()).unwrap();
    assert_eq!(item.job_id.as_deref(), Some("job-1"));
    assert!(!item.next_step.contains("scheduling"), "{}", item.next_step);
}
