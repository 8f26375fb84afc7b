//! What is suspended, what resuming would change, and the scheduling flag.

use crate::pausing::{TWO, by_id, pause, resume, web};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        ListPauses: ListPausesRequest => ListPausesResponse,
        ListPendingChanges: ListPendingChangesRequest => ListPendingChangesResponse,
        ListSuspendedScheduling: ListSuspendedSchedulingRequest => ListSuspendedSchedulingResponse,
        SetScheduling: SetSchedulingRequest => SetSchedulingResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            every_suspension_is_listed_whoever_set_it,
            suspended_scheduling_holds_replicas_and_no_image
        ]
    );
    tests!(
        suite,
        [
            pending_changes_show_drift_and_a_missing_object,
            an_override_is_held_too_and_one_that_fails_is_named,
            a_secrets_pending_value_is_hidden,
            removed_labels_and_annotations_are_pending,
        ]
    );
}

async fn every_suspension_is_listed_whoever_set_it(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(transport).await?);
    sent.deploy("api", TWO, json!({})).await?;
    let by_hand = async |name: &str, suspension: Value| {
        let path = format!("{}?fieldManager=kubectl-patch", sent.policy_path(name));
        world
            .plane()
            .merge_patch(&path, &json!({"spec": {"suspension": suspension}}))
            .await
    };
    by_hand(
        "api",
        json!({"dispatchingOnClusters": {"clusterNames": ["membr1"]}}),
    )
    .await?;
    let paused = pause(
        &client,
        sent.workload("web", json!({"reason": "<b>audit</b>", "ttl": "1h"})),
    )
    .await?;
    let list = async || {
        anyhow::Ok(
            client
                .all_pages(
                    "ListPauses",
                    json!({"namespace": sent.namespace, "pageSize": 1}),
                )
                .await?["items"]
                .take(),
        )
    };
    let items = list().await?;
    assert_eq!(
        (&items[0], items.as_array().unwrap().len()),
        (&paused["pause"], 2)
    );
    assert_eq!(
        json!([
            items[0]["reason"],
            items[0]["allClusters"],
            items[0]["expiresAt"].is_string()
        ]),
        json!(["<b>audit</b>", true, true])
    );
    assert_eq!(
        json!([
            items[1]["external"],
            items[1]["owner"],
            items[1]["target"]["name"],
            items[1]["clusters"]
        ]),
        json!([true, "kubectl-patch", "api", ["membr1"]])
    );

    by_hand("web", json!({"dispatching": null})).await?;
    wait::until("the breach to show", || async {
        Ok((column(&list().await?[0]["breaches"], "/cluster") == TWO).then_some(()))
    })
    .await?;
    resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(column(&list().await?, "/target/name"), ["api"]);
    Ok(())
}

async fn pending_changes_show_drift_and_a_missing_object(world: &World) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Grpc).await?);
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let pending = async || {
        anyhow::Ok(
            client
                .all_pages("ListPendingChanges", by_id(&paused, json!({"pageSize": 1})))
                .await?["items"]
                .take(),
        )
    };
    assert_eq!(column(&pending().await?, "/state"), ["current"; 2]);

    sent.release("web", "2").await?;
    sent.until_work("Deployment/web@member1", "app:2").await?;
    let hotfix = format!("{}?fieldManager=hotfix", sent.path("web"));
    world
        .member("member1")
        .merge_patch(&hotfix, &json!({"spec": {"replicas": 3}}))
        .await?;
    world.member("member2").delete(&sent.path("web")).await?;
    let items = pending().await?;
    assert_eq!(column(&items, "/state"), ["changed", "missing"]);
    assert_eq!(
        json!([
            items[0]["differences"],
            items[0]["driftedBy"],
            items[0]["pauseIds"]
        ]),
        json!([[
            {"path": "/spec/replicas", "live": 3, "proposed": 2},
            {"path": "/spec/template/spec/containers/0/image", "live": "images.example.com/app:1", "proposed": "images.example.com/app:2"}
        ], ["hotfix"], [paused["pause"]["id"]]])
    );

    resume(&client, by_id(&paused, json!({"clusters": ["member1"]}))).await?;
    assert_eq!(sent.tags("web").await?, ["2", ""]);
    let filters =
        json!({"namespace": sent.namespace, "policy": "web", "type": "deploy", "name": "web"});
    assert_eq!(
        column(
            &client.ok("ListPendingChanges", filters).await?["items"],
            "/cluster"
        ),
        ["member2"]
    );
    resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(sent.tags("web").await?, ["2", "2"]);
    Ok(())
}

