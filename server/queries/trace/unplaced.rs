//! Why Karmada does not mean a template to be in a member.

use karmada_gateway_proto::v1::ObjectRef;
use model::object::{Object, selector_text};
use model::policies::{Mismatch, affinity_mismatch, untolerated_taint};
use model::text::{plain, some_of};
use serde_json::Value;

use super::{Evidence, claim};

/// A clause that can follow "because".
pub fn why(evidence: &Evidence, cluster: &Value) -> String {
    let template = &evidence.template;
    let policy = claim::claimant(template);
    match (evidence.binding.found(), policy) {
        _ if template.is_being_deleted() => "its template is being deleted".to_owned(),
        (Some(binding), _) if binding["spec"]["placement"].is_null() => {
            "it only follows the workloads that depend on it, and none of them is placed there"
                .to_owned()
        }
        (Some(binding), Some(policy)) if is_behind(evidence, binding, &policy) => {
            format!(
                "{policy} is Lazy, and its new placement takes effect only when the template next changes"
            )
        }
        (Some(binding), policy) => {
            let policy = policy.map_or("its former policy".to_owned(), |policy| policy.to_string());
            ruled_out(evidence, binding, &policy, cluster)
                .unwrap_or_else(|| passed_over(binding, &policy))
        }
        (None, Some(policy)) => {
            let found = evidence.policies.iter().find(|it| it.reference() == policy);
            format!("{policy} {}", why_unbound(found.unwrap_or(&Value::Null)))
        }
        (None, None) => claim::why_unclaimed(evidence),
    }
}

fn is_behind(evidence: &Evidence, binding: &Value, policy: &ObjectRef) -> bool {
    let found = evidence
        .policies
        .iter()
        .find(|it| it.reference() == *policy);
    found.is_some_and(|it| {
        it["spec"]["activationPreference"] == "Lazy"
            && it["spec"]["placement"] != binding["spec"]["placement"]
    })
}

fn why_unbound(policy: &Value) -> String {
    if policy["spec"]["activationPreference"] == "Lazy" {
        "is Lazy, and takes effect only when the template next changes".to_owned()
    } else {
        "has claimed it, but Karmada has yet to make its binding".to_owned()
    }
}

/// What the scheduler's filters hold against the cluster.
fn ruled_out(
    evidence: &Evidence,
    binding: &Value,
    policy: &str,
    cluster: &Value,
) -> Option<String> {
    let placement = &binding["spec"]["placement"];
    let groups = placement.items("/clusterAffinities");
    let group = groups
        .iter()
        .find(|group| group["affinityName"] == binding["status"]["schedulerObservingAffinityName"])
        .or(groups.first());
    let affinity = group.unwrap_or(&placement["clusterAffinity"]);
    let policy = match group {
        Some(group) => format!(
            "the group {} in use by {policy}",
            group.text("/affinityName")
        ),
        None => policy.to_owned(),
    };
    let labels = selector_text(&affinity["labelSelector"]).unwrap_or_default();
    match affinity_mismatch(affinity, cluster) {
        Some(Mismatch::Excluded) => return Some(format!("{policy} excludes it")),
        Some(Mismatch::NotNamed) => {
            return Some(format!(
                "{policy} names only {}",
                some_of(affinity.items("/clusterNames").iter().map(plain))
            ));
        }
        _ if !evidence.knows_clusters => {
            return Some("the scheduler did not choose it, and you may not read the Cluster's labels and taints to see why".to_owned());
        }
        Some(Mismatch::Labels) => {
            return Some(format!("{policy} wants clusters labelled {labels}"));
        }
        Some(Mismatch::Fields) => {
            return Some(format!("{policy} wants another provider, region or zone"));
        }
        None => {}
    }
    if let Some(taint) = untolerated_taint(placement, cluster) {
        return Some(format!(
            "{policy} does not tolerate its taint {}:{}",
            taint.text("/key"),
            taint.text("/effect")
        ));
    }
    let (template, apis) = (&evidence.template, cluster.items("/status/apiEnablements"));
    let serves_it = |api: &Value| {
        api["groupVersion"] == template["apiVersion"]
            && api
                .items("/resources")
                .iter()
                .any(|it| it.kind() == template.kind())
    };
    (!apis.is_empty() && !apis.iter().any(serves_it)).then(|| {
        format!(
            "that member does not serve {} in {}",
            template.kind(),
            template.text("/apiVersion")
        )
    })
}

/// Why a cluster that passes the filters was not chosen.
fn passed_over(binding: &Value, policy: &str) -> String {
    let placement = &binding["spec"]["placement"];
    let scheduled = binding.condition("Scheduled");
    if binding.flag("/spec/suspension/scheduling") {
        "the scheduling of its binding is suspended".to_owned()
    } else if let Some(failed) = scheduled.filter(|scheduled| scheduled["status"] == "False") {
        format!(
            "scheduling failed: {}",
            failed.text("/message").trim_end_matches('.')
        )
    } else if scheduled.is_none()
        || binding["status"]["schedulerObservedGeneration"] != binding["metadata"]["generation"]
    {
        "the scheduler has yet to look at its binding".to_owned()
    } else if binding["spec"]["replicaRequirements"].is_object()
        && binding["spec"]["replicas"].as_i64().unwrap_or_default() == 0
    {
        "it has no replicas, and Karmada leaves out a cluster that gets none".to_owned()
    } else if !placement.items("/spreadConstraints").is_empty() {
        format!("the spread constraints of {policy} are met by other clusters")
    } else if placement["replicaScheduling"]["replicaSchedulingType"] == "Divided" {
        format!("{policy} divides its replicas, and none fell to that member")
    } else {
        "the scheduler has not chosen it, although the policy allows it".to_owned()
    }
}
