use model::cluster::Cluster;
use model::policy::Policy;
use serde_json::json;

use super::*;
use crate::operations::migration::skips::Skip;

fn key(api_version: &'static str, kind: &'static str, name: &str) -> Key {
    let plural = format!("{}s", kind.to_lowercase()).into();
    Key::new(
        &ResourceType {
            plural,
            ..ResourceType::namespaced(api_version, kind, "")
        },
        "shop",
        name,
    )
}

fn map(name: &str) -> Key {
    key("v1", "ConfigMap", name)
}

fn deployment(name: &str) -> Key {
    key("apps/v1", "Deployment", name)
}

/// A member in which the first `selected` objects are selected, and the others were found from them.
fn source(name: &str, selected: usize, objects: Vec<(Key, Value)>) -> Source {
    let cluster = json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let mut source = Source {
        cluster: Cluster::parse(cluster).unwrap(),
        ..Source::default()
    };
    for (key, fields) in objects {
        let mut live = key.kind.stub(&key.namespace, &key.name);
        json_patch::merge(&mut live, &fields);
        source
            .roots
            .extend((source.roots.len() < selected).then(|| key.clone()));
        source
            .skips
            .extend(Skip::of(&live, &[], false).map(|skip| (key.clone(), skip)));
        source.objects.insert(key, live);
    }
    source
}

