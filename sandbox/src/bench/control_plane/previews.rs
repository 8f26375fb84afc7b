//! Previews that bear on most of the fleet, each beside a bare fetch of the objects that it must read.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::plane::{BINDINGS, CONFIG_MAPS, NAMESPACE, POLICIES, Plane, WORKS, fetch};
use crate::{
    bench::timing::{middle, seconds},
    client::Client,
    object::Object,
};

const RUNS: usize = 3;

/// Each preview's median seconds, and those of the bare fetch that follows it.
pub async fn time(client: &Client, plane: &Plane<'_>) -> Result<Vec<(&'static str, f64, f64)>> {
    let (control_plane, member) = (plane.fleet.control_plane(), &plane.fleet.members()[0]);
    let bare = || {
        seconds(async {
            for path in [POLICIES, BINDINGS, WORKS, CONFIG_MAPS] {
                fetch(control_plane, path).await?;
            }
            let proxy = format!(
                "/apis/cluster.karmada.io/v1alpha1/clusters/{}/proxy{CONFIG_MAPS}",
                member.name()
            );
            fetch(control_plane, &proxy).await
        })
    };
    let taint =
        json!({"add": [{"key": "example.com/drain", "effect": "NoExecute"}], "dryRun": true});
    let moved = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member2"]}}}});
    let edit = format!("/v1/resources/propagationpolicies/broad?namespace={NAMESPACE}&dryRun=true");
    let mut times = Vec::new();
    for (work, method, path, body) in [
        (
            "a namespace's deletion",
            Method::DELETE,
            format!("/v1/resources/namespaces/{NAMESPACE}?dryRun=true"),
            Value::Null,
        ),
        (
            "a taint",
            Method::POST,
            "/v1/clusters/member1/taints".to_owned(),
            taint,
        ),
        (
            "an unjoin",
            Method::DELETE,
            "/v1/clusters/member1?dryRun=true".to_owned(),
            Value::Null,
        ),
        ("a broad policy's edit", Method::PATCH, edit, moved),
    ] {
        let preview = async || {
            // A refusal holds the whole preview too.
            let (Ok(answer) | Err(answer)) = client.ask(method.clone(), &path, &body).await?;
            let forecasts = answer["forecasts"]
                .items()
                .len()
                .max(answer["plan"]["forecasts"].items().len());
            let shown = answer["impact"].items().len().max(forecasts);
            ensure!(
                shown >= plane.size * 4 / 5,
                "the preview of {work} has {shown} objects: {}",
                answer["detail"]
            );
            let is_blind = answer["findings"]
                .items()
                .iter()
                .any(|finding| finding["code"] == "IMPACT_UNKNOWN");
            ensure!(!is_blind, "the preview of {work} could not read everything");
            Ok(())
        };
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            runs.push(seconds(preview()).await?);
        }
        times.push((work, middle(runs), bare().await?));
    }
    Ok(times)
}
