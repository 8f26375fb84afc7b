//! What pods and nodes use, from each cluster's metrics API.
//!
//! `pods` and `nodes` each measure one cluster, through a fetch that may be `shared`. This pages the samples, and
//! `totals` adds them up.

mod nodes;
mod pods;
mod shared;
mod totals;

use std::cmp::Reverse;

use karmada_gateway_proto::v1::{Consistency, OperationScope, TopOrder};
use model::quantity::Quantity;
use serde::{Deserialize, Deserializer, de};

pub use self::shared::SharedUsage;
use super::rank;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Page;
use crate::fleet::media::JSON;
use crate::fleet::{Api, ApiPath, Roster};

const USE_MEMBERS: &str =
    "the control plane serves no metrics of its own; set operationScope to members";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Usage {
    #[serde(deserialize_with = "quantity")]
    cpu: Quantity,
    #[serde(deserialize_with = "quantity")]
    memory: Quantity,
}

fn quantity<'de, D: Deserializer<'de>>(input: D) -> Result<Quantity, D::Error> {
    Quantity::parse(&String::deserialize(input)?).ok_or_else(|| de::Error::custom("not a quantity"))
}

impl Usage {
    fn plus(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            memory: self.memory + other.memory,
        }
    }
}

/// A PodMetrics or a NodeMetrics.
#[derive(Deserialize)]
struct Metrics {
    metadata: Identity,
    usage: Option<Usage>,
    containers: Option<Vec<Container>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    namespace: String,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// Set by karmada-metrics-adapter on what it re-exports.
    #[serde(rename = "resource.karmada.io/query-from-cluster")]
    origin: Option<String>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
    usage: Usage,
}

/// One pod or node.
struct Sample {
    cluster: String,
    namespace: String,
    name: String,
    /// `None` for a node without metrics.
    usage: Option<Usage>,
    capacity: Option<Usage>,
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// A later page is cut from the figures of the first, for as long as those are kept.
fn consistency(asked: Consistency, page_token: &str) -> Consistency {
    if page_token.is_empty() {
        asked
    } else {
        Consistency::Auto
    }
}

fn roster(consistency: Consistency) -> Roster {
    match consistency {
        Consistency::Live => Roster::Live,
        _ => Roster::Recent,
    }
}

async fn samples(api: &Api, path: &ApiPath, scope: OperationScope) -> Result<Vec<Sample>> {
    let reply = api
        .fetch(path, JSON)
        .await
        .map_err(|error| as_lack_of_metrics(api, error))?;
    let mut samples = Vec::new();
    for metrics in reply.parse::<List<Metrics>>()?.items.unwrap_or_default() {
        let Identity {
            name,
            namespace,
            annotations,
        } = metrics.metadata;
        let origin = annotations.origin.filter(|_| !api.is_member());
        // The members are asked for themselves.
        if origin.is_some() && scope == OperationScope::All {
            continue;
        }
        let mut containers = metrics.containers.unwrap_or_default();
        containers.shrink_to_fit();
        containers.sort_by(|a, b| a.name.cmp(&b.name));
        let parts = containers
            .iter()
            .map(|container| container.usage)
            .chain(metrics.usage);
        samples.push(Sample {
            cluster: origin.unwrap_or_else(|| api.cluster().to_owned()),
            namespace,
            name,
            usage: Some(parts.fold(Usage::default(), Usage::plus)),
            capacity: None,
            containers,
        });
    }
    Ok(samples)
}

fn as_lack_of_metrics(api: &Api, error: Error) -> Error {
    // What an API server says for an extension server that is down.
    let is_down =
        error.reason == Reason::Unreachable && error.detail.ends_with("service unavailable");
    match error.reason {
        Reason::TypeNotServed if !api.is_member() => Reason::NoMetrics.because(USE_MEMBERS),
        Reason::TypeNotServed => Reason::NoMetrics
            .because("it does not serve metrics.k8s.io; install metrics-server there"),
        _ if is_down => {
            Reason::NoMetrics.because("its metrics API is registered but does not answer")
        }
        _ => error,
    }
}

fn no_samples_yet(what: &str) -> Error {
    Reason::NoMetrics.because(format!(
        "it has such {what}, but no metrics for any of them yet"
    ))
}

/// The amount that is sorted by, the cluster, the namespace and the name.
type Position = (i64, String, String, String);

/// Orders the samples, cuts them down to the page, and returns the next page's token.
fn cut(samples: &mut Vec<&Sample>, order: TopOrder, page: &Page<Position>) -> Result<String> {
    let amount = |sample: &Sample| match (order, sample.usage) {
        (TopOrder::Unspecified, _) => 0,
        (_, None) => -1,
        (TopOrder::Cpu, Some(usage)) => usage.cpu.millis(),
        (TopOrder::Memory, Some(usage)) => usage.memory.units(),
    };
    fn key<'a>(amount: i64, cluster: &'a str, namespace: &'a str, name: &'a str) -> impl Ord + 'a {
        (Reverse(amount), rank(cluster), namespace, name)
    }
    if let Some((last, cluster, namespace, name)) = &page.after {
        samples.retain(|sample| {
            key(
                amount(sample),
                &sample.cluster,
                &sample.namespace,
                &sample.name,
            ) > key(*last, cluster, namespace, name)
        });
    }
    samples.sort_by_cached_key(|sample| {
        key(
            amount(sample),
            &sample.cluster,
            &sample.namespace,
            &sample.name,
        )
    });
    page.cut(samples, |sample| {
        (
            amount(sample),
            sample.cluster.clone(),
            sample.namespace.clone(),
            sample.name.clone(),
        )
    })
}
