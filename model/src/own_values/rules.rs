//! The override policy in which the gateway keeps one template's own values.
//!
//! It has a rule for each set of clusters with the same values, and one for all other clusters, also those to come. Up
//! to three special rules follow, which address every cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::derive::step;
use crate::key::Key;
use crate::markers::{CREATED_BY_JOB, RETAIN_REPLICAS};
use crate::object::{Object, pointer_part};
use crate::policy::OverridePolicy;
use crate::{variables, workload};

/// On the policy: the template as its rules' indexes know it, without the values of variables and data.
pub const WRITTEN_FOR: &str = "gateway.karmada.io/written-for";
/// On the policy: the names of the policies whose rules it has taken over, until they are deleted.
pub const REPLACES: &str = "gateway.karmada.io/replaces";
/// On a template that is held at no replicas.
pub const SCALED_TO_ZERO: &str = "gateway.karmada.io/scaled-to-zero";
/// Its value while no cluster has been started alone.
pub const WHOLLY: &str = "true";
/// The start of the annotation that a fence asks for.
pub const EDIT_PREFIX: &str = "gateway.karmada.io/awaited-edit-";

/// On the policy while a fence stands: what it was before, which holds again if the template never got its write.
pub const FORMERLY: &str = "gateway.karmada.io/formerly";
/// Stands for a value in the record. No cluster has this one, whereas it may have an empty one.
const UNRECORDED: &str = "\0";
/// An object's annotations may hold 256 KiB in all.
const MAX_RECORD_BYTES: usize = 64 * 1024;
/// Karmada records a Work's overrides in its annotations.
const MAX_OVERRIDE_BYTES: usize = 250 * 1024;

/// Whether the gateway wrote this policy for this template, and nobody has given it a rule of another sort since.
pub fn is_own(policy: &OverridePolicy, template: &Key) -> bool {
    let is_for_it = matches!(policy.spec.resource_selectors.as_slice(), [only] if !only.name.is_empty() && only.may_select(template));
    let is_plain = policy.rules().iter().all(|rule| {
        let target = &rule.target_cluster;
        let has = |overrider: &str| !rule.overriders[overrider].items("").is_empty();
        target.label_selector.is_none()
            && target.field_selector == Default::default()
            && !["commandOverrider", "argsOverrider", "fieldOverrider"]
                .into_iter()
                .any(has)
    });
    is_gateways(policy) && is_for_it && is_plain && policy.namespace() == template.namespace
}

pub fn is_gateways(policy: &Value) -> bool {
    [WRITTEN_FOR, CREATED_BY_JOB]
        .iter()
        .any(|mark| !policy.annotation(mark).is_empty())
}

/// The rules for the clusters, as they are collected.
#[derive(Default)]
pub struct Rules {
    /// The overriders for a cluster that has none of its own.
    shared: Vec<Value>,
    own: Vec<(Vec<Value>, Vec<String>)>,
    /// The place in `own` of each list of overriders, by its text.
    places: BTreeMap<String, usize>,
}

impl Rules {
    pub fn new(shared: Vec<Value>) -> Self {
        Self {
            shared,
            ..Self::default()
        }
    }

    pub fn add(&mut self, cluster: &str, overriders: Vec<Value>) {
        if overriders == self.shared {
            return;
        }
        let place = *self
            .places
            .entry(json!(overriders).to_string())
            .or_insert(self.own.len());
        match self.own.get_mut(place) {
            Some((_, clusters)) => clusters.push(cluster.to_owned()),
            None => self.own.push((overriders, vec![cluster.to_owned()])),
        }
    }

    /// A policy's `overrideRules`.
    pub fn into_json(self) -> Vec<Value> {
        let mut named: Vec<_> = self.own.iter().flat_map(|(_, clusters)| clusters).collect();
        named.sort();
        let shared = self.shared.iter().map(|overriders| match named.as_slice() {
            [] => json!({"overriders": overriders}),
            _ => json!({"targetCluster": {"exclude": named}, "overriders": overriders}),
        });
        let own = self.own.iter().flat_map(|(each, clusters)| {
            each.iter().map(move |overriders| json!({"targetCluster": {"clusterNames": clusters}, "overriders": overriders}))
        });
        own.chain(shared).collect()
    }
}

/// Karmada takes a workload with no replicas out of its clusters, so the template keeps its count and this sets none.
pub fn stop(template: &Value) -> Value {
    let mut rule = unretain();
    rule["overriders"]["plaintext"] =
        json!([step("add", workload::count_path(template), &0.into())]);
    rule
}

/// A stop in all clusters but those that have been started alone.
pub fn stop_except(template: &Value, started: &BTreeSet<String>) -> Value {
    let mut rule = stop(template);
    if !started.is_empty() {
        rule["targetCluster"] = json!({"exclude": started});
    }
    rule
}

