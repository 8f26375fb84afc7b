//! Other writes to what a job holds, and what a job's record says afterwards.

use crate::job_control::until_waiting;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [a_migration_that_is_rolled_back_says_so_and_links_its_rollback]
    );
    tests!(
        suite,
        [
            a_write_to_what_a_rollback_holds_is_refused_and_one_that_reaches_it_is_a_risk,
            a_write_to_what_awaits_approval_is_told_whom_to_ask,
            rolling_back_a_paused_workload_ends_its_pause,
        ]
    );
}

fn patch_of(app: &App<'_>, name: &str) -> Value {
    let patch = of_containers(json!([{"name": "main", "image": "first:2"}]));
    json!({"type": "deploy", "name": name, "namespace": app.namespace, "patch": patch.to_string()})
}

async fn a_write_to_what_a_rollback_holds_is_refused_and_one_that_reaches_it_is_a_risk(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let migration = client.run("CreateMigration", app.whole()).await?;
    let before = app.snapshot().await?;
    let trap = tap.trap(
        Fault::HoldRequest,
        &["DELETE ", "/deployments/first", r#""dryRun":[]"#],
    );
    let first = json!({"id": migration["id"], "resources": [{"type": "deploy", "name": "first"}]});
    let job = client.ok("RollBackJob", first).await?;
    trap.sprung().await?;

    let id = job["id"].as_str().unwrap();
    assert_problem(
        &client
            .problem("PatchResource", patch_of(&app, "first"))
            .await,
        409,
        "OBJECT_BUSY",
        id,
    );
    let mirror = "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: mirror},
        spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}],
               overrideRules: [{overriders: {imageOverrider: [{component: Registry, operator: replace, value: mirror.example.com}]}}]}}";
    let refusal = client
        .problem(
            "ApplyResources",
            json!({"manifests": mirror, "namespace": app.namespace}),
        )
        .await;
    assert_problem(&refusal, 409, "REFUSED", "BREACHES_JOB");
    assert_eq!(column(&refusal["findings"], "/object/name"), ["first"]);
    client
        .ok(
            "PatchResource",
            with(&patch_of(&app, "second"), json!({"dryRun": true})),
        )
        .await?;

    drop(trap);
    assert_eq!(client.ended(&job).await?["state"], "succeeded");
    app.assert_unchanged(&before).await
}

async fn a_write_to_what_awaits_approval_is_told_whom_to_ask(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let job = until_waiting(&client, &client.ok("CreateMigration", request).await?).await?;
    let told = format!(
        "job {}, a migration that waits for approval",
        job["id"].as_str().unwrap()
    );
    assert_problem(
        &client
            .problem("PatchResource", patch_of(&app, "first"))
            .await,
        409,
        "OBJECT_BUSY",
        &told,
    );
    let deletion = json!({"type": "deploy", "name": "first", "namespace": app.namespace});
    assert_problem(
        &client.problem("DeleteResource", deletion).await,
        409,
        "OBJECT_BUSY",
        &told,
    );
    client.run("ApproveJob", json!({"id": job["id"]})).await?;
    client
        .ok("PatchResource", patch_of(&app, "first"))
        .await
        .map(drop)
}

async fn rolling_back_a_paused_workload_ends_its_pause(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let migration = client.run("CreateMigration", app.whole()).await?;
    let mut pauses = Vec::new();
    for name in ["first", "second"] {
        let workload =
            json!({"workload": {"type": "deploy", "namespace": app.namespace, "name": name}});
        pauses.push(client.ok("PausePropagation", workload).await?["pause"]["id"].take());
    }
    let first = json!({"id": migration["id"], "resources": [{"type": "deploy", "name": "first"}], "accept": ["BREACHES_PAUSE"]});
    client.run("RollBackJob", first).await?;
    let standing = client
        .ok("ListPauses", json!({"namespace": app.namespace}))
        .await?;
    assert_eq!(
        column(&standing["items"], "/id"),
        [pauses[1].as_str().unwrap()]
    );
    client
        .ok("ResumePropagation", json!({"pauseId": pauses[1]}))
        .await
        .map(drop)
}

async fn a_migration_that_is_rolled_back_says_so_and_links_its_rollback(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(transport).await?);
    let id = json!({"id": client.run("CreateMigration", app.request(&["deploy/first", "deploy/second"])).await?["id"]});
    let first = with(
        &id,
        json!({"resources": [{"type": "deploy", "name": "first"}]}),
    );
    let rollback = client.run("RollBackJob", first).await?;
    let migration = client.ok("GetJob", id.clone()).await?;
    assert_eq!(
        (&rollback["rollsBack"], &migration["rolledBackBy"]),
        (&id["id"], &json!([rollback["id"]]))
    );
    let objects = &migration["objects"];
    let mut states: Vec<_> = column(objects, "/object/name")
        .into_iter()
        .zip(column(objects, "/state"))
        .collect();
    states.sort();
    assert_eq!(
        states,
        [
            ("common", "managed"),
            ("first", "undone"),
            ("second", "managed")
        ]
    );
    Ok(())
}
