//! The converter's check of itself: for each cluster, what KubeFed would make against what Karmada will.
//!
//! Lists of cluster names are indexed first, as searching them for each cluster would take quadratic time.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::Variant;
use serde_json::{Value, json};

use super::meter::Meter;
use super::semantics::selects;
use super::spec::Spec;
use super::versions::{drop_empty, with_dependent_defaults};
use crate::budget::Budget;
use crate::cluster::Cluster;
use crate::derive::Derivation;
use crate::markers::RETAIN_REPLICAS;
use crate::object::Object;
use crate::overriders::apply_policy;
use crate::own_values::as_scheduled;
use crate::own_values::rules::SCALED_TO_ZERO;
use crate::policy::{OverridePolicy, Policy};
use crate::portable::portable;
use crate::text::some_of;
use crate::{variants, workload};

/// Stands for every cluster that the input does not name.
const ANOTHER: &str = "any other cluster";

/// What Karmada takes out of a manifest after the overrides have run.
const PRUNED: [(&str, &str); 3] = [
    ("Job", "/spec/ttlSecondsAfterFinished"),
    ("Service", "/spec/clusterIP"),
    ("Service", "/spec/clusterIPs"),
];

pub struct Converted<'a> {
    /// KubeFed places the object where all of these select.
    pub specs: Vec<&'a Spec>,
    /// What KubeFed makes: by cluster where it has overrides, and otherwise.
    pub wanted: (&'a BTreeMap<String, Json>, &'a Value),
    pub template: &'a Value,
    /// Karmada gives each cluster a share of the replicas.
    pub is_divided: bool,
    pub overrides: Option<&'a Value>,
    pub policy: Option<&'a Value>,
}

