//! One namespace of ConfigMaps in one member. A fifth have a policy of their own, and one broad policy has the rest.
//! The Deployment `web` runs beside them in both members.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Cluster, Fleet,
    cluster::accepted,
    object::{Object, stub},
    wait,
};

pub const NAMESPACE: &str = "bench";
pub const POLICIES: &str = "/apis/policy.karmada.io/v1alpha1/namespaces/bench/propagationpolicies";
pub const BINDINGS: &str = "/apis/work.karmada.io/v1alpha2/namespaces/bench/resourcebindings";
pub const WORKS: &str = "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member1/works";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/bench/configmaps";
pub const PATIENCE: Duration = Duration::from_secs(3600);
/// The gateway's own.
pub const WRITES_AT_ONCE: usize = 8;

pub struct Plane<'a> {
    pub fleet: &'a Fleet,
    /// How many ConfigMaps there are.
    pub size: usize,
}

impl<'a> Plane<'a> {
    pub async fn new(fleet: &'a Fleet) -> Result<Self> {
        let plane = fleet.control_plane();
        plane
            .insert(&stub("v1", "Namespace", "", NAMESPACE))
            .await?;
        let shared = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"policy": "broad"}}});
        plane.insert(&policy("broad", shared, &["member1"])).await?;
        let named = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        plane
            .insert(&policy("web", named, &["member1", "member2"]))
            .await?;
        let mut web = stub("apps/v1", "Deployment", NAMESPACE, "web");
        let labels = json!({"app": "web"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "images.example.com/app:1"}]}});
        web["spec"] = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": pod});
        plane.insert(&web).await?;
        Ok(Self { fleet, size: 0 })
    }

    /// The names of all the policies.
    pub fn policies(&self) -> impl Iterator<Item = String> {
        (0..self.size)
            .step_by(5)
            .map(name)
            .chain(["broad", "web"].map(str::to_owned))
    }

    /// Returns once the member has every ConfigMap.
    pub async fn grow_to(&mut self, size: usize) -> Result<()> {
        let plane = self.fleet.control_plane();
        // Karmada looks at every unclaimed template for each new policy, so those come first.
        let own = |number| {
            policy(
                &name(number),
                json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name(number)}),
                &["member1"],
            )
        };
        let policies = (self.size..size).filter(|number| number % 5 == 0).map(own);
        let templates = (self.size..size).map(|number| {
            let mut template = stub("v1", "ConfigMap", NAMESPACE, &name(number));
            template.set_label("policy", if number % 5 == 0 { "own" } else { "broad" });
            template["data"] = json!({"number": number.to_string(), "mode": "live"});
            template
        });
        let creations = stream::iter(policies.chain(templates))
            .map(async |object| plane.insert(&object).await.map(drop));
        creations
            .buffer_unordered(WRITES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        self.size = size;
        wait::within(PATIENCE, "the member to have every ConfigMap", || async {
            let first = self.fleet.members()[0]
                .get(&format!("{CONFIG_MAPS}?limit=1"))
                .await?;
            // The one on the page makes up for the member's own.
            Ok((first["metadata"]["remainingItemCount"] == size).then_some(()))
        })
        .await
    }
}

fn name(number: usize) -> String {
    format!("settings-{number:05}")
}

fn policy(name: &str, selector: Value, clusters: &[&str]) -> Value {
    let mut policy = stub(
        "policy.karmada.io/v1alpha1",
        "PropagationPolicy",
        NAMESPACE,
        name,
    );
    policy["spec"] = json!({"resourceSelectors": [selector], "placement": {"clusterAffinity": {"clusterNames": clusters}}});
    policy
}

/// Reads a list in the gateway's pages, and parses no item.
pub async fn fetch(cluster: &Cluster, path: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Value,
    }
    let mut token = String::new();
    loop {
        let request = cluster.request(Method::GET, &format!("{path}?limit=500&continue={token}"));
        let page: Page = accepted(request.send().await?).await?.json().await?;
        page.metadata["continue"].text().clone_into(&mut token);
        if token.is_empty() {
            return Ok(());
        }
    }
}
