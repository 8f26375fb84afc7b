//! Reads an edit against the shared values where the template's shape differs from those.
//!
//! The template borrows some fields from one cluster and leaves some elements out, so its own difference would miss a
//! patch that states a borrowed value, and take the defaults of an element that comes back for edits.

use serde_json::Value;

use crate::lists::{is_free_map, merge_key};
use crate::object::Object;

/// Gives `old` the shared value of all that a strategic merge patch states, so that each counts as an edit.
pub fn by_patch(old: &mut Value, new: &Value, shared: &Value, patch: &Value) {
    for (name, part) in patch.as_object().into_iter().flatten() {
        let (new, shared) = (&new[name], &shared[name]);
        let is_keyed = part
            .items("")
            .iter()
            .any(|element| merge_key(name, element).is_some());
        let Value::Object(fields) = old else { return };
        match fields.get_mut(name) {
            Some(Value::Array(list)) if is_keyed => {
                for element in part
                    .items("")
                    .iter()
                    .filter(|element| element["$patch"].is_null())
                {
                    in_list(name, list, [new, shared], element);
                }
            }
            Some(field) if part.is_object() && (shared.is_object() || is_free_map(name)) => {
                by_patch(field, new, shared, part)
            }
            _ if shared.is_null() => drop(fields.remove(name)),
            Some(field) if !part.is_object() => field.clone_from(shared),
            _ => {}
        }
    }
}

fn in_list(field: &str, list: &mut Vec<Value>, [new, shared]: [&Value; 2], element: &Value) {
    let Some(key) = merge_key(field, element) else {
        return;
    };
    let find = |list: &[Value]| list.iter().rposition(|other| other[key] == element[key]);
    let Some(edited) = find(new.items("")) else {
        return;
    };
    match (find(list), find(shared.items(""))) {
        (Some(place), None) => drop(list.remove(place)),
        (Some(place), Some(own)) => by_patch(&mut list[place], &new[edited], &shared[own], element),
        // A variable has no defaults, and its place may matter to a later one.
        (None, Some(own)) if field != "env" => {
            let mut unedited = new[edited].clone();
            by_patch(&mut unedited, &new[edited], &shared[own], element);
            list.insert(edited.min(list.len()), unedited);
        }
        (None, _) => {}
    }
}

/// Gives `old` each left-out element that a manifest states, so that what the manifest drops of it goes.
pub fn by_manifest(old: &mut Value, new: &Value, shared: &Value) {
    for (name, field) in old
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != "env")
    {
        let (new, shared) = (&new[name], &shared[name]);
        let Value::Array(list) = field else {
            by_manifest(field, new, shared);
            continue;
        };
        for (place, element) in new.items("").iter().enumerate() {
            let Some(key) = merge_key(name, element) else {
                continue;
            };
            let find = |list: &[Value]| list.iter().position(|other| other[key] == element[key]);
            match (find(list), find(shared.items(""))) {
                (Some(known), Some(own)) => by_manifest(&mut list[known], element, &shared[own]),
                (None, Some(own)) => list.insert(place.min(list.len()), shared[own].clone()),
                (_, None) => {}
            }
        }
    }
}
