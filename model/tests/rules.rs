//! The risks and forecasts of edits to one Deployment, `shop/web`, which runs in `a` and not in `b`.

use karmada_gateway_model::binding::{Binding, Target};
use karmada_gateway_model::cluster::Cluster;
use karmada_gateway_model::key::Key;
use karmada_gateway_model::kinds::{
    CLAIMS, CLUSTER_PROPAGATION_POLICIES, CLUSTER_ROLES, CLUSTERS, CONFIG_MAPS, NAMESPACES,
    OVERRIDE_POLICIES, PROPAGATION_POLICIES, SECRETS, STATEFUL_SETS,
};
use karmada_gateway_model::policy::{OverridePolicy, Policy};
use karmada_gateway_model::predict::{Change, predict};
use karmada_gateway_model::resource_type::ResourceType;
use karmada_gateway_model::risks::{self, Intent};
use karmada_gateway_model::snapshot::{Chain, Live, Seen, Snapshot};
use karmada_gateway_model::work::Work;
use karmada_gateway_model::{control_plane, dependencies, forecast, markers, overriders};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Forecast, Verdict};
use serde_json::{Value, json};

fn merged(base: &Value, patch: Value) -> Value {
    let mut merged = base.clone();
    json_patch::merge(&mut merged, &patch);
    merged
}

fn web() -> Key {
    Key::new(
        &ResourceType::namespaced("apps/v1", "Deployment", "deployments"),
        "shop",
        "web",
    )
}

