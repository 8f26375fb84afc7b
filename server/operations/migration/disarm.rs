//! Holds back a takeover that a member rejects. Karmada would keep trying, and on the day that it
//! got through it would overwrite whatever had been edited there meanwhile.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::finding::Code;
use model::object::Object;
use model::pause::ledger::has_pause;
use model::work::Work;
use serde_json::{Value, json};

use super::job::MigrationRun;
use super::outline::Group;
use super::prove::would_change;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Reason, Result};

/// On a policy: the id of the job that suspended it again after its commit.
const DISARMED_BY_JOB: &str = "gateway.karmada.io/disarmed";
const HELD_CLUSTERS: &str = "/spec/suspension/dispatchingOnClusters/clusterNames";

impl MigrationRun<'_> {
    /// Suspends each policy in the clusters that reject one of its objects.
    pub async fn disarm(&self, rejections: &[Finding]) -> Result<()> {
        let groups = self.outline.groups.iter();
        each_at_once(groups, |group| self.disarm_group(group, rejections)).await
    }

    async fn disarm_group(&self, group: &Group, rejections: &[Finding]) -> Result<()> {
        let rejected: Vec<_> = group
            .instances()
            .into_iter()
            .filter_map(|(key, instance)| {
                let is_about_it = |rejection: &&Finding| {
                    rejection.cluster == instance.cluster
                        && rejection.object == Some(key.reference())
                };
                Some((key, instance, rejections.iter().find(is_about_it)?))
            })
            .collect();
        if rejected.is_empty() {
            return Ok(());
        }
        let key = &group.policy;
        let policy = self.worker.plane.read(key).await?;
        if !policy.flag("/spec/suspension/dispatching") {
            let mut clusters: BTreeSet<_> = policy
                .items(HELD_CLUSTERS)
                .iter()
                .map(|name| name.text(""))
                .collect();
            clusters.extend(
                rejected
                    .iter()
                    .map(|(_, instance, _)| instance.cluster.as_str()),
            );
            let patch = json!({
                "metadata": {"annotations": {DISARMED_BY_JOB: self.worker.context.job_id()}},
                "spec": {"suspension": {"dispatchingOnClusters": {"clusterNames": clusters}}},
            });
            self.worker
                .patch(
                    key,
                    &policy,
                    &patch,
                    format!("suspending {key} where it is rejected"),
                )
                .await?;
        }
        let mut reports = Vec::new();
        for (key, instance, rejection) in rejected {
            let place = (key, instance.cluster.as_str());
            self.worker
                .wait_for_work(place, "to be suspended", Work::is_suspended)
                .await?;
            reports.push(instance.report(key, ObjectState::Committed, &rejection.message));
        }
        self.worker.context.report(reports, Vec::new()).await
    }

    /// Lets a retry try again, provided that the Works still equal the members' objects.
    pub async fn rearm(&self, group: &Group, policy: &Value) -> Result<()> {
        if policy.annotation(DISARMED_BY_JOB) != self.worker.context.job_id() {
            return Ok(());
        }
        if has_pause(policy) {
            return Err(Reason::Refused.because(format!(
                "{} has been paused since; resume it, then retry",
                group.policy
            )));
        }
        let instances = group.instances();
        let works = self.worker.works(&instances).await?;
        let live = self.worker.live(&instances).await?;
        let mut changes = Vec::new();
        for ((key, instance), held) in instances.iter().zip(&works) {
            let Some(held) = held.as_ref().filter(|work| work.is_suspended()) else {
                continue;
            };
            match live
                .get(key, &instance.cluster)
                .filter(|live| live.uid() == instance.uid)
            {
                Some(live) => {
                    changes.extend(would_change(key, &instance.cluster, live, held.manifest()))
                }
                None => {
                    let message = format!(
                        "{key} was deleted or replaced in {}; create it there again if it is gone, and roll the job back",
                        instance.cluster
                    );
                    changes.push(Code::ObjectChanged.about(key, &instance.cluster, message));
                }
            }
        }
        self.refuse_unexpected(&changes)?;
        let patch = json!({
            "metadata": {"annotations": {DISARMED_BY_JOB: null}},
            "spec": {"suspension": {"dispatchingOnClusters": null}},
        });
        let key = &group.policy;
        let doing = format!("lifting the suspension of {key} again");
        self.worker.patch(key, policy, &patch, doing).await
    }
}
