//! Whether a member's object is healthy at its current revision, by its own status and by Karmada's verdict.

pub mod checks;

use serde_json::Value;

use crate::names::is_built_in;
use crate::object::Object;
use crate::work::Work;

/// The conditions that are true when all is well.
const GOOD_SIGNS: [&str; 3] = ["Ready", "Available", "Healthy"];
/// The counts in a custom workload's status that must reach its `spec.replicas`.
const COUNTS: [&str; 3] = ["updatedReplicas", "readyReplicas", "availableReplicas"];
/// With these reasons, `Progressing=False` means that an operator has finished, and not that it has given up.
const AT_REST: [&str; 6] = [
    "AsExpected",
    "Complete",
    "Completed",
    "Reconciled",
    "ReconcileComplete",
    "Succeeded",
];

#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// It may yet turn healthy.
    Progressing(String),
    /// Its controller has given up.
    Failed(String),
}

pub fn of(live: &Value) -> Health {
    let status = &live["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or_default();
    let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
    let condition = |kind, value: &str| {
        live.condition(kind)
            .filter(|condition| condition["status"] == value)
    };
    let observed = observed_generation(status).or((live.group_kind().0 == "apps").then_some(0));
    if is_behind(observed, live) {
        return Health::Progressing("its controller has not seen the new revision".to_owned());
    }
    let goals = match live.group_kind() {
        ("apps", "Deployment") => {
            if let Some(stuck) = condition("Progressing", "False") {
                return Health::Failed(words(stuck));
            }
            // The total counts the old revision's pods too.
            vec![
                ("updatedReplicas", wanted),
                ("availableReplicas", wanted),
                ("replicas", wanted),
            ]
        }
        ("apps", "StatefulSet") => {
            let kept_back = live["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64();
            let due = (wanted - kept_back.unwrap_or_default()).max(count("updatedReplicas"));
            vec![("updatedReplicas", due), ("availableReplicas", wanted)]
        }
        ("apps", "DaemonSet") => {
            let nodes = count("desiredNumberScheduled");
            vec![
                ("updatedNumberScheduled", nodes),
                ("numberAvailable", nodes),
            ]
        }
        ("apps", "ReplicaSet") => vec![("availableReplicas", wanted)],
        ("batch", "Job") => {
            return match (condition("Failed", "True"), condition("Complete", "True")) {
                (Some(failed), _) => Health::Failed(words(failed)),
                (None, Some(_)) => Health::Healthy,
                (None, None) => Health::Progressing("it has not finished".to_owned()),
            };
        }
        ("", "Pod") if status["phase"] == "Succeeded" => Vec::new(),
        ("", "Pod" | "PersistentVolumeClaim")
            if status["phase"] == "Failed" || status["phase"] == "Lost" =>
        {
            return Health::Failed(format!("its phase is {}", status.text("/phase")));
        }
        ("", "Pod") if condition("Ready", "True").is_none() => {
            return Health::Progressing("it is not ready".to_owned());
        }
        ("", "Pod") => Vec::new(),
        _ => {
            return by_conditions(live)
                .or_else(|| by_summary(live))
                .unwrap_or(Health::Healthy);
        }
    };
    match goals
        .into_iter()
        .find(|(field, goal)| count(field) != *goal)
    {
        Some((field, goal)) => {
            Health::Progressing(format!("{field} is {}, not {goal}", count(field)))
        }
        None => Health::Healthy,
    }
}

/// Like `of`, and Karmada's own health check must not object.
pub fn with_verdict(live: &Value, work: &Work) -> Health {
    // Karmada wants every pod updated, which a partition is there to prevent.
    let is_partitioned = live.group_kind() == ("apps", "StatefulSet")
        && live["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() > Some(0);
    match (of(live), work.health()) {
        (Health::Healthy, "Unhealthy") if !is_partitioned => {
            Health::Progressing("Karmada's health check finds it unhealthy".to_owned())
        }
        (Health::Healthy, "Unknown") => {
            Health::Progressing("Karmada's health check fails to judge it".to_owned())
        }
        (health, _) => health,
    }
}

/// Whether its status can tell that it is healthy. A built-in kind that has none is healthy by being there.
pub fn has_signal(live: &Value) -> bool {
    is_built_in(live.group_kind().0)
        || GOOD_SIGNS.iter().any(|sign| live.condition(sign).is_some())
        || live["spec"]["replicas"].is_i64()
            && COUNTS.iter().any(|count| live["status"][count].is_i64())
}

/// Whether its status says which revision it is about.
fn is_dated(live: &Value) -> bool {
    let signs = GOOD_SIGNS.iter().filter_map(|sign| live.condition(sign));
    signs
        .chain([&live["status"]])
        .any(|part| observed_generation(part).is_some())
}

/// Of a status or a condition. Argo Rollouts writes it as a string.
fn observed_generation(part: &Value) -> Option<i64> {
    let observed = &part["observedGeneration"];
    observed
        .as_i64()
        .or_else(|| observed.as_str()?.parse().ok())
}

fn is_behind(observed: Option<i64>, live: &Value) -> bool {
    observed.is_some() && observed < live["metadata"]["generation"].as_i64()
}

fn words(condition: &Value) -> String {
    match (condition.text("/reason"), condition.text("/message")) {
        ("", "") => format!(
            "its condition {} is {}",
            condition.text("/type"),
            condition.text("/status")
        ),
        (only, "") | ("", only) => only.to_owned(),
        (reason, message) => format!("{reason}: {message}"),
    }
}

/// What its conditions hold against it. One about an earlier revision proves neither health nor failure.
fn by_conditions(live: &Value) -> Option<Health> {
    let mut lag = None;
    for condition in live.items("/status/conditions") {
        let (kind, status) = (condition.text("/type"), condition.text("/status"));
        let is_good_sign = GOOD_SIGNS.contains(&kind);
        let has_given_up = match (kind, status) {
            ("Stalled", "True") => true,
            ("Progressing", "False") => !AT_REST.contains(&condition.text("/reason")),
            _ => false,
        };
        let is_unwell = is_good_sign && status != "True"
            || matches!(
                (kind, status),
                ("Reconciling" | "Degraded", "True") | ("Progressing", "Unknown")
            );
        if is_behind(observed_generation(condition), live)
            && (is_good_sign || has_given_up || is_unwell)
        {
            lag.get_or_insert(format!("its condition {kind} is about an earlier revision"));
        } else if has_given_up {
            return Some(Health::Failed(words(condition)));
        } else if is_unwell {
            lag.get_or_insert(words(condition));
        }
    }
    lag.map(Health::Progressing)
}

/// What a custom workload's phase and counts hold against it. Its old pods may keep its conditions true.
fn by_summary(live: &Value) -> Option<Health> {
    if is_built_in(live.group_kind().0) {
        return None;
    }
    let phase = live.text("/status/phase");
    match phase {
        "Failed" => return Some(Health::Failed(format!("its phase is {phase}"))),
        "Pending" | "Progressing" | "Paused" | "Degraded" => {
            return Some(Health::Progressing(format!("its phase is {phase}")));
        }
        _ => {}
    }
    let wanted = live["spec"]["replicas"].as_i64()?;
    COUNTS.iter().find_map(|field| {
        let count = live["status"][field]
            .as_i64()
            .filter(|count| *count < wanted)?;
        Some(Health::Progressing(format!(
            "{field} is {count}, not {wanted}"
        )))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(kind: &str, spec: Value, status: Value) -> Health {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        of(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}),
        )
    }

    #[test]
    fn the_old_revisions_pods_do_not_make_a_deployment_healthy() {
        let counting = |observed: u8, updated: u8, available: u8, total: u8| {
            let status = json!({"observedGeneration": observed, "updatedReplicas": updated, "availableReplicas": available, "replicas": total});
            judge("apps/v1/Deployment", json!({"replicas": 2}), status) == Health::Healthy
        };
        assert!(counting(2, 2, 2, 2));
        assert!(
            !counting(1, 2, 2, 2)
                && !counting(2, 1, 2, 3)
                && !counting(2, 2, 2, 4)
                && !counting(2, 2, 1, 2)
        );
    }

    #[test]
    fn a_stateful_set_updates_only_down_to_its_partition() {
        let status = json!({"observedGeneration": 2, "updatedReplicas": 1, "availableReplicas": 3});
        let from = |partition: u8| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(
            judge("apps/v1/StatefulSet", from(2), status.clone()),
            Health::Healthy
        );
        assert_eq!(
            judge("apps/v1/StatefulSet", from(0), status),
            Health::Progressing("updatedReplicas is 1, not 3".into())
        );
    }

    #[test]
    fn a_custom_resource_is_healthy_only_by_a_current_and_settled_status() {
        let is = |kind: &str, status: &str| json!({"type": kind, "status": status});
        let at = |generation: u8, kind: &str, status: &str| json!({"type": kind, "status": status, "observedGeneration": generation});
        let ready = is("Ready", "True");
        let at_rest = json!({"type": "Progressing", "status": "False", "reason": "AsExpected"});
        for (status, expected) in [
            (
                json!({"observedGeneration": "2", "conditions": [ready]}),
                "Healthy",
            ),
            (
                json!({"observedGeneration": "1", "conditions": [ready]}),
                "not seen the new revision",
            ),
            (
                json!({"observedGeneration": "1", "conditions": [is("Stalled", "True")]}),
                "not seen the new revision",
            ),
            (
                json!({"conditions": [is("Available", "True"), is("Ready", "Unknown")]}),
                "Ready is Unknown",
            ),
            (
                json!({"conditions": [at(1, "Ready", "True")]}),
                "about an earlier revision",
            ),
            (
                json!({"conditions": [at(2, "Ready", "True"), at(1, "Stalled", "False")]}),
                "Healthy",
            ),
            (
                json!({"conditions": [ready, at(1, "Stalled", "True")]}),
                "about an earlier revision",
            ),
            (
                json!({"conditions": [ready, at(2, "Stalled", "True")]}),
                "Failed",
            ),
            (
                json!({"conditions": [is("Ready", "Unknown"), is("Progressing", "False")]}),
                "Failed",
            ),
            (json!({"conditions": [ready, at_rest]}), "Healthy"),
            (
                json!({"conditions": [ready, is("Reconciling", "True")]}),
                "Reconciling is True",
            ),
            (
                json!({"conditions": [ready], "phase": "Paused"}),
                "phase is Paused",
            ),
            (
                json!({"conditions": [ready], "updatedReplicas": 1}),
                "updatedReplicas is 1, not 3",
            ),
        ] {
            let health = format!(
                "{:?}",
                judge(
                    "example.com/v1/Gizmo",
                    json!({"replicas": 3}),
                    status.clone()
                )
            );
            assert!(health.contains(expected), "{status} is {health}");
        }
    }

    #[test]
    fn conditions_decide_for_jobs_and_custom_kinds() {
        let having = |kind, name: &str, value: &str| {
            judge(
                kind,
                json!({}),
                json!({"conditions": [{"type": name, "status": value, "reason": "R", "message": "m"}]}),
            )
        };
        assert_eq!(
            having("batch/v1/Job", "Failed", "True"),
            Health::Failed("R: m".into())
        );
        assert_eq!(
            having("example.com/v1/Gizmo", "Ready", "False"),
            Health::Progressing("R: m".into())
        );
        assert_eq!(
            having("example.com/v1/Gizmo", "Ready", "True"),
            Health::Healthy
        );
    }
}
