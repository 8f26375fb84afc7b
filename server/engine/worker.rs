//! What one attempt at one step of a job works with.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use karmada_gateway_proto::v1::Finding;
use model::key::Key;
use model::kinds::CLUSTER_PROPAGATION_POLICIES;
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::policy::Policy;
use model::snapshot::Live;
use model::tidy::{self, Departure, Tidying};
use model::work::Work;
use serde_json::{Value, json};

use super::Backend;
use super::karmada::KarmadaApi;
use super::reader::Reader;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::failure;
use crate::base::wait::wait;
use crate::fleet::{Api, Writer};
use crate::jobs::{Context, Probe};

/// Short, so that the job's failure is told soon. The driver comes back to an undo that has failed.
const DISARMING_TIME: Duration = Duration::from_secs(10);

pub struct Worker<'a> {
    pub context: &'a Context,
    pub backend: &'a Backend,
    /// Writes as the job's caller. The job has passed the gate when it was started.
    pub plane: Writer,
    pub karmada: KarmadaApi,
    timeout: Duration,
}

impl<'a> Worker<'a> {
    pub(super) fn new(backend: &'a Backend, context: &'a Context, timeout: Duration) -> Self {
        Self {
            context,
            backend,
            plane: Writer::for_real(backend.fleet.control_plane(&context.caller)),
            karmada: KarmadaApi::new(&backend.fleet, &context.caller),
            timeout,
        }
    }

    pub fn member(&self, cluster: &str) -> Api {
        self.backend.fleet.member(&self.context.caller, cluster)
    }

    pub async fn reader(&self) -> Result<Reader> {
        Reader::open(&self.backend.fleet, &self.context.caller).await
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        object.annotation(CREATED_BY_JOB) == self.context.job_id()
    }

    /// The object of this name, if this job has created it.
    pub async fn lookup_ours(&self, key: &Key) -> Result<Option<Value>> {
        let found = self.plane.lookup(key).await?;
        Ok(found.filter(|object| self.is_ours(object)))
    }

    pub async fn log(&self, message: String) -> Result<()> {
        self.context.log(message).await
    }

    /// Patches an object that is still as it was `seen`, after logging what that is `doing`.
    pub async fn patch(&self, key: &Key, seen: &Value, patch: &Value, doing: String) -> Result<()> {
        self.log(doing).await?;
        let patched = self.plane.patch_unchanged(&key.kind, seen, patch);
        patched.await.map(drop)
    }

    /// An object on the control plane. A cluster-wide policy is read as the gateway, since a team's objects may be under one.
    pub async fn lookup(&self, key: &Key) -> Result<Option<Value>> {
        if !key.is(&CLUSTER_PROPAGATION_POLICIES) {
            return self.plane.lookup(key).await;
        }
        Ok(self
            .karmada
            .lookup::<Policy>(key)
            .await?
            .map(|policy| Value::clone(&policy)))
    }

    /// Frees a Work that Karmada would never finish deleting. The caller's own write has doomed it, and no caller has rights on Works.
    pub async fn free_work(&self, work: &Work) -> Result<()> {
        if !work.is_being_deleted() {
            return Ok(());
        }
        self.karmada.patch_work(work, &no_finalizers()).await
    }

    /// Lets a staged Work go without Karmada's turn at its deletion. True once that is so.
    ///
    /// Karmada deletes the member's object if its cache shows that as managed, as it may for a while after a release.
    pub async fn detach_staged_work(&self, work: &Work) -> Result<bool> {
        if !work.is_suspended() || work.items("/metadata/finalizers").is_empty() {
            return Ok(true);
        }
        self.karmada.patch_work(work, &no_finalizers()).await?;
        Ok(false)
    }

    /// Gives the Works of a template their binding's preserve flag, after a job has changed that and changed it back.
    ///
    /// Karmada compares a binding with a cached Work, so it can miss the second change, and never looks again.
    pub async fn align_works(&self, key: &Key) -> Result<()> {
        let is_aligned = || async {
            let binding = self.karmada.binding(key).await?.unwrap_or_default();
            let flag = binding.spec.preserve_resources_on_deletion;
            let works = map_at_once(binding.clusters(), |cluster| {
                self.karmada.work(key, cluster)
            })
            .await?;
            let mut behind: Vec<_> = works.iter().flatten().collect();
            behind.retain(|work| {
                work.preserves() != flag && !work.is_being_deleted() && !binding.is_being_deleted()
            });
            let patch = json!({"spec": {"preserveResourcesOnDeletion": flag}});
            for work in &behind {
                self.karmada.patch_work(work, &patch).await?;
            }
            Ok(behind.is_empty())
        };
        self.wait_for(
            format!("the Works of {key} to be as its binding has it"),
            is_aligned,
        )
        .await
    }

