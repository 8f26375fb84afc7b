//! Cancels evictions while the pods still run.
//!
//! Karmada paces evictions, so a standing taint has some in flight and the rest in a queue. One in flight is a task on
//! its binding, which is taken off. A queued one shows nowhere, and is dropped once its binding tolerates the taint.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::FutureExt;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    Eviction, Finding, RescueWorkloadsRequest, RescueWorkloadsResponse, Taint,
};
use model::binding::Binding;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::markers::claimant;
use model::object::Object;
use model::pause::split;
use model::placement::{Affinity, Placement};
use model::policy::Policy;
use model::taints::{self, NO_EXECUTE};
use model::text::some_of;
use serde_json::{Value, json};

use super::{Failover, tolerations};
use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::{Waited, wait};
use crate::engine::{KarmadaApi, Reader};
use crate::fleet::media::MERGE_PATCH;
use crate::fleet::{self, Edit, Writer, typed};

const OVERSPREAD: &str = "its spread constraints leave no room for the cluster, so the scheduler might delete it \
     there at once; raise maxGroups first";

impl Failover {
    pub async fn rescue(
        &self,
        caller: &Caller,
        request: RescueWorkloadsRequest,
    ) -> Result<RescueWorkloadsResponse> {
        if request.all != request.workloads.is_empty() {
            return Err(Error::invalid("give exactly one of workloads and all"));
        }
        let timeout = fleet::wait_timeout(request.timeout)?;
        let cluster = self
            .0
            .backend
            .fleet
            .members_for(caller, std::slice::from_ref(&request.name))
            .await?
            .pop()
            .unwrap_or_default();
        let mut plan = self.0.plan(caller, &request).await?;
        let cluster = plan.reader.snapshot.with_scheduler(cluster);
        let mut rescue = Rescue {
            plane: plan.writer.clone(),
            karmada: plan.reader.karmada.clone(),
            cluster: &cluster,
            timeout,
        };
        let bindings = evicted(&plan.reader, &request, &cluster).await?;
        let copies = map_at_once(&bindings, |binding| rescue.savable_work(binding)).await?;
        let mut savable = Vec::new();
        let mut works = Vec::new();
        for (binding, copy) in bindings.into_iter().zip(copies) {
            match copy {
                Ok(work) => {
                    savable.push(binding);
                    works.push(work);
                }
                Err(why) => {
                    let code = if request.all {
                        Code::NotRescued
                    } else {
                        Code::CannotRescue
                    };
                    plan.findings.push(rescue.about(&binding, code, why));
                }
            }
        }
        for binding in savable
            .iter()
            .filter(|binding| binding.spec.eviction(&request.name).is_some())
        {
            rescue.restore(binding).await?;
            // The copies that were started in its place are meant to go.
            plan.intent
                .removes
                .extend(rescue.plane.key_of(&binding.template()).await?);
        }
        if let Some(refusal) = rescue.tolerate(&savable).await?.into_values().next() {
            return Err(refusal);
        }
        plan.findings.extend(
            savable
                .iter()
                .filter_map(|binding| rescue.toleration_risk(binding)),
        );
        let review = plan.review().await?;
        let mut response: RescueWorkloadsResponse = review.answer();
        let planned = RescueWorkloadsResponse {
            rescued: savable
                .iter()
                .map(|binding| eviction(binding, &request.name))
                .collect(),
            ..response.clone()
        };
        let outcomes = match review.approve(&planned)? {
            Some(plane) => {
                rescue.plane = plane;
                // All tolerations come first, as Karmada works through its queue meanwhile.
                let failures = rescue.tolerate(&savable).await?;
                let run = async |binding: &Binding, work: &str| match rescue
                    .policy_to_amend(binding)
                    .and_then(|policy| failures.get(&policy))
                {
                    Some(error) => Err(error.clone()),
                    None => rescue.run(binding, work).await,
                };
                map_at_once(savable.iter().zip(&works), |(binding, work)| {
                    run(binding, work).map(Ok)
                })
                .await?
            }
            None => vec![Ok(()); savable.len()],
        };
        for (binding, outcome) in savable.iter().zip(outcomes) {
            match outcome {
                Ok(()) => response.rescued.push(eviction(binding, &request.name)),
                Err(error) if savable.len() == 1 => return Err(error),
                Err(error) => {
                    response
                        .findings
                        .push(rescue.about(binding, Code::NotRescued, &error.detail))
                }
            }
        }
        response.partial = response
            .findings
            .iter()
            .any(|finding| finding.code == Code::NotRescued.name());
        Ok(response)
    }
}

