//! Creates the namespace, overrides, suspended policies and templates. No member changes.

use karmada_gateway_proto::v1::ObjectState;
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::kinds::NAMESPACES;
use model::markers::{self, CREATED_BY_JOB};
use model::novelty::Shown;
use model::object::Object;
use model::ownership::{self, Inheritance};
use model::policy::OverridePolicy;
use model::resource_type::ResourceType;
use model::snapshot::Snapshot;
use serde_json::{Value, json};

use super::bundle::{self, Bundle};
use super::extension::{self, EXTENDED_BY_JOB};
use super::job::MigrationRun;
use super::outline::{Group, Item};
use super::undo::ABANDONED;
use super::{definitions, manifests, outline};
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Expected, Reason, Result};
use crate::base::refusal::{refusal, refuse_unaccepted};
use crate::fleet::typed;

impl MigrationRun<'_> {
    pub async fn stage(&self) -> Result<()> {
        let (definitions, others): (Vec<_>, Vec<_>) = self
            .open_groups()
            .await?
            .into_iter()
            .partition(|group| group.has_definitions());
        if others.iter().any(|group| group.policy.kind.namespaced) {
            self.create_namespace().await?;
        }
        each_at_once(&self.outline.definitions, |(key, cluster)| {
            self.create_definition(key, cluster)
        })
        .await?;
        for wave in [definitions, others].iter().filter(|wave| !wave.is_empty()) {
            self.stage_together(wave).await?;
        }
        Ok(())
    }

    async fn stage_together(&self, groups: &[&Group]) -> Result<()> {
        let bundles = self.build(groups).await?;
        let staged: Vec<_> = groups.iter().copied().zip(&bundles).collect();
        each_at_once(
            bundles.iter().flat_map(|bundle| &bundle.overrides),
            |policy| async {
                let key = typed::<OverridePolicy>(policy.clone())?.key();
                let stored = self.create(key.clone(), policy).await?;
                self.hand_over(&key, &stored, &json!({})).await
            },
        )
        .await?;
        // Every policy precedes every template, which a broad policy would otherwise claim and ship.
        let policies = map_at_once(staged.iter(), |(group, bundle)| {
            self.put_policy(group, bundle)
        })
        .await?;
        for role_bindings in [false, true] {
            each_at_once(staged.iter().zip(&policies), |((group, bundle), policy)| {
                self.create_templates(group, bundle, policy, role_bindings)
            })
            .await?;
        }
        self.worker
            .context
            .report(
                groups
                    .iter()
                    .flat_map(|group| group.reports(ObjectState::Staged))
                    .collect(),
                Vec::new(),
            )
            .await
    }

    /// The job stores no content, so it is read again here, and judged again.
    async fn build(&self, groups: &[&Group]) -> Result<Vec<Bundle>> {
        let keys = groups
            .iter()
            .flat_map(|group| &group.items)
            .map(|item| item.key.clone())
            .collect();
        let instances = outline::instances(groups.iter().copied());
        let mut reader = self.worker.reader().await?;
        bundle::read_surroundings(&mut reader, keys).await?;
        let mut snapshot = reader.snapshot;
        snapshot.live = self.worker.live(&instances).await?;
        bundle::forget_own(&mut snapshot, self.worker.context.job_id());
        for group in groups {
            self.check_templates(group, &snapshot)?;
        }
        let bundles = map_at_once(groups.iter(), |group| {
            Bundle::of(&self.worker.plane, &snapshot, group)
        })
        .await?;
        let shown = Shown::new(&self.worker.context.approved, None);
        let findings = bundles.iter().flat_map(|bundle| &bundle.findings);
        let unseen: Vec<_> = findings
            .filter(|found| !shown.has(found))
            .cloned()
            .collect();
        refuse_unaccepted(&unseen, &self.outline.accept)?;
        Ok(bundles)
    }

    /// Our policy would claim a template that someone else has made since the plan.
    fn check_templates(&self, group: &Group, snapshot: &Snapshot) -> Result<()> {
        let refuse = |key: &Key, why: &str| {
            Err(refusal(Code::TemplateExists.about(
                key,
                CONTROL_PLANE,
                format!("{key} has changed on the control plane since the plan: {why}"),
            )))
        };
        for key in group.items.iter().map(|item| &item.key) {
            match (snapshot.template(key), group.is_extension) {
                (Some(template), false) if !self.worker.is_ours(template) => {
                    return refuse(key, "someone else has created it");
                }
                (template, true)
                    if template
                        .and_then(|template| extension::policy_of(key, template))
                        .as_ref()
                        != Some(&group.policy) =>
                {
                    return refuse(key, "it is gone, or under another policy");
                }
                _ => {}
            }
        }
        let policy = snapshot.policies.get(&group.policy);
        if !group.is_extension
            || policy.is_some_and(|policy| {
                policy.annotation(EXTENDED_BY_JOB) == self.worker.context.job_id()
            })
        {
            return Ok(());
        }
        let templates: Vec<_> = group
            .items
            .iter()
            .filter_map(|item| snapshot.template(&item.key))
            .collect();
        extension::obstacle(policy, &templates, &group.clusters, snapshot)
            .map_or(Ok(()), |why| refuse(&group.policy, &why))
    }

    async fn create_namespace(&self) -> Result<()> {
        let key = Key::new(&NAMESPACES, "", &self.outline.namespace);
        if self.worker.plane.lookup(&key).await?.is_some() {
            return Ok(());
        }
        let namespace = manifests::namespace(&key.name);
        let created = self.create(key, &namespace).await;
        created.none_if(Reason::AlreadyExists).map(drop)
    }

    async fn create_definition(&self, key: &Key, cluster: &str) -> Result<()> {
        let definition =
            definitions::for_control_plane(&self.worker.member(cluster).read(key).await?);
        self.create(key.clone(), &definition)
            .await
            .none_if(Reason::AlreadyExists)?;
        self.until_served(&definition).await
    }

    /// Its creator would own every field, and conflict with whoever applies it next.
    async fn hand_over(&self, key: &Key, stored: &Value, fields: &Value) -> Result<()> {
        if !Inheritance::of(stored).is_some_and(|fields| fields.is_gateways) {
            return Ok(());
        }
        let patch = json!({"metadata": {"managedFields": ownership::handed_over(stored, fields)}});
        match self.worker.plane.merge(key, &patch).await.none_if(Reason::Forbidden)? {
            Some(()) => Ok(()),
            None => self.worker.log(format!("you may not patch {key}, so kubectl will conflict over its fields until it is repaired")).await,
        }
    }

    async fn put_policy(&self, group: &Group, bundle: &Bundle) -> Result<Value> {
        let key = &group.policy;
        let Some(policy) = &bundle.policy else {
            let policy = self.worker.plane.read(key).await?;
            let patch =
                extension::stage_patch(&policy, &group.clusters, self.worker.context.job_id());
            let doing = format!("adding {} to {key}, suspended", group.clusters.join(", "));
            self.worker.patch(key, &policy, &patch, doing).await?;
            return Ok(policy);
        };
        let stored = self.create(key.clone(), policy).await?;
        if !manifests::is_staged(&stored) {
            let message = format!("the control plane did not store {key} as suspended");
            return Err(refusal(Code::TemplateRejected.about(
                key,
                CONTROL_PLANE,
                message,
            )));
        }
        if !stored.annotation(ABANDONED).is_empty() {
            let patch = json!({"metadata": {"annotations": {ABANDONED: null}}});
            self.worker
                .patch(key, &stored, &patch, format!("taking {key} up again"))
                .await?;
        }
        Ok(stored)
    }

    async fn create_templates(
        &self,
        group: &Group,
        bundle: &Bundle,
        policy: &Value,
        role_bindings: bool,
    ) -> Result<()> {
        for (Item { key, .. }, fields) in group.items.iter().zip(&bundle.deployed_fields) {
            let stored = match bundle
                .templates
                .iter()
                .find(|template| template.reference() == key.reference())
            {
                Some(template) if manifests::is_role_binding(template) == role_bindings => {
                    // Born claimed, it cannot fall to a rival, and Karmada has two writes fewer to make.
                    let mut claimed = template.clone();
                    markers::claim(&mut claimed, policy);
                    Some(self.create(key.clone(), &claimed).await?)
                }
                // An earlier attempt has created it.
                None if !role_bindings && !group.is_extension => {
                    self.worker.lookup_ours(key).await?
                }
                _ => None,
            };
            if let Some(stored) = stored {
                self.hand_over(key, &stored, fields).await?;
                self.until_served(&stored).await?;
            }
        }
        Ok(())
    }

    async fn until_served(&self, definition: &Value) -> Result<()> {
        let Some(kind) = ResourceType::defined_by(definition).into_iter().next() else {
            return Ok(());
        };
        let is_served = || async {
            let catalog = self.worker.plane.catalog().await?;
            Ok(catalog.find_kind(&kind.api_version, &kind.kind).is_some())
        };
        let awaited = format!("the control plane to serve {}", kind.kind);
        self.worker.wait_for(awaited, is_served).await
    }

    /// Creates an object in this job's name. One that an earlier attempt created counts.
    async fn create(&self, key: Key, object: &Value) -> Result<Value> {
        self.worker
            .log(format!("creating {key} on the control plane"))
            .await?;
        let mut object = object.clone();
        object.set_metadata("annotations", CREATED_BY_JOB, self.worker.context.job_id());
        match self.worker.plane.create(&key.kind, &object).await {
            Err(error) if error.reason == Reason::AlreadyExists => {
                self.worker.lookup_ours(&key).await?.ok_or(error)
            }
            created => created,
        }
    }
}
