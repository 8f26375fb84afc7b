//! The writes that set and lift a pause. Each may be repeated, and all may be dry runs.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use model::cluster::Cluster;
use model::cluster_set::ClusterSet;
use model::key::Key;
use model::kinds::policy_types;
use model::markers::{claimant, claiming, has_claim_of};
use model::object::Object;
use model::pause::ledger::{Ledger, has_pause};
use model::pause::split;
use model::placement::Placement;
use model::policy::Policy;
use model::predict::Change;
use model::snapshot::{Chain, Snapshot};
use serde::Deserialize;
use serde_json::{Value, json};

use super::suspensions::Suspensions;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::base::wait::wait;
use crate::engine::pauses::PauseRecord;
use crate::engine::settling::let_settle;
use crate::engine::{Plan, Reader};
use crate::fleet::{Writer, typed};
use crate::jobs::Context;

/// Splitting and rejoining take several writes, so pauses change one at a time.
pub const TURN: &str = "pauses";

/// Karmada gives no sign of having seen a new policy, and drops a claim that names one it has not.
const NOTICE_TIME: Duration = Duration::from_secs(1);
/// After this, the call's own confirmation tells what Karmada has not done.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(15);
/// How many of a namespace's policies get a dry run before a pause that is carried out at once.
const MOST_TRIALS: usize = 20;

pub struct Suspender<'a> {
    plane: &'a Writer,
    /// Absent in a dry run.
    job: Option<&'a Context>,
    snapshot: &'a Snapshot,
    members: Vec<String>,
    /// Those that the caller may know.
    known: Vec<String>,
    /// By policy, the bindings that Karmada has yet to copy it to.
    behind: BTreeMap<Key, Vec<Key>>,
    /// In a plan that is carried out at once: how many policies have been tried, by namespace.
    trials: Option<Mutex<BTreeMap<String, usize>>>,
}

impl<'a> Suspender<'a> {
    pub fn new(plane: &'a Writer, job: Option<&'a Context>, reader: &'a Reader) -> Self {
        let mut behind = BTreeMap::<_, Vec<_>>::new();
        for (template, _, binding) in reader.snapshot.bound() {
            if let Some(key) = claimant(binding)
                && let Some(policy) = reader.snapshot.policies.get(&key)
                && policy.is_ahead_of(binding)
            {
                behind.entry(key).or_default().push(template.binding());
            }
        }
        Self {
            plane,
            job,
            snapshot: &reader.snapshot,
            members: reader.member_names(),
            known: reader.known_members(),
            behind,
            trials: None,
        }
    }

    /// For the plan of a pause, which writes each policy once, and takes all back if one is refused. A resume does neither.
    pub fn sampling(plan: &'a Plan) -> Self {
        Self {
            trials: (!plan.is_shown()).then(Mutex::default),
            ..Self::new(&plan.writer, None, &plan.reader)
        }
    }

    /// Whether enough of a policy's neighbours have been tried. A freeze would otherwise wait for thousands of dry runs.
    fn has_tried_enough(&self, policy: &Key) -> bool {
        self.trials.as_ref().is_some_and(|trials| {
            let mut trials = trials.lock().unwrap_or_else(PoisonError::into_inner);
            let count = trials.entry(policy.namespace.clone()).or_default();
            *count += 1;
            *count > MOST_TRIALS
        })
    }

    /// Lifts a pause in `clusters`, and leaves its record with those that it still holds.
    pub async fn narrow(&self, record: &mut PauseRecord, clusters: &ClusterSet) -> Result<()> {
        let left = record.terms.clusters.difference(clusters);
        // A pause of all clusters is over once it is resumed wherever its objects are.
        let is_over = match left {
            ClusterSet::Only(_) => false,
            ClusterSet::AllBut(_) if record.is_freeze() => left.among(&self.members).is_empty(),
            ClusterSet::AllBut(_) => {
                let placed = self.snapshot.instances(&ClusterSet::ALL, |key, chain| {
                    record.terms.coverage.has(key, chain)
                });
                !placed.is_empty() && placed.iter().all(|(_, cluster)| !left.contains(cluster))
            }
        };
        record.terms.clusters = if is_over { ClusterSet::NONE } else { left };
        self.lift(&record.id, &record.terms.clusters).await
    }

    pub async fn hold(
        &self,
        suspensions: &Suspensions,
        id: &str,
        held_in: &ClusterSet,
    ) -> Result<()> {
        // Policies first: a follower that is held alone would only be missed, but a workload shipped.
        let suspended = suspensions
            .coverage
            .policies
            .iter()
            .chain(&suspensions.bindings);
        let hold = async |key: &Key| {
            self.log(format!("holding {key} in {held_in}")).await?;
            self.enter(key, id, held_in).await
        };
        each_at_once(suspended, &hold).await?;
        each_at_once(&suspensions.splits, |(template, origin)| {
            self.split(template, origin, id, held_in)
        })
        .await?;
        Ok(())
    }