/// The bindings that a request means.
async fn evicted(
    reader: &Reader,
    request: &RescueWorkloadsRequest,
    cluster: &Cluster,
) -> Result<Vec<Binding>> {
    let plane = &reader.plane;
    let is_leaving =
        |bound: &Binding| bound.spec.eviction(&request.name).is_some() || is_queued(bound, cluster);
    let mut bindings = if request.all {
        plane.bindings("", "").await?
    } else {
        Vec::new()
    };
    bindings.retain(is_leaving);
    for workload in &request.workloads {
        let key = plane.workload_key(workload).await?;
        let found = plane.lookup(&key.binding()).await?.map(typed).transpose()?;
        let found = found.filter(|binding| is_leaving(binding) && key.names(&binding.template()));
        let found = found.ok_or_else(|| {
            Reason::NotFound.because(format!(
                "{key} is not being evicted from {}, or not any more",
                request.name
            ))
        })?;
        if bindings.iter().all(|binding| binding.uid() != found.uid()) {
            bindings.push(found);
        }
    }
    Ok(bindings)
}

fn tolerates(placement: Option<&Placement>, cluster: &Cluster) -> bool {
    placement.is_none_or(|placement| {
        placement
            .eviction_delay(cluster, Timestamp::now())
            .is_none()
    })
}

/// Whether the cluster's taints will evict it, when its turn comes or its toleration runs out.
fn is_queued(bound: &Binding, cluster: &Cluster) -> bool {
    let stays = tolerates(bound.applied_placement().as_ref(), cluster)
        && tolerates(bound.spec.placement.as_ref(), cluster);
    bound.spec.scheduled_in(cluster.name()).is_some() && !bound.is_being_deleted() && !stays
}

/// The one in flight, or else the one that is queued.
fn eviction(bound: &Binding, cluster: &str) -> Eviction {
    let in_flight = bound
        .evictions()
        .find(|eviction| eviction.cluster == cluster);
    in_flight.unwrap_or_else(|| Eviction {
        object: Some(bound.template()),
        cluster: cluster.to_owned(),
        reason: "TaintUntolerated".to_owned(),
        replicas: bound
            .spec
            .scheduled_in(cluster)
            .map(|target| target.replicas)
            .filter(|replicas| *replicas > 0),
        placed_in: bound.clusters().into_iter().map(str::to_owned).collect(),
        preserved: bound.spec.preserve_resources_on_deletion,
        ..Eviction::default()
    })
}

struct Rescue<'a> {
    plane: Writer,
    karmada: KarmadaApi,
    cluster: &'a Cluster,
    timeout: Duration,
}

