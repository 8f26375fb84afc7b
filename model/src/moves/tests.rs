use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::companions::Companions;
use super::planner::{Planner, Routing, Wish};
use super::progress::{shrinking, starting_count, witnesses};
use super::room::Demand;
use super::shift::Shift;
use super::steering::{Schedule, Shares, Steering, targets};
use super::*;
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::kinds::{CONFIG_MAPS, DEPLOYMENTS, PROPAGATION_POLICIES};
use crate::policy::Policy;
use crate::snapshot::{Chain, Seen, Snapshot};
use crate::{markers, taints};

/// `a` and `b` are in the EU, and `c` and `d` are not.
fn cluster(name: &str) -> Cluster {
    let labels = json!({"region": if name < "c" { "eu" } else { "us" }});
    Cluster::parse(json!({"metadata": {"name": name, "labels": labels}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}})).unwrap()
}

fn set(names: &str) -> Clusters {
    names.chars().map(String::from).collect()
}

/// For words such as `a3 b1`.
fn shares(words: &str) -> Shares {
    words
        .split_whitespace()
        .map(|word| (word[..1].to_owned(), word[1..].parse().unwrap()))
        .collect()
}

fn listed(names: &str) -> Value {
    json!({"clusterAffinity": {"clusterNames": set(names)}})
}

fn weighted(words: &str) -> Value {
    let rule =
        |(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let mut placement = listed(&shares(words).into_keys().collect::<String>());
    placement["replicaScheduling"] = json!({"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": Value::from_iter(shares(words).into_iter().map(rule))}});
    placement
}

#[test]
fn a_shift_changes_only_what_it_must() {
    let in_eu = json!({"labelSelector": {"matchLabels": {"region": "eu"}}});
    let group = |name: &str, names: &str| json!({"affinityName": name, "clusterNames": set(names)});
    let members = ["a", "b", "c", "d"].map(cluster);
    for (placement, from, to, expected, is_pinned) in [
        (listed("ab"), "a", "c", listed("bc"), false),
        (
            listed("a"),
            "a",
            "",
            json!({"clusterAffinity": {"clusterNames": ["a"], "exclude": ["a"]}}),
            false,
        ),
        (
            json!({}),
            "a",
            "b",
            json!({"clusterAffinity": {"exclude": ["a"]}}),
            false,
        ),
        (json!({}), "", "b", json!({}), false),
        (
            json!({"clusterAffinity": {"exclude": ["a"]}}),
            "",
            "a",
            json!({}),
            false,
        ),
        (
            json!({"clusterAffinity": in_eu}),
            "a",
            "c",
            listed("bc"),
            true,
        ),
        (weighted("a3 b1"), "a", "c", weighted("b1 c3"), false),
        (weighted("a3 b1"), "a", "b", weighted("b4"), false),
        (weighted("a3 b1"), "a", "cd", weighted("b2 c3 d3"), false),
        (weighted("a3 b1"), "", "c", weighted("a3 b1 c2"), false),
        (
            json!({"clusterAffinities": [group("main", "a"), group("backup", "ad")]}),
            "a",
            "b",
            json!({"clusterAffinities": [group("main", "b"), group("backup", "d")]}),
            false,
        ),
    ] {
        let shift = Shift {
            from: &set(from),
            to: &set(to),
            members: members.iter().collect(),
        };
        assert_eq!(
            shift.apply(&placement, ""),
            (expected, is_pinned),
            "{placement} from {from} to {to}"
        );
    }
}

#[test]
fn steering_keeps_the_sum_that_the_template_has_now() {
    let key = Key::new(&DEPLOYMENTS, "shop", "web");
    let schedule = |words| Schedule {
        clusters: shares(words),
        group: String::new(),
    };
    let shift = |from, to| Steering::Shift {
        from: set(from),
        to: set(to),
    };
    for (placement, replicas, steering, expected) in [
        (weighted("a1"), 6, shift("a", "c"), "b2 c4"),
        (weighted("a1"), 6, shift("", "c"), "a3 b1 c2"),
        (weighted("a1"), 6, shift("a", ""), "b2"),
        (
            weighted("a1"),
            12,
            Steering::Restore(vec![(key.clone(), schedule("a4 b2"))]),
            "a8 b4",
        ),
        (listed("a"), 9, shift("a", "c"), "b9 c9"),
    ] {
        let spec = Binding::parse(json!({"spec": {"placement": placement, "replicas": replicas}}))
            .unwrap()
            .spec;
        assert_eq!(
            steering.schedule(&key, &schedule("a4 b2"), &spec),
            Some(schedule(expected)),
            "{steering:?}"
        );
    }
}

