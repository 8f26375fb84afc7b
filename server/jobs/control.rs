//! Approving, cancelling and retrying jobs.

use karmada_gateway_proto::v1::{
    ApproveJobRequest, CancelJobRequest, Job, JobState, RetryJobRequest, Step, StepState,
};
use model::finding::check_accept;

use super::{JobKind, Jobs, pending_steps};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::refuse_unaccepted;
use crate::store::JobStatus;

impl Jobs {
    pub async fn approve(&self, caller: &Caller, request: ApproveJobRequest) -> Result<Job> {
        self.steer(caller, &request.id, request.dry_run, |job, _| {
            let Some(approval) = job
                .progress
                .approval
                .as_mut()
                .filter(|_| job.state == JobState::Waiting)
            else {
                return Err(wrong_state(job.state, "only a waiting job can be approved"));
            };
            check_accept(&request.accept)?;
            refuse_unaccepted(&approval.findings, &request.accept)?;
            approval.approved_by = Some(caller.user.clone());
            job.state = JobState::Queued;
            Ok(format!("approved by {}", caller.user))
        })
        .await
    }

    pub async fn cancel(&self, caller: &Caller, request: CancelJobRequest) -> Result<Job> {
        self.steer(caller, &request.id, request.dry_run, |job, kind| {
            let last_chance = kind.point_of_no_return().unwrap_or_default();
            let is_past =
                |step: &Step| step.name == last_chance && step.state() != StepState::Pending;
            if job.state.is_final() {
                return Err(wrong_state(job.state, "it has ended already"));
            } else if job.cancelled_by.is_some() {
                return Ok(format!("{} asked to cancel it too", caller.user));
            } else if job.progress.error.is_some() {
                return Err(wrong_state(
                    job.state,
                    "a step has failed, and it is undoing the others already",
                ));
            } else if job.progress.steps.iter().any(is_past) {
                return Err(wrong_state(
                    job.state,
                    &format!(
                        "its {last_chance} step has begun and cannot be taken back; let it end"
                    ),
                ));
            }
            job.cancelled_by = Some(caller.user.clone());
            if job.state == JobState::Waiting {
                job.state = JobState::Queued;
            }
            Ok(format!("{} asked to cancel it", caller.user))
        })
        .await
    }

    pub async fn retry(&self, caller: &Caller, request: RetryJobRequest) -> Result<Job> {
        self.steer(caller, &request.id, request.dry_run, |job, _| {
            if !matches!(job.state, JobState::Failed | JobState::Cancelled) {
                return Err(wrong_state(
                    job.state,
                    "only a failed or cancelled job can be retried",
                ));
            }
            *job = JobStatus {
                state: JobState::Queued,
                progress: pending_steps(job.progress.steps.iter().map(|step| step.name.clone())),
                cancelled_by: None,
            };
            Ok(format!("retried by {}", caller.user))
        })
        .await
    }

    async fn steer(
        &self,
        caller: &Caller,
        id: &str,
        dry_run: bool,
        change: impl FnOnce(&mut JobStatus, &dyn JobKind) -> Result<String>,
    ) -> Result<Job> {
        let job = self.load_for(caller, id, "update").await?;
        let kind = self.kinds.get(&job.kind)?;
        self.store
            .steer(&job.id, dry_run, |standing| change(standing, kind.as_ref()))
            .await?;
        self.load(&job.id).await
    }
}

pub fn wrong_state(state: JobState, why: &str) -> Error {
    Reason::WrongJobState.because(format!(
        "the job is {}; {why}",
        format!("{state:?}").to_lowercase()
    ))
}
