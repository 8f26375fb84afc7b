//! What a caller is shown of a job that was planned with someone else's rights.

use std::collections::BTreeSet;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Finding, Job, JobEvent, JobTransition, ObjectRef};
use model::finding::withheld;
use model::resource_type::ResourceType;
use model::text::without_names;

use super::Jobs;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::fleet::{OutOfSight, Right};
use crate::store::Planned;

/// No API server stores this type; it exists so that RBAC rules can name it.
const JOBS: ResourceType = ResourceType::namespaced("gateway.karmada.io/v1", "Job", "jobs");
const WITHHELD: &str = "this concerns an object or a member that you may not read";

/// How far a caller sees beyond a team's job.
pub struct Horizon {
    members: OutOfSight,
    hides_other_namespaces: bool,
}

pub(super) fn right_on_jobs(verb: &'static str, namespace: &Option<String>) -> Right {
    Right::new(verb, &JOBS, namespace.as_deref().unwrap_or_default())
}

/// An approval or a retry by someone else replaces the starter's plan, and adds to its findings.
fn is_planned_by(job: &Job, caller: &Caller) -> bool {
    let mut planners = [&job.caller, &job.runs_as]
        .into_iter()
        .chain(&job.replanned_by);
    planners.all(|user| *user == caller.user)
}

impl Jobs {
    /// Only those who may steer a job get its plan, which holds the objects' values.
    pub async fn as_shown_to(&self, caller: &Caller, mut job: Job) -> Result<Job> {
        if is_planned_by(&job, caller) {
            return self.with_plan(job).await;
        }
        let may_steer = self.surely_allows(caller, "update", &job.namespace).await;
        let horizon = self.horizon(caller, std::slice::from_ref(&job)).await;
        if may_steer && horizon.covers(&job) {
            job = self.with_plan(job).await?;
        } else {
            horizon.hide_values(caller, &mut job);
        }
        horizon.confine(&mut job);
        Ok(job)
    }

    async fn with_plan(&self, job: Job) -> Result<Job> {
        let Planned { plan_id, impact } = self.store.planned(&job.id).await?.unwrap_or_default();
        Ok(Job {
            impact,
            plan_id,
            ..job
        })
    }

    pub(super) async fn as_listed_for(&self, caller: &Caller, jobs: &mut [Job]) {
        let horizon = self.horizon(caller, jobs).await;
        for job in jobs.iter_mut().filter(|job| !is_planned_by(job, caller)) {
            horizon.hide_values(caller, job);
            horizon.confine(job);
        }
    }

    /// It limits only a team's jobs with someone else's plan, and is not asked for if none of these is one.
    ///
    /// Jobs can be followed while the control plane is down. All of their members then count as hidden.
    pub async fn horizon(&self, caller: &Caller, jobs: &[Job]) -> Horizon {
        if jobs
            .iter()
            .all(|job| job.namespace.is_none() || is_planned_by(job, caller))
        {
            return Horizon::OPEN;
        }
        let members = self.fleet.out_of_sight(caller).await;
        Horizon {
            members: members.unwrap_or_else(|_| self.fleet.all_out_of_sight()),
            hides_other_namespaces: !self.surely_allows(caller, "get", &None).await,
        }
    }

    async fn surely_allows(
        &self,
        caller: &Caller,
        verb: &'static str,
        namespace: &Option<String>,
    ) -> bool {
        let right = right_on_jobs(verb, namespace);
        matches!(
            self.fleet.control_plane(caller).allows(&right).await,
            Ok(true)
        )
    }
}

impl Horizon {
    const OPEN: Self = Self {
        members: OutOfSight::NOTHING,
        hides_other_namespaces: false,
    };

    fn covers(&self, job: &Job) -> bool {
        job.namespace.is_none()
            || job
                .clusters
                .iter()
                .all(|name| self.members.sight.contains(name))
    }

    /// A finding's differences hold the objects' values, which is more than following another's job needs.
    fn hide_values(&self, caller: &Caller, job: &mut Job) {
        if job.caller != caller.user || !self.covers(job) {
            findings(job).for_each(|found| found.differences.clear());
        }
    }

