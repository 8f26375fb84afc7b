//! Which program last wrote a field, by an object's `metadata.managedFields`.

use serde_json::Value;

use crate::object::Object;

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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
