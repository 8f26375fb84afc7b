//! Plans an unjoin. docs/clusters.md says what each step of its job guards against.

mod job;
mod tidy;

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{
    Fate, Finding, MemberImpact, ObjectRef, ObjectResult, ObjectState, UnjoinClusterRequest,
    UnjoinClusterResponse, UnjoinPlan,
};
use model::finding::{self, FindingCode};
use model::key::Key;
use model::kinds::{CLUSTERS, SECRETS, WORKS};
use model::markers::{SYSTEM, is_managed};
use model::object::Object;
use model::text::some_of;
use model::{CONTROL_PLANE, binding, names, work};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::job::UnjoinJob;
use super::join::uses_secret;
use super::{Clusters, Code};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::engine::gate::{self, refuse_unaccepted};
use crate::engine::impact::{self, Impact};
use crate::engine::lookup;
use crate::fleet::{self, Api, ControlPlane, Edit, Right, unreadiness};
use crate::jobs::NewJob;
use crate::operations::propagation::Pauses;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    cluster: String,
    /// A later namesake must be left alone.
    uid: String,
    deletes_workloads: bool,
    /// The control plane's Secrets for it; first the one that Karmada's controllers use.
    secrets: Vec<Key>,
    /// The caller can reach the member, and may remove Karmada's markers and accounts there.
    can_tidy: bool,
    /// In the order of the job's objects.
    objects: Vec<Resident>,
}

/// An object that Karmada manages in the member.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resident {
    key: Key,
    /// Empty if the member could not be read.
    uid: String,
    is_kept: bool,
}

impl Clusters {
    pub async fn unjoin(
        &self,
        caller: &Caller,
        mut request: UnjoinClusterRequest,
    ) -> Result<UnjoinClusterResponse> {
        finding::check_accept(&request.accept, &[Code::catalog(), impact::Code::catalog()])?;
        let key = std::mem::take(&mut request.request_id);
        if request.dry_run {
            let (_, plan) = self.plan_unjoin(caller, &request).await?;
            return Ok(UnjoinClusterResponse {
                plan: Some(plan),
                job: None,
            });
        }
        let prepare = async {
            let (order, plan) = self.plan_unjoin(caller, &request).await?;
            Ok(NewJob {
                kind: job::KIND,
                clusters: vec![order.cluster.clone()],
                objects: order
                    .objects
                    .iter()
                    .map(|it| order.result(it, ObjectState::Pending, ""))
                    .collect(),
                findings: plan.findings,
                locks: locks(&order.cluster),
                input: serde_json::to_value(&order).map_err(Error::internal)?,
            })
        };
        let job = self.jobs.start(caller, &key, &request, prepare).await?;
        Ok(UnjoinClusterResponse {
            job: Some(job),
            plan: None,
        })
    }

    async fn plan_unjoin(
        &self,
        caller: &Caller,
        request: &UnjoinClusterRequest,
    ) -> Result<(Order, UnjoinPlan)> {
        let (plane, name) = (self.fleet.control_plane(caller), &request.name);
        let cluster = self.fleet.cluster(caller, name).await?;
        let secrets = Vec::from_iter(["secretRef", "impersonatorSecretRef"].iter().filter_map(
            |field| {
                let reference = cluster["spec"].get(field)?;
                Some(Key::new(
                    &SECRETS,
                    reference.text("/namespace"),
                    reference.text("/name"),
                ))
            },
        ));
        require_rights(&plane, &cluster, &secrets).await?;
        self.jobs.require_free(&locks(name)).await?;
        let bindings = lookup::bindings(&plane, "").await?;
        let placed = Vec::from_iter(
            bindings
                .iter()
                .filter(|it| binding::target(it, name).is_some()),
        );
        let mut findings = obstacles(&cluster, &self.fleet.members(&[]).await?, &secrets, &placed);
        refuse_unaccepted(&findings, &request.accept)?;

        let member = self.fleet.writable_member(caller, name);
        let works = plane
            .list(&WORKS, &names::execution_namespace(name), "")
            .await?;
        let mut order = Order {
            cluster: name.clone(),
            uid: cluster.uid().to_owned(),
            deletes_workloads: request.delete_workloads,
            secrets,
            can_tidy: true,
            objects: residents(&plane, &works, request.delete_workloads).await?,
        };
        let sight = match unreadiness(&cluster) {
            Some(why) if request.delete_workloads => {
                Err(Reason::NotReady.because(format!("Karmada reports it as not ready ({why})")))
            }
            _ => order.look_at(&member).await,
        };
        if let (Err(error), true) = (&sight, request.delete_workloads) {
            let message = format!(
                "nothing can be deleted in {name}: {error}; unjoin it without deleteWorkloads"
            );
            return Err(gate::stop(
                Reason::Refused,
                vec![Code::ClusterUnreachable.finding(name, None, message)],
            ));
        }
        let tidiness = match sight {
            Ok(()) => tidy::check_rights(&self.fleet, caller, &order).await,
            unseen => unseen,
        };
        if let Err(error) = tidiness {
            order.can_tidy = false;
            let message = format!(
                "the objects in {name} will keep Karmada's labels, and its accounts there will stay valid until you delete them: {error}"
            );
            findings.push(Code::ClusterNotTidied.finding(name, None, message));
        }

        let mut impact = Vec::from_iter(
            order
                .objects
                .iter()
                .map(|it| released(name, it.key.reference())),
        );
        if request.delete_workloads {
            let found = Impact::of(&self.fleet, caller, &cluster, fleet::deadline(None)?).await?;
            findings.extend(found.findings);
            impact = found.objects;
            let is_deleted = |key: &Key| {
                impact.iter().any(|it| {
                    it.fate() == Fate::Deleted
                        && it.object.as_ref().is_some_and(|object| key.names(object))
                })
            };
            order
                .objects
                .iter_mut()
                .for_each(|it| it.is_kept &= !is_deleted(&it.key));
            let breaches = Pauses::standing(&self.store)
                .await?
                .against_deletion(&cluster, &impact);
            findings.extend(
                breaches
                    .into_iter()
                    .map(|it| it.finding(Code::BreachesPause)),
            );
        }
        findings.extend(consequences(&order, &placed));
        refuse_unaccepted(&findings, &request.accept)?;
        Ok((order, UnjoinPlan { impact, findings }))
    }
}

