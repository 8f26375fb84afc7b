//! Clusters that differ from each other, from the control plane, or from what its policies want.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [twins_become_one_template_and_each_keeps_what_it_runs]
    );
    tests!(
        suite,
        [
            a_template_is_extended_to_another_cluster_and_retracted,
            a_cancelled_extension_leaves_the_policy_as_it_was,
            a_broad_override_is_refused_or_taken_back,
            what_the_control_plane_would_drop_is_restored,
            a_template_that_is_rejected_is_found_before_any_write,
            a_cordoned_member_is_migrated_from,
            a_dependency_that_another_workload_would_spread_is_refused_on_real_karmada,
        ]
    );
}

const EAST: &str = include_str!("fixtures/twin.yaml");

/// It differs in registry, replicas, variables, labels, data, Secret value and node port.
fn west() -> String {
    let changes = [
        ("east.example.com", "west.example.com"),
        ("replicas: 1", "replicas: 2"),
        ("value: plain}", "value: plain}, {name: EXTRA, value: west}"),
        ("REGION: east", "REGION: west"),
        ("labels: {side: east}", "labels: {}"),
        (PASSWORD[0], OTHER_PASSWORD[0]),
    ];
    changes.iter().fold(EAST.to_owned(), |text, (east, west)| {
        text.replace(east, west)
    })
}

async fn twins(world: &World) -> Result<[App<'_>; 2]> {
    App::twins(world, [(EAST, 1), (&west(), 2)]).await
}

async fn twins_become_one_template_and_each_keeps_what_it_runs(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let ([east, west], client) = (twins(world).await?, world.admin(transport).await?);
    west.apply(
        west.member,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: local, namespace: NAMESPACE}}",
    )
    .await?;
    let before = [east.snapshot().await?, west.snapshot().await?];
    let request = with(&east.whole(), json!({"clusters": ["member2", "member1"]}));
    assert_problem(
        &client.problem("CreateMigration", request.clone()).await,
        409,
        "REFUSED",
        "SECRET_DIFFERS",
    );

    let request = with(&request, json!({"accept": ["SECRET_DIFFERS"]}));
    let plan = client
        .ok("CreateMigration", with(&request, json!({"dryRun": true})))
        .await?;
    assert!(
        !PASSWORD
            .iter()
            .chain(&OTHER_PASSWORD)
            .any(|value| plan.to_string().contains(value)),
        "{plan}"
    );
    assert_mentions(
        &plan["findings"],
        "has values of its own in member2, at /metadata/labels/side, /spec/replicas",
    );
    assert_eq!(
        plan["objects"].as_array().unwrap().last().unwrap()["clusters"],
        json!(["member2"])
    );
    let variant = plan["variants"]
        .as_array()
        .unwrap()
        .iter()
        .find(|variant| variant["object"]["kind"] == "Deployment")
        .unwrap();
    assert_eq!(variant["clusters"], json!(["member2"]));
    assert_mentions(
        &variant["fields"],
        r#"{"common":1,"path":"/spec/replicas","value":2}"#,
    );
    let shown = client
        .ok(
            "CreateMigration",
            with(&request, json!({"dryRun": true, "showSecrets": true})),
        )
        .await?;
    assert_mentions(&shown["manifests"], OTHER_PASSWORD[1]);

    let job = client.run("CreateMigration", request).await?;
    assert_eq!(
        (east.managed().await?.len(), west.managed().await?.len()),
        (4, 5)
    );
    west.assert_unchanged(&before[1]).await?;
    if transport == Transport::Grpc {
        east.assert_rolls_back(&client, &job, &before[0]).await?;
        return west.assert_unchanged(&before[1]).await;
    }
    east.assert_unchanged(&before[0]).await?;
    east.set_image(world.plane(), "web", "east.example.com/web:2")
        .await?;
    wait::until("the new tag to arrive under the other registry", || async {
        Ok((west.image("web").await? == "west.example.com/web:2").then_some(()))
    })
    .await
}

