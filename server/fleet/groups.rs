//! Leaves out the groups that Karmada's cluster proxy may not impersonate in a member.
//!
//! One such group fails the whole request, and real tokens carry many. RBAC only adds, so with fewer groups a caller
//! gains nothing. A refusal names one group; Karmada's own list, which is in a Work, tells all the others at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use model::key::Key;
use model::kinds::CLUSTER_ROLES;
use model::object::Object;
use model::text::some_of;
use model::work::MANIFESTS;
use serde_json::Value;

use super::{Api, Fleet, failure};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::recent::Recent;

/// The account that the cluster proxy uses in each member. Karmada gives it a role and a binding of this name.
pub const IMPERSONATOR: &str = "karmada-impersonator";
/// How long a group that has just been bound may still be left out.
const LIST_LIFETIME: Duration = Duration::from_secs(2);
/// After this, all of a caller's groups are tried again.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(300);
const CAPACITY: usize = 100_000;
/// The control plane adds it to every request, and the proxy takes it off.
const EVERYONE: &str = "system:authenticated";

type Groups = Arc<BTreeSet<String>>;

pub struct ProxyGroups {
    /// By member, those that Karmada lets its proxy impersonate. `None` if it keeps no list there.
    listed: Recent<Arc<str>, Option<Groups>>,
    /// The members and callers for which a group was refused. Nothing is left out for any other.
    refused: moka::future::Cache<(Arc<str>, Arc<Caller>), ()>,
}

impl Default for ProxyGroups {
    fn default() -> Self {
        Self {
            listed: Recent::new(LIST_LIFETIME, CAPACITY, |_| 1),
            refused: moka::future::Cache::builder()
                .time_to_live(REFUSAL_LIFETIME)
                .max_capacity(CAPACITY as u64)
                .build(),
        }
    }
}

impl Api {
    /// The caller's groups that this request goes without.
    pub(super) async fn groups_left_out(&self) -> Vec<&str> {
        let Some((known, member)) = self.proxy_groups() else {
            return Vec::new();
        };
        if !known
            .refused
            .contains_key(&(member.clone(), self.caller.clone()))
        {
            return Vec::new();
        }
        let listed = known
            .listed
            .steady(member.clone(), || {
                self.fleet.clone().impersonated_groups(member.clone())
            })
            .await;
        let Ok(Some(listed)) = &listed.value else {
            return Vec::new();
        };
        let groups = self.caller.groups.iter().map(String::as_str);
        groups
            .filter(|group| *group != EVERYONE && !listed.contains(*group))
            .collect()
    }

    /// True if the error is the refusal of a group that was sent, which is now `left_out` with all others that would be.
    pub(super) async fn leave_out_refused_group<'a>(
        &'a self,
        error: &Error,
        left_out: &mut Vec<&'a str>,
    ) -> bool {
        let named = failure::refused_group(error);
        let mut sent = self
            .caller
            .groups
            .iter()
            .map(String::as_str)
            .filter(|group| !left_out.contains(group));
        let (Some((known, member)), Some(group)) = (
            self.proxy_groups(),
            sent.find(|group| Some(*group) == named),
        ) else {
            return false;
        };
        known
            .refused
            .insert((member.clone(), self.caller.clone()), ())
            .await;
        left_out.extend(self.groups_left_out().await.into_iter().chain([group]));
        left_out.sort_unstable();
        left_out.dedup();
        true
    }

    /// A right that a group has in the member is lost with the group, so a refusal says which were left out.
    pub(super) fn with_groups_explained(mut error: Error, left_out: &[&str]) -> Error {
        if error.reason == Reason::Forbidden {
            error.detail += &remark(left_out);
        }
        error
    }

    /// The same, to end a sentence of one's own with; empty if no group is left out.
    pub async fn remark_on_groups(&self) -> String {
        remark(&self.groups_left_out().await)
    }

    /// The gateway's own groups come from its credential, and cannot be left out.
    fn proxy_groups(&self) -> Option<(&ProxyGroups, &Arc<str>)> {
        let applies =
            self.is_proxied() && self.caller.impersonated && !self.caller.groups.is_empty();
        self.fleet
            .0
            .proxy_groups
            .as_ref()
            .zip(self.member.as_ref())
            .filter(|_| applies)
    }
}

impl Fleet {
    /// Boxed, as it recurses.
    fn impersonated_groups(self, member: Arc<str>) -> BoxFuture<'static, Result<Option<Groups>>> {
        Box::pin(async move {
            let work = Key::new(&CLUSTER_ROLES, "", IMPERSONATOR).work(&member);
            let work = self.as_itself().lookup(&work).await?;
            Ok(work.and_then(|work| work.items(MANIFESTS).first().map(groups_in)))
        })
    }
}

fn remark(left_out: &[&str]) -> String {
    match left_out {
        [] => String::new(),
        groups => format!(
            "; the rights of the groups {} do not count in this member, as no ClusterRoleBinding \
             to its clusters/proxy names them on the control plane",
            some_of(groups)
        ),
    }
}

fn groups_in(role: &Value) -> Groups {
    let rules = role
        .items("/rules")
        .iter()
        .filter(|rule| rule["resources"][0] == "groups");
    let names = rules.flat_map(|rule| rule.items("/resourceNames"));
    Arc::new(names.map(|name| name.text("").to_owned()).collect())
}