impl Converted<'_> {
    /// With `checks_placement` off, as under a ReplicaSchedulingPreference, only the content is compared.
    pub fn differences(
        &self,
        known: &[&Value],
        checks_placement: bool,
        meter: &mut Meter,
    ) -> Result<BTreeSet<String>, String> {
        let affinity = self
            .policy
            .map(|policy| Names::of(&policy["spec"]["placement"]["clusterAffinity"]));
        let rules = self.overrides.map(Rules::of);
        let listed: Vec<Option<BTreeSet<_>>> = self
            .specs
            .iter()
            .map(|spec| {
                let clusters = spec.placement.as_ref()?.clusters.as_ref()?;
                Some(
                    clusters
                        .iter()
                        .map(|cluster| cluster.name.as_str())
                        .collect(),
                )
            })
            .collect();
        let template_weight = Budget::of(self.template).weight();
        let selector_weight: usize = self
            .selectors()
            .map(|selector| Budget::of(&selector).weight())
            .sum();
        let mut found = BTreeSet::new();

        for cluster in self.clusters(known) {
            let cluster = Cluster::parse(cluster).unwrap_or_default();
            let name = cluster.name();
            meter.work(selector_weight + Budget::of(&cluster).weight())?;
            let is_placed = affinity.as_ref().is_some_and(|affinity| {
                let narrowed = Policy::parse(
                    json!({"spec": {"placement": {"clusterAffinity": affinity.narrowed_to(name)}}}),
                );
                narrowed.is_ok_and(|policy| policy.spec.placement.groups()[0].matches(&cluster))
            });
            let is_selected = self
                .specs
                .iter()
                .zip(&listed)
                .all(|(spec, listed)| match listed {
                    Some(names) => names.contains(name),
                    None => selects(spec, &cluster),
                });
            if checks_placement && is_placed != is_selected {
                found.insert(format!(
                    "only one of KubeFed and Karmada would place it in {name}"
                ));
            } else if is_placed {
                meter.work(template_weight)?;
                let overrides = rules.as_ref().map(|rules| rules.narrowed_to(name));
                found.extend(
                    self.difference_in(&cluster, overrides)
                        .map(|what| format!("in {name}, {what}")),
                );
            }
        }
        Ok(found)
    }

    /// What Karmada gives each cluster that KubeFed has overrides for, beside what it gives the others.
    pub fn variants(&self, meter: &mut Meter) -> Result<Vec<Variant>, String> {
        let Some(rules) = self.overrides.map(Rules::of) else {
            return Ok(Vec::new());
        };
        let copy_in = |name: &str| {
            let cluster = Cluster::parse(json!({"metadata": {"name": name}})).ok()?;
            self.rendered_in(&cluster, Some(rules.narrowed_to(name)))
                .ok()
        };
        let Some(common) = copy_in(ANOTHER) else {
            return Ok(Vec::new());
        };
        let copies = self
            .wanted
            .0
            .keys()
            .filter_map(|name| Some((name.clone(), copy_in(name)?)));
        let variants = variants::of(&self.template.reference(), &common, copies);
        for variant in &variants {
            meter.keep(Budget::of(&json!(variant)))?;
        }
        Ok(variants)
    }

    fn rendered_in(&self, cluster: &Cluster, overrides: Option<Value>) -> Result<Value, String> {
        let mut rendered = pruned(&with_dependent_defaults(self.template));
        if !self.is_divided {
            rendered = as_scheduled(&rendered);
        }
        if let Some(policy) = overrides.and_then(|policy| OverridePolicy::parse(policy).ok()) {
            apply_policy(&policy, cluster, &mut rendered)?;
        }
        rendered.keep_keys("/metadata/labels", |key| key != RETAIN_REPLICAS);
        rendered.keep_keys("/metadata/annotations", |key| key != SCALED_TO_ZERO);
        Ok(rendered)
    }

    fn difference_in(&self, cluster: &Cluster, overrides: Option<Value>) -> Option<String> {
        if !self.is_divided
            && workload::count(self.template) == Some(0)
            && workload::has_requirements(self.template)
        {
            return Some("Karmada would place nothing, as the template has no replicas".to_owned());
        }
        let mut rendered = match self.rendered_in(cluster, overrides) {
            Ok(rendered) => rendered,
            Err(why) => return Some(format!("Karmada's override would fail: {why}")),
        };
        let overridden = self
            .wanted
            .0
            .get(cluster.name())
            .and_then(|text| text.parse().ok());
        let wanted = overridden.as_ref().unwrap_or(self.wanted.1);
        // What every cluster loses is reported once, with its cause.
        let lost = PRUNED
            .iter()
            .filter(|(kind, _)| *kind == wanted.kind())
            .map(|(_, path)| *path);
        for path in lost.filter(|path| {
            wanted.pointer(path) != self.wanted.1.pointer(path)
                && wanted["spec"]["clusterIP"] != "None"
        }) {
            rendered.discard(path);
        }
        prune_generated(&mut rendered);
        let [rendered, wanted] =
            [&rendered, wanted].map(|object| fully_pruned(with_dependent_defaults(object)));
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

    fn selectors(&self) -> impl Iterator<Item = Value> {
        let selectors = self
            .specs
            .iter()
            .filter_map(|spec| spec.placement.as_ref()?.cluster_selector.clone());
        selectors.map(Value::Object)
    }

    /// The known clusters, and every other name both with no labels and with all that the selectors want.
    fn clusters(&self, known: &[&Value]) -> impl Iterator<Item = Value> {
        let mut labels = json!({});
        for selector in self.selectors() {
            json_patch::merge(
                &mut labels,
                selector
                    .get("matchLabels")
                    .filter(|labels| labels.is_object())
                    .unwrap_or(&json!({})),
            );
            for wanted in selector
                .items("/matchExpressions")
                .iter()
                .filter(|expression| matches!(expression.text("/operator"), "In" | "Exists"))
            {
                labels[wanted.text("/key")] = wanted.text("/values/0").into();
            }
        }
        let listed = self
            .specs
            .iter()
            .filter_map(|spec| spec.placement.as_ref()?.clusters.as_ref());
        let listed = listed.flatten().map(|cluster| cluster.name.as_str());
        let overridden = self.wanted.0.keys().map(String::as_str);
        let mut names: BTreeSet<_> = listed.chain(overridden).chain([ANOTHER]).collect();
        for name in known.iter().map(|cluster| cluster.name()).chain([""]) {
            names.remove(name);
        }
        let guessed = names.into_iter().flat_map(move |name| {
            [json!({}), labels.clone()]
                .map(|labels| json!({"metadata": {"name": name, "labels": labels}}))
        });
        known.iter().copied().cloned().chain(guessed)
    }
}