fn using(app: &str, config_maps: &[&str]) -> Value {
    let sources: Vec<_> = config_maps
        .iter()
        .map(|name| json!({"configMapRef": {"name": name}}))
        .collect();
    json!({"spec": {"template": {"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"envFrom": sources}]}}}})
}

fn plan(survey: &Survey, snapshot: &Snapshot) -> Outline {
    outline(
        survey,
        snapshot,
        &CreateMigrationRequest {
            namespace: "shop".into(),
            ..Default::default()
        },
    )
}

fn holding(policy: Value) -> Snapshot {
    let policy = Policy::parse(policy).unwrap();
    Snapshot {
        policies: [(policy.key(), policy)].into(),
        ..Snapshot::default()
    }
}

fn plan_for(sources: Vec<Source>) -> Outline {
    plan(
        &Survey {
            sources,
            ..Survey::default()
        },
        &Snapshot::default(),
    )
}

fn groups(outline: &Outline) -> Vec<String> {
    let show = |group: &Group| {
        let names: Vec<_> = group
            .items
            .iter()
            .map(|item| item.key.name.as_str())
            .collect();
        format!(
            "{}: {} in {}",
            group.policy.name,
            names.join(" "),
            group.clusters.join(" ")
        )
    };
    outline.groups.iter().map(show).collect()
}

fn codes(outline: &Outline) -> Vec<&str> {
    outline
        .findings
        .iter()
        .map(|finding| finding.code.as_str())
        .collect()
}

#[test]
fn a_policy_holds_a_workload_and_what_serves_it_alone() {
    let outline = plan_for(vec![source(
        "m1",
        6,
        vec![
            (map("alone"), json!({})),
            (
                key("networking.k8s.io/v1", "Ingress", "site"),
                json!({"spec": {"defaultBackend": {"service": {"name": "front"}}}}),
            ),
            (
                key("v1", "Service", "front"),
                json!({"spec": {"selector": {"app": "b"}}}),
            ),
            (deployment("a"), using("a", &["common"])),
            (deployment("b"), using("b", &["common", "own"])),
            (map("common"), json!({})),
            (map("own"), json!({})),
        ],
    )]);
    assert_eq!(
        groups(&outline),
        [
            "a-deployment: a in m1",
            "b-deployment: b own front site in m1",
            "alone-configmap: alone in m1",
            "common-configmap: common in m1"
        ]
    );
    let ordinals = outline
        .items()
        .flat_map(|item| &item.instances)
        .map(|instance| instance.ordinal);
    assert!(ordinals.eq(0..7));
    let brought: Vec<_> = outline
        .items()
        .filter_map(|item| {
            Some((
                item.key.name.as_str(),
                item.required_by.as_ref()?.name.as_str(),
            ))
        })
        .collect();
    assert_eq!(brought, [("own", "b")]);
}

#[test]
fn each_object_is_placed_in_exactly_the_clusters_that_have_it() {
    let web = || (deployment("web"), using("web", &["both", "east"]));
    let mut west = source("west", 1, vec![web(), (map("both"), json!({}))]);
    west.absent.insert(map("east"));
    let outline = plan_for(vec![
        source(
            "east",
            1,
            vec![web(), (map("both"), json!({})), (map("east"), json!({}))],
        ),
        west,
    ]);
    assert_eq!(
        groups(&outline),
        [
            "web-deployment: web both in east west",
            "east-configmap: east in east"
        ]
    );
    assert_eq!(
        (codes(&outline), outline.findings[0].cluster.as_str()),
        (vec!["MISSING_DEPENDENCY"], "west")
    );
}

#[test]
fn a_managed_workload_still_leads_to_its_unmanaged_dependencies() {
    let mut managed = using("web", &["loose", "kube-root-ca.crt", "owned"]);
    managed["metadata"] = json!({"labels": {"karmada.io/managed": "true"}});
    let owned = json!({"metadata": {"ownerReferences": [{"controller": true}]}});
    let outline = plan_for(vec![source(
        "m1",
        1,
        vec![
            (deployment("web"), managed),
            (map("loose"), json!({})),
            (map("kube-root-ca.crt"), json!({})),
            (map("owned"), owned),
        ],
    )]);
    assert_eq!(groups(&outline), ["loose-configmap: loose in m1"]);
    assert_eq!(
        outline
            .skipped
            .iter()
            .map(|skipped| skipped.reason.as_str())
            .collect::<Vec<_>>(),
        ["ALREADY_MANAGED", "GENERATED", "CONTROLLER_OWNED"]
    );
}

#[test]
fn long_odd_and_taken_names_give_valid_distinct_policy_names() {
    let names = [
        format!("{}a", "x".repeat(200)),
        format!("{}b", "x".repeat(200)),
        "System:Team.A".to_owned(),
        "taken".to_owned(),
    ];
    let roles = names.map(|name| {
        (
            key("rbac.authorization.k8s.io/v1", "Role", &name),
            json!({}),
        )
    });
    let survey = Survey {
        sources: vec![source("m1", 4, roles.into())],
        ..Survey::default()
    };
    let taken = json!({"kind": "PropagationPolicy", "metadata": {"namespace": "shop", "name": "taken-role"}});
    let names: Vec<_> = plan(&survey, &holding(taken))
        .groups
        .into_iter()
        .map(|group| group.policy.name)
        .collect();
    assert_eq!(
        names,
        [
            "x".repeat(58),
            format!("{}-2", "x".repeat(58)),
            "system-team-a-role".to_owned(),
            "taken-role-2".to_owned()
        ]
    );
}

#[test]
fn an_autoscaler_keeps_a_deployments_replicas_and_is_a_risk_for_other_kinds() {
    let kinds = ["Deployment", "StatefulSet"];
    let mut source = source(
        "m1",
        2,
        kinds
            .map(|kind| (key("apps/v1", kind, "web"), using("web", &[])))
            .into(),
    );
    source.autoscalers = kinds
        .map(|kind| {
            json!({"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler",
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": "web"}}})
        })
        .into();
    let outline = plan_for(vec![source]);
    assert_eq!(
        Vec::from_iter(outline.items().map(|item| item.instances[0].is_autoscaled)),
        [true, false]
    );
    assert_eq!(codes(&outline), ["AUTOSCALED_REPLICAS"]);
}

#[test]
fn unmarked_endpoints_are_generated_if_their_service_has_a_selector() {
    let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "web"}});
    let skip = |spec| {
        Skip::of(
            &endpoints,
            &[json!({"metadata": {"name": "web"}, "spec": spec})],
            true,
        )
    };
    assert_eq!(
        skip(json!({"selector": {"app": "web"}})).map(|skip| skip.reason()),
        Some("GENERATED")
    );
    assert_eq!(skip(json!({})), None);
}

#[test]
fn each_trap_in_an_object_is_a_finding() {
    for (key, fields, code) in [
        (
            key("batch/v1", "Job", "import"),
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
            "FINISHED_JOB",
        ),
        (
            key("batch/v1", "Job", "import"),
            json!({"spec": {"ttlSecondsAfterFinished": 60}}),
            "JOB_TTL UNFINISHED_JOB",
        ),
        (
            key("policy.karmada.io/v1alpha1", "OverridePolicy", "inner"),
            json!({}),
            "NOT_PROPAGATED",
        ),
        (key("v1", "Namespace", "shop"), json!({}), "NOT_PROPAGATED"),
        (
            map("old"),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            "BEING_DELETED",
        ),
    ] {
        assert_eq!(
            codes(&plan_for(vec![source("m1", 1, vec![(key, fields)])])).join(" "),
            code
        );
    }
}

#[test]
fn an_unready_member_and_karmadas_own_namespaces_are_blockers() {
    let mut source = source("m1", 1, vec![(map("web"), json!({}))]);
    source.cluster = Cluster::parse(json!({"metadata": {"name": "m1"}})).unwrap();
    let request = CreateMigrationRequest {
        namespace: "karmada-cluster".into(),
        ..Default::default()
    };
    let outline = outline(
        &Survey {
            sources: vec![source],
            ..Survey::default()
        },
        &Snapshot::default(),
        &request,
    );
    assert_eq!(codes(&outline), ["CLUSTER_NOT_READY", "NOT_PROPAGATED"]);
}

#[test]
fn only_a_plain_policy_for_just_these_objects_is_extended() {
    let outcome = |change: Value| {
        let mut survey = Survey {
            sources: vec![source(
                "m2",
                1,
                vec![(map("web"), json!({"data": {"a": "2"}}))],
            )],
            ..Survey::default()
        };
        let mut policy = json!({"kind": "PropagationPolicy", "metadata": {"namespace": "shop", "name": "old"}, "spec": {
            "resourceSelectors": [{"kind": "ConfigMap", "name": "web"}], "placement": {"clusterAffinity": {"clusterNames": ["m1"]}},
            "conflictResolution": "Overwrite", "preserveResourcesOnDeletion": true}});
        json_patch::merge(&mut policy["spec"], &change);

        let mut template = survey.sources[0].objects[&map("web")].clone();
        template["data"]["a"] = json!("1");
        template.set_metadata("annotations", "propagationpolicy.karmada.io/name", "old");
        template.set_metadata("labels", "propagationpolicy.karmada.io/permanent-id", "1");
        survey.templates.insert(map("web"), template);
        plan(&survey, &holding(policy))
    };
    assert_eq!(groups(&outcome(json!({}))), ["old: web in m2"]);
    for (change, why) in [
        (
            json!({"resourceSelectors": [{"kind": "ConfigMap"}]}),
            "also selects ConfigMap objects",
        ),
        (
            json!({"placement": {"replicaScheduling": {}}}),
            "more than a list",
        ),
        (
            json!({"placement": {"clusterAffinity": {"clusterNames": ["m2"]}}}),
            "names m2 already",
        ),
        (json!({"suspension": {"dispatching": true}}), "is suspended"),
        (json!({"propagateDeps": true}), "propagateDeps"),
        (json!({"preserveResourcesOnDeletion": false}), "lacks"),
    ] {
        let refused = outcome(change);
        assert_eq!(
            (
                codes(&refused),
                refused.findings[0].differences[0].path.as_str()
            ),
            (vec!["TEMPLATE_EXISTS"], "/data/a")
        );
        assert!(
            refused.findings[0].message.contains(why),
            "{}",
            refused.findings[0].message
        );
    }
}

#[test]
fn what_karmada_cannot_bind_is_a_finding() {
    let long = "a".repeat(250);
    let rbac = |kind, name| key("rbac.authorization.k8s.io/v1", kind, name);
    let codes_of = |objects: Vec<(Key, Value)>| {
        codes(&plan_for(vec![source("m1", objects.len(), objects)])).join(" ")
    };
    let bare = |key| (key, json!({}));
    assert_eq!(codes_of(vec![bare(rbac("Role", "App:reader"))]), "");
    for name in ["app_reader", "app::reader", &long] {
        assert_eq!(codes_of(vec![bare(rbac("Role", name))]), "NOT_PROPAGATED");
    }
    let namesakes =
        ["v1", "serving.knative.dev/v1"].map(|version| bare(key(version, "Service", "web")));
    assert_eq!(codes_of(namesakes.into()), "NOT_PROPAGATED");

    assert_eq!(
        codes_of(vec![bare(key("batch/v1", "Job", "report"))]),
        "UNFINISHED_JOB"
    );
}

#[test]
fn a_secret_that_the_member_renews_is_left_to_it() {
    let renewed =
        json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "site"}}});
    let secrets = vec![
        (key("v1", "Secret", "site"), renewed),
        (key("v1", "Secret", "login"), json!({})),
    ];
    let outline = plan_for(vec![source("m1", 2, secrets)]);
    assert_eq!(groups(&outline), ["login-secret: login in m1"]);
    assert_eq!(outline.skipped[0].reason, "GENERATED");
}
