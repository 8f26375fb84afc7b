//! Turns a wish into legs. This file routes the workloads, `supports` what they share, and `returns` the way back.
//! `obstacles` says what stays.

mod obstacles;
mod returns;
mod supports;

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{Finding, SkippedObject};
use serde_json::{Value, json};

use self::obstacles::{BLOCKED, Obstacle, PINNED};
pub use self::obstacles::{DAEMON_SET, UNMANAGED, is_harmless};
pub use self::returns::{Record, failed_over};
use super::companions::Companions;
use super::shift::Shift;
use super::steering::{Schedule, Steering, targets};
use super::{Clusters, Leg, Stage, typed};
use crate::binding::{Binding, Doubt, Target};
use crate::cluster::Cluster;
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::object::Object;
use crate::policy::Policy;
use crate::predict::Scheduler;
use crate::snapshot::Snapshot;
use crate::{CONTROL_PLANE, markers, names};

const TOO_SMALL: &str = "it has too few replicas, or its spread constraints allow too few clusters";

pub enum Wish {
    Shift {
        from: Clusters,
        to: Clusters,
    },
    Placement(Value),
    /// Like a shift, but where the cordon keeps a workload off the cluster, its placement stays as it is.
    Drain {
        cluster: String,
        to: Clusters,
    },
    Restore(BTreeMap<Key, Record>),
}

/// The legs, and what they come to.
#[derive(Default)]
pub struct Routing {
    pub legs: Vec<Leg>,
    pub skipped: Vec<SkippedObject>,
    pub findings: Vec<Finding>,
    /// Each object's binding as its last leg hands it to the scheduler.
    pub bindings: BTreeMap<Key, Binding>,
    /// Where the scheduler then puts each head.
    pub outcomes: BTreeMap<Key, Vec<Target>>,
}

pub struct Planner<'a> {
    snapshot: &'a Snapshot,
    companions: &'a Companions,
    wish: &'a Wish,
    scheduler: Scheduler<'a>,
    /// What each policy has claimed.
    claimed: BTreeMap<Key, Vec<&'a Key>>,
    /// The policy that each head moves under.
    policies: BTreeMap<Key, Key>,
    new_policies: BTreeSet<Key>,
    /// The workloads that must stay, because something that they use cannot go with them.
    held_back: BTreeMap<Key, Obstacle>,
    routing: Routing,
}

/// A placement, and how the scheduler is steered under it.
struct Route {
    placement: Value,
    steering: Steering,
    /// The clusters that the object must leave, and those that must have it.
    from: Clusters,
    to: Clusters,
    /// A selector has given way to names.
    is_pinned: bool,
}

impl<'a> Planner<'a> {
    /// `changed` is a cluster as the job's cordon or uncordon leaves it.
    pub fn new(
        snapshot: &'a Snapshot,
        companions: &'a Companions,
        wish: &'a Wish,
        changed: Option<Cluster>,
    ) -> Self {
        let mut claimed = BTreeMap::<_, Vec<_>>::new();
        for (key, chain, _) in snapshot.bound() {
            chain
                .policy()
                .into_iter()
                .for_each(|policy| claimed.entry(policy).or_default().push(key));
        }
        Self {
            snapshot,
            companions,
            wish,
            scheduler: Scheduler::new(snapshot, changed),
            claimed,
            policies: BTreeMap::new(),
            new_policies: BTreeSet::new(),
            held_back: BTreeMap::new(),
            routing: Routing::default(),
        }
    }

    pub fn route(mut self, selected: &BTreeSet<Key>) -> Routing {
        let has_workloads = selected.iter().any(|key| self.companions.is_workload(key));
        let stand_alone =
            !has_workloads && matches!(self.wish, Wish::Shift { .. } | Wish::Placement(_));
        loop {
            for key in selected
                .iter()
                .filter(|key| stand_alone || self.companions.is_workload(key))
            {
                if let Err(obstacle) = self
                    .held_back
                    .get(key)
                    .cloned()
                    .map_or_else(|| self.add_main(key), Err)
                {
                    self.skip(key, obstacle);
                }
            }
            let held_back = self.held_back.len();
            if !stand_alone {
                self.add_supports(selected);
            }
            if self.held_back.len() == held_back {
                self.routing.legs.sort_by_key(|leg| leg.stage);
                return self.routing;
            }
            self.routing = Routing::default();
        }
    }

    fn skip(&mut self, key: &Key, (reason, why): Obstacle) {
        let cluster = match self.wish {
            Wish::Drain { cluster, .. } => cluster.clone(),
            _ => self.clusters_of(key).pop_first().unwrap_or_default(),
        };
        self.routing
            .skipped
            .push(key.skipped(&cluster, reason, why));
    }

