//! Approving, cancelling and retrying jobs.

use karmada_gateway_proto::v1::{Approval, CancelJobRequest, Job, JobState, StepState};

use super::kind::is_past_return;
use super::{Jobs, pending_steps};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::store::{JobStatus, Progress, Replanned};

/// How a person has a job go on.
#[derive(Clone, Copy, PartialEq)]
pub enum Restart {
    Approval,
    Retry,
}

impl Restart {
    /// Fails unless the job stands where this caller may do that.
    pub fn check(self, job: &Job, caller: &Caller) -> Result<()> {
        let state = job.state();
        let requester = job.retried_by.as_ref().unwrap_or(&job.caller);
        let why = match self {
            Self::Approval if state != JobState::Waiting => {
                "only a waiting job can be approved".to_owned()
            }
            Self::Approval if job.requires_other_approver && *requester == caller.user => {
                return Err(Reason::Forbidden.because(format!(
                    "job {} must be approved by someone other than {requester}, who may update jobs.gateway.karmada.io",
                    job.id
                )));
            }
            Self::Retry if !matches!(state, JobState::Failed | JobState::Cancelled) => {
                "only a failed or cancelled job can be retried".to_owned()
            }
            Self::Retry if job.still_undoing => {
                "it is still undoing; let it finish, or cancel it with giveUp".to_owned()
            }
            Self::Retry if let Some(rollback) = job.rolled_back_by.first() => {
                format!("job {rollback} has rolled it back since, so start a new one")
            }
            _ => return Ok(()),
        };
        Err(wrong_state(state, &why))
    }
}

impl Jobs {
    /// Has a job go on from a new plan, provided that it still stands as it was `seen` when that was made.
    ///
    /// A job that has not begun gets these `steps`. With `waits_first`, a retry waits for approval before the first.
    pub async fn restart(
        &self,
        seen: &Job,
        how: Restart,
        replanned: Replanned,
        steps: Vec<String>,
        waits_first: bool,
        dry_run: bool,
    ) -> Result<Job> {
        let change = |job: &mut JobStatus| {
            let progress = &mut job.progress;
            let is_as_seen = job.state == seen.state()
                && progress.retried_by == seen.retried_by
                && (how == Restart::Retry || progress.steps == seen.steps);
            if !is_as_seen {
                return Err(wrong_state(
                    job.state,
                    "someone else has had it go on meanwhile",
                ));
            }
            let user = replanned.caller.user.clone();
            if !progress.replanned_by.contains(&user) {
                progress.replanned_by.push(user.clone());
            }
            job.replanned = Some(replanned);
            job.state = JobState::Queued;
            let fresh = pending_steps(steps);
            if how == Restart::Approval {
                if progress
                    .steps
                    .iter()
                    .all(|step| step.state() == StepState::Pending)
                {
                    progress.steps = fresh.steps;
                }
                progress.approval.get_or_insert_default().approved_by = Some(user.clone());
                progress.approved_by.push(user.clone());
                return Ok(format!("approved by {user}"));
            }
            *progress = Progress {
                approval: waits_first.then(Approval::default),
                requires_other_approver: seen.requires_other_approver,
                retried_by: Some(user.clone()),
                replanned_by: std::mem::take(&mut progress.replanned_by),
                ..fresh
            };
            job.cancelled_by = None;
            if waits_first {
                job.state = JobState::Waiting;
            }
            Ok(format!("retried by {user}"))
        };
        self.store.steer(&seen.id, dry_run, change).await?;
        self.load(&seen.id).await
    }

    pub async fn cancel(&self, caller: &Caller, request: CancelJobRequest) -> Result<Job> {
        let job = self.load_for(caller, &request.id, "update").await?;
        let kind = self.kinds.get(&job.kind)?;
        let change = |job: &mut JobStatus| {
            if job
                .progress
                .unfinished_undo
                .take_if(|_| request.give_up)
                .is_some()
            {
                return Ok(format!("{} has it give up undoing", caller.user));
            } else if job.progress.unfinished_undo.is_some() {
                return Err(wrong_state(
                    job.state,
                    "it is still undoing; to leave what its error names as it is, set giveUp",
                ));
            } else if job.state.is_final() {
                return Err(wrong_state(job.state, "it has ended already"));
            } else if job.cancelled_by.is_some() {
                return Ok(format!("{} asked to cancel it too", caller.user));
            } else if job.progress.error.is_some() {
                return Err(wrong_state(
                    job.state,
                    "a step has failed, and it is undoing the others already",
                ));
            } else if is_past_return(kind.as_ref(), &job.progress.steps) {
                let last_chance = kind.point_of_no_return().unwrap_or_default();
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
        };
        self.store.steer(&job.id, request.dry_run, change).await?;
        self.as_shown_to(caller, self.load(&job.id).await?).await
    }
}

/// For a rollback of the job.
pub fn require_ended(job: &Job) -> Result<()> {
    match job.state().is_final() {
        true => Ok(()),
        false => Err(wrong_state(
            job.state(),
            "cancel it, or roll it back when it has ended",
        )),
    }
}

pub fn wrong_state(state: JobState, why: &str) -> Error {
    Reason::WrongJobState.because(format!(
        "the job is {}; {why}",
        format!("{state:?}").to_lowercase()
    ))
}
