//! Follows a template through its policy, binding, overrides and Works to the members.
//!
//! This reads the `Evidence`. From it, `claim` explains the policy, `member` each cluster, and `unplaced` why a
//! cluster has no copy.

mod claim;
mod member;
mod unplaced;

use karmada_gateway_proto::v1::{
    BindingTrace, ClusterTrace, Delivery, ObjectRef, ReleaseHealth, Trace, TraceResourceRequest,
};
use model::binding::Binding;
use model::key::Key;
use model::kinds::{CLUSTERS, RESOURCE_BINDINGS};
use model::labels::namespace_or_default;
use model::markers::claimant;
use model::object::Object;
use model::snapshot::Snapshot;
use model::text::some_of;
use serde_json::Value;

use self::member::Member;
use super::Resources;

use super::lookup::naming_namespace;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::Reader;
use crate::fleet::{self, ApiPath, Right};

/// What the control plane holds about a template.
struct Evidence<'a> {
    key: &'a Key,
    template: &'a Value,
    snapshot: &'a Snapshot,
    binding: Option<&'a Binding>,
    /// Whether the caller may read the Clusters' labels, fields and taints, and not just their names.
    knows_clusters: bool,
    /// The members that the answer may name.
    known: &'a [String],
}

impl Resources {
    pub async fn trace(&self, caller: &Caller, request: TraceResourceRequest) -> Result<Trace> {
        ApiPath::check_name(&request.name)?;
        let namespace = namespace_or_default(&request.namespace)?;
        let mut reader = Reader::open(&self.fleet, caller).await?;
        reader.deadline = fleet::deadline(request.timeout)?;
        reader.use_index(&self.cache);
        let key = Key::new(
            &reader.plane.resolve_preferred(&request.r#type).await?,
            namespace,
            &request.name,
        );
        let template = reader
            .plane
            .get(&key.kind, namespace, &key.name)
            .await
            .map_err(|error| {
                let mut error = naming_namespace(error, &key.kind, namespace);
                if error.reason == Reason::NotFound {
                    error.detail += "; without a template there, Karmada sends it to no member";
                }
                error
            })?;
        let (plane, karmada) = (reader.plane.clone(), reader.karmada.clone());
        let binding = karmada.binding(&key).await?;
        let (visible, hidden) = self
            .fleet
            .visible_members(caller, reader.deadline, &request.clusters)
            .await?;
        let mut clusters = self.fleet.with_scheduler(visible).await?;
        // Where the template is placed is the caller's to know, though they may not look there.
        let placed = binding
            .iter()
            .flat_map(Binding::clusters)
            .filter(|name| request.clusters.is_empty() || hidden.iter().any(|it| it == name));
        clusters.extend(
            placed
                .filter_map(|name| reader.snapshot.clusters.get(name))
                .cloned(),
        );
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        clusters.dedup_by(|a, b| a.name() == b.name());
        let unknown = hidden
            .iter()
            .filter(|name| clusters.iter().all(|cluster| cluster.name() != *name));
        let warnings: Vec<_> = unknown
            .map(|name| fleet::out_of_reach(caller, name).detail)
            .collect();
        let may_list_clusters = Right::new("list", &CLUSTERS, "");
        let keys = [key.clone()].into();
        // A Work may linger where the binding no longer places the object, so each member's is looked for.
        let (policies, works, knows_clusters) = tokio::join!(
            reader.read_policies_for(&keys),
            karmada.lookup_all(
                clusters
                    .iter()
                    .map(|cluster| key.work(cluster.name()))
                    .collect()
            ),
            plane.allows(&may_list_clusters),
        );
        let (knows_clusters, ()) = (knows_clusters?, policies?);
        reader.add_works(works?.into_values().collect()).await?;
        reader.pick_referred_policies(claimant(&template)).await?;
        let instances = clusters
            .iter()
            .map(|cluster| (key.clone(), cluster.name().to_owned()))
            .collect();
        let outcomes = reader
            .read_live(instances, !request.clusters.is_empty())
            .await;

        let mut known = reader.known_members();
        known.extend(clusters.iter().map(|cluster| cluster.name().to_owned()));
        let evidence = Evidence {
            key: &key,
            template: &template,
            snapshot: &reader.snapshot,
            binding: binding.as_ref(),
            knows_clusters,
            known: &known,
        };
        let is_partial = outcomes.is_partial();
        let members = clusters.iter().zip(outcomes.into_statuses());
        let traces: Vec<_> = members
            .map(|(cluster, status)| Member::new(&evidence, cluster, status).trace())
            .collect();
        let object = key.reference();

        Ok(Trace {
            summary: summary(&object, &traces),
            template: Some(object),
            claim: Some(claim::of(&evidence)),
            binding: evidence.binding.map(binding_trace),
            ready_replicas: member::replicas(evidence.template).map(|_| ready_replicas(&traces)),
            clusters: traces,
            partial: is_partial || !warnings.is_empty(),
            warnings,
        })
    }
}

fn binding_trace(binding: &Binding) -> BindingTrace {
    let parents = binding.spec.required_by.iter();
    BindingTrace {
        object: Some(binding.reference()),
        conditions: binding.conditions(),
        required_by: parents
            .map(|parent| RESOURCE_BINDINGS.reference(binding.namespace(), &parent.name))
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
    let wording = |trace: &ClusterTrace| match (trace.state(), trace.health()) {
        (Delivery::Applied, ReleaseHealth::Progressing) => "applied but not healthy in",
        (Delivery::Applied, ReleaseHealth::Failed) => "applied but stuck in",
        (Delivery::Applied, _) => "applied in",
        (Delivery::Pending, _) => "pending in",
        (Delivery::Suspended, _) => "suspended in",
        (Delivery::Failing, _) => "failing in",
        (Delivery::Leaving, _) => "leaving",
        _ => "of unknown state in",
    };
    if let [only] = traces {
        return only.explanation.clone();
    }
    let mut placed: Vec<_> = traces
        .iter()
        .filter(|trace| trace.state() != Delivery::Unplaced)
        .collect();
    placed.sort_by_key(|trace| (trace.state, std::cmp::Reverse(wording(trace))));
    let parts = placed
        .chunk_by(|a, b| wording(a) == wording(b))
        .map(|alike| {
            format!(
                "{} {}",
                wording(alike[0]),
                some_of(alike.iter().map(|trace| &trace.name))
            )
        });
    match parts.collect::<Vec<_>>().join("; ").as_str() {
        "" => format!("{object} is placed in none of these members."),
        parts => format!("{object} is {parts}."),
    }
}
