//! Plans the hand-over from a live KubeFed: a migration of the objects that it manages, as they run.
//!
//! The plan reads KubeFed's `host`. The job is a migration's, with the two steps of `release` added.

mod host;
mod release;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    CreateHandoverRequest, CreateHandoverResponse, CreateMigrationRequest, Finding, HandoverPlan,
    Job, ResourceName,
};
use model::finding::Code;
use model::labels::namespace_or_default;
use model::object::{LAST_APPLIED, Object};
use model::secrets::HIDDEN;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::host::Federated;
use self::host::Host;
use super::job::{Migration, MigrationStep};
use super::outline::{Handover, Original, Outline};
use super::{Migrations, request};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::refusal;
use crate::engine::{self, Engine, Operation, Outcome, Proposal, Remainder, Worker};
use crate::jobs::Flow;

/// A migration with two more steps.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct HandoverJob(Migration);

#[async_trait]
impl Operation for HandoverJob {
    type Step = MigrationStep;

    const KIND: &'static str = "handover";
    const POINT_OF_NO_RETURN: Option<MigrationStep> = Some(MigrationStep::Orphan);

    fn steps(&self) -> Vec<MigrationStep> {
        use MigrationStep::{Commit, Leave, Orphan, Plan, Prove, Stage, Verify};
        vec![Plan, Stage, Prove, Orphan, Commit, Verify, Leave]
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn locks(&self) -> BTreeSet<String> {
        self.0.locks()
    }

    fn awaits_approval_first(&self) -> bool {
        self.0.awaits_approval_first()
    }

    async fn replan(
        &mut self,
        job: &Job,
        engine: &Engine,
        plan: engine::Plan,
    ) -> Result<Remainder> {
        if let Some(handover) = &self.0.0.handover {
            let (fleet, caller) = (&engine.backend.fleet, plan.writer.caller());
            let originals = handover.objects.iter().chain(&handover.namespace);
            host::require_rights(
                fleet,
                caller,
                &handover.host,
                originals.map(|original| &original.key),
            )
            .await?;
        }
        self.0.replan(job, engine, plan).await
    }

    async fn run(&self, step: MigrationStep, worker: &Worker<'_>) -> Result<Flow> {
        self.0.run(step, worker).await
    }

    async fn undo(&self, step: MigrationStep, worker: &Worker<'_>) -> Result<bool> {
        self.0.undo(step, worker).await
    }
}

impl Original {
    fn of(federated: &Federated) -> Self {
        let object = &federated.object;
        Self {
            key: federated.key.clone(),
            uid: object.uid().to_owned(),
            generation: object["metadata"]["generation"].clone(),
        }
    }
}

impl Migrations {
    pub async fn hand_over(
        &self,
        caller: &Caller,
        mut request: CreateHandoverRequest,
    ) -> Result<CreateHandoverResponse> {
        if request.host.is_empty()
            || request.all != request.resources.is_empty()
            || (request.all && request.namespace.is_empty())
        {
            return Err(Error::invalid(
                "give host, and either resources or a namespace with all",
            ));
        }
        request::check_names(&request.resources)?;
        request.namespace = namespace_or_default(&request.namespace)?.to_owned();
        let Outcome { plan, job } = self
            .0
            .submit(caller, &request, self.propose_handover(caller, &request))
            .await?;
        Ok(CreateHandoverResponse { plan, job })
    }

