//! The writes that set and lift a pause. Each may be repeated, and all may be rehearsed.

use std::time::Duration;

use model::key::{Key, key_of};
use model::markers;
use model::policies::{may_select, selects};
use serde_json::{Value, json};

use super::cover::Cover;
use super::layout::Layout;
use super::ledger::Ledger;
use super::reach::Reach;
use super::split;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::patience::look_until;
use crate::engine::holdings::{Holding, claimant};
use crate::fleet::{ControlPlane, Edit};
use crate::jobs::Context;

/// Splitting and rejoining take several writes, so pauses change one at a time.
pub const TURN: &str = "pauses";

/// Karmada gives no sign of having seen a new policy, and drops a claim that names one it has not.
const NOTICE_TIME: Duration = Duration::from_secs(1);
/// After this, the call's own confirmation tells what Karmada has not done.
const CLAIM_PATIENCE: Duration = Duration::from_secs(15);

pub struct Writer<'a> {
    pub plane: ControlPlane,
    /// Absent in a rehearsal.
    pub job: Option<&'a Context>,
    pub layout: &'a Layout,
    pub members: &'a [String],
}

impl Writer<'_> {
    pub async fn hold(&self, cover: &Cover, id: &str, reach: &Reach) -> Result<()> {
        // Policies first: a follower that is held alone would only be missed, but a workload shipped.
        let carriers = cover.coverage.policies.iter().chain(&cover.bindings);
        several_at_once(carriers.map(|key| self.enter(key, id, reach))).await?;
        several_at_once(
            cover
                .splits
                .iter()
                .map(|(template, origin)| self.split(template, origin, id, reach)),
        )
        .await?;
        Ok(())
    }

    /// Leaves the pause holding only `left`, wherever it is entered.
    pub async fn lift(&self, id: &str, left: &Reach) -> Result<()> {
        let has_it = |carrier: &Value| Ledger::of(carrier).pauses.contains_key(id);
        // Dependencies first, so that no new pod starts with the old configuration.
        let bindings = self
            .layout
            .holdings
            .values()
            .filter(|it| has_it(&it.binding));
        let bindings = Vec::from_iter(bindings.map(Holding::binding_key));
        several_at_once(bindings.iter().map(|key| self.enter(key, id, left))).await?;
        let policies = self.layout.policies.iter().filter(|(_, it)| has_it(it));
        several_at_once(policies.map(|(key, _)| self.enter(key, id, left))).await?;

        let is_due = |copy: &Value| has_it(copy) || Ledger::of(copy).pauses.is_empty();
        let copies = self.layout.policies.iter().filter(|(_, it)| is_due(it));
        let copies =
            Vec::from_iter(copies.filter_map(|(key, it)| Some((key, split::origin_of(it)?))));
        several_at_once(
            copies
                .iter()
                .map(|(copy, origin)| self.rejoin(copy, origin)),
        )
        .await
        .map(drop)
    }

    async fn log(&self, message: String) -> Result<()> {
        match self.job {
            Some(job) => job.log(message).await,
            None => Ok(()),
        }
    }

    /// Makes a carrier's ledger show the pause with this reach.
    async fn enter(&self, key: &Key, id: &str, reach: &Reach) -> Result<()> {
        self.log(match reach.is_empty() {
            true => format!("taking the pause off {key}"),
            false => format!("holding {key} in {reach}"),
        })
        .await?;
        let patch = |carrier: &Value, ledger: Ledger| ledger.patch(carrier, self.members);
        let entered = |carrier: &Value| {
            let mut ledger = Ledger::of(carrier);
            ledger.set(id, reach);
            if let Some(origin) = split::origin_of(carrier) {
                ledger.inherited = self
                    .layout
                    .policies
                    .get(&origin)
                    .map(Ledger::of)
                    .unwrap_or_default()
                    .external;
            }
            ledger
        };
        // Karmada passes nothing on from a Lazy policy. Its bindings come first, since only a policy
        // that still has the pause in its ledger is found again after a crash.
        if let Some(policy) = self.layout.policies.get(key).filter(|it| is_lazy(it)) {
            let mut changed = policy.clone();
            json_patch::merge(
                &mut changed,
                &patch(policy, entered(policy)).unwrap_or(json!({})),
            );
            let governed = self
                .layout
                .holdings
                .values()
                .filter(|it| it.policy().as_ref() == Some(key));
            several_at_once(governed.map(|holding| self.align(holding, &changed))).await?;
        }
        let amended = self.plane.amend(&key.kind, key.place(), |carrier| {
            Ok(patch(carrier, entered(carrier)))
        });
        amended.await.map(drop)
    }

    /// Gives a binding its Lazy policy's suspension and claim. An edit of the template would do that
    /// too, but would also put the policy's waiting placement into effect.
    async fn align(&self, holding: &Holding, policy: &Value) -> Result<()> {
        // The binding may still hold what someone has since taken off the policy.
        let present = self.layout.carrier_of(holding);
        let own = Reach::suspended_by(&holding.binding)
            .less(&Reach::suspended_by(present))
            .less(&Ledger::of(present).paused());
        let suspension = Reach::suspended_by(policy)
            .or(&own)
            .expressible(self.members)
            .suspension_patch();
        let mut patch = json!({"metadata": {}, "spec": {"suspension": suspension}});
        markers::claim(&mut patch, policy);
        self.merge(&holding.binding_key(), &patch).await
    }

    async fn split(&self, template: &Key, origin: &Key, id: &str, reach: &Reach) -> Result<()> {
        let others = self
            .layout
            .policies
            .iter()
            .filter(|(key, _)| *key != origin);
        let rivals = Vec::from_iter(
            others
                .map(|(_, it)| it)
                .filter(|it| may_select(it, &template.reference())),
        );
        let origin = self
            .layout
            .policies
            .get(origin)
            .ok_or_else(|| Error::internal("a split has no origin"))?;
        let mut copy = split::copy(origin, &rivals, template, id);
        let mut ledger = Ledger::of(origin);
        ledger.inherited = std::mem::take(&mut ledger.external);
        ledger.set(id, reach);
        let patch = ledger.patch(&copy, self.members).unwrap_or(json!({}));
        json_patch::merge(&mut copy, &patch);
        let key = key_of(&copy);
        self.log(format!(
            "holding {template} in {reach}, under its own {key}"
        ))
        .await?;
        let stored = match self.plane.create(&key.kind, &copy).await {
            Err(error) if error.reason == Reason::AlreadyExists => {
                self.plane.get(&key.kind, &key.namespace, &key.name).await?
            }
            created => created?,
        };
        if self.job.is_some() && !rivals.is_empty() {
            tokio::time::sleep(NOTICE_TIME).await;
        }
        self.hand_over(template, &stored).await
    }

    /// Gives a split object back to its policy, and deletes the copy, unless that still holds it.
    async fn rejoin(&self, copy: &Key, origin: &Key) -> Result<()> {
        let (Some(stored), found) =
            tokio::try_join!(self.plane.lookup(copy), self.plane.lookup(origin))?
        else {
            return Ok(());
        };
        if !split::is_spent(
            &Ledger::of(&stored),
            &found.as_ref().map(Ledger::of).unwrap_or_default(),
        ) {
            return Ok(());
        }
        self.log(format!("giving the object of {copy} back to {origin}"))
            .await?;
        let bound = self
            .layout
            .holdings
            .keys()
            .find(|key| split::is_for(&stored, key));
        if let (Some(key), Some(policy)) = (bound, &found)
            && let Some(template) = self.plane.lookup(key).await?
            && claimant(&template).as_ref() == Some(copy)
            && selects(policy, &template)
        {
            // On some Karmada releases a binding keeps its suspension under a policy that has none at all.
            if policy["spec"]["suspension"].is_null() {
                self.merge(origin, &json!({"spec": {"suspension": {}}}))
                    .await?;
            }
            self.hand_over(key, policy).await?;
        }
        self.plane.delete_same(&copy.kind, &stored).await
    }

    /// Moves the claim itself. Left to choose, Karmada might pick a policy that was made since.
    async fn hand_over(&self, template: &Key, policy: &Value) -> Result<()> {
        let mut patch = json!({"metadata": {}});
        markers::claim(&mut patch, policy);
        self.merge(template, &patch).await?;
        let Some(holding) = self.layout.holdings.get(template) else {
            return Ok(());
        };
        if is_lazy(policy) {
            self.align(holding, policy).await?;
        }
        if self.job.is_none() {
            return Ok(());
        }
        // Until the binding follows, whoever reads it would take the old policy's suspension for the binding's own.
        let (binding, name) = (holding.binding_key(), Some(key_of(policy)));
        let has_followed = || async {
            let (now, bound) =
                tokio::try_join!(self.plane.lookup(template), self.plane.lookup(&binding))?;
            if now.as_ref().is_some_and(|it| claimant(it) != name) {
                self.merge(template, &patch).await?;
                return Ok(false);
            }
            Ok(now.is_none() || bound.is_none_or(|it| claimant(&it) == name))
        };
        look_until(CLAIM_PATIENCE, has_followed, |has| *has)
            .await
            .map(drop)
    }

    async fn merge(&self, key: &Key, patch: &Value) -> Result<()> {
        match self
            .plane
            .write(&key.kind, key.place(), Edit::MERGE, patch)
            .await
        {
            Err(error) if error.reason != Reason::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

fn is_lazy(policy: &Value) -> bool {
    policy["spec"]["activationPreference"] == "Lazy"
}
