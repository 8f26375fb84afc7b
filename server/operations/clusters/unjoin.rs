//! Plans an unjoin. docs/clusters.md says what each step of its job guards against.
//!
//! The `job` works on the control plane, and has `tidy` make its writes in the member.

mod job;
mod tidy;

use std::collections::{BTreeSet, HashMap, HashSet};

use karmada_gateway_proto::v1::{
    Fate, Finding, Job, MemberImpact, ObjectRef, ObjectState, StepState, UnjoinClusterRequest,
    UnjoinClusterResponse, UnjoinPlan,
};
use model::binding::Binding;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::kinds::{CLUSTER_RESOURCE_BINDINGS, CLUSTERS, RESOURCE_BINDINGS, SECRETS};
use model::markers::{SYSTEM, is_managed};
use model::object::Object;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::work::Work;
use model::{CONTROL_PLANE, workload};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::job::UnjoinStep;
use super::Clusters;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::{Engine, Outcome, Plan, Proposal, Remainder, Step};
use crate::fleet::{self, Api, Edit, Right};
use crate::jobs::Jobs;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unjoin {
    cluster: String,
    /// A later namesake must be left alone.
    uid: String,
    deletes_workloads: bool,
    /// The control plane's Secrets for it; first the one that Karmada's controllers use.
    secrets: Vec<Key>,
    /// The caller can reach the member, and may remove Karmada's markers and accounts there.
    can_tidy: bool,
    /// An earlier attempt has looked at the member and revoked the way there, so a retry cannot look again.
    #[serde(default)]
    has_left_member: bool,
    /// In the order of the job's objects.
    objects: Vec<ManagedObject>,
}

/// An object that Karmada manages in the member.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManagedObject {
    key: Key,
    /// Empty if the member could not be read.
    uid: String,
    is_kept: bool,
}

impl Clusters {
    pub async fn unjoin(
        &self,
        caller: &Caller,
        request: UnjoinClusterRequest,
    ) -> Result<UnjoinClusterResponse> {
        let engine = &self.engine;
        let propose =
            async { Unjoin::propose(engine, engine.plan(caller, &request).await?, &request).await };
        let Outcome { plan, job } = engine.submit(caller, &request, propose).await?;
        Ok(UnjoinClusterResponse { plan, job })
    }
}

impl Unjoin {
    async fn propose(
        engine: &Engine,
        mut plan: Plan,
        request: &UnjoinClusterRequest,
    ) -> Result<Proposal<Self, UnjoinPlan>> {
        let fleet = &engine.backend.fleet;
        let name = &request.name;
        let plane = plan.writer.clone();
        let caller = plane.caller();
        let cluster = fleet.cluster(caller, name).await?;
        let secrets = cluster.secrets();
        require_rights(&plan, &cluster, &secrets).await?;
        plan.reader.require_sight_of("").await?;
        plan.reader.list_bindings("", "").await?;
        let snapshot = &plan.reader.snapshot;
        let placed: Vec<_> = snapshot
            .bound()
            .map(|(_, _, binding)| binding)
            .filter(|binding| binding.spec.scheduled_in(name).is_some())
            .cloned()
            .collect();
        plan.findings = obstacles(&cluster, snapshot, &placed);
        let member = fleet.member(caller, name);
        let works = plan.reader.karmada.works_in(name).await?;
        let mut unjoin = Unjoin {
            cluster: name.clone(),
            uid: cluster.uid().to_owned(),
            deletes_workloads: request.delete_workloads,
            secrets,
            can_tidy: true,
            has_left_member: false,
            objects: managed_objects(&plane, &works, request.delete_workloads).await?,
        };
        let sight = match cluster.unreadiness() {
            Some(why) if request.delete_workloads => {
                Err(Reason::NotReady.because(format!("Karmada reports it as not ready ({why})")))
            }
            _ => unjoin.look_at(&member).await,
        };
        let tidiness = match sight {
            Err(error) if request.delete_workloads => {
                let message = format!(
                    "nothing can be deleted in {name}: {error}; unjoin it without deleteWorkloads"
                );
                plan.findings
                    .push(Code::ClusterUnreachable.finding(name, None, message));
                Ok(())
            }
            Ok(()) => tidy::check_rights(fleet, caller, &unjoin).await,
            unseen => unseen,
        };
        if let Err(error) = tidiness {
            unjoin.can_tidy = false;
            let message = format!(
                "the objects in {name} will keep Karmada's labels, and its \
                 accounts there will stay valid until you delete them: {error}"
            );
            plan.findings
                .push(Code::ClusterNotTidied.finding(name, None, message));
        }
        plan.intent.fences = (!request.delete_workloads).then(|| name.clone());
        let mut review = plan.review().await?;
        let deleted = review
            .impact
            .iter()
            .filter(|entry| entry.cluster == *name && entry.fate() == Fate::Deleted);
        let deleted: HashSet<_> = deleted.filter_map(|entry| entry.object.clone()).collect();
        for object in &mut unjoin.objects {
            object.is_kept &= !deleted.contains(&object.key.reference());
        }
        review.findings.extend(consequences(&unjoin, &placed));
        review
            .findings
            .extend(second_writers(name, &works, &review.impact));
        Ok(Proposal {
            answer: review.answer(),
            clusters: vec![name.clone()],
            objects: unjoin
                .objects
                .iter()
                .map(|object| object.key.result(name, ObjectState::Pending, ""))
                .collect(),
            operation: unjoin,
            review,
        })
    }

