//! The overriders that turn one object into another, and that no later edit of the first can misdirect.
//!
//! Karmada's overriders are a JSON patch with no `test`, and a list's elements have only an index. So a step either
//! adds an element, which harms none, or comes with a check that fails once the list has shifted: in Karmada, which
//! then leaves the Work as it is, or in the member, which refuses it. Where there is a choice, the step that lets more
//! edits through is taken, such as a registry before a whole image.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::image::Image;
use crate::lists::{as_subsequence, is_free_map, is_void, merge_key, unique_key};
use crate::names::is_built_in;
use crate::object::{Object, field_names, pointer_part};
use crate::variables::{self, BRACKET_FIELD, TRIPWIRE};

/// The start of the key by which a list's length is tested.
pub const LENGTH_CHECK: &str = "written-for-a-list-of-";

#[derive(Default)]
pub struct Derivation {
    kind: String,
    /// A member refuses such an object if a list has two elements of one key.
    is_validated: bool,
    /// The steps that only test the length of a list.
    checks: Vec<Value>,
    images: Vec<Value>,
    labels: Vec<Value>,
    annotations: Vec<Value>,
    plaintext: Vec<Value>,
    /// Every path that it changes.
    pub paths: Vec<String>,
    /// The paths at which a later edit of the template would have no effect.
    pub masked: Vec<String>,
}

impl Derivation {
    /// A void field counts as an absent one.
    pub fn between(from: &Value, to: &Value) -> Self {
        let mut derivation = Self {
            kind: from.kind().to_owned(),
            is_validated: is_built_in(from.group_kind().0),
            ..Self::default()
        };
        derivation.labels = derivation.of_map("labels", from, to);
        derivation.annotations = derivation.of_map("annotations", from, to);
        for key in field_names([from, to])
            .into_iter()
            .filter(|key| *key != "metadata")
        {
            derivation.of_field("", key, from, to);
        }
        derivation
    }

    /// The `overriders` of each rule that it takes, in order; none if the objects are equal.
    pub fn overriders(&self) -> Vec<Value> {
        // Karmada runs a rule's image overriders first, and panics if one's index is past the end of its list.
        let (ahead, along) = match self.images.as_slice() {
            [] => (&[][..], self.checks.as_slice()),
            _ => (self.checks.as_slice(), &[][..]),
        };
        let rule = |lists: &[(&str, &[Value])]| {
            let used = lists.iter().filter(|(_, list)| !list.is_empty());
            Some(
                used.map(|(name, list)| (*name, json!(list)))
                    .collect::<Value>(),
            )
            .filter(|rule| *rule != json!({}))
        };
        let changes = rule(&[
            ("imageOverrider", &self.images),
            ("labelsOverrider", &self.labels),
            ("annotationsOverrider", &self.annotations),
            ("plaintext", &[along, &self.plaintext].concat()),
        ]);
        rule(&[("plaintext", ahead)])
            .into_iter()
            .chain(changes)
            .collect()
    }

    fn of_map(&mut self, map: &str, from: &Value, to: &Value) -> Vec<Value> {
        let from = &from["metadata"][map];
        let to = &to["metadata"][map];
        let mut added = Map::new();
        let mut removed = Map::new();
        for key in field_names([from, to])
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
        let (from, to) = (&from[key], &to[key]);
        match (from, to) {
            _ if from == to || is_void(key, from) && is_void(key, to) => {}
            // An API server drops an empty one, so it may be no parent to add to.
            _ if is_void(key, from) => self.set(path, from, to),
            (Value::Object(_), Value::Object(_)) => self.of_fields(&path, from, to),
            (Value::Object(_), Value::Null) if is_free_map(key) => self.of_fields(&path, from, to),
            (Value::Array(old), Value::Array(_) | Value::Null)
                if key == "env" && parent.contains("ontainers/") =>
            {
                self.of_variables(&path, old, to.items(""))
            }
            (Value::Array(old), _) => self.of_list(path, key, old, to),
            _ => match image_overriders(&path, from, to) {
                Some(overriders) => {
                    self.images.extend(overriders);
                    self.paths.push(path);
                }
                None => self.set(path, from, to),
            },
        }
    }

