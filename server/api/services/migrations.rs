use async_trait::async_trait;
use axum::response::Response;
use http::Method;
use karmada_gateway_proto::v1::migration_service_server::{
    MigrationService, MigrationServiceServer,
};
use karmada_gateway_proto::v1::{
    CreateMigrationRequest, CreateMigrationResponse, MigrationPlan, ReleaseResourcesRequest,
    RollBackJobRequest, RollbackPlan, RollbackResponse,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::reply::{self, Format, job_or_plan};
use crate::api::rest::{Call, Content, Route, plan};
use crate::base::error::Result;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(MigrationServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    let create = async |call: Call, request| {
        let CreateMigrationResponse { job, plan } = call
            .gateway
            .migrations
            .create(call.caller(), request)
            .await?;
        job_or_plan(
            call.format,
            job,
            plan.map(|plan| plan::reply(call.format, &plan)),
        )
    };
    let roll_back = async |call: Call, request| {
        rollback(
            call.format,
            call.gateway
                .migrations
                .roll_back(call.caller(), request)
                .await?,
        )
    };
    let release = async |call: Call, request| {
        rollback(
            call.format,
            call.gateway
                .migrations
                .release(call.caller(), request)
                .await?,
        )
    };
    let routes = [
        Route::new(Method::POST, "/v1/migrations", "CreateMigration", create)
            .answers::<MigrationPlan>(
                200,
                Content::Document,
                "The plan of a dry run; as YAML, its manifests, ready for kubectl.",
            ),
        Route::new(
            Method::POST,
            "/v1/jobs/{id}/rollback",
            "RollBackJob",
            roll_back,
        )
        .answers::<RollbackPlan>(200, Content::Document, "The plan of a dry run."),
        Route::new(
            Method::POST,
            "/v1/migrations/release",
            "ReleaseResources",
            release,
        )
        .answers::<RollbackPlan>(200, Content::Document, "The plan of a dry run."),
    ];
    routes.map(Route::starting_a_job).into()
}

fn rollback(format: Format, RollbackResponse { job, plan }: RollbackResponse) -> Result<Response> {
    job_or_plan(format, job, plan.map(|plan| reply::document(format, &plan)))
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

    async fn roll_back_job(
        &self,
        request: Request<RollBackJobRequest>,
    ) -> Answer<RollbackResponse> {
        let (caller, request) = open(request)?;
        Ok(self.migrations.roll_back(&caller, request).await?.into())
    }

    async fn release_resources(
        &self,
        request: Request<ReleaseResourcesRequest>,
    ) -> Answer<RollbackResponse> {
        let (caller, request) = open(request)?;
        Ok(self.migrations.release(&caller, request).await?.into())
    }
}
