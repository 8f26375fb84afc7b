//! Whose rights a retry or an approval has, what it is refused for, and who may approve.

use crate::job_control::until_waiting;
use crate::joining::{clear_spare, join_spare, until_in_spare};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [an_approval_can_be_reserved_for_someone_else]
    );
    tests!(
        suite,
        [
            a_user_who_has_lost_her_group_can_neither_retry_nor_approve,
            a_retry_is_refused_for_a_risk_that_is_new_and_follows_a_new_autoscaler,
            the_operator_can_make_anothers_approval_the_rule,
            a_retried_move_is_judged_as_the_target_is_today,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [a_retried_unjoin_deletes_nothing_that_nobody_has_seen]
    );
}

/// Someone with every right, which is all that Karmada's own administrators have too.
async fn admin_called(
    gateway: &karmada_gateway_sandbox::Gateway,
    transport: Transport,
    user: &str,
) -> Result<Client> {
    Client::new(
        gateway,
        transport,
        &["--user", user, "--group", "system:masters"],
    )
    .await
}

async fn cancel(client: &Client, job: &Value) -> Result<Value> {
    let id = json!({"id": job["id"]});
    assert_eq!(
        client
            .ended(&client.ok("CancelJob", id.clone()).await?)
            .await?["state"],
        "cancelled"
    );
    Ok(id)
}

async fn reachable_as(world: &World, user: &str) -> Result<()> {
    world.grant_proxy(user, "member1", &["get"]).await
}

async fn a_user_who_has_lost_her_group_can_neither_retry_nor_approve(world: &World) -> Result<()> {
    let (app, name) = (App::pair(world).await?, world.unique("alice"));
    reachable_as(world, &name).await?;
    let before = admin_called(&world.gateway, Transport::Rest, &name).await?;
    let now = world.user(Transport::Rest, &name).await?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let job = until_waiting(&before, &before.ok("CreateMigration", request).await?).await?;
    let id = json!({"id": job["id"]});
    assert_problem(
        &now.problem("ApproveJob", id.clone()).await,
        403,
        "FORBIDDEN",
        &name,
    );
    cancel(&now, &job).await?;
    assert_problem(
        &now.problem("RetryJob", id.clone()).await,
        403,
        "FORBIDDEN",
        &name,
    );
    assert_eq!(now.ok("GetJob", id).await?["state"], "cancelled");
    assert_eq!(
        (app.on_plane().await?, app.managed().await?),
        (vec![], vec![])
    );
    Ok(())
}

async fn a_retry_is_refused_for_a_risk_that_is_new_and_follows_a_new_autoscaler(
    world: &World,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let job = until_waiting(&client, &client.ok("CreateMigration", request).await?).await?;
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: first, namespace: NAMESPACE},
        spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: first}}}";
    app.apply(app.member, autoscaler).await?;
    let refusal = client.problem("ApproveJob", json!({"id": job["id"]})).await;
    assert_problem(&refusal, 409, "REFUSED", "AUTOSCALED_REPLICAS");

    let id = cancel(&client, &job).await?;
    let mark = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/first"}}});
    app.member
        .merge_patch(&app.deployment("first"), &mark)
        .await?;
    let refusal = client.problem("RetryJob", id.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "GITOPS_MANAGED");
    let accepting = with(&id, json!({"accept": ["GITOPS_MANAGED"]}));
    let plan = client
        .ok("RetryJob", with(&accepting, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        json!([plan["state"], plan["planId"]]),
        json!(["cancelled", refusal["planId"]])
    );
    let stale = client
        .problem("RetryJob", with(&accepting, json!({"expectPlan": "other"})))
        .await;
    assert_problem(&stale, 409, "REFUSED", "PLAN_CHANGED");

    let retried = client
        .ok(
            "RetryJob",
            with(&accepting, json!({"expectPlan": plan["planId"]})),
        )
        .await?;
    until_waiting(&client, &retried).await?;
    let job = client.run("ApproveJob", id).await?;
    assert_eq!(column(&job["findings"], "/code"), ["GITOPS_MANAGED"]);
    let labels = app.member.get(&app.deployment("first")).await?["metadata"]["labels"].take();
    assert_eq!(
        labels["resourcetemplate.karmada.io/retain-replicas"],
        "true"
    );
    Ok(())
}

