//! A rollback's plan, which is also what its job stores.

use std::collections::BTreeSet;

use futures::TryFutureExt;
use karmada_gateway_proto::v1::{
    Finding, Job, ObjectState, PolicyChange, ReleasedObject, RollbackPlan, SkippedObject,
};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::kinds::CLUSTER_OVERRIDE_POLICIES;
use model::lost_edits;
use model::object::Object;
use model::own_values::rules::is_gateways;
use model::policy::without_clusters;
use model::snapshot::{Chain, Live, Snapshot};
use model::tidy::{self, Departure, Tidying};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::hazards;
use super::needs::{ReleaseRequest, Released, Selection};
use super::rejected::{self, Hold};
use crate::base::concurrent::each_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::{refusal, refuse_unaccepted};
use crate::engine::{Engine, Plan, Proposal, Reader, Review, read_live};
use crate::fleet::Api;
use crate::operations::migration::baseline::Pods;
use crate::operations::migration::checks;
use crate::operations::migration::outline::{self, Instance};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub items: Vec<Released>,
    /// The policies that place the objects, and must preserve them meanwhile.
    pub policies: BTreeSet<Key>,
    /// The policies that lose clusters, and those clusters.
    pub narrowed: Vec<(Key, Vec<String>)>,
    /// The policies to delete or trim at the end.
    pub tidied: Vec<Key>,
    /// The policies of the objects that a member rejects.
    pub holds: Vec<Hold>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub deleted: Vec<Key>,
}

impl Release {
    pub async fn propose(
        engine: &Engine,
        mut plan: Plan,
        asked: ReleaseRequest,
    ) -> Result<Proposal<Self, RollbackPlan>> {
        read(&mut plan.reader, &asked).await?;
        let plane = &plan.reader.plane;
        let snapshot = &plan.reader.snapshot;
        let in_use =
            definitions_in_use(plane, &Selection::asked_for(&asked, snapshot), snapshot).await?;
        let Selection { released, skipped } = Selection::make(&asked, snapshot, &in_use);
        let clusters: BTreeSet<_> = released.values().flatten().cloned().collect();
        let members = clusters
            .iter()
            .filter_map(|name| snapshot.clusters.get(name));
        refuse_unaccepted(
            &members.filter_map(checks::of_cluster).collect::<Vec<_>>(),
            &[],
        )?;

        let member = |cluster: &str| engine.backend.fleet.member(plane.caller(), cluster);
        let placed = released
            .iter()
            .flat_map(|(key, clusters)| clusters.iter().map(move |cluster| (key, cluster.as_str())))
            .collect();
        let live = read_live(member, placed).await?;
        // The job will list pods; a caller who may not is told now.
        Pods::of(member, &live).await?;
        let mut release = Self::default();
        for (key, clusters) in &released {
            release.add(key, clusters, &snapshot.chains[key], &live);
        }
        release.check_policies(&released, snapshot);
        let departures = release.departures();
        let (mut deleted, mut tidied, mut left_alone) = (Vec::new(), Vec::new(), Vec::new());
        for (key, policy) in Vec::from_iter(snapshot.all_policies()) {
            let is_nearby = key.is(&CLUSTER_OVERRIDE_POLICIES)
                || release.policies.contains(key)
                || released
                    .keys()
                    .any(|object| object.namespace == key.namespace);
            // A migration's rollback leaves what people wrote; `release` is asked to clear that too.
            let may_go = asked.job.is_none() || is_gateways(policy);
            let tidying = tidy::of(policy, &departures).filter(|_| is_nearby && may_go);
            if tidying.is_some()
                && let Some(left) = plan.reader.policy_left(key).await?
            {
                left_alone.push(left);
                continue;
            }
            deleted.extend(matches!(tidying, Some(Tidying::Delete)).then(|| key.clone()));
            tidied.extend(tidying.map(|_| key.clone()));
        }
        (release.deleted, release.tidied) = (deleted, tidied);
        release.findings.extend(left_alone);
        release.plan_holds(snapshot);
        release.try_writes(&plan).await?;

        plan.findings.clone_from(&release.findings);
        let review = release.review(plan, live).await?;
        let instances = release.instances().into_iter();
        let pending =
            instances.map(|(key, instance)| instance.report(key, ObjectState::Pending, ""));
        Ok(Proposal {
            objects: outline::results(pending, &skipped),
            answer: release.show(&review, skipped),
            clusters: clusters.into_iter().collect(),
            operation: release,
            review,
        })
    }

