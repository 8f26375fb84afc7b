//! Work that outlasts its call: typed steps, and the driver that plans, gates and starts them as a job.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{Job, ObjectResult};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::release::KarmadaRelease;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::plan::Plan;
use super::replan::{Remainder, Replan};
use super::request::JobRequest;
use super::review::Review;
use super::worker::Worker;
use super::{Backend, Engine};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::refusal::refusal;
use crate::jobs::{Context, Flow, JobKind};
use crate::store::{NewJob, Planned};

/// How long Karmada's controllers get for one object in one step, and for each other that may be queued ahead.
const TIMEOUT: Duration = Duration::from_secs(120);
const TIMEOUT_PER_OBJECT: Duration = Duration::from_millis(250);

/// The value is the job's stored input, so its JSON must stay readable by every later release.
///
/// The process may die anywhere. A step or an undo may therefore be run again from its start, and
/// must recognise what it has already done.
#[async_trait]
pub trait Operation: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Step: Step;

    const KIND: &'static str;
    /// The first step that cannot be undone. Once it has begun, the job cannot be cancelled.
    const POINT_OF_NO_RETURN: Option<Self::Step>;
    /// How long a step waits for Karmada, before the allowance for each object.
    const TIMEOUT: Duration = TIMEOUT;
    /// Whether plain writes may go to what it has locked. A guard of its own must then judge them.
    const ALLOWS_EDITS: bool = false;
    /// On an earlier Karmada it is refused. Before 1.16, another workload's `propagateDeps` can stop a Work from preserving its object.
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::OLDEST_SUPPORTED;

    fn steps(&self) -> Vec<Self::Step>;

    /// How many objects Karmada has to act on.
    fn size(&self) -> usize {
        0
    }

    /// Names for what no other job may work on meanwhile.
    fn locks(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Whether it waits for an approval of its own before it changes any member.
    fn awaits_approval_first(&self) -> bool {
        false
    }

    /// Plans what is left of `job`, which is being retried or approved, and brings itself up to date with that.
    ///
    /// `plan` has the present rights of who asks. The driver refuses what the review has beyond the job's own.
    async fn replan(&mut self, job: &Job, engine: &Engine, plan: Plan) -> Result<Remainder>;

    async fn run(&self, step: Self::Step, worker: &Worker<'_>) -> Result<Flow>;

    /// Takes back a step that ran, in whole or in part. True if it had effects and none is left.
    ///
    /// It must leave nothing that would write to a member later, or else fail with a `STILL_ARMED` finding for each such
    /// thing. After a failure, the driver runs the undos again until they succeed.
    async fn undo(&self, _step: Self::Step, _worker: &Worker<'_>) -> Result<bool> {
        Ok(false)
    }
}

pub trait Step: Copy + Debug + Send + Sync {
    /// The name in the API and in the database.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A reviewed operation, ready for the gate.
pub struct Proposal<O, Answer> {
    pub review: Review,
    pub operation: O,
    /// What a dry run answers, and what a refusal holds.
    pub answer: Answer,
    /// The job's clusters and objects, as they are at its start.
    pub clusters: Vec<String>,
    pub objects: Vec<ObjectResult>,
}

impl<O, Answer> Proposal<O, Answer> {
    /// For a job that has left nothing behind, and so takes this plan in place of its `own`.
    pub fn replacing(self, own: &mut O) -> Remainder {
        *own = self.operation;
        Remainder {
            review: self.review,
            objects: Some(self.objects),
        }
    }
}

/// A dry run has the answer, and any other call the job.
pub struct Outcome<Answer> {
    pub plan: Option<Answer>,
    pub job: Option<Job>,
}

impl Engine {
    /// `propose` is not awaited if the request's idempotency key has started a job before.
    pub async fn submit<O: Operation, Answer: Serialize>(
        &self,
        caller: &Caller,
        request: &impl JobRequest,
        propose: impl Future<Output = Result<Proposal<O, Answer>>>,
    ) -> Result<Outcome<Answer>> {
        let approved = async {
            self.require_karmada::<O>().await?;
            let proposal = Box::pin(propose).await?;
            self.jobs.require_free(&proposal.operation.locks()).await?;
            proposal.review.approve(&proposal.answer)?;
            Ok::<_, Error>(proposal)
        };
        if request.gate().is_dry_run {
            return Ok(Outcome {
                plan: Some(approved.await?.answer),
                job: None,
            });
        }
        let mut stored = request.clone();
        let key = std::mem::take(stored.idempotency_key());
        let prepare = async {
            let Proposal {
                review,
                operation,
                clusters,
                objects,
                ..
            } = approved.await?;
            let requires_other_approver =
                request.requires_other_approver() || self.requires_other_approver(O::KIND);
            Ok(NewJob {
                planned: Planned {
                    plan_id: review.plan_id,
                    impact: review.impact,
                },
                rolls_back: request.rolls_back(),
                requires_other_approver,
                waits_first: requires_other_approver && !operation.awaits_approval_first(),
                kind: O::KIND,
                input: serde_json::to_value(&operation).map_err(Error::internal)?,
                steps: operation.steps().into_iter().map(Step::name).collect(),
                locks: operation.locks(),
                findings: review.findings,
                namespace: review.namespace,
                clusters,
                objects,
            })
        };
        let job = self.jobs.start(caller, &key, &stored, prepare).await?;
        Ok(Outcome {
            plan: None,
            job: Some(self.jobs.as_shown_to(caller, job).await?),
        })
    }

    async fn require_karmada<O: Operation>(&self) -> Result<()> {
        if O::OLDEST_KARMADA == KarmadaRelease::Older {
            return Ok(());
        }
        let Some(release) = self
            .backend
            .fleet
            .release()
            .await?
            .filter(|release| *release < O::OLDEST_KARMADA)
        else {
            return Ok(());
        };
        let message = format!(
            "a job of the kind {} is not safe on Karmada {release}; upgrade Karmada to {} or later",
            O::KIND,
            KarmadaRelease::OLDEST_SUPPORTED
        );
        Err(refusal(Code::KarmadaTooOld.finding(
            CONTROL_PLANE,
            None,
            message,
        )))
    }

    pub(super) fn operation(&self, kind: &str) -> Result<&dyn OperationKind> {
        let found = self
            .operations
            .iter()
            .find(|operation| operation.name() == kind);
        found
            .map(Arc::as_ref)
            .ok_or_else(|| Error::internal(format_args!("there is no kind of job called {kind:?}")))
    }

    /// Whether the operator has made that the rule for a kind of job.
    pub fn requires_other_approver(&self, kind: &str) -> bool {
        self.other_approver_for.iter().any(|listed| listed == kind)
    }
}

/// An operation without its type, for the runner and for retries and approvals.
#[async_trait]
pub trait OperationKind: JobKind {
    fn allows_edits(&self) -> bool;

    async fn replan(&self, job: &Job, engine: &Engine, plan: Plan) -> Result<Replan>;
}

pub fn job_kind<O: Operation>(backend: &Backend) -> Arc<dyn OperationKind> {
    Arc::new(Kind::<O>(backend.clone(), PhantomData))
}

struct Kind<O>(Backend, PhantomData<O>);

impl<O: Operation> Kind<O> {
    fn begin<'a>(&'a self, context: &'a Context) -> Result<(O, O::Step, Worker<'a>)> {
        let operation: O = context.input()?;
        let step = operation
            .steps()
            .into_iter()
            .find(|step| step.name() == context.step);
        let step = step.ok_or_else(|| {
            Error::internal(format_args!("a {} has no step {:?}", O::KIND, context.step))
        })?;
        let timeout =
            O::TIMEOUT + TIMEOUT_PER_OBJECT * operation.size().try_into().unwrap_or(u32::MAX);
        Ok((operation, step, Worker::new(&self.0, context, timeout)))
    }
}

#[async_trait]
impl<O: Operation> JobKind for Kind<O> {
    fn name(&self) -> &'static str {
        O::KIND
    }

    fn point_of_no_return(&self) -> Option<String> {
        O::POINT_OF_NO_RETURN.map(Step::name)
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let (operation, step, worker) = self.begin(context)?;
        operation.run(step, &worker).await
    }

    async fn undo(&self, context: &Context) -> Result<bool> {
        let (operation, step, worker) = self.begin(context)?;
        operation.undo(step, &worker).await
    }
}

#[async_trait]
impl<O: Operation> OperationKind for Kind<O> {
    fn allows_edits(&self) -> bool {
        O::ALLOWS_EDITS
    }

    async fn replan(&self, job: &Job, engine: &Engine, plan: Plan) -> Result<Replan> {
        engine.require_karmada::<O>().await?;
        let mut operation: O = engine.jobs.input(job).await?;
        Ok(Replan {
            remainder: operation.replan(job, engine, plan).await?,
            input: serde_json::to_value(&operation).map_err(Error::internal)?,
            locks: operation.locks(),
            steps: operation.steps().into_iter().map(Step::name).collect(),
            awaits_approval_first: operation.awaits_approval_first(),
        })
    }
}
