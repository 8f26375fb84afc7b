//! KubeFed's own controller, from `KUBEFED_HOME`.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{Cluster, Process, mode, ports, scratch::Scratch, wait};

const NAMESPACE: &str = "kube-federation-system";

/// The group, kind and scope of each type that it propagates.
const TARGETS: [(&str, &str, &str); 6] = [
    ("", "Namespace", "Cluster"),
    ("", "ConfigMap", "Namespaced"),
    ("", "Secret", "Namespaced"),
    ("", "Service", "Namespaced"),
    ("", "ServiceAccount", "Namespaced"),
    ("apps", "Deployment", "Namespaced"),
];

/// Stopped on drop. Its types and objects stay on the host.
pub struct KubeFed {
    _process: Process,
    _scratch: Scratch,
}

impl KubeFed {
    /// The folder that holds `controller-manager` and `crds/`.
    pub fn home() -> Option<PathBuf> {
        mode::path_from_env("KUBEFED_HOME")
    }

    /// Each member comes with KubeFed's name and labels for it.
    pub async fn start(host: &Cluster, members: &[(&Cluster, &str, Value)]) -> Result<Self> {
        let home = Self::home().context("KUBEFED_HOME is not set")?;
        for file in fs::read_dir(home.join("crds")).context("KUBEFED_HOME holds no crds/")? {
            host.apply(&fs::read_to_string(file?.path())?).await?;
        }
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        for object in [namespace, settings()]
            .into_iter()
            .chain(TARGETS.map(type_config))
        {
            host.apply_object(&object).await?;
        }
        for (member, name, labels) in members {
            join(host, member, name, labels).await?;
        }

        let (scratch, health) = (Scratch::new_in("/tmp".as_ref())?, ports::reserve()?);
        let mut command = Command::new(home.join("controller-manager"));
        command.args([
            format!("--kubeconfig={}", host.kubeconfig().display()),
            format!("--kubefed-namespace={NAMESPACE}"),
            format!("--healthz-addr=127.0.0.1:{health}"),
            format!("--metrics-addr=127.0.0.1:{}", ports::reserve()?),
        ]);
        let mut process = Process::spawn("kubefed", command, &scratch.path().join("kubefed.log"))?;
        let path = format!("/apis/core.kubefed.io/v1beta1/namespaces/{NAMESPACE}/kubefedclusters");
        let are_ready = || async {
            let clusters = host.get(&path).await?["items"].take();
            let is_ready = |cluster: &Value| {
                let condition = &cluster["status"]["conditions"][0];
                condition["type"] == "Ready" && condition["status"] == "True"
            };
            Ok(clusters
                .as_array()
                .filter(|all| all.iter().all(is_ready))
                .map(drop))
        };
        process
            .await_ready(wait::until("KubeFed to reach its members", are_ready))
            .await?;
        Ok(Self {
            _process: process,
            _scratch: scratch,
        })
    }
}

fn core_object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "core.kubefed.io/v1beta1", "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})
}

/// No webhook runs to give these defaults, so each is stated.
fn settings() -> Value {
    let gates = ["PushReconciler", "SchedulerPreferences"];
    let spec = json!({
        "scope": "Cluster",
        "controllerDuration": {"availableDelay": "1s", "unavailableDelay": "60s"},
        "leaderElect": {"leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "1s", "resourceLock": "configmaps"},
        "clusterHealthCheck": {"period": "5s", "failureThreshold": 3, "successThreshold": 1, "timeout": "5s"},
        "syncController": {"adoptResources": "Enabled", "maxConcurrentReconciles": 1},
        "statusController": {"maxConcurrentReconciles": 1},
        "featureGates": gates.map(|name| json!({"name": name, "configuration": "Enabled"})),
    });
    core_object("KubeFedConfig", "kubefed", spec)
}

fn type_config((group, kind, scope): (&str, &str, &str)) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({
        "propagation": "Enabled",
        "targetType": {"group": group, "version": "v1", "kind": kind, "pluralName": plural, "scope": scope},
        "federatedType": {"group": "types.kubefed.io", "version": "v1beta1", "kind": format!("Federated{kind}"),
            "pluralName": format!("federated{plural}"), "scope": "Namespaced"},
    });
    core_object(
        "FederatedTypeConfig",
        format!("{plural}.{group}").trim_end_matches('.'),
        spec,
    )
}

async fn join(host: &Cluster, member: &Cluster, name: &str, labels: &Value) -> Result<()> {
    let kubeconfig: Value = serde_saphyr::from_str(&fs::read_to_string(member.kubeconfig())?)?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE},
        "stringData": {"token": kubeconfig["users"][0]["user"]["token"]}});
    let spec = json!({"apiEndpoint": member.server(), "secretRef": {"name": name},
        "caBundle": kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"]});
    let mut cluster = core_object("KubeFedCluster", name, spec);
    cluster["metadata"]["labels"] = labels.clone();
    host.apply_object(&secret).await?;
    host.apply_object(&cluster).await.map(drop)
}