impl Rescue<'_> {
    fn about(&self, bound: &Binding, code: Code, why: &str) -> Finding {
        let template = bound.template();
        code.finding(
            self.cluster.name(),
            Some(template.clone()),
            format!(
                "{template} cannot be kept in {}: {why}",
                self.cluster.name()
            ),
        )
    }

    fn is_tolerated(&self, placement: Option<&Placement>) -> bool {
        tolerates(placement, self.cluster)
    }

    /// The first of its groups of clusters that has this one.
    fn group<'b>(&self, bound: &'b Binding) -> Option<&'b Affinity> {
        bound
            .spec
            .placement
            .as_ref()?
            .groups()
            .iter()
            .find(|group| group.admits(self.cluster))
    }

    /// The UID of its Work in the cluster. Another UID means that the copy was deleted and made again.
    async fn work_uid(&self, bound: &Binding) -> Result<Option<String>> {
        let Some(key) = self.plane.key_of(&bound.template()).await? else {
            return Ok(None);
        };
        let work = self.karmada.work(&key, self.cluster.name()).await?;
        Ok(work
            .filter(|work| !work.is_being_deleted())
            .map(|work| work.uid().to_owned()))
    }

    /// The UID of the Work that a rescue would keep, or why it cannot.
    async fn savable_work(&self, bound: &Binding) -> Result<Result<String, &'static str>> {
        let Some(work) = self.work_uid(bound).await? else {
            return Ok(Err(match bound.spec.eviction(self.cluster.name()) {
                Some(_) => "Karmada has removed it already",
                None => "Karmada has not sent it there",
            }));
        };
        Ok(self.obstacle(bound).await?.map_or(Ok(work), Err))
    }

    async fn obstacle(&self, bound: &Binding) -> Result<Option<&'static str>> {
        if self.cluster.is_being_deleted() || self.group(bound).is_none() {
            return Ok(Some("its placement no longer admits the cluster"));
        } else if is_overspread(bound, self.cluster.name()) {
            return Ok(Some(OVERSPREAD));
        } else if self.is_tolerated(bound.spec.placement.as_ref()) {
            return Ok(None);
        }
        let policy: Option<Policy> = match claimant(bound) {
            Some(key) => self.karmada.lookup(&key).await?,
            None => None,
        };
        let is_fixed =
            policy.is_none_or(|policy| policy.is_lazy()) || bound.spec.is_scheduling_suspended();
        Ok(is_fixed.then_some(
            "no toleration would reach it, as its policy is Lazy or \
             gone or its scheduling suspended; remove the taint first",
        ))
    }

    /// Its policy, if that needs a toleration. Otherwise the taint would evict it again at once.
    fn policy_to_amend(&self, bound: &Binding) -> Option<Key> {
        claimant(bound).filter(|_| !self.is_tolerated(bound.spec.placement.as_ref()))
    }

    fn evicting_taints(&self) -> impl Iterator<Item = &Taint> {
        self.cluster
            .spec
            .taints
            .iter()
            .filter(|taint| taint.effect == NO_EXECUTE)
    }

    fn toleration_risk(&self, bound: &Binding) -> Option<Finding> {
        let name = self.cluster.name();
        let message = format!(
            "{} is made to tolerate {} in every cluster, for all that it places, until that is taken back; \
             to avoid it, remove the taint first; to take it back, DELETE /v1/clusters/{name}/rescue",
            self.policy_to_amend(bound)?,
            some_of(self.evicting_taints().map(taints::name))
        );
        Some(Code::TolerationAdded.finding(name, Some(bound.template()), message))
    }

    /// Amends each of their policies once. Returns those for which that failed.
    async fn tolerate(&self, bindings: &[Binding]) -> Result<BTreeMap<Key, Error>> {
        let mut policies: BTreeSet<_> = bindings
            .iter()
            .filter_map(|bound| self.policy_to_amend(bound))
            .collect();
        // A workload that is paused alone goes back to its shared policy at the resume.
        let stored: BTreeMap<_, Policy> = self.karmada.lookup_all(policies.clone()).await?;
        policies.extend(
            stored
                .values()
                .filter_map(|policy| split::origin_of(policy)),
        );
        let keys: Vec<_> = self
            .evicting_taints()
            .map(|taint| taint.key.clone())
            .collect();
        let change = |stored: &Value| {
            let policy: Policy = typed(stored.clone())?;
            Ok((!self.is_tolerated(Some(&policy.spec.placement)))
                .then(|| tolerations::adding(stored, self.cluster.name(), &keys)))
        };
        let outcomes =
            map_at_once(&policies, |policy| self.plane.amend(policy, change).map(Ok)).await?;
        let outcomes = policies.into_iter().zip(outcomes);
        Ok(outcomes
            .filter_map(|(policy, outcome)| Some((policy, outcome.err()?)))
            .collect())
    }

    async fn run(&self, bound: &Binding, work: &str) -> Result<()> {
        let name = self.cluster.name();
        let template = bound.template();
        let key = bound.key();
        let look = || async { typed::<Binding>(self.plane.read(&key).await?) };
        let is_safe = |now: &Binding| {
            now.applied_placement()
                .is_some_and(|applied| self.is_tolerated(Some(&applied)))
        };
        let Waited { seen, is_done } = wait(self.timeout, look, is_safe).await?;
        if !is_done {
            return Err(Reason::Stalled.because(format!(
                "the toleration has not reached {template}, so its eviction goes on"
            )));
        }
        // A queued eviction may have begun before the toleration arrived.
        if seen.spec.eviction(name).is_some() {
            if is_overspread(&seen, name) {
                return Err(Reason::Refused.because(OVERSPREAD));
            }
            self.restore(&seen).await?;
        }
        let is_scheduled = |now: &Binding| now.is_observed() || now.spec.is_scheduling_suspended();
        let Waited { seen, is_done } = wait(self.timeout, look, is_scheduled).await?;
        if self.work_uid(&seen).await?.as_deref() != Some(work) {
            return Err(Reason::Unverified.because(format!(
                "Karmada removed {template} from {name} before the rescue took hold; trace it"
            )));
        } else if is_done && seen.spec.scheduled_in(name).is_some() {
            return Ok(());
        }
        Err(Reason::Unverified.because(format!(
            "the eviction was cancelled, but Karmada has not kept {template} in {name}; trace it"
        )))
    }

    /// In one patch, since with neither the task nor its place in the list, the Work would be deleted.
    async fn restore(&self, bound: &Binding) -> Result<()> {
        let key = bound.key();
        if let Some(group) = self
            .group(bound)
            .map(|group| &group.affinity_name)
            .filter(|name| !name.is_empty())
        {
            // The scheduler never goes back to an earlier group by itself, and would drop the cluster again.
            let status = Edit::Patch {
                media_type: MERGE_PATCH,
                subresource: Some("status"),
            };
            self.plane
                .write(
                    &key.kind,
                    key.place(),
                    status,
                    &json!({"status": {"schedulerObservingAffinityName": group}}),
                )
                .await?;
        }
        let change = |stored: &Value| {
            let now: Binding = typed(stored.clone())?;
            match restored(&now, self.cluster.name()) {
                None if now.spec.scheduled_in(self.cluster.name()).is_none() => {
                    Err(Reason::Refused.because(format!(
                        "the eviction of {} has ended meanwhile",
                        now.template()
                    )))
                }
                patch => Ok(patch),
            }
        };
        self.plane.amend(&key, change).await.map(drop)
    }
}

