//! What the steps of a migration and of a rollback share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use karmada_gateway_proto::v1::Finding;
use serde_json::{Value, json};

use super::checks::Code;
use super::key::{Key, Objects, find_all};
use super::outline::{Instance, Report};
use crate::error::{Error, Reason, Result};
use crate::finding;
use crate::fleet::{Api, ControlPlane, Fleet};
use crate::jobs::{Change, Context};
use crate::karmada::markers::{self, CREATED_BY_JOB};
use crate::karmada::{WORKS, lookup};
use crate::object::Object;

/// How many objects one job reads or waits for at a time.
const CONCURRENCY: usize = 8;
/// How long Karmada's controllers get for one object in one step, and for each other that may be queued ahead.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_PER_OBJECT: Duration = Duration::from_millis(250);
/// After this long, the log says what the job is waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(10);

/// One attempt at one step.
pub struct Worker<'a> {
    pub context: &'a Context,
    pub fleet: &'a Fleet,
    pub plane: ControlPlane,
    patience: Duration,
}

/// What a look at the clusters found.
pub enum Probe<T> {
    Ready(T),
    /// What Karmada has yet to do.
    Awaiting(String),
}

impl Probe<()> {
    pub fn ready_if(is_ready: bool, awaited: impl FnOnce() -> String) -> Self {
        if is_ready {
            Self::Ready(())
        } else {
            Self::Awaiting(awaited())
        }
    }
}

/// The members' objects at one moment, by cluster.
#[derive(Default)]
pub struct Live(pub BTreeMap<String, Objects>);

impl Live {
    pub async fn read(member: impl Fn(&str) -> Api, wanted: Vec<(&Key, &str)>) -> Result<Self> {
        let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, cluster) in wanted {
            keys.entry(cluster.to_owned())
                .or_default()
                .insert(key.clone());
        }
        let mut reads = Vec::new();
        for (cluster, keys) in keys {
            let api = member(&cluster);
            reads.push(async move { Ok::<_, Error>((cluster, find_all(&api, keys).await?)) });
        }
        Ok(Self(try_join_all(reads).await?.into_iter().collect()))
    }

    pub fn get(&self, key: &Key, cluster: &str) -> Option<&Value> {
        self.0.get(cluster)?.get(key)
    }

    /// The member's object, provided that it is still the unmanaged one that was planned for.
    pub fn as_planned(&self, key: &Key, instance: &Instance) -> Result<&Value> {
        let fate = match self.get(key, &instance.cluster) {
            Some(live) if live.uid() != instance.uid => "was replaced",
            Some(live) if markers::is_managed(live) => "was taken over by something else",
            Some(live) if live.is_being_deleted() => "began to be deleted",
            Some(live) => return Ok(live),
            None => "was deleted",
        };
        let message = format!(
            "{key} {fate} in {} since the plan; migrate it anew",
            instance.cluster
        );
        Err(refusal(Code::ObjectChanged.about(
            key,
            &instance.cluster,
            message,
        )))
    }
}

pub fn refusal(finding: Finding) -> Error {
    finding::stop(Reason::Refused, vec![finding])
}

impl<'a> Worker<'a> {
    pub fn new(fleet: &'a Fleet, context: &'a Context, objects: usize) -> Self {
        let patience = PATIENCE + PATIENCE_PER_OBJECT * objects.try_into().unwrap_or(u32::MAX);
        Self {
            context,
            fleet,
            plane: fleet.control_plane(&context.caller),
            patience,
        }
    }

    pub fn member(&self, cluster: &str) -> Api {
        self.fleet.member(&self.context.caller, cluster)
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        object.annotation(CREATED_BY_JOB) == self.context.job_id()
    }

    pub async fn live(&self, instances: &[(&Key, &Instance)]) -> Result<Live> {
        let wanted = Vec::from_iter(
            instances
                .iter()
                .map(|(key, instance)| (*key, instance.cluster.as_str())),
        );
        Live::read(|cluster| self.member(cluster), wanted).await
    }

