//! Creates the namespace, overrides, suspended policies and templates. No member changes.

use karmada_gateway_proto::v1::ObjectState;
use model::CONTROL_PLANE;
use model::key::{Key, Objects, key_of};
use model::kinds::NAMESPACES;
use model::markers::{self, CREATED_BY_JOB};
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::{Value, json};

use super::checks::Code;
use super::extension::{self, EXTENDED_BY_JOB};
use super::job::Run;
use super::manifests;
use super::outline::Group;
use super::staging::Staging;
use super::surroundings::Surroundings;
use super::undo::ABANDONED;
use super::worker::refusal;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};
use crate::engine::gate::refuse_unaccepted;
use crate::jobs::Probe;

impl Run<'_> {
    pub async fn stage(&self) -> Result<()> {
        let (definitions, others): (Vec<_>, Vec<_>) = self
            .open_groups()
            .await?
            .into_iter()
            .partition(|group| group.has_definitions());
        if others.iter().any(|group| group.policy.kind.namespaced) {
            self.create_namespace().await?;
        }
        for wave in [definitions, others].iter().filter(|wave| !wave.is_empty()) {
            self.stage_together(wave).await?;
        }
        Ok(())
    }

    async fn stage_together(&self, groups: &[&Group]) -> Result<()> {
        let stagings = self.build(groups).await?;
        let staged: Vec<_> = groups.iter().copied().zip(&stagings).collect();
        several_at_once(
            stagings
                .iter()
                .flat_map(|staging| &staging.overrides)
                .map(|policy| self.create(key_of(policy), policy)),
        )
        .await?;
        // Every policy precedes every template, which a broad policy would otherwise claim and ship.
        let policies = several_at_once(
            staged
                .iter()
                .map(|(group, staging)| self.put_policy(group, staging)),
        )
        .await?;
        for role_bindings in [false, true] {
            several_at_once(
                staged
                    .iter()
                    .zip(&policies)
                    .map(|((group, staging), policy)| {
                        self.create_templates(group, staging, policy, role_bindings)
                    }),
            )
            .await?;
        }
        self.report(
            groups
                .iter()
                .flat_map(|group| group.reports(ObjectState::Staged))
                .collect(),
            Vec::new(),
        )
        .await
    }

    /// The job stores no content, so it is read again here, and judged again.
    async fn build(&self, groups: &[&Group]) -> Result<Vec<Staging>> {
        let keys = Vec::from_iter(
            groups
                .iter()
                .flat_map(|group| &group.items)
                .map(|item| &item.key),
        );
        let instances = Vec::from_iter(groups.iter().flat_map(|group| group.instances()));
        let clusters = self.fleet.members(&self.outline.clusters).await?;
        let wanted = keys.iter().copied().cloned().collect();
        let (mut around, existing, live) = tokio::try_join!(
            Surroundings::read(&self.plane, clusters, &keys),
            self.plane.lookup_all(wanted),
            self.live(&instances)
        )?;
        around.policies.retain(|policy| !self.is_ours(policy));
        around.overrides.retain(|policy| !self.is_ours(policy));
        for group in groups {
            self.check_templates(group, &existing, &around)?;
        }
        let stagings = several_at_once(
            groups
                .iter()
                .map(|group| Staging::of(&self.plane, &around, group, &live, &existing)),
        )
        .await?;
        refuse_unaccepted(
            &Vec::from_iter(stagings.iter().flat_map(|staging| staging.findings.clone())),
            &self.outline.accept,
        )?;
        Ok(stagings)
    }

    /// Our policy would claim a template that someone else has made since the plan.
    fn check_templates(
        &self,
        group: &Group,
        existing: &Objects,
        around: &Surroundings,
    ) -> Result<()> {
        let refuse = |key: &Key, why: &str| {
            Err(refusal(Code::TemplateExists.about(
                key,
                CONTROL_PLANE,
                format!("{key} has changed on the control plane since the plan: {why}"),
            )))
        };
        for key in group.items.iter().map(|item| &item.key) {
            match (existing.get(key), group.is_extension) {
                (Some(template), false) if !self.is_ours(template) => {
                    return refuse(key, "someone else has created it");
                }
                (template, true)
                    if template
                        .and_then(|it| extension::policy_of(key, it))
                        .as_ref()
                        != Some(&group.policy) =>
                {
                    return refuse(key, "it is gone, or under another policy");
                }
                _ => {}
            }
        }
        let policy = around.policy(&group.policy);
        if !group.is_extension
            || policy
                .is_some_and(|policy| policy.annotation(EXTENDED_BY_JOB) == self.context.job_id())
        {
            return Ok(());
        }
        let templates = Vec::from_iter(
            group
                .items
                .iter()
                .filter_map(|item| existing.get(&item.key)),
        );
        extension::obstacle(policy, &templates, &group.clusters, around)
            .map_or(Ok(()), |why| refuse(&group.policy, &why))
    }

    async fn create_namespace(&self) -> Result<()> {
        let key = Key::new(&NAMESPACES, "", &self.outline.namespace);
        if self.plane.lookup(&key).await?.is_some() {
            return Ok(());
        }
        match self
            .create(key, &manifests::namespace(&self.outline.namespace))
            .await
        {
            Err(error) if error.reason == Reason::AlreadyExists => Ok(()),
            created => created.map(drop),
        }
    }

    async fn put_policy(&self, group: &Group, staging: &Staging) -> Result<Value> {
        let key = &group.policy;
        let Some(policy) = &staging.policy else {
            let policy = self.plane.get(&key.kind, &key.namespace, &key.name).await?;
            let patch = extension::stage_patch(&policy, &group.clusters, self.context.job_id());
            return self
                .patch(
                    key,
                    &policy,
                    &patch,
                    format!("adding {} to {key}, suspended", group.clusters.join(", ")),
                )
                .await;
        };
        let stored = self.create(key.clone(), policy).await?;
        if !manifests::is_staged(&stored) {
            let message = format!("the control plane did not store {key} as suspended");
            return Err(refusal(Code::KarmadaTooOld.about(
                key,
                CONTROL_PLANE,
                message,
            )));
        }
        if !stored.annotation(ABANDONED).is_empty() {
            let patch = json!({"metadata": {"annotations": {ABANDONED: null}}});
            self.patch(key, &stored, &patch, format!("taking {key} up again"))
                .await?;
        }
        Ok(stored)
    }

    async fn create_templates(
        &self,
        group: &Group,
        staging: &Staging,
        policy: &Value,
        role_bindings: bool,
    ) -> Result<()> {
        for key in group.items.iter().map(|item| &item.key) {
            let is_due = |template: &&Value| {
                template.reference() == key.reference()
                    && manifests::is_role_binding(template) == role_bindings
            };
            if let Some(template) = staging.templates.iter().find(is_due) {
                // Born claimed, it cannot fall to a rival, and Karmada has two writes fewer to make.
                let mut claimed = template.clone();
                markers::claim(&mut claimed, policy);
                self.create(key.clone(), &claimed).await?;
                self.until_served(template).await?;
            }
        }
        Ok(())
    }

    async fn until_served(&self, definition: &Value) -> Result<()> {
        let Some(kind) = ResourceType::defined_by(definition).into_iter().next() else {
            return Ok(());
        };
        self.until(|| async {
            let is_served = self
                .plane
                .catalog()
                .await?
                .find_kind(&kind.api_version, &kind.kind)
                .is_some();
            Ok(Probe::ready_if(is_served, || {
                format!("the control plane to serve {}", kind.kind)
            }))
        })
        .await
    }

    /// Creates an object in this job's name. One that an earlier attempt created counts.
    async fn create(&self, key: Key, object: &Value) -> Result<Value> {
        self.log(format!("creating {key} on the control plane"))
            .await?;
        let mut object = object.clone();
        object.set_metadata("annotations", CREATED_BY_JOB, self.context.job_id());
        match self.plane.create(&key.kind, &object).await {
            Err(error) if error.reason == Reason::AlreadyExists => self
                .plane
                .lookup(&key)
                .await?
                .filter(|existing| self.is_ours(existing))
                .ok_or(error),
            created => created,
        }
    }
}
