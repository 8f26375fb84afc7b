//! Lets objects go: they run on unmanaged, and their templates and policies are removed.
//!
//! `needs` selects the objects and `plan` makes a `Release` of them, after the checks of `hazards` and
//! `policies`. Its `job` has every Work preserve its object before anything is deleted.
//! docs/rollback.md says what each step guards against.

mod hazards;

mod job;
mod needs;
mod pauses;
mod plan;
mod policies;
mod rejected;
mod release;

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{
    Job, ReleaseResourcesRequest, RollBackJobRequest, RollbackResponse,
};
use model::key::Key;
use model::labels::namespace_or_default;
use model::markers::added_by;
use model::object::Object;
use model::text::some_of;

use self::needs::ReleaseRequest;
pub use self::plan::Release;
use super::Migrations;
use super::handover::HandoverJob;
use super::job::Migration;
use super::outline::{Item, Outline};
use super::request::check_names;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::{Operation, Outcome};
use crate::jobs::{Jobs, require_ended};

impl Migrations {
    pub async fn roll_back(
        &self,
        caller: &Caller,
        job: Job,
        request: RollBackJobRequest,
    ) -> Result<RollbackResponse> {
        check_names(&request.resources)?;
        if request.ready_for.is_some()
            || request.parallelism.is_some()
            || request.timeout.is_some()
            || request.stop_first
        {
            return Err(Error::invalid(
                "readyFor, parallelism, stopFirst and timeout are for rolling back a move or a drain",
            ));
        }
        let plan = async {
            if ![Migration::KIND, HandoverJob::KIND].contains(&&*job.kind) {
                return Err(Error::invalid(format!(
                    "job {} is a {}; only a migration, a hand-over, a rollout, a move or a drain can be rolled back",
                    job.id, job.kind
                )));
            }
            require_ended(&job)?;
            let asked = self
                .asked_of_job(caller, &job.id, self.0.jobs.input(&job).await?, &request)
                .await?;
            Release::propose(&self.0, self.0.plan(caller, &request).await?, asked).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, plan).await?;
        Ok(RollbackResponse { plan, job })
    }

    pub async fn release(
        &self,
        caller: &Caller,
        mut request: ReleaseResourcesRequest,
    ) -> Result<RollbackResponse> {
        if request.resources.is_empty() {
            return Err(Error::invalid(
                r#"resources must name at least one template, as in [{"type": "deploy", "name": "web"}]"#,
            ));
        }
        check_names(&request.resources)?;
        request.namespace = namespace_or_default(&request.namespace)?.to_owned();
        let plan = async {
            let asked = self.asked_by_name(caller, &request).await?;
            Release::propose(&self.0, self.0.plan(caller, &request).await?, asked).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, plan).await?;
        Ok(RollbackResponse { plan, job })
    }

    /// What the request of a rollback that is planned again asks for today.
    async fn asked_by(&self, caller: &Caller, job: &Job) -> Result<ReleaseRequest> {
        let Some(id) = &job.rolls_back else {
            return self.asked_by_name(caller, &Jobs::request(job)?).await;
        };
        let migration = self.0.jobs.load_for(caller, id, "get").await?;
        let outline = self.0.jobs.input(&migration).await?;
        self.asked_of_job(caller, id, outline, &Jobs::request(job)?)
            .await
    }

    async fn asked_by_name(
        &self,
        caller: &Caller,
        request: &ReleaseResourcesRequest,
    ) -> Result<ReleaseRequest> {
        let plane = self.0.backend.fleet.control_plane(caller);
        self.0
            .backend
            .fleet
            .check_members(caller, &request.clusters)
            .await?;
        let mut asked = ReleaseRequest {
            namespace: request.namespace.clone(),
            clusters: request.clusters.clone(),
            ..ReleaseRequest::default()
        };
        for resource in &request.resources {
            let kind = plane.resolve_preferred(&resource.r#type).await?;
            let key = Key::new(&kind, &request.namespace, &resource.name);
            if plane.lookup(&key).await?.is_none() {
                return Err(
                    Reason::NotFound.because(format!("the control plane has no template {key}"))
                );
            }
            asked.named.insert(key);
        }
        Ok(asked)
    }

    /// An extension that was rolled back may have been made again since, by another job.
    async fn drop_later_extensions(
        &self,
        caller: &Caller,
        id: &str,
        outline: &mut Outline,
    ) -> Result<()> {
        let plane = self.0.backend.fleet.control_plane(caller);
        for group in outline.groups.iter_mut().filter(|group| group.is_extension) {
            let policy = plane.lookup(&group.policy).await?.unwrap_or_default();
            group
                .clusters
                .retain(|cluster| ["", id].contains(&policy.annotation(&added_by(cluster))));
        }
        Ok(())
    }

    async fn asked_of_job(
        &self,
        caller: &Caller,
        id: &str,
        mut outline: Outline,
        request: &RollBackJobRequest,
    ) -> Result<ReleaseRequest> {
        if let Some(other) = request
            .clusters
            .iter()
            .find(|cluster| !outline.clusters.contains(cluster))
        {
            return Err(Error::invalid(format!(
                "the job did not migrate from {other:?}, but from {}",
                some_of(&outline.clusters)
            )));
        }
        self.drop_later_extensions(caller, id, &mut outline).await?;
        let mut named = BTreeSet::new();
        for resource in &request.resources {
            let kind = self
                .0
                .backend
                .fleet
                .control_plane(caller)
                .resolve(&resource.r#type)
                .await?;
            let is_it =
                |item: &&Item| item.key.kind.is_version_of(&kind) && item.key.name == resource.name;
            let item = outline.items().find(is_it).ok_or_else(|| {
                Reason::NotFound.because(format!(
                    "the job did not migrate {} {}",
                    kind.kind, resource.name
                ))
            })?;
            named.insert(item.key.clone());
        }
        for group in &outline.groups {
            if request.resources.is_empty()
                || group
                    .items
                    .first()
                    .is_some_and(|leader| named.contains(&leader.key))
            {
                named.extend(group.items.iter().map(|item| item.key.clone()));
            }
        }
        Ok(ReleaseRequest {
            namespace: outline.namespace.clone(),
            clusters: request.clusters.clone(),
            named,
            job: Some((id.to_owned(), outline)),
        })
    }
}
