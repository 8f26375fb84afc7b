use model::key::Key;
use model::kinds::{CONFIG_MAPS, OVERRIDE_POLICIES};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::operations::migration::outline::Instance;

struct Outcome {
    template: Value,
    overrides: Option<Value>,
    /// What Karmada would send to each cluster.
    works: Vec<Value>,
    codes: Vec<String>,
}

fn render(live: &[Value], others: Vec<Value>, on_plane: impl Fn(&mut Value)) -> Outcome {
    let names: Vec<_> = (0..live.len()).map(|index| format!("m{index}")).collect();
    let instance = |name: &String| Instance {
        cluster: name.clone(),
        uid: String::new(),
        ordinal: 0,
        is_autoscaled: false,
    };
    let mut kind = CONFIG_MAPS.clone();
    (kind.api_version, kind.kind) = (
        live[0].text("/apiVersion").to_owned().into(),
        live[0].kind().to_owned().into(),
    );
    let item = Item {
        key: Key::new(&kind, "shop", "web"),
        instances: names.iter().map(instance).collect(),
        required_by: None,
        extended_uid: None,
        overrides: Key::new(&OVERRIDE_POLICIES, "shop", "web"),
    };
    let clusters = names
        .iter()
        .map(|name| {
            (
                name.clone(),
                Cluster::parse(json!({"metadata": {"name": name}})).unwrap(),
            )
        })
        .collect();
    let snapshot = Snapshot {
        clusters,
        overrides: others
            .into_iter()
            .map(|policy| OverridePolicy::parse(policy).unwrap())
            .map(|policy| (policy.key(), policy))
            .collect(),
        ..Snapshot::default()
    };

    let mut templating = Templating::new(&item, live.iter().collect(), &snapshot);
    let sent = templating.template();
    let mut tried = sent.clone();
    on_plane(&mut tried);
    let template = templating.as_stored(&sent, Some(&tried));
    let stored = services::with_unknown_ports(&template);
    let overrides = templating.overrides(&stored);
    let own = overrides
        .clone()
        .map(|policy| OverridePolicy::parse(policy).unwrap());
    let work = |cluster: &Cluster| {
        let mut work = stored.clone();
        for policy in override_order(snapshot.overrides.values().chain(&own), &stored) {
            apply_policy(policy, cluster, &mut work).unwrap();
        }
        work
    };
    let works = snapshot.clusters.values().map(work).collect();
    Outcome {
        template,
        overrides,
        works,
        codes: templating
            .findings
            .into_iter()
            .map(|finding| finding.code)
            .collect(),
    }
}

fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
    json_patch::merge(
        &mut fields,
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "web"}}),
    );
    fields
}

fn web(replicas: u32, container: Value) -> Value {
    object(
        "apps/v1",
        "Deployment",
        json!({"spec": {"replicas": replicas, "template": {"spec": {"containers": [container]}}}}),
    )
}

fn word() -> impl Strategy<Value = String> {
    prop::sample::select(vec!["a", "b", "name", "a/b", "~0", "-", "0", "é"]).prop_map(String::from)
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        word().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        any::<bool>().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(word(), inner, 0..3).prop_map(|fields| json!(fields)),
        ]
    })
}