    async fn propose_handover(
        &self,
        caller: &Caller,
        request: &CreateHandoverRequest,
    ) -> Result<Proposal<HandoverJob, HandoverPlan>> {
        let mut plan = self.0.plan(caller, request).await?;
        let host = Host::open(&self.0.backend.fleet, caller, &request.host).await?;
        let mut selected = host.select(request).await?;
        let namespace = host.federated_namespace(&request.namespace).await?;
        let placed = host.placements(&selected, namespace.as_ref()).await?;
        let placed = self.in_karmada(caller, request, &selected, placed).await?;

        let running = selected
            .iter()
            .zip(&placed)
            .filter(|(_, clusters)| !clusters.is_empty());
        let migration = request::normalize(CreateMigrationRequest {
            clusters: placed.iter().flatten().cloned().collect(),
            namespace: request.namespace.clone(),
            resources: running
                .map(|(federated, _)| ResourceName {
                    r#type: federated.target_type(),
                    name: federated.key.name.clone(),
                })
                .collect(),
            dependencies: Some(false),
            accept: request.accept.clone(),
            require_approval: request.require_approval,
            require_other_approver: request.require_other_approver
                || self.0.requires_other_approver(HandoverJob::KIND),
            ..Default::default()
        })?;
        let mut draft = self.draft(&mut plan, &migration, Some(&selected)).await?;
        let outline = &mut draft.outline;
        let mut is_taken = Vec::new();
        for (federated, clusters) in selected.iter().zip(&placed) {
            let (taken, finding) = coverage(outline, federated, clusters);
            outline.findings.extend(finding);
            is_taken.push(taken);
        }

        let namespace = namespace.filter(|_| request.all && !is_taken.contains(&false));
        let mut is_taken = is_taken.into_iter();
        selected.retain(|_| is_taken.next().unwrap_or_default());
        let doomed = selected
            .iter()
            .chain(&namespace)
            .map(|federated| &federated.key);
        host::require_rights(&self.0.backend.fleet, caller, &request.host, doomed).await?;
        outline.handover = Some(Handover {
            host: request.host.clone(),
            objects: selected.iter().map(Original::of).collect(),
            namespace: namespace.as_ref().map(Original::of),
        });
        selected.extend(namespace);
        let Proposal {
            review,
            operation,
            answer,
            clusters,
            objects,
        } = draft.propose(plan, request.show_secrets).await?;
        let show_secrets = request.show_secrets && review.is_passing_dry_run();
        let answer = HandoverPlan {
            originals: selected
                .into_iter()
                .map(|original| Json::from(&kept(original, show_secrets)))
                .collect(),
            migration: Some(answer),
            ..review.answer()
        };
        Ok(Proposal {
            operation: HandoverJob(operation),
            review,
            answer,
            clusters,
            objects,
        })
    }

