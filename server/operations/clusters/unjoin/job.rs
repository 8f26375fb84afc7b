//! The unjoin as a job.
//!
//! Its two long steps, `remove` and `verify`, have modules of their own.

mod remove;
mod verify;

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{Finding, Job};
use model::finding::Code;
use model::key::Key;
use model::kinds::CLUSTERS;
use model::object::Object;
use model::release::KarmadaRelease;
use serde_json::{Value, json};

use self::UnjoinStep::{Fence, Finish, Remove, Revoke, Verify};
use super::{ManagedObject, Unjoin, tidy};
use crate::base::error::{Reason, Result};
use crate::engine::{Engine, Operation, Plan, Remainder, Step, Worker};
use crate::fleet::Writer;
use crate::jobs::{Flow, JobUpdate};

/// Keeps the Cluster, and with it the proxy, until the member has been looked at.
const FINALIZER: &str = "gateway.karmada.io/unjoin";
/// Where the token waits in its Secret, so that a cancelled job can put it back.
const WITHHELD: &str = "withheld-token";
/// The note of what went wrong in the member. The job goes on, or the Cluster would be stuck, and fails at its end.
const TROUBLES: &str = "troubles";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnjoinStep {
    Fence,
    Remove,
    Verify,
    Revoke,
    Finish,
}

impl Step for UnjoinStep {}

/// One attempt at one step.
struct UnjoinRun<'a> {
    unjoin: &'a Unjoin,
    worker: &'a Worker<'a>,
    member: Writer,
}

impl Unjoin {
    fn key(&self) -> Key {
        Key::new(&CLUSTERS, "", &self.cluster)
    }

    fn with<'a>(&'a self, worker: &'a Worker<'a>) -> UnjoinRun<'a> {
        UnjoinRun {
            unjoin: self,
            worker,
            member: worker.plane.on(worker.member(&self.cluster)),
        }
    }
}

#[async_trait]
impl Operation for Unjoin {
    type Step = UnjoinStep;

    const KIND: &'static str = "unjoin";
    /// 1.13 waits for ever for a binding that tolerates every taint, and cannot be told from 1.14.
    const OLDEST_KARMADA: KarmadaRelease = KarmadaRelease::V1_15;
    const POINT_OF_NO_RETURN: Option<UnjoinStep> = Some(Remove);
    const TIMEOUT: Duration = Duration::from_secs(300);

    fn steps(&self) -> Vec<UnjoinStep> {
        [Fence, Remove, Verify, Revoke, Finish][usize::from(self.deletes_workloads)..].to_vec()
    }

    fn size(&self) -> usize {
        self.objects.len()
    }

    fn locks(&self) -> BTreeSet<String> {
        [self.key().lock()].into()
    }

    async fn replan(&mut self, job: &Job, engine: &Engine, plan: Plan) -> Result<Remainder> {
        self.plan_again(job, engine, plan).await
    }

    async fn run(&self, step: UnjoinStep, worker: &Worker<'_>) -> Result<Flow> {
        if self.has_left_member && step != Finish {
            return Ok(Flow::Next);
        }
        let run = self.with(worker);
        let Some(cluster) = run.cluster().await? else {
            return run.without_cluster(step).await;
        };
        match step {
            Fence => run.fence().await?,
            Remove => run.remove(&cluster).await?,
            Verify => run.noting_trouble(run.verify(true)).await?,
            Revoke => run.noting_trouble(run.revoke()).await?,
            Finish => {
                run.finish().await?;
                return run.conclude().await;
            }
        }
        Ok(Flow::Next)
    }

    /// Once the Cluster is being deleted, its token would let Karmada delete the workloads.
    async fn undo(&self, step: UnjoinStep, worker: &Worker<'_>) -> Result<bool> {
        let run = self.with(worker);
        if step == Remove && self.deletes_workloads {
            worker.until_disarmed(|| run.pending_removals()).await?;
        }
        if step != Fence
            || run
                .cluster()
                .await?
                .is_none_or(|cluster| cluster.is_being_deleted())
        {
            return Ok(false);
        }
        run.move_token(WITHHELD, "token", "giving Karmada its token back")
            .await?;
        run.hold_cluster(false).await?;
        Ok(true)
    }
}