/// The patch that puts an evicted cluster back. Divided replicas are taken back from the others, or
/// the scheduler would scale all of them down.
fn restored(bound: &Binding, cluster: &str) -> Option<Value> {
    let task = bound.spec.eviction(cluster)?;
    let evicted = i64::from(task.replicas.unwrap_or_default());
    let count = |target: &Value| target["replicas"].as_i64().unwrap_or_default();
    let mut targets = bound.items("/spec/clusters").to_vec();
    // Left a choice, the scheduler may keep the replacement.
    let constraints = bound.items("/spec/placement/spreadConstraints");
    if constraints
        .iter()
        .any(|constraint| constraint["spreadByField"] == "cluster" && constraint["maxGroups"] == 1)
    {
        targets.clear();
    }
    if bound.spec.is_divided() {
        let surplus = targets.iter().map(count).sum::<i64>() + evicted - count(&bound["spec"]);
        for _ in 0..surplus {
            if let Some(largest) = targets.iter_mut().max_by_key(|target| count(target)) {
                largest["replicas"] = (count(largest) - 1).into();
            }
        }
        targets.retain(|target| count(target) > 0);
    }
    let mut target = json!({"name": cluster});
    if evicted > 0 {
        target["replicas"] = evicted.into();
    }
    targets.push(target);
    let tasks: Vec<_> = bound
        .items("/spec/gracefulEvictionTasks")
        .iter()
        .filter(|task| task["fromCluster"] != cluster)
        .collect();
    Some(
        json!({"spec": {"clusters": targets, "gracefulEvictionTasks": (!tasks.is_empty()).then_some(tasks)}}),
    )
}

