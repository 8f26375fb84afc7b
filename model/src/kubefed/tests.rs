use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::cluster::Cluster;
use crate::overriders::apply_policy;
use crate::policy::{OverridePolicy, Policy};

struct Outcome {
    manifests: Vec<Value>,
    codes: Vec<String>,
}

impl Outcome {
    fn of(documents: &[Value]) -> Self {
        let conversion = run(documents).unwrap();
        let codes = conversion
            .findings
            .into_iter()
            .map(|finding| finding.code)
            .filter(|code| code != "NAMESPACE_ASSUMED");
        Self {
            manifests: conversion
                .manifests
                .iter()
                .map(|manifest| manifest.parse().unwrap())
                .collect(),
            codes: codes.collect(),
        }
    }

    fn get(&self, kind: &str) -> &Value {
        self.manifests
            .iter()
            .find(|manifest| manifest.kind() == kind)
            .unwrap_or(&Value::Null)
    }

    /// What Karmada would send to a cluster.
    fn sent(&self, kind: &str, cluster: &Value) -> Option<Value> {
        let policy = Some(self.get("PropagationPolicy")).filter(|policy| !policy.is_null())?;
        let mut object = self.get(kind).clone();
        let cluster = Cluster::parse(cluster.clone()).unwrap();
        let overrides = OverridePolicy::parse(self.get("OverridePolicy").clone()).unwrap();
        apply_policy(&overrides, &cluster, &mut object).unwrap();
        Policy::parse(policy.clone())
            .unwrap()
            .spec
            .placement
            .groups()[0]
            .matches(&cluster)
            .then_some(object)
    }
}

fn run(documents: &[Value]) -> Result<Conversion> {
    convert(
        &[(
            String::new(),
            documents.iter().map(Value::to_string).collect(),
        )],
        &Options::default(),
    )
}

fn federated(kind: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "types.kubefed.io/v1beta1",
        "kind": format!("Federated{kind}"),
        "metadata": {"name": name, "namespace": "shop"},
        "spec": spec,
    })
}

fn web(mut spec: Value) -> Value {
    let pod = json!({
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "main", "image": "web:1", "args": ["a", "b"], "env": []}]},
    });
    let mut whole = json!({
        "template": {"spec": {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": pod}},
        "placement": {"clusterSelector": {}},
    });
    json_patch::merge(&mut whole, &spec.take());
    federated("Deployment", "web", whole)
}

fn cluster(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"tier": if name < "c" { "core" } else { "edge" }}}})
}

fn overriding(operations: Value) -> Value {
    json!({"overrides": [{"clusterName": "a", "clusterOverrides": operations}]})
}

const CLUSTERS: [&str; 4] = ["a", "b", "c", "d"];
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// Each placement, with the clusters that KubeFed chooses for it.
fn placements() -> impl Strategy<Value = (Value, &'static str)> {
    let core = json!({"matchLabels": {"tier": "core"}});
    let edge =
        json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["core"]}]});
    proptest::sample::select(vec![
        (json!(null), ""),
        (json!({}), ""),
        (json!({"clusters": []}), ""),
        (json!({"clusters": [{"name": ""}]}), ""),
        (json!({"clusters": [], "clusterSelector": {}}), ""),
        (json!({"clusters": null, "clusterSelector": null}), ""),
        (json!({"clusterSelector": {}}), "abcd"),
        (json!({"clusters": null, "clusterSelector": core}), "ab"),
        (json!({"clusterSelector": edge}), "cd"),
        (
            json!({"clusterSelector": {"matchLabels": {"tier": "edge"}}}),
            "cd",
        ),
        (
            json!({"clusters": [{"name": "a"}, {"name": "c"}, {"name": "a"}]}),
            "ac",
        ),
        (
            json!({"clusters": [{"name": "d"}], "clusterSelector": core}),
            "d",
        ),
    ])
}

