//! A set of clusters, which may include those that have yet to join.

use std::collections::BTreeSet;
use std::fmt;

use model::object::Object;
use model::text::some_of;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl Default for Reach {
    fn default() -> Self {
        Self::NONE
    }
}

impl Reach {
    pub const NONE: Self = Self::Only(BTreeSet::new());
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// A request's `clusters`, where none stands for all.
    pub fn requested(clusters: &[String]) -> Self {
        match clusters {
            [] => Self::ALL,
            named => Self::Only(named.iter().cloned().collect()),
        }
    }

    /// Where a policy or a binding suspends dispatching.
    pub fn suspended_by(carrier: &Value) -> Self {
        if carrier.flag("/spec/suspension/dispatching") {
            return Self::ALL;
        }
        let names = carrier.items("/spec/suspension/dispatchingOnClusters/clusterNames");
        Self::Only(names.iter().map(|name| name.text("").to_owned()).collect())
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

    /// A merge patch of `spec.suspension` for an expressible reach. It sets one field at most, and
    /// never removes the parent, which some Karmada releases take for no change.
    pub fn suspension_patch(&self) -> Value {
        let listed = match self {
            Self::Only(names) if !names.is_empty() => json!({"clusterNames": names}),
            _ => Value::Null,
        };
        json!({"dispatching": (*self == Self::ALL).then_some(true), "dispatchingOnClusters": listed})
    }

    pub fn has(&self, cluster: &str) -> bool {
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
            .filter(|it| self.has(it))
            .cloned()
            .collect()
    }

    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::AllBut(a), Self::AllBut(b)) => Self::AllBut(a | b),
            (Self::Only(names), other) | (other, Self::Only(names)) => {
                Self::Only(other.among(names).into_iter().collect())
            }
        }
    }

    pub fn or(&self, other: &Self) -> Self {
        self.rest().and(&other.rest()).rest()
    }

    pub fn less(&self, other: &Self) -> Self {
        self.and(&other.rest())
    }

    fn rest(&self) -> Self {
        match self.clone() {
            Self::Only(names) => Self::AllBut(names),
            Self::AllBut(names) => Self::Only(names),
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Only(names) => out.write_str(&some_of(names)),
            Self::AllBut(names) if names.is_empty() => out.write_str("all clusters"),
            Self::AllBut(names) => write!(out, "all clusters but {}", some_of(names)),
        }
    }
}
