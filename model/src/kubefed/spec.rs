//! The `spec` of a Federated object, with whatever a fork has added to it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::types;
use crate::object::Object;

pub type Unknown = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub template: Option<serde_json::Map<String, Value>>,
    pub placement: Option<PlacementFields>,
    pub overrides: Option<Vec<ClusterOverrides>>,
    pub retain_replicas: Option<bool>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlacementFields {
    pub clusters: Option<Vec<ClusterReference>>,
    cluster_names: Option<Vec<String>>,
    pub cluster_selector: Option<serde_json::Map<String, Value>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
pub struct ClusterReference {
    pub name: String,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterOverrides {
    pub cluster_name: Option<String>,
    pub cluster_overrides: Option<Vec<Operation>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Deserialize)]
pub struct Operation {
    pub op: Option<String>,
    pub path: String,
    #[serde(default)]
    pub value: Value,
    #[serde(flatten)]
    unknown: Unknown,
}

/// Reads an object's `spec`. An error names the field, and never quotes its value.
pub fn parse<T: DeserializeOwned + Default>(object: &Value) -> Result<T, String> {
    let spec = serde_path_to_error::deserialize::<_, Option<T>>(&object["spec"]).map_err(|error| {
        let why = error.inner().to_string();
        let why = why
            .rsplit_once(", expected ")
            .map_or(why.clone(), |(_, expected)| format!("expected {expected}"));
        format!("spec.{} is wrong: {why}", error.path())
    });
    spec.map(Option::unwrap_or_default)
}

impl Spec {
    pub fn of(federated: &Value) -> Result<Self, String> {
        let mut spec: Self = parse(federated)?;
        if let Some(placement) = spec.placement.as_mut().filter(|placement| {
            types::is_older(federated.group_kind().0) && placement.clusters.is_none()
        }) {
            let named = |names: Vec<String>| {
                names
                    .into_iter()
                    .map(|name| ClusterReference {
                        name,
                        unknown: Unknown::new(),
                    })
                    .collect()
            };
            placement.clusters = placement.cluster_names.take().map(named);
        }
        Ok(spec)
    }

    pub fn overrides(&self) -> impl Iterator<Item = (&str, &[Operation])> {
        let each = self.overrides.iter().flatten();
        each.map(|entry| {
            (
                entry.cluster_name.as_deref().unwrap_or_default(),
                entry.cluster_overrides.as_deref().unwrap_or_default(),
            )
        })
    }

    /// The paths of the fields that KubeFed itself does not have.
    pub fn unknown_fields(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut note = |parent: &str, unknown: &Unknown| {
            found.extend(unknown.keys().map(|key| format!("{parent}.{key}")))
        };
        note("spec", &self.unknown);
        for entry in self.overrides.iter().flatten() {
            note("spec.overrides[]", &entry.unknown);
            entry
                .cluster_overrides
                .iter()
                .flatten()
                .for_each(|operation| {
                    note("spec.overrides[].clusterOverrides[]", &operation.unknown)
                });
        }
        if let Some(placement) = &self.placement {
            note("spec.placement", &placement.unknown);
            placement
                .clusters
                .iter()
                .flatten()
                .for_each(|cluster| note("spec.placement.clusters[]", &cluster.unknown));
            found.extend(
                placement
                    .cluster_names
                    .as_ref()
                    .map(|_| "spec.placement.clusterNames".to_owned()),
            );
        }
        found.sort();
        found.dedup();
        found
    }
}
