//! What the operators and the faults share. All of them run on one task.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::app::App;
use super::clock::Clock;
use super::history::Field;
use super::judge::FIRST_EDIT;
use super::kubefed;
use super::replicas::Replicas;
use super::tally::Tally;
use super::witness::Witness;
use crate::controller::Task;
use crate::object::Object;
use crate::{ADMIN, Fleet, Postgres, wait};

/// The members that most apps live in.
pub const SHARED: [&str; 2] = ["member1", "member2"];
/// The member that is drained and unjoined.
pub const RETIRING: &str = "member3";

const PATIENCE: Duration = Duration::from_secs(90);
const POLL_PAUSE: Duration = Duration::from_millis(100);
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Scene {
    pub replicas: Replicas,
    pub witness: Witness,
    pub clock: Clock,
    pub tally: RefCell<Tally>,
    pub apps: RefCell<Vec<Rc<App>>>,
    /// The jobs that were queued or running at the last look.
    pub board: RefCell<Vec<Value>>,
    pub board_time: Cell<Instant>,
    /// Goes up when a stall begins, and again when it ends.
    pub stall_edges: Cell<usize>,
    /// Enough faults have struck, so each app stops after its present stage.
    pub is_over: Cell<bool>,
    next_edit: Cell<u64>,
    _tasks: [Task; 2],
    pub postgres: Mutex<Postgres>,
    pub fleet: Fleet,
}

impl Scene {
    pub async fn start(gateway: &Path) -> Result<Self> {
        ensure!(
            gateway.is_file(),
            "there is no gateway binary at {}",
            gateway.display()
        );
        let (fleet, postgres) = tokio::try_join!(Fleet::start(3), Postgres::start_without_scram())?;
        let kubefed = kubefed::start(&fleet).await?;
        let (clock, ticking) = Clock::start(fleet.etcd_url())?;
        let database = postgres.create_database().await?;
        Ok(Self {
            replicas: Replicas::start(gateway, &fleet, &database).await?,
            witness: Witness::start(fleet.members()).await?,
            clock,
            tally: RefCell::default(),
            apps: RefCell::default(),
            board: RefCell::default(),
            board_time: Cell::new(Instant::now()),
            stall_edges: Cell::new(0),
            is_over: Cell::new(false),
            next_edit: Cell::new(FIRST_EDIT),
            _tasks: [kubefed, ticking],
            postgres: Mutex::new(postgres),
            fleet,
        })
    }

    /// Keeps the board up to date, which costs the replicas far less than a stream for each job. Returns only if a
    /// replica has stopped by itself.
    pub async fn keep_board(&self) -> Result<()> {
        let path = format!("/v1/jobs?state=queued,running&caller={ADMIN}");
        loop {
            self.replicas.check()?;
            let list = async { self.replicas.client()?.get(&path).await };
            if let Ok(Ok(list)) = timeout(POLL_TIMEOUT, list).await {
                self.board.replace(list["items"].items().to_vec());
                self.board_time.set(Instant::now());
            }
            sleep(POLL_PAUSE).await;
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.stall_edges.get() % 2 == 1
    }

    pub async fn edit(&self, app: &App, member: &str, field: Field) -> Result<u64> {
        let value = self.next_edit.replace(self.next_edit.get() + 1);
        app.edit(self.fleet.member(member)?, field, value).await?;
        Ok(value)
    }

    /// Repeats `attempt` until it succeeds.
    pub async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        what: &str,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        self.within(PATIENCE, what, attempt).await
    }

    /// [`Self::persist`] with another limit. A stall starts the time anew.
    pub async fn within<T, F: Future<Output = Result<T>>>(
        &self,
        limit: Duration,
        what: &str,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        loop {
            let edges = self.stall_edges.get();
            let outcome = wait::within(limit, what, || async { attempt().await.map(Some) }).await;
            if outcome.is_ok() || (edges == self.stall_edges.get() && !self.is_stalled()) {
                return outcome;
            }
        }
    }
}
