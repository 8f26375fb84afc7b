//! The random life of one app: adopted, released in waves, moved, let go, and at last deleted.

use std::fs;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};

use super::app::{App, NAME, image};
use super::history::{Attempt, Field, Goal, History, Kind, NEVER, Part};
use super::kubefed;
use super::operator::{Operator, Order, complaint};
use super::scene::{RETIRING, SHARED, Scene};
use crate::Mode;
use crate::object::{Object, stub};

/// How often an app's adoption, or its release, is started afresh.
const ROUNDS: usize = 4;
/// For pauses, waves and moves, so that they fail in a stall.
const TIMEOUT: &str = "60s";

pub struct Life<'a> {
    scene: &'a Scene,
    operator: Operator<'a>,
    /// What the members show between two stages.
    state: Goal,
    versions: usize,
}

impl<'a> Life<'a> {
    /// An app in the member that is drained and unjoined, or else in one or both of the others.
    pub fn new(scene: &'a Scene, namespace: String, is_retiring: bool, mut rng: Rng) -> Self {
        let homes = match rng.usize(..4) {
            _ if is_retiring => &[RETIRING][..],
            one @ (0 | 1) => &SHARED[one..=one],
            _ => &SHARED,
        };
        let app = Rc::new(App::new(namespace, rng.usize(1..=2)));
        scene.apps.borrow_mut().push(app.clone());
        let history = History {
            app: app.namespace.clone(),
            replicas: app.replicas,
            capacity: app.replicas * homes.len(),
            born: NEVER,
            retired: NEVER,
            attempts: Vec::new(),
            sightings: Vec::new(),
        };
        Self {
            scene,
            operator: Operator {
                scene,
                app,
                rng,
                history,
                hotfix: None,
            },
            state: Goal {
                homes: homes.iter().map(|home| (*home).to_owned()).collect(),
                parts: vec![Part::Deployment, Part::ConfigMap],
                is_managed: false,
                image: image(1),
            },
            versions: 1,
        }
    }

    pub fn into_history(self) -> History {
        self.operator.history
    }

    /// Fails if the app cannot be brought to where it was going.
    pub async fn live(&mut self) -> Result<()> {
        let (scene, app) = (self.scene, self.app());
        for home in &self.state.homes {
            let member = scene.fleet.member(home)?;
            let install = || app.install(member);
            scene.persist("the app to be installed", install).await?;
        }
        self.operator.await_rest(&self.state).await?;
        scene.witness.catch_up().await?;
        self.operator.history.born = scene.clock.now().await?;
        if self.state.homes == [RETIRING] {
            return self.retire_member().await;
        }

        while self.goes_on() {
            let adoption = self.adopt().await?;
            for _ in 0..self.operator.rng.usize(..=2) {
                match self.operator.rng.u8(..3) {
                    _ if !self.goes_on() => return Ok(()),
                    0 | 1 if self.state.homes.len() == 1 && self.can_move() => {
                        self.move_and_return().await?
                    }
                    _ => self.release_version().await?,
                }
            }
            match self.operator.rng.u8(..4) {
                _ if !self.goes_on() => {}
                0 => return self.delete().await,
                1 => self.let_go(None).await?,
                _ => self.let_go(Some(adoption.id())).await?,
            }
        }
        Ok(())
    }

    fn app(&self) -> Rc<App> {
        self.operator.app.clone()
    }

    fn goes_on(&self) -> bool {
        !self.scene.is_over.get()
    }

    /// The stand-in ignores the pins of a move.
    fn can_move(&self) -> bool {
        self.scene.fleet.mode() == Mode::Real
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.operator.rng.u8(..odds) == 0
    }

