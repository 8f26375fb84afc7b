//! Create, apply, replace, patch, label and delete, on the control plane. Karmada alone writes to the members.
//!
//! Each call tries its write as a dry run, has the engine review the result, and then writes. A
//! `Subject` is the object that it is about. `batch` takes many documents together, and `edit`,
//! `metadata`, `actions`, `in_cluster` and `delete` one object. A template's write has its `upkeep`.
//! `native` takes the writes of Kubernetes' own clients.

mod acceptance;
mod actions;
mod apply;
mod batch;
mod companions;
mod delete;
mod deletion;
mod edit;
mod in_cluster;
mod metadata;
mod native;
mod restore;
mod subject;
mod upkeep;

use std::sync::Arc;

use karmada_gateway_proto::v1::{self, OperationScope};

pub use self::acceptance::ACCEPT_PREFIX;
pub use self::native::{Action, Content, NativeWrite};
use self::subject::Subject;
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::engine::OperationKind;
use crate::engine::{Backend, Engine, Plan, WriteRequest, is_overtaken, job_kind};
use crate::fleet::CONFLICT_ATTEMPTS;

pub struct Writes(pub Engine);

impl Writes {
    pub fn job_kinds(backend: &Backend) -> Vec<Arc<dyn OperationKind>> {
        vec![job_kind::<deletion::Deletion>(backend)]
    }

    /// A cluster is refused, where a read would only warn: deleting the template in its place
    /// would reach every member.
    async fn plan(&self, caller: &Caller, request: &impl ResourceWrite) -> Result<Plan> {
        if request.addresses_members() {
            return Err(Error::invalid(
                "writes go to the control plane only, so they take no cluster and no operationScope but karmada; \
                 change the template, and Karmada changes the members",
            ));
        }
        self.0.plan(caller, request).await
    }
}

/// Plans and makes a write anew while others change its template or its overrides in between.
async fn again_if_overtaken<T, F: Future<Output = Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T> {
    for _ in 1..CONFLICT_ATTEMPTS {
        match Box::pin(attempt()).await {
            Err(error) if is_overtaken(&error) => {}
            outcome => return outcome,
        }
    }
    Box::pin(attempt()).await
}

/// A request that has `operationScope` and `clusters`, as reads do.
trait ResourceWrite: WriteRequest {
    fn addresses_members(&self) -> bool;
}

macro_rules! resource_writes {
    ($($request:ident)*) => {$(
        impl ResourceWrite for v1::$request {
            fn addresses_members(&self) -> bool {
                let scope = self.operation_scope();
                matches!(scope, OperationScope::Members | OperationScope::All) || !self.clusters.is_empty()
            }
        }
    )*};
}

resource_writes! {
    CreateResourcesRequest ApplyResourcesRequest ReplaceResourceRequest PatchResourceRequest
    DeleteResourceRequest EditMetadataRequest
}
