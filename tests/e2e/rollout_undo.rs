//! Taking a rollout back to the version that was paused.

use crate::pausing::{
    TWO, by_id, config, configured, pause, release_manager, resume, team, until_ready, web,
};
use crate::rollouts::{staged, waiting};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [one_call_brings_back_the_paused_version_with_removed_fields]
    );
    tests!(
        suite,
        [
            a_failed_wave_rolls_back_across_a_crash_and_a_corrected_template_goes_on,
            a_corrected_template_goes_on_from_a_failed_wave,
            a_cancelled_rollback_names_the_copies_that_it_has_not_seen_delivered,
            an_adopted_apps_overrides_and_secret_come_back,
            a_rollback_is_refused_for_what_it_would_overwrite_or_cannot_know,
            the_kept_version_is_what_the_members_run_and_goes_with_its_pause,
            a_dropped_dependency_comes_back_and_no_policy_takes_the_version_on_real_karmada,
        ]
    );
}

async fn one_call_brings_back_the_paused_version_with_removed_fields(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    let mut first = Propagated::deployment("web");
    first["metadata"]["annotations"] = json!({"dropped": "x"});
    first["spec"]["template"]["spec"]["containers"][0]["env"] = variables("DROPPED=x");
    let mut second = Propagated::deployment("web");
    second["metadata"]["labels"]["added"] = "x".into();
    second["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["--added"]);
    let apply = async |manifest: &Value| {
        client
            .ok(
                "ApplyResources",
                json!({"namespace": sent.namespace, "manifests": manifest.to_string()}),
            )
            .await
    };
    sent.place("web", TWO, json!({})).await?;
    apply(&first).await?;
    until_ready(&sent, &["web"]).await?;
    let content = async |member: &str| {
        let live = world.member(member).get(&sent.path("web")).await?;
        anyhow::Ok(json!([
            live["spec"],
            live["metadata"]["labels"],
            live["metadata"]["annotations"]["dropped"]
        ]))
    };
    let before = content("member1").await?;
    let other_pods = async || {
        world
            .member("member2")
            .get(&format!("/api/v1/namespaces/{}/pods", sent.namespace))
            .await
    };
    let pods = other_pods().await?;
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    assert_eq!(paused["pause"]["versionKept"], true);
    apply(&second).await?;
    let job = waiting(&client, &paused, json!({})).await?;
    assert_ne!(content("member1").await?, before);

    let request = json!({"id": job["id"]});
    assert_problem(
        &client.problem("RollBackJob", request.clone()).await,
        409,
        "WRONG_JOB_STATE",
        "cancel it",
    );
    client
        .ended(&client.ok("CancelJob", request.clone()).await?)
        .await?;
    let plan = client
        .ok("RollBackJob", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        (column(&plan["restored"], "/name"), &plan["findings"]),
        (vec!["web"], &json!([]))
    );
    assert_mentions(&plan["impact"][0]["differences"], "DROPPED");
    let rollback = client
        .run(
            "RollBackJob",
            with(&request, json!({"expectPlan": plan["planId"]})),
        )
        .await?;
    assert_eq!(
        (
            &rollback["rollsBack"],
            column(&rollback["objects"], "/cluster")
        ),
        (&job["id"], vec!["member1"])
    );
    assert_eq!(content("member1").await?, before);
    assert_eq!(
        column(&other_pods().await?["items"], "/metadata/uid"),
        column(&pods["items"], "/metadata/uid")
    );
    let job = client.ok("GetJob", request).await?;
    assert_eq!(
        (&job["rolledBackBy"][0], column(&job["objects"], "/state")),
        (&rollback["id"], vec!["undone", "paused"])
    );
    let pending = client
        .ok("ListPendingChanges", by_id(&paused, json!({})))
        .await?;
    assert_eq!(column(&pending["items"], "/state"), ["current"; 2]);

    // The fields are the applier's again, so its next manifest needs no force and removes what it drops.
    apply(&second).await?;
    let template = world.plane().get(&sent.path("web")).await?;
    assert!(
        !template["spec"].to_string().contains("DROPPED"),
        "{template}"
    );
    assert_eq!(sent.held().await?.len(), 2);
    Ok(())
}

async fn a_failed_wave_rolls_back_across_a_crash_and_a_corrected_template_goes_on(
    world: &World,
) -> Result<()> {
    let (sent, home, tap) = (
        team(world, json!({})).await?,
        world.home(Database::Postgres).await?,
        Tap::start(world).await?,
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let paused = pause(&client, sent.workload("s1", json!({}))).await?;
    // Only the last wave fails, by when the pause has ended.
    sent.release("s1", "2").await?;
    let breaking = json!([
        {"operator": "add", "path": "/spec/template/spec/schedulingGates", "value": [{"name": "example.com/never"}]},
        {"operator": "add", "path": "/spec/progressDeadlineSeconds", "value": 1}]);
    let rules = json!([{"targetCluster": {"clusterNames": ["member2"]}, "overriders": {"plaintext": breaking}}]);
    sent.policy(
        "OverridePolicy",
        "bad",
        json!({"resourceSelectors": [Propagated::selector("s1")], "overrideRules": rules}),
    )
    .await?;
    let job = client
        .ok(
            "CreateRollout",
            by_id(&paused, json!({"onFailure": "rollback"})),
        )
        .await?;
    let trap = tap.trap(
        Fault::HoldStored,
        &["DELETE ", "/overridepolicies/bad", r#""dryRun":[]"#],
    );
    trap.sprung().await?;
    gateway.process().kill();
    assert_eq!(sent.tags("s1").await?, ["2", "2"]);

    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let job = client.ended(&job).await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "not healthy in member2",
    );
    assert_mentions(
        &job["summary"],
        "back at the version that was paused, and are paused again",
    );
    assert_eq!(column(&job["objects"], "/state"), ["undone"; 2]);
    assert_eq!(sent.tags("s1").await?, ["1", "1"]);
    assert_eq!(
        sent.held().await?,
        ["Deployment/s1@member1", "Deployment/s1@member2"]
    );
    let overrides = format!(
        "/apis/policy.karmada.io/v1alpha1/namespaces/{}/overridepolicies",
        sent.namespace
    );
    assert_eq!(world.plane().get(&overrides).await?["items"], json!([]));

    sent.release("s1", "3").await?;
    client
        .run(
            "RetryJob",
            json!({"id": job["id"], "accept": ["TEMPLATE_CHANGED"]}),
        )
        .await?;
    assert_eq!(
        (sent.tags("s1").await?, sent.held().await?),
        (vec!["3".to_owned(); 2], vec![])
    );
    Ok(())
}

async fn a_corrected_template_goes_on_from_a_failed_wave(world: &World) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Rest).await?);
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let deadline = async |seconds: u16| {
        world
            .plane()
            .merge_patch(
                &sent.path("web"),
                &json!({"spec": {"progressDeadlineSeconds": seconds}}),
            )
            .await
    };
    deadline(1).await?;
    sent.release_broken("web", "2").await?;
    let job = client
        .ended(
            &client
                .ok("CreateRollout", by_id(&paused, json!({})))
                .await?,
        )
        .await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "ProgressDeadlineExceeded",
    );
    deadline(600).await?;
    sent.set_gates("web", Value::Null).await?;
    sent.release("web", "3").await?;
    let retry = json!({"id": job["id"]});
    let refusal = client.problem("RetryJob", retry.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "TEMPLATE_CHANGED");
    assert_mentions(&refusal["impact"], "app:3");
    client
        .run(
            "RetryJob",
            with(&retry, json!({"accept": ["TEMPLATE_CHANGED"]})),
        )
        .await?;
    assert_eq!(sent.tags("web").await?, ["3", "3"]);
    Ok(())
}

