//! Members as one Kubernetes cluster, for Kubernetes' own clients.
//!
//! An `address` says which members a request is for, and gives each object a name that includes its cluster. A `version`
//! holds each member's resource version, so that a `list` leads into a `watch` with no gap. A `relay` follows one
//! member for a watch. `discovery` tells what the members serve, and `access` what the caller may do there.

mod access;
mod address;
mod discovery;
mod list;
mod relay;
mod version;
mod watch;

use karmada_gateway_proto::v1::{GetResourceRequest, OperationScope, View};
use model::cluster_set::ClusterSet;
use model::text::some_of;

pub use self::address::{Address, Members, Rows};
pub use self::list::{Closures, Paging, UnionList};
pub use self::watch::{Event, Resumption};
use super::Resources;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{self, Api, ApiPath, Chunk, Form, Roster, Scope, Target};

impl Resources {
    pub async fn member(&self, caller: &Caller, name: &str) -> Result<Api> {
        Ok(self
            .fleet
            .single(caller, OperationScope::Members, name)
            .await?
            .0)
    }

    /// Those of these members that a caller may know. To name any other is refused, whether or not it exists.
    async fn members_in(&self, caller: &Caller, clusters: &ClusterSet) -> Result<Scope> {
        let (named, deadline) = (named(clusters), fleet::deadline(None)?);
        let (mut scope, _) = self
            .fleet
            .member_scope(Roster::Recent, caller, &named, deadline)
            .await?;
        scope
            .targets
            .retain(|target| clusters.contains(target.api.cluster()));
        match scope.targets.iter().find_map(hidden) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(scope),
        }
    }

    /// The member of a named object. A name with no cluster is never guessed at, as a namesake may come at any moment.
    pub async fn cluster_of(&self, caller: &Caller, address: &Address) -> Result<String> {
        if let Some(cluster) = address.sole_cluster() {
            return Ok(cluster.to_owned());
        }
        let request = GetResourceRequest {
            r#type: address.type_name.clone(),
            namespace: address.selectors.namespace.clone(),
            name: address.name.clone(),
            operation_scope: OperationScope::Members.into(),
            view: View::Metadata.into(),
            ..Default::default()
        };
        let found = self.get(caller, request).await?.items;
        let names = found
            .iter()
            .map(|item| address.shown_name(&item.name, &item.cluster));
        Err(Error::invalid(match found.is_empty() {
            true => format!(
                "name the cluster too, as in {}",
                address.shown_name(&address.name, "CLUSTER")
            ),
            false => format!("name the cluster too: {}", some_of(names)),
        }))
    }

    pub async fn get_in_union(
        &self,
        caller: &Caller,
        address: &Address,
        subresource: &str,
        form: Form,
    ) -> Result<Chunk> {
        let member = &self
            .member(caller, &self.cluster_of(caller, address).await?)
            .await?;
        let read = async |kind| {
            let path = ApiPath::object(&kind, &address.selectors.namespace, &address.name)?;
            let path = if subresource.is_empty() {
                path
            } else {
                path.join(subresource)?
            };
            Chunk::fetch_object(member, &kind, path, form).await
        };
        member.with_type(&address.type_name, read).await
    }
}

/// As a request's `clusters`: none for all members, or for all but some.
fn named(clusters: &ClusterSet) -> Vec<String> {
    match clusters {
        ClusterSet::Only(names) => names.iter().cloned().collect(),
        ClusterSet::AllBut(_) => Vec::new(),
    }
}

/// The refusal of a member that the caller may not know.
fn hidden(target: &Target) -> Option<&Error> {
    target
        .ruled_out
        .as_ref()
        .filter(|why| why.reason == Reason::Forbidden)
}

/// Whether a member that has failed so may still have objects that a client holds.
fn hides_objects(failure: &Error) -> bool {
    use Reason::{ClusterNotFound, Expired, Forbidden, TypeNotServed};
    !matches!(
        failure.reason,
        ClusterNotFound | Expired | Forbidden | TypeNotServed
    )
}

/// A member that lacks a type has none of its objects, which is no gap.
fn warnings_of(failures: &[Error]) -> impl Iterator<Item = String> {
    let gaps = failures
        .iter()
        .filter(|failure| failure.reason != Reason::TypeNotServed);
    gaps.map(|failure| {
        format!(
            "{} is left out: {}",
            failure.cluster.as_deref().unwrap_or_default(),
            failure.detail
        )
    })
}
