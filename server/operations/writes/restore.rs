//! Puts back the edits in members that a job has overwritten.

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    Fate, Finding, Job, MemberImpact, PatchInClusterRequest, PatchResourceRequest, PatchType,
    RestoreEditsRequest, WriteOutcome, WriteResponse, WriteResult,
};
use model::diff::edits;
use model::finding::Code;
use model::key::Key;
use model::lost_edits::{self, restoring};
use model::markers::is_managed;
use model::object::Object;
use model::text::{counted, some_of};
use serde_json::{Value, json};

use super::Writes;
use crate::auth::Caller;
use crate::base::digest::digest;
use crate::base::error::{Error, Reason, Result};
use crate::engine::{KarmadaApi, Plan};

use crate::fleet::{Edit, Writer};

/// One lost edit, and the JSON patch that puts it back.
struct Restoration {
    key: Key,
    cluster: String,
    place: Place,
    steps: Value,
}

enum Place {
    /// No other cluster gets the template, and a value of the cluster's own would mask its later edits.
    Template,
    OwnValue,
    /// The job has released the object, so Karmada no longer reaches it. This is how it was seen.
    Member(Value),
}

impl Writes {
    pub async fn restore_edits(
        &self,
        caller: &Caller,
        request: RestoreEditsRequest,
    ) -> Result<WriteResponse> {
        let job = self.0.jobs.load_for(caller, &request.id, "update").await?;
        let lost = lost_edits::of_job(&job);
        if lost.is_empty() {
            return Err(Error::invalid(format!(
                "job {} has no EDIT_LOST in its error, so there is nothing to put back",
                job.id
            )));
        }
        let mut plan = self.0.plan(caller, &request).await?;
        let (mut restorations, mut others) = (Vec::new(), Vec::new());
        for edit in &lost {
            match self.restoration(&plan, &job, edit).await? {
                Ok(restoration) => restorations.push(restoration),
                Err(result) => others.push(result),
            }
        }

        // Each write has its own plan. All are tried before any is made, and pass one gate together.
        let mut whole = WriteResponse {
            dry_run: request.dry_run,
            ..WriteResponse::default()
        };
        let accept_all: Vec<_> = Code::ALL
            .iter()
            .map(|code| code.name().to_owned())
            .collect();
        let mut parts = Vec::new();
        for restoration in &restorations {
            let part = self.restore(restoration, &plan.writer, &accept_all).await?;
            parts.push(json!([part.plan_id, restoration.steps]));
            whole.impact.extend(part.impact);
            plan.findings.extend(part.findings);
            whole.results.extend(part.results);
        }
        let mut review = plan.review().await?;
        review.plan_id = format!("{:.16}", digest(&parts)?);
        review.impact.clone_from(&whole.impact);
        whole.plan_id.clone_from(&review.plan_id);
        whole.findings.clone_from(&review.findings);
        if let Some(plane) = review.approve(&whole)? {
            whole.results.clear();
            for restoration in &restorations {
                let mut part = self.restore(restoration, &plane, &request.accept).await?;
                if part.impact.iter().any(|impact| impact.paused) {
                    let held = format!(
                        "it reaches {} only when the suspension there ends; if the job set that, retry it; accept WOULD_CHANGE then",
                        restoration.cluster
                    );
                    part.results
                        .iter_mut()
                        .for_each(|result| result.message = Some(held.clone()));
                }
                whole.results.extend(part.results);
            }
            let remark = format!(
                "{} has put back {}",
                caller.user,
                counted(restorations.len(), "lost edit")
            );
            self.0.backend.store.remark(&job.id, &remark).await?;
        }
        whole.results.extend(others);
        Ok(whole)
    }

