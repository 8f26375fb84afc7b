use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::propagation_service_server::{
    PropagationService, PropagationServiceServer,
};
use karmada_gateway_proto::v1::{
    CreateRolloutRequest, CreateRolloutResponse, ListPausesRequest, ListPausesResponse,
    ListPendingChangesRequest, ListPendingChangesResponse, ListSuspendedSchedulingRequest,
    ListSuspendedSchedulingResponse, PausePropagationRequest, PausePropagationResponse,
    ResumePropagationRequest, ResumePropagationResponse, RolloutPlan, SetSchedulingRequest,
    SetSchedulingResponse,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Content, Route, reply};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(PropagationServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    let pause =
        async |call: Call, request| call.gateway.propagation.pause(call.caller(), request).await;
    let resume = async |call: Call, request| {
        call.gateway
            .propagation
            .resume(call.caller(), request)
            .await
    };
    let pauses = async |call: Call, request| {
        call.gateway
            .propagation
            .pauses(call.caller(), request)
            .await
    };
    let pending = async |call: Call, request| {
        call.gateway
            .propagation
            .pending(call.caller(), request)
            .await
    };
    let scheduling = async |call: Call, request| {
        call.gateway
            .propagation
            .suspended_scheduling(call.caller(), request)
            .await
    };
    let set_scheduling = async |call: Call, request| {
        call.gateway
            .propagation
            .set_scheduling(call.caller(), request)
            .await
    };
    let roll_out = async |call: Call, request| {
        let CreateRolloutResponse { job, plan } = call
            .gateway
            .propagation
            .roll_out(call.caller(), request)
            .await?;
        reply::job_or_plan(
            call.format,
            job,
            plan.map(|plan| reply::document(call.format, &plan)),
        )
    };
    vec![
        Route::unary(
            Method::POST,
            "/v1/propagation/pause",
            "PausePropagation",
            pause,
            None,
        )
        .header("Idempotency-Key", "requestId"),
        Route::unary(
            Method::POST,
            "/v1/propagation/resume",
            "ResumePropagation",
            resume,
            None,
        )
        .header("Idempotency-Key", "requestId"),
        Route::get("/v1/propagation/pauses", "ListPauses", pauses),
        Route::get("/v1/propagation/pending", "ListPendingChanges", pending),
        Route::get(
            "/v1/propagation/scheduling",
            "ListSuspendedScheduling",
            scheduling,
        ),
        Route::unary(
            Method::POST,
            "/v1/propagation/scheduling",
            "SetScheduling",
            set_scheduling,
            None,
        ),
        Route::new(Method::POST, "/v1/rollouts", "CreateRollout", roll_out)
            .answers::<RolloutPlan>(200, Content::Document, "The plan of a dry run.")
            .starting_a_job(),
    ]
}

#[async_trait]
impl PropagationService for Gateway {
    async fn pause_propagation(
        &self,
        request: Request<PausePropagationRequest>,
    ) -> Answer<PausePropagationResponse> {
        let (caller, request) = open(request)?;
        Ok(self.propagation.pause(&caller, request).await?.into())
    }

    async fn resume_propagation(
        &self,
        request: Request<ResumePropagationRequest>,
    ) -> Answer<ResumePropagationResponse> {
        let (caller, request) = open(request)?;
        Ok(self.propagation.resume(&caller, request).await?.into())
    }

    async fn list_pauses(&self, request: Request<ListPausesRequest>) -> Answer<ListPausesResponse> {
        let (caller, request) = open(request)?;
        Ok(self.propagation.pauses(&caller, request).await?.into())
    }

    async fn list_pending_changes(
        &self,
        request: Request<ListPendingChangesRequest>,
    ) -> Answer<ListPendingChangesResponse> {
        let (caller, request) = open(request)?;
        Ok(self.propagation.pending(&caller, request).await?.into())
    }

    async fn create_rollout(
        &self,
        request: Request<CreateRolloutRequest>,
    ) -> Answer<CreateRolloutResponse> {
        let (caller, request) = open(request)?;
        Ok(self.propagation.roll_out(&caller, request).await?.into())
    }

    async fn list_suspended_scheduling(
        &self,
        request: Request<ListSuspendedSchedulingRequest>,
    ) -> Answer<ListSuspendedSchedulingResponse> {
        let (caller, request) = open(request)?;
        Ok(self
            .propagation
            .suspended_scheduling(&caller, request)
            .await?
            .into())
    }

    async fn set_scheduling(
        &self,
        request: Request<SetSchedulingRequest>,
    ) -> Answer<SetSchedulingResponse> {
        let (caller, request) = open(request)?;
        Ok(self
            .propagation
            .set_scheduling(&caller, request)
            .await?
            .into())
    }
}
