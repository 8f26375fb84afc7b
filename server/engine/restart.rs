//! A retry or an approval: the rest of the job passes the gate again, with the rights that its caller has now.

use karmada_gateway_proto::v1::{ApproveJobRequest, Job, RetryJobRequest};
use model::novelty::Shown;

use super::Engine;
use super::replan::{Remainder, Replan};
use super::request::WriteRequest;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::jobs::Restart;
use crate::store::{Planned, Replanned};

impl Engine {
    pub async fn approve(&self, caller: &Caller, request: ApproveJobRequest) -> Result<Job> {
        Box::pin(self.restart(caller, &request.id, &request, Restart::Approval)).await
    }

    pub async fn retry(&self, caller: &Caller, request: RetryJobRequest) -> Result<Job> {
        Box::pin(self.restart(caller, &request.id, &request, Restart::Retry)).await
    }

    async fn restart(
        &self,
        caller: &Caller,
        id: &str,
        request: &impl WriteRequest,
        how: Restart,
    ) -> Result<Job> {
        let mut job = self.jobs.load_for(caller, id, "update").await?;
        job.requires_other_approver |= self.requires_other_approver(&job.kind);
        how.check(&job, caller)?;
        let kind = self.operation(&job.kind)?;
        let mut plan = self.plan(caller, request).await?;
        plan.job = Some(job.id.clone());
        let Replan {
            remainder:
                Remainder {
                    mut review,
                    objects,
                },
            input,
            locks,
            steps,
            awaits_approval_first,
        } = kind.replan(&job, self, plan).await?;

        // The earlier findings are stored whole, and shown as far as this caller may see.
        let earlier_findings = job.findings.clone();
        let horizon = self.jobs.horizon(caller, std::slice::from_ref(&job)).await;
        horizon.confine(&mut job);
        let earlier = self.backend.store.planned(&job.id).await?;
        let shown = Shown::new(
            &job.findings,
            earlier.as_ref().map(|planned| &planned.impact[..]),
        );
        let awaited = job.approval.as_ref().filter(|_| how == Restart::Approval);
        let awaited = awaited.map_or(&[][..], |approval| &approval.findings);
        let new = shown.what_is_new(awaited, &review.findings, &review.impact);
        let findings = [&job.findings[..], &new].concat();
        review.findings = new;
        let answer = |mut job: Job| {
            horizon.confine(&mut job);
            Job {
                findings: findings.clone(),
                impact: review.impact.clone(),
                plan_id: review.plan_id.clone(),
                ..job
            }
        };
        review.approve(&answer(job.clone()))?;

        let replanned = Replanned {
            caller: caller.clone(),
            input,
            locks,
            findings: [earlier_findings, review.findings.clone()].concat(),
            planned: Planned {
                plan_id: review.plan_id.clone(),
                impact: review.impact.clone(),
            },
            objects,
        };
        let waits_first = job.requires_other_approver && !awaits_approval_first;
        let job = self
            .jobs
            .restart(&job, how, replanned, steps, waits_first, review.dry_run)
            .await?;
        Ok(answer(job))
    }
}
