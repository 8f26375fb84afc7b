//! How the clusters' copies of one object differ from a common one, as answers show it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use karmada_gateway_proto::v1::{ObjectRef, Variant, VariantField};
use serde_json::Value;

use crate::diff::edits;

/// Secret values are hidden.
pub fn fields(common: &Value, copy: &Value) -> Vec<VariantField> {
    let fields = edits(common, copy).into_iter().map(|edit| VariantField {
        path: edit.path,
        common: edit.live,
        value: edit.proposed,
    });
    fields.collect()
}

/// One variant for each different copy, with the clusters that get it. It holds one copy at a time.
pub fn of(
    object: &ObjectRef,
    common: &Value,
    copies: impl Iterator<Item = (String, Value)>,
) -> Vec<Variant> {
    // Copies are told apart by their content, since the fields of two Secrets read alike.
    let (hasher, mut places) = (RandomState::new(), HashMap::new());
    let mut variants = Vec::new();
    for (cluster, copy) in copies {
        let place = *places.entry(hasher.hash_one(&copy)).or_insert_with(|| {
            variants.push(Variant {
                object: Some(object.clone()),
                fields: fields(common, &copy),
                ..Variant::default()
            });
            variants.len() - 1
        });
        variants[place].clusters.push(cluster);
    }
    variants.retain(|variant| !variant.fields.is_empty());
    variants
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_grouped_by_values_that_stay_hidden() {
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": value}});
        let copies = [("a", "b25l"), ("b", "dHdv"), ("c", "c2l4"), ("d", "dHdv")];
        let copies = copies.map(|(cluster, value)| (cluster.to_owned(), secret(value)));
        let variants = of(&ObjectRef::default(), &secret("b25l"), copies.into_iter());
        let clusters: Vec<_> = variants
            .iter()
            .map(|variant| variant.clusters.join(","))
            .collect();
        assert_eq!(clusters, ["b,d", "c"]);
        assert_eq!(variants[0].fields[0].path, "/data/key");
        assert!(!format!("{variants:?}").contains("dHdv"));
    }
}
