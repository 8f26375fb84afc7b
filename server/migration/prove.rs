//! Shows that releasing the held Works would change nothing in the member.

use karmada_gateway_proto::v1::Finding;
use serde_json::Value;

use super::checks::Code;
use super::job::{Probe, Run, several_at_once};
use super::outline::{Group, Item};
use crate::error::{Reason, Result};
use crate::finding;
use crate::jobs::Change;
use crate::karmada::diff::differences;
use crate::karmada::markers::{Claimant, TEMPLATE_UID};
use crate::object::Object;

pub const MANIFEST: &str = "/spec/workload/manifests/0";

impl Run<'_> {
    pub async fn prove(&self) -> Result<()> {
        let items: Vec<_> = self.outline.groups.iter().flat_map(with_items).collect();
        self.prove_all(&items).await?;
        let messages = items
            .iter()
            .map(|(_, item)| format!("the held Work equals the live {}", item.object));
        self.context
            .record(Change {
                messages: messages.collect(),
                ..Change::default()
            })
            .await
    }

    /// The live objects, each shown equal to its Work; or every difference that there is.
    pub async fn prove_all(&self, items: &[(&Group, &Item)]) -> Result<Vec<Value>> {
        let proofs = several_at_once(
            items
                .iter()
                .map(|(group, item)| self.compare(group, item))
                .collect(),
        )
        .await?;
        let (live, findings): (Vec<_>, Vec<_>) = proofs.into_iter().unzip();
        let findings: Vec<_> = findings.into_iter().flatten().collect();
        if findings.is_empty() {
            Ok(live)
        } else {
            Err(finding::stop(Reason::Refused, findings))
        }
    }

    async fn compare(&self, group: &Group, item: &Item) -> Result<(Value, Option<Finding>)> {
        let manifest = self.until(|| self.held_manifest(group, item)).await?;
        let live = self.live_as_planned(item).await?;
        let differences = differences(&live, &manifest);
        let finding = differences.first().map(|first| {
            let message = format!(
                "Karmada would change {} of {}; an override policy matches it, it was edited meanwhile, or the control plane defaults it differently",
                first.path, item.object
            );
            self.finding(Code::WouldChange, item, message)
        });
        Ok((
            live,
            finding.map(|finding| Finding {
                differences,
                ..finding
            }),
        ))
    }

    async fn held_manifest(&self, group: &Group, item: &Item) -> Result<Probe<Value>> {
        let object = &item.object;
        let (template, binding, work) =
            tokio::try_join!(self.template(item), self.binding(item), self.work(item))?;
        let Some(template) =
            template.filter(|template| self.is_ours(template) && !template.is_being_deleted())
        else {
            return Err(self.refuse(
                Code::ObjectChanged,
                item,
                format!("the template of {object} was deleted or replaced"),
            ));
        };
        match Claimant::of(&template) {
            None => return Ok(Probe::Awaiting(format!("Karmada to claim {object}"))),
            Some(claimant) if claimant == Claimant::Policy(&group.policy) => {}
            Some(rival) => {
                return Err(self.refuse(
                    Code::RivalPolicy,
                    item,
                    format!("{rival} claimed {object} first"),
                ));
            }
        }
        let Some(binding) =
            binding.filter(|binding| binding["spec"]["resource"]["uid"] == template.uid())
        else {
            return Ok(Probe::Awaiting(format!("Karmada to bind {object}")));
        };
        let placed = placed_in(&binding);
        if let Some(other) = placed
            .iter()
            .find(|cluster| **cluster != self.outline.cluster)
        {
            let message = format!(
                "Karmada would also send {object} to {other}, where a workload with propagateDeps may need it"
            );
            return Err(self.refuse(Code::WrongPlacement, item, message));
        }
        if placed.is_empty() {
            let why = binding
                .condition("Scheduled")
                .map(|it| format!(" ({})", it.text("/message")));
            return Ok(Probe::Awaiting(format!(
                "Karmada to schedule {object}{}",
                why.unwrap_or_default()
            )));
        }
        let held =
            work.filter(|work| work.flag("/spec/suspendDispatching") && !work.is_being_deleted());
        let manifest = held.as_ref().and_then(|work| work.pointer(MANIFEST));
        Ok(
            match manifest.filter(|manifest| manifest.annotation(TEMPLATE_UID) == template.uid()) {
                Some(manifest) => Probe::Ready(manifest.clone()),
                None => Probe::Awaiting(format!(
                    "a suspended Work for {object}, which a failing override policy would prevent"
                )),
            },
        )
    }
}

pub fn with_items(group: &Group) -> Vec<(&Group, &Item)> {
    group.items.iter().map(|item| (group, item)).collect()
}

/// The scheduler's choice, and the clusters of the workloads that depend on the object.
fn placed_in(binding: &Value) -> Vec<&str> {
    let followed = binding
        .items("/spec/requiredBy")
        .iter()
        .flat_map(|parent| parent.items("/clusters"));
    binding
        .items("/spec/clusters")
        .iter()
        .chain(followed)
        .map(|cluster| cluster.text("/name"))
        .collect()
}
