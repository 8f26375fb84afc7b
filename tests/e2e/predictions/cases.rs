//! Edits and what followed them, in the form that the model's `recorded` test replays.

use std::collections::BTreeMap;
use std::path::Path;

use super::rule::Observed;
use super::state::{State, text};
use crate::support::*;

const MOST_CASES: usize = 60;
const MOST_BYTES: usize = 1_450_000;
const KINDS: [&str; 3] = ["ConfigMap", "Deployment", "Namespace"];

pub struct Case {
    /// The sort of edit, and the sorts of effect that it had.
    variety: (String, String),
    line: String,
}

/// What an edit's namespace depends on and does not hold.
#[derive(Clone)]
pub struct Surroundings {
    pub clusters: Vec<Value>,
    /// The Namespace, by the name of each cluster that has it.
    pub namespaces: BTreeMap<String, Value>,
}

impl Case {
    pub fn new(
        sort: &str,
        around: &Surroundings,
        before: &State,
        answer: &Value,
        observed: &[Observed],
    ) -> Self {
        let mut objects: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        for (cluster, namespace) in &around.namespaces {
            objects.entry(cluster).or_default().push(trimmed(namespace));
        }
        let on_plane = around
            .clusters
            .iter()
            .chain(&before.plane)
            .chain(before.works.values());
        objects
            .entry("karmada")
            .or_default()
            .extend(on_plane.map(trimmed));
        for (place, live) in &before.live {
            let (_, cluster) = place.split_once('@').unwrap();
            objects.entry(cluster).or_default().push(trimmed(live));
        }
        let changes: Vec<_> = answer["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| json!({"target": result["target"], "after": result.get("object").filter(|after| after.is_object()).map(trimmed)}))
            .collect();
        let mut effects: Vec<_> = observed
            .iter()
            .map(|seen| {
                let fate = seen.member.as_ref().map(|transition| transition.fate);
                format!("{fate:?} {}", seen.is_suspended)
            })
            .collect();
        effects.sort();
        effects.dedup();
        Self {
            variety: (sort.to_owned(), effects.join(" ")),
            line:
                json!({"edit": sort, "before": objects, "changes": changes, "observed": observed})
                    .to_string(),
        }
    }
}

pub fn write(path: &Path, cases: &[Case]) -> Result<()> {
    let lines: String = cases.iter().flat_map(|case| [&case.line, "\n"]).collect();
    Ok(std::fs::write(path, lines)?)
}

/// Takes each time the case whose edit and effects are rarest among those taken, and of these the smallest.
pub fn varied(mut cases: Vec<Case>) -> Vec<Case> {
    let mut taken: Vec<Case> = Vec::new();
    let mut room = MOST_BYTES;
    while taken.len() < MOST_CASES {
        cases.retain(|case| case.line.len() < room);
        let rank = |case: &Case| {
            let (sort, effects) = &case.variety;
            let alike = taken.iter().map(|other| {
                usize::from(other.variety.0 == *sort)
                    + usize::from(other.variety.1 == *effects)
                    + 2 * usize::from(other.variety == case.variety)
            });
            (alike.sum::<usize>(), case.line.len())
        };
        let Some(best) = (0..cases.len()).min_by_key(|index| rank(&cases[*index])) else {
            break;
        };
        room -= cases[best].line.len() + 1;
        taken.push(cases.swap_remove(best));
    }
    taken
}

/// Without what no prediction reads.
fn trimmed(object: &Value) -> Value {
    let mut trimmed = object.clone();
    drop_keys(
        &mut trimmed,
        &[
            "managedFields",
            "creationTimestamp",
            "lastTransitionTime",
            "finalizers",
            "manifestStatuses",
        ],
    );
    match text(object, "/kind") {
        "Cluster" => {
            drop_keys(
                &mut trimmed["spec"],
                &["apiEndpoint", "secretRef", "impersonatorSecretRef"],
            );
            let status = &mut trimmed["status"];
            let mut versions = std::mem::take(status["apiEnablements"].as_array_mut().unwrap());
            versions.retain_mut(|version| {
                let resources = version["resources"].as_array_mut().unwrap();
                resources.retain(|resource| KINDS.contains(&text(resource, "/kind")));
                !resources.is_empty()
            });
            *status = json!({"conditions": status["conditions"], "apiEnablements": versions});
        }
        "Deployment" | "Namespace" => drop_keys(&mut trimmed, &["status"]),
        "ResourceBinding" => {
            if let Some(members) = trimmed.pointer_mut("/status/aggregatedStatus") {
                drop_keys(members, &["status"]);
            }
        }
        _ => {}
    }
    trimmed
}

fn drop_keys(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
            fields.values_mut().for_each(|field| drop_keys(field, keys));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_keys(item, keys)),
        _ => {}
    }
}
