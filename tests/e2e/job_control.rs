//! Approving, cancelling and retrying a migration.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        ApproveJob: ApproveJobRequest => Job,
        CancelJob: CancelJobRequest => Job,
        RetryJob: RetryJobRequest => Job,
    }
    each!(
        suite,
        Transport::BOTH,
        [a_job_waits_for_approval_and_is_cancelled_retried_and_approved]
    );
    tests!(
        suite,
        [
            approval_shows_the_real_differences_and_accepts_only_those,
            a_running_job_can_be_cancelled_until_it_commits,
            a_failure_at_each_step_is_undone_or_retried_to_the_end,
        ]
    );
}

pub async fn until_waiting(client: &Client, job: &Value) -> Result<Value> {
    let job = client
        .ok("GetJob", json!({"id": job["id"], "wait": "5m"}))
        .await?;
    assert_eq!(job["state"], "waiting", "{job}");
    Ok(job)
}

async fn a_job_waits_for_approval_and_is_cancelled_retried_and_approved(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(transport).await?);
    let (before, request) = (app.snapshot().await?, app.request(&["deploy/first"]));
    let job = until_waiting(
        &client,
        &client
            .ok(
                "CreateMigration",
                with(&request, json!({"requireApproval": true})),
            )
            .await?,
    )
    .await?;
    let id = json!({"id": job["id"]});
    assert_eq!(
        (column(&job["objects"], "/state"), &job["approval"]),
        (vec!["proven"; 2], &json!({"findings": []}))
    );
    assert_eq!(app.managed().await?, [""; 0]);
    let stranger = world.user(transport, "nobody").await?;
    for rpc in ["ApproveJob", "CancelJob", "RetryJob"] {
        assert_problem(
            &stranger.problem(rpc, id.clone()).await,
            403,
            "FORBIDDEN",
            "update jobs.gateway.karmada.io",
        );
    }
    for rpc in ["RetryJob", "RollBackJob"] {
        assert_problem(
            &client.problem(rpc, id.clone()).await,
            409,
            "WRONG_JOB_STATE",
            "the job is waiting",
        );
    }
    for rpc in ["ApproveJob", "CancelJob"] {
        client.ok(rpc, with(&id, json!({"dryRun": true}))).await?;
        assert_eq!(client.ok("GetJob", id.clone()).await?, job);
    }

    let cancelled = client
        .ended(&client.ok("CancelJob", id.clone()).await?)
        .await?;
    assert_eq!(
        json!([
            cancelled["state"],
            cancelled["error"]["detail"],
            cancelled["cancelledBy"]
        ]),
        json!(["cancelled", "cancelled by system:admin", "system:admin"])
    );
    assert_eq!(
        (
            column(&cancelled["objects"], "/state"),
            app.on_plane().await?
        ),
        (vec!["untouched"; 2], vec![])
    );
    assert_problem(
        &client.problem("ApproveJob", id.clone()).await,
        409,
        "WRONG_JOB_STATE",
        "the job is cancelled",
    );

    until_waiting(&client, &client.ok("RetryJob", id.clone()).await?).await?;
    assert_problem(
        &client.problem("CreateMigration", request).await,
        409,
        "OBJECT_BUSY",
        job["id"].as_str().unwrap(),
    );
    assert_eq!(
        client.run("ApproveJob", id).await?["approval"]["approvedBy"],
        "system:admin"
    );
    assert_eq!(
        app.managed().await?,
        ["configmaps/common", "deployments/first"]
    );
    app.assert_unchanged(&before).await
}

