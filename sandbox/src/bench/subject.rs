//! The gateway under measurement: over TLS, with a token, as a user with few rights.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, future::LocalBoxFuture};
use karmada_gateway_proto::v1::{
    ClusterStatus, ListResourcesRequest, ResourceItem, ResourceList, Source, TopPodsRequest,
    TopPodsResponse,
};
use prost::Message;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    fixture::{Fixture, READER},
    objects::Objects,
    timing::{Contender, Download, megabytes},
};
use crate::{Gateway, wait};

/// A compression flag and a length.
const FRAME_HEADER: usize = 5;
const HTTP2_WINDOW: u32 = 4 << 20;
const FILLING: Duration = Duration::from_secs(20 * 60);
const LARGEST_PAGE: i32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Rest,
    Grpc,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// All items in one answer.
    Stream,
    /// The first page.
    Page,
    EveryPage,
    /// Of all pods. On gRPC, that takes a call for each page.
    Top,
}

pub struct Subject<'a> {
    fixture: &'a Fixture,
    gateway: Gateway,
    token: String,
    pid: u32,
}

impl<'a> Subject<'a> {
    pub async fn start(binary: &Path, fixture: &'a Fixture) -> Result<Self> {
        Self::start_with(binary, fixture, &[]).await
    }

    pub async fn start_with(binary: &Path, fixture: &'a Fixture, flags: &[&str]) -> Result<Self> {
        let fleet = &fixture.fleet;
        let flags = Vec::from_iter(
            flags
                .iter()
                .map(|flag| (*flag).to_owned())
                .chain(fleet.gateway_tls_args()),
        );
        let home = fleet.dir().join(Uuid::now_v7().to_string());
        let mut gateway =
            Gateway::start(binary, fleet.control_plane().kubeconfig(), &home, &flags).await?;
        Ok(Self {
            token: gateway.token(&["--user", READER, "--ttl", "8h"])?,
            pid: gateway.process().pid(),
            fixture,
            gateway,
        })
    }

    /// Returns once every cluster's pods are served from memory.
    pub async fn fill_cache(&self) -> Result<()> {
        let probe = self.call(Transport::Rest, Operation::Page, json!({"pageSize": 1}))?;
        wait::within(FILLING, "the cache to fill", || async {
            let mut download = Download {
                keeps: true,
                ..Default::default()
            };
            probe.run(&mut download).await?;
            probe.objects(&download.bodies).map(|_| Some(()))
        })
        .await
    }

    pub fn megabytes(&self, field: &str) -> Result<f64> {
        megabytes(self.pid, field)
    }

    /// A read of all members' pods. Unless it asks for `live`, it must be answered from memory.
    pub fn call(
        &self,
        transport: Transport,
        operation: Operation,
        mut request: Value,
    ) -> Result<Call> {
        request["operationScope"] = "members".into();
        let http = self.fixture.fleet.http_client()?;
        let http = match transport {
            Transport::Rest => http.http1_only(),
            Transport::Grpc => http
                .http2_initial_stream_window_size(HTTP2_WINDOW)
                .http2_initial_connection_window_size(HTTP2_WINDOW),
        };
        Ok(Call {
            http: http.build()?,
            url: self.gateway.url().to_owned(),
            token: self.token.clone(),
            transport,
            operation,
            request,
        })
    }

    pub fn on_both(&self, operation: Operation, request: &Value) -> Result<[Call; 2]> {
        let call = |transport| self.call(transport, operation, request.clone());
        Ok([call(Transport::Rest)?, call(Transport::Grpc)?])
    }
}

pub struct Call {
    http: reqwest::Client,
    url: String,
    token: String,
    transport: Transport,
    operation: Operation,
    request: Value,
}

impl Call {
    fn rest(&self, path: &str, accept: &str) -> RequestBuilder {
        let request = self.http.get(format!("{}/v1/{path}", self.url));
        request
            .query(&self.request)
            .header("accept", accept)
            .bearer_auth(&self.token)
    }

    fn grpc(&self, rpc: &str, message: &impl Message) -> RequestBuilder {
        let length = (message.encoded_len() as u32).to_be_bytes();
        let request = self
            .http
            .post(format!("{}/karmada.gateway.v1.{rpc}", self.url));
        request
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .bearer_auth(&self.token)
            .body([&[0][..], &length, &message.encode_to_vec()].concat())
    }

    fn list_request(&self) -> Result<ListResourcesRequest> {
        Ok(ListResourcesRequest {
            r#type: "pods".into(),
            ..serde_json::from_value(self.request.clone())?
        })
    }

