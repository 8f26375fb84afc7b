//! What must be suspended for a pause to hold its target, and what it cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::Finding;
use model::finding::FindingCode;
use model::key::Key;
use model::object::Object;
use model::policies::{Mismatch, affinities, affinity_mismatch};
use model::text::some_of;
use model::{CONTROL_PLANE, work};
use serde_json::{Value, json};

use super::codes::Code;
use super::layout::Layout;
use super::reach::Reach;
use super::record::{Coverage, Covered, Target};
use super::split;
use crate::base::error::{Reason, Result};
use crate::engine::gate;

pub struct Wish<'a> {
    pub target: &'a Target,
    pub reach: &'a Reach,
    /// A workload takes the rest of its policy along.
    pub with_neighbours: bool,
    /// The objects that other jobs are working on, and those jobs.
    pub busy: &'a BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Cover {
    pub coverage: Coverage,
    /// The bindings that no policy governs, which carry the pause themselves.
    pub bindings: Vec<Key>,
    /// The templates that need a policy of their own, each with its present one.
    pub splits: Vec<(Key, Key)>,
    pub findings: Vec<Finding>,
}

type Held<'a> = BTreeSet<&'a Key>;

impl Cover {
    pub fn make(layout: &Layout, wish: &Wish<'_>) -> Result<Self> {
        let mut cover = Self::default();
        let mut held = cover.take_target(layout, wish)?;
        cover.take_dependencies(layout, wish, &mut held);
        for key in &held {
            cover.find_carrier(layout, key, &held)?;
        }
        let coverage = &mut cover.coverage;
        let involved = BTreeSet::from_iter(
            coverage
                .policies
                .iter()
                .chain(cover.splits.iter().map(|(_, origin)| origin)),
        );
        if let Some((key, job)) = involved
            .iter()
            .find_map(|key| Some((key, wish.busy.get(&key.lock())?)))
        {
            return Err(Reason::ObjectBusy.because(format!(
                "job {job} is working on {key}; try again when it has ended"
            )));
        }
        coverage.rules = involved
            .iter()
            .filter_map(|key| layout.policies.get(key))
            .map(rules)
            .collect();
        coverage.objects = held.iter().map(|key| covered(layout, wish, key)).collect();
        cover.state_limits(wish);
        Ok(cover)
    }

    fn take_target<'a>(&mut self, layout: &'a Layout, wish: &Wish<'_>) -> Result<Held<'a>> {
        let mut held = Held::new();
        match wish.target {
            Target::Policy(key) => {
                if !layout.policies.contains_key(key) {
                    let hint = if key.kind.namespaced {
                        ""
                    } else {
                        "; a PropagationPolicy needs its namespace"
                    };
                    return Err(Reason::NotFound.because(format!("there is no {key}{hint}")));
                }
                self.take_policy(layout, key);
            }
            Target::Workload(key) => {
                let Some((key, holding)) = layout.holdings.get_key_value(key) else {
                    let message = format!(
                        "Karmada has no binding for {key}, so it sends it nowhere; pause the policy that is to place it"
                    );
                    return Err(gate::stop(
                        Reason::Refused,
                        vec![Code::NotBound.about(key, CONTROL_PLANE, message)],
                    ));
                };
                held.insert(key);
                if let Some((name, policy)) =
                    layout.policy_of(holding).filter(|_| wish.with_neighbours)
                {
                    let name = split::origin_of(policy).unwrap_or_else(|| name.clone());
                    self.take_policy(layout, &name);
                    let others = layout
                        .holdings
                        .iter()
                        .filter(|(other, it)| *other != key && self.coverage.has(other, it));
                    let message = format!(
                        "{name} is paused whole, with {}",
                        some_of(others.map(|(other, _)| other))
                    );
                    self.findings
                        .push(Code::NeighboursPaused.about(key, CONTROL_PLANE, message));
                }
            }
            Target::Everything => {
                let present = layout
                    .holdings
                    .iter()
                    .filter(|(_, it)| !wish.reach.among(&it.clusters()).is_empty());
                let (governed, loose): (Vec<_>, Vec<_>) =
                    present.partition(|(_, it)| layout.policy_of(it).is_some());
                held.extend(loose.into_iter().map(|(key, _)| key));
                let placing =
                    BTreeSet::from_iter(governed.iter().filter_map(|(_, it)| it.policy()));
                for (key, _) in layout
                    .policies
                    .iter()
                    .filter(|(key, it)| placing.contains(key) || may_place(it, wish.reach))
                {
                    match wish.busy.get(&key.lock()) {
                        Some(job) => self.findings.push(Code::PolicyBusy.about(key, CONTROL_PLANE, format!(
                            "job {job} is working on {key}, so the freeze leaves it out; pause it when that job has ended"
                        ))),
                        None => drop(self.coverage.policies.insert(key.clone())),
                    }
                }
            }
        }
        held.extend(
            layout
                .holdings
                .iter()
                .filter(|(key, it)| self.coverage.has(key, it))
                .map(|(key, _)| key),
        );
        Ok(held)
    }

