//! A pause: the call plans and tries it, and a job sets and confirms it.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use karmada_gateway_proto::v1::{
    Job, ObjectState, PausePropagationRequest, PausePropagationResponse,
};
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::{Instance, Objects};
use model::pause::{Covered, PauseTarget};
use model::release::KarmadaRelease;
use model::text::some_of;
use serde::{Deserialize, Serialize};

use super::delivery::{self, Observation, Observations, Observer};
use super::suspender::{Suspender, TURN};
use super::suspensions::{SuspensionRequest, Suspensions};
use super::{Propagation, lifting, request, scope, versions};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::span;
use crate::engine::pauses::{PauseRecord, PauseSpec};
use crate::engine::{Backend, Engine, Operation, Plan, Proposal, Reader, Remainder, Step, Worker};
use crate::fleet::{self, Api, Writer};
use crate::jobs::{Context, Flow};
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
    #[serde(default)]
    accept: Vec<String>,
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
        let (job, partial) = delivery::outcome(&self.0.jobs, caller, job).await?;
        Ok(PausePropagationResponse {
            pause: Some(self.0.backend.pause(&job.id).await?.show(&job.clusters)),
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
        self.0
            .backend
            .fleet
            .check_members(caller, &request.clusters)
            .await?;
        let suspensions = pause
            .try_holding(&mut plan, &self.0.backend, &pause.clusters)
            .await?;
        let members = plan.reader.known_members();
        let terms = pause.terms(caller, pause.clusters.clone(), &suspensions);
        let record = PauseRecord {
            id: String::new(),
            terms,
            created_at: None,
            expires_at: None,
            ended_at: None,
        };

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
    /// Some earlier releases make an object that is deleted in a member anew from its suspended Work.
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::V1_15;
    const POINT_OF_NO_RETURN: Option<PauseStep> = Some(PauseStep::Hold);

    fn steps(&self) -> Vec<PauseStep> {
        vec![PauseStep::Hold, PauseStep::Confirm]
    }

    async fn replan(&mut self, job: &Job, engine: &Engine, mut plan: Plan) -> Result<Remainder> {
        let clusters = self.clusters_left(&engine.backend, &job.id).await?;
        self.try_holding(&mut plan, &engine.backend, &clusters)
            .await?;
        Ok(Remainder {
            review: plan.review().await?,
            objects: Some(Vec::new()),
        })
    }

    async fn run(&self, step: PauseStep, worker: &Worker<'_>) -> Result<Flow> {
        let context = worker.context;
        if step == PauseStep::Confirm {
            return self.confirm(worker).await;
        }
        let (mut reader, templates) = context.exclusively(TURN, self.hold(worker)).await?;
        // The pause stands, whatever becomes of its version.
        if let Err(error) = versions::keep(worker, &mut reader, templates).await {
            worker
                .log(format!("cannot keep the version that is paused: {error}"))
                .await?;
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
            accept: request.accept.clone(),
        })
    }

    async fn try_holding(
        &self,
        plan: &mut Plan,
        backend: &Backend,
        held_in: &ClusterSet,
    ) -> Result<Suspensions> {
        plan.reader
            .require_sight_of(self.target.namespace())
            .await?;
        let mut suspensions = suspensions(
            &mut plan.reader,
            backend,
            (&self.target, self.with_neighbours),
            held_in,
        )
        .await?;
        Suspender::sampling(plan)
            .hold(&suspensions, DRY_RUN_ID, held_in)
            .await?;
        plan.findings = std::mem::take(&mut suspensions.findings);
        plan.findings
            .extend(versions::check_rights(&plan.writer, &self.target).await?);
        plan.intent.lifts = Some(Vec::new());
        Ok(suspensions)
    }

    /// A later attempt must not take back what has been resumed meanwhile.
    async fn clusters_left(&self, backend: &Backend, id: &str) -> Result<ClusterSet> {
        match backend.store.pause::<PauseSpec>(id).await? {
            None => Ok(self.clusters.clone()),
            Some(record) if record.ended_at.is_none() => Ok(record.terms.clusters),
            Some(_) => {
                Err(Reason::WrongJobState
                    .because("the pause has been lifted since; make a new one"))
            }
        }
    }

    fn terms(&self, owner: &Caller, clusters: ClusterSet, suspensions: &Suspensions) -> PauseSpec {
        PauseSpec {
            owner: owner.clone(),
            reason: self.reason.clone(),
            target: self.target.clone(),
            clusters,
            coverage: suspensions.coverage.clone(),
            accept: self.accept.clone(),
            overdue: None,
            rollout: None,
            unconfirmed: ClusterSet::NONE,
            kept: None,
        }
    }

    /// It looks afresh, since another pause may have had its turn since the plan. Returns what it saw before its writes.
    async fn hold(&self, worker: &Worker<'_>) -> Result<(Reader, Objects)> {
        let Worker {
            context,
            backend,
            plane,
            ..
        } = worker;
        let id = context.job_id();
        let clusters = self.clusters_left(backend, id).await?;
        let mut reader = worker.reader().await?;
        let suspensions = suspensions(
            &mut reader,
            backend,
            (&self.target, self.with_neighbours),
            &clusters,
        )
        .await?;
        let templates = versions::read_templates(plane, &suspensions.coverage).await;
        let why = request::logged(&self.reason);
        worker
            .log(format!(
                "{} pauses {} in {clusters}: {why}",
                context.caller.user, self.target
            ))
            .await?;
        if backend.store.pause::<PauseSpec>(id).await?.is_some() {
            backend
                .amend_pause(id, |terms| terms.coverage = suspensions.coverage.clone())
                .await?;
        } else {
            let terms = self.terms(&context.caller, clusters.clone(), &suspensions);
            backend.store.put_pause(id, &terms, self.ttl).await?;
        }
        Suspender::new(plane, Some(context), &reader)
            .hold(&suspensions, id, &clusters)
            .await?;
        context
            .record(JobUpdate {
                note: Some((SET.to_owned(), true.into())),
                ..JobUpdate::default()
            })
            .await?;
        Ok((reader, templates))
    }

    /// The pause stands by now, so the job succeeds. Its summary says what was not seen.
    async fn confirm(&self, worker: &Worker<'_>) -> Result<Flow> {
        let observer = Observer::new(worker);
        let ids = [worker.context.job_id().to_owned()];
        let seen = worker
            .context
            .persist(|| until_held(&observer, &ids, self.timeout))
            .await;
        let PauseSpec { coverage, kept, .. } = worker.backend.pause(&ids[0]).await?.terms;
        let observations = seen.unwrap_or_else(|error| {
            let unread = Observation::Lagging(format!("its Work could not be read: {error}"));
            let copies = coverage.objects.iter().flat_map(|covered| {
                covered
                    .clusters
                    .iter()
                    .map(|cluster| ((covered.key.clone(), cluster.clone()), unread.clone()))
            });
            copies.collect()
        });
        observer.report(&observations).await?;
        let unheld = delivery::shortfall(&observations)
            .map(|shortfall| format!("it may not hold everything: {shortfall}"));
        let missed = kept
            .map(|kept| kept.missed)
            .filter(|missed| !missed.is_empty());
        let unkept = missed
            .map(|missed| format!("no version of {} is kept for a rollback", some_of(missed)));
        let limits: Vec<_> = unheld.into_iter().chain(unkept).collect();
        Ok(if limits.is_empty() {
            Flow::Next
        } else {
            Flow::Conclude(
                format!("the pause stands, but {}", limits.join("; and ")),
                None,
            )
        })
    }
}

