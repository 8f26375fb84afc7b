//! Why Karmada does not mean a template to be in a member.

use model::binding::Binding;
use model::cluster::Cluster;
use model::key::Key;
use model::markers::claimant;
use model::object::Object;
use model::placement::{Affinity, Mismatch, Placement};
use model::selector::Selector;
use model::taints;
use model::text::some_of;

use super::{Evidence, claim};

/// A clause that can follow "because".
pub fn why(evidence: &Evidence<'_>, cluster: &Cluster) -> String {
    let claim = claimant(evidence.template);
    let stored = claim
        .as_ref()
        .and_then(|key| evidence.snapshot.policies.get(key));
    let lazy = stored.filter(|policy| policy.is_lazy());
    let policy = claim
        .as_ref()
        .map_or("its former policy".to_owned(), Key::to_string);
    match evidence
        .binding
        .map(|binding| (binding, &binding.spec.placement))
    {
        _ if evidence.template.is_being_deleted() => "its template is being deleted".to_owned(),
        Some((_, None)) => {
            "it only follows the workloads that depend on it, and none of them is placed there"
                .to_owned()
        }
        Some((_, Some(placement)))
            if lazy.is_some_and(|policy| policy.spec.placement != *placement) =>
        {
            format!(
                "{policy} is Lazy, and its new placement takes effect only when the template next changes"
            )
        }
        Some((binding, Some(placement))) => {
            let group =
                &placement.groups_from(&binding.status.scheduler_observing_affinity_name)[0];
            ruled_out(evidence, placement, group, &policy, cluster).unwrap_or_else(|| {
                passed_over(binding, placement, &policy, !group.matches(cluster))
            })
        }
        None if lazy.is_some() => {
            format!("{policy} is Lazy, and takes effect only when the template next changes")
        }
        None if claim.is_some() => {
            format!("{policy} has claimed it, but Karmada has yet to make its binding")
        }
        None => claim::why_unclaimed(evidence),
    }
}

/// What the scheduler's filters hold against the cluster.
fn ruled_out(
    evidence: &Evidence<'_>,
    placement: &Placement,
    group: &Affinity,
    policy: &str,
    cluster: &Cluster,
) -> Option<String> {
    let policy = match group.affinity_name.as_str() {
        "" => policy.to_owned(),
        name => format!("the group {name} in use by {policy}"),
    };
    let labels = group
        .label_selector
        .as_ref()
        .and_then(Selector::text)
        .unwrap_or_default();
    let kind = &evidence.key.kind;
    Some(
        match (
            group.mismatch(cluster).filter(|_| !group.admits(cluster)),
            placement.untolerated_taint(cluster),
        ) {
            (Some(Mismatch::Excluded), _) => format!("{policy} excludes it"),
            (Some(Mismatch::NotNamed), _) => {
                let is_hidden = |name: &String| {
                    evidence.snapshot.clusters.contains_key(name) && !evidence.known.contains(name)
                };
                match group.cluster_names.iter().any(is_hidden) {
                    true => format!("{policy} does not name it"),
                    false => format!("{policy} names only {}", some_of(&group.cluster_names)),
                }
            }
            _ if !evidence.knows_clusters => "the scheduler did not choose it, and you may not \
             read the Cluster's labels and taints to see why"
                .to_owned(),
            (Some(Mismatch::Labels), _) => format!("{policy} wants clusters labelled {labels}"),
            (Some(Mismatch::Fields), _) => {
                format!("{policy} wants another provider, region or zone")
            }
            (None, Some(taint)) => format!(
                "{policy} does not tolerate its taint {}",
                taints::name(taint)
            ),
            _ if !cluster.serves(kind) => format!(
                "that member does not serve {} in {}",
                kind.kind, kind.api_version
            ),
            _ => return None,
        },
    )
}

/// Why a cluster that passes the filters was not chosen.
fn passed_over(
    binding: &Binding,
    placement: &Placement,
    policy: &str,
    is_overflow: bool,
) -> String {
    let scheduled = binding.condition("Scheduled");
    if binding.spec.is_scheduling_suspended() {
        "the scheduling of its binding is suspended".to_owned()
    } else if let Some(failed) = scheduled.filter(|scheduled| scheduled["status"] == "False") {
        format!(
            "scheduling failed: {}",
            failed.text("/message").trim_end_matches('.')
        )
    } else if scheduled.is_none() || !binding.is_observed() {
        "the scheduler has yet to look at its binding".to_owned()
    } else if binding.spec.is_workload() && binding.spec.replicas == 0 {
        "it has no replicas, and Karmada leaves out a cluster that gets none".to_owned()
    } else if is_overflow {
        format!("{policy} sends it only the replicas that its other clusters have no room for")
    } else if !placement.spread_constraints.is_empty() {
        format!("the spread constraints of {policy} are met by other clusters")
    } else if placement.divides_replicas() {
        format!("{policy} divides its replicas, and none fell to that member")
    } else {
        "the scheduler has not chosen it, although the policy allows it".to_owned()
    }
}
