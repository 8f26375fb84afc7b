//! Random differing copies, and random ordinary edits by kubectl and through the gateway.
//!
//! Each cluster ends with its own values and the edit. After kubectl it may instead have the old version, and Karmada
//! must then say why. `EDITING_APPS` sets the number of apps, each of which has its number as its seed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};

use crate::support::*;

const APPS: u64 = 12;
const EDITS: usize = 8;
/// Karmada writes its events one at a time, and falls minutes behind under the whole suite.
const EVENT_LAG: Duration = Duration::from_secs(900);
const WEB: &str = "/apis/apps/v1/deployments/web";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [each_cluster_keeps_its_own_values_and_gets_the_edit_on_real_karmada]
    );
}

/// A pod's settings by their names, whatever the order of its lists.
type Settings = BTreeMap<String, String>;

fn settings(workload: &Value) -> Settings {
    let pod = &workload["spec"]["template"]["spec"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut found = Settings::new();
    for volume in items(&pod["volumes"]) {
        found.insert(
            format!("volume {}", text(&volume["name"])),
            text(&volume["hostPath"]["path"]),
        );
    }
    for container in items(&pod["containers"]) {
        let (name, image) = (text(&container["name"]), text(&container["image"]));
        let (repository, tag) = image.split_once(':').unwrap();
        found.extend(
            [("image", repository), ("tag", tag)]
                .map(|(part, value)| (format!("{name} {part}"), value.to_owned())),
        );
        for (list, key, value) in [
            ("env", "name", "value"),
            ("volumeMounts", "mountPath", "name"),
        ] {
            found.extend(items(&container[list]).iter().map(|element| {
                (
                    format!("{name} {}", text(&element[key])),
                    text(&element[value]),
                )
            }));
        }
    }
    found
}

fn any_copy(rng: &mut Rng, region: &str) -> Value {
    let mut value = |shared: &str| {
        [
            Some(shared.to_owned()),
            Some(shared.to_owned()),
            Some(format!("{shared}{region}")),
            None,
        ][rng.usize(..4)]
        .clone()
    };
    let env: Value = ["A", "B", "C"]
        .into_iter()
        .filter_map(|name| Some(json!({"name": name, "value": value("1")?})))
        .collect();
    let volumes: Vec<_> = ["v", "w"]
        .into_iter()
        .filter_map(|name| Some(json!({"name": name, "hostPath": {"path": value("/data")?}})))
        .collect();
    let mounts: Value = volumes.iter().map(|volume| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].as_str().unwrap())})).collect();
    let image = format!(
        "{}.example.com/web:1",
        value("images").unwrap_or("mirror".to_owned())
    );
    let mut all = vec![json!({"name": "main", "image": image, "env": env, "volumeMounts": mounts})];
    all.extend(value("side").map(|name| json!({"name": "side", "image": format!("{name}:1")})));
    let mut copy = deployment("web", all.into());
    copy["spec"]["template"]["spec"]["volumes"] = volumes.into();
    copy
}

/// A strategic merge patch, with the settings that it sets or, with `None`, removes.
fn any_edit(
    rng: &mut Rng,
    fresh: &str,
    template: &Settings,
) -> (Value, Vec<(String, Option<String>)>) {
    let added = |prefix: &str| {
        template.keys().find_map(|key| {
            key.strip_prefix(prefix)
                .filter(|name| name.starts_with('n'))
                .map(str::to_owned)
        })
    };
    let sidecar = template.keys().find_map(|key| {
        key.strip_suffix(" tag")
            .filter(|name| name.starts_with('n'))
    });
    let set = |key: String, value: &str| (key, Some(value.to_owned()));
    let in_main = |fields| of_containers(json!([with(&json!({"name": "main"}), fields)]));
    match (rng.usize(..7), added("main "), sidecar) {
        (0, Some(name), _) => (
            in_main(json!({"env": [{"name": name, "$patch": "delete"}]})),
            vec![(format!("main {name}"), None)],
        ),
        (1, Some(name), _) => (
            in_main(json!({"env": [{"name": name, "value": fresh}]})),
            vec![set(format!("main {name}"), fresh)],
        ),
        (2, _, Some(name)) => (
            of_containers(json!([{"name": name, "$patch": "delete"}])),
            ["image", "tag"]
                .map(|part| (format!("{name} {part}"), None))
                .into(),
        ),
        (2 | 3, ..) => {
            let changes = vec![
                set(format!("{fresh} image"), "new"),
                set(format!("{fresh} tag"), "1"),
            ];
            (
                of_containers(json!([{"name": fresh, "image": "new:1"}])),
                changes,
            )
        }
        (4, ..) => {
            let mut patch = in_main(
                json!({"volumeMounts": [{"name": fresh, "mountPath": format!("/{fresh}")}]}),
            );
            patch["spec"]["template"]["spec"]["volumes"] =
                json!([{"name": fresh, "hostPath": {"path": "/new"}}]);
            (
                patch,
                vec![
                    set(format!("volume {fresh}"), "/new"),
                    set(format!("main /{fresh}"), fresh),
                ],
            )
        }
        (5, ..) => (
            in_main(json!({"image": format!("{}:{fresh}", template["main image"])})),
            vec![set("main tag".to_owned(), fresh)],
        ),
        _ => (
            in_main(json!({"env": [{"name": fresh, "value": "0"}]})),
            vec![set(format!("main {fresh}"), "0")],
        ),
    }
}

