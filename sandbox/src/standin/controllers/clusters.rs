//! A Cluster's life: its execution space, its Ready condition and its removal.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    cluster::tolerate,
    controller::{Controller, digest},
    object::{Object, now, stub},
    standin::{
        Plane,
        crds::{STORED_CLUSTER, STORED_CLUSTER_API},
        rules::{markers::CLUSTER_FINALIZER, names},
    },
};

const PROBE_PERIOD: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(32);
/// Like Karmada, the stand-in goes on calling a silent member Ready for this long.
const FAILURE_THRESHOLD: Duration = Duration::from_secs(30);
const NOT_READY_TAINT: &str = "cluster.karmada.io/not-ready";

pub(super) struct Clusters {
    plane: Arc<Plane>,
    started: Instant,
    last_answer_by_uid: Mutex<HashMap<String, Instant>>,
}

impl Controller for Clusters {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let round = self.started.elapsed().as_secs() / PROBE_PERIOD.as_secs();
        let clusters = self
            .plane
            .all(STORED_CLUSTER_API, STORED_CLUSTER)
            .into_iter();
        clusters
            .map(|cluster| (cluster.clone(), digest((cluster.generation(), round))))
            .collect()
    }

    async fn reconcile(&self, cluster: &Value) -> Result<()> {
        let client = &self.plane.client;
        let Some(stored) = client.fetch(cluster).await? else {
            return Ok(());
        };
        let space = stub(
            "v1",
            "Namespace",
            "",
            &names::execution_space(stored.name()),
        );
        if stored.is_deleting() {
            client.remove(&space).await?;
            ensure!(
                client.fetch(&space).await?.is_none(),
                "its Works are still being withdrawn"
            );
            self.plane.forget_member(stored.name());
            return client.remove_finalizer(&stored, CLUSTER_FINALIZER).await;
        }
        let finalizers = &stored["metadata"]["finalizers"];
        if !finalizers.has_item(CLUSTER_FINALIZER) {
            tolerate(StatusCode::CONFLICT, client.insert(&space).await)?;
            let mut held = stored.clone();
            held["metadata"]["finalizers"] = [finalizers.items(), &[CLUSTER_FINALIZER.into()]]
                .concat()
                .into();
            client.update(&stored, &held).await?;
        }
        tokio::select! {
            version = self.probe(&stored) => self.report(cluster, version.ok()).await,
            // A member that hangs must not hold up its own removal.
            () = self.deletion_of(stored.name()) => Ok(()),
        }
    }
}

impl Clusters {
    pub fn new(plane: Arc<Plane>) -> Self {
        Self {
            plane,
            started: Instant::now(),
            last_answer_by_uid: Mutex::default(),
        }
    }

    /// The Kubernetes version of a member that is ready.
    async fn probe(&self, cluster: &Value) -> Result<Value> {
        let member = self.plane.controlled_member(cluster).await?;
        member.check_ready(PROBE_LIMIT).await?;
        Ok(member.get("/version").await?["gitVersion"].take())
    }

    async fn deletion_of(&self, name: &str) {
        let is_going = || {
            self.plane
                .cluster(name)
                .is_none_or(|cluster| cluster.is_deleting())
        };
        let mut changes = self.plane.changes.subscribe();
        while !is_going() && changes.changed().await.is_ok() {}
    }

    fn counts_as_ready(&self, cluster: &Value, answered: bool) -> bool {
        let mut last_answers = self.last_answer_by_uid.lock().unwrap();
        if answered {
            last_answers.insert(cluster.uid().to_owned(), Instant::now());
        }
        last_answers
            .get(cluster.uid())
            .is_some_and(|time| time.elapsed() < FAILURE_THRESHOLD)
    }

    async fn report(&self, cluster: &Value, version: Option<Value>) -> Result<()> {
        let client = &self.plane.client;
        let Some(stored) = client.fetch(cluster).await? else {
            return Ok(());
        };
        let is_ready = self.counts_as_ready(&stored, version.is_some());
        let mut cluster = stored.clone();
        if let Some(version) = version {
            cluster["status"]["kubernetesVersion"] = version;
        }
        if is_ready {
            cluster.set_condition(
                "Ready",
                true,
                "ClusterReady",
                "cluster is healthy and ready to accept workloads",
            );
        } else {
            cluster.set_condition(
                "Ready",
                false,
                "ClusterNotReachable",
                "cluster is not reachable",
            );
        }
        let stored = client.update_status(&stored, &cluster).await?;
        client
            .update(&stored, &tainted_unless(is_ready, &stored))
            .await
            .map(drop)
    }
}

fn tainted_unless(is_ready: bool, cluster: &Value) -> Value {
    let is_ours =
        |taint: &Value| taint["key"] == NOT_READY_TAINT && taint["effect"] == "NoSchedule";
    let mut taints = cluster["spec"]["taints"].items().to_vec();
    match (is_ready, taints.iter().any(is_ours)) {
        (true, true) => taints.retain(|taint| !is_ours(taint)),
        (false, false) => {
            taints.push(json!({"key": NOT_READY_TAINT, "effect": "NoSchedule", "timeAdded": now()}))
        }
        _ => return cluster.clone(),
    }
    let mut cluster = cluster.clone();
    cluster["spec"]["taints"] = taints.into();
    cluster
}
