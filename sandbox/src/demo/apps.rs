//! The sample apps, which start out running on members with no help from Karmada.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{Cluster, cluster::parse_documents, object::Object, wait};

pub(super) struct App {
    pub namespace: &'static str,
    /// The name and the `app` label of its main Deployment.
    pub deployment: &'static str,
    manifests: &'static str,
}

pub(super) const SHOP: App = App {
    namespace: "demo-shop",
    deployment: "storefront",
    manifests: include_str!("shop.yaml"),
};
pub(super) const BILLING: App = App {
    namespace: "demo-billing",
    deployment: "invoicer",
    manifests: include_str!("billing.yaml"),
};
pub(super) const SEARCH: App = App {
    namespace: "demo-search",
    deployment: "crawler",
    manifests: include_str!("search.yaml"),
};

impl App {
    /// Returns once every workload is ready and every claim is bound.
    pub async fn install(&self, member: &Cluster) -> Result<()> {
        member.apply(self.manifests).await?;
        for object in parse_documents(self.manifests)? {
            let path = member.path_of(&object).await?;
            wait::until(&format!("{path} on {}", member.name()), || async {
                let status = &member.get(&path).await?["status"];
                let is_ready = match object.kind() {
                    "Deployment" | "StatefulSet" => {
                        status["readyReplicas"] == object["spec"]["replicas"]
                    }
                    "PersistentVolumeClaim" => status["phase"] == "Bound",
                    _ => true,
                };
                Ok(is_ready.then_some(()))
            })
            .await?;
        }
        Ok(())
    }

    pub async fn pod_uids_by_name(&self, member: &Cluster) -> Result<BTreeMap<String, String>> {
        let Self {
            namespace,
            deployment,
            ..
        } = self;
        let pods = member
            .get(&format!(
                "/api/v1/namespaces/{namespace}/pods?labelSelector=app%3D{deployment}"
            ))
            .await?;
        let running = pods["items"]
            .items()
            .iter()
            .filter(|pod| !pod.is_deleting());
        Ok(running
            .map(|pod| (pod.name().to_owned(), pod.uid().to_owned()))
            .collect())
    }

    pub async fn is_managed(&self, member: &Cluster) -> Result<bool> {
        let Self {
            namespace,
            deployment,
            ..
        } = self;
        let live = member
            .get(&format!(
                "/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}"
            ))
            .await?;
        Ok(live.label("karmada.io/managed") == "true")
    }
}
