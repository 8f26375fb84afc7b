//! Judges routed legs against the members' objects, and completes them with what only those tell.

mod inheritance;

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Finding, PlannedCopy, PlannedMove};
use serde_json::Value;

use super::companions::Companions;
use super::overrides::{self, Inheritance};
use super::planner::Routing;
use super::progress::starting_count;
use super::room::Demand;
use super::steering::Shares;
use super::{Clusters, Leg, Stage, typed};
use crate::adoption::{Tool, tool};
use crate::binding::{Doubt, Target};

use crate::finding::Code;
use crate::key::{Instance, Key};
use crate::kinds::CLAIMS;
use crate::object::Object;
use crate::overriders::render;
use crate::policy::OverridePolicy;
use crate::snapshot::{Chain, Snapshot};
use crate::text::some_of;
use crate::{CONTROL_PLANE, dependencies, names, taints, workload};

pub struct Options {
    /// The workloads that stop first whatever they are, and whether all single writers do.
    pub stopping: BTreeSet<Key>,
    pub stops_writers: bool,
    pub copies_overrides: bool,
}

/// What a plan shows, and what its job needs beside the legs.
#[derive(Default)]
pub struct Assessment {
    pub moves: Vec<PlannedMove>,
    pub findings: Vec<Finding>,
    /// The objects that are let go, and not deleted, in the clusters that they leave.
    pub kept: BTreeSet<Key>,
    /// The targets' own objects of the same names.
    pub namesakes: BTreeSet<Instance>,
    pub inheritances: Vec<Inheritance>,
    /// The override policies as the job writes them.
    pub overrides: BTreeMap<Key, OverridePolicy>,
    /// What the new pods ask for, by cluster, and by cluster and namespace.
    pub demands: BTreeMap<String, Demand>,
    pub namespace_demands: BTreeMap<(String, String), Demand>,
    /// The storage classes that new claims ask for, each with the object, its source and its target. An empty name is the default.
    pub storage: BTreeSet<(String, Key, String, String)>,
}

impl Routing {
    /// The clusters that a leg's head may come to.
    pub fn gained(&self, snapshot: &Snapshot, leg: &Leg) -> Clusters {
        let outcome = self.outcomes.get(&leg.head).into_iter().flatten();
        let new = outcome
            .map(|target| target.name.clone())
            .filter(|name| snapshot.work(&leg.head, name).is_none());
        new.collect()
    }

    /// The members' objects that bear on the legs.
    pub fn instances(&self, snapshot: &Snapshot) -> Vec<Instance> {
        let mut instances = Vec::new();
        for leg in &self.legs {
            let gained = self.gained(snapshot, leg);
            for key in leg.objects().chain(&leg.carried) {
                let placed = snapshot
                    .chains
                    .get(key)
                    .map(Chain::clusters)
                    .unwrap_or_default();
                instances.extend(
                    placed
                        .union(&gained)
                        .map(|cluster| (key.clone(), cluster.clone())),
                );
            }
        }
        instances
    }
}

/// `snapshot` gets the overrides that the targets inherit.
pub fn assess(
    snapshot: &mut Snapshot,
    companions: &Companions,
    routing: &mut Routing,
    options: &Options,
) -> Assessment {
    let mut assessment = Assessment::default();
    assessment.inherit(snapshot, routing, options);
    let mut legs = std::mem::take(&mut routing.legs);
    let mut shown = BTreeSet::new();
    for leg in legs.iter_mut().rev() {
        let gained = routing.gained(snapshot, leg);
        let mut judge = Judge {
            snapshot,
            assessment: &mut assessment,
            gained,
        };
        judge.signal(leg);
        if shown.insert(leg.head.clone()) {
            judge.writer(leg, companions.made_for(&leg.head), options);
            judge.autoscaling(leg);
            judge.objects(leg, companions);
            judge.data(leg, companions.made_for(&leg.head));
            judge.strays(leg, companions.strays(&leg.head));
            judge.policy(leg);
            judge.copies(
                leg,
                routing.outcomes.get(&leg.head).map_or(&[], Vec::as_slice),
            );
        }
    }
    assessment.moves.reverse();
    assessment.moves.sort_by_key(|planned| {
        !planned
            .object
            .as_ref()
            .is_some_and(|object| matches!(&*object.api_version, "apps/v1" | "batch/v1"))
    });
    if legs.iter().any(|leg| leg.runs_pods) {
        let message = "no traffic is shifted: DNS, load balancers and meshes are yours to point at the new clusters; a single move can wait for that, with requireApproval";
        assessment.findings.push(Code::TrafficNotShifted.finding(
            CONTROL_PLANE,
            None,
            message.to_owned(),
        ));
    }
    routing.legs = legs;
    assessment
}