#[test]
fn a_pin_keeps_what_the_scheduler_drops_and_leaves_the_workloads_entries() {
    let leader = json!({"name": "web-deployment", "clusters": [{"name": "c"}]});
    let mut stored = json!({"metadata": {"name": "x", "namespace": "shop"}, "spec": {"clusters": targets(&shares("a3")), "requiredBy": [leader]}});
    let parse = |stored: &Value| Binding::parse(stored.clone()).unwrap();
    let (before, patch) = (
        stored["spec"]["requiredBy"].clone(),
        pin::pin(&parse(&stored), &shares("b3"), "1"),
    );
    json_patch::merge(&mut stored, &patch);
    stored["spec"]["clusters"] = targets(&shares("b3"));
    assert_eq!(
        (pin::surplus(&parse(&stored)), pin::mover(&stored)),
        (set("a"), Some("1"))
    );
    let patch = pin::unpin(&parse(&stored), true);
    json_patch::merge(&mut stored, &patch);
    assert_eq!(
        (&stored["spec"]["requiredBy"], pin::mover(&stored)),
        (&before, None)
    );
}

/// The Deployments `first` and `second` in `a`, under one policy with the ConfigMaps `common` and first's `own`.
fn team(placement: &Value) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot
        .clusters
        .extend(["a", "b", "c"].map(|name| (name.to_owned(), cluster(name))));
    let mut policy = PROPAGATION_POLICIES.stub("shop", "team");
    policy["spec"] = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}], "placement": placement});
    for (kind, name, maps) in [
        (&DEPLOYMENTS, "first", &["common", "own"][..]),
        (&DEPLOYMENTS, "second", &["common"]),
        (&CONFIG_MAPS, "common", &[]),
        (&CONFIG_MAPS, "own", &[]),
    ] {
        let key = Key::new(kind, "shop", name);
        let mut template = key.stub();
        markers::claim(&mut template, &policy);
        let replicas = if maps.is_empty() { 0 } else { 2 };
        if replicas > 0 {
            let sources = Value::from_iter(
                maps.iter()
                    .map(|name| json!({"configMapRef": {"name": name}})),
            );
            template["spec"] = json!({"replicas": replicas, "template": {"spec": {"containers": [{"envFrom": sources}]}}});
        }
        let mut binding = key.binding().stub();
        binding["spec"] = json!({"placement": placement, "replicas": replicas, "clusters": [{"name": "a", "replicas": replicas}]});
        snapshot.chains.insert(
            key,
            Chain {
                template: Seen::Present(template),
                binding: Binding::parse(binding).ok(),
                is_read: true,
                ..Chain::default()
            },
        );
    }
    let policy = Policy::parse(policy).unwrap();
    snapshot.policies.insert(policy.key(), policy);
    snapshot
}

fn route(snapshot: &Snapshot, wish: &Wish, names: &[&str], changed: Option<Cluster>) -> Routing {
    let selected: BTreeSet<_> = snapshot
        .chains
        .keys()
        .filter(|key| names.contains(&key.name.as_str()))
        .cloned()
        .collect();
    Planner::new(snapshot, &Companions::of(snapshot, &[]), wish, changed).route(&selected)
}

fn told(routing: &Routing) -> Vec<String> {
    let tell = |leg: &Leg| {
        format!(
            "{:?} {} -{} +{}",
            leg.stage,
            Vec::from_iter(leg.objects().map(|key| key.name.as_str())).join("&"),
            String::from_iter(leg.leaving.clone()),
            String::from_iter(leg.arriving.clone())
        )
    };
    routing
        .legs
        .iter()
        .map(tell)
        .chain(routing.skipped.iter().map(|skip| skip.reason.clone()))
        .collect()
}

