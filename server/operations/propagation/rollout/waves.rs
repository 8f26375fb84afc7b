//! Which clusters are in which wave. That is settled by the plan, and a later change of labels does not alter it.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{CreateRolloutRequest, Wave};
use model::cluster_set::ClusterSet;
use model::kinds::CLUSTERS;
use model::object::Object;
use model::text::some_of;

use crate::base::error::{Error, Reason, Result};
use crate::base::wait::span;
use crate::engine::Reader;
use crate::engine::pauses::PauseRecord;
use crate::operations::propagation::lifting;

pub fn clusters_of(waves: &[Wave]) -> ClusterSet {
    ClusterSet::of(waves.iter().flat_map(|wave| &wave.clusters))
}

/// The request's waves, or one for each cluster, with their clusters and defaults.
pub async fn of(
    request: &CreateRolloutRequest,
    reader: &Reader,
    records: &[PauseRecord],
) -> Result<Vec<Wave>> {
    let held_in = lifting::held_clusters(records);
    let instances = lifting::instances(&reader.snapshot, records, &held_in);
    let mut unassigned: BTreeSet<_> = instances.into_iter().map(|(_, cluster)| cluster).collect();
    let mut waves = request.waves.clone();
    if waves.is_empty() {
        waves.extend(unassigned.iter().map(|cluster| Wave {
            clusters: vec![cluster.clone()],
            ..Wave::default()
        }));
    }
    if waves.is_empty() {
        return Err(Error::invalid(format!(
            "{} holds no object in any cluster, so there is nothing to roll out",
            some_of(records)
        )));
    }
    let named = clusters_of(&waves);
    unassigned.retain(|cluster| !named.contains(cluster));
    let count = waves.len();
    let mut seen = BTreeSet::new();
    for (wave, number) in waves.iter_mut().zip(1..) {
        let fault = |what: String| Err(Error::invalid(format!("wave {number} {what}")));
        match wave.label_selector.as_deref().map(str::trim) {
            // It would match every cluster, and a variable that was not set is the likelier cause.
            Some("") => return fault("has an empty labelSelector".to_owned()),
            Some(selector) => {
                // As for a policy's own selector, the caller needs no right on the Clusters.
                let plane = reader.plane.as_gateway().charged_to(reader.plane.caller());
                let matching = match plane.list(&CLUSTERS, "", selector).await {
                    Err(error)
                        if [Reason::InvalidArgument, Reason::Invalid].contains(&error.reason) =>
                    {
                        return fault(format!("has an invalid labelSelector: {}", error.detail));
                    }
                    listed => listed?,
                };
                let chosen =
                    |cluster: &String| matching.iter().any(|member| member.name() == cluster);
                wave.clusters.extend(unassigned.extract_if(.., chosen));
                if wave.clusters.is_empty() {
                    return fault(format!(
                        "selects no cluster: {selector:?} matches none of those that are paused and in no other wave ({})",
                        some_of(&unassigned)
                    ));
                }
            }
            None if wave.clusters.is_empty() => {
                return fault("names no cluster, and has no labelSelector".to_owned());
            }
            None => {}
        }
        for cluster in &wave.clusters {
            if !seen.insert(cluster.clone()) {
                return fault(format!("names {cluster} a second time"));
            } else if !held_in.contains(cluster) {
                return fault(format!(
                    "names {cluster}, which is not paused; the pause holds {}",
                    some_of(held_in.among(&reader.known_members()))
                ));
            }
        }
        wave.soak = wave.soak.or(request.soak);
        span("soak", wave.soak)?;
        wave.require_approval =
            Some(number < count && wave.require_approval.unwrap_or(request.require_approval));
    }
    Ok(waves)
}
