//! A template and its overrides as they were when they were paused. It may hold Secret values.

use karmada_gateway_proto::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::diff::edits;
use crate::key::Key;
use crate::markers::CREATED_BY_JOB;
use crate::object::Object;
use crate::own_values::rules::{self, SCALED_TO_ZERO, WRITTEN_FOR};
use crate::portable::portable;
use crate::snapshot::Snapshot;
use crate::workload;

/// The type of the Secrets in which versions are kept.
pub const SECRET_TYPE: &str = "gateway.karmada.io/paused-version";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub key: Key,
    pub taken_at: Timestamp,
    /// Where it was paused.
    pub clusters: Vec<String>,
    pub template: Value,
    /// Who owned its fields, so that the team's next apply meets no conflict with a rollback.
    pub managed_fields: Vec<Value>,
    pub overrides: Vec<KeptOverride>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptOverride {
    pub key: Key,
    /// Its UID and generation.
    pub stamp: Value,
    /// Absent for a policy of a wider scope than the template, and one that the pause's owner may not read.
    pub content: Option<Value>,
}

impl Version {
    pub fn of(
        snapshot: &Snapshot,
        key: &Key,
        template: &Value,
        clusters: &[String],
        may_read_overrides: bool,
    ) -> Self {
        let overrides = snapshot
            .overrides_of(template)
            .into_iter()
            .map(|policy| KeptOverride {
                key: policy.key(),
                stamp: stamp(policy),
                content: (may_read_overrides && policy.namespace() == key.namespace)
                    .then(|| content(policy)),
            });
        Self {
            key: key.clone(),
            taken_at: Timestamp::now(),
            clusters: clusters.to_vec(),
            template: content(template),
            managed_fields: template.items("/metadata/managedFields").to_vec(),
            overrides: overrides.collect(),
        }
    }

    /// The patch that gives a restored template's fields back to their owners. Status and scale keep theirs.
    pub fn ownership(&self, stored: &Value) -> Option<Value> {
        let is_of_subresource = |entry: &&Value| entry["subresource"].is_string();
        let former = self
            .managed_fields
            .iter()
            .filter(|entry| !is_of_subresource(entry));
        let present = stored
            .items("/metadata/managedFields")
            .iter()
            .filter(is_of_subresource);
        let entries: Vec<_> = former.chain(present).collect();
        (!self.managed_fields.is_empty()).then(|| json!({"metadata": {"managedFields": entries}}))
    }
}

/// Whether two readings of an object agree in all that a rollback puts back.
pub fn is_same(a: &Value, b: &Value) -> bool {
    a.uid() == b.uid() && edits(a, b).is_empty() && workload::count(a) == workload::count(b)
}

pub(super) fn stamp(policy: &Value) -> Value {
    json!([policy.uid(), policy["metadata"]["generation"]])
}

/// What a rollback puts back. Both maps are always there, so that a patch between two contents leaves Karmada's markers.
pub(super) fn content(stored: &Value) -> Value {
    let mut content = portable(stored);
    for map in ["labels", "annotations"] {
        if content["metadata"][map].is_null() {
            content["metadata"][map] = json!({});
        }
    }
    for mark in [SCALED_TO_ZERO, WRITTEN_FOR, CREATED_BY_JOB] {
        if let Some(value) = stored["metadata"]["annotations"].get(mark) {
            content["metadata"]["annotations"][mark] = value.clone();
        }
    }
    if let Some(Value::Array(all)) = content.pointer_mut("/spec/overrideRules") {
        all.retain(|rule| !rules::is_fence(rule));
    }
    content
}
