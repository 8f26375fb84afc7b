//! `top nodes`.

use std::collections::BTreeMap;

use karmada_gateway_proto::v1::{NodeUsage, TopNodesRequest, TopNodesResponse};
use model::kinds::NODES;
use model::resource_type::ResourceType;
use model::text::some_of;
use serde::Deserialize;

use super::shared::{Measured, Reading};
use super::{Identity, List, Sample, Usage, cut, no_samples_yet, roster, samples, totals};
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::base::page::Extent;
use crate::fleet::media::JSON;
use crate::fleet::{self, Api, ApiPath, Outcomes};
use crate::queries::Resources;

static NODE_METRICS: ResourceType =
    ResourceType::cluster_scoped("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes");

#[derive(Deserialize)]
struct Node {
    metadata: Identity,
    #[serde(default)]
    status: Sizes,
}

#[derive(Default, Deserialize)]
struct Sizes {
    capacity: Option<Usage>,
    allocatable: Option<Usage>,
}

impl Resources {
    pub async fn top_nodes(
        &self,
        caller: &Caller,
        request: TopNodesRequest,
        extent: Extent,
    ) -> Result<TopNodesResponse> {
        let deadline = fleet::deadline(request.timeout)?;
        let constant = TopNodesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            consistency: 0,
            ..request.clone()
        };
        let page = extent.page(request.page_size, &request.page_token, &constant)?;
        let scope = self
            .fleet
            .scope_by(
                roster(request.consistency()),
                caller,
                request.operation_scope(),
                &request.clusters,
                deadline,
            )
            .await?;

        let request = &request;
        let read = |api: Api| async move {
            let reading = Reading {
                kinds: &[&NODE_METRICS, &NODES],
                namespace: "",
                key: selected(&NODE_METRICS, request)?.switch("capacity", request.show_capacity),
                consistency: super::consistency(request.consistency(), &request.page_token),
            };
            self.usage
                .get(&api, reading, || measure(&api, request))
                .await
        };
        let mut outcomes = Outcomes::default();
        let answers = outcomes.ask_anywhere(&scope.targets, deadline, read).await;
        outcomes.require_an_answer()?;
        let mut warnings = scope.warnings;
        warnings.extend(extent.warning(request.page_size, &request.page_token));
        warnings.extend(answers.iter().filter_map(|answer| answer.warning.clone()));
        let mut nodes: Vec<_> = answers.iter().flat_map(|answer| &answer.samples).collect();
        let totals = totals::of(&nodes);
        let next_page_token = cut(&mut nodes, request.sort_by(), &page)?;
        Ok(TopNodesResponse {
            items: nodes.into_iter().map(item).collect(),
            totals: Some(totals),
            partial: outcomes.is_partial(),
            clusters: outcomes.into_statuses(),
            warnings,
            next_page_token,
        })
    }
}

fn selected(kind: &ResourceType, request: &TopNodesRequest) -> Result<ApiPath> {
    Ok(ApiPath::collection(kind, "")?
        .query("labelSelector", &request.label_selector)
        .query("fieldSelector", &request.field_selector))
}

async fn measure(api: &Api, request: &TopNodesRequest) -> Result<Measured> {
    let metrics = selected(&NODE_METRICS, request)?;
    let nodes = selected(&NODES, request)?;
    let (samples, nodes) = tokio::join!(
        samples(api, &metrics, request.operation_scope()),
        api.fetch(&nodes, JSON)
    );
    let mut samples = samples?;
    let nodes = match nodes {
        Err(error) if error.reason == Reason::Forbidden => {
            return Ok(Measured {
                samples,
                warning: Some(format!("there are no percentages for {error}")),
                is_limited: true,
                ..Measured::default()
            });
        }
        reply => reply?.parse::<List<Node>>()?.items.unwrap_or_default(),
    };
    if samples.is_empty() && !nodes.is_empty() {
        return Err(no_samples_yet("nodes"));
    }
    let size = |sizes: Sizes| {
        if request.show_capacity {
            sizes.capacity
        } else {
            sizes.allocatable
        }
    };
    let mut unmeasured: BTreeMap<_, _> = nodes
        .into_iter()
        .map(|node| (node.metadata.name, size(node.status)))
        .collect();
    for sample in samples
        .iter_mut()
        .filter(|sample| sample.cluster == api.cluster())
    {
        sample.capacity = unmeasured.remove(&sample.name).flatten();
    }
    let warning = (!unmeasured.is_empty()).then(|| {
        format!(
            "{}: the totals leave out the nodes without metrics: {}",
            api.cluster(),
            some_of(unmeasured.keys())
        )
    });
    samples.extend(unmeasured.into_iter().map(|(name, capacity)| Sample {
        cluster: api.cluster().to_owned(),
        namespace: String::new(),
        name,
        usage: None,
        capacity,
        containers: Vec::new(),
    }));
    Ok(Measured {
        samples,
        warning,
        ..Measured::default()
    })
}

fn item(node: &Sample) -> NodeUsage {
    NodeUsage {
        cluster: node.cluster.clone(),
        name: node.name.clone(),
        cpu_millicores: node.usage.map(|usage| usage.cpu.millis()),
        memory_bytes: node.usage.map(|usage| usage.memory.units()),
        capacity: node.capacity.map(|size| totals::capacity(size, node.usage)),
    }
}
