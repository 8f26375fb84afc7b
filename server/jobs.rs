//! Durable jobs: submitting them, running them and reading their history.
//!
//! This module knows no kind of job by name; each operation brings its own `JobKind`.

mod control;
mod disclosure;
mod execution;
mod history;
mod kind;
mod rollbacks;
mod runner;
#[cfg(test)]
mod tests;
mod transitions;
mod waiting;

use std::collections::BTreeSet;
use std::sync::Arc;

use karmada_gateway_proto::v1::{Approval, Job, Step, StepState};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::control::{Restart, require_ended, wrong_state};

pub use self::kind::{Context, Flow, JobKind, Kinds};
pub use self::runner::Runner;
pub use self::waiting::Probe;
use crate::auth::Caller;
use crate::base::audit_notes;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::Fleet;
pub use crate::store::{JobUpdate, NewJob};
use crate::store::{Progress, Store, Submission};

const MAX_KEY_LENGTH: usize = 255;
/// Each is read, compared and recorded several times, and all are in the job's answer.
const MAX_OBJECTS: usize = 10_000;

#[derive(Clone)]
pub struct Jobs {
    store: Store,
    fleet: Fleet,
    kinds: Kinds,
    shutdown: CancellationToken,
}

impl Jobs {
    pub fn new(
        store: Store,
        fleet: Fleet,
        kinds: Vec<Arc<dyn JobKind>>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            store,
            fleet,
            kinds: Kinds::new(kinds),
            shutdown,
        }
    }

    pub fn kinds(&self) -> Kinds {
        self.kinds.clone()
    }

    /// Starts the job that `prepare` plans, or returns the one that `key` started before.
    ///
    /// `request` is shown in the history, so it must hold no secret.
    pub async fn start<R: Serialize + DeserializeOwned + PartialEq>(
        &self,
        caller: &Caller,
        key: &str,
        request: &R,
        prepare: impl Future<Output = Result<NewJob>>,
    ) -> Result<Job> {
        let key = checked_key(key)?;
        if let Some(job) = self.started_before(caller, key, request).await? {
            return Ok(job);
        }
        let shown = serde_json::to_value(request).map_err(Error::internal)?;
        match async { self.submit(caller, key, &shown, prepare.await?).await }.await {
            Ok(id) => self.load(&id).await,
            // A twin of this call may have won meanwhile, and be the very cause of the error.
            Err(error) => self
                .started_before(caller, key, request)
                .await?
                .ok_or(error),
        }
    }

    /// Fails if a job holds one of these. A plan asks, so as not to mistake that job's work for an obstacle.
    pub async fn require_free(&self, locks: &BTreeSet<String>) -> Result<()> {
        let taken = self.store.taken(locks, None).await?;
        taken.map_or(Ok(()), |taken| Err(taken.into()))
    }

    /// What the steps of a job, which the caller has been shown, work from.
    pub async fn input<T: DeserializeOwned>(&self, job: &Job) -> Result<T> {
        self.store.input(&job.id).await
    }

    /// The request that started such a job.
    pub fn request<R: DeserializeOwned>(job: &Job) -> Result<R> {
        job.request
            .clone()
            .unwrap_or_default()
            .parse()
            .map_err(Error::internal)
    }

    /// A note that a step of such a job recorded.
    pub async fn note<T: DeserializeOwned>(&self, job: &Job, name: &str) -> Result<Option<T>> {
        let note = self.store.note(&job.id, name).await?;
        note.map(serde_json::from_value)
            .transpose()
            .map_err(Error::internal)
    }

    async fn submit(
        &self,
        caller: &Caller,
        key: Option<&str>,
        request: &Value,
        job: NewJob,
    ) -> Result<String> {
        if job.objects.len() > MAX_OBJECTS {
            return Err(Reason::TooLarge.because(format!(
                "a job may have {MAX_OBJECTS} objects at most, not {}; select fewer, as with a labelSelector",
                job.objects.len()
            )));
        }
        let progress = Progress {
            approval: job.waits_first.then(Approval::default),
            requires_other_approver: job.requires_other_approver,
            ..pending_steps(job.steps.clone())
        };
        match self
            .store
            .submit(caller, key, request, &job, &progress)
            .await?
        {
            Submission::Recorded { id } => {
                audit_notes::note(|notes| notes.job_id.clone_from(&id));
                Ok(id)
            }
            Submission::KeyTaken => {
                Err(Reason::Conflict.because("the idempotency key is in use; try again"))
            }
            Submission::Locked(taken) => Err(taken.into()),
        }
    }

    /// Requests are compared as messages, so that a field added by a later release does not tell them apart.
    async fn started_before<R: DeserializeOwned + PartialEq>(
        &self,
        caller: &Caller,
        key: Option<&str>,
        request: &R,
    ) -> Result<Option<Job>> {
        let Some(key) = key else { return Ok(None) };
        let Some(id) = self.store.job_id_for_key(&caller.user, key).await? else {
            return Ok(None);
        };
        let job = self.load(&id).await?;
        if job
            .request
            .as_ref()
            .and_then(|earlier| earlier.parse::<R>().ok())
            .as_ref()
            != Some(request)
        {
            return Err(Reason::KeyReused.because(format!(
                "the idempotency key {key:?} started job {id} \
                     with a different request; use a new key"
            )));
        }
        Ok(Some(job))
    }

    async fn load(&self, id: &str) -> Result<Job> {
        let job = match uuid::Uuid::try_parse(id) {
            Ok(id) => self.store.job(&id.to_string()).await?,
            Err(_) => None,
        };
        let mut job =
            job.ok_or_else(|| Reason::NotFound.because(format!("there is no job {id:?}")))?;
        for id in &job.rolled_back_by {
            if let Some(rollback) = self.store.job(id).await? {
                rollbacks::mark(&mut job.objects, &rollback);
            }
        }
        Ok(job)
    }
}

fn pending_steps(names: impl IntoIterator<Item = String>) -> Progress {
    let pending = |name| Step {
        name,
        state: StepState::Pending.into(),
    };
    Progress {
        steps: names.into_iter().map(pending).collect(),
        ..Progress::default()
    }
}

fn checked_key(key: &str) -> Result<Option<&str>> {
    if key.len() > MAX_KEY_LENGTH || key.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "an idempotency key (requestId) has at most {MAX_KEY_LENGTH} bytes and no control character"
        )));
    }
    Ok(Some(key).filter(|key| !key.is_empty()))
}
