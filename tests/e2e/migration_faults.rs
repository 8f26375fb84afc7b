//! Migrations during which something goes wrong.

use crate::migration::WEB_OBJECTS;
use crate::support::*;

pub const COMMIT: &[&str] = &["PATCH ", "/propagationpolicies/", "Overwrite"];
const READING_WORKS: &[&str] = &["GET ", "/works/"];

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Database::BOTH,
        [a_job_whose_gateway_is_killed_at_each_step_ends_well]
    );
    tests!(
        suite,
        [
            an_override_that_would_change_the_pods_stops_the_job,
            a_rejected_dependency_undoes_only_what_the_job_created,
            a_hotfix_after_the_proof_is_not_reverted,
            a_change_during_the_takeover_is_not_reported_as_success,
            the_undo_spares_a_template_whose_deletion_would_delete_the_workload,
            the_undo_deletes_nothing_that_karmada_takes_for_managed,
            a_second_job_for_the_same_object_is_told_of_the_first,
            a_takeover_that_the_member_rejects_is_held_back_and_can_be_retried,
            a_rejected_takeover_can_be_rolled_back,
            a_commit_that_karmada_never_got_to_can_be_rolled_back,
            an_object_that_begins_to_be_deleted_during_approval_stops_the_job,
        ]
    );
}

async fn a_job_whose_gateway_is_killed_at_each_step_ends_well(
    world: &World,
    database: Database,
) -> Result<()> {
    let (app, tap, home) = (
        App::web(world).await?,
        Tap::start(world).await?,
        world.home(database).await?,
    );
    let before = app.snapshot().await?;
    let mut job = None;
    for (step, fault, needles) in [
        (
            "stage",
            Fault::HoldAnswer,
            &["POST ", "/propagationpolicies?", "Strict {"][..],
        ),
        (
            "stage",
            Fault::HoldAnswer,
            &["POST ", "/secrets?", "Strict {"],
        ),
        ("prove", Fault::HoldRequest, READING_WORKS),
        ("commit", Fault::HoldAnswer, COMMIT),
        ("verify", Fault::HoldRequest, READING_WORKS),
    ] {
        let trap = tap.trap(fault, needles);
        let mut gateway = home.start(&tap.kubeconfig).await?;
        let client = Client::new(&gateway, Transport::Rest, &[]).await?;
        let id = match &job {
            Some(id) => id,
            None => job.insert(
                client
                    .ok("CreateMigration", app.request(&["deploy/web"]))
                    .await?["id"]
                    .take(),
            ),
        };
        trap.sprung().await?;
        let steps = client.ok("GetJob", json!({"id": id})).await?["steps"].take();
        assert!(
            steps
                .as_array()
                .unwrap()
                .contains(&json!({"name": step, "state": "running"})),
            "{step}: {steps}"
        );
        gateway.process().kill();
    }

    let gateway = home.start(&tap.kubeconfig).await?;
    let ended = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ended(&json!({"id": job}))
        .await?;
    assert_eq!(ended["state"], "succeeded", "{ended}");
    assert_eq!(app.managed().await?, WEB_OBJECTS);
    assert_eq!(
        app.on_plane().await?.len(),
        1 + 3 * WEB_OBJECTS.len(),
        "one policy, and a template, binding and Work each"
    );
    app.assert_unchanged(&before).await
}

async fn assert_undone(app: &App<'_>, job: &Value) -> Result<()> {
    assert_eq!(job["state"], "failed", "{job}");
    assert!(
        column(&job["objects"], "/state")
            .iter()
            .every(|state| ["untouched", "skipped"].contains(state)),
        "{job}"
    );
    assert_eq!(app.on_plane().await?, [""; 0]);
    assert_eq!(app.managed().await?, [""; 0]);
    Ok(())
}

