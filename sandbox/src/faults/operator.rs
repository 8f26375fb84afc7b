//! Sees one app's jobs through as a person would: repeats calls, approves, restores lost edits and retries.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::app::App;
use super::history::{Attempt, Field, Goal, History, Kind, NEVER, Revision, present_at};
use super::judge;
use super::scene::Scene;
use crate::object::Object;

/// A step may wait two minutes for Karmada, and so may its undo. One that takes much longer is lost.
const LONGEST_JOB: Duration = Duration::from_secs(360);
/// How long a refusal may be the passing effect of a fault.
const PASSING_REFUSAL: Duration = Duration::from_secs(3);
const REPEAT_PAUSE: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a job that has not succeeded is left as it is, so that any leftover can show itself.
const LINGER: Duration = Duration::from_secs(2);
const RETRIES: usize = 3;

/// A call that starts a job.
pub struct Order {
    pub kind: Kind,
    pub goal: Goal,
    pub method: Method,
    pub path: String,
    pub body: Value,
    /// When the operator thinks better of it. Such a job is retried afterwards.
    pub cancel_after: Option<Duration>,
    /// Cancel it where it asks for approval, and leave it at that.
    pub is_declined: bool,
}

pub struct Operator<'a> {
    pub scene: &'a Scene,
    pub app: Rc<App>,
    pub rng: Rng,
    pub history: History,
    /// An edit to make once a job has failed, which a leftover of that job would overwrite.
    pub hotfix: Option<(String, Field)>,
}

