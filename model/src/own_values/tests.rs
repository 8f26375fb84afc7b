use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::binding::Binding;
use crate::derive::step;
use crate::kinds::OVERRIDE_POLICIES;
use crate::markers::{CREATED_BY_JOB, RETAIN_REPLICAS};
use crate::resource_type::ResourceType;
use crate::snapshot::Chain;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const CONTAINERS: &str = "/spec/template/spec/containers";

/// A control plane with one template in three clusters.
struct Plane {
    key: Key,
    template: Value,
    snapshot: Snapshot,
    codes: Vec<String>,
}

impl Plane {
    /// The first copy is the template, and each other cluster is then given its own.
    fn of(copies: &[Value]) -> Self {
        let kind = ResourceType {
            api_version: copies[0].text("/apiVersion").to_owned().into(),
            kind: copies[0].kind().to_owned().into(),
            plural: "things".into(),
            namespaced: true,
        };
        let key = Key::of(&kind, &copies[0]);
        let targets = CLUSTERS.map(|name| json!({"name": name}));
        let binding = Binding::parse(json!({"spec": {"clusters": targets}})).ok();
        let mut snapshot = Snapshot::default();
        snapshot.chains.insert(
            key.clone(),
            Chain {
                binding,
                ..Chain::default()
            },
        );
        let mut plane = Self {
            key,
            template: copies[0].clone(),
            snapshot,
            codes: Vec::new(),
        };
        for (cluster, copy) in CLUSTERS.iter().zip(copies).skip(1) {
            plane.write(|values| {
                values
                    .edit_in(cluster, &values.current(cluster).unwrap(), copy)
                    .unwrap()
            });
        }
        plane
    }

    /// False if there was nothing to rewrite.
    fn write(&mut self, change: impl FnOnce(&mut OwnValues<'_>)) -> bool {
        let overrides = Vec::from_iter(self.snapshot.overrides.values());
        let mut values =
            OwnValues::read(&self.key, &self.template, &self.snapshot, &overrides).unwrap();
        change(&mut values);
        let rewrite = values.rewrite().unwrap();
        self.codes = values
            .findings
            .iter()
            .map(|finding| format!("{} {}", finding.code, finding.cluster))
            .collect();
        self.template = values.template;
        let Some(rewrite) = rewrite else {
            return false;
        };
        json_patch::merge(&mut self.template, &rewrite.template_patch);
        self.snapshot.overrides.clear();
        if !rewrite.policy.items("/spec/overrideRules").is_empty() {
            self.snapshot
                .overrides
                .insert(rewrite.name, OverridePolicy::parse(rewrite.policy).unwrap());
        }
        true
    }

    fn edit(&mut self, is_manifest: bool, change: impl FnOnce(&mut Value)) -> bool {
        let mut edited = self.template.clone();
        change(&mut edited);
        self.write(|values| {
            values.scale(&mut edited, false);
            values.edit(&edited, None, is_manifest).unwrap();
        })
    }

    fn patch(&mut self, patch: Value) {
        let mut edited = self.template.clone();
        patches::apply_strategic(&mut edited, &patch).unwrap();
        self.write(|values| values.edit(&edited, Some(&patch), false).unwrap());
    }

    fn scale(&mut self, replicas: i32) {
        let mut edited = self.template.clone();
        edited["spec"]["replicas"] = replicas.into();
        self.write(|values| {
            values.scale(&mut edited, true);
            values.edit(&edited, None, false).unwrap();
        });
    }

    /// A policy with index rules and no record, for the cluster `b`.
    fn set_unchecked_rule(&mut self, steps: &[Value]) {
        let name = Key::new(&OVERRIDE_POLICIES, "shop", "web");
        let mut policy = name.stub();
        policy.set_metadata("annotations", CREATED_BY_JOB, "1");
        let rule =
            json!({"targetCluster": {"clusterNames": ["b"]}, "overriders": {"plaintext": steps}});
        policy["spec"] =
            json!({"resourceSelectors": [self.key.selector()], "overrideRules": [rule]});
        self.snapshot
            .overrides
            .insert(name, OverridePolicy::parse(policy).unwrap());
    }

    /// What a member takes; `None` if Karmada's override fails, or the member refuses the result.
    fn sent(&self, cluster: &str) -> Option<Value> {
        let cluster = Cluster::parse(json!({"metadata": {"name": cluster}})).unwrap();
        let input = services::with_unknown_ports(&self.template);
        let mut sent =
            overriders::render(input, &self.snapshot.overrides_of(&self.template), &cluster)
                .ok()?;
        drop_void(&mut sent);
        Some(portable(&sent)).filter(|sent| !is_refused(sent))
    }

    fn all(&self, path: &str) -> Value {
        CLUSTERS
            .iter()
            .map(|cluster| {
                self.sent(cluster)
                    .and_then(|sent| sent.pointer(path).cloned())
            })
            .collect()
    }
}

fn variables(text: &str) -> Value {
    let pairs = text
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

fn web(containers: Value) -> Value {
    let mut web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"replicas": 2, "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}}}});
    drop_void(&mut web);
    web
}

fn with_variables(text: &str) -> Value {
    web(
        json!([{"name": "main", "image": "web:1", "env": variables(text), "resources": {"requests": {"cpu": "1"}}}]),
    )
}

fn list<'a>(object: &'a mut Value, path: &str) -> &'a mut Vec<Value> {
    let (parent, field) = path.rsplit_once('/').unwrap();
    let list = &mut object.pointer_mut(parent).unwrap()[field];
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut().unwrap()
}

