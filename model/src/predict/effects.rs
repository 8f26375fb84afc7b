//! Karmada's binding and execution controllers: each chain's new Works, against its present ones and the members.
//!
//! For each object in each member, `rendering` makes the next manifest and `delivery` tells what writing it does. A
//! removal is judged here, with `neighbours` to tell who else needs a dependency.

mod delivery;
mod neighbours;
mod rendering;

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::Fate;

use self::neighbours::Neighbours;
use super::outcome::{Cause, Effect, Obstacle, Prediction};
use super::state::{NextChain, State};
use crate::binding::{BindingSpec, Doubt, Requirer, Target};
use crate::dependencies::pod_spec;
use crate::diff::differences;
use crate::key::Key;
use crate::kinds::CLAIMS;
use crate::markers::{is_managed, is_sent_everywhere};
use crate::object::Object;
use crate::snapshot::{Chain, Seen};
use crate::work::Work;
use crate::workload;

/// One object in one member, now and next.
struct MemberCopy<'a> {
    state: &'a State<'a>,
    neighbours: &'a Neighbours<'a>,
    key: &'a Key,
    cluster: &'a str,
    chain: &'a Chain,
    next: &'a NextChain<'a>,
    /// Its present Work, unless that is being deleted.
    work: Option<&'a Work>,
    /// Where it would be placed.
    target: Option<&'a Target>,
}

impl State<'_> {
    pub fn into_prediction(mut self) -> Prediction {
        let mut prediction = Prediction {
            evictions: std::mem::take(&mut self.evictions),
            ..Prediction::default()
        };
        let neighbours = Neighbours::of(self.before);
        for (key, next) in &self.chains {
            let is_affected = next.needs_rendering
                || next.is_edited
                || next.is_deleted
                || !next.ended.is_empty()
                || !next.written.is_empty();
            if let Some(chain) = is_affected.then(|| self.read_chain(key)).flatten() {
                self.predict_chain(key, chain, next, &neighbours, &mut prediction);
            }
        }
        prediction.unread = self.unread.take();
        prediction
    }

    fn predict_chain(
        &self,
        key: &Key,
        chain: &Chain,
        next: &NextChain<'_>,
        neighbours: &Neighbours<'_>,
        prediction: &mut Prediction,
    ) {
        let targets = self.targets(next);
        let mut clusters: BTreeSet<_> = chain.works.keys().chain(targets.keys()).collect();
        clusters.extend(next.written.keys().chain(&next.unserved));
        for cluster in clusters {
            let work = chain
                .works
                .get(cluster)
                .filter(|work| !work.is_being_deleted());
            let copy = MemberCopy {
                state: self,
                neighbours,
                key,
                cluster,
                chain,
                next,
                work,
                target: targets.get(cluster),
            };
            prediction.effects.extend(copy.effect());
            prediction.masked_edits.extend(copy.masked_edit());
            prediction.misdirections.extend(copy.misdirection());
            if work.is_some_and(Work::is_suspended) && copy.target.is_some() && !copy.is_suspended()
            {
                prediction.unsuspended.push((key.clone(), cluster.clone()));
            }
        }
        let Some(spec) = self.spec(key) else {
            return;
        };
        let stored = chain.binding.as_ref().map(|binding| &binding.spec);
        let is_news = stored.is_none_or(|stored| {
            !stored.clusters.is_empty()
                || stored.placement != spec.placement
                || stored.replicas != spec.replicas
        });
        let runs_pods = next.template.is_some_and(|template| {
            pod_spec(template).is_some() && workload::replicas(template) != Some(0)
        });
        let is_forced_out = !next.evicted.is_empty() || !next.ended.is_empty();
        if next.needs_scheduling
            && targets.is_empty()
            && runs_pods
            && is_news
            && !is_forced_out
            && !spec.is_scheduling_suspended()
        {
            prediction.unplaced.insert(key.clone());
        } else if next.is_unschedulable && !is_forced_out {
            prediction.unschedulable.insert(key.clone());
        }
    }

    /// Each cluster that would have a Work. The first entry gives the replicas, and the surest one the presence.
    fn targets(&self, next: &NextChain<'_>) -> BTreeMap<String, Target> {
        let mut targets = BTreeMap::<_, Target>::new();
        for (index, target) in next
            .binding
            .iter()
            .flat_map(|binding| binding.spec.targets())
            .enumerate()
        {
            let is_followed = next
                .binding
                .iter()
                .any(|binding| index >= binding.spec.clusters.len());
            let doubt = if is_followed && target.doubt == Doubt::Replicas {
                Doubt::None
            } else {
                target.doubt
            };
            let known = targets
                .entry(target.name.clone())
                .or_insert_with(|| target.clone());
            known.doubt = known.doubt.min(doubt);
        }
        if next.template.is_some_and(is_sent_everywhere) {
            targets.extend(self.clusters.keys().map(|name| {
                (
                    name.clone(),
                    Target {
                        name: name.clone(),
                        ..Target::default()
                    },
                )
            }));
        }
        targets.retain(|name, _| self.clusters.contains_key(name));
        targets
    }
}

