//! Holds back each takeover that a failed job has committed and Karmada has not made. On the day that Karmada got
//! through, it would overwrite whatever had been edited in the member meanwhile.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, ObjectState};
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Key;

use model::object::Object;
use model::pause::ledger::has_pause;
use model::work::Work;
use serde_json::{Value, json};

use super::baseline::{Baseline, Pods};
use super::job::{MigrationRun, Phase};
use super::outline::{self, Group, Instance};
use super::prove::would_change;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Reason, Result};
use crate::engine::read_members;
use crate::jobs::JobUpdate;

/// On a policy: the id of the job that suspended it again after its commit.
const DISARMED_BY_JOB: &str = "gateway.karmada.io/disarmed";
const HELD_CLUSTERS: &str = "/spec/suspension/dispatchingOnClusters/clusterNames";

pub fn is_disarmed(policy: &Value, job: &str) -> bool {
    policy.annotation(DISARMED_BY_JOB) == job
}

pub fn rearming_patch() -> Value {
    json!({
        "metadata": {"annotations": {DISARMED_BY_JOB: null}},
        "spec": {"suspension": {"dispatchingOnClusters": null}},
    })
}

impl MigrationRun<'_> {
    /// Suspends each committed policy in the clusters where Karmada has not taken all its objects over.
    pub async fn disarm(&self) -> Result<()> {
        let is_committed = async |group: &Group| {
            Ok(matches!(self.phase(group).await?, Phase::Released(_))
                && self.baselines(group).await?.is_some())
        };
        let groups = &self.outline.groups;
        let verdicts = map_at_once(groups, &is_committed).await?;
        let committed: Vec<_> = groups
            .iter()
            .zip(verdicts)
            .filter_map(|(group, is)| is.then_some(group))
            .collect();
        let look = || async {
            let armed = map_at_once(&committed, |group| self.disarm_group(group)).await?;
            Ok(armed.concat())
        };
        let outcome = self.worker.until_disarmed(look).await;

        // Karmada may have been quicker than the suspension.
        let instances = outline::instances(committed.iter().copied());
        let wanted = instances
            .iter()
            .map(|(key, instance)| (*key, instance.cluster.as_str()));
        let (live, _) = read_members(|cluster| self.worker.member(cluster), wanted.collect()).await;
        let live = &live;
        let tell_lost_edits = async |group: &Group| {
            let baselines = self.look_back(group, live).await?;
            let each = group.instances().into_iter().zip(&baselines);
            let lost = each.filter_map(|((key, instance), baseline)| {
                baseline.lost_edit(key, &instance.cluster)
            });
            self.worker.context.add_findings(lost.collect());
            Ok(())
        };
        outcome.and(each_at_once(committed.iter().copied(), &tell_lost_edits).await)
    }

    /// Returns what may still be written.
    async fn disarm_group(&self, group: &Group) -> Result<Vec<Finding>> {
        let (policy, instances) = (&group.policy, group.instances());
        let works = self.worker.works(&instances).await?;
        // The Work tells, because the job may have failed for a member that does not answer.
        let is_untaken = |work: &Option<Work>| {
            work.as_ref()
                .is_none_or(|work| !work.has_condition("Applied", "True"))
        };
        let untaken: Vec<_> = instances
            .into_iter()
            .zip(works)
            .filter(|(_, work)| is_untaken(work))
            .collect();
        let clusters: BTreeSet<_> = untaken
            .iter()
            .map(|((_, instance), _)| instance.cluster.as_str())
            .collect();
        if clusters.is_empty() {
            return Ok(Vec::new());
        }
        let refusal = self.suspend(policy, clusters).await.err();

        let (mut armed, mut reports) = (Vec::new(), Vec::new());
        for ((key, instance), work) in untaken {
            let cluster = &instance.cluster;
            // A Work that is still suspended from staging may yet be released, until its binding has the commit and this too.
            let is_heard = |binding: &Value| {
                binding.flag("/spec/preserveResourcesOnDeletion")
                    && binding["spec"]["conflictResolution"] == "Overwrite"
                    && ClusterSet::suspended_by(binding).contains(cluster)
            };
            let binding = self.worker.karmada.binding(key).await?;
            let is_held = binding.is_none_or(|binding| is_heard(&binding))
                && work.as_ref().is_none_or(Work::is_held);
            if is_held {
                let why = work
                    .as_ref()
                    .and_then(Work::failure)
                    .unwrap_or("it had not got to it");
                let message = format!(
                    "Karmada has not taken it over ({why}), and {policy} is suspended in {cluster}; retry the job, or roll it back"
                );
                reports.push(instance.report(key, ObjectState::Committed, &message));
                continue;
            }
            let why = match &refusal {
                Some(error) => format!("{policy} cannot be suspended: {error}"),
                None => format!("it has not yet seen that {policy} is suspended there"),
            };
            let message = format!(
                "Karmada may still take {key} over in {cluster}, and overwrite any edit made there, because {why}"
            );
            armed.push(Code::StillArmed.about(key, cluster, message));
        }
        self.worker.context.report(reports, Vec::new()).await?;
        Ok(armed)
    }

    async fn suspend(&self, key: &Key, clusters: BTreeSet<&str>) -> Result<()> {
        let policy = self.worker.plane.read(key).await?;
        let held: BTreeSet<_> = policy
            .items(HELD_CLUSTERS)
            .iter()
            .map(|name| name.text(""))
            .collect();
        if ClusterSet::suspended_by(&policy) == ClusterSet::ALL || clusters.is_subset(&held) {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"annotations": {DISARMED_BY_JOB: self.worker.context.job_id()}},
            "spec": {"suspension": {"dispatchingOnClusters": {"clusterNames": &held | &clusters}}},
        });
        let doing = format!("suspending {key} where Karmada has not taken its objects over");
        self.worker.patch(key, &policy, &patch, doing).await
    }

    /// Whether a retry has a takeover to let through again.
    pub async fn has_disarmed(&self) -> Result<bool> {
        let policies = map_at_once(&self.outline.groups, |group| {
            self.worker.plane.lookup(&group.policy)
        })
        .await?;
        Ok(policies
            .iter()
            .flatten()
            .any(|policy| is_disarmed(policy, self.worker.context.job_id())))
    }

    /// Lets a retry try again, provided that the Works still equal the members' objects.
    pub async fn rearm(&self, group: &Group, policy: &Value) -> Result<()> {
        let worker = self.worker;
        if !is_disarmed(policy, worker.context.job_id()) {
            return Ok(());
        }
        if has_pause(policy) {
            return Err(Reason::Refused.because(format!(
                "{} has been paused since; resume it, then retry",
                group.policy
            )));
        }
        let instances = group.instances();
        let works = worker.works(&instances).await?;
        let live = worker.live(&instances).await?;
        let mut changes = Vec::new();
        for ((key, Instance { cluster, uid, .. }), held) in instances.iter().zip(&works) {
            let Some(held) = held.as_ref().filter(|work| work.is_suspended()) else {
                continue;
            };
            match live.get(key, cluster).filter(|live| live.uid() == uid) {
                Some(live) => changes.extend(would_change(key, cluster, live, held.manifest())),
                None => {
                    let message = format!(
                        "{key} was deleted or replaced in {cluster}; create it there again if it is gone, and roll the job back"
                    );
                    changes.push(Code::ObjectChanged.about(key, cluster, message));
                }
            }
        }
        self.refuse_unexpected(&changes)?;

        // What has happened to an object since the first commit is none of the takeover's doing.
        let pods = Pods::of(|cluster| worker.member(cluster), &live).await?;
        let mut baselines = self.look_back(group, &live).await?;
        for ((key, Instance { cluster, .. }), baseline) in instances.iter().zip(&mut baselines) {
            if let Some(live) = live
                .get(key, cluster)
                .filter(|_| baseline.lost_edit(key, cluster).is_none())
            {
                *baseline = Baseline::take(live, cluster, &pods, &changes)?;
            }
        }
        let key = &group.policy;
        let note = Some((key.lock(), json!(baselines)));
        worker
            .context
            .record(JobUpdate {
                note,
                ..JobUpdate::default()
            })
            .await?;
        let doing = format!("lifting the suspension of {key} again");
        worker.patch(key, policy, &rearming_patch(), doing).await
    }
}
