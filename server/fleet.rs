//! The only code that talks to Kubernetes.
//!
//! One connection pool goes to the control plane, and members are reached through its cluster
//! proxy unless the settings name a kubeconfig. Requests are built here from checked parts, so no
//! path of a caller's is ever passed on, and only the few headers that `relay` picks. An `Api` reads one cluster as one caller, and
//! only a `Writer` writes.

mod access;
mod api;
mod catalog;
mod chunk;
mod connect;
mod connection;
mod discovery;
mod endpoint;
mod failure;
mod fan_out;
mod follow;
mod groups;
mod inventory;
mod joining;
mod keys;
pub mod media;
mod newest;
mod path;
mod relay;
mod release;
mod request;
mod revisions;
mod scope;
mod sight;
mod silence;
mod streams;
mod turns;
mod writes;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use self::access::Right;
pub use self::api::{Api, Reply, typed};
pub use self::catalog::{Catalog, Entry};
pub use self::chunk::{Chunk, Form, Row};
pub use self::connect::DirectAccess;
pub use self::endpoint::EndpointRule;
pub use self::failure::{own_fault, within, within_since};
pub use self::fan_out::{
    Outcomes, Provenance, deadline, failed_status, note_refusal, wait_timeout,
};
pub use self::follow::{Backoff, Follower, Step};
pub use self::groups::IMPERSONATOR;
pub use self::inventory::Inventory;
pub use self::joining::JoiningCluster;
pub use self::path::{ApiPath, field_equals};
pub use self::relay::{Handshake, Relayed};
pub use self::scope::{Roster, Scope, Target};
pub use self::sight::{OutOfSight, out_of_reach};
pub use self::streams::Input;
pub use self::writes::{CONFLICT_ATTEMPTS, Edit, Terms, Writer, Written};
use crate::auth::Caller;

#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    client: connection::Connection,
    /// The members that are not reached through the cluster proxy.
    direct: HashMap<String, connection::Connection>,
    own_identity: Caller,
    /// Set if `client` leads to a cluster that is being joined, rather than to the control plane.
    joining_name: Option<String>,
    catalogs: discovery::Catalogs,
    silences: silence::Silences,
    members: scope::RecentMembers,
    newest: newest::NewestVersions,
    sights: sight::Sights,
    release: release::RecentRelease,
    turns: turns::Turns,
    /// `None` if every group of a caller's must reach the members.
    proxy_groups: Option<groups::ProxyGroups>,
}

impl Shared {
    fn new(client: connection::Connection, own_identity: Caller, max_requests: usize) -> Self {
        Self {
            client,
            direct: HashMap::new(),
            own_identity,
            joining_name: None,
            catalogs: Default::default(),
            silences: Default::default(),
            members: Default::default(),
            newest: Default::default(),
            sights: Default::default(),
            release: Default::default(),
            turns: turns::Turns::new(max_requests),
            proxy_groups: None,
        }
    }
}

impl Fleet {
    /// Who the kubeconfig authenticates as.
    pub fn own_identity(&self) -> &Caller {
        &self.0.own_identity
    }

    pub fn control_plane(&self, caller: &Caller) -> Api {
        Api::new(self.clone(), caller, None)
    }

    /// A member whose name came from Karmada, not straight from a caller.
    pub fn member(&self, caller: &Caller, name: &str) -> Api {
        Api::new(self.clone(), caller, Some(name))
    }

    pub fn has_kubeconfig_for(&self, name: &str) -> bool {
        self.0.direct.contains_key(name)
    }

    pub async fn is_reachable(&self) -> bool {
        let api = self.as_itself().with_timeout(Duration::from_secs(2));
        api.fetch(&ApiPath::fixed("/version"), media::JSON)
            .await
            .is_ok()
    }

    fn as_itself(&self) -> Api {
        Api::new(self.clone(), self.own_identity(), None)
    }
}