const ENV: &str = "/spec/template/spec/containers/0/env";

#[test]
fn a_last_variable_is_appended_so_that_it_wins_whatever_the_template_gains() {
    let mut plane = Plane::of(&["LOG=i DB=eu", "LOG=i DB=us"].map(with_variables));
    assert_eq!(plane.template.pointer(ENV), Some(&variables("LOG=i")));
    *list(&mut plane.template, ENV) = variables("ZONE=z LOG=i DB=eu").items("").to_vec();
    assert_eq!(plane.all(ENV)[1], variables("ZONE=z LOG=i DB=eu DB=us"));

    // Only a write that restarts the pods anyway may take the hidden one away.
    plane.edit(false, |template| {
        template.set_metadata("labels", "team", "a")
    });
    assert_eq!(plane.all(ENV)[1], variables("ZONE=z LOG=i DB=eu DB=us"));
    plane.edit(false, |template| {
        list(template, CONTAINERS)[0]["image"] = "web:2".into()
    });
    assert_eq!(
        plane.all(ENV),
        json!(["eu", "us", "eu"].map(|db| variables(&format!("ZONE=z LOG=i DB={db}"))))
    );
}

#[test]
fn a_variable_that_keeps_its_place_fails_once_it_has_moved_and_a_repair_delivers_the_edit() {
    let mut plane = Plane::of(&["A=1 DB=eu Z=1", "A=1 DB=us Z=1"].map(with_variables));
    assert_eq!(
        plane.all(ENV),
        json!(["eu", "us", "eu"].map(|db| variables(&format!("A=1 DB={db} Z=1"))))
    );
    // The list keeps its length, which no count would notice.
    list(&mut plane.template, ENV).insert(0, variables("NEW=x")[0].take());
    list(&mut plane.template, ENV).pop();
    assert_eq!(plane.all(ENV), json!([null, null, null]));
    assert!(plane.write(|_| {}));
    assert_eq!(
        plane.all(ENV),
        json!(["eu", "us", "eu"].map(|db| variables(&format!("NEW=x A=1 DB={db}"))))
    );
    assert!(!plane.write(|_| {}));
}

#[test]
fn unchecked_rules_are_made_safe_with_no_change() {
    let mut plane = Plane::of(&[with_variables("DB=eu LOG=i")]);
    plane.set_unchecked_rule(&[step("add", &format!("{ENV}/0/value"), &json!("us"))]);
    let before = plane.all("");
    assert!(plane.write(|_| {}));
    assert_eq!(plane.all(""), before);
    list(&mut plane.template, ENV).insert(0, variables("ZONE=z")[0].take());
    assert_eq!(plane.sent("b"), None);
}