/// The value of `SCALED_TO_ZERO` for such a stop.
pub fn stop_mark(started: &BTreeSet<String>) -> &'static str {
    if started.is_empty() { WHOLLY } else { "partly" }
}

/// With that label, Karmada would keep the member's count: at a stop the old one, and at a start none.
pub fn unretain() -> Value {
    json!({"overriders": {"labelsOverrider": [{"operator": "remove", "value": {RETAIN_REPLICAS: ""}}]}})
}

/// It fails until the template has this annotation, so that Karmada never renders new rules with the old template.
pub fn fence(annotation: &str) -> Value {
    let path = format!("/metadata/annotations/{}", pointer_part(annotation));
    json!({"overriders": {"plaintext": [step("remove", &path, &Value::Null)]}})
}

pub fn is_fence(rule: &Value) -> bool {
    rule.text("/overriders/plaintext/0/path")
        .contains(&pointer_part(EDIT_PREFIX))
}

/// The policy, for rules that were derived from `template`.
pub fn policy(name: &Key, key: &Key, template: &Value, rules: &[Value]) -> Value {
    let mut policy = name.stub();
    policy.set_metadata("annotations", WRITTEN_FOR, &record(template));
    policy["spec"] = json!({"resourceSelectors": [key.selector()], "overrideRules": rules});
    policy
}

/// More people may read an override policy than its template, so the record has its form and not its settings.
fn record(template: &Value) -> String {
    let mut record = template.clone();
    for field in ["/apiVersion", "/kind", "/metadata", "/stringData"] {
        record.discard(field);
    }
    for map in ["/data", "/binaryData"] {
        let entries = record.pointer_mut(map).and_then(Value::as_object_mut);
        entries
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = UNRECORDED.into());
    }
    variables::for_each_list(&mut record, &mut |_, list| {
        list.iter_mut()
            .filter_map(|variable| variable.get_mut("value"))
            .for_each(|value| *value = UNRECORDED.into())
    });
    Some(record.to_string())
        .filter(|text| text.len() <= MAX_RECORD_BYTES)
        .unwrap_or_else(|| "{}".to_owned())
}

/// The template that a policy's rules were written for, as far as it says.
pub fn written_for(policy: &Value, template: &Value) -> Option<Value> {
    let record: serde_json::Map<_, _> =
        serde_json::from_str(policy.annotation(WRITTEN_FOR)).ok()?;
    let mut earlier = template.clone();
    earlier.as_object_mut()?.extend(record);
    Some(earlier)
}

/// The value of `FORMERLY` for a policy that is `stored` with this template.
pub fn formerly(stored: &Value, template: &Value) -> Option<String> {
    let policy = former(stored, template).unwrap_or_else(|| stored.clone());
    let record = json!({"template": version(template), "writtenFor": policy.annotation(WRITTEN_FOR),
        "replaces": policy.annotation(REPLACES), "rules": policy.items("/spec/overrideRules")});
    Some(record.to_string()).filter(|text| text.len() <= 2 * MAX_RECORD_BYTES)
}

/// The policy as it was before a rewrite that has not got as far as this template.
pub fn former(policy: &Value, template: &Value) -> Option<Value> {
    let record: Value = serde_json::from_str(policy.annotation(FORMERLY)).ok()?;
    let mut former = Some(policy.clone()).filter(|_| record["template"] == version(template))?;
    former["spec"]["overrideRules"] = record["rules"].clone();
    former.set_metadata("annotations", WRITTEN_FOR, record.text("/writtenFor"));
    former.set_metadata("annotations", REPLACES, record.text("/replaces"));
    Some(former)
}

/// A new status changes the `resourceVersion` too, but those kinds have a generation.
fn version(template: &Value) -> Value {
    let metadata = &template["metadata"];
    json!([
        metadata["uid"],
        metadata
            .get("generation")
            .unwrap_or(&metadata["resourceVersion"])
    ])
}

/// It changes nothing, and keeps a policy in being that a propagation policy waits for.
pub fn placeholder() -> Value {
    json!({"overriders": {}})
}

/// Why a Work could not record these overriders.
pub fn check_size(overriders: &[Value]) -> Result<(), String> {
    let json = json!(overriders).to_string();
    // Go writes each of these as six bytes.
    match json.len() + 5 * json.matches(['<', '>', '&']).count() {
        ..=MAX_OVERRIDE_BYTES => Ok(()),
        size => Err(format!(
            "it would take {} KiB, and a Work can record {}; make the copies more alike",
            size / 1024,
            MAX_OVERRIDE_BYTES / 1024
        )),
    }
}
