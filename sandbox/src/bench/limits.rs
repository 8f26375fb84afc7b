//! What the costliest requests within the limits do to the gateway's memory, and to its other callers.
//!
//! Each round has every connection repeat one kind of request, and the last mixes them all. Each connection is a
//! user of its own, so no limit for one user helps. At the end of a round, the clients hang up.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use karmada_gateway_proto::v1::{ApplyResourcesRequest, CreateMigrationRequest};
use prost::Message;
use reqwest::{Client, Method};
use serde_json::{Value, json};

use super::timing::megabytes;
use crate::{Fleet, Gateway, object::stub};

const CONNECTIONS: usize = 64;
const ROUND: Duration = Duration::from_secs(10);
/// On a slow machine a round goes on until it has this many, or it might end before the peak.
const FEWEST_ANSWERS: usize = 3;
const MOST_MEGABYTES: f64 = 300.0;
const PROBE_INTERVAL: Duration = Duration::from_millis(20);
/// Just within the gateway's limits on a body and on its values.
const BODY_BYTES: usize = (4 << 20) - 1000;
const VALUES: usize = 195_000;
const PAGE_ITEMS: usize = 1000;

struct Load {
    name: &'static str,
    method: Method,
    path: String,
    body: Bytes,
}

pub async fn limits(binary: &Path, out: &mut impl Write) -> Result<()> {
    let fleet = Fleet::start(1).await?;
    fill(&fleet).await?;

    let mut gateway = Gateway::of(&fleet, binary, &[]).await?;
    let pid = gateway.process().pid();
    let tokens =
        (0..CONNECTIONS).map(|number| gateway.token(&["--user", &format!("nobody-{number}")]));
    let tokens: Vec<_> = tokens.collect::<Result<_>>()?;
    let admin = gateway.token(&[])?;
    let url = gateway.url();

    let idle_latency = probe(url, Duration::from_secs(2)).await?;
    let idle = megabytes(pid, "VmRSS")?;
    writeln!(
        out,
        "Idle: {idle:.0} MB, /healthz {idle_latency}. Then {CONNECTIONS} connections:"
    )?;
    let loads = loads();
    let rounds = loads.chunks(1).map(|alone| (alone[0].name, alone));
    let mut worst = 0.0_f64;
    for (name, loads) in rounds.chain([("all of these", &loads[..])]) {
        // This resets the process's peak.
        fs::write(format!("/proc/{pid}/clear_refs"), "5")?;
        let outcomes = RefCell::new(BTreeMap::new());
        let connections = tokens
            .iter()
            .zip(loads.iter().cycle())
            .map(|(token, load)| {
                let token = if load.method == Method::GET {
                    &admin
                } else {
                    token
                };
                load.repeat(url, token, &outcomes)
            });
        let measuring = async {
            let latency = probe(url, ROUND).await;
            while outcomes.borrow().values().sum::<usize>() < FEWEST_ANSWERS {
                tokio::time::sleep(PROBE_INTERVAL).await;
            }
            latency
        };
        let latency = tokio::select! {
            latency = measuring => latency?,
            Err(error) = try_join_all(connections) => return Err(error),
        };
        let added = megabytes(pid, "VmHWM")? - idle;
        worst = worst.max(added);
        writeln!(
            out,
            "{name:<32} +{added:>4.0} MB   /healthz {latency}   {:?}",
            outcomes.borrow()
        )?;
    }
    ensure!(
        worst <= MOST_MEGABYTES,
        "the peak rose by {worst:.0} MB, and {MOST_MEGABYTES} MB is the most"
    );
    Ok(())
}

/// A page of objects that are each about as large as a pod.
async fn fill(fleet: &Fleet) -> Result<()> {
    let creations = stream::iter(0..PAGE_ITEMS).map(async |number| {
        let mut object = stub("v1", "ConfigMap", "default", &format!("page-{number}"));
        object["data"] = (0..100)
            .map(|key| (format!("key-{key}"), "some value"))
            .collect();
        fleet.control_plane().insert(&object).await.map(drop)
    });
    creations.buffer_unordered(12).try_collect().await
}

