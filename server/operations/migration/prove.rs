//! Shows what releasing the held Works would change in the members: as a rule, nothing.

use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::diff::differences;
use model::key::Key;
use model::markers::{Claimant, TEMPLATE_UID};
use model::object::Object;
use model::{CONTROL_PLANE, binding, work};
use serde_json::Value;

use super::checks::Code;
use super::extension;
use super::job::Run;
use super::outline::Group;
use super::worker::{Live, refusal};
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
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
        let mut proof = self.compare(&groups).await?;
        if !self.unexpected(&proof.changes).is_empty() {
            tokio::time::sleep(CACHE_LAG).await;
            proof = self.compare(&groups).await?;
        }
        let awaits_approval = self.outline.requires_approval && !groups.is_empty();
        if !awaits_approval {
            self.refuse_unexpected(&proof.changes)?;
        }
        let reports = Vec::from_iter(
            groups
                .iter()
                .flat_map(|group| group.reports(ObjectState::Proven)),
        );
        let summary = format!(
            "{} of {} held Works equal their live objects",
            reports.len() - proof.changes.len(),
            reports.len()
        );
        self.report(reports, vec![summary]).await?;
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
            items.map(|(group, key)| self.until(move || self.held_manifests(group, key))),
        )
        .await?;
        let instances = Vec::from_iter(groups.iter().flat_map(|group| group.instances()));
        let live = self.live(&instances).await?;
        let mut changes = Vec::new();
        for ((key, instance), manifest) in instances.into_iter().zip(manifests.iter().flatten()) {
            let live = live.as_planned(key, instance)?;
            changes.extend(would_change(key, &instance.cluster, live, manifest));
        }
        Ok(Proof { live, changes })
    }

    /// The changes that neither the plan nor the approval showed. A code alone accepts nothing unseen.
    fn unexpected(&self, changes: &[Finding]) -> Vec<Finding> {
        let shown = Vec::from_iter(self.outline.findings.iter().chain(&self.context.approved));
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
        let template = self.plane.lookup(key).await?;
        let Some(template) = template
            .filter(|it| (group.is_extension || self.is_ours(it)) && !it.is_being_deleted())
        else {
            return refuse(
                Code::ObjectChanged,
                format!("the template of {key} was deleted or replaced"),
            );
        };
        match Claimant::of(&template) {
            None => return Ok(Probe::Awaiting(format!("Karmada to claim {key}"))),
            Some(_) if extension::policy_of(key, &template).as_ref() == Some(&group.policy) => {}
            Some(rival) => {
                return refuse(Code::RivalPolicy, format!("{rival} claimed {key} first"));
            }
        }
        let Some(binding) = self
            .binding(key)
            .await?
            .filter(|binding| binding["spec"]["resource"]["uid"] == template.uid())
        else {
            return Ok(Probe::Awaiting(format!("Karmada to bind {key}")));
        };
        let placed = binding::clusters(&binding);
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
                    .map(|it| format!(" ({})", it.text("/message")));
                return Ok(Probe::Awaiting(format!(
                    "Karmada to schedule {key} in {cluster}{}",
                    why.unwrap_or_default()
                )));
            }
            let is_held = |work: &Value| {
                work::is_suspended(work)
                    && !work.is_being_deleted()
                    && work::manifest(work).annotation(TEMPLATE_UID) == template.uid()
            };
            let Some(held) = self.work(key, cluster).await?.filter(is_held) else {
                return Ok(Probe::Awaiting(format!(
                    "a suspended Work for {key} in {cluster}, which a failing override policy would prevent"
                )));
            };
            manifests.push(work::manifest(&held).clone());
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
    let mut alike = shown.iter().filter(|it| {
        (&it.code, &it.object, &it.cluster) == (&change.code, &change.object, &change.cluster)
    });
    alike.any(|it| {
        change
            .differences
            .iter()
            .all(|difference| it.differences.contains(difference))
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
