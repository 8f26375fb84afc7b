//! Whether a member's object is healthy at its current revision, by its own status.

use serde_json::Value;

use crate::object::Object;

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
    let words = |condition: &Value| {
        format!(
            "{}: {}",
            condition.text("/reason"),
            condition.text("/message")
        )
    };
    let observes = live.group_kind().0 == "apps" || status["observedGeneration"].is_i64();
    if observes && Some(count("observedGeneration")) < live["metadata"]["generation"].as_i64() {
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
        _ => match condition("Ready", "False").or(condition("Available", "False")) {
            Some(unready) => return Health::Progressing(words(unready)),
            None => Vec::new(),
        },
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
