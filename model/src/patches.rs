//! Patches for objects that no API server holds, such as what one cluster gets of a template.

use serde_json::{Map, Value};

use crate::lists::merge_key;
use crate::object::{Object, field_names};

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
    for element in patch {
        let Some(key) = merge_key(field, element) else {
            if element["$patch"] == "replace" {
                continue;
            }
            return Err(format!(
                "an element of {field} lacks the field that names it"
            ));
        };
        if element["$patch"] == "delete" {
            list.retain(|other| other[key] != element[key]);
            continue;
        }
        // Of two variables of one name, the last counts.
        let place = list
            .iter()
            .rposition(|other| other[key] == element[key])
            .unwrap_or_else(|| {
                list.push(Value::Null);
                list.len() - 1
            });
        merge("", &mut list[place], element)?;
    }
    Ok(())
}

/// Removes the elements that a strategic merge patch deletes, and applies nothing else of it.
pub fn apply_deletions(object: &mut Value, patch: &Value) {
    for (name, part) in patch.as_object().into_iter().flatten() {
        match object.get_mut(name) {
            Some(Value::Array(list)) => {
                for element in part.items("") {
                    let Some(key) = merge_key(name, element) else {
                        continue;
                    };
                    list.retain(|other| {
                        other[key] != element[key] || element["$patch"] != "delete"
                    });
                    let named = list.iter_mut().filter(|other| other[key] == element[key]);
                    named.for_each(|other| apply_deletions(other, element));
                }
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
