//! Removes what a failed job staged, as far as that cannot touch the member.
//!
//! The namespace stays: others may have begun to use it, and deleting it would delete their work.

use karmada_gateway_proto::v1::ObjectState;
use serde_json::{Value, json};

use super::job::{Probe, Run, several_at_once};
use super::manifests;
use super::outline::{Group, Item};
use crate::error::Result;
use crate::fleet::ResourceType;
use crate::jobs::Change;
use crate::karmada::markers::{self, Claimant};
use crate::karmada::{OVERRIDE_POLICIES, PROPAGATION_POLICIES};
use crate::object::Object;

/// Set on a policy before its templates are deleted. The new resourceVersion makes a commit that
/// is still in flight fail, and no later one is sent.
pub const ABANDONED: &str = "gateway.karmada.io/abandoned";

impl Run<'_> {
    /// True if nothing of any group is left.
    pub async fn unstage(&self) -> Result<bool> {
        let removed = several_at_once(
            self.outline
                .groups
                .iter()
                .map(|group| self.unstage_group(group))
                .collect(),
        )
        .await?;
        Ok(!removed.contains(&false))
    }

    async fn unstage_group(&self, group: &Group) -> Result<bool> {
        let policy = self
            .on_plane(&PROPAGATION_POLICIES, &group.policy)
            .await?
            .filter(|policy| self.is_ours(policy));
        if let Some(policy) = &policy {
            if !manifests::is_staged(policy) {
                self.context
                    .record(Change::event(format!(
                        "{} is committed, and stays with its objects",
                        policy.reference()
                    )))
                    .await?;
                return Ok(false);
            }
            self.context
                .record(Change::event(format!("abandoning {}", policy.reference())))
                .await?;
            let patch = json!({"metadata": {"annotations": {ABANDONED: "true"}}});
            self.plane
                .patch_unchanged(&PROPAGATION_POLICIES, policy, &patch)
                .await?;
        }
        let removals = group
            .items
            .iter()
            .map(|item| self.remove_template(group, item, policy.is_some()));
        // Without its policy, a template that stays would fall to the next one that matches.
        if several_at_once(removals.collect()).await?.contains(&false) {
            return Ok(false);
        }
        if let Some(policy) = &policy {
            self.delete(&PROPAGATION_POLICIES, policy).await?;
        }
        if group.has_overrides
            && let Some(overrides) = self
                .on_plane(&OVERRIDE_POLICIES, &group.policy)
                .await?
                .filter(|it| self.is_ours(it))
        {
            self.delete(&OVERRIDE_POLICIES, &overrides).await?;
        }
        Ok(true)
    }

    /// False if the template has to stay.
    async fn remove_template(&self, group: &Group, item: &Item, is_held: bool) -> Result<bool> {
        if let Some(template) = self
            .template(item)
            .await?
            .filter(|template| self.is_ours(template))
        {
            if let Some(danger) = self
                .danger_in_deleting(group, item, &template, is_held)
                .await?
            {
                let message = format!(
                    "the template of {} stays, because {danger}, so deleting it could delete the member's object",
                    item.object
                );
                let objects = vec![self.outline.result(item, ObjectState::Staged, &message)];
                self.context
                    .record(Change {
                        objects,
                        ..Change::event(message)
                    })
                    .await?;
                return Ok(false);
            }
            self.delete(&item.resource_type, &template).await?;
        }
        self.until(|| self.traces_gone(item)).await?;
        self.context
            .record(Change {
                objects: vec![self.outline.result(item, ObjectState::Untouched, "")],
                ..Change::default()
            })
            .await?;
        Ok(true)
    }

    async fn danger_in_deleting(
        &self,
        group: &Group,
        item: &Item,
        template: &Value,
        is_held: bool,
    ) -> Result<Option<String>> {
        if let Some(rival) =
            Claimant::of(template).filter(|claimant| *claimant != Claimant::Policy(&group.policy))
        {
            return Ok(Some(format!("{rival} has claimed it")));
        }
        if !is_held {
            return Ok(Some("the policy that held it back is gone".to_owned()));
        }
        let is_managed = self
            .live(item)
            .await?
            .is_some_and(|live| markers::is_managed(&live));
        Ok(is_managed.then(|| format!("the object is labelled {}", markers::MANAGED)))
    }

    async fn traces_gone(&self, item: &Item) -> Result<Probe<()>> {
        let (template, binding, work) =
            tokio::try_join!(self.template(item), self.binding(item), self.work(item))?;
        let are_gone = match template {
            // The binding and the Work would belong to this other template.
            Some(template) => !self.is_ours(&template),
            None => binding.is_none() && work.is_none(),
        };
        Ok(if are_gone {
            Probe::Ready(())
        } else {
            Probe::Awaiting(format!("Karmada to remove the Work of {}", item.object))
        })
    }

    async fn delete(&self, kind: &ResourceType, object: &Value) -> Result<()> {
        self.context
            .record(Change::event(format!(
                "deleting {} from the control plane",
                object.reference()
            )))
            .await?;
        self.plane.delete_same(kind, object).await?;
        // Karmada holds policies with a finalizer.
        self.until(|| async {
            Ok(match self.on_plane(kind, object.name()).await? {
                Some(left) if left.uid() == object.uid() => {
                    Probe::Awaiting(format!("{} to go", object.reference()))
                }
                _ => Probe::Ready(()),
            })
        })
        .await
    }
}
