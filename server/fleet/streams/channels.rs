//! Kubernetes' protocol for exec and attach: WebSocket messages whose first byte names a channel.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt};
use karmada_gateway_proto::v1::{TerminalOutput, TerminalSize};
use model::object::Object;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{self, Message};

use super::lost;
use crate::base::error::{Error, Reason, Result};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

/// Keeps a quiet connection open through load balancers.
const PING_AFTER: Duration = Duration::from_secs(5);

pub enum Input {
    Stdin(Bytes),
    CloseStdin,
    Resize(TerminalSize),
}

/// An open connection to a process in a container. Dropping it closes the connection.
pub struct Channels {
    connection: kube::client::Connection,
    cluster: String,
}

impl Channels {
    pub(super) fn new(connection: kube::client::Connection, cluster: &str) -> Self {
        Self {
            connection,
            cluster: cluster.to_owned(),
        }
    }

    /// Carries both directions, neither waiting for the other, and returns the exit code.
    pub async fn relay(
        self,
        input: impl Stream<Item = Result<Input>>,
        output: &mpsc::Sender<TerminalOutput>,
    ) -> Result<i32> {
        let can_close = self.connection.supports_stream_close();
        let (sink, messages) = self.connection.into_stream().split();
        let quiet = Notify::new();
        tokio::select! {
            error = write(input, sink, can_close, &quiet) => Err(error),
            code = read(messages, output, &quiet) => code.map_err(|error| error.in_cluster(&self.cluster)),
        }
    }
}

/// Returns only if the input is at fault.
async fn write(
    input: impl Stream<Item = Result<Input>>,
    mut sink: impl Sink<Message> + Unpin,
    can_close: bool,
    quiet: &Notify,
) -> Error {
    let mut input = pin!(input.fuse());
    loop {
        let message = tokio::select! {
            Some(next) = input.next() => match next {
                Ok(Input::Stdin(bytes)) => on_channel(STDIN, &bytes),
                Ok(Input::CloseStdin) if can_close => on_channel(CLOSE, &[STDIN]),
                Ok(Input::CloseStdin) => continue,
                Ok(Input::Resize(size)) => {
                    let size = json!({"Width": size.columns, "Height": size.rows});
                    on_channel(RESIZE, size.to_string().as_bytes())
                }
                Err(error) => return error,
            },
            () = quiet.notified() => Message::Ping(Bytes::new()),
        };
        if sink.send(message).await.is_err() {
            // A process may exit without reading its input. The reader learns how it ended.
            return pending().await;
        }
    }
}

fn on_channel(channel: u8, data: &[u8]) -> Message {
    Message::binary([&[channel], data].concat())
}

async fn read(
    mut messages: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    output: &mpsc::Sender<TerminalOutput>,
    quiet: &Notify,
) -> Result<i32> {
    loop {
        // A ping to a peer that has finished would reset the connection, and lose the output that
        // is still on its way. So one is sent only when there is nothing to read.
        let Ok(message) = timeout(PING_AFTER, messages.next()).await else {
            quiet.notify_one();
            continue;
        };
        let data = match message {
            Some(Ok(Message::Binary(data))) if data.len() > 1 => data,
            Some(Ok(Message::Close(_))) | None => {
                return Err(lost(&io::Error::other("it closed without an exit status")));
            }
            Some(Ok(_)) => continue,
            Some(Err(error)) => return Err(lost(&error)),
        };
        let mut next = TerminalOutput::default();
        match data[0] {
            STDOUT => next.stdout = data[1..].to_vec(),
            STDERR => next.stderr = data[1..].to_vec(),
            STATUS => return exit_code(&data[1..]),
            _ => continue,
        }
        // Whoever drops the receiver also cancels this future.
        let _ = output.send(next).await;
    }
}

fn exit_code(status: &[u8]) -> Result<i32> {
    let parsed: Value = serde_json::from_slice(status).unwrap_or_default();
    if parsed["status"] == "Success" {
        return Ok(0);
    }
    let mut causes = parsed.items("/details/causes").iter();
    let code = causes.find(|cause| cause["reason"] == "ExitCode");
    code.and_then(|cause| cause.text("/message").parse().ok())
        .ok_or_else(|| match parsed.text("/message") {
            "" => Reason::Upstream.because(String::from_utf8_lossy(status)),
            message => Reason::Upstream.because(message),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_without_an_exit_code_is_never_a_success() {
        let failed =
            br#"{"status":"Failure","details":{"causes":[{"reason":"ExitCode","message":"137"}]}}"#;
        assert_eq!(exit_code(failed).unwrap(), 137);
        assert_eq!(exit_code(br#"{"status":"Success"}"#).unwrap(), 0);
        for (status, detail) in [
            (
                r#"{"status":"Failure","message":"no runtime"}"#,
                "no runtime",
            ),
            ("not JSON", "not JSON"),
            ("{}", "{}"),
        ] {
            assert_eq!(exit_code(status.as_bytes()).unwrap_err().detail, detail);
        }
    }
}
