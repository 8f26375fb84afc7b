//! Resuming in waves.

use crate::pausing::{by_id, pause, release_manager_name, resume, web};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { CreateRollout: CreateRolloutRequest => CreateRolloutResponse }
    each!(
        suite,
        Transport::BOTH,
        [each_wave_waits_for_health_and_then_for_approval]
    );
    each!(
        suite,
        Database::BOTH,
        [a_rollout_that_is_killed_between_waves_goes_on]
    );
    tests!(
        suite,
        [
            an_unhealthy_wave_leaves_the_rest_paused_also_across_a_restart,
            a_template_that_changes_stops_the_rollout,
            a_cancelled_wave_is_recorded_as_released_and_named_until_it_is_seen_delivered,
            an_approval_shows_an_edit_and_needs_it_accepted,
            a_rollout_holds_its_pause_and_gives_way_to_an_emergency,
            retries_need_the_rights_for_what_is_left,
            a_wave_whose_workload_leaves_the_cluster_fails,
            handing_back_a_secret_is_no_edit,
            a_soak_holds_the_next_wave_and_can_be_cancelled,
            senseless_rollouts_are_refused,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [waves_are_chosen_by_labels]);
}

/// `web`, paused on version 1, with version 2 waiting.
pub async fn staged<'a>(world: &'a World, client: &Client) -> Result<(Propagated<'a>, Value)> {
    let sent = web(world).await?;
    let paused = pause(client, sent.workload("web", json!({}))).await?;
    sent.release("web", "2").await?;
    Ok((sent, paused))
}

pub async fn at_rest(client: &Client, job: &Value) -> Result<Value> {
    client
        .ok("GetJob", json!({"id": job["id"], "wait": "5m"}))
        .await
}

async fn each_wave_waits_for_health_and_then_for_approval(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let client = world.admin(transport).await?;
    let (sent, _) = staged(world, &client).await?;
    let request = sent.workload("web", json!({"requireApproval": true, "soak": "1s"}));
    let plan = client
        .ok("CreateRollout", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        plan["waves"],
        json!([{"clusters": ["member1"], "soak": "1s", "requireApproval": true}, {"clusters": ["member2"], "soak": "1s", "requireApproval": false}])
    );
    assert_eq!(sent.held().await?.len(), 2);

    let job = at_rest(&client, &client.ok("CreateRollout", request.clone()).await?).await?;
    assert_eq!(
        (&job["state"], column(&job["objects"], "/state")),
        (&json!("waiting"), vec!["healthy", "paused"]),
        "{job}"
    );
    let status = world.member("member1").get(&sent.path("web")).await?["status"].take();
    assert_eq!(
        json!([
            status["updatedReplicas"],
            status["availableReplicas"],
            status["replicas"]
        ]),
        json!([2, 2, 2])
    );
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    assert_problem(
        &client.problem("CreateRollout", request).await,
        409,
        "OBJECT_BUSY",
        job["id"].as_str().unwrap(),
    );

    let job = client.run("ApproveJob", json!({"id": job["id"]})).await?;
    assert_eq!(
        (
            column(&job["steps"], "/name"),
            column(&job["objects"], "/state")
        ),
        (vec!["wave-1", "wave-2"], vec!["healthy"; 2])
    );
    assert_eq!(sent.tags("web").await?, ["2", "2"]);
    assert_eq!(
        client
            .ok("ListPauses", json!({"namespace": sent.namespace}))
            .await?["items"],
        json!([])
    );
    Ok(())
}

async fn a_rollout_that_is_killed_between_waves_goes_on(
    world: &World,
    database: Database,
) -> Result<()> {
    let (home, tap) = (world.home(database).await?, Tap::start(world).await?);
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let (sent, paused) = staged(world, &client).await?;
    let trap = tap.trap(
        Fault::HoldRequest,
        &["PATCH ", "Strict {", r#""gateway.karmada.io/pauses":null"#],
    );
    let job = client
        .ok(
            "CreateRollout",
            by_id(
                &paused,
                json!({"waves": [{"clusters": ["member2"]}, {"clusters": ["member1"]}]}),
            ),
        )
        .await?;
    trap.sprung().await?;
    gateway.process().kill();
    assert_eq!(sent.tags("web").await?, ["1", "2"]);

    let gateway = home.start(world.plane().kubeconfig()).await?;
    let job = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ended(&job)
        .await?;
    assert_eq!(
        (&job["state"], column(&job["objects"], "/state")),
        (&json!("succeeded"), vec!["healthy"; 2]),
        "{job}"
    );
    assert_eq!(
        (sent.tags("web").await?, sent.held().await?),
        (vec!["2".to_owned(); 2], vec![])
    );
    Ok(())
}

async fn an_unhealthy_wave_leaves_the_rest_paused_also_across_a_restart(
    world: &World,
) -> Result<()> {
    let home = world.home(Database::Postgres).await?;
    let mut gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let (sent, paused) = staged(world, &client).await?;
    sent.release_broken("web", "2").await?;
    let job = client
        .ok("CreateRollout", by_id(&paused, json!({"timeout": "8s"})))
        .await?;
    sent.until("member1", "web", |live| live["status"]["replicas"] == 3)
        .await?;
    gateway.process().kill();

    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let job = crate::rollout_gate::judged(&client, &job).await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "not healthy in member1 (updatedReplicas is 1, not 2)",
    );
    assert_eq!(
        (
            column(&job["steps"], "/state"),
            column(&job["objects"], "/state")
        ),
        (vec!["failed", "pending"], vec!["unconfirmed", "paused"])
    );
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    assert_eq!(sent.held().await?, ["Deployment/web@member2"]);
    Ok(())
}