    fn of_fields(&mut self, path: &str, from: &Value, to: &Value) {
        field_names([from, to])
            .into_iter()
            .for_each(|key| self.of_field(path, key, from, to));
    }

    fn of_list(&mut self, path: String, field: &str, old: &[Value], to: &Value) {
        let new = to.items("");
        let key =
            unique_key(&self.kind, &path).filter(|_| old.iter().chain(new).all(Value::is_object));
        if let Some(key) = key
            && let Some(places) = as_subsequence(old, new, |element| &element[key])
        {
            let edited = old
                .iter()
                .zip(&places)
                .enumerate()
                .filter(|(_, (old, place))| **old != new[**place]);
            for (count, (index, (element, place))) in edited.enumerate() {
                if count == 0 && !self.is_validated {
                    self.check_length(&path, old.len());
                } else if count == 0 && old.len() > 1 {
                    self.check_none_is_gone(&path, old.len());
                }
                // If another element has come to stand here, this gives the list two of one key.
                self.write(&format!("{path}/{index}/{key}"), &element[key]);
                self.of_fields(&format!("{path}/{index}"), element, &new[*place]);
            }
            return self.insert(&path, &places, new);
        }
        match (as_subsequence(old, new, |element| element), old, new) {
            (Some(places), [first, ..], _) => {
                let is_in_order = places.last() == Some(&(old.len() - 1));
                // Of words such as arguments, one may belong to the one before it.
                if !is_in_order && !first.is_object() {
                    self.check_length(&path, old.len());
                }
                self.insert(&path, &places, new);
            }
            (_, [only], [first, ..])
                if only.is_object()
                    && first.is_object()
                    && is_same_or_unkeyed(field, only, first) =>
            {
                self.check_length(&path, 1);
                self.of_fields(&format!("{path}/0"), only, first);
                self.insert(&path, &[0], new);
            }
            _ => {
                if !old.is_empty() {
                    self.check_length(&path, old.len());
                }
                self.set(path, &old.into(), to);
            }
        }
    }

    fn of_variables(&mut self, path: &str, old: &[Value], new: &[Value]) {
        let wanted: HashSet<_> = new.iter().collect();
        let mut runs = vec![0; old.len()];
        let (mut opened, mut is_open) = (0, false);
        for (run, variable) in runs.iter_mut().zip(old) {
            if variables::is_bracket(variable) {
                is_open = variables::opens(variable);
                opened += usize::from(is_open);
            } else if is_open {
                *run = opened;
            }
        }
        let unwanted = runs
            .iter()
            .zip(old)
            .filter(|(_, variable)| !wanted.contains(variable));
        let changed: HashSet<_> = unwanted.map(|(run, _)| *run).collect();
        // A run goes whole or not at all, since the brackets cannot tell whether it has been reordered.
        for takes_all_runs in [false, true] {
            let is_removed = |index: &usize| {
                let run = runs[*index];
                variables::is_bracket(&old[*index])
                    || run > 0 && (takes_all_runs || changed.contains(&run))
            };
            let kept: Vec<_> = (0..old.len())
                .filter(|index| !is_removed(index))
                .map(|index| old[index].clone())
                .collect();
            let Some(places) = as_subsequence(&kept, new, |variable| variable) else {
                continue;
            };
            // A namesake that the template gained would come later, and overrule a variable that is inserted.
            let names: HashSet<_> = old.iter().map(|variable| variable.text("/name")).collect();
            let ahead = &new[..places.last().copied().unwrap_or_default()];
            if ahead
                .iter()
                .any(|variable| !names.contains(variable.text("/name")))
            {
                self.check_length(path, old.len());
            }
            for index in (0..old.len()).rev().filter(is_removed) {
                let element = format!("{path}/{index}");
                if variables::is_bracket(&old[index]) {
                    self.plaintext.push(step(
                        "remove",
                        &format!("{element}{BRACKET_FIELD}"),
                        &Value::Null,
                    ));
                } else {
                    self.touch(element.clone(), &old[index]);
                }
                self.plaintext.push(step("remove", &element, &Value::Null));
            }
            return self.insert(path, &places, new);
        }
        if !self.is_validated {
            self.check_length(path, old.len());
            return self.set(path.to_owned(), &old.into(), &new.into());
        }
        // If the list has grown, the tripwire outlasts these removals. If it has shrunk, the last one fails.
        self.plaintext.push(step(
            "add",
            &format!("{path}/-"),
            &json!({"name": TRIPWIRE}),
        ));
        let removal = step("remove", &format!("{path}/0"), &Value::Null);
        self.plaintext
            .extend(std::iter::repeat_n(removal, old.len() + 1));
        self.plaintext.extend(
            new.iter()
                .map(|variable| step("add", &format!("{path}/-"), variable)),
        );
        self.touch(path.to_owned(), &old.into());
    }

