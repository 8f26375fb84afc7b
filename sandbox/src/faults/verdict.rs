//! Holds each app's history against the rules, and keeps the evidence of what breaks them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::history::{History, NEVER};
use super::judge::{self, Rule, Violation};
use super::scene::Scene;
use crate::object::Object;

pub struct Verdict<'a, W> {
    scene: &'a Scene,
    out: &'a RefCell<W>,
    evidence: PathBuf,
    histories: RefCell<Vec<History>>,
    /// Each with its app.
    violations: RefCell<BTreeSet<(String, Violation)>>,
}

impl<'a, W: Write> Verdict<'a, W> {
    pub fn new(scene: &'a Scene, out: &'a RefCell<W>, evidence: &Path) -> Self {
        Self {
            scene,
            out,
            evidence: evidence.to_owned(),
            histories: RefCell::default(),
            violations: RefCell::default(),
        }
    }

    /// Judges a life as soon as it has ended, so that a long run tells early.
    pub async fn hear(&self, mut history: History, outcome: Result<()>) -> Result<()> {
        let now = self.scene.clock.now().await?;
        let mut stuck = None;
        if let Err(error) = outcome {
            let is_lost = history.attempts.last().is_some_and(|it| it.ended == NEVER);
            let rule = if is_lost { Rule::JobLost } else { Rule::Stuck };
            stuck = Some(rule.broken(format!("{error:#}")));
            history.retired = history.retired.min(now);
        }
        self.scene.witness.catch_up().await?;
        let so_far = History {
            retired: history.retired.min(now),
            ..history.clone()
        };
        self.histories.borrow_mut().push(history);
        self.judge(so_far, stuck)
    }

    /// Judges every life again, for what was written after its end. Returns how many violations there were in all.
    pub async fn conclude(&self) -> Result<usize> {
        let scene = self.scene;
        let recorded = scene
            .persist("the history of jobs", || self.recorded_jobs())
            .await?;
        let apps = scene.apps.take();
        let accepted = apps.iter().flat_map(|app| app.jobs.take()).collect();
        for violation in judge::roll_call(&accepted, &recorded) {
            self.announce("the run", violation)?;
        }

        scene.witness.catch_up().await?;
        for history in self.histories.take() {
            self.judge(history, None)?;
        }
        Ok(self.violations.borrow().len())
    }

    /// Keeps the faults, and the logs of the servers and of every replica, which would go with the fleet.
    pub fn keep_logs(&self) -> Result<()> {
        let Scene {
            fleet, replicas, ..
        } = self.scene;
        self.keep("faults", &json!(self.scene.tally.borrow().blows()))?;
        for folder in [&fleet.dir().join("logs"), &replicas.data_dir] {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if entry.path().extension().is_some_and(|end| end == "log") {
                    fs::copy(entry.path(), self.evidence.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }

    async fn recorded_jobs(&self) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        let mut path = "/v1/jobs".to_owned();
        loop {
            let client = self.scene.replicas.client()?;
            let page = client.get(&path).await?;
            ids.extend(
                page["items"]
                    .items()
                    .iter()
                    .map(|job| job["id"].text().to_owned()),
            );
            let token = page["nextPageToken"].text();
            if token.is_empty() {
                return Ok(ids);
            }
            path = format!("/v1/jobs?pageToken={token}");
        }
    }

    fn judge(&self, mut history: History, stuck: Option<Violation>) -> Result<()> {
        history.sightings = self.scene.witness.sightings(&history.app);
        let mut has_news = false;
        for violation in stuck.into_iter().chain(judge::judge(&history)) {
            has_news |= self.announce(&history.app, violation)?;
        }
        if !has_news {
            return Ok(());
        }
        let tally = self.scene.tally.borrow();
        let jobs: BTreeSet<_> = history.attempts.iter().map(|it| it.id()).collect();
        let mut faults = Vec::new();
        for job in jobs {
            let blows = tally.blows_to(job);
            faults
                .extend(blows.map(|(blow, step)| json!({"job": job, "step": step, "blow": blow})));
        }
        let file = self.keep(&history.app, &json!({"faults": faults, "history": history}))?;
        let mut out = self.out.borrow_mut();
        Ok(writeln!(
            out,
            "  Its jobs, their faults and what the members showed are in {}",
            file.display()
        )?)
    }

    /// False if it is known already.
    fn announce(&self, app: &str, violation: Violation) -> Result<bool> {
        let line = format!("VIOLATION in {app}: {violation}");
        let is_new = self
            .violations
            .borrow_mut()
            .insert((app.to_owned(), violation));
        if is_new {
            writeln!(self.out.borrow_mut(), "{line}")?;
        }
        Ok(is_new)
    }

    fn keep(&self, name: &str, evidence: &serde_json::Value) -> Result<PathBuf> {
        let file = self.evidence.join(format!("{name}.json"));
        fs::create_dir_all(&self.evidence)
            .and_then(|()| fs::write(&file, format!("{evidence:#}\n")))
            .with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}
