//! A plan as its job stores it: names and UIDs, and nothing of the objects' content.

use karmada_gateway_proto::v1::{
    Finding, ObjectRef, ObjectResult, ObjectState, PlannedObject, SkippedObject,
};
use serde::{Deserialize, Serialize};

use super::job::KIND;
use crate::error::{Error, Result};
use crate::fleet::ResourceType;
use crate::jobs::NewJob;
use crate::karmada::PROPAGATION_POLICIES;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub cluster: String,
    pub namespace: String,
    pub groups: Vec<Group>,
    pub skipped: Vec<SkippedObject>,
    pub findings: Vec<Finding>,
}

/// A named object and its dependencies, which share one PropagationPolicy.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// The name of the PropagationPolicy, and of the OverridePolicy if there is one.
    pub policy: String,
    pub priority: i32,
    pub has_overrides: bool,
    pub items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    /// Its place among the job's objects.
    pub ordinal: usize,
    pub resource_type: ResourceType,
    pub object: ObjectRef,
    pub uid: String,
    pub required_by: Option<ObjectRef>,
    /// An autoscaler in the member owns its replica count.
    pub retain_replicas: bool,
}

impl Outline {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.groups.iter().flat_map(|group| &group.items)
    }

    pub fn result(&self, item: &Item, state: ObjectState, message: &str) -> (usize, ObjectResult) {
        let (object, cluster) = (Some(item.object.clone()), self.cluster.clone());
        (
            item.ordinal,
            ObjectResult {
                object,
                cluster,
                state: state.into(),
                message: message.to_owned(),
            },
        )
    }

    pub fn results(
        &self,
        group: &Group,
        state: ObjectState,
        message: &str,
    ) -> Vec<(usize, ObjectResult)> {
        group
            .items
            .iter()
            .map(|item| self.result(item, state, message))
            .collect()
    }

    pub fn planned_objects(&self) -> Vec<PlannedObject> {
        let planned = |group: &Group, item: &Item| PlannedObject {
            object: Some(item.object.clone()),
            clusters: vec![self.cluster.clone()],
            policy: group.policy.clone(),
            required_by: item.required_by.clone(),
        };
        self.groups
            .iter()
            .flat_map(|group| group.items.iter().map(move |item| planned(group, item)))
            .collect()
    }

    pub fn into_job(self) -> Result<NewJob> {
        let pending = self
            .items()
            .map(|item| self.result(item, ObjectState::Pending, "").1);
        let skipped = self.skipped.iter().map(|skipped| ObjectResult {
            object: skipped.object.clone(),
            cluster: skipped.cluster.clone(),
            state: ObjectState::Skipped.into(),
            message: skipped.message.clone(),
        });
        // Locks name no cluster, because namesakes in different members would share one template.
        let lock = |kind: &ResourceType, name: &str| {
            format!(
                "{} {}/{name}",
                format!("{}.{}", kind.plural, kind.group()).trim_end_matches('.'),
                self.namespace
            )
        };
        let templates = self
            .items()
            .map(|item| lock(&item.resource_type, &item.object.name));
        let policies = self
            .groups
            .iter()
            .map(|group| lock(&PROPAGATION_POLICIES, &group.policy));
        Ok(NewJob {
            kind: KIND,
            clusters: vec![self.cluster.clone()],
            objects: pending.chain(skipped).collect(),
            locks: templates.chain(policies).collect(),
            input: serde_json::to_value(&self).map_err(Error::internal)?,
        })
    }
}
