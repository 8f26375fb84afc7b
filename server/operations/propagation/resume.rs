//! A resume: the call plans and tries it, and a job lifts the pauses and watches the members.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use karmada_gateway_proto::v1::{
    Job, ObjectResult, ObjectState, ResumePropagationRequest, ResumePropagationResponse,
};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Key;
use model::release::KarmadaRelease;
use serde::{Deserialize, Serialize};

use super::delivery::{self, Observation, Observer};
use super::lifting::{self, Naming};
use super::{Propagation, request};
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::pauses::PauseRecord;
use crate::engine::{Engine, Operation, Plan, Proposal, Remainder, Step, Worker};
use crate::fleet;
use crate::jobs::Flow;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    pub pause_ids: Vec<String>,
    pub clusters: ClusterSet,
    pub reason: String,
    #[serde(rename = "patience")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum ResumeStep {
    Lift,
    Confirm,
}

impl Step for ResumeStep {}

impl Propagation {
    pub async fn resume(
        &self,
        caller: &Caller,
        request: ResumePropagationRequest,
    ) -> Result<ResumePropagationResponse> {
        let outcome = self
            .0
            .submit(caller, &request, self.propose_resume(caller, &request))
            .await?;
        let Some(job) = outcome.job else {
            return Ok(outcome.plan.unwrap_or_default());
        };
        let (job, partial) = delivery::outcome(&self.0.jobs, caller, job).await?;
        let resume: Resume = self.0.jobs.input(&job).await?;
        let fleet = &self.0.backend.fleet;
        let known = fleet
            .sight(caller)
            .await?
            .union(&ClusterSet::of(&job.clusters));
        let members = known.among(&fleet.member_names().await?);
        let records = self.0.backend.pauses(&resume.pause_ids).await?;
        Ok(ResumePropagationResponse {
            pauses: records.iter().map(|record| record.show(&members)).collect(),
            objects: job.objects,
            findings: job.findings,
            impact: job.impact,
            plan_id: job.plan_id,
            partial,
            dry_run: false,
            job_id: job.id,
        })
    }

    pub(super) async fn propose_resume(
        &self,
        caller: &Caller,
        request: &ResumePropagationRequest,
    ) -> Result<Proposal<Resume, ResumePropagationResponse>> {
        request::check_reason(&request.reason)?;
        let timeout = fleet::wait_timeout(request.timeout)?;
        self.0
            .backend
            .fleet
            .check_members(caller, &request.clusters)
            .await?;
        let mut plan = self.0.plan(caller, request).await?;
        let asked = ClusterSet::requested(&request.clusters);
        let naming = Naming {
            pause_id: &request.pause_id,
            target: (&request.policy, &request.workload, request.all),
            accept: &request.accept,
        };
        let records = lifting::find(&mut plan, &self.0.backend, naming, &asked).await?;
        let clusters = lifting::held_clusters(&records).intersection(&asked);
        let (after, objects) = try_resuming(&mut plan, &records, &clusters).await?;
        for (record, after) in records.iter().zip(&after) {
            let (code, message) = match (&record.terms.clusters, &after.terms.clusters) {
                (before, left) if before == left => (
                    Code::NothingAffected,
                    format!("{record} holds nothing in {asked}"),
                ),
                (before, ClusterSet::AllBut(_)) if *before == ClusterSet::ALL => (
                    Code::NewClusters,
                    "the other clusters are now held by name, so one that joins later is not, nor one \
                     that you may not reach and that the policy comes to select later"
                        .to_owned(),
                ),
                _ => continue,
            };
            plan.findings.push(code.finding(
                CONTROL_PLANE,
                record.terms.target.key().map(Key::reference),
                message,
            ));
        }
        let members = plan.reader.known_members();
        let review = plan.review().await?;
        Ok(Proposal {
            answer: ResumePropagationResponse {
                pauses: after.iter().map(|record| record.show(&members)).collect(),
                objects,
                ..review.answer()
            },
            clusters: clusters.among(&members),
            objects: Vec::new(),
            operation: Resume {
                pause_ids: lifting::ids(&records),
                clusters,
                reason: request.reason.clone(),
                timeout,
            },
            review,
        })
    }
}

