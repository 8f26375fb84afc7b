//! A set of clusters, which may include those that have yet to join.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::some_of;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClusterSet {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl Default for ClusterSet {
    fn default() -> Self {
        Self::NONE
    }
}

impl ClusterSet {
    pub const NONE: Self = Self::Only(BTreeSet::new());
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// A request's `clusters`, where none stands for all.
    pub fn requested(clusters: &[String]) -> Self {
        match clusters {
            [] => Self::ALL,
            named => Self::Only(named.iter().cloned().collect()),
        }
    }

    /// Exactly these clusters.
    pub fn of<'a>(clusters: impl IntoIterator<Item = &'a String>) -> Self {
        Self::Only(clusters.into_iter().cloned().collect())
    }

    /// Where a policy or a binding suspends dispatching.
    pub fn suspended_by(object: &Value) -> Self {
        let suspension = Suspension::deserialize(&object["spec"]["suspension"]);
        suspension.unwrap_or_default().clusters()
    }

    /// The nearest that Karmada can express: all clusters, or a list.
    pub fn expressible(&self, members: &[String]) -> Self {
        match self {
            Self::AllBut(resumed) if !resumed.is_empty() => {
                Self::Only(self.among(members).into_iter().collect())
            }
            _ => self.clone(),
        }
    }

    /// A merge patch of `spec.suspension` for an expressible set. It sets one field at most, and
    /// never removes the parent, which in a binding also holds `scheduling`.
    pub fn suspension_patch(&self) -> Value {
        let listed = match self {
            Self::Only(names) if !names.is_empty() => json!({"clusterNames": names}),
            _ => Value::Null,
        };
        json!({"dispatching": (*self == Self::ALL).then_some(true), "dispatchingOnClusters": listed})
    }

    pub fn contains(&self, cluster: &str) -> bool {
        match self {
            Self::Only(names) => names.contains(cluster),
            Self::AllBut(names) => !names.contains(cluster),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::NONE
    }

    pub fn among<'a>(&self, clusters: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        clusters
            .into_iter()
            .filter(|cluster| self.contains(cluster))
            .cloned()
            .collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::AllBut(a), Self::AllBut(b)) => Self::AllBut(a | b),
            (Self::Only(names), other) | (other, Self::Only(names)) => {
                Self::Only(other.among(names).into_iter().collect())
            }
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        self.complement()
            .intersection(&other.complement())
            .complement()
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.intersection(&other.complement())
    }

    fn complement(&self) -> Self {
        match self.clone() {
            Self::Only(names) => Self::AllBut(names),
            Self::AllBut(names) => Self::Only(names),
        }
    }
}

impl fmt::Display for ClusterSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Only(names) => out.write_str(&some_of(names)),
            Self::AllBut(names) if names.is_empty() => out.write_str("all clusters"),
            Self::AllBut(names) => write!(out, "all clusters but {}", some_of(names)),
        }
    }
}

/// The `spec.suspension` of a policy or a binding.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Suspension {
    dispatching: Option<bool>,
    dispatching_on_clusters: Option<ClusterNames>,
    /// Only a binding has it.
    pub scheduling: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterNames {
    cluster_names: BTreeSet<String>,
}

impl Suspension {
    /// Where dispatching is suspended.
    pub fn clusters(&self) -> ClusterSet {
        if self.dispatching == Some(true) {
            return ClusterSet::ALL;
        }
        ClusterSet::Only(
            self.dispatching_on_clusters
                .clone()
                .unwrap_or_default()
                .cluster_names,
        )
    }
}
