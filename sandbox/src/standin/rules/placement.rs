//! Where a binding goes. Every chosen cluster gets all the replicas.

use serde_json::{Value, json};

use super::selectors::affinity_matches;
use crate::object::Object;

#[derive(Debug, PartialEq)]
pub enum Placement {
    /// The binding's `spec.clusters`.
    On(Vec<Value>),
    NoClusterFits,
    /// The field that only real Karmada can honour.
    Unsupported(&'static str),
}

pub fn place<'a>(spec: &Value, clusters: impl IntoIterator<Item = &'a Value>) -> Placement {
    let placement = &spec["placement"];
    let replicas = spec["replicas"].as_i64().unwrap_or_default();
    let is_workload = replicas > 0 || !spec["replicaRequirements"].is_null();
    if let Some(field) = unsupported_field(placement, is_workload) {
        return Placement::Unsupported(field);
    }
    let fits = |cluster: &&Value| {
        // A taint keeps newcomers out, and moves nothing that is already there.
        let is_placed = spec["clusters"]
            .items()
            .iter()
            .any(|placed| placed["name"] == cluster.name());
        affinity_matches(&placement["clusterAffinity"], cluster)
            && (is_placed || tolerates(placement, cluster))
    };
    let names: Vec<_> = clusters.into_iter().filter(fits).map(Value::name).collect();
    if names.is_empty() {
        return Placement::NoClusterFits;
    }
    let target = |name| match replicas {
        0 if is_workload => None,
        0 => Some(json!({"name": name})),
        _ => Some(json!({"name": name, "replicas": replicas})),
    };
    Placement::On(names.into_iter().filter_map(target).collect())
}

fn unsupported_field(placement: &Value, is_workload: bool) -> Option<&'static str> {
    let scheduling = &placement["replicaScheduling"];
    let divides =
        is_workload && !scheduling.is_null() && scheduling["replicaSchedulingType"] != "Duplicated";
    let uses = [
        ("replicaScheduling", divides),
        (
            "clusterAffinities",
            !placement["clusterAffinities"].items().is_empty(),
        ),
        (
            "spreadConstraints",
            !placement["spreadConstraints"].items().is_empty(),
        ),
        (
            "fieldSelector",
            !placement["clusterAffinity"]["fieldSelector"].is_null(),
        ),
    ];
    uses.into_iter()
        .find_map(|(field, is_used)| is_used.then_some(field))
}

fn tolerates(placement: &Value, cluster: &Value) -> bool {
    let covers = |toleration: &Value, taint: &Value| {
        let agrees = |field: &str| ["", taint[field].text()].contains(&toleration[field].text());
        let same_value = toleration["operator"] == "Exists"
            || toleration["value"].text() == taint["value"].text();
        agrees("key") && agrees("effect") && same_value
    };
    let tolerations = placement["clusterTolerations"].items();
    let mut taints = cluster["spec"]["taints"].items().iter();
    taints.all(|taint| {
        taint["effect"] == "PreferNoSchedule"
            || tolerations
                .iter()
                .any(|toleration| covers(toleration, taint))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(spec: Value) -> Placement {
        let taint = json!({"key": "cordon", "effect": "NoSchedule"});
        let open = json!({"metadata": {"name": "open"}});
        place(
            &spec,
            [
                &open,
                &json!({"metadata": {"name": "cordoned"}, "spec": {"taints": [taint]}}),
            ],
        )
    }

    #[test]
    fn a_taint_stops_only_newcomers_without_a_toleration() {
        let mut spec = json!({"placement": {"clusterAffinity": {"clusterNames": ["cordoned"]}}});
        let there = Placement::On(vec![json!({"name": "cordoned"})]);
        assert_eq!(placed(spec.clone()), Placement::NoClusterFits);
        spec["placement"]["clusterTolerations"] = json!([{"key": "other", "operator": "Exists"}]);
        assert_eq!(placed(spec.clone()), Placement::NoClusterFits);
        let mut resident = spec.clone();
        resident["clusters"] = json!([{"name": "cordoned"}]);
        assert_eq!(placed(resident), there);
        spec["placement"]["clusterTolerations"] = json!([{"operator": "Exists"}]);
        assert_eq!(placed(spec), there);
    }

    #[test]
    fn no_names_means_every_cluster() {
        let spec = json!({"replicas": 3, "placement": {"clusterAffinity": {"clusterNames": []}}});
        assert_eq!(
            placed(spec),
            Placement::On(vec![json!({"name": "open", "replicas": 3})])
        );
    }

    #[test]
    fn zero_replicas_with_requirements_go_nowhere() {
        assert_eq!(
            placed(json!({"replicaRequirements": {}})),
            Placement::On(vec![])
        );
        assert_eq!(
            placed(json!({})),
            Placement::On(vec![json!({"name": "open"})])
        );
    }

    #[test]
    fn dividing_replicas_is_refused_rather_than_guessed() {
        let spec = json!({"replicas": 3, "placement": {"replicaScheduling": {}}});
        assert_eq!(placed(spec), Placement::Unsupported("replicaScheduling"));
    }
}
