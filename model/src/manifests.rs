//! Kubernetes objects from manifests, as `kubectl -f` reads them.

use serde_json::Value;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::object::Object;
use crate::yaml::{self, Document, Place};

pub struct Manifest {
    pub place: Place,
    /// It has an `apiVersion`, a `kind`, and `metadata` with a name or a prefix for one.
    pub object: Value,
}

/// Every object, with lists unpacked; or the first fault.
pub fn read(text: &str, budget: Budget) -> Result<Vec<Manifest>> {
    let manifests = read_any(text, budget)?;
    if manifests.is_empty() {
        return Err(Error::invalid("the manifests hold no object"));
    }
    Ok(manifests)
}

/// Like `read`, for a text that may hold none.
pub fn read_any(text: &str, budget: Budget) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for Document { place, value } in yaml::documents(text, budget)? {
        unpack(value, place, &mut manifests).map_err(|cause| place.fault_in(text, cause))?;
    }
    Ok(manifests)
}

/// The items of a list have the place of the list.
fn unpack(mut value: Value, place: Place, manifests: &mut Vec<Manifest>) -> Result<(), String> {
    let item_kind = value.kind().strip_suffix("List").map(str::to_owned);
    let Some(item_kind) = item_kind.filter(|kind| kind.is_empty() || value.get("items").is_some())
    else {
        check(&value)?;
        manifests.push(Manifest {
            place,
            object: value,
        });
        return Ok(());
    };
    let items = match value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err("items must be a list".to_owned()),
    };
    for (mut item, number) in items.into_iter().zip(1..) {
        // An API server's own lists leave the items' type out.
        if item.is_object() && item.kind().is_empty() && !item_kind.is_empty() {
            item["apiVersion"] = value["apiVersion"].clone();
            item["kind"] = item_kind.as_str().into();
        }
        unpack(item, place, manifests).map_err(|cause| format!("in item {number}, {cause}"))?;
    }
    Ok(())
}

fn check(object: &Value) -> Result<(), String> {
    if !object.is_object() {
        return Err("this is not a Kubernetes object, which is a mapping; \
            with curl, send files by --data-binary"
            .to_owned());
    }
    let name = if object.text("/metadata/generateName").is_empty() {
        "metadata.name"
    } else {
        "metadata.generateName"
    };
    for (field, is_required) in [
        ("apiVersion", true),
        ("kind", true),
        (name, true),
        ("metadata.name", false),
        ("metadata.namespace", false),
        ("metadata.resourceVersion", false),
    ] {
        match field.split('.').fold(object, |value, key| &value[key]) {
            Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
                return Err(format!("{field} must be a string; quote it"));
            }
            value if is_required && value.text("").is_empty() => {
                return Err(format!("{field} is missing"));
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_unpacked_at_the_place_of_the_list() {
        let text = "kind: List\nitems:\n- {apiVersion: v1, kind: A, metadata: {name: a}}\n\n\
            - apiVersion: v1\n  kind: BList\n  \
            items: [{metadata: {generateName: b}}]\n---\n{apiVersion: v1, kind: AllowList, metadata: {name: c}}";
        let found: Vec<_> = read(text, Budget::REQUEST)
            .unwrap()
            .iter()
            .map(|manifest| format!("{} {}", manifest.object.kind(), manifest.place))
            .collect();
        assert_eq!(
            found,
            [
                "A document 1, line 1",
                "B document 1, line 1",
                "AllowList document 2, line 9"
            ]
        );
    }

    #[test]
    fn what_is_no_object_is_refused() {
        for (text, detail) in [
            ("# nothing\n---\n", "the manifests hold no object"),
            (
                "kind: A\nmetadata: {name: a}",
                "document 1, line 1: apiVersion is missing",
            ),
            (
                "\napiVersion: v1\nkind: A\nmetadata: []",
                "document 1, line 2: metadata.name is missing",
            ),
            (
                "apiVersion: v1\nkind: A\nmetadata: {name: a, namespace: no}",
                "document 1, line 1: metadata.namespace must be a string",
            ),
            (
                "{apiVersion: v1, kind: A, metadata: {name: a, generateName: '', resourceVersion: 1}}",
                "document 1, line 1: metadata.resourceVersion must be a string",
            ),
            (
                "kind: List\nitems:\n- 7",
                "document 1, line 1: in item 1, this is not a Kubernetes object",
            ),
        ] {
            let error = read(text, Budget::REQUEST).err().unwrap();
            assert!(error.detail.starts_with(detail), "{error}");
        }
    }
}
