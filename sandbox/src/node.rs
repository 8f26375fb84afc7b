//! A member's only node. It runs no container, and reports every pod as running and ready.

use std::{
    net::Ipv4Addr,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Cluster,
    controller::{self, Controller, Task, digest},
    kubelet, metrics,
    mirror::{Changes, Mirror},
    object::{Object, now},
    pki::Pki,
};

const NAME: &str = "node1";
/// The node leaves a pod with this label alone, so its status is its maker's to write.
pub const INERT_LABEL: &str = "fleet/inert";
const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 2);

struct Node {
    member: Cluster,
    pods: Arc<Mirror>,
    next_ip: AtomicU32,
    _kubelet: Task,
}

pub(crate) async fn start(member: &Cluster, pki: &Pki, log: &Path) -> Result<Task> {
    let changes = Changes::default();
    let pods = Arc::new(Mirror::of_some(
        member,
        "v1",
        "Pod",
        &format!("!{INERT_LABEL}"),
        &changes,
    ));
    let (port, kubelet) = kubelet::start(member, &pods, &changes, pki).await?;

    let size = |cpu, memory| json!({"cpu": cpu, "memory": memory, "pods": "100000"});
    let mut node = json!({
        "metadata": {
            "name": NAME,
            "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"},
        },
        "status": {
            "capacity": size("64", "256Gi"), "allocatable": size("60500m", "240Gi"),
            "addresses": [{"type": "InternalIP", "address": Ipv4Addr::LOCALHOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        },
    });
    node.set_condition("Ready", true, "StandIn", "this node runs no containers");
    metrics::report_node(member, &member.create("/api/v1/nodes", &node).await?).await?;

    let node = Node {
        member: member.clone(),
        pods,
        next_ip: FIRST_POD_IP.to_bits().into(),
        _kubelet: kubelet,
    };
    controller::spawn(node, &changes, log)
}

impl Controller for Node {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let can_start = |pod: &Value| {
            pod["status"]["phase"] == "Pending" && pod["spec"]["schedulingGates"].items().is_empty()
        };
        let waiting = self
            .pods
            .all()
            .into_iter()
            .filter(|pod| pod.is_deleting() || can_start(pod));
        waiting
            .map(|pod| (pod.clone(), digest(pod.version())))
            .collect()
    }

    async fn reconcile(&self, pod: &Value) -> Result<()> {
        let path = self.member.path_of(pod).await?;
        // The UID keeps each write off a successor of the same name, as a StatefulSet makes.
        let identity = json!({"name": pod.name(), "uid": pod.uid()});
        if pod.is_deleting() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            self.member.delete_with(&path, &options).await
        } else if pod["spec"]["nodeName"].is_null() {
            let binding = json!({"metadata": identity, "target": {"kind": "Node", "name": NAME}});
            self.member
                .create(&format!("{path}/binding"), &binding)
                .await
                .map(drop)
        } else {
            metrics::report_pod(&self.member, pod).await?;
            let ip = Ipv4Addr::from_bits(self.next_ip.fetch_add(1, Ordering::Relaxed));
            let patch = json!({"metadata": identity, "status": running(pod, ip)});
            self.member
                .merge_patch(&format!("{path}/status"), &patch)
                .await
                .map(drop)
        }
    }
}

fn running(pod: &Value, ip: Ipv4Addr) -> Value {
    let now = now();
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let statuses = |field: &str, state: Value| -> Vec<Value> {
        let status = |container: &Value| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "",
                "ready": true, "restartCount": 0, "state": state,
            })
        };
        pod["spec"][field].items().iter().map(status).collect()
    };
    let completed = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
    json!({
        "phase": "Running", "startTime": now, "podIP": ip, "podIPs": [{"ip": ip}],
        "conditions": conditions,
        "initContainerStatuses": statuses("initContainers", completed),
        "containerStatuses": statuses("containers", json!({"running": {"startedAt": now}})),
    })
}