    /// Until the Cluster is deleted, the member may have gained or lost any object.
    async fn plan_again(&mut self, job: &Job, engine: &Engine, plan: Plan) -> Result<Remainder> {
        let stored = plan
            .writer
            .lookup(&Key::new(&CLUSTERS, "", &self.cluster))
            .await?;
        if stored.is_some_and(|cluster| cluster.uid() == self.uid && !cluster.is_being_deleted()) {
            return Ok(Self::propose(engine, plan, &Jobs::request(job)?)
                .await?
                .replacing(self));
        }
        let revoke = UnjoinStep::Revoke.name();
        self.has_left_member |= job
            .steps
            .iter()
            .any(|step| step.name == revoke && step.state() == StepState::Succeeded);
        let mut rights = rights(&self.secrets);
        rights.push(Right::new("delete", &CLUSTERS, ""));
        plan.writer.require(&rights).await?;
        plan.reader
            .karmada
            .require_freeing_works([self.cluster.as_str()])
            .await?;
        Ok(plan.review().await?.into())
    }

    /// Keeps those of the objects that the member has as Karmada's, with their UIDs.
    async fn look_at(&mut self, member: &Api) -> Result<()> {
        let member = member.clone().with_timeout(fleet::deadline(None)?);
        member.catalog().await?;
        let live = member.lookup_all(self.keys()).await?;
        self.objects.retain_mut(|object| {
            live.get(&object.key)
                .filter(|live| is_managed(live))
                .is_some_and(|live| {
                    live.uid().clone_into(&mut object.uid);
                    true
                })
        });
        Ok(())
    }

    fn keys(&self) -> BTreeSet<Key> {
        self.objects
            .iter()
            .map(|object| object.key.clone())
            .collect()
    }
}

async fn require_rights(plan: &Plan, cluster: &Value, secrets: &[Key]) -> Result<()> {
    let plane = &plan.writer;
    plane.delete_same(&CLUSTERS, cluster).await?;
    plane
        .dry_run()
        .write(&CLUSTERS, ("", cluster.name()), Edit::MERGE, &json!({}))
        .await?;
    plane.require(&rights(secrets)).await?;
    plan.reader
        .karmada
        .require_freeing_works([cluster.name()])
        .await
}

/// The job may have to take the member out of any binding.
fn rights(secrets: &[Key]) -> Vec<Right> {
    let mut rights = Vec::from(
        [&RESOURCE_BINDINGS, &CLUSTER_RESOURCE_BINDINGS].map(|kind| Right::new("patch", kind, "")),
    );
    if let Some(secret) = secrets.first() {
        rights.extend(
            ["get", "patch", "delete"].map(|verb| Right::new(verb, &SECRETS, &secret.namespace)),
        );
    }
    rights
}