#[test]
fn what_workloads_share_goes_ahead_of_the_first_and_leaves_behind_the_last() {
    let (snapshot, wish) = (
        team(&listed("a")),
        Wish::Shift {
            from: set("a"),
            to: set("b"),
        },
    );
    assert_eq!(
        told(&route(&snapshot, &wish, &["first"], None)),
        ["Ahead common - +b", "Main first&own -a +b", "STILL_NEEDED"]
    );
    let both = route(&snapshot, &wish, &["first", "second"], None);
    assert_eq!(
        told(&both),
        [
            "Ahead common - +b",
            "Main first&own -a +b",
            "Main second -a +b",
            "Behind common -a +b"
        ]
    );
    assert!(
        both.legs[1..]
            .iter()
            .all(|leg| leg.after == listed("b") && leg.policy.name != "team")
    );
}

#[test]
fn a_drain_edits_a_placement_only_if_the_cordon_does_not_keep_it_off() {
    let mut cordoned = Value::clone(&cluster("a"));
    cordoned["spec"] = json!({"taints": [taints::to_json(&taints::cordon())]});
    let mut tolerant = listed("ab");
    tolerant["clusterTolerations"] = json!([{"operator": "Exists"}]);
    let drained = |placement: &Value| {
        let wish = Wish::Drain {
            cluster: "a".to_owned(),
            to: set(""),
        };
        route(
            &team(placement),
            &wish,
            &["second"],
            Cluster::parse(cordoned.clone()).ok(),
        )
    };
    assert!(
        drained(&listed("ab"))
            .legs
            .iter()
            .all(|leg| leg.after == listed("ab"))
    );
    assert_eq!(
        drained(&tolerant).legs[1].after["clusterAffinity"],
        listed("b")["clusterAffinity"]
    );
    assert_eq!(told(&drained(&listed("a"))), ["PINNED"]);
}

#[test]
fn what_shrinks_is_held_until_what_makes_up_for_it_is_healthy() {
    let mut leg = route(
        &team(&listed("a")),
        &Wish::Shift {
            from: set("a"),
            to: set("b"),
        },
        &["second"],
        None,
    )
    .legs
    .remove(1);
    assert_eq!(starting_count(&leg, &shares("a7 c9")), Some(7));
    leg.arriving.clear();
    let expected = BTreeMap::from([
        ("a1 b5 c3", ("a", "b")),
        ("b3 c3 d3", ("a", "d")),
        ("b3 c3", ("a", "b")),
        ("c3", ("ab", "c")),
    ]);
    for (now, (held, healthy)) in expected {
        let (origin, now) = (shares("a3 b3 c3"), shares(now));
        assert_eq!(
            (
                shrinking(&origin, &now),
                witnesses(&leg, &origin, &now, |cluster| cluster != "c")
            ),
            (set(held), set(healthy)),
            "{now:?}"
        );
    }
}

#[test]
fn demand_counts_sidecars_the_largest_init_container_and_limits_for_requests() {
    let asks =
        |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}, "limits": {"memory": "1Gi"}}});
    let mut sidecar = asks("500m");
    sidecar["restartPolicy"] = "Always".into();
    let mut demand = Demand::default();
    demand.add(&json!({"spec": {"template": {"spec": {"containers": [asks("1")], "initContainers": [sidecar, asks("2")]}}}}), 3);
    let summary = json!({"allocatable": {"cpu": "8", "memory": "6Gi", "pods": "110"}, "allocated": {"cpu": "2500m"}});
    assert_eq!(
        demand.beyond_room(&json!({"status": {"resourceSummary": summary}})),
        ["cpu (6 needed, 5.5 free)"]
    );
    let quota = json!({"spec": {"hard": {"memory": "8Gi", "count/pods": "3"}}, "status": {"used": {"memory": "3Gi"}}});
    assert_eq!(
        demand.beyond_quota(&quota),
        ["memory (6144Mi needed, 5120Mi free)"]
    );
    assert_eq!(demand.beyond_room(&json!({})), [""; 0]);
}

fn edit(snapshot: &mut Snapshot, name: &str, patch: Value) {
    let chain = snapshot
        .chains
        .iter_mut()
        .find(|(key, _)| key.name == name)
        .unwrap()
        .1;
    let mut binding = Value::clone(chain.binding.as_ref().unwrap());
    json_patch::merge(&mut binding, &json!({"spec": patch}));
    chain.binding = Binding::parse(binding).ok();
}

fn a_to(to: &str) -> Wish {
    Wish::Shift {
        from: set("a"),
        to: set(to),
    }
}

