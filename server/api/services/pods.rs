mod keystrokes;

use async_trait::async_trait;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use karmada_gateway_proto::v1::pod_service_server::{PodService, PodServiceServer};
use karmada_gateway_proto::v1::{
    AttachPodRequest, ExecPodRequest, LogLine, StreamPodLogsRequest, TerminalOutput,
    TerminalStarted,
};
use tonic::{Request, Status, Streaming};

use super::Service;
use crate::api::authenticate::session;
use crate::api::gateway::Gateway;
use crate::api::grpc::{Answer, mount};
use crate::api::rest::reply::{self, Format};
use crate::api::rest::{Call, Content, Route, websocket};
use crate::auth::watchdog::Feed;
use crate::base::error::Result;
use crate::queries::pods::lines;

pub const SERVICE: Service = Service {
    routes,
    grpc: |gateway| mount(PodServiceServer::from_arc(gateway)),
};

const WEBSOCKET: &str = "A WebSocket with the subprotocol `v1.gateway.karmada.io`. \
A binary message is a byte, 0 for stdin, 1 for stdout or 2 for stderr, and then the data. \
A text message is a JSON object with one field: `resize` or `closeStdin` from the client, and `started`, `ended` or `error` from the gateway. \
A browser sends its token as a second subprotocol, `bearer.gateway.karmada.io.<token>`.";

fn routes() -> Vec<Route> {
    let exec = async |call: Call, options| {
        let open = |input| call.gateway.resources.exec(&call.session, options, input);
        websocket::terminal(call.upgrade, &call.gateway.tasks, open).await
    };
    let attach = async |call: Call, options| {
        let open = |input| call.gateway.resources.attach(&call.session, options, input);
        websocket::terminal(call.upgrade, &call.gateway.tasks, open).await
    };
    vec![
        Route::new(Method::GET, "/v1/pods/{name}/logs", "StreamPodLogs", logs)
            .answers::<LogLine>(
                200,
                Content::Events,
                "Server-sent events, each with one line as its `data`.",
            )
            .answers::<LogLine>(200, Content::Text, "As plain text, the log's own bytes."),
        Route::new(Method::GET, "/v1/pods/{name}/exec", "ExecPod", exec)
            .answers::<TerminalStarted>(101, Content::Nothing, WEBSOCKET),
        Route::new(Method::GET, "/v1/pods/{name}/attach", "AttachPod", attach)
            .answers::<TerminalStarted>(101, Content::Nothing, WEBSOCKET),
    ]
}

async fn logs(call: Call, request: StreamPodLogsRequest) -> Result<Response> {
    let log = call.gateway.resources.logs(&call.session, &request).await?;
    Ok(match call.format {
        Format::Text => plain(log),
        _ => reply::events(lines(log, request.timestamps), |_| String::new()),
    })
}

/// A failure is a last line for people, and then a broken transfer, which programs notice.
fn plain(log: Feed<Bytes>) -> Response {
    let chunks = log.flat_map(|chunk| match chunk {
        Ok(chunk) => stream::iter([Ok(chunk)]).left_stream(),
        Err(error) => {
            let line = format!("\nkarmada-gateway: {}: {error}\n", error.reason.name());
            let abort = stream::once(async {
                // The server writes out what it has only when the body makes it wait.
                tokio::task::yield_now().await;
                Err(error)
            });
            stream::iter([Ok(Bytes::from(line))])
                .chain(abort)
                .right_stream()
        }
    });
    ([reply::UNBUFFERED], reply::text(Body::from_stream(chunks))).into_response()
}

type Answers<T> = BoxStream<'static, Result<T, Status>>;

#[async_trait]
impl PodService for Gateway {
    type StreamPodLogsStream = Answers<LogLine>;
    type ExecPodStream = Answers<TerminalOutput>;
    type AttachPodStream = Answers<TerminalOutput>;

    async fn stream_pod_logs(
        &self,
        mut request: Request<StreamPodLogsRequest>,
    ) -> Answer<Self::StreamPodLogsStream> {
        let (session, request) = (session(request.extensions_mut())?, request.into_inner());
        let log = self.resources.logs(&session, &request).await?;
        Ok(lines(log, request.timestamps).err_into().boxed().into())
    }

    async fn exec_pod(
        &self,
        mut request: Request<Streaming<ExecPodRequest>>,
    ) -> Answer<Self::ExecPodStream> {
        let session = session(request.extensions_mut())?;
        let (options, input) = keystrokes::start(request.into_inner(), |message| {
            (
                message.start,
                message.resize,
                message.stdin,
                message.close_stdin,
            )
        })
        .await?;
        let output = self.resources.exec(&session, options, input).await?;
        Ok(output.err_into().boxed().into())
    }

    async fn attach_pod(
        &self,
        mut request: Request<Streaming<AttachPodRequest>>,
    ) -> Answer<Self::AttachPodStream> {
        let session = session(request.extensions_mut())?;
        let (options, input) = keystrokes::start(request.into_inner(), |message| {
            (
                message.start,
                message.resize,
                message.stdin,
                message.close_stdin,
            )
        })
        .await?;
        let output = self.resources.attach(&session, options, input).await?;
        Ok(output.err_into().boxed().into())
    }
}