async fn an_override_that_would_change_the_pods_stops_the_job(world: &World) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Grpc).await?;
    let overrides = "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: mirror, namespace: NAMESPACE},
        spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}],
               overrideRules: [{overriders: {imageOverrider: [{component: Registry, operator: replace, value: mirror.example.com}]}}]}}";
    let before = app.snapshot().await?;

    // It comes too late for the plan, and the code alone accepts no change that was not shown.
    let trap = tap.trap(
        Fault::HoldRequest,
        &["POST ", "/propagationpolicies?", "Strict {"],
    );
    let job = client
        .ok(
            "CreateMigration",
            with(
                &app.request(&["deploy/web"]),
                json!({"accept": ["WOULD_CHANGE"]}),
            ),
        )
        .await?;
    trap.sprung().await?;
    app.apply(world.plane(), overrides).await?;
    drop(trap);
    let job = client.ended(&job).await?;
    assert_problem(&job["error"], 409, "REFUSED", "WOULD_CHANGE");
    let difference = json!({"path": "/spec/template/spec/containers/0/image", "live": "images.example.com/web:1", "proposed": "mirror.example.com/web:1"});
    assert_eq!(
        job["error"]["findings"][0]["differences"],
        json!([difference])
    );
    assert_eq!(
        column(&job["steps"], "/state"),
        ["succeeded", "undone", "failed", "pending", "pending"]
    );
    assert_undone(&app, &job).await?;
    app.assert_unchanged(&before).await?;

    world
        .plane()
        .delete(&format!(
            "{}/mirror",
            app.path("/apis/policy.karmada.io/v1alpha1/overridepolicies")
        ))
        .await?;
    assert_eq!(
        client.migrate(app.request(&["deploy/web"])).await?["state"],
        "succeeded"
    );
    app.assert_unchanged(&before).await
}

async fn a_rejected_dependency_undoes_only_what_the_job_created(world: &World) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let trap = tap.trap(Fault::HoldRequest, &["POST ", "/secrets?", "Strict {"]);
    let job = client
        .ok("CreateMigration", app.request(&["deploy/web"]))
        .await?;
    trap.sprung().await?;
    let secrets = app.path("/api/v1/secrets");
    let theirs = world
        .plane()
        .create(&secrets, &json!({"metadata": {"name": "login"}}))
        .await?;
    drop(trap);

    let job = client.ended(&job).await?;
    assert_problem(&job["error"], 409, "ALREADY_EXISTS", "login");
    assert_eq!(job["state"], "failed");
    assert_eq!(
        world.plane().get(&format!("{secrets}/login")).await?["metadata"]["uid"],
        theirs["metadata"]["uid"]
    );
    // The job's policy may have claimed their Secret, whose suspended Work then outlives it.
    let left = app.on_plane().await?;
    assert!(
        left.iter().all(|name| name.starts_with("login-")),
        "{left:?}"
    );
    assert_eq!(app.managed().await?, [""; 0]);
    app.assert_unchanged(&before).await
}

async fn a_hotfix_after_the_proof_is_not_reverted(world: &World) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    // The commit step lists the pods before its last look at each group.
    let trap = tap.trap(Fault::HoldRequest, &["GET ", "/pods?limit="]);
    let job = client
        .ok("CreateMigration", app.request(&["deploy/web"]))
        .await?;
    trap.sprung().await?;
    let rotated = OTHER_PASSWORD[1];
    let secret = format!("{}/login", app.path("/api/v1/secrets"));
    app.member
        .merge_patch(&secret, &json!({"data": {"PASSWORD": rotated}}))
        .await?;
    let before = app.snapshot().await?;
    drop(trap);

    let job = client.ended(&job).await?;
    assert_eq!(
        column(&job["steps"], "/state"),
        ["succeeded", "undone", "succeeded", "failed", "pending"]
    );
    let difference = json!({"path": "/data/PASSWORD", "live": "(hidden)", "proposed": "(hidden)"});
    assert_eq!(
        job["error"]["findings"][0]["differences"],
        json!([difference])
    );
    assert_undone(&app, &job).await?;
    app.assert_unchanged(&before).await
}

