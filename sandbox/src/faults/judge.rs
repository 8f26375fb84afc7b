//! The rules that a run is judged by. Each is a pure function of what was seen.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::history::{Attempt, Field, Goal, History, Kind, Part, Sighting, Standing, present_at};
use crate::object::Object;

/// Edits in members count up from here. An app is installed with lower values.
pub const FIRST_EDIT: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Rule {
    JobLost,
    BrokenLog,
    PodHarmed,
    CapacityDipped,
    ContentChanged,
    UnaskedChange,
    LateWrite,
    FalseSuccess,
    WaveSkipped,
    SilentLoss,
    FalseAlarm,
    NotRestored,
    /// The operator could not bring the app to where it was going.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Violation {
    pub rule: Rule,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.rule, self.message)
    }
}

impl Rule {
    pub fn broken(self, message: String) -> Violation {
        Violation {
            rule: self,
            message,
        }
    }
}

pub fn judge(history: &History) -> Vec<Violation> {
    let rules = [
        logs,
        pods,
        capacity,
        contents,
        changes,
        successes,
        waves,
        lost_edits,
        alarms,
        restorations,
    ];
    rules.iter().flat_map(|rule| rule(history)).collect()
}

/// The gateway's history holds each job that it accepted, and no other: a call that is repeated makes no second job.
pub fn roll_call(accepted: &BTreeSet<String>, recorded: &BTreeSet<String>) -> Vec<Violation> {
    let missing = accepted
        .difference(recorded)
        .map(|id| format!("the job {id} was accepted, and is not in the history"));
    let extra = recorded
        .difference(accepted)
        .map(|id| format!("the job {id} is in the history, and no call was answered with it"));
    let messages = missing.chain(extra);
    messages.map(|text| Rule::JobLost.broken(text)).collect()
}

/// Events count from 1 with no gap, no step is done twice in one attempt, and the log ends as the record does.
fn logs(history: &History) -> Vec<Violation> {
    let mut counts = BTreeMap::new();
    let mut found = Vec::new();
    for attempt in &history.attempts {
        let Some(last) = attempt.events.last() else {
            continue;
        };
        let count = counts.entry(attempt.id()).or_insert(0);
        let mut done = BTreeSet::new();
        let is_sound = attempt.events.iter().zip(*count + 1..).all(|(event, id)| {
            event["id"] == id && (event["message"] != "done" || done.insert(event["step"].text()))
        });
        *count += attempt.events.len();
        if !is_sound || last["state"] != attempt.job["state"] {
            found.push(Rule::BrokenLog.broken(format!(
                "the log of {} has a gap, a repeated step or another end",
                attempt.describe()
            )));
        }
    }
    found
}

/// Each sighting while the app was in the run's care, with the one of the same object before it.
fn transitions(history: &History) -> impl Iterator<Item = (Option<&Sighting>, &Sighting)> {
    let mut latest = BTreeMap::new();
    history
        .sightings
        .iter()
        .map(move |seen| (latest.insert(&seen.uid, seen), seen))
        .filter(|(_, seen)| history.born < seen.revision && seen.revision <= history.retired)
}

fn place(seen: &Sighting) -> String {
    let Sighting {
        part,
        member,
        revision,
        ..
    } = seen;
    format!("the {part:?} in {member} at revision {revision}")
}

/// A pod goes only because its Deployment has gone or has had another pod template. [`changes`] judges those.
fn pods(history: &History) -> Vec<Violation> {
    let is_due = |pod: &Sighting| {
        let first = history.sightings.iter().find(|seen| seen.uid == pod.uid);
        let born = first.map_or(0, |first| first.revision);
        let versions: Vec<_> = (history.sightings.iter())
            .filter(|seen| seen.part == Part::Deployment && seen.member == pod.member)
            .filter(|seen| seen.revision < pod.revision)
            .collect();
        let earlier = versions.iter().filter(|seen| seen.revision < born).count();
        versions[earlier.saturating_sub(1)..].iter().any(|owner| {
            !owner.exists
                || owner.image != pod.image
                || owner.values.get(&Field::Hotfix) != pod.values.get(&Field::Hotfix)
        })
    };
    transitions(history)
        .filter(|(before, seen)| before.is_some_and(|pod| pod.exists) && !seen.exists)
        .filter(|(_, seen)| seen.part == Part::Pod && !is_due(seen))
        .map(|(_, pod)| {
            let message = format!(
                "{} was deleted with no change of its Deployment",
                place(pod)
            );
            Rule::PodHarmed.broken(message)
        })
        .collect()
}

