//! Where the members' copies of one object differ, leaving out what each cluster has assigned for itself.

use karmada_gateway_proto::v1::Variant;
use model::diff::edits;
use model::key::Key;
use model::object::{LAST_APPLIED, Object};
use model::{adoption, services};
use serde_json::Value;

use crate::operations::migration::source::Source;

/// The members that have the same copy, or `None`.
type Group = (Option<Value>, Vec<String>);

pub fn variants(key: &Key, sources: &[Source]) -> Vec<Variant> {
    let is_autoscaled = sources.iter().all(|source| {
        source
            .objects
            .get(key)
            .is_some_and(|live| source.autoscaler_of(live).is_some())
    });
    let mut groups = Vec::<Group>::new();
    for source in sources
        .iter()
        .filter(|it| sources.len() > 1 && (it.objects.contains_key(key) || it.absent.contains(key)))
    {
        let copy = source
            .objects
            .get(key)
            .map(|live| content(live, is_autoscaled));
        let is_same = |(other, _): &&mut Group| match (other, &copy) {
            (Some(other), Some(copy)) => other == copy || edits(other, copy).is_empty(),
            (other, copy) => other.is_none() && copy.is_none(),
        };
        match groups.iter_mut().find(is_same) {
            Some((_, clusters)) => clusters.push(source.name().to_owned()),
            None => groups.push((copy, vec![source.name().to_owned()])),
        }
    }
    groups.sort_by_key(|(copy, clusters)| (copy.is_none(), std::cmp::Reverse(clusters.len())));
    let Some(((Some(common), common_in), others)) = groups.split_first() else {
        return Vec::new();
    };
    let variant = |(copy, clusters): &Group| Variant {
        object: Some(key.reference()),
        clusters: clusters.clone(),
        common_in: common_in.clone(),
        absent: copy.is_none(),
        fields: copy
            .iter()
            .flat_map(|copy| model::variants::fields(common, copy))
            .collect(),
    };
    others.iter().map(variant).collect()
}

fn content(live: &Value, is_autoscaled: bool) -> Value {
    let mut content = adoption::without_written_metadata(live);
    content.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    services::allocated_ports(live)
        .iter()
        .for_each(|port| content.discard(port));
    if is_autoscaled {
        content.discard("/spec/replicas");
    }
    content
}
