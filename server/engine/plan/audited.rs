//! A plan's changes as the audit log has them: names and paths, and no value.

use std::collections::BTreeMap;

use karmada_gateway_proto::v1::{AuditedObject, WriteOutcome};
use model::diff::edits;
use model::key::Key;
use model::kinds::CLUSTERS;
use model::predict::Change;
use model::snapshot::{Seen, Snapshot};
use serde_json::Value;

use crate::base::audit_notes::MAX_OBJECTS;

const MAX_PATHS: usize = 50;
const MAX_PATH_BYTES: usize = 500;

/// Templates come first, since a record keeps only so many.
pub fn audited(snapshot: &Snapshot, changes: &[Change]) -> Vec<AuditedObject> {
    let is_karmadas = |key: &Key| key.kind.group().ends_with(".karmada.io");
    let last: BTreeMap<_, _> = changes
        .iter()
        .map(|change| ((is_karmadas(&change.key), &change.key), &change.after))
        .collect();
    let show = |((_, key), after): ((bool, &Key), &Option<Value>)| {
        let (change, edits) = match (stored(snapshot, key), after) {
            (_, None) => (WriteOutcome::Deleted, Vec::new()),
            (Seen::Absent, Some(_)) => (WriteOutcome::Created, Vec::new()),
            (Seen::Unknown, Some(_)) => (WriteOutcome::Configured, Vec::new()),
            (Seen::Present(before), Some(after)) => match edits(before, after) {
                edits if edits.is_empty() && before["metadata"] == after["metadata"] => {
                    (WriteOutcome::Unchanged, edits)
                }
                edits => (WriteOutcome::Configured, edits),
            },
        };
        let paths = edits.iter().take(MAX_PATHS).map(|edit| &edit.path);
        AuditedObject {
            name: key.to_string(),
            change: change.into(),
            paths: paths
                .map(|path| path[..path.floor_char_boundary(MAX_PATH_BYTES)].to_owned())
                .collect(),
        }
    };
    last.into_iter().take(MAX_OBJECTS).map(show).collect()
}

fn stored<'a>(snapshot: &'a Snapshot, key: &Key) -> Seen<&'a Value> {
    let (group, kind) = key.group_kind();
    let found = match (group, kind) {
        _ if key.is(&CLUSTERS) => snapshot.clusters.get(&key.name).map(|it| &**it),
        ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
            snapshot.policies.get(key).map(|it| &**it)
        }
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => {
            snapshot.overrides.get(key).map(|it| &**it)
        }
        ("work.karmada.io", _) => {
            let binding = snapshot
                .bound()
                .map(|(.., binding)| binding)
                .find(|binding| binding.key() == *key);
            return binding.map_or(Seen::Unknown, |binding| Seen::Present(binding));
        }
        _ => match snapshot.chains.get(key).map(|chain| &chain.template) {
            Some(Seen::Present(template)) => Some(template),
            Some(Seen::Absent) => None,
            _ => return Seen::Unknown,
        },
    };
    found.into()
}
