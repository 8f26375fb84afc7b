//! Changes of placement that make before they break. docs/moving.md says what each write guards against.
//!
//! The `planner` turns a `Wish` into legs. A `Leg` takes some objects from one placement to another, under a `policy`
//! of their own. A `pin` keeps the old copies meanwhile, `steering` tells the scheduler where to start from, and
//! `progress` says when the new copies may stand alone.
//!
//! `companions` finds what goes with a workload, `shift` edits a placement, and `overrides` passes a source's on.
//! `hazards` and `room` judge a plan, and `guard` judges other writes while a move runs.

pub mod companions;
pub mod guard;
pub mod hazards;
pub mod overrides;
pub mod pin;
pub mod planner;
pub mod policy;
pub mod progress;
pub mod room;
mod shift;
pub mod steering;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::steering::{Schedule, Steering};
use crate::key::Key;
use crate::placement::Placement;

/// The names of some clusters.
pub type Clusters = BTreeSet<String>;

/// When a leg runs. What several workloads need spreads ahead of them, and withdraws behind them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Ahead,
    #[default]
    Main,
    Behind,
}

/// It is stored with its job, so its JSON must stay readable by every later release.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leg {
    pub stage: Stage,
    /// The workload, or the object that moves apart from its workloads.
    pub head: Key,
    pub uid: String,
    pub runs_pods: bool,
    /// What only the head uses, under the same policy.
    pub companions: Vec<Key>,
    /// What `propagateDeps` takes along.
    pub carried: Vec<Key>,
    /// Ahead or behind: the workloads that use the head; `None` for all in its namespace.
    pub users: Option<Vec<Key>>,
    /// The policy that selects only these objects. If there is none of this name, the leg makes it, with `priority`.
    pub policy: Key,
    pub priority: i64,
    pub preserves: bool,
    /// The placements.
    pub before: Value,
    pub after: Value,
    pub steering: Steering,
    /// The clusters that the head must leave, and those that must have it.
    pub leaving: Clusters,
    pub arriving: Clusters,
    pub stops_first: bool,
    /// The condition by which a custom resource tells that it is ready.
    pub signal: Option<String>,
    /// For an autoscaled workload: the override policy that starts it at its present count.
    pub starter: Option<Key>,
}

impl Leg {
    /// The head first.
    pub fn objects(&self) -> impl Iterator<Item = &Key> {
        [&self.head].into_iter().chain(&self.companions)
    }

    pub fn is_used_by(&self, workload: &Key) -> bool {
        self.users
            .as_ref()
            .map_or(workload.namespace == self.head.namespace, |users| {
                users.contains(workload)
            })
    }

    /// The leg that takes this one back, given the schedules that its objects began with.
    pub fn reversed(&self, origins: &[Schedule]) -> Self {
        Self {
            before: self.after.clone(),
            after: self.before.clone(),
            steering: Steering::Restore(
                self.objects()
                    .cloned()
                    .zip(origins.iter().cloned())
                    .collect(),
            ),
            leaving: Clusters::new(),
            arriving: Clusters::new(),
            ..self.clone()
        }
    }
}

/// A placement as an API server has stored it.
pub fn typed(placement: &Value) -> Placement {
    Placement::deserialize(placement).unwrap_or_default()
}
