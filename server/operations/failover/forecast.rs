//! What a cluster's NoExecute taints do to each binding there, by Karmada's own rules.

use std::collections::BTreeSet;
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Forecast, ObjectRef, Verdict};
use model::finding::FindingCode;
use model::kinds::{CLAIMS, DEFINITIONS, NAMESPACES};
use model::object::Object;
use model::policies::{affinity_matches, tolerates, untolerated_taint};
use model::taints::NO_EXECUTE;
use model::text::some_of;
use model::{binding, work};
use serde::Deserialize;
use serde_json::Value;

use super::{Code, Preview};

pub struct Scene<'a> {
    pub bindings: &'a [Value],
    pub clusters: &'a [Value],
    pub now: Timestamp,
}

impl Scene<'_> {
    /// `tainted` is a Cluster as it would be.
    pub fn forecast(&self, tainted: &Value, preview: &mut Preview) {
        let name = tainted.name();
        let placed = self
            .bindings
            .iter()
            .filter(|it| !it.is_being_deleted() && binding::target(it, name).is_some());
        let placed = Vec::from_iter(placed.map(|it| (it, self.of_binding(it, tainted))));
        let containers = placed.iter().filter(|(bound, it)| {
            is_container(bound) && it.evicted_after.is_some() && !work::preserves(bound)
        });
        let containers = Vec::from_iter(
            containers.map(|(bound, it)| (binding::template(bound), it.evicted_after)),
        );
        for (container, _) in &containers {
            let message = format!(
                "{container} is deleted in {name}, with all that it contains, managed or not"
            );
            preview.findings.push(Code::ContentsDeleted.finding(
                name,
                Some(container.clone()),
                message,
            ));
        }
        let mut evicted = BTreeSet::new();
        for (bound, mut forecast) in placed {
            let template = binding::template(bound);
            if forecast.verdict() == Verdict::Tolerated
                && let Some((container, delay)) = containers
                    .iter()
                    .find(|(it, _)| contains(it, &template, tainted))
            {
                forecast.set_verdict(Verdict::Stranded);
                forecast.message =
                    format!("it tolerates the taint, but is deleted with {container}");
                forecast.evicted_after = *delay;
            }
            let code = match forecast.verdict() {
                Verdict::Stranded => Some(Code::Stranded),
                Verdict::Orphaned => Some(Code::Orphaned),
                Verdict::Paused => Some(Code::HurtByPause),
                _ => None,
            };
            let message = format!("{template} is evicted from {name}: {}", forecast.message);
            preview
                .findings
                .extend(code.map(|code| code.finding(name, Some(template.clone()), message)));
            if forecast.verdict() == Verdict::Paused && work::preserves(bound) {
                let message = format!(
                    "{template} is evicted from {name}: its policy preserves it, so its pods run on unmanaged"
                );
                preview
                    .findings
                    .push(Code::Orphaned.finding(name, Some(template), message));
            }
            evicted.extend(
                forecast
                    .evicted_after
                    .map(|_| (bound.namespace(), bound.name())),
            );
            preview.forecasts.push(forecast);
        }
        // A dependency leaves with the last workload that takes it along.
        for claim in self
            .bindings
            .iter()
            .filter(|it| it["spec"]["resource"].kind() == CLAIMS.kind && !work::preserves(it))
        {
            let is_gone = |binding: &str| evicted.contains(&(claim.namespace(), binding));
            let stays =
                binding::clusters_without(claim, is_gone).contains(name) && !is_gone(claim.name());
            if binding::clusters(claim).contains(name) && !stays {
                let template = binding::template(claim);
                let message =
                    format!("{template} is deleted in {name}, and its data does not move");
                preview
                    .findings
                    .push(Code::ClaimDeleted.finding(name, Some(template), message));
            }
        }
    }

    fn of_binding(&self, bound: &Value, tainted: &Value) -> Forecast {
        let name = tainted.name();
        let forecast = Forecast {
            object: Some(binding::template(bound)),
            cluster: name.to_owned(),
            ..Forecast::default()
        };
        let Some(delay) =
            binding::applied_placement(bound).and_then(|it| eviction_delay(&it, tainted, self.now))
        else {
            return Forecast {
                verdict: Verdict::Tolerated.into(),
                message: "it stays".to_owned(),
                ..forecast
            };
        };
        let destinations = self.destinations(bound, name);
        let (elsewhere, is_preserved) = (some_of(&destinations), work::preserves(bound));
        let needs_new_pods =
            |other: &&String| binding::is_divided(bound) || binding::target(bound, other).is_none();
        let is_only_copy = !destinations.is_empty()
            && destinations
                .iter()
                .all(|it| !needs_new_pods(&it) && !is_running_in(bound, it));
        let held = Vec::from_iter(
            destinations
                .iter()
                .filter(needs_new_pods)
                .filter(|it| binding::is_suspended_in(bound, it)),
        );
        let (verdict, message) = if destinations.is_empty() && !is_preserved {
            let when = match bound.text("/spec/failover/cluster/purgeMode") {
                "Directly" => "at once",
                _ => "after Karmada's grace period, 10 minutes by default",
            };
            (
                Verdict::Stranded,
                format!("no other cluster can take it, and it is deleted {when}"),
            )
        } else if is_only_copy && !is_preserved {
            (
                Verdict::Stranded,
                format!("it is deleted, and Karmada reports no healthy copy in {elsewhere}"),
            )
        } else if !held.is_empty() {
            (
                Verdict::Paused,
                format!(
                    "it is paused in {}, so nothing starts there in place of its pods",
                    some_of(held)
                ),
            )
        } else if binding::is_suspended_in(bound, name) {
            let fate = if is_preserved {
                "its pending changes are written as it is released"
            } else {
                "it is deleted all the same"
            };
            (Verdict::Paused, format!("it is paused there, and {fate}"))
        } else if is_preserved {
            let besides = if destinations.is_empty() {
                String::new()
            } else {
                format!(", besides those in {elsewhere}")
            };
            (
                Verdict::Orphaned,
                format!("its policy preserves it, so its pods run on unmanaged{besides}"),
            )
        } else if destinations.iter().any(|it| needs_new_pods(&it)) {
            (Verdict::Moves, format!("it moves to {elsewhere}"))
        } else {
            (
                Verdict::Moves,
                format!(
                    "its copy is deleted, and it goes on running in {elsewhere}, where nothing is added"
                ),
            )
        };
        Forecast {
            verdict: verdict.into(),
            message,
            evicted_after: Some(delay.into()),
            destinations,
            ..forecast
        }
    }

    /// The first group of clusters that the scheduler could settle on.
    fn destinations(&self, bound: &Value, tainted: &str) -> Vec<String> {
        let placement = &bound["spec"]["placement"];
        // With its scheduling suspended, nothing is placed anew.
        let is_frozen = bound.flag("/spec/suspension/scheduling");
        let can_take = |cluster: &&Value| {
            let is_there = binding::target(bound, cluster.name()).is_some();
            let evicts_it = eviction_delay(placement, cluster, self.now).is_some();
            let admits_it = !is_frozen
                && untolerated_taint(placement, cluster).is_none()
                && serves(cluster, &bound["spec"]["resource"]);
            let is_up = cluster
                .condition("Ready")
                .is_some_and(|it| it["status"] == "True")
                && !cluster.is_being_deleted();
            cluster.name() != tainted
                && is_up
                && !evicts_it
                && binding::eviction(bound, cluster.name()).is_none()
                && (is_there || admits_it)
        };
        let candidates = |affinity| {
            Vec::from_iter(
                self.clusters
                    .iter()
                    .filter(|it| affinity_matches(affinity, it))
                    .filter(can_take),
            )
        };
        let mut groups = binding::open_affinities(bound).iter().map(candidates);
        let group = groups.find(|clusters| !clusters.is_empty() && is_spread(placement, clusters));
        group
            .into_iter()
            .flatten()
            .map(|it| it.name().to_owned())
            .collect()
    }
}