async fn a_template_is_extended_to_another_cluster_and_retracted(world: &World) -> Result<()> {
    let ([east, west], client) = (twins(world).await?, world.admin(Transport::Rest).await?);
    let before = [east.snapshot().await?, west.snapshot().await?];
    let first = client.run("CreateMigration", east.whole()).await?;
    let part = client
        .problem("CreateMigration", west.request(&["cm/settings"]))
        .await;
    assert_problem(&part, 409, "REFUSED", "also selects Deployment web");
    assert_eq!(
        part["findings"][0]["differences"][0],
        json!({"path": "/data/REGION", "live": "west", "proposed": "east"})
    );

    let request = with(&west.whole(), json!({"accept": ["SECRET_DIFFERS"]}));
    let plan = client
        .ok("CreateMigration", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        column(&plan["extendedPolicies"], "/policy/name"),
        ["web-deployment"]
    );
    let alone = east.on_plane().await?;
    let second = client.run("CreateMigration", request).await?;
    assert_eq!(west.managed().await?, east.managed().await?);
    west.assert_unchanged(&before[1]).await?;

    client
        .run("RollBackJob", json!({"id": second["id"]}))
        .await?;
    assert_eq!(
        (
            west.managed().await?,
            east.managed().await?.len(),
            east.on_plane().await?
        ),
        (vec![], 4, alone)
    );
    let third = client
        .run(
            "CreateMigration",
            with(&west.whole(), json!({"accept": ["SECRET_DIFFERS"]})),
        )
        .await?;
    client
        .run("RollBackJob", json!({"id": second["id"]}))
        .await?;
    assert_eq!(west.managed().await?.len(), 4, "that job's work is gone");
    client
        .run("RollBackJob", json!({"id": third["id"]}))
        .await?;
    west.assert_unchanged(&before[1]).await?;
    east.assert_rolls_back(&client, &first, &before[0]).await?;

    let both = json!({"clusters": ["member1", "member2"], "accept": ["SECRET_DIFFERS"]});
    client
        .run("CreateMigration", with(&east.whole(), both))
        .await?;
    let stale = client
        .run("RollBackJob", json!({"id": second["id"]}))
        .await?;
    assert_eq!(
        (
            column(&stale["objects"], "/state"),
            west.managed().await?.len()
        ),
        (vec!["skipped"; 4], 4)
    );
    Ok(())
}

async fn a_cancelled_extension_leaves_the_policy_as_it_was(world: &World) -> Result<()> {
    let ([east, west], client) = (twins(world).await?, world.admin(Transport::Rest).await?);
    let before = [east.snapshot().await?, west.snapshot().await?];
    client.run("CreateMigration", east.whole()).await?;
    let state = async || {
        anyhow::Ok((
            world.plane().get(&east.policy("web-deployment")).await?["spec"].take(),
            east.on_plane().await?,
        ))
    };
    let alone = state().await?;

    let job = client
        .ok(
            "CreateMigration",
            with(
                &west.whole(),
                json!({"accept": ["SECRET_DIFFERS"], "requireApproval": true}),
            ),
        )
        .await?;
    assert_eq!(
        client
            .ok("GetJob", json!({"id": job["id"], "wait": "5m"}))
            .await?["state"],
        "waiting"
    );
    client.ok("CancelJob", json!({"id": job["id"]})).await?;
    let job = client.ended(&job).await?;
    assert_eq!(
        json!([job["state"], job["steps"][1]["state"]]),
        json!(["cancelled", "undone"]),
        "{job}"
    );
    assert_eq!((state().await?, west.managed().await?), (alone, vec![]));
    east.assert_unchanged(&before[0]).await?;
    west.assert_unchanged(&before[1]).await
}

