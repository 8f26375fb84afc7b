//! What must be suspended for a pause to hold its target, and what it cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::Finding;
use model::cluster_set::ClusterSet;
use model::finding::Code;
use model::key::Key;
use model::object::Object;
use model::pause::{Coverage, Covered, PauseTarget, split};
use model::policy::ResourceSelector;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::work::Work;
use model::{CONTROL_PLANE, dependencies};

use crate::base::error::{Reason, Result};
use crate::base::refusal::refusal;

pub struct SuspensionRequest<'a> {
    pub target: &'a PauseTarget,
    pub held_in: &'a ClusterSet,
    /// A workload takes the rest of its policy along.
    pub with_neighbours: bool,
    /// The objects that other jobs are working on, and those jobs.
    pub busy: &'a BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Suspensions {
    pub coverage: Coverage,
    /// The bindings that no policy governs, which carry the pause themselves.
    pub bindings: Vec<Key>,
    /// The templates that need a policy of their own, each with its present one.
    pub splits: Vec<(Key, Key)>,
    pub findings: Vec<Finding>,
}

type Held<'a> = BTreeSet<&'a Key>;

impl Suspensions {
    pub fn make(snapshot: &Snapshot, request: &SuspensionRequest<'_>) -> Result<Self> {
        let mut suspensions = Self::default();
        let mut held = suspensions.take_target(snapshot, request)?;
        suspensions.take_dependencies(snapshot, request, &mut held);
        for key in &held {
            suspensions.choose_suspended(snapshot, key, &held);
        }
        let coverage = &mut suspensions.coverage;
        let involved: BTreeSet<_> = coverage
            .policies
            .iter()
            .chain(suspensions.splits.iter().map(|(_, origin)| origin))
            .collect();
        if let Some((key, job)) = involved
            .iter()
            .find_map(|key| Some((key, request.busy.get(&key.lock())?)))
        {
            return Err(Reason::ObjectBusy.because(format!(
                "job {job} is working on {key}; try again when it has ended"
            )));
        }

        coverage.objects = held
            .iter()
            .map(|key| covered(snapshot, request, key))
            .collect();
        suspensions.state_limits(request);
        Ok(suspensions)
    }

