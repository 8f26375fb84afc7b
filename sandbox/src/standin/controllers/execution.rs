//! Writes Works to their members, undoes drift there, and deletes or releases what a Work leaves.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use serde_json::Value;

use crate::{
    Cluster,
    cluster::tolerate,
    controller::{Controller, digest},
    object::{ANNOTATIONS, LABELS, Object},
    standin::{
        Plane,
        crds::WORK_API,
        rules::{manifest, markers, names, retention},
    },
};

pub(super) struct Executor(pub Arc<Plane>);

impl Controller for Executor {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let entry = |work: Arc<Value>| {
            let is_ready = self
                .0
                .cluster(names::cluster_of(&work))
                .is_some_and(|cluster| is_ready(&cluster));
            let inputs = digest((
                work.generation(),
                work.is_deleting(),
                is_ready,
                self.drift_digest(&work),
            ));
            (work, inputs)
        };
        self.0
            .all(WORK_API, "Work")
            .into_iter()
            .map(entry)
            .collect()
    }

    async fn reconcile(&self, work: &Value) -> Result<()> {
        let client = &self.0.client;
        let Some(stored) = client.fetch(work).await? else {
            return Ok(());
        };
        let cluster = self
            .0
            .cluster(names::cluster_of(&stored))
            .context("its cluster is gone")?;
        // Suspension is looked at only afterwards: it holds neither a deletion nor a release.
        if stored.is_deleting() {
            self.withdraw(&stored, &cluster).await?;
            return client
                .remove_finalizer(&stored, markers::WORK_FINALIZER)
                .await;
        }
        let mut work = stored.clone();
        let mut outcome = Ok(());
        if is_suspended(&work) {
            work.set_condition(
                "Dispatching",
                false,
                "SuspendDispatching",
                "Work dispatching is in a suspended state.",
            );
        } else {
            work.set_condition(
                "Dispatching",
                true,
                "Dispatching",
                "Work is being dispatched to member clusters.",
            );
            if is_ready(&cluster) {
                outcome = self.dispatch(manifest::carried_by(&stored), &cluster).await;
                report(&mut work, &outcome);
            }
        }
        client.update_status(&stored, &work).await?;
        outcome
    }
}

impl Executor {
    /// Changes when the member's copy is edited or deleted, but not with a workload's status.
    fn drift_digest(&self, work: &Value) -> Option<u64> {
        let is_delivered = work.condition("Applied")["status"] == "True" && !is_suspended(work);
        let member = self
            .0
            .connected_member(names::cluster_of(work))
            .filter(|_| is_delivered)?;
        let wanted = manifest::carried_by(work);
        let live = member
            .watched
            .mirror(wanted.api_version(), wanted.kind())
            .get(wanted.namespace(), wanted.name())?;
        Some(match live.generation() {
            0 => digest(live.version()),
            generation => digest((
                live.uid(),
                generation,
                &live["metadata"][LABELS],
                &live["metadata"][ANNOTATIONS],
            )),
        })
    }

    async fn dispatch(&self, manifest: &Value, cluster: &Value) -> Result<()> {
        let member = self.0.controlled_member(cluster).await?;
        let write = || async {
            match member.fetch(manifest).await? {
                Some(live) => overwrite(&member, manifest, &live).await,
                None => member.insert(manifest).await.map(drop),
            }
        };
        // Losing a race with the member's own controllers is no failure to report.
        for _ in 0..4 {
            if tolerate(StatusCode::CONFLICT, write().await)?.is_some() {
                return Ok(());
            }
        }
        write().await
    }

    async fn withdraw(&self, work: &Value, cluster: &Value) -> Result<()> {
        let manifest = manifest::carried_by(work);
        let preserves = work["spec"]["preserveResourcesOnDeletion"] == true;
        if !preserves && !is_ready(cluster) {
            ensure!(cluster.is_deleting(), "{} is not ready", cluster.name());
            return Ok(());
        }
        let member = self.0.controlled_member(cluster).await?;
        let live = member.fetch(manifest).await?;
        if preserves {
            let live = live.context("the object to release is gone")?;
            overwrite(&member, &manifest::released(manifest), &live).await
        } else if live.is_some_and(|live| markers::is_managed(&live)) {
            member.remove(manifest).await
        } else {
            Ok(())
        }
    }
}

async fn overwrite(member: &Cluster, manifest: &Value, live: &Value) -> Result<()> {
    member
        .update(live, &retention::overwrite(manifest, live, member.name())?)
        .await
        .map(drop)
}

fn report(work: &mut Value, outcome: &Result<()>) {
    match outcome {
        Ok(()) => work.set_condition(
            "Applied",
            true,
            "AppliedSuccessful",
            "Manifest has been successfully applied",
        ),
        Err(error) => {
            let message = format!(
                "Failed to apply all manifests (0/1): {}",
                error.root_cause()
            );
            work.set_condition("Applied", false, "AppliedFailed", &message);
        }
    }
}

fn is_suspended(work: &Value) -> bool {
    work["spec"]["suspendDispatching"] == true
}

fn is_ready(cluster: &Value) -> bool {
    cluster.condition("Ready")["status"] == "True"
}
