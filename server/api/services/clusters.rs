use async_trait::async_trait;
use karmada_gateway_proto::v1::cluster_service_server::{ClusterService, ClusterServiceServer};
use karmada_gateway_proto::v1::{ListClustersRequest, ListClustersResponse};
use tonic::Request;

use super::Service;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route};
use crate::gateway::Gateway;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(ClusterServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![Route::get(
        "/v1/clusters",
        "ListClusters",
        async |call: Call, request| call.gateway.clusters.list(call.caller(), request).await,
    )]
}

#[async_trait]
impl ClusterService for Gateway {
    async fn list_clusters(
        &self,
        request: Request<ListClustersRequest>,
    ) -> Answer<ListClustersResponse> {
        let (caller, request) = open(request)?;
        Ok(self.clusters.list(&caller, request).await?.into())
    }
}
