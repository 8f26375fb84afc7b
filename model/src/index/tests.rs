use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::binding::Binding;

use crate::markers::claim;
use crate::object::Object;
use crate::pause::{Coverage, Covered};
use crate::work::Work;

fn policy(namespace: &str, name: &str, spec: Value) -> Value {
    let mut policy = PROPAGATION_POLICIES.stub(namespace, name);
    policy["spec"] = spec;
    policy
}

fn binding(template: &Key, clusters: &[&str], spec: Value) -> Value {
    let mut binding = template.binding().stub();
    binding["spec"] = spec;
    binding["spec"]["resource"] = json!(template.reference());
    binding["spec"]["placement"] = json!({});
    binding["spec"]["clusters"] = clusters.iter().map(|name| json!({"name": name})).collect();
    claim(
        &mut binding,
        &policy(&template.namespace, &template.name, json!({})),
    );
    binding
}

fn work(template: &Key, cluster: &str, is_suspended: bool) -> Value {
    let mut work = template.work(cluster).stub();
    work["spec"] =
        json!({"suspendDispatching": is_suspended, "workload": {"manifests": [template.stub()]}});
    work
}

fn put(table: &mut Table, object: &Value) {
    table
        .put(object.namespace(), object.name(), &object.to_string())
        .unwrap();
}

fn table(kind: &ResourceType, objects: impl IntoIterator<Item = Value>) -> Table {
    let mut table = Table::new(kind);
    objects
        .into_iter()
        .for_each(|object| put(&mut table, &object));
    table
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn after_any_changes_a_table_answers_like_a_scan_of_the_objects(
        changes in prop::collection::vec((0..2usize, 0..3usize, prop::option::weighted(0.7, (0..4usize, any::<bool>()))), 0..30),
    ) {
        const PLACES: [&[&str]; 4] = [&[], &["a"], &["b"], &["a", "b"]];
        let (mut followed, mut stored) = (Table::new(&RESOURCE_BINDINGS), BTreeMap::new());
        for (namespace, name, state) in changes {
            let template = Key::new(&DEPLOYMENTS, ["shop", "shop-2"][namespace], &format!("app{name}"));
            let key = template.binding();
            if let Some((place, is_suspended)) = state {
                let object = binding(&template, PLACES[place], json!({"suspension": {"dispatching": is_suspended}}));
                put(&mut followed, &object);
                stored.insert(key, Binding::parse(object).unwrap());
            } else {
                followed.remove(&key.namespace, &key.name);
                stored.remove(&key);
            }
        }
        prop_assert_eq!(&followed, &table(&RESOURCE_BINDINGS, stored.values().map(|binding| Value::clone(binding))));
        let index = Index(vec![&followed]);
        let in_a = stored.values().filter(|binding| binding.clusters().contains("a"));
        prop_assert_eq!(index.count(&Mark::PlacedIn("a".into())), in_a.count());
        let held = stored.iter().filter(|(key, binding)| key.namespace == "shop" && binding.spec.is_suspended_in("a"));
        prop_assert_eq!(Vec::from_iter(index.keys(&Mark::SuspendedBinding, "shop")), Vec::from_iter(held.map(|(key, _)| key)));
    }
}

#[test]
fn no_value_of_a_template_is_kept() {
    let template = Key::new(&crate::kinds::SECRETS, "shop", "login");
    let mut sent = work(&template, "a", true);
    sent["spec"]["workload"]["manifests"][0]["data"] = json!({"password": "hunter2"});
    sent["spec"]["workload"]["manifests"][0]["metadata"]["annotations"] =
        json!({"copy": "hunter2"});
    sent["metadata"]["annotations"] = json!({crate::work::APPLIED_OVERRIDES[1]: "hunter2"});
    sent["spec"]["workload"]["manifests"][0]["deep"] =
        (0..200).fold(json!(1), |inner, _| json!([inner]));
    let writer =
        |manager, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
    sent["metadata"]["managedFields"] = json!([
        writer("karmada", "f:workload"),
        writer("kubectl", "f:suspendDispatching")
    ]);
    sent["status"] = json!({"conditions": [{"type": "Applied", "message": "hunter2"}]});
    let mut bound = binding(&template, &["a"], json!({}));
    bound["status"] =
        json!({"aggregatedStatus": [{"clusterName": "a", "appliedMessage": "hunter2"}]});

    let mut overriding = OVERRIDE_POLICIES.stub("shop", "login");
    overriding["spec"] =
        json!({"overrideRules": [{"overriders": {"plaintext": [{"value": "hunter2"}]}}]});
    let mut settings = CONFIG_MAPS.stub("shop", "settings");
    for object in [&mut overriding, &mut settings] {
        object.set_metadata("annotations", "copy", "hunter2");
    }

    let tables = [
        table(&WORKS, [sent]),
        table(&RESOURCE_BINDINGS, [bound]),
        table(&OVERRIDE_POLICIES, [overriding]),
        table(&CONFIG_MAPS, [settings]),
    ];
    assert!(!format!("{tables:?}").contains("hunter2"), "{tables:?}");
    let kept: Vec<Work> = Index(vec![&tables[0]])
        .marked(&Mark::SuspendedWork, "")
        .unwrap();
    assert_eq!(kept[0].manifest().reference(), template.reference());
    let writers = crate::managed_fields::owners(&kept[0], "/spec/suspendDispatching");
    assert_eq!(
        Vec::from_iter(writers.map(|it| &it["manager"])),
        ["kubectl"]
    );
}