    pub async fn binding(&self, key: &Key) -> Result<Option<Value>> {
        lookup::binding(&self.plane, &key.reference()).await
    }

    pub async fn work(&self, key: &Key, cluster: &str) -> Result<Option<Value>> {
        lookup::work(&self.plane, &key.reference(), cluster).await
    }

    pub async fn log(&self, message: String) -> Result<()> {
        self.report(Vec::new(), vec![message]).await
    }

    pub async fn report(&self, objects: Vec<Report>, messages: Vec<String>) -> Result<()> {
        self.context
            .record(Change {
                objects,
                messages,
                ..Change::default()
            })
            .await
    }

    /// Patches an object that is still as it was `seen`, after logging what that is `doing`.
    pub async fn patch(
        &self,
        key: &Key,
        seen: &Value,
        patch: &Value,
        doing: String,
    ) -> Result<Value> {
        self.log(doing).await?;
        self.plane.patch_unchanged(&key.kind, seen, patch).await
    }

    /// Karmada tries for ever to release an object that it never took. Without the flag it leaves it alone.
    pub async fn stop_preserving(&self, work: &Value) -> Result<()> {
        let key = Key::new(&WORKS, work.namespace(), work.name());
        let patch = json!({"spec": {"preserveResourcesOnDeletion": false}});
        match self
            .patch(&key, work, &patch, format!("letting {key} go"))
            .await
        {
            Err(error) if !matches!(error.reason, Reason::Conflict | Reason::NotFound) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Returns once the object is gone; Karmada holds policies with a finalizer.
    pub async fn delete(&self, key: &Key, seen: &Value) -> Result<()> {
        self.log(format!("deleting {key} from the control plane"))
            .await?;
        self.plane.delete_same(&key.kind, seen).await?;
        self.until(|| async {
            let left = key.find(&self.plane).await?;
            Ok(Probe::ready_if(
                left.is_none_or(|left| left.uid() != seen.uid()),
                || format!("{key} to go"),
            ))
        })
        .await
    }

    /// Deleting a definition deletes every template of its type, so it must have none.
    pub async fn defines_templates(&self, definition: &Value) -> Result<bool> {
        let Some(kind) = crate::fleet::ResourceType::defined_by(definition)
            .into_iter()
            .next()
        else {
            return Ok(false);
        };
        match self.plane.list_metadata(&kind, "", "").await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(false),
            templates => Ok(!templates?.is_empty()),
        }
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
            self.context.go_on()?;
            let waited = started.elapsed();
            if waited > self.patience {
                return Err(Reason::Stalled.because(format!(
                    "waited {}s for {awaited}; check Karmada's controllers",
                    waited.as_secs()
                )));
            }
            if waited > QUIET_WAIT && !std::mem::replace(&mut was_logged, true) {
                self.log(format!("waiting for {awaited}")).await?;
            }
            tokio::time::sleep(
                (waited / 2).clamp(Duration::from_millis(100), Duration::from_secs(1)),
            )
            .await;
        }
    }
}

/// Runs a few of these at a time, and returns their results in order.
///
/// After an error it starts no more, but lets the others end: a write that was dropped on its way
/// could land after the undo has looked for it.
pub fn several_at_once<T, F, I>(work: I) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I>
where
    F: Future<Output = Result<T>>,
    I: IntoIterator<Item = F>,
{
    let work: Vec<_> = work.into_iter().collect();
    async move {
        let has_failed = &AtomicBool::new(false);
        let mut attempts = Vec::new();
        for (index, task) in work.into_iter().enumerate() {
            attempts.push(async move {
                if has_failed.load(Ordering::Relaxed) {
                    return None;
                }
                let outcome = task.await;
                has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
                Some(outcome.map(|value| (index, value)))
            });
        }
        let outcomes: Vec<_> = stream::iter(attempts)
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        let done: BTreeMap<_, _> = outcomes.into_iter().flatten().collect::<Result<_>>()?;
        Ok(done.into_values().collect())
    }
}
