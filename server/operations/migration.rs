//! Brings running objects under Karmada without changing them, and lets them go again.
//!
//! The call takes a `survey` of each `source` cluster. From that the `planner` makes an `outline` of
//! names and UIDs, and `bundle` the manifests. The `job` stores the outline, and then stages, proves,
//! commits and verifies; docs/migration.md says what each step guards against. A `handover` adds
//! the steps that make KubeFed let go, and `rollback` is the way back. The `inventory` tells what there is to migrate.

mod baseline;
mod bundle;
mod checks;
mod commit;
mod definitions;
mod disarm;
mod extension;
mod handover;
mod history;
mod inventory;
mod job;
mod manifests;
mod outline;
mod planner;
mod prove;
mod replan;
mod request;
mod rights;
mod rollback;
mod skips;
mod source;
mod stage;
mod templating;

mod survey;
mod undo;
mod verify;
mod worker;

use std::sync::Arc;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    CreateMigrationRequest, CreateMigrationResponse, MigrationPlan, ObjectState, PlannedObject,
    PolicyChange,
};
use model::key::Key;
use model::kinds::DEFINITIONS;
use model::object::Object;

use model::predict::Change;
use model::secrets::hide_secret_values;

use serde_json::Value;

use self::bundle::Bundle;
pub use self::inventory::Inventories;
use self::job::Migration;
use self::outline::Outline;
use self::survey::Survey;
use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
use crate::engine::OperationKind;
use crate::engine::{Backend, Engine, Operation, Outcome, Plan, Proposal, Review, job_kind};

pub struct Migrations(pub Engine);

/// What a job would do, with the content that it would write.
struct Draft {
    outline: Outline,
    /// One for each of the outline's groups.
    bundles: Vec<Bundle>,
    /// The definitions that only the control plane gets.
    definitions: Vec<Value>,
    creates_namespace: bool,
}

impl Migrations {
    pub fn job_kinds(backend: &Backend) -> Vec<Arc<dyn OperationKind>> {
        vec![
            job_kind::<Migration>(backend),
            job_kind::<handover::HandoverJob>(backend),
            job_kind::<rollback::Release>(backend),
        ]
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateMigrationRequest,
    ) -> Result<CreateMigrationResponse> {
        let request = request::normalize(request)?;
        let propose = async {
            let mut plan = self.0.plan(caller, &request).await?;
            let mut draft = self.draft(&mut plan, &request, None).await?;
            draft.outline.requires_approval |= self.0.requires_other_approver(Migration::KIND);
            draft.propose(plan, request.show_secrets).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, propose).await?;
        Ok(CreateMigrationResponse { plan, job })
    }

    async fn draft(
        &self,
        plan: &mut Plan,
        request: &CreateMigrationRequest,
        federated: Option<&[handover::Federated]>,
    ) -> Result<Draft> {
        let survey = Survey::take(
            &self.0.backend.fleet,
            &mut plan.reader,
            request,
            federated.is_some(),
        )
        .await?;
        plan.reader.snapshot.live = survey.live();
        let plane = &plan.reader.plane;
        let snapshot = &plan.reader.snapshot;
        let mut outline = planner::outline(&survey, snapshot, request);
        handover::retain_replicas(&mut outline, federated.unwrap_or_default());
        let mut locks = outline.locks();
        locks.extend(survey.templates.keys().map(Key::lock));
        plan.require_free(&locks).await?;

        let stage = |group| Bundle::of(plane, snapshot, group);
        let mut bundles = map_at_once(&outline.groups, stage).await?;
        outline.findings.extend(
            bundles
                .iter_mut()
                .flat_map(|bundle| std::mem::take(&mut bundle.findings)),
        );

        let mut definitions = Vec::new();
        for (key, cluster) in &outline.definitions {
            let definition = definitions::for_control_plane(
                snapshot.live.get(key, cluster).unwrap_or(&Value::Null),
            );
            bundle::try_template(plane, snapshot, key, &definition, &mut outline.findings).await?;
            definitions.push(definition);
        }
        let creates_namespace =
            outline.is_namespaced() && bundle::namespace(snapshot, &outline.namespace).is_none();
        rights::require(
            &plan.reader,
            &outline,
            outline.groups.iter().zip(&bundles),
            creates_namespace,
        )
        .await?;
        Ok(Draft {
            outline,
            bundles,
            definitions,
            creates_namespace,
        })
    }
}

impl Draft {
    async fn propose(
        mut self,
        mut plan: Plan,
        show_secrets: bool,
    ) -> Result<Proposal<Migration, MigrationPlan>> {
        self.record(&plan);
        plan.intent.adopts = true;
        plan.findings = std::mem::take(&mut self.outline.findings);
        let review = plan.review().await?;
        self.outline.findings.clone_from(&review.findings);
        let answer = self.show(&review, show_secrets && review.is_passing_dry_run());
        let mut outline = self.outline;
        let skipped = std::mem::take(&mut outline.skipped);
        let pending = outline
            .groups
            .iter()
            .flat_map(|group| group.reports(ObjectState::Pending));
        Ok(Proposal {
            clusters: outline.clusters.clone(),
            objects: outline::results(pending, &skipped),
            operation: Migration(outline),
            review,
            answer,
        })
    }

    /// Adds to the plan what the control plane holds once the job has committed.
    fn record(&self, plan: &Plan) {
        for definition in &self.definitions {
            plan.writer.record(Change::write(
                Key::of(&DEFINITIONS, definition),
                definition.clone(),
            ));
        }
        for (group, bundle) in self.outline.groups.iter().zip(&self.bundles) {
            bundle.record(group, plan);
        }
    }

    fn show(&self, review: &Review, show_secrets: bool) -> MigrationPlan {
        let Self {
            outline,
            bundles,
            definitions,
            creates_namespace,
        } = self;
        let mut plan = MigrationPlan {
            commit_patch: Some(Json::from(&manifests::commit_patch())),
            skipped: outline.skipped.clone(),
            ..review.answer()
        };
        let mut ahead =
            Vec::from_iter(creates_namespace.then(|| manifests::namespace(&outline.namespace)));
        ahead.extend(definitions.iter().cloned());
        let mut templates = Vec::new();
        for (group, bundle) in outline.groups.iter().zip(bundles) {
            plan.objects.extend(group.items.iter().map(|item| {
                PlannedObject {
                    object: Some(item.key.reference()),
                    clusters: group.clusters.clone(),
                    policy: group.policy.name.clone(),
                    required_by: item.required_by.clone(),
                    override_policy: bundle
                        .overrides
                        .iter()
                        .map(Object::name)
                        .find(|name| *name == item.overrides.name)
                        .map(str::to_owned),
                }
            }));
            if group.is_extension {
                plan.extended_policies.push(PolicyChange {
                    policy: Some(group.policy.reference()),
                    clusters: group.clusters.clone(),
                });
            }
            ahead.extend(bundle.overrides.iter().chain(&bundle.policy).cloned());
            templates.extend(bundle.templates.iter().cloned());
            plan.variants.extend(bundle.variants.iter().cloned());
        }
        templates.sort_by_key(manifests::is_role_binding);
        let shown = |mut manifest: Value| {
            if !show_secrets {
                hide_secret_values(&mut manifest);
            }
            Json::from(&manifest)
        };
        plan.manifests = ahead.into_iter().chain(templates).map(shown).collect();
        plan
    }
}
