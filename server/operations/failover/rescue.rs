//! Cancels evictions while the pods still run.

use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Finding, RescueWorkloadsRequest, RescueWorkloadsResponse};
use model::binding;
use model::finding::FindingCode;
use model::object::Object;
use model::policies::{affinities, affinity_matches};
use model::taints::{self, NO_EXECUTE};
use model::text::some_of;
use serde_json::{Value, json};

use super::forecast::eviction_delay;
use super::{Code, Failover};
use crate::auth::Caller;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::patience::{self, look_until};
use crate::engine::gate::refuse_unaccepted;
use crate::engine::holdings::claimant;
use crate::engine::lookup;
use crate::fleet::media::MERGE_PATCH;
use crate::fleet::{ControlPlane, Edit};

impl Failover {
    pub async fn rescue(
        &self,
        caller: &Caller,
        request: RescueWorkloadsRequest,
    ) -> Result<RescueWorkloadsResponse> {
        Code::check_accept(&request.accept)?;
        if request.all != request.workloads.is_empty() {
            return Err(Error::invalid("give exactly one of workloads and all"));
        }
        let (plane, name) = (self.fleet.control_plane(caller), &request.name);
        let patience = patience::requested(request.timeout)?;
        let cluster = self
            .fleet
            .members(std::slice::from_ref(name))
            .await?
            .pop()
            .unwrap_or_default();
        let rescue = |plane| Rescue {
            plane,
            cluster: &cluster,
            patience,
        };
        let (rehearsal, real) = (rescue(plane.rehearsing(true)), rescue(plane.clone()));

        let (mut savable, mut findings) = (Vec::new(), Vec::new());
        for bound in evicted(&plane, &request).await? {
            match rehearsal.obstacle(&bound).await? {
                Some(why) => findings.push(real.about(
                    &bound,
                    if request.all {
                        Code::NotRescued
                    } else {
                        Code::CannotRescue
                    },
                    &why,
                )),
                None => {
                    findings.extend(rehearsal.tolerate(&bound).await?);
                    rehearsal.restore(&bound).await?;
                    savable.push(bound);
                }
            }
        }
        refuse_unaccepted(&findings, &request.accept)?;
        let outcomes = match request.dry_run {
            true => savable.iter().map(|_| Ok(())).collect(),
            false => {
                several_at_once(savable.iter().map(|it| async { Ok(real.run(it).await) })).await?
            }
        };
        let mut rescued = Vec::new();
        for (bound, outcome) in savable.iter().zip(outcomes) {
            match outcome {
                Ok(()) => {
                    rescued.extend(binding::evictions(bound).filter(|it| it.cluster == *name))
                }
                Err(error) if savable.len() == 1 => return Err(error),
                Err(error) => findings.push(real.about(bound, Code::NotRescued, &error.detail)),
            }
        }
        let partial = findings.iter().any(|it| it.code == Code::NotRescued.name());
        Ok(RescueWorkloadsResponse {
            rescued,
            findings,
            partial,
            dry_run: request.dry_run,
        })
    }
}

/// The bindings that a request means.
async fn evicted(plane: &ControlPlane, request: &RescueWorkloadsRequest) -> Result<Vec<Value>> {
    let is_leaving = |bound: &Value| binding::eviction(bound, &request.name).is_some();
    let mut bindings = if request.all {
        lookup::bindings(plane, "").await?
    } else {
        Vec::new()
    };
    bindings.retain(is_leaving);
    for workload in &request.workloads {
        let key = plane.workload_key(workload).await?;
        let found = lookup::binding(plane, &key.reference())
            .await?
            .filter(is_leaving);
        let found = found.ok_or_else(|| {
            Reason::NotFound.because(format!(
                "{key} is not being evicted from {}, or not any more",
                request.name
            ))
        })?;
        if bindings.iter().all(|it| it.uid() != found.uid()) {
            bindings.push(found);
        }
    }
    Ok(bindings)
}

struct Rescue<'a> {
    plane: ControlPlane,
    cluster: &'a Value,
    patience: Duration,
}

