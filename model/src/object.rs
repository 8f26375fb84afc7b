//! Reading and editing Kubernetes objects held as JSON trees.

use std::collections::BTreeSet;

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

    fn kind(&self) -> &str;

    fn name(&self) -> &str;

    fn namespace(&self) -> &str;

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

    fn has_condition(&self, kind: &str, status: &str) -> bool {
        self.condition(kind)
            .is_some_and(|condition| condition["status"] == status)
    }

    /// The UIDs of its owners.
    fn owners(&self) -> impl Iterator<Item = &str> {
        self.items("/metadata/ownerReferences")
            .iter()
            .map(|owner| owner.text("/uid"))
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
        serde_json::json!({
            "apiVersion": self.text("/apiVersion"),
            "kind": self.kind(),
            "name": self.name(),
            "uid": self.uid(),
            "controller": true,
        })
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

/// The names of the fields that any of these has.
pub fn field_names<const N: usize>(objects: [&Value; N]) -> BTreeSet<&str> {
    let fields = objects.into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, _)| key.as_str()).collect()
}

/// Whether one JSON Pointer is the other, or leads into it.
pub fn overlap(a: &str, b: &str) -> bool {
    let is_within = |inner: &str, outer: &str| {
        inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    is_within(a, b) || is_within(b, a)
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Object for Value {
    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn kind(&self) -> &str {
        self["kind"].as_str().unwrap_or_default()
    }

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