/// How long a placement may stay on a cluster; `None` for ever. Only each taint's first toleration counts.
pub fn eviction_delay(placement: &Value, cluster: &Value, now: Timestamp) -> Option<Duration> {
    let evicting = cluster
        .items("/spec/taints")
        .iter()
        .filter(|it| it["effect"] == NO_EXECUTE);
    let delays = evicting.filter_map(|taint| {
        let Some(toleration) = placement
            .items("/clusterTolerations")
            .iter()
            .find(|it| tolerates(it, taint))
        else {
            return Some(0);
        };
        let added: Timestamp = Deserialize::deserialize(&taint["timeAdded"]).unwrap_or(now);
        let elapsed = i64::try_from((now.unix_nanos() - added.unix_nanos()) / 1_000_000_000)
            .unwrap_or_default();
        Some(
            toleration["tolerationSeconds"]
                .as_i64()?
                .saturating_sub(elapsed),
        )
    });
    delays
        .min()
        .map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0)))
}

fn is_running_in(bound: &Value, cluster: &str) -> bool {
    bound.items("/status/aggregatedStatus").iter().any(|it| {
        it["clusterName"] == cluster && it.flag("/applied") && it["health"] != "Unhealthy"
    })
}

fn is_container(bound: &Value) -> bool {
    let resource = &bound["spec"]["resource"];
    [&NAMESPACES, &DEFINITIONS]
        .iter()
        .any(|it| resource.group_kind() == (it.group(), &it.kind))
}

/// Whether deleting a Namespace or a CRD in `cluster` takes `object` along.
fn contains(container: &ObjectRef, object: &ObjectRef, cluster: &Value) -> bool {
    if container.kind == NAMESPACES.kind {
        return container.name == object.namespace;
    }
    let group = object.api_version.split('/').next().unwrap_or_default();
    let apis = cluster
        .items("/status/apiEnablements")
        .iter()
        .filter(|it| it["groupVersion"] == *object.api_version);
    apis.flat_map(|it| it.items("/resources")).any(|it| {
        it.kind() == object.kind && container.name == format!("{}.{group}", it.text("/name"))
    })
}

fn serves(cluster: &Value, resource: &Value) -> bool {
    let apis = cluster.items("/status/apiEnablements");
    let has_it = |api: &Value| {
        api["groupVersion"] == resource["apiVersion"]
            && api
                .items("/resources")
                .iter()
                .any(|it| it.kind() == resource.kind())
    };
    apis.is_empty() || apis.iter().any(has_it)
}

/// Whether these clusters make up as many groups as each spread constraint demands.
fn is_spread(placement: &Value, clusters: &[&Value]) -> bool {
    placement
        .items("/spreadConstraints")
        .iter()
        .all(|constraint| {
            let groups =
                clusters
                    .iter()
                    .flat_map(|cluster| match constraint.text("/spreadByField") {
                        "zone" => cluster
                            .items("/spec/zones")
                            .iter()
                            .map(|it| it.text(""))
                            .collect(),
                        field @ ("region" | "provider") => vec![cluster["spec"][field].text("")],
                        _ => vec![cluster.name()],
                    });
            let count = BTreeSet::from_iter(groups.filter(|it| !it.is_empty())).len();
            count as u64 >= constraint["minGroups"].as_u64().unwrap_or(1)
        })
}

#[cfg(test)]
mod tests;
