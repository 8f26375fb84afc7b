//! What writing a Work's manifest would change in a live object.

use std::collections::BTreeSet;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::Difference;
use serde_json::Value;

use crate::lists::drop_void;
use crate::markers::RETAIN_REPLICAS;
use crate::object::{LAST_APPLIED, Object, pointer_part};
use crate::portable::portable;
use crate::secrets::HIDDEN;
use crate::{services, workload};

/// Empty if Karmada would add nothing but its markers. Secret values are hidden.
pub fn differences(live: &Value, manifest: &Value) -> Vec<Difference> {
    let (mut before, mut after) = (live.clone(), manifest.clone());
    services::without_kept_ports(&mut before, manifest);
    // It is a record for kubectl, and where the member has none, nothing is lost by it.
    if live.annotation(LAST_APPLIED).is_empty() {
        after.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    }
    // Karmada removes only those labels and annotations that it has set itself.
    between(&before, &after, |map, key| {
        let set_by_karmada = live.annotation(&format!("resourcetemplate.karmada.io/managed-{map}"));
        set_by_karmada.split(',').any(|managed| managed == key)
    })
}

/// What differs between two versions of a template or a manifest. Secret values are hidden.
pub fn edits(before: &Value, after: &Value) -> Vec<Difference> {
    between(before, after, |_, _| true)
}

/// `is_removed` tells whether a label or annotation goes if the manifest lacks it.
fn between(
    live: &Value,
    manifest: &Value,
    is_removed: impl Fn(&str, &str) -> bool,
) -> Vec<Difference> {
    let mut before = portable(live);
    let mut after = portable(manifest);
    if workload::retains_replicas(&after) {
        before.discard("/spec/replicas");
        after.discard("/spec/replicas");
    }
    for object in [&mut before, &mut after] {
        object.keep_keys("/metadata/labels", |key| key != RETAIN_REPLICAS);
    }
    for map in ["labels", "annotations"] {
        before.keep_keys(&format!("/metadata/{map}"), |key| {
            after["metadata"][map].get(key).is_some() || is_removed(map, key)
        });
    }
    drop_void(&mut before);
    drop_void(&mut after);
    let mut found = Vec::new();
    compare(
        &mut String::new(),
        &before,
        &after,
        &mut |path, live_value, proposed| {
            let show = |value: &Value| match value {
                Value::Null => None,
                _ if live.is_secret()
                    && path != "/type"
                    && !path.starts_with("/metadata/labels") =>
                {
                    Some(Json::from(&Value::from(HIDDEN)))
                }
                _ => Some(Json::from(value)),
            };
            found.push(Difference {
                path: path.to_owned(),
                live: show(live_value),
                proposed: show(proposed),
            });
        },
    );
    found
}

/// Reports the smallest parts that differ. A null field counts as an absent one.
fn compare(path: &mut String, a: &Value, b: &Value, report: &mut impl FnMut(&str, &Value, &Value)) {
    let mut descend = |part: &str, a: &Value, b: &Value| {
        let length = path.len();
        path.push('/');
        path.push_str(&pointer_part(part));
        compare(path, a, b, report);
        path.truncate(length);
    };
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                descend(key, &a[key], &b[key]);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (a, b)) in left.iter().zip(right).enumerate() {
                descend(&index.to_string(), a, b);
            }
        }
        _ if a != b => report(path, a, b),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(labels: Value, replicas: u8, image: &str) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "labels": labels},
            "spec": {"replicas": replicas, "template": {"spec": {"containers": [{"image": image}]}}}})
    }

    #[test]
    fn markers_and_the_members_own_labels_are_no_difference() {
        let mut live = deployment(json!({"app": "web", "local": "x"}), 2, "web:1");
        live["spec"]["template"]["spec"]["nodeName"] = Value::Null;
        let manifest = deployment(
            json!({"app": "web", "karmada.io/managed": "true"}),
            2,
            "web:1",
        );
        assert_eq!(differences(&live, &manifest), []);
    }

    #[test]
    fn changed_added_and_removed_fields_are_each_reported() {
        let mut live = deployment(json!({"app": "web"}), 2, "web:1");
        live["spec"]["paused"] = json!(true);
        let manifest = deployment(json!({"app": "web", "a/b": "new"}), 2, "mirror/web:1");
        let expected = json!([
            {"path": "/metadata/labels/a~1b", "proposed": "new"},
            {"path": "/spec/paused", "live": true},
            {"path": "/spec/template/spec/containers/0/image", "live": "web:1", "proposed": "mirror/web:1"}]);
        assert_eq!(json!(differences(&live, &manifest)), expected);
    }

    #[test]
    fn replicas_may_differ_only_where_karmada_retains_them() {
        let live = deployment(json!({}), 5, "web:1");
        assert_eq!(
            differences(&live, &deployment(json!({}), 2, "web:1"))[0].path,
            "/spec/replicas"
        );
        assert_eq!(
            differences(
                &live,
                &deployment(json!({RETAIN_REPLICAS: "true"}), 2, "web:1")
            ),
            []
        );
    }

    #[test]
    fn a_secrets_difference_names_the_key_and_no_value() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": value}, "metadata": {"annotations": {"copy": value}}});
        let shown = json!(differences(&secret("b2xk"), &secret("bmV3"))).to_string();
        assert!(
            shown.contains("/data/key") && !shown.contains("b2xk") && !shown.contains("bmV3"),
            "{shown}"
        );
    }
}