async fn a_cancelled_rollback_names_the_copies_that_it_has_not_seen_delivered(
    world: &World,
) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let (sent, paused) = staged(world, &client).await?;
    let rollout = client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    let restoring = tap.trap(Fault::HoldStored, &["PATCH ", "/deployments/web?"]);
    let job = client
        .ok("RollBackJob", json!({"id": rollout["id"]}))
        .await?;
    restoring.sprung().await?;
    let _outage = tap.trap(Fault::Status(503), &["/clusters/member2/proxy/"]);
    sent.until("member1", "web", |live| live.to_string().contains("app:1"))
        .await?;
    let cancelled = client.ok("CancelJob", json!({"id": job["id"]})).await?;
    drop(restoring);

    let job = client.ended(&cancelled).await?;
    assert_eq!(column(&job["objects"], "/state"), ["unconfirmed"; 2]);
    let findings = &job["error"]["findings"];
    assert_eq!(column(findings, "/code"), ["STILL_ARMED"]);
    assert_eq!(column(findings, "/cluster"), ["member2"]);
    Ok(())
}

async fn an_adopted_apps_overrides_and_secret_come_back(world: &World) -> Result<()> {
    let manifests = ["eu", "us"].map(|region| {
        let main = json!([{"name": "main", "image": "images.example.com/app:1", "env": variables(&format!("MODE=live REGION={region}")),
            "envFrom": [{"secretRef": {"name": "login"}}]}]);
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "NAMESPACE"}, "data": {"password": PASSWORD[1]}});
        format!("{secret}\n---\n{}", deployment("web", main))
    });
    let app = Adopted::new(world, [(&manifests[0], 1), (&manifests[1], 1)]).await?;
    let state = async || {
        let (webs, logins) = (
            app.copies("/apis/apps/v1/deployments/web").await?,
            app.copies("/api/v1/secrets/login").await?,
        );
        anyhow::Ok(json!([
            webs.map(|web| web["spec"].clone()),
            logins.map(|login| login["data"].clone())
        ]))
    };
    let (before, rules) = (state().await?, app.overrides().await?[0]["spec"].take());
    let paused = pause(
        &app.client,
        json!({"workload": app.naming("deploy/web", json!({}))}),
    )
    .await?;
    let sidecar = json!([{"name": "proxy", "image": "images.example.com/proxy:1"}, {"name": "main", "env": variables("NEW=x")}]);
    app.patch("deploy/web", of_containers(sidecar)).await?;
    app.patch(
        "secret/login",
        json!({"data": {"password": OTHER_PASSWORD[1], "added": OTHER_PASSWORD[1]}}),
    )
    .await?;
    assert_ne!(app.overrides().await?[0]["spec"], rules);
    let job = app
        .client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    let revisions = app.revisions().await?;

    let rollback = app
        .client
        .run("RollBackJob", json!({"id": job["id"]}))
        .await?;
    assert_eq!(state().await?, before);
    // No member has run the old template with the new rules, or the reverse.
    assert_eq!(app.revisions().await?, revisions);
    let overrides = app.overrides().await?;
    assert_eq!(
        json!([overrides[0]["spec"], overrides[1]]),
        json!([rules, null])
    );
    assert_eq!(
        app.client
            .ok("ListPauses", json!({"namespace": app.namespace}))
            .await?["items"],
        json!([])
    );
    let stored = world.postgres.dump().await? + &rollback.to_string();
    assert_mentions(&stored, "/data/password");
    assert!(
        !PASSWORD
            .iter()
            .chain(&OTHER_PASSWORD)
            .any(|value| stored.contains(value))
    );
    Ok(())
}

