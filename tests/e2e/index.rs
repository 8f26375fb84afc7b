//! The control plane's index: it answers as a live read does, and spares the control plane its lists.

use crate::pausing::{by_id, pause, resume, web};
use crate::support::*;

const SEED: u64 = 20;
const CHANGES: usize = 30;
const PLACES: [&[&str]; 3] = [&["member1"], &["member2"], &["member1", "member2"]];

pub fn register(suite: &mut Suite) {
    // Each of their gateways reads the whole fleet, and the second one is small.
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [
            it_equals_a_live_read_after_random_changes,
            polling_lists_no_binding_work_or_policy_and_shows_the_callers_own_pause,
            without_a_watch_or_memory_the_answers_are_live,
            among_many_policies_a_preview_reads_only_its_own_and_equals_the_write,
        ]
    );
}

/// Waits until the index gives the same answer as a live read, and returns that.
pub async fn caught_up(client: &Client, rpc: &str, request: Value) -> Result<Value> {
    let live = with(&request, json!({"consistency": "live"}));
    wait::until("the index to equal a live read", || async {
        let (live, indexed) = (
            client.ok(rpc, live.clone()).await?,
            client.ok(rpc, request.clone()).await?,
        );
        anyhow::ensure!(indexed == live, "it has {indexed}, and not {live}");
        Ok(Some(indexed))
    })
    .await
}

/// The lists of indexed types that a tap has seen since it was last asked.
fn lists(tap: &Tap) -> Vec<String> {
    let is_list = |text: &String| {
        ["bindings?", "/works?", "propagationpolicies?"]
            .iter()
            .any(|it| text.contains(it))
            && text.starts_with("GET ")
            && !text.contains("watch=true")
    };
    tap.take_seen()
        .into_iter()
        .map(|seen| seen.text)
        .filter(is_list)
        .collect()
}

/// Makes one change that a person might, with kubectl or through the gateway.
async fn change(
    world: &World,
    sent: &Propagated<'_>,
    client: &Client,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let name = ["a", "b", "c"][random.usize(..3)];
    let places = PLACES[random.usize(..PLACES.len())];
    let suspension = json!({"dispatching": null, "dispatchingOnClusters": random.bool().then(|| json!({"clusterNames": places}))});
    let patch = async |path: String, spec: Value| {
        world
            .plane()
            .merge_patch(
                &format!("{path}?fieldManager=kubectl"),
                &json!({"spec": spec}),
            )
            .await
            .map(drop)
    };
    match random.usize(..7) {
        0 => {
            patch(
                sent.policy_path(name),
                json!({"placement": {"clusterAffinity": {"clusterNames": places}}}),
            )
            .await
        }
        1 | 2 => patch(sent.policy_path(name), json!({"suspension": suspension})).await,
        3 => world.plane().delete(&sent.path(name)).await,
        4 => sent
            .put(world.plane(), Propagated::deployment(name))
            .await
            .map(drop),
        // Either is refused if there is nothing to pause or to resume.
        other => {
            let rpc = if other == 5 {
                "PausePropagation"
            } else {
                "ResumePropagation"
            };
            _ = client
                .call(rpc, sent.workload(name, json!({"timeout": "5s"})))
                .await;
            Ok(())
        }
    }
}

async fn it_equals_a_live_read_after_random_changes(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    for name in ["a", "b", "c"] {
        sent.deploy(name, PLACES[2], json!({})).await?;
    }
    client.ok("ListPauses", json!({})).await?;
    let (mut random, here) = (
        fastrand::Rng::with_seed(SEED),
        json!({"namespace": sent.namespace}),
    );
    // So that the changes begin with a pause, a breach of it, and someone else's suspension.
    pause(&client, sent.workload("a", json!({}))).await?;
    for (name, spec) in [
        ("a", json!({"suspension": null})),
        ("b", json!({"suspension": {"dispatching": true}})),
    ] {
        world
            .plane()
            .merge_patch(&sent.policy_path(name), &json!({"spec": spec}))
            .await?;
    }
    wait::until("all three to show", || async {
        let items = caught_up(&client, "ListPauses", here.clone()).await?["items"].take();
        Ok(
            (column(&items, "/target/name") == ["a", "b"] && items[0]["breaches"][1].is_object())
                .then_some(()),
        )
    })
    .await?;
    for _ in 0..CHANGES {
        change(world, &sent, &client, &mut random).await?;
        caught_up(&client, "ListPauses", here.clone()).await?;
    }

    let bindings = format!(
        "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings",
        sent.namespace
    );
    wait::until("the index to place what the bindings do", || async {
        let mut bound = world.plane().get(&bindings).await?["items"].take();
        bound
            .as_array_mut()
            .unwrap()
            .retain(|it| column(&it["spec"]["clusters"], "/name").contains(&"member1"));
        let mut placed =
            client.ok("GetCluster", json!({"name": "member1"})).await?["placed"].take();
        placed
            .as_array_mut()
            .unwrap()
            .retain(|it| it["object"]["namespace"] == sent.namespace);
        Ok(
            (column(&placed, "/object/name") == column(&bound, "/spec/resource/name"))
                .then_some(()),
        )
    })
    .await?;
    lists(&tap);
    client.ok("ListPauses", here).await?;
    assert_eq!(
        lists(&tap),
        [""; 0],
        "the answers above were not the index's"
    );
    Ok(())
}

