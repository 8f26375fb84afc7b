//! Follows a template through its policy, binding, overrides and Works to the members.

mod claim;
mod member;
mod unplaced;

use std::collections::BTreeMap;

use futures::future::join_all;
use karmada_gateway_proto::v1::{
    BindingTrace, ClusterTrace, Delivery, ObjectRef, Trace, TraceResourceRequest,
};
use model::kinds::{
    CLUSTER_OVERRIDE_POLICIES, CLUSTER_PROPAGATION_POLICIES, CLUSTERS, OVERRIDE_POLICIES,
    PROPAGATION_POLICIES, RESOURCE_BINDINGS,
};
use model::labels::namespace_or_default;
use model::object::Object;
use model::resource_type::ResourceType;
use model::text::some_of;
use serde_json::{Value, json};

use self::member::Member;
use super::Resources;
use super::describe::get_named;
use super::gaps::Gaps;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::lookup;
use crate::fleet::{self, Api, ApiPath, Outcomes};

/// Something that was looked for.
enum Sighting {
    Found(Value),
    Absent,
    Unreadable,
}

impl Sighting {
    fn new(looked: Option<Option<Value>>) -> Self {
        looked.map_or(Self::Unreadable, |found| {
            found.map_or(Self::Absent, Self::Found)
        })
    }

    fn found(&self) -> Option<&Value> {
        match self {
            Self::Found(object) => Some(object),
            _ => None,
        }
    }
}

/// What the control plane holds about a template, as far as the caller may read it.
struct Evidence {
    template: Value,
    policies: Vec<Value>,
    has_all_policies: bool,
    overrides: Vec<Value>,
    binding: Sighting,
    /// Whether the Clusters' labels, fields and taints are known, and not just their names.
    knows_clusters: bool,
}

