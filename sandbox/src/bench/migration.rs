//! Times a migration beside a loop of `karmadactl promote`, on real Karmada.

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    Cluster, Fleet, Gateway, Postgres,
    client::{Client, ensure_succeeded},
    mode,
    object::{Object, stub},
    wait, workloads,
};

const PATIENCE: Duration = Duration::from_secs(3600);
const WRITES_AT_ONCE: usize = 8;

/// Each run has a fleet of its own, so that none works among another's objects.
pub async fn migration(
    gateway: &Path,
    count: usize,
    with_growth: bool,
    out: &mut impl Write,
) -> Result<()> {
    let karmadactl = mode::karmada_bin()
        .context("the benchmark needs real Karmada; set KARMADA_BIN")?
        .join("karmadactl");
    let mut measure = async |label: &str, count: usize, way: Way<'_>| {
        let seconds = Run::start(count).await?.adopt(way).await?.as_secs_f64();
        writeln!(out, "{label:<20}{count:>6} Deployments{seconds:>8.1} s")?;
        anyhow::Ok(seconds)
    };
    let promoted = measure("karmadactl promote", count, Way::Promote(&karmadactl)).await?;
    let bare = measure("a bare loop", count, Way::Bare).await?;
    let few = measure("one migration", count, Way::Migrate(gateway)).await?;
    let many = match with_growth {
        true => Some(measure("one migration", 10 * count, Way::Migrate(gateway)).await?),
        false => None,
    };
    writeln!(
        out,
        "migration / promote: {:.2} (the bar is 0.5, with KARMADA_QPS=400)",
        few / promoted
    )?;
    writeln!(
        out,
        "a bare loop of its writes / promote: {:.2}",
        bare / promoted
    )?;
    let Some(many) = many else { return Ok(()) };
    Ok(writeln!(
        out,
        "ten times the objects / migration: {:.1} (the bar is 12)",
        many / few
    )?)
}

enum Way<'a> {
    Promote(&'a Path),
    Migrate(&'a Path),
    /// A migration's writes alone, with no check or proof. This is the least that Karmada needs for staging.
    Bare,
}

const NAMESPACE: &str = "bench";

struct Run {
    fleet: Fleet,
    count: usize,
}

impl Run {
    async fn start(count: usize) -> Result<Self> {
        let run = Self {
            fleet: Fleet::start(1).await?,
            count,
        };
        let mut namespace = stub("v1", "Namespace", "", NAMESPACE);
        namespace.set_label("namespace.karmada.io/skip-auto-propagation", "true");
        // promote needs it on the control plane beforehand.
        run.fleet.control_plane().insert(&namespace).await?;
        workloads::install(run.member(), NAMESPACE, count).await?;
        Ok(run)
    }

    fn member(&self) -> &Cluster {
        &self.fleet.members()[0]
    }

    /// The time until Karmada manages every Deployment, provided that their pods stayed.
    async fn adopt(&self, way: Way<'_>) -> Result<Duration> {
        let pods = || workloads::pods(self.member(), NAMESPACE);
        let before = pods().await?;
        // The servers outlive the timing, since stopping them is no part of the work.
        let (started, _servers) = match way {
            Way::Promote(karmadactl) => (self.promote(karmadactl).await?, None),
            Way::Bare => (self.stage_and_commit().await?, None),
            Way::Migrate(binary) => {
                let servers = self.start_gateway(binary).await?;
                (self.migrate(&servers.0).await?, Some(servers))
            }
        };
        wait::within(PATIENCE, "all to be managed", || async {
            Ok(workloads::are_all_managed(self.member(), NAMESPACE)
                .await?
                .then_some(()))
        })
        .await?;
        let elapsed = started.elapsed();
        ensure!(pods().await? == before, "pods were replaced");
        Ok(elapsed)
    }

    async fn promote(&self, karmadactl: &Path) -> Result<Instant> {
        let started = Instant::now();
        for index in 0..self.count {
            let mut command = tokio::process::Command::new(karmadactl);
            command.args([
                "promote",
                "deployment",
                &workloads::name(index),
                "-n",
                NAMESPACE,
                "-C",
                self.member().name(),
            ]);
            command
                .env("KUBECONFIG", self.fleet.control_plane().kubeconfig())
                .env("HOME", self.fleet.dir())
                .env("NO_PROXY", "*");
            let output = command
                .output()
                .await
                .with_context(|| format!("cannot run {}", karmadactl.display()))?;
            ensure!(
                output.status.success(),
                "promote failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        Ok(started)
    }

    async fn stage_and_commit(&self) -> Result<Instant> {
        let plane = self.fleet.control_plane();
        let count_works = async || {
            let first = plane
                .get("/apis/work.karmada.io/v1alpha1/works?limit=1")
                .await?;
            let rest = first["metadata"]["remainingItemCount"]
                .as_u64()
                .unwrap_or_default();
            anyhow::Ok(first["items"].items().len() + rest as usize)
        };
        let (others, started) = (count_works().await?, Instant::now());
        let each = || stream::iter(0..self.count).map(Ok);
        let stage = async |index| {
            let template = workloads::deployment(NAMESPACE, index);
            let mut policy = stub(
                "policy.karmada.io/v1alpha1",
                "PropagationPolicy",
                NAMESPACE,
                template.name(),
            );
            policy["spec"] = json!({
                "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": template.name()}],
                "placement": {"clusterAffinity": {"clusterNames": [self.member().name()]}},
                "suspension": {"dispatching": true},
            });
            plane.insert(&policy).await?;
            plane.insert(&template).await.map(drop)
        };
        each()
            .try_for_each_concurrent(WRITES_AT_ONCE, &stage)
            .await?;

        wait::within(PATIENCE, "a Work for each", || async {
            Ok((count_works().await? >= others + self.count).then_some(()))
        })
        .await?;
        let patch = json!({"spec": {"suspension": null, "conflictResolution": "Overwrite", "preserveResourcesOnDeletion": true}});
        let commit = async |index| {
            let path = format!(
                "/apis/policy.karmada.io/v1alpha1/namespaces/{NAMESPACE}/propagationpolicies/{}",
                workloads::name(index)
            );
            plane.merge_patch(&path, &patch).await.map(drop)
        };
        each()
            .try_for_each_concurrent(WRITES_AT_ONCE, &commit)
            .await?;
        Ok(started)
    }

    async fn start_gateway(&self, binary: &Path) -> Result<(Gateway, Postgres)> {
        let postgres = Postgres::start().await?;
        let database = [
            "--database-url".to_owned(),
            postgres.create_database().await?,
        ];
        let gateway = Gateway::start(
            binary,
            self.fleet.control_plane().kubeconfig(),
            &self.fleet.dir().join("gateway"),
            &database,
        )
        .await?;
        Ok((gateway, postgres))
    }

    async fn migrate(&self, gateway: &Gateway) -> Result<Instant> {
        let client = Client::of(gateway)?;

        let started = Instant::now();
        let request = json!({"clusters": [self.member().name()], "namespace": NAMESPACE, "all": true, "types": ["deploy"]});
        let job = client.post("/v1/migrations", &request).await?;
        ensure_succeeded(&client.ended(&job).await?)?;
        Ok(started)
    }
}