    /// Each object's clusters, by Karmada's names.
    async fn in_karmada(
        &self,
        caller: &Caller,
        request: &CreateHandoverRequest,
        selected: &[Federated],
        placed: Vec<BTreeSet<String>>,
    ) -> Result<Vec<BTreeSet<String>>> {
        let renaming = model::kubefed::Renaming::parse(&request.rename_clusters)?;
        self.0
            .backend
            .fleet
            .members_for(caller, &renaming.new_names())
            .await?;
        let members = self.0.backend.fleet.members_for(caller, &[]).await?;
        let mut mapped = BTreeMap::new();
        let member_of = |name: &String| renaming.in_karmada(name);
        for (federated, name) in selected
            .iter()
            .zip(&placed)
            .flat_map(|(federated, names)| names.iter().map(move |name| (federated, name)))
        {
            let member = member_of(name);
            let message = match mapped.insert(member.clone(), name) {
                Some(other) if other != name => {
                    format!("KubeFed's {other} and {name} would both be Karmada's {member}")
                }
                _ if members.iter().any(|known| known.name() == member) => continue,
                _ => format!(
                    "{} runs in {name}, which Karmada has no member of; \
                     join it, or give its name there in renameClusters",
                    federated.key
                ),
            };
            return Err(refusal(Code::ClusterNotMapped.about(
                &federated.key,
                name,
                message,
            )));
        }
        if mapped.is_empty() {
            return Err(Reason::NotFound.because(format!(
                "KubeFed on {} places none of those objects anywhere",
                request.host
            )));
        }
        Ok(placed
            .iter()
            .map(|names| names.iter().map(member_of).collect())
            .collect())
    }
}

/// Leaves the replicas to the members where KubeFed did, which it did not if any cluster's are overridden.
pub fn retain_replicas(outline: &mut Outline, selected: &[Federated]) {
    for federated in selected
        .iter()
        .filter(|federated| federated.object.flag("/spec/retainReplicas"))
    {
        let mut steps = federated
            .object
            .items("/spec/overrides")
            .iter()
            .flat_map(|entry| entry.items("/clusterOverrides"));
        let is_retained = federated.target.kind == "Deployment"
            && !steps.any(|step| step["path"] == "/spec/replicas");
        let mut items = outline.groups.iter_mut().flat_map(|group| &mut group.items);
        match items.find(|item| federated.is_for(&item.key)) {
            Some(item) if is_retained => item
                .instances
                .iter_mut()
                .for_each(|instance| instance.is_autoscaled = true),
            Some(item) => outline.findings.push(Code::PlacementPinned.about(
                &item.key,
                "",
                format!(
                    "retainReplicas is not carried over, so Karmada keeps {} \
                 at today's replicas wherever no autoscaler owns them",
                    item.key
                ),
            )),
            None => {}
        }
    }
}

/// Whether the migration takes the Federated object's copies, which must be all of them or none.
fn coverage(
    outline: &Outline,
    federated: &Federated,
    clusters: &BTreeSet<String>,
) -> (bool, Option<Finding>) {
    let key = &federated.key;
    let item = outline.items().find(|item| federated.is_for(&item.key));
    let taken: BTreeSet<_> = item
        .into_iter()
        .flat_map(|item| &item.instances)
        .map(|instance| &instance.cluster)
        .collect();
    let why_not = |cluster: &str| {
        let skipped = outline.skipped.iter().find(|skipped| {
            skipped.cluster == cluster
                && skipped.object.as_ref().is_some_and(|object| {
                    (&object.kind, &object.name) == (&federated.target.kind, &key.name)
                })
        });
        skipped.map_or("it is not there", |skipped| &skipped.message)
    };
    let finding = match (
        taken.is_empty(),
        clusters.iter().find(|cluster| !taken.contains(cluster)),
    ) {
        (true, first) => {
            let why = first.map_or("it is placed nowhere", |cluster| why_not(cluster));
            Some(Code::StaysFederated.about(
                key,
                "",
                format!("{key} stays with KubeFed, and so does its FederatedNamespace: {why}"),
            ))
        }
        (false, Some(cluster)) => Some(Code::CopyMissing.about(
            key,
            cluster,
            format!(
                "KubeFed places {key} in {cluster}, where Karmada cannot \
             take it: {}; check renameClusters and the object's status",
                why_not(cluster)
            ),
        )),
        (false, None) => federated.is_placed_dynamically().then(|| {
            Code::PlacementPinned.about(
                key,
                "",
                format!(
                    "{key} is pinned to the clusters and replicas that it has now; \
             `karmada-gateway convert` shows its selector or preference as a policy"
                ),
            )
        }),
    };
    (!taken.is_empty(), finding)
}

/// A Federated object as it could be applied again.
fn kept(
    Federated {
        mut object, target, ..
    }: Federated,
    show_secrets: bool,
) -> Value {
    object.discard("/status");
    object.keep_keys("/metadata", |key| {
        matches!(key, "name" | "namespace" | "labels" | "annotations")
    });
    object.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    if target.kind == "Secret" && !show_secrets {
        for map in ["data", "stringData", "metadata/annotations"] {
            let entries = object
                .pointer_mut(&format!("/spec/template/{map}"))
                .and_then(Value::as_object_mut);
            entries
                .into_iter()
                .flatten()
                .for_each(|(_, value)| *value = HIDDEN.into());
        }
        for entry in object
            .pointer_mut("/spec/overrides")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let steps = entry
                .get_mut("clusterOverrides")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            steps
                .filter_map(|step| step.get_mut("value"))
                .for_each(|value| *value = HIDDEN.into());
        }
    }
    object
}