async fn a_rollback_is_refused_for_what_it_would_overwrite_or_cannot_know(
    world: &World,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Rest).await?);
    let paused = pause(
        &client,
        sent.workload("web", json!({"clusters": ["member1"]})),
    )
    .await?;
    sent.release("web", "2").await?;
    let job = client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    sent.release("web", "hotfix").await?;
    world
        .plane()
        .merge_patch(&sent.path("web"), &json!({"spec": {"replicas": 3}}))
        .await?;
    let request = json!({"id": job["id"]});
    let refusal = client.problem("RollBackJob", request.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "discards that too");
    assert_eq!(
        column(&refusal["findings"], "/code"),
        ["TEMPLATE_CHANGED", "OUTSIDE_ROLLOUT"]
    );
    for (fields, status, reason, mentions) in [
        (
            json!({"clusters": ["member1"]}),
            400,
            "INVALID_ARGUMENT",
            "go back together",
        ),
        (
            json!({"resources": [{"type": "deploy", "name": "wbe"}]}),
            404,
            "NOT_FOUND",
            "wbe",
        ),
    ] {
        assert_problem(
            &client.problem("RollBackJob", with(&request, fields)).await,
            status,
            reason,
            mentions,
        );
    }
    let accepted = json!({"accept": ["TEMPLATE_CHANGED", "OUTSIDE_ROLLOUT"], "resources": [{"type": "deploy", "name": "web"}]});
    client.run("RollBackJob", with(&request, accepted)).await?;
    assert_eq!(sent.tags("web").await?, ["1", "1"]);
    assert_eq!(
        world.member("member1").get(&sent.path("web")).await?["spec"]["replicas"],
        3
    );

    // Whoever may write Secrets must not choose what someone else's rollback writes.
    let mut kept = sent.kept().await?.remove(0);
    let secrets = format!("/api/v1/namespaces/{}/secrets", sent.namespace);
    world
        .plane()
        .delete(&format!(
            "{secrets}/{}",
            kept["metadata"]["name"].as_str().unwrap()
        ))
        .await?;
    kept["metadata"] = json!({"name": kept["metadata"]["name"]});
    world.plane().create(&secrets, &kept).await?;
    assert_problem(
        &client.problem("RollBackJob", request).await,
        409,
        "REFUSED",
        "deleted or replaced",
    );

    let manager = release_manager(world, &sent).await?;
    let paused = pause(&manager, sent.workload("web", json!({}))).await?;
    assert_mentions(&paused["findings"], "VERSION_NOT_KEPT");
    assert_eq!(paused["pause"]["versionKept"], false);
    let rollout = by_id(&paused, json!({"onFailure": "rollback"}));
    assert_problem(
        &client.problem("CreateRollout", rollout).await,
        409,
        "REFUSED",
        "NO_KEPT_VERSION",
    );
    resume(&manager, by_id(&paused, json!({}))).await.map(drop)
}

