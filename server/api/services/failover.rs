use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::failover_service_server::{FailoverService, FailoverServiceServer};
use karmada_gateway_proto::v1::{
    CordonClusterRequest, CreateTaintPolicyRequest, DeleteTaintPolicyRequest,
    DeleteTaintPolicyResponse, GetTaintPolicyRequest, ListEvictionsRequest, ListEvictionsResponse,
    ListTaintPoliciesRequest, ListTaintPoliciesResponse, ReplaceTaintPolicyRequest,
    RescueWorkloadsRequest, RescueWorkloadsResponse, TaintClusterRequest, TaintClusterResponse,
    TaintPolicy, TaintPolicyResponse, UncordonClusterRequest,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(FailoverServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::unary(
            Method::POST,
            "/v1/clusters/{name}/cordon",
            "CordonCluster",
            async |call: Call, request| call.gateway.failover.cordon(call.caller(), request).await,
            None,
        ),
        Route::unary(
            Method::POST,
            "/v1/clusters/{name}/uncordon",
            "UncordonCluster",
            async |call: Call, request| {
                call.gateway.failover.uncordon(call.caller(), request).await
            },
            None,
        ),
        Route::unary(
            Method::POST,
            "/v1/clusters/{name}/taints",
            "TaintCluster",
            async |call: Call, request| call.gateway.failover.taint(call.caller(), request).await,
            None,
        ),
        Route::get(
            "/v1/evictions",
            "ListEvictions",
            async |call: Call, request| {
                call.gateway
                    .failover
                    .evictions(call.caller(), request)
                    .await
            },
        ),
        Route::unary(
            Method::POST,
            "/v1/clusters/{name}/rescue",
            "RescueWorkloads",
            async |call: Call, request| call.gateway.failover.rescue(call.caller(), request).await,
            None,
        ),
        Route::get(
            "/v1/taint-policies",
            "ListTaintPolicies",
            async |call: Call, request| {
                call.gateway.failover.policies(call.caller(), request).await
            },
        ),
        Route::get(
            "/v1/taint-policies/{name}",
            "GetTaintPolicy",
            async |call: Call, request| call.gateway.failover.policy(call.caller(), request).await,
        ),
        Route::unary(
            Method::POST,
            "/v1/taint-policies",
            "CreateTaintPolicy",
            async |call: Call, request| {
                call.gateway
                    .failover
                    .create_policy(call.caller(), request)
                    .await
            },
            None,
        ),
        Route::unary(
            Method::PUT,
            "/v1/taint-policies/{name}",
            "ReplaceTaintPolicy",
            async |call: Call, request| {
                call.gateway
                    .failover
                    .update_policy(call.caller(), request)
                    .await
            },
            None,
        ),
        Route::unary(
            Method::DELETE,
            "/v1/taint-policies/{name}",
            "DeleteTaintPolicy",
            async |call: Call, request| {
                call.gateway
                    .failover
                    .delete_policy(call.caller(), request)
                    .await
            },
            None,
        ),
    ]
}

#[async_trait]
impl FailoverService for Gateway {
    async fn cordon_cluster(
        &self,
        request: Request<CordonClusterRequest>,
    ) -> Answer<TaintClusterResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.cordon(&caller, request).await?.into())
    }

    async fn uncordon_cluster(
        &self,
        request: Request<UncordonClusterRequest>,
    ) -> Answer<TaintClusterResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.uncordon(&caller, request).await?.into())
    }

    async fn taint_cluster(
        &self,
        request: Request<TaintClusterRequest>,
    ) -> Answer<TaintClusterResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.taint(&caller, request).await?.into())
    }

    async fn list_evictions(
        &self,
        request: Request<ListEvictionsRequest>,
    ) -> Answer<ListEvictionsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.evictions(&caller, request).await?.into())
    }

    async fn rescue_workloads(
        &self,
        request: Request<RescueWorkloadsRequest>,
    ) -> Answer<RescueWorkloadsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.rescue(&caller, request).await?.into())
    }

    async fn list_taint_policies(
        &self,
        request: Request<ListTaintPoliciesRequest>,
    ) -> Answer<ListTaintPoliciesResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.policies(&caller, request).await?.into())
    }

    async fn get_taint_policy(
        &self,
        request: Request<GetTaintPolicyRequest>,
    ) -> Answer<TaintPolicy> {
        let (caller, request) = open(request)?;
        Ok(self.failover.policy(&caller, request).await?.into())
    }

    async fn create_taint_policy(
        &self,
        request: Request<CreateTaintPolicyRequest>,
    ) -> Answer<TaintPolicyResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.create_policy(&caller, request).await?.into())
    }

    async fn replace_taint_policy(
        &self,
        request: Request<ReplaceTaintPolicyRequest>,
    ) -> Answer<TaintPolicyResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.update_policy(&caller, request).await?.into())
    }

    async fn delete_taint_policy(
        &self,
        request: Request<DeleteTaintPolicyRequest>,
    ) -> Answer<DeleteTaintPolicyResponse> {
        let (caller, request) = open(request)?;
        Ok(self.failover.delete_policy(&caller, request).await?.into())
    }
}
