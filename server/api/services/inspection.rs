use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::inspection_service_server::{
    InspectionService, InspectionServiceServer,
};
use karmada_gateway_proto::v1::{
    DescribeResourceRequest, Description, ExplainTypeRequest, Explanation, ListApiResourcesRequest,
    ListApiResourcesResponse, Trace, TraceResourceRequest,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route, text};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(InspectionServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::unary(
            Method::GET,
            "/v1/resources/{type}/{name}/describe",
            "DescribeResource",
            async |call: Call, request| {
                call.gateway
                    .resources
                    .describe(call.caller(), request)
                    .await
            },
            Some(text::description),
        ),
        Route::unary(
            Method::GET,
            "/v1/resources/{type}/{name}/trace",
            "TraceResource",
            async |call: Call, request| call.gateway.resources.trace(call.caller(), request).await,
            Some(text::trace),
        ),
        Route::unary(
            Method::GET,
            "/v1/explain/{path}",
            "ExplainType",
            async |call: Call, request| {
                call.gateway.resources.explain(call.caller(), request).await
            },
            Some(text::explanation),
        ),
        Route::unary(
            Method::GET,
            "/v1/api-resources",
            "ListApiResources",
            async |call: Call, request| {
                call.gateway
                    .resources
                    .api_resources(call.caller(), request)
                    .await
            },
            Some(text::api_resources),
        ),
    ]
}

#[async_trait]
impl InspectionService for Gateway {
    async fn describe_resource(
        &self,
        request: Request<DescribeResourceRequest>,
    ) -> Answer<Description> {
        let (caller, request) = open(request)?;
        Ok(self.resources.describe(&caller, request).await?.into())
    }

    async fn trace_resource(&self, request: Request<TraceResourceRequest>) -> Answer<Trace> {
        let (caller, request) = open(request)?;
        Ok(self.resources.trace(&caller, request).await?.into())
    }

    async fn explain_type(&self, request: Request<ExplainTypeRequest>) -> Answer<Explanation> {
        let (caller, request) = open(request)?;
        Ok(self.resources.explain(&caller, request).await?.into())
    }

    async fn list_api_resources(
        &self,
        request: Request<ListApiResourcesRequest>,
    ) -> Answer<ListApiResourcesResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.api_resources(&caller, request).await?.into())
    }
}