async fn an_override_is_held_too_and_one_that_fails_is_named(world: &World) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Rest).await?);
    let paused = pause(&client, sent.under("web", json!({}))).await?;
    let rule = |overriders: Value| json!({"resourceSelectors": [Propagated::selector("web")], "overrideRules": [{"overriders": overriders}]});
    let tag = json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "patched"}]});
    sent.policy("OverridePolicy", "tag", rule(tag)).await?;
    sent.until_work("Deployment/web@member2", "app:patched")
        .await?;
    assert_eq!(sent.tags("web").await?, ["1", "1"]);
    resume(&client, by_id(&paused, json!({"clusters": ["member1"]}))).await?;
    assert_eq!(sent.tags("web").await?, ["patched", "1"]);

    let broken = json!({"plaintext": [{"path": "/spec/nothing/here", "operator": "remove"}]});
    sent.policy("OverridePolicy", "broken", rule(broken))
        .await?;
    let pending = client
        .ok("ListPendingChanges", by_id(&paused, json!({})))
        .await?;
    assert_eq!(column(&pending["items"], "/state"), ["blocked"]);
    assert_problem(
        &client
            .problem("CreateRollout", by_id(&paused, json!({})))
            .await,
        409,
        "REFUSED",
        "broken fails",
    );
    for (rpc, request, state, summary) in [
        (
            "ResumePropagation",
            by_id(&paused, json!({})),
            "failed",
            "the pause is lifted",
        ),
        (
            "PausePropagation",
            sent.under("web", json!({"clusters": ["member1"]})),
            "succeeded",
            "the pause stands, but it may not hold everything: 1 of 1",
        ),
    ] {
        let answer = client
            .ok(rpc, with(&request, json!({"timeout": "2s"})))
            .await?;
        assert_eq!(
            (&answer["partial"], column(&answer["objects"], "/state")),
            (&json!(true), vec!["unconfirmed"])
        );
        assert_mentions(&answer["objects"][0]["message"], "broken fails");
        let id = answer.get("jobId").unwrap_or(&answer["pause"]["id"]);
        let job = client.ok("GetJob", json!({"id": id})).await?;
        assert_eq!(job["state"], state, "{job}");
        assert_mentions(&job["summary"], summary);
    }
    let pending = client
        .ok("ListPendingChanges", by_id(&paused, json!({})))
        .await?;
    assert_eq!(
        (
            column(&pending["items"], "/cluster"),
            column(&pending["items"], "/state")
        ),
        (vec!["member2"], vec!["undelivered"])
    );
    assert_mentions(&pending["items"][0]["differences"], "app:patched");
    assert_eq!(sent.tags("web").await?, ["patched", "1"]);
    Ok(())
}

