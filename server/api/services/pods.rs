//! Logs and terminals. On REST a log may be its own bytes, and a terminal is a WebSocket.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Method;
use karmada_gateway_proto::v1::{
    AttachPodRequest, ExecPodRequest, LogLine, StreamPodLogsRequest, TerminalStarted,
};

use crate::api::binding::Binding;
use crate::api::call::Call;
use crate::api::format::Format;
use crate::api::grpc::{Rpc, keystrokes};
use crate::api::rest::{Content, Route, reply, websocket};
use crate::auth::watchdog::Feed;
use crate::base::error::Result;
use crate::queries::pods::lines;

const WEBSOCKET: &str = "A WebSocket with the subprotocol `v1.gateway.karmada.io`. \
A binary message is a byte, 0 for stdin, 1 for stdout or 2 for stderr, and then the data. \
A text message is a JSON object with one field: `resize` or `closeStdin` from the client, \
and `started`, `ended` or `error` from the gateway. \
A browser sends its token as a second subprotocol, `bearer.gateway.karmada.io.<token>`.";

/// `ExecPod` and `AttachPod` differ only in their types.
macro_rules! terminal {
    ($path:literal, $rpc:literal, $request:ty, $open:ident) => {{
        let on_grpc = async |call: Call, messages| {
            let fields = |message: $request| {
                (
                    message.start,
                    message.resize,
                    message.stdin,
                    message.close_stdin,
                )
            };
            let (options, input) = keystrokes::start(messages, fields).await?;
            call.gateway
                .resources
                .$open(&call.session, options, input)
                .await
        };
        let on_rest = async |call: Call, options| {
            let open = |input| call.gateway.resources.$open(&call.session, options, input);
            websocket::terminal(call.upgrade, &call.gateway.tasks, open).await
        };
        let route = Route::new(Method::GET, $path, $rpc, on_rest);
        Binding::new(
            Rpc::duplex($rpc, on_grpc),
            route.answers::<TerminalStarted>(101, Content::Nothing, WEBSOCKET),
        )
    }};
}

pub fn streams() -> [Binding; 3] {
    let route = Route::new(Method::GET, "/v1/pods/{name}/logs", "StreamPodLogs", logs)
        .answers::<LogLine>(
            200,
            Content::Events,
            "Server-sent events, each with one line as its `data`.",
        )
        .answers::<LogLine>(200, Content::Text, "As plain text, the log's own bytes.");
    [
        Binding::new(Rpc::stream(route.rpc, log_lines), route),
        terminal!("/v1/pods/{name}/exec", "ExecPod", ExecPodRequest, exec),
        terminal!(
            "/v1/pods/{name}/attach",
            "AttachPod",
            AttachPodRequest,
            attach
        ),
    ]
}

async fn log_lines(call: Call, request: StreamPodLogsRequest) -> Result<Feed<LogLine>> {
    let log = call.gateway.resources.logs(&call.session, &request).await?;
    Ok(lines(log, request.timestamps).boxed())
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
