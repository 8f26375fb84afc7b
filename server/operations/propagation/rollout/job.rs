//! A rollout as a job: one step for each wave.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{
    Job, JobState, ObjectResult, ObjectState, Problem, StepState, Wave,
};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::{Instance, Key};
use model::release::KarmadaRelease;
use model::snapshot::Snapshot;
use model::work::Work;
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::release::Release;
use super::undo::Undo;
use super::waves::clusters_of;
use crate::base::error::{Error, Reason, Result};
use crate::engine::pauses::PauseRecord;
use crate::engine::{Backend, Engine, Operation, Plan, Remainder, Step, Worker};
use crate::jobs::{Flow, JobUpdate};
use crate::operations::propagation::delivery::{self, Observation, Observer};
use crate::operations::propagation::lifting;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    #[serde(flatten)]
    pub release: Release,
    pub reason: String,
    pub waves: Vec<Wave>,
    pub timeout: Duration,
    /// Whether a wave that fails is followed by the way back.
    #[serde(default)]
    pub rolls_back: bool,
    /// How often it has been retried.
    #[serde(default)]
    pub attempt: u32,
    /// The index of a wave that was approved with an edit, which the earlier waves have not soaked.
    #[serde(default)]
    pub soaks_again_before: Option<usize>,
}

/// A wave, by its index.
#[derive(Clone, Copy, Debug)]
pub struct WaveStep(usize);

impl Step for WaveStep {
    fn name(self) -> String {
        format!("wave-{}", self.0 + 1)
    }
}

#[async_trait]
impl Operation for Rollout {
    type Step = WaveStep;

    const KIND: &'static str = "rollout";
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::V1_15;
    /// Stopping takes nothing back, so it is always possible.
    const POINT_OF_NO_RETURN: Option<WaveStep> = None;

    fn steps(&self) -> Vec<WaveStep> {
        (0..self.waves.len()).map(WaveStep).collect()
    }

    fn locks(&self) -> BTreeSet<String> {
        self.release.locks()
    }

    async fn replan(&mut self, job: &Job, engine: &Engine, mut plan: Plan) -> Result<Remainder> {
        let records =
            lifting::find_again(&mut plan, &engine.backend, &self.release.pause_ids).await?;
        let is_approval = job.state() == JobState::Waiting;
        // An object that has left during the wait must still fail its wave. A retry goes on with what there is.
        let expected = if is_approval {
            self.release.instances.clone()
        } else {
            Vec::new()
        };
        self.try_rest(&mut plan, &engine.backend, &records, &expected)
            .await?;
        let mut objects = self.objects(&plan.reader.snapshot);
        if is_approval {
            let earlier: HashMap<_, _> = job
                .objects
                .iter()
                .map(|result| ((result.object.clone(), result.cluster.clone()), result))
                .collect();
            for result in &mut objects {
                if let Some(earlier) = earlier.get(&(result.object.clone(), result.cluster.clone()))
                {
                    result.clone_from(earlier);
                }
            }
            if plan
                .findings
                .iter()
                .any(|found| found.code == Code::TemplateChanged.name())
            {
                self.soaks_again_before = job
                    .steps
                    .iter()
                    .position(|step| step.state() != StepState::Succeeded);
            }
        } else {
            (self.attempt, self.soaks_again_before) = (self.attempt + 1, None);
        }
        Ok(Remainder {
            review: plan.review().await?,
            objects: Some(objects),
        })
    }

    async fn run(&self, WaveStep(index): WaveStep, worker: &Worker<'_>) -> Result<Flow> {
        let context = worker.context;
        // After a crash on the way back, the wave must not be released again.
        let note = self.failure_note();
        let failure: Problem = match context.note(&note).await? {
            Some(failure) => failure,
            None => match self.run_wave(index, worker).await {
                Err(error) if self.rolls_back && error.reason == Reason::Unverified => {
                    let failure = error.into_problem();
                    let note = Some((
                        note,
                        serde_json::to_value(&failure).map_err(Error::internal)?,
                    ));
                    let event =
                        JobUpdate::event(format!("rolling back, because of {}", failure.detail));
                    context.record(JobUpdate { note, ..event }).await?;
                    failure
                }
                outcome => return outcome,
            },
        };
        let summary = match context.persist(|| self.roll_back(worker)).await {
            Ok(summary) => summary,
            Err(error) if error.reason == Reason::Cancelled => return Err(error),
            Err(error) => format!("a wave failed, and so did rolling back: {error}"),
        };
        worker.log(summary.clone()).await?;
        Ok(Flow::Conclude(summary, Some(failure.into())))
    }

