//! Times the preview of one workload's edit beside a bare dry run and a trace, on real Karmada.

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{
    Fleet, Gateway, Mode,
    cluster::accepted,
    object::{Object, stub},
    wait, workloads,
};

const NAMESPACE: &str = "bench";
const MEMBERS: usize = 2;
const NEIGHBOURS: usize = 300;
const WARM_UP: usize = 10;
const RUNS: usize = 101;
const BAR: f64 = 3.0;
const PATIENCE: Duration = Duration::from_secs(900);

pub async fn preview(binary: &Path, out: &mut impl Write) -> Result<()> {
    ensure!(
        Mode::from_env() == Mode::Real,
        "the benchmark needs real Karmada; set KARMADA_BIN"
    );
    let fleet = Fleet::start(MEMBERS).await?;
    fill(&fleet).await?;
    let plane = fleet.control_plane();
    let gateway = Gateway::of(&fleet, binary, &[]).await?;
    let http = reqwest::Client::builder().no_proxy().build()?;
    let token = gateway.token(&[])?;

    let name = workloads::name(0);
    let container = json!({"name": "main", "image": "images.example.com/app:2"});
    let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let stored = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}");
    let served = format!("{}/v1/resources/deployments/{name}", gateway.url());
    let mut times = [(); 3].map(|()| Vec::new());
    // They take turns, so that a busy spell falls on all alike.
    for _ in 0..WARM_UP + RUNS {
        let bare = plane
            .request(Method::PATCH, &format!("{stored}?dryRun=All"))
            .header(CONTENT_TYPE, "application/strategic-merge-patch+json")
            .body(patch.to_string());
        let trace = http
            .get(format!("{served}/trace?namespace={NAMESPACE}"))
            .bearer_auth(&token);
        let preview = http
            .patch(format!("{served}?namespace={NAMESPACE}&dryRun=true"))
            .bearer_auth(&token)
            .json(&patch);
        timed(bare, &mut times[0]).await?;
        timed(trace, &mut times[1]).await?;
        let answer = timed(preview, &mut times[2]).await?;
        let updates = answer["impact"]
            .items()
            .iter()
            .filter(|entry| entry["fate"] == "updated" && entry["certain"] == true);
        ensure!(
            updates.count() == MEMBERS,
            "the preview lacks a member's update: {}",
            answer["impact"]
        );
    }

    let [bare, trace, preview] = times.map(|mut times| {
        let measured = &mut times[WARM_UP..];
        measured.sort();
        measured[RUNS / 2].as_secs_f64() * 1000.0
    });
    writeln!(
        out,
        "medians of {RUNS} calls, among {NEIGHBOURS} other bindings"
    )?;
    for (label, millis) in [
        ("bare dry run", bare),
        ("trace", trace),
        ("preview", preview),
    ] {
        writeln!(out, "{label:<20}{millis:>8.1} ms")?;
    }
    let ratio = preview / (bare + trace);
    writeln!(
        out,
        "preview / (bare dry run + trace): {ratio:.2} (the bar is {BAR})"
    )?;
    ensure!(ratio <= BAR, "the preview is too slow");
    Ok(())
}

async fn timed(request: RequestBuilder, times: &mut Vec<Duration>) -> Result<Value> {
    let started = Instant::now();
    let body = accepted(request.send().await?).await?.bytes().await?;
    times.push(started.elapsed());
    Ok(serde_json::from_slice(&body)?)
}

/// One policy sends every Deployment to every member. Only the first has a pod.
async fn fill(fleet: &Fleet) -> Result<()> {
    let plane = fleet.control_plane();
    plane
        .insert(&stub("v1", "Namespace", "", NAMESPACE))
        .await?;
    let mut policy = stub(
        "policy.karmada.io/v1alpha1",
        "PropagationPolicy",
        NAMESPACE,
        "all",
    );
    policy["spec"] = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "placement": {}});
    plane.insert(&policy).await?;
    let creations = stream::iter(0..=NEIGHBOURS).map(async |index| {
        let mut deployment = stub("apps/v1", "Deployment", NAMESPACE, &workloads::name(index));
        let labels = json!({"app": deployment.name()});
        let container = json!({"name": "main", "image": "images.example.com/app:1"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        deployment["spec"] = json!({"replicas": u8::from(index == 0), "selector": {"matchLabels": labels}, "template": pod});
        plane.insert(&deployment).await
    });
    creations
        .buffer_unordered(8)
        .try_collect::<Vec<_>>()
        .await?;

    let bindings =
        format!("/apis/work.karmada.io/v1alpha2/namespaces/{NAMESPACE}/resourcebindings");
    let is_healthy = |binding: &&Value| {
        let members = binding["status"]["aggregatedStatus"].items().iter();
        members
            .filter(|member| member["health"] == "Healthy")
            .count()
            == MEMBERS
    };
    wait::within(PATIENCE, "every Deployment to be healthy", || async {
        let all = plane.get(&bindings).await?;
        Ok((all["items"].items().iter().filter(is_healthy).count() > NEIGHBOURS).then_some(()))
    })
    .await
}
