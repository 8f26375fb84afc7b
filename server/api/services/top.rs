use async_trait::async_trait;
use axum::response::Response;
use http::Method;
use karmada_gateway_proto::v1::top_service_server::{TopService, TopServiceServer};
use karmada_gateway_proto::v1::{
    NodeUsage, PodUsage, TopNodesRequest, TopNodesResponse, TopPodsRequest, TopPodsResponse,
};
use serde::Serialize;
use serde_json::json;
use tonic::Request;
use utoipa::ToSchema;

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount_compressed, open};
use crate::api::rest::reply::{self, Format};
use crate::api::rest::{Call, Content, Route, text};
use crate::base::error::Result;
use crate::base::page::Extent;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount_compressed!(TopServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    vec![
        described::<TopPodsResponse, PodUsage>(Route::new(
            Method::GET,
            "/v1/top/pods",
            "TopPods",
            pods,
        )),
        described::<TopNodesResponse, NodeUsage>(Route::new(
            Method::GET,
            "/v1/top/nodes",
            "TopNodes",
            nodes,
        )),
    ]
}

fn described<Whole: ToSchema, Item: ToSchema>(route: Route) -> Route {
    route
        .answers::<Whole>(200, Content::Document, "The answer.")
        .answers::<Whole>(200, Content::Text, "As plain text, it is laid out for people.")
        .answers::<Item>(200, Content::Ndjson, "As NDJSON, it is every item with no paging, and a last line with `totals`, `clusters`, `partial` and `warnings`.")
}

async fn pods(call: Call, request: TopPodsRequest) -> Result<Response> {
    let top = call
        .gateway
        .resources
        .top_pods(call.caller(), request, call.format.extent());
    answer(call.format, top.await?, text::top_pods, |top| {
        &mut top.items
    })
}

async fn nodes(call: Call, request: TopNodesRequest) -> Result<Response> {
    let top = call
        .gateway
        .resources
        .top_nodes(call.caller(), request, call.format.extent());
    answer(call.format, top.await?, text::top_nodes, |top| {
        &mut top.items
    })
}

fn answer<Whole: Serialize, Item: Serialize + Send + 'static>(
    format: Format,
    mut top: Whole,
    as_text: fn(&Whole) -> String,
    items: fn(&mut Whole) -> &mut Vec<Item>,
) -> Result<Response> {
    match format {
        Format::Text => Ok(reply::text(as_text(&top))),
        Format::Json | Format::Yaml => reply::document(format, &top),
        Format::Ndjson => {
            let (items, mut rest) = (std::mem::take(items(&mut top)), json!(top));
            if let Some(fields) = rest.as_object_mut() {
                fields.retain(|name, _| name != "items" && name != "nextPageToken");
            }
            Ok(reply::ndjson(items, rest))
        }
    }
}

#[async_trait]
impl TopService for Gateway {
    async fn top_pods(&self, request: Request<TopPodsRequest>) -> Answer<TopPodsResponse> {
        let (caller, request) = open(request)?;
        Ok(self
            .resources
            .top_pods(&caller, request, Extent::Page)
            .await?
            .into())
    }

    async fn top_nodes(&self, request: Request<TopNodesRequest>) -> Answer<TopNodesResponse> {
        let (caller, request) = open(request)?;
        Ok(self
            .resources
            .top_nodes(&caller, request, Extent::Page)
            .await?
            .into())
    }
}
