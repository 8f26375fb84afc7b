//! The migration as a job, and what its steps share.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use karmada_gateway_proto::v1::Finding;
use serde_json::Value;

use super::CONCURRENCY;
use super::checks::Code;
use super::outline::{Item, Outline};
use crate::error::{Error, Reason, Result};
use crate::finding::{self, FindingCode};
use crate::fleet::{Api, ControlPlane, Fleet, ResourceType};
use crate::jobs::{Change, Context, JobKind};
use crate::karmada::markers::{self, CREATED_BY_JOB};
use crate::karmada::{RESOURCE_BINDINGS, WORKS, names};
use crate::object::Object;

pub const KIND: &str = "migration";

/// How long Karmada's controllers get for one object in one step.
const PATIENCE: Duration = Duration::from_secs(120);
/// After this long, the log says what the job is waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(5);

pub struct MigrationJob {
    fleet: Fleet,
}

impl MigrationJob {
    pub fn new(fleet: Fleet) -> Self {
        Self { fleet }
    }

    fn begin<'a>(&self, context: &'a Context) -> Result<Run<'a>> {
        let outline: Outline = context.input()?;
        let member = self.fleet.member(&context.caller, &outline.cluster);
        Ok(Run {
            context,
            plane: self.fleet.control_plane(&context.caller),
            member,
            outline,
        })
    }
}

#[async_trait]
impl JobKind for MigrationJob {
    fn name(&self) -> &'static str {
        KIND
    }

    fn steps(&self) -> &'static [&'static str] {
        &["plan", "stage", "prove", "commit", "verify"]
    }

    async fn run(&self, context: &Context) -> Result<()> {
        let run = self.begin(context)?;
        match context.step.as_str() {
            "plan" => run.log_plan().await,
            "stage" => run.stage().await,
            "prove" => run.prove().await,
            "commit" => run.commit().await,
            "verify" => run.verify().await,
            step => Err(Error::internal(format_args!(
                "a migration has no step {step:?}"
            ))),
        }
    }

    async fn undo(&self, context: &Context) -> Result<bool> {
        match context.step.as_str() {
            "stage" => self.begin(context)?.unstage().await,
            _ => Ok(false),
        }
    }
}

/// One attempt at one step.
pub struct Run<'a> {
    pub context: &'a Context,
    pub plane: ControlPlane,
    pub member: Api,
    pub outline: Outline,
}

/// What a look at the clusters found.
pub enum Probe<T> {
    Ready(T),
    /// What Karmada has yet to do.
    Awaiting(String),
}

impl Run<'_> {
    async fn log_plan(&self) -> Result<()> {
        let Outline {
            groups,
            skipped,
            findings,
            cluster,
            ..
        } = &self.outline;
        let planned = groups.iter().flat_map(|group| {
            group.items.iter().map(move |item| {
                format!(
                    "{} in {cluster} goes under the policy {}",
                    item.object, group.policy
                )
            })
        });
        let skipped = skipped.iter().map(|it| {
            format!(
                "{} is skipped: {}",
                it.object.clone().unwrap_or_default(),
                it.message
            )
        });
        let findings = findings
            .iter()
            .map(|finding| format!("{}: {}", finding.code, finding.message));
        self.context
            .record(Change {
                messages: planned.chain(skipped).chain(findings).collect(),
                ..Change::default()
            })
            .await
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        object.annotation(CREATED_BY_JOB) == self.context.job_id()
    }

    pub async fn on_plane(&self, kind: &ResourceType, name: &str) -> Result<Option<Value>> {
        self.plane.find(kind, &self.outline.namespace, name).await
    }

    pub async fn template(&self, item: &Item) -> Result<Option<Value>> {
        self.on_plane(&item.resource_type, &item.object.name).await
    }

    pub async fn binding(&self, item: &Item) -> Result<Option<Value>> {
        self.on_plane(
            &RESOURCE_BINDINGS,
            &names::binding(&item.object.kind, &item.object.name),
        )
        .await
    }

    pub async fn work(&self, item: &Item) -> Result<Option<Value>> {
        let name = names::work(&item.object.kind, &item.object.namespace, &item.object.name);
        self.plane
            .find(
                &WORKS,
                &names::execution_namespace(&self.outline.cluster),
                &name,
            )
            .await
    }

    pub async fn live(&self, item: &Item) -> Result<Option<Value>> {
        self.member
            .find(
                &item.resource_type,
                &item.object.namespace,
                &item.object.name,
            )
            .await
    }

    /// The member's object, provided that it is still the one that was planned for.
    pub async fn live_as_planned(&self, item: &Item) -> Result<Value> {
        let fate = match self.live(item).await? {
            Some(live) if live.uid() != item.uid => "was replaced",
            Some(live) if live.is_being_deleted() => "is being deleted",
            Some(live) if markers::is_managed(&live) => "was taken over by something else",
            Some(live) => return Ok(live),
            None => "was deleted",
        };
        Err(self.refuse(
            Code::ObjectChanged,
            item,
            format!(
                "{} {fate} in the member since the plan; migrate it anew",
                item.object
            ),
        ))
    }

    pub fn finding(&self, code: Code, item: &Item, message: String) -> Finding {
        code.finding(&self.outline.cluster, Some(item.object.clone()), message)
    }

    pub fn refuse(&self, code: Code, item: &Item, message: String) -> Error {
        finding::stop(Reason::Refused, vec![self.finding(code, item, message)])
    }

    /// Looks again and again until Karmada has done its part.
    pub async fn until<T, F: Future<Output = Result<Probe<T>>>>(
        &self,
        probe: impl Fn() -> F,
    ) -> Result<T> {
        let started = Instant::now();
        let mut was_logged = false;
        loop {
            let awaited = match probe().await? {
                Probe::Ready(value) => return Ok(value),
                Probe::Awaiting(awaited) => awaited,
            };
            let waited = started.elapsed();
            if waited > PATIENCE {
                return Err(Reason::Stalled.because(format!(
                    "waited {PATIENCE:?} for {awaited}; check Karmada's controllers"
                )));
            }
            if waited > QUIET_WAIT && !std::mem::replace(&mut was_logged, true) {
                self.context
                    .record(Change::event(format!("waiting for {awaited}")))
                    .await?;
            }
            tokio::time::sleep(
                (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1)),
            )
            .await;
        }
    }
}

/// Runs a few of these at a time, in order, and stops at the first error.
pub async fn several_at_once<T, F: Future<Output = Result<T>>>(work: Vec<F>) -> Result<Vec<T>> {
    stream::iter(work).buffered(CONCURRENCY).try_collect().await
}
