//! What a rollout ships, and where.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Finding;
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::diff::differences;
use model::finding::Code;
use model::health::checks::Checks;
use model::key::{Instance, Key};
use model::snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use super::revisions::Revisions;
use crate::base::error::Result;
use crate::engine::pauses::{PauseRecord, release_lock};
use crate::engine::{Backend, Plan, read_live};
use crate::operations::propagation::lifting;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub pause_ids: Vec<String>,
    /// Sorted, and in the order of the job's objects.
    pub instances: Vec<Instance>,
    /// The carried dependencies, which rightly go if the new revision no longer refers to them.
    pub followers: BTreeSet<Key>,
    pub revisions: Revisions,
    #[serde(default)]
    pub checks: Checks,
}

impl Release {
    pub fn keys(&self) -> BTreeSet<Key> {
        self.instances.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn locks(&self) -> BTreeSet<String> {
        let templates = self.instances.iter().map(|(key, _)| release_lock(key));
        templates.chain(lifting::locks(&self.pause_ids)).collect()
    }

    /// Tries lifting the pauses in `clusters`, and brings itself up to date. It goes on watching what is `expected` there.
    pub async fn survey(
        &mut self,
        plan: &mut Plan,
        backend: &Backend,
        records: &[PauseRecord],
        (clusters, expected): (&ClusterSet, &[Instance]),
    ) -> Result<()> {
        let present = lifting::instances(&plan.reader.snapshot, records, clusters);
        let caller = plan.reader.plane.caller().clone();
        // A wave that could not be watched must not be started.
        let wanted = present
            .iter()
            .map(|(key, cluster)| (key, cluster.as_str()))
            .collect();
        plan.reader.snapshot.live =
            read_live(|cluster| backend.fleet.member(&caller, cluster), wanted).await?;
        lifting::try_lifting(plan, records, clusters, Code::WaveHeld).await?;
        let instances: BTreeSet<_> = present.iter().chain(expected).cloned().collect();
        self.instances = instances.into_iter().collect();
        let keys = self.keys();
        plan.reader
            .require_templates(&keys | &self.revisions.keys())
            .await?;
        let interpreters = plan.reader.karmada.interpreters().await?;

        let (snapshot, findings) = (&plan.reader.snapshot, &mut plan.findings);
        findings.extend(self.changes(snapshot)?);
        findings.extend(
            present
                .iter()
                .filter_map(|instance| obstacle(snapshot, records, instance)),
        );
        findings.extend(self.checks.learn(snapshot, &present, &interpreters));
        let members: BTreeSet<_> = present.iter().map(|(_, cluster)| cluster).collect();
        for cluster in members
            .into_iter()
            .filter(|cluster| !snapshot.is_up(cluster))
        {
            let message = format!(
                "{cluster} is not ready, so its wave waits for it, and fails if it does not come back in time"
            );
            findings.push(Code::NotDelivered.finding(cluster, None, message));
        }
        self.revisions = self.revisions.renewed(snapshot, &keys)?;
        self.followers.extend(
            keys.into_iter()
                .filter(|key| snapshot.chains[key].is_follower()),
        );
        Ok(())
    }

    /// The templates that are no longer as they were last planned, with what that brings to each member.
    fn changes(&self, snapshot: &Snapshot) -> Result<Vec<Finding>> {
        const SEQUEL: &str = "since the rollout was last planned. Any cluster that is released has that already, and the paused ones would get it";
        let mut findings = Vec::new();
        for (key, change) in self.revisions.changes(snapshot)? {
            let copies = self.instances.iter().filter(|(other, _)| *other == key);
            let mut clusters: Vec<_> = copies.map(|(_, cluster)| cluster.as_str()).collect();
            clusters.extend(clusters.is_empty().then_some(CONTROL_PLANE));
            for cluster in clusters {
                let mut finding = change.finding(snapshot, &key, cluster, SEQUEL);
                if let Some((live, work)) = snapshot
                    .live
                    .get(&key, cluster)
                    .zip(snapshot.work(&key, cluster))
                {
                    let next = snapshot.next_manifest(&key, cluster);
                    finding
                        .differences
                        .extend(differences(live, next.as_ref().unwrap_or(work.manifest())));
                }
                findings.push(finding);
            }
        }
        Ok(findings)
    }
}

/// What would keep the release from a copy, although these pauses were lifted.
fn obstacle(
    snapshot: &Snapshot,
    records: &[PauseRecord],
    instance @ (key, cluster): &Instance,
) -> Option<Finding> {
    let failing = || {
        Some(format!(
            "{key} cannot reach {cluster}: {}",
            snapshot.override_failure(key, cluster)?
        ))
    };
    let why = lifting::other_holders(snapshot, records, instance).or_else(failing)?;
    Some(Code::WaveHeld.about(key, cluster, why))
}