    /// A released wave is not taken back, so the job says what Karmada will still write.
    async fn undo(&self, WaveStep(index): WaveStep, worker: &Worker<'_>) -> Result<bool> {
        let clusters = ClusterSet::of(&self.waves[index].clusters);
        let observer = Observer::new(worker);
        observer.report_armed(
            self.undelivered(&clusters, worker).await,
            self.copies_in(&clusters),
        );
        let failure: Option<Problem> = worker.context.note(&self.failure_note()).await?;
        if failure.is_some() {
            observer.report_armed(
                self.undo(true).undelivered(worker).await,
                self.copies_in(&clusters),
            );
        }
        Ok(false)
    }
}

impl Rollout {
    pub fn undo(&self, pauses_again: bool) -> Undo {
        Undo {
            release: self.release.clone(),
            clusters: clusters_of(&self.waves),
            pauses_again,
            is_partial: false,
            timeout: self.timeout,
        }
    }

    /// Tries every write that is still to come, and plans from what it finds.
    pub async fn try_rest(
        &mut self,
        plan: &mut Plan,
        backend: &Backend,
        records: &[PauseRecord],
        expected: &[Instance],
    ) -> Result<()> {
        let clusters = clusters_of(&self.waves);
        self.release
            .survey(plan, backend, records, (&clusters, expected))
            .await?;
        if self.rolls_back {
            self.undo(true).rehearse(plan, backend, records).await?;
        }
        for record in records
            .iter()
            .filter(|record| record.expires_at.is_some() && record.ended_at.is_none())
        {
            let message = format!(
                "{record} has a ttl, but does not expire while the rollout runs, or after it has stopped"
            );
            plan.findings.push(Code::PauseExpires.finding(
                CONTROL_PLANE,
                record.terms.target.key().map(Key::reference),
                message,
            ));
        }
        let left = lifting::held_clusters(records).difference(&clusters);
        let left = lifting::instances(&plan.reader.snapshot, records, &left);
        for cluster in left
            .iter()
            .map(|(_, cluster)| cluster)
            .collect::<BTreeSet<_>>()
        {
            let message = format!("{cluster} is in no wave, and stays paused");
            plan.findings
                .push(Code::StillPaused.finding(cluster, None, message));
        }
        let named = self.waves.iter().flat_map(|wave| &wave.clusters);
        for cluster in
            named.filter(|name| self.release.instances.iter().all(|(_, held)| held != *name))
        {
            let message =
                format!("{cluster} has none of the objects, so its health proves nothing");
            plan.findings
                .push(Code::NothingAffected.finding(cluster, None, message));
        }
        Ok(())
    }

    /// Its objects, as they are at a start.
    pub fn objects(&self, snapshot: &Snapshot) -> Vec<ObjectResult> {
        let result = |(key, cluster): &Instance| {
            let is_paused = snapshot.work(key, cluster).is_none_or(Work::is_suspended);
            key.result(
                cluster,
                if is_paused {
                    ObjectState::Paused
                } else {
                    ObjectState::Pending
                },
                "",
            )
        };
        self.release.instances.iter().map(result).collect()
    }

