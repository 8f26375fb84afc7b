//! Observes in the members that Karmada took each object over and changed nothing.

use karmada_gateway_proto::v1::{Finding, ObjectState};
use serde_json::Value;

use super::baseline::{Pods, Verdict, Verdicts, is_observed};
use super::checks::Code;
use super::job::Run;
use super::key::Key;
use super::worker::{Probe, several_at_once};
use crate::error::{Error, Result};
use crate::karmada::diff::differences;
use crate::karmada::markers::{self, TEMPLATE_UID};
use crate::karmada::work;
use crate::object::Object;

impl Run<'_> {
    pub async fn verify(&self) -> Result<()> {
        let groups = &self.outline.groups;
        let instances = Vec::from_iter(groups.iter().flat_map(|group| group.instances()));
        let baselines = several_at_once(groups.iter().map(|group| self.baselines(group))).await?;
        let baselines: Option<Vec<_>> = baselines.into_iter().collect();
        let baselines = baselines.ok_or_else(|| Error::internal("a commit left no baseline"))?;

        // The control plane is far cheaper to ask, so the members are read only once it reports them written.
        let manifests = several_at_once(
            instances
                .iter()
                .map(|(key, it)| self.until(|| self.dispatched(key, &it.cluster))),
        )
        .await?;
        let live = self.until(|| async {
            let live = self.live(&instances).await?;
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
        let pods = Pods::of(|cluster| self.member(cluster), &live).await?;

        let mut verdicts = Verdicts::default();
        for (((key, instance), before), manifest) in instances
            .into_iter()
            .zip(baselines.iter().flatten())
            .zip(&manifests)
        {
            let live = live.get(key, &instance.cluster).unwrap_or(&Value::Null);
            let mut differences = differences(live, manifest);
            differences.retain(|difference| !before.accepted.contains(&difference.path));
            let verdict = match before.judge(key, instance, live, &pods)? {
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
        verdicts.conclude(self).await
    }

    /// The Work's manifest, once Karmada says that it has written it.
    async fn dispatched(&self, key: &Key, cluster: &str) -> Result<Probe<Value>> {
        let is_released = |work: &Value| !work::is_suspended(work) && work::preserves(work);
        let Some(work) = self.work(key, cluster).await?.filter(is_released) else {
            return Ok(Probe::Awaiting(format!(
                "the commit to reach the Work of {key} in {cluster}"
            )));
        };
        if work
            .condition("Applied")
            .is_some_and(|applied| applied["status"] == "True")
        {
            return Ok(Probe::Ready(work::manifest(&work).clone()));
        }
        let why = work::failure(&work).map(|why| format!(" ({why}; it will keep trying, and overwrite later edits, until the job is rolled back)"));
        Ok(Probe::Awaiting(format!(
            "Karmada to take {key} over in {cluster}{}",
            why.unwrap_or_default()
        )))
    }
}

fn is_written_from(live: &Value, manifest: &Value) -> bool {
    markers::is_managed(live) && live.annotation(TEMPLATE_UID) == manifest.annotation(TEMPLATE_UID)
}
