//! Rolling a rollout back, as a job of its own.

use std::collections::BTreeSet;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{
    Job, JobState, ObjectResult, ObjectState, ResourceName, RollBackJobRequest, RollbackPlan,
    RollbackResponse,
};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::{Instance, Key};
use model::release::KarmadaRelease;
use serde::{Deserialize, Serialize};

use super::gate;
use super::job::Rollout;
use super::revisions::Change;
use super::undo::{Survey, Undo};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::{
    Backend, Engine, Operation, Outcome, Plan, Proposal, Remainder, Step, Worker, read_members,
};
use crate::jobs::{Flow, require_ended, wrong_state};
use crate::operations::propagation::delivery::Observer;
use crate::operations::propagation::{Propagation, lifting};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revert {
    undo: Undo,
    /// Sorted, and in the order of the job's objects.
    copies: Vec<Instance>,
}

#[derive(Clone, Copy, Debug)]
pub enum RevertStep {
    Restore,
    Verify,
    Pause,
}

impl Step for RevertStep {}

impl Propagation {
    pub fn can_roll_back(job: &Job) -> bool {
        job.kind == Rollout::KIND
    }

    pub async fn roll_back(
        &self,
        caller: &Caller,
        job: Job,
        request: RollBackJobRequest,
    ) -> Result<RollbackResponse> {
        let Outcome { plan, job } = self
            .0
            .submit(
                caller,
                &request,
                self.propose_revert(caller, &job, &request),
            )
            .await?;
        Ok(RollbackResponse { plan, job })
    }

    async fn propose_revert(
        &self,
        caller: &Caller,
        job: &Job,
        request: &RollBackJobRequest,
    ) -> Result<Proposal<Revert, RollbackPlan>> {
        require_ended(job)?;
        if !request.clusters.is_empty() {
            return Err(Error::invalid(
                "a rollout's clusters share their templates, and so go back together; leave clusters out",
            ));
        } else if request.ready_for.is_some() || request.parallelism.is_some() || request.stop_first
        {
            return Err(Error::invalid(
                "readyFor, parallelism and stopFirst are for rolling back a move or a drain",
            ));
        }
        let backend = &self.0.backend;
        let rollout: Rollout = self.0.jobs.input(job).await?;
        let records = backend.pauses(&rollout.release.pause_ids).await?;
        // A pause that a resume has ended since is not brought back, nor one that has done its work.
        let is_cut_short = job.state() != JobState::Succeeded
            && records.iter().all(|record| record.ended_at <= job.ended_at);
        let mut undo = rollout.undo(is_cut_short && request.resources.is_empty());
        undo.timeout = gate::timeout(request.timeout)?;
        undo.is_partial = !request.resources.is_empty();
        if undo
            .clusters
            .difference(&lifting::held_clusters(&records))
            .is_empty()
        {
            return Err(wrong_state(
                job.state(),
                "all its clusters are paused, so none has anything to take back",
            ));
        }
        let mut plan = self.0.plan(caller, request).await?;
        if !request.resources.is_empty() {
            let named = named(&plan, &request.resources, &undo.release.keys()).await?;
            undo.release
                .instances
                .retain(|(key, _)| named.contains(key));
        }
        let mut revert = Revert {
            undo,
            copies: Vec::new(),
        };
        let survey = revert.try_rest(&mut plan, backend).await?;
        let review = plan.review().await?;
        let clusters: BTreeSet<_> = revert
            .copies
            .iter()
            .map(|(_, cluster)| cluster.clone())
            .collect();
        Ok(Proposal {
            answer: RollbackPlan {
                restored: survey
                    .restoration
                    .writes
                    .iter()
                    .map(|write| write.key.reference())
                    .collect(),
                skipped: survey.skipped(),
                ..review.answer()
            },
            clusters: clusters.into_iter().collect(),
            objects: revert.objects(),
            operation: revert,
            review,
        })
    }
}

