//! What the steps of a migration and of a rollback share.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use karmada_gateway_proto::v1::Finding;
use model::key::{Key, Objects};
use model::kinds::WORKS;
use model::markers::{self, CREATED_BY_JOB};
use model::object::Object;
use serde_json::{Value, json};

use super::checks::Code;
use super::outline::{Instance, Report};
use crate::base::error::{Error, Reason, Result};
use crate::engine::{gate, lookup};
use crate::fleet::{Api, ControlPlane, Fleet};
use crate::jobs::{Change, Context, Probe};

/// How long Karmada's controllers get for one object in one step, and for each other that may be queued ahead.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_PER_OBJECT: Duration = Duration::from_millis(250);

/// One attempt at one step.
pub struct Worker<'a> {
    pub context: &'a Context,
    pub fleet: &'a Fleet,
    pub plane: ControlPlane,
    patience: Duration,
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
            reads.push(async move { Ok::<_, Error>((cluster, api.lookup_all(keys).await?)) });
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
    gate::stop(Reason::Refused, vec![finding])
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
        self.context.log(message).await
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
            let left = self.plane.lookup(key).await?;
            Ok(Probe::ready_if(
                left.is_none_or(|left| left.uid() != seen.uid()),
                || format!("{key} to go"),
            ))
        })
        .await
    }

    /// Deleting a definition deletes every template of its type, so it must have none.
    pub async fn defines_templates(&self, definition: &Value) -> Result<bool> {
        let Some(kind) = model::resource_type::ResourceType::defined_by(definition)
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
        self.context.until(self.patience, probe).await
    }
}
