//! The job that deletes an object together with its copies, although their policy preserves them.
//!
//! It clears the flag on the object's own binding, so that the others under the same policy keep theirs all along.

use std::collections::BTreeSet;
use std::time::Instant;

use async_trait::async_trait;

use karmada_gateway_proto::v1::{
    Cascade, DeleteResourceRequest, Fate, Finding, Job, ObjectState, WriteOutcome, WriteResponse,
    WriteResult,
};
use model::finding::Code;
use model::key::{Instance, Key};
use model::kinds::{CLAIMS, NAMESPACES};
use model::markers::is_managed;
use model::object::Object;
use model::release::KarmadaRelease;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::tidy::{self, Tidying};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Writes;
use super::subject::Subject;
use crate::auth::Caller;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Error, Expected, Reason, Result};
use crate::base::refusal::failure;
use crate::engine::preserving::Pacer;
use crate::engine::{Engine, Operation, Plan, Proposal, Remainder, Step, Worker};
use crate::fleet::{Api, Right};
use crate::jobs::{Flow, Jobs, Probe};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    key: Key,
    uid: String,
    is_foreground: bool,
    /// The templates that go, and whose bindings preserve their copies.
    preserved: Vec<Key>,
    /// The copies to see gone.
    copies: Vec<Instance>,
    /// The policies that name it, each with whether it names nothing else.
    policies: Vec<(Key, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeletionStep {
    Unpreserve,
    Delete,
    Verify,
    Clean,
}

impl Step for DeletionStep {}

impl Writes {
    pub(super) async fn delete_workloads(
        &self,
        caller: &Caller,
        request: DeleteResourceRequest,
    ) -> Result<WriteResponse> {
        let propose =
            async { Deletion::propose(self.plan(caller, &request).await?, &request).await };
        let outcome = self.0.submit(caller, &request, propose).await?;
        let Some(started) = outcome.job else {
            return Ok(outcome.plan.unwrap_or_default());
        };
        let job = self.0.jobs.outcome(caller, &started).await?;
        if let Some(problem) = job.error {
            let mut error = Error::from(problem);
            error.detail += &format!(" (job {})", job.id);
            return Err(error);
        }
        let deletion: Deletion = self.0.jobs.input(&job).await?;
        Ok(WriteResponse {
            results: deletion.results(),
            impact: started.impact,
            plan_id: started.plan_id,
            findings: job.findings,
            job_id: Some(job.id),
            ..WriteResponse::default()
        })
    }
}

impl Deletion {
    async fn propose(
        mut plan: Plan,
        request: &DeleteResourceRequest,
    ) -> Result<Proposal<Self, WriteResponse>> {
        if request.cascade() == Cascade::Orphan {
            return Err(Error::invalid(
                "deleteWorkloads deletes the copies, and cascade=orphan would keep them; give one",
            ));
        }
        plan.reader.deadline = crate::fleet::deadline(request.timeout)?;
        let (key, template) = Subject::template(
            &mut plan,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let mut deletion = Deletion {
            uid: template.uid().to_owned(),
            is_foreground: request.cascade() == Cascade::Foreground,
            key,
            preserved: Vec::new(),
            copies: Vec::new(),
            policies: Vec::new(),
        };
        plan.writer
            .delete(&deletion.key.kind, &template, deletion.cascade())
            .await?;
        let doomed = deletion.plan_unpreserving(&mut plan).await?;
        deletion.plan_tidying(&mut plan).await?;

        let stalls = deletion.stalls(&plan.reader.snapshot, &doomed);
        let mut review = plan.review().await?;
        review.findings.extend(stalls);
        for entry in review
            .impact
            .iter()
            .filter(|entry| entry.fate() == Fate::Deleted)
        {
            let key = doomed.iter().find(|key| {
                entry
                    .object
                    .as_ref()
                    .is_some_and(|object| key.names(object))
            });
            deletion
                .copies
                .extend(key.map(|key| (key.clone(), entry.cluster.clone())));
        }
        let is_unnamed_claim =
            |(key, _): &&Instance| key.is(&CLAIMS) && deletion.key.is(&NAMESPACES);
        review
            .findings
            .extend(
                deletion
                    .copies
                    .iter()
                    .filter(is_unnamed_claim)
                    .map(|(key, cluster)| {
                        Code::ClaimDeleted.about(
                            key,
                            cluster,
                            format!("{key} would be deleted in {cluster}, and its data with it"),
                        )
                    }),
            );
        Ok(Proposal {
            answer: WriteResponse {
                results: deletion.results(),
                ..review.answer()
            },
            clusters: Vec::from_iter(
                deletion
                    .copies
                    .iter()
                    .map(|(_, cluster)| cluster.clone())
                    .collect::<BTreeSet<_>>(),
            ),
            objects: deletion
                .copies
                .iter()
                .map(|(key, cluster)| key.result(cluster, ObjectState::Pending, ""))
                .collect(),
            operation: deletion,
            review,
        })
    }

    fn cascade(&self) -> &'static str {
        super::delete::policy(if self.is_foreground {
            Cascade::Foreground
        } else {
            Cascade::Background
        })
    }

    /// Returns the templates whose copies go: the object, what it holds, and what only those take along.
    async fn plan_unpreserving(&mut self, plan: &mut Plan) -> Result<BTreeSet<Key>> {
        let key = &self.key;
        let is_namespace = key.is(&NAMESPACES);
        plan.reader
            .list_bindings(
                if is_namespace {
                    &key.name
                } else {
                    &key.namespace
                },
                "",
            )
            .await?;
        let is_held = |other: &Key| {
            other == key
                || is_namespace && other.namespace == key.name
                || key.is_definition() && other.definition() == *key
        };
        let bound = || plan.reader.snapshot.bound();
        let mut doomed: BTreeSet<_> = bound()
            .map(|(other, ..)| other)
            .filter(|other| is_held(other))
            .cloned()
            .collect();
        let bindings: BTreeSet<_> = doomed
            .iter()
            .map(|key| (key.namespace.clone(), key.binding().name))
            .collect();
        let followers = bound().filter(|(other, chain, binding)| {
            let mut leaders = binding.spec.required_by.iter();
            chain.is_follower()
                && leaders.len() > 0
                && leaders.all(|leader| {
                    bindings.contains(&(other.namespace.clone(), leader.name.clone()))
                })
        });
        doomed.extend(followers.map(|(other, ..)| other.clone()));
        plan.reader.read_whole(doomed.clone()).await?;
        for (key, chain) in plan
            .reader
            .snapshot
            .chains
            .iter_mut()
            .filter(|(key, _)| doomed.contains(key))
        {
            self.preserved.extend(
                chain
                    .works
                    .values()
                    .any(|work| work.preserves())
                    .then(|| key.clone()),
            );
            chain
                .works
                .values_mut()
                .for_each(|work| work.spec.preserve_resources_on_deletion = false);
            chain
                .binding
                .iter_mut()
                .for_each(|binding| binding.spec.preserve_resources_on_deletion = false);
        }
        let (trial, patch) = (plan.writer.dry_run(), preserving(false));
        let bindings: Vec<_> = self.preserved.iter().map(Key::binding).collect();
        each_at_once(&bindings, |binding| trial.merge(binding, &patch)).await?;
        Ok(doomed)
    }

    /// Karmada deletes nothing in a cluster that is not ready, and leaves a Work as it is while its override fails.
    fn stalls(&self, snapshot: &Snapshot, doomed: &BTreeSet<Key>) -> Vec<Finding> {
        let works = doomed
            .iter()
            .filter_map(|key| Some((key, snapshot.chains.get(key)?)));
        let copies: Vec<_> = works
            .flat_map(|(key, chain)| chain.works.keys().map(move |cluster| (key, cluster)))
            .collect();
        let preserved: BTreeSet<_> = self.preserved.iter().collect();
        let mut found = Vec::new();
        for (key, cluster) in copies.iter().filter(|(key, _)| preserved.contains(key)) {
            found.extend(snapshot.override_failure(key, cluster).map(|why| {
                let message = format!("Karmada cannot write the Work of {key} for {cluster} ({why}), and so would keep that copy; POST the object's repair first");
                Code::ReleaseWouldStall.about(key, cluster, message)
            }));
        }
        let clusters: BTreeSet<_> = copies.into_iter().map(|(_, cluster)| cluster).collect();
        for cluster in clusters.into_iter().filter(|name| snapshot.is_down(name)) {
            let message = format!(
                "{cluster} is not ready, so its copies could not be seen gone; try again when it is"
            );
            found.push(Code::ClusterNotReady.about(&self.key, cluster, message));
        }
        found
    }

    async fn plan_tidying(&mut self, plan: &mut Plan) -> Result<()> {
        for (name, policy) in Vec::from_iter(plan.reader.snapshot.all_policies()) {
            let tidying = tidy::of(policy, &[(&self.key, None)]);
            if tidying.is_some()
                && let Some(left) = plan.reader.policy_left(name).await?
            {
                plan.findings.push(left);
                continue;
            }
            match tidying {
                Some(Tidying::Delete) => {
                    plan.writer.delete_same(&name.kind, policy).await?;
                    self.policies.push((name.clone(), true));
                }
                Some(Tidying::Trim(patch)) => {
                    plan.writer.dry_run().merge(name, &patch).await?;
                    self.policies.push((name.clone(), false));
                }
                None => {}
            }
        }
        Ok(())
    }

    fn results(&self) -> Vec<WriteResult> {
        let clusters: BTreeSet<_> = self.copies.iter().map(|(_, cluster)| cluster).collect();
        let result = |key: &Key, outcome: WriteOutcome, message: Option<String>| WriteResult {
            target: Some(key.reference()),
            outcome: outcome.into(),
            message,
            ..Default::default()
        };
        let own = result(
            &self.key,
            WriteOutcome::Deleted,
            (!clusters.is_empty()).then(|| format!("with its copies in {}", some_of(clusters))),
        );
        let policies = self.policies.iter().map(|(key, is_spent)| match is_spent {
            true => result(key, WriteOutcome::Deleted, None),
            false => result(
                key,
                WriteOutcome::Configured,
                Some(
                    "it stays for the other objects that it names, which are not deleted"
                        .to_owned(),
                ),
            ),
        });
        [own].into_iter().chain(policies).collect()
    }

    async fn template(&self, plane: &Api) -> Result<Option<Value>> {
        let stored = plane.lookup(&self.key).await?;
        Ok(stored.filter(|template| template.uid() == self.uid && !template.is_being_deleted()))
    }

    /// Karmada reads the flag from each Work. It copies it from the policy to the binding again whenever it looks at the
    /// template, as it does a moment after any edit of the policy, so the binding is set for as long as this waits.
    async fn set_preserving(&self, worker: &Worker<'_>, preserves: bool) -> Result<()> {
        let patch = &preserving(preserves);
        let (doing, awaited) = match preserves {
            true => ("preserving", "to preserve it"),
            false => ("no longer preserving", "to stop preserving it"),
        };
        let look = async |key: &Key, pacer: &Pacer| {
            let binding = worker.karmada.binding(key).await?.unwrap_or_default();
            let works = map_at_once(binding.clusters(), |cluster| {
                worker.karmada.work(key, cluster)
            })
            .await?;
            let mut behind = works
                .iter()
                .flatten()
                .filter(|work| work.preserves() != preserves);
            let is_due =
                |binding: &Value| binding.flag("/spec/preserveResourcesOnDeletion") != preserves;
            // Read after the Works, so that a flag which is on its way back to them is seen.
            if let Some(seen) = worker.plane.lookup(&key.binding()).await?.filter(is_due) {
                if pacer.may_change(!preserves, works.iter().flatten(), Instant::now()) {
                    worker
                        .patch(
                            &key.binding(),
                            &seen,
                            patch,
                            format!("{doing} the copies of {key}"),
                        )
                        .await?;
                }
                return Ok(Probe::Awaiting(format!("the binding of {key} {awaited}")));
            }
            Ok(behind.next().map_or(Probe::Ready(()), |work| {
                Probe::Awaiting(format!("the Work of {key} in {} {awaited}", work.cluster()))
            }))
        };
        let set = async |key: &Key| {
            let pacer = Pacer::new(worker.context.is_repeated());
            worker.until(|| look(key, &pacer)).await
        };
        // A dependency that is taken along gets the flag from its workload, so those go first.
        for is_carried in [false, true] {
            let wave = self.preserved.iter().filter(|key| {
                model::dependencies::CARRIED_TYPES.contains(&&key.kind) == is_carried
            });
            each_at_once(wave, &set).await?;
        }
        Ok(())
    }

    /// Nothing can call these off once the template is deleted.
    async fn pending_deletions(&self, worker: &Worker<'_>) -> Result<Vec<Finding>> {
        let stored = worker.plane.lookup(&self.key).await?;
        if stored.is_some_and(|namesake| namesake.uid() != self.uid) {
            return Ok(Vec::new());
        }
        let works = map_at_once(&self.copies, |(key, cluster)| {
            worker.karmada.work(key, cluster)
        })
        .await?;
        let left = self
            .copies
            .iter()
            .zip(works)
            .filter(|(_, work)| work.is_some());
        let finding = |(key, cluster): &Instance| {
            Code::StillArmed.about(
                key,
                cluster,
                format!("Karmada has yet to delete {key} in {cluster}, and will when it can"),
            )
        };
        Ok(left.map(|(copy, _)| finding(copy)).collect())
    }

    async fn verify(&self, worker: &Worker<'_>) -> Result<()> {
        let is_gone = async |(key, cluster): &Instance| {
            let has_work = worker.karmada.work(key, cluster).await?.is_some();
            Ok(
                match worker
                    .member(cluster)
                    .lookup(key)
                    .await
                    .none_if(Reason::Forbidden)?
                {
                    _ if has_work => {
                        Probe::Awaiting(format!("Karmada to delete {key} in {cluster}"))
                    }
                    None => Probe::Ready("its Work is gone; you may not read the member"),
                    Some(None) => Probe::Ready("it is gone"),
                    Some(Some(live)) if live.is_being_deleted() || is_managed(&live) => {
                        Probe::Awaiting(format!("{cluster} to finalize {key}"))
                    }
                    Some(Some(_)) => {
                        let message = format!(
                            "{key} runs on in {cluster}, unmanaged, because something made Karmada preserve it again; delete it there"
                        );
                        return Err(failure(
                            Reason::Unverified,
                            vec![Code::ObjectChanged.about(key, cluster, message)],
                        ));
                    }
                },
            )
        };
        let seen = map_at_once(&self.copies, |instance| worker.until(|| is_gone(instance))).await?;
        let reports = self
            .copies
            .iter()
            .zip(seen)
            .map(|((key, cluster), message)| key.result(cluster, ObjectState::Deleted, message));
        worker
            .context
            .report(reports.enumerate().collect(), Vec::new())
            .await
    }
}

#[async_trait]
impl Operation for Deletion {
    type Step = DeletionStep;
    const KIND: &'static str = "deletion";
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::Older;
    const POINT_OF_NO_RETURN: Option<DeletionStep> = Some(DeletionStep::Delete);

    fn steps(&self) -> Vec<DeletionStep> {
        use DeletionStep::{Clean, Delete, Unpreserve, Verify};
        vec![Unpreserve, Delete, Verify, Clean]
    }

    fn size(&self) -> usize {
        self.copies.len()
    }

    fn locks(&self) -> BTreeSet<String> {
        let policies = self.policies.iter().map(|(key, _)| key);
        self.preserved
            .iter()
            .chain(policies)
            .chain([&self.key])
            .map(Key::lock)
            .collect()
    }

    async fn replan(&mut self, job: &Job, _: &Engine, plan: Plan) -> Result<Remainder> {
        if self.template(&plan.writer).await?.is_none() {
            let may_delete = Right::new("delete", &self.key.kind, &self.key.namespace);
            plan.writer.require(&[may_delete]).await?;

            return Ok(plan.review().await?.into());
        }
        // If an undo was given up, these still lack their flag, so the new plan does not see it.
        let mut unpreserved = std::mem::take(&mut self.preserved);
        let remainder = Self::propose(plan, &Jobs::request(job)?)
            .await?
            .replacing(self);
        let doomed: BTreeSet<_> = self.copies.iter().map(|(key, _)| key).collect();
        unpreserved.retain(|key| doomed.contains(key));
        self.preserved = Vec::from_iter(
            self.preserved
                .drain(..)
                .chain(unpreserved)
                .collect::<BTreeSet<_>>(),
        );
        Ok(remainder)
    }

    async fn run(&self, step: DeletionStep, worker: &Worker<'_>) -> Result<Flow> {
        match step {
            DeletionStep::Unpreserve | DeletionStep::Delete => {
                if let Some(template) = self.template(&worker.plane).await? {
                    self.set_preserving(worker, false).await?;
                    if step == DeletionStep::Delete {
                        worker
                            .log(format!("deleting {} from the control plane", self.key))
                            .await?;
                        worker
                            .plane
                            .delete(&self.key.kind, &template, self.cascade())
                            .await?;
                    }
                }
            }
            DeletionStep::Verify => self.verify(worker).await?,
            // A namesake that has been created since would lose its placement and its values.
            DeletionStep::Clean
                if worker
                    .plane
                    .lookup(&self.key)
                    .await?
                    .is_some_and(|stored| stored.uid() != self.uid) => {}
            DeletionStep::Clean => {
                let departures = [(&self.key, None)];
                each_at_once(&self.policies, |(policy, _)| {
                    worker.tidy(policy, &departures)
                })
                .await?
            }
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, step: DeletionStep, worker: &Worker<'_>) -> Result<bool> {
        match (step, self.template(&worker.plane).await?) {
            (DeletionStep::Unpreserve, Some(_)) => {
                self.set_preserving(worker, true).await.map(|()| true)
            }
            (DeletionStep::Delete, None) => worker
                .until_disarmed(|| self.pending_deletions(worker))
                .await
                .map(|()| false),
            _ => Ok(false),
        }
    }
}

fn preserving(preserves: bool) -> Value {
    json!({"spec": {"preserveResourcesOnDeletion": preserves}})
}
