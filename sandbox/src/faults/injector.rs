//! Deals short, overlapping faults at random, aimed at the steps that have had the fewest.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, interval, sleep, timeout};

use super::app::App;
use super::history::Field;
use super::replicas::{LEASE, REPLICAS};
use super::scene::Scene;
use super::tally::{Blow, Fault, Reach};
use crate::Mode;
use crate::fleet::{CONTROLLER_MANAGER, SCHEDULER};
use crate::object::Object;

/// How often each is drawn. A fault that takes long to recover from is rarer, so that jobs still get on.
const WEIGHTS: [(Fault, usize); 7] = [
    (Fault::KillReplica, 14),
    (Fault::FreezeReplica, 16),
    (Fault::FreezeKarmada, 20),
    (Fault::FreezeMember, 15),
    (Fault::CrashDatabase, 4),
    (Fault::RestartApiServer, 1),
    (Fault::EditInMember, 30),
];
/// The mean time between two faults.
const PACE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(25);
/// A step that has been aimed at less often is struck as soon as it is seen.
const FEWEST_AIMS: usize = 3;
/// A job is aimed at once in each step, and again only after this long. So faults slow down when the jobs do.
const RESPITE: Duration = Duration::from_secs(10);
/// An older board says too little about where the jobs are.
const BOARD_AGE: Duration = Duration::from_secs(1);
/// How long an edit lies in wait for its job's takeover or release.
const AMBUSH: Duration = Duration::from_secs(20);
/// A step gives Karmada two minutes, and its undo some seconds more. The job must have ended before the thaw.
const STALL: Duration = Duration::from_secs(150);

/// A job in a step.
struct Aim {
    job: String,
    /// Its kind and the step's name.
    step: (String, String),
    app: Rc<App>,
}

/// What a fault is dealt to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Replica(usize),
    /// One of the fleet's servers, by name.
    Server(String),
    Database,
    /// Whichever API server is restarted. Its clients back off for long, so there is one restart at a time.
    Restarts,
    /// An app, by its namespace.
    App(String),
}

type Dealing<'a> = LocalBoxFuture<'a, Result<()>>;

pub struct Injector<'a> {
    scene: &'a Scene,
    /// Until when each target is left alone. None while a fault has it.
    rests: RefCell<BTreeMap<Target, Option<Instant>>>,
}

