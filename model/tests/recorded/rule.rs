//! When a prediction is true of what Karmada did.
//!
//! The end-to-end test and the replay of its cases both include this file. It works on JSON and
//! uses nothing of the model, so that a fault there cannot hide on both sides.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The new value at each JSON Pointer; null where a field was removed.
pub type Fields = BTreeMap<String, Value>;

/// What really happened to one object in one cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Observed {
    /// As `Kind/name@cluster`.
    pub place: String,
    pub member: Option<Transition>,
    pub work: Option<Transition>,
    /// Its Work is suspended afterwards.
    pub is_suspended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub fate: Fate,
    pub fields: Fields,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Created,
    Updated,
    TakenOver,
    Released,
    Deleted,
    /// Deleted and created again, which no certain effect foretells.
    Replaced,
}

pub struct Mismatch {
    /// An effect was predicted here, so it may only be late.
    pub is_predicted: bool,
    pub text: String,
}

/// Compares the `impact` entries of one namespace with what was observed there.
pub fn mismatches(impact: &[Value], observed: &[Observed]) -> Vec<Mismatch> {
    let mut found = Vec::new();
    let nothing = Observed::default();
    for entry in impact.iter().filter(|entry| entry["certain"] == true) {
        let place = place_of(entry);
        let seen = observed.iter().find(|seen| seen.place == place);
        let seen = seen.unwrap_or(&nothing);
        if !holds(entry, seen) {
            let flags = ["managed", "paused"].map(|flag| format!("{flag}={}", entry[flag] == true));
            found.push(Mismatch {
                is_predicted: true,
                text: format!(
                    "{place}: expected {} ({}) {}; saw {}",
                    entry["fate"],
                    flags.join(" "),
                    Value::from_iter(predicted_fields(entry)),
                    describe(seen)
                ),
            });
        }
    }
    for seen in observed {
        // A write to a suspended Work is an effect too: it reaches the member on resume.
        let is_held_write = seen.is_suspended && seen.work.is_some();
        if (seen.member.is_some() || is_held_write)
            && !impact.iter().any(|entry| place_of(entry) == seen.place)
        {
            found.push(Mismatch {
                is_predicted: false,
                text: format!("{}: expected nothing; saw {}", seen.place, describe(seen)),
            });
        }
    }
    found
}

fn holds(entry: &Value, seen: &Observed) -> bool {
    let only = |fate| {
        Some(Transition {
            fate,
            fields: predicted_fields(entry),
        })
    };
    let fate = match entry["fate"].as_str().unwrap_or_default() {
        "blocked" => return seen.member.is_none(),
        "deleted" => return seen.member == only(Fate::Deleted),
        "released" => return seen.member == only(Fate::Released),
        "created" => Fate::Created,
        "updated" if entry["managed"] == true => Fate::Updated,
        "updated" => Fate::TakenOver,
        _ => return false,
    };
    if entry["paused"] == true {
        seen.member.is_none() && seen.is_suspended && seen.work == only(fate)
    } else {
        seen.member == only(fate)
    }
}

fn place_of(entry: &Value) -> String {
    let object = &entry["object"];
    let [kind, name, cluster] = [&object["kind"], &object["name"], &entry["cluster"]]
        .map(|part| part.as_str().unwrap_or_default());
    format!("{kind}/{name}@{cluster}")
}

fn predicted_fields(entry: &Value) -> Fields {
    let mut fields = Fields::new();
    for difference in entry["differences"].as_array().into_iter().flatten() {
        let path = difference["path"].as_str().unwrap_or_default();
        fields.extend(changed_fields(
            path,
            &difference["live"],
            &difference["proposed"],
        ));
    }
    fields
}

/// The leaves under `path` that differ. An absent map counts as an empty one, and a list whose
/// length changes as a leaf.
pub fn changed_fields(path: &str, before: &Value, after: &Value) -> Fields {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    match (before, after) {
        _ if before == after => Fields::new(),
        _ if is_map(before) && is_map(after) => {
            let maps = [before, after].into_iter().filter_map(Value::as_object);
            let keys: BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
            keys.into_iter()
                .flat_map(|key| {
                    let part = key.replace('~', "~0").replace('/', "~1");
                    changed_fields(&format!("{path}/{part}"), &before[key], &after[key])
                })
                .collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .flat_map(|index| changed_fields(&format!("{path}/{index}"), &old[index], &new[index]))
            .collect(),
        _ => Fields::from([(path.to_owned(), after.clone())]),
    }
}

fn describe(seen: &Observed) -> String {
    let show = |transition: &Option<Transition>| match transition {
        Some(Transition { fate, fields }) => {
            format!("{fate:?} {}", Value::from_iter(fields.clone()))
        }
        None => "unchanged".to_owned(),
    };
    let suspended = if seen.is_suspended { "suspended " } else { "" };
    format!(
        "member {}, {suspended}Work {}",
        show(&seen.member),
        show(&seen.work)
    )
}
