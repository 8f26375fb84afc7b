//! Brings a member's running objects under Karmada without changing them.
//!
//! The call itself surveys the clusters and plans. The job then stages, proves, commits and
//! verifies; docs/migration.md says what each step guards against.

mod checks;
mod commit;

mod job;
mod manifests;
mod outline;
mod planner;
mod pods;
mod prove;
mod stage;
mod survey;
mod undo;
mod verify;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{CreateMigrationRequest, CreateMigrationResponse, MigrationPlan};

pub use self::job::MigrationJob;
use self::outline::Outline;
use self::survey::Survey;
use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::finding::{self, FindingCode};
use crate::fleet::{self, ApiPath, Fleet};
use crate::jobs::Jobs;
use crate::karmada::dependencies;
use crate::karmada::secrets::hide_secret_values;

/// How many objects one migration reads or waits for at a time.
const CONCURRENCY: usize = 8;

pub struct Migrations {
    fleet: Fleet,
    jobs: Jobs,
}

impl Migrations {
    pub fn new(fleet: Fleet, jobs: Jobs) -> Self {
        Self { fleet, jobs }
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateMigrationRequest,
    ) -> Result<CreateMigrationResponse> {
        let (key, request) = normalize(request)?;
        if request.dry_run {
            let (survey, outline) = self.plan(caller, &request).await?;
            let plan = describe(&survey, outline, request.show_secrets)?;
            return Ok(CreateMigrationResponse {
                plan: Some(plan),
                job: None,
            });
        }
        let prepare = async { self.plan(caller, &request).await?.1.into_job() };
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
    ) -> Result<(Survey, Outline)> {
        let survey = Survey::take(&self.fleet, caller, request).await?;
        let outline = planner::outline(&survey);
        finding::refuse_unaccepted(&outline.findings, &request.accept)?;
        Ok((survey, outline))
    }
}

/// Checks what needs no cluster, fills in defaults, and takes out the idempotency key.
fn normalize(mut request: CreateMigrationRequest) -> Result<(String, CreateMigrationRequest)> {
    request.clusters.dedup();
    if request.clusters.len() != 1 {
        return Err(Error::invalid(
            "clusters must name exactly one member: the one that the objects run in",
        ));
    }
    if request.resources.is_empty() {
        return Err(Error::invalid(
            r#"resources must name at least one object, as in [{"type": "deploy", "name": "web"}]"#,
        ));
    }
    for (index, resource) in request.resources.iter().enumerate() {
        if resource.r#type.is_empty() || resource.name.is_empty() {
            return Err(Error::invalid(format!(
                "resources[{index}] needs both a type and a name"
            )));
        }
        ApiPath::check_name(&resource.name)?;
    }
    checks::Code::check_accept(&request.accept)?;
    request.namespace = fleet::namespace_or_default(&request.namespace)?.to_owned();
    request.dependencies.get_or_insert(true);
    Ok((std::mem::take(&mut request.request_id), request))
}

fn describe(survey: &Survey, outline: Outline, show_secrets: bool) -> Result<MigrationPlan> {
    let namespace = survey.plane.namespace.is_none() && !outline.groups.is_empty();
    let mut ahead: Vec<_> = namespace
        .then(|| manifests::namespace(&outline.namespace))
        .into_iter()
        .collect();
    let mut templates = Vec::new();
    for group in &outline.groups {
        let live = group
            .items
            .iter()
            .map(|item| survey.live(&item.object).cloned())
            .collect::<Option<Vec<_>>>();
        let staging = manifests::staging(
            &outline,
            group,
            &live.ok_or_else(|| Error::internal("a planned object was not surveyed"))?,
        );
        ahead.extend(staging.overrides.into_iter().chain([staging.policy]));
        templates.extend(staging.templates);
    }
    if !show_secrets {
        templates.iter_mut().for_each(hide_secret_values);
    }
    Ok(MigrationPlan {
        objects: outline.planned_objects(),
        manifests: ahead.iter().chain(&templates).map(Json::from).collect(),
        commit_patch: Some(Json::from(&manifests::commit_patch())),
        skipped: outline.skipped,
        findings: outline.findings,
    })
}