/// Each override, with the field that it sets in the end. No two touch the same field.
fn operations() -> impl Strategy<Value = Vec<(Value, String, Value)>> {
    let at = |field: &str| format!("{CONTAINER}/{field}");
    let all = vec![
        (
            json!({"path": "/spec/replicas", "value": 5}),
            "/spec/replicas".to_owned(),
            json!(5),
        ),
        (
            json!({"path": "/spec/paused", "value": true}),
            "/spec/paused".to_owned(),
            json!(true),
        ),
        (
            json!({"path": at("image"), "value": "eu/web:2"}),
            at("image"),
            json!("eu/web:2"),
        ),
        (
            json!({"op": "replace", "path": at("args/-1"), "value": "z"}),
            at("args"),
            json!(["a", "z"]),
        ),
        (
            json!({"op": "add", "path": at("env/-"), "value": {"name": "A"}}),
            at("env"),
            json!([{"name": "A"}]),
        ),
        (
            json!({"op": "add", "path": "/metadata/annotations", "value": {"a/b": "c"}}),
            "/metadata/annotations".to_owned(),
            json!({"a/b": "c"}),
        ),
        (
            json!({"op": "add", "path": "/metadata/labels/x~1y", "value": "z"}),
            "/metadata/labels".to_owned(),
            json!({"x/y": "z"}),
        ),
        (
            json!({"op": "remove", "path": "/spec/template/metadata/labels/app"}),
            "/spec/template/metadata/labels".to_owned(),
            json!({}),
        ),
    ];
    proptest::sample::subsequence(all, 0..=8).prop_shuffle()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn karmada_makes_what_kubefed_would_and_only_where_it_would(
        (placement, placed) in placements(),
        namespace in proptest::option::of(placements()),
        overrides in proptest::collection::vec(operations(), 4),
    ) {
        let entries = CLUSTERS.iter().zip(&overrides).map(|(name, steps)| {
            json!({"clusterName": name, "clusterOverrides": steps.iter().map(|step| &step.0).collect::<Vec<_>>()})
        });
        let mut documents = vec![web(json!({"overrides": entries.collect::<Vec<_>>()}))];
        documents[0]["spec"]["placement"] = placement;
        documents.extend(namespace.iter().map(|(placement, _)| federated("Namespace", "shop", json!({
            "placement": placement,
        }))));
        let outcome = Outcome::of(&documents);
        prop_assert!(!outcome.codes.contains(&"RESULT_DIFFERS".to_owned()));
        for (name, steps) in CLUSTERS.iter().zip(&overrides) {
            let mut expected = documents[0]["spec"]["template"].clone();
            json_patch::merge(&mut expected, &json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": "web", "namespace": "shop"},
            }));
            for (_, path, value) in steps {
                let (parent, key) = path.rsplit_once('/').unwrap();
                expected.pointer_mut(parent).unwrap()[key] = value.clone();
            }
            let is_placed = placed.contains(name)
                && namespace.as_ref().is_none_or(|(_, allowed)| allowed.contains(name));
            prop_assert_eq!(outcome.sent("Deployment", &cluster(name)), is_placed.then_some(expected));
        }
    }
}

#[test]
fn what_kubefed_never_used_stays_unused() {
    let template = json!({"metadata": {"annotations": {"never": "live"}, "finalizers": ["x"]}});
    let nameless =
        json!([{"clusterName": "", "clusterOverrides": [{"path": "/spec/replicas", "value": 9}]}]);
    let outcome = Outcome::of(&[web(json!({"template": template, "overrides": nameless}))]);
    assert_eq!(outcome.codes, ["NEVER_LIVE"; 3]);
    assert_eq!(
        (
            &outcome.get("Deployment")["metadata"],
            outcome.get("OverridePolicy")
        ),
        (&json!({"name": "web", "namespace": "shop"}), &Value::Null)
    );
}