#[test]
fn a_manifest_that_has_one_clusters_value_is_a_risk_for_the_others() {
    let image = |image: &str| web(json!([{"name": "main", "image": image}]));
    let mut plane = Plane::of(&[image("eu.example.com/web:1"), image("us.example.com/web:1")]);
    plane.edit(true, |template| {
        *template = image("eu.example.com/web:2@sha256:0")
    });
    assert_eq!(
        (
            plane.codes.len(),
            &plane.all(&format!("{CONTAINERS}/0/image"))[1]
        ),
        (0, &json!("us.example.com/web:2@sha256:0"))
    );
    plane.edit(true, |template| *template = image("us.example.com/web:3"));
    assert_eq!(plane.codes, ["OWN_VALUE_SPREADS a", "OWN_VALUE_SPREADS c"]);
}

#[test]
fn a_renamed_container_keeps_its_own_values_and_a_replaced_one_does_not() {
    let pod = |cpu: &str| {
        web(json!([{"name": "main", "image": "web:1", "resources": {"limits": {"cpu": cpu}}}]))
    };
    let cpu = format!("{CONTAINERS}/0/resources/limits/cpu");
    let mut plane = Plane::of(&["1", "2"].map(pod));
    plane.edit(false, |template| {
        list(template, CONTAINERS)[0]["name"] = "app".into()
    });
    assert_eq!(
        (plane.all(&cpu), plane.all(&format!("{CONTAINERS}/0/name"))),
        (json!(["1", "2", "1"]), json!(["app", "app", "app"]))
    );
    plane.edit(false, |template| {
        list(template, CONTAINERS)[0] = json!({"name": "other", "image": "other:1"})
    });
    assert_eq!(plane.all(&cpu), json!([null, null, null]));
}

#[test]
fn a_stop_keeps_the_templates_count_and_each_clusters_own() {
    let mut copies = [with_variables(""), with_variables("")];
    copies[1]["spec"]["replicas"] = 5.into();
    let mut plane = Plane::of(&copies);
    plane.scale(0);
    assert_eq!(
        (
            plane.all("/spec/replicas"),
            &plane.template["spec"]["replicas"]
        ),
        (json!([0, 0, 0]), &json!(2))
    );
    plane.edit(false, |template| {
        list(template, CONTAINERS)[0]["image"] = "web:2".into()
    });
    assert_eq!(plane.all("/spec/replicas"), json!([0, 0, 0]));
    plane.scale(2);
    assert_eq!(
        (
            plane.all("/spec/replicas"),
            plane.template.annotation(SCALED_TO_ZERO)
        ),
        (json!([2, 5, 2]), "")
    );
    plane.scale(3);
    assert_eq!(
        (plane.all("/spec/replicas"), plane.codes),
        (json!([3, 5, 3]), vec!["OVERRIDE_MASKS_EDITS b".to_owned()])
    );
}

#[test]
fn a_stop_overrules_retention_and_is_not_needed_where_karmada_places_none() {
    let mut plain = Plane::of(&[web(json!([{"name": "main"}]))]);
    plain.scale(0);
    assert_eq!(
        (
            &plain.template["spec"]["replicas"],
            plain.snapshot.overrides.len()
        ),
        (&json!(0), 0)
    );
    plain.edit(false, |template| {
        list(template, CONTAINERS)[0]["resources"] = json!({"limits": {"cpu": "1"}})
    });
    assert_eq!(
        (
            &plain.template["spec"]["replicas"],
            plain.all("/spec/replicas")
        ),
        (&json!(1), json!([0, 0, 0]))
    );

    let mut retained = Plane::of(&[with_variables("")]);
    retained
        .template
        .set_metadata("labels", RETAIN_REPLICAS, "true");
    retained.scale(0);
    assert!(!workload::retains_replicas(&retained.sent("a").unwrap()));
}