/// What must be suspended to hold a target, with its neighbours or not.
async fn suspensions(
    reader: &mut Reader,
    backend: &Backend,
    (target, with_neighbours): (&PauseTarget, bool),
    held_in: &ClusterSet,
) -> Result<Suspensions> {
    // To suspend a policy takes no look at the others, but a copy of it must outrank them all.
    reader.use_index(&backend.cache);
    scope::read_target(reader, target, with_neighbours).await?;
    let request = SuspensionRequest {
        target,
        held_in,
        with_neighbours,
        busy: &backend.store.locks().await?,
    };
    let suspensions = Suspensions::make(&reader.snapshot, &request)?;
    if !suspensions.splits.is_empty() {
        reader.stop_picking().await?;
    }
    Ok(suspensions)
}

/// Waits until the Works show these pauses, which may be resumed, or expire, meanwhile.
pub async fn until_held(
    observer: &Observer<'_>,
    ids: &[String],
    timeout: Duration,
) -> Result<Observations> {
    let deadline = Instant::now() + timeout;
    let look = || async {
        let (records, Reader { snapshot, .. }) = observer.glance(ids, deadline).await?;
        let held = lifting::instances(&snapshot, &records, &lifting::held_clusters(&records));
        let observe = |(key, cluster): Instance| {
            let seen = delivery::of_pause(snapshot.work(&key, &cluster));
            ((key, cluster), seen)
        };
        Ok(held.into_iter().map(observe).collect())
    };
    observer.settle(timeout, look).await
}

/// Has a pause hold again those of `clusters` in which it was lifted. Without a job, `plane` makes dry runs.
pub async fn hold_again(
    backend: &Backend,
    (plane, job): (&Writer, Option<&Context>),
    mut reader: Reader,
    id: &str,
    clusters: &ClusterSet,
) -> Result<()> {
    let terms = backend.pause(id).await?.terms;
    let once_held = ClusterSet::of(
        terms
            .coverage
            .objects
            .iter()
            .flat_map(|covered| &covered.clusters),
    );
    let held_in = terms.clusters.union(&clusters.intersection(&once_held));
    let target = (
        &terms.target,
        Code::NeighboursPaused.is_among(&terms.accept),
    );
    let suspensions = suspensions(&mut reader, backend, target, &held_in).await?;
    if job.is_some() {
        let widen = |terms: &mut PauseSpec| {
            (terms.clusters, terms.coverage) = (held_in.clone(), suspensions.coverage.clone());
            terms.unconfirmed = terms.unconfirmed.difference(&held_in);
        };
        backend.amend_pause(id, widen).await?;
    }
    Suspender::new(plane, job, &reader)
        .hold(&suspensions, id, &held_in)
        .await
}