    /// Begins a stage that leads to `goal`, and deals out the edits that it may meet.
    ///
    /// Each field is edited once at most, so that restoring one edit cannot overwrite another.
    fn begin(&mut self, goal: &Goal) {
        let Operator {
            app, rng, hotfix, ..
        } = &mut self.operator;
        let mut members = [&self.state.homes[..], &goal.homes].concat();
        members.sort();
        members.dedup();
        let mut fields = [Field::Setting, Field::HistoryLimit, Field::Hotfix];
        rng.shuffle(&mut fields);
        let mut edits = fields
            .map(|field| (members[rng.usize(..members.len())].clone(), field))
            .to_vec();
        *hotfix = edits.pop();
        edits.truncate(rng.usize(1..=2));
        app.edits.replace(edits);
        app.members.replace(members);
    }

    async fn arrive(&mut self, goal: Goal) -> Result<()> {
        self.operator.app.edits.take();
        self.operator.await_rest(&goal).await?;
        self.state = goal;
        Ok(())
    }

    fn order(&mut self, kind: Kind, goal: &Goal, path: &str, body: Value) -> Order {
        let is_cancelled =
            !matches!(kind, Kind::Pause | Kind::Resume | Kind::Deletion) && self.one_in(10);
        let delay = Duration::from_millis(self.operator.rng.u64(..2000));
        Order {
            kind,
            goal: goal.clone(),
            method: match kind {
                Kind::Deletion | Kind::Unjoin => Method::DELETE,
                _ => Method::POST,
            },
            path: path.to_owned(),
            body,
            cancel_after: is_cancelled.then_some(delay),
            is_declined: false,
        }
    }

    async fn attempt(
        &mut self,
        kind: Kind,
        goal: &Goal,
        path: &str,
        body: Value,
    ) -> Result<Attempt> {
        let order = self.order(kind, goal, path, body);
        self.operator.see_through(&order).await
    }

    /// A stage of one job, which must succeed in the end.
    async fn stage(&mut self, kind: Kind, goal: Goal, path: &str, body: Value) -> Result<Attempt> {
        self.begin(&goal);
        let attempt = self.attempt(kind, &goal, path, body).await?;
        if attempt.job["state"] != "succeeded" {
            let why = complaint(&attempt.job["error"]);
            bail!("no retry helped {}: {why}", attempt.describe());
        }
        self.arrive(goal).await?;
        Ok(attempt)
    }

    async fn has_template(&self) -> Result<bool> {
        let (plane, app) = (self.scene.fleet.control_plane(), self.app());
        let look = || async {
            Ok(plane.fetch(&app.deployment()).await?.is_some()
                || plane.fetch(&app.config_map()).await?.is_some())
        };
        self.scene.persist("the control plane", look).await
    }

    /// Migrates the app, or hands it over. A job that cannot be retried is rolled back, and another is started.
    async fn adopt(&mut self) -> Result<Attempt> {
        let (scene, app, homes) = (self.scene, self.app(), self.state.homes.clone());
        let goal = Goal {
            is_managed: true,
            ..self.state.clone()
        };
        if self.one_in(3) {
            let federate = || kubefed::federate(&scene.fleet, &app, &homes);
            scene.persist("the app to be federated", federate).await?;
        }
        self.begin(&goal);
        for _ in 0..ROUNDS {
            let is_federated = || kubefed::is_federated(&scene.fleet, &app);
            let mut body = json!({"namespace": app.namespace, "requireApproval": self.one_in(6)});
            let (kind, path) = if scene.persist("KubeFed's host", is_federated).await? {
                body["host"] = kubefed::HOST.into();
                body["all"] = true.into();
                (Kind::Handover, "/v1/kubefed/migrations")
            } else {
                let unlabel = || kubefed::unlabel(&scene.fleet, &app, &homes);
                scene.persist("KubeFed's label to go", unlabel).await?;
                body["clusters"] = json!(homes);
                body["resources"] = json!([{"type": "deploy", "name": NAME}]);
                (Kind::Migration, "/v1/migrations")
            };
            let attempt = self.attempt(kind, &goal, path, body).await?;
            if attempt.claims_success() {
                self.arrive(goal).await?;
                return Ok(attempt);
            }
            if self.has_template().await? {
                self.release(Some(attempt.id())).await?;
            }
        }
        bail!("{ROUNDS} jobs in a row could not adopt the app")
    }