    /// Takes out what a team's job tells of other members and namespaces. A finding about those keeps its code.
    pub fn confine(&self, job: &mut Job) {
        let Some(namespace) = job.namespace.clone() else {
            return;
        };
        let hidden = hidden_in(job, &self.members);
        let is_shown = |cluster: &str, object: &Option<ObjectRef>| {
            let is_foreign =
                |object: &ObjectRef| !["", &namespace].contains(&object.namespace.as_str());
            !(hidden.contains(cluster)
                || self.hides_other_namespaces && object.as_ref().is_some_and(is_foreign))
        };
        job.clusters.retain(|name| !hidden.contains(name));
        job.impact
            .retain(|effect| is_shown(&effect.cluster, &effect.object));
        let mut secrets = Vec::new();
        for found in findings(job) {
            if is_shown(&found.cluster, &found.object) {
                found.message = without_names(&found.message, &hidden);
            } else {
                let bare = withheld(found, WITHHELD);
                secrets.push(std::mem::replace(found, bare).message);
            }
        }
        if let Some(error) = &mut job.error {
            // An error's detail quotes its first finding.
            if secrets.iter().any(|message| error.detail.contains(message)) {
                error.detail = WITHHELD.to_owned();
            }
            error
                .clusters
                .retain(|cluster| !hidden.contains(&cluster.name));
        }
        let texts = job.error.iter_mut().map(|error| &mut error.detail);
        let texts = texts
            .chain(&mut job.summary)
            .chain(job.objects.iter_mut().map(|object| &mut object.message))
            .chain(job.impact.iter_mut().flat_map(|effect| &mut effect.message));
        texts.for_each(|text| *text = without_names(text, &hidden));
        // A member may be named like a field or a number, so the request is left out and not rewritten.
        job.request.take_if(|request: &mut Json| {
            without_names(request.as_str(), &hidden) != request.as_str()
        });
    }
}

/// A team may know the members in which its own objects are.
fn hidden_in(job: &Job, out_of_sight: &OutOfSight) -> BTreeSet<String> {
    let of_error = job.error.iter().flat_map(|error| &error.findings);
    let of_approval = job.approval.iter().flat_map(|approval| &approval.findings);
    let findings = job.findings.iter().chain(of_error).chain(of_approval);
    let failed = job.error.iter().flat_map(|error| &error.clusters);
    let mut hidden = out_of_sight.names(
        job.clusters
            .iter()
            .chain(job.impact.iter().map(|effect| &effect.cluster))
            .chain(findings.map(|found| &found.cluster))
            .chain(failed.map(|cluster| &cluster.name)),
    );
    for object in &job.objects {
        hidden.remove(&object.cluster);
    }
    hidden
}

/// Also for the job's starter, since someone else may plan it again while they follow it.
pub(super) fn confine_log(
    job: &Job,
    events: &mut [JobEvent],
    caller: &Caller,
    out_of_sight: &OutOfSight,
) {
    let mut hidden = hidden_in(job, out_of_sight);
    hidden.retain(|name| job.caller != caller.user || !job.clusters.contains(name));
    for event in events {
        event.message = without_names(&event.message, &hidden);
    }
}

/// A job's `clusters` are those of its first plan, which its starter has seen.
pub(super) fn confine_change(
    change: &mut JobTransition,
    caller: &Caller,
    out_of_sight: &OutOfSight,
) {
    let mut hidden = out_of_sight.names(&change.clusters);
    hidden.retain(|name| change.caller != caller.user || !change.clusters.contains(name));
    change.clusters.retain(|name| !hidden.contains(name));
    change.message = without_names(&change.message, &hidden);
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
    use model::cluster_set::ClusterSet;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_not_its_starters_plan_once_another_has_retried_it() {
        let ann = Caller {
            user: "ann".to_owned(),
            groups: Vec::new(),
            impersonated: true,
        };
        let is_hers = |replanned_by: &[&str]| {
            let job = json!({"caller": "ann", "runsAs": "ann", "replannedBy": replanned_by});
            is_planned_by(&serde_json::from_value(job).unwrap(), &ann)
        };
        assert!(is_hers(&[]) && is_hers(&["ann"]));
        assert!(!is_hers(&["root", "ann"]));
    }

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
            "request": {"clusters": ["far"]},
            "summary": "paused in far, placed and faraway",
            "error": {"detail": "STILL_PAUSED: zebra in reached", "clusters": [{"name": "far"}], "findings": places.map(finding)},
            "approval": {"findings": places.map(finding)},
        }))
        .unwrap();
        let shown = |horizon: Horizon| {
            let mut job = job.clone();
            horizon.confine(&mut job);
            job
        };

        // The second list is from after `far` was unjoined.
        for members in [&["reached", "placed", "far"][..], &["reached", "placed"]] {
            let mut confined = shown(Horizon {
                members: OutOfSight {
                    sight: ClusterSet::Only(["reached".to_owned()].into()),
                    members: members.iter().map(|name| (*name).to_owned()).collect(),
                },
                hides_other_namespaces: true,
            });
            assert_eq!(
                confined.summary.take().unwrap(),
                "paused in (hidden), placed and faraway"
            );
            let text = json!(confined).to_string();
            assert!(!text.contains("far") && !text.contains("zebra"), "{text}");
            assert_eq!(confined.impact, job.impact[..2]);
            assert_eq!(confined.findings[..2], job.findings[..2]);
            assert_eq!(confined.findings[3].code, "STILL_PAUSED");
        }
        assert_eq!(shown(Horizon::OPEN), job);
    }
}