impl<'a> Injector<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self {
            scene,
            rests: RefCell::default(),
        }
    }

    /// Returns once this many faults have struck, and all is running again.
    pub async fn strike_until(&self, struck: usize, rng: &mut Rng) -> Result<()> {
        let mut dealing = FuturesUnordered::new();
        let mut aimed = BTreeMap::new();
        let mut respites = BTreeMap::new();
        let mut due = Instant::now();
        let mut ticks = interval(TICK);
        let mut progress = (self.scene.tally.borrow().attempts(), 0);
        while progress.1 < struck {
            tokio::select! {
                Some(dealt) = dealing.next() => dealt?,
                _ = ticks.tick() => {}
            }
            let tally = self.scene.tally.borrow();
            if tally.attempts() != progress.0 {
                progress = (tally.attempts(), tally.struck());
            }
            drop(tally);

            let now = Instant::now();
            respites.retain(|_, until| *until > now);
            let mut aims = self.aims();
            aims.retain(|aim| !respites.contains_key(&(aim.job.clone(), aim.step.clone())));
            rng.shuffle(&mut aims);
            aims.sort_by_key(|aim| aimed.get(&aim.step).copied());
            let Some(rarest) = aims.first() else {
                continue;
            };
            let is_rare = aimed.get(&rarest.step) < Some(&FEWEST_AIMS);
            if now + PACE * 2 * u32::from(is_rare) < due
                || now > self.scene.board_time.get() + BOARD_AGE
            {
                continue;
            }
            let fault = draw(rng);
            for aim in &aims {
                if let Some(blow) = self.prepare(fault, aim, rng)? {
                    dealing.push(blow);
                    *aimed.entry(aim.step.clone()).or_default() += 1;
                    respites.insert((aim.job.clone(), aim.step.clone()), now + RESPITE);
                    due = due.max(now) + PACE.mul_f64(2.0 * rng.f64());
                    break;
                }
            }
        }
        dealing.try_collect().await
    }

    /// Freezes Karmada's controllers as a migration commits, until the jobs have given up on them.
    ///
    /// Nothing else strikes meanwhile, because a job that is resumed starts its timeouts anew.
    pub async fn stall(&self) {
        let is_committing = |aim: &Aim| aim.step.1 == "commit";
        // Without such a migration, the other jobs are still worth stalling.
        let deadline = Instant::now() + Duration::from_secs(20);
        while Instant::now() < deadline && !self.aims().iter().any(is_committing) {
            sleep(TICK).await;
        }
        let Scene {
            fleet, stall_edges, ..
        } = self.scene;
        stall_edges.set(stall_edges.get() + 1);
        fleet.set_controllers_frozen(true);
        let what = format!("{CONTROLLER_MANAGER} for {STALL:?}");
        self.record(Fault::StallKarmada, what, Reach::All);
        sleep(STALL).await;
        fleet.set_controllers_frozen(false);
        stall_edges.set(stall_edges.get() + 1);
    }

    fn aims(&self) -> Vec<Aim> {
        let apps = self.scene.apps.borrow();
        let aim = |job: &Value| {
            let steps = job["steps"].items();
            let step = steps.iter().find(|step| step["state"] == "running");
            let step = step.map(|step| step["name"].text());
            let step = step.or(job["error"].is_object().then_some("undo"))?;
            Some(Aim {
                job: job["id"].text().to_owned(),
                step: (job.kind().to_owned(), step.to_owned()),
                app: apps.iter().rfind(|app| app.owns(job))?.clone(),
            })
        };
        self.scene.board.borrow().iter().filter_map(aim).collect()
    }

    /// None if the fault cannot be dealt to this job now.
    fn prepare(&self, fault: Fault, aim: &Aim, rng: &mut Rng) -> Result<Option<Dealing<'_>>> {
        let fleet = &self.scene.fleet;
        let Some(member) = rng.choice(aim.app.members.borrow().clone()) else {
            return Ok(None);
        };
        // Most are brief, and one in eight outlasts a lease.
        let length = match rng.u8(..8) {
            0 => LEASE.mul_f64(1.2 + rng.f64() * 0.8),
            _ => Duration::from_millis(rng.u64(100..900)),
        };
        Ok(match fault {
            Fault::KillReplica | Fault::FreezeReplica => self.hit_replica(fault, aim, length)?,
            Fault::FreezeKarmada | Fault::StallKarmada if fleet.mode() != Mode::Real => None,
            Fault::FreezeKarmada | Fault::StallKarmada => match rng.u8(..4) {
                0 => self.freeze(fault, SCHEDULER.to_owned(), length, Reach::Scheduled),
                _ => self.freeze(fault, CONTROLLER_MANAGER.to_owned(), length, Reach::All),
            },
            Fault::FreezeMember => {
                let server = match rng.u8(..3) {
                    0 => format!("{member}-kube-controller-manager"),
                    _ => format!("{member}-kube-apiserver"),
                };
                self.freeze(fault, server, length, Reach::Member(member))
            }
            Fault::CrashDatabase => self.occupy(Target::Database, 5, async move {
                let mut postgres = self.scene.postgres.lock().await;
                self.record(fault, format!("for {length:.1?}"), Reach::All);
                postgres.restart(length).await
            }),
            Fault::RestartApiServer => {
                let (cluster, reach) = match rng.u8(..3) {
                    0 => (fleet.control_plane(), Reach::All),
                    _ => (fleet.member(&member)?, Reach::Member(member)),
                };
                let server = format!("{}-kube-apiserver", cluster.name());
                let target = Target::Server(server.clone());
                let restart = async move {
                    self.record(fault, server, reach);
                    fleet.restart_api_server(cluster).await
                };
                match self.is_free(&Target::Restarts) {
                    true => self
                        .occupy(target, 2, restart)
                        .and_then(|dealing| self.occupy(Target::Restarts, 30, dealing)),
                    false => None,
                }
            }
            Fault::EditInMember => self.edit(aim, rng.u8(..4) > 0),
        })
    }

    fn hit_replica(
        &self,
        fault: Fault,
        aim: &Aim,
        length: Duration,
    ) -> Result<Option<Dealing<'_>>> {
        let replicas = &self.scene.replicas;
        for index in (0..REPLICAS).filter(|index| self.is_free(&Target::Replica(*index))) {
            let running = self.aims().into_iter().map(|aim| aim.job).collect();
            let held = replicas.held_by(index, running)?;
            if !held.contains(&aim.job) {
                continue;
            }
            let name = format!("replica {}", index + 1);
            return Ok(self.occupy(Target::Replica(index), 1, async move {
                if fault == Fault::KillReplica {
                    self.record(fault, name, Reach::Jobs(held));
                    return replicas.restart(index).await;
                }
                replicas.set_frozen(index, true);
                self.record(fault, format!("{name} for {length:.1?}"), Reach::Jobs(held));
                sleep(length).await;
                replicas.set_frozen(index, false);
                Ok(())
            }));
        }
        Ok(None)
    }

    fn freeze(
        &self,
        fault: Fault,
        server: String,
        length: Duration,
        reach: Reach,
    ) -> Option<Dealing<'_>> {
        self.occupy(Target::Server(server.clone()), 0, async move {
            self.scene.fleet.set_frozen(&server, true);
            self.record(fault, format!("{server} for {length:.1?}"), reach);
            sleep(length).await;
            self.scene.fleet.set_frozen(&server, false);
            Ok(())
        })
    }

    /// An ambush waits for the moment at which no job can stop Karmada any more from overwriting the edit.
    fn edit(&self, aim: &Aim, is_ambush: bool) -> Option<Dealing<'_>> {
        let target = Target::App(aim.app.namespace.clone());
        if !self.is_free(&target) {
            return None;
        }
        let (member, field): (String, Field) = aim.app.edits.borrow_mut().pop()?;
        let (app, reach) = (aim.app.clone(), Reach::Jobs(vec![aim.job.clone()]));
        let kind = aim.step.0.clone();
        self.occupy(target, 0, async move {
            if is_ambush {
                let moment = app.until_write_is_due(self.scene.fleet.control_plane(), &kind);
                if !matches!(timeout(AMBUSH, moment).await, Ok(Ok(()))) {
                    return Ok(());
                }
            }
            // The member may be down, or not have the object at the moment. Then there was no fault.
            if let Ok(value) = self.scene.edit(&app, &member, field).await {
                let what = format!("{field:?}={value} of {} in {member}", app.namespace);
                self.record(Fault::EditInMember, what, reach);
            }
            Ok(())
        })
    }

    fn is_free(&self, target: &Target) -> bool {
        let rest = self.rests.borrow().get(target).copied();
        rest.is_none_or(|until| until.is_some_and(|until| until <= Instant::now()))
    }

    /// Runs a fault if its target is free. The target then rests for as long as the fault took, and some seconds more.
    fn occupy<'s>(
        &'s self,
        target: Target,
        seconds: u64,
        fault: impl Future<Output = Result<()>> + 's,
    ) -> Option<Dealing<'s>> {
        if !self.is_free(&target) {
            return None;
        }
        self.rests.borrow_mut().insert(target.clone(), None);
        let dealing = async move {
            let began = Instant::now();
            fault.await?;
            let until = Instant::now() + began.elapsed() + Duration::from_secs(seconds);
            self.rests.borrow_mut().insert(target, Some(until));
            Ok(())
        };
        Some(dealing.boxed_local())
    }

    fn record(&self, fault: Fault, what: String, reach: Reach) {
        self.scene.tally.borrow_mut().deal(Blow {
            fault,
            what,
            time: Timestamp::now(),
            reach,
        });
    }
}

fn draw(rng: &mut Rng) -> Fault {
    let lots: Vec<_> = WEIGHTS
        .iter()
        .flat_map(|(fault, weight)| std::iter::repeat_n(*fault, *weight))
        .collect();
    lots[rng.usize(..lots.len())]
}