/// The rollout of `staged`, once it waits for the approval of its second wave.
pub async fn waiting(client: &Client, paused: &Value, fields: Value) -> Result<Value> {
    let request = with(&by_id(paused, json!({"requireApproval": true})), fields);
    let job = at_rest(client, &client.ok("CreateRollout", request).await?).await?;
    assert_eq!(job["state"], "waiting", "{job}");
    Ok(job)
}

async fn a_template_that_changes_stops_the_rollout(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = client
        .ok("CreateRollout", by_id(&paused, json!({"soak": "1h"})))
        .await?;
    sent.until("member1", "web", |live| {
        live["spec"].to_string().contains("app:2")
    })
    .await?;
    sent.release("web", "untested").await?;
    assert_problem(
        &client.ended(&job).await?["error"],
        409,
        "REFUSED",
        "TEMPLATE_CHANGED",
    );
    assert_eq!(
        (
            sent.tags("web").await?[1].as_str(),
            sent.held().await?.len()
        ),
        ("1", 1)
    );
    client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    assert_eq!(sent.tags("web").await?, ["untested"; 2]);
    Ok(())
}

async fn an_approval_shows_an_edit_and_needs_it_accepted(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = waiting(&client, &paused, json!({})).await?;
    let patch = |patch: Value| sent.request("web", json!({"patch": patch.to_string()}));
    let scaled = client
        .ok(
            "PatchResource",
            with(
                &patch(json!({"spec": {"replicas": 3}})),
                json!({"dryRun": true}),
            ),
        )
        .await?;
    assert_eq!(scaled["findings"], json!([]));
    let edit = patch(json!({"spec": {"revisionHistoryLimit": 3}}));
    let refusal = client.problem("PatchResource", edit.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "change it in member1 at once");
    assert_eq!(column(&refusal["findings"], "/code"), ["BREACHES_JOB"; 2]);
    client
        .ok(
            "PatchResource",
            with(&edit, json!({"accept": ["BREACHES_JOB"]})),
        )
        .await?;

    let approval = json!({"id": job["id"]});
    let preview = client
        .problem("ApproveJob", with(&approval, json!({"dryRun": true})))
        .await;
    assert_problem(&preview, 409, "REFUSED", "TEMPLATE_CHANGED");
    assert_mentions(&preview["findings"], "/spec/revisionHistoryLimit");
    assert_mentions(&preview["impact"], "/spec/revisionHistoryLimit");
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    client
        .run(
            "ApproveJob",
            with(&approval, json!({"accept": ["TEMPLATE_CHANGED"]})),
        )
        .await?;
    let live = world.member("member2").get(&sent.path("web")).await?;
    assert_eq!(live["spec"]["revisionHistoryLimit"], 3);
    Ok(())
}

async fn a_rollout_holds_its_pause_and_gives_way_to_an_emergency(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = waiting(&client, &paused, json!({})).await?;
    for request in [
        by_id(&paused, json!({})),
        sent.workload("web", json!({"clusters": ["member2"]})),
    ] {
        assert_problem(
            &client.problem("ResumePropagation", request).await,
            409,
            "OBJECT_BUSY",
            job["id"].as_str().unwrap(),
        );
    }
    let emergency = pause(&client, sent.under("web", json!({"reason": "incident"}))).await?;
    assert_eq!(sent.held().await?.len(), 2);
    let approval = json!({"id": job["id"]});
    assert_problem(
        &client.problem("ApproveJob", approval.clone()).await,
        409,
        "REFUSED",
        "WAVE_HELD",
    );
    resume(&client, by_id(&emergency, json!({}))).await?;
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    client.run("ApproveJob", approval).await?;
    assert_eq!(sent.tags("web").await?, ["2", "2"]);
    Ok(())
}

