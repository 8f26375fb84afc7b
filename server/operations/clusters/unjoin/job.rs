//! The unjoin as a job.

mod remove;
mod verify;

use std::time::Duration;

use async_trait::async_trait;
use model::kinds::CLUSTERS;
use model::object::Object;
use serde_json::{Value, json};

use super::{Order, tidy};
use crate::base::error::{Reason, Result};
use crate::fleet::{ControlPlane, Fleet};
use crate::jobs::{Change, Context, Flow, JobKind, Probe};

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
