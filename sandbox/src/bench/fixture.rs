//! Twenty clusters full of pods. Three API servers stand behind them, so that they fit on a small machine.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};

use super::objects::Objects;
use crate::{
    Cluster, Fleet,
    controller::digest,
    fleet::{CLUSTERS, grant},
    node::INERT_LABEL,
    object::{Object, now, stub},
    wait,
};

const SERVERS: usize = 3;
const CLUSTER_COUNT: usize = 20;
pub const NAMESPACES: usize = 20;
pub const APPS: usize = 100;
/// Who the gateway's calls are made as. It may read pods and their metrics, and nothing else.
pub const READER: &str = "reader";
/// One app, which has a hundredth of the pods.
pub const ONE_APP: (&str, &str) = ("team-0", "app=app-0");

pub const PODS_EACH: usize = 1000;

/// The fleet that the benchmark reads, for profiling.
pub async fn filled_fleet() -> Result<Fleet> {
    Ok(Fixture::start().await?.fleet)
}

pub struct Fixture {
    pub fleet: Fleet,
    /// Each cluster, and the member whose server it leads to.
    pub clusters: Vec<(String, Cluster)>,
    pub pods_each: usize,
}

impl Fixture {
    pub async fn start() -> Result<Self> {
        let fleet = Fleet::start(SERVERS).await?;
        try_join_all(fleet.members().iter().map(prepare)).await?;
        let proxy = json!([{"apiGroups": ["cluster.karmada.io"], "resources": ["clusters/proxy"], "verbs": ["get"]}]);
        grant(fleet.control_plane(), READER, proxy, reader()).await?;
        let mut fixture = Self {
            fleet,
            clusters: Vec::new(),
            pods_each: 0,
        };
        fixture.grow_to(PODS_EACH, true).await?;
        for (number, member) in (1..=CLUSTER_COUNT).zip(fixture.fleet.members().iter().cycle()) {
            let mut name = member.name().to_owned();
            if number > SERVERS {
                name = format!("alias-{number}");
                fixture.fleet.add_alias_of(member, &name).await?;
            }
            fixture.clusters.push((name, member.clone()));
        }
        wait::until("every cluster to be Ready", || async {
            let list = fixture.fleet.control_plane().get(CLUSTERS).await?;
            let mut clusters = list["items"].items().iter();
            Ok(clusters
                .all(|it| it.condition("Ready")["status"] == "True")
                .then_some(()))
        })
        .await?;
        Ok(fixture)
    }

    pub async fn grow_to(&mut self, pods_each: usize, with_metrics: bool) -> Result<()> {
        let members = self.fleet.members();
        let due = (self.pods_each..pods_each)
            .flat_map(|number| members.iter().map(move |it| (it, number)));
        let creations =
            stream::iter(due).map(|(member, number)| add_pod(member, number, with_metrics));
        creations.buffer_unordered(12).try_collect::<()>().await?;
        self.pods_each = pods_each;
        Ok(())
    }

    /// Adds clusters that lead to the same servers. They copy their status too, as no controller is running by then.
    pub async fn multiply_clusters(&mut self, factor: usize) -> Result<()> {
        let plane = self.fleet.control_plane();
        for (name, member) in self.clusters.clone() {
            let original = plane.get(&format!("{CLUSTERS}/{name}")).await?;
            for number in 1..factor {
                let name = format!("{name}-{number}");
                let mut copy = stub(original["apiVersion"].text(), "Cluster", "", &name);
                copy["spec"] = original["spec"].clone();
                copy["spec"]["id"] = name.clone().into();
                let mut copy = plane.create(CLUSTERS, &copy).await?;
                copy["status"] = original["status"].clone();
                plane
                    .replace(&format!("{CLUSTERS}/{name}/status"), &copy)
                    .await?;
                self.clusters.push((name, member.clone()));
            }
        }
        Ok(())
    }

    pub fn all_pods(&self) -> Objects {
        self.every(1)
    }