/// A cluster affinity, with its lists of names as sets.
struct Names<'a> {
    lists: [(&'static str, BTreeSet<&'a str>); 2],
    rest: Value,
}

impl<'a> Names<'a> {
    fn of(affinity: &'a Value) -> Self {
        let lists = ["clusterNames", "exclude"].map(|field| {
            let names = affinity[field].items("").iter().filter_map(Value::as_str);
            (field, names.collect())
        });
        let mut rest = affinity.clone();
        rest.discard("/clusterNames");
        rest.discard("/exclude");
        Self { lists, rest }
    }

    /// The same affinity for one cluster. A list that lacks it keeps another name, as an empty one would mean all.
    fn narrowed_to(&self, cluster: &str) -> Value {
        let mut affinity = self.rest.clone();
        for (field, names) in &self.lists {
            if let Some(name) = names.get(cluster).or(names.first()) {
                affinity[field] = json!([name]);
            }
        }
        affinity
    }
}

/// An override policy of the converter's, whose rules pick clusters by name, or all but some.
struct Rules<'a> {
    policy: &'a Value,
    /// The places of the rules that name each cluster. Those that name none are under `None`.
    places: BTreeMap<Option<&'a str>, Vec<usize>>,
    /// The clusters that those leave out, each with the rule's place.
    excluded: BTreeSet<(usize, &'a str)>,
}

impl<'a> Rules<'a> {
    fn of(policy: &'a Value) -> Self {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (place, rule) in policy.items("/spec/overrideRules").iter().enumerate() {
            let names = rule.items("/targetCluster/clusterNames");
            for name in names
                .iter()
                .map(Value::as_str)
                .chain(names.is_empty().then_some(None))
            {
                places.entry(name).or_default().push(place);
            }
        }
        let rules = policy.items("/spec/overrideRules").iter().enumerate();
        let excluded = rules.flat_map(|(place, rule)| {
            rule.items("/targetCluster/exclude")
                .iter()
                .map(move |name| (place, name.text("")))
        });
        Self {
            policy,
            places,
            excluded: excluded.collect(),
        }
    }

    /// The policy with one cluster's rules alone, in their order.
    fn narrowed_to(&self, cluster: &str) -> Value {
        let spec = &self.policy["spec"];
        let places = [None, Some(cluster)].map(|name| self.places.get(&name).cloned());
        let places = places.into_iter().flatten().flatten();
        let places: BTreeSet<_> = places
            .filter(|place| !self.excluded.contains(&(*place, cluster)))
            .collect();
        let rules = places
            .into_iter()
            .map(|place| json!({"overriders": spec["overrideRules"][place]["overriders"]}));
        json!({
            "apiVersion": self.policy["apiVersion"],
            "kind": self.policy["kind"],
            "metadata": {"name": self.policy.name(), "namespace": self.policy.namespace()},
            "spec": {"resourceSelectors": spec["resourceSelectors"], "overrideRules": rules.collect::<Value>()},
        })
    }
}

/// Karmada also takes out what it expects each member to make for itself.
fn prune_generated(object: &mut Value) {
    if object.is_secret() && object["type"] == "kubernetes.io/service-account-token" {
        object.discard("/data");
    } else if object.group_kind() == ("", "ServiceAccount") {
        object["secrets"] = portable(object)["secrets"].take();
    }
}

/// Without the empty lists and mappings that an API server may drop. Its structs stay, and so do their parents.
fn pruned(value: &Value) -> Value {
    fn prune(value: &mut Value) {
        const STRUCTS: [&str; 6] = [
            "affinity",
            "metadata",
            "resources",
            "securityContext",
            "spec",
            "strategy",
        ];
        if let Value::Object(fields) = value {
            let is_empty = |field: &Value| [json!(null), json!({}), json!([])].contains(field);
            fields.retain(|name, field| {
                !is_empty(field) || field.is_object() && STRUCTS.contains(&name.as_str())
            });
        }
        match value {
            Value::Object(fields) => fields.values_mut().for_each(prune),
            Value::Array(elements) => elements.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = value.clone();
    prune(&mut value);
    value
}

fn fully_pruned(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| *field = fully_pruned(field.take())),
        Value::Array(elements) => elements
            .iter_mut()
            .for_each(|element| *element = fully_pruned(element.take())),
        _ => {}
    }
    drop_empty(&mut value);
    value
}
