//! The steps that make KubeFed let go. Karmada stays suspended until it has, so the two never write at once.

use model::finding::Code;
use model::kubefed::ORPHAN;
use model::markers::KUBEFED_MANAGED;
use model::object::Object;
use model::text::some_of;
use serde_json::{Value, json};

use super::Original;
use super::host::Host;
use crate::base::concurrent::each_at_once;
use crate::base::error::Result;
use crate::base::refusal::refusal;
use crate::fleet::Writer;
use crate::jobs::Probe;
use crate::operations::migration::job::MigrationRun;
use crate::operations::migration::outline;

impl MigrationRun<'_> {
    pub async fn orphan(&self) -> Result<()> {
        let Some(handover) = &self.outline.handover else {
            return Ok(());
        };
        let host = self.worker.plane.on(self.worker.member(&handover.host));
        // The proof may be hours old, and this is the last moment at which stopping leaves all as it was.
        self.prove_again(&self.open_groups().await?).await?;
        each_at_once(&handover.objects, |object| unchanged(&host, object)).await?;
        each_at_once(&handover.objects, |object| {
            self.delete_orphaning(&host, object)
        })
        .await?;
        each_at_once(&handover.objects, |object| self.until_gone(&host, object)).await?;

        let instances = outline::instances(&self.outline.groups);
        self.worker
            .until(|| async {
                let live = self.worker.live(&instances).await?;
                let held = instances.iter().find(|(key, instance)| {
                    live.get(key, &instance.cluster)
                        .is_some_and(|live| live.label(KUBEFED_MANAGED) == "true")
                });
                Ok(held.map_or(Probe::Ready(()), |(key, instance)| {
                    Probe::Awaiting(format!(
                        "KubeFed to take its label off {key} in {}",
                        instance.cluster
                    ))
                }))
            })
            .await
    }

    /// Without its FederatedNamespace, KubeFed would delete the copies of whatever is still federated there.
    pub async fn leave_namespace(&self) -> Result<()> {
        let Some((name, namespace)) = self
            .outline
            .handover
            .as_ref()
            .and_then(|handover| Some((&handover.host, handover.namespace.as_ref()?)))
        else {
            return Ok(());
        };
        let host = Host::open(
            &self.worker.backend.fleet,
            &self.worker.context.caller,
            name,
        )
        .await?;
        let left = host.contents(&namespace.key.namespace).await?;
        if !left.is_empty() {
            let left = some_of(left.iter().map(|(key, ..)| key));
            return self
                .worker
                .log(format!(
                    "{} stays, because {left} has been federated since the plan",
                    namespace.key
                ))
                .await;
        }
        let host = self.worker.plane.on(host.api);
        self.delete_orphaning(&host, namespace).await?;
        self.until_gone(&host, namespace).await
    }

    async fn delete_orphaning(&self, host: &Writer, original: &Original) -> Result<()> {
        let key = &original.key;
        self.worker
            .log(format!(
                "orphaning and deleting {key} on {}",
                host.cluster()
            ))
            .await?;
        let annotate = |stored: &Value| {
            original.check(host, stored)?;
            Ok((stored.annotation(ORPHAN) != "true")
                .then(|| json!({"metadata": {"annotations": {ORPHAN: "true"}}})))
        };
        match host.amend(key, annotate).await? {
            // Were the annotation removed in between, as by a GitOps tool, KubeFed would delete the copies.
            Some(annotated) if !annotated.is_being_deleted() => {
                host.delete_unchanged(&key.kind, &annotated).await
            }
            _ => Ok(()),
        }
    }

    async fn until_gone(&self, host: &Writer, original: &Original) -> Result<()> {
        let is_gone = || async { Ok(unchanged(host, original).await?.is_none()) };
        let awaited = format!("KubeFed's controller to finalize {}", original.key);
        self.worker.wait_for(awaited, is_gone).await
    }
}

/// The Federated object, unless it is gone.
async fn unchanged(host: &Writer, original: &Original) -> Result<Option<Value>> {
    let found = host.lookup(&original.key).await?;
    found
        .iter()
        .try_for_each(|stored| original.check(host, stored))?;
    Ok(found)
}

impl Original {
    /// A deletion raises the generation too.
    fn check(&self, host: &Writer, stored: &Value) -> Result<()> {
        let is_orphaning = stored.is_being_deleted() && stored.annotation(ORPHAN) == "true";
        if stored.uid() == self.uid
            && (is_orphaning || stored["metadata"]["generation"] == self.generation)
        {
            return Ok(());
        }
        let message = format!(
            "{} was edited, deleted or made anew since the plan; stop whatever \
             applies it, and start a new hand-over. Whatever this job's log shows \
             as orphaned is no longer KubeFed's, and needs an ordinary migration",
            self.key
        );
        Err(refusal(Code::ObjectChanged.about(
            &self.key,
            host.cluster(),
            message,
        )))
    }
}
