//! A leg's writes to bindings: pinning, steering, and letting the pinned copies go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use model::binding::{Binding, Target};
use model::key::Key;
use model::kinds::{CLAIMS, PODS};
use model::markers::is_managed;
use model::moves::steering::{Schedule, targets};
use model::moves::{Clusters, pin, typed as typed_placement};
use model::object::Object;
use model::selector::Selector;
use model::text::some_of;
use serde_json::{Value, json};

use super::itinerary::{Itinerary, Phase};
use super::leg::LegRun;
use super::readiness::until_gone;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;
use crate::engine::preserving::Pacer;
use crate::fleet::media::MERGE_PATCH;
use crate::fleet::{Edit, typed};
use crate::jobs::Probe;

impl LegRun<'_> {
    /// Patches the binding of one of the leg's objects, if that is still there.
    pub(super) async fn amend(
        &self,
        key: &Key,
        change: impl Fn(&Binding) -> Option<Value>,
    ) -> Result<()> {
        let change = |stored: &Value| {
            Ok(Some(typed(stored.clone())?)
                .filter(|binding| self.owns(key, binding))
                .and_then(|binding| change(&binding)))
        };
        self.worker
            .plane
            .amend(&key.binding(), change)
            .await
            .none_if(Reason::NotFound)
            .map(drop)
    }

    /// Keeps every copy that there is, and the scheduler off. What is taken along is pinned in the targets too, and so goes ahead.
    pub(super) async fn pin(&self) -> Result<()> {
        let job = self.worker.context.job_id();
        let pin = async |(key, is_scheduled): (&Key, bool)| {
            self.amend(key, |binding| {
                let ahead = self.leg.arriving.iter().filter(|_| !is_scheduled);
                let mut patch = pin::pin(
                    binding,
                    &ahead.map(|cluster| (cluster.clone(), 0)).collect(),
                    job,
                );
                if is_scheduled {
                    patch["spec"]["suspension"] = json!({"scheduling": true});
                }
                Some(patch)
            })
            .await
        };
        let own = self.leg.objects().map(|key| (key, true));
        each_at_once(
            Vec::from_iter(own.chain(self.leg.carried.iter().map(|key| (key, false)))),
            &pin,
        )
        .await
    }

    /// Hands an object back to the scheduler. The new clusters are pinned too, so that nothing takes a copy out unseen.
    pub(super) async fn steer(&self, key: &Key, origin: &Schedule) -> Result<()> {
        let schedule = |binding: &Binding| self.leg.steering.schedule(key, origin, &binding.spec);
        if !typed_placement(&self.leg.after)
            .cluster_affinities
            .is_empty()
            && let Some(binding) = self.binding(key).await?
            && let Some(Schedule { group, .. }) =
                schedule(&binding).filter(|wanted| wanted.group != Schedule::of(&binding).group)
        {
            let (name, edit) = (
                key.binding(),
                Edit::Patch {
                    media_type: MERGE_PATCH,
                    subresource: Some("status"),
                },
            );
            self.worker
                .plane
                .write(
                    &name.kind,
                    name.place(),
                    edit,
                    &json!({"status": {"schedulerObservingAffinityName": group}}),
                )
                .await?;
        }
        self.amend(key, |binding| {
            let wanted = schedule(binding).map(|schedule| schedule.clusters);
            let mut patch = pin::pin(
                binding,
                &wanted.clone().unwrap_or_default(),
                self.worker.context.job_id(),
            );
            patch["spec"]["suspension"] = json!({"scheduling": null});
            wanted
                .iter()
                .for_each(|shares| patch["spec"]["clusters"] = targets(shares));
            Some(patch)
        })
        .await
    }

    /// Deletes the head in these clusters while the scheduler is kept off, and waits until its pods have gone.
    pub(super) async fn stop(&self, clusters: &Clusters) -> Result<()> {
        let (worker, head) = (self.worker, &self.leg.head);
        worker
            .log(format!("{head}: stopping it in {}", some_of(clusters)))
            .await?;
        self.amend(head, |binding| {
            let mut shares = Schedule::of(binding).clusters;
            shares.retain(|cluster, _| !clusters.contains(cluster));
            Some(json!({"spec": {"clusters": targets(&shares)}}))
        })
        .await?;
        self.settle(head, false).await?;
        let Some(template) = worker.plane.lookup(head).await? else {
            return Ok(());
        };
        let labels = Selector::of(&template["spec"]["selector"]).text();
        for cluster in clusters {
            let member = worker.member(cluster);
            let has_stopped = || async {
                let pods = match &labels {
                    Some(labels) => member.list_metadata(&PODS, &head.namespace, labels).await?,
                    None => Vec::new(),
                };
                Ok(Probe::ready_if(
                    pods.is_empty()
                        && worker.karmada.work(head, cluster).await?.is_none()
                        && member.lookup(head).await?.is_none(),
                    || format!("{head} to stop in {cluster}"),
                ))
            };
            worker
                .context
                .until(self.itinerary.pace.timeout, has_stopped)
                .await?;
        }
        Ok(())
    }

    /// With `is_needed`, the copies are let go whatever they are.
    pub(super) async fn settle(&self, key: &Key, is_needed: bool) -> Result<Clusters> {
        if self.binding(key).await?.is_none() {
            return Ok(Clusters::new());
        }
        settle(
            self.worker,
            key,
            &|cluster| is_needed || self.itinerary.keeps(key, cluster),
            self.leg.preserves,
        )
        .await
    }
}