/// Whether an object is a claim, or its pods have some.
fn has_data(object: &Value) -> bool {
    object.kind() == CLAIMS.kind
        || !object.items("/spec/volumeClaimTemplates").is_empty()
        || dependencies::of(object).keys().any(|key| key.is(&CLAIMS))
}

fn rendered(snapshot: &Snapshot, key: &Key, cluster: &str, share: Option<i32>) -> Option<Value> {
    let mut template = snapshot.template(key)?.clone();
    share
        .into_iter()
        .for_each(|share| workload::set_replicas(&mut template, share));
    let overrides = snapshot.overrides_of(&template);
    render(template, &overrides, snapshot.clusters.get(cluster)?).ok()
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    assessment: &'a mut Assessment,
    gained: Clusters,
}

impl<'a> Judge<'a> {
    fn find(&mut self, code: Code, key: &Key, cluster: &str, message: String) {
        self.assessment
            .findings
            .push(code.about(key, cluster, message));
    }

    fn template(&self, key: &Key) -> &'a Value {
        self.snapshot.template(key).unwrap_or(&Value::Null)
    }

    /// An object in each member that has its Work, as far as that was read.
    fn running(&self, key: &Key) -> Vec<(&'a String, &'a Value)> {
        let snapshot = self.snapshot;
        let clusters = snapshot
            .chains
            .get(key)
            .into_iter()
            .flat_map(|chain| chain.works.keys());
        clusters
            .filter_map(|cluster| Some((cluster, snapshot.live.get(key, cluster)?)))
            .collect()
    }

    fn counts(&self, key: &Key) -> Shares {
        let count = |(cluster, live): (&String, &Value)| {
            Some((cluster.clone(), workload::count(live)?.try_into().ok()?))
        };
        self.running(key).into_iter().filter_map(count).collect()
    }

    fn signal(&mut self, leg: &mut Leg) {
        let head = &leg.head;
        if names::is_built_in(head.kind.group()) {
            return;
        }
        let running = self.running(head);
        let is_shown = |signal: &&str| {
            running
                .iter()
                .any(|(_, live)| live.condition(signal).is_some())
        };
        leg.signal = ["Ready", "Available"]
            .into_iter()
            .find(is_shown)
            .map(str::to_owned);
        if leg.signal.is_none() && leg.runs_pods {
            let message = format!(
                "{head} has no Ready or Available condition, so its new pods cannot be seen healthy; set requireApproval, and look yourself"
            );
            self.find(Code::HealthUnknown, head, CONTROL_PLANE, message);
        }
    }

    fn writer(&mut self, leg: &mut Leg, made: &[Value], options: &Options) {
        let (head, template) = (&leg.head, self.template(&leg.head));
        let why = workload::why_single_writer(template).or(made
            .iter()
            .any(has_data)
            .then_some("its operator keeps data in claims"));
        // An operator's pods could not be seen gone.
        let can_stop = leg.runs_pods && made.is_empty();
        let is_asked = options.stopping.contains(head) || options.stops_writers && why.is_some();
        leg.stops_first =
            is_asked && can_stop && !leg.leaving.is_empty() && !self.gained.is_empty();
        let (sources, targets) = (some_of(&leg.leaving), some_of(&self.gained));
        let is_down = |name: &&String| self.snapshot.is_down(name);
        if let Some(down) = leg.leaving.iter().find(is_down) {
            let message = format!(
                "{down} is not ready, so {head} cannot be stopped there; Karmada deletes that copy when {down} is back"
            );
            self.find(Code::NotDelivered, head, down, message);
            leg.stops_first = false;
        }
        if leg.stops_first {
            self.find(Code::StopsFirst, head, CONTROL_PLANE, format!("{head} stops in {sources} before it starts in {targets}, and is down in between"));
        }
        let stopped = if leg.stops_first {
            leg.leaving.len()
        } else {
            0
        };
        if let Some(why) = why.filter(|_| self.gained.len() > stopped) {
            let advice = if leg.leaving.is_empty() || is_asked || !can_stop {
                ""
            } else {
                "; with stopFirst, the source stops before the target starts"
            };
            let message = format!(
                "{head} would start in {targets} and so run in two clusters at once, and it may be a single writer, as {why}{advice}"
            );
            self.find(Code::SecondWriter, head, CONTROL_PLANE, message);
        }
    }

    fn autoscaling(&mut self, leg: &mut Leg) {
        let (head, template) = (&leg.head, self.template(&leg.head));
        if !workload::retains_replicas(template) {
            return;
        }
        leg.starter = starting_count(leg, &self.counts(head))
            .map(|_| overrides::last_name(self.snapshot, head, template, "start"));
        if leg.starter.is_none() && typed(&leg.after).divides_replicas() && !leg.leaving.is_empty()
        {
            let message = format!(
                "the members keep their own replicas of {head}, so none would take over those of {}; raise its autoscaler's minimum first",
                some_of(&leg.leaving)
            );
            self.find(Code::AutoscaledReplicas, head, CONTROL_PLANE, message);
        }
    }

    /// Claims, and namesakes in the targets.
    fn objects(&mut self, leg: &Leg, companions: &Companions) {
        let snapshot = self.snapshot;
        for key in leg.objects().chain(&leg.carried) {
            let is_claim = key.is(&CLAIMS);
            if is_claim || companions.unmanaged_use(key).next().is_some() {
                self.assessment.kept.insert(key.clone());
            }
            for target in self
                .gained
                .clone()
                .iter()
                .filter(|target| snapshot.work(key, target).is_none())
            {
                let is_taken = snapshot.live.get(key, target).is_some();
                if is_taken
                    && !is_claim
                    && self
                        .assessment
                        .namesakes
                        .insert((key.clone(), target.clone()))
                {
                    let message = format!(
                        "{target} has its own {key}, which the new pods would use or Karmada overwrite; compare the two first"
                    );
                    self.find(Code::NameTaken, key, target, message);
                }
                let manifest = rendered(snapshot, key, target, None).unwrap_or_default();
                let claims = if is_claim {
                    std::slice::from_ref(&manifest)
                } else {
                    manifest.items("/spec/volumeClaimTemplates")
                };
                let source = leg
                    .leaving
                    .first()
                    .or(self.running(key).first().map(|(cluster, _)| *cluster))
                    .cloned()
                    .unwrap_or_default();
                for claim in claims.iter().filter(|_| !is_taken) {
                    let class = claim["spec"].get("storageClassName");
                    let class = class.map_or(Some(""), |class| {
                        class.as_str().filter(|name| !name.is_empty())
                    });
                    self.assessment.storage.extend(class.map(|class| {
                        (
                            class.to_owned(),
                            key.clone(),
                            source.clone(),
                            target.clone(),
                        )
                    }));
                }
            }
        }
    }

    fn data(&mut self, leg: &Leg, made: &[Value]) {
        let head = &leg.head;
        let is_counted = self
            .snapshot
            .binding(head)
            .is_some_and(|binding| binding.spec.is_workload());
        let is_redivided = is_counted
            && [&leg.before, &leg.after]
                .iter()
                .any(|placement| typed(placement).divides_replicas());
        let has_claims =
            made.iter().chain([self.template(head)]).any(has_data) && leg.stage == Stage::Main;
        if has_claims && (!self.gained.is_empty() || !leg.leaving.is_empty() || is_redivided) {
            let message = format!(
                "the data in the claims of {head} stays where it is, and new pods start with new volumes or with those that their cluster has; copying the data is yours"
            );
            self.find(Code::DataNotMoved, head, CONTROL_PLANE, message);
        }
        let owned: BTreeSet<_> = made
            .iter()
            .filter(|object| object.kind() == CLAIMS.kind)
            .map(|claim| claim.name())
            .collect();
        for source in leg.leaving.iter().filter(|_| !owned.is_empty()) {
            let message = format!(
                "{head} owns the claims {}, which would be deleted with it in {source}; save their data first",
                some_of(&owned)
            );
            self.find(Code::ClaimDeleted, head, source, message);
        }
    }

    fn strays(&mut self, leg: &Leg, strays: &[(String, String)]) {
        let left = strays
            .iter()
            .filter(|(cluster, _)| leg.leaving.is_empty() || leg.leaving.contains(cluster));
        let (head, left) = (
            &leg.head,
            BTreeSet::from_iter(left.map(|(_, object)| object)),
        );
        if !left.is_empty() && !self.gained.is_empty() {
            let message = format!(
                "Karmada does not manage {}, so {head} would go to {} without; migrate that first",
                some_of(left),
                some_of(&self.gained)
            );
            self.find(Code::LeftBehind, head, CONTROL_PLANE, message);
        }
    }

    fn policy(&mut self, leg: &Leg) {
        let (head, snapshot) = (&leg.head, self.snapshot);
        let Some((name, policy)) = snapshot
            .chains
            .get(head)
            .and_then(|chain| snapshot.policy_of(chain))
        else {
            return;
        };
        let placement = typed(&leg.after);
        if placement != policy.spec.placement && *name != leg.policy {
            self.find(
                Code::MovesAlone,
                head,
                CONTROL_PLANE,
                format!("{head} shares {name}, and so gets its own {}", leg.policy),
            );
        } else if placement != policy.spec.placement
            && tool(policy).is_some_and(|tool| tool != Tool::Helm)
        {
            let message = format!(
                "a GitOps tool would put the old placement of {name} back; suspend its sync, and commit the new placement after the move"
            );
            self.find(Code::GitOpsManaged, name, CONTROL_PLANE, message);
        }
        for target in self.gained.clone().iter().filter(|_| leg.runs_pods) {
            let taints = snapshot
                .clusters
                .get(target)
                .map_or(&[][..], |cluster| &cluster.spec.taints);
            let is_returning = matches!(leg.steering, super::Steering::Restore(_));
            if let Some(taint) = taints.iter().find(|taint| {
                taint.effect == taints::NO_EXECUTE
                    || !is_returning && taints::is_same(taint, &taints::cordon())
            }) {
                self.find(Code::TargetTainted, head, target, format!("{target} has the taint {}, which {head} tolerates, so it would go there all the same", taints::name(taint)));
            }
        }
    }

    fn copies(&mut self, leg: &Leg, outcome: &[Target]) {
        let (head, snapshot) = (&leg.head, self.snapshot);
        let Some(chain) = snapshot.chains.get(head) else {
            return;
        };
        let count = |object: &Value| {
            workload::count(object)
                .filter(|_| leg.runs_pods)
                .and_then(|count| count.try_into().ok())
                .unwrap_or(1)
        };
        let is_counted = chain
            .binding
            .as_ref()
            .is_some_and(|binding| binding.spec.is_workload());
        let is_retained = workload::retains_replicas(self.template(head));
        let start = leg
            .starter
            .as_ref()
            .and_then(|_| starting_count(leg, &self.counts(head)));
        let mut copies = Vec::new();
        for cluster in chain
            .works
            .keys()
            .chain(outcome.iter().map(|target| &target.name))
            .collect::<BTreeSet<_>>()
        {
            let before = chain
                .works
                .get(cluster)
                .map(|work| count(snapshot.live.get(head, cluster).unwrap_or(work.manifest())));
            let target = outcome.iter().find(|target| target.name == *cluster);
            let manifest = target.and_then(|target| {
                rendered(
                    snapshot,
                    head,
                    cluster,
                    is_counted.then_some(target.replicas),
                )
            });
            let after = target.map(|target| {
                before
                    .or(start)
                    .filter(|_| is_retained)
                    .unwrap_or(manifest.as_ref().map_or(target.replicas, count))
            });
            let certain = target.is_none_or(|target| target.doubt == Doubt::None);
            if let Some(manifest) = manifest.filter(|_| after > before) {
                let more = after.unwrap_or_default() - before.unwrap_or_default();
                // Where the scheduler decides by capacity, it sees to the room itself.
                if certain {
                    self.assessment
                        .demands
                        .entry(cluster.clone())
                        .or_default()
                        .add(&manifest, more);
                }
                self.assessment
                    .namespace_demands
                    .entry((cluster.clone(), head.namespace.clone()))
                    .or_default()
                    .add(&manifest, more);
            }
            copies.push(PlannedCopy {
                cluster: cluster.clone(),
                before,
                after,
                certain,
            });
        }
        let sum = |side: fn(&PlannedCopy) -> Option<i32>| {
            copies.iter().filter_map(side).map(i64::from).sum::<i64>()
        };
        let (before, after) = (sum(|copy| copy.before), sum(|copy| copy.after));
        if leg.runs_pods && after < before {
            self.find(
                Code::CapacityDrops,
                head,
                CONTROL_PLANE,
                format!("{head} goes from {before} replicas to {after} in all"),
            );
        }
        self.assessment.moves.push(PlannedMove {
            object: Some(head.reference()),
            clusters: copies,
            companions: leg
                .companions
                .iter()
                .chain(&leg.carried)
                .map(Key::reference)
                .collect(),
            policy: Some(leg.policy.reference()),
            placement: Some(Json::from(&leg.after)),
            stops_first: leg.stops_first,
        });
    }
}
