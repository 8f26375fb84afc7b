//! What a move, a drain or a failback stores: its input, and how far each leg has come.
//!
//! The JSON of these must stay readable by every later release.

use std::collections::BTreeSet;
use std::time::Duration;

use model::key::{Instance, Key};
use model::kinds::{CLAIMS, CLUSTERS};
use model::moves::overrides::Inheritance;
use model::moves::steering::Schedule;
use model::moves::{Leg, Stage};
use model::snapshot::Snapshot;
use model::taints;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::wait::span;
use crate::fleet::Writer;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_PARALLELISM: usize = 10;
const MAX_PARALLELISM: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Itinerary {
    /// By stage, and in the order of the job's objects.
    pub legs: Vec<Leg>,
    pub pace: Pace,
    pub cordon: Option<Cordon>,
    /// Those that the request is limited to.
    pub namespaces: Vec<String>,
    /// The Namespaces to make, each with its member.
    pub new_namespaces: Vec<(String, Value)>,
    /// The objects that are let go, and not deleted, in the clusters that they leave.
    pub kept: BTreeSet<Key>,
    /// The targets' own objects, which are let go again if the move is taken back.
    pub namesakes: BTreeSet<Instance>,
    /// What `propagateDeps` takes along, each with whether it is preserved.
    pub carried: Vec<(Key, bool)>,
    pub inheritances: Vec<Inheritance>,
    /// Those of the job that this one rolls back.
    pub former_inheritances: Vec<Inheritance>,
    pub merging: Merging,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    pub parallelism: usize,
    pub timeout: Duration,
    pub soak: Duration,
    pub ready_for: Duration,
    pub requires_approval: bool,
}

/// Which shared policies take the new placement themselves, once all their objects have it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Merging {
    #[default]
    None,
    Namespaced,
    All,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cordon {
    pub cluster: String,
    pub was_set: bool,
    pub is_set: bool,
}

/// A job's note on one leg.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub phase: Phase,
    /// The schedules that its objects began with.
    pub origins: Vec<Schedule>,
    /// The clusters in which the head was healthy then.
    pub healthy: BTreeSet<String>,
    /// Why it was taken back, or never began.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// It has not begun, or has been taken back.
    #[default]
    Idle,
    Begun,
    /// All is in place for the head to start.
    Staged,
    Started,
    /// The sources are being given up, which cannot be taken back.
    Releasing,
    Done,
    Reverting,
}

pub fn note_name(leg: usize) -> String {
    format!("leg-{leg}")
}

impl Itinerary {
    /// Whether an object that leaves a cluster stays there, unmanaged.
    pub fn keeps(&self, key: &Key, cluster: &str) -> bool {
        key.is(&CLAIMS)
            || self.kept.contains(key)
            || self.namesakes.contains(&(key.clone(), cluster.to_owned()))
    }

    /// The places of one stage's legs.
    pub fn of_stage(&self, stage: Stage) -> Vec<usize> {
        (0..self.legs.len())
            .filter(|index| self.legs[*index].stage == stage)
            .collect()
    }

    pub fn clusters(&self) -> BTreeSet<String> {
        let named = self
            .legs
            .iter()
            .flat_map(|leg| leg.leaving.iter().chain(&leg.arriving));
        named
            .chain(self.cordon.iter().map(|cordon| &cordon.cluster))
            .cloned()
            .collect()
    }
}

impl Pace {
    pub fn new(
        parallelism: i32,
        timeout: Option<karmada_gateway_proto::Duration>,
        soak: Option<karmada_gateway_proto::Duration>,
        ready_for: Option<karmada_gateway_proto::Duration>,
    ) -> Result<Self> {
        let parallelism = match usize::try_from(parallelism) {
            Ok(0) => DEFAULT_PARALLELISM,
            Ok(count @ ..=MAX_PARALLELISM) => count,
            _ => {
                return Err(Error::invalid(format!(
                    "parallelism must be between 1 and {MAX_PARALLELISM}"
                )));
            }
        };
        let timeout = span("timeout", timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            return Err(Error::invalid("timeout must be more than 0s"));
        }
        let (soak, ready_for) = (
            span("soak", soak)?.unwrap_or_default(),
            span("readyFor", ready_for)?.unwrap_or_default(),
        );
        Ok(Self {
            parallelism,
            timeout,
            soak,
            ready_for,
            requires_approval: false,
        })
    }
}

impl Cordon {
    pub fn of(snapshot: &Snapshot, cluster: &str, is_set: bool) -> Self {
        let was_set = snapshot
            .clusters
            .get(cluster)
            .is_some_and(|member| taints::has(&member.spec.taints, &taints::cordon()));
        Self {
            cluster: cluster.to_owned(),
            was_set,
            is_set,
        }
    }

    pub fn lock(&self) -> String {
        format!("the cordon of {}", self.cluster)
    }

    /// Returns the Cluster as it then is.
    pub async fn write(&self, plane: &Writer, is_set: bool) -> Result<Option<Value>> {
        let cordon = [taints::cordon()];
        let change = |stored: &Value| {
            let is_due = taints::has(&taints::of(stored), &cordon[0]) != is_set;
            Ok(is_due.then(|| {
                taints::patch(stored, &cordon[..usize::from(is_set)], |taint| {
                    taints::has(&cordon, taint)
                })
            }))
        };
        plane
            .amend(&Key::new(&CLUSTERS, "", &self.cluster), change)
            .await
    }
}