async fn polling_lists_no_binding_work_or_policy_and_shows_the_callers_own_pause(
    world: &World,
) -> Result<()> {
    let (sent, (tap, _gateway, client)) = (web(world).await?, world.tapped(Transport::Grpc).await?);
    let here = json!({"namespace": sent.namespace});
    client.ok("ListPauses", json!({})).await?;
    assert_eq!(
        lists(&tap)
            .iter()
            .filter(|list| !list.contains("continue="))
            .count(),
        5
    );

    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let mut exported = world.plane().get(&sent.policy_path("web")).await?;
    exported["metadata"] =
        json!({"namespace": sent.namespace, "name": "other", "resourceVersion": "900000000"});
    exported["spec"]["resourceSelectors"][0]["name"] = "other".into();
    client
        .ok(
            "ApplyResources",
            json!({"manifests": exported.to_string(), "dryRun": true}),
        )
        .await?;
    lists(&tap);
    assert_eq!(
        client.ok("ListPauses", here.clone()).await?["items"],
        json!([paused["pause"]])
    );
    let member = client.ok("GetCluster", json!({"name": "member1"})).await?;
    let mut placed = member["placed"].as_array().unwrap().iter();
    assert_eq!(
        placed
            .find(|it| it["object"]["namespace"] == sent.namespace)
            .unwrap()["paused"],
        true
    );
    for rpc in ["ListClusters", "ListPauses", "ListEvictions"] {
        client.ok(rpc, json!({})).await?;
    }
    assert_eq!(lists(&tap), [""; 0]);

    resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(client.ok("ListPauses", here).await?["items"], json!([]));
    Ok(())
}

async fn without_a_watch_or_memory_the_answers_are_live(world: &World) -> Result<()> {
    let sent = web(world).await?;
    let paused = pause(
        &world.admin(Transport::Rest).await?,
        sent.workload("web", json!({})),
    )
    .await?;
    for flags in [&[][..], &["--cache-memory=1Ki"], &["--cache-memory=0"]] {
        let (tap, _gateway, client) = world.tapped_with(Transport::Rest, flags).await?;
        let _trap = flags
            .is_empty()
            .then(|| tap.trap(Fault::Status(403), &["/works?", "watch=true"]));
        let ask = async || {
            let member = client.ok("GetCluster", json!({"name": "member1"})).await?;
            assert_mentions(&member["placed"], &sent.namespace);
            // To this gateway, it is another one's pause.
            assert_mentions(
                &client.ok("ListPauses", json!({})).await?["items"],
                &sent.namespace,
            );
            anyhow::Ok(())
        };
        ask().await?;
        lists(&tap);
        ask().await?;
        assert_mentions(&json!(lists(&tap)), "/works?");
    }
    resume(
        &world.admin(Transport::Rest).await?,
        by_id(&paused, json!({})),
    )
    .await
    .map(drop)
}

async fn among_many_policies_a_preview_reads_only_its_own_and_equals_the_write(
    world: &World,
) -> Result<()> {
    let (sent, (tap, _gateway, client)) = (web(world).await?, world.tapped(Transport::Rest).await?);
    let crowd = (0..50)
        .map(|number| format!("other-{number}"))
        .collect::<Vec<_>>();
    futures::future::try_join_all(
        crowd
            .iter()
            .map(|name| sent.place(name, PLACES[0], json!({}))),
    )
    .await?;
    // It selects another template, and has the name that an override for this one would get.
    let namesake =
        json!({"resourceSelectors": [Propagated::selector("other-0")], "overrideRules": []});
    sent.policy("OverridePolicy", "web-deployment", namesake)
        .await?;
    let patch = json!({"spec": {"replicas": 3}}).to_string();
    let edit = sent.request("web", json!({"cluster": "member2", "patch": patch}));
    let preview = async || {
        client
            .ok("PatchInCluster", with(&edit, json!({"dryRun": true})))
            .await
    };
    let whole = format!("{}/propagationpolicies?limit=500", sent.namespace);
    let picked = wait::until(
        "a preview to list none of the namespace's policies",
        || async {
            tap.take_seen();
            let plan = preview().await?;

            Ok(lists(&tap)
                .iter()
                .all(|list| !list.contains(&whole))
                .then_some(plan))
        },
    )
    .await?;

    tap.take_seen();
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    assert_eq!(sent.held().await?.len(), 2);
    let listed = lists(&tap);
    assert!(
        listed
            .iter()
            .every(|list| !list.contains(&whole) && !list.contains("bindings?")),
        "{listed:?}"
    );
    resume(&client, by_id(&paused, json!({}))).await?;

    // A policy that is made a moment before counts, for its number is checked.
    let step = json!({"operator": "replace", "path": "/spec/no-such-field", "value": 1});
    let failing = sent
        .policy(
            "OverridePolicy",
            "late",
            json!({"overrideRules": [{"overriders": {"plaintext": [step]}}]}),
        )
        .await?;
    let trace = client
        .ok("TraceResource", sent.request("web", json!({})))
        .await?;
    assert_mentions(&trace, "replace /spec/no-such-field");
    world
        .plane()
        .delete(&world.plane().path_of(&failing).await?)
        .await?;

    client
        .ok(
            "PatchInCluster",
            with(&edit, json!({"expectPlan": picked["planId"]})),
        )
        .await?;
    sent.until("member2", "web", |live| live["spec"]["replicas"] == 3)
        .await
        .map(drop)
}
