//! Brings running objects under Karmada without changing them, and lets them go again.
//!
//! The call itself surveys the clusters and plans. The job then stages, proves, commits and
//! verifies; docs/migration.md says what each step guards against.

mod baseline;
mod checks;
mod commit;
mod disarm;
mod extension;
mod handover;
mod job;
mod manifests;
mod outline;
mod planner;
mod prove;
mod related;
mod rendition;
mod request;
mod rights;
mod rollback;
mod skips;
mod source;
mod stage;
mod staging;
mod surroundings;
mod survey;
mod undo;
mod verify;
mod worker;

use std::sync::Arc;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    CreateMigrationRequest, CreateMigrationResponse, MigrationPlan, PlannedObject, PolicyChange,
};
use model::key::Key;
use model::object::Object;
use model::secrets::hide_secret_values;
use serde_json::Value;

use self::job::MigrationJob;
use self::outline::Outline;
use self::rollback::RollbackJob;
use self::staging::Staging;
use self::survey::Survey;
use super::propagation::Pauses;
use crate::auth::Caller;
use crate::base::concurrent::several_at_once;
use crate::base::error::Result;
use crate::engine::gate;
use crate::fleet::Fleet;
use crate::jobs::{JobKind, Jobs};
use crate::store::Store;

pub struct Migrations {
    fleet: Fleet,
    store: Store,
    jobs: Jobs,
}

/// What a job would do, with the content that it would write.
struct Plan {
    outline: Outline,
    /// One for each of the outline's groups.
    stagings: Vec<Staging>,
    creates_namespace: bool,
}

impl Migrations {
    pub fn new(fleet: Fleet, store: Store, jobs: Jobs) -> Self {
        Self { fleet, store, jobs }
    }

    pub fn job_kinds(fleet: &Fleet) -> Vec<Arc<dyn JobKind>> {
        vec![
            Arc::new(MigrationJob {
                fleet: fleet.clone(),
                is_handover: false,
            }),
            Arc::new(MigrationJob {
                fleet: fleet.clone(),
                is_handover: true,
            }),
            Arc::new(RollbackJob(fleet.clone())),
        ]
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateMigrationRequest,
    ) -> Result<CreateMigrationResponse> {
        let (key, request) = request::normalize(request)?;
        if request.dry_run {
            let plan = self
                .plan(caller, &request, None)
                .await?
                .show(request.show_secrets);
            return Ok(CreateMigrationResponse {
                plan: Some(plan),
                job: None,
            });
        }
        let prepare = async { self.plan(caller, &request, None).await?.outline.into_job() };
        let job = self.jobs.start(caller, &key, &request, prepare).await?;
        Ok(CreateMigrationResponse {
            job: Some(job),
            plan: None,
        })
    }

    async fn plan(
        &self,
        caller: &Caller,
        request: &CreateMigrationRequest,
        federated: Option<&[handover::Federated]>,
    ) -> Result<Plan> {
        let plane = self.fleet.control_plane(caller);
        let survey = Survey::take(&self.fleet, caller, request, federated.is_some()).await?;
        let mut outline = planner::outline(&survey, request);
        handover::retain_replicas(&mut outline, federated.unwrap_or_default());
        let mut locks = outline.locks();
        locks.extend(survey.templates.keys().map(Key::lock));
        self.jobs.require_free(&locks).await?;
        let live = survey.live();
        let stagings = outline
            .groups
            .iter()
            .map(|group| Staging::of(&plane, &survey.around, group, &live, &survey.templates));
        let mut stagings = several_at_once(stagings).await?;
        outline.findings.extend(
            stagings
                .iter_mut()
                .flat_map(|staging| std::mem::take(&mut staging.findings)),
        );
        outline
            .findings
            .extend(staging::check_karmada(&plane, &survey.around, &stagings).await?);
        if !outline.groups.is_empty() {
            let breaches = Pauses::standing(&self.store)
                .await?
                .against_new_policies(&outline.clusters);
            outline.findings.extend(
                breaches
                    .into_iter()
                    .map(|it| it.finding(checks::Code::BreachesPause)),
            );
        }
        plane
            .require(&rights::to_write(&outline, &stagings, &survey.around))
            .await?;
        gate::refuse_unaccepted(&outline.findings, &request.accept)?;
        let creates_namespace = outline.is_namespaced() && survey.around.namespace.is_none();
        Ok(Plan {
            outline,
            stagings,
            creates_namespace,
        })
    }
}

impl Plan {
    fn show(self, show_secrets: bool) -> MigrationPlan {
        let Self {
            outline,
            stagings,
            creates_namespace,
        } = self;
        let mut plan = MigrationPlan {
            commit_patch: Some(Json::from(&manifests::commit_patch())),
            ..Default::default()
        };
        let mut ahead =
            Vec::from_iter(creates_namespace.then(|| manifests::namespace(&outline.namespace)));
        let mut templates = Vec::new();
        for (group, staging) in outline.groups.iter().zip(stagings) {
            plan.objects.extend(group.items.iter().map(|item| {
                PlannedObject {
                    object: Some(item.key.reference()),
                    clusters: group.clusters.clone(),
                    policy: group.policy.name.clone(),
                    required_by: item.required_by.clone(),
                    override_policy: staging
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
            ahead.extend(staging.overrides.into_iter().chain(staging.policy));
            templates.extend(staging.templates);
        }
        templates.sort_by_key(manifests::is_role_binding);
        let shown = |mut manifest: Value| {
            if !show_secrets {
                hide_secret_values(&mut manifest);
            }
            Json::from(&manifest)
        };
        plan.manifests = ahead.into_iter().chain(templates).map(shown).collect();
        MigrationPlan {
            skipped: outline.skipped,
            findings: outline.findings,
            ..plan
        }
    }
}
