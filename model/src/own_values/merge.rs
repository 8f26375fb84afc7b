//! Carries an edit over to a copy that has values of its own: a three-way merge that knows Kubernetes' lists.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::words;
use crate::image::Image;
use crate::lists::{align, is_free_map, is_void, key};
use crate::object::{LAST_APPLIED, Object, field_names, pointer_part};
use crate::variables::{is_in_any_order, referred_to};
use crate::workload::RESTARTED_AT;

/// Whose value stays where both have changed one. A deletion by the edit always holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Winner {
    Edit,
    Copy,
}

pub struct Merge {
    winner: Winner,
    /// The edited paths at which the copy has kept its value.
    pub masked: Vec<String>,
    /// The edited paths that now have what was the copy's own value.
    pub echoed: Vec<String>,
}

impl Merge {
    pub fn new(winner: Winner) -> Self {
        Self {
            winner,
            masked: Vec::new(),
            echoed: Vec::new(),
        }
    }

    /// `copy`, with what has changed from `old` to `edited`.
    pub fn run(&mut self, old: &Value, edited: &Value, copy: &Value) -> Value {
        self.value("", "", [old, edited, copy])
    }

    fn value(&mut self, path: &str, field: &str, all @ [old, edited, copy]: [&Value; 3]) -> Value {
        let are = |test: fn(&Value) -> bool| all.iter().all(|value| value.is_null() || test(value));
        // A type's fields mean nothing once one side has dropped it, unlike the entries of a free map.
        let is_dropped = !old.is_null() && (edited.is_null() || copy.is_null());
        if old == edited {
            copy.clone()
        } else if old == copy || field == RESTARTED_AT {
            edited.clone()
        } else if edited == copy {
            self.echoed
                .extend((field != LAST_APPLIED).then(|| path.to_owned()));
            copy.clone()
        } else if are(|side| side.is_array() && !side.items("").iter().any(Value::is_object)) {
            let merged = words::merge(all.map(|list| list.items("")), self.winner);
            self.masked
                .extend(merged.is_masked.then(|| path.to_owned()));
            self.echoed
                .extend(merged.is_echoed.then(|| path.to_owned()));
            match merged.words.is_empty() && is_dropped {
                true => Value::Null,
                false => merged.words.into(),
            }
        } else if are(Value::is_array) {
            let merged = self.list(path, field, all.map(|list| list.items("")));
            if merged.is_empty() && is_dropped {
                Value::Null
            } else {
                merged.into()
            }
        } else if are(Value::is_object) && field != "env" && (is_free_map(field) || !is_dropped) {
            let mut merged = Map::new();
            for name in field_names(all) {
                let value = self.value(
                    &format!("{path}/{}", pointer_part(name)),
                    name,
                    all.map(|side| &side[name]),
                );
                merged.extend((!is_void(name, &value)).then(|| (name.to_owned(), value)));
            }
            if has_one_source(field)
                && merged.values().filter(|value| value.is_object()).count() > 1
            {
                let winner = if self.winner == Winner::Edit {
                    edited
                } else {
                    copy
                };
                self.masked
                    .extend((self.winner == Winner::Copy).then(|| path.to_owned()));
                merged.retain(|name, value| !value.is_object() || winner[name].is_object());
            }
            merged.into()
        } else if field == "image"
            && all.iter().all(|image| image.is_string())
            && !has_foreign_version(all)
        {
            let [old, edited, copy] = all.map(|image| image_parts(image.text("")));
            let parts =
                (0..3).map(|part| self.value(path, "", [&old[part], &edited[part], &copy[part]]));
            parts
                .map(|part| part.text("").to_owned())
                .collect::<String>()
                .into()
        } else if edited.is_null() || self.winner == Winner::Edit {
            edited.clone()
        } else {
            self.masked
                .extend((field != LAST_APPLIED).then(|| path.to_owned()));
            copy.clone()
        }
    }

