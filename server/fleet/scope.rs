//! Turns `operationScope` and `clusters` into the clusters to ask.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use karmada_gateway_proto::v1::OperationScope;
use model::cluster::Cluster;
use model::cluster_set::ClusterSet;
use model::kinds::CLUSTERS;
use model::object::Object;
use model::text::some_of;

use super::api::DEFAULT_TIMEOUT;
use super::sight::out_of_reach;
use super::{Api, ApiPath, Fleet, failure, typed};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::recent::Recent;

pub struct Scope {
    /// The control plane first, then the members by name.
    pub targets: Vec<Target>,
    pub warnings: Vec<String>,
}

pub struct Target {
    pub api: Api,
    /// Why the cluster is not worth asking.
    pub ruled_out: Option<Error>,
}

/// How a scope learns which members there are.
#[derive(Clone, Copy, PartialEq)]
pub enum Roster {
    Live,
    /// From a list that may be `ROSTER_LIFETIME` old. Listing costs more than a whole cached read.
    Recent,
}

const ROSTER_LIFETIME: Duration = Duration::from_secs(2);

pub(super) struct RecentMembers {
    recent: Recent<(), Arc<Vec<Cluster>>>,
    /// Every name that a list has had.
    listed: Mutex<BTreeSet<String>>,
}

impl Default for RecentMembers {
    fn default() -> Self {
        Self {
            recent: Recent::new(ROSTER_LIFETIME, 2, |_| 1),
            listed: Mutex::default(),
        }
    }
}