    fn clusters_of(&self, key: &Key) -> Clusters {
        self.snapshot
            .binding(key)
            .map(|binding| homes(self.snapshot, binding))
            .unwrap_or_default()
    }

    fn add_main(&mut self, head: &Key) -> Result<(), Obstacle> {
        let (binding, _) = self.movable(head)?;
        let own = self.own_companions(head);
        for key in own.iter() {
            self.movable(key)
                .map_err(|(reason, why)| (reason, format!("{key} goes with it, and {why}")))?;
        }
        let present = self.clusters_of(head);
        let (from, to) = match self.wish {
            Wish::Shift { from, to } => (from & &present, to),
            Wish::Drain { cluster, to } => ([cluster.clone()].into(), to),
            Wish::Placement(placement) => {
                return self.add(Stage::Main, head, own, Route::to(placement, Steering::Free));
            }
            Wish::Restore(records) => {
                return self.add(
                    Stage::Main,
                    head,
                    own.clone(),
                    self.restore(records, head, &own)?,
                );
            }
        };
        let mut outcome = self.add(
            Stage::Main,
            head,
            own.clone(),
            self.shift(binding, &from, to),
        );
        // One that is too small for all the targets goes to one of them, and the next such to another.
        let turns = to
            .iter()
            .cycle()
            .skip(self.routing.legs.len() % to.len().max(1))
            .take(to.len());
        for target in turns.filter(|_| to.len() > 1 && !from.is_empty()) {
            if outcome
                .as_ref()
                .is_err_and(|(_, why)| why.starts_with(TOO_SMALL))
            {
                outcome = self.add(
                    Stage::Main,
                    head,
                    own.clone(),
                    self.shift(binding, &from, &[target.clone()].into()),
                );
            }
        }
        outcome
    }

    /// What shares a workload's policy, and is no other workload's.
    fn own_companions(&self, head: &Key) -> Vec<Key> {
        let Some((name, policy)) = self
            .snapshot
            .chains
            .get(head)
            .and_then(|chain| self.snapshot.policy_of(chain))
        else {
            return Vec::new();
        };
        let is_own = |key: &&Key| {
            !self.companions.is_workload(key)
                && key.namespace == head.namespace
                && self
                    .snapshot
                    .chains
                    .get(*key)
                    .and_then(|chain| chain.policy())
                    .as_ref()
                    == Some(name)
                && self.companions.users(key).all(|user| user == head)
                && self.companions.unmanaged_use(key).next().is_none()
        };
        // A policy that names one workload and some other objects is that app's, whatever refers to those.
        let claimed = self.claimed.get(name).map_or(&[][..], Vec::as_slice);
        let is_apps = policy
            .spec
            .resource_selectors
            .iter()
            .all(|selector| !selector.name.is_empty())
            && claimed
                .iter()
                .all(|key| (*key == head) == self.companions.is_workload(key));
        match is_apps {
            true => claimed.iter().copied().filter(is_own).cloned().collect(),
            false => self
                .companions
                .of_workload(head)
                .filter(is_own)
                .cloned()
                .collect(),
        }
    }

    fn shift(&self, binding: &Binding, from: &Clusters, to: &Clusters) -> Route {
        let (stored, group) = (
            &binding["spec"]["placement"],
            &binding.status.scheduler_observing_affinity_name,
        );
        let placement = typed(stored);
        let is_admitted = |name: &String| {
            self.scheduler
                .cluster(name)
                .is_some_and(|cluster| placement.groups_from(group)[0].matches(cluster))
        };
        let is_kept_off = |name: &String| {
            self.scheduler
                .cluster(name)
                .is_some_and(|cluster| placement.untolerated_taint(cluster).is_some())
        };
        let (placement, is_pinned) = match self.wish {
            Wish::Drain { .. } if from.iter().all(is_kept_off) && to.iter().all(is_admitted) => {
                (stored.clone(), false)
            }
            _ => Shift {
                from,
                to,
                members: self.scheduler.clusters().collect(),
            }
            .apply(stored, group),
        };
        let (from, to) = (from.clone(), to.clone());
        Route {
            placement,
            steering: Steering::Shift {
                from: from.clone(),
                to: to.clone(),
            },
            from,
            to,
            is_pinned,
        }
    }