fn ready_pods<'a>(present: &[&'a Sighting]) -> impl Iterator<Item = &'a Sighting> {
    let all = present.iter().copied();
    all.filter(|seen| seen.part == Part::Pod && seen.is_ready)
}

/// Sent back to a pod template that it is just leaving, a member's controller may count pods that it has deleted.
fn has_reverted_hotfix(history: &History, pod: &Sighting) -> bool {
    present_at(&history.sightings, pod.revision)
        .iter()
        .any(|owner| {
            (owner.part, &owner.member) == (Part::Deployment, &pod.member)
                && owner.values.get(&Field::Hotfix) < pod.values.get(&Field::Hotfix)
        })
}

/// Until its deletion is asked for, an app never has fewer ready pods than it began with.
fn capacity(history: &History) -> Vec<Violation> {
    let deletion = history.attempts.iter().find(|it| it.kind == Kind::Deletion);
    let until = deletion.map_or(history.retired, |attempt| attempt.started);
    let dip = transitions(history)
        .filter(|(_, seen)| seen.part == Part::Pod && seen.revision <= until)
        .filter(|(before, _)| before.is_some_and(|pod| pod.exists && pod.is_ready))
        .filter(|(_, seen)| !has_reverted_hotfix(history, seen))
        .find_map(|(_, seen)| {
            let ready = ready_pods(&present_at(&history.sightings, seen.revision)).count();
            (ready < history.capacity).then(|| {
                let wanted = history.capacity;
                format!("{} left {ready} of {wanted} pods ready", place(seen))
            })
        });
    Vec::from_iter(dip.map(|message| Rule::CapacityDipped.broken(message)))
}

/// No job changes more of an object than its image.
fn contents(history: &History) -> Vec<Violation> {
    transitions(history)
        .filter(|(before, seen)| {
            seen.part != Part::Pod && before.is_some_and(|before| before.rest != seen.rest)
        })
        .map(|(_, seen)| Rule::ContentChanged.broken(format!("{} has other content", place(seen))))
        .collect()
}

/// Whether an attempt may still have Karmada write to a member at a revision.
fn may_write(history: &History, attempt: &Attempt, seen: &Sighting) -> bool {
    // What a resume or a wave has released is documented to stay released.
    let has_released = match attempt.kind {
        Kind::Resume => true,
        Kind::Rollout => {
            let wave = attempt.goal.homes.iter().position(|it| *it == seen.member);
            wave.is_some_and(|wave| attempt.job["steps"][wave]["state"] != "pending")
        }
        _ => false,
    };
    // By their order, since an attempt that writes nothing begins at the same revision as the next.
    let mut from_it = history
        .attempts
        .iter()
        .skip_while(|other| !std::ptr::eq(*other, attempt));
    let is_overtaken = from_it.any(|other| other.claims_success() && other.ended < seen.revision);
    attempt.started < seen.revision
        && (seen.revision <= attempt.disarmed || has_released)
        && !is_overtaken
}

/// An object is made, taken over, given an image, let go or deleted only by a job that was asked for that, and
/// only until the job has ended or said that it is disarmed.
fn changes(history: &History) -> Vec<Violation> {
    let is_asked_for = |attempt: &Attempt, seen: &Sighting| {
        let wanted = attempt.goal.standing(&seen.member, seen.part);
        let is_taken_back = attempt.kind.relocates() && !attempt.claims_success() && !seen.exists;
        wanted == seen.standing() || is_taken_back
    };
    let mut found = Vec::new();
    for (before, seen) in transitions(history) {
        let before = before.and_then(Sighting::standing);
        let mut attempts = history.attempts.iter();
        if seen.part == Part::Pod
            || before == seen.standing()
            || attempts.any(|it| is_asked_for(it, seen) && may_write(history, it, seen))
        {
            continue;
        }
        let change = format!(
            "{} went from {} to {}",
            place(seen),
            words(&before),
            words(&seen.standing())
        );
        let mut attempts = history.attempts.iter();
        found.push(match attempts.rfind(|it| it.started < seen.revision) {
            Some(last) if last.ended < seen.revision => {
                let job = last.describe();
                Rule::LateWrite.broken(format!("{change}, after {job} had ended"))
            }
            Some(last) => {
                Rule::UnaskedChange.broken(format!("{change}, during {}", last.describe()))
            }
            None => Rule::UnaskedChange.broken(format!("{change}, before any job")),
        });
    }
    found
}

