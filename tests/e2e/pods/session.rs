//! A client for exec and attach that looks the same on both transports.

use std::pin::Pin;

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{Sink, SinkExt, StreamExt, TryStreamExt};
use karmada_gateway_proto::v1::pod_service_client::PodServiceClient;
use karmada_gateway_proto::v1::{AttachPodRequest, ExecPodRequest, TerminalOutput};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::support::*;

pub const EXEC: &str = "exec";
pub const ATTACH: &str = "attach";

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
type Output = BoxStream<'static, Result<TerminalOutput, Value>>;

pub enum Key {
    Stdin(Vec<u8>),
    /// A message such as `{"closeStdin": true}`.
    Control(Value),
}

pub struct Session {
    pub started: Value,
    pub input: Pin<Box<dyn Sink<Key, Error = anyhow::Error> + Send>>,
    pub output: Output,
}

/// All that a session sent from some point on.
pub struct Transcript {
    pub stdout: Vec<u8>,
    pub stderr: String,
    /// The `ended` message, or the problem.
    pub end: Value,
}

impl Transcript {
    pub async fn of(mut output: Output) -> Self {
        let (mut stdout, mut stderr) = (Vec::new(), String::new());
        let end = loop {
            match output
                .next()
                .await
                .expect("the stream ended without a word")
            {
                Err(problem) => break problem,
                Ok(TerminalOutput {
                    ended: Some(ended), ..
                }) => break json!(ended),
                Ok(next) => {
                    stdout.extend(next.stdout);
                    stderr += std::str::from_utf8(&next.stderr).unwrap();
                }
            }
        };
        assert_eq!(output.next().await, None);
        Self {
            stdout,
            stderr,
            end,
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }
}

impl Session {
    pub async fn open(
        client: &Client,
        transport: Transport,
        verb: &str,
        request: Value,
    ) -> Result<Self, Value> {
        let mut session = match transport {
            Transport::Rest => Self::over_websocket(handshake(client, verb, request).await?),
            Transport::Grpc => Self::over_grpc(client, verb, request).await?,
        };
        session.started = json!(session.output.next().await.unwrap()?.started.unwrap());
        Ok(session)
    }

    /// The problem from a session that must not open.
    pub async fn refusal(
        client: &Client,
        transport: Transport,
        verb: &str,
        request: Value,
    ) -> Value {
        let session = Self::open(client, transport, verb, request.clone()).await;
        session
            .err()
            .unwrap_or_else(|| panic!("{verb} {request} should have failed"))
    }

    pub fn over_websocket(socket: Socket) -> Self {
        let (sink, messages) = socket.split();
        let input = sink.with(|key| {
            std::future::ready(anyhow::Ok(match key {
                Key::Stdin(bytes) => Message::binary([&[0], &bytes[..]].concat()),
                Key::Control(control) => Message::text(control.to_string()),
            }))
        });
        let output = messages.filter_map(|message| std::future::ready(decode(message.unwrap())));
        Self {
            started: Value::Null,
            input: Box::pin(input),
            output: output.boxed(),
        }
    }

    async fn over_grpc(client: &Client, verb: &str, request: Value) -> Result<Self, Value> {
        let (input, keys) = mpsc::channel(1);
        let start = Key::Control(json!({"start": request}));
        let keys = futures::stream::iter([start])
            .chain(keys)
            .map(|key| match key {
                Key::Stdin(bytes) => (json!({}), bytes),
                Key::Control(fields) => (fields, Vec::new()),
            });
        let mut pods = PodServiceClient::new(client.channel.clone());
        let answer = if verb == EXEC {
            let messages = keys.map(|(fields, stdin)| ExecPodRequest {
                stdin,
                ..parse(fields)
            });
            pods.exec_pod(client.grpc_request(messages)).await
        } else {
            let messages = keys.map(|(fields, stdin)| AttachPodRequest {
                stdin,
                ..parse(fields)
            });
            pods.attach_pod(client.grpc_request(messages)).await
        };
        Ok(Self {
            started: Value::Null,
            input: Box::pin(input.sink_err_into()),
            output: answer
                .map_err(problem_in)?
                .into_inner()
                .map_err(problem_in)
                .boxed(),
        })
    }

    pub async fn type_in(&mut self, text: &str) {
        self.input.send(Key::Stdin(text.into())).await.unwrap();
    }

    pub async fn control(&mut self, message: Value) {
        self.input.send(Key::Control(message)).await.unwrap();
    }

    pub async fn read_line(&mut self) -> String {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            line.extend(self.output.next().await.unwrap().unwrap().stdout);
        }
        String::from_utf8(line).unwrap()
    }

    /// Types a command, and returns the line that it prints.
    pub async fn ask(&mut self, command: &str) -> String {
        self.type_in(&format!("{command}\n")).await;
        self.read_line().await
    }

    /// Reads to the end, with the input left open.
    pub async fn finish(self) -> Transcript {
        Transcript::of(self.output).await
    }
}

fn parse<T: DeserializeOwned>(fields: Value) -> T {
    serde_json::from_value(fields).unwrap()
}

fn decode(message: Message) -> Option<Result<TerminalOutput, Value>> {
    let mut output = TerminalOutput::default();
    match message {
        Message::Binary(data) if data[0] == 1 => output.stdout = data[1..].to_vec(),
        Message::Binary(data) if data[0] == 2 => output.stderr = data[1..].to_vec(),
        Message::Text(text) => {
            let mut fields: Value = serde_json::from_str(&text).unwrap();
            if let Some(problem) = fields.get_mut("error") {
                return Some(Err(problem.take()));
            }
            output = parse(fields);
        }
        Message::Ping(_) | Message::Close(_) => return None,
        other => panic!("unexpected {other:?}"),
    }
    Some(Ok(output))
}

/// The REST path and query for a request to one of a pod's routes.
pub fn route(verb: &str, mut request: Value) -> String {
    let fields = request.as_object_mut().unwrap();
    let name = fields.remove("name").unwrap();
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (key, value) in fields.iter() {
        for value in value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
        {
            query.append_pair(
                key,
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            );
        }
    }
    format!(
        "/v1/pods/{}/{verb}?{}",
        name.as_str().unwrap(),
        query.finish()
    )
}

/// Opens a WebSocket with the client's headers.
pub async fn handshake(client: &Client, verb: &str, request: Value) -> Result<Socket, Value> {
    let url = client.url.replace("http:", "ws:") + &route(verb, request);
    let mut request = url.into_client_request().unwrap();
    for (name, value) in &client.headers {
        request.headers_mut().append(*name, value.parse().unwrap());
    }
    match tokio_tungstenite::connect_async(request).await {
        Ok((socket, _)) => Ok(socket),
        Err(tungstenite::Error::Http(refusal)) => {
            Err(serde_json::from_slice(refusal.body().as_ref().unwrap()).unwrap())
        }
        Err(error) => panic!("{error}"),
    }
}
