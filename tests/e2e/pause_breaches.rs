//! The gateway's own writes that would get past a pause.

use crate::index::caught_up;
use crate::pausing::{TWO, by_id, config, configured, pause, resume, team, until_ready};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [writes_that_would_breach_a_pause_need_accepting]
    );
    tests!(
        suite,
        [
            a_shared_dependency_is_named_and_guarded_until_all_its_users_are_paused,
            a_workload_that_is_paused_alone_keeps_its_claim_and_warns_of_a_waiting_placement,
            a_write_that_gives_a_held_object_to_another_policy_needs_accepting,
            a_copy_that_was_evicted_and_placed_again_is_a_breach,
            a_lazy_bindings_own_suspension_outlasts_a_pause_on_real_karmada,
            scaling_a_divided_workload_is_refused_and_a_breach_reported_on_real_karmada,
        ]
    );
}

async fn writes_that_would_breach_a_pause_need_accepting(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (team(world, json!({})).await?, world.admin(transport).await?);
    let paused = pause(&client, sent.under("team", json!({"reason": "audit"}))).await?;
    let (pods, held) = (sent.pods().await?, sent.held().await?);
    let policy = |fields| {
        with(
            &sent.request("team", json!({"type": "propagationpolicy"})),
            fields,
        )
    };
    let patch = |patch: Value| json!({"patch": patch.to_string()});
    let mut bare = world.plane().get(&sent.policy_path("team")).await?;
    bare["metadata"]["annotations"].take();
    let mut moved = json!({"apiVersion": bare["apiVersion"], "kind": bare["kind"], "metadata": {"name": "team"}, "spec": bare["spec"]});
    moved["spec"]["placement"]["clusterAffinity"]["clusterNames"] = json!(["member3"]);
    for (rpc, request, mentions) in [
        (
            "DeleteResource",
            sent.request("s1", json!({})),
            "would be deleted in member1",
        ),
        (
            "DeleteResource",
            json!({"type": "ns", "name": sent.namespace}),
            "would be deleted in member1",
        ),
        (
            "DeleteResource",
            policy(json!({})),
            "carries the suspension",
        ),
        (
            "PatchResource",
            policy(patch(json!({"spec": {"suspension": null}}))),
            "lose its suspension",
        ),
        (
            "ReplaceResource",
            policy(json!({"manifest": bare.to_string()})),
            "lose its suspension",
        ),
        (
            "ApplyResources",
            json!({"namespace": sent.namespace, "manifests": moved.to_string(), "force": true}),
            "would be deleted in member1",
        ),
        (
            "LabelResource",
            sent.request("s1", json!({"remove": ["team"]})),
            "would leave",
        ),
    ] {
        let refusal = client.problem(rpc, request.clone()).await;
        assert_problem(&refusal, 409, "REFUSED", mentions);
        assert_mentions(&refusal["findings"][0]["message"], "audit");
        let accepted = client
            .ok(
                rpc,
                with(
                    &request,
                    json!({"accept": ["BREACHES_PAUSE", "COPY_DELETED"], "dryRun": true}),
                ),
            )
            .await?;
        assert_mentions(&accepted["findings"], "BREACHES_PAUSE");
    }
    let harmless = client
        .ok(
            "PatchResource",
            sent.request("s1", patch(json!({"spec": {"replicas": 3}}))),
        )
        .await?;
    assert_eq!(harmless["findings"], json!([]));
    sent.until_work("Deployment/s1@member1", r#""replicas":3"#)
        .await?;
    assert_eq!((sent.pods().await?, sent.held().await?), (pods, held));

    client
        .ok(
            "DeleteResource",
            sent.request("s2", json!({"accept": ["BREACHES_PAUSE"]})),
        )
        .await?;
    wait::until("the breach to show", || async {
        let listed = client
            .ok("ListPauses", json!({"namespace": sent.namespace}))
            .await?;
        Ok((column(&listed["items"][0]["breaches"], "/object/name") == ["s2"; 2]).then_some(()))
    })
    .await?;
    resume(&client, by_id(&paused, json!({}))).await?;
    client
        .ok("DeleteResource", sent.request("s1", json!({})))
        .await
        .map(drop)
}

async fn a_shared_dependency_is_named_and_guarded_until_all_its_users_are_paused(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let selectors = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"a": "b"}}}]});
    sent.place("configs", TWO, selectors).await?;
    let mut common = config("common", "1");
    common["metadata"]["labels"] = json!({"a": "b"});
    sent.put(world.plane(), common).await?;
    for name in ["web", "api"] {
        sent.place(name, TWO, json!({})).await?;
        sent.put(world.plane(), configured(name, "common")).await?;
    }
    until_ready(&sent, &["web", "api"]).await?;
    sent.until_work("ConfigMap/common@member2", "AppliedSuccessful")
        .await?;

    let first = pause(&client, sent.workload("web", json!({}))).await?;
    assert_mentions(
        &first["findings"],
        &format!("Deployment {}/api needs it too", sent.namespace),
    );
    let edit = sent.request(
        "common",
        json!({"type": "cm", "patch": r#"{"data": {"v": "2"}}"#}),
    );
    assert_problem(
        &client.problem("PatchResource", edit.clone()).await,
        409,
        "REFUSED",
        "shared with an unpaused workload",
    );

    let second = pause(&client, sent.workload("api", json!({}))).await?;
    assert_eq!(
        column(&second["objects"], "/object/name"),
        ["api", "api", "common", "common"]
    );
    client.ok("PatchResource", edit).await?;
    sent.until_work("ConfigMap/common@member2", r#""v":"2""#)
        .await?;
    for rpc in ["ResumePropagation", "CreateRollout"] {
        assert_problem(
            &client.problem(rpc, by_id(&second, json!({}))).await,
            409,
            "REFUSED",
            "needs it too",
        );
    }
    assert_problem(
        &client
            .problem("CreateRollout", by_id(&first, json!({})))
            .await,
        409,
        "REFUSED",
        "common stays held",
    );
    for paused in [first, second] {
        resume(&client, by_id(&paused, json!({}))).await?;
    }
    assert_eq!(sent.held().await?, [""; 0]);
    Ok(())
}

async fn scaling_a_divided_workload_is_refused_and_a_breach_reported_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let weights = [("member1", 1), ("member2", 1000)]
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}));
    let scheduling = |weights: Value| json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted", "weightPreference": weights});
    let placement = json!({"clusterAffinity": {"clusterNames": TWO}, "replicaScheduling": scheduling(Value::Null)});
    sent.place("web", TWO, json!({"placement": placement}))
        .await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    for member in TWO {
        sent.until(member, "web", |live| live["status"]["readyReplicas"] == 1)
            .await?;
    }
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let scale = sent.request(
        "web",
        json!({"patch": r#"{"spec": {"replicas": 1}}"#, "subresource": "scale"}),
    );
    assert_problem(
        &client.problem("PatchResource", scale).await,
        409,
        "REFUSED",
        "BREACHES_PAUSE",
    );

    let skewed = json!({"spec": {"placement": {"replicaScheduling": scheduling(json!({"staticWeightList": weights}))}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("web"), &skewed)
        .await?;
    sent.until("member1", "web", Value::is_null).await?;
    wait::until("the breach to show", || async {
        let listed = client
            .ok("ListPauses", json!({"namespace": sent.namespace}))
            .await?;
        Ok(listed["items"][0]["breaches"]
            .to_string()
            .contains("has left member1")
            .then_some(()))
    })
    .await?;
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn a_workload_that_is_paused_alone_keeps_its_claim_and_warns_of_a_waiting_placement(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        team(world, json!({})).await?,
        world.admin(Transport::Rest).await?,
    );
    let pods = sent.pods().await?;
    sent.place("s1", &["member2"], json!({"priority": 7}))
        .await?;
    for _ in 0..3 {
        let paused = pause(&client, sent.workload("s1", json!({}))).await?;
        let policies = world
            .plane()
            .get(sent.policy_path("").trim_end_matches('/'))
            .await?;
        assert_mentions(&policies, r#""priority":8"#);
        let resumed = resume(&client, by_id(&paused, json!({}))).await?;
        assert_eq!(column(&resumed["objects"], "/state"), ["resumed"; 2]);
    }
    let each = TWO
        .iter()
        .map(|member| pause(&client, sent.workload("s1", json!({"clusters": [member]}))));
    let both = futures::future::try_join_all(each).await?;
    assert_eq!(
        sent.held().await?,
        ["Deployment/s1@member1", "Deployment/s1@member2"]
    );
    for paused in both {
        resume(&client, by_id(&paused, json!({}))).await?;
    }
    assert_eq!(sent.pods().await?, pods);

    let paused = pause(&client, sent.workload("s2", json!({}))).await?;
    let moved = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member2"]}}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("team"), &moved)
        .await?;
    let pending = client
        .ok("ListPendingChanges", json!({"namespace": sent.namespace}))
        .await?;
    assert_eq!(column(&pending["items"], "/state"), ["changed"; 2]);
    assert_problem(
        &client
            .problem("ResumePropagation", by_id(&paused, json!({})))
            .await,
        409,
        "REFUSED",
        "PLACEMENT_WAITING",
    );
    client
        .ok(
            "ResumePropagation",
            by_id(&paused, json!({"accept": ["PLACEMENT_WAITING"]})),
        )
        .await
        .map(drop)
}

async fn a_write_that_gives_a_held_object_to_another_policy_needs_accepting(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        crate::pausing::web(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    let replace = sent.request(
        "web",
        json!({"manifest": Propagated::deployment("web").to_string(), "dryRun": true}),
    );
    client.ok("ReplaceResource", replace.clone()).await?;
    let spec =
        json!({"resourceSelectors": [Propagated::selector("web")], "priority": 7, "placement": {}});
    sent.policy("PropagationPolicy", "newer", spec).await?;
    assert_problem(
        &client.problem("ReplaceResource", replace).await,
        409,
        "REFUSED",
        "would be written to member3",
    );
    let preempt = sent.request("newer", json!({"type": "propagationpolicy", "patch": r#"{"spec": {"preemption": "Always"}}"#, "dryRun": true}));
    assert_problem(
        &client.problem("PatchResource", preempt).await,
        409,
        "REFUSED",
        "may be written to member3",
    );
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn a_lazy_bindings_own_suspension_outlasts_a_pause_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", TWO, json!({"activationPreference": "Lazy"}))
        .await?;
    let suspend = |names: Value| json!({"spec": {"suspension": {"dispatchingOnClusters": names}}});
    let binding = format!(
        "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/web-deployment",
        sent.namespace
    );
    world
        .plane()
        .merge_patch(&binding, &suspend(json!({"clusterNames": ["member2"]})))
        .await?;
    sent.until_work("Deployment/web@member2", r#""suspendDispatching":true"#)
        .await?;
    let paused = pause(
        &client,
        sent.workload("web", json!({"clusters": ["member1"]})),
    )
    .await?;
    assert_eq!(sent.held().await?.len(), 2);
    resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(sent.held().await?, ["Deployment/web@member2"]);
    Ok(())
}

/// An eviction ends as a placement does: Karmada deletes the Work, and makes a suspended one when the cluster is back.
async fn a_copy_that_was_evicted_and_placed_again_is_a_breach(world: &World) -> Result<()> {
    let (sent, client) = (
        crate::pausing::web(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    for (clusters, count) in [(&TWO[1..], 1), (TWO, 2)] {
        let placement =
            json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": clusters}}}});
        world
            .plane()
            .merge_patch(&sent.policy_path("web"), &placement)
            .await?;
        wait::until("the Works to follow", || async {
            Ok((sent.held().await?.len() == count).then_some(()))
        })
        .await?;
    }
    assert_eq!(sent.tags("web").await?, ["", "1"]);
    let listed = caught_up(&client, "ListPauses", json!({"namespace": sent.namespace})).await?;
    let breaches = &listed["items"][0]["breaches"];
    assert_eq!(column(breaches, "/cluster"), ["member1"]);
    assert_mentions(breaches, "placed there again");
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}
