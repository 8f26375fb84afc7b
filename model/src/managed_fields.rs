//! Which program last wrote a field, by an object's `metadata.managedFields`.

use serde_json::{Value, json};

use crate::object::{Object, pointer_part};

/// The entries that own the field at a JSON Pointer, or a part of it.
pub fn owners<'a>(object: &'a Value, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
    let entries = object.items("/metadata/managedFields").iter();
    entries.filter(move |entry| owns(&entry["fieldsV1"], object, pointer))
}

fn owns(fields: &Value, value: &Value, pointer: &str) -> bool {
    let Some(rest) = pointer.strip_prefix('/') else {
        return true;
    };
    let (part, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let part = part.replace("~1", "/").replace("~0", "~");
    let (inner, value) = match value {
        Value::Array(elements) => {
            let element = part
                .parse()
                .ok()
                .and_then(|index: usize| elements.get(index))
                .unwrap_or(&Value::Null);
            let mut entries = fields.as_object().into_iter().flatten();
            (
                entries
                    .find(|(key, _)| identifies(key, element))
                    .map(|(_, inner)| inner),
                element,
            )
        }
        _ => (fields.get(format!("f:{part}")), &value[&part]),
    };
    // An entry with nothing below it owns its value whole.
    inner.is_some_and(|inner| {
        inner.as_object().is_some_and(|fields| fields.is_empty()) || owns(inner, value, rest)
    })
}

/// A list's elements are named by their key fields, as in `k:{"name":"main"}`.
fn identifies(key: &str, element: &Value) -> bool {
    let fields = key
        .strip_prefix("k:")
        .and_then(|json| serde_json::from_str::<serde_json::Map<_, _>>(json).ok());
    fields.is_some_and(|fields| fields.iter().all(|(name, value)| element[name] == *value))
}

/// Like `identifies`, for an element of a manifest, which may leave a port's protocol to its default.
pub fn is_stated_as(key: &str, element: &Value) -> bool {
    let mut defaulted = json!({"protocol": "TCP"});
    json_patch::merge(&mut defaulted, element);
    identifies(key, &defaulted)
}

/// The entries that are about the object's content, and not its status.
pub fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = object.items("/metadata/managedFields").iter();
    entries.filter(|entry| entry["subresource"] != "status")
}

/// The key under which a list's `fieldsV1` has this element.
pub fn name_of<'a>(fields: &'a Value, element: &Value) -> Option<&'a str> {
    let mut names = fields.as_object()?.keys().map(String::as_str);
    names.find(|name| identifies(name, element))
}

/// The parts of `value` that a `fieldsV1` has, each with its key and its set there.
fn parts<'a>(fields: &'a Value, value: &'a Value) -> Vec<(&'a str, &'a Value, &'a Value)> {
    match value {
        Value::Array(elements) => {
            let named = elements
                .iter()
                .filter_map(|element| Some((name_of(fields, element)?, element)));
            named
                .map(|(name, element)| (name, &fields[name], element))
                .collect()
        }
        _ => {
            let each = fields.as_object().into_iter().flatten();
            each.filter_map(|(name, inner)| {
                Some((name.as_str(), inner, value.get(name.strip_prefix("f:")?)?))
            })
            .collect()
        }
    }
}

fn is_leaf(fields: &Value) -> bool {
    fields
        .as_object()
        .is_none_or(|fields| fields.keys().all(|name| name == "."))
}

/// A `fieldsV1` without the fields that `value` lacks.
pub fn restrict(fields: &Value, value: &Value) -> Value {
    let mut kept = json!({});
    for (name, inner, part) in parts(fields, value) {
        let mut within = restrict(inner, part);
        if name.starts_with("k:") {
            within["."] = json!({});
        }
        if is_leaf(inner) || within != json!({}) {
            kept[name] = within;
        }
    }
    kept
}

/// `value` with nothing but the fields of a `fieldsV1`.
pub fn project(fields: &Value, value: &Value) -> Value {
    let each = parts(fields, value)
        .into_iter()
        .map(|(name, inner, part)| match is_leaf(inner) {
            true => (name, part.clone()),
            false => (name, project(inner, part)),
        });
    match value {
        Value::Array(_) => each.map(|(_, element)| element).collect(),
        _ => each
            .map(|(name, part)| (name.trim_start_matches("f:"), part))
            .collect(),
    }
}

/// The path to each field of a `fieldsV1`, with `*` for an element of a list.
pub fn leaves(fields: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (name, inner) in fields
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, _)| *name != ".")
    {
        let part = name.strip_prefix("f:").map_or("*".to_owned(), pointer_part);
        let rests = if is_leaf(inner) {
            vec![String::new()]
        } else {
            leaves(inner)
        };
        paths.extend(rests.into_iter().map(|rest| format!("/{part}{rest}")));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_element_is_found_by_its_key_and_an_atomic_list_is_owned_whole() {
        let object = json!({"spec": {"containers": [{"name": "a"}, {"name": "b", "args": ["x"]}]}, "metadata": {"managedFields": [
            {"manager": "helm", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"a\"}": {"f:image": {}}}}}},
            {"manager": "edit", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"b\"}": {"f:image": {}, "f:args": {}}}}}}]}});
        let managers =
            |pointer| Vec::from_iter(owners(&object, pointer).map(|entry| entry.text("/manager")));
        assert_eq!(managers("/spec/containers/0/image"), ["helm"]);
        assert_eq!(managers("/spec/containers/1/args/0"), ["edit"]);
        assert_eq!(managers("/spec/containers"), ["helm", "edit"]);
        assert_eq!(managers("/spec/replicas"), [""; 0]);
    }
}
