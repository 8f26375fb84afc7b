//! Lists and shows the members, with what is placed there and what is on its way out.

use karmada_gateway_proto::v1::{
    Cluster, ClusterCapacity, Consistency, Fate, GetClusterRequest, ListClustersRequest,
    ListClustersResponse, MemberImpact, PlacedObject, SyncMode,
};
use model::binding::Binding;
use model::index::{Index, Mark, PLACING};
use model::kinds::CLUSTERS;
use model::object::Object;
use model::quantity::Quantity;
use model::taints;
use model::work::Work;
use serde::Deserialize;
use serde_json::Value;

use super::Resources;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::base::page::Page;
use crate::fleet::{Api, Right};

impl Resources {
    pub async fn list_clusters(
        &self,
        caller: &Caller,
        request: ListClustersRequest,
    ) -> Result<ListClustersResponse> {
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("clusters", &request.label_selector),
        )?;
        let plane = self.fleet.control_plane(caller);
        let mut objects = match self.read_clusters(&plane, &request).await {
            Err(refusal)
                if refusal.reason == Reason::Forbidden && request.label_selector.is_empty() =>
            {
                let mut members = self.fleet.members_for(caller, &[]).await?;
                if members.is_empty() {
                    return Err(refusal);
                }
                let next_page_token =
                    page.select(&mut members, |member| member.name().to_owned())?;
                return Ok(ListClustersResponse {
                    items: members.iter().map(|member| outline(member)).collect(),
                    next_page_token,
                });
            }
            listed => listed?,
        };
        let next_page_token = page.select(&mut objects, |cluster| cluster.name().to_owned())?;
        let mut items = Vec::from_iter(objects.iter().map(summarize));
        self.add_placed(&plane, &mut items, request.consistency(), add_overview)
            .await?;
        Ok(ListClustersResponse {
            items,
            next_page_token,
        })
    }

    async fn read_clusters(
        &self,
        plane: &Api,
        request: &ListClustersRequest,
    ) -> Result<Vec<Value>> {
        // Only the API server evaluates a selector, and words a refusal.
        if !request.label_selector.is_empty()
            || !plane.allows(&Right::new("list", &CLUSTERS, "")).await?
        {
            return plane.list(&CLUSTERS, "", &request.label_selector).await;
        }
        let members = self.cache.members(plane, request.consistency()).await?;
        Ok(members.iter().map(|member| Value::clone(member)).collect())
    }

    pub async fn get_cluster(
        &self,
        caller: &Caller,
        request: GetClusterRequest,
    ) -> Result<Cluster> {
        let plane = self.fleet.control_plane(caller);
        let stored = self.fleet.cluster(caller, &request.name).await?;
        let mut shown = [summarize(&stored)];
        let add_all = |cluster: &mut Cluster, index: &Index| {
            add_overview(cluster, index)?;
            add_objects(cluster, index)
        };
        self.add_placed(&plane, &mut shown, request.consistency(), add_all)
            .await?;
        let [cluster] = shown;
        Ok(cluster)
    }

    /// A caller who may not list bindings gets a warning instead.
    async fn add_placed(
        &self,
        plane: &Api,
        clusters: &mut [Cluster],
        consistency: Consistency,
        add: fn(&mut Cluster, &Index) -> Result<()>,
    ) -> Result<()> {
        match plane.require(&Right::to_list_bindings("")).await {
            Err(refusal) if refusal.reason == Reason::Forbidden => {
                let warning = format!(
                    "what is placed there, evictions and pending deletions are left out: {refusal}"
                );
                clusters
                    .iter_mut()
                    .for_each(|cluster| cluster.warnings.push(warning.clone()));
                return Ok(());
            }
            verdict => verdict?,
        }
        let add_all = |index: &Index| {
            clusters
                .iter_mut()
                .try_for_each(|cluster| add(cluster, index))
        };
        self.cache
            .ask_index_or_list("", plane, &PLACING, consistency, add_all)
            .await?
    }
}

