//! Rollbacks during which something goes wrong.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Database::BOTH,
        [a_rollback_whose_gateway_is_killed_at_each_step_ends_well]
    );
    tests!(
        suite,
        [
            a_failure_at_each_step_harms_nothing_and_can_be_retried,
            a_change_that_is_paused_after_the_plan_is_not_shipped
        ]
    );
}

/// A real request of each step, after the plan's dry runs.
const STEPS: [(&str, &[&str]); 4] = [
    ("preserve", &["PATCH ", "preserved-for", "true"]),
    (
        "release",
        &["DELETE ", "/deployments/first", r#""dryRun":[]"#],
    ),
    (
        "clean",
        &["DELETE ", "/propagationpolicies/", r#""dryRun":[]"#],
    ),
    ("verify", &["GET ", "/member1/proxy", "/configmaps/common"]),
];

/// A migrated app whose policy no longer preserves, so that a careless rollback would delete it.
async fn unpreserved(world: &World, app: &App<'_>, client: &Client) -> Result<Value> {
    let job = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    world
        .plane()
        .merge_patch(
            &app.policy("first-deployment"),
            &json!({"spec": {"preserveResourcesOnDeletion": false}}),
        )
        .await?;
    app.until_works(false, r#""preserveResourcesOnDeletion":true"#)
        .await?;
    Ok(json!({"id": job["id"]}))
}

async fn a_rollback_whose_gateway_is_killed_at_each_step_ends_well(
    world: &World,
    database: Database,
) -> Result<()> {
    let (app, tap, home) = (
        App::pair(world).await?,
        Tap::start(world).await?,
        world.home(database).await?,
    );
    let before = app.snapshot().await?;
    let mut job = Value::Null;
    for (step, needles) in STEPS {
        let trap = tap.trap(Fault::HoldAnswer, needles);
        let mut gateway = home.start(&tap.kubeconfig).await?;
        let client = Client::new(&gateway, Transport::Rest, &[]).await?;
        if job.is_null() {
            job = json!({"id": client.ok("RollBackJob", unpreserved(world, &app, &client).await?).await?["id"]});
        }
        trap.sprung().await?;
        assert_eq!(
            named(&client.ok("GetJob", job.clone()).await?["steps"], step)["state"],
            "running"
        );
        gateway.process().kill();
    }
    let gateway = home.start(&tap.kubeconfig).await?;
    Client::new(&gateway, Transport::Rest, &[])
        .await?
        .run("GetJob", job)
        .await?;
    assert_eq!(
        (app.managed().await?, app.on_plane().await?),
        (vec![], vec![])
    );
    app.assert_unchanged(&before).await
}

async fn a_failure_at_each_step_harms_nothing_and_can_be_retried(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let (mut rpc, mut request) = ("RollBackJob", unpreserved(world, &app, &client).await?);
    for (step, needles) in STEPS {
        // The release step reads the member too, so the verify step's fault may begin only after it.
        let is_last = step == "verify";
        let mut fault = if is_last {
            tap.trap(Fault::HoldRequest, STEPS[2].1)
        } else {
            tap.trap(Fault::Status(403), needles)
        };
        let started = client.ok(rpc, request).await?;
        if is_last {
            fault.sprung().await?;
            fault = tap.trap(Fault::Status(403), needles);
        }
        let job = client.ended(&started).await?;
        assert_eq!(
            json!([job["state"], named(&job["steps"], step)["state"]]),
            json!(["failed", "failed"]),
            "{job}"
        );
        app.assert_unchanged(&before).await?;
        drop(fault);
        client.undone(&job).await?;
        (rpc, request) = ("RetryJob", json!({"id": job["id"]}));
    }
    client.run(rpc, request).await?;
    assert_eq!(
        (app.managed().await?, app.on_plane().await?),
        (vec![], vec![])
    );
    app.assert_unchanged(&before).await
}

async fn a_change_that_is_paused_after_the_plan_is_not_shipped(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let (before, migration) = (
        app.snapshot().await?,
        unpreserved(world, &app, &client).await?,
    );
    let trap = tap.trap(Fault::HoldAnswer, STEPS[0].1);
    let job = client.ok("RollBackJob", migration).await?;
    trap.sprung().await?;
    app.hold_an_edit("first", "first:2").await?;
    drop(trap);

    let job = client.ended(&job).await?;
    assert_problem(&job["error"], 409, "REFUSED", "PENDING_CHANGES");
    assert_eq!(
        column(&job["steps"], "/state"),
        ["undone", "failed", "pending", "pending"]
    );
    assert_ne!(
        world.plane().get(&app.policy("first-deployment")).await?["spec"]["preserveResourcesOnDeletion"],
        true
    );
    assert_eq!(app.managed().await?.len(), 2);
    app.assert_unchanged(&before).await
}
