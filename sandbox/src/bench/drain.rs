//! Times a drain and its failback beside plain edits of the same placements, on real Karmada.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::client::{Client, ensure_succeeded};
use crate::object::{Object, stub};
use crate::{Census, Cluster, Fleet, Gateway, Postgres, mode, wait, workloads};

const PATIENCE: Duration = Duration::from_secs(1200);
const NAMESPACE: &str = "bench";
const REPLICAS: usize = 2;

pub async fn drain(binary: &Path, count: usize, out: &mut impl Write) -> Result<()> {
    mode::karmada_bin().context("the benchmark needs real Karmada; set KARMADA_BIN")?;
    let (fleet, postgres) = tokio::try_join!(Fleet::start(2), Postgres::start())?;
    let database = [postgres.new_database_flag().await?];
    let gateway = Gateway::of(&fleet, binary, &database).await?;
    let (client, run) = (
        Client::of(&gateway)?,
        Run {
            fleet: &fleet,
            count,
        },
    );
    let [home, away] = [0, 1].map(|index| &fleet.members()[index]);
    run.install(home).await?;

    let edits = run.measure("plain edits", out, async {
        run.place(away).await?;
        run.until_only_in(away).await?;
        run.place(home).await?;
        run.until_only_in(home).await
    });
    let edits = edits.await?;
    let drained = run.measure("drain and failback", out, async {
        let drain = client
            .post(
                &format!("/v1/clusters/{}/drain", home.name()),
                &json!({"to": [away.name()]}),
            )
            .await?;
        ensure_succeeded(&client.ended(&drain).await?)?;
        run.until_only_in(away).await?;
        let failback = client
            .post(
                &format!("/v1/jobs/{}/rollback", drain["id"].text()),
                &json!({}),
            )
            .await?;
        ensure_succeeded(&client.ended(&failback).await?)?;
        run.until_only_in(home).await
    });
    let drained = drained.await?;
    Ok(writeln!(
        out,
        "drain and failback / plain edits: {:.2} (the bar is 2)",
        drained / edits
    )?)
}

struct Run<'a> {
    fleet: &'a Fleet,
    count: usize,
}

impl Run<'_> {
    async fn install(&self, member: &Cluster) -> Result<()> {
        let plane = self.fleet.control_plane();
        plane
            .insert(&stub("v1", "Namespace", "", NAMESPACE))
            .await?;
        self.place(member).await?;
        self.for_each(async |index| {
            let mut deployment = workloads::deployment(NAMESPACE, index);
            deployment["spec"]["replicas"] = REPLICAS.into();
            plane.insert(&deployment).await.map(drop)
        })
        .await?;
        self.until_only_in(member).await
    }

    async fn for_each(&self, task: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
        stream::iter(0..self.count)
            .map(|index| task(index))
            .buffer_unordered(8)
            .try_collect()
            .await
    }

    /// Each Deployment has a policy of its own, as a migration leaves it.
    async fn place(&self, member: &Cluster) -> Result<()> {
        self.for_each(async |index| {
            let name = workloads::name(index);
            let mut policy = stub("policy.karmada.io/v1alpha1", "PropagationPolicy", NAMESPACE, &name);
            policy["spec"] = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}],
                "placement": {"clusterAffinity": {"clusterNames": [member.name()]}}});
            self.fleet.control_plane().apply_object(&policy).await.map(drop)
        })
        .await
    }

    async fn until_only_in(&self, member: &Cluster) -> Result<()> {
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments");
        for cluster in self.fleet.members() {
            let wanted = if cluster.name() == member.name() {
                self.count
            } else {
                0
            };
            wait::within(PATIENCE, "the Deployments to move", || async {
                let list = cluster.get(&path).await?;
                let is_ready =
                    |deployment: &Value| deployment["status"]["availableReplicas"] == REPLICAS;
                Ok((list["items"].items().len() == wanted
                    && list["items"].items().iter().all(is_ready))
                .then_some(()))
            })
            .await?;
        }
        Ok(())
    }

    async fn measure(
        &self,
        label: &str,
        out: &mut impl Write,
        work: impl Future<Output = Result<()>>,
    ) -> Result<f64> {
        let (census, started) = (
            Census::start(self.fleet.members(), NAMESPACE).await?,
            Instant::now(),
        );
        work.await?;
        let seconds = started.elapsed().as_secs_f64();
        let lowest = census.lowest()?;
        let dipped = lowest.values().filter(|ready| **ready < REPLICAS).count();
        let least = lowest.values().min().context("no pod was seen")?;
        writeln!(
            out,
            "{label:<20}{:>5} Deployments{seconds:>7.1} s   fewest ready: {least} of {REPLICAS}, and {dipped} Deployments dipped",
            self.count
        )?;
        Ok(seconds)
    }
}
