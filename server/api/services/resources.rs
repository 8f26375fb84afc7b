use async_trait::async_trait;
use karmada_gateway_proto::v1::resource_service_server::{ResourceService, ResourceServiceServer};
use karmada_gateway_proto::v1::{GetResourceRequest, ListResourcesRequest, ResourceList};
use tonic::Request;

use super::Service;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route};
use crate::gateway::Gateway;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(ResourceServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/v1/resources/{type}",
            "ListResources",
            async |call: Call, request| call.gateway.resources.list(call.caller(), request).await,
        ),
        Route::get(
            "/v1/resources/{type}/{name}",
            "GetResource",
            async |call: Call, request| call.gateway.resources.get(call.caller(), request).await,
        ),
    ]
}

#[async_trait]
impl ResourceService for Gateway {
    async fn list_resources(&self, request: Request<ListResourcesRequest>) -> Answer<ResourceList> {
        let (caller, request) = open(request)?;
        Ok(self.resources.list(&caller, request).await?.into())
    }

    async fn get_resource(&self, request: Request<GetResourceRequest>) -> Answer<ResourceList> {
        let (caller, request) = open(request)?;
        Ok(self.resources.get(&caller, request).await?.into())
    }
}
