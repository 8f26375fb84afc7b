//! Shows what releasing the held Works would change in the members: as a rule, nothing.

use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::CONTROL_PLANE;
use model::diff::differences;
use model::finding::Code;
use model::key::Key;
use model::markers::{TEMPLATE_UID, claimant};
use model::object::Object;
use model::snapshot::Live;
use model::work::Work;
use serde_json::Value;

use super::job::Run;
use super::outline::Group;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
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

impl Run<'_> {
    pub async fn prove(&self) -> Result<Flow> {
        let groups = self.open_groups().await?;
        let is_as_shown = |proof: &Proof| self.unexpected(&proof.changes).is_empty();
        let proof = wait(CACHE_LAG, || self.compare(&groups), is_as_shown)
            .await?
            .seen;
        let awaits_approval = self.outline.requires_approval && !groups.is_empty();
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

    /// The members are read last, so that the proof is as fresh as it can be.
    pub async fn compare(&self, groups: &[&Group]) -> Result<Proof> {
        let items = groups
            .iter()
            .flat_map(|group| group.items.iter().map(move |item| (*group, &item.key)));
        let manifests = several_at_once(
            items.map(|(group, key)| self.worker.until(move || self.held_manifests(group, key))),
        )
        .await?;
        let instances: Vec<_> = groups.iter().flat_map(|group| group.instances()).collect();
        let live = self.worker.live(&instances).await?;
        let mut changes = Vec::new();
        for ((key, instance), manifest) in instances.into_iter().zip(manifests.iter().flatten()) {
            let live = instance.as_planned(key, &live)?;
            changes.extend(would_change(key, &instance.cluster, live, manifest));
        }
        Ok(Proof { live, changes })
    }

    /// The changes that neither the plan nor the approval showed. A code alone accepts nothing unseen.
    fn unexpected(&self, changes: &[Finding]) -> Vec<Finding> {
        let shown: Vec<_> = self
            .outline
            .findings
            .iter()
            .chain(&self.worker.context.approved)
            .collect();
        changes
            .iter()
            .filter(|change| !was_shown(change, &shown))
            .cloned()
            .collect()
    }

    pub fn refuse_unexpected(&self, changes: &[Finding]) -> Result<()> {
        match self.unexpected(changes) {
            unexpected if unexpected.is_empty() => Ok(()),
            unexpected => Err(unseen_change(unexpected)),
        }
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

pub fn was_shown(change: &Finding, shown: &[&Finding]) -> bool {
    let mut alike = shown.iter().filter(|earlier| {
        (&earlier.code, &earlier.object, &earlier.cluster)
            == (&change.code, &change.object, &change.cluster)
    });
    alike.any(|earlier| {
        change
            .differences
            .iter()
            .all(|difference| earlier.differences.contains(difference))
    })
}

/// Unlike a refusal of the plan, this cannot be accepted by its code.
pub fn unseen_change(findings: Vec<Finding>) -> Error {
    let first = findings
        .first()
        .map(|first| format!("{}: {}", first.code, first.message))
        .unwrap_or_default();
    Reason::Refused
        .because(format!(
            "{first}; nobody has been shown this change, so the job stops"
        ))
        .with_findings(findings)
}