    /// An object's binding under a route, and where the scheduler then puts it.
    fn predict(&mut self, key: &Key, route: &Route) -> Result<(Binding, Vec<Target>), Obstacle> {
        let (stored, policy) = self.movable(key)?;
        let present = self.routing.bindings.get(key).unwrap_or(stored);
        let parse = |json| Binding::parse(json).map_err(|error| (BLOCKED, error.detail));
        let mut json = Value::clone(present);
        json["spec"]["placement"] = route.placement.clone();
        markers::claim(&mut json, policy);
        if let Some(schedule) =
            route
                .steering
                .schedule(key, &Schedule::of(present), &parse(json.clone())?.spec)
        {
            json["spec"]["clusters"] = targets(&schedule.clusters);
            json_patch::merge(
                &mut json,
                &json!({"status": {"schedulerObservingAffinityName": schedule.group}}),
            );
        }
        let binding = parse(json)?;
        let placement = typed(&route.placement);
        let admits =
            |cluster: &Cluster| placement.groups().iter().any(|group| group.admits(cluster));
        let mut outcome = self.scheduler.place(key, &binding);
        // The scheduler leaves a binding as it is if no cluster has room, but then the move fails.
        outcome.retain(|target| self.scheduler.cluster(&target.name).is_some_and(admits));
        if let [only] = outcome.as_mut_slice()
            && only.doubt != Doubt::None
            && binding.spec.is_divided()
        {
            (only.doubt, only.replicas) = (Doubt::None, binding.spec.replicas);
        }
        if is_idle(&binding) {
            let group =
                &placement.groups_from(&binding.status.scheduler_observing_affinity_name)[0];
            let open = self.scheduler.clusters().filter(|cluster| {
                group.matches(cluster) && placement.untolerated_taint(cluster).is_none()
            });
            outcome.extend(open.map(|cluster| Target {
                name: cluster.name().to_owned(),
                ..Target::default()
            }));
        }
        Ok((binding, outcome))
    }

    fn add(
        &mut self,
        stage: Stage,
        head: &Key,
        companions: Vec<Key>,
        route: Route,
    ) -> Result<(), Obstacle> {
        let (stored, policy) = self.movable(head)?;
        let present = self.routing.bindings.get(head).unwrap_or(stored);
        let (before, mut origin) = (present["spec"]["placement"].clone(), Schedule::of(present));
        let is_idle = is_idle(present);
        origin.clusters.extend(
            homes(self.snapshot, present)
                .into_iter()
                .filter(|_| is_idle)
                .map(|name| (name, 0)),
        );
        let (binding, outcome) = self.predict(head, &route)?;
        let names: Clusters = outcome.iter().map(|target| target.name.clone()).collect();
        if names.is_empty() || !names.is_disjoint(&route.from) {
            return Err((
                PINNED,
                "its placement leaves it no other cluster; name one in to".to_owned(),
            ));
        }
        let gained = &(&names | &route.to) - &origin.names();
        if let (Wish::Restore(_), Some(group)) = (
            self.wish,
            Some(Schedule::of(&binding).group).filter(|group| *group != origin.group),
        ) {
            let placement = typed(&route.placement);
            let is_within = |name: &String| {
                self.scheduler
                    .cluster(name)
                    .is_some_and(|cluster| placement.groups_from(&group)[0].admits(cluster))
            };
            if !names.iter().all(is_within) {
                return Err((
                    BLOCKED,
                    format!("no cluster of its group {group} takes it; remove their taints first"),
                ));
            }
        }
        self.check_arrival(head, &companions, &route, &gained, stage)?;
        let is_given = |name: &&String| {
            outcome
                .iter()
                .any(|target| target.name == **name && target.doubt != Doubt::Presence)
        };
        if let Some(missed) = route.to.iter().find(|name| !is_given(name)) {
            return Err((
                BLOCKED,
                format!("{TOO_SMALL}, to go to {missed} too; change that first"),
            ));
        } else if !companions.is_empty()
            && !is_given_all(&outcome)
            && !typed(&route.placement).spread_constraints.is_empty()
        {
            return Err((BLOCKED, "the scheduler might choose other clusters for its companions than for it; name one in to".to_owned()));
        }
        self.check_claims(head, &origin, &outcome)?;
        let leaving = &origin.names() - &names;
        self.check_departure(head, &leaving, stage)?;
        let is_unmoved = outcome
            .iter()
            .all(|target| origin.clusters.get(&target.name) == Some(&target.replicas));
        if is_unmoved
            && leaving.is_empty()
            && typed(&before) == typed(&route.placement)
            && Schedule::of(&binding).group == origin.group
        {
            return Ok(());
        }

        let mut bindings = vec![(head.clone(), binding)];
        for key in &companions {
            bindings.push((key.clone(), self.predict(key, &route)?.0));
        }
        if route.is_pinned {
            let message = format!(
                "a selector in the placement of {head} gives way to the names of today's clusters, so later ones will not get it"
            );
            self.routing
                .findings
                .push(Code::PlacementPinned.about(head, CONTROL_PLANE, message));
        }
        let is_sure =
            |target: &&Target| target.doubt != Doubt::Presence && gained.contains(&target.name);
        let returning = match (self.wish, stage) {
            (Wish::Restore(records), Stage::Main) => records
                .get(head)
                .map(|record| &record.schedule.names() & &names),
            _ => None,
        };
        let mut arriving = &route.to | &returning.unwrap_or_default();
        arriving.extend(
            outcome
                .iter()
                .filter(is_sure)
                .map(|target| target.name.clone()),
        );
        let carried = bindings
            .iter()
            .flat_map(|(_, binding)| binding.dependencies());
        let carried: BTreeSet<_> = carried
            .filter(|key| self.snapshot.binding(key).is_some() && !companions.contains(key))
            .collect();
        let rivals = self
            .snapshot
            .policies
            .values()
            .filter(|rival| bindings.iter().any(|(key, _)| rival.may_select(key)));
        let highest = rivals
            .map(|rival| rival.spec.priority)
            .max()
            .unwrap_or_default();
        let leg = Leg {
            stage,
            head: head.clone(),
            uid: stored.spec.resource.uid.clone(),
            runs_pods: self.companions.is_workload(head),
            policy: self.own_policy(policy, head, &companions),
            companions,
            carried: carried.into_iter().collect(),
            users: None,
            priority: (highest + 1).min(i32::MAX.into()),
            preserves: stored.spec.preserve_resources_on_deletion,
            before,
            after: route.placement,
            steering: if is_idle {
                Steering::Free
            } else {
                route.steering
            },
            leaving: if is_idle { Clusters::new() } else { leaving },
            arriving: if is_idle { Clusters::new() } else { arriving },
            stops_first: false,
            signal: None,
            starter: None,
        };
        self.routing.legs.push(leg);
        self.routing.bindings.extend(bindings);
        self.routing.outcomes.insert(head.clone(), outcome);
        Ok(())
    }