/// Whether Karmada reports that this version of the template does not get through to a member.
async fn is_loud(
    world: &World,
    app: &Adopted<'_>,
    cluster: &str,
    template: &Value,
) -> Result<bool> {
    let is_refused = |work: &Value| {
        let generation = &work["spec"]["workload"]["manifests"][0]["metadata"]["annotations"]["resourcetemplate.karmada.io/generation"];
        work["metadata"]["namespace"] == format!("karmada-es-{cluster}")
            && generation.as_str() == Some(&template["metadata"]["generation"].to_string())
            && work["status"].to_string().contains("AppliedFailed")
    };
    if app.apps[0].works().await?.iter().any(is_refused) {
        return Ok(true);
    }
    let events = app.apps[0].list(world.plane(), "/api/v1/events").await?;
    let has_warned = column(&events, "/reason")
        .iter()
        .any(|reason| ["ApplyOverridePolicyFailed", "SyncWorkFailed"].contains(reason));
    let read = app
        .client
        .ok(
            "GetInCluster",
            app.naming("deploy/web", json!({"cluster": cluster})),
        )
        .await?;
    Ok(has_warned
        && read["message"]
            .as_str()
            .is_some_and(|message| message.contains("OverridePolicy")))
}

/// Returns how many of its edits by kubectl arrived in a cluster, and how many were held back there.
async fn live_with(world: &World, seed: u64) -> Result<[usize; 2]> {
    let mut rng = Rng::with_seed(seed);
    let copies = ["eu", "us"].map(|region| any_copy(&mut rng, region));
    let app = Adopted::new(
        world,
        [(&copies[0].to_string(), 1), (&copies[1].to_string(), 1)],
    )
    .await?;
    let mut expected = copies.each_ref().map(settings);
    let mut running = expected.clone();
    let mut tally = [0; 2];
    for number in 0..EDITS {
        let (patch, changes) = any_edit(
            &mut rng,
            &format!("n{number}"),
            &settings(&world.plane().get(&app.path(WEB)).await?),
        );
        for expected in &mut expected {
            for (key, value) in changes.clone() {
                match value {
                    Some(value) => expected.insert(key, value),
                    None => expected.remove(&key),
                };
            }
        }
        let is_by_kubectl = rng.bool() && number + 1 < EDITS;
        match is_by_kubectl {
            true => drop(
                run_client(
                    world.plane(),
                    "kubectl",
                    &[
                        "-n",
                        &app.namespace,
                        "patch",
                        "deploy/web",
                        "-p",
                        &patch.to_string(),
                    ],
                    "",
                )
                .await?,
            ),
            false => drop(app.patch("deploy/web", patch.clone()).await?),
        }
        let template = world.plane().get(&app.path(WEB)).await?;
        for (index, cluster) in MEMBERS[..2].iter().enumerate() {
            let what = format!(
                "{patch} to settle in {cluster} (seed {seed}, by kubectl: {is_by_kubectl})"
            );
            running[index] = wait::within(EVENT_LAG, &what, || async {
                let seen = settings(&app.copies(WEB).await?[index]);
                let is_held = is_by_kubectl
                    && seen == running[index]
                    && is_loud(world, &app, cluster, &template).await?;
                ensure!(
                    seen == expected[index] || is_held,
                    "it has {seen:?}, and not {:?}",
                    expected[index]
                );
                Ok(Some(seen))
            })
            .await?;
            tally[usize::from(running[index] != expected[index])] += usize::from(is_by_kubectl);
        }
    }
    app.apps[0].until_works(false, "AppliedFailed").await?;
    app.roll_back().await?;
    assert_eq!(app.copies(WEB).await?.each_ref().map(settings), expected);
    Ok(tally)
}

async fn each_cluster_keeps_its_own_values_and_gets_the_edit_on_real_karmada(
    world: &World,
) -> Result<()> {
    let apps = std::env::var("EDITING_APPS").map_or(Ok(APPS), |count| count.parse())?;
    let tallies: Vec<_> = stream::iter(0..apps)
        .map(|seed| live_with(world, seed))
        .buffer_unordered(4)
        .try_collect()
        .await?;
    let [arrived, held] =
        [0, 1].map(|outcome| tallies.iter().map(|tally| tally[outcome]).sum::<usize>());
    println!(
        "{apps} apps, {} edits; by kubectl, {arrived} arrived in a cluster and {held} were held back",
        apps as usize * EDITS
    );
    assert!(arrived > 0 && held > 0);
    Ok(())
}
