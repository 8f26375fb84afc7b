//! A freeze and its resume, beside a bare loop of the same patches. Each half ends when Karmada has marked every Work.

use std::{collections::HashSet, io::Write, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::plane::{POLICIES, Plane, WORKS, WRITES_AT_ONCE};
use crate::{
    Cluster,
    bench::timing::{seconds, verdict},
    client::Client,
    cluster::accepted,
    mirror::lines,
    object::Object,
};

pub async fn compare(client: &Client, plane: &Plane<'_>, out: &mut impl Write) -> Result<()> {
    let control_plane = plane.fleet.control_plane();
    let (mut ours, mut bare, mut began) = (0.0, 0.0, 0.0);
    for (is_freeze, path) in [
        (true, "/v1/propagation/pause"),
        (false, "/v1/propagation/resume"),
    ] {
        let (marked, patched) = (
            until_marked(plane, is_freeze).await?,
            until_patched(control_plane).await?,
        );
        let call = async {
            let answer = client
                .post(path, &json!({"all": true, "timeout": "5m"}))
                .await?;
            ensure!(
                answer["objects"].items().len() == plane.size + 2,
                "{path} left objects out"
            );
            Ok(answer["partial"] == false)
        };
        let started = Instant::now();
        let (is_confirmed, first, ()) = tokio::try_join!(call, seconds(patched), marked)?;
        let whole = started.elapsed().as_secs_f64();
        writeln!(
            out,
            "{path}: {whole:.1} s, its first patch after {first:.1} s; confirmed within its timeout: {is_confirmed}"
        )?;
        ours += whole;
        began += if is_freeze { first } else { 0.0 };
    }
    for is_freeze in [true, false] {
        let marked = until_marked(plane, is_freeze).await?;
        let patch =
            &json!({"spec": {"suspension": is_freeze.then(|| json!({"dispatching": true}))}});
        let patches = stream::iter(plane.policies()).map(async |name| {
            control_plane
                .merge_patch(&format!("{POLICIES}/{name}"), patch)
                .await
                .map(drop)
        });
        let patches = patches.buffer_unordered(WRITES_AT_ONCE).try_collect::<()>();
        let whole = seconds(async { tokio::try_join!(patches, marked).map(drop) }).await?;
        writeln!(
            out,
            "a bare loop, {}: {whole:.1} s",
            if is_freeze { "suspending" } else { "releasing" }
        )?;
        bare += whole;
    }
    writeln!(
        out,
        "{:<56}{}",
        "the whole over the time until suspending begins",
        verdict(ours / began, 20.0..)
    )?;
    Ok(writeln!(
        out,
        "{:<56}{}",
        "a freeze and its resume: over a bare loop",
        verdict(ours / bare, ..=1.3)
    )?)
}

#[derive(Deserialize)]
struct Event {
    object: Changed,
}

#[derive(Deserialize)]
struct Changed {
    metadata: Named,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

/// Opens a watch from this moment, and returns the wait for a change that is the last.
async fn watch(
    cluster: &Cluster,
    path: &str,
    mut is_last: impl FnMut(Changed) -> bool,
) -> Result<impl Future<Output = Result<()>>> {
    let first = cluster.get(&format!("{path}?limit=1")).await?;
    let version = first["metadata"]["resourceVersion"].text();
    let request = cluster.request(
        Method::GET,
        &format!("{path}?watch=true&resourceVersion={version}"),
    );
    let mut events = lines(accepted(request.send().await?).await?);
    Ok(async move {
        while let Some(line) = events.next_line().await? {
            if is_last(
                serde_json::from_str::<Event>(&line)
                    .context("the watch has failed")?
                    .object,
            ) {
                return Ok(());
            }
        }
        bail!("the watch has ended")
    })
}

async fn until_patched(plane: &Cluster) -> Result<impl Future<Output = Result<()>>> {
    watch(plane, POLICIES, |_| true).await
}

async fn until_marked(
    plane: &Plane<'_>,
    is_held: bool,
) -> Result<impl Future<Output = Result<()>>> {
    let (mut marked, all) = (HashSet::new(), plane.size + 1);
    let is_last = move |work: Changed| {
        let wanted = if is_held { "False" } else { "True" };
        let mut conditions = work.status["conditions"].items().iter();
        let is_marked = conditions.any(|it| it["type"] == "Dispatching" && it["status"] == wanted);
        if is_marked
            && ["settings-", "web-"]
                .iter()
                .any(|start| work.metadata.name.starts_with(start))
        {
            marked.insert(work.metadata.name);
        }
        marked.len() == all
    };
    watch(plane.fleet.control_plane(), WORKS, is_last).await
}
