use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use karmada_gateway_proto::v1::job_service_server::{JobService, JobServiceServer};
use karmada_gateway_proto::v1::{
    ApproveJobRequest, CancelJobRequest, GetJobRequest, Job, JobEvent, ListJobsRequest,
    ListJobsResponse, RetryJobRequest, StreamJobEventsRequest,
};
use tonic::Request;

use super::Service;
use crate::api::authenticate::session;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Content, Route, reply};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(JobServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/jobs", "ListJobs", async |call: Call, request| {
            call.gateway.jobs.list(call.caller(), request).await
        }),
        Route::get("/v1/jobs/{id}", "GetJob", async |call: Call, request| {
            call.gateway.jobs.get(call.caller(), request).await
        }),
        Route::unary(
            Method::POST,
            "/v1/jobs/{id}/approve",
            "ApproveJob",
            async |call: Call, request| call.gateway.jobs.approve(call.caller(), request).await,
            None,
        ),
        Route::unary(
            Method::POST,
            "/v1/jobs/{id}/cancel",
            "CancelJob",
            async |call: Call, request| call.gateway.jobs.cancel(call.caller(), request).await,
            None,
        ),
        Route::unary(
            Method::POST,
            "/v1/jobs/{id}/retry",
            "RetryJob",
            async |call: Call, request| call.gateway.jobs.retry(call.caller(), request).await,
            None,
        ),
        Route::new(
            Method::GET,
            "/v1/jobs/{id}/events",
            "StreamJobEvents",
            async |call: Call, request| {
                let events = call.gateway.jobs.events(&call.session, request).await?;
                Ok(reply::events(events, |event| event.id.to_string()))
            },
        )
        .header("Last-Event-ID", "lastEventId")
        .answers::<JobEvent>(
            200,
            Content::Events,
            "Server-sent events, each with one of these as its `data`.",
        ),
    ]
}

#[async_trait]
impl JobService for Gateway {
    type StreamJobEventsStream = BoxStream<'static, Result<JobEvent, tonic::Status>>;

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Answer<ListJobsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.jobs.list(&caller, request).await?.into())
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Answer<Job> {
        let (caller, request) = open(request)?;
        Ok(self.jobs.get(&caller, request).await?.into())
    }

    async fn approve_job(&self, request: Request<ApproveJobRequest>) -> Answer<Job> {
        let (caller, request) = open(request)?;
        Ok(self.jobs.approve(&caller, request).await?.into())
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Answer<Job> {
        let (caller, request) = open(request)?;
        Ok(self.jobs.cancel(&caller, request).await?.into())
    }

    async fn retry_job(&self, request: Request<RetryJobRequest>) -> Answer<Job> {
        let (caller, request) = open(request)?;
        Ok(self.jobs.retry(&caller, request).await?.into())
    }

    async fn stream_job_events(
        &self,
        mut request: Request<StreamJobEventsRequest>,
    ) -> Answer<Self::StreamJobEventsStream> {
        let (session, request) = (session(request.extensions_mut())?, request.into_inner());
        Ok(self
            .jobs
            .events(&session, request)
            .await?
            .err_into()
            .boxed()
            .into())
    }
}
