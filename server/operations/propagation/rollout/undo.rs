//! The way back from a rollout: its templates and overrides return to the version that was paused.
//!
//! The released clusters follow at once, and the later waves are left with nothing pending. Once the members show it,
//! the released clusters are paused again, so that a corrected template goes out in waves too.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use karmada_gateway_proto::v1::{Finding, SkippedObject};
use model::binding::Binding;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::health::checks::Checks;
use model::key::{Instance, Key};
use model::object::Object;
use model::pause::restoration::{self, How, Restoration, Restore};
use model::pause::version::{self, Version};
use model::predict::Change as Write;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::{CONTROL_PLANE, dependencies, workload};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::release::Release;
use super::revisions::Change;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::base::refusal::{failure, refusal};
use crate::base::wait::wait;
use crate::engine::pauses::PauseRecord;
use crate::engine::{Backend, Plan, Reader, Worker};
use crate::fleet::{self, Right, Writer};
use crate::operations::propagation::delivery::{self, Observation, Observations, Observer};
use crate::operations::propagation::suspender::TURN;
use crate::operations::propagation::{lifting, pause, scope, versions};

/// Karmada gives no sign of having seen a new override policy.
const NOTICE_TIME: Duration = Duration::from_secs(1);
/// By then Karmada's caches have the templates, or it is down and will read them afresh.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    /// Its revisions are those that may be overwritten.
    pub release: Release,
    /// The clusters of the rollout's waves.
    pub clusters: ClusterSet,
    pub pauses_again: bool,
    /// It takes back only some of the rollout's objects.
    pub is_partial: bool,
    pub timeout: Duration,
}

/// What there is to go back to, and what that takes now.
pub struct Survey {
    pub versions: Vec<Version>,
    pub restoration: Restoration,
    /// The objects of the release that stay as they are, each with whether that is a risk, and why.
    left: BTreeMap<Key, (bool, &'static str)>,
}

impl Survey {
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let risks = self.left.iter().filter(|(_, (is_risk, _))| *is_risk);
        let risks = risks.map(|(key, (_, why))| {
            Code::NotRestored.about(
                key,
                CONTROL_PLANE,
                format!("a rollback leaves {key} as it is, because {why}"),
            )
        });
        risks.chain(self.restoration.findings.iter().cloned())
    }

    pub fn skipped(&self) -> Vec<SkippedObject> {
        let skipped = |(key, (_, why)): (&Key, &(bool, &str))| {
            key.skipped(CONTROL_PLANE, "NOT_KEPT", (*why).to_owned())
        };
        self.left.iter().map(skipped).collect()
    }

    fn keys(&self) -> BTreeSet<Key> {
        self.versions
            .iter()
            .map(|version| version.key.clone())
            .collect()
    }
}

