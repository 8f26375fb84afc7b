//! The rollback as a job.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use karmada_gateway_proto::v1::{Job, ObjectState};
use model::finding::Code;
use model::key::Key;
use model::markers::{claimant, is_managed};
use model::names;
use model::novelty::Shown;
use model::object::Object;
use model::policy::Policy;
use model::snapshot::Live;
use model::work::Work;
use serde_json::{Value, json};

use super::plan::Release;
use super::rejected;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Error, Result};
use crate::engine::settling::let_settle;
use crate::engine::{Engine, Operation, Plan, Remainder, Step, Worker};
use crate::jobs::{Flow, JobUpdate, Probe};
use crate::operations::migration::Migrations;
use crate::operations::migration::baseline::{Baseline, Pods, Verdict, Verdicts, is_observed};
use crate::operations::migration::definitions;
use crate::operations::migration::manifests::preserves;
use crate::operations::migration::outline::Instance;

/// On a policy that preserves only for a rollback's sake: that job's id.
const PRESERVED_FOR_JOB: &str = "gateway.karmada.io/preserved-for";
/// The note that is written before anything is released.
pub const BASELINES: &str = "baselines";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RollbackStep {
    Preserve,
    Release,
    Clean,
    Verify,
}

impl Step for RollbackStep {}

#[async_trait]
impl Operation for Release {
    type Step = RollbackStep;

    const KIND: &'static str = "rollback";
    const POINT_OF_NO_RETURN: Option<RollbackStep> = Some(RollbackStep::Release);

    fn steps(&self) -> Vec<RollbackStep> {
        vec![
            RollbackStep::Preserve,
            RollbackStep::Release,
            RollbackStep::Clean,
            RollbackStep::Verify,
        ]
    }

    fn size(&self) -> usize {
        self.instances().len()
    }

    fn locks(&self) -> BTreeSet<String> {
        self.items
            .iter()
            .map(|item| &item.key)
            .chain(&self.policies)
            .map(Key::lock)
            .collect()
    }

    async fn replan(&mut self, job: &Job, engine: &Engine, plan: Plan) -> Result<Remainder> {
        let has_released = engine.jobs.note::<Value>(job, BASELINES).await?.is_some();
        if has_released {
            return Ok(self.review_rest(job, engine, plan).await?.into());
        }
        let asked = Migrations(engine.clone())
            .asked_by(plan.writer.caller(), job)
            .await?;
        // If an undo was given up, the new plan takes the job's own hold for what the policy had before.
        let mut earlier = std::mem::take(&mut self.holds);
        let remainder = Self::propose(engine, plan, asked).await?.replacing(self);
        for hold in self.holds.iter_mut().filter(|hold| hold.lifts_nothing()) {
            if let Some(first) = earlier.iter_mut().find(|first| first.policy == hold.policy) {
                std::mem::swap(hold, first);
            }
        }
        Ok(remainder)
    }

    async fn run(&self, step: RollbackStep, worker: &Worker<'_>) -> Result<Flow> {
        let run = RollbackRun {
            worker,
            release: self,
        };
        match step {
            RollbackStep::Preserve => run.preserve().await?,
            RollbackStep::Release => run.release().await?,
            RollbackStep::Clean => run.clean().await?,
            RollbackStep::Verify => run.verify().await?,
        }
        Ok(Flow::Next)
    }

    /// Once a release has begun, taking the flag back could turn it into a deletion.
    async fn undo(&self, step: RollbackStep, worker: &Worker<'_>) -> Result<bool> {
        let run = RollbackRun {
            worker,
            release: self,
        };
        match (step, run.baselines().await?.is_some()) {
            (RollbackStep::Preserve, false) => {}
            (RollbackStep::Release, true) => return run.see_out().await.map(|()| false),
            _ => return Ok(false),
        }
        run.let_flags_arrive().await?;
        each_at_once(&self.holds, |hold| hold.lift(worker)).await?;
        run.restore_policies().await?;
        run.report_all(ObjectState::Untouched, None).await?;
        Ok(true)
    }
}

/// One attempt at one step.
pub struct RollbackRun<'a> {
    pub worker: &'a Worker<'a>,
    pub release: &'a Release,
}

