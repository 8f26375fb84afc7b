//! Times the inventory of twenty clusters beside karmadactl's lists of the same types.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use super::{
    fixture::{APPS, Fixture, NAMESPACES},
    peers::given,
    timing::{median, printed, seconds, verdict},
};
use crate::{
    Cluster, Gateway,
    client::Client,
    object::{Object, stub},
    wait,
};

const TYPES: &str = "deploy,sts,ds,cronjob,job,svc,cm,sa,pvc,ing,hpa,pdb";

pub async fn inventory(binary: &Path, out: &mut impl Write) -> Result<()> {
    let karmadactl =
        given("karmadactl").context("the benchmark needs real Karmada; set KARMADA_BIN")?;
    let Fixture {
        fleet, clusters, ..
    } = Fixture::start().await?;
    try_join_all(fleet.members().iter().map(add_apps)).await?;
    let gateway = Gateway::of(&fleet, binary, &[]).await?;
    let client = Client::of(&gateway)?;
    let ask = async || {
        let inventory = client.get("/v1/inventory").await?;
        let is_whole = |app: &&serde_json::Value| {
            app["clusters"].items().len() == clusters.len()
                && app["companions"].items().len() == 2
                && app["alike"] == false
        };
        let whole = inventory["items"].items().iter().filter(is_whole).count();
        ensure!(
            whole == APPS && inventory["partial"] == false,
            "{whole} apps are whole: {}",
            inventory["warnings"]
        );
        Ok(inventory)
    };
    let cold = seconds(async { ask().await.map(drop) }).await?;
    wait::until("the cache to have every type", || async {
        let statuses = ask().await?["clusters"].take();
        Ok(statuses
            .items()
            .iter()
            .all(|it| it["source"] == "cache")
            .then_some(()))
    })
    .await?;
    let listing = median(3, async || {
        let rows = printed(
            &karmadactl,
            &fleet,
            &format!("get {TYPES} -A --operation-scope members"),
        )
        .await?;
        ensure!(
            rows.matches("app-").count() >= 3 * APPS * clusters.len(),
            "karmadactl left objects out"
        );
        Ok(())
    })
    .await?;
    let warm = median(21, async || ask().await.map(drop)).await?;
    writeln!(out, "{APPS} apps in each of {} clusters", clusters.len())?;
    for (label, seconds) in [
        ("karmadactl", listing),
        ("the first inventory", cold),
        ("a warm inventory", warm),
    ] {
        writeln!(out, "{label:<24}{:>10.1} ms", seconds * 1e3)?;
    }
    Ok(writeln!(
        out,
        "times as fast as karmadactl{}",
        verdict(listing / warm, 20.0..)
    )?)
}

/// Each is a Deployment, its ConfigMap and its Service. The ConfigMap differs from server to server.
async fn add_apps(member: &Cluster) -> Result<()> {
    for number in 0..APPS {
        let (namespace, name) = (
            format!("team-{}", number % NAMESPACES),
            format!("app-{number}"),
        );
        let [mut settings, mut workload, mut service] = [
            ("v1", "ConfigMap"),
            ("apps/v1", "Deployment"),
            ("v1", "Service"),
        ]
        .map(|(version, kind)| stub(version, kind, &namespace, &name));
        let labels = json!({"workload": name});
        let container = json!({"name": "main", "image": "images.example.com/app:1", "envFrom": [{"configMapRef": {"name": name}}]});
        settings["data"] = json!({"region": member.name()});
        workload["spec"] = json!({"replicas": 1, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        service["spec"] = json!({"selector": labels, "ports": [{"port": 80}]});
        for object in [settings, workload, service] {
            member.insert(&object).await?;
        }
    }
    Ok(())
}
