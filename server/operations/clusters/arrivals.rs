//! What the existing policies would send to a new member, and what of its own that would overwrite.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Arrival, Finding};
use model::finding::FindingCode;
use model::key::Key;
use model::kinds::NAMESPACES;
use model::markers::{CONFLICT_RESOLUTION, SKIP_AUTO_PROPAGATION, is_managed};
use model::object::Object;
use model::policies::affinity_matches;
use model::{CONTROL_PLANE, binding, names};
use serde_json::Value;

use super::Code;
use crate::base::error::{Reason, Result};
use crate::engine::holdings::claimant;
use crate::engine::lookup;
use crate::fleet::Api;

pub async fn preview(
    plane: &Api,
    member: &Api,
    cluster: &Value,
) -> Result<(Vec<Arrival>, Vec<Finding>)> {
    let (bindings, namespaces) = match tokio::try_join!(
        lookup::bindings(plane, ""),
        plane.list_metadata(&NAMESPACES, "", "")
    ) {
        Err(error) if error.reason == Reason::Forbidden => {
            let message =
                format!("what Karmada would send there, or overwrite, cannot be told: {error}");
            return Ok((
                Vec::new(),
                vec![Code::ArrivalsUnknown.finding(CONTROL_PLANE, None, message)],
            ));
        }
        read => read?,
    };
    let due = due(&bindings, cluster);
    let mut keys = Vec::new();
    for (bound, _) in &due {
        keys.push(plane.key_of(&binding::template(bound)).await?);
    }
    let namesakes = member
        .lookup_all(BTreeSet::from_iter(keys.iter().flatten().cloned()))
        .await?;
    let mut findings = Vec::new();
    for ((bound, _), key) in due.iter().zip(&keys) {
        let Some((key, live)) = key.as_ref().and_then(|key| namesakes.get_key_value(key)) else {
            continue;
        };
        if is_managed(live) || overwrites(plane, bound, key).await? {
            let message = format!(
                "{} has its own {key}, which Karmada would overwrite; exclude the cluster in that policy first",
                cluster.name()
            );
            findings.push(Code::WouldOverwrite.finding(
                cluster.name(),
                Some(key.reference()),
                message,
            ));
        }
    }
    let everywhere = namespaces
        .iter()
        .filter(|it| is_sent_everywhere(it))
        .map(|it| Arrival {
            object: Some(it.reference()),
            policy: None,
            certain: true,
        });
    let placed = due.into_iter().map(|(bound, certain)| Arrival {
        object: Some(binding::template(bound)),
        policy: claimant(bound).as_ref().map(Key::reference),
        certain,
    });
    Ok((everywhere.chain(placed).collect(), findings))
}

/// The bindings that admit the cluster, and their dependencies, each with whether it is sure to go there.
fn due<'a>(bindings: &'a [Value], cluster: &Value) -> Vec<(&'a Value, bool)> {
    let own = |bound: &Value| {
        let placement = bound["spec"]
            .get("placement")
            .filter(|_| !bound.is_being_deleted())?;
        let group = binding::open_affinities(bound)
            .iter()
            .position(|it| affinity_matches(it, cluster))?;
        Some(
            group == 0
                && !binding::is_divided(bound)
                && placement.items("/spreadConstraints").is_empty(),
        )
    };
    let certainty = |bound: &Value| {
        let parents = bound.items("/spec/requiredBy").iter().filter_map(|parent| {
            bindings.iter().find(|it| {
                (it.namespace(), it.name()) == (parent.text("/namespace"), parent.text("/name"))
            })
        });
        parents.chain([bound]).filter_map(own).max()
    };
    bindings
        .iter()
        .filter_map(|bound| Some((bound, certainty(bound)?)))
        .collect()
}

/// The template's annotation beats its policy. If the caller may not read it, the worst is assumed.
async fn overwrites(plane: &Api, bound: &Value, key: &Key) -> Result<bool> {
    let template = match plane.lookup(key).await {
        Err(error) if error.reason == Reason::Forbidden => return Ok(true),
        found => found?.unwrap_or_default(),
    };
    Ok(match template.annotation(CONFLICT_RESOLUTION) {
        "overwrite" => true,
        "abort" => false,
        _ => bound["spec"]["conflictResolution"] == "Overwrite",
    })
}

fn is_sent_everywhere(namespace: &Value) -> bool {
    let name = namespace.name();
    let is_skipped =
        name == "default" || name.starts_with("kube-") || names::is_reserved_namespace(name);
    !is_skipped
        && !namespace.is_being_deleted()
        && !namespace
            .label(SKIP_AUTO_PROPAGATION)
            .eq_ignore_ascii_case("true")
}
