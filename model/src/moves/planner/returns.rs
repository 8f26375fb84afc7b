//! Routes objects back to where a job, or Karmada's own failover, has taken them from.

use std::collections::BTreeMap;

use serde_json::Value;

use super::obstacles::{self, Obstacle};
use super::{Planner, Route};
use crate::binding::Binding;
use crate::cluster::Cluster;
use crate::key::Key;
use crate::moves::steering::{Schedule, Steering};
use crate::moves::typed;
use crate::object::Object;
use crate::snapshot::Snapshot;

/// Where an object was, and the placement that it was left with.
#[derive(Clone)]
pub struct Record {
    pub placement: Value,
    pub schedule: Schedule,
    pub left_with: Value,
}

impl Planner<'_> {
    pub(super) fn restore(
        &self,
        records: &BTreeMap<Key, Record>,
        head: &Key,
        companions: &[Key],
    ) -> Result<Route, Obstacle> {
        let placement = self
            .snapshot
            .binding(head)
            .and_then(|binding| binding.spec.placement.as_ref());
        let is_as_left = |record: &&Record| placement == Some(&typed(&record.left_with));
        let record = records
            .get(head)
            .filter(is_as_left)
            .ok_or_else(obstacles::changed)?;
        let recorded = companions
            .iter()
            .chain([head])
            .filter_map(|key| Some((key.clone(), records.get(key)?.schedule.clone())));
        Ok(Route::to(
            &record.placement,
            Steering::Restore(recorded.collect()),
        ))
    }
}

/// A record for each object that Karmada's failover has taken from a group with this cluster to a later one.
pub fn failed_over(snapshot: &Snapshot, cluster: &Cluster) -> BTreeMap<Key, Record> {
    let record = |binding: &Binding| {
        let placement = binding.spec.placement.as_ref()?;
        let later = placement
            .groups_from(&binding.status.scheduler_observing_affinity_name)
            .len();
        let groups = placement.groups();
        let home = groups[..groups.len() - later]
            .iter()
            .find(|group| group.matches(cluster))?;
        // A workload's clusters are the scheduler's to choose.
        let members = snapshot
            .clusters
            .values()
            .filter(|member| !binding.spec.is_workload() && home.matches(member));
        let members = members.filter(|member| {
            member.name() == cluster.name() || placement.untolerated_taint(member).is_none()
        });
        let schedule = Schedule {
            clusters: members
                .map(|member| (member.name().to_owned(), 0))
                .collect(),
            group: home.affinity_name.clone(),
        };
        let placement = binding["spec"]["placement"].clone();
        Some(Record {
            left_with: placement.clone(),
            placement,
            schedule,
        })
    };
    snapshot
        .bound()
        .filter_map(|(key, _, binding)| Some((key.clone(), record(binding)?)))
        .collect()
}