#[test]
fn a_workload_stays_if_what_it_uses_cannot_go_ahead() {
    let mut snapshot = team(&listed("a"));
    edit(
        &mut snapshot,
        "common",
        json!({"suspension": {"dispatching": true}}),
    );
    assert_eq!(
        told(&route(&snapshot, &a_to("b"), &["second"], None)),
        ["PAUSED"]
    );
}

#[test]
fn a_workload_with_no_replicas_moves_by_its_placement_and_keeps_what_it_uses_if_it_stays() {
    let mut snapshot = team(&listed("a"));
    edit(
        &mut snapshot,
        "second",
        json!({"replicas": 0, "clusters": null, "replicaRequirements": {}}),
    );
    assert_eq!(
        told(&route(&snapshot, &a_to("b"), &["first"], None))[2],
        "STILL_NEEDED"
    );
    let both = route(&snapshot, &a_to("b"), &["first", "second"], None);
    assert_eq!(
        (&told(&both)[2..], &both.legs[2].after),
        (
            &[
                "Main second - +".to_owned(),
                "Behind common -a +b".to_owned()
            ][..],
            &listed("b")
        )
    );
}

#[test]
fn a_workload_that_is_too_small_for_all_targets_goes_to_one() {
    let routing = route(
        &team(
            &json!({"replicaScheduling": {"replicaSchedulingType": "Divided"}, "spreadConstraints": []}),
        ),
        &a_to("bc"),
        &["second"],
        None,
    );
    assert_eq!(told(&routing)[1], "Main second -a +bc");
    let mut snapshot = team(&weighted("a1"));
    edit(
        &mut snapshot,
        "second",
        json!({"replicas": 1, "clusters": [{"name": "a", "replicas": 1}]}),
    );
    assert_eq!(
        told(&route(&snapshot, &a_to("bc"), &["second"], None))[1],
        "Main second -a +b"
    );
}

#[test]
fn a_dynamic_placement_leaves_the_cluster_that_it_no_longer_admits() {
    let mut placement = listed("b");
    placement["replicaScheduling"] = json!({"replicaSchedulingType": "Divided", "weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    assert_eq!(
        told(&route(
            &team(&listed("a")),
            &Wish::Placement(placement),
            &["second"],
            None
        ))[1],
        "Main second -a +b"
    );
}

#[test]
fn a_workload_whose_claims_would_be_deleted_does_not_move() {
    let mut snapshot = team(&listed("a"));
    let manifest =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let work =
        crate::work::Work::parse(json!({"spec": {"workload": {"manifests": [manifest]}}})).unwrap();
    snapshot
        .chains
        .get_mut(&Key::new(&DEPLOYMENTS, "shop", "second"))
        .unwrap()
        .works
        .insert("a".to_owned(), work);
    assert!(
        route(&snapshot, &a_to("b"), &["second"], None).skipped[0]
            .message
            .contains("whenDeleted to Retain")
    );
}

#[test]
fn a_custom_resource_that_owns_pods_is_a_workload_and_an_unmanaged_service_is_a_stray() {
    let mut snapshot = team(&listed("a"));
    let (second, database) = (
        Key::new(&DEPLOYMENTS, "shop", "second"),
        Key::new(
            &crate::resource_type::ResourceType::namespaced(
                "example.com/v1",
                "Database",
                "databases",
            ),
            "shop",
            "db",
        ),
    );
    snapshot.chains.insert(
        database.clone(),
        Chain {
            template: Seen::Present(database.stub()),
            binding: Some(Binding::default()),
            is_read: true,
            ..Chain::default()
        },
    );
    if let Some(Seen::Present(template)) = snapshot
        .chains
        .get_mut(&second)
        .map(|chain| &mut chain.template)
    {
        template["spec"]["template"]["metadata"] = json!({"labels": {"app": "second"}});
    }
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Database", "name": "db"}]}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": "front"}, "spec": {"selector": {"app": "second"}}});
    assert!(!Companions::of(&snapshot, &[]).is_workload(&database));
    let companions = Companions::of(
        &snapshot,
        &[pod, service].map(|object| ("a".to_owned(), object)),
    );
    assert!(companions.is_workload(&database) && companions.unmanaged_in("shop").next().is_none());
    assert_eq!(
        companions.strays(&second),
        [("a".to_owned(), "Service shop/front".to_owned())]
    );
}
