//! The converter's check of itself: for each cluster, what KubeFed would make against what Karmada will.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::semantics::selects;
use super::spec::Spec;
use super::versions::{drop_empty, with_dependent_defaults};
use crate::derive::Derivation;
use crate::markers::RETAIN_REPLICAS;
use crate::object::Object;
use crate::overriders::apply_policy;
use crate::policies::affinity_matches;
use crate::text::some_of;

/// Stands for every cluster that the input does not name.
const ANOTHER: &str = "any other cluster";

pub struct Converted<'a> {
    /// KubeFed places the object where all of these select.
    pub specs: Vec<&'a Spec>,
    /// What KubeFed makes: by cluster where it has overrides, and otherwise.
    pub wanted: (&'a BTreeMap<String, Value>, &'a Value),
    pub template: &'a Value,
    pub overrides: Option<&'a Value>,
    pub policy: Option<&'a Value>,
}

impl Converted<'_> {
    /// With `checks_placement` off, as under a ReplicaSchedulingPreference, only the content is compared.
    pub fn differences(&self, known: &[&Value], checks_placement: bool) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for cluster in self.clusters(known) {
            let name = cluster.name();
            let is_placed = self.policy.is_some_and(|it| {
                affinity_matches(&it["spec"]["placement"]["clusterAffinity"], &cluster)
            });
            if checks_placement
                && is_placed != self.specs.iter().all(|spec| selects(spec, &cluster))
            {
                found.insert(format!(
                    "only one of KubeFed and Karmada would place it in {name}"
                ));
            } else if is_placed {
                found.extend(
                    self.difference_in(&cluster)
                        .map(|what| format!("in {name}, {what}")),
                );
            }
        }
        found
    }

    fn difference_in(&self, cluster: &Value) -> Option<String> {
        let mut rendered = pruned(&with_dependent_defaults(self.template));
        if let Some(Err(why)) = self
            .overrides
            .map(|it| apply_policy(it, cluster, &mut rendered))
        {
            return Some(format!("Karmada's override would fail: {why}"));
        }
        rendered.keep_keys("/metadata/labels", |key| key != RETAIN_REPLICAS);
        let wanted = self.wanted.0.get(cluster.name()).unwrap_or(self.wanted.1);
        let [rendered, wanted] =
            [&rendered, wanted].map(|it| fully_pruned(with_dependent_defaults(it)));
        let mut paths = Derivation::between(&rendered, &wanted).paths;
        let others = wanted["metadata"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| rendered["metadata"][key] != **value);
        paths.extend(
            others
                .filter(|(key, _)| !matches!(key.as_str(), "labels" | "annotations"))
                .map(|(key, _)| format!("/metadata/{key}")),
        );
        (!paths.is_empty()).then(|| format!("Karmada's object would differ at {}", some_of(paths)))
    }

    /// The known clusters, and every other name both with no labels and with all that the selectors want.
    fn clusters(&self, known: &[&Value]) -> Vec<Value> {
        let placements = || self.specs.iter().filter_map(|it| it.placement.as_ref());
        let mut labels = json!({});
        for selector in placements()
            .filter_map(|it| it.cluster_selector.as_ref())
            .map(|it| json!(it))
        {
            json_patch::merge(
                &mut labels,
                selector
                    .get("matchLabels")
                    .filter(|it| it.is_object())
                    .unwrap_or(&json!({})),
            );
            for wanted in selector
                .items("/matchExpressions")
                .iter()
                .filter(|it| matches!(it.text("/operator"), "In" | "Exists"))
            {
                labels[wanted.text("/key")] = wanted.text("/values/0").into();
            }
        }
        let named = placements()
            .flat_map(|it| it.clusters.iter().flatten())
            .map(|it| it.name.as_str());
        let mut names = BTreeSet::from_iter(
            named
                .chain(self.wanted.0.keys().map(String::as_str))
                .chain([ANOTHER]),
        );
        names.retain(|name| !name.is_empty() && known.iter().all(|it| it.name() != *name));
        let guessed = names.into_iter().flat_map(|name| {
            [json!({}), labels.clone()]
                .map(|labels| json!({"metadata": {"name": name, "labels": labels}}))
        });
        known.iter().copied().cloned().chain(guessed).collect()
    }
}

/// Without the empty lists and mappings that an API server may drop. Their parents stay, as its structs do.
fn pruned(value: &Value) -> Value {
    let mut value = value.clone();
    drop_empty(&mut value);
    match &mut value {
        Value::Object(fields) => fields.values_mut().for_each(|it| *it = pruned(it)),
        Value::Array(elements) => elements.iter_mut().for_each(|it| *it = pruned(it)),
        _ => {}
    }
    value
}

fn fully_pruned(value: Value) -> Value {
    match pruned(&value) {
        same if same == value => same,
        smaller => fully_pruned(smaller),
    }
}
