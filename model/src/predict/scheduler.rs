//! Karmada's scheduler: when it runs, and which clusters pass its filters. `division` shares out the replicas.

use std::borrow::Cow;

use karmada_gateway_proto::Timestamp;

use super::division::{Candidate, assign};
use super::state::{NextBinding, State};
use crate::binding::Binding;
use crate::binding::{BindingSpec, Doubt, Target};
use crate::cluster::Cluster;
use crate::key::Key;
use crate::names;
use crate::object::Object;
use crate::placement::{Affinity, Placement};
use crate::snapshot::Snapshot;

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Why a group of clusters cannot take a binding.
enum Failure {
    /// No cluster passes the filters. The scheduler then empties the binding.
    NoneFits,
    /// Too few pass for a spread constraint. The scheduler leaves the binding as it is.
    TooFew,
}

/// The scheduler alone, to ask where a binding would go.
pub struct Scheduler<'a>(State<'a>);

impl<'a> Scheduler<'a> {
    /// `changed` takes the place of the snapshot's cluster of its name.
    pub fn new(snapshot: &'a Snapshot, changed: Option<Cluster>) -> Self {
        let mut state = State::new(snapshot, Timestamp::now());
        let changed = changed.map(|cluster| snapshot.with_scheduler(cluster));
        state
            .clusters
            .extend(changed.map(|cluster| (cluster.name().to_owned(), Cow::Owned(cluster))));
        Self(state)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.0.clusters.values().map(|cluster| &**cluster)
    }

    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.0.member(name)
    }

    /// No cluster at all if the placement cannot be satisfied.
    pub fn place(&mut self, key: &Key, binding: &Binding) -> Vec<Target> {
        self.0.touch(key).binding = Some(binding.into());
        self.0.schedule_binding(key);
        let next = self
            .0
            .chains
            .remove(key)
            .filter(|next| !next.is_unschedulable);
        next.and_then(|next| next.binding)
            .map(|binding| binding.spec.clusters)
            .unwrap_or_default()
    }
}

