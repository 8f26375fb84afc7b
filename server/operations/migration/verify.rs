//! Observes in the members that Karmada took each object over and changed nothing.

use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::diff::differences;
use model::finding::Code;
use model::key::Key;
use model::markers::{self, TEMPLATE_UID};
use model::novelty::Shown;
use model::object::Object;
use model::work::Work;
use serde_json::Value;

use super::baseline::{Pods, Verdict, Verdicts, is_observed};
use super::job::MigrationRun;
use super::outline;
use super::outline::Instance;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::failure;
use crate::base::wait::wait;
use crate::engine::Rewriting;
use crate::jobs::Probe;

/// Karmada retries a failed write at once, so a passing fault has mended by then.
const SECOND_CHANCE: Duration = Duration::from_secs(10);

impl MigrationRun<'_> {
    pub async fn verify(&self) -> Result<()> {
        let groups = &self.outline.groups;
        let instances = outline::instances(groups);

        // The control plane is far cheaper to ask, so the members are read only once it reports them written.
        let manifests = self.written_manifests(&instances).await?;
        let live = self.worker.until(|| async {
            let live = self.worker.live(&instances).await?;
            let lagging = instances
                .iter()
                .zip(&manifests)
                .find(|((key, instance), manifest)| {
                    !live
                        .get(key, &instance.cluster)
                        .is_some_and(|live| is_written_from(live, manifest) && is_observed(live))
                });
            Ok(match lagging {
                Some(((key, instance), _)) => Probe::Awaiting(format!(
                    "{} to show {key} as managed and observed",
                    instance.cluster
                )),
                None => Probe::Ready(live),
            })
        });
        let live = live.await?;
        let pods = Pods::of(|cluster| self.worker.member(cluster), &live).await?;

        let baselines = map_at_once(groups, |group| self.look_back(group, &live)).await?;
        if baselines.iter().flatten().count() != instances.len() {
            return Err(Error::internal("a commit left no baseline"));
        }

        let shown = Shown::new(&self.worker.context.approved, None);
        let mut verdicts = Verdicts::default();
        for (((key, instance), before), manifest) in instances
            .into_iter()
            .zip(baselines.iter().flatten())
            .zip(&manifests)
        {
            let live = live.get(key, &instance.cluster).unwrap_or(&Value::Null);
            let mut differences = differences(live, manifest);
            differences.retain(|difference| !before.accepted.contains(&difference.path));
            let verdict = match before.judge(key, instance, live, &pods, &shown)? {
                Verdict::Kept(_) if !differences.is_empty() => {
                    let message = format!("{key} differs from its Work in {}", instance.cluster);
                    Verdict::Harmed(Finding {
                        differences,
                        ..Code::ObjectChanged.about(key, &instance.cluster, message)
                    })
                }
                verdict => verdict,
            };
            verdicts.add(
                key,
                instance,
                verdict,
                [ObjectState::Managed, ObjectState::Committed],
            );
        }
        verdicts.conclude(self.worker).await?;
        let extended = groups
            .iter()
            .filter(|group| group.is_extension)
            .flat_map(|group| &group.items);
        each_at_once(extended, |item| self.merge_overrides(&item.key)).await
    }

    /// Only now can the template take the shape that its new clusters need. No member changes by that.
    async fn merge_overrides(&self, key: &Key) -> Result<()> {
        let merge = async {
            let rewriting = Rewriting::repair(&mut self.worker.reader().await?, key).await?;
            if let Some(rewriting) = rewriting.filter(|rewriting| !rewriting.is_required()) {
                rewriting.require_rights(&self.worker.plane).await?;
                self.worker
                    .log(format!(
                        "merging the overrides of {key} into {}",
                        rewriting.policy()
                    ))
                    .await?;
                rewriting.write(&self.worker.plane).await?;
            }
            Ok::<_, Error>(())
        };
        match merge.await {
            Err(error) if matches!(error.reason, Reason::Forbidden | Reason::Refused) => {
                self.worker
                    .log(format!(
                        "the overrides of {key} stay apart until it is repaired: {}",
                        error.detail
                    ))
                    .await
            }
            merged => merged,
        }
    }

    /// Fails if a member keeps rejecting Karmada's write.
    async fn written_manifests(&self, instances: &[(&Key, &Instance)]) -> Result<Vec<Value>> {
        let attempts = || self.attempts(instances);
        let mut works = attempts().await?;
        let are_written = |works: &Vec<Work>| works.iter().all(|work| work.failure().is_none());
        if !are_written(&works) {
            works = wait(SECOND_CHANCE, attempts, are_written).await?.seen;
        }
        let rejections: Vec<_> = instances
            .iter()
            .zip(&works)
            .filter_map(|((key, Instance { cluster, .. }), work)| {
                let message = format!(
                    "{cluster} rejects Karmada's write to {key} ({}); its policy is \
             suspended there, so retry the job once that is mended, or roll it back",
                    work.failure()?
                );
                Some(Code::TakeoverRejected.about(key, cluster, message))
            })
            .collect();
        if !rejections.is_empty() {
            return Err(failure(Reason::Unverified, rejections));
        }
        Ok(works.iter().map(|work| work.manifest().clone()).collect())
    }

    /// Waits until Karmada has tried to write each, and returns their Works.
    pub async fn attempts(&self, instances: &[(&Key, &Instance)]) -> Result<Vec<Work>> {
        map_at_once(instances.iter(), |(key, instance)| {
            self.worker.until(|| self.attempted(key, &instance.cluster))
        })
        .await
    }

    /// The Work, once Karmada says that it has tried to write it.
    async fn attempted(&self, key: &Key, cluster: &str) -> Result<Probe<Work>> {
        let is_released = |work: &Work| !work.is_suspended() && work.preserves();
        Ok(
            match self
                .worker
                .karmada
                .work(key, cluster)
                .await?
                .filter(is_released)
            {
                None => Probe::Awaiting(format!(
                    "the commit to reach the Work of {key} in {cluster}"
                )),
                Some(work) if work.is_dispatching() && work.condition("Applied").is_some() => {
                    Probe::Ready(work)
                }
                Some(_) => Probe::Awaiting(format!("Karmada to take {key} over in {cluster}")),
            },
        )
    }
}

fn is_written_from(live: &Value, manifest: &Value) -> bool {
    markers::is_managed(live) && live.annotation(TEMPLATE_UID) == manifest.annotation(TEMPLATE_UID)
}
