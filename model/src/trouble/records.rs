//! What needs a person among the gateway's own pauses and jobs.

use karmada_gateway_proto::v1::{HealthItem, Job, JobState, Pause};

use super::Trouble;
use crate::CONTROL_PLANE;

pub fn of_pause(pause: &Pause) -> Vec<HealthItem> {
    let id = &pause.id;
    let breaches = pause.breaches.iter().map(|breach| {
        let message = format!("the pause {id} is breached: {}", breach.message);
        let next_step =
            "See what the member has now. Pause again to hold it from here on, or resume.";
        Trouble::PauseBreached.item(breach.object.clone(), &breach.cluster, message, next_step)
    });
    let overdue = pause.overdue.then(|| {
        let message = format!(
            "the pause {id} has expired, and still stands: {}",
            pause.overdue_reason()
        );
        let next_step =
            "Resume it with POST /v1/propagation/resume. A dry run shows what stands in the way.";
        HealthItem {
            since: pause.expires_at,
            ..Trouble::PauseOverdue.item(pause.target.clone(), CONTROL_PLANE, message, next_step)
        }
    });
    let of_it = |item| HealthItem {
        pause_id: Some(id.clone()),
        ..item
    };
    breaches.chain(overdue).map(of_it).collect()
}

pub fn of_job(job: &Job) -> Option<HealthItem> {
    let name = format!("the {} job {} of {}", job.kind, job.id, job.caller);
    let cause = job.error.as_ref().map_or("", |error| &error.detail);
    let (kind, message, next_step) = match job.state() {
        _ if job.still_undoing => (
            Trouble::JobFailed,
            format!("{name} has not been able to take everything back: {cause}"),
            "Remove what stands in its way, and it finishes by itself. To leave the rest as it is, cancel it with giveUp.",
        ),
        JobState::Failed if job.rolled_back_by.is_empty() => (
            Trouble::JobFailed,
            format!("{name} has failed: {cause}"),
            "Read its objects and its log, and then retry it or roll it back.",
        ),
        JobState::Waiting => (
            Trouble::JobWaiting,
            format!("{name} waits for approval"),
            "Read what it would change, and then approve or cancel it.",
        ),
        _ => return None,
    };
    Some(HealthItem {
        since: job.ended_at,
        job_id: Some(job.id.clone()),
        ..kind.item(None, CONTROL_PLANE, message, next_step)
    })
}