    async fn review(&self, mut plan: Plan, live: Live) -> Result<Review> {
        plan.intent.removes = self.items.iter().map(|item| item.key.clone()).collect();
        plan.reader.snapshot.live = live;
        // The job deletes nothing until these Works preserve their objects.
        for key in &plan.intent.removes {
            let chain = plan.reader.snapshot.chains.get_mut(key);
            let works = chain.into_iter().flat_map(|chain| chain.works.values_mut());
            works.for_each(|work| work.spec.preserve_resources_on_deletion = true);
        }
        plan.review().await
    }

    /// For a job that has begun to release, and so must keep its objects.
    pub async fn review_rest(&self, job: &Job, engine: &Engine, mut plan: Plan) -> Result<Review> {
        let keys: BTreeSet<_> = self.items.iter().map(|item| item.key.clone()).collect();
        plan.reader
            .read_policies(keys.iter().map(|key| key.namespace.clone()).collect())
            .await?;
        plan.reader.read_whole(keys).await?;
        let instances = self.instances();
        let wanted = instances
            .iter()
            .map(|(key, instance)| (*key, instance.cluster.as_str()));
        let caller = plan.writer.caller();
        let live = read_live(
            |cluster| engine.backend.fleet.member(caller, cluster),
            wanted.collect(),
        )
        .await?;
        let snapshot = &plan.reader.snapshot;
        let rejected: BTreeSet<_> = self.rejected().collect();
        plan.findings = lost_edits::of_job(job);
        for (key, Instance { cluster, .. }) in instances {
            let work = snapshot
                .work(key, cluster)
                .filter(|work| !work.is_being_deleted());
            if work.is_some() && !rejected.contains(&(key, cluster.as_str())) {
                plan.findings.extend(hazards::of_release(
                    key,
                    cluster,
                    work,
                    live.get(key, cluster),
                ));
            }
        }
        self.try_writes(&plan).await?;
        self.review(plan, live).await
    }

    fn add(&mut self, key: &Key, clusters: &BTreeSet<String>, chain: &Chain, live: &Live) {
        let first = self
            .items
            .iter()
            .rev()
            .find_map(|item| item.instances.last())
            .map_or(0, |last| last.ordinal + 1);
        let mut rejected_in = Vec::new();
        let instances = clusters.iter().zip(first..).map(|(cluster, ordinal)| {
            let work = chain.works.get(cluster);
            let live = live.get(key, cluster);
            if rejected::is_rejected(work, live) {
                rejected_in.push(cluster.clone())
            } else {
                self.findings
                    .extend(hazards::of_release(key, cluster, work, live))
            }
            Instance {
                cluster: cluster.clone(),
                uid: live.map(|live| live.uid().to_owned()).unwrap_or_default(),
                ordinal,
                is_autoscaled: false,
            }
        });
        let instances = instances.collect();
        self.policies.extend(chain.policy());
        self.items.push(Released {
            key: key.clone(),
            template_uid: chain
                .binding
                .iter()
                .map(|binding| binding.spec.resource.uid.as_str())
                .collect(),
            instances,
            is_whole: *clusters == chain.clusters(),
            rejected_in,
        });
    }

