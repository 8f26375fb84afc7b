//! The migration as a job.

use std::ops::Deref;

use async_trait::async_trait;
use model::finding::{Catalog, FindingCode};
use model::object::Object;
use serde_json::Value;

use super::baseline::Baseline;
use super::checks::Code;
use super::extension::{self, EXTENDED_BY_JOB};
use super::manifests;
use super::outline::{Group, Outline};
use super::worker::Worker;
use crate::base::concurrent::several_at_once;
use crate::base::error::Result;
use crate::fleet::Fleet;
use crate::jobs::{Context, Flow, JobKind};

pub const KIND: &str = "migration";

pub struct MigrationJob {
    pub fleet: Fleet,
    /// It takes the objects from KubeFed, in two more steps.
    pub is_handover: bool,
}

impl MigrationJob {
    fn begin<'a>(&'a self, context: &'a Context) -> Result<Run<'a>> {
        let outline: Outline = context.input()?;
        let instances = outline.items().map(|item| item.instances.len()).sum();
        Ok(Run {
            worker: Worker::new(&self.fleet, context, instances),
            outline,
        })
    }
}

#[async_trait]
impl JobKind for MigrationJob {
    fn name(&self) -> &'static str {
        if self.is_handover {
            super::handover::KIND
        } else {
            KIND
        }
    }

    fn steps(&self, _: &Value) -> Vec<String> {
        let steps = [
            "plan", "stage", "prove", "orphan", "commit", "verify", "leave",
        ];
        let is_due = |step: &&str| self.is_handover || !["orphan", "leave"].contains(step);
        steps.into_iter().filter(is_due).map(String::from).collect()
    }

    fn point_of_no_return(&self) -> Option<&'static str> {
        Some(if self.is_handover { "orphan" } else { "commit" })
    }

    fn codes(&self) -> Catalog {
        Code::catalog()
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let run = self.begin(context)?;
        match context.step.as_str() {
            "plan" => run.log_plan().await?,
            "stage" => run.stage().await?,
            "prove" => return run.prove().await,
            "commit" => run.commit().await?,
            "verify" => run.verify().await?,
            "orphan" => run.orphan().await?,
            "leave" => run.leave_namespace().await?,
            _ => return Err(context.unknown_step()),
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, context: &Context) -> Result<bool> {
        match context.step.as_str() {
            "stage" => self.begin(context)?.unstage().await,
            _ => Ok(false),
        }
    }
}

pub struct Run<'a> {
    worker: Worker<'a>,
    pub outline: Outline,
}

impl<'a> Deref for Run<'a> {
    type Target = Worker<'a>;

    fn deref(&self) -> &Worker<'a> {
        &self.worker
    }
}

/// How far a group has come, by its policy.
pub enum Phase {
    /// The job has not made or changed the policy, or has taken that back.
    Untouched,
    Staged(Value),
    /// The policy no longer holds the group's clusters back.
    Released(Value),
}

impl Run<'_> {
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
        self.report(Vec::new(), planned.chain(findings).collect())
            .await
    }

    pub async fn phase(&self, group: &Group) -> Result<Phase> {
        Ok(
            match (self.plane.lookup(&group.policy).await?, group.is_extension) {
                (Some(policy), true)
                    if policy.annotation(EXTENDED_BY_JOB) == self.context.job_id() =>
                {
                    Phase::Staged(policy)
                }
                (Some(policy), true) if extension::lists_all(&policy, &group.clusters) => {
                    Phase::Released(policy)
                }
                (Some(policy), false) if self.is_ours(&policy) && manifests::is_staged(&policy) => {
                    Phase::Staged(policy)
                }
                (Some(policy), false) if self.is_ours(&policy) => Phase::Released(policy),
                _ => Phase::Untouched,
            },
        )
    }

    /// The groups that no earlier attempt has committed.
    pub async fn open_groups(&self) -> Result<Vec<&Group>> {
        let groups = &self.outline.groups;
        let phases = several_at_once(groups.iter().map(|group| self.phase(group))).await?;
        Ok(groups
            .iter()
            .zip(phases)
            .filter(|(_, phase)| !matches!(phase, Phase::Released(_)))
            .map(|(group, _)| group)
            .collect())
    }

    /// What was recorded of each of the group's instances just before its commit.
    pub async fn baselines(&self, group: &Group) -> Result<Option<Vec<Baseline>>> {
        self.context.note(&group.policy.lock()).await
    }
}
