use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use karmada_gateway_proto::v1::watch_service_server::{WatchService, WatchServiceServer};
use karmada_gateway_proto::v1::{WatchEvent, WatchResourcesRequest};
use tonic::{Request, Status};

use super::Service;
use crate::api::authenticate::session;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount};
use crate::api::rest::{Call, Content, Route, reply};

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(WatchServiceServer::from_arc(gateway)),
};

fn routes() -> Vec<Route> {
    let watch = async |call: Call, request| {
        let events = call.gateway.resources.watch(&call.session, request).await?;
        Ok(reply::events(events, |_| String::new()))
    };
    vec![
        Route::new(Method::GET, "/v1/watch/{type}", "WatchResources", watch).answers::<WatchEvent>(
            200,
            Content::Events,
            "Server-sent events, each with one of these as its `data`.",
        ),
    ]
}

#[async_trait]
impl WatchService for Gateway {
    type WatchResourcesStream = BoxStream<'static, Result<WatchEvent, Status>>;

    async fn watch_resources(
        &self,
        mut request: Request<WatchResourcesRequest>,
    ) -> Answer<Self::WatchResourcesStream> {
        let (session, request) = (session(request.extensions_mut())?, request.into_inner());
        let events = self.resources.watch(&session, request).await?;
        Ok(events.err_into().boxed().into())
    }
}