    pub fn departures(&self) -> Vec<Departure<'_>> {
        let each = self.items.iter().map(|item| {
            let clusters = item
                .instances
                .iter()
                .map(|instance| instance.cluster.as_str());
            (&item.key, (!item.is_whole).then(|| clusters.collect()))
        });
        each.collect()
    }

    pub fn rejected(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.items.iter().flat_map(|item| {
            item.rejected_in
                .iter()
                .map(|cluster| (&item.key, cluster.as_str()))
        })
    }

    /// Tries each write in the job's order, so that a missing right or a protected object fails the plan.
    async fn try_writes(&self, plan: &Plan) -> Result<()> {
        let (plane, snapshot) = (&plan.writer, &plan.reader.snapshot);
        let preserve = json!({"spec": {"preserveResourcesOnDeletion": true}});
        let unpreserving = self.policies.iter().filter(|key| {
            snapshot
                .policies
                .get(key)
                .is_some_and(|policy| !policy.spec.preserve_resources_on_deletion)
        });
        each_at_once(unpreserving, |key| {
            plane
                .merge(key, &preserve)
                .map_err(|error| beyond_the_namespace(key, error))
        })
        .await?;
        for (key, clusters) in &self.narrowed {
            plane
                .amend(key, |policy| Ok(Some(without_clusters(policy, clusters))))
                .await?;
        }
        let templates: Vec<_> = self
            .items
            .iter()
            .filter(|item| {
                let stored = snapshot.template(&item.key);
                item.is_whole && stored.is_none_or(|template| template.uid() == item.template_uid)
            })
            .map(|item| item.key.clone())
            .collect();
        for doomed in [&templates, &self.deleted] {
            each_at_once(doomed.iter(), |key| async {
                plane.delete_same(&key.kind, &key.stub()).await
            })
            .await?;
        }
        // These change no member, so only the right to make them is tried.
        let rejecting: Vec<_> = self.rejected().map(|(_, cluster)| cluster).collect();
        plan.reader.karmada.require_freeing_works(rejecting).await?;
        let trimmed = self.tidied.iter().filter(|key| !self.deleted.contains(key));
        let patched = trimmed.chain(self.holds.iter().map(|hold| &hold.policy));
        let unrecorded = plane.dry_run();
        let nothing = json!({});
        each_at_once(patched, |key| unrecorded.merge(key, &nothing)).await
    }

    pub fn instances(&self) -> Vec<(&Key, &Instance)> {
        self.items.iter().flat_map(Released::instances).collect()
    }

    fn show(&self, review: &Review, skipped: Vec<SkippedObject>) -> RollbackPlan {
        let objects = self.items.iter().map(|item| ReleasedObject {
            object: Some(item.key.reference()),
            clusters: item
                .instances
                .iter()
                .map(|instance| instance.cluster.clone())
                .collect(),
            keeps_template: !item.is_whole,
        });
        RollbackPlan {
            objects: objects.collect(),
            skipped,
            deleted_policies: self.deleted.iter().map(Key::reference).collect(),
            narrowed_policies: self
                .narrowed
                .iter()
                .cloned()
                .map(|(policy, clusters)| PolicyChange {
                    policy: Some(policy.reference()),
                    clusters,
                })
                .collect(),
            ..review.answer()
        }
    }
}

/// Karmada would delete the copies, so there is no way round a cluster-wide policy that does not preserve them.
fn beyond_the_namespace(policy: &Key, error: Error) -> Error {
    if error.reason != Reason::Forbidden || policy.kind.namespaced {
        return error;
    }
    refusal(Code::CannotPreserve.about(
        policy,
        CONTROL_PLANE,
        format!(
            "{policy} places these objects and does not preserve them, and you may not patch it; \
         ask its owner to release them, or to set preserveResourcesOnDeletion"
        ),
    ))
}

/// Reads all that is bound in the namespace, because any of it may need what is released.
async fn read(reader: &mut Reader, asked: &ReleaseRequest) -> Result<()> {
    let migrated = asked
        .job
        .iter()
        .flat_map(|(_, outline)| outline.items())
        .map(|item| &item.key);
    let keys: BTreeSet<_> = asked.named.iter().chain(migrated).cloned().collect();
    if keys.iter().any(|key| key.kind.namespaced) {
        reader.require_sight_of(&asked.namespace).await?;
        reader.list_bindings(&asked.namespace, "").await?;
    }
    reader
        .read_policies(keys.iter().map(|key| key.namespace.clone()).collect())
        .await?;
    let bound = reader.snapshot.bound().map(|(key, ..)| key);
    reader
        .read_chains(bound.chain(&keys).cloned().collect())
        .await?;
    // Only the template tells whose an object is that Karmada places nowhere.
    let unplaced = reader
        .snapshot
        .bound()
        .filter(|(key, chain, _)| keys.contains(key) && chain.clusters().is_empty());
    reader
        .require_templates(unplaced.map(|(key, ..)| key.clone()).collect())
        .await
}

/// The definitions among the released whose type has templates that stay.
async fn definitions_in_use(
    plane: &Api,
    selection: &Selection,
    snapshot: &Snapshot,
) -> Result<BTreeSet<Key>> {
    let mut in_use = BTreeSet::new();
    for key in selection.released.keys().filter(|key| key.is_definition()) {
        let definition = plane.lookup(key).await?.unwrap_or_default();
        let is_released = |template: &Key| {
            selection.released.iter().any(|(other, clusters)| {
                let chain = snapshot.chains.get(other);
                other.names(&template.reference())
                    && chain.is_some_and(|chain| chain.clusters() == *clusters)
            })
        };
        if !plane.defined_by(&definition).await?.keys().all(is_released) {
            in_use.insert(key.clone());
        }
    }
    Ok(in_use)
}
