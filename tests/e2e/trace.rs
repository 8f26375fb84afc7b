//! From a template to the members: why it is, or is not, in each.

use karmada_gateway_sandbox::ports;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { TraceResource: TraceResourceRequest => Trace }
    each!(
        suite,
        Transport::BOTH,
        [one_call_shows_policy_binding_overrides_works_and_live_state]
    );
    tests!(
        suite,
        [
            each_cause_of_absence_is_told_in_a_sentence,
            a_suspension_and_a_namesake_are_told_apart,
            a_stuck_release_is_told_from_a_healthy_one,
            status_from_a_member_that_is_down_is_stale,
            divided_replicas_and_dependencies_are_explained_on_real_karmada,
        ]
    );
}

/// The trace, once the first member in it is in `state` for a reason that has `mentions`.
async fn until_traced(
    client: &Client,
    request: Value,
    state: &str,
    mentions: &str,
) -> Result<Value> {
    wait::until(&format!("{state}: {mentions}"), || async {
        let trace = client.ok("TraceResource", request.clone()).await?;
        let first = &trace["clusters"][0];
        anyhow::ensure!(
            first["state"] == state && first["explanation"].as_str().unwrap().contains(mentions),
            "{trace}"
        );
        // A trace reads the template first, so that one may have been taken while Karmada was at work.
        Ok(Some(client.ok("TraceResource", request.clone()).await?)
            .filter(|again| again["summary"] == trace["summary"]))
    })
    .await
}

fn overriding(cluster: &str, operator: &str, path: &str) -> Value {
    let overriders = json!({"plaintext": [{"operator": operator, "path": path, "value": 2}]});
    json!({"resourceSelectors": [Propagated::selector("web")], "overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders}]})
}

async fn one_call_shows_policy_binding_overrides_works_and_live_state(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    let broad = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "priority": -1, "placement": {"clusterAffinity": {"clusterNames": ["member3"]}}});
    sent.policy(
        "OverridePolicy",
        "good",
        overriding("member1", "add", "/spec/minReadySeconds"),
    )
    .await?;
    sent.policy(
        "OverridePolicy",
        "bad",
        overriding("member2", "replace", "/spec/minReadySeconds"),
    )
    .await?;
    sent.place(
        "web",
        &["member1", "member2"],
        json!({"dependentOverrides": ["good", "bad"]}),
    )
    .await?;
    sent.policy("PropagationPolicy", "broad", broad).await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;

    let trace = until_traced(
        &client,
        sent.request("web", json!({"clusters": MEMBERS})),
        "applied",
        "2 of 2 replicas ready.",
    )
    .await?;
    let namespace = &sent.namespace;
    assert_eq!(
        trace["summary"],
        format!("Deployment {namespace}/web is applied in member1; failing in member2.")
    );
    assert_eq!(
        trace["claim"]["explanation"],
        format!(
            "PropagationPolicy {namespace}/web selects it by name, and beats PropagationPolicy {namespace}/broad by priority, 0 to -1."
        )
    );
    assert_eq!(column(&trace["claim"]["rivals"], "/name"), ["broad"]);
    assert_eq!(
        json!([
            trace["binding"]["object"]["name"],
            trace["readyReplicas"],
            trace["partial"]
        ]),
        json!(["web-deployment", 2, false])
    );

    let [first, second, third] = MEMBERS.map(|member| named(&trace["clusters"], member));
    assert_eq!(
        json!([
            first["overrides"][0]["policy"]["name"],
            first["overrides"][0]["applied"],
            first["overrides"][1]
        ]),
        json!(["good", true, null])
    );
    assert_eq!(first["work"]["object"]["namespace"], "karmada-es-member1");
    assert_eq!(
        first["live"]["uid"],
        world.member("member1").get(&sent.path("web")).await?["metadata"]["uid"]
    );
    assert_eq!(
        second["explanation"],
        format!(
            "It does not reach member2, because OverridePolicy {namespace}/bad cannot be applied (replace /spec/minReadySeconds: there is no such field)."
        )
    );
    assert_eq!(
        json!([
            second["work"],
            second["live"],
            second["overrides"][0]["applied"]
        ]),
        json!([null, null, false])
    );
    assert_eq!(
        third["explanation"],
        format!(
            "It is not placed in member3, because PropagationPolicy {namespace}/web names only member1, member2."
        )
    );

    let text = client
        .text(
            "text/plain",
            &format!("/v1/resources/deploy/web/trace?namespace={namespace}&cluster=member2"),
        )
        .await?;
    assert_eq!(text.lines().next(), second["explanation"].as_str());
    assert_problem(
        &client
            .problem("TraceResource", sent.request("gone", json!({})))
            .await,
        404,
        "NOT_FOUND",
        "without a template",
    );
    Ok(())
}

