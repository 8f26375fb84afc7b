//! The fields that every write request has.

use karmada_gateway_proto::v1;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a caller has asked of the gate.
#[derive(Clone)]
pub struct GateOptions {
    pub is_dry_run: bool,
    pub accept: Vec<String>,
    pub expect_plan: String,
}

pub trait WriteRequest {
    fn gate(&self) -> GateOptions;
}

/// A request that starts a job.
pub trait JobRequest: WriteRequest + Clone + Serialize + DeserializeOwned + PartialEq {
    fn idempotency_key(&mut self) -> &mut String;
}

macro_rules! requests {
    (writes: $($write:ident)*; jobs: $($job:ident)*) => {
        requests!($($write)* $($job)*);
        $(impl JobRequest for v1::$job {
            fn idempotency_key(&mut self) -> &mut String { &mut self.request_id }
        })*
    };
    ($($request:ident)*) => {
        $(impl WriteRequest for v1::$request {
            fn gate(&self) -> GateOptions {
                GateOptions {
                    is_dry_run: self.dry_run,
                    accept: self.accept.clone(),
                    expect_plan: self.expect_plan.clone(),
                }
            }
        })*
    };
}

requests! {
    writes:
        CreateResourcesRequest ApplyResourcesRequest ReplaceResourceRequest PatchResourceRequest
        PatchInClusterRequest ResourceActionRequest EditMetadataRequest JoinClusterRequest TaintClusterRequest
        RescueWorkloadsRequest ReplaceTaintPolicyRequest DeleteTaintPolicyRequest SetSchedulingRequest;
    jobs:
        CreateMigrationRequest CreateHandoverRequest RollBackJobRequest ReleaseResourcesRequest
        PausePropagationRequest ResumePropagationRequest CreateRolloutRequest UnjoinClusterRequest DeleteResourceRequest
        CreateMoveRequest DrainClusterRequest FailBackClusterRequest
}
