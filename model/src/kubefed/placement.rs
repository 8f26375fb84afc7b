//! A placement in Karmada's terms. KubeFed's "nowhere" has no such form, so it is the absence of one.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::spec::Spec;
use crate::labels;
use crate::object::Object;

/// All of its parts must admit a cluster. The default admits every one.
#[derive(Clone, Default)]
pub struct Affinity {
    /// Never empty, which Karmada would read as all.
    pub names: Option<BTreeSet<String>>,
    exclude: BTreeSet<String>,
    labels: Map<String, Value>,
    expressions: Vec<Value>,
}

impl Affinity {
    /// A list of clusters beats the selector, even when it is empty.
    pub fn of(spec: &Spec) -> Result<Option<Self>, String> {
        match spec
            .placement
            .as_ref()
            .and_then(|placement| placement.clusters.as_ref())
        {
            Some(clusters) => Ok(Self::named(
                clusters.iter().map(|cluster| cluster.name.clone()),
            )),
            None => Self::of_selector(spec),
        }
    }

    pub fn of_selector(spec: &Spec) -> Result<Option<Self>, String> {
        let Some(selector) = spec
            .placement
            .as_ref()
            .and_then(|placement| placement.cluster_selector.clone())
        else {
            return Ok(None);
        };
        let selector = Value::Object(selector);
        // A misspelt key would otherwise leave a selector that admits every cluster.
        labels::check_selector(&selector)
            .map_err(|why| format!("in spec.placement.clusterSelector, {why}"))?;
        let labels = selector["matchLabels"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        Ok(Some(Self {
            labels,
            expressions: selector.items("/matchExpressions").to_vec(),
            ..Self::default()
        }))
    }

    pub fn named(names: impl IntoIterator<Item = String>) -> Option<Self> {
        let names: BTreeSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
        (!names.is_empty()).then(|| Self {
            names: Some(names),
            ..Self::default()
        })
    }

    pub fn excluding(exclude: BTreeSet<String>) -> Self {
        Self {
            exclude,
            ..Self::default()
        }
    }

    pub fn and(mut self, other: Self) -> Option<Self> {
        self.names = match (self.names, other.names) {
            (Some(a), Some(b)) => Some(&a & &b),
            (a, b) => a.or(b),
        };
        self.exclude.extend(other.exclude);
        self.expressions.extend(other.expressions);
        for (key, value) in other.labels {
            if *self.labels.entry(key).or_insert_with(|| value.clone()) != value {
                return None;
            }
        }
        if let Some(names) = &mut self.names {
            *names = &*names - &std::mem::take(&mut self.exclude);
        }
        self.names
            .as_ref()
            .is_none_or(|names| !names.is_empty())
            .then_some(self)
    }

    /// Whether a cluster of this name could be admitted, given the right labels.
    pub fn may_admit(&self, name: &str) -> bool {
        !self.exclude.contains(name) && self.names.as_ref().is_none_or(|names| names.contains(name))
    }

    pub fn to_json(&self) -> Value {
        let mut affinity = json!({"clusterNames": self.names, "exclude": self.exclude,
            "labelSelector": {"matchLabels": self.labels, "matchExpressions": self.expressions}});
        super::versions::drop_empty(&mut affinity["labelSelector"]);
        super::versions::drop_empty(&mut affinity);
        affinity
    }
}
