//! Creates the namespace, overrides, suspended policies and templates. No member changes.

use karmada_gateway_proto::v1::ObjectState;
use serde_json::Value;

use super::job::{Run, several_at_once};
use super::manifests::{self, Staging};
use super::outline::Group;
use super::survey::NAMESPACES;
use crate::error::{Reason, Result};
use crate::fleet::ResourceType;
use crate::jobs::Change;
use crate::karmada::markers::CREATED_BY_JOB;
use crate::karmada::{OVERRIDE_POLICIES, PROPAGATION_POLICIES};
use crate::object::Object;

impl Run<'_> {
    pub async fn stage(&self) -> Result<()> {
        let groups = &self.outline.groups;
        if groups.is_empty() {
            return Ok(());
        }
        let stagings =
            several_at_once(groups.iter().map(|group| self.build(group)).collect()).await?;
        self.create_namespace().await?;
        // Every policy precedes every template, which a broad policy would otherwise claim and ship.
        several_at_once(
            stagings
                .iter()
                .map(|staging| self.create_policies(staging))
                .collect(),
        )
        .await?;
        let templates = groups
            .iter()
            .zip(&stagings)
            .map(|(group, staging)| self.create_templates(group, staging));
        several_at_once(templates.collect()).await.map(drop)
    }

    /// The job stores no content, so it is read again here.
    async fn build(&self, group: &Group) -> Result<Staging> {
        let live = several_at_once(
            group
                .items
                .iter()
                .map(|item| self.live_as_planned(item))
                .collect(),
        )
        .await?;
        Ok(manifests::staging(&self.outline, group, &live))
    }

    async fn create_namespace(&self) -> Result<()> {
        let name = &self.outline.namespace;
        if self.plane.find(&NAMESPACES, "", name).await?.is_some() {
            return Ok(());
        }
        match self.create(&NAMESPACES, &manifests::namespace(name)).await {
            Err(error) if error.reason == Reason::AlreadyExists => Ok(()),
            created => created,
        }
    }

    async fn create_policies(&self, staging: &Staging) -> Result<()> {
        if let Some(overrides) = &staging.overrides {
            self.create(&OVERRIDE_POLICIES, overrides).await?;
        }
        self.create(&PROPAGATION_POLICIES, &staging.policy).await
    }

    async fn create_templates(&self, group: &Group, staging: &Staging) -> Result<()> {
        for (item, template) in group.items.iter().zip(&staging.templates) {
            self.create(&item.resource_type, template).await?;
        }
        self.context
            .record(Change {
                objects: self.outline.results(group, ObjectState::Staged, ""),
                ..Change::default()
            })
            .await
    }

    /// Creates an object in this job's name. One that an earlier attempt created counts.
    async fn create(&self, kind: &ResourceType, object: &Value) -> Result<()> {
        self.context
            .record(Change::event(format!(
                "creating {} on the control plane",
                object.reference()
            )))
            .await?;
        let mut object = object.clone();
        object.set_metadata("annotations", CREATED_BY_JOB, self.context.job_id());
        match self.plane.create(kind, &object).await {
            Err(error) if error.reason == Reason::AlreadyExists => {
                let existing = self
                    .plane
                    .find(kind, object.namespace(), object.name())
                    .await?;
                if existing.is_some_and(|existing| self.is_ours(&existing)) {
                    Ok(())
                } else {
                    Err(error)
                }
            }
            created => created.map(drop),
        }
    }
}
