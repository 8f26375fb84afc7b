//! `top pods`.

use karmada_gateway_proto::v1::{ContainerUsage, PodUsage, TopPodsRequest, TopPodsResponse};

use super::{Sample, cut, no_samples_yet, samples, totals};
use crate::auth::Caller;
use crate::error::Result;
use crate::fleet::media::METADATA_LIST;
use crate::fleet::{self, Api, ApiPath, Outcomes, ResourceType};
use crate::kinds::PODS;
use crate::page::Page;
use crate::resources::Resources;

static POD_METRICS: ResourceType =
    ResourceType::namespaced("metrics.k8s.io/v1beta1", "PodMetrics", "pods");

impl Resources {
    pub async fn top_pods(
        &self,
        caller: &Caller,
        request: TopPodsRequest,
    ) -> Result<TopPodsResponse> {
        fleet::check_namespace(&request.namespace)?;
        let deadline = fleet::deadline(request.timeout)?;
        let constant = TopPodsRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            ..request.clone()
        };
        let page = Page::new(request.page_size, &request.page_token, &constant)?;
        let scope = self
            .fleet
            .scope(
                caller,
                request.operation_scope(),
                &request.clusters,
                deadline,
            )
            .await?;

        let mut outcomes = Outcomes::default();
        let answers = outcomes
            .ask(&scope.targets, deadline, |api| measure(api, &request))
            .await;
        outcomes.require_an_answer()?;
        let mut pods: Vec<_> = answers.into_iter().flatten().collect();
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

async fn measure(api: Api, request: &TopPodsRequest) -> Result<Vec<Sample>> {
    let selected = |kind| {
        ApiPath::collection(kind, &request.namespace)
            .map(|path| path.query("labelSelector", &request.label_selector))
    };
    let path = selected(&POD_METRICS)?.query("fieldSelector", &request.field_selector);
    let pods = samples(&api, &path, request.operation_scope()).await?;
    if pods.is_empty() && api.is_member() {
        // A metrics server that cannot reach its kubelets answers with an empty list.
        let fields = format!("status.phase=Running,{}", request.field_selector);
        let path = selected(&PODS)?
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
    Ok(pods)
}

fn item(pod: Sample, with_containers: bool) -> PodUsage {
    let usage = pod.usage.unwrap_or_default();
    let containers = pod
        .containers
        .into_iter()
        .filter(|_| with_containers)
        .map(|container| ContainerUsage {
            name: container.name,
            cpu_millicores: container.usage.cpu.millis(),
            memory_bytes: container.usage.memory.units(),
        });
    PodUsage {
        cluster: pod.cluster,
        namespace: pod.namespace,
        name: pod.name,
        cpu_millicores: usage.cpu.millis(),
        memory_bytes: usage.memory.units(),
        containers: containers.collect(),
    }
}
