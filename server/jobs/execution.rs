//! Takes one job from wherever it stands to its end: forward through its steps, and back through
//! their undos if one fails.

use std::ops::ControlFlow;
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    Approval, Finding, JobState, ObjectResult, ObjectState, Step, StepState,
};
use model::finding::Code;
use tracing::Instrument;

use super::kind::is_past_return;
use super::{Context, Flow, JobKind};
use crate::base::error::{Reason, Result};
use crate::base::wait::jittered;
use crate::store::{JobUpdate, Progress, UnfinishedUndo};
use crate::telemetry::metrics::METRICS;

/// The pause before a failed undo is tried again. It doubles each time.
const FIRST_UNDO_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_UNDO_PAUSE: Duration = Duration::from_secs(60);

/// Returns when to come back, if an undo is unfinished. An error means that progress could not be recorded, not that
/// the job failed.
pub async fn execute(
    kind: &dyn JobKind,
    context: Context,
    state: JobState,
    progress: Progress,
) -> Result<Option<Duration>> {
    let mut job = Execution {
        kind,
        context,
        progress,
    };
    if state.is_final() {
        job.undo_again(state).await?;
    } else {
        job.run_to_rest(state).await?;
    }
    let pause =
        |undo: UnfinishedUndo| FIRST_UNDO_PAUSE.saturating_mul(2u32.saturating_pow(undo.attempts));
    Ok(job
        .progress
        .unfinished_undo
        .map(|undo| jittered(pause(undo).min(LONGEST_UNDO_PAUSE))))
}

struct Execution<'a> {
    kind: &'a dyn JobKind,
    context: Context,
    progress: Progress,
}

