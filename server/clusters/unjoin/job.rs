//! The unjoin as a job.

use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::ObjectState;
use serde_json::{Value, json};

use super::{Order, Resident, tidy};
use crate::concurrent::several_at_once;
use crate::error::{Reason, Result};
use crate::fleet::{CLUSTERS, ControlPlane, Fleet};
use crate::jobs::{Change, Context, Flow, JobKind, Probe};
use crate::karmada::key::{Key, Objects, find_all};
use crate::karmada::markers::{SYSTEM, is_managed};
use crate::karmada::{WORKS, binding, lookup, names, work};
use crate::object::Object;
use crate::text::some_of;

pub const KIND: &str = "unjoin";
/// Keeps the Cluster, and with it the proxy, until the member has been looked at.
const FINALIZER: &str = "gateway.karmada.io/unjoin";
/// Where the token waits in its Secret, so that a cancelled job can put it back.
const WITHHELD: &str = "withheld-token";
/// The note of what went wrong in the member. The job goes on, or the Cluster would be stuck, and fails at its end.
const TROUBLES: &str = "troubles";
const PATIENCE: Duration = Duration::from_secs(300);
const PATIENCE_PER_OBJECT: Duration = Duration::from_millis(250);

pub struct UnjoinJob(pub Fleet);

struct Run<'a> {
    context: &'a Context,
    order: Order,
    plane: ControlPlane,
    member: ControlPlane,
}

impl UnjoinJob {
    fn begin<'a>(&self, context: &'a Context) -> Result<Run<'a>> {
        let order: Order = context.input()?;
        let (plane, member) = (
            self.0.control_plane(&context.caller),
            self.0.writable_member(&context.caller, &order.cluster),
        );
        Ok(Run {
            context,
            order,
            plane,
            member,
        })
    }
}

#[async_trait]
impl JobKind for UnjoinJob {
    fn name(&self) -> &'static str {
        KIND
    }

    fn steps(&self, input: &Value) -> Vec<String> {
        let steps = ["fence", "remove", "verify", "revoke", "finish"];
        steps[usize::from(input.flag("/deletesWorkloads"))..]
            .iter()
            .map(|step| (*step).to_owned())
            .collect()
    }

    fn point_of_no_return(&self) -> Option<&'static str> {
        Some("remove")
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let run = self.begin(context)?;
        let Some(cluster) = run.cluster().await? else {
            return run.without_cluster().await;
        };
        match context.step.as_str() {
            "fence" => run.fence().await?,
            "remove" => run.remove(&cluster).await?,
            "verify" => run.noting_trouble(run.verify(true)).await?,
            "revoke" => run.noting_trouble(run.revoke()).await?,
            "finish" => {
                run.finish().await?;
                return run.conclude().await;
            }
            _ => return Err(context.unknown_step()),
        }
        Ok(Flow::Next)
    }

    /// Once the Cluster is being deleted, its token would let Karmada delete the workloads.
    async fn undo(&self, context: &Context) -> Result<bool> {
        let run = self.begin(context)?;
        if context.step != "fence" || run.cluster().await?.is_none_or(|it| it.is_being_deleted()) {
            return Ok(false);
        }
        run.move_token(WITHHELD, "token", "giving Karmada its token back")
            .await?;
        run.hold_cluster(false).await?;
        Ok(true)
    }
}