async fn named(
    plan: &Plan,
    resources: &[ResourceName],
    keys: &BTreeSet<Key>,
) -> Result<BTreeSet<Key>> {
    let mut named = BTreeSet::new();
    for ResourceName { r#type, name } in resources {
        let kind = plan.writer.resolve_preferred(r#type).await?;
        let matching: Vec<_> = keys
            .iter()
            .filter(|key| key.is(&kind) && key.name == *name)
            .cloned()
            .collect();
        if matching.is_empty() {
            return Err(
                Reason::NotFound.because(format!("the rollout has no {} {name:?}", kind.kind))
            );
        }
        named.extend(matching);
    }
    Ok(named)
}

impl Revert {
    async fn try_rest(&mut self, plan: &mut Plan, backend: &Backend) -> Result<Survey> {
        let undo = &mut self.undo;
        let records = backend.pauses(&undo.release.pause_ids).await?;
        for record in &records {
            lifting::require_rights(plan, &record.terms.target).await?;
        }
        plan.require_free(&undo.release.locks()).await?;
        let survey = undo.survey(&mut plan.reader, &records).await?;
        undo.try_writes(&plan.writer, backend, &survey).await?;
        let (snapshot, findings) = (&plan.reader.snapshot, &mut plan.findings);
        self.copies = undo.copies(snapshot, &records, &survey.versions);
        // A member that is down must not keep the others from going back, but one that is forbidden never verifies.
        let wanted = self
            .copies
            .iter()
            .map(|(key, cluster)| (key, cluster.as_str()));
        let (_, failures) = read_members(
            |cluster| backend.fleet.member(plan.reader.plane.caller(), cluster),
            wanted.collect(),
        )
        .await;
        if let Some(refusal) = failures
            .into_values()
            .find(|error| error.reason == Reason::Forbidden)
        {
            return Err(refusal);
        }
        findings.extend(undo.later_edits(
            snapshot,
            &survey,
            "after the rollout, and the rollback discards that too",
        )?);
        let is_written = |key: &&Key| {
            survey
                .restoration
                .writes
                .iter()
                .any(|write| write.key == **key)
        };
        for key in undo
            .release
            .revisions
            .handed_back(snapshot)
            .filter(is_written)
        {
            let sequel = "during the rollout or after it, and the rollback discards all of that";
            findings.push(Change::Edited.finding(snapshot, key, CONTROL_PLANE, sequel));
        }
        findings.extend(survey.findings());
        findings.extend(undo.outsiders(snapshot, &survey));
        for instance @ (key, cluster) in &self.copies {
            let held = lifting::other_holders(snapshot, &records, instance);
            findings.extend(
                held.map(|why| {
                    Code::WaveHeld.about(key, cluster, format!("{why}; lift that first"))
                }),
            );
        }
        let keys = survey
            .versions
            .iter()
            .map(|version| version.key.clone())
            .collect();
        undo.release.revisions = undo.release.revisions.renewed(snapshot, &keys)?;
        Ok(survey)
    }

    fn objects(&self) -> Vec<ObjectResult> {
        self.copies
            .iter()
            .map(|(key, cluster)| key.result(cluster, ObjectState::Pending, ""))
            .collect()
    }
}

#[async_trait]
impl Operation for Revert {
    type Step = RevertStep;

    const KIND: &'static str = "revert";
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::V1_15;
    /// Stopping takes nothing back, so it is always possible.
    const POINT_OF_NO_RETURN: Option<RevertStep> = None;

    fn steps(&self) -> Vec<RevertStep> {
        let pause = self.undo.pauses_again.then_some(RevertStep::Pause);
        [RevertStep::Restore, RevertStep::Verify]
            .into_iter()
            .chain(pause)
            .collect()
    }

    fn locks(&self) -> BTreeSet<String> {
        self.undo.release.locks()
    }

    async fn replan(&mut self, _job: &Job, engine: &Engine, mut plan: Plan) -> Result<Remainder> {
        self.try_rest(&mut plan, &engine.backend).await?;
        Ok(Remainder {
            review: plan.review().await?,
            objects: Some(self.objects()),
        })
    }

    async fn run(&self, step: RevertStep, worker: &Worker<'_>) -> Result<Flow> {
        let undo = &self.undo;
        match step {
            RevertStep::Restore => {
                undo.restore(worker).await?;
                Observer::new(worker)
                    .report_sent(&self.copies, self.copies.iter(), "the paused version")
                    .await?;
                return Ok(Flow::Next);
            }
            RevertStep::Verify => {
                let observations = undo.verify(worker).await?;
                Observer::new(worker)
                    .report_among(&self.copies, &observations)
                    .await?;
                Undo::require_confirmed(&observations)?;
                if !undo.is_partial {
                    lifting::confirmed(worker.backend, &undo.release.pause_ids, &undo.clusters)
                        .await?;
                }
                if undo.pauses_again {
                    return Ok(Flow::Next);
                }
            }
            RevertStep::Pause => undo.pause_again(worker).await?,
        }
        Ok(Flow::Conclude(undo.summary(worker).await?, None))
    }

    /// The templates stay as they were paused, so the job says what Karmada will still write.
    async fn undo(&self, step: RevertStep, worker: &Worker<'_>) -> Result<bool> {
        if let RevertStep::Restore = step {
            Observer::new(worker)
                .report_armed(self.undo.undelivered(worker).await, self.copies.iter());
        }
        Ok(false)
    }
}
