use async_trait::async_trait;
use http::Method;
use karmada_gateway_proto::v1::kubefed_service_server::{KubefedService, KubefedServiceServer};
use karmada_gateway_proto::v1::{
    Conversion, ConvertKubefedRequest, CreateHandoverRequest, CreateHandoverResponse, HandoverPlan,
};
use model::kubefed;
use tonic::Request;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::reply::{self, Format};
use crate::api::rest::{Call, Content, Route};
use crate::base::error::{Error, Result};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(KubefedServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    let converting = async |call: Call, request| {
        let conversion = convert(request).await?;
        let remarks = Vec::from_iter(
            conversion
                .findings
                .iter()
                .map(|it| format!("{}: {}", it.code, it.message)),
        );
        match call.format {
            Format::Yaml => reply::manifests(&remarks, &conversion.manifests),
            format => reply::document(format, &conversion),
        }
    };
    let handing_over = async |call: Call, request| {
        let CreateHandoverResponse { job, plan } = call
            .gateway
            .migrations
            .hand_over(call.caller(), request)
            .await?;
        reply::job_or_plan(
            call.format,
            job,
            plan.map(|plan| reply::document(call.format, &plan)),
        )
    };
    vec![
        Route::new(
            Method::POST,
            "/v1/kubefed/convert",
            "ConvertKubefed",
            converting,
        )
        .body_in("manifests")
        .answers::<Conversion>(
            200,
            Content::Document,
            "The conversion; as YAML, its manifests, ready for kubectl.",
        ),
        Route::new(
            Method::POST,
            "/v1/kubefed/migrations",
            "CreateHandover",
            handing_over,
        )
        .answers::<HandoverPlan>(200, Content::Document, "The plan of a dry run.")
        .starting_a_job(),
    ]
}

/// A large input takes long enough to hold up other calls.
async fn convert(
    ConvertKubefedRequest {
        manifests,
        namespace,
        rename_clusters,
        suspended,
    }: ConvertKubefedRequest,
) -> Result<Conversion> {
    let converting = tokio::task::spawn_blocking(move || {
        kubefed::convert(
            &[(String::new(), manifests)],
            &kubefed::Options {
                namespace,
                rename_clusters,
                suspended,
            },
        )
    });
    Ok(converting.await.map_err(Error::internal)??)
}

#[async_trait]
impl KubefedService for Gateway {
    async fn convert_kubefed(&self, request: Request<ConvertKubefedRequest>) -> Answer<Conversion> {
        let (_, request) = open(request)?;
        Ok(convert(request).await?.into())
    }

    async fn create_handover(
        &self,
        request: Request<CreateHandoverRequest>,
    ) -> Answer<CreateHandoverResponse> {
        let (caller, request) = open(request)?;
        Ok(self.migrations.hand_over(&caller, request).await?.into())
    }
}
