//! What a wave must pass: its members have the planned revision, and are healthy with it.

use std::time::{Duration, Instant};

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Instance;
use model::snapshot::Snapshot;

use super::release::Release;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::failure;
use crate::base::wait::span;
use crate::engine::Worker;
use crate::engine::pauses::PauseRecord;
use crate::jobs::{Context, Probe};
use crate::operations::propagation::delivery::{
    self, Observation, Observations, Observer, first_trouble,
};
use crate::operations::propagation::lifting;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// How long a request lets members take to turn healthy.
pub fn timeout(given: Option<karmada_gateway_proto::Duration>) -> Result<Duration> {
    let timeout = span("timeout", given)?.unwrap_or(DEFAULT_TIMEOUT);
    if timeout.is_zero() {
        return Err(Error::invalid("timeout must be more than 0s"));
    }
    Ok(timeout)
}

pub struct Gate<'a> {
    context: &'a Context,
    observer: Observer<'a>,
    release: &'a Release,
    timeout: Duration,
}

impl<'a> Gate<'a> {
    pub fn new(worker: &'a Worker<'a>, release: &'a Release, timeout: Duration) -> Self {
        Self {
            context: worker.context,
            observer: Observer::new(worker),
            release,
            timeout,
        }
    }

    /// Waits until Karmada can write to a wave. Lifted sooner, it would get the release whenever that is, unwatched.
    ///
    /// True if it had to wait.
    pub async fn until_open(&self, clusters: &ClusterSet) -> Result<bool> {
        let look = || async {
            let (records, reader) = self.observer.read(&self.release.pause_ids).await?;
            let instances = lifting::instances(&reader.snapshot, &records, clusters);
            require_unheld(&reader.snapshot, &records, &instances)?;
            let down = instances
                .iter()
                .find(|(_, cluster)| !reader.snapshot.is_up(cluster));
            Ok(down.map_or(Probe::Ready(()), |(_, cluster)| {
                Probe::Awaiting(format!("{cluster} to be ready"))
            }))
        };
        if let Probe::Ready(()) = look().await? {
            return Ok(false);
        }
        self.context.until(self.timeout, look).await.map(|()| true)
    }

    /// Only health that was seen counts, so the soak starts again after a break or a restart.
    pub async fn until_healthy(&self, clusters: &ClusterSet, soak: Duration) -> Result<()> {
        let last_chance = Instant::now() + self.timeout + soak;
        loop {
            let timeout = self
                .timeout
                .min(last_chance.saturating_duration_since(Instant::now()));
            let awaited = |observations: &Observations| {
                let is_stuck = observations.iter().any(|(_, seen)| seen.is_stuck());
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
        const SEQUEL: &str = "during the rollout. The released clusters get that at once, and the rest stay paused until the job is retried";
        let release = self.release;
        let (records, mut reader) = self.observer.read(&release.pause_ids).await?;
        let present = lifting::instances(&reader.snapshot, &records, clusters);
        require_unheld(&reader.snapshot, &records, &present)?;
        let gone = release.instances.iter().filter(|instance| {
            clusters.contains(&instance.1) && present.binary_search(instance).is_err()
        });
        let gone: Vec<_> = gone
            .map(|instance| {
                let seen = if release.followers.contains(&instance.0) {
                    let why = "nothing refers to it any more, so Karmada no longer places it there";
                    Observation::Reached(ObjectState::Skipped, why.to_owned())
                } else {
                    Observation::Stuck("it has left the cluster".to_owned())
                };
                (instance.clone(), seen)
            })
            .collect();
        let mut observations = self
            .observer
            .deliveries(&reader.snapshot, present, Some(&release.checks))
            .await;
        reader.require_templates(release.revisions.keys()).await?;
        let snapshot = &reader.snapshot;
        delivery::mind_stale_works(snapshot, &mut observations);
        observations.extend(gone);
        let changes = release.revisions.changes(snapshot)?.into_iter();
        let findings: Vec<_> = changes
            .map(|(key, change)| change.finding(snapshot, &key, CONTROL_PLANE, SEQUEL))
            .collect();
        if findings.is_empty() {
            Ok(observations)
        } else {
            Err(failure(Reason::Refused, findings))
        }
    }

    async fn conclude(&self, observations: Observations) -> Result<()> {
        self.observer
            .report_among(&self.release.instances, &observations)
            .await?;
        let failures = failures(&observations);
        if failures.is_empty() {
            Ok(())
        } else {
            Err(failure(Reason::Unverified, failures))
        }
    }
}

/// A stuck copy cuts the wait short, so the copies that only lag then are not blamed with it.
fn failures(observations: &Observations) -> Vec<Finding> {
    let is_any_stuck = observations.iter().any(|(_, seen)| seen.is_stuck());
    let blamed = observations
        .iter()
        .filter(|(_, seen)| seen.is_stuck() == is_any_stuck);
    let finding = |((key, cluster), seen): &(Instance, Observation)| {
        let message = format!(
            "{key} is not healthy in {cluster} ({}); the later waves stay paused",
            seen.trouble()?
        );
        Some(Code::WaveFailed.about(key, cluster, message))
    };
    blamed.filter_map(finding).collect()
}

/// Someone has paused it since. Going on would leave the wave to whoever resumes that pause, with no gate.
fn require_unheld(
    snapshot: &Snapshot,
    records: &[PauseRecord],
    instances: &[Instance],
) -> Result<()> {
    let held = instances.iter().filter_map(|instance @ (key, cluster)| {
        let why = lifting::other_holders(snapshot, records, instance)?;
        Some(Code::WaveHeld.about(
            key,
            cluster,
            format!("{why}; retry the rollout when that is lifted"),
        ))
    });
    match Vec::from_iter(held) {
        findings if findings.is_empty() => Ok(()),
        findings => Err(failure(Reason::Refused, findings)),
    }
}

#[cfg(test)]
mod tests {
    use model::key::Key;
    use model::kinds::CONFIG_MAPS;

    use super::*;

    #[test]
    fn a_lagging_copy_is_blamed_only_if_none_is_stuck() {
        let all = [
            (
                "healthy",
                Observation::Reached(ObjectState::Healthy, String::new()),
            ),
            ("lagging", Observation::Lagging("not yet".to_owned())),
            ("stuck", Observation::Stuck("never".to_owned())),
        ]
        .map(|(cluster, seen)| {
            (
                (Key::new(&CONFIG_MAPS, "shop", "web"), cluster.to_owned()),
                seen,
            )
        });
        let blamed = |count| {
            Vec::from_iter(
                failures(&all[..count].to_vec())
                    .into_iter()
                    .map(|found| found.cluster),
            )
        };
        assert_eq!(blamed(1), [""; 0]);
        assert_eq!(blamed(2), ["lagging"]);
        assert_eq!(blamed(3), ["stuck"]);
    }
}