impl RollbackRun<'_> {
    pub async fn baselines(&self) -> Result<Option<Vec<Baseline>>> {
        self.worker.context.note(BASELINES).await
    }

    /// The baselines, with the history of each object that Karmada has let go.
    pub async fn look_back(&self, live: &Live) -> Result<Vec<Baseline>> {
        let baselines = self.baselines().await?;
        let mut baselines =
            baselines.ok_or_else(|| Error::internal("a release left no baseline"))?;
        let instances = self.release.instances();
        self.worker
            .look_back(&instances, BASELINES, &mut baselines, live, |live| {
                !is_managed(live)
            })
            .await?;
        Ok(baselines)
    }

    pub async fn report_all(
        &self,
        state: ObjectState,
        note: Option<(String, Value)>,
    ) -> Result<()> {
        let objects = self
            .release
            .instances()
            .into_iter()
            .map(|(key, instance)| instance.report(key, state, ""))
            .collect();
        self.worker
            .context
            .record(JobUpdate {
                objects,
                note,
                ..JobUpdate::default()
            })
            .await
    }

    /// Karmada reads the flag from each Work, where it arrives about a second after the policy has it.
    async fn preserve(&self) -> Result<()> {
        let worker = self.worker;
        each_at_once(&self.release.holds, |hold| hold.set(worker)).await?;
        let is_held = |place| worker.wait_for_work(place, "to be held", rejected::is_held);
        each_at_once(self.release.rejected(), is_held).await?;

        self.let_flags_arrive().await?;
        let patch = preserving(Some(worker.context.job_id()));
        each_at_once(&self.release.policies, |key| {
            let doing = format!("making {key} preserve its objects");
            worker.patch_if(key, |policy| !preserves(policy), &patch, doing)
        })
        .await?;
        each_at_once(self.release.instances(), |(key, instance)| {
            worker.wait_for_work((key, &instance.cluster), "to preserve it", Work::preserves)
        })
        .await
    }

    /// A cancellation may take a policy's flag back at once, and a retry set it again.
    async fn let_flags_arrive(&self) -> Result<()> {
        let karmada = &self.worker.karmada;
        let policies =
            map_at_once(&self.release.policies, |key| karmada.lookup::<Policy>(key)).await?;
        let flags: BTreeMap<_, _> = policies
            .iter()
            .flatten()
            .filter(|policy| !preserves(policy) || !policy.annotation(PRESERVED_FOR_JOB).is_empty())
            .map(|policy| (policy.key(), preserves(policy)))
            .collect();
        if flags.is_empty() {
            return Ok(());
        }
        let has_arrived = async |(key, instance): (&Key, &Instance)| {
            let binding = karmada.binding(key).await?.unwrap_or_default();
            let Some(flag) = claimant(&binding).and_then(|policy| flags.get(&policy)) else {
                return Ok(true);
            };
            let work = karmada.work(key, &instance.cluster).await?;
            Ok(binding.spec.preserve_resources_on_deletion == *flag
                && work.is_none_or(|work| work.preserves() == *flag))
        };
        let_settle(|| async {
            Ok(!map_at_once(self.release.instances(), &has_arrived)
                .await?
                .contains(&false))
        })
        .await
    }

    /// Only now: without its override a Work would change, and without its policy a template would pass to another.
    async fn clean(&self) -> Result<()> {
        let worker = self.worker;
        let departures = self.release.departures();
        each_at_once(&self.release.tidied, |key| worker.tidy(key, &departures)).await?;
        let custom = self
            .release
            .items
            .iter()
            .filter(|item| item.is_whole && !names::is_built_in(item.key.kind.group()));
        let types: BTreeSet<_> = custom.map(|item| item.key.definition()).collect();
        each_at_once(&types, |key| definitions::delete_if_unused(worker, key)).await?;
        self.restore_policies().await?;
        self.end_pauses().await
    }

    async fn restore_policies(&self) -> Result<()> {
        let worker = self.worker;
        let patch = preserving(None);
        let is_ours =
            |policy: &Value| policy.annotation(PRESERVED_FOR_JOB) == worker.context.job_id();
        let restore = |key| worker.patch_if(key, is_ours, &patch, format!("restoring {key}"));
        each_at_once(&self.release.policies, restore).await
    }

    async fn verify(&self) -> Result<()> {
        let worker = self.worker;
        let instances = self.release.instances();

        let live = worker.until(|| async {
            let live = worker.live(&instances).await?;
            let is_settled = live.objects().map(|(_, object)| object).all(is_observed);
            Ok(if is_settled {
                Probe::Ready(live)
            } else {
                Probe::Awaiting("the members' controllers to observe the release".to_owned())
            })
        });
        let live = live.await?;
        let pods = Pods::of(|cluster| worker.member(cluster), &live).await?;
        let baselines = self.look_back(&live).await?;
        let shown = Shown::new(&worker.context.approved, None);
        let mut verdicts = Verdicts::default();
        for ((key, instance), before) in instances.into_iter().zip(&baselines) {
            let fault = |what| Verdict::fault(Code::ObjectChanged, key, &instance.cluster, what);
            let verdict = match live.get(key, &instance.cluster) {
                None => fault("is gone"),
                Some(live) if is_managed(live) => fault("is still managed"),
                Some(live) => before.judge(key, instance, live, &pods, &shown)?,
            };
            verdicts.add(
                key,
                instance,
                verdict,
                [ObjectState::Released, ObjectState::Releasing],
            );
        }
        verdicts.conclude(worker).await
    }
}

/// The patch that makes a policy preserve its objects for a job's sake, or with no job takes that back.
fn preserving(job: Option<&str>) -> Value {
    json!({
        "metadata": {"annotations": {PRESERVED_FOR_JOB: job}},
        "spec": {"preserveResourcesOnDeletion": job.map(|_| true)},
    })
}