    /// The inner error is the result for an edit that needs no write, or that none can put back.
    async fn restoration(
        &self,
        plan: &Plan,
        job: &Job,
        edit: &Finding,
    ) -> Result<Result<Restoration, WriteResult>> {
        let plane = &plan.writer;
        let (fleet, cluster) = (&self.0.backend.fleet, &edit.cluster);
        let member = fleet.member(plane.caller(), cluster);
        let result = |outcome: WriteOutcome, why: String| {
            Ok(Err(WriteResult {
                target: edit.object.clone(),
                outcome: outcome.into(),
                message: Some(format!("in {cluster}, {why}")),
                ..WriteResult::default()
            }))
        };
        let key = member
            .key_of(&edit.object.clone().unwrap_or_default())
            .await?;
        let key = key.ok_or_else(|| {
            Reason::TypeNotServed
                .because("it no longer serves the type")
                .in_cluster(cluster)
        })?;
        plan.require_free(&[key.lock()].into()).await?;
        let is_the_jobs = |live: &Value| {
            let created =
                serde_json::from_value::<Timestamp>(live["metadata"]["creationTimestamp"].clone());
            created.is_ok_and(|created| {
                job.ended_at
                    .is_some_and(|ended| created.seconds <= ended.seconds)
            })
        };
        let Some(live) = member.lookup(&key).await?.filter(is_the_jobs) else {
            return result(
                WriteOutcome::Skipped,
                "it has been deleted or replaced since".to_owned(),
            );
        };
        if edit.differences.is_empty() {
            return result(
                WriteOutcome::Skipped,
                "what was lost, if anything, is not known".to_owned(),
            );
        } else if live.is_secret() {
            let paths = some_of(edit.differences.iter().map(|difference| &difference.path));
            return result(
                WriteOutcome::Skipped,
                format!("the lost values of {paths} are stored nowhere; make that edit again"),
            );
        }
        let steps = match restoring(&edit.differences, &live) {
            Err(path) => {
                return result(
                    WriteOutcome::Skipped,
                    format!("{path} has been changed again since"),
                );
            }
            Ok(steps) if steps.is_empty() => {
                return result(
                    WriteOutcome::Unchanged,
                    "the edit is back already".to_owned(),
                );
            }
            Ok(steps) => steps,
        };
        let place = if is_managed(&live) {
            let binding = KarmadaApi::new(fleet, plane.caller())
                .binding(&key)
                .await?
                .unwrap_or_default();
            let is_shared = binding.clusters().into_iter().any(|other| other != cluster);
            let fits_template = restoring(&edit.differences, &plane.read(&key).await?)
                .is_ok_and(|needed| needed == steps);
            if fits_template && !is_shared {
                Place::Template
            } else {
                Place::OwnValue
            }
        } else {
            Place::Member(live)
        };
        Ok(Ok(Restoration {
            key,
            cluster: cluster.clone(),
            place,
            steps: steps.into(),
        }))
    }

    /// It is a dry run if `plane` makes only those.
    async fn restore(
        &self,
        restoration: &Restoration,
        plane: &Writer,
        accept: &[String],
    ) -> Result<WriteResponse> {
        let Restoration {
            key,
            cluster,
            place,
            steps,
        } = restoration;
        let (caller, dry_run) = (plane.caller(), plane.is_dry_run());
        let request = PatchInClusterRequest {
            r#type: key.kind.full_name(),
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            cluster: cluster.clone(),
            patch: steps.to_string(),
            patch_type: PatchType::Json.into(),
            dry_run,
            accept: accept.to_vec(),
            expect_plan: String::new(),
        };
        match place {
            Place::OwnValue => Box::pin(self.patch_in_cluster(caller, request)).await,
            Place::Template => {
                let PatchInClusterRequest {
                    r#type,
                    name,
                    namespace,
                    patch,
                    patch_type,
                    accept,
                    ..
                } = request;
                let request = PatchResourceRequest {
                    r#type,
                    name,
                    namespace,
                    patch,
                    patch_type,
                    dry_run,
                    accept,
                    ..Default::default()
                };
                Box::pin(self.patch(caller, request)).await
            }
            Place::Member(live) => {
                let mut restored = live.clone();
                let patch: json_patch::Patch =
                    serde_json::from_value(steps.clone()).map_err(Error::internal)?;
                json_patch::patch(&mut restored, &patch).map_err(Error::internal)?;
                // The cluster proxy passes no dry run.
                if !dry_run {
                    let member = plane.on(self.0.backend.fleet.member(caller, cluster));
                    member
                        .write(&key.kind, key.place(), Edit::Replace, &restored)
                        .await?;
                }
                let result = WriteResult {
                    target: Some(key.reference()),
                    outcome: WriteOutcome::Configured.into(),
                    message: Some(format!(
                        "in {cluster} itself, as Karmada no longer manages it"
                    )),
                    ..WriteResult::default()
                };
                let impact = MemberImpact {
                    cluster: cluster.clone(),
                    object: Some(key.reference()),
                    fate: Fate::Updated.into(),
                    differences: edits(live, &restored),
                    restarts_pods: live["spec"]["template"] != restored["spec"]["template"],
                    certain: true,
                    ..MemberImpact::default()
                };
                Ok(WriteResponse {
                    results: vec![result],
                    impact: vec![impact],
                    ..WriteResponse::default()
                })
            }
        }
    }
}
