//! Lets objects go: they run on unmanaged, and their templates and policies are removed.
//!
//! docs/rollback.md says what each step guards against.

mod hazards;
mod holdings;
mod job;
mod letting_go;
mod needs;
mod plan;
mod policies;
mod tidy;
mod withdrawal;

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{ReleaseResourcesRequest, RollBackJobRequest, RollbackResponse};
use model::finding::FindingCode;
use model::key::Key;
use model::labels::namespace_or_default;
use model::object::Object;
use model::text::some_of;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::job::RollbackJob;
use self::needs::Wishes;
use self::plan::Release;
use super::checks::Code;
use super::outline::{Item, Outline};
use super::request::check_names;
use super::{Migrations, extension};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::jobs::wrong_state;

impl Migrations {
    pub async fn roll_back(
        &self,
        caller: &Caller,
        mut request: RollBackJobRequest,
    ) -> Result<RollbackResponse> {
        check_names(&request.resources)?;
        Code::check_accept(&request.accept)?;
        let key = std::mem::take(&mut request.request_id);
        let plan = async {
            let job = self.jobs.load_for(caller, &request.id, "get").await?;
            if ![super::job::KIND, super::handover::KIND].contains(&&*job.kind) {
                return Err(Error::invalid(format!(
                    "job {} is a {}; only a migration or a hand-over can be rolled back",
                    job.id, job.kind
                )));
            }
            if !job.state().is_final() {
                return Err(wrong_state(
                    job.state(),
                    "cancel it, or roll it back when it has ended",
                ));
            }
            let wishes = self
                .wishes_for_job(caller, &job.id, self.jobs.input(&job).await?, &request)
                .await?;
            Release::plan(&self.fleet, caller, wishes, &request.accept).await
        };
        self.start_or_show(caller, &key, &request, request.dry_run, plan)
            .await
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
        Code::check_accept(&request.accept)?;
        request.namespace = namespace_or_default(&request.namespace)?.to_owned();
        let key = std::mem::take(&mut request.request_id);
        let plan = async {
            let plane = self.fleet.control_plane(caller);
            self.fleet.members(&request.clusters).await?;
            let mut wishes = Wishes {
                namespace: request.namespace.clone(),
                clusters: request.clusters.clone(),
                ..Wishes::default()
            };
            for resource in &request.resources {
                let kind = plane.resolve_preferred(&resource.r#type).await?;
                let key = Key::new(&kind, &request.namespace, &resource.name);
                if plane.lookup(&key).await?.is_none() {
                    return Err(Reason::NotFound
                        .because(format!("the control plane has no template {key}")));
                }
                wishes.named.insert(key);
            }
            Release::plan(&self.fleet, caller, wishes, &request.accept).await
        };
        self.start_or_show(caller, &key, &request, request.dry_run, plan)
            .await
    }

    async fn start_or_show<R: Serialize + DeserializeOwned + PartialEq>(
        &self,
        caller: &Caller,
        key: &str,
        request: &R,
        dry_run: bool,
        plan: impl Future<Output = Result<Release>>,
    ) -> Result<RollbackResponse> {
        if dry_run {
            let release = plan.await?;
            self.jobs.require_free(&release.locks()).await?;
            return Ok(RollbackResponse {
                plan: Some(release.show()),
                job: None,
            });
        }
        let job = self
            .jobs
            .start(caller, key, request, async { plan.await?.into_job() })
            .await?;
        Ok(RollbackResponse {
            job: Some(job),
            plan: None,
        })
    }

    /// An extension that was rolled back may have been made again since, by another job.
    async fn drop_later_extensions(
        &self,
        caller: &Caller,
        id: &str,
        outline: &mut Outline,
    ) -> Result<()> {
        let plane = self.fleet.control_plane(caller);
        for group in outline.groups.iter_mut().filter(|group| group.is_extension) {
            let policy = plane.lookup(&group.policy).await?.unwrap_or_default();
            group.clusters.retain(|cluster| {
                ["", id].contains(&policy.annotation(&extension::added_by(cluster)))
            });
        }
        Ok(())
    }

    async fn wishes_for_job(
        &self,
        caller: &Caller,
        id: &str,
        mut outline: Outline,
        request: &RollBackJobRequest,
    ) -> Result<Wishes> {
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
        Ok(Wishes {
            namespace: outline.namespace.clone(),
            clusters: request.clusters.clone(),
            named,
            job: Some((id.to_owned(), outline)),
        })
    }
}
