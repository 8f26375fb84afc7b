//! The fault run behind `./dev faults`: two replicas migrate while things break under them.

mod replica;
mod verdict;

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream::FuturesUnordered};
use serde_json::{Value, json};

use crate::{Fleet, Postgres, client::Client, wait, workloads};
use replica::{LEASE, Replica};

const NAMESPACE: &str = "faults";

#[derive(Clone, Copy)]
enum Fault {
    Kill(usize),
    KillBoth,
    Freeze(usize),
    RestartDatabase,
    RestartControlPlane,
    RestartMember,
}

/// Each strikes one batch of jobs, once the first of them has begun this step.
const ROUNDS: [(Fault, &str); 10] = [
    (Fault::Kill(0), "stage"),
    (Fault::Kill(1), "commit"),
    (Fault::Freeze(0), "stage"),
    (Fault::RestartDatabase, "prove"),
    (Fault::KillBoth, "prove"),
    (Fault::RestartControlPlane, "stage"),
    (Fault::Freeze(1), "commit"),
    (Fault::RestartMember, "commit"),
    (Fault::RestartDatabase, "commit"),
    (Fault::KillBoth, "verify"),
];

impl Fault {
    fn name(self) -> String {
        match self {
            Self::Kill(index) => format!("kill -9 replica {}", index + 1),
            Self::KillBoth => "kill -9 both replicas".to_owned(),
            Self::Freeze(index) => format!("freeze replica {} past its lease", index + 1),
            Self::RestartDatabase => "crash PostgreSQL".to_owned(),
            Self::RestartControlPlane => "kill Karmada's API server".to_owned(),
            Self::RestartMember => "kill the member's API server".to_owned(),
        }
    }
}

struct Run {
    replicas: [Replica; 2],
    postgres: Postgres,
    fleet: Fleet,
}

/// Fails if a job is lost, fails or is done twice, or if a pod changes.
pub async fn run(gateway: &Path, jobs: usize, out: &mut impl Write) -> Result<()> {
    ensure!(
        jobs >= 2 * ROUNDS.len(),
        "each of {} faults needs two jobs",
        ROUNDS.len()
    );
    let (fleet, postgres) = tokio::try_join!(Fleet::start(1), Postgres::start())?;
    let (member, database) = (
        fleet.members()[0].clone(),
        postgres.create_database().await?,
    );
    workloads::install(&member, NAMESPACE, jobs).await?;
    let pods = workloads::pods(&member, NAMESPACE).await?;
    let start = || Replica::start(gateway, &fleet, &database);
    let mut run = Run {
        replicas: [start().await?, start().await?],
        postgres,
        fleet,
    };

    writeln!(
        out,
        "{jobs} migrations on two replicas, on {}\n",
        run.fleet.mode()
    )?;
    writeln!(
        out,
        "{:<34}{:<8}{:>5}{:>9}{:>9}",
        "Fault", "During", "Jobs", "Resumed", "Seconds"
    )?;
    let mut accepted = Vec::new();
    for (round, (fault, step)) in ROUNDS.into_iter().enumerate() {
        let began = Instant::now();
        let batch = run
            .submit(accepted.len()..jobs * (round + 1) / ROUNDS.len())
            .await?;
        until_any(run.client(0), &batch, |event| event["step"] == step).await?;
        run.inflict(fault, &batch).await?;
        let histories = try_join_all(
            batch
                .iter()
                .map(|job| verdict::history(run.client(round % 2), job)),
        )
        .await?;
        let resumed = histories
            .iter()
            .filter(|events| events.iter().any(is_resumption))
            .count();
        let seconds = began.elapsed().as_secs_f64();
        writeln!(
            out,
            "{:<34}{step:<8}{:>5}{resumed:>9}{seconds:>9.1}",
            fault.name(),
            batch.len()
        )?;
        accepted.extend(batch);
    }
    verdict::judge(&run.fleet, run.client(0), &accepted, &pods, out).await
}

impl Run {
    fn client(&self, replica: usize) -> &Client {
        &self.replicas[replica].client
    }

    /// Sends each request to both replicas, as a client that retries would.
    async fn submit(&self, workloads: std::ops::Range<usize>) -> Result<Vec<Value>> {
        let submit = async |index: usize| {
            let name = workloads::name(index);
            let request = json!({"clusters": ["member1"], "namespace": NAMESPACE, "resources": [{"type": "deploy", "name": name}], "requestId": name});
            let send = |replica: usize| {
                let (client, request) = (self.client(replica % 2), &request);
                wait::until("a migration to be accepted", move || async move {
                    client.post("/v1/migrations", request).await.map(Some)
                })
            };
            let (job, again) = (send(index).await?, send(index + 1).await?);
            ensure!(
                job["id"] == again["id"],
                "a retry for {name} made a second job"
            );
            Ok(job)
        };
        try_join_all(workloads.map(submit)).await
    }

    async fn inflict(&mut self, fault: Fault, batch: &[Value]) -> Result<()> {
        match fault {
            Fault::Kill(index) => self.replicas[index].restart().await,
            Fault::KillBoth => {
                let [one, other] = &mut self.replicas;
                tokio::try_join!(one.restart(), other.restart()).map(drop)
            }
            Fault::Freeze(index) => {
                self.replicas[index].process().freeze();
                // It wakes while its jobs are in the other's hands.
                until_any(self.client(1 - index), batch, is_resumption).await?;
                self.replicas[index].process().thaw();
                Ok(())
            }
            Fault::RestartDatabase => self.postgres.restart(LEASE + Duration::from_secs(1)).await,
            Fault::RestartControlPlane => {
                self.fleet
                    .restart_api_server(self.fleet.control_plane())
                    .await
            }
            Fault::RestartMember => {
                self.fleet
                    .restart_api_server(&self.fleet.members()[0])
                    .await
            }
        }
    }
}

fn is_resumption(event: &Value) -> bool {
    event["message"] == "resumed"
}

/// Returns once one of the jobs has such an event, or all have ended.
async fn until_any(
    client: &Client,
    jobs: &[Value],
    is_awaited: impl Fn(&Value) -> bool,
) -> Result<()> {
    let has_it = async |job: &Value| {
        let mut is_seen = false;
        let look = |event: Value| {
            is_seen = is_awaited(&event);
            Ok(!is_seen)
        };
        client.follow(job, look).await.map(|()| is_seen)
    };
    let sightings: FuturesUnordered<_> = jobs.iter().map(has_it).collect();
    sightings
        .try_filter(|is_seen| std::future::ready(*is_seen))
        .next()
        .await
        .transpose()
        .map(drop)
}
