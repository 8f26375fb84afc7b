//! What several workloads share, or what has a policy apart from its workload's.
//!
//! It spreads ahead of the workloads, and withdraws behind them from each cluster where nothing uses it any more.

use std::collections::{BTreeMap, BTreeSet};

use super::obstacles::{CLUSTER_SCOPED, Obstacle, STILL_NEEDED};
use super::{Planner, Wish};
use crate::cluster::Cluster;
use crate::key::Key;
use crate::moves::{Clusters, Stage};
use crate::object::Object;
use crate::text::some_of;

/// The clusters that a support goes to, those that it could leave, and those in which it is still used.
#[derive(Default)]
struct Use {
    gained: Clusters,
    lost: Clusters,
    needed: Clusters,
}

impl Planner<'_> {
    pub(super) fn add_supports(&mut self, selected: &BTreeSet<Key>) {
        let companions = self.companions;
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for key in selected.iter().filter(|key| companions.is_workload(key)) {
            workloads.entry(&key.namespace).or_default().push(key);
        }
        let used = self
            .routing
            .legs
            .iter()
            .flat_map(|leg| companions.of_workload(&leg.head));
        let is_apart = |key: &&Key| {
            !companions.is_workload(key)
                && !self.routing.bindings.contains_key(*key)
                && self
                    .snapshot
                    .chains
                    .get(*key)
                    .is_some_and(|chain| chain.binding.is_some() && !chain.is_follower())
        };
        let supports: BTreeSet<_> = used.chain(selected).filter(is_apart).cloned().collect();
        for key in &supports {
            // What nothing refers to, such as a NetworkPolicy, may serve every workload in its namespace.
            let known =
                Some(Vec::from_iter(companions.users(key))).filter(|users| !users.is_empty());
            let users = known
                .as_ref()
                .or(workloads.get(&key.namespace))
                .map_or(&[][..], Vec::as_slice);
            let mut usage = self.usage(key, users, selected.contains(key));
            usage.needed.extend(companions.unmanaged_use(key).cloned());
            usage.needed.extend(
                companions
                    .unmanaged_in(&key.namespace)
                    .filter(|_| known.is_none())
                    .cloned(),
            );

            let first = self.routing.legs.len();
            let must_spread = !usage.gained.is_empty();
            if let Err(obstacle) = self.add_support(key, usage, selected.contains(key)) {
                let has_spread = self.routing.legs.len() > first;
                for user in users.iter().filter(|user| {
                    must_spread && !has_spread && self.routing.outcomes.contains_key(**user)
                }) {
                    self.held_back.insert(
                        (*user).clone(),
                        (
                            obstacle.0,
                            format!("{key} would have to go ahead of it, and {}", obstacle.1),
                        ),
                    );
                }
                self.skip(key, obstacle);
            }
            let moving = known.map(|users| {
                Vec::from_iter(
                    users
                        .into_iter()
                        .filter(|user| self.routing.outcomes.contains_key(*user))
                        .cloned(),
                )
            });
            self.routing.legs[first..]
                .iter_mut()
                .for_each(|leg| leg.users.clone_from(&moving));
        }
    }

    fn usage(&self, key: &Key, users: &[&Key], is_selected: bool) -> Use {
        let present = self.clusters_of(key);
        let mut usage = Use::default();
        for user in users {
            let before = self.clusters_of(user);
            let outcome = self.routing.outcomes.get(*user);
            let after = outcome.map_or_else(
                || before.clone(),
                |targets| targets.iter().map(|target| target.name.clone()).collect(),
            );
            let left = &before - &after;
            // One that was placed with only some copies of the workload follows only those.
            if !present.is_disjoint(&left) || before.is_subset(&present) {
                usage.gained.extend(&after - &before);
            }
            usage.lost.extend(left);
            usage.needed.extend(after);
            // One that stays may yet be scaled up, or fail over, to wherever its placement allows.
            let placement = self
                .snapshot
                .binding(user)
                .and_then(|binding| binding.spec.placement.as_ref())
                .filter(|_| outcome.is_none());
            let may_run = |cluster: &&Cluster| {
                placement.is_some_and(|it| {
                    it.groups().iter().any(|group| group.admits(cluster))
                        && it.untolerated_taint(cluster).is_none()
                })
            };
            usage.needed.extend(
                self.scheduler
                    .clusters()
                    .filter(may_run)
                    .map(|cluster| cluster.name().to_owned()),
            );
        }
        match self.wish {
            Wish::Shift { from, to } if is_selected => usage.follow(from, to, users.is_empty()),
            Wish::Drain { cluster, to } if is_selected => usage.follow(
                &[cluster.clone()].into(),
                to,
                users.is_empty() && key.kind.namespaced,
            ),
            Wish::Restore(records) if let Some(record) = records.get(key) => {
                let was = record.schedule.names();
                usage.follow(&(&present - &was), &was, true);
                usage.needed.extend(was);
            }
            _ => {}
        }
        usage.gained = &usage.gained - &present;
        usage.lost = &usage.lost & &present;
        usage
    }

    fn add_support(&mut self, key: &Key, usage: Use, is_selected: bool) -> Result<(), Obstacle> {
        let mut leaving = &usage.lost - &usage.needed;
        let record = match self.wish {
            Wish::Restore(records) => records.get(key).map(|record| (records, record)),
            _ => None,
        };
        // One that was in the targets anyway is placed for reasons of its own, unless its policy is for it alone.
        let is_alone =
            |policy| !matches!(self.wish, Wish::Restore(_)) && self.is_exclusive(policy, key, &[]);
        let policy = self
            .snapshot
            .chains
            .get(key)
            .and_then(|chain| self.snapshot.policy_of(chain));
        let follows = is_selected
            || !usage.gained.is_empty()
            || policy.is_some_and(|(_, policy)| is_alone(policy));
        // What is cluster-scoped may serve other namespaces, so it leaves only a cluster that it was brought to.
        leaving.retain(|_| follows && (key.kind.namespaced || record.is_some()));

        if !usage.gained.is_empty() || !leaving.is_empty() {
            let (binding, _) = self.movable(key)?;
            let end = &(&self.clusters_of(key) | &usage.gained) - &leaving;
            let restored = record
                .filter(|(_, record)| record.schedule.names() == end)
                .and_then(|(records, _)| self.restore(records, key, &[]).ok());
            let last = restored.unwrap_or_else(|| self.shift(binding, &leaving, &usage.gained));
            if !usage.gained.is_empty() && !leaving.is_empty() {
                self.add(
                    Stage::Ahead,
                    key,
                    Vec::new(),
                    self.shift(binding, &Clusters::new(), &usage.gained),
                )?;
            }
            self.add(
                if leaving.is_empty() {
                    Stage::Ahead
                } else {
                    Stage::Behind
                },
                key,
                Vec::new(),
                last,
            )?;
        }
        match &usage.lost - &leaving {
            stays if stays.is_empty() || !follows => Ok(()),
            _ if !key.kind.namespaced => Err((
                CLUSTER_SCOPED,
                "it stays, as other namespaces may use it".to_owned(),
            )),
            stays => Err((
                STILL_NEEDED,
                format!("it stays in {} for the workloads there", some_of(stays)),
            )),
        }
    }
}

impl Use {
    fn follow(&mut self, from: &Clusters, to: &Clusters, goes_alone: bool) {
        self.lost.extend(from.iter().cloned());
        self.gained
            .extend(to.iter().filter(|_| goes_alone).cloned());
    }
}