async fn retries_need_the_rights_for_what_is_left(world: &World) -> Result<()> {
    let sent = web(world).await?;
    let (tap, gateway, admin) = world.tapped(Transport::Rest).await?;
    let user = release_manager_name(world, &sent).await?;
    let manager = Client::new(&gateway, Transport::Rest, &["--user", &user]).await?;
    let last_job = async || anyhow::Ok(manager.ok("ListJobs", json!({})).await?["items"][0].take());
    let roles = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles",
        sent.namespace
    );
    let role = world.plane().get(&roles).await?["items"][0].take();
    let path = format!("{roles}/{}", role["metadata"]["name"].as_str().unwrap());
    // It is refused once the manager may only read policies, and goes on once they may write again.
    let goes_on_only_with_rights = async |rpc: &str, job: Value| {
        let (request, mut reduced) = (json!({"id": job["id"]}), role["rules"].clone());
        reduced[0]["verbs"] = json!(["get", "list"]);
        for (rules, status) in [(&reduced, json!(403)), (&role["rules"], Value::Null)] {
            world
                .plane()
                .merge_patch(&path, &json!({"rules": rules}))
                .await?;
            wait::until("the rights to count", || async {
                let answer = manager
                    .call(rpc, with(&request, json!({"dryRun": true})))
                    .await;
                anyhow::ensure!(
                    answer
                        .as_ref()
                        .err()
                        .map_or(&Value::Null, |problem| &problem["status"])
                        == &status,
                    "{answer:?}"
                );
                Ok(Some(()))
            })
            .await?;
        }
        manager.run(rpc, request).await
    };
    let fails = async |rpc: &str, request: Value| {
        let _trap = tap.trap(
            Fault::Status(422),
            &["PATCH ", "/propagationpolicies/web?", "Strict {"],
        );
        manager.problem(rpc, request).await;
        last_job().await
    };

    let failed = fails("PausePropagation", sent.under("web", json!({}))).await?;
    let paused = goes_on_only_with_rights("RetryJob", failed).await?;
    assert_eq!(sent.held().await?.len(), 2);
    let failed = fails("ResumePropagation", json!({"pauseId": paused["id"]})).await?;
    goes_on_only_with_rights("RetryJob", failed).await?;
    assert_eq!(sent.held().await?.len(), 0);
    let paused = pause(&admin, sent.under("web", json!({}))).await?;
    goes_on_only_with_rights("ApproveJob", waiting(&manager, &paused, json!({})).await?)
        .await
        .map(drop)
}

async fn waves_are_chosen_by_labels(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    sent.deploy("web", &MEMBERS, json!({})).await?;
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let label = async |member: &str, stage: Value| {
        let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{member}");
        world
            .plane()
            .merge_patch(&path, &json!({"metadata": {"labels": {"stage": stage}}}))
            .await
    };
    let request = |waves: Value| by_id(&paused, json!({"waves": waves, "dryRun": true}));
    let by_stage =
        request(json!([{"labelSelector": "stage=canary"}, {"labelSelector": "stage!=none"}]));
    let clusters =
        |plan: &Value| json!([plan["waves"][0]["clusters"], plan["waves"][1]["clusters"]]);
    label("member3", "canary".into()).await?;
    let plan = client.ok("CreateRollout", by_stage.clone()).await?;
    assert_eq!(
        clusters(&plan),
        json!([["member3"], ["member1", "member2"]])
    );
    let named_later = client
        .ok(
            "CreateRollout",
            request(json!([{"labelSelector": "!stage"}, {"clusters": ["member1"]}])),
        )
        .await?;
    assert_eq!(clusters(&named_later), json!([["member2"], ["member1"]]));
    for (selector, mentions) in [
        ("stage=typo", "selects no cluster"),
        (" ", "empty labelSelector"),
        ("a in (", "invalid labelSelector"),
    ] {
        let problem = client
            .problem(
                "CreateRollout",
                request(json!([{"labelSelector": selector}])),
            )
            .await;
        assert_problem(&problem, 400, "INVALID_ARGUMENT", mentions);
    }

    label("member2", "canary".into()).await?;
    let stale = client
        .problem(
            "CreateRollout",
            with(&by_stage, json!({"expectPlan": plan["planId"]})),
        )
        .await;
    assert_problem(&stale, 409, "REFUSED", "PLAN_CHANGED");
    let job = waiting(&client, &paused, json!({"waves": by_stage["waves"]})).await?;
    assert_eq!(sent.held().await?, ["Deployment/web@member1"]);
    for member in ["member2", "member3"] {
        label(member, Value::Null).await?;
    }
    client
        .run("ApproveJob", json!({"id": job["id"]}))
        .await
        .map(drop)
}