impl MemberCopy<'_> {
    fn effect(&self) -> Option<Effect> {
        let Self { next, cluster, .. } = *self;
        if let Some(work) = next.written.get(cluster) {
            return self.deliver(work.manifest_of(self.key), None);
        }
        let was_placed = self
            .chain
            .binding
            .as_ref()
            .is_some_and(|binding| binding.clusters().contains(cluster));
        let is_kept_for_eviction = self
            .spec()
            .is_some_and(|spec| spec.eviction(cluster).is_some())
            && !next.evicted.contains(cluster);
        let is_dropped = was_placed && self.target.is_none() && !is_kept_for_eviction;
        let may_be_dropped = self
            .target
            .is_some_and(|target| target.doubt == Doubt::Presence)
            && self.work.is_some();
        let mut effect =
            if next.is_deleted || next.ended.contains(cluster) || is_dropped || may_be_dropped {
                self.remove()?
            } else if self.target.is_some() {
                self.render()?
            } else if next.unserved.iter().any(|unserved| unserved == cluster) {
                self.new_effect(Fate::Blocked).blocked_by(Obstacle::NoType)
            } else {
                return None;
            };
        effect.is_certain &=
            !next.is_doubtful && self.target.is_none_or(|target| target.doubt == Doubt::None);
        Some(effect)
    }

    fn spec(&self) -> Option<&BindingSpec> {
        self.next.binding.as_ref().map(|binding| &binding.spec)
    }

    /// Whether its next Work is suspended.
    fn is_suspended(&self) -> bool {
        match self.next.written.get(self.cluster) {
            Some(work) => work.is_suspended(),
            None if self.next.needs_rendering => self
                .spec()
                .is_some_and(|spec| spec.is_suspended_in(self.cluster)),
            None => self.work.is_some_and(Work::is_suspended),
        }
    }

    fn new_effect(&self, fate: Fate) -> Effect {
        let member = self.state.before.clusters.get(self.cluster);
        let cause = match self.next.deleted_override.zip(member) {
            Some((policy, cluster)) if policy.overriders_for(cluster).next().is_some() => {
                Cause::OverrideDeleted(policy.key())
            }
            _ if member.is_none() => Cause::Join,
            _ => Cause::Edit,
        };
        Effect {
            is_paused: self.is_suspended(),
            is_certain: member.is_none_or(|cluster| cluster.unreadiness().is_none()),
            ..Effect::new(self.key, self.cluster, fate, cause)
        }
    }

    /// Karmada touches only what has its label. A release writes the Work one last time, suspended or not.
    fn remove(&self) -> Option<Effect> {
        let work = self.work?;
        let live = self.state.read_live(self.key, self.cluster);
        if live == Seen::Absent || live.present().is_some_and(|live| !is_managed(live)) {
            return None;
        }
        let mut effect = self.new_effect(if work.preserves() {
            Fate::Released
        } else {
            Fate::Deleted
        });
        effect.cause = self.cause_of_removal();
        effect.is_paused = work.is_suspended();
        // A new preserve flag races the removal to the Work. The worse end is the one to show.
        if effect.cause != Cause::Deletion
            && self
                .spec()
                .is_some_and(|spec| spec.preserve_resources_on_deletion != work.preserves())
        {
            (effect.fate, effect.is_certain) = (Fate::Deleted, false);
        }
        if let Some(live) = live.present().filter(|_| effect.fate == Fate::Released) {
            effect.differences = differences(live, work.manifest_of(self.key));
            effect.restarts_pods = workload::restarts_pods(live, &effect.differences);
        }
        Some(effect)
    }

    fn cause_of_removal(&self) -> Cause {
        let Self {
            state,
            next,
            cluster,
            ..
        } = *self;
        let is_deleted = |next: &NextChain<'_>| next.is_deleted || next.ended.contains(cluster);
        let Some((stored, spec)) = self
            .chain
            .binding
            .as_ref()
            .map(|binding| &binding.spec)
            .zip(self.spec())
            .filter(|_| !is_deleted(next))
        else {
            return Cause::Deletion;
        };
        if next.evicted.contains(cluster) {
            return Cause::Eviction;
        } else if stored.scheduled_in(cluster).is_some() {
            let is_scaled_down =
                spec.replicas < stored.replicas && spec.placement == stored.placement;
            return if is_scaled_down {
                Cause::ScaleDown
            } else {
                Cause::Edit
            };
        }
        let leaders = self.leaders(stored);
        // A pause makes a dependency require itself, so it may outlast the last workload that referred to it.
        let own_name = self.key.binding().name;
        let is_leftover = self
            .requirers(stored)
            .all(|requirer| requirer.name == own_name);
        if is_leftover && !self.neighbours.is_needed(state, self.key, cluster) {
            return Cause::Unneeded;
        }
        let still_needs_it = |leader: &&NextChain<'_>| {
            leader.binding.as_ref().is_some_and(|binding| {
                !binding.spec.propagate_deps && binding.spec.scheduled_in(cluster).is_some()
            })
        };
        if leaders.is_empty()
            || leaders.iter().any(still_needs_it)
            || self.neighbours.is_needed(state, self.key, cluster)
        {
            Cause::Edit
        } else if leaders.into_iter().all(is_deleted) && !self.key.is(&CLAIMS) {
            Cause::Deletion
        } else {
            Cause::Unneeded
        }
    }

    fn requirers<'s>(&self, stored: &'s BindingSpec) -> impl Iterator<Item = &'s Requirer> {
        let is_here = |requirer: &&Requirer| {
            requirer
                .clusters
                .iter()
                .any(|target| target.name == self.cluster)
        };
        stored.required_by.iter().filter(is_here)
    }

    /// The workloads that take it along to this member now, as far as the changes touch them.
    fn leaders(&self, stored: &BindingSpec) -> Vec<&NextChain<'_>> {
        let keys = self.requirers(stored).filter_map(|requirer| {
            self.neighbours
                .with_binding(&self.key.namespace, &requirer.name)
        });
        let others = keys.filter(|key| *key != self.key);
        others
            .filter_map(|key| self.state.chains.get(key))
            .collect()
    }
}
