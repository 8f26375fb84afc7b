//! What a capability implements to have its work run as a job.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::error::{Error, Reason, Result};
use crate::store::{Change, Lease, Store};

/// A fixed list of steps. The process may die anywhere, so a step or an undo may be run again
/// from its start, and must recognise what it has already done.
#[async_trait]
pub trait JobKind: Send + Sync {
    fn name(&self) -> &'static str;

    fn steps(&self) -> &'static [&'static str];

    async fn run(&self, context: &Context) -> Result<()>;

    /// Takes back a step that ran, in whole or in part. True if it had effects and none is left.
    async fn undo(&self, context: &Context) -> Result<bool>;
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
    pub(super) input: Value,
    pub(super) store: Store,
    pub(super) lease: Lease,
    pub(super) lease_lost: CancellationToken,
}

impl Context {
    pub fn job_id(&self) -> &str {
        &self.lease.job_id
    }

    pub fn input<T: DeserializeOwned>(&self) -> Result<T> {
        Deserialize::deserialize(&self.input).map_err(Error::internal)
    }

    /// Call this before each write to a cluster: it fails once another worker has the job.
    pub async fn record(&self, change: Change) -> Result<()> {
        if self.store.record(&self.lease, &self.step, &change).await? {
            return Ok(());
        }
        self.lease_lost.cancel();
        Err(Reason::Internal.because("another worker has taken the job over"))
    }

    /// A note that an earlier step recorded.
    pub async fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let note = self.store.note(self.job_id(), name).await?;
        note.map(serde_json::from_value)
            .transpose()
            .map_err(Error::internal)
    }
}
