//! The release step: checks each Work once more, then deletes the templates or narrows their policies.

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::markers::{TEMPLATE_UID, claimant};
use model::object::Object;
use model::policy::{CLUSTER_NAMES, without_clusters};
use model::snapshot::Live;
use model::work::Work;
use serde_json::{Value, json};
use std::collections::BTreeSet;

use super::job::{BASELINES, RollbackRun};
use super::needs::Released;
use super::{hazards, rejected};
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Expected, Reason, Result};
use crate::base::refusal::{refusal, refuse_unaccepted};
use crate::operations::migration::baseline::{Baseline, Pods};
use crate::operations::migration::checks;
use crate::operations::migration::manifests::preserves;
use crate::operations::migration::outline::Instance;
use crate::operations::migration::prove::{JOB_STOPS, refuse_unseen};

impl RollbackRun<'_> {
    pub async fn release(&self) -> Result<()> {
        let worker = self.worker;
        let instances = self.release.instances();
        // Karmada would make its last write on the day that such a member came back.
        let clusters: BTreeSet<_> = instances
            .iter()
            .map(|(_, instance)| instance.cluster.as_str())
            .collect();
        let members = worker.backend.fleet.members().await?;
        let unready = members
            .iter()
            .filter(|member| clusters.contains(member.name()))
            .filter_map(checks::of_cluster);
        refuse_unaccepted(&unready.collect::<Vec<_>>(), &[])?;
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
            let note = (BASELINES.to_owned(), json!(baselines));
            self.report_all(ObjectState::Releasing, Some(note)).await?;
        }
        each_at_once(&self.release.narrowed, |(policy, clusters)| {
            self.narrow(policy, clusters)
        })
        .await?;
        for definitions in [false, true] {
            let wave: Vec<_> = self
                .release
                .items
                .iter()
                .filter(|item| item.key.is_definition() == definitions)
                .collect();
            each_at_once(wave.iter().filter(|item| item.is_whole), |item| {
                self.delete_template(item)
            })
            .await?;
            each_at_once(wave.iter(), |item| {
                worker.wait_for(format!("Karmada to let {} go", item.key), || {
                    self.is_let_go(item)
                })
            })
            .await?;
        }
        Ok(())
    }

    /// A release that has begun cannot be held back, so this names the last writes that are still to come.
    pub async fn see_out(&self) -> Result<()> {
        let worker = self.worker;
        let look = || async {
            Ok(
                map_at_once(&self.release.items, |item| self.pending_writes(item))
                    .await?
                    .concat(),
            )
        };
        worker.until_disarmed(look).await?;
        let instances = self.release.instances();
        // Nothing is armed any more, so a caller who may not look must not keep the job undoing.
        let live = worker.live(&instances).await.none_if(Reason::Forbidden)?;
        let baselines = self.look_back(&live.unwrap_or_default()).await?;
        let each = instances.into_iter().zip(&baselines);
        let lost = each
            .filter_map(|((key, instance), baseline)| baseline.lost_edit(key, &instance.cluster));
        worker.context.add_findings(lost.collect());
        Ok(())
    }

    async fn pending_writes(&self, item: &Released) -> Result<Vec<Finding>> {
        let (worker, key) = (self.worker, &item.key);
        let template = worker.plane.lookup(key).await?;
        let template = template
            .filter(|template| template.uid() == item.template_uid && !template.is_being_deleted());
        let policy = match template.as_ref().and_then(claimant) {
            Some(policy) => worker.lookup(&policy).await?,
            None => None,
        };
        let mut armed = Vec::new();
        for Instance { cluster, .. } in &item.instances {
            let is_narrowed = |policy: &Value| {
                !item.is_whole
                    && !policy
                        .items(CLUSTER_NAMES)
                        .iter()
                        .any(|name| name == cluster)
            };
            if template.is_some() && !policy.as_ref().is_some_and(is_narrowed) {
                continue;
            }
            if item.rejected_in.contains(cluster) {
                rejected::let_go(worker, key, cluster).await?;
            }
            let is_its =
                |work: &Work| work.manifest().annotation(TEMPLATE_UID) == item.template_uid;
            if worker
                .karmada
                .work(key, cluster)
                .await?
                .as_ref()
                .is_some_and(is_its)
            {
                let message = format!(
                    "Karmada has yet to let {key} go in {cluster}, with a last write that overwrites any edit made there; \
                     nothing can hold that write back, so get Karmada and the member working before you edit it"
                );
                armed.push(Code::StillArmed.about(key, cluster, message));
            }
        }
        Ok(armed)
    }

    /// The live objects, and the accepted changes, provided that no Work would delete its object or change it unseen.
    async fn check(&self, instances: &[(&Key, &Instance)]) -> Result<(Live, Vec<Finding>)> {
        let worker = self.worker;
        let works = worker.works(instances).await?;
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
            if rejected::is_held(work)
                && rejected::is_rejected(Some(work), live.get(key, cluster))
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
        refuse_unseen(&changes, &worker.context.approved, JOB_STOPS)?;
        Ok((live, changes))
    }

    async fn narrow(&self, key: &Key, clusters: &[String]) -> Result<()> {
        let policy = self.worker.plane.read(key).await?;
        let patch = without_clusters(&policy, clusters);
        if patch.items(CLUSTER_NAMES).is_empty() || !preserves(&policy) {
            return Err(
                Reason::Refused.because(format!("something else has changed {key} since the plan"))
            );
        }
        let doing = format!("taking {} out of {key}", clusters.join(", "));
        self.worker.patch(key, &policy, &patch, doing).await
    }

    async fn delete_template(&self, item: &Released) -> Result<()> {
        let worker = self.worker;
        let Released { key, instances, .. } = item;
        let template = worker.plane.lookup(key).await?;
        let Some(template) = template.filter(|template| template.uid() == item.template_uid) else {
            return Ok(());
        };
        let is_known = |cluster: &str| instances.iter().any(|instance| instance.cluster == cluster);
        let binding = worker.karmada.binding(key).await?.unwrap_or_default();
        let why = if !binding.clusters().into_iter().all(is_known) {
            "it has been placed in another cluster"
        } else if !worker.plane.defined_by(&template).await?.is_empty() {
            "the control plane has objects of its type"
        } else {
            self.check(&item.instances()).await?;
            return worker.delete(key, &template).await;
        };
        Err(refusal(Code::ObjectChanged.about(
            key,
            CONTROL_PLANE,
            format!("the template of {key} stays, because {why} since the plan"),
        )))
    }

    async fn is_let_go(&self, item: &Released) -> Result<bool> {
        let worker = self.worker;
        for cluster in &item.rejected_in {
            rejected::let_go(worker, &item.key, cluster).await?;
        }
        let is_unbound = !item.is_whole || worker.karmada.binding(&item.key).await?.is_none();
        Ok(is_unbound
            && worker
                .works(&item.instances())
                .await?
                .iter()
                .all(Option::is_none))
    }
}