impl Operator<'_> {
    /// Starts a job, and retries it while the gateway allows that. Returns its last attempt.
    pub async fn see_through(&mut self, order: &Order) -> Result<Attempt> {
        let mut started = self.scene.clock.now().await?;
        let id = self.submit(order).await?;
        self.app.jobs.borrow_mut().insert(id.clone());
        if let Some(delay) = order.cancel_after {
            sleep(delay).await;
            // It may be too late, which is the gateway's to say.
            _ = self.steer(&id, "cancel").await;
        }
        for retry in (0..=RETRIES).rev() {
            self.await_end(order, &id, started).await?;
            if self.attempt().job["state"] == "succeeded" {
                break;
            }
            self.look_after_failure(&id).await?;
            started = self.scene.clock.now().await?;
            if order.is_declined || retry == 0 || !self.retry(order, &id).await? {
                break;
            }
        }
        Ok(self.attempt().clone())
    }

    /// Waits until the members show a goal with no rollout under way, and each restored edit is back.
    pub async fn await_rest(&self, goal: &Goal) -> Result<()> {
        let look = || async {
            let history = History {
                sightings: self.scene.witness.sightings(&self.app.namespace),
                ..self.history.clone()
            };
            let present = present_at(&history.sightings, NEVER);
            if let Some(why) = judge::shortfall(goal, &present) {
                bail!("{why}");
            }
            if let Some(unready) = present.iter().find(|seen| !seen.is_ready) {
                bail!("the {:?} in {} is not ready", unready.part, unready.member);
            }
            match judge::restorations(&history).first() {
                Some(missing) => bail!("{}", missing.message),
                None => Ok(()),
            }
        };
        self.scene.persist("the app to come to rest", look).await
    }

    /// Repeats a call that may be repeated, until the gateway has carried it out.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let call = || async {
            let answer = self.ask(method.clone(), path, body).await?;
            answer.map_err(|problem| anyhow!("{}", complaint(&problem)))
        };
        self.scene.persist(&format!("{method} {path}"), call).await
    }

    pub async fn ask(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Result<Value, Value>> {
        let answer = self.scene.replicas.client()?.ask(method, path, body).await;
        // A plan is costly, so one that has failed is not asked for again at once.
        if matches!(answer, Ok(Err(_))) {
            sleep(REPEAT_PAUSE).await;
        }
        answer
    }

    fn attempt(&mut self) -> &mut Attempt {
        let last = self.history.attempts.len() - 1;
        &mut self.history.attempts[last]
    }

    /// Sends the call until it is answered with a job, and then once more, as a client that missed the answer would.
    async fn submit(&self, order: &Order) -> Result<String> {
        let key = format!("{}-{}", self.app.namespace, self.history.attempts.len());
        let separator = if order.path.contains('?') { '&' } else { '?' };
        let path = format!("{}{separator}requestId={key}", order.path);
        let send = || async {
            match self.ask(order.method.clone(), &path, &order.body).await? {
                Ok(answer) => [&answer["id"], &answer["jobId"], &answer["pause"]["id"]]
                    .into_iter()
                    .find_map(|id| id.as_str().map(str::to_owned))
                    .with_context(|| format!("the answer names no job: {answer}")),
                Err(problem) => failed_job(&problem).with_context(|| complaint(&problem)),
            }
        };
        let what = format!("the {} to be accepted", order.kind.name());
        let id = self.scene.persist(&what, send).await?;
        // A second job would show in the roll call.
        _ = timeout(REPEAT_PAUSE, send()).await;
        Ok(id)
    }

    async fn steer(&self, id: &str, verb: &str) -> Result<Result<Value, Value>> {
        self.ask(Method::POST, &format!("/v1/jobs/{id}/{verb}"), &json!({}))
            .await
    }

    async fn job(&self, id: &str) -> Result<Value> {
        let client = self.scene.replicas.client()?;
        timeout(READ_TIMEOUT, client.get(&format!("/v1/jobs/{id}"))).await?
    }

    async fn await_end(&mut self, order: &Order, id: &str, started: Revision) -> Result<()> {
        let earlier = self.history.attempts.iter().filter(|it| it.id() == id);
        let known_events = earlier.map(|attempt| attempt.events.len()).sum();
        self.history.attempts.push(Attempt {
            kind: order.kind,
            goal: order.goal.clone(),
            started,
            ended: NEVER,
            disarmed: NEVER,
            was_restored: false,
            job: json!({"id": id, "state": "not ended"}),
            events: Vec::new(),
        });
        let look = || async {
            let is_listed = self.scene.board.borrow().iter().any(|job| job["id"] == id);
            ensure!(!is_listed, "it is still running");
            let job = self.job(id).await?;
            if job["state"] == "waiting" {
                self.decide(order, id).await?;
            }
            ensure!(has_ended(&job), "it is {}", job["state"].text());
            Ok((job, self.events(id, known_events).await?))
        };
        let what = format!("the {} {id} to end", order.kind.name());
        let (job, events) = match self.scene.within(LONGEST_JOB, &what, look).await {
            Ok(ended) => ended,
            Err(error) => {
                if let Ok(job) = self.job(id).await {
                    self.attempt().job = job;
                }
                return Err(error);
            }
        };

        let ending = &events[events.len() - 1];
        let ended = self.scene.clock.at(ending["time"].text().parse()?).await?;
        // If the job has finished undoing since its end, its error is no longer the one that it ended with.
        let has_other_error = !ending["message"]
            .text()
            .ends_with(job["error"]["detail"].text());
        let kept_undoing = job["stillUndoing"] == true || has_other_error;
        let attempt = self.attempt();
        (attempt.job, attempt.events, attempt.ended) = (job, events, ended);
        if !kept_undoing && !attempt.is_armed() {
            attempt.disarmed = ended;
        }
        let attempt = attempt.clone();
        let mut tally = self.scene.tally.borrow_mut();
        tally.record(&attempt, &self.app.members.borrow());
        Ok(())
    }

    /// Approves a waiting job, or cancels it if going on would need a risk to be accepted.
    async fn decide(&self, order: &Order, id: &str) -> Result<()> {
        let is_refused = |problem: Value| problem["reason"] == "REFUSED";
        if order.is_declined || self.steer(id, "approve").await?.is_err_and(is_refused) {
            _ = self.steer(id, "cancel").await?;
        }
        Ok(())
    }

    /// The events after those that are known, up to the job's next end.
    async fn events(&self, id: &str, known: usize) -> Result<Vec<Value>> {
        let mut events = Vec::<Value>::new();
        let is_whole = |events: &[Value]| {
            events.last().is_some_and(has_ended) && !events.iter().all(has_ended)
        };
        let mut seen = 0;
        let keep = |event| {
            seen += 1;
            if seen > known {
                events.push(event);
            }
            Ok(!is_whole(&events))
        };
        let client = self.scene.replicas.client()?;
        timeout(READ_TIMEOUT, client.follow(&json!({"id": id}), keep)).await??;
        ensure!(is_whole(&events), "its log broke off");
        Ok(events)
    }

    async fn look_after_failure(&mut self, id: &str) -> Result<()> {
        let scene = self.scene;
        let has_lost_edits = self.attempt().findings("EDIT_LOST").next().is_some();
        if !has_lost_edits && let Some((member, field)) = self.hotfix.take() {
            _ = scene.edit(&self.app, &member, field).await;
        }
        while scene.is_stalled() {
            sleep(REPEAT_PAUSE).await;
        }
        if self.attempt().disarmed == NEVER {
            let disarmed = || async {
                let job = self.job(id).await?;
                ensure!(job["stillUndoing"] != true, "{}", complaint(&job["error"]));
                Ok(job)
            };
            let what = format!("the job {id} to finish undoing");
            let job = scene.within(LONGEST_JOB, &what, disarmed).await?;
            let now = scene.clock.now().await?;
            let attempt = self.attempt();
            attempt.job = job;
            if !attempt.is_armed() {
                attempt.disarmed = now;
            }
        }
        sleep(LINGER).await;
        if self.attempt().findings("EDIT_LOST").next().is_some() {
            let path = format!("/v1/jobs/{id}/restore");
            self.call(Method::POST, &path, &json!({})).await?;
            self.attempt().was_restored = true;
        }
        Ok(())
    }

    /// False if the gateway refuses.
    async fn retry(&self, order: &Order, id: &str) -> Result<bool> {
        let read = || self.job(id);
        let before = self.scene.persist("the job's record", read).await?;
        // What is new about an app that Karmada manages is its drift. For any other, it could be an edit.
        let is_managed = !order.kind.adopts() && !order.kind.releases();
        let was_restored = self
            .history
            .attempts
            .last()
            .is_some_and(|it| it.was_restored);
        let accept = [
            is_managed.then_some("NEW_EFFECT"),
            was_restored.then_some("EDIT_LOST"),
        ];
        let body = json!({"accept": Vec::from_iter(accept.into_iter().flatten())});
        let path = format!("/v1/jobs/{id}/retry");
        let began = Instant::now();
        let retry = || async {
            // The answer to the last call may have been lost.
            let job = self.job(id).await?;
            if job["state"] != before["state"] || job["endedAt"] != before["endedAt"] {
                return Ok(true);
            }
            let Err(problem) = self.ask(Method::POST, &path, &body).await? else {
                return Ok(true);
            };
            let is_refused = matches!(problem["reason"].text(), "REFUSED" | "WRONG_JOB_STATE");
            let is_final = is_refused && !is_managed && began.elapsed() > PASSING_REFUSAL;
            ensure!(is_final, "{}", complaint(&problem));
            Ok(false)
        };
        self.scene.persist(&format!("POST {path}"), retry).await
    }
}

/// Of a job, or of one of its events.
fn has_ended(job: &Value) -> bool {
    matches!(job["state"].text(), "succeeded" | "failed" | "cancelled")
}

/// A call that waits for its job names that job at the end of its error.
fn failed_job(problem: &Value) -> Option<String> {
    let (_, id) = problem["detail"].text().rsplit_once(" (job ")?;
    id.strip_suffix(')').map(str::to_owned)
}

pub fn complaint(problem: &Value) -> String {
    let findings = problem["findings"].items().iter();
    let codes: Vec<_> = findings.map(|finding| finding["code"].text()).collect();
    let (reason, detail) = (problem["reason"].text(), problem["detail"].text());
    format!("{reason} {codes:?}: {detail}")
}
