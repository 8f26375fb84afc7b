//! A pause: the call plans and tries it, and a job sets and confirms it.

use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{ObjectState, PausePropagationRequest, PausePropagationResponse};
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Instance;
use model::pause::{Covered, PauseTarget};
use serde::{Deserialize, Serialize};

use super::delivery::{self, Observer};
use super::suspender::{Suspender, TURN};
use super::suspensions::{SuspensionRequest, Suspensions};
use super::{Propagation, lifting, request, scope};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::span;
use crate::engine::pauses::{PauseRecord, PauseSpec};
use crate::engine::{Backend, Operation, Proposal, Reader, Step, Worker};
use crate::fleet::{self, Api};
use crate::jobs::Flow;
use crate::store::JobUpdate;

/// The note that is written once the pause is set. From then on no failure takes it back.
const SET: &str = "set";
/// Stands for the id of a pause in a dry run.
const DRY_RUN_ID: &str = "preview";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    target: PauseTarget,
    #[serde(rename = "reach")]
    clusters: ClusterSet,
    reason: String,
    with_neighbours: bool,
    ttl: Option<Duration>,
    #[serde(rename = "patience")]
    timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PauseStep {
    Hold,
    Confirm,
}

impl Step for PauseStep {}

impl Propagation {
    pub async fn pause(
        &self,
        caller: &Caller,
        request: PausePropagationRequest,
    ) -> Result<PausePropagationResponse> {
        let outcome = self
            .0
            .submit(caller, &request, self.propose_pause(caller, &request))
            .await?;
        let Some(job) = outcome.job else {
            return Ok(outcome.plan.unwrap_or_default());
        };
        let (job, partial) = delivery::outcome(&self.0.jobs, job).await?;
        Ok(PausePropagationResponse {
            pause: Some(
                self.0
                    .backend
                    .pause(&job.id)
                    .await?
                    .show(&self.0.backend.fleet.member_names().await?),
            ),
            objects: job.objects,
            findings: job.findings,
            impact: job.impact,
            plan_id: job.plan_id,
            partial,
            dry_run: false,
        })
    }

    async fn propose_pause(
        &self,
        caller: &Caller,
        request: &PausePropagationRequest,
    ) -> Result<Proposal<Pause, PausePropagationResponse>> {
        let mut plan = self.0.plan(caller, request).await?;
        let pause = Pause::requested(&plan.writer, request).await?;
        self.0.backend.fleet.members(&request.clusters).await?;
        plan.reader
            .require_sight_of(pause.target.namespace())
            .await?;
        let suspensions = pause
            .suspensions(&mut plan.reader, &self.0.backend, &pause.clusters)
            .await?;
        Suspender::new(&plan.writer, None, &plan.reader)
            .hold(&suspensions, DRY_RUN_ID, &pause.clusters)
            .await?;
        let members = plan.reader.member_names();
        let terms = pause.terms(caller, pause.clusters.clone(), &suspensions);
        let record = PauseRecord {
            id: String::new(),
            terms,
            created_at: None,
            expires_at: None,
            ended_at: None,
        };
        plan.findings = suspensions.findings;
        plan.intent.lifts = Some(Vec::new());
        let review = plan.review().await?;
        let pending = |covered: Covered| {
            covered
                .clusters
                .into_iter()
                .map(move |cluster| covered.key.result(&cluster, ObjectState::Pending, ""))
        };
        let answer = PausePropagationResponse {
            pause: Some(record.show(&members)),
            objects: suspensions
                .coverage
                .objects
                .into_iter()
                .flat_map(pending)
                .collect(),
            ..review.answer()
        };
        Ok(Proposal {
            clusters: pause.clusters.among(&members),
            objects: Vec::new(),
            operation: pause,
            review,
            answer,
        })
    }
}

#[async_trait]
impl Operation for Pause {
    type Step = PauseStep;

    const KIND: &'static str = "pause";
    const POINT_OF_NO_RETURN: Option<PauseStep> = Some(PauseStep::Hold);

    fn steps(&self) -> Vec<PauseStep> {
        vec![PauseStep::Hold, PauseStep::Confirm]
    }

