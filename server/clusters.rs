//! The member clusters, as Karmada records them.

use karmada_gateway_proto::v1::{
    Cluster, ListClustersRequest, ListClustersResponse, SyncMode, Taint,
};
use serde::Deserialize;
use serde_json::Value;

use crate::auth::Caller;
use crate::error::Result;
use crate::fleet::{CLUSTERS, Fleet};
use crate::object::Object;
use crate::page::Page;

pub struct Clusters {
    fleet: Fleet,
}

impl Clusters {
    pub fn new(fleet: Fleet) -> Self {
        Self { fleet }
    }

    pub async fn list(
        &self,
        caller: &Caller,
        request: ListClustersRequest,
    ) -> Result<ListClustersResponse> {
        let page = Page::<String>::new(
            request.page_size,
            &request.page_token,
            &("clusters", &request.label_selector),
        )?;
        let objects = self
            .fleet
            .control_plane(caller)
            .list(&CLUSTERS, "", &request.label_selector)
            .await?;
        let mut items: Vec<_> = objects.iter().map(summarize).collect();
        items.retain(|cluster| Some(&cluster.name) > page.after.as_ref());
        items.sort_by(|a, b| a.name.cmp(&b.name));
        let next_page_token = page.cut(&mut items, |cluster| cluster.name.clone())?;
        Ok(ListClustersResponse {
            items,
            next_page_token,
        })
    }
}

fn summarize(cluster: &Value) -> Cluster {
    let ready = cluster.condition("Ready").unwrap_or(&Value::Null);
    let mode = match cluster.text("/spec/syncMode") {
        "Push" => SyncMode::Push,
        "Pull" => SyncMode::Pull,
        _ => SyncMode::Unspecified,
    };
    let taints = cluster.items("/spec/taints").iter().map(|taint| Taint {
        key: taint.text("/key").to_owned(),
        value: taint.text("/value").to_owned(),
        effect: taint.text("/effect").to_owned(),
        added_at: Deserialize::deserialize(&taint["timeAdded"]).ok(),
    });
    Cluster {
        name: cluster.name().to_owned(),
        ready: ready["status"] == "True",
        message: ready.text("/message").to_owned(),
        version: cluster.text("/status/kubernetesVersion").to_owned(),
        mode: mode.into(),
        labels: Deserialize::deserialize(&cluster["metadata"]["labels"]).unwrap_or_default(),
        taints: taints.collect(),
        created_at: Deserialize::deserialize(&cluster["metadata"]["creationTimestamp"]).ok(),
    }
}