#[test]
fn a_services_own_ports_follow_their_port_and_go_with_its_type() {
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"type": "NodePort", "externalTrafficPolicy": "Cluster", "ports": [{"name": "http", "port": 80}]}});
    let mut plane = Plane::of(&[service]);
    plane.set_unchecked_rule(&[step("add", "/spec/ports/0/nodePort", &json!(30080))]);
    plane.edit(false, |template| {
        list(template, "/spec/ports").insert(0, json!({"name": "tls", "port": 443}))
    });
    assert_eq!(
        plane.all("/spec/ports")[1],
        json!([{"name": "tls", "port": 443}, {"name": "http", "port": 80, "nodePort": 30080}])
    );
    plane.edit(false, |template| {
        template["spec"]["type"] = "ClusterIP".into()
    });
    assert_eq!(services::misfits(&plane.sent("b").unwrap()), [""; 0]);
}

#[test]
fn arguments_are_merged_by_the_gateway_and_never_addressed_by_index() {
    let pod =
        |region: &str| web(json!([{"name": "main", "args": ["--region", region, "--log=info"]}]));
    let args = format!("{CONTAINERS}/0/args");
    let mut plane = Plane::of(&["eu", "us"].map(pod));
    plane.edit(false, |template| {
        *list(template, &args) = ["-v", "--region", "eu", "--log=warn"]
            .map(Value::from)
            .into()
    });
    assert_eq!(
        plane.all(&args)[1],
        json!(["-v", "--region", "us", "--log=warn"])
    );
    list(&mut plane.template, &args).push("-q".into());
    assert_eq!(plane.sent("b"), None);
}

#[test]
fn a_rewrite_that_never_reached_the_template_is_read_by_its_former_rules() {
    let mut plane = Plane::of(&["A=1 DB=eu Z=1", "A=1 DB=us Z=1"].map(with_variables));
    let (before, template) = (plane.all(""), plane.template.clone());
    let stored = Value::clone(plane.snapshot.overrides.values().next().unwrap());
    plane.edit(false, |template| {
        list(template, ENV).insert(0, variables("NEW=x")[0].take())
    });

    let (name, policy) = plane.snapshot.overrides.pop_first().unwrap();
    let mut policy = Value::clone(&policy);
    policy.set_metadata(
        "annotations",
        rules::FORMERLY,
        &rules::formerly(&stored, &template).unwrap(),
    );
    list(&mut policy, "/spec/overrideRules")
        .push(rules::fence(&format!("{}1", rules::EDIT_PREFIX)));
    plane
        .snapshot
        .overrides
        .insert(name, OverridePolicy::parse(policy).unwrap());
    plane.template = template;
    assert_eq!(plane.sent("b"), None);
    assert!(plane.write(|_| {}));
    assert_eq!(plane.all(""), before);
}

#[test]
fn an_empty_value_of_a_clusters_own_outlasts_a_repair() {
    let mut plane = Plane::of(&["A=1 DB=eu Z=1", "A=1 DB= Z=1"].map(with_variables));
    list(&mut plane.template, ENV).insert(0, variables("NEW=x")[0].take());
    plane.write(|_| {});
    assert_eq!(plane.all(ENV)[1], variables("NEW=x A=1 DB= Z=1"));
}

#[test]
fn a_variable_that_only_one_cluster_has_is_never_overruled_by_a_later_namesake() {
    let mut plane = Plane::of(&["A=1 Z=1", "A=1 DB=us Z=1"].map(with_variables));
    list(&mut plane.template, ENV).push(variables("DB=eu")[0].take());
    assert_eq!(plane.sent("b"), None);
}

fn of_containers(containers: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

#[test]
fn a_patch_that_states_what_the_template_has_only_borrowed_reaches_every_cluster() {
    let mut copies = [with_variables(""), with_variables("")];
    copies[1]["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    let mut plane = Plane::of(&copies);
    plane.patch(json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}}));
    assert_eq!(
        plane.all("/spec/template/spec/nodeSelector/disk"),
        json!(["ssd", "ssd", "ssd"])
    );
}

