use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::operations_service_server::{
    OperationsService, OperationsServiceServer,
};
use karmada_gateway_proto::v1::{
    DiagnoseRequest, Diagnosis, ListAuditRecordsRequest, ListAuditRecordsResponse,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route, text};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(OperationsServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/v1/audit",
            "ListAuditRecords",
            async |call: Call, request| call.gateway.audit.list(call.caller(), request).await,
        ),
        Route::unary(
            Method::GET,
            "/v1/diagnostics",
            "Diagnose",
            async |call: Call, request| call.gateway.diagnosis(call.caller(), request).await,
            Some(text::diagnosis),
        ),
    ]
}

#[async_trait]
impl OperationsService for Gateway {
    async fn list_audit_records(
        &self,
        request: Request<ListAuditRecordsRequest>,
    ) -> Answer<ListAuditRecordsResponse> {
        let (caller, request) = open(request)?;
        Ok(self.audit.list(&caller, request).await?.into())
    }

    async fn diagnose(&self, request: Request<DiagnoseRequest>) -> Answer<Diagnosis> {
        let (caller, request) = open(request)?;
        Ok(self.diagnosis(&caller, request).await?.into())
    }
}
