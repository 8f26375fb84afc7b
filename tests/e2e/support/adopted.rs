//! An application that ran in member1 and member2, and has been migrated.

use anyhow::ensure;
use karmada_gateway_sandbox::{Cluster, programs};

use super::kubectl::Printed;
use super::{App, Client, MEMBERS, Result, Transport, Value, World, column, json, wait, with};

pub struct Adopted<'a> {
    pub apps: [App<'a>; 2],
    pub client: Client,
    pub job: Value,
    pub namespace: String,
    world: &'a World,
}

impl<'a> Adopted<'a> {
    /// Migrates the whole namespace, given each member's manifests and its count of pods.
    pub async fn new(world: &'a World, variants: [(&str, usize); 2]) -> Result<Self> {
        Self::of(world, App::twins(world, variants).await?, json!({})).await
    }

    /// `fields` are added to the request.
    pub async fn of(world: &'a World, apps: [App<'a>; 2], fields: Value) -> Result<Self> {
        let client = world.admin(Transport::Rest).await?;
        let request = with(
            &with(&apps[0].whole(), json!({"clusters": MEMBERS[..2]})),
            fields,
        );
        let job = client.run("CreateMigration", request).await?;
        Ok(Self {
            namespace: apps[0].namespace.clone(),
            apps,
            client,
            job,
            world,
        })
    }

    /// A request that names a `type/name` template, with these further fields.
    pub fn naming(&self, object: &str, fields: Value) -> Value {
        let (kind, name) = object.split_once('/').unwrap();
        with(
            &json!({"type": kind, "name": name, "namespace": self.namespace}),
            fields,
        )
    }

    pub async fn patch(&self, object: &str, patch: Value) -> Result<Value> {
        self.client
            .ok(
                "PatchResource",
                self.naming(object, json!({"patch": patch.to_string()})),
            )
            .await
    }

    pub async fn apply(&self, manifests: &str, fields: Value) -> Result<Value, Value> {
        let request = json!({"manifests": manifests, "namespace": self.namespace});
        self.client
            .call("ApplyResources", with(&request, fields))
            .await
    }

    /// An object such as `/api/v1/services/web` in the two members; null where there is none.
    pub async fn copies(&self, object: &str) -> Result<[Value; 2]> {
        let path = self.path(object);
        let (first, second) = tokio::try_join!(
            self.apps[0].member.get_opt(&path),
            self.apps[1].member.get_opt(&path)
        )?;
        Ok([first, second].map(Option::unwrap_or_default))
    }

    pub fn path(&self, object: &str) -> String {
        let (collection, name) = object.rsplit_once('/').unwrap();
        format!("{}/{name}", self.apps[0].path(collection))
    }

    /// Waits until `view` of the two members' objects is as expected.
    pub async fn until(
        &self,
        object: &str,
        view: impl Fn(&Value) -> Value,
        expected: Value,
    ) -> Result<()> {
        wait::until(&format!("{object} to show {expected}"), || async {
            let seen: Value = self.copies(object).await?.iter().map(&view).collect();
            ensure!(seen == expected, "it shows {seen}");
            Ok(Some(()))
        })
        .await
    }

    /// The UID of each ReplicaSet in the two members. There is a new one with each restart.
    pub async fn revisions(&self) -> Result<Vec<String>> {
        let mut uids = Vec::new();
        for app in &self.apps {
            let sets = app.list(app.member, "/apis/apps/v1/replicasets").await?;
            uids.extend(
                column(&sets, "/metadata/uid")
                    .into_iter()
                    .map(str::to_owned),
            );
        }
        Ok(uids)
    }

    /// Rolls the migration back, and sees that the control plane has nothing of the app.
    pub async fn roll_back(&self) -> Result<()> {
        self.client
            .run("RollBackJob", json!({"id": self.job["id"]}))
            .await?;
        assert_eq!(self.apps[0].on_plane().await?, [""; 0]);
        assert_eq!(self.overrides().await?, json!([]));
        Ok(())
    }

    pub async fn overrides(&self) -> Result<Value> {
        self.apps[0]
            .list(
                self.world.plane(),
                "/apis/policy.karmada.io/v1alpha1/overridepolicies",
            )
            .await
    }
}

/// A Deployment called `name`, with one replica of these containers.
pub fn deployment(name: &str, containers: Value) -> Value {
    let labels = json!({"app": name});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "NAMESPACE"},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}}})
}

/// The `env` for words such as `A=1 B=2`.
pub fn variables(words: &str) -> Value {
    let pairs = words
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

/// A workload's containers, each as its name, its image and its variables in one line.
pub fn containers(workload: &Value) -> Value {
    let line = |container: &Value| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let env = container["env"].as_array().into_iter().flatten();
        let env = env
            .map(|variable| format!(" {}={}", text(&variable["name"]), text(&variable["value"])));
        format!(
            "{} {}{}",
            text(&container["name"]),
            text(&container["image"]),
            env.collect::<String>()
        )
    };
    let lines: Vec<_> = workload["spec"]["template"]["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(line)
        .collect();
    lines.join("; ").into()
}

/// A strategic merge patch of a workload's containers.
pub fn of_containers(containers: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

/// Runs the real `kubectl` or `helm` against a cluster, with `input` on its standard input, and returns what it prints.
pub async fn run_client(
    cluster: &Cluster,
    program: &str,
    args: &[&str],
    input: &str,
) -> Result<String> {
    let mut command = tokio::process::Command::new(programs::pinned(program).await?);
    let home = cluster.kubeconfig().parent().unwrap();
    command
        .args(args)
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("HOME", home)
        .env("NO_PROXY", "*");
    let printed = Printed::by(command, input).await?;
    ensure!(printed.is_ok, "{program} {args:?}: {}", printed.err);
    Ok(printed.out)
}
