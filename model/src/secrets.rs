//! Hides Secret values, wherever Karmada copies them.

use serde_json::Value;

use crate::object::{LAST_APPLIED, Object};
use crate::work::{APPLIED_OVERRIDES, MANIFESTS};

/// Stands in for a Secret's value. It is not base64, so kubectl cannot apply it by mistake.
pub const HIDDEN: &str = "(hidden)";

pub fn hide_secret_values(object: &mut Value) {
    match object.group_kind() {
        // Annotations too, since tools such as kubectl copy the values there.
        ("", "Secret") => {
            for pointer in ["/data", "/stringData", "/metadata/annotations"] {
                let entries = object.pointer_mut(pointer).and_then(Value::as_object_mut);
                entries
                    .into_iter()
                    .flatten()
                    .for_each(|(_, value)| *value = HIDDEN.into());
            }
        }
        ("work.karmada.io", "Work") if object.items(MANIFESTS).iter().any(Object::is_secret) => {
            object.keep_keys("/metadata/annotations", |key| {
                key != LAST_APPLIED && !APPLIED_OVERRIDES.contains(&key)
            });
            let manifests = object.pointer_mut(MANIFESTS).and_then(Value::as_array_mut);
            manifests.into_iter().flatten().for_each(hide_secret_values);
        }
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
            let is_for_secrets = |selector: &Value| selector.kind() == "Secret";
            let selectors = object.items("/spec/resourceSelectors");
            let (names_secrets, selects_all) =
                (selectors.iter().any(is_for_secrets), selectors.is_empty());
            if names_secrets || selects_all {
                object.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
                hide_overriding_values(&mut object["spec"], names_secrets);
            }
        }
        _ => {}
    }
}

/// Hides the value of each overrider that addresses data, or with `hides_all` of every one.
fn hide_overriding_values(part: &mut Value, hides_all: bool) {
    let path = [part.text("/path"), part.text("/fieldPath")].concat();
    let hides_all = hides_all || path.starts_with("/data") || path.starts_with("/stringData");
    match part {
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "value" if hides_all => *value = HIDDEN.into(),
                    _ => hide_overriding_values(value, hides_all),
                }
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| hide_overriding_values(item, hides_all)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_hidden_in_secrets_and_in_what_carries_them() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": "s3cret"},
            "metadata": {"annotations": {LAST_APPLIED: "s3cret"}}});
        let work = json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
            "metadata": {"annotations": {APPLIED_OVERRIDES[0]: "s3cret"}}, "spec": {"workload": {"manifests": [secret]}}});
        let policy = |selectors: Value, path: &str| {
            json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
            "spec": {"resourceSelectors": selectors, "overrideRules": [{"overriders": {"plaintext": [{"path": path, "value": "s3cret"}]}}]}})
        };
        for mut object in [
            secret,
            work,
            policy(json!([{"kind": "Secret"}]), "/metadata/key"),
            policy(json!(null), "/data/key"),
        ] {
            hide_secret_values(&mut object);
            let shown = object.to_string();
            assert!(
                shown.contains("key") && !shown.contains("s3cret"),
                "{shown}"
            );
        }
        let mut harmless = policy(json!([{"kind": "ConfigMap"}]), "/data/key");
        hide_secret_values(&mut harmless);
        assert!(harmless.to_string().contains("s3cret"));
    }
}