impl Execution<'_> {
    async fn run_to_rest(&mut self, state: JobState) -> Result<()> {
        let is_pending = |step: &Step| step.state() == StepState::Pending;
        let is_new = state == JobState::Queued && self.progress.steps.iter().all(is_pending);
        let is_cut_off = |step: &Step| !is_pending(step) && step.state() != StepState::Succeeded;
        if self.progress.steps.iter().any(is_cut_off) {
            self.context.repeat();
        }
        self.enter(
            JobState::Running,
            if is_new { "started" } else { "resumed" }.to_owned(),
        )
        .await?;
        if self.progress.error.is_none() && self.run_steps().await?.is_break() {
            return Ok(());
        }
        if self.progress.error.is_some() {
            self.undo_steps().await?;
        }
        let (state, message) = match &self.progress.error {
            Some(error) if error.reason == Reason::Cancelled.name() => {
                (JobState::Cancelled, error.detail.clone())
            }
            Some(error) => (JobState::Failed, format!("failed: {}", error.detail)),
            None => match &self.progress.summary {
                Some(summary) => (JobState::Succeeded, format!("succeeded: {summary}")),
                None => (JobState::Succeeded, "succeeded".to_owned()),
            },
        };
        self.enter(state, message).await?;
        METRICS.job_ended(self.kind.name(), state);
        Ok(())
    }

    async fn undo_again(&mut self, state: JobState) -> Result<()> {
        let before = self.progress.error.clone();
        self.undo_steps().await?;
        let messages = match (&self.progress.unfinished_undo, &self.progress.error) {
            (Some(_), now) if *now == before => Vec::new(),
            (Some(_), now) => Vec::from_iter(now.as_ref().map(|error| error.detail.clone())),

            (None, _) => vec!["nothing is left that could write later".to_owned()],
        };
        self.context.step.clear();
        let progress = Some(self.progress.clone());
        self.context
            .write(&JobUpdate {
                state: Some(state),
                progress,
                messages,
                ..JobUpdate::default()
            })
            .await
    }

    /// Breaks if the job now waits for a person.
    async fn run_steps(&mut self) -> Result<ControlFlow<()>> {
        for index in 0..self.progress.steps.len() {
            if self.progress.steps[index].state() == StepState::Succeeded {
                continue;
            }
            // A step that never began must not be undone: that could take back what someone else has done since.
            if self.progress.steps[index].state() == StepState::Pending
                && let Err(cancellation) = self.context.go_on()
            {
                self.progress.error = Some(cancellation.into_problem());
                break;
            }
            self.mark(index, StepState::Running, "started".to_owned())
                .await?;
            // The mark above has brought word of any cancellation that was accepted before this step.
            let run = || async {
                self.context.go_on()?;
                self.kind.run(&self.context).await
            };
            let span = tracing::info_span!("step", name = self.context.step);
            let outcome = match self.context.persist(run).instrument(span).await {
                Ok(Flow::Conclude(summary, error)) => {
                    self.progress.summary = Some(summary);
                    error.map_or(Ok(Flow::Next), Err)
                }
                outcome => outcome,
            };
            match outcome {
                Ok(Flow::Next | Flow::Conclude(..)) => {
                    self.mark(index, StepState::Succeeded, "done".to_owned())
                        .await?
                }
                Ok(Flow::AwaitApproval(findings)) => {
                    self.progress.steps[index].set_state(StepState::Succeeded);
                    self.progress.approval = Some(Approval {
                        findings,
                        approved_by: None,
                    });
                    self.enter(JobState::Waiting, "waiting for approval".to_owned())
                        .await?;
                    return Ok(ControlFlow::Break(()));
                }
                Err(error) => {
                    let state = if error.reason == Reason::Cancelled {
                        StepState::Cancelled
                    } else {
                        StepState::Failed
                    };
                    let message = error.to_string();
                    self.progress.error = Some(error.into_problem());
                    self.mark(index, state, message).await?;
                    break;
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn undo_steps(&mut self) -> Result<()> {
        self.context.is_undoing = true;
        let mut failure = None;
        for index in (0..self.progress.steps.len()).rev() {
            let step = self.progress.steps[index].clone();
            if !matches!(
                step.state(),
                StepState::Succeeded | StepState::Failed | StepState::Cancelled
            ) {
                continue;
            }
            self.context.step.clone_from(&step.name);
            match self.context.persist(|| self.kind.undo(&self.context)).await {
                Ok(true) if step.state() == StepState::Succeeded => {
                    self.mark(index, StepState::Undone, "undone".to_owned())
                        .await?;
                }
                Ok(_) => {}
                // Earlier steps stay too, because what is left of this one may rest on them.
                Err(cause) => {
                    failure = Some((step.name, cause));
                    break;
                }
            }
        }
        let mut undo = match self.progress.unfinished_undo.take() {
            Some(earlier) => UnfinishedUndo {
                attempts: earlier.attempts + 1,
                ..earlier
            },
            None => UnfinishedUndo {
                cause: self.progress.error.take().unwrap_or_default(),
                attempts: 0,
                since: Timestamp::now(),
            },
        };
        for found in self.context.take_findings() {
            if !undo.cause.findings.contains(&found) {
                undo.cause.detail += &format!("; also, {}", found.message);
                undo.cause.findings.push(found);
            }
        }
        let mut error = undo.cause.clone();
        if let Some((step, failure)) = failure {
            error.detail += &format!("; its {step} step is not undone yet: {failure}");
            let mut armed = failure.into_problem().findings;
            if armed
                .iter()
                .all(|found| found.code != Code::StillArmed.name())
            {
                armed.extend(self.unsettled_objects().await?);
            }
            error.findings.extend(armed);
            self.progress.unfinished_undo = Some(undo);
        }
        self.progress.error = Some(error);
        Ok(())
    }

    /// For an undo that could not even look: all that the job has set in motion and not seen done.
    async fn unsettled_objects(&self) -> Result<Vec<Finding>> {
        use ObjectState::{Committed, Moving, Pending, Releasing, Unconfirmed};
        let is_past_return = is_past_return(self.kind, &self.progress.steps);
        let job = self.context.store.job(self.context.job_id()).await?;
        let objects = job.unwrap_or_default().objects.into_iter();
        let unsettled = objects.filter(|result| match result.state() {
            Committed | Moving | Releasing | Unconfirmed => true,
            state => state == Pending && is_past_return,
        });
        let finding = |result: ObjectResult| {
            let object = result.object.clone().unwrap_or_default();
            let message = format!(
                "the job cannot make sure that Karmada has finished with {object} in {}",
                result.cluster
            );
            Code::StillArmed.finding(&result.cluster, result.object, message)
        };
        Ok(unsettled.map(finding).collect())
    }

    async fn mark(&mut self, index: usize, state: StepState, message: String) -> Result<()> {
        self.progress.steps[index].set_state(state);
        self.context
            .step
            .clone_from(&self.progress.steps[index].name);
        self.context
            .write(&JobUpdate {
                progress: Some(self.progress.clone()),
                ..JobUpdate::event(message)
            })
            .await
    }

    async fn enter(&mut self, state: JobState, message: String) -> Result<()> {
        self.context.step.clear();
        tracing::info!("{message:?}");
        let progress = Some(self.progress.clone());
        self.context
            .write(&JobUpdate {
                state: Some(state),
                progress,
                ..JobUpdate::event(message)
            })
            .await
    }
}
