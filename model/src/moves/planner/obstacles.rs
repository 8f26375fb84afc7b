//! Why an object cannot move.

use serde_json::Value;

use super::{Planner, Route, Wish};
use crate::binding::{Binding, Doubt, Target};
use crate::key::Key;
use crate::kinds::{CLAIMS, DAEMON_SETS, JOBS, NAMESPACES};
use crate::moves::pin::mover;
use crate::moves::steering::Schedule;
use crate::moves::{Clusters, Stage, typed};
use crate::object::Object;
use crate::pause::split;
use crate::policy::Policy;
use crate::taints;

/// The reason of a skipped object, and a clause about it.
pub type Obstacle = (&'static str, String);

pub const BLOCKED: &str = "BLOCKED";
pub const DAEMON_SET: &str = "DAEMON_SET";
pub const PINNED: &str = "PINNED";
pub const UNMANAGED: &str = "UNMANAGED";
pub const STILL_NEEDED: &str = "STILL_NEEDED";
pub const CLUSTER_SCOPED: &str = "CLUSTER_SCOPED";
const PAUSED: &str = "PAUSED";

const RUNS_ONCE: &str = "RUNS_ONCE";

/// Whether the rest can move without an object that is skipped for this reason.
pub fn is_harmless(reason: &str) -> bool {
    [STILL_NEEDED, CLUSTER_SCOPED, RUNS_ONCE].contains(&reason)
}

pub fn changed() -> Obstacle {
    (
        "CHANGED",
        "its placement has been changed since; move it by naming the clusters".to_owned(),
    )
}

impl<'a> Planner<'a> {
    /// An object's binding and policy, if it can move at all.
    pub(super) fn movable(&self, key: &Key) -> Result<(&'a Binding, &'a Policy), Obstacle> {
        let snapshot = self.snapshot;
        let refuse = |reason, why: &str| Err((reason, why.to_owned()));
        let Some((chain, binding)) = snapshot
            .chains
            .get(key)
            .and_then(|chain| Some((chain, chain.binding.as_ref()?)))
        else {
            return refuse(UNMANAGED, "no policy places it");
        };
        let Some((name, policy)) = snapshot.policy_of(chain).filter(|_| !chain.is_follower())
        else {
            return refuse(
                BLOCKED,
                "it has no policy of its own; move the workloads that take it along, or give it one",
            );
        };
        let is_held = |key: &Key| {
            snapshot
                .chains
                .get(key)
                .is_some_and(|chain| !chain.suspended().is_empty())
        };
        let is_paused = is_held(key)
            || !policy.spec.suspension.clusters().is_empty()
            || split::origin_of(policy).is_some();
        if let Some(job) = mover(binding) {
            refuse(
                BLOCKED,
                &format!("job {job} has pinned it; let that end, or retry it"),
            )
        } else if key.is(&NAMESPACES) || key.is_definition() {
            refuse(CLUSTER_SCOPED, "all that it holds would be deleted with it")
        } else if key.is(&JOBS) {
            refuse(
                RUNS_ONCE,
                "a Job would run again from its start; let it finish",
            )
        } else if key.is(&DAEMON_SETS) && matches!(self.wish, Wish::Drain { .. }) {
            refuse(DAEMON_SET, "it serves the cluster's own nodes")
        } else if is_paused || binding.dependencies().iter().any(is_held) {
            refuse(PAUSED, "it is paused; resume it first")
        } else if binding.spec.is_scheduling_suspended() {
            refuse(PAUSED, "its scheduling is suspended; resume that first")
        } else if chain
            .template
            .present()
            .is_none_or(Object::is_being_deleted)
        {
            refuse(
                BLOCKED,
                "its template is being deleted, or you may not read it",
            )
        } else if !binding.spec.graceful_eviction_tasks.is_empty() {
            refuse(
                BLOCKED,
                "Karmada is evicting it; let that end, or rescue it",
            )
        } else if binding.spec.placement.as_ref() != Some(&policy.spec.placement) {
            refuse(
                BLOCKED,
                &format!(
                    "{name} has a placement that has yet to reach it; wait for that, or take it back"
                ),
            )
        } else if let Some(why) = chain
            .works
            .keys()
            .find_map(|cluster| snapshot.override_failure(key, cluster))
        {
            refuse(
                BLOCKED,
                &format!(
                    "Karmada cannot write its Works ({why}); POST its repair, or mend the override"
                ),
            )
        } else {
            Ok((binding, policy))
        }
    }

    /// The scheduler would filter these clusters out, but it does not look at those that it is steered to.
    pub(super) fn check_arrival(
        &self,
        head: &Key,
        companions: &[Key],
        route: &Route,
        gained: &Clusters,
        stage: Stage,
    ) -> Result<(), Obstacle> {
        let placement = typed(&route.placement);
        for name in gained {
            let why = match self.scheduler.cluster(name) {
                None => format!("{name} is no longer a member"),
                Some(cluster) if !cluster.is_ready() => {
                    format!("{name} is not ready; try again when it is")
                }
                Some(cluster) if let Some(taint) = placement.untolerated_taint(cluster) => {
                    format!(
                        "{name} has the taint {}, which it does not tolerate; remove the taint first",
                        taints::name(taint)
                    )
                }
                Some(cluster)
                    if let Some(key) = companions
                        .iter()
                        .chain([head])
                        .find(|key| !cluster.serves(&key.kind)) =>
                {
                    format!(
                        "{name} does not serve {} in {}; install its definition there first",
                        key.kind.kind, key.kind.api_version
                    )
                }
                _ if stage == Stage::Main
                    && !head.is(&CLAIMS)
                    && self.snapshot.live.get(head, name).is_some() =>
                {
                    format!(
                        "{name} has an object of that name already; migrate it from there, or delete it there"
                    )
                }
                _ => continue,
            };
            return Err((BLOCKED, why));
        }
        Ok(())
    }

    /// Kubernetes deletes a StatefulSet's claims with it, or with its pods, if it says so.
    pub(super) fn check_claims(
        &self,
        head: &Key,
        origin: &Schedule,
        outcome: &[Target],
    ) -> Result<(), Obstacle> {
        for (cluster, had) in &origin.clusters {
            let manifest = self
                .snapshot
                .work(head, cluster)
                .map_or(&Value::Null, |work| work.manifest());
            let when = match outcome.iter().find(|target| target.name == *cluster) {
                Some(target) if target.replicas >= *had && target.doubt == Doubt::None => continue,
                Some(target) if target.doubt != Doubt::Presence => &["whenScaled"][..],
                Some(_) => &["whenScaled", "whenDeleted"],
                None => &["whenDeleted"],
            };
            if let Some(when) = when.iter().find(|when| {
                manifest["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
            }) {
                return Err((
                    BLOCKED,
                    format!(
                        "its claims in {cluster} would be deleted; set its persistentVolumeClaimRetentionPolicy.{when} to Retain first"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// For an object that is moved without its workloads.
    pub(super) fn check_departure(
        &self,
        head: &Key,
        leaving: &Clusters,
        stage: Stage,
    ) -> Result<(), Obstacle> {
        let user = self
            .companions
            .users(head)
            .find(|user| !self.clusters_of(user).is_disjoint(leaving))
            .map(Key::to_string);
        let unmanaged = self
            .companions
            .unmanaged_use(head)
            .find(|cluster| leaving.contains(*cluster));
        match user
            .or(unmanaged.map(|cluster| format!("an unmanaged workload in {cluster}")))
            .filter(|_| stage == Stage::Main)
        {
            Some(user) => Err((
                BLOCKED,
                format!("{user} uses it; move the workload, which takes it along"),
            )),
            None => Ok(()),
        }
    }
}
