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

fn held_clusters(policy: &Value) -> Vec<&str> {
    let names = policy.items("/spec/suspension/dispatchingOnClusters/clusterNames");
    names.iter().map(|name| name.text("")).collect()
}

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
        let mut armed = self.lift_where_taken(group, &clusters).await?;
        if clusters.is_empty() {
            return Ok(armed);
        }
        let refusal = self.suspend(policy, clusters).await.err();

        let mut reports = Vec::new();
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
        let held = BTreeSet::from_iter(held_clusters(&policy));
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

    /// Karmada may have been quicker than the suspension, which would then hold back every edit of objects that it manages.
    /// Returns what the lifting waits for.
    async fn lift_where_taken(
        &self,
        group: &Group,
        untaken: &BTreeSet<&str>,
    ) -> Result<Vec<Finding>> {
        let key = &group.policy;
        let policy = self.worker.plane.lookup(key).await?.unwrap_or_default();
        let held = held_clusters(&policy).into_iter();
        let (left, taken): (Vec<_>, Vec<_>) = held.partition(|name| {
            untaken.contains(name) || group.clusters.iter().all(|own| own != name)
        });
        if taken.is_empty()
            || !is_disarmed(&policy, self.worker.context.job_id())
            || has_pause(&policy)
        {
            return Ok(Vec::new());
        }
        let unheard = self.not_yet_suspended(group, &taken).await?;
        if !unheard.is_empty() {
            let finding = |(object, cluster): (&Key, &str)| {
                let message = format!(
                    "Karmada has taken {object} over in {cluster}, and has not yet seen that {key} is suspended there; that is lifted once it has"
                );
                Code::StillArmed.about(object, cluster, message)
            };
            return Ok(unheard.into_iter().map(finding).collect());
        }
        let patch = match left.is_empty() {
            true => rearming_patch(),
            false => {
                json!({"spec": {"suspension": {"dispatchingOnClusters": {"clusterNames": left}}}})
            }
        };
        let doing = format!(
            "lifting the suspension of {key} where Karmada has taken its objects over after all"
        );
        self.worker.patch(key, &policy, &patch, doing).await?;
        Ok(Vec::new())
    }

    /// The objects in `clusters` whose Works lack the policy's suspension. It must not be lifted before they have it:
    /// Karmada compares a policy with a cached binding, so after a quick change and back it may keep the binding suspended for good.
    async fn not_yet_suspended<'g>(
        &self,
        group: &'g Group,
        clusters: &[&str],
    ) -> Result<Vec<(&'g Key, &'g str)>> {
        let mut instances = group.instances();
        instances.retain(|(_, instance)| clusters.contains(&instance.cluster.as_str()));
        let works = self.worker.works(&instances).await?;
        let each = instances.into_iter().zip(works);
        Ok(each
            .filter(|(_, work)| work.as_ref().is_some_and(|work| !work.is_suspended()))
            .map(|((key, instance), _)| (key, instance.cluster.as_str()))
            .collect())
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
        let held = held_clusters(policy);
        let is_heard = || async { Ok(self.not_yet_suspended(group, &held).await?.is_empty()) };
        worker
            .wait_for(
                format!("Karmada to see that {} is suspended", group.policy),
                is_heard,
            )
            .await?;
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