#[test]
fn an_add_replaces_a_list_or_appends_to_it_in_order() {
    let args = format!("{CONTAINER}/args");
    let steps = json!([
        {"op": "add", "path": args, "value": ["x"]},
        {"op": "add", "path": format!("{args}/-"), "value": "y"},
        {"op": "add", "path": format!("{args}/0"), "value": "w"},
    ]);
    let sent = Outcome::of(&[web(overriding(steps))])
        .sent("Deployment", &cluster("a"))
        .unwrap();
    assert_eq!(sent.pointer(&args), Some(&json!(["w", "x", "y"])));
}

#[test]
fn a_default_that_follows_from_an_overridden_field_is_overridden_too() {
    let steps = json!([
        {"path": format!("{CONTAINER}/image"), "value": "web"},
        {"path": "/spec/strategy/type", "value": "Recreate"},
    ]);
    let mut document = web(overriding(steps));
    document["spec"]["template"]["spec"]["strategy"] = json!({"type": "RollingUpdate"});
    let outcome = Outcome::of(&[document]);
    let mut stored = versions::with_dependent_defaults(outcome.get("Deployment"));
    let overrides = OverridePolicy::parse(outcome.get("OverridePolicy").clone()).unwrap();
    apply_policy(
        &overrides,
        &Cluster::parse(cluster("a")).unwrap(),
        &mut stored,
    )
    .unwrap();
    assert_eq!(stored["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(
        stored.text(&format!("{CONTAINER}/imagePullPolicy")),
        "Always"
    );
    assert_eq!(outcome.codes, [""; 0]);
}

#[test]
fn the_self_check_reports_what_cannot_be_overridden() {
    let outcome = Outcome::of(&[web(overriding(
        json!([{"op": "add", "path": "/metadata/finalizers", "value": ["x"]}]),
    ))]);
    assert_eq!(outcome.codes, ["RESULT_DIFFERS"]);
}

#[test]
fn replicas_are_retained_except_where_they_are_overridden() {
    let mut document = web(overriding(json!([{"path": "/spec/replicas", "value": 5}])));
    document["spec"]["retainReplicas"] = true.into();
    document["spec"]["template"]["spec"]["replicas"] = 0.into();
    document["metadata"]["annotations"] = json!({ORPHAN: "true"});
    let outcome = Outcome::of(&[document]);
    let sent = |name| {
        outcome.sent("Deployment", &cluster(name)).map(|sent| {
            json!([
                sent["spec"]["replicas"],
                sent["metadata"]["labels"].is_object()
            ])
        })
    };
    assert_eq!(
        [sent("a"), sent("b")],
        [Some(json!([5, false])), Some(json!([0, true]))]
    );
    assert!(
        outcome
            .get("PropagationPolicy")
            .flag("/spec/preserveResourcesOnDeletion")
    );
}

#[test]
fn a_preference_takes_the_place_of_the_placement() {
    let convert = |fields: Value| {
        let mut preference = json!({
            "apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference",
            "metadata": {"name": "web", "namespace": "shop"},
            "spec": {"targetKind": "FederatedDeployment", "totalReplicas": 9}});
        json_patch::merge(&mut preference["spec"], &fields);
        let mut target = web(overriding(json!([{"path": "/spec/replicas", "value": 4}])));
        target["spec"]["placement"] = json!({
            "clusters": [{"name": "a"}],
            "clusterSelector": {"matchLabels": {"tier": "core"}},
        });
        let outcome = Outcome::of(&[target, preference]);
        (
            CLUSTERS
                .into_iter()
                .filter(|name| outcome.sent("Deployment", &cluster(name)).is_some())
                .collect::<String>(),
            outcome,
        )
    };
    let (placed, outcome) = convert(
        json!({"clusters": {"*": {"weight": 3}, "a": {"weight": 1, "maxReplicas": 2}, "d": {}}}),
    );
    assert_eq!(
        (&*placed, &outcome.codes[..], outcome.get("OverridePolicy")),
        (
            "abc",
            &["NO_EQUIVALENT", "ADAPTED"].map(str::to_owned)[..],
            &Value::Null
        )
    );
    assert_eq!(
        json!([
            outcome.get("Deployment")["spec"]["replicas"],
            outcome
                .get("PropagationPolicy")
                .items("/spec/placement/replicaScheduling/weightPreference/staticWeightList")
        ]),
        json!([
            9,
            [{"targetCluster": {"clusterNames": ["a"]}, "weight": 1},
             {"targetCluster": {"exclude": ["a", "d"]}, "weight": 3}],
        ])
    );
    assert_eq!(
        convert(json!({"intersectWithClusterSelector": true})).0,
        "ab"
    );
    assert_eq!(convert(json!({"clusters": {"a": {"weight": 0}}})).0, "");
}

#[test]
fn the_older_groups_and_removed_versions_convert() {
    let mut old = web(
        json!({"template": {"apiVersion": "extensions/v1beta1"}, "placement": {"clusterNames": ["a"]}}),
    );
    old["spec"]["overrides"] =
        overriding(json!([{"path": "spec.strategy.type", "value": "Recreate"}]))["overrides"]
            .take();
    old["apiVersion"] = "types.federation.k8s.io/v1alpha1".into();
    let outcome = Outcome::of(&[old]);
    let sent = outcome.sent("Deployment", &cluster("a")).unwrap();
    assert_eq!(
        json!([
            sent["apiVersion"],
            sent["spec"]["selector"],
            sent["spec"]["strategy"]
        ]),
        json!(["apps/v1", {"matchLabels": {"app": "web"}}, {"type": "Recreate"}])
    );
    assert_eq!(outcome.sent("Deployment", &cluster("b")), None);

    let mut spec = overriding(
        json!([{"path": "/spec/rules/0/http/paths/0/backend/servicePort", "value": "https"}]),
    );
    spec["placement"] = json!({"clusterSelector": {}});
    spec["template"] = json!({
        "spec": {"rules": [{"http": {"paths": [{"backend": {"serviceName": "web", "servicePort": 80}}]}}]},
    });
    let sent = Outcome::of(&[federated("Ingress", "web", spec)])
        .sent("Ingress", &cluster("a"))
        .unwrap();
    let path = json!({
        "pathType": "ImplementationSpecific",
        "backend": {"service": {"name": "web", "port": {"name": "https"}}},
    });
    assert_eq!(sent["spec"]["rules"][0]["http"]["paths"][0], path);
}

#[test]
fn a_custom_kind_needs_its_type_config_and_a_forks_field_is_reported() {
    let gizmo = federated(
        "Gizmo",
        "red",
        json!({"template": {"spec": {}}, "placement": {"clusters": [{"name": "a", "preferences": {}}]}}),
    );
    assert!(
        run(std::slice::from_ref(&gizmo))
            .unwrap_err()
            .detail
            .contains("FederatedTypeConfig")
    );
    let config = json!({

        "apiVersion": "core.kubefed.io/v1beta1", "kind": "FederatedTypeConfig",
        "metadata": {"name": "gizmos"}, "spec": {
        "federatedType": {"group": "types.kubefed.io", "kind": "FederatedGizmo"},
        "targetType": {"group": "example.com", "version": "v1", "kind": "Gizmo", "scope": "Cluster"}}});
    let outcome = Outcome::of(&[gizmo, config]);
    assert_eq!(
        outcome
            .manifests
            .iter()
            .map(Object::kind)
            .collect::<Vec<_>>(),
        ["ClusterPropagationPolicy", "Gizmo"]
    );
    assert_eq!(
        (outcome.get("Gizmo").namespace(), &outcome.codes[..]),
        ("", &["UNKNOWN_FIELD".to_owned()][..])
    );
}

#[test]
fn what_cannot_be_converted_names_its_cause_and_no_secret() {
    let twice = json!({"overrides": [{"clusterName": "a"}, {"clusterName": "a"}]});
    for (document, mentions) in [
        (web(twice), "twice in spec.overrides"),
        (
            web(overriding(
                json!([{"path": "/metadata/name", "value": "x"}]),
            )),
            "may not be overridden",
        ),
        (
            web(overriding(
                json!([{"path": "/spec/strategy/type", "value": "hunter2"}]),
            )),
            "its parent is not in the template",
        ),
        (
            web(overriding(json!([{"path": "spec.replicas", "value": 1}]))),
            "begins with /",
        ),
        (
            web(overriding(
                json!([{"op": "move", "path": "/spec/replicas"}]),
            )),
            "add, remove or replace",
        ),
        (
            web(json!({"placement": {"clusters": ["hunter2"]}})),
            "spec.placement.clusters[0]",
        ),
        (
            web(json!({"placement": {"clusterSelector": {"tier": "core"}}})),
            "matchLabels",
        ),
        (
            web(json!({"template": {"metadata": "hunter2"}})),
            "must be a mapping",
        ),
        (
            federated("Deployment", "web", json!(null)),
            "no spec.template",
        ),
        (
            federated("Namespace", "other", json!({})),
            "namespace of that name",
        ),
        (
            federated(
                "HorizontalPodAutoscaler",
                "web",
                json!({"template": {"apiVersion": "autoscaling/v2beta1"}}),
            ),
            "has removed",
        ),
    ] {
        let detail = run(&[document]).unwrap_err().detail;
        assert!(
            detail.contains(mentions)
                && detail.contains("document 1, line 1")
                && !detail.contains("hunter2"),
            "{detail}"
        );
    }
}

#[test]
fn clusters_are_renamed_in_policies_and_never_merged() {
    let steps = json!([{"path": "/data", "op": "add", "value": {"clusterNames": "a"}}]);
    let spec = json!({
        "placement": {"clusters": [{"name": "a"}, {"name": "b"}]},
        "overrides": [{"clusterName": "a", "clusterOverrides": steps}],
    });
    let files = [(String::new(), federated("ConfigMap", "c", spec).to_string())];
    let renamed = |pair: &str| {
        convert(
            &files,
            &Options {
                rename_clusters: vec![pair.to_owned()],
                ..Options::default()
            },
        )
    };
    let outcome = Outcome {
        manifests: renamed("a=west")
            .unwrap()
            .manifests
            .iter()
            .map(|manifest| manifest.parse().unwrap())
            .collect(),
        codes: Vec::new(),
    };
    let sent = |name: &str| {
        outcome
            .sent("ConfigMap", &json!({"metadata": {"name": name}}))
            .map(|sent| sent["data"].clone())
    };
    assert_eq!(
        [sent("west"), sent("a"), sent("b")],
        [Some(json!({"clusterNames": "a"})), None, Some(Value::Null)]
    );
    assert!(renamed("a=b").unwrap_err().detail.contains("would both be"));
    assert!(renamed("a").unwrap_err().detail.contains("OLD=NEW"));
}

#[test]
fn what_would_change_unseen_is_converted_or_reported() {
    let placed = |kind: &str, template: Value| {
        federated(
            kind,
            "x",
            json!({"template": template, "placement": {"clusterSelector": {}}}),
        )
    };
    // The control plane allocates the template's port, and each member gets KubeFed's number or chooses its own.
    for port in [json!({"port": 80}), json!({"port": 80, "nodePort": 30080})] {
        let outcome = Outcome::of(&[placed(
            "Service",
            json!({"spec": {"type": "NodePort", "ports": [port]}}),
        )]);
        assert_eq!(
            (&outcome.codes[..], &outcome.get("Service")["spec"]["ports"]),
            (&[][..], &json!([{"port": 80}]))
        );
        let mut stored = crate::services::with_unknown_ports(outcome.get("Service"));
        let overrides = OverridePolicy::parse(outcome.get("OverridePolicy").clone()).unwrap();
        apply_policy(
            &overrides,
            &Cluster::parse(cluster("a")).unwrap(),
            &mut stored,
        )
        .unwrap();
        assert_eq!(stored["spec"]["ports"], json!([port]));
    }

    let mut misindented = placed("ConfigMap", json!({}));
    misindented["overrides"] = json!([]);
    assert_eq!(Outcome::of(&[misindented]).codes, ["UNKNOWN_FIELD"]);

    let modern =
        |object: Value| versions::modernize(object).map(|mut modern| modern["spec"].take());
    assert_eq!(
        modern(
            json!({"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "spec": {"selector": {}}})
        ),
        Ok(json!({}))
    );
    let bucket = json!({"resource": {"kind": "Bucket", "name": "b"}});
    assert_eq!(
        modern(
            json!({"apiVersion": "extensions/v1beta1", "kind": "Ingress", "spec": {"backend": bucket}})
        ),
        Ok(json!({"defaultBackend": bucket}))
    );
    let scaler = |source: Value| {
        modern(json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "spec": {"metrics": [{"type": "Resource", "resource": source}]},
        }))
    };
    assert!(
        scaler(json!({"targetAverageUtilization": 50})).is_err()
            && scaler(json!({"target": {"type": "Utilization"}})).is_ok()
    );
}

#[test]
fn a_conversion_is_bounded_and_stops_when_it_is_not_wanted() {
    let converted = |clusters: usize, keys: usize, is_wanted: &dyn Fn() -> bool| {
        let names = || (0..clusters).map(|number| format!("c{number}"));
        let change = json!([{"path": "/data/k0", "value": "other"}]);
        let overrides: Value = names()
            .map(|name| json!({"clusterName": name, "clusterOverrides": change}))
            .collect();
        let placed: Value = names().map(|name| json!({"name": name})).collect();
        let data: Value = (0..keys)
            .map(|number| (format!("k{number}"), "v"))
            .collect();
        let federated = json!({
            "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedConfigMap", "metadata": {"name": "a"},
            "spec": {"placement": {"clusters": placed}, "template": {"data": data}, "overrides": overrides},
        });
        let files = [(String::new(), federated.to_string())];
        convert_within(&files, &Options::default(), Budget::REQUEST, is_wanted)
    };
    assert!(!converted(3000, 1, &|| true).unwrap().lossy);
    let refusal = converted(1, 11_000, &|| true).unwrap_err();
    assert!(refusal.is_too_large && refusal.detail.contains("20000 values"));
    let asked = std::cell::Cell::new(0);
    assert!(converted(3000, 1, &|| asked.replace(asked.get() + 1) < 10).is_err());
    assert!(asked.get() < 20);
}

#[test]
fn what_karmada_prunes_and_what_api_servers_drop_or_refuse_is_reported() {
    let placed = |kind: &str, template: Value| {
        federated(
            kind,
            "x",
            json!({"template": template, "placement": {"clusterSelector": {}}}),
        )
    };
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "x", "image": "x:1", "resources": {"limits": {"cpu": 1}}}]}});
    let admins = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "Group", "name": "g"}]});
    let mut in_system = placed("ConfigMap", json!({}));
    in_system["metadata"]["namespace"] = "kube-zones".into();
    let mut bracketed = web(overriding(
        json!([{"path": "spec.template.spec.containers[0].image", "value": "web:2"}]),
    ));
    bracketed["apiVersion"] = "types.kubefed.k8s.io/v1beta1".into();
    let mut imageless = web(overriding(
        json!([{"path": format!("{CONTAINER}/image"), "value": "web:2"}]),
    ));
    imageless["spec"]["template"].discard(&format!("{CONTAINER}/image"));
    let own_address = overriding(json!([{"path": "/spec/clusterIP", "value": "10.96.0.7"}]));
    let mut addressed = placed("Service", json!({"spec": {"ports": [{"port": 53}]}}));
    json_patch::merge(&mut addressed["spec"], &own_address);
    let plain_admins = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "x"}});
    for (document, code) in [
        (
            placed("ClusterRoleBinding", admins),
            "ACTS_ON_CONTROL_PLANE",
        ),
        (plain_admins, "ACTS_ON_CONTROL_PLANE"),
        (
            placed(
                "Job",
                json!({"spec": {"ttlSecondsAfterFinished": 60, "template": pod}}),
            ),
            "JOB_TTL",
        ),
        (
            placed(
                "Service",
                json!({"spec": {"clusterIP": "10.96.0.7", "ports": [{"port": 53}]}}),
            ),
            "NO_EQUIVALENT",
        ),
        (addressed, "RESULT_DIFFERS"),
        (in_system, "SYSTEM_NAMESPACE"),
        (
            placed("ConfigMap", json!({"type": "Opaque"})),
            "UNKNOWN_FIELD",
        ),
        (
            placed("ConfigMap", json!({"data": {"port": 80}})),
            "RESULT_DIFFERS",
        ),
        (
            placed(
                "Secret",
                json!({"type": "kubernetes.io/service-account-token", "data": {"token": "eA=="}}),
            ),
            "RESULT_DIFFERS",
        ),
        (
            placed(
                "Secret",
                json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "eA=="}}),
            ),
            "RESULT_DIFFERS",
        ),
        (
            placed(
                "PersistentVolumeClaim",
                json!({"spec": {"accessModes": ["ReadWriteOnce"]}}),
            ),
            "RESULT_DIFFERS",
        ),
        (
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "view"}}),
            "ACTS_ON_CONTROL_PLANE",
        ),
        (bracketed, "UNKNOWN_FIELD"),
        (imageless, "RESULT_DIFFERS"),
    ] {
        let mut outcome = Outcome::of(std::slice::from_ref(&document));
        outcome.codes.dedup();
        assert_eq!(outcome.codes, [code], "{document}");
        let output = json!(outcome.manifests).to_string();
        assert!(
            !output.contains("containers[0]") && !output.contains("Opaque"),
            "{output}"
        );
    }
}

