//! Edits in a member that fall between a job's last look and Karmada's write, and what a failed job leaves armed.

use crate::migration_faults::{COMMIT, rejected, until_admits};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { RestoreEdits: RestoreEditsRequest => WriteResponse }
    each!(
        suite,
        Transport::BOTH,
        [a_hotfix_that_the_takeover_overwrites_fails_the_job_and_is_put_back]
    );
    tests!(
        suite,
        [
            a_lost_edit_in_one_of_two_clusters_is_put_back_there_alone,
            a_secrets_lost_edit_is_told_by_its_key_alone,
            a_hotfix_that_a_release_overwrites_fails_the_job_and_is_put_back,
            an_edit_after_the_release_is_its_owners,
            without_the_revisions_a_job_says_so_or_fails_if_the_generation_shows_a_write,
            a_large_job_commits_a_batch_only_when_an_earlier_one_is_written,
            a_job_that_cannot_disarm_its_policy_names_it_and_keeps_trying,
            a_takeover_that_beats_its_suspension_is_not_left_suspended,
            a_job_that_gives_up_its_undo_lets_its_objects_go,
            a_staged_work_that_karmada_overlooks_is_removed_by_the_undo,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [jobs_that_fail_while_karmada_is_frozen_lose_no_hotfix_in_silence_on_real_karmada]
    );
}

/// Runs a job to its end, and makes an edit while its last write is held back.
async fn edited_during(
    (tap, client): (&Tap, &Client),
    (rpc, request): (&str, Value),
    last_write: &[&str],
    edit: impl Future<Output = Result<()>>,
) -> Result<Value> {
    let trap = tap.trap(Fault::HoldRequest, last_write);
    let job = client.ok(rpc, request).await?;
    trap.sprung().await?;
    edit.await?;
    drop(trap);
    client.ended(&job).await
}

#[track_caller]
fn assert_lost(job: &Value, path: &str, [edit, written]: [&str; 2]) {
    assert_problem(&job["error"], 500, "VERIFICATION_FAILED", "EDIT_LOST");
    let findings = &job["error"]["findings"];
    assert_eq!(
        (column(findings, "/code"), &findings[0]["differences"]),
        (
            vec!["EDIT_LOST"],
            &json!([{"path": path, "live": edit, "proposed": written}])
        )
    );
}

const IMAGE: &str = "/spec/template/spec/containers/0/image";

async fn until_image(app: &App<'_>, image: &str) -> Result<()> {
    wait::until(&format!("the image {image}"), || async {
        Ok((app.image("first").await? == image).then_some(()))
    })
    .await
}

