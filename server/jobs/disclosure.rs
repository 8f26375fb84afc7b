//! What a caller is shown of a job that was planned with someone else's rights.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, Job, ObjectRef};
use model::CONTROL_PLANE;
use model::cluster_set::ClusterSet;

use crate::auth::Caller;

/// What a caller may learn of beyond a job's own namespace and members.
pub struct Horizon {
    pub members: ClusterSet,
    pub has_all_namespaces: bool,
}

/// An approval or a retry by someone else replaces the starter's plan.
pub fn is_planned_by(job: &Job, caller: &Caller) -> bool {
    job.caller == caller.user && job.runs_as == caller.user
}

impl Horizon {
    /// Takes out what a team's job tells of other members and namespaces. A finding about those keeps its code.
    pub fn confine(&self, job: &mut Job) {
        let Some(namespace) = job.namespace.clone() else {
            return;
        };
        let placed: BTreeSet<_> = job
            .objects
            .iter()
            .map(|object| object.cluster.clone())
            .collect();
        let is_known = |cluster: &str| {
            ["", CONTROL_PLANE].contains(&cluster)
                || self.members.contains(cluster)
                || placed.contains(cluster)
        };
        let is_shown = |cluster: &str, object: &Option<ObjectRef>| {
            let is_near =
                |object: &ObjectRef| ["", &namespace].contains(&object.namespace.as_str());
            is_known(cluster) && (self.has_all_namespaces || object.as_ref().is_none_or(is_near))
        };
        job.clusters.retain(|name| is_known(name));
        job.impact
            .retain(|effect| is_shown(&effect.cluster, &effect.object));
        for found in findings(job).filter(|found| !is_shown(&found.cluster, &found.object)) {
            *found = Finding {
                code: found.code.clone(),
                severity: found.severity,
                message: "this concerns an object or a member that you may not read".to_owned(),
                ..Finding::default()
            };
        }
    }
}

/// A finding's differences hold the objects' values, which is more than following a job needs.
pub fn hide_values(job: &mut Job) {
    findings(job).for_each(|found| found.differences.clear());
}

fn findings(job: &mut Job) -> impl Iterator<Item = &mut Finding> {
    let of_error = job.error.iter_mut().flat_map(|error| &mut error.findings);
    let of_approval = job
        .approval
        .iter_mut()
        .flat_map(|approval| &mut approval.findings);
    job.findings.iter_mut().chain(of_error).chain(of_approval)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_team_is_told_of_its_own_namespace_and_members_alone() {
        let places = [
            ("reached", "shop"),
            ("placed", "shop"),
            ("far", "shop"),
            ("reached", "zebra"),
        ];
        let about =
            |(cluster, namespace)| json!({"cluster": cluster, "object": {"namespace": namespace}});
        let finding = |place @ (cluster, namespace)| {
            let mut found = about(place);
            (found["code"], found["message"]) = (
                "STILL_PAUSED".into(),
                format!("{namespace} in {cluster}").into(),
            );
            found
        };
        let job: Job = serde_json::from_value(json!({
            "namespace": "shop",
            "clusters": ["reached", "placed", "far"],
            "objects": [about(places[1])],
            "impact": places.map(about),
            "findings": places.map(finding),
            "error": {"findings": places.map(finding)},
            "approval": {"findings": places.map(finding)},
        }))
        .unwrap();
        let shown = |members, has_all_namespaces| {
            let mut job = job.clone();
            Horizon {
                members,
                has_all_namespaces,
            }
            .confine(&mut job);
            job
        };

        let confined = shown(ClusterSet::Only(["reached".to_owned()].into()), false);
        let text = json!(confined).to_string();
        assert!(!text.contains("far") && !text.contains("zebra"), "{text}");
        assert_eq!(confined.impact, job.impact[..2]);
        assert_eq!(confined.findings[..2], job.findings[..2]);
        assert_eq!(confined.findings[3].code, "STILL_PAUSED");
        assert_eq!(shown(ClusterSet::ALL, true), job);
    }
}
