//! Shows what releasing the held Works would change in the members: as a rule, nothing.

use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::CONTROL_PLANE;
use model::diff::differences;
use model::finding::Code;
use model::key::Key;
use model::markers::{TEMPLATE_UID, claimant};
use model::novelty::Shown;
use model::object::Object;
use model::snapshot::Live;
use model::work::Work;
use serde_json::Value;

use super::job::MigrationRun;
use super::outline;
use super::outline::Group;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Reason, Result};
use crate::base::refusal::refusal;
use crate::base::wait::wait;
use crate::jobs::{Flow, Probe};

/// Karmada reads override policies from a cache, so a Work may first be made without ours.
const CACHE_LAG: Duration = Duration::from_secs(3);

pub struct Proof {
    pub live: Live,
    /// One for each instance that would change.
    pub changes: Vec<Finding>,
}

impl MigrationRun<'_> {
    pub async fn prove(&self) -> Result<Flow> {
        let groups = self.open_groups().await?;
        let is_as_shown = |proof: &Proof| self.refuse_unexpected(&proof.changes).is_ok();
        let proof = wait(CACHE_LAG, || self.compare(&groups), is_as_shown)
            .await?
            .seen;
        let awaits_approval =
            self.outline.requires_approval && (!groups.is_empty() || self.has_disarmed().await?);
        if !awaits_approval {
            self.refuse_unexpected(&proof.changes)?;
        }
        let reports: Vec<_> = groups
            .iter()
            .flat_map(|group| group.reports(ObjectState::Proven))
            .collect();
        let summary = format!(
            "{} of {} held Works equal their live objects",
            reports.len() - proof.changes.len(),
            reports.len()
        );
        self.worker.context.report(reports, vec![summary]).await?;
        Ok(if awaits_approval {
            Flow::AwaitApproval(proof.changes)
        } else {
            Flow::Next
        })
    }

    /// Fails if a Work would now change something that nobody has been shown.
    pub async fn prove_again(&self, groups: &[&Group]) -> Result<Proof> {
        let proof = self.compare(groups).await?;
        self.refuse_unexpected(&proof.changes).map(|()| proof)
    }

    /// The members are read last, so that the proof is as fresh as it can be.
    async fn compare(&self, groups: &[&Group]) -> Result<Proof> {
        let items = groups
            .iter()
            .flat_map(|group| group.items.iter().map(move |item| (*group, &item.key)));
        let manifests = map_at_once(items, |(group, key)| {
            self.worker.until(move || self.held_manifests(group, key))
        })
        .await?;
        let instances = outline::instances(groups.iter().copied());
        let live = self.worker.live(&instances).await?;
        let mut changes = Vec::new();
        for ((key, instance), manifest) in instances.into_iter().zip(manifests.iter().flatten()) {
            let live = instance.as_planned(key, &live)?;
            changes.extend(would_change(key, &instance.cluster, live, manifest));
        }
        Ok(Proof { live, changes })
    }

    /// Refuses the changes that neither the plan nor the approval showed.
    pub fn refuse_unexpected(&self, changes: &[Finding]) -> Result<()> {
        refuse_unseen(changes, &self.worker.context.approved, JOB_STOPS)
    }

    /// The manifest for each of the group's clusters, once each is in a suspended Work.
    async fn held_manifests(&self, group: &Group, key: &Key) -> Result<Probe<Vec<Value>>> {
        let refuse =
            |code: Code, message: String| Err(refusal(code.about(key, CONTROL_PLANE, message)));
        let template = self.worker.plane.lookup(key).await?;
        let Some(template) = template.filter(|template| {
            (group.is_extension || self.worker.is_ours(template)) && !template.is_being_deleted()
        }) else {
            return refuse(
                Code::ObjectChanged,
                format!("the template of {key} was deleted or replaced"),
            );
        };
        match claimant(&template) {
            None => return Ok(Probe::Awaiting(format!("Karmada to claim {key}"))),
            Some(policy) if policy == group.policy => {}
            Some(rival) => {
                return refuse(Code::RivalPolicy, format!("{rival} claimed {key} first"));
            }
        }
        let Some(binding) = self
            .worker
            .karmada
            .binding(key)
            .await?
            .filter(|binding| binding.spec.resource.uid == template.uid())
        else {
            return Ok(Probe::Awaiting(format!("Karmada to bind {key}")));
        };
        let placed = binding.clusters();
        if let Some(other) = placed.iter().find(|cluster| {
            !group.is_extension && group.clusters.iter().all(|ours| ours != *cluster)
        }) {
            return refuse(
                Code::WrongPlacement,
                format!(
                    "Karmada would also send {key} to {other}, where a workload with propagateDeps may need it"
                ),
            );
        }
        let mut manifests = Vec::new();
        for cluster in &group.clusters {
            if !placed.contains(cluster.as_str()) {
                let why = binding
                    .condition("Scheduled")
                    .map(|condition| format!(" ({})", condition.text("/message")));
                return Ok(Probe::Awaiting(format!(
                    "Karmada to schedule {key} in {cluster}{}",
                    why.unwrap_or_default()
                )));
            }
            let is_held = |work: &Work| {
                work.is_suspended()
                    && !work.is_being_deleted()
                    && work.manifest().annotation(TEMPLATE_UID) == template.uid()
            };
            let Some(held) = self
                .worker
                .karmada
                .work(key, cluster)
                .await?
                .filter(is_held)
            else {
                return Ok(Probe::Awaiting(format!(
                    "a suspended Work for {key} in {cluster}, which a failing override policy would prevent"
                )));
            };
            manifests.push(held.manifest().clone());
        }
        Ok(Probe::Ready(manifests))
    }
}

pub fn would_change(key: &Key, cluster: &str, live: &Value, manifest: &Value) -> Option<Finding> {
    let differences = differences(live, manifest);
    let message = format!(
        "Karmada would change {} of {key} in {cluster}; it was edited meanwhile, or an override policy matches it",
        differences.first()?.path
    );
    Some(Finding {
        differences,
        ..Code::WouldChange.about(key, cluster, message)
    })
}

pub const JOB_STOPS: &str = "the job stops";

/// Unlike a refusal of the plan, this cannot be accepted by its code, which would accept something unseen.
pub fn refuse_unseen(changes: &[Finding], shown: &[Finding], sequel: &str) -> Result<()> {
    let shown = Shown::new(shown, None);
    let unseen = changes.iter().filter(|change| !shown.has(change));
    let unseen: Vec<_> = unseen.cloned().collect();
    let Some(Finding { code, message, .. }) = unseen.first() else {
        return Ok(());
    };
    let detail = format!("{code}: {message}; nobody has been shown this change, so {sequel}");
    Err(Reason::Refused.because(detail).with_findings(unseen))
}
