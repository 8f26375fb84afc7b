use async_trait::async_trait;
use axum::response::Response;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use karmada_gateway_proto::v1::resource_service_server::{ResourceService, ResourceServiceServer};
use karmada_gateway_proto::v1::{
    GetResourceRequest, ListResourcesRequest, ResourceItem, ResourceList, View,
};
use prost::Message;
use tonic::{Request, Status};

use super::Service;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount_compressed, open};
use crate::api::rest::reply::{self, Format};
use crate::api::rest::text::{self, Layout};
use crate::api::rest::{self, Call, Content, Route};
use crate::base::error::Result;
use crate::base::page::Extent;
use crate::queries::{Line, Lines};

/// Well within the 4 MiB that gRPC clients take by default, which Kubernetes' largest object fits too.
const MESSAGE_BYTES: usize = 1 << 20;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount_compressed!(ResourceServiceServer::from_arc(gateway)),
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
    let layout = Layout {
        is_wide: request.wide,
        spans_namespaces: request.namespace.is_empty(),
    };
    let lines = call
        .gateway
        .resources
        .list(call.caller(), request, call.format.extent());
    answer(call.format, lines.await?, &layout).await
}

async fn get(call: Call, mut request: GetResourceRequest) -> Result<Response> {
    if call.format == Format::Text && request.view() == View::Unspecified {
        request.set_view(View::Table);
    }
    let layout = Layout {
        is_wide: request.wide,
        spans_namespaces: false,
    };
    let list = call.gateway.resources.get(call.caller(), request).await?;
    answer(call.format, Line::all_of(list), &layout).await
}

async fn answer(format: Format, lines: Lines, layout: &Layout) -> Result<Response> {
    match format {
        Format::Json => Ok(rest::list::json(lines)),
        Format::Ndjson => Ok(rest::list::ndjson(lines)),
        Format::Text => Ok(reply::text(text::list(&Line::gather(lines).await?, layout))),
        Format::Yaml => reply::document(format, &Line::gather(lines).await?),
    }
}

fn messages(line: Line) -> Vec<ResourceList> {
    let items = match line {
        Line::Start(columns) => {
            return vec![ResourceList {
                columns,
                ..Default::default()
            }];
        }
        Line::End(list) => return vec![list],
        Line::Items(items) => items,
    };
    let (mut messages, mut room) = (Vec::<ResourceList>::new(), 0);
    for item in items {
        let size = item.encoded_len();
        match messages.last_mut().filter(|_| size <= room) {
            Some(message) => message.items.push(item),
            None => {
                messages.push(ResourceList {
                    items: vec![item],
                    ..Default::default()
                });
                room = MESSAGE_BYTES;
            }
        }
        room = room.saturating_sub(size);
    }
    messages
}

#[async_trait]
impl ResourceService for Gateway {
    type StreamResourcesStream = BoxStream<'static, Result<ResourceList, Status>>;
    async fn list_resources(&self, request: Request<ListResourcesRequest>) -> Answer<ResourceList> {
        let (caller, request) = open(request)?;
        let lines = self.resources.list(&caller, request, Extent::Page).await?;
        Ok(Line::gather(lines).await?.into())
    }

    async fn stream_resources(
        &self,
        request: Request<ListResourcesRequest>,
    ) -> Answer<Self::StreamResourcesStream> {
        let (caller, request) = open(request)?;
        let lines = self.resources.list(&caller, request, Extent::Whole).await?;
        let parts = lines
            .err_into::<Status>()
            .map_ok(|line| stream::iter(messages(line)).map(Ok));
        Ok(parts.try_flatten().boxed().into())
    }

    async fn get_resource(&self, request: Request<GetResourceRequest>) -> Answer<ResourceList> {
        let (caller, request) = open(request)?;
        Ok(self.resources.get(&caller, request).await?.into())
    }
}
