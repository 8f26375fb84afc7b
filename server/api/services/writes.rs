use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::write_service_server::{WriteService, WriteServiceServer};
use karmada_gateway_proto::v1::{
    ApplyResourcesRequest, CreateResourcesRequest, DeleteResourceRequest, EditMetadataRequest,
    PatchResourceRequest, PatchType, ReplaceResourceRequest, WriteResponse,
};
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::{Call, Route, text};
use crate::base::error::Result;
use crate::fleet::media::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(WriteServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        Route::unary(
            Method::POST,
            "/v1/resources",
            "CreateResources",
            async |call: Call, request| call.gateway.resources.create(call.caller(), request).await,
            Some(text::writes),
        )
        .body_in("manifests"),
        Route::unary(
            Method::PUT,
            "/v1/resources",
            "ApplyResources",
            async |call: Call, request| call.gateway.resources.apply(call.caller(), request).await,
            Some(text::writes),
        )
        .body_in("manifests"),
        Route::unary(
            Method::PUT,
            "/v1/resources/{type}/{name}",
            "ReplaceResource",
            async |call: Call, request| {
                call.gateway.resources.replace(call.caller(), request).await
            },
            Some(text::writes),
        )
        .body_in("manifest"),
        Route::unary(
            Method::PATCH,
            "/v1/resources/{type}/{name}",
            "PatchResource",
            patch,
            Some(text::writes),
        )
        .body_in("patch"),
        Route::unary(
            Method::DELETE,
            "/v1/resources/{type}/{name}",
            "DeleteResource",
            async |call: Call, request| call.gateway.resources.delete(call.caller(), request).await,
            Some(text::writes),
        ),
        Route::unary(
            Method::POST,
            "/v1/resources/{type}/{name}/label",
            "LabelResource",
            async |call: Call, request| call.gateway.resources.label(call.caller(), request).await,
            Some(text::writes),
        ),
        Route::unary(
            Method::POST,
            "/v1/resources/{type}/{name}/annotate",
            "AnnotateResource",
            async |call: Call, request| {
                call.gateway
                    .resources
                    .annotate(call.caller(), request)
                    .await
            },
            Some(text::writes),
        ),
    ]
}

async fn patch(call: Call, mut request: PatchResourceRequest) -> Result<WriteResponse> {
    if request.patch_type() == PatchType::Unspecified {
        request.set_patch_type(match call.content_type.as_str() {
            JSON_PATCH => PatchType::Json,
            MERGE_PATCH => PatchType::Merge,
            STRATEGIC_PATCH => PatchType::Strategic,
            _ => PatchType::Unspecified,
        });
    }
    call.gateway.resources.patch(call.caller(), request).await
}

#[async_trait]
impl WriteService for Gateway {
    async fn create_resources(
        &self,
        request: Request<CreateResourcesRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.create(&caller, request).await?.into())
    }

    async fn apply_resources(
        &self,
        request: Request<ApplyResourcesRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.apply(&caller, request).await?.into())
    }

    async fn replace_resource(
        &self,
        request: Request<ReplaceResourceRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.replace(&caller, request).await?.into())
    }

    async fn patch_resource(
        &self,
        request: Request<PatchResourceRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.patch(&caller, request).await?.into())
    }

    async fn delete_resource(
        &self,
        request: Request<DeleteResourceRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.delete(&caller, request).await?.into())
    }

    async fn label_resource(&self, request: Request<EditMetadataRequest>) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.label(&caller, request).await?.into())
    }

    async fn annotate_resource(
        &self,
        request: Request<EditMetadataRequest>,
    ) -> Answer<WriteResponse> {
        let (caller, request) = open(request)?;
        Ok(self.resources.annotate(&caller, request).await?.into())
    }
}
