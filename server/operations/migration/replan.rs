//! Plans what is left of a migration that is retried or approved. Its objects stay those of its first plan.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{CreateMigrationRequest, Finding, Job, JobState, ResourceName};
use model::finding::Code;
use model::lost_edits;
use model::markers::is_managed;
use model::predict::Change;
use model::snapshot::Snapshot;

use super::bundle::{self, Bundle};
use super::job::Phase;
use super::outline::{self, Group, Outline};
use super::prove::{refuse_unseen, would_change};
use super::survey::Survey;
use super::{checks, disarm, manifests, rights};
use crate::base::error::Result;
use crate::engine::{Engine, Plan, Review};

impl Outline {
    pub async fn replan(&mut self, job: &Job, engine: &Engine, mut plan: Plan) -> Result<Review> {
        let keys: BTreeSet<_> = self.items().map(|item| item.key.clone()).collect();
        if keys.is_empty() {
            return plan.review().await;
        }
        plan.writer.require(&rights::to_stage(&keys)).await?;
        let is_handover = self.handover.is_some();
        let mut survey = Survey::take(
            &engine.backend.fleet,
            &mut plan.reader,
            &self.request(),
            is_handover,
        )
        .await?;
        // The outline has their definitions, which this survey has left out.
        survey.new_types.clear();
        bundle::read_surroundings(&mut plan.reader, keys.clone()).await?;
        plan.reader.read_chains(keys).await?;
        for source in &survey.sources {
            plan.reader.snapshot.live.add(
                source.name(),
                source.absent.clone(),
                source.objects.clone(),
            );
        }
        plan.findings = lost_edits::of_job(job);
        plan.intent.adopts = true;

        let snapshot = &plan.reader.snapshot;
        let phase = |group: &Group| {
            Phase::of(
                group,
                snapshot
                    .policies
                    .get(&group.policy)
                    .map(|policy| (**policy).clone()),
                &job.id,
            )
        };
        let phases: Vec<_> = self.groups.iter().map(phase).collect();
        let mut findings = Vec::new();
        for (group, phase) in self.groups.iter_mut().zip(&phases) {
            findings.extend(group.check_again(&survey, snapshot, phase)?);
        }
        let changes = held_changes(&self.groups, snapshot);
        // An approval is of what the proof has shown, so no code lets another change through.
        if job.state() == JobState::Waiting {
            let awaited = job.approval.iter().flat_map(|approval| &approval.findings);
            let shown: Vec<_> = job.findings.iter().chain(awaited).cloned().collect();
            refuse_unseen(
                &changes,
                &shown,
                "undo that edit, or cancel the job and retry it",
            )?;
        }
        findings.extend(changes);

        let mut others = snapshot.clone();
        bundle::forget_own(&mut others, &job.id);
        let mut bundles = Vec::new();
        for (group, phase) in self.groups.iter().zip(phases) {
            let (mut policy, patch) = match phase {
                Phase::Untouched => {
                    bundles.push((group, Bundle::of(&plan.reader.plane, &others, group).await?));
                    continue;
                }
                Phase::Staged(policy) if group.is_extension => {
                    (policy, manifests::end_extension_patch())
                }
                Phase::Staged(policy) => (policy, manifests::commit_patch()),
                Phase::Released(policy) if disarm::is_disarmed(&policy, &job.id) => {
                    (policy, disarm::rearming_patch())
                }
                Phase::Released(_) => continue,
            };
            json_patch::merge(&mut policy, &patch);
            plan.writer
                .record(Change::write(group.policy.clone(), policy));
        }
        let creates_namespace =
            self.is_namespaced() && bundle::namespace(snapshot, &self.namespace).is_none();
        let staged = bundles.iter().map(|(group, bundle)| (*group, bundle));
        rights::require(&plan.reader, self, staged, creates_namespace).await?;
        for (group, bundle) in bundles {
            bundle.record(group, &plan);
            findings.extend(bundle.findings);
        }
        plan.findings.extend(findings);
        plan.review().await
    }

    /// A request for exactly its objects.
    fn request(&self) -> CreateMigrationRequest {
        let names = self.items().map(|item| ResourceName {
            r#type: item.key.kind.full_name(),
            name: item.key.name.clone(),
        });
        CreateMigrationRequest {
            clusters: self.clusters.clone(),
            namespace: self.namespace.clone(),
            resources: names.collect(),
            dependencies: Some(false),
            ..CreateMigrationRequest::default()
        }
    }
}

impl Group {
    /// The plan's checks, of the copies that Karmada has yet to take over.
    fn check_again(
        &mut self,
        survey: &Survey,
        snapshot: &Snapshot,
        phase: &Phase,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for item in &mut self.items {
            let key = &item.key;
            if !self.is_extension && matches!(phase, Phase::Untouched) {
                findings.extend(checks::of_leaders(snapshot, key, &self.clusters));
            }
            for instance in &mut item.instances {
                let is_taken = snapshot
                    .live
                    .get(key, &instance.cluster)
                    .is_some_and(is_managed);
                let source = survey
                    .sources
                    .iter()
                    .find(|source| source.name() == instance.cluster);
                let Some(source) =
                    source.filter(|_| !(is_taken && matches!(phase, Phase::Released(_))))
                else {
                    continue;
                };
                let live = instance.as_planned(key, &snapshot.live)?;
                findings.extend(checks::of_cluster(&source.cluster));
                findings.extend(checks::of_object(survey, source, key, live));
                if instance.is_autoscaled
                    || !checks::can_retain_replicas(live)
                    || source.autoscaler_of(live).is_none()
                {
                    continue;
                }
                if matches!(phase, Phase::Untouched) {
                    instance.is_autoscaled = true;
                    continue;
                }
                let message = format!(
                    "{key} has got an autoscaler since its template was made, and Karmada would keep resetting its replicas; \
                     cancel the job or roll it back, and migrate again"
                );
                findings.push(Code::AutoscaledReplicas.about(key, &instance.cluster, message));
            }
        }
        Ok(findings)
    }
}

/// What the Works that are held back would change in the members.
fn held_changes(groups: &[Group], snapshot: &Snapshot) -> Vec<Finding> {
    let instances = outline::instances(groups).into_iter();
    let changes = instances.filter_map(|(key, instance)| {
        let cluster = &instance.cluster;
        let work = snapshot
            .work(key, cluster)
            .filter(|work| work.is_suspended())?;
        would_change(
            key,
            cluster,
            snapshot.live.get(key, cluster)?,
            work.manifest(),
        )
    });
    changes.collect()
}