    async fn let_go(&mut self, adoption: Option<&str>) -> Result<()> {
        let goal = Goal {
            is_managed: false,
            ..self.state.clone()
        };
        self.begin(&goal);
        self.release(adoption).await?;
        self.arrive(goal).await
    }

    /// Rolls an adoption back, or with none releases the app by name.
    async fn release(&mut self, adoption: Option<&str>) -> Result<()> {
        let goal = Goal {
            is_managed: false,
            ..self.state.clone()
        };
        for _ in 0..ROUNDS {
            let attempt = match adoption {
                Some(id) => {
                    let path = format!("/v1/jobs/{id}/rollback");
                    self.attempt(Kind::Rollback, &goal, &path, json!({}))
                        .await?
                }
                None => {
                    let resources = [json!({"type": "deploy", "name": NAME})];
                    let body = json!({"namespace": self.app().namespace, "resources": resources});
                    self.attempt(Kind::Release, &goal, "/v1/migrations/release", body)
                        .await?
                }
            };
            if attempt.claims_success() || !self.has_template().await? {
                return Ok(());
            }
        }
        bail!("{ROUNDS} jobs in a row could not release the app")
    }

    /// Pauses, gives the template a new image, and then resumes, rolls out, or rolls out and takes that back.
    async fn release_version(&mut self) -> Result<()> {
        let old = self.state.clone();
        let body = json!({"workload": self.app().workload(), "timeout": TIMEOUT});
        let pause = self
            .stage(Kind::Pause, old.clone(), "/v1/propagation/pause", body)
            .await?;
        let resume = json!({"workload": self.app().workload(), "timeout": TIMEOUT});
        let mut new = old.clone();
        // A pause that is not confirmed may not hold yet.
        if pause.claims_success() {
            self.versions += 1;
            new.image = image(self.versions);
            self.set_image(&new.image).await?;
        }
        if !pause.claims_success() || self.one_in(3) {
            let resuming = self.stage(Kind::Resume, new, "/v1/propagation/resume", resume);
            return resuming.await.map(drop);
        }

        // A pause that was resumed after a crash cannot keep the version of an object that was edited in a member meanwhile.
        let is_kept = !pause.job["summary"].text().contains("no version of");
        let is_undone = self.one_in(2) && is_kept;
        let is_declined = is_undone && new.homes.len() > 1 && self.one_in(2);
        let waves: Vec<_> = new
            .homes
            .iter()
            .map(|home| json!({"clusters": [home]}))
            .collect();
        let body = json!({"pauseId": pause.id(), "waves": waves, "timeout": TIMEOUT, "requireApproval": is_declined || self.one_in(4)});
        let rollout = if is_declined {
            self.begin(&new);
            let order = Order {
                is_declined,
                cancel_after: None,
                ..self.order(Kind::Rollout, &new, "/v1/rollouts", body)
            };
            self.operator.see_through(&order).await?
        } else {
            self.stage(Kind::Rollout, new, "/v1/rollouts", body).await?
        };
        if is_undone {
            let path = format!("/v1/jobs/{}/rollback", rollout.id());
            let body = json!({"timeout": TIMEOUT});
            self.stage(Kind::Undo, old.clone(), &path, body).await?;
            if self.is_paused().await? {
                self.stage(Kind::Resume, old, "/v1/propagation/resume", resume)
                    .await?;
            }
        }
        Ok(())
    }

    async fn is_paused(&self) -> Result<bool> {
        let path = format!("/v1/propagation/pauses?namespace={}", self.app().namespace);
        let pauses = self.operator.call(Method::GET, &path, &Value::Null).await?;
        let is_ours = |pause: &Value| pause["external"] != true;
        Ok(pauses["items"].items().iter().any(is_ours))
    }

    async fn set_image(&self, image: &str) -> Result<()> {
        let path = format!(
            "/v1/resources/deploy/{NAME}?namespace={}",
            self.app().namespace
        );
        let pod = json!({"spec": {"containers": [{"name": "main", "image": image}]}});
        let patch = json!({"spec": {"template": pod}});
        self.operator
            .call(Method::PATCH, &path, &patch)
            .await
            .map(drop)
    }