impl RecentMembers {
    pub fn listed(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stands for the members in a result, when Karmada cannot say which there are.
const UNLISTED_MEMBERS: &str = "*";

impl Fleet {
    /// `deadline` is how long Karmada may take to list its members.
    pub async fn scope(
        &self,
        caller: &Caller,
        scope: OperationScope,
        named: &[String],
        deadline: Duration,
    ) -> Result<Scope> {
        self.scope_by(Roster::Live, caller, scope, named, deadline)
            .await
    }

    pub async fn scope_by(
        &self,
        roster: Roster,
        caller: &Caller,
        scope: OperationScope,
        named: &[String],
        deadline: Duration,
    ) -> Result<Scope> {
        let mut targets = Vec::new();
        let mut warnings = Vec::new();
        if scope != OperationScope::Members {
            targets.push(Target {
                api: Api::new(self.clone(), caller, None),
                ruled_out: None,
            });
        }
        if !matches!(scope, OperationScope::Members | OperationScope::All) {
            if !named.is_empty() {
                warnings.push(
                    "clusters has no effect unless operationScope is members or all".to_owned(),
                );
            }
            return Ok(Scope { targets, warnings });
        }
        let seen = match self.seen_by(caller, roster, deadline, named).await {
            Err(error) if error.reason.is_transient() && scope == OperationScope::All => {
                let api = self.member(caller, UNLISTED_MEMBERS);
                targets.push(Target {
                    api,
                    ruled_out: Some(error),
                });
                return Ok(Scope { targets, warnings });
            }
            seen => seen?,
        };
        seen.check_known(named)?;
        warnings.extend(seen.warning(named));
        targets.extend(self.targets(caller, &seen, scope, named)?);
        Ok(Scope { targets, warnings })
    }

    /// The members' scope, and every Cluster, of which the caller may not know all.
    pub async fn member_scope(
        &self,
        roster: Roster,
        caller: &Caller,
        named: &[String],
        deadline: Duration,
    ) -> Result<(Scope, Arc<Vec<Cluster>>)> {
        let seen = self.seen_by(caller, roster, deadline, named).await?;
        seen.check_known(named)?;
        let scope = Scope {
            targets: self.targets(caller, &seen, OperationScope::Members, named)?,
            warnings: Vec::from_iter(seen.warning(named)),
        };
        Ok((scope, seen.members))
    }

    /// A named member that the caller may not know is refused without a look, so that no answer tells whether it exists.
    fn targets(
        &self,
        caller: &Caller,
        seen: &Seen,
        scope: OperationScope,
        named: &[String],
    ) -> Result<Vec<Target>> {
        if scope == OperationScope::Members && named.is_empty() && seen.sight.is_empty() {
            return Err(out_of_reach(caller, "any member"));
        }
        let visible =
            only(named, &seen.members).filter(|member| seen.sight.contains(member.name()));
        let mut targets: Vec<_> = visible
            .map(|member| self.target(caller, member, !named.is_empty()))
            .collect();
        let hidden = BTreeSet::from_iter(named.iter().filter(|name| !seen.sight.contains(name)));
        for name in hidden {
            let member = seen.members.iter().find(|member| member.name() == name);
            let api = member.map_or_else(
                || self.member(caller, name),
                |member| self.target(caller, member, true).api,
            );
            targets.push(Target {
                api,
                ruled_out: Some(out_of_reach(caller, name)),
            });
        }
        targets.sort_by(|a, b| a.api.cluster().cmp(b.api.cluster()));
        Ok(targets)
    }

    /// The targets of a scope that was checked earlier, less the named members that have left since.
    pub async fn still_in_scope(
        &self,
        caller: &Caller,
        scope: OperationScope,
        named: &[String],
    ) -> Result<Vec<Target>> {
        let plane = Target {
            api: Api::new(self.clone(), caller, None),
            ruled_out: None,
        };
        let mut targets = Vec::from_iter((scope != OperationScope::Members).then_some(plane));
        if matches!(scope, OperationScope::Members | OperationScope::All) {
            let seen = self
                .seen_by(caller, Roster::Recent, DEFAULT_TIMEOUT, &[])
                .await?;
            targets.extend(self.targets(caller, &seen, scope, named)?);
        }
        Ok(targets)
    }

    /// A member to ask, from its Cluster object. One that is not ready is asked only if it was named.
    pub fn target(&self, caller: &Caller, member: &Cluster, was_named: bool) -> Target {
        let not_ready = member.unreadiness().filter(|_| !was_named).map(|why| {
            Reason::NotReady.because(format!(
                "Karmada reports it as not ready ({why}); name it in clusters to ask it anyway"
            ))
        });
        let mut api = self.member(caller, member.name());
        let origin = ["/metadata/name", "/metadata/uid", "/spec/apiEndpoint"];
        api.origin = origin.map(|field| member.text(field)).join(" ").into();
        Target {
            api,
            ruled_out: not_ready,
        }
    }

    /// The cluster of an operation that takes only one, and warnings.
    pub async fn single(
        &self,
        caller: &Caller,
        scope: OperationScope,
        cluster: &str,
    ) -> Result<(Api, Vec<String>)> {
        if scope == OperationScope::All {
            return Err(Error::invalid(
                "this operation works on one cluster, so operationScope cannot be all",
            ));
        }
        if scope == OperationScope::Members && cluster.is_empty() {
            return Err(Error::invalid(
                "must specify a cluster when operationScope is members",
            ));
        }
        let named = Vec::from_iter((!cluster.is_empty()).then(|| cluster.to_owned()));
        let Scope {
            mut targets,
            warnings,
        } = self.scope(caller, scope, &named, DEFAULT_TIMEOUT).await?;
        let target = targets
            .pop()
            .ok_or_else(|| Error::internal("a scope has no cluster"))?;
        match target.ruled_out {
            Some(refusal) => Err(refusal.in_cluster(target.api.cluster())),
            None => Ok((target.api, warnings)),
        }
    }

    /// One Cluster object, as the caller.
    pub async fn cluster(&self, caller: &Caller, name: &str) -> Result<Cluster> {
        match self
            .control_plane(caller)
            .get(&CLUSTERS, "", name)
            .await
            .and_then(typed)
        {
            // That error lists the members that there are.
            Err(error) if error.reason == Reason::NotFound => Err(self
                .members_for(caller, &[name.to_owned()])
                .await
                .err()
                .unwrap_or(error)),
            found => found,
        }
    }

    /// Every Cluster object, by name, for the gateway's own use. A caller may not know them all.
    pub async fn members(&self) -> Result<Vec<Cluster>> {
        self.members_within(DEFAULT_TIMEOUT).await
    }

    pub async fn members_within(&self, deadline: Duration) -> Result<Vec<Cluster>> {
        Ok(self.roster(Roster::Live, deadline, &[]).await?.to_vec())
    }

    pub async fn member_names(&self) -> Result<Vec<String>> {
        Ok(self
            .members()
            .await?
            .iter()
            .map(|member| member.name().to_owned())
            .collect())
    }

    /// The names of today's members, and of those that have left since this replica started.
    pub(super) async fn names_so_far(&self) -> Result<BTreeSet<String>> {
        self.roster(Roster::Recent, DEFAULT_TIMEOUT, &[]).await?;
        Ok(self.0.members.listed().clone())
    }

    /// The members that a request names, or all that its caller may know. It fails for any other name.
    ///
    /// They are read as the gateway, since using a member does not take the right to list them all.
    pub async fn members_for(&self, caller: &Caller, named: &[String]) -> Result<Vec<Cluster>> {
        let (members, hidden) = self.visible_members(caller, DEFAULT_TIMEOUT, named).await?;
        match hidden.first() {
            Some(name) => Err(out_of_reach(caller, name)),
            None => Ok(members),
        }
    }

    /// Like `members_for`, but it returns the names that the caller may not know, too.
    pub async fn visible_members(
        &self,
        caller: &Caller,
        deadline: Duration,
        named: &[String],
    ) -> Result<(Vec<Cluster>, Vec<String>)> {
        let seen = self.seen_by(caller, Roster::Live, deadline, named).await?;
        seen.check_known(named)?;
        let members =
            only(named, &seen.members).filter(|member| seen.sight.contains(member.name()));
        let hidden = named.iter().filter(|name| !seen.sight.contains(name));
        Ok((members.cloned().collect(), hidden.cloned().collect()))
    }

    /// Fails unless the caller may know each of the members that a request names.
    pub async fn check_members(&self, caller: &Caller, named: &[String]) -> Result<()> {
        if named.is_empty() {
            return Ok(());
        }
        self.members_for(caller, named).await.map(drop)
    }

    async fn seen_by(
        &self,
        caller: &Caller,
        roster: Roster,
        deadline: Duration,
        named: &[String],
    ) -> Result<Seen> {
        let members = self.roster(roster, deadline, named).await?;
        let names: Vec<_> = only(named, &members)
            .filter(|_| !named.is_empty())
            .map(|member| member.name())
            .collect();
        let sight = failure::within(deadline, self.sight_of(caller, names)).await?;
        Ok(Seen { members, sight })
    }

    /// All members. A recent list will do only if it has the named ones.
    async fn roster(
        &self,
        roster: Roster,
        deadline: Duration,
        named: &[String],
    ) -> Result<Arc<Vec<Cluster>>> {
        named
            .iter()
            .try_for_each(|name| ApiPath::check_name(name))?;
        let recent = &self.0.members.recent;
        let list = |deadline| self.clone().list_members(deadline);
        if roster == Roster::Recent {
            // Others share the request, and may have longer deadlines.
            let answer =
                tokio::time::timeout(deadline, recent.steady((), || list(DEFAULT_TIMEOUT))).await;
            let members = answer.map_err(|_| {
                Reason::TimedOut.because(format!("{CANNOT_LIST}: no answer within {deadline:?}"))
            });
            let members = members?.value.clone()?;
            if unknown(named, &members).next().is_none() {
                return Ok(members);
            }
        }
        recent.afresh((), list(deadline)).await.value.clone()
    }

    async fn list_members(self, deadline: Duration) -> Result<Arc<Vec<Cluster>>> {
        let api = self.as_itself().with_timeout(deadline);
        let mut members: Vec<Cluster> =
            api.list_typed(&CLUSTERS, "", "").await.map_err(|error| {
                // A refusal is of the gateway's own identity, not the caller's.
                let reason = if error.reason.is_transient() {
                    error.reason
                } else {
                    Reason::Upstream
                };
                reason.because(format!("{CANNOT_LIST}: {}", error.detail))
            })?;
        members.sort_by(|a, b| a.name().cmp(b.name()));
        let names = members.iter().map(|member| member.name().to_owned());
        self.0.members.listed().extend(names);
        Ok(Arc::new(members))
    }
}

const CANNOT_LIST: &str = "the gateway cannot list Karmada's members";

/// The named members, or all if none is named.
fn only<'a>(named: &[String], members: &'a [Cluster]) -> impl Iterator<Item = &'a Cluster> {
    let is_wanted =
        |member: &&Cluster| named.is_empty() || named.iter().any(|name| name == member.name());
    members.iter().filter(is_wanted)
}

