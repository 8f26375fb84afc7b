//! Create, apply, replace, patch, label and delete, on the control plane. Karmada alone writes to the members.
//!
//! Each call tries its write as a dry run, has the engine review the result, and then writes. A
//! `Subject` is the object that it is about. `batch` takes many documents together, and `edit`,
//! `metadata` and `delete` one object.

mod batch;
mod delete;
mod edit;
mod metadata;
mod subject;

use karmada_gateway_proto::v1::{self, OperationScope};

use self::subject::Subject;
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::engine::{Engine, Plan, WriteRequest};

pub struct Writes(pub Engine);

impl Writes {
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