async fn each_cause_of_absence_is_told_in_a_sentence(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let affinity = |affinity: Value| json!({"placement": {"clusterAffinity": affinity}});
    for (name, settings, because) in [
        (
            "old",
            json!({"resourceSelectors": [{"apiVersion": "extensions/v1beta1", "kind": "Deployment", "name": "old"}]}),
            "asks for the apiVersion extensions/v1beta1",
        ),
        (
            "excluded",
            affinity(json!({"clusterNames": ["member1", "member2"], "exclude": ["member1"]})),
            "excludes it",
        ),
        (
            "labelled",
            affinity(json!({"labelSelector": {"matchLabels": {"tier": "gold"}}})),
            "wants clusters labelled tier=gold",
        ),
        (
            "waiting",
            json!({"dependentOverrides": ["later"]}),
            "dependentOverrides: later",
        ),
    ] {
        sent.place(name, &["member1"], settings).await?;
        sent.put(world.plane(), Propagated::deployment(name))
            .await?;
        until_traced(
            &client,
            sent.request(name, json!({"clusters": ["member1"]})),
            "unplaced",
            because,
        )
        .await?;
    }
    sent.put(world.plane(), Propagated::deployment("alone"))
        .await?;
    let trace = client
        .ok(
            "TraceResource",
            sent.request("alone", json!({"clusters": ["member1"]})),
        )
        .await?;
    assert_eq!(
        trace["summary"],
        "It is not placed in member1, because no propagation policy selects it."
    );
    Ok(())
}

async fn a_suspension_and_a_namesake_are_told_apart(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let request = |member: &str| sent.request("web", json!({"clusters": [member]}));
    sent.deploy("web", &["member1"], json!({})).await?;
    sent.put(world.member("member2"), Propagated::deployment("web"))
        .await?;
    until_traced(
        &client,
        request("member2"),
        "unplaced",
        "the object of that name there is not kept",
    )
    .await?;

    let suspension =
        json!({"suspension": {"dispatchingOnClusters": {"clusterNames": ["member1"]}}});
    sent.place("web", &["member1", "member2"], suspension)
        .await?;
    until_traced(
        &client,
        request("member2"),
        "failing",
        "conflictResolution: Overwrite",
    )
    .await?;
    until_traced(
        &client,
        request("member1"),
        "suspended",
        "nothing is held back",
    )
    .await?;
    world
        .plane()
        .merge_patch(&sent.path("web"), &json!({"spec": {"replicas": 5}}))
        .await?;
    let held = until_traced(&client, request("member1"), "suspended", "holds back").await?;
    assert_eq!(
        held["clusters"][0]["live"]["differences"],
        json!([{"path": "/spec/replicas", "live": 2, "proposed": 5}])
    );
    Ok(())
}