fn unknown<'a>(named: &'a [String], members: &[Cluster]) -> impl Iterator<Item = &'a String> {
    named
        .iter()
        .filter(|name| members.iter().all(|member| member.name() != *name))
}

/// All members, and which of them one caller may know.
struct Seen {
    members: Arc<Vec<Cluster>>,
    sight: ClusterSet,
}

impl Seen {
    fn visible(&self) -> impl Iterator<Item = &str> {
        self.members
            .iter()
            .map(|member| member.name())
            .filter(|name| self.sight.contains(name))
    }

    fn warning(&self, named: &[String]) -> Option<String> {
        if self.sight == ClusterSet::ALL && self.members.is_empty() {
            Some("no member cluster is registered with Karmada".to_owned())
        } else {
            (named.is_empty() && self.visible().count() < self.members.len())
                .then(|| "the members that you may not reach are left out".to_owned())
        }
    }

    /// Only a caller who would be shown such a member is told that there is none.
    fn check_known(&self, named: &[String]) -> Result<()> {
        let unknown = unknown(named, &self.members).filter(|name| self.sight.contains(name));
        let unknown: Vec<_> = unknown.map(|name| format!("{name:?}")).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        Err(Reason::ClusterNotFound.because(format!(
            "Karmada has no member cluster {}; it has {}",
            unknown.join(", "),
            some_of(self.visible())
        )))
    }
}
