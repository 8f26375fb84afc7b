//! Which members a caller may learn of: those that they may reach, and those whose Cluster they may read.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::BoxFuture;
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;
use model::kinds::CLUSTERS;

use super::{Api, Fleet, Right};
use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::recent::Recent;

/// This guards only names. Each request to a member is authorized afresh.
const LIFETIME: Duration = Duration::from_secs(10);
const CAPACITY: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Sights(Recent<Caller, ClusterSet>);

impl Default for Sights {
    fn default() -> Self {
        Self(Recent::new(LIFETIME, CAPACITY, |_| 1))
    }
}

/// The members that a caller may not know.
pub struct OutOfSight {
    pub sight: ClusterSet,
    /// The names that members are known to have had, to tell them from a text's other words.
    pub members: BTreeSet<String>,
}

impl OutOfSight {
    pub const NOTHING: Self = Self {
        sight: ClusterSet::ALL,
        members: BTreeSet::new(),
    };

    /// The names to hide in a record that lists `recorded`, which may have been unjoined since.
    pub fn names<'a>(&'a self, recorded: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
        let names = self.members.iter().chain(recorded);
        names
            .filter(|name| {
                !["", CONTROL_PLANE].contains(&name.as_str()) && !self.sight.contains(name)
            })
            .cloned()
            .collect()
    }
}

impl Fleet {
    /// The members that a caller may know.
    pub async fn sight(&self, caller: &Caller) -> Result<ClusterSet> {
        if !caller.impersonated {
            return Ok(ClusterSet::ALL);
        }
        let ask = || sight(self.control_plane(caller));
        self.0
            .sights
            .0
            .steady(caller.clone(), ask)
            .await
            .value
            .clone()
    }

    pub async fn out_of_sight(&self, caller: &Caller) -> Result<OutOfSight> {
        let sight = self.sight(caller).await?;
        if sight == ClusterSet::ALL {
            return Ok(OutOfSight::NOTHING);
        }
        let members = self.names_so_far().await?;
        Ok(OutOfSight { sight, members })
    }

    /// For when the control plane cannot say what a caller may know.
    pub fn all_out_of_sight(&self) -> OutOfSight {
        OutOfSight {
            sight: ClusterSet::NONE,
            members: self.0.members.listed().clone(),
        }
    }

    /// For a stream, which goes on with the last answer while the control plane is down.
    pub async fn renew_out_of_sight(&self, caller: &Caller, known: &mut OutOfSight) {
        if let Ok(Ok(now)) = tokio::time::timeout(PATIENCE, self.out_of_sight(caller)).await {
            *known = now;
        }
    }

    /// Like `sight`, but none of these members is left out on an old answer.
    pub async fn sight_of(&self, caller: &Caller, mut missing: Vec<&str>) -> Result<ClusterSet> {
        let known = self.sight(caller).await?;
        missing.retain(|name| !known.contains(name));
        let plane = self.control_plane(caller);
        if missing.is_empty()
            || !map_at_once(missing, |name| may_know(&plane, name))
                .await?
                .contains(&true)
        {
            return Ok(known);
        }
        self.0
            .sights
            .0
            .afresh(caller.clone(), sight(plane))
            .await
            .value
            .clone()
    }
}

/// With no name, whether the caller may know every member.
async fn may_know(plane: &Api, member: &str) -> Result<bool> {
    let read = |verb| Right::new(verb, &CLUSTERS, "").on_subresource(member, "");
    Ok(plane.allows(&Right::to_proxy("get", member)).await?
        || plane.allows(&read("get")).await?
        || plane.allows(&read("list")).await?)
}

fn sight(plane: Api) -> BoxFuture<'static, Result<ClusterSet>> {
    Box::pin(async move {
        if may_know(&plane, "").await? {
            return Ok(ClusterSet::ALL);
        }
        let members = plane.fleet.member_names().await?;
        let verdicts = map_at_once(members.iter(), |name| may_know(&plane, name)).await?;
        Ok(ClusterSet::Only(
            members
                .into_iter()
                .zip(verdicts)
                .filter_map(|(name, is_known)| is_known.then_some(name))
                .collect(),
        ))
    })
}

/// The same whether or not there is such a member.
pub fn out_of_reach(caller: &Caller, member: &str) -> Error {
    Reason::Forbidden.because(format!(
        "user {:?} may not get clusters/proxy of {member} on the control plane; `karmada-gateway rbac` prints that grant",
        caller.user
    ))
}
