//! A terminal over a WebSocket. Binary messages carry data, after a byte that names its stream;
//! text messages carry all else, as JSON.

use std::pin::pin;
use std::time::Duration;

use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::response::Response;
use futures::stream::{self, SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use karmada_gateway_proto::v1::{TerminalOutput, TerminalSize};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::reply::HEARTBEAT;
use crate::api::authenticate::TOKEN_PROTOCOL;
use crate::api::body::MAX_REQUEST_BYTES;
use crate::auth::watchdog::Feed;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::Input;

const PROTOCOL: &str = "v1.gateway.karmada.io";
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
/// How long the client gets to answer our close.
const LINGER: Duration = Duration::from_secs(5);

/// Answers the handshake once `open` has connected the client's input to a container.
pub async fn terminal<Opening>(
    upgrade: Option<WebSocketUpgrade>,
    sockets: &TaskTracker,
    open: impl FnOnce(Feed<Input>) -> Opening,
) -> Result<Response>
where
    Opening: Future<Output = Result<Feed<TerminalOutput>>>,
{
    let upgrade = upgrade.ok_or_else(|| {
        Error::invalid("this route is a WebSocket: send a handshake over HTTP/1.1, and let any proxy pass Upgrade on")
    })?;
    let upgrade = upgrade
        .protocols([PROTOCOL])
        .max_message_size(MAX_REQUEST_BYTES);
    // A client hangs up if none of its subprotocols is chosen, but only once the command has run.
    if upgrade.selected_protocol().is_none() && upgrade.requested_protocols().next().is_some() {
        return Err(Error::invalid(format!(
            "the subprotocols must include {PROTOCOL}"
        )));
    }
    let is_browser = upgrade
        .requested_protocols()
        .any(|offer| offer.as_bytes().starts_with(TOKEN_PROTOCOL.as_bytes()));

    let (input, mut received) = mpsc::channel(1);
    let received = stream::poll_fn(move |context| received.poll_recv(context));
    let output = match open(received.boxed()).await {
        // A page cannot read the answer to a handshake that failed.
        Err(error) if is_browser => {
            crate::base::audit_notes::note(|notes| notes.failure = Some(error.clone()));
            stream::iter([Err(error)]).boxed()
        }
        output => output?,
    };
    let still_open = sockets.token();
    Ok(upgrade.on_upgrade(async move |socket| {
        let (sink, messages) = socket.split();
        let mut receiving = pin!(receive(messages, input));
        tokio::select! {
            () = &mut receiving => {}
            // Closing with input unread would reset the connection, and lose the last output.
            _ = send(output, sink) => drop(timeout(LINGER, receiving).await),
        }
        drop(still_open);
    }))
}

/// Returns when the client has gone.
async fn receive(mut messages: SplitStream<WebSocket>, input: mpsc::Sender<Result<Input>>) {
    while let Some(message) = messages.next().await {
        let next = match message {
            Ok(Message::Binary(data)) if data.first() == Some(&STDIN) => {
                Ok(Input::Stdin(data.slice(1..)))
            }
            Ok(Message::Binary(_)) => Err(Error::invalid(
                "a binary message must start with the byte 0, for stdin",
            )),
            Ok(Message::Text(text)) => control(&text),
            Ok(_) => continue,
            Err(error) => {
                // Nothing more can be read, but a client that is still there is told why.
                let _ = input.send(Err(unreadable(&error))).await;
                return tokio::time::sleep(LINGER).await;
            }
        };
        // Once the process has ended, the rest is read and dropped.
        let _ = input.send(next).await;
    }
}

fn unreadable(error: &axum::Error) -> Error {
    // The error's own type is private to axum's version of the WebSocket library.
    match error.to_string() {
        cause if cause.contains("too long") => Reason::TooLarge.because(format!(
            "a message may have {} MiB at most",
            MAX_REQUEST_BYTES >> 20
        )),
        cause => Error::invalid(format!("cannot read the message: {cause}")),
    }
}

fn control(text: &str) -> Result<Input> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    enum Control {
        Resize(TerminalSize),
        CloseStdin(bool),
    }
    match serde_json::from_str(text) {
        Ok(Control::Resize(size)) => Ok(Input::Resize(size)),
        Ok(Control::CloseStdin(true)) => Ok(Input::CloseStdin),
        Ok(Control::CloseStdin(false)) => Ok(Input::Stdin(Default::default())),
        Err(error) => Err(Error::invalid(format!(
            "a text message must be JSON with resize or closeStdin, and input goes in binary messages: {error}"
        ))),
    }
}

async fn send(
    mut output: Feed<TerminalOutput>,
    mut sink: SplitSink<WebSocket, Message>,
) -> Result<(), axum::Error> {
    let (code, reason) = loop {
        match timeout(HEARTBEAT, output.next()).await {
            Err(_) => sink.send(Message::Ping(Default::default())).await?,
            Ok(Some(Ok(next))) => sink.send(encode(next)).await?,
            Ok(None) => break (close_code::NORMAL, ""),
            Ok(Some(Err(error))) => {
                let reason = error.reason;
                let problem = json!({"error": error.into_problem()});
                sink.send(Message::text(problem.to_string())).await?;
                break (4000 + reason.http_status().as_u16(), reason.name());
            }
        }
    };
    let reason = reason.into();
    sink.send(Message::Close(Some(CloseFrame { code, reason })))
        .await
}

fn encode(output: TerminalOutput) -> Message {
    if let Some(started) = output.started {
        Message::text(json!({"started": started}).to_string())
    } else if let Some(ended) = output.ended {
        Message::text(json!({"ended": ended}).to_string())
    } else if output.stderr.is_empty() {
        Message::binary([&[STDOUT], &output.stdout[..]].concat())
    } else {
        Message::binary([&[STDERR], &output.stderr[..]].concat())
    }
}