impl Undo {
    pub async fn survey(&self, reader: &mut Reader, records: &[PauseRecord]) -> Result<Survey> {
        let keys = self.release.keys();
        let mut kept = versions::load(&reader.plane, records, &keys).await?;
        if keys.iter().all(|key| !kept.contains_key(key)) {
            let message = format!(
                "{} has no version of these objects: it could not keep one, or that has been \
                 cleared away; apply the earlier manifests yourself",
                some_of(records)
            );
            return Err(refusal(Code::NoKeptVersion.finding(
                CONTROL_PLANE,
                None,
                message,
            )));
        }
        let needs = |key: &Key| {
            kept.get(key)
                .map(|version| dependencies::of(&version.template))
                .unwrap_or_default()
                .into_keys()
        };
        let needed: BTreeSet<_> = keys
            .iter()
            .flat_map(needs)
            .filter(|key| kept.contains_key(key))
            .collect();
        let all = &keys | &needed;
        reader.require_templates(all.clone()).await?;
        reader.read_whole(all.clone()).await?;

        let (mut versions, mut left) = (Vec::new(), BTreeMap::new());
        for key in all {
            let was_missed = records.iter().any(|record| {
                record
                    .terms
                    .kept
                    .as_ref()
                    .is_none_or(|kept| kept.missed.contains(&key))
            });
            let (is_risk, why) = match (kept.remove(&key), reader.snapshot.template(&key)) {
                (Some(_), None) if !needed.contains(&key) => (true, "it has been deleted since"),
                (Some(version), _) => {
                    versions.push(version);
                    continue;
                }
                (None, None) => continue,
                (None, Some(_)) if was_missed => (true, "the pause could not keep its version"),
                // A ConfigMap that only the new version refers to does no harm.
                (None, Some(_)) => (
                    !dependencies::CARRIED_TYPES.iter().any(|kind| key.is(kind)),
                    "it is newer than the pause",
                ),
            };
            left.insert(key, (is_risk, why));
        }
        let rescaled = self.release.revisions.rescaled(&reader.snapshot);
        let mut restoration = Restoration::of(&reader.snapshot, &versions, &rescaled);
        // Only the whole namespace tells whether an override serves something else too.
        let overrides = restoration
            .writes
            .iter()
            .filter(|write| !write.is_of_template());
        let namespaces: BTreeSet<_> = overrides.map(|write| write.key.namespace.clone()).collect();
        for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
            scope::read_namespace(reader, namespace).await?;
            restoration = Restoration::of(&reader.snapshot, &versions, &rescaled);
        }
        Ok(Survey {
            versions,
            restoration,
            left,
        })
    }

    /// Makes sure, before a rollout starts, that its caller could take it back. None of it is part of the plan's changes.
    pub async fn rehearse(
        &self,
        plan: &mut Plan,
        backend: &Backend,
        records: &[PauseRecord],
    ) -> Result<()> {
        let survey = self.survey(&mut plan.reader, records).await?;
        self.try_writes(&plan.writer.dry_run(), backend, &survey)
            .await?;
        plan.findings.extend(survey.findings());
        plan.findings
            .extend(self.outsiders(&plan.reader.snapshot, &survey));
        Ok(())
    }

    /// Tries every write, and records on `plane` those that the members are to feel.
    pub async fn try_writes(
        &self,
        plane: &Writer,
        backend: &Backend,
        survey: &Survey,
    ) -> Result<()> {
        let unrecorded = plane.dry_run();
        for (key, fence) in survey.restoration.fences(self.fence_id()) {
            unrecorded
                .create(&key.kind, &fence)
                .await
                .none_if(Reason::AlreadyExists)?;
            plane
                .require(&[Right::new("delete", &key.kind, &key.namespace)])
                .await?;
        }
        for restore in &survey.restoration.writes {
            match &restore.how {
                // It counts as a policy with no rules, since its going is what was asked for.
                How::Delete { seen } => {
                    write(&unrecorded, restore).await?;
                    let mut emptied = seen.clone();
                    emptied["spec"] =
                        json!({"resourceSelectors": seen["spec"]["resourceSelectors"]});
                    plane.record(Write::write(restore.key.clone(), emptied));
                }
                _ => drop(write(plane, restore).await?),
            }
        }
        for id in self.release.pause_ids.iter().filter(|_| self.pauses_again) {
            let reader = Reader::open(&backend.fleet, plane.caller()).await?;
            pause::hold_again(backend, (&unrecorded, None), reader, id, &self.clusters).await?;
        }
        Ok(())
    }

    /// The clusters that are not paused, and that a template takes back along with the waves.
    pub fn outsiders(&self, snapshot: &Snapshot, survey: &Survey) -> Vec<Finding> {
        let affected = survey.restoration.affected();
        let mut findings = Vec::new();
        for Version { key, .. } in survey
            .versions
            .iter()
            .filter(|version| affected.contains(&version.key))
        {
            let Some(chain) = snapshot.chains.get(key) else {
                continue;
            };
            let is_outside = |cluster: &&String| {
                !self.clusters.contains(cluster) && !chain.suspended().contains(cluster)
            };
            findings.extend(chain.clusters().iter().filter(is_outside).map(|cluster| {
                let message = format!(
                    "{key} is neither paused in {cluster} nor part of a wave there, and a rollback takes it back there too"
                );
                Code::OutsideRollout.about(key, cluster, message)
            }));
        }
        findings
    }

    /// The edits that restoring would overwrite, and that this undo was not planned for.
    pub fn later_edits(
        &self,
        snapshot: &Snapshot,
        survey: &Survey,
        sequel: &str,
    ) -> Result<Vec<Finding>> {
        let Restoration { writes, .. } = &survey.restoration;
        let affected = survey.restoration.affected();
        let mut changes = self.release.revisions.changes(snapshot)?;
        changes.retain(|(key, change)| match change {
            _ if !snapshot
                .overrides
                .contains_key(&restoration::fence(&key.namespace, self.fence_id())) =>
            {
                affected.contains(key)
            }
            // Behind a fence, an earlier attempt has made some of the writes.
            Change::Edited | Change::Deleted => writes.iter().any(|write| write.key == *key),
            Change::Overridden => false,
        });
        Ok(changes
            .into_iter()
            .map(|(key, change)| change.finding(snapshot, &key, CONTROL_PLANE, sequel))
            .collect())
    }

    /// The copies that must show the old version: all but those that stay paused.
    pub fn copies(
        &self,
        snapshot: &Snapshot,
        records: &[PauseRecord],
        versions: &[Version],
    ) -> Vec<Instance> {
        let held = lifting::held_clusters(records);
        let was_in = |key: &Key, cluster: &String| {
            let place = versions.binary_search_by(|version| version.key.cmp(key));
            place.is_ok_and(|place| versions[place].clusters.contains(cluster))
        };
        let mut copies = BTreeSet::new();
        for Version { key, template, .. } in versions {
            let Some(chain) = snapshot.chains.get(key) else {
                continue;
            };
            let is_due = |cluster: &String| {
                !held.contains(cluster)
                    && (self.clusters.contains(cluster) || !chain.suspended().contains(cluster))
            };
            for cluster in chain.clusters().into_iter().filter(is_due) {
                // A dependency that the new version had dropped is not placed yet.
                let needed = dependencies::of(template)
                    .into_keys()
                    .filter(|needed| was_in(needed, &cluster));
                copies.extend(
                    needed
                        .chain([key.clone()])
                        .map(|key| (key, cluster.clone())),
                );
            }
        }
        copies.into_iter().collect()
    }

    fn fence_id(&self) -> &str {
        self.release.pause_ids.first().map_or("", String::as_str)
    }

    async fn look(&self, worker: &Worker<'_>) -> Result<(Reader, Survey)> {
        let records = worker.backend.pauses(&self.release.pause_ids).await?;
        let mut reader = worker.reader().await?;
        let survey = self.survey(&mut reader, &records).await?;
        Ok((reader, survey))
    }

    pub async fn restore(&self, worker: &Worker<'_>) -> Result<()> {
        let (Reader { snapshot, .. }, survey) = self.look(worker).await?;
        let edits = self.later_edits(
            &snapshot,
            &survey,
            "since the rollback was planned, and is left as it is",
        )?;
        if !edits.is_empty() {
            return Err(failure(Reason::Refused, edits));
        }
        let (plane, writes) = (&worker.plane, &survey.restoration.writes);
        let fences = survey.restoration.fences(self.fence_id());
        let mut events: Vec<_> = fences
            .keys()
            .map(|key| format!("holding edits back with {key} meanwhile"))
            .collect();
        events.extend(
            writes
                .iter()
                .map(|write| format!("putting {} back as it was paused", write.key)),
        );
        // All is logged first, so that no cancellation is heard between the writes.
        worker.context.report(Vec::new(), events).await?;
        for (key, fence) in &fences {
            plane
                .create(&key.kind, fence)
                .await
                .none_if(Reason::AlreadyExists)?;
        }
        let namespaces: BTreeSet<_> = survey
            .versions
            .iter()
            .map(|version| &version.key.namespace)
            .collect();
        let mut standing: Vec<_> = namespaces
            .into_iter()
            .map(|namespace| restoration::fence(namespace, self.fence_id()))
            .collect();
        standing.retain(|key| fences.contains_key(key) || snapshot.overrides.contains_key(key));
        if !standing.is_empty() {
            tokio::time::sleep(NOTICE_TIME).await;
        }
        let unfinished = |mut error: Error| {
            if !standing.is_empty() {
                error.detail += &format!(
                    "; {} holds edits back from the members until the rollback is repeated",
                    some_of(&standing)
                );
            }
            error
        };
        for restore in writes {
            let stored = write(plane, restore).await.map_err(unfinished)?;
            if let Some(version) = survey
                .versions
                .iter()
                .find(|version| version.key == restore.key)
                && let Some(patch) = version.ownership(&stored)
            {
                plane
                    .merge(&restore.key, &patch)
                    .await
                    .map_err(unfinished)?;
            }
        }
        let is_noticed = async |restore: &Restore| {
            let version = |binding: Option<&Binding>| {
                binding.map(|binding| binding.spec.resource.resource_version.clone())
            };
            let before = version(snapshot.binding(&restore.key));
            let now = || async {
                Ok(version(
                    worker.karmada.binding(&restore.key).await?.as_ref(),
                ))
            };
            wait(PATIENCE, now, |now| before.is_none() || *now != before).await
        };
        let templates = writes
            .iter()
            .filter(|write| write.is_of_template() && !standing.is_empty());
        each_at_once(Vec::from_iter(templates), &is_noticed)
            .await
            .map_err(unfinished)?;
        for key in &standing {
            plane
                .delete_same(&key.kind, &key.stub())
                .await
                .map_err(unfinished)?;
        }
        Ok(())
    }

    /// Waits until the members have the old version and are healthy with it, and returns what it last saw.
    pub async fn verify(&self, worker: &Worker<'_>) -> Result<Observations> {
        let (_, survey) = self.look(worker).await?;
        let observer = Observer::new(worker);
        let checks = Some(&self.release.checks);
        let look = || self.observe(worker, &observer, &survey, checks);
        observer.settle(self.timeout, look).await
    }

    /// The copies that go back, without those that the rollback leaves as they are.
    pub async fn returning(&self, worker: &Worker<'_>) -> Result<Vec<Instance>> {
        let (reader, survey) = self.look(worker).await?;
        let records = worker.backend.pauses(&self.release.pause_ids).await?;
        Ok(self.copies(&reader.snapshot, &records, &survey.versions))
    }

    /// The copies whose template is back, and that do not show that version yet.
    pub async fn undelivered(&self, worker: &Worker<'_>) -> Result<Vec<Instance>> {
        let (_, survey) = self.look(worker).await?;
        let mut observations = self
            .observe(worker, &Observer::new(worker), &survey, None)
            .await?;
        observations.retain(|(_, seen)| matches!(seen, Observation::Lagging(_)));
        Ok(observations.into_iter().map(|(copy, _)| copy).collect())
    }

    async fn observe(
        &self,
        worker: &Worker<'_>,
        observer: &Observer<'_>,
        survey: &Survey,
        checks: Option<&Checks>,
    ) -> Result<Observations> {
        let keys = survey.keys();
        let records = worker.backend.pauses(&self.release.pause_ids).await?;
        let mut reader = worker.reader().await?;
        reader.read_whole(keys.clone()).await?;
        let snapshot = &reader.snapshot;
        let copies = self.copies(snapshot, &records, &survey.versions);
        let mut observations = observer.deliveries(snapshot, copies, checks).await;
        delivery::mind_stale_works(snapshot, &mut observations);
        let due = Restoration::of(snapshot, &survey.versions, &keys).writes;
        for ((key, cluster), seen) in &mut observations {
            *seen = match seen.clone() {
                _ if due.iter().any(|write| write.key == *key) => {
                    Observation::Stuck("its template has been edited again".to_owned())
                }
                _ if !is_scheduled(snapshot, key, cluster) => {
                    Observation::Lagging("it does not have its replicas yet".to_owned())
                }
                // A controller goes on saying that it has given up until the old pods are back.
                Observation::Stuck(why) => Observation::Lagging(why),
                seen => seen,
            };
        }
        Ok(observations)
    }

    pub fn require_confirmed(observations: &Observations) -> Result<()> {
        delivery::shortfall(observations).map_or(Ok(()), |shortfall| {
            Err(Reason::Unverified.because(format!(
                "the templates are as they were paused, but {shortfall}"
            )))
        })
    }

    pub async fn pause_again(&self, worker: &Worker<'_>) -> Result<()> {
        let Worker {
            backend,
            context,
            plane,
            ..
        } = worker;
        let ids = &self.release.pause_ids;
        worker
            .log(format!("pausing {} again", self.clusters))
            .await?;
        for id in ids {
            let hold = async {
                pause::hold_again(
                    backend,
                    (plane, Some(context)),
                    worker.reader().await?,
                    id,
                    &self.clusters,
                )
                .await
            };
            context.exclusively(TURN, hold).await?;
        }
        let observations =
            pause::until_held(&Observer::new(worker), ids, fleet::wait_timeout(None)?).await?;
        delivery::shortfall(&observations).map_or(Ok(()), |shortfall| {
            Err(Reason::Unverified.because(format!(
                "the old version is back, but of the new suspensions {shortfall}"
            )))
        })
    }

    /// What it has come to, once it is verified.
    pub async fn summary(&self, worker: &Worker<'_>) -> Result<String> {
        let (_, survey) = self.look(worker).await?;
        let left = survey
            .findings()
            .filter_map(|found| found.object)
            .collect::<Vec<_>>();
        let mut summary =
            "the released clusters are back at the version that was paused".to_owned();
        if self.is_partial {
            summary += &format!(" in {} alone", some_of(survey.keys()));
        }
        if !left.is_empty() {
            summary += &format!(", but for {}", some_of(left));
        }
        if self.pauses_again {
            summary += ", and are paused again";
        }
        Ok(summary)
    }
}

