use async_trait::async_trait;
use axum::response::Response;
use http::Method;
use karmada_gateway_proto::v1::resource_service_server::{ResourceService, ResourceServiceServer};
use karmada_gateway_proto::v1::{
    GetResourceRequest, ListResourcesRequest, ResourceItem, ResourceList, View,
};
use tonic::Request;

use super::Service;
use crate::api::grpc::{Answer, mount, open};
use crate::api::rest::reply::{self, Format};
use crate::api::rest::text::{self, Layout};
use crate::api::rest::{Call, Content, Route};
use crate::error::Result;
use crate::gateway::Gateway;
use crate::resources::Line;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(ResourceServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::GET, "/v1/resources/{type}", "ListResources", list),
        Route::new(
            Method::GET,
            "/v1/resources/{type}/{name}",
            "GetResource",
            get,
        ),
    ];
    let described = routes.into_iter().map(|route| {
        route
            .answers::<ResourceList>(200, Content::Document, "The answer.")
            .answers::<ResourceList>(200, Content::Text, "As plain text, it is a table like kubectl's.")
            .answers::<ResourceItem>(200, Content::Ndjson, "As NDJSON, it is every item with no paging, and a last line with `columns`, `clusters`, `partial` and `warnings`.")
    });
    described.collect()
}

async fn list(call: Call, request: ListResourcesRequest) -> Result<Response> {
    let resources = &call.gateway.resources;
    if call.format == Format::Ndjson {
        return Ok(reply::ndjson(
            resources.export(call.caller(), request).await?,
        ));
    }
    let layout = Layout {
        is_wide: request.wide,
        spans_namespaces: request.namespace.is_empty(),
    };
    answer(
        call.format,
        resources.list(call.caller(), request).await?,
        &layout,
    )
}

async fn get(call: Call, mut request: GetResourceRequest) -> Result<Response> {
    if call.format == Format::Text && request.view() == View::Unspecified {
        request.set_view(View::Table);
    }
    let layout = Layout {
        is_wide: request.wide,
        spans_namespaces: false,
    };
    answer(
        call.format,
        call.gateway.resources.get(call.caller(), request).await?,
        &layout,
    )
}

fn answer(format: Format, list: ResourceList, layout: &Layout) -> Result<Response> {
    match format {
        Format::Text => Ok(reply::text(text::list(&list, layout))),
        Format::Ndjson => Ok(reply::ndjson(Line::all_of(list))),
        Format::Json | Format::Yaml => reply::document(format, &list),
    }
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