async fn approval_shows_the_real_differences_and_accepts_only_those(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let common = format!("{}/common", app.path("/api/v1/configmaps"));
    let set_region = async |region: &str| {
        app.member
            .merge_patch(&common, &json!({"data": {"REGION": region}}))
            .await
    };
    // An edit between stage and prove, which Karmada would revert.
    let edited_after_staging = async |rpc: &str, request: Value, region: &str| {
        let trap = tap.trap(Fault::HoldAnswer, &["POST ", "/configmaps?", "Strict {"]);
        let job = client.ok(rpc, request).await?;
        trap.sprung().await?;
        set_region(region).await?;
        drop(trap);
        until_waiting(&client, &job).await
    };
    let job = edited_after_staging(
        "CreateMigration",
        with(
            &app.request(&["cm/common"]),
            json!({"requireApproval": true}),
        ),
        "south",
    )
    .await?;
    assert_eq!(
        job["approval"]["findings"][0]["differences"],
        json!([{"path": "/data/REGION", "live": "south", "proposed": "north"}])
    );
    let id = json!({"id": job["id"]});
    assert_problem(
        &client.problem("ApproveJob", id.clone()).await,
        409,
        "REFUSED",
        "WOULD_CHANGE",
    );

    let misspelt = with(&id, json!({"accept": ["WOULD_CHAGNE"]}));
    assert_problem(
        &client.problem("ApproveJob", misspelt).await,
        400,
        "INVALID_ARGUMENT",
        "WOULD_CHAGNE",
    );

    set_region("east").await?;
    let accepting = with(&id, json!({"accept": ["WOULD_CHANGE"]}));
    let refusal = client.problem("ApproveJob", accepting.clone()).await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "nobody has been shown this change",
    );
    client
        .ended(&client.ok("CancelJob", id.clone()).await?)
        .await?;
    assert_eq!(
        (
            app.member.get(&common).await?["data"]["REGION"].take(),
            app.on_plane().await?
        ),
        (json!("east"), vec![])
    );

    edited_after_staging("RetryJob", id, "west").await?;
    assert_eq!(
        client.run("ApproveJob", accepting).await?["objects"][0]["message"],
        "same UID; /data/REGION changed as accepted"
    );
    assert_eq!(app.member.get(&common).await?["data"]["REGION"], "east");
    Ok(())
}

async fn a_running_job_can_be_cancelled_until_it_commits(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::HoldAnswer, &["POST ", "/deployments?", "Strict {"]);
    let id =
        json!({"id": client.ok("CreateMigration", app.request(&["deploy/first"])).await?["id"]});
    trap.sprung().await?;
    client.ok("CancelJob", id.clone()).await?;
    drop(trap);
    let job = client.ended(&id).await?;
    assert_eq!(
        (column(&job["steps"], "/state")[1], app.on_plane().await?),
        ("cancelled", vec![]),
        "{job}"
    );

    let trap = tap.trap(Fault::HoldRequest, &["PATCH ", "Overwrite"]);
    client.ok("RetryJob", id.clone()).await?;
    trap.sprung().await?;
    assert_problem(
        &client.problem("CancelJob", id.clone()).await,
        409,
        "WRONG_JOB_STATE",
        "commit step has begun",
    );
    drop(trap);
    assert_eq!(client.ended(&id).await?["state"], "succeeded");
    Ok(())
}

async fn a_failure_at_each_step_is_undone_or_retried_to_the_end(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let (mut rpc, mut request) = ("CreateMigration", app.whole());
    for (step, needles, managed) in [
        (
            "stage",
            &["POST ", "/deployments?", "Strict {", "second"][..],
            0,
        ),
        ("prove", &["GET ", "/resourcebindings/second"], 0),
        ("commit", &["PATCH ", "/second-deployment", "Overwrite"], 2),
        ("verify", &["resourceVersionMatch=Exact", "second"], 3),
    ] {
        // A plan makes some of the same requests, so the job is held at its first until the fault is set.
        let start = tap.trap(Fault::HoldRequest, &["GET ", "/propagationpolicies/"]);
        let job = client.ok(rpc, request).await?;
        let fault = tap.trap_once(Fault::Status(422), needles);
        drop(start);
        let job = client.undone(&client.ended(&job).await?).await?;
        assert_eq!(
            json!([job["state"], named(&job["steps"], step)["state"]]),
            json!(["failed", "failed"]),
            "{job}"
        );
        assert_eq!(
            app.on_plane().await?.len(),
            4 * managed,
            "only what was committed may stay, after {step}"
        );
        app.assert_unchanged(&before).await?;
        drop(fault);
        (rpc, request) = ("RetryJob", json!({"id": job["id"]}));
    }
    let job = client.run(rpc, request).await?;
    assert_eq!(
        app.managed().await?,
        [
            "configmaps/common",
            "deployments/first",
            "deployments/second"
        ]
    );
    app.assert_rolls_back(&client, &job, &before).await
}
