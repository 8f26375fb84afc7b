//! Reading and editing Kubernetes objects held as JSON trees.

use karmada_gateway_proto::v1::{Condition, ObjectRef};
use serde::Deserialize;
use serde_json::{Map, Value};

/// kubectl's copy of the manifest that was last applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Accessors that treat a missing or mistyped field as empty, as Kubernetes does.
pub trait Object {
    /// The string at a JSON Pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The array at a JSON Pointer.
    fn items(&self, pointer: &str) -> &[Value];
    /// Whether the value at a JSON Pointer is `true`.
    fn flag(&self, pointer: &str) -> bool;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    fn is_being_deleted(&self) -> bool;
    /// Removes the field at a JSON Pointer whose last part needs no escaping.
    fn discard(&mut self, pointer: &str);
    /// Keeps those entries of the map at a JSON Pointer whose key passes; drops the map if none does.
    fn keep_keys(&mut self, pointer: &str, keep: impl Fn(&str) -> bool);
    /// Sets an entry of `metadata.labels` or `metadata.annotations`.
    fn set_metadata(&mut self, map: &str, key: &str, value: &str);

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// The API group and kind, such as `("apps", "Deployment")` or `("", "Secret")`.
    fn group_kind(&self) -> (&str, &str) {
        (group_of(self.text("/apiVersion")), self.kind())
    }

    fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind)
    }

    /// The conditions in its status, as the API shows them.
    fn conditions(&self) -> Vec<Condition> {
        let shown = self
            .items("/status/conditions")
            .iter()
            .map(|condition| Condition {
                r#type: condition.text("/type").to_owned(),
                status: condition.text("/status").to_owned(),
                reason: condition.text("/reason").to_owned(),
                message: condition.text("/message").to_owned(),
                changed_at: Deserialize::deserialize(&condition["lastTransitionTime"]).ok(),
            });
        shown.collect()
    }

    /// The reference to the owner that controls it.
    fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences")
            .iter()
            .find(|owner| owner.flag("/controller"))
    }

    /// The owner reference by which it would control another object.
    fn as_owner(&self) -> Value {
        serde_json::json!({"apiVersion": self.text("/apiVersion"), "kind": self.kind(), "name": self.name(), "uid": self.uid(), "controller": true})
    }

    fn reference(&self) -> ObjectRef {
        ObjectRef {
            api_version: self.text("/apiVersion").to_owned(),
            kind: self.kind().to_owned(),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }
}

/// A key as one part of a JSON Pointer.
pub fn pointer_part(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn flag(&self, pointer: &str) -> bool {
        self.pointer(pointer) == Some(&Value::Bool(true))
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].as_str().unwrap_or_default()
    }

    fn annotation(&self, key: &str) -> &str {
        self["metadata"]["annotations"][key]
            .as_str()
            .unwrap_or_default()
    }

    fn is_being_deleted(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn discard(&mut self, pointer: &str) {
        if let Some((parent, key)) = pointer.rsplit_once('/')
            && let Some(Value::Object(fields)) = self.pointer_mut(parent)
        {
            fields.remove(key);
        }
    }

    fn keep_keys(&mut self, pointer: &str, keep: impl Fn(&str) -> bool) {
        if let Some(Value::Object(entries)) = self.pointer_mut(pointer) {
            entries.retain(|key, _| keep(key));
            if entries.is_empty() {
                self.discard(pointer);
            }
        }
    }

    fn set_metadata(&mut self, map: &str, key: &str, value: &str) {
        if let Some(Value::Object(metadata)) = self.get_mut("metadata")
            && let Value::Object(entries) = metadata.entry(map).or_insert_with(|| Map::new().into())
        {
            entries.insert(key.to_owned(), value.into());
        }
    }
}

/// Whether an object with these `labels` matches a `metav1.LabelSelector`. An empty one matches all.
pub fn selector_matches(selector: &Value, labels: &Value) -> bool {
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    wanted.all(|(key, value)| labels[key] == *value)
        && selector
            .items("/matchExpressions")
            .iter()
            .all(|expression| {
                let value = &labels[expression.text("/key")];
                match expression.text("/operator") {
                    "In" => expression.items("/values").contains(value),
                    "NotIn" => !expression.items("/values").contains(value),
                    "Exists" => !value.is_null(),
                    "DoesNotExist" => value.is_null(),
                    _ => false,
                }
            })
}

/// The selector string for a `metav1.LabelSelector`, or `None` if it would not narrow anything.
pub fn selector_text(selector: &Value) -> Option<String> {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let equalities = labels.map(|(key, value)| format!("{key}={}", value.text("")));
    let expressions = selector
        .items("/matchExpressions")
        .iter()
        .map(|expression| {
            let key = expression.text("/key");
            let values: Vec<_> = expression
                .items("/values")
                .iter()
                .map(|value| value.text(""))
                .collect();
            match expression.text("/operator") {
                "Exists" => key.to_owned(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
            }
        });
    let terms: Vec<_> = equalities.chain(expressions).collect();
    (!terms.is_empty()).then(|| terms.join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_selector_operator_is_written_and_matched() {
        let selector = json!({"matchLabels": {"app": "web"}, "matchExpressions": [
            {"key": "tier", "operator": "In", "values": ["a", "b"]},
            {"key": "env", "operator": "NotIn", "values": ["dev"]},
            {"key": "team", "operator": "Exists"},
            {"key": "old", "operator": "DoesNotExist"}]});
        assert_eq!(
            selector_text(&selector).unwrap(),
            "app=web,tier in (a,b),env notin (dev),team,!old"
        );
        assert_eq!(selector_text(&json!({})), None);

        let labels = json!({"app": "web", "tier": "a", "team": ""});
        assert!(selector_matches(&selector, &labels));
        for (key, value) in [
            ("app", json!("db")),
            ("tier", json!("c")),
            ("env", json!("dev")),
            ("team", json!(null)),
            ("old", json!("")),
        ] {
            let mut labels = labels.clone();
            labels[key] = value;
            assert!(!selector_matches(&selector, &labels), "{key}");
        }
    }
}