    async fn move_and_return(&mut self) -> Result<()> {
        let from = self.state.homes[0].clone();
        let to = SHARED[usize::from(from == SHARED[0])];
        let body = json!({"workload": self.app().workload(), "from": [from], "to": [to], "timeout": TIMEOUT, "requireApproval": self.one_in(4)});
        self.relocate_and_return(Kind::Move, to, "/v1/moves", body)
            .await
    }

    async fn relocate_and_return(
        &mut self,
        kind: Kind,
        to: &str,
        path: &str,
        body: Value,
    ) -> Result<()> {
        let home = self.state.clone();
        let away = Goal {
            homes: vec![to.to_owned()],
            ..home.clone()
        };
        let relocation = self.stage(kind, away, path, body).await?;
        if self.goes_on() {
            let path = format!("/v1/jobs/{}/rollback", relocation.id());
            let body = json!({"timeout": TIMEOUT});
            self.stage(Kind::Failback, home, &path, body).await?;
        }
        Ok(())
    }

    async fn delete(&mut self) -> Result<()> {
        let namespace = self.app().namespace.clone();
        for (part, kind) in [(Part::Deployment, "deploy"), (Part::ConfigMap, "configmap")] {
            let mut goal = self.state.clone();
            goal.parts.retain(|kept| *kept != part);
            let path =
                format!("/v1/resources/{kind}/{NAME}?namespace={namespace}&deleteWorkloads=true");
            self.stage(Kind::Deletion, goal, &path, Value::Null).await?;
        }
        Ok(())
    }

    /// Drains the app's member and fails back, and then unjoins it with the app in it.
    async fn retire_member(&mut self) -> Result<()> {
        self.adopt().await?;
        if self.can_move() && self.goes_on() {
            let to = SHARED[self.operator.rng.usize(..SHARED.len())];
            let path = format!("/v1/clusters/{RETIRING}/drain");
            let body = json!({"to": [to], "timeout": TIMEOUT});
            self.relocate_and_return(Kind::Drain, to, &path, body)
                .await?;
        }
        if self.goes_on() {
            let goal = Goal {
                is_managed: false,
                ..self.state.clone()
            };
            let path = format!("/v1/clusters/{RETIRING}");
            self.stage(Kind::Unjoin, goal, &path, Value::Null).await?;
        }
        if self.goes_on() {
            self.operator.history.retired = self.scene.clock.now().await?;
            self.rejoin().await?;
        }
        Ok(())
    }

    /// Clears the app away, or Karmada would take it again, and joins the member for the next one.
    async fn rejoin(&self) -> Result<()> {
        let (fleet, app) = (&self.scene.fleet, self.app());
        let member = fleet.member(RETIRING)?;
        let clear = || async {
            for object in [app.deployment(), app.config_map()] {
                fleet.control_plane().remove(&object).await?;
                member.remove(&object).await?;
            }
            let bindings = format!(
                "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings",
                app.namespace
            );
            let left = fleet.control_plane().get(&bindings).await?;
            ensure!(left["items"].items().is_empty(), "it still has bindings");
            Ok(())
        };
        self.scene.persist("the app to go", clear).await?;

        let kubeconfig = fs::read_to_string(member.kubeconfig())?;
        let body = json!({"name": RETIRING, "kubeconfig": kubeconfig, "accept": ["STALE_SECRET"]});
        let join = || async {
            let cluster = stub("cluster.karmada.io/v1alpha1", "Cluster", "", RETIRING);
            if fleet.control_plane().fetch(&cluster).await?.is_some() {
                return Ok(());
            }
            let answer = self
                .operator
                .ask(Method::POST, "/v1/clusters", &body)
                .await?;
            answer
                .map(drop)
                .map_err(|problem| anyhow!("{}", complaint(&problem)))
        };
        self.scene.persist("the member to join again", join).await
    }
}