    /// Leaves the pause holding only `left`, wherever it is entered.
    async fn lift(&self, id: &str, left: &ClusterSet) -> Result<()> {
        let has_it = |object: &Value| Ledger::of(object).pauses.contains_key(id);
        let lift = async |key: &Key| {
            // What is left is not named, since it may be in members that this caller may not know.
            let doing = if left.is_empty() {
                "taking the pause off"
            } else {
                "narrowing the pause on"
            };
            self.log(format!("{doing} {key}")).await?;
            self.enter(key, id, left).await
        };
        // Dependencies first, so that no new pod starts with the old configuration.
        let bindings = self
            .snapshot
            .bound()
            .filter(|(_, _, binding)| has_it(binding));
        let bindings: Vec<_> = bindings.map(|(key, ..)| key.binding()).collect();
        each_at_once(bindings.iter(), &lift).await?;
        let policies = self
            .snapshot
            .policies
            .iter()
            .filter(|(_, policy)| has_it(policy));
        each_at_once(policies, |(key, _)| lift(key)).await?;

        // An earlier attempt may have taken the pause off a copy, and died before deleting it.
        let is_nearby = |copy: &Policy| {
            !copy.namespace().is_empty()
                || self
                    .snapshot
                    .chains
                    .keys()
                    .any(|key| split::is_for(copy, key))
        };
        let is_due = |copy: &Policy| has_it(copy) || (!has_pause(copy) && is_nearby(copy));
        let copies = self
            .snapshot
            .policies
            .iter()
            .filter(|(_, policy)| is_due(policy));
        let copies: Vec<_> = copies
            .filter_map(|(key, policy)| Some((key, split::origin_of(policy)?)))
            .collect();
        each_at_once(copies.iter(), |(copy, origin)| self.rejoin(copy, origin)).await
    }

    /// The members to list in an object's suspension. A team reads that list, so it has none that they may not know, unless the policy can place there.
    fn members_for(&self, holder: &Value) -> Vec<String> {
        let placement = Placement::deserialize(&holder["spec"]["placement"]).ok();
        let suspended = ClusterSet::suspended_by(holder);
        let is_listed_already =
            |name: &str| suspended != ClusterSet::ALL && suspended.contains(name);
        let is_listed = |(name, cluster): &(&String, &Cluster)| {
            self.known.contains(name)
                || is_listed_already(name)
                || placement
                    .iter()
                    .flat_map(Placement::groups)
                    .any(|group| group.admits(cluster))
        };
        self.snapshot
            .clusters
            .iter()
            .filter(is_listed)
            .map(|(name, _)| name.clone())
            .collect()
    }

    async fn log(&self, message: String) -> Result<()> {
        match self.job {
            Some(job) => job.log(message).await,
            None => Ok(()),
        }
    }

    /// Makes an object's ledger show the pause with this set.
    async fn enter(&self, key: &Key, id: &str, held_in: &ClusterSet) -> Result<()> {
        let patch =
            |object: &Value, ledger: Ledger| ledger.patch(object, &self.members_for(object));
        let entered = |object: &Value| {
            let mut ledger = Ledger::of(object);
            ledger.set(id, held_in);
            if let Some(origin) = split::origin_of(object) {
                ledger.inherited = self
                    .snapshot
                    .policies
                    .get(&origin)
                    .map(|policy| Ledger::of(policy))
                    .unwrap_or_default()
                    .external;
            }
            ledger
        };
        // Karmada passes nothing on from a Lazy policy. Its bindings come first, since only a policy
        // that still has the pause in its ledger is found again after a crash.
        if let Some(policy) = self
            .snapshot
            .policies
            .get(key)
            .filter(|policy| policy.is_lazy())
        {
            let mut changed = Value::clone(policy);
            json_patch::merge(
                &mut changed,
                &patch(policy, entered(policy)).unwrap_or(json!({})),
            );
            let governed = self
                .snapshot
                .bound()
                .filter(|(_, chain, _)| chain.policy().as_ref() == Some(key));
            each_at_once(governed, |(template, chain, _)| {
                self.align(template, chain, &changed)
            })
            .await?;
        }
        self.let_policy_arrive(key).await?;
        let seen = self.snapshot.policies.get(key).map(|policy| &**policy);
        if let Some(seen) = seen.filter(|_| self.has_tried_enough(key)) {
            let mut changed = seen.clone();
            json_patch::merge(
                &mut changed,
                &patch(seen, entered(seen)).unwrap_or(json!({})),
            );
            self.plane.record(Change::write(key.clone(), changed));
            return Ok(());
        }
        let amended = self
            .plane
            .amend_from(key, seen, |object| Ok(patch(object, entered(object))));
        amended.await.map(drop)
    }

