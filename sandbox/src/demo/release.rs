//! An app that Karmada places on every member, with a new version held back by a pause.

use std::io::Write;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use crate::{Fleet, client::Client, cluster::parse_documents, wait};

const MANIFESTS: &str = include_str!("web.yaml");
const FRONTEND: &str = "/apis/apps/v1/namespaces/demo-web/deployments/frontend";

pub(super) async fn pause_one(
    fleet: &Fleet,
    api: &Client,
    out: &mut (impl Write + Send),
) -> Result<()> {
    let names = Vec::from_iter(fleet.members().iter().map(|member| member.name()));
    let manifests = MANIFESTS.replace("MEMBERS", &names.join(", "));
    fleet.control_plane().apply(&manifests).await?;
    try_join_all(fleet.members().iter().map(|member| {
        wait::until("frontend to run", || async {
            let frontend = member.get(FRONTEND).await?;
            Ok((frontend["status"]["readyReplicas"] == frontend["spec"]["replicas"]).then_some(()))
        })
    }))
    .await?;

    let pause = json!({"policy": {"namespace": "demo-web", "name": "frontend"}, "reason": "release 5.2 goes out in waves"});
    api.post("/v1/propagation/pause", &pause).await?;
    for edited in parse_documents(&manifests.replace("5.1", "5.2"))? {
        if edited["kind"] == "Deployment" {
            fleet.control_plane().apply_object(&edited).await?;
        }
    }
    Ok(writeln!(
        out,
        "\ndemo-web/frontend runs on every member. It is paused, with a new version pending."
    )?)
}
