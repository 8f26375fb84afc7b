//! A Deployment and its ConfigMap, in a namespace of their own.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::history::{Field, HOTFIX, SETTING};
use super::witness::LABEL;
use crate::Cluster;
use crate::cluster::accepted;
use crate::mirror::lines;
use crate::object::{Object, stub};

/// The name of both objects.
pub const NAME: &str = "web";

pub fn image(version: usize) -> String {
    format!("images.example.com/web:{version}")
}

/// What an app's operator and the faults both know of it.
pub struct App {
    pub namespace: String,
    pub replicas: usize,
    /// The jobs that were accepted for it.
    pub jobs: RefCell<BTreeSet<String>>,
    /// The members that its present job works on.
    pub members: RefCell<Vec<String>>,
    /// The edits that faults may still make in the present stage of its life. Without a limit, none would end.
    pub edits: RefCell<Vec<(String, Field)>>,
}

impl App {
    pub fn new(namespace: String, replicas: usize) -> Self {
        Self {
            namespace,
            replicas,
            jobs: RefCell::default(),
            members: RefCell::default(),
            edits: RefCell::default(),
        }
    }

    pub async fn install(&self, member: &Cluster) -> Result<()> {
        let namespace = stub("v1", "Namespace", "", &self.namespace);
        for object in [namespace, self.config_map(), self.deployment()] {
            member.apply_object(&object).await?;
        }
        Ok(())
    }

    pub fn config_map(&self) -> Value {
        let mut config_map = stub("v1", "ConfigMap", &self.namespace, NAME);
        config_map.set_label(LABEL, "true");
        config_map["data"] = json!({SETTING: "0", "greeting": "hello"});
        config_map
    }

    pub fn deployment(&self) -> Value {
        let mut deployment = stub("apps/v1", "Deployment", &self.namespace, NAME);
        deployment.set_label(LABEL, "true");
        let labels = json!({"app": NAME, LABEL: "true"});
        let container = json!({"name": "main", "image": image(1), "envFrom": [{"configMapRef": {"name": NAME}}]});
        deployment["spec"] = json!({
            "replicas": self.replicas,
            "selector": {"matchLabels": labels},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": self.replicas}},
            "template": {
                "metadata": {"labels": labels, "annotations": {HOTFIX: "0"}},
                "spec": {"containers": [container]},
            },
        });
        deployment
    }

    /// Changes a field in a member, as a person with kubectl would.
    pub async fn edit(&self, member: &Cluster, field: Field, value: u64) -> Result<()> {
        let text = value.to_string();
        let (object, patch) = match field {
            Field::Setting => (self.config_map(), json!({"data": {SETTING: text}})),
            Field::HistoryLimit => (
                self.deployment(),
                json!({"spec": {"revisionHistoryLimit": value}}),
            ),
            Field::Hotfix => (
                self.deployment(),
                json!({"spec": {"template": {"metadata": {"annotations": {HOTFIX: text}}}}}),
            ),
        };
        let path = member.path_of(&object).await?;
        let path = format!("{path}?fieldManager=kubectl-patch");
        member.merge_patch(&path, &patch).await.map(drop)
    }

    /// Returns once a job of this kind has told Karmada to take the app over or to let it go, or at once if it never does.
    pub async fn until_write_is_due(&self, plane: &Cluster, kind: &str) -> Result<()> {
        let (group, collection, is_due): (_, _, fn(&Value) -> bool) = match kind {
            "migration" | "handover" => (
                "policy.karmada.io/v1alpha1",
                "propagationpolicies",
                |event| event["object"]["spec"]["conflictResolution"] == "Overwrite",
            ),
            "rollback" => ("apps/v1", "deployments", |event| event["type"] == "DELETED"),
            _ => return Ok(()),
        };
        let path = format!(
            "/apis/{group}/namespaces/{}/{collection}?watch=true",
            self.namespace
        );
        let mut events = lines(accepted(plane.request(Method::GET, &path).send().await?).await?);
        while let Some(line) = events.next_line().await? {
            if is_due(&serde_json::from_str(&line)?) {
                return Ok(());
            }
        }
        bail!("the watch of {collection} has ended")
    }

    /// As the gateway's requests name it.
    pub fn workload(&self) -> Value {
        json!({"type": "deploy", "namespace": self.namespace, "name": NAME})
    }

    /// Some calls answer only when their job has ended, so a job is also known by its request.
    pub fn owns(&self, job: &Value) -> bool {
        let request = &job["request"];
        self.jobs.borrow().contains(job["id"].text())
            || request["namespace"] == self.namespace.as_str()
            || request["workload"]["namespace"] == self.namespace.as_str()
    }
}
