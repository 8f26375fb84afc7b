//! A rollout as a job: one step for each wave.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use karmada_gateway_proto::v1::Wave;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::{Instance, Key};
use serde::{Deserialize, Serialize};

use super::revisions::Revisions;
use crate::base::error::{Reason, Result};
use crate::base::refusal::failure;
use crate::engine::{Operation, Step, Worker};
use crate::jobs::{Context, Flow, Probe};
use crate::operations::propagation::delivery::{
    Observation, Observations, Observer, first_trouble,
};
use crate::operations::propagation::lifting;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub pause_ids: Vec<String>,

    pub reason: String,
    pub waves: Vec<Wave>,
    pub timeout: Duration,
    /// In the order of the job's objects.
    pub instances: Vec<Instance>,
    /// The carried dependencies, which rightly go if the new revision no longer refers to them.
    pub followers: BTreeSet<Key>,
    pub revisions: Revisions,
}

/// A wave, by its index.
#[derive(Clone, Copy, Debug)]
pub struct WaveStep(usize);

impl Step for WaveStep {
    fn name(self) -> String {
        format!("wave-{}", self.0 + 1)
    }
}

pub fn locks(pause_ids: &[String]) -> BTreeSet<String> {
    pause_ids
        .iter()
        .map(|id| format!("the pause {id}"))
        .collect()
}

pub fn clusters_of(waves: &[Wave]) -> ClusterSet {
    ClusterSet::of(waves.iter().flat_map(|wave| &wave.clusters))
}

#[async_trait]
impl Operation for Rollout {
    type Step = WaveStep;

    const KIND: &'static str = "rollout";
    /// Stopping takes nothing back, so it is always possible.
    const POINT_OF_NO_RETURN: Option<WaveStep> = None;

    fn steps(&self) -> Vec<WaveStep> {
        (0..self.waves.len()).map(WaveStep).collect()
    }

    fn locks(&self) -> BTreeSet<String> {
        locks(&self.pause_ids)
    }

    async fn run(&self, WaveStep(index): WaveStep, worker: &Worker<'_>) -> Result<Flow> {
        let wave = &self.waves[index];
        let watch = HealthWatch {
            context: worker.context,
            observer: Observer::new(worker),
            rollout: self,
        };
        // An approval may have taken hours, in which the earlier waves could have gone bad.
        watch
            .until_healthy(&clusters_of(&self.waves[..index]), Duration::ZERO)
            .await?;
        let clusters = ClusterSet::of(&wave.clusters);
        lifting::lift_all(worker, &self.pause_ids, &clusters, &self.reason).await?;
        let soak = wave.soak.and_then(|soak| soak.to_std()).unwrap_or_default();
        watch
            .until_healthy(&clusters_of(&self.waves[..=index]), soak)
            .await?;
        worker
            .log(format!("the objects are healthy in {clusters}"))
            .await?;
        Ok(if wave.require_approval() {
            Flow::AwaitApproval(Vec::new())
        } else {
            Flow::Next
        })
    }
}

struct HealthWatch<'a> {
    context: &'a Context,
    observer: Observer<'a>,
    rollout: &'a Rollout,
}

impl HealthWatch<'_> {
    /// Only health that was seen counts, so the soak starts again after a break or a restart.
    async fn until_healthy(&self, clusters: &ClusterSet, soak: Duration) -> Result<()> {
        let last_chance = Instant::now() + self.rollout.timeout + soak;
        loop {
            let timeout = self
                .rollout
                .timeout
                .min(last_chance.saturating_duration_since(Instant::now()));
            let awaited = |observations: &Observations| {
                let is_stuck = observations
                    .iter()
                    .any(|(_, seen)| matches!(seen, Observation::Stuck(_)));
                first_trouble(observations).filter(|_| !is_stuck)
            };
            let observations = self
                .context
                .wait(timeout, || self.look(clusters), awaited)
                .await?
                .seen;
            self.conclude(self.observer.explained(observations).await?)
                .await?;
            let healthy_since = Instant::now();
            let soaking = self.context.until(Duration::MAX, || async {
                if healthy_since.elapsed() >= soak {
                    return Ok(Probe::Ready(None));
                }
                let observations = self.look(clusters).await?;
                Ok(match first_trouble(&observations) {
                    Some(trouble) => Probe::Ready(Some((trouble, observations))),
                    None => Probe::Awaiting(format!("a soak of {}s", soak.as_secs())),
                })
            });
            match soaking.await? {
                None => return Ok(()),
                // Without this, a workload that keeps flapping would be watched for ever.
                Some((_, observations)) if Instant::now() > last_chance => {
                    return self.conclude(observations).await;
                }
                Some((trouble, _)) => {
                    self.context
                        .log(format!("the soak starts again, because of {trouble}"))
                        .await?
                }
            }
        }
    }

    /// The templates are read last, so that what was seen healthy is known to be the planned revision.
    async fn look(&self, clusters: &ClusterSet) -> Result<Observations> {
        let (records, mut reader) = self.observer.read(&self.rollout.pause_ids).await?;
        let present = lifting::instances(&reader.snapshot, &records, clusters);
        let gone = self.rollout.instances.iter().filter(|instance| {
            clusters.contains(&instance.1)
                && !self.rollout.followers.contains(&instance.0)
                && present.binary_search(instance).is_err()
        });
        let gone: Vec<_> = gone
            .map(|instance| {
                (
                    instance.clone(),
                    Observation::Stuck("it has left the cluster".to_owned()),
                )
            })
            .collect();
        let mut observations = self
            .observer
            .deliveries(&reader.snapshot, present, true)
            .await;
        observations.extend(gone);
        reader
            .require_templates(self.rollout.revisions.keys())
            .await?;
        match self.rollout.revisions.changes(&reader.snapshot)? {
            changes if changes.is_empty() => Ok(observations),
            changes => Err(failure(Reason::Refused, changes)),
        }
    }

    async fn conclude(&self, observations: Observations) -> Result<()> {
        let place = |instance: &Instance| self.rollout.instances.binary_search(instance).ok();
        let objects = observations
            .iter()
            .filter_map(|(instance, seen)| Some((place(instance)?, seen.result(instance))))
            .collect();
        self.context.report(objects, Vec::new()).await?;
        let failures: Vec<_> = observations
            .iter()
            .filter_map(|((key, cluster), seen)| {
                let message = format!(
                    "{key} is not healthy in {cluster} ({}); the later waves stay paused",
                    seen.trouble()?
                );
                Some(Code::WaveFailed.about(key, cluster, message))
            })
            .collect();
        if failures.is_empty() {
            Ok(())
        } else {
            Err(failure(Reason::Unverified, failures))
        }
    }
}