    /// Deletes a staged Work that no binding wants any more. Karmada finds Works in a cache, and misses one that is newer than that.
    pub async fn drop_staged_work(&self, work: &Work) -> Result<()> {
        if work.is_being_deleted() || !work.is_suspended() || !self.detach_staged_work(work).await?
        {
            return Ok(());
        }
        self.karmada.delete_work(work).await
    }

    /// Like `patch`, if there is such an object and it `is_due`.
    pub async fn patch_if(
        &self,
        key: &Key,
        is_due: impl Fn(&Value) -> bool,
        patch: &Value,
        doing: String,
    ) -> Result<()> {
        match self.lookup(key).await?.filter(is_due) {
            Some(seen) => self.patch(key, &seen, patch, doing).await,
            None => Ok(()),
        }
    }

    /// Returns once the object is gone; Karmada holds policies with a finalizer.
    pub async fn delete(&self, key: &Key, seen: &Value) -> Result<()> {
        self.log(format!("deleting {key} from the control plane"))
            .await?;
        self.plane.delete_same(&key.kind, seen).await?;
        let is_gone = || async {
            let left = self.plane.lookup(key).await?;
            Ok(left.is_none_or(|left| left.uid() != seen.uid()))
        };
        self.wait_for(format!("{key} to go"), is_gone).await
    }

    /// Deletes a policy that these departures leave without a purpose, or trims it.
    pub async fn tidy(&self, key: &Key, departures: &[Departure<'_>]) -> Result<()> {
        let Some(policy) = self.plane.lookup(key).await? else {
            return Ok(());
        };
        match tidy::of(&policy, departures) {
            Some(Tidying::Delete) => self.delete(key, &policy).await,
            Some(Tidying::Trim(patch)) => {
                self.patch(
                    key,
                    &policy,
                    &patch,
                    format!("dropping what has left from {key}"),
                )
                .await
            }
            None => Ok(()),
        }
    }

    /// Looks again and again until Karmada has done its part.
    pub async fn until<T, F: Future<Output = Result<Probe<T>>>>(
        &self,
        probe: impl Fn() -> F,
    ) -> Result<T> {
        self.context.until(self.timeout, probe).await
    }

    /// For an undo: waits a little for `look` to find nothing that would still write, and else fails with what it finds.
    pub async fn until_disarmed<F: Future<Output = Result<Vec<Finding>>>>(
        &self,
        look: impl Fn() -> F,
    ) -> Result<()> {
        let armed = wait(DISARMING_TIME, look, Vec::is_empty).await?.seen;
        if armed.is_empty() {
            Ok(())
        } else {
            Err(failure(Reason::Stalled, armed))
        }
    }

    /// Like `until`, when one thing is `awaited` all along.
    pub async fn wait_for<F: Future<Output = Result<bool>>>(
        &self,
        awaited: String,
        is_done: impl Fn() -> F,
    ) -> Result<()> {
        let probe = || async { Ok(Probe::ready_if(is_done().await?, || awaited.clone())) };
        self.until(probe).await
    }

    /// Waits until a template's Work for a cluster passes a test, or is gone. `awaited` is like "to be held".
    pub async fn wait_for_work(
        &self,
        (key, cluster): (&Key, &str),
        awaited: &str,
        test: fn(&Work) -> bool,
    ) -> Result<()> {
        let passes = || async {
            let work = self.karmada.work(key, cluster).await?;
            Ok(work.as_ref().is_none_or(test))
        };
        let awaited = format!("the Work of {key} in {cluster} {awaited}");
        self.wait_for(awaited, passes).await
    }
}

fn no_finalizers() -> Value {
    json!({"metadata": {"finalizers": null}})
}

/// Reads objects in their members, and returns why each member that failed did.
pub async fn read_members(
    member: impl Fn(&str) -> Api,
    instances: Vec<(&Key, &str)>,
) -> (Live, BTreeMap<String, Error>) {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, cluster) in instances {
        wanted.entry(cluster).or_default().insert(key.clone());
    }
    let members: Vec<_> = wanted.keys().map(|cluster| member(cluster)).collect();
    let reads: Vec<_> = members
        .iter()
        .zip(wanted.values())
        .map(|(member, keys)| member.lookup_all(keys.clone()))
        .collect();
    let answers = join_all(reads).await;
    let mut live = Live::default();
    let mut failures = BTreeMap::new();
    for ((cluster, keys), answer) in wanted.into_iter().zip(answers) {
        match answer {
            Ok(found) => live.add(cluster, keys, found),
            Err(error) => drop(failures.insert(cluster.to_owned(), error)),
        }
    }
    (live, failures)
}

/// Like `read_members`, but fails if a member does.
pub async fn read_live(member: impl Fn(&str) -> Api, wanted: Vec<(&Key, &str)>) -> Result<Live> {
    let (live, mut failures) = read_members(member, wanted).await;
    failures
        .pop_first()
        .map_or(Ok(live), |(_, error)| Err(error))
}
