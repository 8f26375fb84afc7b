//! The overriders that turn one object into another.
//!
//! Where there is a choice it takes the one that lets later edits of the template through: a
//! registry before a whole image, an appended element before a whole list, and `add`, which works
//! whether or not the field exists, before `replace`.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::image::Image;
use crate::object::{Object, pointer_part};

#[derive(Default)]
pub struct Derivation {
    images: Vec<Value>,
    labels: Vec<Value>,
    annotations: Vec<Value>,
    plaintext: Vec<Value>,
    /// Every path that it touches.
    pub paths: Vec<String>,
    /// The paths at which a later edit of the template would have no effect.
    pub masked: Vec<String>,
}

impl Derivation {
    /// A null field counts as an absent one.
    pub fn between(from: &Value, to: &Value) -> Self {
        let mut derivation = Self::default();
        derivation.labels = derivation.of_map("labels", from, to);
        derivation.annotations = derivation.of_map("annotations", from, to);
        for key in keys(from, to).into_iter().filter(|key| *key != "metadata") {
            derivation.of_field("", key, from, to);
        }
        derivation
    }

    /// An override rule's `overriders`; `None` if the objects are equal.
    pub fn overriders(&self) -> Option<Value> {
        let lists = [
            ("imageOverrider", &self.images),
            ("labelsOverrider", &self.labels),
            ("annotationsOverrider", &self.annotations),
            ("plaintext", &self.plaintext),
        ];
        let used = lists.into_iter().filter(|(_, list)| !list.is_empty());
        (!self.paths.is_empty()).then(|| used.map(|(name, list)| (name, json!(list))).collect())
    }

    fn of_map(&mut self, map: &str, from: &Value, to: &Value) -> Vec<Value> {
        let from = &from["metadata"][map];
        let to = &to["metadata"][map];
        let mut added = Map::new();
        let mut removed = Map::new();
        for key in keys(from, to)
            .into_iter()
            .filter(|key| from[key] != to[key])
        {
            self.touch(format!("/metadata/{map}/{}", pointer_part(key)), &from[key]);
            match &to[key] {
                Value::Null => removed.insert(key.to_owned(), "".into()),
                value => added.insert(key.to_owned(), value.clone()),
            };
        }
        let steps = [("add", added), ("remove", removed)]
            .into_iter()
            .filter(|(_, entries)| !entries.is_empty());
        steps
            .map(|(operator, entries)| json!({"operator": operator, "value": entries}))
            .collect()
    }

    fn of_field(&mut self, parent: &str, key: &str, from: &Value, to: &Value) {
        let path = format!("{parent}/{}", pointer_part(key));
        let from = &from[key];
        let to = &to[key];
        match (from, to) {
            _ if from == to => {}
            (Value::Object(_), Value::Object(_)) => self.of_fields(&path, from, to),
            (Value::Array(old), Value::Array(new)) if lines_up(old, new) => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.of_fields(&format!("{path}/{index}"), old, new);
                }
                for appended in &new[old.len()..] {
                    self.plaintext.push(
                        json!({"path": format!("{path}/-"), "operator": "add", "value": appended}),
                    );
                    self.touch(format!("{path}/-"), &Value::Null);
                }
            }
            (_, Value::Null) => {
                self.plaintext
                    .push(json!({"path": path, "operator": "remove"}));
                self.touch(path, from);
            }
            _ => match image_overriders(&path, from, to) {
                Some(overriders) => {
                    self.images.extend(overriders);
                    self.touch(path, &Value::Null);
                }
                None => {
                    self.plaintext
                        .push(json!({"path": path, "operator": "add", "value": to}));
                    // A whole list or map also hides what the template gains there later.
                    let is_whole = to.is_array() || to.is_object();
                    self.touch(path, if is_whole { to } else { from });
                }
            },
        }
    }

    fn of_fields(&mut self, path: &str, from: &Value, to: &Value) {
        keys(from, to)
            .into_iter()
            .for_each(|key| self.of_field(path, key, from, to));
    }

    fn touch(&mut self, path: String, replaced: &Value) {
        self.masked
            .extend((!replaced.is_null()).then(|| path.clone()));
        self.paths.push(path);
    }
}

fn keys<'a>(a: &'a Value, b: &'a Value) -> BTreeSet<&'a str> {
    let fields = [a, b].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, _)| key.as_str()).collect()
}

/// Whether `new` begins with the same elements, so that an index means the same in both.
fn lines_up(old: &[Value], new: &[Value]) -> bool {
    let is_same = |(old, new): (&Value, &Value)| {
        old == new || (old.is_object() && new.is_object() && old["name"] == new["name"])
    };
    old.len() <= new.len() && old.iter().zip(new).all(is_same)
}

/// For a container's image that differs in all but its version, so that a new tag still gets through.
fn image_overriders(path: &str, from: &Value, to: &Value) -> Option<Vec<Value>> {
    let (list, _) = path.strip_suffix("/image")?.rsplit_once('/')?;
    let is_container = list.ends_with("/spec/containers") || list.ends_with("/spec/initContainers");
    let [old, new] = [from, to].map(|name| {
        Some(Image::parse(name.text(""))).filter(|image| image.is_spelt(name.text("")))
    });
    // Karmada does not unescape a predicate's path.
    let (old, new) = old
        .zip(new)
        .filter(|(old, new)| is_container && old.version == new.version && !path.contains('~'))?;
    // The name is parsed anew after each step, so a registry is never dropped from before a
    // repository that looks like one.
    if [&old, &new]
        .iter()
        .any(|image| !Image::parse(&image.repository).registry.is_empty())
    {
        return None;
    }
    let parts = [
        ("Registry", &old.registry, &new.registry),
        ("Repository", &old.repository, &new.repository),
    ];
    let steps = parts.into_iter().filter(|(_, old, new)| old != new).map(|(component, _, new)| match new.as_str() {
        "" => json!({"predicate": {"path": path}, "component": component, "operator": "remove"}),
        _ => json!({"predicate": {"path": path}, "component": component, "operator": "replace", "value": new}),
    });
    Some(steps.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::overriders::apply;

    fn pod(container: Value) -> Value {
        json!({"kind": "Pod", "metadata": {}, "spec": {"containers": [container]}})
    }

    #[test]
    fn another_registry_and_an_extra_variable_let_later_edits_through() {
        let (first, extra) = (json!({"name": "A", "value": "1"}), json!({"name": "B"}));
        let derivation = Derivation::between(
            &pod(json!({"image": "web:1", "env": [first]})),
            &pod(json!({"image": "eu.example.com/web:1", "env": [first, extra]})),
        );
        assert_eq!(derivation.masked, [""; 0]);
        let mut edited =
            pod(json!({"image": "web:2", "env": [{"name": "A", "value": "2"}, {"name": "C"}]}));
        apply(&derivation.overriders().unwrap(), &mut edited).unwrap();
        assert_eq!(
            edited,
            pod(
                json!({"image": "eu.example.com/web:2", "env": [{"name": "A", "value": "2"}, {"name": "C"}, extra]})
            )
        );
    }

    #[test]
    fn what_replaces_a_value_is_reported_as_masking_it() {
        let derivation = Derivation::between(
            &pod(json!({"image": "web:1", "args": ["a", "b"], "tty": true})),
            &pod(json!({"image": "web:2", "args": ["b"], "env": [{"name": "A"}], "stdin": true})),
        );
        assert_eq!(
            derivation.masked,
            ["args", "env", "image", "tty"].map(|field| format!("/spec/containers/0/{field}"))
        );
        assert_eq!(derivation.paths.len(), 5);
    }
}