async fn an_approval_can_be_reserved_for_someone_else(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let app = App::pair(world).await?;
    let [approver, reader] = ["bob", "carol"].map(|name| world.unique(name));
    reachable_as(world, &approver).await?;
    let rule =
        json!([{"apiGroups": ["gateway.karmada.io"], "resources": ["jobs"], "verbs": ["get"]}]);
    world.grant(world.plane(), &reader, "", rule).await?;
    let (starter, bob) = (
        world.admin(transport).await?,
        admin_called(&world.gateway, transport, &approver).await?,
    );
    let other = json!({"requireOtherApprover": true});
    let started = starter
        .ok(
            "CreateMigration",
            with(&app.request(&["deploy/first"]), other.clone()),
        )
        .await?;
    let job = until_waiting(&starter, &started).await?;
    let id = json!({"id": job["id"]});
    assert_problem(
        &starter.problem("ApproveJob", id.clone()).await,
        403,
        "FORBIDDEN",
        "someone other than system:admin",
    );
    assert_eq!(
        column(&started["impact"], "/object/name"),
        ["common", "first"]
    );
    assert_eq!(
        bob.ok("GetJob", id.clone()).await?["impact"],
        started["impact"]
    );
    assert_eq!(
        world
            .user(transport, &reader)
            .await?
            .ok("GetJob", id.clone())
            .await?["impact"],
        Value::Null
    );
    let job = bob.run("ApproveJob", id.clone()).await?;
    assert_eq!(
        json!([job["caller"], job["runsAs"], job["approvedBy"]]),
        json!(["system:admin", approver, [approver]])
    );

    // A job with no approval of its own waits before its first step.
    let rollback = starter.ok("RollBackJob", with(&id, other)).await?;
    assert_eq!(
        (&rollback["state"], column(&rollback["steps"], "/state")),
        (&json!("waiting"), vec!["pending"; 4])
    );
    bob.run("ApproveJob", json!({"id": rollback["id"]})).await?;
    assert_eq!(app.managed().await?, [""; 0]);
    Ok(())
}

async fn the_operator_can_make_anothers_approval_the_rule(world: &World) -> Result<()> {
    assert_mentions(
        &world
            .complaint_about(&["--require-other-approver", "pause"])
            .await,
        "migration",
    );
    let (app, name) = (App::pair(world).await?, world.unique("bob"));
    reachable_as(world, &name).await?;
    let (gateway, starter) = world
        .gateway_with(Transport::Rest, &["--require-other-approver", "all"])
        .await?;
    let bob = admin_called(&gateway, Transport::Rest, &name).await?;
    let job = until_waiting(
        &starter,
        &starter
            .ok("CreateMigration", app.request(&["cm/common"]))
            .await?,
    )
    .await?;
    let id = json!({"id": job["id"]});
    assert_problem(
        &starter.problem("ApproveJob", id.clone()).await,
        403,
        "FORBIDDEN",
        "someone other",
    );

    // Whoever retries it takes the starter's place.
    cancel(&bob, &job).await?;
    until_waiting(&bob, &bob.ok("RetryJob", id.clone()).await?).await?;
    assert_problem(
        &bob.problem("ApproveJob", id.clone()).await,
        403,
        "FORBIDDEN",
        &name,
    );
    starter.run("ApproveJob", id).await?;
    assert_eq!(app.managed().await?, ["configmaps/common"]);
    Ok(())
}

async fn a_retried_move_is_judged_as_the_target_is_today(world: &World) -> Result<()> {
    let it = Movable::new(world).await?;
    let mut web = workload("Deployment", "web", 2);
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"].take();
    it.deploy(
        web,
        listed_in(&["member1"]),
        json!({"propagateDeps": false}),
    )
    .await?;
    it.until(json!({"web": "member1:2"})).await?;
    let request = json!({"from": ["member1"], "to": ["member2"], "requireOtherApprover": true});
    let job = it
        .client
        .ok("CreateMove", it.request("deploy/web", request))
        .await?;
    let id = cancel(&it.client, &job).await?;
    it.client
        .ok("RetryJob", with(&id, json!({"dryRun": true})))
        .await?;

    let quota = json!({"metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}});
    world
        .member("member2")
        .create(&it.path("/api/v1/resourcequotas"), &quota)
        .await?;
    let refusal = wait::until("the quota to count", || async {
        Ok(it
            .client
            .call("RetryJob", with(&id, json!({"dryRun": true})))
            .await
            .err())
    });
    assert_problem(&refusal.await?, 409, "REFUSED", "TARGET_OVER_QUOTA");
    Ok(())
}

async fn a_retried_unjoin_deletes_nothing_that_nobody_has_seen(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let name = join_spare(world, &client, json!({})).await?;
    let accept = ["ONLY_COPY", "UNMANAGED_DELETED"];
    let request = json!({"name": name, "deleteWorkloads": true, "accept": accept, "requireOtherApprover": true});
    let id = cancel(&client, &client.ok("UnjoinCluster", request).await?).await?;

    let sent = Propagated::with_managed_namespace(world).await?;
    sent.place("web", &[&name], json!({})).await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    until_in_spare(world, &sent, "web", Value::is_object).await?;
    let refusal = client.problem("RetryJob", id).await;
    clear_spare(&client, &name).await?;
    let mut findings = refusal["findings"].as_array().unwrap().iter();
    assert!(
        findings.any(|found| found["code"] == "ONLY_COPY" && found["object"]["name"] == "web"),
        "{refusal}"
    );
    Ok(())
}