async fn a_hotfix_that_the_takeover_overwrites_fails_the_job_and_is_put_back(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let migration = ("CreateMigration", app.request(&["deploy/first"]));
    let hotfix = app.set_image(app.member, "first", "first:hotfix");
    let job = edited_during((&tap, &client), migration, COMMIT, hotfix).await?;
    assert_lost(&job, IMAGE, ["first:hotfix", "first:1"]);
    assert_eq!(column(&job["objects"], "/state"), ["committed", "managed"]);

    let id = json!({"id": job["id"]});
    let plan = client
        .ok("RestoreEdits", with(&id, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        plan["impact"][0]["differences"][0]["proposed"],
        "first:hotfix"
    );
    assert_eq!(app.image("first").await?, "first:1");
    let stale = client
        .problem("RestoreEdits", with(&id, json!({"expectPlan": "other"})))
        .await;
    assert_problem(&stale, 409, "REFUSED", "PLAN_CHANGED");
    client
        .ok(
            "RestoreEdits",
            with(&id, json!({"expectPlan": plan["planId"]})),
        )
        .await?;
    until_image(&app, "first:hotfix").await?;
    let template = world.plane().get(&app.deployment("first")).await?;
    assert_eq!(template.pointer(IMAGE).unwrap(), "first:hotfix");
    assert_eq!(
        column(
            &client.ok("RestoreEdits", id.clone()).await?["results"],
            "/outcome"
        ),
        ["unchanged"]
    );

    assert_problem(
        &client.problem("RetryJob", id.clone()).await,
        409,
        "REFUSED",
        "EDIT_LOST",
    );
    let job = client
        .run("RetryJob", with(&id, json!({"accept": ["EDIT_LOST"]})))
        .await?;
    assert_mentions(&job["objects"][0]["message"], "an edit was overwritten");
    assert_problem(
        &client.problem("RestoreEdits", id).await,
        400,
        "INVALID_ARGUMENT",
        "nothing to put back",
    );
    Ok(())
}

async fn a_lost_edit_in_one_of_two_clusters_is_put_back_there_alone(world: &World) -> Result<()> {
    let pair = (include_str!("fixtures/pair.yaml"), 2);
    let [one, other] = App::twins(world, [pair, pair]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let request = with(
        &one.request(&["deploy/first"]),
        json!({"clusters": MEMBERS[..2]}),
    );
    let hotfix = other.set_image(other.member, "first", "first:hotfix");
    let job = edited_during(
        (&tap, &client),
        ("CreateMigration", request),
        COMMIT,
        hotfix,
    )
    .await?;
    assert_lost(&job, IMAGE, ["first:hotfix", "first:1"]);
    let before = one.snapshot().await?;
    client.ok("RestoreEdits", json!({"id": job["id"]})).await?;
    until_image(&other, "first:hotfix").await?;
    one.assert_unchanged(&before).await
}

async fn a_secrets_lost_edit_is_told_by_its_key_alone(world: &World) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let secret = format!("{}/login", app.path("/api/v1/secrets"));
    let rotation = json!({"data": {"PASSWORD": OTHER_PASSWORD[1]}});
    let rotate = async { app.member.merge_patch(&secret, &rotation).await.map(drop) };
    let migration = ("CreateMigration", app.request(&["secret/login"]));
    let job = edited_during((&tap, &client), migration, COMMIT, rotate).await?;
    assert_lost(&job, "/data/PASSWORD", ["(hidden)"; 2]);
    let restored = client.ok("RestoreEdits", json!({"id": job["id"]})).await?;
    assert_eq!(column(&restored["results"], "/outcome"), ["skipped"]);
    assert_mentions(&restored["results"][0]["message"], "/data/PASSWORD");
    assert_eq!(
        app.member.get(&secret).await?["data"]["PASSWORD"],
        PASSWORD[1]
    );
    Ok(())
}

async fn a_hotfix_that_a_release_overwrites_fails_the_job_and_is_put_back(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"dependencies": false}),
    );
    let migration = client.run("CreateMigration", request).await?;
    let rollback = ("RollBackJob", json!({"id": migration["id"]}));
    let deletion = ["DELETE ", "/deployments/first", r#""dryRun":[]"#];
    let hotfix = app.set_image(app.member, "first", "first:hotfix");
    let job = edited_during((&tap, &client), rollback, &deletion, hotfix).await?;
    assert_lost(&job, IMAGE, ["first:hotfix", "first:1"]);
    client.ok("RestoreEdits", json!({"id": job["id"]})).await?;
    assert_eq!(
        (app.image("first").await?, app.managed().await?),
        (json!("first:hotfix"), vec![])
    );
    Ok(())
}

async fn an_edit_after_the_release_is_its_owners(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let migration = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    let rollback = ("RollBackJob", json!({"id": migration["id"]}));
    let cleaning = ["DELETE ", "/propagationpolicies/", r#""dryRun":[]"#];
    let hotfix = app.set_image(app.member, "first", "first:hotfix");
    let job = edited_during((&tap, &client), rollback, &cleaning, hotfix).await?;
    assert_eq!(
        (&job["state"], app.image("first").await?),
        (&json!("succeeded"), json!("first:hotfix")),
        "{job}"
    );
    assert_mentions(&job["objects"], "edited in the member since");
    Ok(())
}

async fn without_the_revisions_a_job_says_so_or_fails_if_the_generation_shows_a_write(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _compacted = tap.trap(Fault::Status(410), &["resourceVersionMatch=Exact"]);
    let job = client
        .run("CreateMigration", app.request(&["deploy/second"]))
        .await?;
    assert_mentions(
        &job["objects"][0]["message"],
        "1 of 1 pods kept; its earlier revisions could not be read",
    );
    let migration = ("CreateMigration", app.request(&["deploy/first"]));
    let hotfix = app.set_image(app.member, "first", "first:hotfix");
    let job = edited_during((&tap, &client), migration, COMMIT, hotfix).await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "may have lost an edit",
    );
    Ok(())
}