impl UnjoinRun<'_> {
    async fn cluster(&self) -> Result<Option<Value>> {
        let found = self.worker.plane.lookup(&self.unjoin.key()).await?;
        Ok(found.filter(|cluster| cluster.uid() == self.unjoin.uid))
    }

    /// Nothing can call these off once the Cluster is deleted.
    async fn pending_removals(&self) -> Result<Vec<Finding>> {
        let name = &self.unjoin.cluster;
        if !self
            .cluster()
            .await?
            .is_some_and(|cluster| cluster.is_being_deleted())
        {
            return Ok(Vec::new());
        }
        let works = self.worker.karmada.works_in(name).await?;
        let left: HashSet<_> = works
            .iter()
            .map(|work| work.manifest().reference())
            .collect();
        let objects = self
            .unjoin
            .objects
            .iter()
            .filter(|object| left.contains(&object.key.reference()));
        let findings = objects.map(|ManagedObject { key, is_kept, .. }| {
            let verb = if *is_kept {
                "write once more and release"
            } else {
                "delete"
            };
            Code::StillArmed.about(
                key,
                name,
                format!("Karmada has yet to {verb} {key} in {name}, and will when it can"),
            )
        });
        Ok(findings.collect())
    }

    /// An earlier attempt has got to the end, or the Cluster was in deletion already and could not be held.
    async fn without_cluster(&self, step: UnjoinStep) -> Result<Flow> {
        match step {
            Verify => self.verify(false).await?,
            Revoke if self.unjoin.can_tidy => {
                let why = "the Cluster went before the member could be tidied, \
                     so Karmada's labels and accounts are still there";
                self.noting_trouble(async { Err(Reason::Unverified.because(why)) })
                    .await?;
            }
            Finish => {
                // A namesake that has joined since has Secrets of the same names.
                if self
                    .worker
                    .plane
                    .lookup(&self.unjoin.key())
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

    /// Karmada resets a Work's preserve flag whenever it likes, and a namespace's Work has none. With
    /// no token it can delete nothing, even in a member that comes back halfway.
    async fn fence(&self) -> Result<()> {
        self.move_token("token", WITHHELD, "withholding Karmada's token")
            .await?;
        let is_lost = || async {
            let cluster = self.cluster().await?.unwrap_or_default();
            Ok(!cluster.has_condition("Ready", "True"))
        };
        let awaited = "Karmada to report that it has lost the member, which takes it about 40s";
        self.worker.wait_for(awaited.to_owned(), is_lost).await
    }

    async fn move_token(&self, from: &str, to: &str, doing: &str) -> Result<()> {
        let Some(secret) = self.unjoin.secrets.first() else {
            return Ok(());
        };
        self.worker.log(format!("{doing} in {secret}")).await?;
        let moved = |stored: &Value| {
            Ok(stored["data"]
                .get(from)
                .map(|token| json!({"data": {from: null, to: token}})))
        };
        self.worker.plane.amend(secret, moved).await.map(drop)
    }

    async fn hold_cluster(&self, is_held: bool) -> Result<()> {
        let change = |cluster: &Value| {
            let before = cluster.items("/metadata/finalizers");
            let mut finalizers: Vec<_> = before
                .iter()
                .filter(|finalizer| *finalizer != FINALIZER)
                .cloned()
                .collect();
            finalizers.extend(is_held.then(|| FINALIZER.into()));
            // Kubernetes lets nothing be added to an object that is being deleted.
            let is_due = cluster.uid() == self.unjoin.uid
                && finalizers.len() != before.len()
                && !(is_held && cluster.is_being_deleted());
            Ok(is_due.then(|| json!({"metadata": {"finalizers": finalizers}})))
        };
        self.worker
            .plane
            .amend(&self.unjoin.key(), change)
            .await
            .map(drop)
    }

    async fn troubles(&self) -> Result<Vec<String>> {
        Ok(self
            .worker
            .context
            .note(TROUBLES)
            .await?
            .unwrap_or_default())
    }

    async fn noting_trouble(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let Err(error) = work.await else {
            return Ok(());
        };
        let mut troubles = self.troubles().await?;
        let trouble = format!("the {} step failed: {error}", self.worker.context.step);
        troubles.push(trouble.clone());
        self.worker
            .context
            .record(JobUpdate {
                note: Some((TROUBLES.to_owned(), json!(troubles))),
                ..JobUpdate::event(trouble)
            })
            .await
    }

    async fn revoke(&self) -> Result<()> {
        if !self.unjoin.can_tidy {
            return Ok(());
        }
        self.worker
            .log("deleting Karmada's accounts in the member".to_owned())
            .await?;
        self.worker
            .context
            .persist(|| tidy::revoke(&self.member, &self.unjoin.cluster))
            .await
    }

    async fn delete_secrets(&self) -> Result<()> {
        for secret in &self.unjoin.secrets {
            self.worker.log(format!("deleting {secret}")).await?;
            self.worker
                .plane
                .delete_same(&secret.kind, &secret.stub())
                .await?;
        }
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        self.delete_secrets().await?;
        self.hold_cluster(false).await?;
        let is_gone = || async { Ok(self.cluster().await?.is_none()) };
        self.worker
            .wait_for("the Cluster to go".to_owned(), is_gone)
            .await
    }

    async fn conclude(&self) -> Result<Flow> {
        let troubles = self.troubles().await?;
        if troubles.is_empty() {
            Ok(Flow::Next)
        } else {
            Err(Reason::Unverified.because(format!(
                "{} is unjoined, but {}",
                self.unjoin.cluster,
                troubles.join("; ")
            )))
        }
    }
}