async fn a_change_during_the_takeover_is_not_reported_as_success(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::HoldRequest, COMMIT);
    let job = client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    trap.sprung().await?;
    app.set_image(world.plane(), "first", "first:2").await?;
    let has_edit = || async {
        Ok(json!(app.works().await?)
            .to_string()
            .contains("first:2")
            .then_some(()))
    };
    wait::until("the edit to reach the held Work", has_edit).await?;
    drop(trap);

    let job = client.ended(&job).await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "changed during the hand-over",
    );
    assert_eq!(column(&job["objects"], "/state"), ["committed", "managed"]);
    assert_eq!(
        app.managed().await?,
        ["configmaps/common", "deployments/first"],
        "a commit is never undone"
    );
    Ok(())
}

async fn the_undo_spares_a_template_whose_deletion_would_delete_the_workload(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let trap = tap.trap(Fault::HoldRequest, READING_WORKS);
    let job = client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    trap.sprung().await?;
    app.member
        .merge_patch(
            &app.deployment("first"),
            &json!({"metadata": {"labels": {"karmada.io/managed": "true"}}}),
        )
        .await?;
    drop(trap);

    let job = client.ended(&job).await?;
    assert_problem(&job["error"], 409, "REFUSED", "came under Karmada");
    assert_eq!(column(&job["objects"], "/state"), ["staged", "untouched"]);
    assert!(app.on_plane().await?.contains(&"first".to_owned()));
    app.assert_unchanged(&before).await
}

async fn the_undo_deletes_nothing_that_karmada_takes_for_managed(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let job = client.ok("CreateMigration", request).await?;
    assert_eq!(
        crate::rollouts::at_rest(&client, &job).await?["state"],
        "waiting"
    );
    let trap = tap.trap(Fault::HoldRequest, &["DELETE ", "/deployments/first"]);
    client.ok("CancelJob", json!({"id": job["id"]})).await?;
    trap.sprung().await?;
    // Only Karmada sees this label, as if its cache were still from before a release.
    let label = json!({"metadata": {"labels": {"karmada.io/managed": "true"}}});
    app.member
        .merge_patch(&app.deployment("first"), &label)
        .await?;
    drop(trap);

    assert_eq!(client.ended(&job).await?["state"], "cancelled");
    assert_eq!(app.on_plane().await?, [""; 0]);
    app.assert_unchanged(&before).await
}

async fn a_second_job_for_the_same_object_is_told_of_the_first(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let trap = tap.trap(Fault::HoldRequest, &["POST ", "/api/v1/namespaces?"]);
    let first = client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    let problem = client
        .problem("CreateMigration", app.request(&["deploy/second"]))
        .await;
    let told = format!(
        "job {} is working on configmaps {}/common",
        first["id"].as_str().unwrap(),
        app.namespace
    );
    assert_problem(&problem, 409, "OBJECT_BUSY", &told);
    drop(trap);

    assert_eq!(client.ended(&first).await?["state"], "succeeded");
    assert_eq!(
        client.migrate(app.request(&["deploy/second"])).await?["state"],
        "succeeded"
    );
    Ok(())
}

/// Migrates `first` into a member whose admission refuses managed Deployments. Returns the failed job and that rule's path.
pub async fn rejected(app: &App<'_>, client: &Client) -> Result<(Value, String)> {
    let rule = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NAMESPACE}, spec: {
          matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}},
            resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]},
          validations: [{message: not here, expression: \"!has(object.metadata.labels) || !('karmada.io/managed' in object.metadata.labels)\"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NAMESPACE},
        spec: {policyName: NAMESPACE, validationActions: [Deny]}}";
    app.apply(app.member, rule).await?;
    until_admits(app, false).await?;
    let job = client.migrate(app.request(&["deploy/first"])).await?;
    assert_problem(&job["error"], 500, "VERIFICATION_FAILED", "not here");
    assert_eq!(job["error"]["findings"][0]["code"], "TAKEOVER_REJECTED");
    Ok((job, rule_of(app)))
}

pub fn rule_of(app: &App<'_>) -> String {
    format!(
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/{}",
        app.namespace
    )
}