fn pods(container: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

fn only(cluster: &str) -> Value {
    json!({"placement": {"clusterAffinity": {"clusterNames": [cluster]}}})
}

fn tolerant() -> Value {
    merged(
        &only("a"),
        json!({"placement": {"clusterTolerations": [{"operator": "Exists"}]}}),
    )
}

fn image_override(path: &str) -> (Key, Value) {
    let key = Key::new(&OVERRIDE_POLICIES, "shop", "pin");
    let overriders =
        json!({"plaintext": [{"operator": "replace", "path": path, "value": "pinned"}]});
    let policy = merged(
        &key.stub(),
        json!({"spec": {"overrideRules": [{"overriders": overriders}]}}),
    );
    (key, policy)
}

const IMAGE: &str = "/spec/template/spec/containers/0/image";

struct Fleet {
    snapshot: Snapshot,
    policy: Policy,
    template: Value,
}

impl Fleet {
    fn new(settings: Value, overrides: &[(Key, Value)]) -> Self {
        let mut snapshot = Snapshot::default();
        let namespace = Key::new(&NAMESPACES, "", "shop");
        for name in ["a", "b"] {
            let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            snapshot.clusters.insert(
                name.into(),
                Cluster::parse(merged(&CLUSTERS.stub("", name), ready)).unwrap(),
            );
            snapshot.live.add(
                name,
                [].into(),
                [(namespace.clone(), namespace.stub())].into(),
            );
        }
        for (key, policy) in overrides {
            snapshot
                .overrides
                .insert(key.clone(), OverridePolicy::parse(policy.clone()).unwrap());
        }
        let spec = merged(
            &json!({"resourceSelectors": [web().reference()], "placement": {}}),
            settings,
        );
        let labels = json!({"propagationpolicy.karmada.io/permanent-id": "1"});
        let policy = merged(
            &PROPAGATION_POLICIES.stub("shop", "web"),
            json!({"metadata": {"labels": labels}, "spec": spec}),
        );
        let policy = Policy::parse(policy).unwrap();
        let mut template = merged(&web().stub(), pods(json!({"name": "app", "image": "v1"})));
        template["spec"]["replicas"] = 2.into();
        markers::claim(&mut template, &policy);

        let applied = json!({"policy.karmada.io/applied-placement": spec["placement"].to_string()});
        let placed = json!({"resource": web().reference(), "replicas": 2, "clusters": [{"name": "a", "replicas": 2}]});
        let mut binding = merged(
            &web().binding().stub(),
            json!({"metadata": {"annotations": applied}, "spec": merged(&spec, placed)}),
        );
        markers::claim(&mut binding, &policy);
        let manifest = overriders::render(
            template.clone(),
            &snapshot.overrides_of(&template),
            &snapshot.clusters["a"],
        )
        .unwrap();
        let work = json!({"spec": {"workload": {"manifests": [manifest]}, "preserveResourcesOnDeletion": spec["preserveResourcesOnDeletion"]}});
        let chain = Chain {
            template: Seen::Present(template.clone()),
            binding: Some(Binding::parse(binding).unwrap()),
            works: [(
                "a".into(),
                Work::parse(merged(&web().work("a").stub(), work)).unwrap(),
            )]
            .into(),
            is_read: true,
        };
        snapshot.chains.insert(web(), chain);
        snapshot.chains.insert(
            namespace,
            Chain {
                template: Seen::Absent,
                is_read: true,
                ..Chain::default()
            },
        );
        snapshot.policies.insert(policy.key(), policy.clone());
        let live = merged(
            &manifest,
            json!({"metadata": {"labels": {markers::MANAGED: "true"}}}),
        );
        snapshot.live.add("a", [].into(), [(web(), live)].into());
        snapshot.live.add("b", [web()].into(), [].into());
        Self {
            snapshot,
            policy,
            template,
        }
    }

    fn lacking(mut self, key: Key, cluster: &str) -> Self {
        self.snapshot
            .live
            .add(cluster, [key.clone()].into(), [].into());
        self.snapshot.chains.insert(
            key,
            Chain {
                template: Seen::Absent,
                is_read: true,
                ..Chain::default()
            },
        );
        self
    }

    /// Each effect as `cluster Fate`, and then the code of each finding.
    fn after(&self, change: Change) -> Vec<String> {
        let prediction = predict(&self.snapshot, &[change], Timestamp::now()).unwrap();
        let findings = [
            forecast::of(&self.snapshot, &prediction).findings,
            risks::of(&prediction, &Intent::default()),
        ]
        .concat();
        let effects = prediction.effects.iter().map(|effect| {
            let restart = if effect.restarts_pods {
                " restarting"
            } else {
                ""
            };
            format!("{} {:?}{restart}", effect.cluster, effect.fate)
        });
        effects
            .chain(findings.into_iter().map(|finding| finding.code))
            .collect()
    }

    fn after_policy(&self, spec: Value) -> Vec<String> {
        self.after(Change::write(
            self.policy.key(),
            merged(&self.policy, json!({"spec": spec})),
        ))
    }

    fn after_template(&self, patch: Value) -> Vec<String> {
        self.after(Change::write(web(), merged(&self.template, patch)))
    }

    fn draining(&self) -> Change {
        let taints = json!({"spec": {"taints": [{"key": "drain", "effect": "NoExecute"}]}});
        Change::write(
            Key::new(&CLUSTERS, "", "a"),
            merged(&self.snapshot.clusters["a"], taints),
        )
    }

    fn after_draining(&self) -> Vec<String> {
        self.after(self.draining())
    }

    /// What becomes of `web` if `a` is drained.
    fn forecast(&self) -> Forecast {
        let prediction = predict(&self.snapshot, &[self.draining()], Timestamp::now()).unwrap();
        let mut forecasts = forecast::of(&self.snapshot, &prediction)
            .forecasts
            .into_iter();
        forecasts.find(|(key, _)| *key == web()).unwrap().1
    }

    /// Adds an object that is placed in `a` alone, and tolerates nothing.
    fn also_placing(mut self, key: Key) -> Self {
        let template = merged(
            &key.stub(),
            json!({"metadata": {"labels": {markers::SKIP_AUTO_PROPAGATION: "true"}}}),
        );
        let applied =
            json!({"policy.karmada.io/applied-placement": only("a")["placement"].to_string()});
        let spec = merged(
            &only("a"),
            json!({"resource": key.reference(), "clusters": [{"name": "a"}]}),
        );
        let binding = merged(
            &key.binding().stub(),
            json!({"metadata": {"annotations": applied}, "spec": spec}),
        );
        let work = merged(
            &key.work("a").stub(),
            json!({"spec": {"workload": {"manifests": [template]}}}),
        );
        let live = merged(
            &template,
            json!({"metadata": {"labels": {markers::MANAGED: "true"}}}),
        );
        let chain = Chain {
            template: Seen::Present(template),
            binding: Some(Binding::parse(binding).unwrap()),
            works: [("a".into(), Work::parse(work).unwrap())].into(),
            is_read: true,
        };
        self.snapshot.chains.insert(key.clone(), chain);
        self.snapshot.live.add("a", [].into(), [(key, live)].into());
        self
    }
}

#[test]
fn everyday_edits_and_deletions_are_no_risk() {
    let fleet = Fleet::new(only("a"), &[]);
    assert_eq!(
        fleet.after_template(pods(json!({"name": "app", "image": "v2"}))),
        ["a Updated restarting"]
    );
    assert_eq!(
        fleet.after_template(json!({"spec": {"replicas": 5}})),
        ["a Updated"]
    );
    assert_eq!(fleet.after(Change::delete(web())), ["a Deleted"]);
    assert_eq!(
        fleet.after_policy(json!({"placement": {"clusterAffinity": {"clusterNames": ["a", "b"]}}})),
        ["b Created"]
    );
}

#[test]
fn a_misspelt_cluster_deletes_the_copy_or_leaves_it_unmanaged() {
    assert_eq!(
        Fleet::new(only("a"), &[]).after_policy(only("aa")),
        ["a Deleted", "NOT_PLACED", "COPY_DELETED"]
    );
    let preserving = Fleet::new(
        merged(&only("a"), json!({"preserveResourcesOnDeletion": true})),
        &[],
    );
    assert_eq!(
        preserving.after_policy(only("b")),
        ["a Released", "b Created", "ORPHANED"]
    );
}

#[test]
fn a_lazy_policy_changes_nothing_by_itself() {
    let lazy = Fleet::new(
        merged(&only("a"), json!({"activationPreference": "Lazy"})),
        &[],
    );
    assert_eq!(lazy.after_policy(only("b")), [""; 0]);
}

#[test]
fn a_target_must_have_the_namespace_and_the_dependencies() {
    let fleet = Fleet::new(only("a"), &[]).lacking(Key::new(&NAMESPACES, "", "shop"), "b");
    assert_eq!(
        fleet.after_policy(only("b")),
        [
            "a Deleted",
            "b Blocked",
            "COPY_DELETED",
            "TARGET_LACKS_NAMESPACE"
        ]
    );
    let fleet = fleet.lacking(Key::new(&CONFIG_MAPS, "shop", "settings"), "a");
    let needy = pods(
        json!({"name": "app", "image": "v1", "envFrom": [{"configMapRef": {"name": "settings"}}]}),
    );
    assert_eq!(
        fleet.after_template(needy),
        ["a Updated restarting", "TARGET_LACKS_DEPENDENCY"]
    );
}

#[test]
fn an_override_may_hide_an_edit_fail_or_be_missed() {
    let (key, pin) = image_override(IMAGE);
    let fleet = Fleet::new(only("a"), &[(key.clone(), pin)]);
    assert_eq!(
        fleet.after_template(pods(json!({"name": "app", "image": "v2"}))),
        ["OVERRIDE_MASKS_EDITS"]
    );
    assert_eq!(
        fleet.after(Change::delete(key)),
        ["a Updated restarting", "OVERRIDE_DELETED"]
    );
    let (key, broken) = image_override("/spec/template/spec/containers/7/image");
    assert_eq!(
        fleet.after(Change::write(key, broken)),
        ["a Blocked", "OVERRIDE_FAILS"]
    );
}

#[test]
fn an_eviction_is_safe_only_if_the_workload_could_start_elsewhere() {
    let group = |name: &str| json!({"affinityName": name, "clusterNames": [name]});
    let with_backup = || {
        Fleet::new(
            json!({"placement": {"clusterAffinities": [group("a"), group("b")]}}),
            &[],
        )
    };
    assert_eq!(with_backup().after_draining(), ["a Deleted", "b Created"]);
    let mut down = with_backup();
    let unready = merged(
        &down.snapshot.clusters["b"],
        json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    );
    down.snapshot
        .clusters
        .insert("b".into(), Cluster::parse(unready).unwrap());
    let homeless = with_backup().lacking(Key::new(&NAMESPACES, "", "shop"), "b");
    for fleet in [Fleet::new(only("a"), &[]), down, homeless] {
        let outcome = fleet.after_draining();
        assert!(outcome.contains(&"STRANDED".to_owned()), "{outcome:?}");
    }
}

#[test]
fn a_toleration_keeps_a_workload_and_a_pause_does_not_hide_an_orphan() {
    assert_eq!(Fleet::new(tolerant(), &[]).after_draining(), [""; 0]);
    let paused = merged(
        &only("a"),
        json!({"preserveResourcesOnDeletion": true, "suspension": {"dispatching": true}}),
    );
    assert_eq!(
        Fleet::new(paused, &[]).after_draining(),
        ["a Released", "HURT_BY_PAUSE", "ORPHANED"]
    );
}

#[test]
fn a_work_that_stands_in_for_an_unreadable_template_does_not_decide_the_replicas() {
    let mut fleet = Fleet::new(
        json!({"placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}}}),
        &[],
    );
    let chain = fleet.snapshot.chains.get_mut(&web()).unwrap();
    chain.template = Seen::Unknown;
    let spec = &mut chain.binding.as_mut().unwrap().spec;
    spec.clusters.push(Target {
        name: "b".into(),
        replicas: 2,
        ..Target::default()
    });
    spec.replicas = 4;
    let work = merged(
        &chain.works["a"],
        json!({"metadata": {"namespace": "karmada-es-b"}}),
    );
    chain.works.insert("b".into(), Work::parse(work).unwrap());
    assert_eq!(
        fleet.after_policy(json!({"suspension": {"dispatching": true}})),
        [""; 0]
    );
}

#[test]
fn some_objects_act_on_the_control_plane_itself() {
    let code = |api_version: &'static str, kind: &'static str, fields: Value| {
        let key = Key::new(
            &ResourceType::cluster_scoped(api_version, kind, ""),
            "",
            "extra",
        );
        let change = Change::write(key.clone(), merged(&key.stub(), fields));
        control_plane::findings(&Snapshot::default(), &change).map(|finding| finding.code)
    };
    let rbac = |kind, fields| code("rbac.authorization.k8s.io/v1", kind, fields);
    let aggregated =
        json!({"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}});
    assert_eq!(
        rbac("ClusterRole", aggregated).unwrap(),
        "ACTS_ON_CONTROL_PLANE"
    );
    assert_eq!(
        rbac("RoleBinding", json!({"subjects": [{"kind": "Group"}]})).unwrap(),
        "ACTS_ON_CONTROL_PLANE"
    );
    assert_eq!(
        rbac(
            "RoleBinding",
            json!({"subjects": [{"kind": "ServiceAccount"}]})
        ),
        None
    );
    assert_eq!(
        code("apps.karmada.io/v1alpha1", "WorkloadRebalancer", json!({})).unwrap(),
        "IMPACT_UNKNOWN"
    );
}

#[test]
fn taking_over_a_namespace_is_a_risk_only_if_that_changes_it() {
    let key = Key::new(&NAMESPACES, "", "shop");
    let mut fleet = Fleet::new(only("a"), &[]);
    let settings =
        json!({"resourceSelectors": [key.reference()], "conflictResolution": "Overwrite"});
    let policy = merged(
        &CLUSTER_PROPAGATION_POLICIES.stub("", "shop"),
        json!({"spec": merged(&only("a"), settings)}),
    );
    let policy = Policy::parse(policy).unwrap();
    fleet.snapshot.policies.insert(policy.key(), policy);
    let labelled = |object: &Value, labels| merged(object, json!({"metadata": {"labels": labels}}));
    let live = labelled(&key.stub(), json!({"kubernetes.io/metadata.name": "shop"}));
    let template = labelled(&live, json!({markers::SKIP_AUTO_PROPAGATION: "true"}));
    let injected = labelled(&template, json!({"istio-injection": "enabled"}));
    fleet
        .snapshot
        .live
        .add("a", [].into(), [(key.clone(), live)].into());

    assert_eq!(
        fleet.after(Change::write(key.clone(), template)),
        ["a Updated"]
    );
    assert_eq!(
        fleet.after(Change::write(key, injected)),
        ["a Updated", "WOULD_OVERWRITE"]
    );
}

#[test]
fn namesakes_of_two_api_groups_each_have_their_effect() {
    let mut fleet = Fleet::new(only("a"), &[]);
    let kind = ResourceType::namespaced("example.com/v1", "Deployment", "deployments");
    let twin = Key::new(&kind, "shop", "web");
    let live = merged(
        &twin.stub(),
        json!({"metadata": {"labels": {markers::MANAGED: "true"}}}),
    );
    let work = merged(
        &twin.work("a").stub(),
        json!({"spec": {"workload": {"manifests": [twin.stub()]}}}),
    );
    let chain = Chain {
        template: Seen::Present(twin.stub()),
        works: [("a".into(), Work::parse(work).unwrap())].into(),
        is_read: true,
        ..Chain::default()
    };
    fleet.snapshot.chains.insert(twin.clone(), chain);
    fleet
        .snapshot
        .live
        .add("a", [].into(), [(twin.clone(), live)].into());

    let deletion = Change::delete(Key::new(&NAMESPACES, "", "shop"));
    let prediction = predict(&fleet.snapshot, &[deletion], Timestamp::now()).unwrap();
    let deleted: Vec<_> = prediction
        .effects
        .into_iter()
        .map(|effect| effect.key)
        .collect();
    assert_eq!(deleted, [web(), twin]);
}

#[test]
fn an_evicted_claim_loses_its_data_and_an_evicted_namespace_its_contents() {
    let claim = Key::new(&CLAIMS, "shop", "data");
    let outcome = Fleet::new(tolerant(), &[])
        .also_placing(claim)
        .after_draining();
    assert_eq!(outcome, ["a Deleted", "STRANDED", "CLAIM_DELETED"]);

    let namespace = Key::new(&NAMESPACES, "", "shop");
    let fleet = Fleet::new(tolerant(), &[]).also_placing(namespace);
    assert_eq!(
        fleet.after_draining(),
        ["a Deleted", "CONTENTS_DELETED", "STRANDED", "STRANDED"]
    );
    assert_eq!(fleet.forecast().verdict(), Verdict::Stranded);
}

#[test]
fn a_timed_toleration_only_delays_an_eviction() {
    let tolerations =
        json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 90}]);
    let timed = merged(
        &only("a"),
        json!({"placement": {"clusterTolerations": tolerations}}),
    );
    let forecast = Fleet::new(timed, &[]).forecast();
    assert_eq!(forecast.verdict(), Verdict::Stranded);
    assert_eq!(
        forecast.evicted_after.unwrap().to_std().unwrap().as_secs(),
        90
    );
}

#[test]
fn a_copy_elsewhere_is_a_destination_only_while_it_is_healthy() {
    for (health, verdict) in [
        ("Healthy", Verdict::Moves),
        ("Unhealthy", Verdict::Stranded),
    ] {
        let mut fleet = Fleet::new(json!({}), &[]);
        let chain = fleet.snapshot.chains.get_mut(&web()).unwrap();
        let both = json!({
            "spec": {"clusters": [{"name": "a", "replicas": 2}, {"name": "b", "replicas": 2}]},
            "status": {"aggregatedStatus": [{"clusterName": "b", "applied": true, "health": health}]},
        });
        chain.binding = Binding::parse(merged(chain.binding.as_ref().unwrap(), both)).ok();
        chain.works.insert("b".into(), chain.works["a"].clone());
        assert_eq!(fleet.forecast().verdict(), verdict, "{health}");
    }
}

#[test]
fn what_karmada_itself_needs_is_not_deleted_unasked() {
    let mut snapshot = Snapshot::default();
    let credentials = json!({"spec": {"secretRef": {"namespace": "fleet", "name": "a"}}});
    let cluster = Cluster::parse(merged(&CLUSTERS.stub("", "a"), credentials)).unwrap();
    snapshot.clusters.insert("a".into(), cluster);
    let mut webhook = |name: &str| {
        let kind = ResourceType::cluster_scoped(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
        );
        let key = Key::new(&kind, "", name);
        let stored = merged(&key.stub(), json!({"webhooks": [{"name": name}]}));
        snapshot.chains.entry(key.clone()).or_default().template = Seen::Present(stored);
        key
    };
    for (key, is_karmadas) in [
        (webhook("propagationpolicy.karmada.io"), true),
        (webhook("checks.example.com"), false),
        (Key::new(&SECRETS, "fleet", "a"), true),
        (Key::new(&SECRETS, "shop", "a"), false),
        (Key::new(&CLUSTER_ROLES, "", "cluster-proxy-admin"), true),
        (Key::new(&CLUSTER_ROLES, "", "reader"), false),
    ] {
        let finding = control_plane::findings(&snapshot, &Change::delete(key.clone()));
        let code = finding.map(|finding| finding.code);
        assert_eq!(
            code.as_deref(),
            is_karmadas.then_some("PART_OF_KARMADA"),
            "{key}"
        );
    }
}

#[test]
fn deleting_an_override_is_a_risk_also_if_the_template_cannot_be_read() {
    let (key, pin) = image_override(IMAGE);
    let mut fleet = Fleet::new(only("a"), &[(key.clone(), pin)]);
    fleet.snapshot.chains.get_mut(&web()).unwrap().template = Seen::Unknown;
    assert_eq!(
        fleet.after(Change::delete(key)),
        ["a Updated", "OVERRIDE_DELETED"]
    );
}

#[test]
fn overwriting_a_namesake_in_an_unreadable_member_is_a_risk() {
    let mut fleet = Fleet::new(only("a"), &[]);
    fleet.snapshot.live = Live::default();
    let chain = fleet.snapshot.chains.get_mut(&web()).unwrap();
    let failed = json!({"status": {"conditions": [{"type": "Applied", "status": "False"}]}});
    let work = Work::parse(merged(&chain.works["a"], failed)).unwrap();
    chain.works.insert("a".into(), work);
    assert_eq!(
        fleet.after_policy(json!({"conflictResolution": "Overwrite"})),
        ["a Updated", "IMPACT_UNKNOWN", "PARTLY_CHECKED"]
    );
}

#[test]
fn an_override_may_add_an_annotation_to_a_new_template_that_has_none() {
    let key = Key::new(&OVERRIDE_POLICIES, "shop", "note");
    let step = json!({"operator": "add", "path": "/metadata/annotations/team", "value": "shop"});
    let rules = json!({"spec": {"overrideRules": [{"overriders": {"plaintext": [step]}}]}});
    let mut fleet =
        Fleet::new(only("b"), &[(key.clone(), merged(&key.stub(), rules))]).lacking(web(), "b");
    fleet.template["metadata"] = web().stub()["metadata"].take();
    assert_eq!(fleet.after_template(json!({})), ["b Created"]);
}

#[test]
fn a_stateful_set_does_not_need_the_claim_of_a_placeholder_volume() {
    let volume = |name: &str, claim: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
    let pod =
        json!({"containers": [], "volumes": [volume("data", "data"), volume("media", "shared")]});
    let set = merged(
        &STATEFUL_SETS.stub("shop", "db"),
        json!({"spec": {"template": {"spec": pod}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    );
    assert_eq!(
        dependencies::required(&set),
        [Key::new(&CLAIMS, "shop", "shared")].into()
    );
}

#[test]
fn a_dependency_that_only_a_pause_has_kept_may_go_with_it() {
    let key = Key::new(&CONFIG_MAPS, "shop", "old");
    for (requirer, outcome) in [
        (key.binding().name, &["a Deleted"][..]),
        (web().binding().name, &["a Deleted", "COPY_DELETED"]),
    ] {
        let mut fleet = Fleet::new(only("a"), &[]).also_placing(key.clone());
        let chain = fleet.snapshot.chains.get_mut(&key).unwrap();
        let free = merged(
            &key.binding().stub(),
            json!({"spec": {"resource": key.reference()}}),
        );
        let required =
            json!({"spec": {"requiredBy": [{"name": requirer, "clusters": [{"name": "a"}]}]}});
        chain.binding = Binding::parse(merged(&free, required)).ok();
        assert_eq!(fleet.after(Change::write(key.binding(), free)), outcome);
    }
}