#[test]
fn a_patch_reaches_a_sidecar_that_the_template_leaves_out_where_that_runs() {
    let main = json!({"name": "main", "image": "web:1"});
    let side = json!({"name": "side", "image": "side:1", "args": ["-v"]});
    let mut plane = Plane::of(&[web(json!([main, side])), web(json!([main]))]);
    plane.patch(of_containers(json!([{"name": "side", "image": "side:2"}])));
    let edited = json!([main, {"name": "side", "image": "side:2", "args": ["-v"]}]);
    assert_eq!(plane.all(CONTAINERS), json!([edited, [main], edited]));
}

#[test]
fn a_probe_never_gets_two_handlers_nor_an_image_a_version_of_another_repository() {
    let pod = |image: &str, probe: Value| {
        web(json!([{"name": "main", "image": image, "readinessProbe": probe}]))
    };
    let copies = [
        pod("web:1", json!({"httpGet": {"port": 80}})),
        pod("web:0", json!({"tcpSocket": {"port": 80}})),
    ];
    let mut plane = Plane::of(&copies);
    plane.edit(false, |template| {
        *template = pod("shop:1", json!({"grpc": {"port": 90}}))
    });
    assert_eq!(plane.sent("b").as_ref(), Some(&copies[1]));
    assert_eq!(plane.codes, ["OVERRIDE_MASKS_EDITS b"]);
}

#[test]
fn a_cluster_that_is_started_alone_leaves_the_others_stopped_with_their_counts() {
    let mut copies = [with_variables(""), with_variables("")];
    copies[1]["spec"]["replicas"] = 5.into();
    let mut plane = Plane::of(&copies);
    plane.scale(0);
    plane.write(|values| {
        values
            .edit_in("a", &values.current("a").unwrap(), &copies[0])
            .unwrap()
    });
    assert_eq!(plane.all("/spec/replicas"), json!([2, 0, 0]));
    assert_eq!(plane.template.annotation(SCALED_TO_ZERO), "partly");
    plane.scale(2);
    assert_eq!(plane.all("/spec/replicas"), json!([2, 5, 2]));
}

#[test]
fn an_override_that_a_policy_waits_for_outlasts_its_last_own_value() {
    let mut plane = Plane::of(&["DB=eu", "DB=us"].map(with_variables));
    let awaited = plane.snapshot.overrides.keys().next().unwrap().name.clone();
    let policy = Policy::parse(json!({"spec": {"dependentOverrides": [awaited]}})).unwrap();
    plane.snapshot.policies.insert(
        Key::new(&crate::kinds::PROPAGATION_POLICIES, "shop", "web"),
        policy,
    );
    plane.write(|values| {
        values
            .edit_in("b", &values.current("b").unwrap(), &values.shared())
            .unwrap()
    });
    let rules = plane
        .snapshot
        .overrides
        .values()
        .map(|policy| policy.items("/spec/overrideRules"));
    assert_eq!(Vec::from_iter(rules), [[rules::placeholder()]]);
}

/// An object's settings by their names, whatever the order of its lists. Of two variables, the last counts.
fn settings(object: &Value) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let pod = &object["spec"]["template"]["spec"];
    for volume in pod.items("/volumes") {
        found.insert(
            format!("volume {}", volume.text("/name")),
            volume.text("/configMap/name").to_owned(),
        );
    }
    for container in pod.items("/containers") {
        let name = container.text("/name");
        let (registry, version) = container.text("/image").split_once('/').unwrap();
        found.extend(
            [("registry", registry), ("version", version)]
                .map(|(part, value)| (format!("{name} {part}"), value.to_owned())),
        );
        for (list, key, value) in [
            ("/env", "/name", "/value"),
            ("/volumeMounts", "/mountPath", "/name"),
        ] {
            found.extend(container.items(list).iter().map(|element| {
                (
                    format!("{name} {}", element.text(key)),
                    element.text(value).to_owned(),
                )
            }));
        }
    }
    found
}