/// Errs towards yes, since it counts each cluster as a region, zone and provider of its own.
fn is_overspread(bound: &Binding, cluster: &str) -> bool {
    let count = restored(bound, cluster).map_or(0, |patch| patch.items("/spec/clusters").len());
    let limits = bound
        .items("/spec/placement/spreadConstraints")
        .iter()
        .filter_map(|constraint| constraint["maxGroups"].as_u64());
    limits
        .filter(|most| *most > 0)
        .any(|most| count as u64 > most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eviction_is_queued_until_the_scheduler_has_applied_a_lasting_toleration() {
        let cluster = |effect: &str| {
            Cluster::parse(json!({"metadata": {"name": "a"}, "spec": {"taints": [{"key": "x", "effect": effect}]}})).unwrap()
        };
        let bound = |placed_in: &str, wanted: &Value, applied: &Value| {
            let annotations = json!({"policy.karmada.io/applied-placement": applied.to_string()});
            Binding::parse(json!({"metadata": {"annotations": annotations}, "spec": {"placement": wanted, "clusters": [{"name": placed_in}]}})).unwrap()
        };
        let none = json!({});
        let lasting = json!({"clusterTolerations": [{"operator": "Exists"}]});
        let brief =
            json!({"clusterTolerations": [{"operator": "Exists", "tolerationSeconds": 300}]});
        for (binding, effect, expected) in [
            (bound("a", &none, &none), NO_EXECUTE, true),
            (bound("a", &brief, &brief), NO_EXECUTE, true),
            (bound("a", &lasting, &none), NO_EXECUTE, true),
            (bound("a", &lasting, &lasting), NO_EXECUTE, false),
            (bound("b", &none, &none), NO_EXECUTE, false),
            (bound("a", &none, &none), "NoSchedule", false),
        ] {
            assert_eq!(
                is_queued(&binding, &cluster(effect)),
                expected,
                "{effect} {}",
                *binding
            );
        }
    }

    #[test]
    fn the_scheduler_is_never_left_to_choose_between_a_rescued_cluster_and_its_replacement() {
        let bound = |most: u64, clusters: Value| {
            Binding::parse(json!({"spec": {"placement": {"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": most}]},
            "clusters": clusters, "gracefulEvictionTasks": [{"fromCluster": "c"}]}})).unwrap()
        };
        let single = bound(1, json!([{"name": "a"}]));
        assert_eq!(
            restored(&single, "c").unwrap()["spec"]["clusters"],
            json!([{"name": "c"}])
        );
        let two = json!([{"name": "a"}, {"name": "b"}]);
        assert_eq!(
            [single, bound(2, two.clone()), bound(3, two)]
                .map(|binding| is_overspread(&binding, "c")),
            [false, true, false]
        );
    }

    #[test]
    fn divided_replicas_are_taken_back_from_the_clusters_that_got_them() {
        let bound = json!({"spec": {"replicas": 6, "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}},
            "clusters": [{"name": "a", "replicas": 3}, {"name": "b", "replicas": 3}],
            "gracefulEvictionTasks": [{"fromCluster": "c", "replicas": 2}, {"fromCluster": "d"}]}});
        let even = ["a", "b", "c"].map(|name| json!({"name": name, "replicas": 2}));
        assert_eq!(
            restored(&Binding::parse(bound).unwrap(), "c"),
            Some(
                json!({"spec": {"clusters": even, "gracefulEvictionTasks": [{"fromCluster": "d"}]}})
            )
        );
    }
}
