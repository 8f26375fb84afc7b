//! A leg's writes to policies: its own copy of a shared one, the placement, the hold, and overrides.

use std::collections::{BTreeMap, BTreeSet};

use model::adoption::tool;
use model::binding::Binding;
use model::cluster_set::ClusterSet;
use model::key::Key;
use model::markers::{self, claimant, claimed_by};
use model::moves::overrides::{self, Inheritance};
use model::moves::progress::starting_count;
use model::moves::steering::Shares;
use model::moves::{Clusters, pin, policy, typed as typed_placement};
use model::object::Object;
use model::policy::Policy;
use model::workload;
use serde_json::{Value, json};

use super::itinerary::{Itinerary, Merging};
use super::leg::LegRun;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;
use crate::fleet::typed;
use crate::jobs::{JobUpdate, Probe};

/// The note that says that shared policies may have been edited.
const MERGING: &str = "merging";

impl LegRun<'_> {
    /// Gives the objects the new placement, and in the same write holds what it may shrink.
    pub(super) async fn write_policy(&self) -> Result<()> {
        let (worker, leg) = (self.worker, &self.leg);
        let [before, after] = [&leg.before, &leg.after].map(typed_placement);
        if !leg.runs_pods && before == after {
            return Ok(());
        }
        let mut held = self.origin().names();
        held.retain(|cluster| {
            leg.runs_pods
                && (before.divides_replicas()
                    || after.divides_replicas()
                    || leg.leaving.contains(cluster))
        });
        let members = self.member_names().await?;
        let patch = |stored: &Value| {
            let mut patch = policy::holding(stored, &self.origin().names(), &held, &members);
            let placing = policy::placing(stored, &leg.after);
            placing
                .pointer("/spec/placement")
                .into_iter()
                .for_each(|placement| patch["spec"]["placement"] = placement.clone());
            patch
        };
        let change = |stored: &Value| {
            let present = typed_placement(&stored["spec"]["placement"]);
            let is_other = present != before && present != after
                || !self.is_reverting() && !typed::<Policy>(stored.clone())?.may_select(&leg.head);
            match is_other || stored.is_being_deleted() {
                true if !self.is_reverting() => {
                    Err(self.fault(&format!("{} has changed since the plan", leg.policy)))
                }
                _ => Ok(Some(patch(stored)).filter(|patch| *patch != json!({}))),
            }
        };
        let stored = match worker.plane.amend(&leg.policy, change).await? {
            Some(stored) => stored,
            None if self.is_reverting() => {
                return each_at_once(Vec::from_iter(leg.objects()), |key| {
                    self.restore_if_unclaimed(key)
                })
                .await;
            }
            None => {
                let mut copy = policy::copy(
                    &self
                        .present_policy(&leg.head)
                        .await?
                        .ok_or_else(|| self.fault("its template or its policy has been deleted"))?,
                    leg,
                );
                let patch = patch(&copy);
                json_patch::merge(&mut copy, &patch);
                worker
                    .log(format!("{}: giving it its own {}", leg.head, leg.policy))
                    .await?;
                worker.plane.create(&leg.policy.kind, &copy).await?
            }
        };
        let stored: Policy = typed(stored)?;
        let claims = policy::origin_of(&stored).is_some() && !self.is_reverting();
        let held = ClusterSet::of(held.iter().filter(|_| !self.is_reverting()));
        let has_arrived = async |key: &Key| {
            let Some(binding) = self.binding(key).await? else {
                return Ok(true);
            };
            let is_claimed = !claims || claimant(&binding).as_ref() == Some(&leg.policy);
            let has_it = is_claimed
                && binding.spec.placement.as_ref() == Some(&after)
                && held
                    .difference(&binding.spec.suspension.clusters())
                    .is_empty();
            if !has_it
                && self.is_reverting()
                && self
                    .present_policy(key)
                    .await?
                    .is_none_or(|policy| policy.key() != leg.policy)
            {
                return Ok(true);
            } else if !has_it && claims {
                claim(worker, key, &stored).await?;
            }
            if !has_it && stored.is_lazy() {
                self.align(key, &stored).await?;
            }
            Ok(has_it)
        };
        let has_arrived = &has_arrived;
        let wait = |key| {
            worker.wait_for(format!("{} to reach {key}", leg.policy), move || {
                has_arrived(key)
            })
        };
        each_at_once(Vec::from_iter(leg.objects()), wait).await
    }

    /// The policy that has claimed a template.
    pub(super) async fn present_policy(&self, key: &Key) -> Result<Option<Policy>> {
        match self
            .worker
            .plane
            .lookup(key)
            .await?
            .as_ref()
            .and_then(claimant)
        {
            Some(name) => self.worker.karmada.lookup(&name).await,
            None => Ok(None),
        }
    }

    /// A binding keeps the last settings of a policy that has been deleted.
    async fn restore_if_unclaimed(&self, key: &Key) -> Result<()> {
        if self.present_policy(key).await?.is_some() {
            return Ok(());
        }
        self.amend(key, |binding| {
            let mut patch = policy::placing(binding, &self.leg.after);
            patch["spec"]["suspension"] = ClusterSet::NONE.suspension_patch();
            Some(patch)
        })
        .await
    }

    async fn member_names(&self) -> Result<Vec<String>> {
        let members = self.worker.backend.fleet.members(&[]).await?;
        Ok(members
            .iter()
            .map(|member| member.name().to_owned())
            .collect())
    }

    /// Karmada passes nothing on from a Lazy policy.
    async fn align(&self, key: &Key, lazy: &Policy) -> Result<()> {
        self.amend(key, |binding| {
            let mut patch = policy::placing(binding, &lazy["spec"]["placement"]);
            patch["metadata"] = policy::claiming(lazy)["metadata"].take();
            patch["spec"]["suspension"] = lazy.spec.suspension.clusters().suspension_patch();
            Some(patch)
        })
        .await
    }

    /// Holds these of the sources, and no other. Returns the leg's policy, if there is one.
    pub(super) async fn hold(&self, held: &Clusters) -> Result<Option<Policy>> {
        let (sources, members) = (self.origin().names(), self.member_names().await?);
        let change = |stored: &Value| {
            Ok(Some(policy::holding(stored, &sources, held, &members))
                .filter(|patch| self.leg.runs_pods && *patch != json!({})))
        };
        let stored: Option<Policy> = self
            .worker
            .plane
            .amend(&self.leg.policy, change)
            .await?
            .map(typed)
            .transpose()?;
        if let Some(lazy) = stored
            .as_ref()
            .filter(|policy| policy.is_lazy() && self.leg.runs_pods)
        {
            each_at_once(Vec::from_iter(self.leg.objects()), |key| {
                self.align(key, lazy)
            })
            .await?;
        }
        Ok(stored)
    }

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

/// Moves the claim itself. Karmada drops one that names a policy which it has yet to see, so this may be due again.
async fn claim(worker: &Worker<'_>, key: &Key, policy: &Policy) -> Result<()> {
    let change = |template: &Value| {
        Ok((claimant(template) != Some(policy.key())).then(|| policy::claiming(policy)))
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
                let mut claimed = Value::clone(binding);
                markers::claim(&mut claimed, &origin);
                claimed == **binding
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
