//! The tolerations that a rescue adds to a policy, and their removal.
//!
//! An annotation on the policy records them, so that those of its author are never touched.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{RemoveRescueTolerationsRequest, RemoveRescueTolerationsResponse};
use model::key::Key;
use model::kinds::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES};
use model::labels::check_namespace;
use model::markers::RESCUE_TOLERATIONS;
use model::object::Object;
use model::taints::NO_EXECUTE;
use serde_json::{Value, json};

use super::Failover;
use crate::auth::Caller;
use crate::base::concurrent::each_at_once;
use crate::base::error::Result;
use crate::fleet::{ApiPath, Writer};

/// The key of each taint that a rescue had the policy tolerate, with the clusters that it was for.
type Added = BTreeMap<String, BTreeSet<String>>;

impl Failover {
    pub async fn remove_rescue_tolerations(
        &self,
        caller: &Caller,
        request: RemoveRescueTolerationsRequest,
    ) -> Result<RemoveRescueTolerationsResponse> {
        let RemoveRescueTolerationsRequest {
            name: cluster,
            namespace,
            policy: name,
            ..
        } = &request;
        ApiPath::check_name(cluster)?;
        check_namespace(namespace)?;
        let plan = self.0.plan(caller, &request).await?;
        let mut policies = Vec::new();
        for kind in [&PROPAGATION_POLICIES, &CLUSTER_PROPAGATION_POLICIES] {
            if !kind.namespaced && !namespace.is_empty() {
                continue;
            }
            let listed = plan.reader.plane.list_metadata(kind, namespace, "").await?;
            let is_meant = |policy: &&Value| {
                (name.is_empty() || policy.name() == name)
                    && added_to(policy)
                        .values()
                        .any(|clusters| clusters.contains(cluster))
            };
            policies.extend(
                listed
                    .iter()
                    .filter(is_meant)
                    .map(|policy| Key::of(kind, policy)),
            );
        }
        remove(&plan.writer, &policies, cluster).await?;
        let review = plan.review().await?;
        let response = RemoveRescueTolerationsResponse {
            policies: policies.iter().map(Key::reference).collect(),
            ..review.answer()
        };
        if let Some(plane) = review.approve(&response)? {
            remove(&plane, &policies, cluster).await?;
        }
        Ok(response)
    }
}

async fn remove(plane: &Writer, policies: &[Key], cluster: &str) -> Result<()> {
    each_at_once(policies, |policy| {
        plane.amend(policy, |stored| Ok(Some(removing(stored, cluster))))
    })
    .await
}

/// The patch that has a policy tolerate these taints for good. They come first, since only the first toleration that
/// matches counts.
pub fn adding(policy: &Value, cluster: &str, taint_keys: &[String]) -> Value {
    let mut added = added_to(policy);
    let mut tolerations = tolerations_of(policy);
    for key in taint_keys {
        if added.contains_key(key) {
            take_out(&mut tolerations, key);
        }
        tolerations.insert(0, toleration(key));
        added
            .entry(key.clone())
            .or_default()
            .insert(cluster.to_owned());
    }
    patch(&added, &tolerations)
}

/// A toleration stays while a rescue from another cluster needs it.
fn removing(policy: &Value, cluster: &str) -> Value {
    let mut added = added_to(policy);
    let mut tolerations = tolerations_of(policy);
    added.retain(|key, clusters| {
        clusters.remove(cluster);
        if clusters.is_empty() {
            take_out(&mut tolerations, key);
        }
        !clusters.is_empty()
    });
    patch(&added, &tolerations)
}

fn added_to(policy: &Value) -> Added {
    serde_json::from_str(policy.annotation(RESCUE_TOLERATIONS)).unwrap_or_default()
}

fn tolerations_of(policy: &Value) -> Vec<Value> {
    policy.items("/spec/placement/clusterTolerations").to_vec()
}

fn toleration(key: &str) -> Value {
    json!({"key": key, "operator": "Exists", "effect": NO_EXECUTE})
}

/// One that has been edited since is its editor's, and stays.
fn take_out(tolerations: &mut Vec<Value>, key: &str) {
    if let Some(index) = tolerations
        .iter()
        .position(|known| *known == toleration(key))
    {
        tolerations.remove(index);
    }
}

fn patch(added: &Added, tolerations: &[Value]) -> Value {
    let record = (!added.is_empty()).then(|| json!(added).to_string());
    json!({
        "metadata": {"annotations": {RESCUE_TOLERATIONS: record}},
        "spec": {"placement": {"clusterTolerations": (!tolerations.is_empty()).then_some(tolerations)}},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(mut policy: Value, change: impl Fn(&Value) -> Value) -> Value {
        let patch = change(&policy);
        json_patch::merge(&mut policy, &patch);
        policy
    }

    fn rescued(policy: Value, cluster: &str, keys: &[&str]) -> Value {
        let keys: Vec<_> = keys.iter().map(|key| (*key).to_owned()).collect();
        patched(policy, |policy| adding(policy, cluster, &keys))
    }

    #[test]
    fn only_what_rescues_from_that_cluster_added_is_taken_back() {
        let brief = json!({"operator": "Exists", "tolerationSeconds": 60});
        let original = json!({"metadata": {"annotations": {}}, "spec": {"placement": {"clusterTolerations": [brief, toleration("x")]}}});
        let both = rescued(rescued(original.clone(), "a", &["x", "y"]), "b", &["y"]);
        assert_eq!(
            tolerations_of(&both),
            [
                toleration("y"),
                toleration("x"),
                brief.clone(),
                toleration("x")
            ]
        );
        assert_eq!(patched(both.clone(), |policy| removing(policy, "c")), both);
        let for_b = patched(both, |policy| removing(policy, "a"));
        assert_eq!(
            tolerations_of(&for_b),
            [toleration("y"), brief, toleration("x")]
        );
        assert_eq!(patched(for_b, |policy| removing(policy, "b")), original);
    }

    #[test]
    fn a_toleration_that_was_edited_since_stays() {
        let mut policy = rescued(json!({}), "a", &["x"]);
        policy["spec"]["placement"]["clusterTolerations"][0]["tolerationSeconds"] = 60.into();
        let after = patched(policy.clone(), |policy| removing(policy, "a"));
        assert_eq!(
            (&after["spec"], after.annotation(RESCUE_TOLERATIONS)),
            (&policy["spec"], "")
        );
    }
}
