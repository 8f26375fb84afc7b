//! The release step: checks each Work once more, then deletes the templates or narrows their policies.

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::object::Object;
use model::snapshot::Live;
use serde_json::Value;

use super::job::{BASELINES, Run};
use super::needs::Released;
use super::{hazards, withdrawal};
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::refusal;
use crate::jobs::Probe;
use crate::operations::migration::baseline::{Baseline, Pods};
use crate::operations::migration::extension::{self, CLUSTER_NAMES};
use crate::operations::migration::manifests::preserves;
use crate::operations::migration::outline::Instance;
use crate::operations::migration::prove::{unseen_change, was_shown};

impl Run<'_> {
    pub async fn release(&self) -> Result<()> {
        let worker = self.worker;
        let instances = self.release.instances();
        // A workload takes its followers with it, so all are checked before the first is let go.
        let (live, changes) = self.check(&instances).await?;
        if self.baselines().await?.is_none() {
            let pods = Pods::of(|cluster| worker.member(cluster), &live).await?;
            let take = |(key, instance): &(&Key, &Instance)| {
                Baseline::take(
                    live.get(key, &instance.cluster).unwrap_or(&Value::Null),
                    &instance.cluster,
                    &pods,
                    &changes,
                )
            };
            let baselines = instances.iter().map(take).collect::<Result<Vec<_>>>()?;
            let note = (
                BASELINES.to_owned(),
                serde_json::to_value(baselines).map_err(Error::internal)?,
            );
            self.report_all(ObjectState::Releasing, Some(note)).await?;
        }
        several_at_once(
            self.release
                .narrowed
                .iter()
                .map(|(policy, clusters)| self.narrow(policy, clusters)),
        )
        .await?;
        for definitions in [false, true] {
            let wave: Vec<_> = self
                .release
                .items
                .iter()
                .filter(|item| item.key.is_definition() == definitions)
                .collect();
            several_at_once(
                wave.iter()
                    .filter(|item| item.is_whole)
                    .map(|item| self.delete_template(item)),
            )
            .await?;
            several_at_once(
                wave.iter()
                    .map(|item| worker.until(|| self.works_gone(item))),
            )
            .await?;
        }
        Ok(())
    }

    /// The live objects, and the accepted changes, provided that no Work would delete its object or change it unseen.
    async fn check(&self, instances: &[(&Key, &Instance)]) -> Result<(Live, Vec<Finding>)> {
        let worker = self.worker;
        let works = several_at_once(
            instances
                .iter()
                .map(|(key, instance)| worker.karmada.work(key, &instance.cluster)),
        )
        .await?;
        let live = worker.live(instances).await?;
        let mut changes = Vec::new();
        for ((key, Instance { cluster, .. }), work) in instances.iter().zip(&works) {
            // An earlier attempt has let it go.
            let Some(work) = work.as_ref().filter(|work| !work.is_being_deleted()) else {
                continue;
            };
            if !work.preserves() {
                return Err(refusal(Code::CannotPreserve.about(
                    key,
                    cluster,
                    format!(
                        "something has stopped the Work of {key} in {cluster} from preserving it"
                    ),
                )));
            }
            if withdrawal::is_held(work)
                && withdrawal::is_rejected(Some(work), live.get(key, cluster))
                && self
                    .release
                    .rejected()
                    .any(|rejected| rejected == (*key, cluster.as_str()))
            {
                continue;
            }
            changes.extend(hazards::of_release(
                key,
                cluster,
                Some(work),
                live.get(key, cluster),
            ));
        }
        let shown = Vec::from_iter(&self.release.findings);
        match changes
            .iter()
            .filter(|change| !was_shown(change, &shown))
            .cloned()
            .collect::<Vec<_>>()
        {
            unseen if unseen.is_empty() => Ok((live, changes)),
            unseen => Err(unseen_change(unseen)),
        }
    }

    async fn narrow(&self, key: &Key, clusters: &[String]) -> Result<()> {
        let policy = self
            .worker
            .plane
            .get(&key.kind, &key.namespace, &key.name)
            .await?;
        let patch = extension::without(&policy, clusters);
        if patch.items(CLUSTER_NAMES).is_empty() || !preserves(&policy) {
            return Err(
                Reason::Refused.because(format!("something else has changed {key} since the plan"))
            );
        }
        self.worker
            .patch(
                key,
                &policy,
                &patch,
                format!("taking {} out of {key}", clusters.join(", ")),
            )
            .await
            .map(drop)
    }

    async fn delete_template(
        &self,
        Released {
            key,
            template_uid,
            instances,
            ..
        }: &Released,
    ) -> Result<()> {
        let worker = self.worker;
        let Some(template) = worker
            .plane
            .lookup(key)
            .await?
            .filter(|template| template.uid() == template_uid)
        else {
            return Ok(());
        };
        let is_known = |cluster: &str| instances.iter().any(|instance| instance.cluster == cluster);
        let binding = worker.karmada.binding(key).await?.unwrap_or_default();
        let why = if !binding.clusters().into_iter().all(is_known) {
            "it has been placed in another cluster"
        } else if worker.defines_templates(&template).await? {
            "the control plane has objects of its type"
        } else {
            self.check(
                &instances
                    .iter()
                    .map(|instance| (key, instance))
                    .collect::<Vec<_>>(),
            )
            .await?;
            return worker.delete(key, &template).await;
        };
        Err(refusal(Code::ObjectChanged.about(
            key,
            CONTROL_PLANE,
            format!("the template of {key} stays, because {why} since the plan"),
        )))
    }

    async fn works_gone(
        &self,
        Released {
            key,
            instances,
            is_whole,
            rejected_in,
            ..
        }: &Released,
    ) -> Result<Probe<()>> {
        for cluster in rejected_in {
            withdrawal::let_go(self.worker, key, cluster).await?;
        }
        let mut are_gone = !is_whole || self.worker.karmada.binding(key).await?.is_none();
        for instance in instances {
            are_gone = are_gone
                && self
                    .worker
                    .karmada
                    .work(key, &instance.cluster)
                    .await?
                    .is_none();
        }
        Ok(Probe::ready_if(are_gone, || {
            format!("Karmada to let {key} go")
        }))
    }
}
