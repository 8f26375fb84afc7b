//! Hands the objects to Karmada, with one patch for each policy.
//!
//! An edit in a member is overwritten if it falls between the last look and Karmada's write. So that no object waits
//! long in Karmada's queue, a large job commits a batch only when the last but one has been written.

use karmada_gateway_proto::v1::ObjectState;
use model::markers::is_managed;
use model::object::Object;
use model::ownership;
use model::snapshot::Live;
use serde_json::json;

use super::baseline::{Baseline, Pods};
use super::job::{MigrationRun, Phase};
use super::outline::{self, Group};
use super::undo::ABANDONED;
use super::{extension, manifests};
use crate::base::concurrent::each_at_once;
use crate::base::error::{Reason, Result};
use crate::jobs::JobUpdate;

/// A batch ends with the group that brings it to this many objects, counted in each cluster.
const BATCH: usize = 16;
/// With fewer, Karmada would idle while the next batch is looked at.
const BATCHES_AT_ONCE: usize = 2;

impl MigrationRun<'_> {
    pub async fn commit(&self) -> Result<()> {
        // The proof may be hours old. Most of what has changed since shows here, before anything is committed.
        let proof = self.prove_again(&self.open_groups().await?).await?;
        let pods = Pods::of(|cluster| self.worker.member(cluster), &proof.live).await?;
        let batches = batches(&self.outline.groups);
        for (index, batch) in batches.iter().enumerate() {
            if let Some(earlier) = index.checked_sub(BATCHES_AT_ONCE) {
                self.until_written(batches[earlier]).await?;
            }
            each_at_once(*batch, |group| self.commit_group(group, &pods)).await?;
        }
        Ok(())
    }

    /// Looks for lost edits at once, since a member keeps earlier revisions for minutes only.
    async fn until_written(&self, batch: &[Group]) -> Result<()> {
        let instances = outline::instances(batch);
        self.attempts(&instances).await?;
        let live = self.worker.live(&instances).await?;
        each_at_once(batch, |group| self.look_back(group, &live)).await
    }

    /// The group's baselines, with the history of each object that Karmada has taken over.
    pub async fn look_back(&self, group: &Group, live: &Live) -> Result<Vec<Baseline>> {
        let mut baselines = self.baselines(group).await?.unwrap_or_default();
        self.worker
            .look_back(
                &group.instances(),
                &group.policy.lock(),
                &mut baselines,
                live,
                is_managed,
            )
            .await?;
        Ok(baselines)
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

fn batches(groups: &[Group]) -> Vec<&[Group]> {
    let mut size = 0;
    let ends_batch = |group: &Group| {
        size += group.instances().len();
        let is_full = size >= BATCH;
        size *= usize::from(!is_full);
        is_full
    };
    groups.split_inclusive(ends_batch).collect()
}