    async fn fetch(&self, download: &mut Download) -> Result<()> {
        use {Operation::*, Transport::*};
        let request = match (self.operation, self.transport) {
            (Stream, Rest) => self.rest("resources/pods", "application/x-ndjson"),
            (Stream, Grpc) => self.grpc("ResourceService/StreamResources", &self.list_request()?),
            (Page, Rest) => self.rest("resources/pods", "application/json"),
            (Page, Grpc) => self.grpc("ResourceService/ListResources", &self.list_request()?),
            (Top, Rest) => self.rest("top/pods", "application/x-ndjson"),
            (Top, Grpc) | (EveryPage, _) => return self.fetch_pages(download).await,
        };
        download.fetch(request).await
    }

    async fn fetch_pages(&self, download: &mut Download) -> Result<()> {
        download.keeps = true;
        let mut page_token = String::new();
        loop {
            let request = match self.operation {
                Operation::Top => {
                    let top: TopPodsRequest = serde_json::from_value(self.request.clone())?;
                    self.grpc(
                        "TopService/TopPods",
                        &TopPodsRequest {
                            page_size: LARGEST_PAGE,
                            page_token,
                            ..top
                        },
                    )
                }
                _ => {
                    let list = ListResourcesRequest {
                        page_size: LARGEST_PAGE,
                        page_token,
                        ..self.list_request()?
                    };
                    self.grpc("ResourceService/ListResources", &list)
                }
            };
            download.fetch(request).await?;
            let page = download
                .bodies
                .last()
                .and_then(|body| frames(body).next())
                .context("no answer")?;
            page_token = PageEnd::decode(page)?.next_page_token;
            if page_token.is_empty() {
                return Ok(());
            }
        }
    }

    fn check_sources(&self, clusters: &[ClusterStatus]) -> Result<()> {
        let is_live = self.request["consistency"] == "live";
        let source = if is_live { Source::Live } else { Source::Cache };
        match clusters.iter().find(|cluster| cluster.source() != source) {
            Some(cluster) => {
                anyhow::bail!("not every cluster was read from {source:?}: {cluster:?}")
            }
            None => Ok(()),
        }
    }

    /// A body, as parts of a list. A pod's usage counts as an item with no object.
    fn parts(&self, body: &[u8]) -> Result<Vec<ResourceList>> {
        let from_json = |line: &[u8]| {
            let item: ResourceItem = serde_json::from_slice(line)?;
            anyhow::Ok(match item.name.is_empty() {
                true => serde_json::from_slice(line)?,
                false => ResourceList {
                    items: vec![item],
                    ..Default::default()
                },
            })
        };
        let from_top = |frame| from_json(&serde_json::to_vec(&TopPodsResponse::decode(frame)?)?);
        match (self.transport, self.operation) {
            (Transport::Grpc, Operation::Top) => frames(body).map(from_top).collect(),
            (Transport::Grpc, _) => frames(body)
                .map(|frame| Ok(ResourceList::decode(frame)?))
                .collect(),
            (Transport::Rest, _) => body
                .split_inclusive(|byte| *byte == b'\n')
                .map(from_json)
                .collect(),
        }
    }
}

/// The field that every paged answer of these has in the same place.
#[derive(Message)]
struct PageEnd {
    #[prost(string, tag = "6")]
    next_page_token: String,
}

fn frames(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let ([_, length @ ..], rest) = body.split_first_chunk::<FRAME_HEADER>()?;
        let frame;
        (frame, body) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(frame)
    })
}

impl Contender for Call {
    fn name(&self) -> String {
        format!(
            "the gateway's {:?} on {:?} of {}",
            self.operation, self.transport, self.request
        )
    }

    fn run<'a>(&'a self, download: &'a mut Download) -> LocalBoxFuture<'a, Result<()>> {
        self.fetch(download).boxed_local()
    }

    fn objects(&self, bodies: &[Vec<u8>]) -> Result<Objects> {
        let (mut objects, mut clusters) = (Objects::default(), Vec::new());
        let mut last_name = String::new();
        for (page, body) in bodies.iter().enumerate() {
            for part in self.parts(body)? {
                ensure!(!part.partial, "it is partial: {:?}", part.clusters);
                clusters.extend(part.clusters.into_iter().filter(|_| page == 0));
                for item in part.items {
                    ensure!(
                        self.request["sortBy"] != "name" || last_name <= item.name,
                        "{} is out of order",
                        item.name
                    );
                    last_name.clone_from(&item.name);
                    match item.object {
                        Some(object) => objects.add_whole(&item.cluster, &object.parse()?),
                        None => objects.add(&item.cluster, &item.namespace, &item.name),
                    }
                }
            }
        }
        ensure!(!clusters.is_empty(), "it names no clusters");
        self.check_sources(&clusters)?;
        Ok(objects)
    }
}