    pub fn pods_of_one_app(&self) -> Objects {
        self.every(APPS)
    }

    fn every(&self, step: usize) -> Objects {
        let mut objects = Objects::default();
        for (cluster, member) in &self.clusters {
            for number in (0..self.pods_each).step_by(step) {
                let metadata = metadata(member, number);
                objects.add(
                    cluster,
                    metadata["namespace"].text(),
                    metadata["name"].text(),
                );
            }
        }
        objects
    }
}

fn reader() -> Value {
    json!({"kind": "User", "name": READER})
}

async fn prepare(member: &Cluster) -> Result<()> {
    for number in 0..NAMESPACES {
        let namespace = format!("team-{number}");
        member
            .insert(&stub("v1", "Namespace", "", &namespace))
            .await?;
        member
            .apply_object(&stub("v1", "ServiceAccount", &namespace, "default"))
            .await?;
    }
    let rules =
        json!([{"apiGroups": ["", "metrics.k8s.io"], "resources": ["pods"], "verbs": ["list"]}]);
    grant(member, READER, rules, reader()).await
}

fn hex(random: &mut fastrand::Rng, digits: usize) -> String {
    (0..digits).map(|_| random.digit(16)).collect()
}

fn metadata(member: &Cluster, number: usize) -> Value {
    let random = &mut fastrand::Rng::with_seed(digest((member.name(), number)));
    let app = format!("app-{}", number % APPS);
    json!({
        "name": format!("{app}-{}-{}", hex(random, 10), hex(random, 5)),
        "namespace": format!("team-{}", number % NAMESPACES),
        "labels": {"app": app, "tier": random.choice(["web", "api", "worker"]), INERT_LABEL: "true"},
    })
}

async fn add_pod(member: &Cluster, number: usize, with_metrics: bool) -> Result<()> {
    let random = &mut fastrand::Rng::with_seed(digest((number, member.name())));
    let mut pod = json!({"metadata": metadata(member, number)});
    let (app, namespace) = (
        pod["metadata"]["labels"]["app"].text().to_owned(),
        pod.namespace().to_owned(),
    );
    let image = format!("images.example.com/{namespace}/{app}:1.{}.0", number % 7);
    let settings = (0..5).map(
        |index| json!({"name": format!("SETTING_{index}"), "value": format!("{app}-{index}")}),
    );
    pod.set_annotation("checksum/config", &hex(random, 64));
    pod["spec"] = json!({"nodeName": "node1", "containers": [{
        "name": "main", "image": image, "env": Vec::from_iter(settings),
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": 8080, "path": "/ready"}},
        "resources": {"requests": {"memory": "16Mi", "cpu": "10m"}},
    }]});
    let pods = format!("namespaces/{namespace}/pods");
    member.create(&format!("/api/v1/{pods}"), &pod).await?;

    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];
    let status = json!({"status": {
        "phase": "Running", "podIP": std::net::Ipv4Addr::from_bits(0x0af4_0001 + number as u32),
        "conditions": conditions.map(|kind| json!({"type": kind, "status": "True"})),
        "containerStatuses": [{
            "name": "main", "image": image, "ready": true, "state": {"running": {}}, "restartCount": random.u8(..3),
            "imageID": format!("sha256:{}", hex(random, 64)), "containerID": format!("containerd://{}", hex(random, 64)),
        }],
    }});
    member
        .merge_patch(&format!("/api/v1/{pods}/{}/status", pod.name()), &status)
        .await?;
    if with_metrics {
        let usage = json!({"cpu": format!("{}n", random.u32(..1_000_000_000)), "memory": format!("{}Ki", random.u32(..1_000_000))});
        let metrics = json!({
            "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": metadata(member, number),
            "timestamp": now(), "window": "15s", "containers": [{"name": "main", "usage": usage}],
        });
        member
            .create(&format!("/apis/metrics.k8s.io/v1beta1/{pods}"), &metrics)
            .await?;
    }
    Ok(())
}