#[test]
fn a_workload_with_no_replicas_is_placed_and_stopped_except_where_it_is_overridden() {
    let mut idle = web(overriding(json!([{"path": "/spec/replicas", "value": 3}])));
    idle["spec"]["template"]["spec"]["replicas"] = 0.into();
    idle["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "1"}});
    let outcome = Outcome::of(&[idle]);
    let sent = ["a", "b"]
        .map(|name| outcome.sent("Deployment", &cluster(name)).unwrap()["spec"]["replicas"].take());
    assert_eq!(
        (json!(sent), &outcome.get("Deployment")["spec"]["replicas"]),
        (json!([3, 0]), &json!(1))
    );
    assert!(!outcome.codes.contains(&"RESULT_DIFFERS".to_owned()));
}

#[test]
fn variants_show_what_the_overrides_come_to() {
    let inserted = json!([{"op": "add", "path": format!("{CONTAINER}/args/0"), "value": "first"}]);
    let options = Options {
        rename_clusters: vec!["a=east".to_owned()],
        ..Options::default()
    };
    let files = [(String::new(), web(overriding(inserted)).to_string())];
    let variants = json!(convert(&files, &options).unwrap().variants);
    assert_eq!(variants[0]["clusters"], json!(["east"]));
    assert_eq!(
        variants[0]["fields"],
        json!([{"path": format!("{CONTAINER}/args"), "common": ["a", "b"], "value": ["first", "a", "b"]}])
    );
    assert_eq!(run(&[web(json!({}))]).unwrap().variants, []);
}