/// The median and the longest time that `/healthz` takes.
async fn probe(url: &str, length: Duration) -> Result<String> {
    let url = format!("{url}/healthz");
    let client = Client::builder().no_proxy().build()?;
    // On a task of its own, so that the other clients' work is not timed with it.
    let probing = tokio::spawn(async move {
        let end = Instant::now() + length;
        let mut times = Vec::new();
        while Instant::now() < end {
            let started = Instant::now();
            client.get(&url).send().await?.error_for_status()?;
            times.push(started.elapsed().as_secs_f64() * 1e3);
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
        times.sort_by(f64::total_cmp);
        Ok(format!(
            "median {:.1} ms, longest {:.0} ms",
            times[times.len() / 2],
            times[times.len() - 1]
        ))
    });
    probing.await?
}

impl Load {
    fn rest(name: &'static str, method: Method, path: &str, body: String) -> Self {
        Self {
            name,
            method,
            path: format!("/v1/{path}"),
            body: body.into(),
        }
    }

    fn grpc(name: &'static str, rpc: &str, message: &impl Message) -> Self {
        let length = (message.encoded_len() as u32).to_be_bytes();
        let body = [&[0][..], &length, &message.encode_to_vec()]
            .concat()
            .into();
        Self {
            name,
            method: Method::POST,
            path: format!("/karmada.gateway.v1.{rpc}"),
            body,
        }
    }

    /// Counts the answers by their status.
    async fn repeat(
        &self,
        url: &str,
        token: &str,
        outcomes: &RefCell<BTreeMap<String, usize>>,
    ) -> Result<()> {
        let is_grpc = !self.path.starts_with("/v1/");
        let client = Client::builder().no_proxy();
        let client = if is_grpc {
            client.http2_prior_knowledge()
        } else {
            client
        }
        .build()?;
        let label = if is_grpc {
            "application/grpc"
        } else {
            "application/yaml"
        };
        loop {
            let request = client
                .request(self.method.clone(), format!("{url}{}", self.path))
                .bearer_auth(token);
            let request = request
                .header("content-type", label)
                .header("accept", label);
            let mut response = request.body(self.body.clone()).send().await?;
            let outcome = match response.headers().get("grpc-status") {
                Some(code) => format!("gRPC {}", code.to_str()?),
                None => response.status().as_str().to_owned(),
            };
            while response.chunk().await?.is_some() {}
            *outcomes.borrow_mut().entry(outcome).or_default() += 1;
        }
    }
}

fn loads() -> Vec<Load> {
    let config_map = |data: &str| {
        format!(
            r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "a"}}, "data": {data}}}"#
        )
    };
    // A mapping of one key takes the most memory for each of its values.
    let nested = "{a: ".repeat(20) + "a" + &"}".repeat(20);
    let aliases = config_map(&format!("[&a {nested}, {}]", "*a,".repeat(VALUES / 41)));
    let mappings = config_map(&format!("[{}]", "{a},".repeat(BODY_BYTES / 4 - 100)));
    let lists = config_map(&format!(
        "[{}0]",
        r#"{"a":0},"#.repeat(BODY_BYTES / 8 - 100)
    ));
    let long = config_map(&json!({"a": "x".repeat(BODY_BYTES - 200)}).to_string());
    let typed = CreateMigrationRequest {
        resources: vec![Default::default(); VALUES / 6],
        ..Default::default()
    };
    let crowded = CreateMigrationRequest {
        resources: vec![Default::default(); VALUES],
        ..Default::default()
    };
    let on_grpc = |manifests: &str| ApplyResourcesRequest {
        manifests: manifests.to_owned(),
        ..Default::default()
    };
    let apply = |name, body: &str| Load::rest(name, Method::PUT, "resources", body.to_owned());
    let convert =
        |name, body: &str| Load::rest(name, Method::POST, "kubefed/convert", body.to_owned());
    let page = format!("resources/cm?namespace=default&view=full&pageSize={PAGE_ITEMS}");
    vec![
        apply("apply, aliases", &aliases),
        apply("apply, 4 MiB of {a},", &mappings),
        apply("apply, 4 MiB of JSON mappings", &lists),
        apply("apply, a 4 MiB string", &long),
        Load::grpc(
            "gRPC apply, a 4 MiB string",
            "WriteService/ApplyResources",
            &on_grpc(&long),
        ),
        Load::grpc(
            "gRPC, empty messages",
            "MigrationService/CreateMigration",
            &crowded,
        ),
        Load::rest(
            "REST, empty messages",
            Method::POST,
            "migrations",
            json!(typed).to_string(),
        ),
        convert("convert, aliases", &aliases),
        convert("convert, 3,000 overrides", &overridden(3000).to_string()),
        Load::rest("YAML pages", Method::GET, &page, String::new()),
    ]
}

fn overridden(clusters: usize) -> Value {
    let change = json!([{"path": "/data/a", "value": "other"}]);
    let overrides = (0..clusters)
        .map(|number| json!({"clusterName": format!("c{number}"), "clusterOverrides": change}));
    let mut object = stub(
        "types.kubefed.io/v1beta1",
        "FederatedConfigMap",
        "default",
        "a",
    );
    object["spec"] =
        json!({"placement": {"clusterSelector": {}}, "template": {"data": {"a": "b"}}});
    object["spec"]["overrides"] = overrides.collect();
    object
}