pub async fn until_admits(app: &App<'_>, admits: bool) -> Result<()> {
    let path = format!("{}?dryRun=All", app.deployment("first"));
    let label = json!({"metadata": {"labels": {"karmada.io/managed": "true"}}});
    wait::until("the member's admission to change", || async {
        Ok((app.member.merge_patch(&path, &label).await.is_ok() == admits).then_some(()))
    })
    .await
}

async fn a_takeover_that_the_member_rejects_is_held_back_and_can_be_retried(
    world: &World,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let (job, rule) = rejected(&app, &client).await?;
    let job = client.undone(&job).await?;
    assert_eq!(
        column(&job["error"]["findings"], "/code"),
        ["TAKEOVER_REJECTED"]
    );
    let works = app.works().await?;
    let held = works
        .iter()
        .find(|work| work["spec"]["workload"]["manifests"][0]["kind"] == "Deployment");
    assert_eq!(held.unwrap()["spec"]["suspendDispatching"], true);

    app.set_image(app.member, "first", "first:hotfix").await?;
    app.member.delete(&rule).await?;
    until_admits(&app, true).await?;
    let id = json!({"id": job["id"]});
    let refusal = client.problem("RetryJob", id.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "WOULD_CHANGE");
    assert_eq!(app.image("first").await?, "first:hotfix");

    app.set_image(app.member, "first", "first:1").await?;
    wait::until("the hotfix's pod to go", || async {
        let pods = app.list(app.member, "/api/v1/pods").await?;
        Ok((column(&pods, "/spec/containers/0/image") == ["first:1", "second:1"]).then_some(()))
    })
    .await?;
    let job = client.run("RetryJob", id).await?;
    assert_eq!(
        job["objects"][0]["message"],
        "same UID and content; 1 of 1 pods kept"
    );
    assert_eq!(
        app.managed().await?,
        ["configmaps/common", "deployments/first"]
    );
    Ok(())
}

async fn a_rejected_takeover_can_be_rolled_back(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let (job, _) = rejected(&app, &client).await?;
    let job = client.undone(&job).await?;
    app.assert_rolls_back(&client, &job, &before).await
}

async fn a_commit_that_karmada_never_got_to_can_be_rolled_back(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let (job, _) = rejected(&app, &client).await?;
    let job = client.undone(&job).await?;
    let mut held = app.works().await?;
    held.retain(|work| work["spec"]["suspendDispatching"] == true);
    assert!(!held.is_empty());
    // Without the trace of Karmada's attempt, each is as if it had been down since the commit.
    for mut work in held {
        let [space, name] =
            ["namespace", "name"].map(|field| work["metadata"][field].as_str().unwrap().to_owned());
        let conditions = work["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["type"] != "Applied");
        let path = format!("/apis/work.karmada.io/v1alpha1/namespaces/{space}/works/{name}/status");
        world
            .plane()
            .merge_patch(&path, &json!({"status": {"conditions": conditions}}))
            .await?;
    }
    app.assert_rolls_back(&client, &job, &before).await
}

async fn an_object_that_begins_to_be_deleted_during_approval_stops_the_job(
    world: &World,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let request = with(
        &app.request(&["cm/common"]),
        json!({"requireApproval": true}),
    );
    let id = json!({"id": client.ok("CreateMigration", request).await?["id"]});
    let job = client
        .ok("GetJob", with(&id, json!({"wait": "5m"})))
        .await?;
    assert_eq!(job["state"], "waiting", "{job}");

    let path = format!("{}/common", app.path("/api/v1/configmaps"));
    app.member
        .merge_patch(
            &path,
            &json!({"metadata": {"finalizers": ["example.com/slow"]}}),
        )
        .await?;
    app.member.delete(&path).await?;
    assert_problem(
        &client.problem("ApproveJob", id.clone()).await,
        409,
        "REFUSED",
        "is being deleted",
    );
    client.ended(&client.ok("CancelJob", id).await?).await?;
    assert_eq!(
        (app.on_plane().await?, app.managed().await?),
        (vec![], vec![])
    );
    Ok(())
}
