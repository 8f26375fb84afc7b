//! Reading and editing Kubernetes objects held as JSON.

use serde_json::{Value, json};

pub(crate) const LABELS: &str = "labels";
pub(crate) const ANNOTATIONS: &str = "annotations";

/// Absent text reads as empty and an absent list has no items, as in Kubernetes' own types.
pub(crate) trait Object {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn has_item(&self, item: &str) -> bool;
    fn keys(&self) -> impl Iterator<Item = &str>;
    fn api_version(&self) -> &str;
    fn kind(&self) -> &str;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn version(&self) -> &str;
    fn generation(&self) -> i64;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    fn is_deleting(&self) -> bool;
    fn condition(&self, kind: &str) -> &Value;
    fn set_label(&mut self, key: &str, value: &str);
    fn set_annotation(&mut self, key: &str, value: &str);
    /// Removes `keys` from the map at the JSON pointer `parent`, if there is one.
    fn remove_keys(&mut self, parent: &str, keys: &[&str]);
    /// Keeps the transition time unless the status changes.
    fn set_condition(&mut self, kind: &str, holds: bool, reason: &str, message: &str);
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn has_item(&self, item: &str) -> bool {
        self.items().iter().any(|candidate| candidate == item)
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.as_object()
            .into_iter()
            .flat_map(|map| map.keys())
            .map(String::as_str)
    }

    fn api_version(&self) -> &str {
        self["apiVersion"].text()
    }

    fn kind(&self) -> &str {
        self["kind"].text()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn version(&self) -> &str {
        self["metadata"]["resourceVersion"].text()
    }

    fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"][LABELS][key].text()
    }

    fn annotation(&self, key: &str) -> &str {
        self["metadata"][ANNOTATIONS][key].text()
    }

    fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self["status"]["conditions"].items().iter();
        conditions
            .find(|condition| condition["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn set_label(&mut self, key: &str, value: &str) {
        self["metadata"][LABELS][key] = value.into();
    }

    fn set_annotation(&mut self, key: &str, value: &str) {
        self["metadata"][ANNOTATIONS][key] = value.into();
    }

    fn remove_keys(&mut self, parent: &str, keys: &[&str]) {
        if let Some(map) = self.pointer_mut(parent).and_then(Value::as_object_mut) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }

    fn set_condition(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let old = self.condition(kind);
        let since = if old["status"] == status {
            old["lastTransitionTime"].clone()
        } else {
            now().into()
        };
        let new = json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": since,
        });
        let mut conditions = self["status"]["conditions"].items().to_vec();
        match conditions
            .iter_mut()
            .find(|condition| condition["type"] == kind)
        {
            Some(condition) => *condition = new,
            None => conditions.push(new),
        }
        self["status"]["conditions"] = conditions.into();
    }
}

pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// An object with nothing but its identity. An empty `namespace` means cluster scope.
pub(crate) fn stub(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// The `ownerReferences` that make `owner` an object's controller.
pub(crate) fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner.api_version(), "kind": owner.kind(), "name": owner.name(),
        "uid": owner.uid(), "controller": true, "blockOwnerDeletion": true,
    }])
}