async fn a_secrets_pending_value_is_hidden(world: &World) -> Result<()> {
    let (app, client) = (App::web(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    client
        .run("CreateMigration", app.request(&["deploy/web"]))
        .await?;
    let paused = pause(
        &client,
        json!({"workload": {"type": "deploy", "namespace": app.namespace, "name": "web"}}),
    )
    .await?;
    let secret = format!("{}/login", app.path("/api/v1/secrets"));
    world
        .plane()
        .merge_patch(&secret, &json!({"data": {"next": OTHER_PASSWORD[1]}}))
        .await?;
    app.until_works(true, OTHER_PASSWORD[1]).await?;
    let pending = client
        .ok(
            "ListPendingChanges",
            by_id(&paused, json!({"type": "secret", "name": "login"})),
        )
        .await?;
    assert_eq!(
        json!([
            pending["items"][0]["differences"][0]["path"],
            pending["items"][0]["driftedBy"]
        ]),
        json!(["/data/next", []])
    );
    assert!(!pending.to_string().contains(OTHER_PASSWORD[1]));
    app.assert_unchanged(&before).await?;
    client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    assert_eq!(
        app.member.get(&secret).await?["data"]["next"],
        OTHER_PASSWORD[1]
    );
    Ok(())
}

async fn suspended_scheduling_holds_replicas_and_no_image(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(transport).await?);
    let listed = async || {
        anyhow::Ok(
            client
                .ok(
                    "ListSuspendedScheduling",
                    json!({"namespace": sent.namespace}),
                )
                .await?["items"]
                .take(),
        )
    };
    assert_problem(
        &client
            .problem("SetScheduling", sent.workload("web", json!({})))
            .await,
        400,
        "INVALID_ARGUMENT",
        "suspended",
    );
    let unbound = sent.workload("absent", json!({"suspended": true}));
    assert_problem(
        &client.problem("SetScheduling", unbound).await,
        409,
        "REFUSED",
        "NOT_BOUND",
    );
    client
        .ok(
            "SetScheduling",
            sent.workload("web", json!({"suspended": true, "dryRun": true})),
        )
        .await?;
    assert_eq!(listed().await?, json!([]));
    let set = client
        .ok(
            "SetScheduling",
            sent.workload("web", json!({"suspended": true})),
        )
        .await?;
    assert_eq!(
        (column(&set["findings"], "/code"), listed().await?),
        (vec!["NOT_A_PAUSE"], json!([set["scheduling"]]))
    );

    world
        .plane()
        .merge_patch(&sent.path("web"), &json!({"spec": {"replicas": 3}}))
        .await?;
    sent.release("web", "2").await?;
    let live = sent
        .until("member1", "web", |live| {
            live["spec"].to_string().contains("app:2")
        })
        .await?;
    assert_eq!(live["spec"]["replicas"], 2);
    client
        .ok(
            "SetScheduling",
            sent.workload("web", json!({"suspended": false})),
        )
        .await?;
    sent.until("member1", "web", |live| live["spec"]["replicas"] == 3)
        .await?;
    assert_eq!(listed().await?, json!([]));
    Ok(())
}

async fn removed_labels_and_annotations_are_pending(world: &World) -> Result<()> {
    const ALLOW_LIST: &str = "nginx.ingress.kubernetes.io/whitelist-source-range";
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let selectors =
        json!({"resourceSelectors": [{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]});
    sent.place("door", &["member1"], selectors).await?;
    let metadata = json!({"name": "door", "labels": {"tier": "inner"}, "annotations": {ALLOW_LIST: "10.0.0.0/8"}});
    let spec = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    sent.put(world.plane(), json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec})).await?;
    sent.until_work("Ingress/door@member1", "AppliedSuccessful")
        .await?;
    let (member, path) = (
        world.member("member1"),
        format!(
            "/apis/networking.k8s.io/v1/namespaces/{}/ingresses/door",
            sent.namespace
        ),
    );
    let paused = pause(&client, sent.under("door", json!({}))).await?;
    // Karmada leaves the member's own, so those are not pending.
    member
        .merge_patch(
            &path,
            &json!({"metadata": {"labels": {"own": "x"}, "annotations": {"own": "x"}}}),
        )
        .await?;
    world
        .plane()
        .merge_patch(
            &path,
            &json!({"metadata": {"labels": {"tier": null}, "annotations": {ALLOW_LIST: null}}}),
        )
        .await?;

    let pending = client
        .ok("ListPendingChanges", by_id(&paused, json!({})))
        .await?;
    assert_eq!(
        (
            &pending["items"][0]["state"],
            &pending["items"][0]["differences"]
        ),
        (
            &json!("changed"),
            &json!([
            {"path": "/metadata/annotations", "live": {ALLOW_LIST: "10.0.0.0/8"}},
            {"path": "/metadata/labels", "live": {"tier": "inner"}}])
        )
    );
    // No controller gives it an address, so real Karmada has always found it unhealthy.
    client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    let metadata = member.get(&path).await?["metadata"].take();
    assert_eq!(
        json!([
            metadata["annotations"][ALLOW_LIST],
            metadata["labels"]["tier"],
            metadata["labels"]["own"]
        ]),
        json!([null, null, "x"])
    );
    Ok(())
}
