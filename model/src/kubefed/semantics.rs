//! What KubeFed itself does with a Federated object. Errors name paths, never values.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::spec::{Operation, Spec};
use crate::object::Object;
use crate::selector::Selector;

const FORBIDDEN_PATHS: [&str; 4] = [
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/generateName",
    "/kind",
];

pub fn selects(spec: &Spec, cluster: &Value) -> bool {
    spec.placement.as_ref().is_some_and(|placement| {
        match (&placement.clusters, &placement.cluster_selector) {
            (Some(clusters), _) => clusters.iter().any(|listed| listed.name == cluster.name()),
            (None, Some(selector)) => Selector::of(&json!(selector)).matches(cluster),
            (None, None) => false,
        }
    })
}

/// KubeFed propagates nothing at all of an object that breaks one of these rules.
pub fn check_overrides(spec: &Spec) -> Result<(), String> {
    let mut clusters = BTreeSet::new();
    for (cluster, operations) in spec.overrides() {
        if !clusters.insert(cluster) {
            return Err(format!(
                "KubeFed refuses it, because {cluster:?} is twice in spec.overrides; merge the two entries"
            ));
        }
        let mut paths = BTreeSet::new();
        if let Some(operation) = operations.iter().find(|operation| {
            FORBIDDEN_PATHS.contains(&&*operation.path) || !paths.insert(&operation.path)
        }) {
            return Err(format!(
                "KubeFed refuses it, because {} may not be overridden, or is twice for {cluster}",
                operation.path
            ));
        }
    }
    Ok(())
}

/// A JSON patch step that has been resolved against the object it applies to.
struct Step {
    operator: &'static str,
    parent: String,
    /// The key, or the index counted from the front.
    last: String,
    value: Value,
}

impl Step {
    fn path(&self) -> String {
        format!("{}/{}", self.parent, self.last)
    }

    /// `None` if it changes nothing.
    fn resolve(operation: &Operation, object: &Value) -> Result<Option<Self>, String> {
        let op = operation
            .op
            .as_deref()
            .filter(|op| !op.is_empty())
            .unwrap_or("replace");
        let path = &operation.path;
        let fault = |why: &str| format!("{op} {path}: {why}");
        let (parent, last) = path
            .rsplit_once('/')
            .filter(|_| path.starts_with('/'))
            .ok_or_else(|| fault("a path begins with /"))?;
        let mut last = last.to_owned();
        let container = object
            .pointer(parent)
            .filter(|parent| parent.is_array() || parent.is_object());
        let container = container.ok_or_else(|| fault("its parent is not in the template"))?;
        let operator = match (op, container) {
            ("add" | "replace" | "remove", Value::Array(elements)) => {
                let places = elements.len() as i64 + i64::from(op == "add");
                if !(op == "add" && last == "-") {
                    let index = last
                        .parse::<i64>()
                        .ok()
                        .map(|index| if index < 0 { index + places } else { index });
                    last = index
                        .filter(|index| (0..places).contains(index))
                        .ok_or_else(|| fault("the list has no such element"))?
                        .to_string();
                }
                ["add", "replace", "remove"]
                    .into_iter()
                    .find(|known| *known == op)
                    .unwrap_or_default()
            }
            ("remove", _) if object.pointer(path).is_none() => {
                return Err(fault("there is no such field"));
            }
            ("remove", _) => "remove",
            // A field that is set to null is as good as absent.
            ("add" | "replace", _)
                if operation.value.is_null() && object.pointer(path).is_none() =>
            {
                return Ok(None);
            }
            ("add" | "replace", _) if operation.value.is_null() => "remove",
            // KubeFed's replace creates a missing key, where Karmada's fails.
            ("add" | "replace", _) => "add",
            _ => return Err(fault("the op must be add, remove or replace")),
        };
        Ok(Some(Self {
            operator,
            parent: parent.to_owned(),
            last,
            value: operation.value.clone(),
        }))
    }

    fn apply(&self, object: &mut Value) -> Result<(), String> {
        let fault = || format!("{} {}: it cannot be applied", self.operator, self.path());
        let operation = serde_json::from_value(
            json!({"op": self.operator, "path": self.path(), "value": self.value}),
        )
        .map_err(|_| fault())?;
        json_patch::patch(object, &[operation]).map_err(|_| fault())
    }
}

/// The object for one cluster.
pub fn render(
    template: &Value,
    operations: &[Operation],
    takes_dots: bool,
) -> Result<Value, String> {
    let mut object = template.clone();
    // On an update KubeFed patches the member's annotations, so these overrides do find a parent.
    for map in ["labels", "annotations"] {
        if !object["metadata"][map].is_object() {
            object["metadata"][map] = json!({});
        }
    }
    for operation in operations {
        if takes_dots && !operation.path.starts_with('/') {
            set_dotted(&mut object, operation)?;
        } else if let Some(step) = Step::resolve(operation, &object)? {
            step.apply(&mut object)?;
        }
    }
    let texts = ["labels", "annotations"]
        .into_iter()
        .flat_map(|map| object["metadata"][map].as_object())
        .flatten();
    match texts.into_iter().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(format!(
            "the label or annotation {key} must be a string; quote it"
        )),
        None => Ok(object),
    }
}

/// The older releases set a field, and create the mappings on the way to it.
fn set_dotted(object: &mut Value, Operation { path, value, .. }: &Operation) -> Result<(), String> {
    let mut place = object;
    for key in path.split('.') {
        if !place.is_object() && !place.is_null() {
            return Err(format!("{path}: a dotted path leads through mappings only"));
        }
        place = &mut place[key];
    }
    place.clone_from(value);
    Ok(())
}
