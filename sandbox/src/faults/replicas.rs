//! Two gateways that share a database, behind what a load balancer would do.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::client::Client;
use crate::{Fleet, Gateway, wait};

pub const LEASE: Duration = Duration::from_secs(3);
pub const REPLICAS: usize = 2;

pub struct Replicas {
    binary: PathBuf,
    kubeconfig: PathBuf,
    pub data_dir: PathBuf,
    args: [String; 2],
    client: Client,
    running: [RefCell<Option<Gateway>>; REPLICAS],
    turn: Cell<usize>,
}

impl Replicas {
    pub async fn start(binary: &Path, fleet: &Fleet, database_url: &str) -> Result<Self> {
        let kubeconfig = fleet.control_plane().kubeconfig();
        let data_dir = fleet.dir().join("gateway");
        let args = [
            format!("--database-url={database_url}"),
            format!("--job-lease={}s", LEASE.as_secs()),
        ];
        let first = Gateway::start(binary, kubeconfig, &data_dir, &args).await?;
        let second = Gateway::start(binary, kubeconfig, &data_dir, &args).await?;
        Ok(Self {
            binary: binary.to_owned(),
            kubeconfig: kubeconfig.to_owned(),
            data_dir,
            args,
            client: Client::of(&first)?,
            running: [first, second].map(|gateway| RefCell::new(Some(gateway))),
            turn: Cell::new(0),
        })
    }

    /// A client of each replica in turn, passing over one that is dead.
    pub fn client(&self) -> Result<Client> {
        let turn = self.turn.replace(self.turn.get() + 1);
        let url = (turn..turn + REPLICAS).find_map(|index| {
            let gateway = self.running[index % REPLICAS].borrow();
            Some(gateway.as_ref()?.url().to_owned())
        });
        let mut client = self.client.clone();
        client.url = url.context("no replica is running")?;
        Ok(client)
    }

    /// Sends SIGKILL, and starts another in its place as soon as the database lets it.
    pub async fn restart(&self, index: usize) -> Result<()> {
        self.running[index].take();
        let start = || async {
            let started =
                Gateway::start(&self.binary, &self.kubeconfig, &self.data_dir, &self.args);
            started.await.map(Some)
        };
        let gateway = wait::until("a replica to start", start).await?;
        self.running[index].replace(Some(gateway));
        Ok(())
    }

    pub fn set_frozen(&self, index: usize, is_frozen: bool) {
        if let Some(gateway) = self.running[index].borrow_mut().as_mut() {
            gateway.process().set_frozen(is_frozen);
        }
    }

    /// Those of these jobs that a replica is running. The API does not tell, so this goes by the replica's log.
    pub fn held_by(&self, index: usize, mut jobs: Vec<String>) -> Result<Vec<String>> {
        let log = match &*self.running[index].borrow() {
            Some(gateway) => fs::read_to_string(gateway.log())?,
            None => String::new(),
        };
        jobs.retain(|job| holds(&log, job));
        Ok(jobs)
    }

    /// Fails if a replica has stopped by itself.
    pub fn check(&self) -> Result<()> {
        for gateway in &self.running {
            if let Some(process) = gateway.borrow_mut().as_mut().map(Gateway::process)
                && process.has_exited()
            {
                return Err(process.failure());
            }
        }
        Ok(())
    }
}

fn holds(log: &str, job: &str) -> bool {
    let is_runners = |line: &str| line.contains("jobs::execution") || line.contains("jobs::runner");
    let last = log
        .lines()
        .rfind(|line| line.contains(job) && is_runners(line));
    last.is_some_and(|line| line.ends_with("\"started\"") || line.ends_with("\"resumed\""))
}
