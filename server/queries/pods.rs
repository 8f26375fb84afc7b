//! Logs, exec and attach: streams to one container in one cluster.
//!
//! This finds the container. `logs` streams its output, which `lines` can cut up, and `terminal` connects to it.
//! A `tunnel` does so for Kubernetes' own clients.

mod lines;
mod logs;
mod terminal;
mod tunnel;

use karmada_gateway_proto::v1::OperationScope;
use model::kinds::PODS;
use model::labels::namespace_or_default;
use model::object::Object;
use serde_json::Value;

pub use self::lines::lines;
pub use self::tunnel::{PodName, Tunnel};
use super::Resources;
use crate::auth::Caller;
use crate::auth::watchdog::{self, Feed};
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{Api, ApiPath};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const USE_A_MEMBER: &str =
    "pods run in the members, so you must specify a cluster and set operationScope to members";

/// A container as a request names it.
struct Address<'a> {
    scope: OperationScope,
    cluster: &'a str,
    namespace: &'a str,
    pod: &'a str,
    container: &'a str,
}

/// The `Address` in a request, whose fields have the same names for each operation.
macro_rules! address {
    ($request:ident) => {
        $crate::queries::pods::Address {
            scope: $request.operation_scope(),
            cluster: &$request.cluster,
            namespace: &$request.namespace,
            pod: &$request.name,
            container: &$request.container,
        }
    };
}
pub(crate) use address;

#[derive(Clone)]
struct Container {
    api: Api,
    namespace: String,
    pod: String,
    /// Empty if the choice is left to the API server.
    name: String,
}

impl Resources {
    async fn container(&self, caller: &Caller, address: Address<'_>) -> Result<Container> {
        ApiPath::check_name(address.pod)?;
        let namespace = namespace_or_default(address.namespace)?;
        // The only warning, of a cluster without its scope, is part of `USE_A_MEMBER`.
        let (api, _) = self
            .fleet
            .single(caller, address.scope, address.cluster)
            .await?;
        Ok(Container {
            api,
            namespace: namespace.to_owned(),
            pod: address.pod.to_owned(),
            name: address.container.to_owned(),
        })
    }
}

impl Container {
    fn path(&self, subresource: &str) -> Result<ApiPath> {
        let pod = ApiPath::object(&PODS, &self.namespace, &self.pod)?;
        Ok(pod.join(subresource)?.query("container", &self.name))
    }

    /// The pod, or `None` if the caller may not get it: its subresources have rights of their own.
    async fn read_pod(&self) -> Result<Option<Value>> {
        match self.api.get(&PODS, &self.namespace, &self.pod).await {
            Err(error) if error.reason == Reason::Forbidden => Ok(None),
            pod => pod.map(Some),
        }
    }

    /// Reads the pod and, if no container is named, picks the one that kubectl would.
    async fn resolve(&mut self) -> Result<Option<Value>> {
        let pod = self.read_pod().await.map_err(|mut error| {
            if error.reason == Reason::NotFound {
                error.detail += &format!(" in namespace {:?}", self.namespace);
                if !self.api.is_member() {
                    error.detail += &format!("; {USE_A_MEMBER}");
                }
            }
            error
        })?;
        let Some(pod) = pod else { return Ok(None) };
        // The API server would give such a pod's log as empty, and complete.
        if pod.text("/spec/nodeName").is_empty() {
            let why = if self.api.is_member() {
                "it has not been scheduled yet"
            } else {
                USE_A_MEMBER
            };
            let detail = format!("pod {:?} is on no node; {why}", self.pod);
            return Err(Error::invalid(detail).in_cluster(self.api.cluster()));
        }
        if self.name.is_empty() {
            let preferred = named(&pod, SPECS, pod.annotation(DEFAULT_CONTAINER));
            let chosen = preferred.unwrap_or(&pod["spec"]["containers"][0]);
            self.name = chosen.text("/name").to_owned();
        }
        Ok(Some(pod))
    }
}

const SPECS: [&str; 3] = [
    "/spec/containers",
    "/spec/initContainers",
    "/spec/ephemeralContainers",
];
const STATUSES: [&str; 3] = [
    "/status/containerStatuses",
    "/status/initContainerStatuses",
    "/status/ephemeralContainerStatuses",
];

/// A container's entry in a pod's `SPECS` or `STATUSES`.
fn named<'a>(pod: &'a Value, lists: [&str; 3], container: &str) -> Option<&'a Value> {
    let mut entries = lists.into_iter().flat_map(|list| pod.items(list));
    entries.find(|entry| entry["name"] == container)
}