fn any_deployment() -> impl Strategy<Value = Value> {
    let digest = format!("@sha256:{}", "0".repeat(64));
    let image = (
        prop::sample::select(vec!["", "eu.example.com/", "localhost/", "host:5000/"]),
        prop::sample::select(vec!["web", "team/web", "a.b/web", "Web"]),
        prop::sample::select(vec![
            String::new(),
            ":1".into(),
            ":2".into(),
            format!(":1{digest}"),
            digest,
        ]),
    );
    let variables = prop::collection::vec(
        (word(), word()).prop_map(|(name, value)| json!({"name": name, "value": value})),
        0..3,
    );
    let container = (prop::sample::select(vec!["main", "aid"]), image, variables, prop::collection::vec(word(), 0..3))
        .prop_map(|(name, (registry, repository, version), env, args)| json!({"name": name, "image": format!("{registry}{repository}{version}"), "env": env, "args": args}));
    let entries = || prop::collection::btree_map(word(), word(), 0..3);
    (0..3, prop::collection::vec(container, 1..3), entries(), entries(), any_json(), any::<bool>()).prop_map(|(replicas, containers, labels, annotations, extra, is_pinned)| {
        let mut spec = json!({"replicas": replicas, "extra": extra, "template": {"spec": {"containers": containers}}});
        if is_pinned {
            spec["template"]["spec"]["nodeSelector"] = json!({"disk": "fast"});
        }
        portable(&object("apps/v1", "Deployment", json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})))
    })
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn template_plus_overrides_reproduces_each_clusters_object(
        live in prop::collection::vec(any_deployment(), 1..5),
        drops_a_field in any::<bool>(),
    ) {
        let outcome = render(&live, Vec::new(), |stored| if drops_a_field { stored.discard("/spec/extra") });
        for (work, live) in outcome.works.iter().zip(&live) {
            prop_assert_eq!(model::diff::edits(live, work), []);
        }
        prop_assert!(!outcome.codes.contains(&"WOULD_CHANGE".to_owned()));
    }
}

#[test]
fn the_majority_is_the_template_and_equal_clusters_share_a_rule() {
    let live = [3, 2, 2, 3, 2].map(|replicas| web(replicas, json!({"image": "web:1"})));
    let outcome = render(&live, Vec::new(), |_| {});
    assert_eq!(outcome.template, live[1]);
    let rule = json!({"targetCluster": {"clusterNames": ["m0", "m3"]}, "overriders": {"plaintext": [{"path": "/spec/replicas", "operator": "add", "value": 3}]}});
    assert_eq!(
        outcome.overrides.unwrap()["spec"]["overrideRules"],
        json!([rule])
    );
    assert_eq!(outcome.codes, ["OVERRIDE_MASKS_EDITS"; 2]);
    assert_eq!(render(&live[1..3], Vec::new(), |_| {}).overrides, None);
}

#[test]
fn each_member_keeps_its_node_ports_or_its_lack_of_them() {
    let service = |spec| object("v1", "Service", json!({"spec": spec}));
    let live = [
        service(
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": 31000, "ports": [{"port": 80, "nodePort": 30001}]}),
        ),
        service(
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": 31001, "ports": [{"port": 80, "nodePort": 30002}]}),
        ),
        service(
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Cluster", "ports": [{"port": 80, "nodePort": 30001}]}),
        ),
        service(json!({"type": "ClusterIP", "ports": [{"port": 80}]})),
    ];
    for count in 1..=live.len() {
        let outcome = render(&live[..count], Vec::new(), |_| {});
        assert_eq!(
            (&outcome.works[..], services::node_ports(&outcome.template)),
            (
                &live[..count].iter().map(portable).collect::<Vec<_>>()[..],
                vec![]
            )
        );
    }
}

#[test]
fn differing_secret_values_are_a_risk_whose_message_has_none() {
    let secret = |value| object("v1", "Secret", json!({"data": {"key": value}}));
    let outcome = render(&[secret("b25l"), secret("dHdv")], Vec::new(), |_| {});
    assert_eq!(outcome.codes, ["SECRET_DIFFERS", "OVERRIDE_MASKS_EDITS"]);
}

#[test]
fn others_overrides_are_taken_back_if_they_run_first_and_reported_if_not() {
    let live = [web(1, json!({"image": "web:1"}))];
    let mirror = |name: &str, selector: Value| {
        let overriders = json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "mirror.example.com"}]});
        json!({"kind": "OverridePolicy", "metadata": {"namespace": "shop", "name": name}, "spec": {"resourceSelectors": [selector], "overrideRules": [{"overriders": overriders}]}})
    };
    let broad = render(
        &live,
        vec![mirror(
            "z",
            json!({"apiVersion": "apps/v1", "kind": "Deployment"}),
        )],
        |_| {},
    );
    assert_eq!(
        (&broad.works[..], broad.codes),
        (&live[..], vec!["BROAD_OVERRIDE".to_owned()])
    );
    let last = render(
        &live,
        vec![mirror(
            "z",
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}),
        )],
        |_| {},
    );
    assert_eq!(last.codes, ["WOULD_CHANGE"]);
}
