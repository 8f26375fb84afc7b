//! What another write does to a move that is under way.

use std::collections::BTreeMap;

use karmada_gateway_proto::v1::Finding;

use super::pin::mover;
use crate::CONTROL_PLANE;
use crate::binding::Binding;
use crate::finding::Code;
use crate::markers::claimant;
use crate::predict::{Change, Prediction};
use crate::snapshot::Snapshot;

/// `own` is the id of the job that the write is part of.
pub fn findings(
    snapshot: &Snapshot,
    changes: &[Change],
    prediction: &Prediction,
    own: Option<&str>,
) -> Vec<Finding> {
    let mover = |binding: &Binding| {
        mover(binding)
            .map(|job| job.to_string())
            .filter(|job| Some(job.as_str()) != own)
    };
    let written: BTreeMap<_, _> = changes
        .iter()
        .map(|change| (&change.key, change.after.as_ref()))
        .collect();
    let mut found = Vec::new();
    for (key, chain, binding) in snapshot
        .bound()
        .filter(|(_, chain, _)| !chain.is_follower())
    {
        let Some(job) = mover(binding) else { continue };
        let edits_policy = snapshot.policy_of(chain).is_some_and(|(name, policy)| {
            written
                .get(name)
                .is_some_and(|after| after.map(|after| &after["spec"]) != Some(&policy["spec"]))
        });
        let edits_claim = written
            .get(key)
            .copied()
            .flatten()
            .is_some_and(|after| claimant(after) != chain.policy());
        if edits_policy || edits_claim || written.contains_key(&binding.key()) {
            let message = format!(
                "job {job} is moving {key}, and this changes how that is placed; let the job end, or cancel it"
            );
            found.push(Code::BreachesMove.about(key, CONTROL_PLANE, message));
        }
    }
    for effect in prediction
        .effects
        .iter()
        .filter(|effect| effect.is_paused && !effect.is_removal())
    {
        let (key, cluster) = (&effect.key, &effect.cluster);
        found.extend(snapshot.binding(key).and_then(mover).map(|job| {
            let message = format!("job {job} keeps {key} as it is in {cluster} while it moves; if this must get there now, cancel the job");
            Code::HeldByMove.about(key, cluster, message)
        }));
    }
    found
}