async fn the_kept_version_is_what_the_members_run_and_goes_with_its_pause(
    world: &World,
) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let (sent, first) = staged(world, &client).await?;
    let second = pause(&client, sent.under("web", json!({}))).await?;
    assert_eq!(sent.kept().await?.len(), 2);
    resume(&client, by_id(&first, json!({}))).await?;
    assert_eq!(
        column(
            &sent.kept().await?.into(),
            "/metadata/labels/gateway.karmada.io~1pause"
        ),
        [second["pause"]["id"].as_str().unwrap()]
    );
    let job = client
        .run("CreateRollout", by_id(&second, json!({})))
        .await?;
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(sent.tags("web").await?, ["1", "1"]);

    // Under someone else's suspension, nothing says what the template was.
    world
        .plane()
        .merge_patch(
            &sent.policy_path("web"),
            &json!({"spec": {"suspension": {"dispatching": true}}}),
        )
        .await?;
    wait::until("the suspension", || async {
        Ok((sent.held().await?.len() == 2).then_some(()))
    })
    .await?;
    sent.release("web", "3").await?;
    let third = pause(&client, sent.under("web", json!({}))).await?;
    assert_eq!(third["pause"]["versionKept"], false);
    assert_mentions(
        &client
            .ok("GetJob", json!({"id": third["pause"]["id"]}))
            .await?["summary"],
        "no version of Deployment",
    );
    resume(&client, by_id(&third, json!({}))).await.map(drop)
}

async fn a_dropped_dependency_comes_back_and_no_policy_takes_the_version_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.place("web", TWO, json!({"propagateDeps": true}))
        .await?;
    sent.place(
        "secrets",
        TWO,
        json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret"}]}),
    )
    .await?;
    for object in [
        config("old", "1"),
        config("new", "2"),
        configured("web", "old"),
    ] {
        sent.put(world.plane(), object).await?;
    }
    until_ready(&sent, &["web"]).await?;
    sent.until_work("ConfigMap/old@member2", "AppliedSuccessful")
        .await?;
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    sent.put(world.plane(), configured("web", "new")).await?;
    sent.until_work("ConfigMap/new@member2", "AppliedSuccessful")
        .await?;
    let job = client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    assert!(
        !column(&job["objects"], "/state").contains(&"unconfirmed"),
        "{job}"
    );
    let old = format!("/api/v1/namespaces/{}/configmaps/old", sent.namespace);
    world.plane().delete(&old).await?;
    for member in TWO {
        wait::until("the old ConfigMap to go", || async {
            Ok(world
                .member(member)
                .get_opt(&old)
                .await?
                .is_none()
                .then_some(()))
        })
        .await?;
    }

    let request = json!({"id": job["id"], "accept": ["TEMPLATE_CHANGED"]});
    let rollback = client.run("RollBackJob", request).await?;
    assert_eq!(
        column(&rollback["objects"], "/object/name"),
        ["web", "web", "old", "old"]
    );
    for member in TWO {
        assert_eq!(world.member(member).get(&old).await?["data"]["v"], "1");
    }
    assert_eq!(sent.kept().await?.len(), 1);
    assert!(
        !sent
            .works()
            .await?
            .keys()
            .any(|work| work.starts_with("Secret/"))
    );
    Ok(())
}
