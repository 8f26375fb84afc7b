use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::migration_service_server::{
    MigrationService, MigrationServiceServer,
};
use karmada_gateway_proto::v1::{
    CreateMigrationRequest, CreateMigrationResponse, Job, MigrationPlan,
};
use tonic::Request;

use super::Service;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Content, Route, plan, reply};
use crate::error::Error;
use crate::gateway::Gateway;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(MigrationServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            "/v1/migrations",
            "CreateMigration",
            async |call: Call, request| match call
                .gateway
                .migrations
                .create(call.caller(), request)
                .await?
            {
                CreateMigrationResponse { job: Some(job), .. } => reply::started(call.format, &job),
                CreateMigrationResponse {
                    plan: Some(plan), ..
                } => plan::reply(call.format, &plan),
                _ => Err(Error::internal("a migration gave neither a job nor a plan")),
            },
        )
        .header("Idempotency-Key", "requestId")
        .answers::<MigrationPlan>(
            200,
            Content::Document,
            "The plan of a dry run; as YAML, its manifests, ready for kubectl.",
        )
        .answers::<Job>(
            202,
            Content::Document,
            "The job was started; `Location` is its URL.",
        ),
    ]
}

#[async_trait]
impl MigrationService for Gateway {
    async fn create_migration(
        &self,
        request: Request<CreateMigrationRequest>,
    ) -> Answer<CreateMigrationResponse> {
        let (caller, request) = open(request)?;
        Ok(self.migrations.create(&caller, request).await?.into())
    }
}
