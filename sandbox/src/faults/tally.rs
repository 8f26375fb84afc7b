//! Counts the faults that struck a job in progress, as the jobs' own logs tell afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::history::{Attempt, Kind};
use crate::object::Object;

/// Where a job is while it takes its steps back.
const UNDO: &str = "(undo)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fault {
    KillReplica,
    FreezeReplica,
    FreezeKarmada,
    StallKarmada,
    FreezeMember,
    CrashDatabase,
    RestartApiServer,
    EditInMember,
}

/// Each with its column's heading, and its description.
const FAULTS: [(Fault, &str, &str); 8] = [
    (Fault::KillReplica, "kill", "kill -9 of a replica"),
    (Fault::FreezeReplica, "freeze", "freeze of a replica"),
    (
        Fault::FreezeKarmada,
        "karmada",
        "freeze of a Karmada controller",
    ),
    (
        Fault::StallKarmada,
        "stall",
        "the same, past the jobs' timeouts",
    ),
    (Fault::FreezeMember, "member", "freeze of a member"),
    (Fault::CrashDatabase, "db", "database outage"),
    (Fault::RestartApiServer, "api", "kill -9 of an API server"),
    (Fault::EditInMember, "edit", "edit in a member"),
];

/// The jobs that a fault can have touched.
#[derive(Clone, Debug, Serialize)]
pub enum Reach {
    All,
    /// Those that need the scheduler.
    Scheduled,
    Member(String),
    Jobs(Vec<String>),
}

/// One fault as it was dealt.
#[derive(Clone, Debug, Serialize)]
pub struct Blow {
    pub fault: Fault,
    pub what: String,
    #[serde(serialize_with = "as_text")]
    pub time: Timestamp,
    #[serde(skip)]
    pub reach: Reach,
}

fn as_text<S: serde::Serializer>(time: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(time)
}

/// A blow, by its index, and a job that it struck.
struct Hit {
    blow: usize,
    job: String,
    kind: Kind,
    step: String,
}

#[derive(Default)]
pub struct Tally {
    blows: Vec<Blow>,
    hits: Vec<Hit>,
    /// The steps of each kind in their order, with those that nothing struck.
    steps: BTreeMap<Kind, Vec<String>>,
    endings: BTreeMap<(Kind, String), usize>,
    /// Why attempts failed, with how many did and the words of the first.
    causes: BTreeMap<String, (usize, String)>,
}

impl Tally {
    pub fn deal(&mut self, blow: Blow) {
        self.blows.push(blow);
    }

    /// Takes in an attempt that has ended, which worked on these members.
    pub fn record(&mut self, attempt: &Attempt, members: &[String]) {
        let Attempt { kind, job, .. } = attempt;
        let timeline = timeline(&attempt.events);
        let steps = self.steps.entry(*kind).or_default();
        let planned = job["steps"].items().iter().map(|step| step["name"].text());
        let has_undone = timeline.iter().any(|(_, step)| *step == Some(UNDO));
        // Some steps are optional, so a new one goes right after the one before it.
        let mut next = 0;
        for step in planned {
            match steps.iter().position(|known| known == step) {
                Some(index) => next = index,
                None => steps.insert(next, step.to_owned()),
            }
            next += 1;
        }
        if has_undone && !steps.iter().any(|known| known == UNDO) {
            steps.push(UNDO.to_owned());
        }
        for (index, blow) in self.blows.iter().enumerate() {
            let is_reached = match &blow.reach {
                Reach::All => true,
                Reach::Scheduled => kind.adopts() || kind.relocates() || *kind == Kind::Unjoin,
                Reach::Member(member) => members.contains(member),
                Reach::Jobs(jobs) => jobs.iter().any(|job| job == attempt.id()),
            };
            let moment = timeline.iter().rfind(|(time, _)| *time <= blow.time);
            if is_reached && let Some((_, Some(step))) = moment {
                self.hits.push(Hit {
                    blow: index,
                    job: attempt.id().to_owned(),
                    kind: *kind,
                    step: (*step).to_owned(),
                });
            }
        }
        let ending = (*kind, job["state"].text().to_owned());
        *self.endings.entry(ending).or_default() += 1;
        if job["state"] == "failed" {
            let (reason, detail) = (job["error"]["reason"].text(), job["error"]["detail"].text());
            let code = job["error"]["findings"][0]["code"].as_str();
            let cause = format!("{} {}", kind.name(), code.unwrap_or(reason));
            self.causes.entry(cause).or_insert((0, detail.to_owned())).0 += 1;
        }
    }

    /// The faults that struck, each counted once.
    pub fn struck(&self) -> usize {
        self.count(|_| true)
    }

    pub fn has_struck(&self, kind: Kind) -> bool {
        self.hits.iter().any(|hit| hit.kind == kind)
    }

    pub fn attempts(&self) -> usize {
        self.endings.values().sum()
    }

    /// What struck a job, and in which step.
    pub fn blows_to(&self, job: &str) -> impl Iterator<Item = (&Blow, &str)> {
        let hits = self.hits.iter().filter(move |hit| hit.job == job);
        hits.map(|hit| (&self.blows[hit.blow], hit.step.as_str()))
    }

    pub fn blows(&self) -> &[Blow] {
        &self.blows
    }