impl Rescue<'_> {
    fn about(&self, bound: &Value, code: Code, why: &str) -> Finding {
        let template = binding::template(bound);
        code.finding(
            self.cluster.name(),
            Some(template.clone()),
            format!(
                "{template} cannot be kept in {}: {why}",
                self.cluster.name()
            ),
        )
    }

    fn is_tolerated(&self, placement: &Value) -> bool {
        eviction_delay(placement, self.cluster, Timestamp::now()).is_none()
    }

    async fn has_work(&self, bound: &Value) -> Result<bool> {
        let work =
            lookup::work(&self.plane, &binding::template(bound), self.cluster.name()).await?;
        Ok(work.is_some_and(|it| !it.is_being_deleted()))
    }

    async fn obstacle(&self, bound: &Value) -> Result<Option<String>> {
        let placement = &bound["spec"]["placement"];
        if !self.has_work(bound).await? {
            return Ok(Some("Karmada has removed it already".to_owned()));
        } else if self.cluster.is_being_deleted()
            || !affinities(placement)
                .iter()
                .any(|it| affinity_matches(it, self.cluster))
        {
            return Ok(Some(
                "its placement no longer admits the cluster".to_owned(),
            ));
        } else if is_overspread(bound, self.cluster.name()) {
            return Ok(Some("its spread constraints leave no room for the cluster, so the scheduler might delete it there at once; raise maxGroups first".to_owned()));
        } else if self.is_tolerated(placement) {
            return Ok(None);
        }
        let policy = match claimant(bound) {
            Some(key) => self.plane.lookup(&key).await?,
            None => None,
        };
        let is_fixed = policy.is_none_or(|it| it["spec"]["activationPreference"] == "Lazy")
            || bound.flag("/spec/suspension/scheduling");
        Ok(is_fixed.then(|| "no toleration would reach it, as its policy is Lazy or gone or its scheduling suspended; remove the taint first".to_owned()))
    }

    /// Otherwise the taint would evict it again at once. The new tolerations come first, since only the first that matches counts.
    async fn tolerate(&self, bound: &Value) -> Result<Option<Finding>> {
        let Some(policy) =
            claimant(bound).filter(|_| !self.is_tolerated(&bound["spec"]["placement"]))
        else {
            return Ok(None);
        };
        let evicting = Vec::from_iter(
            taints::of(self.cluster)
                .into_iter()
                .filter(|it| it.effect == NO_EXECUTE),
        );
        let change = |stored: &Value| {
            let placement = &stored["spec"]["placement"];
            let new = evicting
                .iter()
                .map(|it| json!({"key": it.key, "operator": "Exists", "effect": NO_EXECUTE}));
            let tolerations =
                Vec::from_iter(new.chain(placement.items("/clusterTolerations").iter().cloned()));
            Ok((!self.is_tolerated(placement))
                .then(|| json!({"spec": {"placement": {"clusterTolerations": tolerations}}})))
        };
        self.plane
            .amend(&policy.kind, policy.place(), change)
            .await?;
        let message = format!(
            "{policy} is made to tolerate {} in every cluster, for all that it places; to avoid that, remove the taint first",
            some_of(evicting.iter().map(taints::name))
        );
        Ok(Some(Code::TolerationAdded.finding(
            self.cluster.name(),
            Some(binding::template(bound)),
            message,
        )))
    }

    async fn run(&self, bound: &Value) -> Result<()> {
        let (name, template) = (self.cluster.name(), binding::template(bound));
        let look = || {
            self.plane.get(
                binding::type_for(bound.namespace()),
                bound.namespace(),
                bound.name(),
            )
        };
        self.tolerate(bound).await?;
        let is_safe =
            |now: &Value| binding::applied_placement(now).is_some_and(|it| self.is_tolerated(&it));
        if !is_safe(&look_until(self.patience, look, is_safe).await?) {
            return Err(Reason::Stalled.because(format!(
                "the toleration has not reached {template}, so its eviction goes on"
            )));
        }
        self.restore(bound).await?;
        let is_scheduled = |now: &Value| {
            now["status"]["schedulerObservedGeneration"] == now["metadata"]["generation"]
                || now.flag("/spec/suspension/scheduling")
        };
        let now = look_until(self.patience, look, is_scheduled).await?;
        match is_scheduled(&now) && binding::target(&now, name).is_some() && self.has_work(&now).await? {
            true => Ok(()),
            false => Err(Reason::Unverified.because(format!("the eviction was cancelled, but Karmada has not kept {template} in {name}; trace it"))),
        }
    }

    /// In one patch, since with neither the task nor its place in the list, the Work would be deleted.
    async fn restore(&self, bound: &Value) -> Result<()> {
        let (kind, place) = (
            binding::type_for(bound.namespace()),
            (bound.namespace(), bound.name()),
        );
        let group = affinities(&bound["spec"]["placement"])
            .iter()
            .find(|it| affinity_matches(it, self.cluster));
        let group = group.and_then(|it| it.get("affinityName"));
        if let Some(group) = group {
            // The scheduler never goes back to an earlier group by itself, and would drop the cluster again.
            let status = Edit::Patch {
                media_type: MERGE_PATCH,
                subresource: Some("status"),
            };
            self.plane
                .write(
                    kind,
                    place,
                    status,
                    &json!({"status": {"schedulerObservingAffinityName": group}}),
                )
                .await?;
        }
        let change = |now: &Value| match restored(now, self.cluster.name()) {
            Some(patch) => Ok(Some(patch)),
            None if binding::target(now, self.cluster.name()).is_some() => Ok(None),
            None => Err(Reason::Refused.because(format!(
                "the eviction of {} has ended meanwhile",
                binding::template(now)
            ))),
        };
        self.plane.amend(kind, place, change).await.map(drop)
    }
}

