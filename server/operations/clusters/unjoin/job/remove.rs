//! Deletes the Cluster, and frees the Works and bindings that Karmada cannot finish.

use model::kinds::{CLUSTERS, WORKS};
use model::markers::{SYSTEM, is_managed};
use model::object::Object;
use model::text::counted;
use model::{binding, names, work};
use serde_json::{Value, json};

use super::{FINALIZER, Run, tidy};
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};
use crate::engine::lookup;
use crate::jobs::{Change, Probe};

impl Run<'_> {
    pub(super) async fn remove(&self, cluster: &Value) -> Result<()> {
        let name = &self.order.cluster;
        if self.order.deletes_workloads && self.order.can_tidy {
            self.context
                .log(
                    "keeping the cluster proxy's role from being deleted with the workloads"
                        .to_owned(),
                )
                .await?;
            for key in tidy::proxy_grant() {
                tidy::unmark(&self.member, &key).await?;
            }
        }
        self.context
            .log(format!("deleting the Cluster {name}"))
            .await?;
        self.hold_cluster(true).await?;
        self.plane.delete_same(&CLUSTERS, cluster).await?;
        self.until(|| async {
            let works = self
                .plane
                .list(&WORKS, &names::execution_namespace(name), "")
                .await?;
            let going = works.iter().filter(|it| it.is_being_deleted());
            several_at_once(going.map(|it| self.let_go(it))).await?;
            if works.is_empty() {
                self.unbind_unschedulable().await?;
            }
            let cluster = self.cluster().await?.unwrap_or_default();
            let is_done = works.is_empty()
                && cluster
                    .items("/metadata/finalizers")
                    .iter()
                    .all(|it| it == FINALIZER);
            Ok(Probe::ready_if(is_done, || match works.first() {
                Some(first) => format!(
                    "Karmada to remove {}, such as that of {}",
                    counted(works.len(), "Work"),
                    work::manifest(first).reference()
                ),
                None => format!("Karmada to take every binding out of {name}"),
            }))
        })
        .await
    }

    /// Karmada waits for every binding to leave the cluster, but the scheduler leaves one as it is if
    /// the others are too few or too small for it.
    async fn unbind_unschedulable(&self) -> Result<()> {
        let name = self.order.cluster.as_str();
        let is_stuck = |bound: &Value| {
            binding::target(bound, name).is_some()
                && bound
                    .condition("Scheduled")
                    .is_some_and(|it| it["status"] == "False")
        };
        let without_it = |bound: &Value| {
            let others = bound
                .items("/spec/clusters")
                .iter()
                .filter(|it| it["name"] != name);
            Ok(is_stuck(bound).then(|| json!({"spec": {"clusters": Vec::from_iter(others)}})))
        };
        for bound in lookup::bindings(&self.plane, "")
            .await?
            .iter()
            .filter(|it| is_stuck(it))
        {
            let template = binding::template(bound);
            self.context
                .log(format!(
                    "taking {name} out of the binding of {template}, which cannot be scheduled"
                ))
                .await?;
            let place = (bound.namespace(), bound.name());
            self.plane
                .amend(binding::type_for(place.0), place, without_it)
                .await?;
        }
        Ok(())
    }

    /// Frees a Work that Karmada cannot finish: every one behind the fence, and otherwise one that it
    /// would try for ever to release, because its object is gone or was never Karmada's.
    async fn let_go(&self, its_work: &Value) -> Result<()> {
        let manifest = work::manifest(its_work);
        let is_resident = self
            .order
            .objects
            .iter()
            .any(|it| it.key.names(&manifest.reference()));
        if self.order.deletes_workloads && manifest.label(SYSTEM) != "true" {
            let is_stuck = work::preserves(its_work)
                && (!is_resident || !self.is_still_managed(manifest).await?);
            if !is_stuck {
                return Ok(());
            }
        }
        self.context.record(Change::default()).await?;
        let patch = |_: &Value| Ok(Some(json!({"metadata": {"finalizers": null}})));
        match self
            .plane
            .amend(&WORKS, (its_work.namespace(), its_work.name()), patch)
            .await
        {
            Err(error) if error.reason != Reason::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn is_still_managed(&self, manifest: &Value) -> Result<bool> {
        let Some(key) = self.plane.key_of(&manifest.reference()).await? else {
            return Ok(false);
        };
        // The proxy may be gone already, and then Karmada is left to try.
        Ok(self
            .member
            .lookup(&key)
            .await
            .map_or(true, |live| live.as_ref().is_some_and(is_managed)))
    }
}