    /// A pause may follow a resume at once, or a resume a pause.
    async fn let_policy_arrive(&self, key: &Key) -> Result<()> {
        let (Some(policy), Some(behind), Some(_)) = (
            self.snapshot.policies.get(key),
            self.behind.get(key),
            self.job,
        ) else {
            return Ok(());
        };
        let_settle(|| async {
            for key in behind {
                let binding = self.plane.lookup(key).await?.map(typed).transpose()?;
                if binding.is_some_and(|binding| policy.is_ahead_of(&binding)) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
        .await
    }

    /// Gives a binding its Lazy policy's suspension and claim. An edit of the template would do that
    /// too, but would also put the policy's waiting placement into effect.
    async fn align(&self, template: &Key, chain: &Chain, policy: &Value) -> Result<()> {
        // The binding may still hold what someone has since taken off the policy.
        let present = self.snapshot.suspender_of(chain);
        let own = chain
            .suspended()
            .difference(&ClusterSet::suspended_by(present))
            .difference(&Ledger::of(present).paused());
        let suspension = ClusterSet::suspended_by(policy)
            .union(&own)
            .expressible(&self.members_for(policy))
            .suspension_patch();
        let mut patch = claiming(policy);
        patch["spec"] = json!({"suspension": suspension});
        self.plane.merge(&template.binding(), &patch).await
    }

    async fn split(
        &self,
        template: &Key,
        origin: &Key,
        id: &str,
        held_in: &ClusterSet,
    ) -> Result<()> {
        let others = self
            .snapshot
            .policies
            .iter()
            .filter(|(key, _)| *key != origin);
        let rivals: Vec<_> = others
            .map(|(_, policy)| policy)
            .filter(|policy| policy.may_select(template))
            .collect();
        let origin = self
            .snapshot
            .policies
            .get(origin)
            .ok_or_else(|| Error::internal("a split has no origin"))?;
        let mut copy = split::copy(origin, &rivals, template, id);
        let mut ledger = Ledger::of(origin);
        ledger.inherited = std::mem::take(&mut ledger.external);
        ledger.set(id, held_in);
        let patch = ledger
            .patch(&copy, &self.members_for(&copy))
            .unwrap_or(json!({}));
        json_patch::merge(&mut copy, &patch);
        let key = Key::new(
            policy_types(template.kind.namespaced)[0],
            copy.namespace(),
            copy.name(),
        );
        self.log(format!(
            "holding {template} in {held_in}, under its own {key}"
        ))
        .await?;
        let stored = match self.plane.create(&key.kind, &copy).await {
            Err(error) if error.reason == Reason::AlreadyExists => self.plane.read(&key).await?,
            created => created?,
        };
        if self.job.is_some() && !rivals.is_empty() {
            tokio::time::sleep(NOTICE_TIME).await;
        }
        self.hand_over(template, &typed(stored)?).await
    }

    /// Gives a split object back to its policy, and deletes the copy, unless that still holds it.
    async fn rejoin(&self, copy: &Key, origin: &Key) -> Result<()> {
        let (stored, found) = tokio::join!(self.plane.current(copy), self.plane.current(origin));
        let Some(stored) = stored? else {
            return Ok(());
        };
        // Whoever may not read a cluster-wide origin has not changed it since the snapshot.
        let as_read = || {
            self.snapshot
                .policies
                .get(origin)
                .map(|policy| Value::clone(policy))
        };
        let found = found.none_if(Reason::Forbidden)?.unwrap_or_else(as_read);
        if !split::is_spent(
            &Ledger::of(&stored),
            &found.as_ref().map(Ledger::of).unwrap_or_default(),
        ) {
            return Ok(());
        }
        let stored: Policy = typed(stored)?;
        let found = found.map(typed::<Policy>).transpose()?;
        self.log(format!("giving the object of {copy} back to {origin}"))
            .await?;
        let bound = self
            .snapshot
            .chains
            .keys()
            .find(|key| split::is_for(&stored, key));
        if let (Some(key), Some(policy)) = (bound, &found)
            && let Some(template) = self.plane.lookup(key).await?
            && claimant(&template).as_ref() == Some(copy)
            && policy.selects(&template)
        {
            self.hand_over(key, policy).await?;
        }
        self.plane.delete_same(&copy.kind, &stored).await
    }

    /// Moves the claim itself. Left to choose, Karmada might pick a policy that was made since.
    async fn hand_over(&self, template: &Key, policy: &Policy) -> Result<()> {
        let patch = claiming(policy);
        self.plane.merge(template, &patch).await?;
        let Some(chain) = self.snapshot.chains.get(template) else {
            return Ok(());
        };
        if policy.is_lazy() {
            self.align(template, chain, policy).await?;
        }
        if self.job.is_none() {
            return Ok(());
        }
        // Until the binding follows, whoever reads it would take the old policy's suspension for the binding's own.
        let binding = template.binding();
        let name = Some(policy.key());
        let has_followed = || async {
            let (now, bound) =
                tokio::try_join!(self.plane.lookup(template), self.plane.lookup(&binding))?;
            if now.as_ref().is_some_and(|now| claimant(now) != name) {
                self.plane.merge(template, &patch).await?;
                return Ok(false);
            }
            let Some(bound) = now.and(bound).filter(|bound| claimant(bound) != name) else {
                return Ok(true);
            };
            // Karmada adds a cluster-wide policy's claim to a binding, and leaves a namespaced one's beside it.
            if has_claim_of(&bound, policy) {
                self.plane.merge(&binding, &patch).await?;
            }
            Ok(false)
        };
        wait(CLAIM_TIMEOUT, has_followed, |has| *has)
            .await
            .map(drop)
    }
}
