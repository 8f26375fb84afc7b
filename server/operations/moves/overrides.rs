//! A move's writes to overrides: the count that an autoscaled workload starts with, and the values that a target inherits.

use model::moves::overrides::{self, Inheritance};
use model::moves::pin;
use model::moves::progress::starting_count;
use model::moves::steering::Shares;
use model::object::Object;
use model::workload;
use serde_json::json;

use super::leg::LegRun;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;
use crate::fleet::typed;

impl LegRun<'_> {
    pub(super) async fn set_starting_count(&self) -> Result<()> {
        let (worker, leg) = (self.worker, &self.leg);
        let Some(name) = &leg.starter else {
            return Ok(());
        };
        let mut counts = Shares::new();
        for (cluster, share) in self.origin().clusters {
            let live = worker
                .member(&cluster)
                .lookup(&leg.head)
                .await
                .ok()
                .flatten();
            counts.insert(
                cluster,
                live.as_ref()
                    .and_then(workload::count)
                    .and_then(|count| count.try_into().ok())
                    .unwrap_or(share),
            );
        }
        let Some(count) = starting_count(leg, &counts) else {
            return Ok(());
        };
        worker
            .log(format!(
                "{}: it starts with {count} replicas, as its autoscaler has set",
                leg.head
            ))
            .await?;
        let mut starter = overrides::starter(
            name,
            &leg.head,
            &(&leg.arriving - &self.origin().names()),
            count,
        );
        starter.set_metadata("annotations", pin::MOVED_BY, worker.context.job_id());
        worker
            .plane
            .create(&name.kind, &starter)
            .await
            .none_if(Reason::AlreadyExists)
            .map(drop)
    }

    pub(super) async fn drop_starting_count(&self) -> Result<()> {
        let Some(name) = &self.leg.starter else {
            return Ok(());
        };
        match self
            .worker
            .plane
            .lookup(name)
            .await?
            .filter(|stored| pin::mover(stored).is_some())
        {
            Some(stored) => self.worker.plane.delete_same(&name.kind, &stored).await,
            None => Ok(()),
        }
    }
}

/// The rules address only clusters that the objects have yet to come to, so no member changes.
pub async fn inherit(worker: &Worker<'_>, inheritances: &[Inheritance]) -> Result<()> {
    if inheritances.is_empty() {
        return Ok(());
    }
    let mut reader = worker.reader().await?;
    reader
        .read_whole(
            inheritances
                .iter()
                .map(|inheritance| inheritance.object.clone())
                .collect(),
        )
        .await?;
    for Inheritance {
        object,
        source,
        target,
        policy: name,
    } in inheritances
    {
        let Some(policy) = overrides::inherited(&reader.snapshot, object, source, target)
            .into_iter()
            .find(|policy| policy.key() == *name)
        else {
            continue;
        };
        worker
            .log(format!(
                "{object}: giving {target} the overrides of {source}, in {name}"
            ))
            .await?;
        let stored = match reader.snapshot.overrides.get(name) {
            Some(seen) => {
                worker
                    .plane
                    .patch_unchanged(
                        &name.kind,
                        seen,
                        &json!({"spec": {"overrideRules": policy["spec"]["overrideRules"]}}),
                    )
                    .await?
            }
            None => worker.plane.create(&name.kind, &policy).await?,
        };
        reader
            .snapshot
            .overrides
            .insert(name.clone(), typed(stored)?);
    }
    Ok(())
}

/// Takes inherited values away from each target that does not have the object.
pub async fn forget(worker: &Worker<'_>, inheritances: &[Inheritance]) -> Result<()> {
    for Inheritance {
        object,
        target,
        policy,
        ..
    } in inheritances
    {
        if worker
            .karmada
            .binding(object)
            .await?
            .is_none_or(|binding| !binding.clusters().contains(target.as_str()))
        {
            worker
                .tidy(policy, &[(object, Some(vec![target.as_str()]))])
                .await?;
        }
    }
    Ok(())
}
