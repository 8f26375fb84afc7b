//! Fills each binding's `spec.clusters`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use crate::{
    controller::{Controller, digest},
    object::{LABELS, Object},
    standin::{
        Plane,
        rules::placement::{Placement, place},
    },
};

pub(super) struct Scheduler(pub Arc<Plane>);

impl Controller for Scheduler {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let clusters = self.0.clusters();
        let traits = clusters
            .iter()
            .map(|c| (c.name(), &c["metadata"][LABELS], &c["spec"]["taints"]));
        let clusters = digest(traits.collect::<Vec<_>>());
        let bindings = self.0.bindings().into_iter();
        bindings
            .map(|binding| (binding.clone(), digest((binding.generation(), clusters))))
            .collect()
    }

    async fn reconcile(&self, binding: &Value) -> Result<()> {
        let client = &self.0.client;
        let is_wanted = |stored: &Value| {
            !stored.is_deleting() && stored["spec"]["suspension"]["scheduling"] != true
        };
        let Some(stored) = client.fetch(binding).await?.filter(is_wanted) else {
            return Ok(());
        };
        let clusters = self.0.clusters();
        let placement = place(&stored["spec"], clusters.iter().map(Arc::as_ref));

        let mut placed = stored.clone();
        placed.set_annotation(
            "policy.karmada.io/applied-placement",
            &stored["spec"]["placement"].to_string(),
        );
        match &placement {
            Placement::On(targets) if !targets.is_empty() => {
                placed["spec"]["clusters"] = targets.clone().into()
            }
            Placement::On(_) | Placement::NoClusterFits => {
                placed.remove_keys("/spec", &["clusters"])
            }
            Placement::Unsupported(_) => {}
        }
        let stored = client.update(&stored, &placed).await?;

        let (reason, message) = match placement {
            Placement::On(_) => (
                "Success",
                "Binding has been scheduled successfully.".to_owned(),
            ),
            Placement::NoClusterFits => (
                "NoClusterFit",
                format!("0/{} clusters are available", clusters.len()),
            ),
            Placement::Unsupported(field) => (
                "SchedulerError",
                format!("the stand-in cannot honour {field}"),
            ),
        };
        let mut reported = stored.clone();
        reported.set_condition("Scheduled", reason == "Success", reason, &message);
        if reason == "Success" {
            reported["status"]["schedulerObservedGeneration"] = stored.generation().into();
        }
        client.update_status(&stored, &reported).await.map(drop)
    }
}
