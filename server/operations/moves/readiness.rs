//! Watches the members for a leg: until its new copies are healthy, and until its old ones have gone.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use model::binding::Binding;
use model::cluster_set::ClusterSet;
use model::health::Health;
use model::key::Key;
use model::kinds::PODS;
use model::markers::is_managed;
use model::moves::progress::{health, lag, shrinking, witnesses};
use model::moves::steering::Schedule;
use model::moves::{Clusters, typed};
use model::object::Object;
use model::policy::Policy;
use model::selector::Selector;
use model::text::some_of;
use model::workload;

use super::leg::LegRun;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;
use crate::jobs::Probe;

const MEMBER_DEADLINE: Duration = Duration::from_secs(10);

/// Only health that was seen counts, so the soak starts again after a break or a restart.
pub async fn until_ready(runs: &[LegRun<'_>], soak: Duration) -> Result<()> {
    let Some(first) = runs.first() else {
        return Ok(());
    };
    let healthy_since = Mutex::new(None);
    let look = || async {
        let awaited = map_at_once(runs, LegRun::attend)
            .await?
            .into_iter()
            .flatten()
            .next();
        let has_soaked = healthy_since.lock().is_ok_and(|mut since| {
            *since = since.or(Some(Instant::now())).filter(|_| awaited.is_none());
            since.is_some_and(|since| since.elapsed() >= soak)
        });
        Ok(Probe::ready_if(has_soaked, || {
            awaited.unwrap_or_else(|| format!("a soak of {}s", soak.as_secs()))
        }))
    };
    first
        .worker
        .context
        .until(first.itinerary.pace.timeout + soak, look)
        .await
}

async fn ready_members(worker: &Worker<'_>) -> Result<Clusters> {
    let members = worker.backend.fleet.members().await?;
    Ok(members
        .iter()
        .filter(|member| member.is_ready())
        .map(|member| member.name().to_owned())
        .collect())
}

fn unscheduled(binding: &Binding) -> Option<String> {
    let refusal = binding
        .condition("Scheduled")
        .filter(|scheduled| scheduled["status"] == "False");
    let why = refusal
        .map(|scheduled| format!(": {}", scheduled.text("/message")))
        .unwrap_or_default();
    (!binding.is_observed()).then(|| format!("the scheduler to place {}{why}", binding.template()))
}

/// Waits until an object has left these clusters. Returns a clause for each in which it has not gone for good.
pub async fn until_gone(
    worker: &Worker<'_>,
    key: &Key,
    clusters: &Clusters,
) -> Result<Vec<String>> {
    let look = async |cluster: &String| {
        if !ready_members(worker).await?.contains(cluster) {
            return Ok(Probe::Ready(Some(format!(
                "{cluster} is not ready, so Karmada takes {key} out only when it is back"
            ))));
        } else if worker.karmada.work(key, cluster).await?.is_some() {
            return Ok(Probe::Awaiting(format!(
                "Karmada to take {key} out of {cluster}"
            )));
        }
        Ok(
            match worker
                .member(cluster)
                .lookup(key)
                .await
                .none_if(Reason::Forbidden)?
                .flatten()
            {
                None if has_pods_left(worker, key, cluster).await? => {
                    Probe::Awaiting(format!("{cluster} to stop the pods of {key}"))
                }
                None => Probe::Ready(None),
                Some(live) if live.is_being_deleted() => {
                    Probe::Awaiting(format!("{cluster} to finalize {key}"))
                }
                Some(live) if is_managed(&live) => {
                    Probe::Awaiting(format!("{cluster} to show that {key} has left"))
                }
                Some(_) => Probe::Ready(Some(format!("{key} stays in {cluster}, unmanaged"))),
            },
        )
    };
    Ok(
        map_at_once(clusters, |cluster| worker.until(|| look(cluster)))
            .await?
            .into_iter()
            .flatten()
            .collect(),
    )
}

/// A member deletes a workload's pods only after the workload, and until then they run and need their dependencies.
async fn has_pods_left(worker: &Worker<'_>, key: &Key, cluster: &str) -> Result<bool> {
    if key.kind.group() != "apps" {
        return Ok(false);
    }
    let template = worker.plane.lookup(key).await?.unwrap_or_default();
    let labels = Selector::of(&template["spec"]["selector"])
        .text()
        .unwrap_or_default();
    let pods = worker
        .member(cluster)
        .list_metadata(&PODS, &key.namespace, &labels)
        .await;
    let mut pods = pods.none_if(Reason::Forbidden)?.into_iter().flatten();
    Ok(pods
        .any(|pod| !pod.is_being_deleted() && workload::has_made(&key.kind.kind, &key.name, &pod)))
}

impl LegRun<'_> {
    async fn attend(&self) -> Result<Option<String>> {
        let awaited = self.look().await?;
        if let Some(awaited) = &awaited {
            self.report_waiting(awaited).await?;
        }
        Ok(awaited)
    }

    /// What the leg still waits for. It fails if waiting will not help.
    async fn look(&self) -> Result<Option<String>> {
        let (leg, origin) = (&self.leg, self.origin());
        let binding = self
            .binding(&leg.head)
            .await?
            .ok_or_else(|| self.fault("its template has been deleted"))?;
        if binding.spec.placement != Some(typed(&leg.after)) {
            return Err(self.fault("something else has changed its placement"));
        } else if let Some(awaited) = unscheduled(&binding) {
            return Ok(Some(awaited));
        }
        let now = Schedule::of(&binding);
        let placed = now.names();
        let is_idle = binding.spec.is_workload() && binding.spec.replicas == 0;
        if placed.is_empty() && !is_idle
            || !self.is_reverting()
                && (!leg.arriving.is_subset(&placed) || !leg.leaving.is_disjoint(&placed))
        {
            return Err(self.fault(&format!(
                "the scheduler has chosen other clusters than planned: {}",
                some_of(placed)
            )));
        }

        // Only now is it known which of the held clusters grow.
        let held = shrinking(&origin.clusters, &now.clusters);
        if leg.runs_pods
            && binding
                .spec
                .suspension
                .clusters()
                .intersection(&ClusterSet::of(&origin.names()))
                != ClusterSet::of(&held)
        {
            self.hold(&held).await?;
        }
        let ready = ready_members(self.worker).await?;
        for cluster in witnesses(leg, &origin.clusters, &now.clusters, |cluster| {
            ready.contains(cluster)
        }) {
            let why = match leg.runs_pods || leg.signal.is_some() && !leg.leaving.is_empty() {
                true => self.why_unhealthy(&binding, &cluster, true).await?,
                false => self.why_absent(&leg.head, &cluster).await?,
            };
            if let Some(why) = why {
                return Ok(Some(format!("{} in {cluster}: {why}", leg.head)));
            }
        }
        Ok(None)
    }

    async fn why_unhealthy(
        &self,
        binding: &Binding,
        cluster: &str,
        needs_health: bool,
    ) -> Result<Option<String>> {
        let head = &self.leg.head;
        let work = self.worker.karmada.work(head, cluster).await?;
        let live = match work
            .as_ref()
            .filter(|work| work.has_condition("Applied", "True") && !work.is_suspended())
        {
            None => None,
            Some(_) => match self
                .worker
                .member(cluster)
                .with_timeout(MEMBER_DEADLINE)
                .lookup(head)
                .await
            {
                Err(error) if error.reason != Reason::Forbidden => {
                    return Ok(Some(format!("it cannot be read: {error}")));
                }
                live => live?,
            },
        };
        let lag = lag(&binding.spec, work.as_ref(), live.as_ref());
        match live
            .filter(|_| lag.is_none() && needs_health)
            .map(|live| health(&self.leg, &live))
        {
            None | Some(Health::Healthy) => Ok(lag),
            Some(Health::Progressing(why)) => Ok(Some(why)),
            Some(Health::Failed(why)) => {
                Err(self.fault(&format!("it has failed in {cluster} ({why})")))
            }
        }
    }

    /// For what runs no pods. A member's own object counts, if the plan has said so.
    async fn why_absent(&self, key: &Key, cluster: &str) -> Result<Option<String>> {
        let Some(work) = self.worker.karmada.work(key, cluster).await? else {
            return Ok(Some(
                "Karmada has made no Work for it; an override may be failing".to_owned(),
            ));
        };
        let Some(why) = work.failure() else {
            return Ok((!work.has_condition("Applied", "True"))
                .then(|| "Karmada has not written it yet".to_owned()));
        };
        let has_own = self.itinerary.keeps(key, cluster)
            && self.worker.member(cluster).lookup(key).await?.is_some();
        Ok((!has_own).then(|| format!("Karmada cannot write it: {why}")))
    }

    pub(super) async fn until_companions_arrive(&self) -> Result<()> {
        for (key, origin) in self.leg.objects().zip(&self.progress.origins).skip(1) {
            let look = || async {
                let Some(binding) = self.binding(key).await? else {
                    return Ok(Probe::Ready(()));
                };
                let mut awaited = unscheduled(&binding);
                for cluster in Schedule::of(&binding).names().difference(&origin.names()) {
                    if awaited.is_none() {
                        awaited = self
                            .why_absent(key, cluster)
                            .await?
                            .map(|why| format!("{key} in {cluster}: {why}"));
                    }
                }
                let Some(awaited) = awaited else {
                    return Ok(Probe::Ready(()));
                };
                self.report_waiting(&awaited).await?;
                Ok(Probe::Awaiting(awaited))
            };
            self.worker
                .context
                .until(self.itinerary.pace.timeout, look)
                .await?;
        }
        for key in &self.leg.carried {
            for cluster in &self.leg.arriving {
                // Karmada leaves a member's own object alone, so a write that has failed counts too.
                let has_arrived = || async {
                    let work = self.worker.karmada.work(key, cluster).await?;
                    Ok(work.is_some_and(|work| work.condition("Applied").is_some())
                        || self.binding(key).await?.is_none())
                };
                self.worker
                    .wait_for(format!("{key} to arrive in {cluster}"), has_arrived)
                    .await?;
            }
        }
        Ok(())
    }

    /// Healthy new pods are not taken back while a source that was healthy at first has gone bad.
    pub(super) async fn until_sources_are_healthy(&self) -> Result<()> {
        let (head, origin) = (&self.leg.head, self.origin().clusters);
        let look = || async {
            let Some(binding) = self.binding(head).await? else {
                return Ok(Probe::Ready(()));
            };
            let now = Schedule::of(&binding).clusters;
            let is_relied_on = self.leg.runs_pods
                && shrinking(&now, &origin)
                    .iter()
                    .any(|grown| binding.is_running_in(grown));
            for source in shrinking(&origin, &now)
                .intersection(&self.progress.healthy)
                .filter(|_| is_relied_on)
            {
                let live = self
                    .worker
                    .member(source)
                    .with_timeout(MEMBER_DEADLINE)
                    .lookup(head)
                    .await;
                if !live.is_ok_and(|live| {
                    live.is_some_and(|live| health(&self.leg, &live) == Health::Healthy)
                }) {
                    let awaited = format!(
                        "{head} to be healthy again in {source}, before its new pods are taken back"
                    );
                    self.report_waiting(&awaited).await?;
                    return Ok(Probe::Awaiting(awaited));
                }
            }
            Ok(Probe::Ready(()))
        };
        self.worker
            .context
            .until(self.itinerary.pace.timeout, look)
            .await
    }

    /// Waits until the Works are as the policy has them again, and the clusters that `shrink` have their new counts.
    pub(super) async fn until_settled(
        &self,
        policy: Option<&Policy>,
        shrink: &Clusters,
    ) -> Result<()> {
        let head = &self.leg.head;
        let suspended = policy
            .map(|policy| policy.spec.suspension.clusters())
            .unwrap_or_default();
        let look = || async {
            let Some(binding) = self.binding(head).await? else {
                return Ok(Probe::Ready(()));
            };
            let mut awaited = (!binding
                .spec
                .suspension
                .clusters()
                .difference(&suspended)
                .is_empty())
            .then(|| format!("the hold on {head} to end"));
            for cluster in Schedule::of(&binding)
                .names()
                .iter()
                .filter(|cluster| !suspended.contains(cluster))
            {
                let work = self.worker.karmada.work(head, cluster).await?;
                if work.is_some_and(|work| {
                    work.is_suspended()
                        || work.preserves() != binding.spec.preserve_resources_on_deletion
                }) {
                    awaited = Some(format!(
                        "the Work of {head} in {cluster} to be as its policy has it"
                    ));
                } else if awaited.is_none()
                    && shrink.contains(cluster)
                    && ready_members(self.worker).await?.contains(cluster)
                {
                    awaited = self
                        .why_unhealthy(&binding, cluster, false)
                        .await?
                        .map(|why| format!("{head} in {cluster}: {why}"));
                }
            }
            Ok(awaited.map_or(Probe::Ready(()), Probe::Awaiting))
        };
        self.worker.until(look).await
    }
}
