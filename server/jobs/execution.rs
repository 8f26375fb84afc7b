//! Takes one job from wherever it stands to its end: forward through its steps, and back through
//! their undos if one fails.

use std::ops::ControlFlow;

use karmada_gateway_proto::v1::{Approval, JobState, StepState};
use tracing::Instrument;

use super::{Context, Flow, JobKind};
use crate::base::error::{Reason, Result};
use crate::store::{JobUpdate, Progress};
use crate::telemetry::metrics::METRICS;

/// An error means that progress could not be recorded, not that the job failed.
pub async fn execute(
    kind: &dyn JobKind,
    context: Context,
    state: JobState,
    progress: Progress,
) -> Result<()> {
    let mut job = Execution {
        kind,
        context,
        progress,
    };
    let is_new = state == JobState::Queued && job.progress.approval.is_none();
    job.enter(
        JobState::Running,
        if is_new { "started" } else { "resumed" }.to_owned(),
    )
    .await?;
    if job.progress.error.is_none() && job.run_steps().await?.is_break() {
        return Ok(());
    }
    if job.progress.error.is_some() {
        job.undo_steps().await?;
    }
    let (state, message) = match &job.progress.error {
        Some(error) if error.reason == Reason::Cancelled.name() => {
            (JobState::Cancelled, error.detail.clone())
        }
        Some(error) => (JobState::Failed, format!("failed: {}", error.detail)),
        None => match &job.progress.summary {
            Some(summary) => (JobState::Succeeded, format!("succeeded: {summary}")),
            None => (JobState::Succeeded, "succeeded".to_owned()),
        },
    };
    job.enter(state, message).await?;
    METRICS.job_ended(kind.name(), state);
    Ok(())
}

struct Execution<'a> {
    kind: &'a dyn JobKind,
    context: Context,
    progress: Progress,
}

impl Execution<'_> {
    /// Breaks if the job now waits for a person.
    async fn run_steps(&mut self) -> Result<ControlFlow<()>> {
        for index in 0..self.progress.steps.len() {
            if self.progress.steps[index].state() == StepState::Succeeded {
                continue;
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
                    if let Some(error) = &mut self.progress.error {
                        error.detail +=
                            &format!("; undoing the {} step failed too: {cause}", step.name);
                    }
                    break;
                }
            }
        }
        Ok(())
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