fn words(standing: &Option<Standing>) -> String {
    let Some(Standing { is_managed, image }) = standing else {
        return "absent".to_owned();
    };
    let management = if *is_managed { "managed" } else { "unmanaged" };
    format!("{management} {image}").trim_end().to_owned()
}

/// The first way in which the objects fall short of a goal.
pub fn shortfall(goal: &Goal, present: &[&Sighting]) -> Option<String> {
    let members: BTreeSet<_> = (present.iter().map(|seen| &seen.member))
        .chain(&goal.homes)
        .collect();
    members.into_iter().find_map(|member| {
        [Part::Deployment, Part::ConfigMap].iter().find_map(|part| {
            let seen = present
                .iter()
                .find(|seen| seen.member == *member && seen.part == *part);
            let found = seen.and_then(|seen| seen.standing());
            let wanted = goal.standing(member, *part);
            (found != wanted).then(|| {
                let [found, wanted] = [found, wanted].each_ref().map(words);
                format!("the {part:?} in {member} is {found}, and not {wanted}")
            })
        })
    })
}

/// The first of these members that lacks ready pods of the goal's image, or has others.
fn unhealthy(
    goal: &Goal,
    members: &[String],
    replicas: usize,
    present: &[&Sighting],
) -> Option<String> {
    members.iter().find_map(|member| {
        let (new, old): (Vec<_>, Vec<_>) = ready_pods(present)
            .filter(|pod| pod.member == *member)
            .partition(|pod| pod.image == goal.image);
        (new.len() < replicas || !old.is_empty()).then(|| {
            format!(
                "{member} has {} of {replicas} pods of {} ready, and {} others",
                new.len(),
                goal.image,
                old.len()
            )
        })
    })
}

/// When a job says that it has succeeded, the members already show all that it promises.
fn successes(history: &History) -> Vec<Violation> {
    let contradiction = |attempt: &Attempt| {
        let Attempt { kind, goal, .. } = attempt;
        let present = present_at(&history.sightings, attempt.ended);
        let promises_health = kind.relocates() || matches!(kind, Kind::Rollout | Kind::Undo);
        let sickness = unhealthy(goal, &goal.homes, history.replicas, &present);
        let stray = ready_pods(&present)
            .find(|pod| kind.relocates() && !goal.homes.contains(&pod.member))
            .map(|pod| format!("a pod still runs in {}", pod.member));
        let why = shortfall(goal, &present)
            .or(sickness.filter(|_| promises_health))
            .or(stray)?;
        let (job, end) = (attempt.describe(), attempt.ended);
        Some(Rule::FalseSuccess.broken(format!("{job} ended by revision {end}, when {why}")))
    };
    let claims = history.attempts.iter().filter(|it| it.claims_success());
    claims.filter_map(contradiction).collect()
}

/// A wave gets the new image only once the waves before it are healthy with it.
fn waves(history: &History) -> Vec<Violation> {
    let skip = |seen: &Sighting| {
        let mut attempts = history.attempts.iter();
        let rollout = attempts.rfind(|attempt| attempt.started < seen.revision)?;
        let Attempt { kind, goal, .. } = rollout;
        let wave = goal.homes.iter().position(|home| *home == seen.member)?;
        let present = present_at(&history.sightings, seen.revision);
        let why = unhealthy(goal, &goal.homes[..wave], history.replicas, &present)
            .filter(|_| *kind == Kind::Rollout)?;
        let (object, job) = (place(seen), rollout.describe());
        Some(Rule::WaveSkipped.broken(format!("{job} changed {object}, when {why}")))
    };
    transitions(history)
        .filter(|(before, seen)| before.is_some_and(|before| before.image != seen.image))
        .filter_map(|(_, seen)| skip(seen))
        .collect()
}

