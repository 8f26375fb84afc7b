//! The handlers of resources that need more of their call than the caller, and the lists, which REST writes as they
//! are read.

use axum::response::Response;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use karmada_gateway_proto::v1::{
    Export, GetResourceRequest, ListResourcesRequest, PatchInClusterRequest, PatchResourceRequest,
    PatchType, ResourceItem, ResourceList, TopNodesRequest, TopNodesResponse, TopPodsRequest,
    TopPodsResponse, View, WriteResponse,
};
use prost::Message;

use crate::api::binding::{Binding, Form};
use crate::api::call::Call;
use crate::api::format::Format;
use crate::api::grpc::Rpc;
use crate::api::rest::text::{self, Layout};
use crate::api::rest::{self, Content, Route, reply};
use crate::auth::watchdog::Feed;
use crate::base::cpu;
use crate::base::error::Result;
use crate::base::page::Extent;
use crate::fleet::media::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH};
use crate::queries::{Line, Lines};

/// Well within the 4 MiB that gRPC clients take by default, which Kubernetes' largest object fits too.
const MESSAGE_BYTES: usize = 1 << 20;

pub async fn patch(call: Call, mut request: PatchResourceRequest) -> Result<WriteResponse> {
    request.set_patch_type(patch_type(&call, request.patch_type()));
    call.gateway.writes.patch(call.caller(), request).await
}

pub async fn patch_in_cluster(
    call: Call,
    mut request: PatchInClusterRequest,
) -> Result<WriteResponse> {
    request.set_patch_type(patch_type(&call, request.patch_type()));
    call.gateway
        .writes
        .patch_in_cluster(call.caller(), request)
        .await
}

fn patch_type(call: &Call, asked: PatchType) -> PatchType {
    match (asked, call.content_type.as_str()) {
        (PatchType::Unspecified, JSON_PATCH) => PatchType::Json,
        (PatchType::Unspecified, MERGE_PATCH) => PatchType::Merge,
        (PatchType::Unspecified, STRATEGIC_PATCH) => PatchType::Strategic,
        _ => asked,
    }
}

pub fn export() -> Form<Export> {
    let render = |format, export: Export| {
        if !matches!(format, Format::Yaml | Format::Text) {
            return reply::document(format, &export);
        }
        let omitted = export
            .omitted
            .iter()
            .map(|object| format!("Left out, because it holds Secret values: {object}"));
        let remarks: Vec<_> = omitted.chain(export.warnings.iter().cloned()).collect();
        match format {
            Format::Text => Ok(reply::text(model::yaml::stream(
                &remarks,
                &export.manifests,
            )?)),
            _ => reply::manifests(&remarks, &export.manifests),
        }
    };
    Form::new(render, |route| {
        route.answers_in_any_format::<Export>(
            200,
            "The export; as YAML or text, its manifests, ready for kubectl.",
        )
    })
}

pub async fn top_pods(call: Call, request: TopPodsRequest) -> Result<TopPodsResponse> {
    call.gateway
        .resources
        .top_pods(call.caller(), request, call.format.extent())
        .await
}

pub async fn top_nodes(call: Call, request: TopNodesRequest) -> Result<TopNodesResponse> {
    call.gateway
        .resources
        .top_nodes(call.caller(), request, call.format.extent())
        .await
}

pub fn reads() -> [Binding; 3] {
    const NDJSON: &str = "As NDJSON, it is every item with no paging, \
        and a last line with `columns`, `clusters`, `partial` and `warnings`.";
    let described = |route: Route| {
        route
            .answers::<ResourceList>(200, Content::Document, "The answer.")
            .answers::<ResourceList>(
                200,
                Content::Text,
                "As plain text, it is a table like kubectl's.",
            )
            .answers::<ResourceItem>(200, Content::Ndjson, NDJSON)
    };
    let list = described(Route::new(
        Method::GET,
        "/v1/resources/{type}",
        "ListResources",
        list,
    ));
    let get = described(Route::new(
        Method::GET,
        "/v1/resources/{type}/{name}",
        "GetResource",
        get,
    ));
    let one = async |call: Call, request| call.gateway.resources.get(call.caller(), request).await;
    let bindings = [
        Binding::new(Rpc::unary(list.rpc, page), list),
        Binding::new(Rpc::unary(get.rpc, one), get),
        Binding::new(Rpc::stream("StreamResources", whole), None).finite(),
    ];
    bindings.map(Binding::compressed)
}

async fn page(call: Call, request: ListResourcesRequest) -> Result<ResourceList> {
    Line::gather(
        call.gateway
            .resources
            .list(call.caller(), request, Extent::Page)
            .await?,
    )
    .await
}

async fn whole(call: Call, request: ListResourcesRequest) -> Result<Feed<ResourceList>> {
    let lines = call
        .gateway
        .resources
        .list(call.caller(), request, Extent::Whole)
        .await?;
    Ok(lines
        .map_ok(|line| stream::iter(messages(line)).map(Ok))
        .try_flatten()
        .boxed())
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
    answer(call.format, lines.await?, layout).await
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
    answer(call.format, Line::all_of(list), layout).await
}

async fn answer(format: Format, lines: Lines, layout: Layout) -> Result<Response> {
    match format {
        Format::Json => Ok(rest::list::json(lines)),
        Format::Ndjson => Ok(rest::list::ndjson(lines)),
        Format::Yaml => Ok(rest::list::yaml(lines)),
        Format::Text => {
            let list = Line::gather(lines).await?;
            cpu::run(move || reply::text(text::list(&list, &layout))).await
        }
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
    let mut messages = Vec::<ResourceList>::new();
    let mut room = 0;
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