async fn a_soak_holds_the_next_wave_and_can_be_cancelled(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = client
        .ok("CreateRollout", by_id(&paused, json!({"soak": "1h"})))
        .await?;
    wait::until("the soak to begin", || async {
        let job = client.ok("GetJob", json!({"id": job["id"]})).await?;
        Ok((column(&job["objects"], "/state") == ["healthy", "paused"]).then_some(()))
    })
    .await?;
    let job = client
        .ended(&client.ok("CancelJob", json!({"id": job["id"]})).await?)
        .await?;
    assert_eq!(
        (job["state"].as_str(), sent.tags("web").await?),
        (Some("cancelled"), vec!["2".to_owned(), "1".to_owned()])
    );
    assert!(!job["error"].to_string().contains("STILL_ARMED"), "{job}");
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn a_cancelled_wave_is_recorded_as_released_and_named_until_it_is_seen_delivered(
    world: &World,
) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    sent.set_gates("web", json!([{"name": "example.com/never"}]))
        .await?;
    let id = json!({"id": client.ok("CreateRollout", by_id(&paused, json!({}))).await?["id"]});
    let states = ["unconfirmed", "paused"];
    wait::until("the wave to be released", || async {
        let job = client.ok("GetJob", id.clone()).await?;
        Ok((column(&job["objects"], "/state") == states).then_some(()))
    })
    .await?;
    // As from an API server that has just started, which must not fail the wave.
    let member = ["/clusters/member1/proxy/", "/deployments"];
    for _ in 0..3 {
        tap.trap(Fault::Status(403), &member).sprung().await?;
    }
    let _outage = tap.trap(Fault::Status(503), &member);
    let job = client.ended(&client.ok("CancelJob", id).await?).await?;
    assert_eq!(column(&job["objects"], "/state"), states);
    let findings = &job["error"]["findings"];
    assert_eq!(job["state"], "cancelled");
    assert_eq!(column(findings, "/code"), ["STILL_ARMED"]);
    assert_eq!(column(findings, "/cluster"), ["member1"]);
    assert_ne!(job["stillUndoing"], true);
    Ok(())
}

async fn senseless_rollouts_are_refused(world: &World) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Rest).await?);
    assert_problem(
        &client
            .problem("CreateRollout", sent.workload("web", json!({})))
            .await,
        404,
        "NOT_FOUND",
        "no pause",
    );
    let paused = pause(
        &client,
        sent.workload("web", json!({"clusters": ["member1"], "ttl": "1h"})),
    )
    .await?;
    let waves = |waves: &[&[&str]]| json!({"waves": Vec::from_iter(waves.iter().map(|clusters| json!({"clusters": clusters})))});
    for (fields, status, reason, mentions) in [
        (waves(&[&["membr1"]]), 404, "CLUSTER_NOT_FOUND", "membr1"),
        (
            waves(&[&["member1"], &[]]),
            400,
            "INVALID_ARGUMENT",
            "wave 2 names no cluster",
        ),
        (
            waves(&[&["member1"], &["member1"]]),
            400,
            "INVALID_ARGUMENT",
            "a second time",
        ),
        (
            waves(&[&["member2"]]),
            400,
            "INVALID_ARGUMENT",
            "not paused",
        ),
        (json!({}), 409, "REFUSED", "PAUSE_EXPIRES"),
    ] {
        assert_problem(
            &client
                .problem("CreateRollout", by_id(&paused, fields))
                .await,
            status,
            reason,
            mentions,
        );
    }
    let other = pause(&client, sent.under("web", json!({}))).await?;
    assert_problem(
        &client
            .problem("CreateRollout", by_id(&other, json!({})))
            .await,
        409,
        "REFUSED",
        "WAVE_HELD",
    );
    for paused in [paused, other] {
        resume(&client, by_id(&paused, json!({}))).await?;
    }
    Ok(())
}

async fn a_wave_whose_workload_leaves_the_cluster_fails(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = client
        .ok("CreateRollout", by_id(&paused, json!({"soak": "5m"})))
        .await?;
    sent.until("member1", "web", |live| {
        live["spec"].to_string().contains("app:2")
    })
    .await?;
    let moved = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member2"]}}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("web"), &moved)
        .await?;
    assert_problem(
        &client.ended(&job).await?["error"],
        500,
        "VERIFICATION_FAILED",
        "has left the cluster",
    );
    assert_eq!(sent.held().await?, ["Deployment/web@member2"]);
    Ok(())
}

async fn handing_back_a_secret_is_no_edit(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let secrets = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret"}]});
    sent.place("secrets", crate::pausing::TWO, secrets).await?;
    sent.put(
        world.plane(),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}),
    )
    .await?;
    sent.until_work("Secret/key@member2", "AppliedSuccessful")
        .await?;
    let paused = pause(
        &client,
        json!({"workload": sent.request("key", json!({"type": "secret"}))}),
    )
    .await?;
    let job = client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    assert_eq!(column(&job["objects"], "/state"), ["healthy"; 2]);
    Ok(())
}
