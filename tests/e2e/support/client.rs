//! Calls an operation by its RPC name over either transport, with JSON in and out, so that one
//! test checks both. REST routes are looked up in the served OpenAPI description.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use karmada_gateway_proto::FILE_DESCRIPTOR_SET;
use karmada_gateway_proto::v1::Problem;
use karmada_gateway_sandbox::Gateway;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;
use prost_reflect::DescriptorPool;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncBufReadExt;
use tonic::transport::Channel;
use tonic_types::StatusExt;

use super::{Result, Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Rest,
    Grpc,
}

impl Transport {
    pub const BOTH: [Self; 2] = [Self::Rest, Self::Grpc];
}

/// The messages of an answer, or a problem in place of one.
pub type Messages = BoxStream<'static, Result<Value, Value>>;

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub spec: Value,
    pub channel: Channel,
    /// Sent with every call.
    pub headers: Vec<(&'static str, String)>,
    transport: Transport,
    http: reqwest::Client,
}

impl Client {
    pub async fn new(gateway: &Gateway, transport: Transport, token_args: &[&str]) -> Result<Self> {
        let url = gateway.url().to_owned();
        let http = reqwest::Client::builder().no_proxy().build()?;
        let spec = http
            .get(format!("{url}/openapi.json"))
            .send()
            .await?
            .json()
            .await?;
        let channel = Channel::from_shared(url.clone())?.connect_lazy();
        Ok(Self {
            url,
            spec,
            channel,
            headers: Vec::new(),
            transport,
            http,
        }
        .with_token(&gateway.token(token_args)?))
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            headers: vec![("authorization", format!("Bearer {token}"))],
            ..self.clone()
        }
    }

    pub fn anonymous(&self) -> Self {
        Self {
            headers: Vec::new(),
            ..self.clone()
        }
    }

    /// The answer to a call that must succeed.
    pub async fn ok(&self, rpc: &str, request: Value) -> Result<Value> {
        self.call(rpc, request)
            .await
            .map_err(|problem| anyhow::anyhow!("{rpc} failed: {problem}"))
    }

    /// The problem from a call that must fail.
    pub async fn problem(&self, rpc: &str, request: Value) -> Value {
        match self.call(rpc, request.clone()).await {
            Ok(answer) => panic!("{rpc} {request} should have failed, but gave {answer}"),
            Err(problem) => problem,
        }
    }

    pub async fn call(&self, rpc: &str, request: Value) -> Result<Value, Value> {
        self.stream(rpc, request)
            .await?
            .next()
            .await
            .unwrap_or(Ok(Value::Null))
    }

    /// Every message of a stream that ends.
    pub async fn collect(&self, rpc: &str, request: Value) -> Result<Value> {
        let messages: Result<Vec<_>, _> =
            async { self.stream(rpc, request).await?.try_collect().await }.await;
        messages
            .map(Value::from)
            .map_err(|problem| anyhow::anyhow!("{rpc} failed: {problem}"))
    }

    /// Starts a migration, and returns its job once that has ended.
    pub async fn migrate(&self, request: Value) -> Result<Value> {
        self.ended(&self.ok("CreateMigration", request).await?)
            .await
    }

    /// Starts a job that must succeed, and returns it once it has.
    pub async fn run(&self, rpc: &str, request: Value) -> Result<Value> {
        let job = self.ended(&self.ok(rpc, request).await?).await?;
        anyhow::ensure!(job["state"] == "succeeded", "{rpc} did not succeed: {job}");
        Ok(job)
    }

    /// A job that has failed, once it has undone all that it can.
    pub async fn undone(&self, job: &Value) -> Result<Value> {
        super::wait::until("the job to finish undoing", || async {
            let job = self.ok("GetJob", json!({"id": job["id"]})).await?;
            Ok(Some(job).filter(|job| job["stillUndoing"] == false))
        })
        .await
    }

    pub async fn ended(&self, job: &Value) -> Result<Value> {
        let job = self
            .ok("GetJob", json!({"id": job["id"], "wait": "5m"}))
            .await?;
        anyhow::ensure!(job["endedAt"].is_string(), "the job has not ended: {job}");
        Ok(job)
    }

    pub fn http(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        })
    }

    /// The body of a GET that must succeed, in the form that `accept` asks for.
    pub async fn text(&self, accept: &str, path: &str) -> Result<String> {
        let response = self
            .http(Method::GET, path)
            .header("accept", accept)
            .send()
            .await?;
        let (status, text) = (response.status(), response.text().await?);
        anyhow::ensure!(status.is_success(), "{path} failed: {text}");
        Ok(text)
    }

    /// The items of every page of a list.
    pub async fn all_pages(&self, rpc: &str, request: Value) -> Result<Value> {
        let (mut items, mut token) = (Vec::new(), json!(""));
        loop {
            let mut page = self
                .ok(rpc, super::with(&request, json!({"pageToken": token})))
                .await?;
            items.append(page["items"].as_array_mut().unwrap());
            token = page["nextPageToken"].take();
            if token == "" {
                return Ok(json!({"items": items}));
            }
        }
    }

    /// Each route of the description, as its RPC name, method and path.
    pub fn routes(&self) -> Vec<(String, Method, String)> {
        let mut routes = Vec::new();
        for (path, methods) in self.spec["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let rpc = operation["operationId"].as_str().unwrap().to_owned();
                routes.push((rpc, method.to_uppercase().parse().unwrap(), path.clone()));
            }
        }
        routes
    }

    pub async fn stream(&self, rpc: &str, request: Value) -> Result<Messages, Value> {
        if self.transport == Transport::Rest {
            return self.rest(rpc, request).await;
        }
        let call = super::suite::RPCS.lock().unwrap().get(rpc).copied();
        let answers =
            call.unwrap_or_else(|| panic!("no test module declares the RPC {rpc}"))(self, request)
                .await?;
        // REST sends the job or the plan of such an answer without its wrapper.
        let unwrap = |answer: Value| match answer.as_object().filter(|fields| fields.len() == 1) {
            Some(only) => only
                .get("job")
                .or(only.get("plan"))
                .unwrap_or(&answer)
                .clone(),
            None => answer,
        };
        Ok(answers.map_ok(unwrap).boxed())
    }

    async fn rest(&self, rpc: &str, mut request: Value) -> Result<Messages, Value> {
        let (_, method, mut path) = self
            .routes()
            .into_iter()
            .find(|route| route.0 == rpc)
            .unwrap();
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        request.as_object_mut().unwrap().retain(|name, value| {
            let (before, hole) = (path.clone(), format!("{{{name}}}"));
            path = path.replace(
                &hole,
                &utf8_percent_encode(&text(value), NON_ALPHANUMERIC).to_string(),
            );
            path == before
        });
        let mut call = self.http(method.clone(), &path);
        let raw_body = ["manifests", "manifest", "patch"]
            .into_iter()
            .filter(|_| path.starts_with("/v1/resources") || path.ends_with("/convert"));
        let raw_body = raw_body
            .filter_map(|field| request.as_object_mut().unwrap().remove(field))
            .next();
        if raw_body.is_some() || matches!(method, Method::GET | Method::DELETE) {
            call = call.body(raw_body.as_ref().map(text).unwrap_or_default());
            for (name, value) in request.as_object().unwrap() {
                for value in value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice)
                {
                    call = call.query(&[(name, text(value))]);
                }
            }
        } else {
            call = call.json(&request);
        }
        let response = call.send().await.unwrap();
        let (status, content_type) = (
            response.status(),
            response.headers()["content-type"].clone(),
        );
        if content_type == "text/event-stream" {
            return Ok(server_sent_events(response));
        }
        let body: Value = response.json().await.unwrap();
        if status.is_success() {
            return Ok(stream::iter([Ok(body)]).boxed());
        }
        assert_eq!(
            (&body["status"], content_type.to_str().unwrap()),
            (&json!(status.as_u16()), "application/problem+json")
        );
        Err(body)
    }

    pub async fn grpc<In, Out>(&self, rpc: &str, request: Value) -> Result<Messages, Value>
    where
        In: Message + DeserializeOwned + 'static,
        Out: Message + Default + Serialize + 'static,
    {
        let pool = DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap();
        let service = pool
            .services()
            .find(|service| service.methods().any(|method| method.name() == rpc))
            .unwrap();
        let path = format!("/{}/{rpc}", service.full_name());
        self.grpc_raw::<In, Out>(&path, serde_json::from_value(request).unwrap())
            .await
    }

    /// Unary and server-streaming calls look the same on the wire.
    pub async fn grpc_raw<In, Out>(&self, path: &str, request: In) -> Result<Messages, Value>
    where
        In: Message + 'static,
        Out: Message + Default + Serialize + 'static,
    {
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<In, Out>::default();
        let response = grpc
            .server_streaming(self.grpc_request(request), path.parse().unwrap(), codec)
            .await;
        Ok(response
            .map_err(problem_in)?
            .into_inner()
            .map_ok(|message| json!(message))
            .map_err(problem_in)
            .boxed())
    }

    pub fn grpc_request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        for (name, value) in &self.headers {
            request.metadata_mut().append(*name, value.parse().unwrap());
        }
        request
    }
}

pub fn problem_in(status: tonic::Status) -> Value {
    let details = tonic_types::pb::Status::decode(status.details())
        .unwrap()
        .details;
    let Some(packed) = details
        .iter()
        .find(|detail| detail.type_url.ends_with("v1.Problem"))
    else {
        return json!({"grpcCode": format!("{:?}", status.code()), "detail": status.message()});
    };
    let problem = Problem::decode(packed.value.as_slice()).unwrap();
    assert_eq!(
        status.get_details_error_info().unwrap().reason,
        problem.reason
    );
    let mut problem = json!(problem);
    problem["grpcCode"] = format!("{:?}", status.code()).into();
    problem
}

fn server_sent_events(response: reqwest::Response) -> Messages {
    let lines =
        tokio_util::io::StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))
            .lines();
    let events = stream::unfold(lines, |mut lines| async move {
        let mut is_error = false;
        while let Some(line) = lines.next_line().await.unwrap() {
            is_error |= line == "event: error";
            if let Some(data) = line.strip_prefix("data: ") {
                let data = serde_json::from_str(data).unwrap();
                return Some((if is_error { Err(data) } else { Ok(data) }, lines));
            }
        }
        None
    });
    events.boxed()
}