impl Run<'_> {
    async fn cluster(&self) -> Result<Option<Value>> {
        let found = self.plane.find(&CLUSTERS, "", &self.order.cluster).await?;
        Ok(found.filter(|it| it.uid() == self.order.uid))
    }

    /// An earlier attempt has got to the end, or the Cluster was in deletion already and could not be held.
    async fn without_cluster(&self) -> Result<Flow> {
        match self.context.step.as_str() {
            "verify" => self.verify(false).await?,
            "revoke" if self.order.can_tidy => {
                let why = "the Cluster went before the member could be tidied, so Karmada's labels and accounts are still there";
                self.noting_trouble(async { Err(Reason::Unverified.because(why)) })
                    .await?;
            }
            "finish" => {
                // A namesake that has joined since has Secrets of the same names.
                if self
                    .plane
                    .find(&CLUSTERS, "", &self.order.cluster)
                    .await?
                    .is_none()
                {
                    self.delete_secrets().await?;
                }
                return self.conclude().await;
            }
            _ => {}
        }
        Ok(Flow::Next)
    }

    async fn until<F: Future<Output = Result<Probe<()>>>>(
        &self,
        probe: impl Fn() -> F,
    ) -> Result<()> {
        let count = self.order.objects.len().try_into().unwrap_or(u32::MAX);
        self.context
            .until(PATIENCE + PATIENCE_PER_OBJECT * count, probe)
            .await
    }

    /// Karmada resets a Work's preserve flag whenever it likes, and a namespace's Work has none. With
    /// no token it can delete nothing, even in a member that comes back halfway.
    async fn fence(&self) -> Result<()> {
        self.move_token("token", WITHHELD, "withholding Karmada's token")
            .await?;
        self.until(|| async {
            let cluster = self.cluster().await?.unwrap_or_default();
            let is_ready = cluster
                .condition("Ready")
                .is_some_and(|it| it["status"] == "True");
            Ok(Probe::ready_if(!is_ready, || {
                "Karmada to report that it has lost the member, which takes it about 40s".to_owned()
            }))
        })
        .await
    }

    async fn move_token(&self, from: &str, to: &str, doing: &str) -> Result<()> {
        let Some(secret) = self.order.secrets.first() else {
            return Ok(());
        };
        self.context.log(format!("{doing} in {secret}")).await?;
        let moved = |stored: &Value| {
            Ok(stored["data"]
                .get(from)
                .map(|token| json!({"data": {from: null, to: token}})))
        };
        self.plane
            .amend(&secret.kind, secret.place(), moved)
            .await
            .map(drop)
    }

    async fn hold_cluster(&self, is_held: bool) -> Result<()> {
        let change = |cluster: &Value| {
            let before = cluster.items("/metadata/finalizers");
            let mut finalizers =
                Vec::from_iter(before.iter().filter(|it| *it != FINALIZER).cloned());
            finalizers.extend(is_held.then(|| FINALIZER.into()));
            // Kubernetes lets nothing be added to an object that is being deleted.
            let is_due = cluster.uid() == self.order.uid
                && finalizers.len() != before.len()
                && !(is_held && cluster.is_being_deleted());
            Ok(is_due.then(|| json!({"metadata": {"finalizers": finalizers}})))
        };
        self.plane
            .amend(&CLUSTERS, ("", &self.order.cluster), change)
            .await
            .map(drop)
    }

    async fn remove(&self, cluster: &Value) -> Result<()> {
        let name = &self.order.cluster;
        if self.order.deletes_workloads && self.order.can_tidy {
            self.context
                .log(
                    "keeping the cluster proxy's role from being deleted with the workloads"
                        .to_owned(),
                )
                .await?;
            for key in tidy::proxy_grant() {
                tidy::unmark(&self.member, &key).await?;
            }
        }
        self.context
            .log(format!("deleting the Cluster {name}"))
            .await?;
        self.hold_cluster(true).await?;
        self.plane.delete_same(&CLUSTERS, cluster).await?;
        self.until(|| async {
            let works = self
                .plane
                .list(&WORKS, &names::execution_namespace(name), "")
                .await?;
            let going = works.iter().filter(|it| it.is_being_deleted());
            several_at_once(going.map(|it| self.let_go(it))).await?;
            if works.is_empty() {
                self.unbind_unschedulable().await?;
            }
            let cluster = self.cluster().await?.unwrap_or_default();
            let is_done = works.is_empty()
                && cluster
                    .items("/metadata/finalizers")
                    .iter()
                    .all(|it| it == FINALIZER);
            Ok(Probe::ready_if(is_done, || match works.first() {
                Some(first) => format!(
                    "Karmada to remove {} Works, such as that of {}",
                    works.len(),
                    work::manifest(first).reference()
                ),
                None => format!("Karmada to take every binding out of {name}"),
            }))
        })
        .await
    }

    /// Karmada waits for every binding to leave the cluster, but the scheduler leaves one as it is if
    /// the others are too few or too small for it.
    async fn unbind_unschedulable(&self) -> Result<()> {
        let name = self.order.cluster.as_str();
        let is_stuck = |bound: &Value| {
            binding::target(bound, name).is_some()
                && bound
                    .condition("Scheduled")
                    .is_some_and(|it| it["status"] == "False")
        };
        let without_it = |bound: &Value| {
            let others = bound
                .items("/spec/clusters")
                .iter()
                .filter(|it| it["name"] != name);
            Ok(is_stuck(bound).then(|| json!({"spec": {"clusters": Vec::from_iter(others)}})))
        };
        for bound in lookup::bindings(&self.plane, "")
            .await?
            .iter()
            .filter(|it| is_stuck(it))
        {
            let template = binding::template(bound);
            self.context
                .log(format!(
                    "taking {name} out of the binding of {template}, which cannot be scheduled"
                ))
                .await?;
            let place = (bound.namespace(), bound.name());
            self.plane
                .amend(binding::type_for(place.0), place, without_it)
                .await?;
        }
        Ok(())
    }

    /// Frees a Work that Karmada cannot finish: every one behind the fence, and otherwise one that it
    /// would try for ever to release, because its object is gone or was never Karmada's.
    async fn let_go(&self, its_work: &Value) -> Result<()> {
        let manifest = work::manifest(its_work);
        let is_resident = self
            .order
            .objects
            .iter()
            .any(|it| it.key.names(&manifest.reference()));
        if self.order.deletes_workloads && manifest.label(SYSTEM) != "true" {
            let is_stuck = work::preserves(its_work)
                && (!is_resident || !self.is_still_managed(manifest).await?);
            if !is_stuck {
                return Ok(());
            }
        }
        self.context.record(Change::default()).await?;
        let patch = |_: &Value| Ok(Some(json!({"metadata": {"finalizers": null}})));
        match self
            .plane
            .amend(&WORKS, (its_work.namespace(), its_work.name()), patch)
            .await
        {
            Err(error) if error.reason != Reason::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn is_still_managed(&self, manifest: &Value) -> Result<bool> {
        let Some(key) = Key::of_reference(&self.plane, &manifest.reference()).await? else {
            return Ok(false);
        };
        // The proxy may be gone already, and then Karmada is left to try.
        Ok(key
            .find(&self.member)
            .await
            .map_or(true, |live| live.as_ref().is_some_and(is_managed)))
    }

    async fn noting_trouble(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let Err(error) = work.await else {
            return Ok(());
        };
        let mut troubles: Vec<String> = self.context.note(TROUBLES).await?.unwrap_or_default();
        let trouble = format!("the {} step failed: {error}", self.context.step);
        troubles.push(trouble.clone());
        self.context
            .record(Change {
                note: Some((TROUBLES.to_owned(), json!(troubles))),
                ..Change::event(trouble)
            })
            .await
    }

    async fn verify(&self, has_proxy: bool) -> Result<()> {
        let order = &self.order;
        let is_blind = !has_proxy
            || !order.can_tidy
                && (order.deletes_workloads || order.objects.iter().any(|it| it.uid.is_empty()));
        let live = match is_blind {
            true => None,
            false => Some(self.context.persist(|| self.release_and_read()).await?),
        };
        let judged = Vec::from_iter(
            order
                .objects
                .iter()
                .map(|it| (it, judge(it, live.as_ref()))),
        );
        let objects = judged
            .iter()
            .map(|(it, (state, message))| order.result(it, *state, message))
            .enumerate()
            .collect();
        self.context
            .record(Change {
                objects,
                ..Change::default()
            })
            .await?;
        let faults = Vec::from_iter(
            judged
                .iter()
                .filter(|(_, (state, _))| *state == ObjectState::Unconfirmed && !is_blind),
        );
        match faults.is_empty() {
            true => Ok(()),
            false => Err(Reason::Unverified.because(some_of(
                faults
                    .iter()
                    .map(|(it, (_, why))| format!("{}: {why}", it.key)),
            ))),
        }
    }

    async fn release_and_read(&self) -> Result<Objects> {
        if self.order.can_tidy {
            self.context
                .log("removing Karmada's labels and annotations in the member".to_owned())
                .await?;
            let kept = self.order.objects.iter().filter(|it| it.is_kept);
            several_at_once(kept.map(|it| tidy::unmark(&self.member, &it.key))).await?;
        }
        find_all(&self.member, self.order.keys()).await
    }

    async fn revoke(&self) -> Result<()> {
        if !self.order.can_tidy {
            return Ok(());
        }
        self.context
            .log("deleting Karmada's accounts in the member".to_owned())
            .await?;
        self.context
            .persist(|| tidy::revoke(&self.member, &self.order.cluster))
            .await
    }

    async fn delete_secrets(&self) -> Result<()> {
        for secret in &self.order.secrets {
            self.context.log(format!("deleting {secret}")).await?;
            self.plane
                .delete_same(
                    &secret.kind,
                    &secret.kind.stub(&secret.namespace, &secret.name),
                )
                .await?;
        }
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.delete_secrets().await?;
        self.hold_cluster(false).await?;
        self.until(|| async {
            Ok(Probe::ready_if(self.cluster().await?.is_none(), || {
                "the Cluster to go".to_owned()
            }))
        })
        .await
    }

    async fn conclude(&self) -> Result<Flow> {
        let troubles: Vec<String> = self.context.note(TROUBLES).await?.unwrap_or_default();
        match troubles.is_empty() {
            true => Ok(Flow::Next),
            false => Err(Reason::Unverified.because(format!(
                "{} is unjoined, but {}",
                self.order.cluster,
                troubles.join("; ")
            ))),
        }
    }
}

fn judge(resident: &Resident, live: Option<&Objects>) -> (ObjectState, &'static str) {
    let Some(live) = live else {
        return (ObjectState::Unconfirmed, "the member could not be read");
    };
    let same = live
        .get(&resident.key)
        .filter(|it| it.uid() == resident.uid && !it.is_being_deleted());
    match (resident.is_kept, same) {
        (true, Some(live)) if is_managed(live) => (
            ObjectState::Released,
            "same UID; it still has Karmada's labels",
        ),
        (true, Some(_)) => (ObjectState::Released, "same UID"),
        (true, None) => (ObjectState::Unconfirmed, "it was deleted or replaced"),
        (false, None) => (ObjectState::Deleted, ""),
        (false, Some(_)) => (ObjectState::Unconfirmed, "it is still there"),
    }
}