/// Tries the writes. Returns each pause as it would then stand, and each object.
async fn try_resuming(
    plan: &mut Plan,
    records: &[PauseRecord],
    clusters: &ClusterSet,
) -> Result<(Vec<PauseRecord>, Vec<ObjectResult>)> {
    let after = lifting::try_lifting(plan, records, clusters, Code::StillPaused).await?;
    let snapshot = &plan.reader.snapshot;
    let mut objects = Vec::new();
    for instance @ (key, cluster) in &lifting::instances(snapshot, records, clusters) {
        let holders = lifting::other_holders(snapshot, records, instance);
        let state = if holders.is_some() {
            ObjectState::Paused
        } else {
            ObjectState::Pending
        };
        objects.push(key.result(cluster, state, holders.as_deref().unwrap_or_default()));
        plan.findings
            .extend(holders.map(|message| Code::StillPaused.about(key, cluster, message)));
    }
    Ok((after, objects))
}

#[async_trait]
impl Operation for Resume {
    type Step = ResumeStep;

    const KIND: &'static str = "resume";
    /// A pause that stands must be able to end.
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::Older;
    const POINT_OF_NO_RETURN: Option<ResumeStep> = Some(ResumeStep::Lift);

    fn steps(&self) -> Vec<ResumeStep> {
        vec![ResumeStep::Lift, ResumeStep::Confirm]
    }

    async fn replan(&mut self, _job: &Job, engine: &Engine, mut plan: Plan) -> Result<Remainder> {
        let records = lifting::find_again(&mut plan, &engine.backend, &self.pause_ids).await?;
        try_resuming(&mut plan, &records, &self.clusters).await?;
        Ok(Remainder {
            review: plan.review().await?,
            objects: Some(Vec::new()),
        })
    }

    async fn run(&self, step: ResumeStep, worker: &Worker<'_>) -> Result<Flow> {
        match step {
            ResumeStep::Lift => self.lift(worker).await.map(|()| Flow::Next),
            ResumeStep::Confirm => self.confirm(worker).await,
        }
    }
}

impl Resume {
    async fn lift(&self, worker: &Worker<'_>) -> Result<()> {
        lifting::lift_all(worker, &self.pause_ids, &self.clusters, &self.reason).await?;
        for record in worker.backend.pauses(&self.pause_ids).await? {
            // If this fails, the next sweep tries again.
            if record.ended_at.is_some() && record.terms.rollout.is_none() {
                drop(worker.backend.discard_version(&record).await);
            }
        }
        Ok(())
    }

    async fn confirm(&self, worker: &Worker<'_>) -> Result<Flow> {
        let observer = Observer::new(worker);
        let deadline = Instant::now() + self.timeout;
        let look = || async {
            let (records, mut reader) = observer.glance(&self.pause_ids, deadline).await?;
            let snapshot = &reader.snapshot;
            let mut observations = Vec::new();
            let mut free = Vec::new();
            for instance in lifting::instances(snapshot, &records, &self.clusters) {
                match lifting::other_holders(snapshot, &records, &instance) {
                    Some(holders) => observations
                        .push((instance, Observation::Reached(ObjectState::Paused, holders))),
                    None => free.push(instance),
                }
            }
            let keys = free.iter().map(|(key, _)| key.clone()).collect();
            let mut delivered = observer.deliveries(snapshot, free, None).await;
            // A freeze may cover thousands of templates, so they are read only once the members have the Works.
            if !delivered
                .iter()
                .any(|(_, seen)| matches!(seen, Observation::Lagging(_)))
            {
                reader.read_whole(keys).await?;
                delivery::mind_stale_works(&reader.snapshot, &mut delivered);
            }
            observations.extend(delivered);
            Ok(observations)
        };
        let observations = observer.settle(self.timeout, look).await?;
        observer.report(&observations).await?;
        let troubled = observations
            .iter()
            .filter(|(_, seen)| seen.trouble().is_some());
        let troubled = ClusterSet::of(troubled.map(|((_, cluster), _)| cluster));
        lifting::confirmed(
            worker.backend,
            &self.pause_ids,
            &self.clusters.difference(&troubled),
        )
        .await?;
        Ok(match delivery::shortfall(&observations) {
            None => Flow::Next,
            Some(shortfall) => Flow::Conclude(
                format!(
                    "the pause is lifted, and Karmada has yet to deliver all that it held to {troubled}"
                ),
                Some(Reason::Unverified.because(shortfall)),
            ),
        })
    }
}