    async fn run(&self, step: PauseStep, worker: &Worker<'_>) -> Result<Flow> {
        match step {
            PauseStep::Hold => worker.context.exclusively(TURN, self.hold(worker)).await?,
            PauseStep::Confirm => self.confirm(worker).await?,
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, step: PauseStep, worker: &Worker<'_>) -> Result<bool> {
        let id = worker.context.job_id();
        let store = &worker.backend.store;
        if step != PauseStep::Hold
            || worker.context.note::<bool>(SET).await?.is_some()
            || store.pause::<PauseSpec>(id).await?.is_none()
        {
            return Ok(false);
        }
        lifting::lift(worker, id, &ClusterSet::ALL).await?;
        store.forget_pause(id).await?;
        Ok(true)
    }
}

impl Pause {
    async fn requested(plane: &Api, request: &PausePropagationRequest) -> Result<Self> {
        request::check_reason(&request.reason)?;
        let ttl = span("ttl", request.ttl)?;
        let timeout = fleet::wait_timeout(request.timeout)?;
        if ttl.is_some_and(|ttl| ttl.is_zero()) {
            return Err(Error::invalid(
                "ttl must be more than 0s; leave it out for a pause that does not expire",
            ));
        }
        let fields = (&request.policy, &request.workload, request.all);
        let target = request::target(plane, fields, "policy, workload and all").await?;
        if let PauseTarget::Workload(key) = &target
            && plane.lookup(key).await?.is_none()
        {
            return Err(
                Reason::NotFound.because(format!("the control plane has no template {key}"))
            );
        }
        Ok(Self {
            target,
            clusters: ClusterSet::requested(&request.clusters),
            reason: request.reason.clone(),
            with_neighbours: Code::NeighboursPaused.is_among(&request.accept),
            ttl,
            timeout,
        })
    }

    async fn suspensions(
        &self,
        reader: &mut Reader,
        backend: &Backend,
        held_in: &ClusterSet,
    ) -> Result<Suspensions> {
        scope::read_target(reader, &self.target, self.with_neighbours).await?;
        let busy = &backend.store.locks().await?;
        Suspensions::make(
            &reader.snapshot,
            &SuspensionRequest {
                target: &self.target,
                held_in,
                with_neighbours: self.with_neighbours,
                busy,
            },
        )
    }

    fn terms(&self, owner: &Caller, clusters: ClusterSet, suspensions: &Suspensions) -> PauseSpec {
        PauseSpec {
            owner: owner.clone(),
            reason: self.reason.clone(),
            target: self.target.clone(),
            clusters,
            coverage: suspensions.coverage.clone(),
        }
    }

    /// It looks afresh, since another pause may have had its turn since the plan.
    async fn hold(&self, worker: &Worker<'_>) -> Result<()> {
        let Worker {
            context,
            backend,
            plane,
            ..
        } = worker;
        let id = context.job_id();
        // A retry must not take back what has been resumed meanwhile.
        let earlier = backend.store.pause::<PauseSpec>(id).await?;
        let clusters =
            earlier.map_or_else(|| self.clusters.clone(), |record| record.terms.clusters);
        if clusters.is_empty() {
            return Err(
                Reason::WrongJobState.because("the pause has been lifted since; make a new one")
            );
        }
        let mut reader = worker.reader().await?;
        let suspensions = self.suspensions(&mut reader, backend, &clusters).await?;
        let why = request::logged(&self.reason);
        worker
            .log(format!(
                "{} pauses {} in {clusters}: {why}",
                context.caller.user, self.target
            ))
            .await?;
        backend
            .store
            .put_pause(
                id,
                &self.terms(&context.caller, clusters.clone(), &suspensions),
                self.ttl,
            )
            .await?;
        Suspender::new(plane, Some(context), &reader)
            .hold(&suspensions, id, &clusters)
            .await?;
        context
            .record(JobUpdate {
                note: Some((SET.to_owned(), true.into())),
                ..JobUpdate::default()
            })
            .await
    }

    async fn confirm(&self, worker: &Worker<'_>) -> Result<()> {
        let observer = Observer::new(worker);
        let ids = [worker.context.job_id().to_owned()];
        let look = || async {
            // It may be resumed, or expire, while this waits.
            let (records, Reader { snapshot, .. }) = observer.read(&ids).await?;
            let held = lifting::instances(&snapshot, &records, &lifting::held_clusters(&records));
            let observe = |(key, cluster): Instance| {
                let seen = delivery::of_pause(snapshot.work(&key, &cluster));
                ((key, cluster), seen)
            };
            Ok(held.into_iter().map(observe).collect())
        };
        observer.confirm(self.timeout, look).await
    }
}
