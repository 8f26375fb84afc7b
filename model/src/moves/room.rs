//! What the new pods of a move ask of a cluster, against its free resources and its quotas.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::dependencies::pod_spec;
use crate::object::Object;
use crate::quantity::Quantity;
use crate::text::plain;

/// Billionths of each resource, under the names that a quota has for them, such as `requests.cpu`.
#[derive(Debug, Default)]
pub struct Demand(BTreeMap<String, i128>);

impl Demand {
    pub fn add(&mut self, workload: &Value, pods: i32) {
        let Some(pod) = pod_spec(workload) else {
            return;
        };
        let mut each = BTreeMap::from([("pods".to_owned(), nanos(&1.into()))]);
        let (sidecars, starters): (Vec<_>, Vec<_>) = pod
            .items("/initContainers")
            .iter()
            .partition(|container| container["restartPolicy"] == "Always");
        for (resource, amount) in pod
            .items("/containers")
            .iter()
            .chain(sidecars)
            .flat_map(amounts)
        {
            let sum = each.entry(resource).or_default();
            *sum = sum.saturating_add(amount);
        }
        // The other init containers run one at a time, and before the rest.
        for (resource, amount) in starters.into_iter().flat_map(amounts) {
            let most = each.entry(resource).or_default();
            *most = amount.max(*most);
        }
        for (resource, amount) in each {
            let sum = self.0.entry(resource).or_default();
            *sum = sum.saturating_add(amount.saturating_mul(pods.into()));
        }
    }

    /// The resources of which a Cluster has too little free. One that reports none is not judged.
    pub fn beyond_room(&self, cluster: &Value) -> Vec<String> {
        let summary = &cluster["status"]["resourceSummary"];
        let requested = self
            .0
            .iter()
            .filter(|(name, _)| !name.starts_with("limits.") && summary["allocatable"].is_object());
        let shortage = |(name, needed): (&String, &i128)| {
            let name = name.trim_start_matches("requests.");
            let [all, allocated, allocating] =
                ["allocatable", "allocated", "allocating"].map(|part| nanos(&summary[part][name]));
            shortage(
                name,
                *needed,
                all.saturating_sub(allocated).saturating_sub(allocating),
            )
        };
        requested.filter_map(shortage).collect()
    }

    /// The resources of which a ResourceQuota leaves too little. One with scopes may not count these pods, and is not judged.
    pub fn beyond_quota(&self, quota: &Value) -> Vec<String> {
        let is_scoped =
            !quota.items("/spec/scopes").is_empty() || quota["spec"]["scopeSelector"].is_object();
        let limits = quota["spec"]["hard"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|_| !is_scoped);
        let shortage = |(name, hard): (&String, &Value)| {
            let needed = self
                .0
                .get(name.trim_start_matches("count/"))
                .or(self.0.get(&format!("requests.{name}")))?;
            shortage(
                name,
                *needed,
                nanos(hard).saturating_sub(nanos(&quota["status"]["used"][name])),
            )
        };
        limits.filter_map(shortage).collect()
    }
}

/// A limit stands in for a missing request, as it does in Kubernetes.
fn amounts(container: &Value) -> BTreeMap<String, i128> {
    let mut amounts = BTreeMap::new();
    for (counted_as, field) in [
        ("limits", "limits"),
        ("requests", "limits"),
        ("requests", "requests"),
    ] {
        let stated = container["resources"][field]
            .as_object()
            .into_iter()
            .flatten();
        amounts.extend(
            stated.map(|(resource, amount)| (format!("{counted_as}.{resource}"), nanos(amount))),
        );
    }
    amounts
}

fn nanos(amount: &Value) -> i128 {
    Quantity::parse(&plain(amount)).unwrap_or_default().nanos()
}

fn shortage(resource: &str, needed: i128, free: i128) -> Option<String> {
    let is_bytes = ["memory", "storage", "hugepages"]
        .iter()
        .any(|word| resource.contains(word));
    let shown = |nanos: i128| match nanos.max(0) as f64 / 1e9 {
        units if is_bytes => format!("{:.0}Mi", units / f64::from(1 << 20)),
        units => units.to_string(),
    };
    (needed > free.max(0)).then(|| {
        format!(
            "{resource} ({} needed, {} free)",
            shown(needed),
            shown(free)
        )
    })
}