    fn count(&self, is_meant: impl Fn(&Hit) -> bool) -> usize {
        let hits = self.hits.iter().filter(|hit| is_meant(hit));
        hits.map(|hit| hit.blow).collect::<BTreeSet<_>>().len()
    }

    pub fn print(&self, out: &mut impl Write) -> Result<()> {
        let is_a = |hit: &Hit, fault| self.blows[hit.blow].fault == fault;
        writeln!(out, "\n{:<44}{:>7}{:>14}", "Fault", "Dealt", "Struck a job")?;
        for (fault, heading, description) in FAULTS {
            let dealt = self.blows.iter().filter(|blow| blow.fault == fault).count();
            let struck = self.count(|hit| is_a(hit, fault));
            writeln!(out, "{heading:<9}{description:<35}{dealt:>7}{struck:>14}")?;
        }
        let (dealt, struck) = (self.blows.len(), self.struck());
        writeln!(out, "{:<44}{dealt:>7}{struck:>14}", "all")?;

        writeln!(
            out,
            "\nA fault that struck several jobs is in several rows."
        )?;
        let headings = FAULTS
            .map(|(_, heading, _)| format!("{heading:>8}"))
            .concat();
        writeln!(out, "{:<11}{:<11}{headings}{:>8}", "Job", "Step", "all")?;
        for (kind, steps) in &self.steps {
            for step in steps {
                let is_here = |hit: &Hit| hit.kind == *kind && hit.step == *step;
                let cell = |fault| self.count(|hit| is_here(hit) && is_a(hit, fault));
                let cells = FAULTS
                    .map(|(fault, ..)| format!("{:>8}", cell(fault)))
                    .concat();
                let (kind, all) = (kind.name(), self.count(is_here));
                writeln!(out, "{kind:<11}{step:<11}{cells}{all:>8}")?;
            }
        }

        let states = ["succeeded", "failed", "cancelled"];
        let headings = states.map(|state| format!("{state:>11}")).concat();
        writeln!(out, "\n{:<11}{headings}", "Attempts")?;
        for kind in self.steps.keys() {
            let count = |state: &str| self.endings.get(&(*kind, state.to_owned())).unwrap_or(&0);
            let cells = states.map(|state| format!("{:>11}", count(state))).concat();
            writeln!(out, "{:<11}{cells}", kind.name())?;
        }
        writeln!(out, "\nWhy attempts failed, with an example")?;
        for (cause, (count, example)) in &self.causes {
            writeln!(out, "{cause:<28}{count:>5}  {example}")?;
        }
        Ok(())
    }
}

/// From each event on, the step that the job is in. None while it is queued, waiting, between steps or over.
fn timeline(events: &[Value]) -> Vec<(Timestamp, Option<&str>)> {
    let ending = events.last().map_or("", |last| last["message"].text());
    let mut current = None;
    let mut timeline = Vec::new();
    for event in events {
        let (step, message) = (event["step"].text(), event["message"].text());
        current = match message {
            _ if event["state"] != "running" => None,
            _ if step.is_empty() || current == Some(UNDO) => current,
            "started" => Some(step),
            "done" => None,
            _ if message.starts_with("trying again") => current,
            // A step that fails logs its error, and the job ends with the same words.
            _ if ending.contains(message.split_once(": ").map_or(message, |(_, rest)| rest)) => {
                Some(UNDO)
                    .filter(|_| !ending.starts_with("succeeded"))
                    .or(current)
            }
            _ => current,
        };
        timeline.extend(event["time"].text().parse().map(|time| (time, current)));
    }
    timeline
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::faults::history::Goal;

    #[test]
    fn only_a_fault_that_reaches_a_job_in_a_step_counts() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let events = [
            (10, "queued", "", "queued"),
            (20, "running", "stage", "started"),
            (30, "running", "stage", "done"),
            (30, "waiting", "", "waiting for approval"),
            (40, "running", "prove", "started"),
            (50, "running", "prove", "a: it differs"),
            (60, "failed", "", "failed: it differs"),
        ];
        let event = |(second, state, step, message)| json!({"time": time(second).to_string(), "state": state, "step": step, "message": message});
        let attempt = Attempt {
            kind: Kind::Migration,
            goal: Goal {
                homes: Vec::new(),
                parts: Vec::new(),
                is_managed: true,
                image: String::new(),
            },
            started: 0,
            ended: 0,
            disarmed: 0,
            was_restored: false,
            job: json!({"id": "j", "state": "failed"}),
            events: events.map(event).into(),
        };
        let mut tally = Tally::default();
        for (second, reach) in [
            (15, Reach::All),
            (25, Reach::All),
            (26, Reach::Member("b".to_owned())),
            (27, Reach::Jobs(vec!["other".to_owned()])),
            (35, Reach::All),
            (45, Reach::Member("a".to_owned())),
            (55, Reach::Jobs(vec!["j".to_owned()])),
            (65, Reach::All),
        ] {
            tally.deal(Blow {
                fault: Fault::KillReplica,
                what: String::new(),
                time: time(second),
                reach,
            });
        }
        tally.record(&attempt, &["a".to_owned()]);
        let hits: Vec<_> = (tally.blows_to("j"))
            .map(|(blow, step)| (blow.time.as_second(), step))
            .collect();
        assert_eq!(hits, [(25, "stage"), (45, "prove"), (55, UNDO)]);
        assert_eq!(tally.struck(), 3);
    }
}
