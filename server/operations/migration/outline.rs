//! A plan as its job stores it: names and UIDs, and nothing of the objects' content.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, ObjectRef, ObjectResult, ObjectState, SkippedObject};
use model::finding::Code;
use model::key::Key;
use model::markers::is_managed;
use model::object::Object;
use model::snapshot::Live;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::Result;
use crate::base::refusal::refusal;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub clusters: Vec<String>,
    pub namespace: String,
    /// Definitions come first.
    pub groups: Vec<Group>,
    /// The definitions that only the control plane gets, each with the member that it is copied from.
    #[serde(default)]
    pub definitions: Vec<(Key, String)>,
    pub skipped: Vec<SkippedObject>,
    pub findings: Vec<Finding>,
    pub accept: Vec<String>,
    pub requires_approval: bool,
    /// Set if the objects come from KubeFed.
    pub handover: Option<Handover>,
}

/// Objects that run in the same clusters and share one propagation policy. The first leads to the others.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub policy: Key,
    pub clusters: Vec<String>,
    /// The policy and the templates exist, and gain these clusters.
    pub is_extension: bool,
    pub items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub key: Key,
    /// One for each of the group's clusters.
    pub instances: Vec<Instance>,
    pub required_by: Option<ObjectRef>,
    /// The override policy that it gets if its instances differ.
    pub overrides: Key,
    /// The UID of the template that it extends.
    pub extended_uid: Option<String>,
}

/// An object in one member.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub cluster: String,
    pub uid: String,
    /// Its place among the job's objects.
    pub ordinal: usize,
    /// An autoscaler in the member owns its replica count.
    pub is_autoscaled: bool,
}

/// An object's new result, by its place.
pub type Report = (usize, ObjectResult);

impl Instance {
    /// The member's object, provided that it is still the unmanaged one that was planned for.
    pub fn as_planned<'a>(&self, key: &Key, live: &'a Live) -> Result<&'a Value> {
        let (fate, advice) = match live.get(key, &self.cluster) {
            Some(object) if object.uid() != self.uid => ("was replaced", "start a new migration"),
            Some(object) if is_managed(object) => {
                ("came under Karmada", "a new migration will skip it")
            }
            Some(object) if object.is_being_deleted() => {
                ("is being deleted", "start a new migration without it")
            }
            Some(object) => return Ok(object),
            None => ("was deleted", "start a new migration without it"),
        };
        let message = format!("{key} {fate} in {}; {advice}", self.cluster);
        Err(refusal(Code::ObjectChanged.about(
            key,
            &self.cluster,
            message,
        )))
    }

    pub fn report(&self, key: &Key, state: ObjectState, message: &str) -> Report {
        (self.ordinal, key.result(&self.cluster, state, message))
    }
}

/// Each instance of these groups, with its object's key.
pub fn instances<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Vec<(&'a Key, &'a Instance)> {
    let items = groups.into_iter().flat_map(|group| &group.items);
    items.flat_map(Item::instances).collect()
}

impl Item {
    pub fn instances(&self) -> Vec<(&Key, &Instance)> {
        let instances = self.instances.iter();
        instances.map(|instance| (&self.key, instance)).collect()
    }

    pub fn reports(&self, state: ObjectState, message: &str) -> Vec<Report> {
        self.instances
            .iter()
            .map(|instance| instance.report(&self.key, state, message))
            .collect()
    }
}

impl Group {
    pub fn reports(&self, state: ObjectState) -> Vec<Report> {
        self.items
            .iter()
            .flat_map(|item| item.reports(state, ""))
            .collect()
    }

    pub fn instances(&self) -> Vec<(&Key, &Instance)> {
        instances([self])
    }

    /// Its other groups' types exist only once these are on the control plane.
    pub fn has_definitions(&self) -> bool {
        self.items.iter().any(|item| item.key.is_definition())
    }
}

impl Outline {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.groups.iter().flat_map(|group| &group.items)
    }

    pub fn is_namespaced(&self) -> bool {
        self.groups.iter().any(|group| group.policy.kind.namespaced)
    }

    pub fn locks(&self) -> BTreeSet<String> {
        let policies = self.groups.iter().map(|group| &group.policy);
        self.items()
            .map(|item| &item.key)
            .chain(policies)
            .map(Key::lock)
            .collect()
    }
}

/// A new job's objects: those that it works on, in the order of their ordinals, and then the skipped.
pub fn results(
    pending: impl Iterator<Item = Report>,
    skipped: &[SkippedObject],
) -> Vec<ObjectResult> {
    let skipped = skipped.iter().map(|skipped| ObjectResult {
        object: skipped.object.clone(),
        cluster: skipped.cluster.clone(),
        state: ObjectState::Skipped.into(),
        message: skipped.message.clone(),
    });
    pending.map(|(_, result)| result).chain(skipped).collect()
}

/// What a job deletes on the KubeFed host.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub host: String,
    pub objects: Vec<Original>,
    /// The FederatedNamespace, if the request takes all that is in it.
    pub namespace: Option<Original>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    pub key: Key,
    pub uid: String,
    pub generation: Value,
}
