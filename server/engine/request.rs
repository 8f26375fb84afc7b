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

impl WriteRequest for GateOptions {
    fn gate(&self) -> GateOptions {
        self.clone()
    }
}

/// A request that starts a job.
pub trait JobRequest: WriteRequest + Clone + Serialize + DeserializeOwned + PartialEq {
    fn idempotency_key(&mut self) -> &mut String;

    /// Whether someone other than the caller must approve the job.
    fn requires_other_approver(&self) -> bool {
        false
    }

    /// The id of the job that it rolls back.
    fn rolls_back(&self) -> Option<String> {
        None
    }
}

impl JobRequest for v1::RollBackJobRequest {
    fn idempotency_key(&mut self) -> &mut String {
        &mut self.request_id
    }

    fn requires_other_approver(&self) -> bool {
        self.require_other_approver
    }

    fn rolls_back(&self) -> Option<String> {
        uuid::Uuid::try_parse(&self.id)
            .ok()
            .map(|id| id.to_string())
    }
}

macro_rules! requests {
    (writes: $($write:ident)*; awaited: $($awaited:ident)*; jobs: $($job:ident)*) => {
        requests!($($write)* $($awaited)* $($job)*);
        $(impl JobRequest for v1::$awaited {
            fn idempotency_key(&mut self) -> &mut String { &mut self.request_id }
        })*
        $(impl JobRequest for v1::$job {
            fn idempotency_key(&mut self) -> &mut String { &mut self.request_id }
            fn requires_other_approver(&self) -> bool { self.require_other_approver }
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
        RescueWorkloadsRequest ReplaceTaintPolicyRequest DeleteTaintPolicyRequest SetSchedulingRequest
        RemoveRescueTolerationsRequest RestoreEditsRequest ApproveJobRequest RetryJobRequest RollBackJobRequest;
    // These calls wait for their jobs, which therefore cannot wait for a person.
    awaited:
        PausePropagationRequest ResumePropagationRequest DeleteResourceRequest;
    jobs:
        CreateMigrationRequest CreateHandoverRequest ReleaseResourcesRequest CreateRolloutRequest UnjoinClusterRequest
        CreateMoveRequest DrainClusterRequest FailBackClusterRequest
}
