//! A Cluster's taints, which are told apart by key and effect.

use karmada_gateway_proto::v1::Taint;
use serde::Deserialize;
use serde::de::Deserializer;
use serde_json::{Value, json};

use crate::labels;
use crate::object::Object;

pub const NO_EXECUTE: &str = "NoExecute";
const NO_SCHEDULE: &str = "NoSchedule";

pub fn cordon() -> Taint {
    Taint {
        key: "cluster.karmada.io/unschedulable".to_owned(),
        effect: NO_SCHEDULE.to_owned(),
        ..Taint::default()
    }
}

/// Karmada adds and removes these by itself.
pub fn is_automatic(taint: &Taint) -> bool {
    taint.effect == NO_SCHEDULE
        && matches!(
            &*taint.key,
            "cluster.karmada.io/not-ready" | "cluster.karmada.io/unreachable"
        )
}

/// Those of a Cluster, or of a ClusterTaintPolicy.
pub fn of(object: &Value) -> Vec<Taint> {
    object.items("/spec/taints").iter().map(from_json).collect()
}

pub fn deserialize<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Taint>, D::Error> {
    Ok(Vec::deserialize(list)?.iter().map(from_json).collect())
}

fn from_json(taint: &Value) -> Taint {
    Taint {
        key: taint.text("/key").to_owned(),
        value: taint.text("/value").to_owned(),
        effect: taint.text("/effect").to_owned(),
        added_at: Deserialize::deserialize(&taint["timeAdded"]).ok(),
    }
}

/// The NoExecute taints of `after` that `before` lacks. A new value ends the old one's tolerations.
pub fn newly_evicting(before: &[Taint], after: &[Taint]) -> Vec<Taint> {
    let is_known = |taint: &Taint| {
        before.iter().any(|old| {
            is_same(old, taint) && old.value == taint.value && old.added_at <= taint.added_at
        })
    };
    after
        .iter()
        .filter(|taint| taint.effect == NO_EXECUTE && !is_known(taint))
        .cloned()
        .collect()
}

pub fn to_json(taint: &Taint) -> Value {
    let mut json = json!({"key": taint.key, "effect": taint.effect});
    if !taint.value.is_empty() {
        json["value"] = json!(taint.value);
    }
    if let Some(time) = taint.added_at {
        json["timeAdded"] = json!(time);
    }
    json
}

pub fn is_same(a: &Taint, b: &Taint) -> bool {
    (&a.key, &a.effect) == (&b.key, &b.effect)
}

pub fn has(taints: &[Taint], taint: &Taint) -> bool {
    taints.iter().any(|known| is_same(known, taint))
}

pub fn name(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

/// Why a Cluster could not have these taints.
pub fn check(taints: &[Taint]) -> Result<(), String> {
    for (index, taint) in taints.iter().enumerate() {
        labels::check_key(&taint.key)
            .and(labels::check_value(&taint.value))
            .map_err(|why| format!("a taint's {why}"))?;
        if ![NO_SCHEDULE, NO_EXECUTE].contains(&taint.effect.as_str()) {
            return Err(format!(
                "the effect of the taint {} must be {NO_SCHEDULE} or {NO_EXECUTE}, not {:?}",
                taint.key, taint.effect
            ));
        } else if has(&taints[..index], taint) {
            return Err(format!("the taint {} is given twice", name(taint)));
        }
    }
    Ok(())
}

/// The merge patch that gives a Cluster these taints, and takes those off that `is_removed` picks. It has the whole list.
pub fn patch(cluster: &Value, add: &[Taint], is_removed: impl Fn(&Taint) -> bool) -> Value {
    let mut list = of(cluster);
    list.retain(|taint| !is_removed(taint));
    for taint in add {
        let fresh = Taint {
            added_at: None,
            ..taint.clone()
        };
        match list.iter_mut().find(|known| is_same(known, taint)) {
            Some(known) if known.value == taint.value => {}
            Some(known) => *known = fresh,
            None => list.push(fresh),
        }
    }
    json!({"spec": {"taints": Vec::from_iter(list.iter().map(to_json))}})
}
