//! Replays what real Karmada did after random edits against `predict`, with no cluster.
//!
//! The end-to-end test `predictions` records `recorded/cases.jsonl`. `RECORDED_CASES` names another
//! file, such as the cases that a run of that test got wrong.

#[path = "recorded/rule.rs"]
mod rule;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use karmada_gateway_model::binding::Binding;
use karmada_gateway_model::cluster::Cluster;
use karmada_gateway_model::key::{Key, Objects};
use karmada_gateway_model::object::Object;
use karmada_gateway_model::policy::{OverridePolicy, Policy};
use karmada_gateway_model::predict::{Change, Prediction, predict};
use karmada_gateway_model::resource_type::ResourceType;
use karmada_gateway_model::snapshot::{Chain, Seen, Snapshot};
use karmada_gateway_model::work::Work;
use karmada_gateway_proto::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Case {
    edit: String,
    /// By cluster; the control plane is `karmada`. What is not here did not exist.
    before: BTreeMap<String, Vec<Value>>,
    changes: Vec<Write>,
    observed: Vec<rule::Observed>,
}

#[derive(Deserialize)]
struct Write {
    target: Value,
    /// `None` for a deletion.
    after: Option<Value>,
}

#[test]
fn every_certain_effect_happened_and_nothing_else_changed() {
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/cases.jsonl");
    let path = std::env::var_os("RECORDED_CASES").map_or(recorded.into(), PathBuf::from);
    let lines = std::fs::read_to_string(&path).expect("the cases cannot be read");
    let (mut certain, mut uncertain) = (0, 0);
    let mut failures = Vec::new();
    for (line, number) in lines.lines().zip(1..) {
        let case: Case = serde_json::from_str(line).unwrap();
        let effects = case.predict().effects;
        certain += effects.iter().filter(|effect| effect.is_certain).count();
        uncertain += effects.iter().filter(|effect| !effect.is_certain).count();
        let impact: Vec<_> = effects
            .iter()
            .map(|effect| json!(effect.impact()))
            .collect();
        for mismatch in rule::mismatches(&impact, &case.observed) {
            let what = if mismatch.is_predicted {
                "wrong"
            } else {
                "missed"
            };
            failures.push(format!(
                "line {number}, {}: {what}: {}",
                case.edit, mismatch.text
            ));
        }
    }
    assert!(!lines.is_empty(), "{} has no cases", path.display());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // A model that called everything uncertain would never be wrong.
    assert!(
        certain > uncertain,
        "{certain} effects are certain, and {uncertain} are not"
    );
}

impl Case {
    /// Gives the model a member's object only when it asks, as the gateway does.
    fn predict(&self) -> Prediction {
        let mut snapshot = self.snapshot();
        let changes: Vec<_> = self.changes.iter().map(Write::change).collect();
        let mut answered = (BTreeSet::new(), BTreeSet::new());
        loop {
            let prediction = predict(&snapshot, &changes, Timestamp::now()).unwrap();
            let unread = &prediction.unread;
            if unread.chains.is_empty() && unread.live.is_empty() {
                return prediction;
            }
            for key in &unread.chains {
                assert!(answered.0.insert(key.clone()), "{key} is asked for twice");
                chain_of(&mut snapshot, key.clone());
            }
            for instance @ (key, cluster) in &unread.live {
                assert!(
                    answered.1.insert(instance.clone()),
                    "{key} in {cluster} is asked for twice"
                );
                let objects = self.before.get(cluster).into_iter().flatten();
                let found: Objects = objects
                    .filter(|object| key.names(&object.reference()))
                    .map(|object| (key.clone(), object.clone()))
                    .collect();
                snapshot
                    .live
                    .add(cluster, BTreeSet::from([key.clone()]), found);
            }
        }
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for object in self.before["karmada"].iter().cloned() {
            let key = key_of(&object, &object["metadata"]);
            match object.kind() {
                "Cluster" => {
                    snapshot
                        .clusters
                        .insert(key.name, Cluster::parse(object).unwrap());
                }
                "PropagationPolicy" | "ClusterPropagationPolicy" => {
                    snapshot
                        .policies
                        .insert(key, Policy::parse(object).unwrap());
                }
                "OverridePolicy" => {
                    snapshot
                        .overrides
                        .insert(key, OverridePolicy::parse(object).unwrap());
                }
                "ResourceBinding" => {
                    let template = &object["spec"]["resource"];
                    let chain = chain_of(&mut snapshot, key_of(template, template));
                    chain.binding = Some(Binding::parse(object).unwrap());
                }
                "Work" => {
                    let work = Work::parse(object).unwrap();
                    let template = key_of(work.manifest(), &work.manifest()["metadata"]);
                    let chain = chain_of(&mut snapshot, template);
                    chain.works.insert(work.cluster().to_owned(), work);
                }
                _ => chain_of(&mut snapshot, key).template = Seen::Present(object),
            }
        }
        snapshot
    }
}

impl Write {
    fn change(&self) -> Change {
        let key = key_of(&self.target, &self.target);
        match &self.after {
            Some(after) => Change::write(key, after.clone()),
            None => Change::delete(key),
        }
    }
}

fn chain_of(snapshot: &mut Snapshot, key: Key) -> &mut Chain {
    snapshot.chains.entry(key).or_insert_with(|| Chain {
        template: Seen::Absent,
        is_read: true,
        ..Chain::default()
    })
}

/// `typed` has the `apiVersion` and `kind`, and `named` the `namespace` and `name`.
fn key_of(typed: &Value, named: &Value) -> Key {
    let (kind, namespace) = (typed.text("/kind"), named.text("/namespace"));
    let plural = kind.to_lowercase().replace("policy", "policie") + "s";
    let kind = ResourceType {
        api_version: typed.text("/apiVersion").to_owned().into(),
        kind: kind.to_owned().into(),
        plural: plural.into(),
        namespaced: !namespace.is_empty(),
    };
    Key::new(&kind, namespace, named.text("/name"))
}
