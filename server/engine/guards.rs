//! The guards. Every one runs on every write, so that no operation can forget one.
//!
//! `contents`, `jobs` and `pauses` need the members and the database. The others are pure rules of the model.

mod contents;
mod jobs;
mod pauses;

use std::collections::BTreeMap;

use karmada_gateway_proto::v1::Finding;
use model::finding::Code;
use model::kinds::{CLUSTERS, TAINT_POLICIES};
use model::object::Object;
use model::predict::{Change, Prediction};
use model::risks::{self, Intent};
use model::{CONTROL_PLANE, control_plane, moves, taint_policy, taints};

use super::Engine;
use super::reader::Reader;
use crate::base::error::{Error, Result};
use crate::store::Holder;

/// What the guards judge, besides the prediction.
pub struct Case<'a> {
    pub engine: &'a Engine,
    pub reader: &'a Reader,
    pub changes: &'a [Change],
    pub intent: &'a Intent,
    /// The id of the job whose rest is being planned.
    pub job: Option<&'a str>,
    /// The locks that other jobs have.
    pub holders: &'a BTreeMap<String, Holder>,
}

/// Also adds to the prediction what is deleted along with a namespace, a definition or a StatefulSet.
pub async fn run(case: &Case<'_>, prediction: &mut Prediction) -> Result<Vec<Finding>> {
    let snapshot = &case.reader.snapshot;
    let mut findings = no_execute(case, prediction)?;
    let of_contents = contents::judge(case.reader, &mut prediction.effects).await;
    let standing = case.engine.backend.store.standing_pauses().await?;
    findings.extend(pauses::judge(case, &standing, prediction));
    findings.extend(jobs::judge(case, prediction)?);
    findings.extend(of_contents);
    findings.extend(moves::guard::findings(
        snapshot,
        case.changes,
        prediction,
        case.job,
    ));
    findings.extend(risks::of(prediction, case.intent));
    findings.extend(
        case.changes
            .iter()
            .filter_map(|change| control_plane::findings(snapshot, change)),
    );
    Ok(findings)
}

/// Judges a write that sets a NoExecute taint, or has a taint policy set one.
fn no_execute(case: &Case<'_>, prediction: &Prediction) -> Result<Vec<Finding>> {
    let snapshot = &case.reader.snapshot;
    let mut evicting = Vec::new();
    for Change { key, after, .. } in case.changes {
        let Some(after) = after else {
            continue;
        };
        let is_stored = snapshot
            .taint_policies
            .iter()
            .any(|old| old.name() == key.name && old["spec"] == after["spec"]);
        if key.is(&TAINT_POLICIES) && !is_stored {
            taint_policy::check(after).map_err(Error::invalid)?;
            evicting.extend(
                taints::newly_evicting(&[], &taints::of(after))
                    .first()
                    .map(|taint| (key, taints::name(taint))),
            );
        } else if let Some(old) = snapshot
            .clusters
            .get(&key.name)
            .filter(|_| key.is(&CLUSTERS))
        {
            let own = taints::newly_evicting(&old.spec.taints, &taints::of(after))
                .first()
                .map(taints::name);
            let of_policy = (!prediction.scenarios.is_empty())
                .then(|| "a taint policy that it comes under".to_owned());
            evicting.extend(own.or(of_policy).map(|cause| (key, cause)));
        }
    }
    let finding = evicting.first().map(|(key, cause)| {
        if case.engine.allows_no_execute {
            let limits = "this cannot know whether the destinations have room, whether Karmada \
                 evicts at all, its default purge mode and timeout, or what is placed later";
            return Code::PreviewLimits.finding(CONTROL_PLANE, None, limits.to_owned());
        }
        let message = format!(
            "{cause} would evict workloads, and the gateway was not started with --allow-no-execute"
        );
        Code::NoExecuteDisabled.about(key, CONTROL_PLANE, message)
    });
    Ok(finding.into_iter().collect())
}