/// Waits until an unpinned object has left those of the `visited` clusters that it is no longer placed in.
///
/// What `settle` returns is not enough, since an earlier attempt may have ended the pin.
pub(super) async fn see_off(
    worker: &Worker<'_>,
    key: &Key,
    mut visited: Clusters,
) -> Result<Vec<String>> {
    let binding = worker.karmada.binding(key).await?.unwrap_or_default();
    let is_evicted = |cluster: &str| binding.spec.eviction(cluster).is_some();
    visited
        .retain(|cluster| !binding.clusters().contains(cluster.as_str()) && !is_evicted(cluster));
    let remarks = until_gone(worker, key, &visited).await?;
    worker.align_works(key).await?;
    Ok(remarks)
}

/// Several workloads may take one object along, so its pin lasts until all have moved.
pub async fn settle_carried(worker: &Worker<'_>, itinerary: &Itinerary) -> Result<()> {
    let (mut unsettled, mut abandoned) = (BTreeSet::new(), BTreeSet::new());
    let mut visited = BTreeMap::<_, Clusters>::new();
    let carrying =
        (0..itinerary.legs.len()).filter(|index| !itinerary.legs[*index].carried.is_empty());
    for run in LegRun::open_all(worker, itinerary, carrying).await? {
        for key in &run.leg.carried {
            visited
                .entry(key.clone())
                .or_default()
                .extend(run.visited(&run.origin()));
        }
        if ![Phase::Idle, Phase::Done].contains(&run.progress.phase) {
            unsettled.extend(run.leg.carried);
        } else if run.leg.preserves && run.binding(&run.leg.head).await?.is_none() {
            // Its pods run on after their template.
            abandoned.extend(run.leg.carried);
        }
    }
    let settle = async |(key, preserves): &(Key, bool)| {
        let mut left = settle(
            worker,
            key,
            &|cluster| abandoned.contains(key) || itinerary.keeps(key, cluster),
            *preserves,
        )
        .await?;
        left.extend(visited.get(key).into_iter().flatten().cloned());
        let remarks = see_off(worker, key, left).await?;
        worker.context.report(Vec::new(), remarks).await
    };
    each_at_once(
        Vec::from_iter(
            itinerary
                .carried
                .iter()
                .filter(|(key, _)| !unsettled.contains(key)),
        ),
        &settle,
    )
    .await
}

