//! Karmada's pipeline: template, binding, placement, Works, member.
//!
//! The stages run apart from each other, as Karmada's do, so a change takes a moment to travel and
//! a deletion can overtake it. Mirrors only say what is due; a stage reads its object afresh.

mod bindings;
mod clusters;
mod detector;
mod execution;
mod scheduler;
mod system_works;

use std::{path::Path, sync::Arc};

use anyhow::{Result, ensure};
use serde_json::Value;
use uuid::Uuid;

use super::{
    Plane,
    rules::{manifest, markers::WORK_ID},
};
use crate::{
    controller::{Task, spawn},
    object::Object,
};

pub(super) fn start(plane: &Arc<Plane>, log: &Path) -> Result<Vec<Task>> {
    let changes = &plane.changes;
    Ok(vec![
        spawn(clusters::Clusters::new(plane.clone()), changes, log)?,
        spawn(system_works::Impersonators(plane.clone()), changes, log)?,
        spawn(system_works::Namespaces(plane.clone()), changes, log)?,
        spawn(detector::Detector(plane.clone()), changes, log)?,
        spawn(scheduler::Scheduler(plane.clone()), changes, log)?,
        spawn(bindings::Renderer(plane.clone()), changes, log)?,
        spawn(bindings::StatusCollector(plane.clone()), changes, log)?,
        spawn(execution::Executor(plane.clone()), changes, log)?,
    ])
}

/// Creates the drafted Work, or updates it under the id that it already has.
async fn store_work(plane: &Plane, draft: Value) -> Result<()> {
    let Some(stored) = plane.client.fetch(&draft).await? else {
        let work = manifest::seal(draft, &Uuid::new_v4().to_string());
        return plane.client.insert(&work).await.map(drop);
    };
    ensure!(
        !stored.is_deleting(),
        "the Work {}/{} is being deleted",
        stored.namespace(),
        stored.name()
    );
    let mut wanted = manifest::seal(draft, stored.label(WORK_ID));
    let mut work = stored.clone();
    json_patch::merge(&mut work["metadata"], &wanted["metadata"]);
    work["spec"] = wanted["spec"].take();
    plane.client.update(&stored, &work).await.map(drop)
}