/// An edit in a member that was overwritten.
struct Loss<'a> {
    field: Field,
    value: u64,
    by: &'a Sighting,
    /// False if Karmada merely corrected the drift of an object that it manages, as it is documented to.
    is_jobs_doing: bool,
}

impl Loss<'_> {
    fn is_named_in(&self, finding: &Value) -> bool {
        finding["cluster"] == self.by.member.as_str()
            && finding["object"].kind() == format!("{:?}", self.by.part)
            && (finding["differences"].to_string()).contains(&self.value.to_string())
    }

    fn is_reported_by(&self, attempt: &Attempt) -> bool {
        let mut findings = attempt.findings("EDIT_LOST");
        findings.any(|finding| self.is_named_in(finding))
    }

    fn describe(&self) -> String {
        let Self { field, value, .. } = self;
        format!("the edit {field:?}={value} of {}", place(self.by))
    }
}

fn losses(history: &History) -> Vec<Loss<'_>> {
    let mut found = Vec::new();
    for (before, by) in transitions(history).filter(|(_, seen)| seen.part != Part::Pod) {
        for (&field, &value) in before.iter().flat_map(|before| &before.values) {
            if value < FIRST_EDIT || by.values.get(&field).is_some_and(|now| *now >= value) {
                continue;
            }
            let mut all = history.sightings.iter();
            let edit =
                all.find(|seen| seen.uid == by.uid && seen.values.get(&field) == Some(&value));
            found.push(Loss {
                field,
                value,
                by,
                is_jobs_doing: !by.is_managed || edit.is_some_and(|edit| !edit.is_managed),
            });
        }
    }
    found
}

/// If a takeover or a release overwrites an edit, the job fails and names it before any job succeeds. A job that
/// has ended may do so only while it says that it is still armed.
fn lost_edits(history: &History) -> Vec<Violation> {
    let silence = |loss: &Loss| {
        let revision = loss.by.revision;
        let mut attempts = history.attempts.iter();
        if attempts.any(|attempt| attempt.ended < revision && revision <= attempt.disarmed) {
            return None;
        }
        let mut later = history.attempts.iter().filter(|it| revision <= it.ended);
        let message = match later.find(|it| it.claims_success() || loss.is_reported_by(it)) {
            Some(attempt) if !attempt.claims_success() => return None,
            Some(attempt) => format!("and {} does not say so", attempt.describe()),
            None => "and no job says so".to_owned(),
        };
        Some(Rule::SilentLoss.broken(format!("{} was overwritten, {message}", loss.describe())))
    };
    let losses = losses(history);
    let blamed = losses.iter().filter(|loss| loss.is_jobs_doing);
    blamed.filter_map(silence).collect()
}

/// A job reports no edit as lost that was not.
fn alarms(history: &History) -> Vec<Violation> {
    let losses = losses(history);
    let is_false = |finding: &Value| !losses.iter().any(|loss| loss.is_named_in(finding));
    (history.attempts.iter())
        .filter(|attempt| attempt.findings("EDIT_LOST").any(is_false))
        .map(|attempt| {
            let job = attempt.describe();
            Rule::FalseAlarm.broken(format!("{job} reports a lost edit that no member shows"))
        })
        .collect()
}

/// An edit that the gateway says it has put back comes back.
pub fn restorations(history: &History) -> Vec<Violation> {
    let is_promised = |loss: &Loss| {
        let mut attempts = history.attempts.iter();
        attempts.any(|attempt| attempt.was_restored && loss.is_reported_by(attempt))
    };
    let is_back = |loss: &Loss| {
        history.sightings.iter().any(|seen| {
            seen.uid == loss.by.uid
                && seen.revision > loss.by.revision
                && seen.values.get(&loss.field) >= Some(&loss.value)
        })
    };
    losses(history)
        .iter()
        .filter(|loss| is_promised(loss) && !is_back(loss))
        .map(|loss| {
            let edit = loss.describe();
            Rule::NotRestored.broken(format!("{edit} was restored, and has not come back"))
        })
        .collect()
}