    /// Adds the elements of `new` that are not at the `taken` places.
    fn insert(&mut self, path: &str, taken: &[usize], new: &[Value]) {
        let added = new
            .iter()
            .enumerate()
            .filter(|(place, _)| taken.binary_search(place).is_err());
        for (place, element) in added {
            let path = match taken.last() {
                Some(last) if place < *last => format!("{path}/{place}"),
                _ => format!("{path}/-"),
            };
            self.plaintext.push(step("add", &path, element));
            self.paths.push(path);
        }
    }

    fn set(&mut self, path: String, from: &Value, to: &Value) {
        if path.ends_with("/nodePort") && !from.is_null() && !to.is_null() {
            // Once the Service's type takes none, `add` would make a manifest that the member refuses for good.
            self.plaintext.push(step("replace", &path, to));
        } else {
            self.write(&path, to);
        }
        // A whole list or map also hides what the template gains there later.
        let is_whole = to.is_array() || to.is_object();
        self.touch(path, if is_whole { to } else { from });
    }

    /// Sets or removes a field, whether or not the template has it by then.
    fn write(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => self
                .plaintext
                .extend([step("add", path, &"".into()), step("remove", path, value)]),
            _ => self.plaintext.push(step("add", path, value)),
        }
    }

    /// Only a list of this length has its new last element at this index. Karmada's error quotes the key.
    fn check_length(&mut self, path: &str, length: usize) {
        let key = format!("{LENGTH_CHECK}{length}");
        self.check(
            path,
            [
                step("add", &format!("{path}/-"), &json!({&key: true})),
                step("remove", &format!("{path}/{length}/{key}"), &Value::Null),
                step("remove", &format!("{path}/{length}"), &Value::Null),
            ],
        );
    }

    fn check_none_is_gone(&mut self, path: &str, length: usize) {
        let end = format!("{path}/{length}");
        self.check(
            path,
            [
                step("add", &end, &"".into()),
                step("remove", &end, &Value::Null),
            ],
        );
    }

    fn check(&mut self, list: &str, steps: impl IntoIterator<Item = Value>) {
        match list.ends_with("ontainers") {
            true => self.checks.extend(steps),
            false => self.plaintext.extend(steps),
        }
    }

    fn touch(&mut self, path: String, replaced: &Value) {
        self.masked
            .extend((!replaced.is_null()).then(|| path.clone()));
        self.paths.push(path);
    }
}

/// One step of a plaintext overrider.
pub fn step(operator: &str, path: &str, value: &Value) -> Value {
    match value {
        Value::Null => json!({"path": path, "operator": operator}),
        _ => json!({"path": path, "operator": operator, "value": value}),
    }
}

fn is_same_or_unkeyed(list: &str, old: &Value, new: &Value) -> bool {
    merge_key(list, old).is_none_or(|key| list == "ports" || old[key] == new[key])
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