impl Resources {
    pub async fn trace(&self, caller: &Caller, request: TraceResourceRequest) -> Result<Trace> {
        ApiPath::check_name(&request.name)?;
        let namespace = namespace_or_default(&request.namespace)?;
        let deadline = fleet::deadline(request.timeout)?;
        let plane = self.fleet.control_plane(caller);
        let (kind, template) = get_named(&plane, &request.r#type, namespace, &request.name)
            .await
            .map_err(|mut error| {
                if error.reason == Reason::NotFound {
                    error.detail += "; without a template there, Karmada sends it to no member";
                }
                error
            })?;
        let mut clusters = self.fleet.members(&request.clusters).await?;
        let mut gaps = Gaps::default();
        let evidence = Evidence::gather(&plane, template, &mut gaps).await;
        if !evidence.knows_clusters {
            clusters.iter_mut().for_each(keep_name_and_readiness);
        }

        let object = evidence.template.reference();
        let targets: Vec<_> = clusters
            .iter()
            .map(|cluster| {
                self.fleet
                    .target(caller, cluster, !request.clusters.is_empty())
            })
            .collect();
        let mut outcomes = Outcomes::default();
        let (works, live) = tokio::join!(
            join_all(
                clusters
                    .iter()
                    .map(|cluster| lookup::work(&plane, &object, cluster.name()))
            ),
            outcomes.ask(&targets, deadline, |api| read_live(api, &kind, &object)),
        );
        let mut live: BTreeMap<_, _> = live.into_iter().collect();
        let is_partial = outcomes.is_partial();
        let mut traces = Vec::new();
        for ((cluster, work), status) in clusters.iter().zip(works).zip(outcomes.into_statuses()) {
            let work = Sighting::new(gaps.allow(&format!("its Work for {}", cluster.name()), work));
            let live = Sighting::new(live.remove(cluster.name()));
            traces.push(
                Member {
                    evidence: &evidence,
                    cluster,
                    work,
                    live,
                    status,
                }
                .trace(),
            );
        }
        let warnings = gaps.into_warnings();
        Ok(Trace {
            summary: summary(&object, &traces),
            template: Some(object),
            claim: Some(claim::of(&evidence)),
            binding: evidence.binding.found().map(binding_trace),
            ready_replicas: member::replicas(&evidence.template).map(|_| ready_replicas(&traces)),
            clusters: traces,
            partial: is_partial || !warnings.is_empty(),
            warnings,
        })
    }
}

impl Evidence {
    async fn gather(plane: &Api, template: Value, gaps: &mut Gaps) -> Self {
        let object = template.reference();
        let list = async |kind: &ResourceType| match kind.namespaced && object.namespace.is_empty()
        {
            true => Ok(Vec::new()),
            false => plane.list(kind, &object.namespace, "").await,
        };
        let (policies, cluster_policies, overrides, cluster_overrides, binding, clusters) = tokio::join!(
            list(&PROPAGATION_POLICIES),
            list(&CLUSTER_PROPAGATION_POLICIES),
            list(&OVERRIDE_POLICIES),
            list(&CLUSTER_OVERRIDE_POLICIES),
            lookup::binding(plane, &object),
            plane.list_metadata(&CLUSTERS, "", ""),
        );
        let policies = [
            gaps.allow("the PropagationPolicies", policies),
            gaps.allow("the ClusterPropagationPolicies", cluster_policies),
        ];
        let overrides = [
            gaps.allow("the OverridePolicies", overrides),
            gaps.allow("the ClusterOverridePolicies", cluster_overrides),
        ];
        Self {
            has_all_policies: policies.iter().all(Option::is_some),
            policies: policies.into_iter().flatten().flatten().collect(),
            overrides: overrides.into_iter().flatten().flatten().collect(),
            binding: Sighting::new(gaps.allow("its binding", binding)),
            knows_clusters: gaps
                .allow("the Clusters' labels and taints", clusters)
                .is_some(),
            template,
        }
    }
}

/// The gateway read the Cluster as itself, and shares only this much with every caller.
fn keep_name_and_readiness(cluster: &mut Value) {
    *cluster = json!({"metadata": {"name": cluster.name()}, "status": {"conditions": Vec::from_iter(cluster.condition("Ready"))}});
}

async fn read_live(
    member: Api,
    kind: &ResourceType,
    object: &ObjectRef,
) -> Result<(String, Option<Value>)> {
    let live = match member.find(kind, &object.namespace, &object.name).await {
        Err(error) if error.reason == Reason::TypeNotServed => None,
        live => live?,
    };
    Ok((member.cluster().to_owned(), live))
}

fn binding_trace(binding: &Value) -> BindingTrace {
    let parents = binding.items("/spec/requiredBy").iter();
    BindingTrace {
        object: Some(binding.reference()),
        conditions: binding.conditions(),
        required_by: parents
            .map(|parent| {
                RESOURCE_BINDINGS.reference(parent.text("/namespace"), parent.text("/name"))
            })
            .collect(),
    }
}

fn ready_replicas(traces: &[ClusterTrace]) -> i32 {
    let current = traces
        .iter()
        .filter(|trace| !trace.stale)
        .filter_map(|trace| trace.live.as_ref());
    current
        .filter(|live| live.managed)
        .filter_map(|live| live.ready_replicas)
        .fold(0, i32::saturating_add)
}

fn summary(object: &ObjectRef, traces: &[ClusterTrace]) -> String {
    const WORDING: [(Delivery, &str); 6] = [
        (Delivery::Applied, "applied in"),
        (Delivery::Pending, "pending in"),
        (Delivery::Suspended, "suspended in"),
        (Delivery::Failing, "failing in"),
        (Delivery::Leaving, "leaving"),
        (Delivery::Unknown, "of unknown state in"),
    ];
    if let [only] = traces {
        return only.explanation.clone();
    }
    let parts = WORDING.iter().filter_map(|(state, wording)| {
        let mut names = traces
            .iter()
            .filter(|trace| trace.state() == *state)
            .map(|trace| &trace.name)
            .peekable();
        names
            .peek()
            .is_some()
            .then(|| format!("{wording} {}", some_of(names)))
    });
    match parts.collect::<Vec<_>>().join("; ").as_str() {
        "" => format!("{object} is placed in none of these members."),
        parts => format!("{object} is {parts}."),
    }
}