/// How much is placed in a cluster, and what is on its way out.
fn add_overview(cluster: &mut Cluster, index: &Index) -> Result<()> {
    let name = &cluster.name;
    cluster.placed_count = index.count(&Mark::PlacedIn(name.clone())).try_into().ok();
    let evicted: Vec<Binding> = index.marked(&Mark::EvictedFrom(name.clone()), "")?;
    let evictions = evicted.iter().flat_map(Binding::evictions);
    cluster.evictions = evictions
        .filter(|eviction| eviction.cluster == *name)
        .collect();
    let impact = |work: &Work| MemberImpact {
        cluster: name.clone(),
        object: Some(work.manifest().reference()),
        fate: if work.preserves() {
            Fate::Released
        } else {
            Fate::Deleted
        }
        .into(),
        managed: true,
        certain: true,
        ..MemberImpact::default()
    };
    let leaving: Vec<Work> = index.marked(&Mark::Leaving(name.clone()), "")?;
    cluster.pending_deletions = leaving.iter().map(impact).collect();
    Ok(())
}

fn add_objects(cluster: &mut Cluster, index: &Index) -> Result<()> {
    let name = &cluster.name;
    let show = |binding: &Binding| PlacedObject {
        object: Some(binding.template()),
        replicas: binding
            .spec
            .scheduled_in(name)
            .map(|target| target.replicas)
            .filter(|replicas| *replicas > 0),
        paused: binding.spec.is_suspended_in(name),
    };
    let placed: Vec<Binding> = index.marked(&Mark::PlacedIn(name.clone()), "")?;
    cluster.placed = placed.iter().map(show).collect();
    Ok(())
}

/// For a caller who may reach a member, and may not read its Cluster.
fn outline(cluster: &Value) -> Cluster {
    let Cluster {
        name,
        ready,
        version,
        ..
    } = summarize(cluster);
    let warning =
        "all but its name, readiness and version is left out, as you may not list clusters";
    Cluster {
        name,
        ready,
        version,
        warnings: vec![warning.to_owned()],
        ..Cluster::default()
    }
}

/// What the Cluster object alone tells.
pub fn summarize(cluster: &Value) -> Cluster {
    let ready = cluster.condition("Ready").unwrap_or(&Value::Null);
    let spec = &cluster["spec"];
    let mode = match spec.text("/syncMode") {
        "Push" => SyncMode::Push,
        "Pull" => SyncMode::Pull,
        _ => SyncMode::Unspecified,
    };
    let taints = taints::of(cluster);
    Cluster {
        name: cluster.name().to_owned(),
        ready: ready["status"] == "True",
        message: ready.text("/message").to_owned(),
        version: cluster.text("/status/kubernetesVersion").to_owned(),
        mode: mode.into(),
        labels: Deserialize::deserialize(&cluster["metadata"]["labels"]).unwrap_or_default(),
        cordoned: taints
            .iter()
            .any(|taint| taints::is_same(taint, &taints::cordon())),
        taints,
        created_at: Deserialize::deserialize(&cluster["metadata"]["creationTimestamp"]).ok(),
        id: spec.text("/id").to_owned(),
        endpoint: spec.text("/apiEndpoint").to_owned(),
        provider: spec.text("/provider").to_owned(),
        region: spec.text("/region").to_owned(),
        zones: Deserialize::deserialize(&spec["zones"]).unwrap_or_default(),
        leaving: cluster.is_being_deleted(),
        capacity: capacity(&cluster["status"]),
        ..Cluster::default()
    }
}

fn capacity(status: &Value) -> Option<ClusterCapacity> {
    let resources = status.get("resourceSummary")?;
    let amount = |part: &str, name: &str, unit: fn(Quantity) -> i64| {
        resources[part][name]
            .as_str()
            .and_then(Quantity::parse)
            .map_or(0, unit)
    };
    let nodes = |field: &str| status["nodeSummary"][field].as_i64().unwrap_or_default();
    Some(ClusterCapacity {
        nodes: nodes("totalNum"),
        ready_nodes: nodes("readyNum"),
        cpu_allocatable_millicores: amount("allocatable", "cpu", Quantity::millis),
        cpu_allocated_millicores: amount("allocated", "cpu", Quantity::millis),
        memory_allocatable_bytes: amount("allocatable", "memory", Quantity::units),
        memory_allocated_bytes: amount("allocated", "memory", Quantity::units),
        pods_allocatable: amount("allocatable", "pods", Quantity::units),
        pods_allocated: amount("allocated", "pods", Quantity::units),
    })
}
