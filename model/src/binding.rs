//! A ResourceBinding or ClusterResourceBinding: a template with its policy's settings and the scheduler's choice.

use std::collections::BTreeSet;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Eviction, ObjectRef};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster_set::Suspension;
use crate::dependencies::CARRIED_TYPES;
use crate::key::Key;
use crate::kinds::binding_type;
use crate::object::Object;
use crate::placement::Placement;
use crate::typed::{Typed, Unused};

pub type Binding = Typed<BindingSpec, BindingStatus>;

const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";
const DEPENDENCIES: &str = "resourcebinding.karmada.io/dependencies";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingSpec {
    pub resource: TemplateRef,
    /// A dependency that only follows its workloads has none.
    pub placement: Option<Placement>,
    pub replicas: i32,
    pub replica_requirements: Option<Unused>,
    /// The scheduler's choice.
    pub clusters: Vec<Target>,
    /// The workloads that take the object along, by `propagateDeps`.
    pub required_by: Vec<Requirer>,
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    pub suspension: Suspension,
    pub propagate_deps: bool,
    pub preserve_resources_on_deletion: bool,
    pub conflict_resolution: String,
    pub scheduler_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateRef {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    pub uid: String,
    pub resource_version: String,
}

/// A cluster that an object is placed in.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub name: String,
    pub replicas: i32,
    /// Only a prediction has any.
    #[serde(skip)]
    pub doubt: Doubt,
}

/// What a prediction leaves to the scheduler, because it depends on capacity or on a tie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// How many replicas the cluster gets.
    Replicas,
    /// Whether it gets the object at all.
    Presence,
}

/// A binding in the same namespace, and its clusters.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requirer {
    pub name: String,
    pub clusters: Vec<Target>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EvictionTask {
    pub from_cluster: String,
    pub reason: String,
    pub replicas: Option<i32>,
    purge_mode: String,
    creation_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingStatus {
    /// The name of the group of clusters that is in use.
    pub scheduler_observing_affinity_name: String,
    scheduler_observed_generation: i64,
    aggregated_status: Vec<MemberStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MemberStatus {
    cluster_name: String,
    applied: bool,
    health: String,
}

impl BindingSpec {
    /// The scheduler's choice, and then the clusters of the workloads that take the object along.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let followed = self
            .required_by
            .iter()
            .flat_map(|requirer| &requirer.clusters);
        self.clusters.iter().chain(followed)
    }

    /// The scheduler's entry for a cluster.
    pub fn scheduled_in(&self, cluster: &str) -> Option<&Target> {
        self.clusters.iter().find(|target| target.name == cluster)
    }

    /// The unfinished eviction from a cluster.
    pub fn eviction(&self, cluster: &str) -> Option<&EvictionTask> {
        self.graceful_eviction_tasks
            .iter()
            .find(|task| task.from_cluster == cluster)
    }

    /// Karmada assigns replicas to a workload, and leaves out each cluster that gets none.
    pub fn is_workload(&self) -> bool {
        self.replicas > 0 || self.replica_requirements.is_some()
    }

    /// Whether it has replicas that are shared out among its clusters.
    pub fn is_divided(&self) -> bool {
        self.replicas > 0
            && self
                .placement
                .as_ref()
                .is_some_and(Placement::divides_replicas)
    }

    pub fn is_suspended_in(&self, cluster: &str) -> bool {
        self.suspension.clusters().contains(cluster)
    }

    pub fn is_scheduling_suspended(&self) -> bool {
        self.suspension.scheduling == Some(true)
    }
}

impl Binding {
    pub fn key(&self) -> Key {
        Key::new(
            binding_type(self.namespace()),
            self.namespace(),
            self.name(),
        )
    }

    pub fn template(&self) -> ObjectRef {
        let TemplateRef {
            api_version,
            kind,
            namespace,
            name,
            ..
        } = self.spec.resource.clone();
        ObjectRef {
            api_version,
            kind,
            namespace,
            name,
        }
    }

    /// Wherever the object is placed.
    pub fn clusters(&self) -> BTreeSet<&str> {
        self.spec
            .targets()
            .map(|target| target.name.as_str())
            .collect()
    }

    /// The placement that it was last scheduled with. Evictions go by its tolerations, not by the spec's.
    pub fn applied_placement(&self) -> Option<Placement> {
        serde_json::from_str(self.annotation(APPLIED_PLACEMENT)).ok()
    }

    /// Whether the scheduler has seen its present spec.
    pub fn is_observed(&self) -> bool {
        self["metadata"]["generation"] == self.status.scheduler_observed_generation
    }

    pub fn is_running_in(&self, cluster: &str) -> bool {
        let mut members = self.status.aggregated_status.iter();
        members.any(|member| {
            member.cluster_name == cluster && member.applied && member.health != "Unhealthy"
        })
    }

    /// What Karmada last found the template to refer to, if the binding has `propagateDeps`.
    pub fn dependencies(&self) -> BTreeSet<Key> {
        let recorded: Vec<Value> =
            serde_json::from_str(self.annotation(DEPENDENCIES)).unwrap_or_default();
        let keys = recorded.iter().filter_map(|reference| {
            let kind = CARRIED_TYPES
                .iter()
                .find(|kind| kind.kind == reference.kind())?;
            Some(Key::new(kind, self.namespace(), reference.text("/name")))
        });
        keys.filter(|_| self.spec.propagate_deps).collect()
    }

    pub fn evictions(&self) -> impl Iterator<Item = Eviction> {
        self.spec
            .graceful_eviction_tasks
            .iter()
            .map(|task| Eviction {
                object: Some(self.template()),
                cluster: task.from_cluster.clone(),
                reason: task.reason.clone(),
                started_at: task.creation_timestamp,
                replicas: task.replicas,
                placed_in: self.clusters().into_iter().map(str::to_owned).collect(),
                preserved: self.spec.preserve_resources_on_deletion,
                purge_mode: task.purge_mode.clone(),
            })
    }
}

impl From<&str> for EvictionTask {
    fn from(cluster: &str) -> Self {
        Self {
            from_cluster: cluster.to_owned(),
            ..Self::default()
        }
    }
}
