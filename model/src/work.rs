//! A Work: one object as Karmada writes it to one member.

use serde::Deserialize;
use serde_json::Value;

use crate::key::Key;
use crate::names;
use crate::object::Object;
use crate::policy::OverridePolicy;
use crate::typed::Typed;

pub type Work = Typed<WorkSpec>;

pub const MANIFESTS: &str = "/spec/workload/manifests";
/// The annotations that record which overrides ran, with their values: cluster-wide, then namespaced.
pub const APPLIED_OVERRIDES: [&str; 2] = [
    "policy.karmada.io/applied-cluster-overrides",
    "policy.karmada.io/applied-overrides",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkSpec {
    pub suspend_dispatching: bool,
    pub preserve_resources_on_deletion: bool,
}

impl Work {
    /// What it writes to its member. A Work that Karmada makes has exactly one.
    pub fn manifest(&self) -> &Value {
        self.items(MANIFESTS).first().unwrap_or(&Value::Null)
    }

    /// What it writes as this object, which a hand-made Work may have among several.
    pub fn manifest_of(&self, key: &Key) -> &Value {
        let mut manifests = self.items(MANIFESTS).iter();
        manifests
            .find(|manifest| key.names(&manifest.reference()))
            .unwrap_or(&Value::Null)
    }

    pub fn cluster(&self) -> &str {
        names::cluster_of(self.namespace()).unwrap_or_default()
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend_dispatching
    }

    /// Karmada has seen the suspension, so no write is still on its way.
    pub fn is_held(&self) -> bool {
        self.is_suspended() && self.has_condition("Dispatching", "False")
    }

    /// Karmada has seen that the Work is not suspended, and has begun to write it.
    pub fn is_dispatching(&self) -> bool {
        !self.is_suspended() && self.has_condition("Dispatching", "True")
    }

    /// Whether deleting it leaves the member's object. Karmada reads this from the Work, which lags its policy.
    pub fn preserves(&self) -> bool {
        self.spec.preserve_resources_on_deletion
    }

    /// Why its last write to the member failed.
    pub fn failure(&self) -> Option<&str> {
        let applied = self
            .condition("Applied")
            .filter(|applied| applied["status"] == "False")?;
        // A member's complaint may quote the object.
        if self.manifest().is_secret() {
            return Some("the Work's Applied condition has the cause");
        }
        Some(applied.text("/message"))
    }

    /// Karmada's verdict on the member's object: `Healthy`, `Unhealthy`, `Unknown`, or empty before it has looked.
    /// A kind that it has no check for is always `Healthy`.
    pub fn health(&self) -> &str {
        self.text("/status/manifestStatuses/0/health")
    }

    pub fn has_applied(&self, policy: &OverridePolicy) -> bool {
        let record =
            self.annotation(APPLIED_OVERRIDES[usize::from(!policy.namespace().is_empty())]);
        let applied: Vec<Value> = serde_json::from_str(record).unwrap_or_default();
        applied
            .iter()
            .any(|entry| entry["policyName"] == policy.name())
    }
}
