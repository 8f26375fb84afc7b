//! Patches for objects that no API server holds, such as what one cluster gets of a template.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::lists::{is_free_map, merge_key};
use crate::object::{Object, field_names, pointer_part};

/// The JSON merge patch that turns one object into the other.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let changed = field_names([from, to])
        .into_iter()
        .filter(|name| from[name] != to[name]);
    changed
        .map(|name| (name, merge_patch(&from[name], &to[name])))
        .collect()
}

/// Applies a strategic merge patch. It is an error to use a directive that only `kubectl apply` writes.
pub fn apply_strategic(object: &mut Value, patch: &Value) -> Result<(), String> {
    merge("", object, patch)
}

fn merge(field: &str, value: &mut Value, patch: &Value) -> Result<(), String> {
    match patch {
        Value::Object(fields) => merge_fields(value, fields),
        Value::Array(elements) if elements.iter().any(|element| is_merged(field, element)) => {
            let mut list = value.items("").to_vec();
            merge_elements(field, &mut list, elements)?;
            *value = list.into();
            Ok(())
        }
        _ => {
            value.clone_from(patch);
            Ok(())
        }
    }
}

fn is_merged(list: &str, element: &Value) -> bool {
    merge_key(list, element).is_some() || element.get("$patch").is_some()
}

fn merge_fields(value: &mut Value, patch: &Map<String, Value>) -> Result<(), String> {
    let mut fields = match value.take() {
        Value::Object(fields)
            if patch
                .get("$patch")
                .is_none_or(|directive| directive == "merge") =>
        {
            fields
        }
        _ => Map::new(),
    };
    for (name, part) in patch {
        match name.as_str() {
            "$patch" => {}
            "$retainKeys" => {
                fields.retain(|kept, _| part.items("").iter().any(|listed| listed == kept))
            }
            _ if name.starts_with('$') => {
                return Err(format!("{name} is not supported here; use a JSON patch"));
            }
            _ if part.is_null() || part["$patch"] == "delete" => drop(fields.remove(name)),
            _ => merge(name, fields.entry(name).or_insert(Value::Null), part)?,
        }
    }
    *value = fields.into();
    Ok(())
}

/// A new element goes last, where no other has to move for it.
fn merge_elements(field: &str, list: &mut Vec<Value>, patch: &[Value]) -> Result<(), String> {
    if patch
        .iter()
        .any(|element| element["$patch"] == "replace" && merge_key(field, element).is_none())
    {
        list.clear();
    }
    let name = |element: &Value| merge_key(field, element).map(|key| element[key].clone());
    let mut places = HashMap::<_, Vec<_>>::new();
    list.iter()
        .enumerate()
        .for_each(|(place, element)| places.entry(name(element)).or_default().push(place));
    for element in patch {
        if name(element).is_none() && element["$patch"] == "replace" {
            continue;
        } else if name(element).is_none() {
            return Err(format!(
                "an element of {field} lacks the field that names it"
            ));
        }
        let places = places.entry(name(element)).or_default();
        if element["$patch"] == "delete" {
            places.drain(..).for_each(|place| list[place] = Value::Null);
            continue;
        } else if places.is_empty() {
            places.push(list.len());
            list.push(Value::Null);
        }
        // Of two variables of one name, the last counts.
        merge("", &mut list[places[places.len() - 1]], element)?;
    }
    list.retain(|element| !element.is_null());
    Ok(())
}

/// Removes the elements, lists and maps that a strategic merge patch deletes, and applies nothing else of it.
pub fn apply_deletions(object: &mut Value, patch: &Value) {
    for (name, part) in patch.as_object().into_iter().flatten() {
        match object.get_mut(name) {
            // An API server fills in no default for these.
            Some(field) if part.is_null() && (field.is_array() || is_free_map(name)) => {
                object.discard(&format!("/{}", pointer_part(name)))
            }
            Some(Value::Object(entries)) if is_free_map(name) => {
                entries.retain(|key, _| part.get(key) != Some(&Value::Null))
            }
            Some(Value::Array(list)) => {
                let identity =
                    |element: &Value| merge_key(name, element).map(|key| element[key].clone());
                let parts: HashMap<_, _> = part
                    .items("")
                    .iter()
                    .filter_map(|part| Some((identity(part)?, part)))
                    .collect();
                list.retain_mut(|element| {
                    let part = identity(element).and_then(|identity| parts.get(&identity));
                    part.iter().for_each(|part| apply_deletions(element, part));
                    part.is_none_or(|part| part["$patch"] != "delete")
                });
            }
            Some(field) => apply_deletions(field, part),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_strategic_patch_merges_lists_by_their_keys() {
        let mut pod = json!({"tty": true, "containers": [
            {"name": "a", "args": ["x"], "env": [{"name": "A", "value": "1"}, {"name": "B"}]}, {"name": "b"}]});
        let patch = json!({"tty": null, "containers": [
            {"name": "a", "args": ["y"], "env": [{"name": "C"}, {"name": "A", "value": "2"}, {"name": "B", "$patch": "delete"}]}]});
        let mut only_deleted = pod.clone();
        apply_strategic(&mut pod, &patch).unwrap();
        assert_eq!(
            pod,
            json!({"containers": [
            {"name": "a", "args": ["y"], "env": [{"name": "A", "value": "2"}, {"name": "C"}]}, {"name": "b"}]})
        );
        apply_deletions(&mut only_deleted, &patch);
        assert_eq!(
            only_deleted["containers"][0],
            json!({"name": "a", "args": ["x"], "env": [{"name": "A", "value": "1"}]})
        );
        let nameless = json!({"containers": [{"name": "a"}, {"image": "x"}]});
        assert!(
            apply_strategic(&mut pod, &nameless)
                .unwrap_err()
                .contains("lacks the field")
        );
    }
}
