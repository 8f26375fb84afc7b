//! What the runner needs of a kind of job, and what it gives each step.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use karmada_gateway_proto::v1::{Finding, ObjectResult, Step, StepState};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::store::{Held, JobUpdate, Lease, Store};

/// A list of steps. The process may die anywhere, so a step or an undo may be run again
/// from its start, and must recognise what it has already done.
#[async_trait]
pub trait JobKind: Send + Sync {
    fn name(&self) -> &'static str;

    /// The first step that cannot be undone. Once it has begun, the job cannot be cancelled.
    fn point_of_no_return(&self) -> Option<String>;

    async fn run(&self, context: &Context) -> Result<Flow>;

    /// Takes back a step that ran, in whole or in part. True if it had effects and none is left.
    ///
    /// If it fails, the job ends with its error, and all undos are run again until they succeed.
    async fn undo(&self, _context: &Context) -> Result<bool> {
        Ok(false)
    }
}

pub(super) fn is_past_return(kind: &dyn JobKind, steps: &[Step]) -> bool {
    let last_chance = kind.point_of_no_return();
    steps
        .iter()
        .any(|step| Some(&step.name) == last_chance.as_ref() && step.state() != StepState::Pending)
}

/// What follows a step that succeeded.
pub enum Flow {
    Next,
    /// The job waits until a person approves these findings, which may be none.
    AwaitApproval(Vec<Finding>),
    /// The job has come to this summary. With an error, it fails.
    Conclude(String, Option<Error>),
}

#[derive(Clone)]
pub struct Kinds(Arc<[Arc<dyn JobKind>]>);

impl Kinds {
    pub(super) fn new(kinds: Vec<Arc<dyn JobKind>>) -> Self {
        Self(kinds.into())
    }

    pub(super) fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|kind| kind.name()).collect()
    }

    pub(super) fn get(&self, name: &str) -> Result<Arc<dyn JobKind>> {
        let kind = self.0.iter().find(|kind| kind.name() == name).cloned();
        kind.ok_or_else(|| Error::internal(format_args!("there is no kind of job called {name:?}")))
    }
}

/// A step's view of its job.
pub struct Context {
    pub caller: Caller,
    /// The step that is being run or undone; empty between steps.
    pub step: String,
    /// The findings that people have been shown, at the start or at a retry or an approval, and have gone ahead with.
    pub approved: Vec<Finding>,
    pub(super) is_undoing: bool,
    pub(super) input: Value,

    pub(super) findings: Mutex<Vec<Finding>>,
    pub(super) store: Store,
    pub(super) lease: Lease,
    pub(super) signals: Arc<Signals>,
}

/// What has befallen a job's worker.
#[derive(Default)]
pub(super) struct Signals {
    pub lease_lost: CancellationToken,
    cancelled_by: OnceLock<String>,
    is_repeated: AtomicBool,
}

impl Signals {
    /// False if the lease is lost.
    pub fn hear(&self, answer: Option<Held>) -> bool {
        match answer {
            Some(Held {
                cancelled_by: Some(user),
            }) => drop(self.cancelled_by.set(user)),
            Some(_) => {}
            None => self.lease_lost.cancel(),
        }
        !self.lease_lost.is_cancelled()
    }
}

impl Context {
    pub fn job_id(&self) -> &str {
        &self.lease.job_id
    }

    /// Whether an attempt was cut off before this one, so that its writes may still be on their way through Karmada.
    pub fn is_repeated(&self) -> bool {
        self.signals.is_repeated.load(Ordering::Relaxed)
    }

    pub(super) fn repeat(&self) {
        self.signals.is_repeated.store(true, Ordering::Relaxed);
    }

    pub fn input<T: DeserializeOwned>(&self) -> Result<T> {
        Deserialize::deserialize(&self.input).map_err(Error::internal)
    }

    /// Call this before each write to a cluster: it fails once another worker has the job, or it is cancelled.
    pub async fn record(&self, change: JobUpdate) -> Result<()> {
        self.write(&change).await?;
        self.go_on()
    }

    /// Fails once the job is known to be cancelled. Call it while waiting.
    pub fn go_on(&self) -> Result<()> {
        match self.signals.cancelled_by.get().filter(|_| !self.is_undoing) {
            Some(user) => Err(Reason::Cancelled.because(format!("cancelled by {user}"))),
            None => Ok(()),
        }
    }

    pub(super) async fn write(&self, change: &JobUpdate) -> Result<()> {
        if self
            .signals
            .hear(self.store.record(&self.lease, &self.step, change).await?)
        {
            Ok(())
        } else {
            Err(Reason::Internal.because("another worker has taken the job over"))
        }
    }

    pub async fn log(&self, message: String) -> Result<()> {
        self.record(JobUpdate::event(message)).await
    }

    /// Records objects' results, each by its place among the job's objects.
    pub async fn report(
        &self,
        objects: Vec<(usize, ObjectResult)>,
        messages: Vec<String>,
    ) -> Result<()> {
        self.record(JobUpdate {
            objects,
            messages,
            ..JobUpdate::default()
        })
        .await
    }

    /// Adds what an undo has come upon to the job's error.
    pub fn add_findings(&self, found: Vec<Finding>) {
        self.findings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(found);
    }

    pub(super) fn take_findings(&self) -> Vec<Finding> {
        std::mem::take(&mut self.findings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A note that an earlier step recorded.
    pub async fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let note = self.store.note(self.job_id(), name).await?;
        note.map(serde_json::from_value)
            .transpose()
            .map_err(Error::internal)
    }
}