impl State<'_> {
    /// Definitions go first, because their types decide where other objects fit.
    pub fn schedule(&mut self) {
        let mut due: Vec<_> = self
            .keys_where(|key| {
                self.chains
                    .get(key)
                    .is_some_and(|next| next.needs_scheduling)
            })
            .into_iter()
            .collect();
        due.sort_by_key(|key| !key.is_definition());
        due.iter().for_each(|key| self.schedule_binding(key));
    }

    pub fn schedule_binding(&mut self, key: &Key) {
        let Some(mut binding) = self.touch(key).binding.clone() else {
            return;
        };
        let Some(placement) = binding
            .spec
            .placement
            .clone()
            .filter(|_| !binding.spec.is_scheduling_suspended())
        else {
            return;
        };
        let is_edited = is_placement_changed(&binding, &placement);
        let mut unserved = Vec::new();
        let mut is_unschedulable = false;
        if is_edited || self.is_due(&binding.spec, &placement) {
            match self.first_fitting_group(key, &binding, &placement, &mut unserved) {
                Ok((group, targets)) => (binding.group, binding.spec.clusters) = (group, targets),
                Err(Failure::NoneFits) => binding.spec.clusters.clear(),
                Err(Failure::TooFew) => is_unschedulable = true,
            }
            binding.applied = binding
                .applied
                .filter(|_| is_unschedulable)
                .or_else(|| Some(placement.clone()));
        }
        self.add_later_arrivals(&mut binding, &placement);
        // A custom kind's replicas are its interpreter's to count.
        let is_opaque = placement.divides_replicas() && !names::is_built_in(key.kind.group());
        let is_foreign = !["", DEFAULT_SCHEDULER].contains(&binding.spec.scheduler_name.as_str());
        let next = self.touch(key);
        let is_moved = next
            .binding
            .as_ref()
            .is_some_and(|old| !is_same_choice(&old.spec.clusters, &binding.spec.clusters));
        next.is_doubtful |= is_foreign && is_moved || is_opaque && (is_moved || next.is_edited);
        next.needs_rendering |= is_moved;
        next.is_unschedulable = is_unschedulable;
        next.binding = Some(binding);
        if is_edited {
            next.unserved = unserved;
        }
    }

    /// Divided replicas stay where they are until their sum is wrong, even in a cluster that no longer fits.
    fn is_due(&self, spec: &BindingSpec, placement: &Placement) -> bool {
        let assigned: i64 = spec
            .clusters
            .iter()
            .map(|target| i64::from(target.replicas))
            .sum();
        !(spec.is_workload() && placement.divides_replicas())
            || assigned != i64::from(spec.replicas)
            || spec
                .clusters
                .iter()
                .any(|target| self.member(&target.name).is_none())
    }

    fn member(&self, name: &str) -> Option<&Cluster> {
        let cluster = self.clusters.get(name)?;
        (!cluster.is_being_deleted()).then_some(cluster)
    }

    /// The first group's failure counts if none fits.
    fn first_fitting_group(
        &self,
        key: &Key,
        binding: &NextBinding,
        placement: &Placement,
        unserved: &mut Vec<String>,
    ) -> Result<(String, Vec<Target>), Failure> {
        let mut first_failure = None;
        for group in placement.groups_from(&binding.group) {
            let candidates = self.filter(key, &binding.spec, placement, group, unserved);
            let failure = match candidates.as_slice() {
                [] => Failure::NoneFits,
                candidates => match assign(binding, placement, candidates) {
                    Some(targets) => return Ok((group.affinity_name.clone(), targets)),
                    None => Failure::TooFew,
                },
            };
            first_failure.get_or_insert(failure);
        }
        Err(first_failure.unwrap_or(Failure::NoneFits))
    }

    /// A cluster that has the object already is not held to its taints or to the types that it serves.
    fn filter(
        &self,
        key: &Key,
        spec: &BindingSpec,
        placement: &Placement,
        group: &Affinity,
        unserved: &mut Vec<String>,
    ) -> Vec<Candidate<'_>> {
        let mut candidates = Vec::new();
        for cluster in self.clusters.keys().filter_map(|name| self.member(name)) {
            let name = cluster.name();
            let tier = group.tiers().position(|tier| tier.matches(cluster));
            let Some(tier) = tier.filter(|tier| *tier == 0 || spec.is_workload()) else {
                continue;
            };
            let is_there = spec.scheduled_in(name).is_some();
            let has_fields = placement
                .spread_constraints
                .iter()
                .all(|constraint| !cluster.field(&constraint.spread_by_field).is_empty());
            if !has_fields
                || spec.eviction(name).is_some()
                || !is_there && placement.untolerated_taint(cluster).is_some()
            {
                continue;
            }
            let is_served = is_there || cluster.serves(&key.kind);
            // Karmada learns of a member's new types only some seconds later.
            if is_served
                || self.before.live.get(key, name).is_some()
                || self.will_have(&key.definition(), name) == Some(true)
            {
                candidates.push(Candidate {
                    cluster,
                    tier,
                    is_certain: is_served,
                });
            } else {
                unserved.push(name.to_owned());
            }
        }
        candidates
    }

    /// A new member that the scheduler passes over now may get the object at its next scaling or failover.
    fn add_later_arrivals(&self, binding: &mut NextBinding, placement: &Placement) {
        for (name, cluster) in self
            .clusters
            .iter()
            .filter(|(name, _)| self.is_joining(name))
        {
            let is_admitted = placement
                .groups_from(&binding.group)
                .iter()
                .any(|group| group.admits(cluster));
            if is_admitted && binding.spec.scheduled_in(name).is_none() {
                binding.spec.clusters.push(Target {
                    name: name.clone(),
                    replicas: binding.spec.replicas,
                    doubt: Doubt::Presence,
                });
            }
        }
    }
}

/// An edit of a group that is not in use does not count.
fn is_placement_changed(binding: &NextBinding, placement: &Placement) -> bool {
    let in_use = |placement: &Placement| {
        let mut part = placement.clone();
        part.cluster_affinities
            .retain(|group| group.affinity_name == binding.group);
        part
    };
    binding.applied.as_ref().is_none_or(|applied| {
        let current = in_use(placement);
        applied != placement
            && (current.cluster_affinities.is_empty() || in_use(applied) != current)
    })
}

fn is_same_choice(old: &[Target], new: &[Target]) -> bool {
    old.len() == new.len() && old.iter().all(|target| new.contains(target))
}
