//! Stored objects as manifests that apply back with no change.

use serde_json::Value;

use crate::dependencies::pod_spec;
use crate::generated::is_generated;
use crate::object::{LAST_APPLIED, Object};
use crate::own_values::rules::{self, SCALED_TO_ZERO, WRITTEN_FOR};
use crate::pause::{ledger::has_pause, split, version};
use crate::portable::portable;
use crate::services;

/// Whether it belongs in Git, as opposed to what a controller, Helm or a pause has made.
pub fn is_authored(stored: &Value) -> bool {
    !is_generated(stored)
        && stored.controller().is_none()
        && !stored.is_being_deleted()
        && !["helm.sh/release.v1", version::SECRET_TYPE].contains(&stored.text("/type"))
        && split::origin_of(stored).is_none()
}

pub fn manifest(stored: &Value) -> Value {
    let mut manifest = portable(stored);
    manifest.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    for mark in [SCALED_TO_ZERO, WRITTEN_FOR]
        .into_iter()
        .filter(|mark| !stored.annotation(mark).is_empty())
    {
        manifest.set_metadata("annotations", mark, stored.annotation(mark));
    }
    services::allocated_ports(stored)
        .iter()
        .for_each(|port| manifest.discard(port));
    if let Some(ttl) = stored["spec"].get("ttlSecondsAfterFinished") {
        manifest["spec"]["ttlSecondsAfterFinished"] = ttl.clone();
    }
    if has_pause(stored) {
        manifest.discard("/spec/suspension");
    }
    if let Some(Value::Array(all)) = manifest.pointer_mut("/spec/overrideRules") {
        all.retain(|rule| !rules::is_fence(rule));
    }
    manifest
}

/// The order in which to apply. Overrides precede policies, and those their templates, which a broad policy would
/// otherwise claim.
pub fn rank(manifest: &Value) -> u8 {
    match manifest.group_kind() {
        ("policy.karmada.io", "ClusterOverridePolicy") => 0,
        ("policy.karmada.io", "ClusterPropagationPolicy") => 1,
        ("", "Namespace") | ("apiextensions.k8s.io", _) => 2,
        ("policy.karmada.io", "OverridePolicy") => 3,
        ("policy.karmada.io", "PropagationPolicy") => 4,
        _ if pod_spec(manifest).is_none() && manifest["roleRef"].is_null() => 5,
        _ => 6,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pauses_kept_version_is_not_for_git() {
        let secret = |r#type: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "type": r#type});
        assert!(is_authored(&secret("Opaque")));
        assert!(!is_authored(&secret(version::SECRET_TYPE)));
    }
}