/// Ends a pin, and returns the clusters that the object thereby leaves. If one `keeps` it, it stays in those, unmanaged.
///
/// Karmada reads that choice from each Work, and copies it from the policy again with any edit. So the pin is ended
/// only on the version of the binding whose Works have been seen.
async fn settle(
    worker: &Worker<'_>,
    key: &Key,
    keeps: &(dyn Fn(&str) -> bool + Sync),
    preserves: bool,
) -> Result<Clusters> {
    let pacer = Pacer::new(worker.context.is_repeated());
    let look = || async {
        let Some(binding) = worker
            .karmada
            .binding(key)
            .await?
            .filter(|binding| pin::mover(binding).is_some() && !binding.is_being_deleted())
        else {
            return Ok(Probe::Ready(Clusters::new()));
        };
        if !has_followed(worker, &binding).await? {
            return Ok(Probe::Awaiting(format!(
                "{key} to follow the workloads that take it along"
            )));
        }
        let surplus = pin::surplus(&binding);
        let works: Vec<_> = map_at_once(&surplus, |cluster| worker.karmada.work(key, cluster))
            .await?
            .into_iter()
            .flatten()
            .collect();
        // Karmada would try for ever to release what it has never written.
        let mut is_written = false;
        for work in &works {
            if !keeps(work.cluster()) {
                continue;
            }
            let live = worker.member(work.cluster()).lookup(key).await;
            if live.is_ok() && work.condition("Applied").is_none() && !work.is_suspended() {
                return Ok(Probe::Awaiting(format!(
                    "Karmada's first write of {key} in {}",
                    work.cluster()
                )));
            }
            is_written |= live.map_or(work.failure().is_none() || key.is(&CLAIMS), |live| {
                live.as_ref().is_some_and(is_managed)
            });
        }

        let flag = binding.spec.preserve_resources_on_deletion;
        if !works.is_empty() && flag != is_written {
            // The binding outlasts its template for a moment, and that deletion must do what the policy says.
            if pacer.may_change(flag, &works, Instant::now())
                && worker
                    .plane
                    .lookup(key)
                    .await
                    .none_if(Reason::Forbidden)?
                    .is_none_or(|template| template.is_some())
            {
                worker
                    .plane
                    .merge(
                        &key.binding(),
                        &json!({"spec": {"preserveResourcesOnDeletion": is_written}}),
                    )
                    .await?;
            }
        } else if works.iter().all(|work| work.preserves() == is_written) {
            let is_as_seen = |stored: &Value| {
                stored["metadata"]["generation"] == binding["metadata"]["generation"]
            };
            let unpinned = pin::unpin(&binding, preserves);
            let stored = worker
                .plane
                .amend(&key.binding(), |stored| {
                    Ok(is_as_seen(stored).then(|| unpinned.clone()))
                })
                .await?;
            let is_pinned = |stored: &Value| {
                stored.items("/spec/requiredBy") != unpinned.items("/spec/requiredBy")
                    && pin::mover(stored).is_some()
            };
            if stored.is_none_or(|stored| !is_pinned(&stored)) {
                return Ok(Probe::Ready(surplus));
            }
        }
        Ok(Probe::Awaiting(format!(
            "the Works of {key} to be ready for deletion"
        )))
    };
    worker.until(look).await
}

/// Whether a dependency has the present clusters of each workload that takes it along.
async fn has_followed(worker: &Worker<'_>, binding: &Binding) -> Result<bool> {
    let leaders = Vec::from_iter(
        binding
            .spec
            .required_by
            .iter()
            .filter(|entry| entry.name != binding.name()),
    );
    let key = |name: &str| Key {
        name: name.to_owned(),
        ..binding.key()
    };
    let stored = worker
        .karmada
        .lookup_all::<Binding>(leaders.iter().map(|entry| key(&entry.name)).collect())
        .await?;
    let names =
        |targets: &[Target]| Clusters::from_iter(targets.iter().map(|target| target.name.clone()));
    Ok(leaders.iter().all(|entry| {
        stored
            .get(&key(&entry.name))
            .is_none_or(|leader| names(&leader.spec.clusters) == names(&entry.clusters))
    }))
}