async fn status_from_a_member_that_is_down_is_stale(world: &World) -> Result<()> {
    let (sent, client, down) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
        world.unique("down"),
    );
    world
        .fleet
        .add_alias(&down, &format!("https://127.0.0.1:{}", ports::reserve()?))
        .await?;
    sent.deploy("kept", &["member2"], json!({})).await?;
    until_traced(
        &client,
        sent.request("kept", json!({"clusters": [down]})),
        "unplaced",
        "names only member2",
    )
    .await?;
    // The scheduler goes by the APIs that a member last reported.
    let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{down}");
    let apis = json!([{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}]);
    wait::until("Karmada to notice", || async {
        let mut cluster = world.plane().get(&path).await?;
        anyhow::ensure!(cluster["spec"]["taints"][0].is_object(), "no taint yet");
        cluster["status"]["apiEnablements"] = apis.clone();
        world
            .plane()
            .replace(&format!("{path}/status"), &cluster)
            .await
            .map(Some)
    })
    .await?;
    sent.place("web", &["member2", &down], json!({})).await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    let request = sent.request("web", json!({"clusters": [down, "member2"]}));
    until_traced(
        &client,
        request.clone(),
        "unplaced",
        "does not tolerate its taint cluster.karmada.io/not-ready",
    )
    .await?;

    let placement = json!({"clusterAffinity": {"clusterNames": ["member2", down]}, "clusterTolerations": [{"operator": "Exists"}]});
    sent.place("web", &[], json!({"placement": placement}))
        .await?;
    sent.until("member2", "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    let trace = wait::until("the placement", || async {
        Ok(Some(client.ok("TraceResource", request.clone()).await?)
            .filter(|trace| trace["clusters"][0]["work"].is_object()))
    })
    .await?;
    assert_eq!(
        json!([
            trace["clusters"][0]["stale"],
            trace["clusters"][1]["stale"],
            trace["readyReplicas"]
        ]),
        json!([true, false, 2])
    );
    assert_mentions(&trace["clusters"][0]["explanation"], "is stale");

    let list = client
        .ok(
            "ListResources",
            json!({"type": "deploy", "namespace": sent.namespace}),
        )
        .await?;
    assert_eq!(
        json!([
            named(&list["items"], "web")["staleClusters"],
            named(&list["items"], "kept")["staleClusters"]
        ]),
        json!([[down], null])
    );
    assert_mentions(&list["warnings"], "the status of web includes");
    world.plane().delete(&sent.path("web")).await?;
    world.fleet.remove_alias(&down).await
}

async fn divided_replicas_and_dependencies_are_explained_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let weight = |cluster: &str, weight: u32| json!({"targetCluster": {"clusterNames": [cluster]}, "weight": weight});
    let scheduling = json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted",
        "weightPreference": {"staticWeightList": [weight("member1", 100), weight("member2", 1)]}});
    let placement = json!({"clusterAffinity": {"clusterNames": ["member1", "member2"]}, "replicaScheduling": scheduling});
    sent.place(
        "web",
        &[],
        json!({"placement": placement, "propagateDeps": true}),
    )
    .await?;
    let mut web = Propagated::deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    sent.put(
        world.plane(),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}),
    )
    .await?;
    sent.put(world.plane(), web).await?;

    let settings =
        |member: &str| sent.request("settings", json!({"type": "cm", "clusters": [member]}));
    let trace = until_traced(
        &client,
        settings("member1"),
        "applied",
        "It is applied in member1.",
    )
    .await?;
    assert_eq!(
        column(&trace["binding"]["requiredBy"], "/name"),
        ["web-deployment"]
    );
    until_traced(
        &client,
        settings("member2"),
        "unplaced",
        "follows the workloads that depend on it",
    )
    .await?;
    until_traced(
        &client,
        sent.request("web", json!({"clusters": ["member2"]})),
        "unplaced",
        "none fell to that member",
    )
    .await?;

    let deletion = client
        .ok(
            "DeleteResource",
            sent.request("web", json!({"dryRun": true})),
        )
        .await?;
    assert_eq!(
        column(&deletion["impact"], "/object/name"),
        ["settings", "web"]
    );
    Ok(())
}

async fn a_stuck_release_is_told_from_a_healthy_one(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    sent.deploy("web", &["member1"], json!({})).await?;
    let request = sent.request("web", json!({"clusters": ["member1", "member2"]}));
    let traced = async |mentions: &str, health: &str, summary: &str| {
        let trace = until_traced(&client, request.clone(), "applied", mentions).await?;
        assert_eq!(trace["clusters"][0]["health"], health);
        assert_mentions(&trace["summary"], summary);
        anyhow::Ok(())
    };
    traced(
        "2 of 2 replicas ready.",
        "healthy",
        "is applied in member1.",
    )
    .await?;
    sent.release_broken("web", "2").await?;
    traced(
        "2 of 2 replicas ready; it is not healthy there (updatedReplicas is 1, not 2)",
        "progressing",
        "applied but not healthy in member1",
    )
    .await?;
    world
        .plane()
        .merge_patch(
            &sent.path("web"),
            &json!({"spec": {"progressDeadlineSeconds": 1}}),
        )
        .await?;
    traced(
        "it is stuck there (ProgressDeadlineExceeded",
        "failed",
        "applied but stuck in member1",
    )
    .await?;
    let path = format!(
        "/v1/resources/deploy/web/trace?namespace={}",
        sent.namespace
    );
    assert_mentions(
        &client.text("text/plain", &path).await?,
        "member1 (applied, stuck)",
    );
    Ok(())
}
