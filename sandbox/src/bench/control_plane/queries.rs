//! What should take no longer in a large fleet: the work on one workload, and what dashboards poll.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::POLLED;
use super::plane::{NAMESPACE, PATIENCE};
use crate::{
    bench::timing::{median, middle},
    client::Client,
    object::Object,
    wait,
};

const RUNS: usize = 21;
const PAUSES: usize = 5;

/// This also fills the index.
pub async fn until_sound(client: &Client) -> Result<()> {
    wait::within(PATIENCE, "the fleet to be sound", || async {
        let health = client.get("/v1/health?pageSize=1").await?;
        ensure!(
            health["items"] == json!([]) && health["partial"] == false,
            "{health}"
        );
        Ok(Some(()))
    })
    .await
}

/// The median seconds of each. All but the pause itself are timed while `web` is paused.
pub async fn time(client: &Client, size: usize) -> Result<Vec<(&'static str, f64)>> {
    let request = json!({"workload": {"type": "deploy", "namespace": NAMESPACE, "name": "web"}});
    let confirmed = async |path| {
        let answer = client.post(path, &request).await?;
        ensure!(
            answer["partial"] == false && answer["objects"].items().len() == 2,
            "{answer}"
        );
        Ok(())
    };
    let mut pauses = Vec::new();
    for round in 0..PAUSES {
        if round > 0 {
            confirmed("/v1/propagation/resume").await?;
        }
        let started = Instant::now();
        confirmed("/v1/propagation/pause").await?;
        pauses.push(started.elapsed().as_secs_f64());
    }

    let mut times = vec![("pause", middle(pauses))];

    let get = async |path: &str, is_right: &dyn Fn(&Value) -> bool| {
        median(RUNS, async || {
            let answer = client.get(path).await?;
            ensure!(is_right(&answer), "{path} gave {answer}");
            Ok(())
        })
        .await
    };
    let count = |answer: &Value, list: &str| answer[list].items().len();
    let pending = format!("/v1/propagation/pending?namespace={NAMESPACE}&type=deploy&name=web");
    times.push((
        "pending",
        get(&pending, &|answer| count(answer, "items") == 2).await?,
    ));
    let web = "/v1/resources/deployments/web";
    let trace = format!("{web}/trace?namespace={NAMESPACE}");
    times.push((
        "trace",
        get(&trace, &|answer| {
            answer["summary"]
                .text()
                .contains("suspended in member1, member2")
        })
        .await?,
    ));
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "images.example.com/app:2"}]}}}});
    let preview = median(RUNS, async || {
        let path = format!("{web}?namespace={NAMESPACE}&dryRun=true");
        let answer = client
            .ask(Method::PATCH, &path, &patch)
            .await?
            .map_err(|problem| anyhow!("{problem}"))?;
        ensure!(count(&answer, "impact") == 2, "{answer}");
        Ok(())
    });
    times.push(("preview", preview.await?));
    let [clusters, health, listed] = POLLED;
    times.push((
        clusters,
        get(clusters, &|answer| {
            answer["items"][0]["placedCount"] == size + 1
        })
        .await?,
    ));
    times.push((
        health,
        get(health, &|answer| {
            count(answer, "items") == 0 && answer["partial"] == false
        })
        .await?,
    ));
    times.push((
        listed,
        get(listed, &|answer| count(answer, "items") == 1).await?,
    ));
    confirmed("/v1/propagation/resume").await?;
    Ok(times)
}