    fn take_target<'a>(
        &mut self,
        snapshot: &'a Snapshot,
        request: &SuspensionRequest<'_>,
    ) -> Result<Held<'a>> {
        let mut held = Held::new();
        match request.target {
            PauseTarget::Policy(key) => {
                if !snapshot.policies.contains_key(key) {
                    let hint = if key.kind.namespaced {
                        ""
                    } else {
                        "; a PropagationPolicy needs its namespace"
                    };
                    return Err(Reason::NotFound.because(format!("there is no {key}{hint}")));
                }
                self.take_policy(snapshot, key);
            }
            PauseTarget::Workload(key) => {
                let Some((key, chain)) = snapshot
                    .chains
                    .get_key_value(key)
                    .filter(|(_, chain)| chain.binding.is_some())
                else {
                    let message = format!(
                        "Karmada has no binding for {key}, so it sends it nowhere; pause the policy that is to place it"
                    );
                    return Err(refusal(Code::NotBound.about(key, CONTROL_PLANE, message)));
                };
                held.insert(key);
                if let Some((name, policy)) = snapshot
                    .policy_of(chain)
                    .filter(|_| request.with_neighbours)
                {
                    let name = split::origin_of(policy).unwrap_or_else(|| name.clone());
                    self.take_policy(snapshot, &name);
                    let others = snapshot.chains.iter().filter(|(other, neighbour)| {
                        *other != key && self.coverage.has(other, neighbour)
                    });
                    let message = format!(
                        "{name} is paused whole, with {}",
                        some_of(others.map(|(other, _)| other))
                    );
                    self.findings
                        .push(Code::NeighboursPaused.about(key, CONTROL_PLANE, message));
                }
            }
            PauseTarget::Everything => {
                let present = snapshot
                    .bound()
                    .map(|(key, chain, _)| (key, chain))
                    .filter(|(_, chain)| !request.held_in.among(&chain.clusters()).is_empty());
                let (governed, loose): (Vec<_>, Vec<_>) =
                    present.partition(|(_, chain)| snapshot.policy_of(chain).is_some());
                held.extend(loose.into_iter().map(|(key, _)| key));
                let placing: BTreeSet<_> = governed
                    .iter()
                    .filter_map(|(_, chain)| chain.policy())
                    .collect();
                for (key, _) in snapshot.policies.iter().filter(|(key, policy)| {
                    placing.contains(key) || policy.may_place_in(request.held_in)
                }) {
                    match request.busy.get(&key.lock()) {
                        Some(job) => self.findings.push(Code::PolicyBusy.about(
                            key,
                            CONTROL_PLANE,
                            format!(
                                "job {job} is working on {key}, so the freeze \
                             leaves it out; pause it when that job has ended"
                            ),
                        )),
                        None => drop(self.coverage.policies.insert(key.clone())),
                    }
                }
            }
        }
        held.extend(
            snapshot
                .bound()
                .filter(|(key, chain, _)| self.coverage.has(key, chain))
                .map(|(key, ..)| key),
        );
        Ok(held)
    }

    /// A policy stands also for the objects that other pauses have split from it.
    fn take_policy(&mut self, snapshot: &Snapshot, key: &Key) {
        let family = snapshot.policies.iter().filter(|(name, policy)| {
            *name == key || split::origin_of(policy).as_ref() == Some(key)
        });
        self.coverage
            .policies
            .extend(family.map(|(name, _)| name.clone()));
    }

    /// Holds what only paused objects need, transitively, and names what others need too.
    fn take_dependencies<'a>(
        &mut self,
        snapshot: &'a Snapshot,
        request: &SuspensionRequest<'_>,
        held: &mut Held<'a>,
    ) {
        let mut uses = uses(snapshot, request.held_in);
        uses.retain(|key, _| {
            snapshot.chains[key]
                .policy()
                .is_none_or(|policy| !request.busy.contains_key(&policy.lock()))
        });
        let is_free = |held: &Held<'_>, (user, cluster): &(&Key, String)| {
            !held.contains(user)
                && !snapshot.chains[user]
                    .works
                    .get(cluster)
                    .is_some_and(Work::is_suspended)
        };
        loop {
            let needed = uses.iter().filter(|(key, users)| {
                !held.contains(*key) && users.iter().any(|(user, _)| held.contains(user))
            });
            let (shared, own): (Vec<_>, Vec<_>) =
                needed.partition(|(_, users)| users.iter().any(|user| is_free(held, user)));
            if !own.is_empty() {
                held.extend(own.into_iter().map(|(key, _)| *key));
                continue;
            }
            for (key, users) in shared {
                let free: BTreeSet<_> = users
                    .iter()
                    .filter(|user| is_free(held, user))
                    .map(|(user, _)| user)
                    .collect();
                let message = format!(
                    "{key} is not held, because {} needs it too and is not paused",
                    some_of(free)
                );
                self.findings
                    .push(Code::SharedDependency.about(key, CONTROL_PLANE, message));
                self.coverage.shared.push(covered(snapshot, request, key));
            }
            return;
        }
    }

    fn choose_suspended(&mut self, snapshot: &Snapshot, key: &Key, held: &Held<'_>) {
        let chain = &snapshot.chains[key];
        let Some((name, policy)) = snapshot.policy_of(chain) else {
            return self.bindings.push(key.binding());
        };
        let names_a_held_object = |selector: &ResourceSelector| {
            // A cluster-wide policy is not the team's to suspend, though it names only their objects.
            let is_unique = !selector.name.is_empty() && name.namespace == key.namespace;
            is_unique
                && held
                    .iter()
                    .any(|object| selector.may_select(object) && policy.may_select(object))
        };
        if self.coverage.policies.contains(name)
            || policy
                .spec
                .resource_selectors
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
    }

    fn state_limits(
        &mut self,
        SuspensionRequest {
            target, held_in, ..
        }: &SuspensionRequest<'_>,
    ) {
        let mut warn = |code: Code, message: &str| {
            self.findings.push(code.finding(
                CONTROL_PLANE,
                target.key().map(Key::reference),
                message.to_owned(),
            ));
        };
        if self
            .coverage
            .objects
            .iter()
            .all(|object| object.clusters.is_empty())
        {
            warn(
                Code::NothingAffected,
                &format!("nothing that this pause holds is placed in {held_in} now"),
            )
        } else {
            warn(
                Code::RemovalNotHeld,
                "Karmada still removes a paused object from a member if it \
                 is deleted, placed elsewhere, scaled out of it or evicted",
            )
        }
        if **target == PauseTarget::Everything {
            warn(
                Code::NewPolicies,
                "a policy that is made after the freeze is not held, nor are \
                 Namespaces, FederatedResourceQuotas and MultiClusterServices",
            );
        }
    }
}

/// For each bound object, the objects that need it and in which cluster.
fn uses<'a>(
    snapshot: &'a Snapshot,
    held_in: &ClusterSet,
) -> BTreeMap<&'a Key, Vec<(&'a Key, String)>> {
    let by_binding: BTreeMap<_, _> = snapshot
        .bound()
        .map(|(key, _, binding)| ((binding.namespace(), binding.name()), key))
        .collect();
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for (key, chain, binding) in snapshot.bound() {
        for (cluster, work) in chain
            .works
            .iter()
            .filter(|(cluster, _)| held_in.contains(cluster))
        {
            let needed = dependencies::of(work.manifest())
                .into_keys()
                .filter(|needed| snapshot.binding(needed).is_some());
            for (needed, _) in needed.filter_map(|needed| snapshot.chains.get_key_value(&needed)) {
                uses.entry(needed).or_default().push((key, cluster.clone()));
            }
        }
        // Karmada's interpreters know the dependencies of custom kinds too.
        for requirer in &binding.spec.required_by {
            let user = by_binding
                .get(&(binding.namespace(), requirer.name.as_str()))
                .filter(|user| **user != key);
            let targets = requirer
                .clusters
                .iter()
                .filter(|target| held_in.contains(&target.name));
            uses.entry(key)
                .or_default()
                .extend(targets.filter_map(|target| Some((*user?, target.name.clone()))));
        }
    }
    uses
}

fn covered(snapshot: &Snapshot, request: &SuspensionRequest<'_>, key: &Key) -> Covered {
    let chain = &snapshot.chains[key];
    let works = chain
        .works
        .iter()
        .filter(|(cluster, _)| request.held_in.contains(cluster));
    Covered {
        key: key.clone(),
        clusters: request.held_in.among(&chain.clusters()),
        policy: chain.policy(),
        works: works
            .map(|(cluster, work)| (cluster.clone(), work.uid().to_owned()))
            .collect(),
    }
}
