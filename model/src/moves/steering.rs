//! The schedule from which Karmada's scheduler is to start.
//!
//! The scheduler favours the clusters that a binding has, leaves dynamic shares alone while their sum is right, and
//! never returns to an earlier group. A placement alone therefore does not say where a workload goes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Clusters;
use crate::binding::{Binding, BindingSpec};
use crate::key::Key;
use crate::predict::webster;

/// Each cluster's replicas, which are 0 for an object that has none.
pub type Shares = BTreeMap<String, i32>;

/// The scheduler's choice for one binding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub clusters: Shares,
    /// The group of `clusterAffinities` that is in use.
    pub group: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Steering {
    Free,
    /// The replicas of `from` go to `to`; with no `to`, wherever the scheduler puts them.
    Shift {
        from: Clusters,
        to: Clusters,
    },
    Restore(Vec<(Key, Schedule)>),
}

impl Schedule {
    pub fn of(binding: &Binding) -> Self {
        let targets = binding.spec.clusters.iter();
        Self {
            clusters: targets
                .map(|target| (target.name.clone(), target.replicas))
                .collect(),
            group: binding.status.scheduler_observing_affinity_name.clone(),
        }
    }

    pub fn names(&self) -> Clusters {
        self.clusters.keys().cloned().collect()
    }
}

/// The shares as a binding lists them.
pub fn targets(shares: &Shares) -> Value {
    let target = |(name, replicas): (&String, &i32)| match replicas {
        0 => json!({"name": name}),
        _ => json!({"name": name, "replicas": replicas}),
    };
    shares.iter().map(target).collect()
}

impl Steering {
    /// For an object that began with `origin`, and whose `spec` has the new placement. `None` leaves it as it is.
    pub fn schedule(&self, key: &Key, origin: &Schedule, spec: &BindingSpec) -> Option<Schedule> {
        let mut schedule = match self {
            Self::Free => return None,
            Self::Restore(recorded) => recorded.iter().find(|(object, _)| object == key)?.1.clone(),
            Self::Shift { from, to } => Schedule {
                clusters: shifted(&origin.clusters, from, to),
                group: origin.group.clone(),
            },
        };
        let is_left_short = matches!(self, Self::Shift { to, .. } if to.is_empty());
        if !spec.is_divided() {
            schedule
                .clusters
                .values_mut()
                .for_each(|replicas| *replicas = spec.replicas);
        } else if !is_left_short {
            let weights = Vec::from_iter(
                schedule
                    .clusters
                    .values()
                    .map(|replicas| i64::from(*replicas)),
            );
            let shares = schedule
                .clusters
                .into_keys()
                .zip(webster(spec.replicas, &weights, false));
            schedule.clusters = shares.filter(|(_, replicas)| *replicas > 0).collect();
        }
        Some(schedule)
    }
}

/// The shares in proportion, whatever their sum. A cluster that is only added gets the others' mean.
pub(super) fn shifted(shares: &Shares, from: &Clusters, to: &Clusters) -> Shares {
    let mut shares = shares.clone();
    let freed = from
        .iter()
        .filter_map(|cluster| shares.remove(cluster))
        .fold(0, i32::saturating_add);
    let count = |clusters: usize| i32::try_from(clusters).unwrap_or(i32::MAX).max(1);
    let (sum, parts) = match from.is_empty() {
        true => (
            shares.values().copied().fold(0, i32::saturating_add),
            count(shares.len()),
        ),
        false => (freed, count(to.len())),
    };
    let scale = if sum % parts == 0 { 1 } else { parts };
    shares
        .values_mut()
        .for_each(|share| *share = share.saturating_mul(scale));
    for cluster in to {
        let share = shares.entry(cluster.clone()).or_default();
        if *share == 0 || !from.is_empty() {
            *share = share.saturating_add(sum.saturating_mul(scale) / parts);
        }
    }
    shares
}
