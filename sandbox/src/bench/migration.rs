//! Times a migration beside a loop of `karmadactl promote`, on real Karmada.

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    Cluster, Fleet, Gateway, Postgres, mode,
    object::{Object, stub},
    wait,
};

const PATIENCE: Duration = Duration::from_secs(3600);

/// Each run has a fleet of its own, so that none works among another's objects.
pub async fn migration(gateway: &Path, count: usize, out: &mut impl Write) -> Result<()> {
    let karmadactl = mode::karmada_bin()
        .context("the benchmark needs real Karmada; set KARMADA_BIN")?
        .join("karmadactl");
    let mut measure = async |label: &str, count: usize, way: Way<'_>| {
        let seconds = Run::start(count).await?.adopt(way).await?.as_secs_f64();
        writeln!(out, "{label:<20}{count:>6} Deployments{seconds:>8.1} s")?;
        anyhow::Ok(seconds)
    };
    let promoted = measure("karmadactl promote", count, Way::Promote(&karmadactl)).await?;
    let few = measure("one migration", count, Way::Migrate(gateway)).await?;
    let many = measure("one migration", 10 * count, Way::Migrate(gateway)).await?;
    writeln!(
        out,
        "migration / promote: {:.2} (the bar is 1)",
        few / promoted
    )?;
    Ok(writeln!(
        out,
        "ten times the objects / migration: {:.1} (the bar is 12)",
        many / few
    )?)
}

enum Way<'a> {
    Promote(&'a Path),
    Migrate(&'a Path),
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
        tokio::try_join!(
            run.member().insert(&namespace),
            run.fleet.control_plane().insert(&namespace)
        )?;
        let creations =
            stream::iter(0..count).map(async |index| run.member().insert(&deployment(index)).await);
        creations
            .buffer_unordered(8)
            .try_collect::<Vec<_>>()
            .await?;
        wait::within(PATIENCE, "the pods to run", || async {
            let deployments = run.list("apis/apps/v1", "deployments").await?;
            Ok(deployments
                .iter()
                .all(|it| it["status"]["availableReplicas"] == 1)
                .then_some(()))
        })
        .await?;
        Ok(run)
    }

    fn member(&self) -> &Cluster {
        &self.fleet.members()[0]
    }

    async fn list(&self, root: &str, collection: &str) -> Result<Vec<Value>> {
        let list = self
            .member()
            .get(&format!("/{root}/namespaces/{NAMESPACE}/{collection}"))
            .await?;
        Ok(list["items"].items().to_vec())
    }

    /// The time until Karmada manages every Deployment, provided that their pods stayed.
    async fn adopt(&self, way: Way<'_>) -> Result<Duration> {
        let pods = async || {
            anyhow::Ok(Vec::from_iter(
                self.list("api/v1", "pods")
                    .await?
                    .iter()
                    .map(|pod| pod.uid().to_owned()),
            ))
        };
        let before = pods().await?;
        let started = match way {
            Way::Promote(karmadactl) => self.promote(karmadactl).await?,
            Way::Migrate(binary) => self.migrate(binary).await?,
        };
        wait::within(PATIENCE, "all to be managed", || async {
            let unmanaged = self
                .list(
                    "apis/apps/v1",
                    "deployments?limit=1&labelSelector=!karmada.io/managed",
                )
                .await?;
            Ok(unmanaged.is_empty().then_some(()))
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
                deployment(index).name(),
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

    async fn migrate(&self, binary: &Path) -> Result<Instant> {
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
        let (http, token) = (
            reqwest::Client::builder().no_proxy().build()?,
            gateway.token(&[])?,
        );
        let send = async |request: reqwest::RequestBuilder| {
            anyhow::Ok(
                request
                    .bearer_auth(&token)
                    .send()
                    .await?
                    .json::<Value>()
                    .await?,
            )
        };

        let started = Instant::now();
        let request = json!({"clusters": [self.member().name()], "namespace": NAMESPACE, "all": true, "types": ["deploy"]});
        let mut job = send(
            http.post(format!("{}/v1/migrations", gateway.url()))
                .json(&request),
        )
        .await?;
        while job["id"].is_string() && job["finishedAt"].is_null() {
            job = send(http.get(format!(
                "{}/v1/jobs/{}?wait=10m",
                gateway.url(),
                job["id"].text()
            )))
            .await?;
        }
        ensure!(
            job["state"] == "succeeded",
            "the migration failed: {}{}",
            job["detail"],
            job["error"]["detail"]
        );
        Ok(started)
    }
}

fn deployment(index: usize) -> Value {
    let mut deployment = stub("apps/v1", "Deployment", NAMESPACE, &format!("app-{index}"));
    let labels = json!({"app": deployment.name()});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "images.example.com/app:1"}]}});
    deployment["spec"] =
        json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": pod});
    deployment
}