    /// Whether editing a policy affects only these objects, and takes no right beyond their scope.
    fn is_exclusive(&self, policy: &Policy, head: &Key, companions: &[Key]) -> bool {
        let objects = || companions.iter().chain([head]);
        // The bindings of other namespaces may not have been read.
        let is_in_sight = |namespace: &str| !policy.namespace().is_empty() || namespace.is_empty();
        let mut selectors = policy.spec.resource_selectors.iter();
        let mut claimed = self.claimed.get(&policy.key()).into_iter().flatten();
        policy.namespace() == head.namespace
            && selectors
                .all(|selector| !selector.name.is_empty() && is_in_sight(&selector.namespace))
            && claimed.all(|key| objects().any(|object| object == *key))
    }

    fn own_policy(&mut self, present: &Policy, head: &Key, companions: &[Key]) -> Key {
        if self.is_exclusive(present, head, companions) {
            return present.key();
        }
        let key =
            |name: &str| Key::new(policy_types(head.kind.namespaced)[0], &head.namespace, name);
        let take = |name: &str| {
            !self.snapshot.policies.contains_key(&key(name)) && self.new_policies.insert(key(name))
        };
        let own = self.policies.entry(head.clone());
        own.or_insert_with(|| key(&names::free_policy_name(&head.kind.kind, &head.name, take)))
            .clone()
    }
}

impl Route {
    fn to(placement: &Value, steering: Steering) -> Self {
        Self {
            placement: placement.clone(),
            steering,
            from: Clusters::new(),
            to: Clusters::new(),
            is_pinned: false,
        }
    }
}

fn is_given_all(outcome: &[Target]) -> bool {
    outcome.iter().all(|target| target.doubt != Doubt::Presence)
}

/// Karmada schedules a workload with no replicas nowhere.
fn is_idle(binding: &Binding) -> bool {
    binding.spec.is_workload() && binding.spec.replicas == 0
}

/// Where an object is scheduled; for a workload with no replicas, where it would be.
pub fn homes(snapshot: &Snapshot, binding: &Binding) -> Clusters {
    let Some(placement) = binding.spec.placement.as_ref().filter(|_| is_idle(binding)) else {
        return Schedule::of(binding).names();
    };
    let group = &placement.groups_from(&binding.status.scheduler_observing_affinity_name)[0];
    snapshot
        .clusters
        .iter()
        .filter(|(_, cluster)| group.matches(cluster))
        .map(|(name, _)| name.clone())
        .collect()
}