    async fn run_wave(&self, index: usize, worker: &Worker<'_>) -> Result<Flow> {
        let ids = &self.release.pause_ids;
        // From here on, no expiry may release what this rollout leaves paused.
        for id in ids {
            worker
                .backend
                .amend_pause(id, |terms| {
                    terms.rollout = Some(worker.context.job_id().to_owned())
                })
                .await?;
        }
        let (earlier, wave) = (&self.waves[..index], &self.waves[index]);
        let soak = |wave: &Wave| wave.soak.and_then(|soak| soak.to_std()).unwrap_or_default();
        let gate = Gate::new(worker, &self.release, self.timeout);
        let clusters = ClusterSet::of(&wave.clusters);
        // An approval may have taken hours, in which the earlier waves could have gone bad.
        let soak_again = earlier
            .iter()
            .map(soak)
            .max()
            .filter(|_| self.soaks_again_before == Some(index));
        gate.until_healthy(&clusters_of(earlier), soak_again.unwrap_or_default())
            .await?;
        if gate.until_open(&clusters).await? {
            gate.until_healthy(&clusters_of(earlier), Duration::ZERO)
                .await?;
        }

        lifting::lift_all(worker, ids, &clusters, &self.reason).await?;
        self.report_released(self.copies_in(&clusters), worker)
            .await?;
        gate.until_healthy(&clusters_of(&self.waves[..=index]), soak(wave))
            .await?;
        lifting::confirmed(worker.backend, ids, &clusters).await?;
        worker
            .log(format!("the wave has passed in {clusters}"))
            .await?;
        Ok(if wave.require_approval() {
            Flow::AwaitApproval(Vec::new())
        } else {
            Flow::Next
        })
    }

    fn copies_in(&self, clusters: &ClusterSet) -> impl Iterator<Item = &Instance> {
        self.release
            .instances
            .iter()
            .filter(|(_, cluster)| clusters.contains(cluster))
    }

    /// The note that is written before this attempt rolls back.
    fn failure_note(&self) -> String {
        format!("failure-{}", self.attempt)
    }

    async fn report_released(
        &self,
        copies: impl Iterator<Item = &Instance>,
        worker: &Worker<'_>,
    ) -> Result<()> {
        Observer::new(worker)
            .report_sent(&self.release.instances, copies, "the release")
            .await
    }

    /// The copies in `clusters` that are released, have not passed, and do not show the new version.
    async fn undelivered(
        &self,
        clusters: &ClusterSet,
        worker: &Worker<'_>,
    ) -> Result<Vec<Instance>> {
        let observer = Observer::new(worker);
        let (records, mut reader) = observer.read(&self.release.pause_ids).await?;
        reader
            .require_templates(self.release.revisions.keys())
            .await?;
        let (snapshot, held) = (&reader.snapshot, lifting::held_clusters(&records));
        let unpassed = records.iter().fold(held.clone(), |all, record| {
            all.union(&record.terms.unconfirmed)
        });
        let mut released =
            lifting::instances(snapshot, &records, &clusters.intersection(&unpassed));
        released
            .retain(|(key, cluster)| snapshot.ledger_of(key).pauses_in(cluster).next().is_none());
        // The job was stopped between the writes that lift a pause.
        let unrecorded = released
            .iter()
            .filter(|(_, cluster)| held.contains(cluster));
        self.report_released(unrecorded, worker).await?;

        let mut observations = observer.deliveries(snapshot, released, None).await;
        delivery::mind_stale_works(snapshot, &mut observations);
        observations.retain(|(_, seen)| seen.trouble().is_some());
        Ok(observations.into_iter().map(|(copy, _)| copy).collect())
    }

    /// Returns the job's summary.
    async fn roll_back(&self, worker: &Worker<'_>) -> Result<String> {
        let undo = self.undo(true);
        undo.restore(worker).await?;
        let returning = undo.returning(worker).await?;
        Observer::new(worker)
            .report_sent(
                &self.release.instances,
                returning.iter(),
                "the paused version",
            )
            .await?;
        let mut observations = undo.verify(worker).await?;
        for (_, seen) in &mut observations {
            if seen.trouble().is_none() {
                *seen = Observation::Reached(
                    ObjectState::Undone,
                    "it has the version that was paused".to_owned(),
                );
            }
        }
        Observer::new(worker)
            .report_among(&self.release.instances, &observations)
            .await?;
        Undo::require_confirmed(&observations)?;
        undo.pause_again(worker).await?;
        Ok(format!("a wave failed; {}", undo.summary(worker).await?))
    }
}
