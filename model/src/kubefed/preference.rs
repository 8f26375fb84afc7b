//! A ReplicaSchedulingPreference, as Karmada's static weights.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Report;
use super::input::Document;
use super::placement::Affinity;
use super::spec::{self, Spec, Unknown};
use crate::finding::Code;
use crate::text::some_of;

const OTHERS: &str = "*";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    target_kind: String,
    total_replicas: u32,
    rebalance: bool,
    intersect_with_cluster_selector: bool,
    clusters: Option<BTreeMap<String, Option<Share>>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Share {
    weight: u32,
    min_replicas: u32,
    max_replicas: Option<u32>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// It takes the place of the target's own placement, and of its overrides of replicas.
pub struct Division {
    pub total: u32,
    pub affinity: Option<Affinity>,
    pub scheduling: Value,
}

/// `None` if KubeFed ignores the preference.
pub fn convert(
    document: &Document,
    target: &Spec,
    report: &mut Report,
) -> Result<Option<Division>, String> {
    let preference: Preference = spec::parse(&document.object)
        .map_err(|why| format!("in its ReplicaSchedulingPreference, {why}"))?;
    let scope = if preference.intersect_with_cluster_selector {
        Affinity::of_selector(target)?
    } else {
        Some(Affinity::default())
    };
    let Some(scope) = scope.filter(|_| {
        matches!(
            &*preference.target_kind,
            "FederatedDeployment" | "FederatedReplicaSet"
        )
    }) else {
        report.add(
            Code::NeverLive,
            document,
            "KubeFed ignores it, since its target is of \
            another kind or has no selector to intersect with",
        );
        return Ok(None);
    };
    let mut shares: BTreeMap<_, _> = preference
        .clusters
        .iter()
        .flatten()
        .map(|(name, share)| (name.clone(), share.clone().unwrap_or_default()))
        .collect();
    if shares.is_empty() {
        shares.insert(
            OTHERS.to_owned(),
            Share {
                weight: 1,
                ..Share::default()
            },
        );
    }
    report_losses(document, &preference, &shares, report);

    let mut total = preference.total_replicas;
    // With no weight at all KubeFed runs just the minimums, which make the nearest weights.
    if shares.values().all(|share| share.weight == 0) {
        shares
            .values_mut()
            .for_each(|share| share.weight = share.min_replicas);
        if !shares.contains_key(OTHERS) {
            total = total.min(
                shares
                    .values()
                    .fold(0, |sum, share| share.weight.saturating_add(sum)),
            );
        }
    }
    let others = shares
        .remove(OTHERS)
        .map(|share| share.weight)
        .filter(|weight| *weight > 0);
    let (weighted, idle): (BTreeMap<_, _>, BTreeMap<_, _>) =
        shares.iter().partition(|(_, share)| share.weight > 0);
    let mut weights =
        weighted.iter().map(
            |(name, share)| json!({"targetCluster": {"clusterNames": [name]}, "weight": share.weight}),
        ).collect::<Vec<_>>();
    // In Karmada the highest matching weight applies, so the named must be kept out of the rest.
    weights.extend(others.map(|weight| {
        json!({
            "targetCluster": {"exclude": shares.keys().collect::<Vec<_>>()},
            "weight": weight,
        })
    }));
    let served = match others {
        Some(_) => Some(Affinity::excluding(
            idle.into_keys().cloned().collect::<BTreeSet<_>>(),
        )),
        None => Affinity::named(weighted.into_keys().cloned()),
    };
    let message = "KubeFed keeps a copy with no replicas in each cluster that gets none, and Karmada does not; \
        delete those copies once KubeFed has let go";
    report.add(Code::Adapted, document, message);
    Ok(Some(Division {
        total,
        affinity: served.and_then(|served| served.and(scope)),
        scheduling: json!({
            "replicaSchedulingType": "Divided",
            "replicaDivisionPreference": "Weighted",
            "weightPreference": {"staticWeightList": weights},
        }),
    }))
}

fn report_losses(
    document: &Document,
    preference: &Preference,
    shares: &BTreeMap<String, Share>,
    report: &mut Report,
) {
    let bounded: Vec<_> = shares
        .iter()
        .filter(|(_, share)| share.min_replicas > 0 || share.max_replicas.is_some())
        .map(|(name, _)| name)
        .collect();
    if !bounded.is_empty() {
        let message = format!(
            "Karmada has no minReplicas or maxReplicas, as set for {}; \
                choose weights that give those counts, or remove the preference and override the replicas for each cluster",
            some_of(bounded)
        );
        report.add(Code::NoEquivalent, document, message);
    }
    if preference.rebalance {
        report.add(
            Code::NoEquivalent,
            document,
            "static weights do not move replicas to where there is room; \
            for that, use dynamicWeight and a WorkloadRebalancer",
        );
    }
    for field in preference
        .unknown
        .keys()
        .chain(shares.values().flat_map(|share| share.unknown.keys()))
        .collect::<BTreeSet<_>>()
    {
        report.add(
            Code::UnknownField,
            document,
            format_args!("KubeFed has no field {field}, so it is left out"),
        );
    }
}
