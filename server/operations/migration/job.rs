//! The migration as a job.

use std::collections::BTreeSet;

use async_trait::async_trait;
use karmada_gateway_proto::v1::Job;
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::MigrationStep::{Commit, Leave, Orphan, Plan, Prove, Stage, Verify};
use super::baseline::Baseline;
use super::extension::{self, EXTENDED_BY_JOB};
use super::manifests;
use super::outline::{Group, Outline};

use crate::base::error::Result;
use crate::engine::{self, Engine, Operation, Remainder, Step, Worker};
use crate::jobs::Flow;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Migration(pub Outline);

/// Only a hand-over has `Orphan` and `Leave`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MigrationStep {
    Plan,
    Stage,
    Prove,
    Orphan,
    Commit,
    Verify,
    Leave,
}

impl Step for MigrationStep {}

#[async_trait]
impl Operation for Migration {
    type Step = MigrationStep;

    const KIND: &'static str = "migration";
    const POINT_OF_NO_RETURN: Option<MigrationStep> = Some(Commit);

    fn steps(&self) -> Vec<MigrationStep> {
        vec![Plan, Stage, Prove, Commit, Verify]
    }

    fn size(&self) -> usize {
        self.0.items().map(|item| item.instances.len()).sum()
    }

    fn locks(&self) -> BTreeSet<String> {
        self.0.locks()
    }

    fn awaits_approval_first(&self) -> bool {
        self.0.requires_approval
    }

    async fn replan(
        &mut self,
        job: &Job,
        engine: &Engine,
        plan: engine::Plan,
    ) -> Result<Remainder> {
        Ok(self.0.replan(job, engine, plan).await?.into())
    }

    async fn run(&self, step: MigrationStep, worker: &Worker<'_>) -> Result<Flow> {
        let run = MigrationRun {
            worker,
            outline: &self.0,
        };
        match step {
            Plan => run.log_plan().await?,
            Stage => run.stage().await?,
            Prove => return run.prove().await,
            Orphan => run.orphan().await?,
            Commit => run.commit().await?,
            Verify => run.verify().await?,
            Leave => run.leave_namespace().await?,
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, step: MigrationStep, worker: &Worker<'_>) -> Result<bool> {
        let run = MigrationRun {
            worker,
            outline: &self.0,
        };
        match step {
            Stage => run.unstage().await,
            Commit => run.disarm().await.map(|()| false),
            _ => Ok(false),
        }
    }
}

/// One attempt at one step.
pub struct MigrationRun<'a> {
    pub worker: &'a Worker<'a>,
    pub outline: &'a Outline,
}

/// How far a group has come, by its policy.
pub enum Phase {
    /// The job has not made or changed the policy, or has taken that back.
    Untouched,
    Staged(Value),
    /// The policy no longer holds the group's clusters back.
    Released(Value),
}

impl Phase {
    pub fn of(group: &Group, policy: Option<Value>, job: &str) -> Self {
        let is_ours = |policy: &Value| policy.annotation(CREATED_BY_JOB) == job;
        match (policy, group.is_extension) {
            (Some(policy), true) if policy.annotation(EXTENDED_BY_JOB) == job => {
                Self::Staged(policy)
            }
            (Some(policy), true) if extension::lists_all(&policy, &group.clusters) => {
                Self::Released(policy)
            }
            (Some(policy), false) if is_ours(&policy) && manifests::is_staged(&policy) => {
                Self::Staged(policy)
            }
            (Some(policy), false) if is_ours(&policy) => Self::Released(policy),
            _ => Self::Untouched,
        }
    }
}

impl MigrationRun<'_> {
    async fn log_plan(&self) -> Result<()> {
        let Outline {
            groups, findings, ..
        } = &self.outline;
        let planned = groups.iter().map(|group| {
            let objects = model::text::some_of(group.items.iter().map(|item| &item.key));
            format!(
                "{} takes {objects} in {}",
                group.policy,
                group.clusters.join(", ")
            )
        });
        let findings = findings
            .iter()
            .map(|finding| format!("{}: {}", finding.code, finding.message));
        self.worker
            .context
            .report(Vec::new(), planned.chain(findings).collect())
            .await
    }

    pub async fn phase(&self, group: &Group) -> Result<Phase> {
        let policy = self.worker.plane.lookup(&group.policy).await?;
        Ok(Phase::of(group, policy, self.worker.context.job_id()))
    }

    /// The groups that no earlier attempt has committed.
    pub async fn open_groups(&self) -> Result<Vec<&Group>> {
        let groups = &self.outline.groups;
        let keys = groups.iter().map(|group| group.policy.clone());
        let mut policies = self.worker.plane.lookup_all(keys.collect()).await?;
        let job = self.worker.context.job_id();
        let is_open = |group: &&Group| {
            !matches!(
                Phase::of(group, policies.remove(&group.policy), job),
                Phase::Released(_)
            )
        };
        Ok(groups.iter().filter(is_open).collect())
    }

    /// What was recorded of each of the group's instances just before its commit.
    pub async fn baselines(&self, group: &Group) -> Result<Option<Vec<Baseline>>> {
        self.worker.context.note(&group.policy.lock()).await
    }
}