    /// A policy stands also for the objects that other pauses have split from it.
    fn take_policy(&mut self, layout: &Layout, key: &Key) {
        let family = layout
            .policies
            .iter()
            .filter(|(name, it)| *name == key || split::origin_of(it).as_ref() == Some(key));
        self.coverage
            .policies
            .extend(family.map(|(name, _)| name.clone()));
    }

    /// Holds what only paused objects need, transitively, and names what others need too.
    fn take_dependencies<'a>(&mut self, layout: &'a Layout, wish: &Wish<'_>, held: &mut Held<'a>) {
        let mut uses = uses(layout, wish.reach);
        uses.retain(|key, _| {
            layout.holdings[key]
                .policy()
                .is_none_or(|policy| !wish.busy.contains_key(&policy.lock()))
        });
        let is_free = |held: &Held<'_>, (user, cluster): &(&Key, String)| {
            !held.contains(user)
                && !layout.holdings[user]
                    .works
                    .get(cluster)
                    .is_some_and(work::is_suspended)
        };
        loop {
            let needed = uses.iter().filter(|(key, users)| {
                !held.contains(*key) && users.iter().any(|(user, _)| held.contains(user))
            });
            let (shared, own): (Vec<_>, Vec<_>) =
                needed.partition(|(_, users)| users.iter().any(|it| is_free(held, it)));
            if !own.is_empty() {
                held.extend(own.into_iter().map(|(key, _)| *key));
                continue;
            }
            for (key, users) in shared {
                let free = BTreeSet::from_iter(
                    users
                        .iter()
                        .filter(|it| is_free(held, it))
                        .map(|(user, _)| user),
                );
                let message = format!(
                    "{key} is not held, because {} needs it too and is not paused",
                    some_of(free)
                );
                self.findings
                    .push(Code::SharedDependency.about(key, CONTROL_PLANE, message));
                self.coverage.shared.push(covered(layout, wish, key));
            }
            return;
        }
    }

    fn find_carrier(&mut self, layout: &Layout, key: &Key, held: &Held<'_>) -> Result<()> {
        let holding = &layout.holdings[key];
        layout.require_sight_of(holding.policy().iter())?;
        let Some((name, policy)) = layout.policy_of(holding) else {
            self.bindings.push(holding.binding_key());
            return Ok(());
        };
        let names_a_held_object = |selector: &Value| {
            let namespace = if name.kind.namespaced {
                &name.namespace
            } else {
                selector.text("/namespace")
            };
            held.iter().any(|it| {
                selector.kind() == it.kind.kind && it.place() == (namespace, selector.text("/name"))
            })
        };
        if self.coverage.policies.contains(name)
            || policy
                .items("/spec/resourceSelectors")
                .iter()
                .all(names_a_held_object)
        {
            self.coverage.policies.insert(name.clone());
        } else {
            let message = format!(
                "{key} gets a copy of {name} until it is resumed, so edits of that policy do not reach it meanwhile"
            );
            self.findings
                .push(Code::PausedAlone.about(key, CONTROL_PLANE, message));
            self.splits.push((key.clone(), name.clone()));
        }
        Ok(())
    }

    fn state_limits(&mut self, Wish { target, reach, .. }: &Wish<'_>) {
        let mut warn = |code: Code, message: &str| {
            self.findings.push(code.finding(
                CONTROL_PLANE,
                target.key().map(Key::reference),
                message.to_owned(),
            ));
        };
        match self
            .coverage
            .objects
            .iter()
            .all(|it| it.clusters.is_empty())
        {
            true => warn(
                Code::NothingAffected,
                &format!("nothing that this pause holds is placed in {reach} now"),
            ),
            false => warn(
                Code::RemovalNotHeld,
                "Karmada still removes a paused object from a member if it is deleted, placed elsewhere, scaled out of it or evicted",
            ),
        }
        if **target == Target::Everything {
            warn(
                Code::NewPolicies,
                "a policy that is made after the freeze is not held, nor are Namespaces, FederatedResourceQuotas and MultiClusterServices",
            );
        }
    }
}