/// The patch that puts an evicted cluster back. Divided replicas are taken back from the others, or
/// the scheduler would scale all of them down.
fn restored(bound: &Value, cluster: &str) -> Option<Value> {
    let task = binding::eviction(bound, cluster)?;
    let count = |target: &Value| target["replicas"].as_i64().unwrap_or_default();
    let mut targets = bound.items("/spec/clusters").to_vec();
    // Left a choice, the scheduler may keep the replacement.
    let constraints = bound.items("/spec/placement/spreadConstraints");
    if constraints
        .iter()
        .any(|it| it["spreadByField"] == "cluster" && it["maxGroups"] == 1)
    {
        targets.clear();
    }
    if binding::is_divided(bound) {
        let surplus = targets.iter().map(count).sum::<i64>() + count(task) - count(&bound["spec"]);
        for _ in 0..surplus {
            if let Some(largest) = targets.iter_mut().max_by_key(|it| count(it)) {
                largest["replicas"] = (count(largest) - 1).into();
            }
        }
        targets.retain(|it| count(it) > 0);
    }
    let mut target = json!({"name": cluster});
    if count(task) > 0 {
        target["replicas"] = count(task).into();
    }
    targets.push(target);
    let tasks = Vec::from_iter(
        bound
            .items("/spec/gracefulEvictionTasks")
            .iter()
            .filter(|it| it["fromCluster"] != cluster),
    );
    Some(
        json!({"spec": {"clusters": targets, "gracefulEvictionTasks": (!tasks.is_empty()).then_some(tasks)}}),
    )
}

/// Errs towards yes, since it counts each cluster as a region, zone and provider of its own.
fn is_overspread(bound: &Value, cluster: &str) -> bool {
    let count = restored(bound, cluster).map_or(0, |patch| patch.items("/spec/clusters").len());
    let limits = bound
        .items("/spec/placement/spreadConstraints")
        .iter()
        .filter_map(|it| it["maxGroups"].as_u64());
    limits
        .filter(|most| *most > 0)
        .any(|most| count as u64 > most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheduler_is_never_left_to_choose_between_a_rescued_cluster_and_its_replacement() {
        let bound = |most: u64, clusters: Value| {
            json!({"spec": {"placement": {"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": most}]},
            "clusters": clusters, "gracefulEvictionTasks": [{"fromCluster": "c"}]}})
        };
        let single = bound(1, json!([{"name": "a"}]));
        assert_eq!(
            restored(&single, "c").unwrap()["spec"]["clusters"],
            json!([{"name": "c"}])
        );
        let two = json!([{"name": "a"}, {"name": "b"}]);
        assert_eq!(
            [single, bound(2, two.clone()), bound(3, two)].map(|it| is_overspread(&it, "c")),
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
            restored(&bound, "c"),
            Some(
                json!({"spec": {"clusters": even, "gracefulEvictionTasks": [{"fromCluster": "d"}]}})
            )
        );
    }
}