fn obstacles(cluster: &Cluster, snapshot: &Snapshot, placed: &[Binding]) -> Vec<Finding> {
    let name = cluster.name();
    let mut found = Vec::new();
    if cluster.spec.sync_mode == "Pull" {
        let message = format!(
            "{name} is in Pull mode, where its own agent deletes and would register \
             it again. To keep its workloads, release them or stop the agent first; \
             then run `karmadactl unregister {name}` with the member's kubeconfig"
        );
        found.push(Code::PullMember.finding(name, None, message));
    }
    for secret in &cluster.secrets() {
        if let Some(other) = snapshot
            .clusters
            .values()
            .find(|cluster| cluster.name() != name && cluster.secrets().contains(secret))
        {
            let message = format!(
                "{} uses {secret} too, and would be cut off with {name}",
                other.name()
            );
            found.push(Code::SharedCredentials.finding(
                CONTROL_PLANE,
                Some(secret.reference()),
                message,
            ));
        }
    }
    for template in placed
        .iter()
        .filter(|binding| binding.spec.is_scheduling_suspended())
        .map(|binding| binding.template())
    {
        let message = format!(
            "the scheduling of {template} is suspended, so Karmada would \
             wait for ever to take it out of {name}; resume its scheduling first"
        );
        found.push(Code::SchedulingSuspended.finding(name, Some(template), message));
    }
    found
}

/// What the Works carry, less Karmada's own RBAC.
async fn managed_objects(
    plane: &Api,
    works: &[Work],
    deletes_workloads: bool,
) -> Result<Vec<ManagedObject>> {
    let mut managed_objects = Vec::new();
    for work in works
        .iter()
        .filter(|work| work.manifest().label(SYSTEM) != "true")
    {
        let key = plane.key_of(&work.manifest().reference()).await?;
        managed_objects.extend(key.map(|key| ManagedObject {
            key,
            uid: String::new(),
            is_kept: !deletes_workloads || work.preserves(),
        }));
    }
    managed_objects.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(managed_objects)
}

fn consequences(unjoin: &Unjoin, placed: &[Binding]) -> Vec<Finding> {
    let name = &unjoin.cluster;
    let mut found = Vec::new();
    let is_deleted = |template: &ObjectRef| {
        unjoin
            .objects
            .iter()
            .any(|object| !object.is_kept && object.key.names(template))
    };
    let alone = placed
        .iter()
        .filter(|binding| binding.clusters().len() == 1);
    for template in alone.map(|binding| binding.template()).filter(is_deleted) {
        let message = format!(
            "{name} has the only copy of {template}, and Karmada does not wait for a replacement; to move it first, POST /v1/clusters/{name}/drain"
        );
        found.push(Code::OnlyCopy.finding(name, Some(template), message));
    }
    let divided: Vec<_> = placed
        .iter()
        .filter(|binding| binding.spec.is_divided())
        .map(|binding| binding.template())
        .collect();
    if !divided.is_empty() {
        let besides = if unjoin.deletes_workloads {
            ""
        } else {
            ", while these keep running"
        };
        let message = format!(
            "Karmada starts the replicas that {name} has of {} in other clusters{besides}",
            some_of(divided)
        );
        found.push(Code::Rescheduled.finding(name, None, message));
    }
    found
}

/// Karmada starts the replacements at once, and the member's own pods run on, or are still stopping.
fn second_writers(name: &str, works: &[Work], impact: &[MemberImpact]) -> Vec<Finding> {
    let manifests = works.iter().map(Work::manifest);
    let writers: HashMap<_, _> = manifests
        .filter_map(|manifest| Some((manifest.reference(), workload::why_single_writer(manifest)?)))
        .collect();
    let finding = |entry: &MemberImpact| {
        let (object, why) = writers.get_key_value(entry.object.as_ref()?)?;
        let message = format!(
            "{object} would start in {} while it still runs in {name}, and it may be a single writer, as {why}; drain {name} first, with stopFirst; use POST /v1/clusters/{name}/drain",
            entry.cluster
        );
        Some(Code::SecondWriter.finding(&entry.cluster, Some(object.clone()), message))
    };
    impact
        .iter()
        .filter(|entry| entry.fate() == Fate::Created)
        .filter_map(finding)
        .collect()
}