/// For each bound object, the objects that need it and in which cluster.
fn uses<'a>(layout: &'a Layout, reach: &Reach) -> BTreeMap<&'a Key, Vec<(&'a Key, String)>> {
    let by_binding = BTreeMap::from_iter(
        layout
            .holdings
            .iter()
            .map(|(key, it)| ((it.binding.namespace(), it.binding.name()), key)),
    );
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for (key, holding) in &layout.holdings {
        for (cluster, its_work) in holding
            .works
            .iter()
            .filter(|(cluster, _)| reach.has(cluster))
        {
            for (needed, _) in Key::dependencies(work::manifest(its_work)) {
                if let Some((needed, _)) = layout.holdings.get_key_value(&needed) {
                    uses.entry(needed).or_default().push((key, cluster.clone()));
                }
            }
        }
        // Karmada's interpreters know the dependencies of custom kinds too.
        for parent in holding.binding.items("/spec/requiredBy") {
            let user = by_binding
                .get(&(parent.text("/namespace"), parent.text("/name")))
                .filter(|user| **user != key);
            let clusters = parent
                .items("/clusters")
                .iter()
                .map(|it| it.text("/name"))
                .filter(|it| reach.has(it));
            uses.entry(key)
                .or_default()
                .extend(clusters.filter_map(|cluster| Some((*user?, cluster.to_owned()))));
        }
    }
    uses
}

/// Labels and fields can change, so only a policy's lists of names rule a cluster out.
pub fn may_place(policy: &Value, reach: &Reach) -> bool {
    let Reach::Only(clusters) = reach else {
        return true;
    };
    affinities(&policy["spec"]["placement"])
        .iter()
        .any(|affinity| {
            clusters.iter().any(|name| {
                let mismatch = affinity_mismatch(affinity, &json!({"metadata": {"name": name}}));
                !matches!(mismatch, Some(Mismatch::Excluded | Mismatch::NotNamed))
            })
        })
}

fn covered(layout: &Layout, wish: &Wish<'_>, key: &Key) -> Covered {
    let holding = &layout.holdings[key];
    Covered {
        key: key.clone(),
        clusters: wish.reach.among(&holding.clusters()),
        policy: holding.policy(),
    }
}

fn rules(policy: &Value) -> Value {
    let spec = &policy["spec"];
    json!({
        "kind": policy.kind(),
        "metadata": {"namespace": policy.namespace(), "name": policy.name()},
        "spec": {"resourceSelectors": spec["resourceSelectors"], "placement": spec["placement"]},
    })
}