/// Returns the object as it is stored.
async fn write(
    plane: &Writer,
    Restore {
        key,
        how,
        templates,
    }: &Restore,
) -> Result<Value> {
    let written = match how {
        How::Create(object) => plane.create(&key.kind, object).await,
        // Karmada rewrites a template's status all through a release, and that is no conflict.
        How::Patch { seen, patch } => {
            let overtaken =
                || Reason::Conflict.because("something else has changed it meanwhile; try again");
            let unless_edited = |now: &Value| {
                version::is_same(seen, now)
                    .then(|| Some(patch.clone()))
                    .ok_or_else(overtaken)
            };
            plane
                .amend(key, unless_edited)
                .await
                .and_then(|stored| stored.ok_or_else(overtaken))
        }
        How::Delete { seen } => plane
            .delete_unchanged(&key.kind, seen)
            .await
            .map(|()| Value::Null),
    };
    written.map_err(|mut error| {
        // A refusal of a Secret's override may quote its values.
        let may_quote = !templates.contains(key)
            && templates.iter().any(|template| template.stub().is_secret());
        let why = if may_quote && error.reason != Reason::Forbidden {
            error.reason.name()
        } else {
            &error.detail
        };
        error.detail = format!("{key} cannot be put back: {why}");
        error
    })
}

/// Whether the scheduler has given out the template's replicas, and the Work has this cluster's share.
fn is_scheduled(snapshot: &Snapshot, key: &Key, cluster: &str) -> bool {
    let (Some(binding), Some(wanted)) = (
        snapshot.binding(key),
        snapshot.template(key).and_then(workload::replicas),
    ) else {
        return true;
    };
    let spec = &binding.spec;
    let Some(share) = spec
        .scheduled_in(cluster)
        .filter(|_| spec.is_workload() && !spec.is_scheduling_suspended())
    else {
        return true;
    };
    let sum = spec
        .clusters
        .iter()
        .map(|target| target.replicas)
        .fold(0, i32::saturating_add);
    let is_in_work = snapshot.work(key, cluster).is_none_or(|work| {
        workload::replicas(work.manifest()) == Some(share.replicas)
            || !snapshot.overrides_of(work.manifest()).is_empty()
    });
    wanted
        == if spec.is_divided() {
            sum
        } else {
            share.replicas
        }
        && is_in_work
}