fn any_copy() -> impl Strategy<Value = Value> {
    let value = || prop::sample::select(vec![Some("1"), Some("1"), Some("1"), Some("2"), None]);
    (prop::collection::vec(value(), 6), any::<[bool; 4]>()).prop_map(|(values, [is_mirrored, has_sidecar, is_first, is_reversed])| {
        let named = ["A", "B", "C", "D"].iter().zip(&values).filter_map(|(name, value)| Some(json!({"name": name, "value": (*value)?})));
        let mut env: Vec<_> = named.collect();
        if is_reversed && is_first {
            env.reverse();
        }
        let volumes = ["v", "w"].iter().zip(&values[4..]).filter_map(|(name, map)| Some(json!({"name": name, "configMap": {"name": (*map)?}})));
        let volumes: Vec<_> = volumes.collect();
        let mounts: Value = volumes.iter().map(|volume| json!({"name": volume["name"], "mountPath": format!("/{}", volume.text("/name"))})).collect();
        let image = if is_mirrored { "mirror.example.com/web-app:1" } else { "example.com/web-app:1" };
        let mut containers = vec![json!({"name": "main", "image": image, "env": env, "volumeMounts": mounts})];
        if has_sidecar {
            containers.insert(usize::from(!is_first), json!({"name": "side", "image": "example.com/side:1"}));
        }
        let mut copy = web(containers.into());
        copy["spec"]["template"]["spec"]["volumes"] = volumes.into();
        drop_void(&mut copy);
        copy
    })
}

/// Makes the ordinary edit of this number, at this place in its list. Each value that it writes is new.
fn make_edit(template: &mut Value, (kind, place): (usize, usize), fresh: usize) {
    let main = list(template, CONTAINERS)
        .iter()
        .position(|container| container["name"] == "main")
        .unwrap();
    let [env, mounts] = ["env", "volumeMounts"].map(|field| format!("{CONTAINERS}/{main}/{field}"));
    let insert = |list: &mut Vec<Value>, element| list.insert(place % (list.len() + 1), element);
    let is_added = |element: &Value| element.text("/name").starts_with('n');
    let name = format!("n{fresh}");
    match kind {
        0 | 1 => insert(list(template, &env), json!({"name": name, "value": "0"})),
        2 => list(template, &env)
            .iter_mut()
            .filter(|variable| is_added(variable))
            .for_each(|variable| variable["value"] = name.clone().into()),
        3 => list(template, &env).retain(|variable| !is_added(variable)),
        4 => insert(
            list(template, CONTAINERS),
            json!({"name": name, "image": "example.com/new:1"}),
        ),
        5 => list(template, CONTAINERS).retain(|container| !is_added(container)),
        6 => {
            insert(
                list(template, &mounts),
                json!({"name": name, "mountPath": format!("/{name}")}),
            );
            insert(
                list(template, "/spec/template/spec/volumes"),
                json!({"name": name, "configMap": {"name": name}}),
            );
        }
        _ => {
            let image = &mut list(template, CONTAINERS)[main]["image"];
            *image = format!("{}:{name}", image.text("").rsplit_once(':').unwrap().0).into();
        }
    }
    drop_void(template);
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_cluster_gets_its_own_values_and_the_edit_or_by_kubectl_nothing(
        copies in prop::collection::vec(any_copy(), 3),
        edits in prop::collection::vec(((0..8usize, 0..9usize), any::<bool>()), 1..7),
    ) {
        let mut plane = Plane::of(&copies);
        prop_assert_eq!(plane.all(""), json!(copies));
        let mut expected = copies;
        for (fresh, (edit, is_by_kubectl)) in edits.into_iter().enumerate() {
            expected.iter_mut().for_each(|copy| make_edit(copy, edit, fresh));
            match is_by_kubectl {
                true => make_edit(&mut plane.template, edit, fresh),
                false => drop(plane.edit(false, |template| make_edit(template, edit, fresh))),
            }
            for (cluster, expected) in CLUSTERS.iter().zip(&expected) {
                let sent = plane.sent(cluster);
                if sent.is_some() || !is_by_kubectl {
                    prop_assert_eq!(sent.as_ref().map(settings), Some(settings(expected)), "in {} after edit {}", cluster, fresh);
                }
            }
        }
    }
}