#[test]
fn an_excerpt_has_what_is_suspended_or_meant_to_be_and_nothing_else() {
    let held = || json!({"suspension": {"dispatching": true}});
    let names = ["free", "by-policy", "by-binding", "by-work", "breached"];
    let (mut policies, mut bindings, mut works) = (Vec::new(), Vec::new(), Vec::new());
    for (namespace, name) in ["shop", "zebra"]
        .into_iter()
        .flat_map(|it| names.map(|name| (it, name)))
    {
        let template = Key::new(&DEPLOYMENTS, namespace, name);
        let held_if = |which: &str| if name == which { held() } else { json!({}) };
        policies.push(policy(namespace, name, held_if("by-policy")));
        bindings.push(binding(&template, &["a"], held_if("by-binding")));
        works.push(work(&template, "a", name == "by-work"));
    }
    let mut stolen = binding(&Key::new(&DEPLOYMENTS, "shop", "stolen"), &["a"], held());
    stolen["spec"]["resource"] = json!(Key::new(&DEPLOYMENTS, "zebra", "free").reference());
    bindings.push(stolen);
    let tables = [
        table(&PROPAGATION_POLICIES, policies),
        table(&RESOURCE_BINDINGS, bindings),
        table(&WORKS, works),
    ];
    let coverage = Coverage {
        objects: vec![Covered {
            key: Key::new(&DEPLOYMENTS, "shop", "breached"),
            clusters: Vec::new(),
            policy: None,
            works: BTreeMap::new(),
        }],
        ..Coverage::default()
    };
    let picked = |has_freeze| {
        let holds = Holds {
            coverages: vec![&coverage],
            has_freeze,
            members: vec!["a".into(), "b".into()],
        };
        let excerpt = Index(tables.iter().collect())
            .suspensions("shop", &holds)
            .unwrap();
        assert_eq!(excerpt.used_members, ["a".to_owned()].into());
        let objects = excerpt.works.iter().map(|work| work.manifest().reference());
        let objects =
            BTreeSet::from_iter(objects.map(|it| format!("{}/{}", it.namespace, it.name)));
        assert_eq!(
            [excerpt.policies.len(), excerpt.bindings.len()],
            [objects.len(); 2]
        );
        objects
    };
    let in_shop =
        |names: &[&str]| BTreeSet::from_iter(names.iter().map(|name| format!("shop/{name}")));
    assert_eq!(picked(false), in_shop(&names[1..]));
    assert_eq!(picked(true), in_shop(&names));
}

#[test]
fn a_template_has_the_policies_that_may_select_it_or_have_its_name_and_no_others() {
    let selecting = |namespace, name, kind, selected| {
        policy(
            namespace,
            name,
            json!({"resourceSelectors": [{"kind": kind, "name": selected}]}),
        )
    };
    let policies = table(
        &PROPAGATION_POLICIES,
        [
            selecting("shop", "by-name", "Deployment", "web"),
            selecting("shop", "by-kind", "Deployment", ""),
            selecting("shop", "web-deployment-2", "Deployment", "other"),
            selecting("shop", "of-another", "Deployment", "my-web"),
            selecting("shop", "of-a-namesake", "Service", "web"),
            selecting("zebra", "elsewhere", "Deployment", "web"),
        ],
    );
    let index = Index(vec![&policies]);
    let found = index.policies_for(&Key::new(&DEPLOYMENTS, "shop", "web"));
    assert_eq!(
        Vec::from_iter(found.iter().map(|key| &key.name)),
        ["by-kind", "by-name", "web-deployment-2"]
    );
    assert_eq!(
        ["shop", "none"].map(|namespace| index.size_of(&PROPAGATION_POLICIES, namespace)),
        [5, 0]
    );
}

#[test]
fn an_overridden_binding_has_a_new_revision_only_when_its_rendering_may_differ() {
    let revision = |template_version: &str, policy_version: &str, health: &str| {
        let mut bound = binding(&Key::new(&DEPLOYMENTS, "shop", "web"), &["a"], json!({}));
        bound["spec"]["resource"]["resourceVersion"] = template_version.into();
        bound["status"] = json!({"aggregatedStatus": [{"clusterName": "a", "health": health}]});
        let plain = binding(&Key::new(&SERVICES, "shop", "web"), &["a"], json!({}));
        let mut overriding = CLUSTER_OVERRIDE_POLICIES.stub("", "all");
        overriding["metadata"]["resourceVersion"] = policy_version.into();
        overriding["spec"] = json!({"resourceSelectors": [{"kind": "Deployment"}]});
        let tables = [
            table(&RESOURCE_BINDINGS, [bound, plain]),
            table(&CLUSTER_OVERRIDE_POLICIES, [overriding]),
        ];
        let overridden = Index(tables.iter().collect()).overridden("shop");
        assert_eq!(overridden.len(), 1);
        overridden[0].revision
    };
    let first = revision("1", "1", "Healthy");
    let others = [
        revision("1", "1", "Unknown"),
        revision("2", "1", "Healthy"),
        revision("1", "2", "Healthy"),
    ];
    assert_eq!(others.map(|other| other == first), [true, false, false]);
}
