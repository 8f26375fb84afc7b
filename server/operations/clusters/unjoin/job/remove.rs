//! Deletes the Cluster, and frees the Works and bindings that Karmada cannot finish.

use model::binding::Binding;

use model::kinds::CLUSTERS;
use model::markers::{SYSTEM, is_managed};
use model::object::Object;
use model::text::counted;
use model::work::Work;
use serde_json::{Value, json};

use super::{FINALIZER, UnjoinRun, tidy};
use crate::base::concurrent::each_at_once;
use crate::base::error::Result;
use crate::fleet::typed;
use crate::jobs::{JobUpdate, Probe};

impl UnjoinRun<'_> {
    pub(super) async fn remove(&self, cluster: &Value) -> Result<()> {
        let name = &self.unjoin.cluster;
        if self.unjoin.deletes_workloads && self.unjoin.can_tidy {
            self.worker
                .log(
                    "keeping the cluster proxy's role from being deleted with the workloads"
                        .to_owned(),
                )
                .await?;
            for key in tidy::proxy_grant() {
                tidy::unmark(&self.member, &key).await?;
            }
        }
        self.worker
            .log(format!("deleting the Cluster {name}"))
            .await?;
        self.hold_cluster(true).await?;
        self.worker.plane.delete_same(&CLUSTERS, cluster).await?;
        self.worker
            .until(|| async {
                let cluster = self.cluster().await?.unwrap_or_default();
                let works = self.worker.karmada.works_in(name).await?;
                let going = works.iter().filter(|work| work.is_being_deleted());
                each_at_once(going, |work| self.let_go(work)).await?;
                if works.iter().all(is_stray) {
                    self.unbind_unschedulable().await?;
                }
                Ok(Probe::ready_if(
                    is_removed(&cluster, &works),
                    || match works.first() {
                        Some(first) => format!(
                            "Karmada to remove {}, such as that of {}",
                            counted(works.len(), "Work"),
                            first.manifest().reference()
                        ),
                        None => format!("Karmada to take every binding out of {name}"),
                    },
                ))
            })
            .await
    }

    /// Karmada waits for every binding to leave the cluster, but the scheduler leaves one as it is if
    /// the others are too few or too small for it.
    async fn unbind_unschedulable(&self) -> Result<()> {
        let name = self.unjoin.cluster.as_str();
        let is_stuck = |bound: &Binding| {
            bound.spec.scheduled_in(name).is_some() && bound.has_condition("Scheduled", "False")
        };
        let without_it = |stored: &Value| {
            let bound: &Binding = &typed(stored.clone())?;
            let others = bound
                .items("/spec/clusters")
                .iter()
                .filter(|cluster| cluster["name"] != name);
            Ok(is_stuck(bound).then(|| json!({"spec": {"clusters": Vec::from_iter(others)}})))
        };
        for bound in self
            .worker
            .karmada
            .bindings("", "")
            .await?
            .iter()
            .filter(|binding| is_stuck(binding))
        {
            let template = bound.template();
            self.worker
                .log(format!(
                    "taking {name} out of the binding of {template}, which cannot be scheduled"
                ))
                .await?;
            self.worker.plane.amend(&bound.key(), without_it).await?;
        }
        Ok(())
    }

    /// Frees a Work that Karmada cannot finish: every one behind the fence, and otherwise one that it
    /// would try for ever to release, because its object is gone or was never Karmada's.
    async fn let_go(&self, work: &Work) -> Result<()> {
        let manifest = work.manifest();
        let is_listed = self
            .unjoin
            .objects
            .iter()
            .any(|object| object.key.names(&manifest.reference()));
        if self.unjoin.deletes_workloads && manifest.label(SYSTEM) != "true" {
            let is_stuck =
                work.preserves() && (!is_listed || !self.is_still_managed(manifest).await?);
            if !is_stuck {
                return Ok(());
            }
        }
        self.worker.context.record(JobUpdate::default()).await?;
        self.worker.free_work(work).await
    }

    async fn is_still_managed(&self, manifest: &Value) -> Result<bool> {
        let Some(key) = self.worker.plane.key_of(&manifest.reference()).await? else {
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

/// Karmada may make the Works of its proxy's role once more just as their namespace goes. Nothing can remove them then.
fn is_stray(work: &Work) -> bool {
    work.manifest().label(SYSTEM) == "true" && !work.is_being_deleted()
}

/// Karmada takes its finalizer off once the Works' namespace has gone and no binding has the cluster.
fn is_removed(cluster: &Value, works: &[Work]) -> bool {
    let mut finalizers = cluster.items("/metadata/finalizers").iter();
    finalizers.all(|finalizer| finalizer == FINALIZER) && works.iter().all(is_stray)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_karmadas_own_works_may_outlast_its_finalizer() {
        let cluster = |finalizers: &[&str]| json!({"metadata": {"finalizers": finalizers}});
        let work = |labels: Value| {
            let manifest = json!({"metadata": {"labels": labels}});
            [Work::parse(json!({"spec": {"workload": {"manifests": [manifest]}}})).unwrap()]
        };
        let (own, workload) = (work(json!({SYSTEM: "true"})), work(json!({})));
        assert!(is_removed(&cluster(&[FINALIZER]), &own));
        assert!(!is_removed(&cluster(&[FINALIZER]), &workload));
        assert!(!is_removed(
            &cluster(&[FINALIZER, "karmada.io/cluster-controller"]),
            &own
        ));
    }
}