async fn a_large_job_commits_a_batch_only_when_an_earlier_one_is_written(
    world: &World,
) -> Result<()> {
    let settings = |index| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{index:02}, namespace: NAMESPACE}}}}"
        )
    };
    let manifests: Vec<_> = (0..33).map(settings).collect();
    let app = App::install(world, &manifests.join("\n---\n"), 0).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::HoldRequest, &[COMMIT, &["/c32-configmap"]].concat());
    let job = client.ok("CreateMigration", app.whole()).await?;
    trap.sprung().await?;
    let looks = tap
        .take_seen()
        .into_iter()
        .filter(|seen| seen.text.contains("resourceVersionMatch=Exact"));
    assert_eq!(
        looks.count(),
        16,
        "the first batch is written and checked, and the second is on its way"
    );
    drop(trap);
    assert_eq!(client.ended(&job).await?["state"], "succeeded");
    Ok(())
}

async fn a_job_that_cannot_disarm_its_policy_names_it_and_keeps_trying(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::Status(422), &["PATCH ", "/disarmed"]);
    let (job, rule) = rejected(&app, &client).await?;
    let armed = &job["error"]["findings"][1];
    assert_eq!(
        json!([
            job["state"],
            job["stillUndoing"],
            armed["code"],
            armed["object"]["name"],
            armed["cluster"]
        ]),
        json!(["failed", true, "STILL_ARMED", "first", "member1"])
    );
    let id = json!({"id": job["id"]});
    for (rpc, reason) in [
        ("CancelJob", "WRONG_JOB_STATE"),
        ("RetryJob", "WRONG_JOB_STATE"),
        ("RollBackJob", "OBJECT_BUSY"),
    ] {
        assert_problem(
            &client
                .problem(rpc, with(&id, json!({"dryRun": true})))
                .await,
            409,
            reason,
            "giveUp",
        );
    }
    client
        .ok(
            "CancelJob",
            with(&id, json!({"dryRun": true, "giveUp": true})),
        )
        .await?;
    drop(trap);
    let job = client.undone(&job).await?;
    assert_eq!(
        column(&job["error"]["findings"], "/code"),
        ["TAKEOVER_REJECTED"]
    );

    app.set_image(app.member, "first", "first:hotfix").await?;
    app.member.delete(&rule).await?;
    until_admits(&app, true).await?;
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(app.on_plane().await?, [""; 0]);
    assert_eq!(app.image("first").await?, "first:hotfix");
    Ok(())
}

async fn a_takeover_that_beats_its_suspension_is_not_left_suspended(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap_once(Fault::HoldRequest, &["PATCH ", "/disarmed"]);
    let admitting = async {
        trap.sprung().await?;
        app.member
            .delete(&crate::migration_faults::rule_of(&app))
            .await?;
        wait::until("Karmada to take it over", || async {
            let is_applied = |work: &Value| {
                column(&work["status"]["conditions"], "/reason").contains(&"AppliedSuccessful")
            };
            Ok(app.works().await?.iter().every(is_applied).then_some(()))
        })
        .await?;
        drop(trap);
        Ok(())
    };
    let ((job, _), ()) = tokio::try_join!(rejected(&app, &client), admitting)?;
    client.undone(&job).await?;
    app.set_image(world.plane(), "first", "first:later").await?;
    wait::until("an edit to arrive", || async {
        Ok((app.image("first").await? == "first:later").then_some(()))
    })
    .await
}

