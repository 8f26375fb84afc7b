//! One of the gateways that share a database.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use crate::{Fleet, Gateway, Process, client::Client};

pub(super) const LEASE: Duration = Duration::from_secs(5);

pub(super) struct Replica {
    pub client: Client,
    gateway: Gateway,
    launch: Launch,
}

struct Launch {
    binary: PathBuf,
    kubeconfig: PathBuf,
    data_dir: PathBuf,
    args: [String; 2],
}

impl Launch {
    async fn run(&self) -> Result<(Client, Gateway)> {
        let gateway =
            Gateway::start(&self.binary, &self.kubeconfig, &self.data_dir, &self.args).await?;
        Ok((Client::of(&gateway)?, gateway))
    }
}

impl Replica {
    pub async fn start(binary: &Path, fleet: &Fleet, database_url: &str) -> Result<Self> {
        let launch = Launch {
            binary: binary.to_owned(),
            kubeconfig: fleet.control_plane().kubeconfig().to_owned(),
            data_dir: fleet.dir().join("gateway"),
            args: [
                format!("--database-url={database_url}"),
                format!("--job-lease={}s", LEASE.as_secs()),
            ],
        };
        let (client, gateway) = launch.run().await?;
        Ok(Self {
            client,
            gateway,
            launch,
        })
    }

    pub fn process(&mut self) -> &mut Process {
        self.gateway.process()
    }

    /// Sends SIGKILL, and starts another in its place.
    pub async fn restart(&mut self) -> Result<()> {
        self.process().kill();
        (self.client, self.gateway) = self.launch.run().await?;
        Ok(())
    }
}