impl Order {
    /// Keeps those of the objects that the member has as Karmada's, with their UIDs.
    async fn look_at(&mut self, member: &Api) -> Result<()> {
        let member = member.clone().with_timeout(fleet::deadline(None)?);
        member.catalog().await?;
        let live = member.lookup_all(self.keys()).await?;
        self.objects.retain_mut(|it| {
            live.get(&it.key)
                .filter(|live| is_managed(live))
                .is_some_and(|live| {
                    live.uid().clone_into(&mut it.uid);
                    true
                })
        });
        Ok(())
    }

    fn keys(&self) -> BTreeSet<Key> {
        self.objects.iter().map(|it| it.key.clone()).collect()
    }

    fn result(&self, resident: &Resident, state: ObjectState, message: &str) -> ObjectResult {
        ObjectResult {
            object: Some(resident.key.reference()),
            cluster: self.cluster.clone(),
            state: state.into(),
            message: message.to_owned(),
        }
    }
}

fn locks(cluster: &str) -> BTreeSet<String> {
    [Key::new(&CLUSTERS, "", cluster).lock()].into()
}

fn released(cluster: &str, object: ObjectRef) -> MemberImpact {
    MemberImpact {
        cluster: cluster.to_owned(),
        object: Some(object),
        fate: Fate::Released.into(),
        managed: true,
    }
}

async fn require_rights(plane: &ControlPlane, cluster: &Value, secrets: &[Key]) -> Result<()> {
    let rehearsal = plane.rehearsing(true);
    rehearsal.delete_same(&CLUSTERS, cluster).await?;
    rehearsal
        .write(&CLUSTERS, ("", cluster.name()), Edit::MERGE, &json!({}))
        .await?;
    let space = names::execution_namespace(cluster.name());
    let mut rights =
        Vec::from(["get", "list", "patch"].map(|verb| Right::new(verb, &WORKS, &space)));
    if let Some(secret) = secrets.first() {
        rights.extend(
            ["get", "patch", "delete"].map(|verb| Right::new(verb, &SECRETS, &secret.namespace)),
        );
    }
    plane.require(&rights).await
}

fn obstacles(
    cluster: &Value,
    members: &[Value],
    secrets: &[Key],
    placed: &[&Value],
) -> Vec<Finding> {
    let (name, mut found) = (cluster.name(), Vec::new());
    if cluster["spec"]["syncMode"] == "Pull" {
        let message = format!(
            "{name} is in Pull mode, where its own agent deletes and would register it again. To keep its workloads, release them or stop the agent first; then run `karmadactl unregister {name}` with the member's kubeconfig"
        );
        found.push(Code::PullMember.finding(name, None, message));
    }
    for secret in secrets {
        if let Some(other) = members
            .iter()
            .find(|it| it.name() != name && uses_secret(it, secret))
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
        .filter(|it| it.flag("/spec/suspension/scheduling"))
        .map(|it| binding::template(it))
    {
        let message = format!(
            "the scheduling of {template} is suspended, so Karmada would wait for ever to take it out of {name}; release that first"
        );
        found.push(Code::SchedulingSuspended.finding(name, Some(template), message));
    }
    found
}

/// What the Works carry, less Karmada's own RBAC.
async fn residents(plane: &Api, works: &[Value], deletes_workloads: bool) -> Result<Vec<Resident>> {
    let mut residents = Vec::new();
    for its_work in works
        .iter()
        .filter(|it| work::manifest(it).label(SYSTEM) != "true")
    {
        let key = plane.key_of(&work::manifest(its_work).reference()).await?;
        residents.extend(key.map(|key| Resident {
            key,
            uid: String::new(),
            is_kept: !deletes_workloads || work::preserves(its_work),
        }));
    }
    residents.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(residents)
}

fn consequences(order: &Order, placed: &[&Value]) -> Vec<Finding> {
    let (name, mut found) = (&order.cluster, Vec::new());
    let is_deleted = |template: &ObjectRef| {
        order
            .objects
            .iter()
            .any(|it| !it.is_kept && it.key.names(template))
    };
    let alone = placed.iter().filter(|it| binding::clusters(it).len() == 1);
    for template in alone.map(|it| binding::template(it)).filter(is_deleted) {
        let message = format!(
            "{name} has the only copy of {template}, and Karmada does not wait for a replacement"
        );
        found.push(Code::OnlyCopy.finding(name, Some(template), message));
    }
    let divided = Vec::from_iter(
        placed
            .iter()
            .filter(|it| binding::is_divided(it))
            .map(|it| binding::template(it)),
    );
    if !divided.is_empty() {
        let besides = if order.deletes_workloads {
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