    fn list(&mut self, path: &str, field: &str, [old, edited, copy]: [&[Value]; 3]) -> Vec<Value> {
        // Each element gets a number: its place in `old`, or a further one if a side has added it.
        let numbered = |origins: Vec<Option<usize>>, first: usize| {
            let each = origins.into_iter().enumerate();
            each.map(|(place, origin)| origin.unwrap_or(first + place))
                .collect::<Vec<_>>()
        };
        let in_edited = numbered(align(field, old, edited), old.len());
        let mut in_copy = numbered(align(field, old, copy), old.len() + edited.len());
        let identity = |element: &Value| {
            key(field, element)
                .unwrap_or_else(|| element.clone())
                .to_string()
        };
        let added = in_edited
            .iter()
            .zip(edited)
            .filter(|(number, _)| **number >= old.len());
        let mut added: BTreeMap<_, _> = added
            .map(|(number, element)| (identity(element), *number))
            .collect();
        for (number, element) in in_copy
            .iter_mut()
            .zip(copy)
            .filter(|(number, _)| **number >= old.len())
        {
            *number = added.remove(&identity(element)).unwrap_or(*number);
        }

        let places = |numbers: &[usize]| {
            numbers
                .iter()
                .copied()
                .zip(0..)
                .collect::<BTreeMap<_, usize>>()
        };
        let (edited_places, copy_places) = (places(&in_edited), places(&in_copy));
        let is_sorted = |numbers: &[usize]| {
            numbers
                .iter()
                .filter(|number| **number < old.len())
                .is_sorted()
        };
        let referred = if field == "env" {
            referred_to(edited)
        } else {
            HashSet::new()
        };
        // An element that the copy has already stays where it is, or its pods would restart for nothing.
        let has_own_place = |number: &usize| {
            *number >= old.len()
                && copy_places.contains_key(number)
                && !referred.contains(&edited_places[number])
        };
        let moved: Vec<_> = in_edited
            .iter()
            .copied()
            .filter(|number| !has_own_place(number))
            .collect();
        let is_unchanged_in_order = moved.iter().copied().eq(0..old.len());
        // Where the order means nothing, an edit that restarts the pods anyway ends the copy's own.
        let is_set = matches!(field, "containers" | "volumes" | "volumeMounts" | "ports")
            || field == "env" && is_in_any_order(copy);
        let order = match is_unchanged_in_order || !is_sorted(&in_copy) && !is_set {
            true => interleave(&in_copy, &moved),
            false => interleave(&moved, &in_copy),
        };

        let mut merged = Vec::new();
        for number in order {
            let place = edited_places.get(&number);
            let path = place.map_or(format!("{path}/-"), |place| format!("{path}/{place}"));
            let sides = [
                old.get(number),
                place.map(|place| &edited[*place]),
                copy_places.get(&number).map(|place| &copy[*place]),
            ];
            let element = self.value(&path, field, sides.map(|side| side.unwrap_or(&Value::Null)));
            merged.extend((!element.is_null()).then_some(element));
        }
        let is_gone_from_both =
            |number| !edited_places.contains_key(&number) && !copy_places.contains_key(&number);
        self.echoed.extend(
            (0..old.len())
                .any(is_gone_from_both)
                .then(|| format!("{path}/-")),
        );
        merged
    }
}

/// All of `first` in its order, and each further number of `second` before the next one that both have.
fn interleave(first: &[usize], second: &[usize]) -> Vec<usize> {
    let mut ahead: BTreeMap<_, Vec<_>> = first.iter().map(|number| (*number, Vec::new())).collect();
    let mut waiting = Vec::new();
    for number in second {
        match ahead.get_mut(number) {
            Some(before_it) => before_it.append(&mut waiting),
            None => waiting.push(*number),
        }
    }
    let each = first
        .iter()
        .flat_map(|number| ahead[number].iter().chain([number]));
    each.copied().chain(waiting.iter().copied()).collect()
}

/// Whether the mappings in such a value are alternatives, of which an API server takes only one.
fn has_one_source(field: &str) -> bool {
    field.ends_with("Probe") || matches!(field, "volumes" | "postStart" | "preStop")
}

/// Whether the edit names another repository, which need not have the copy's own version.
fn has_foreign_version(images: [&Value; 3]) -> bool {
    let [old, edited, copy] = images.map(|image| image_parts(image.text("")));
    old[1] != edited[1] && old[1] == copy[1] && old[2] != copy[2] && edited[2] != copy[2]
}

/// The registry with its slash, the repository, and the tag and digest with their marks.
fn image_parts(name: &str) -> [Value; 3] {
    let Image {
        registry,
        repository,
        ..
    } = Image::parse(name);
    let (registry, rest) = name.split_at(registry.len() + usize::from(!registry.is_empty()));
    let (repository, version) = rest.split_at(repository.len());
    [registry, repository, version].map(Value::from)
}
