//! Hands the objects to Karmada, with one patch for each policy.

use karmada_gateway_proto::v1::ObjectState;
use model::object::Object;
use model::ownership;
use serde_json::json;

use super::baseline::{Baseline, Pods};
use super::job::{MigrationRun, Phase};
use super::outline::Group;
use super::undo::ABANDONED;
use super::{extension, manifests};
use crate::base::concurrent::each_at_once;
use crate::base::error::{Reason, Result};
use crate::jobs::JobUpdate;

impl MigrationRun<'_> {
    pub async fn commit(&self) -> Result<()> {
        let groups = &self.outline.groups;
        // The proof may be hours old. Most of what has changed since shows here, before anything is committed.
        let proof = self.prove_again(&self.open_groups().await?).await?;
        let pods = Pods::of(|cluster| self.worker.member(cluster), &proof.live).await?;
        each_at_once(groups.iter(), |group| self.commit_group(group, &pods)).await
    }

    async fn commit_group(&self, group: &Group, pods: &Pods) -> Result<()> {
        let key = &group.policy;
        let policy =
            match self.phase(group).await? {
                Phase::Staged(policy)
                    if policy.annotation(ABANDONED).is_empty()
                        && extension::lists_all(&policy, &group.clusters) =>
                {
                    policy
                }
                Phase::Released(policy) if self.baselines(group).await?.is_some() => {
                    return self.rearm(group, &policy).await;
                }
                _ => return Err(Reason::Refused.because(format!(
                    "something else changed or deleted {key} before the commit; check its objects"
                ))),
            };
        // Nothing locks the members, so the last look is taken just before the patch.
        let proof = self.prove_again(&[group]).await?;
        let mut baselines = Vec::new();
        for (key, instance) in group.instances() {
            baselines.push(Baseline::take(
                instance.as_planned(key, &proof.live)?,
                &instance.cluster,
                pods,
                &proof.changes,
            )?);
        }
        let intent = JobUpdate {
            note: Some((key.lock(), json!(baselines))),
            objects: group.reports(ObjectState::Committed),
            ..JobUpdate::event(format!("lifting the suspension of {key}"))
        };
        self.worker.context.record(intent).await?;
        let patch = if group.is_extension {
            manifests::end_extension_patch()
        } else {
            // The policy may go into Git, whose tool must not conflict with its creator.
            let mut patch = manifests::commit_patch();
            patch["metadata"]["managedFields"] = ownership::handed_over(&policy, &json!({}));
            patch
        };
        self.worker
            .plane
            .patch_unchanged(&key.kind, &policy, &patch)
            .await
            .map(drop)
    }
}
