//! A prediction's evictions as forecasts: what becomes of each binding in a tainted cluster.

use karmada_gateway_proto::v1::{Fate, Finding, Forecast, Verdict};

use crate::binding::Binding;
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::{CLAIMS, NAMESPACES};
use crate::object::Object;
use crate::predict::{Effect, Eviction, Prediction};
use crate::snapshot::Snapshot;
use crate::text::some_of;

#[derive(Default)]
pub struct Forecasts {
    pub forecasts: Vec<(Key, Forecast)>,
    pub findings: Vec<Finding>,
}

/// Covers the taints that are set now, and those that a taint policy may set later.
pub fn of(snapshot: &Snapshot, prediction: &Prediction) -> Forecasts {
    let mut all = Forecasts::default();
    for scenario in [prediction].into_iter().chain(&prediction.scenarios) {
        all.add(snapshot, scenario);
    }
    all
}

impl Forecasts {
    fn add(&mut self, snapshot: &Snapshot, prediction: &Prediction) {
        let is_deleted = |key: &Key, cluster: &str| {
            prediction
                .effect(key, cluster)
                .is_some_and(|effect| effect.fate == Fate::Deleted)
        };
        let evicted = || {
            prediction
                .evictions
                .iter()
                .filter(|eviction| eviction.delay.is_some())
        };
        let is_container = |eviction: &&Eviction| {
            (eviction.key.is(&NAMESPACES) || eviction.key.is_definition())
                && is_deleted(&eviction.key, &eviction.cluster)
        };
        let containers: Vec<_> = evicted().filter(is_container).collect();
        for Eviction { key, cluster, .. } in &containers {
            let message =
                format!("{key} is deleted in {cluster}, with all that it contains, managed or not");
            self.findings
                .push(Code::ContentsDeleted.about(key, cluster, message));
        }
        for eviction @ Eviction { key, cluster, .. } in &prediction.evictions {
            let Some(binding) = snapshot.binding(key) else {
                continue;
            };
            let holds_it = |container: &&&Eviction| {
                container.cluster == *cluster
                    && (container.key == key.definition()
                        || container.key.is(&NAMESPACES) && container.key.name == key.namespace)
            };
            let mut forecast = Forecast {
                object: Some(key.reference()),
                cluster: cluster.clone(),
                ..Forecast::default()
            };
            let container = containers.iter().find(holds_it);
            let (verdict, message) = match (eviction.delay, container) {
                (Some(_), _) => judge(binding, eviction, prediction, &mut forecast.destinations),
                (None, Some(container)) => (
                    Verdict::Stranded,
                    format!(
                        "it tolerates the taint, but is deleted with {}",
                        container.key
                    ),
                ),
                (None, None) => (Verdict::Tolerated, "it stays".to_owned()),
            };
            let mut find = |code: Code, why: &str| {
                self.findings.push(code.about(
                    key,
                    cluster,
                    format!("{key} is evicted from {cluster}: {why}; to move it safely first, POST /v1/clusters/{cluster}/drain"),
                ))
            };
            match verdict {
                Verdict::Stranded => find(Code::Stranded, &message),
                Verdict::Orphaned => find(Code::Orphaned, &message),
                Verdict::Paused => find(Code::HurtByPause, &message),
                _ => {}
            }
            if verdict == Verdict::Paused && binding.spec.preserve_resources_on_deletion {
                find(
                    Code::Orphaned,
                    "its policy preserves it, so its pods run on unmanaged",
                );
            }
            let delay = eviction
                .delay
                .or(container.and_then(|container| container.delay));
            self.forecasts.push((
                key.clone(),
                Forecast {
                    verdict: verdict.into(),
                    message,
                    evicted_after: delay.map(Into::into),
                    ..forecast
                },
            ));
        }
        for effect @ Effect { key, cluster, .. } in prediction
            .effects
            .iter()
            .filter(|effect| effect.key.is(&CLAIMS))
        {
            if effect.fate == Fate::Deleted
                && evicted().any(|eviction| eviction.cluster == *cluster)
            {
                let message = format!("{key} is deleted in {cluster}, and its data does not move");
                self.findings
                    .push(Code::ClaimDeleted.about(key, cluster, message));
            }
        }
    }
}

/// Fills `destinations` with the clusters in which the object runs already or could really start.
fn judge(
    binding: &Binding,
    eviction: &Eviction,
    prediction: &Prediction,
    destinations: &mut Vec<String>,
) -> (Verdict, String) {
    let spec = &binding.spec;
    let mut growing = Vec::new();
    let mut obstacles = Vec::new();
    for cluster in &eviction.targets {
        let is_there = spec.scheduled_in(cluster).is_some();
        let effect = prediction
            .effect(&eviction.key, cluster)
            .filter(|_| spec.is_divided() || !is_there);
        match effect.map(why_unable) {
            Some(Some(why)) => obstacles.push(why),
            Some(None) => growing.push(cluster.clone()),
            None if !is_there => obstacles.push(format!("nothing is known of {cluster}")),
            None if spec.is_divided() => {}
            None if binding.is_running_in(cluster) => destinations.push(cluster.clone()),
            None => obstacles.push(format!("Karmada reports no healthy copy in {cluster}")),
        }
    }
    destinations.extend(growing.iter().cloned());
    destinations.sort();
    let elsewhere = some_of(&*destinations);
    let is_preserved = spec.preserve_resources_on_deletion;
    let held: Vec<_> = growing
        .iter()
        .filter(|cluster| spec.is_suspended_in(cluster))
        .collect();
    if destinations.is_empty() && !is_preserved {
        let when = match binding.text("/spec/failover/cluster/purgeMode") {
            "Directly" => "at once",
            _ => "after Karmada's grace period, 10 minutes by default",
        };
        let why = if obstacles.is_empty() {
            String::new()
        } else {
            format!(" ({})", some_of(obstacles))
        };
        (
            Verdict::Stranded,
            format!("no other cluster can take it{why}, and it is deleted {when}"),
        )
    } else if !held.is_empty() {
        (
            Verdict::Paused,
            format!(
                "it is paused in {}, so nothing starts there in place of its pods",
                some_of(held)
            ),
        )
    } else if spec.is_suspended_in(&eviction.cluster) {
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
    } else if growing.is_empty() {
        (
            Verdict::Moves,
            format!(
                "its copy is deleted, and it goes on running in {elsewhere}, where nothing is added"
            ),
        )
    } else {
        (Verdict::Moves, format!("it moves to {elsewhere}"))
    }
}

/// Why new pods could not be counted on where an effect would start them.
fn why_unable(effect: &Effect) -> Option<String> {
    let cluster = &effect.cluster;
    let lacking = (!effect.missing.is_empty())
        .then(|| format!("{cluster} lacks {}", some_of(&effect.missing)));
    let unchecked = effect
        .is_unchecked
        .then(|| format!("{cluster} could not be checked"));
    effect.why_blocked().or(lacking).or(unchecked)
}
