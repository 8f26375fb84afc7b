use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::top_service_server::{TopService, TopServiceServer};
use karmada_gateway_proto::v1::{
    TopNodesRequest, TopNodesResponse, TopPodsRequest, TopPodsResponse,
};
use tonic::Request;

use super::Service;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route, text};
use crate::gateway::Gateway;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(TopServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::unary(
            Method::GET,
            "/v1/top/pods",
            "TopPods",
            async |call: Call, request| {
                call.gateway
                    .resources
                    .top_pods(call.caller(), request)
                    .await
            },
            Some(text::top_pods),
        ),
        Route::unary(
            Method::GET,
            "/v1/top/nodes",
            "TopNodes",
            async |call: Call, request| {
                call.gateway
                    .resources
                    .top_nodes(call.caller(), request)
                    .await
            },
            Some(text::top_nodes),
        ),
    ]
}

#[async_trait]
impl TopService for Gateway {
    async fn top_pods(&self, request: Request<TopPodsRequest>) -> Answer<TopPodsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.top_pods(&caller, request).await?.into())
    }

    async fn top_nodes(&self, request: Request<TopNodesRequest>) -> Answer<TopNodesResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.top_nodes(&caller, request).await?.into())
    }
}