async fn a_job_that_gives_up_its_undo_lets_its_objects_go(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::Status(422), &["PATCH ", "/disarmed"]);
    let (job, rule) = rejected(&app, &client).await?;
    client
        .ok("CancelJob", json!({"id": job["id"], "giveUp": true}))
        .await?;
    assert_mentions(
        &client.undone(&job).await?["error"]["findings"],
        "STILL_ARMED",
    );
    drop(trap);
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(app.on_plane().await?, [""; 0]);
    app.member.delete(&rule).await
}

/// Karmada finds a binding's Works by a label in its cache. One without the label stands for one that the cache lacks.
async fn a_staged_work_that_karmada_overlooks_is_removed_by_the_undo(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let job =
        crate::rollouts::at_rest(&client, &client.ok("CreateMigration", request).await?).await?;
    let works = app.works().await?;
    assert_eq!(works.len(), 2);
    for work in works {
        let path = format!(
            "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member1/works/{}",
            work["metadata"]["name"].as_str().unwrap()
        );
        world
            .plane()
            .merge_patch(
                &path,
                &json!({"metadata": {"labels": {"resourcebinding.karmada.io/permanent-id": null}}}),
            )
            .await?;
    }
    let job = client
        .ended(&client.ok("CancelJob", json!({"id": job["id"]})).await?)
        .await?;
    assert_eq!(
        (&job["stillUndoing"], app.on_plane().await?),
        (&json!(false), vec![])
    );
    app.assert_unchanged(&before).await
}

struct Frozen<'a>(&'a World);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.0.fleet.set_controllers_frozen(false);
    }
}

async fn jobs_that_fail_while_karmada_is_frozen_lose_no_hotfix_in_silence_on_real_karmada(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    // Karmada freezes just before the job's last write. An error then stands in for the two minutes that the job would wait.
    let fails_armed = async |rpc: &str, request: Value, last_write: &[&str], hotfix: &str| {
        let trap = tap.trap(Fault::HoldRequest, last_write);
        let job = client.ok(rpc, request).await?;
        trap.sprung().await?;
        let frozen = Frozen(world);
        world.fleet.set_controllers_frozen(true);
        let _error = tap.trap_once(
            Fault::Status(422),
            &["GET ", "/karmada-es-member1/works/first"],
        );
        drop(trap);
        let job = client.ended(&job).await?;
        assert_eq!(
            (
                &job["stillUndoing"],
                column(&job["error"]["findings"], "/code")
            ),
            (&json!(true), vec!["STILL_ARMED"]),
            "{job}"
        );
        app.set_image(app.member, "first", hotfix).await?;
        drop(frozen);
        client.undone(&job).await
    };

    let request = with(
        &app.request(&["deploy/first"]),
        json!({"dependencies": false}),
    );
    let job = fails_armed("CreateMigration", request, COMMIT, "first:hotfix").await?;
    assert_eq!(
        (app.image("first").await?, app.managed().await?),
        (json!("first:hotfix"), vec![]),
        "{job}"
    );
    let id = json!({"id": job["id"]});
    assert_problem(
        &client.problem("RetryJob", id.clone()).await,
        409,
        "REFUSED",
        "WOULD_CHANGE",
    );
    let job = client
        .run("RetryJob", with(&id, json!({"accept": ["WOULD_CHANGE"]})))
        .await?;
    assert_eq!(
        job["objects"][0]["message"],
        format!("same UID; {IMAGE} changed as accepted")
    );

    // Nothing can hold a release back.
    let deletion = ["DELETE ", "/deployments/first", r#""dryRun":[]"#];
    let job = fails_armed("RollBackJob", id, &deletion, "first:later").await?;
    assert_eq!(
        column(&job["error"]["findings"], "/code"),
        ["EDIT_LOST"],
        "{job}"
    );
    client.ok("RestoreEdits", json!({"id": job["id"]})).await?;
    client
        .run(
            "RetryJob",
            json!({"id": job["id"], "accept": ["EDIT_LOST"]}),
        )
        .await?;
    assert_eq!(
        (app.image("first").await?, app.on_plane().await?),
        (json!("first:later"), vec![])
    );
    Ok(())
}
