//! Karmada's taint manager, and the taint policies that feed it.

use karmada_gateway_proto::v1::Taint;
use serde_json::Value;

use super::outcome::Eviction;
use super::state::State;
use crate::binding::EvictionTask;
use crate::cluster::Cluster;
use crate::key::Key;
use crate::object::Object;
use crate::placement::Placement;
use crate::{taint_policy, taints};

impl State<'_> {
    /// Any edit of a taint policy may widen it, so all its clusters count.
    pub fn write_taint_policy(&mut self, key: &Key, after: Option<&Value>) {
        let snapshot = self.before;
        let before = snapshot
            .taint_policies
            .iter()
            .find(|policy| policy.name() == key.name);
        let Some(policy) =
            after.filter(|after| before.is_none_or(|before| before["spec"] != after["spec"]))
        else {
            return;
        };
        let evicting = taints::newly_evicting(&[], &taints::of(policy));
        let targeted = snapshot
            .clusters
            .iter()
            .filter(|(_, cluster)| taint_policy::targets(policy, cluster));
        for (name, cluster) in targeted.filter(|_| !evicting.is_empty()) {
            if taint_policy::adds_now(policy, cluster) {
                self.taint(name, &evicting);
            } else {
                self.possible_taints
                    .entry(name.clone())
                    .or_default()
                    .extend(evicting.clone());
            }
        }
    }

    /// Notes a written Cluster's new taints, and those of the taint policies that it now comes under.
    pub fn notice_taints(&mut self, old: &Cluster) {
        let name = old.name().to_owned();
        let new = &self.clusters[&name];
        if !taints::newly_evicting(&old.spec.taints, &new.spec.taints).is_empty() {
            self.tainted.insert(name.clone());
        }
        let policies = self.before.taint_policies.iter();
        let gained = policies.filter(|policy| {
            taint_policy::targets(policy, new) && !taint_policy::targets(policy, old)
        });
        let theirs: Vec<_> = gained.flat_map(taints::of).collect();
        let evicting = taints::newly_evicting(&[], &theirs);
        if !evicting.is_empty() {
            self.possible_taints
                .entry(name)
                .or_default()
                .extend(evicting);
        }
    }

    pub fn taint(&mut self, cluster: &str, taints: &[Taint]) {
        if let Some(tainted) = self.clusters.get_mut(cluster) {
            taint_policy::add(&mut tainted.to_mut().spec.taints, taints);
            self.tainted.insert(cluster.to_owned());
        }
    }

    /// Takes each binding off the clusters that it tolerates less than before, and has it scheduled again.
    pub fn evict(&mut self) {
        let snapshot = self.before;
        for (key, _, stored) in snapshot.bound() {
            let is_in_tainted = self
                .tainted
                .iter()
                .any(|cluster| stored.spec.scheduled_in(cluster).is_some());
            if !is_in_tainted && !self.chains.contains_key(key) {
                continue;
            }
            let Some(binding) = self.touch(key).binding.clone() else {
                continue;
            };
            let delay = |placement: &Option<Placement>, cluster: &Cluster| {
                placement.as_ref()?.eviction_delay(cluster, self.now)
            };
            let mut judged = Vec::new();
            for target in &binding.spec.clusters {
                let Some(cluster) = self
                    .clusters
                    .get(&target.name)
                    .filter(|_| stored.spec.scheduled_in(&target.name).is_some())
                else {
                    continue;
                };
                let now = delay(&binding.applied, cluster);
                let is_shorter = now.is_some_and(|now| {
                    delay(&stored.applied_placement(), cluster).is_none_or(|before| now < before)
                });
                if is_shorter || self.tainted.contains(&target.name) {
                    judged.push(Eviction {
                        key: key.clone(),
                        cluster: target.name.clone(),
                        delay: now,
                        targets: Vec::new(),
                    });
                }
            }
            self.take_off(key, &mut judged);
            self.evictions.extend(judged);
        }
    }

    fn take_off(&mut self, key: &Key, judged: &mut [Eviction]) {
        let next = self.touch(key);
        next.evicted = judged
            .iter()
            .filter(|eviction| eviction.delay.is_some())
            .map(|eviction| eviction.cluster.clone())
            .collect();
        let Some(binding) = next.binding.as_mut().filter(|_| !next.evicted.is_empty()) else {
            return;
        };
        binding
            .spec
            .clusters
            .retain(|target| !next.evicted.contains(&target.name));
        binding.spec.graceful_eviction_tasks.extend(
            next.evicted
                .iter()
                .map(|cluster| EvictionTask::from(cluster.as_str())),
        );
        // Karmada evicts only with two switches on, which the gateway cannot see.
        next.is_doubtful = true;
        next.needs_rendering = true;
        self.schedule_binding(key);
        let next = &self.chains[key];
        let Some(spec) = self.spec(key).filter(|_| !next.is_unschedulable) else {
            return;
        };
        let is_refuge = |name: &&String| {
            self.clusters.get(*name).is_some_and(|cluster| {
                cluster.is_ready()
                    && spec
                        .placement
                        .iter()
                        .all(|placement| placement.eviction_delay(cluster, self.now).is_none())
            })
        };
        let refuges: Vec<_> = spec
            .clusters
            .iter()
            .map(|target| &target.name)
            .filter(is_refuge)
            .cloned()
            .collect();
        judged
            .iter_mut()
            .for_each(|eviction| eviction.targets.clone_from(&refuges));
    }
}
