//! Which policy claims a template, and what its binding then says.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{markers::*, names, selectors::specificity};
use crate::{
    object::{Object, owned_by, stub},
    standin::crds::BINDING_API,
};

/// A claim sticks for as long as its policy selects the template, however good a rival is.
pub fn choose<'a>(template: &Value, policies: &'a [Value]) -> Option<&'a Value> {
    let ranked = policies.iter().filter_map(|policy| {
        let label = policy_id_label(policy);
        let holds_claim =
            !policy.label(label).is_empty() && template.label(label) == policy.label(label);
        let is_namespaced = !policy.namespace().is_empty();
        let priority = policy["spec"]["priority"].as_i64().unwrap_or_default();
        let rank = (
            holds_claim,
            is_namespaced,
            priority,
            specificity(policy, template)?,
            Reverse(policy.name()),
        );
        Some((rank, policy))
    });
    ranked
        .max_by_key(|(rank, _)| *rank)
        .map(|(_, policy)| policy)
}

pub fn is_claimed(object: &Value) -> bool {
    !object.label(POLICY_ID).is_empty() || !object.label(CLUSTER_POLICY_ID).is_empty()
}

/// `object` with the markers of `policy` in place of any others.
pub fn marked(object: &Value, policy: Option<&Value>) -> Value {
    let mut object = object.clone();
    object.remove_keys("/metadata/labels", &[POLICY_ID, CLUSTER_POLICY_ID]);
    object.remove_keys(
        "/metadata/annotations",
        &[POLICY_NAME, POLICY_NAMESPACE, CLUSTER_POLICY_NAME],
    );
    let Some(policy) = policy else { return object };
    let label = policy_id_label(policy);
    object.set_label(label, policy.label(label));
    if policy.namespace().is_empty() {
        object.set_annotation(CLUSTER_POLICY_NAME, policy.name());
    } else {
        object.set_annotation(POLICY_NAME, policy.name());
        object.set_annotation(POLICY_NAMESPACE, policy.namespace());
    }
    object
}

pub fn binding_stub(template: &Value) -> Value {
    let kind = if template.namespace().is_empty() {
        "ClusterResourceBinding"
    } else {
        "ResourceBinding"
    };
    stub(
        BINDING_API,
        kind,
        template.namespace(),
        &names::binding(template),
    )
}

/// `binding` brought up to date with its template and policy. The scheduler's fields stay.
pub fn bound(binding: &Value, template: &Value, policy: &Value) -> Value {
    let mut binding = marked(binding, Some(policy));
    binding["metadata"]["ownerReferences"] = owned_by(template);
    let spec = &mut binding["spec"];
    let scheduling = spec["suspension"]["scheduling"].clone();
    for field in [
        "placement",
        "conflictResolution",
        "preserveResourcesOnDeletion",
        "propagateDeps",
        "schedulerName",
        "suspension",
        "failover",
    ] {
        spec[field] = policy["spec"][field].clone();
    }
    if spec["placement"].is_null() {
        spec["placement"] = json!({});
    }
    if !scheduling.is_null() {
        spec["suspension"]["scheduling"] = scheduling;
    }
    spec["resource"] = json!({
        "apiVersion": template.api_version(), "kind": template.kind(), "name": template.name(),
        "uid": template.uid(), "resourceVersion": template.version(),
    });
    if !template.namespace().is_empty() {
        spec["resource"]["namespace"] = template.namespace().into();
    }
    let (replicas, pod) = workload(template).unwrap_or((0, &Value::Null));
    spec["replicas"] = (replicas > 0).then_some(replicas).into();
    // Only its presence matters to the stand-in's scheduler, so the amounts are left out.
    spec["replicaRequirements"] = has_requirements(pod).then(|| json!({})).into();
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    binding
}

/// The replica count and pod spec of the kinds that Karmada counts as workloads.
fn workload(template: &Value) -> Option<(i64, &Value)> {
    let spec = &template["spec"];
    let (count, pod) = match (template.api_version(), template.kind()) {
        ("apps/v1", "Deployment" | "StatefulSet" | "ReplicaSet") => {
            (&spec["replicas"], &spec["template"]["spec"])
        }
        ("batch/v1", "Job") => (&spec["parallelism"], &spec["template"]["spec"]),
        ("v1", "Pod") => (&Value::Null, spec),
        _ => return None,
    };
    Some((count.as_i64().unwrap_or(1), pod))
}

fn has_requirements(pod: &Value) -> bool {
    let mut containers = pod["containers"]
        .items()
        .iter()
        .chain(pod["initContainers"].items());
    let node_affinity =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    containers.any(|container| {
        ["requests", "limits"]
            .iter()
            .any(|kind| container["resources"][kind].is_object())
    }) || [&pod["nodeSelector"], &pod["tolerations"], node_affinity]
        .iter()
        .any(|field| !field.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn web() -> Value {
        stub("apps/v1", "Deployment", "shop", "web")
    }

    fn policy(namespace: &str, name: &str, priority: i64, selected_name: &str) -> Value {
        let mut policy = stub("", "", namespace, name);
        policy.set_label(policy_id_label(&policy), &format!("id-of-{name}"));
        let selector =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": selected_name});
        policy["spec"] = json!({"priority": priority, "resourceSelectors": [selector]});
        policy
    }

    fn winner(template: &Value, policies: &[Value]) -> Option<String> {
        choose(template, policies).map(|policy| policy.name().to_owned())
    }

    #[test]
    fn scope_then_priority_then_specificity_then_name_decide() {
        let ranked = [
            policy("shop", "urgent", 5, ""),
            policy("shop", "named", 0, "web"),
            policy("shop", "broad-a", 0, ""),
            policy("shop", "broad-b", 0, ""),
            policy("", "cluster-wide", 99, "web"),
        ];
        for first in 0..ranked.len() {
            assert_eq!(
                winner(&web(), &ranked[first..]).unwrap(),
                ranked[first].name()
            );
        }
        assert_eq!(
            winner(&web(), &[policy("blog", "elsewhere", 0, "web")]),
            None
        );
    }

    #[test]
    fn a_claim_sticks_until_its_policy_goes() {
        let policies = [
            policy("shop", "better", 9, "web"),
            policy("", "first", 0, ""),
        ];
        let claimed = marked(&web(), Some(&policies[1]));
        assert_eq!(winner(&claimed, &policies).unwrap(), "first");
        assert_eq!(winner(&claimed, &policies[..1]).unwrap(), "better");
        assert_eq!(
            marked(&claimed, Some(&policies[0])).label(CLUSTER_POLICY_ID),
            ""
        );
    }

    #[test]
    fn a_policy_overwrites_a_bindings_suspension_except_for_scheduling() {
        let mut binding = binding_stub(&web());
        binding["spec"] = json!({
            "clusters": [{"name": "a"}], "suspension": {"dispatching": true, "scheduling": true},
        });
        let binding = bound(&binding, &web(), &policy("shop", "web", 0, "web"));
        assert_eq!(binding["spec"]["suspension"], json!({"scheduling": true}));
        assert_eq!(binding["spec"]["clusters"], json!([{"name": "a"}]));
    }
}
