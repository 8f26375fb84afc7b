//! `top pods`.

use karmada_gateway_proto::v1::{ContainerUsage, PodUsage, TopPodsRequest, TopPodsResponse};
use model::kinds::PODS;
use model::labels::check_namespace;
use model::resource_type::ResourceType;

use super::shared::{Measured, Reading};
use super::{Sample, cut, no_samples_yet, roster, samples, totals};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Extent;
use crate::fleet::media::METADATA_LIST;
use crate::fleet::{self, Api, ApiPath, Outcomes};
use crate::queries::Resources;

static POD_METRICS: ResourceType =
    ResourceType::namespaced("metrics.k8s.io/v1beta1", "PodMetrics", "pods");

impl Resources {
    pub async fn top_pods(
        &self,
        caller: &Caller,
        request: TopPodsRequest,
        extent: Extent,
    ) -> Result<TopPodsResponse> {
        check_namespace(&request.namespace)?;
        let deadline = fleet::deadline(request.timeout)?;
        let constant = TopPodsRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            consistency: 0,
            ..request.clone()
        };
        let page = extent.page(request.page_size, &request.page_token, &constant)?;
        let mut scope = self
            .fleet
            .scope_by(
                roster(request.consistency()),
                caller,
                request.operation_scope(),
                &request.clusters,
                deadline,
            )
            .await?;

        scope
            .warnings
            .extend(extent.warning(request.page_size, &request.page_token));

        let request = &request;
        let read = |api: Api| async move {
            let reading = Reading {
                kinds: &[&POD_METRICS],
                namespace: &request.namespace,
                key: metrics_path(request)?,
                consistency: super::consistency(request.consistency(), &request.page_token),
            };
            self.usage
                .get(&api, reading, || measure(&api, request))
                .await
        };
        let mut outcomes = Outcomes::default();
        let answers = outcomes.ask_anywhere(&scope.targets, deadline, read).await;
        outcomes.require_an_answer()?;
        let mut pods: Vec<_> = answers.iter().flat_map(|answer| &answer.samples).collect();
        let totals = totals::of(&pods);
        let next_page_token = cut(&mut pods, request.sort_by(), &page)?;
        Ok(TopPodsResponse {
            items: pods
                .into_iter()
                .map(|pod| item(pod, request.containers))
                .collect(),
            totals: Some(totals),
            partial: outcomes.is_partial(),
            clusters: outcomes.into_statuses(),
            warnings: scope.warnings,
            next_page_token,
        })
    }
}

fn selected(kind: &ResourceType, request: &TopPodsRequest) -> Result<ApiPath> {
    Ok(ApiPath::collection(kind, &request.namespace)?
        .query("labelSelector", &request.label_selector))
}

fn metrics_path(request: &TopPodsRequest) -> Result<ApiPath> {
    Ok(selected(&POD_METRICS, request)?.query("fieldSelector", &request.field_selector))
}

async fn measure(api: &Api, request: &TopPodsRequest) -> Result<Measured> {
    let pods = samples(api, &metrics_path(request)?, request.operation_scope()).await?;
    if pods.is_empty() && api.is_member() {
        // A metrics server that cannot reach its kubelets answers with an empty list.
        let fields = format!("status.phase=Running,{}", request.field_selector);
        let path = selected(&PODS, request)?
            .query("fieldSelector", fields.trim_end_matches(','))
            .query("limit", "1");
        if api
            .list_at(&PODS, &path, METADATA_LIST)
            .await
            .is_ok_and(|running| !running.is_empty())
        {
            return Err(no_samples_yet("pods"));
        }
    }
    Ok(Measured {
        samples: pods,
        ..Default::default()
    })
}

fn item(pod: &Sample, with_containers: bool) -> PodUsage {
    let usage = pod.usage.unwrap_or_default();
    let containers = pod
        .containers
        .iter()
        .filter(|_| with_containers)
        .map(|container| ContainerUsage {
            name: container.name.clone(),
            cpu_millicores: container.usage.cpu.millis(),
            memory_bytes: container.usage.memory.units(),
        });
    PodUsage {
        cluster: pod.cluster.clone(),
        namespace: pod.namespace.clone(),
        name: pod.name.clone(),
        cpu_millicores: usage.cpu.millis(),
        memory_bytes: usage.memory.units(),
        containers: containers.collect(),
    }
}
