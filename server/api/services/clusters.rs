use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::cluster_service_server::{ClusterService, ClusterServiceServer};
use karmada_gateway_proto::v1::{
    Cluster, GetClusterRequest, JoinClusterRequest, JoinClusterResponse, ListClustersRequest,
    ListClustersResponse, UnjoinClusterRequest, UnjoinClusterResponse, UnjoinPlan,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Content, Route, reply};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(ClusterServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/v1/clusters",
            "ListClusters",
            async |call: Call, request| call.gateway.clusters.list(call.caller(), request).await,
        ),
        Route::get(
            "/v1/clusters/{name}",
            "GetCluster",
            async |call: Call, request| call.gateway.clusters.get(call.caller(), request).await,
        ),
        Route::unary(
            Method::POST,
            "/v1/clusters",
            "JoinCluster",
            async |call: Call, request| call.gateway.clusters.join(call.caller(), request).await,
            None,
        ),
        Route::new(
            Method::DELETE,
            "/v1/clusters/{name}",
            "UnjoinCluster",
            async |call: Call, request| {
                let UnjoinClusterResponse { job, plan } =
                    call.gateway.clusters.unjoin(call.caller(), request).await?;
                reply::job_or_plan(
                    call.format,
                    job,
                    plan.map(|plan| reply::document(call.format, &plan)),
                )
            },
        )
        .answers::<UnjoinPlan>(200, Content::Document, "The plan of a dry run.")
        .starting_a_job(),
    ]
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

    async fn get_cluster(&self, request: Request<GetClusterRequest>) -> Answer<Cluster> {
        let (caller, request) = open(request)?;
        Ok(self.clusters.get(&caller, request).await?.into())
    }

    async fn join_cluster(
        &self,
        request: Request<JoinClusterRequest>,
    ) -> Answer<JoinClusterResponse> {
        let (caller, request) = open(request)?;
        Ok(self.clusters.join(&caller, request).await?.into())
    }

    async fn unjoin_cluster(
        &self,
        request: Request<UnjoinClusterRequest>,
    ) -> Answer<UnjoinClusterResponse> {
        let (caller, request) = open(request)?;
        Ok(self.clusters.unjoin(&caller, request).await?.into())
    }
}
