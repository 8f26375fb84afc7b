//! Kubernetes' channel protocol, version 5, over a WebSocket.

use anyhow::{Context, Result};
use axum::{
    extract::{
        WebSocketUpgrade,
        ws::{CloseFrame, Message, WebSocket, close_code},
    },
    response::Response,
};
use serde_json::{Value, json};

use super::{Call, shell};

const STDIN: u8 = 0;
pub(super) const STDOUT: u8 = 1;
pub(super) const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

pub(super) struct Terminal {
    pub call: Call,
    /// Rows and columns, as `stty size` prints them.
    pub size: String,
    socket: WebSocket,
    has_input: bool,
}

pub(super) async fn exec(call: Call, upgrade: WebSocketUpgrade) -> Response {
    let command: Vec<_> = call.values("command").map(str::to_owned).collect();
    accept(call, upgrade, Some(command))
}

pub(super) async fn attach(call: Call, upgrade: WebSocketUpgrade) -> Response {
    accept(call, upgrade, None)
}

fn accept(call: Call, upgrade: WebSocketUpgrade, command: Option<Vec<String>>) -> Response {
    let upgrade = upgrade.protocols(["v5.channel.k8s.io"]);
    upgrade.on_upgrade(async move |socket| {
        let terminal = Terminal {
            has_input: call.is_set("input"),
            size: "0 0".to_owned(),
            call,
            socket,
        };
        // An error means that the client has gone.
        let _ = terminal.run(command).await;
    })
}

impl Terminal {
    async fn run(mut self, command: Option<Vec<String>>) -> Result<()> {
        // Kubernetes announces the connection with an empty message.
        self.send(STDOUT, b"").await?;
        let status = match command {
            Some(command) => status_of(shell::run(&mut self, &command).await?, &command),
            None => {
                self.write(STDOUT, b"attached to a stand-in shell\n")
                    .await?;
                while !self.call.is_set("input") {
                    self.socket.recv().await.context("closed")??;
                }
                shell::interact(&mut self).await?;
                // Container runtimes do not tell an attached client the exit code.
                status_of(Some(0), &[])
            }
        };
        self.send(STATUS, status.to_string().as_bytes()).await?;
        let close = CloseFrame {
            code: close_code::NORMAL,
            reason: Default::default(),
        };
        self.socket.send(Message::Close(Some(close))).await?;
        while self.socket.recv().await.transpose()?.is_some() {}
        Ok(())
    }

    /// The next piece of input, or `None` at its end.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>> {
        while self.has_input {
            let Message::Binary(data) = self.socket.recv().await.context("closed")?? else {
                continue;
            };
            match &data[..] {
                [STDIN, input @ ..] => return Ok(Some(input.to_vec())),
                [CLOSE, STDIN] => self.has_input = false,
                [RESIZE, size @ ..] => {
                    let size: Value = serde_json::from_slice(size)?;
                    self.size = format!("{} {}", size["Height"], size["Width"]);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub async fn write(&mut self, channel: u8, data: &[u8]) -> Result<()> {
        if !self.call.is_set("tty") {
            return self.send(channel, data).await;
        }
        let lines: Vec<_> = data.split(|byte| *byte == b'\n').collect();
        self.send(STDOUT, &lines.join(&b"\r\n"[..])).await
    }

    async fn send(&mut self, channel: u8, data: &[u8]) -> Result<()> {
        let message = Message::binary([&[channel], data].concat());
        Ok(self.socket.send(message).await?)
    }
}

fn status_of(exit_code: Option<u8>, command: &[String]) -> Value {
    match exit_code {
        Some(0) => json!({"status": "Success"}),
        Some(code) => json!({
            "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        None => json!({
            "status": "Failure", "reason": "InternalError", "code": 500,
            "message": format!("exec: {command:?}: executable file not found; {}", shell::HELP),
        }),
    }
}
