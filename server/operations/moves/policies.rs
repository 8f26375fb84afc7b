//! A leg's writes to policies: its own copy of a shared one, the placement, and the hold.

use model::cluster_set::ClusterSet;
use model::key::Key;
use model::markers::{claimant, claiming};
use model::moves::{Clusters, policy, typed as typed_placement};
use model::object::Object;
use model::policy::Policy;
use serde_json::{Value, json};

use super::copies::claim;
use super::leg::LegRun;
use crate::base::concurrent::each_at_once;
use crate::base::error::Result;
use crate::fleet::typed;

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
        let members = self.worker.backend.fleet.member_names().await?;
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

    /// Karmada passes nothing on from a Lazy policy.
    async fn align(&self, key: &Key, lazy: &Policy) -> Result<()> {
        self.amend(key, |binding| {
            let mut patch = policy::placing(binding, &lazy["spec"]["placement"]);
            patch["metadata"] = claiming(lazy)["metadata"].take();
            patch["spec"]["suspension"] = lazy.spec.suspension.clusters().suspension_patch();
            Some(patch)
        })
        .await
    }

    /// Holds these of the sources, and no other. Returns the leg's policy, if there is one.
    pub(super) async fn hold(&self, held: &Clusters) -> Result<Option<Policy>> {
        let (sources, members) = (
            self.origin().names(),
            self.worker.backend.fleet.member_names().await?,
        );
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

    /// Karmada's write of an earlier version could land on top of the next change, and it resets the preserve flag too.
    pub(super) async fn until_policy_is_applied(&self, key: &Key) -> Result<()> {
        let name = &self.leg.policy;
        let is_applied = || async {
            let policy: Option<Policy> = self.worker.karmada.lookup(name).await?;
            let binding = self.binding(key).await?;
            Ok(policy
                .zip(binding)
                .is_none_or(|(policy, binding)| !policy.is_ahead_of(&binding)))
        };
        let awaited = format!("{name} to reach {key}");
        self.worker.wait_for(awaited, is_applied).await
    }
}
