//! Gives a workload's own copy of a shared policy up again, once the two place alike.

use std::collections::{BTreeMap, BTreeSet};

use model::adoption::tool;
use model::binding::Binding;
use model::key::Key;
use model::markers::{self, claimant, claimed_by};
use model::moves::policy;
use model::object::Object;
use model::policy::Policy;
use serde_json::{Value, json};

use super::itinerary::{Itinerary, Merging};
use crate::base::concurrent::each_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;
use crate::jobs::{JobUpdate, Probe};

/// The note that says that shared policies may have been edited.
const MERGING: &str = "merging";

/// Moves the claim itself. Karmada drops one that names a policy which it has yet to see, so this may be due again.
pub async fn claim(worker: &Worker<'_>, key: &Key, policy: &Policy) -> Result<()> {
    let change = |template: &Value| {
        Ok((claimant(template) != Some(policy.key())).then(|| markers::claiming(policy)))
    };
    worker.plane.amend(key, change).await.map(drop)
}

/// Gives the objects of a copy back to the policy that it was made from, if that now places them alike.
///
/// Karmada may not have seen the placement of an origin that `was_edited`, so the scheduler is kept off until it has.
pub async fn rejoin(worker: &Worker<'_>, copy: Option<Policy>, was_edited: bool) -> Result<()> {
    let Some((copy, name)) =
        copy.and_then(|copy| policy::origin_of(&copy).map(|name| (copy, name)))
    else {
        return Ok(());
    };
    let Some(origin) = worker
        .karmada
        .lookup::<Policy>(&name)
        .await?
        .filter(|origin| policy::is_spent(&copy, origin))
    else {
        return Ok(());
    };
    let mut objects = Vec::new();
    for selector in &copy.spec.resource_selectors {
        let kind = worker
            .plane
            .resolve_kind(&selector.api_version, &selector.kind)
            .await?;
        let key = Key::new(&kind, copy.namespace(), &selector.name);
        match worker.plane.lookup(&key).await? {
            Some(template) if !origin.selects(&template) => return Ok(()),
            template => objects.extend(template.map(|_| key)),
        }
    }
    worker
        .log(format!(
            "giving the objects of {} back to {name}",
            copy.key()
        ))
        .await?;
    let scheduling =
        |is_suspended: Option<bool>| json!({"spec": {"suspension": {"scheduling": is_suspended}}});
    for key in &objects {
        if !was_edited || origin.is_lazy() {
            claim(worker, key, &origin).await?;
            continue;
        }
        worker
            .plane
            .merge(&key.binding(), &scheduling(Some(true)))
            .await?;
        let has_followed = || async {
            claim(worker, key, &origin).await?;
            let has_it = |binding: &Binding| {
                markers::has_claim_of(binding, &origin)
                    && binding.spec.placement.as_ref() == Some(&origin.spec.placement)
            };
            Ok(Probe::ready_if(
                worker
                    .karmada
                    .binding(key)
                    .await?
                    .as_ref()
                    .is_none_or(has_it),
                || format!("{name} to reach {key}"),
            ))
        };
        let outcome = worker.until(has_followed).await;
        worker
            .plane
            .merge(&key.binding(), &scheduling(None))
            .await?;
        outcome?;
    }
    worker.delete(&copy.key(), &copy).await
}

/// Gives each shared policy the placement that all its objects have moved to, and takes their copies of it away.
pub async fn merge(worker: &Worker<'_>, itinerary: &Itinerary) -> Result<()> {
    if itinerary.merging == Merging::None {
        return Ok(());
    }
    let names: BTreeSet<_> = itinerary
        .legs
        .iter()
        .map(|leg| leg.policy.clone())
        .collect();
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for copy in worker
        .karmada
        .lookup_all::<Policy>(names)
        .await?
        .into_values()
    {
        let origin = policy::origin_of(&copy)
            .filter(|origin| origin.kind.namespaced || itinerary.merging == Merging::All);
        origin
            .into_iter()
            .for_each(|origin| copies.entry(origin).or_default().push(copy.clone()));
    }
    for (name, copies) in copies {
        let Some(origin) = worker.karmada.lookup::<Policy>(&name).await? else {
            continue;
        };
        let placement = &copies[0]["spec"]["placement"];
        let are_alike = copies
            .iter()
            .all(|copy| copy.spec.placement == copies[0].spec.placement && policy::is_free(copy));
        // A GitOps tool would put the old placement back, and nothing would be pinned then.
        let is_editable = policy::is_free(&origin) && tool(&origin).is_none() && !origin.is_lazy();
        if origin.spec.placement != copies[0].spec.placement {
            if !are_alike
                || !is_editable
                || !worker
                    .karmada
                    .bindings(&name.namespace, &claimed_by(&origin))
                    .await?
                    .is_empty()
            {
                continue;
            }
            let event = JobUpdate::event(format!(
                "giving {name} the placement that all its objects have moved to"
            ));
            worker
                .context
                .record(JobUpdate {
                    note: Some((MERGING.to_owned(), true.into())),
                    ..event
                })
                .await?;
            let patch = policy::placing(&origin, placement);
            worker
                .plane
                .patch_unchanged(&name.kind, &origin, &patch)
                .await
                .none_if(Reason::Forbidden)?;
        }
        each_at_once(copies, |copy| rejoin(worker, Some(copy), true)).await?;
    }
    Ok(())
}

/// A merge that has begun may have left the scheduler off.
pub async fn finish_merging(worker: &Worker<'_>, itinerary: &Itinerary) -> Result<()> {
    match worker.context.note::<bool>(MERGING).await? {
        Some(_) => merge(worker, itinerary).await,
        None => Ok(()),
    }
}