async fn a_broad_override_is_refused_or_taken_back(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let mirror = "{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterOverridePolicy, metadata: {name: NAMESPACE},
        spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE}],
               overrideRules: [{overriders: {imageOverrider: [{component: Registry, operator: replace, value: mirror.example.com}]}}]}}";
    app.apply(world.plane(), mirror).await?;
    let before = app.snapshot().await?;
    let refusal = client
        .problem("CreateMigration", app.request(&["deploy/first"]))
        .await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        &format!("BROAD_OVERRIDE: ClusterOverridePolicy {}", app.namespace),
    );
    assert_eq!(
        (
            &refusal["findings"][0]["differences"][0]["proposed"],
            tap.take_writes()
        ),
        (&json!("mirror.example.com/first:1"), vec![])
    );
    let job = client
        .run(
            "CreateMigration",
            with(
                &app.request(&["deploy/first"]),
                json!({"accept": ["BROAD_OVERRIDE"]}),
            ),
        )
        .await?;
    app.assert_rolls_back(&client, &job, &before).await
}

async fn what_the_control_plane_would_drop_is_restored(world: &World) -> Result<()> {
    let app = App::install(
        world,
        &include_str!("fixtures/pair.yaml")
            .replace("replicas: 1", "replicas: 1\n  minReadySeconds: 7"),
        2,
    )
    .await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _older = tap.trap(
        Fault::Omit(r#""minReadySeconds":7,"#),
        &["POST ", "/deployments?", "dryRun=All"],
    );
    let before = app.snapshot().await?;
    let job = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    assert_mentions(
        &job["findings"][0]["message"],
        "drops or defaults /spec/minReadySeconds",
    );
    assert_eq!(
        world.plane().get(&app.deployment("first")).await?["spec"]["minReadySeconds"],
        Value::Null
    );
    app.assert_unchanged(&before).await
}

async fn a_template_that_is_rejected_is_found_before_any_write(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _rejecting = tap.trap(Fault::Status(422), &["POST ", "/deployments?"]);
    assert_problem(
        &client
            .problem("CreateMigration", app.request(&["deploy/first"]))
            .await,
        409,
        "REFUSED",
        "TEMPLATE_REJECTED",
    );
    assert_eq!(tap.take_writes(), [""; 0]);
    Ok(())
}

async fn a_cordoned_member_is_migrated_from(world: &World) -> Result<()> {
    let ([_, west], client) = (twins(world).await?, world.admin(Transport::Rest).await?);
    let (cluster, before) = (
        "/apis/cluster.karmada.io/v1alpha1/clusters/member2",
        west.snapshot().await?,
    );
    let taint = |taints: Value| async move {
        world
            .plane()
            .merge_patch(cluster, &json!({"spec": {"taints": taints}}))
            .await
    };
    // Other tests' placements wait meanwhile.
    taint(json!([{"key": "cluster.karmada.io/unschedulable", "effect": "NoSchedule"}])).await?;
    let outcome = client
        .run("CreateMigration", west.request(&["deploy/web"]))
        .await;
    taint(Value::Null).await?;
    outcome?;
    west.assert_unchanged(&before).await
}

async fn a_dependency_that_another_workload_would_spread_is_refused_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.place(
        "web",
        &["member1", "member3"],
        json!({"propagateDeps": true}),
    )
    .await?;
    let mut web = Propagated::deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    sent.put(world.plane(), web).await?;
    sent.until("member3", "web", Value::is_object).await?;
    sent.put(
        world.member("member1"),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}),
    )
    .await?;
    let request = json!({"clusters": ["member1"], "namespace": sent.namespace, "resources": [{"type": "cm", "name": "settings"}], "dryRun": true});
    let refusal = wait::until("Karmada to note the dependency", || async {
        Ok(client.call("CreateMigration", request.clone()).await.err())
    })
    .await?;
    assert_problem(&refusal, 409, "REFUSED", "would also send ConfigMap");
    Ok(())
}
