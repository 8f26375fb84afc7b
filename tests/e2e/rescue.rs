//! The rescue of evictions that Karmada has only queued, and taking its tolerations back.

use futures::future::try_join_all;

use crate::joining::{CLUSTERS, clear_spare, create_namespace, join_spare, uids};
use crate::pausing::config;
use crate::support::*;
use crate::taints::{by_name, drain};

pub fn register(suite: &mut Suite) {
    rpcs! { RemoveRescueTolerations: RemoveRescueTolerationsRequest => RemoveRescueTolerationsResponse }
    each!(
        suite,
        Transport::BOTH,
        [a_queued_eviction_gets_a_toleration_that_can_be_taken_back]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [a_rescue_of_all_empties_karmadas_queue_on_real_karmada]
    );
}

/// What a rescue may change in a policy.
async fn rules(world: &World, sent: &Propagated<'_>, name: &str) -> Result<Value> {
    let policy = world.plane().get(&sent.policy_path(name)).await?;
    Ok(json!([
        policy["spec"],
        policy["metadata"]["annotations"]["gateway.karmada.io/rescue-tolerations"]
    ]))
}

/// The taint is only in the tap's answers, so Karmada's turn to evict never comes.
async fn a_queued_eviction_gets_a_toleration_that_can_be_taken_back(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let own = json!([{"key": "example.com/other", "operator": "Exists", "effect": "NoExecute"}]);
    let placement =
        json!({"clusterAffinity": {"clusterNames": ["member2"]}, "clusterTolerations": own});
    sent.deploy("web", &["member2"], json!({"placement": placement}))
        .await?;
    let (before, pods) = (rules(world, &sent, "web").await?, sent.pods().await?);
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let mut clusters = world.plane().get(CLUSTERS).await?;
    clusters["items"][1]["spec"]["taints"] = drain("", json!({}))["add"].take();
    let taint = tap.trap(
        Fault::Answer(200, clusters.to_string().leak()),
        &["GET ", CLUSTERS],
    );

    let rescue = json!({"name": "member2", "workloads": [sent.request("web", json!({}))]});
    let refusal = wait::until("the gateway to see the taint", || async {
        let problem = client.problem("RescueWorkloads", rescue.clone()).await;
        Ok(Some(problem).filter(|problem| problem["reason"] != "NOT_FOUND"))
    })
    .await?;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "DELETE /v1/clusters/member2/rescue",
    );
    let rescued = client
        .ok(
            "RescueWorkloads",
            with(&rescue, json!({"accept": ["TOLERATION_ADDED"]})),
        )
        .await?;
    assert_eq!(
        by_name(&rescued["rescued"], &sent, "startedAt"),
        json!({"web": null})
    );
    let tolerant = rules(world, &sent, "web").await?;
    assert_eq!(
        column(&tolerant[0]["placement"]["clusterTolerations"], "/key"),
        ["example.com/drain", "example.com/other"]
    );

    let take_back = json!({"name": "member2", "namespace": sent.namespace});
    let refusal = client
        .problem("RemoveRescueTolerations", take_back.clone())
        .await;
    assert_eq!(
        by_name(&refusal["findings"], &sent, "code"),
        json!({"web": "STRANDED"})
    );
    for other in [json!({"name": "member1"}), json!({"policy": "other"})] {
        assert_eq!(
            client
                .ok("RemoveRescueTolerations", with(&take_back, other))
                .await?["policies"],
            json!([])
        );
    }
    let stranger = world.user(transport, "nobody").await?;
    assert_problem(
        &stranger
            .problem("RemoveRescueTolerations", take_back.clone())
            .await,
        403,
        "FORBIDDEN",
        "propagationpolicies",
    );

    drop(taint);
    let preview = wait::until("the gateway to see the taint go", || async {
        client
            .ok(
                "RemoveRescueTolerations",
                with(&take_back, json!({"dryRun": true})),
            )
            .await
            .map(Some)
    })
    .await?;
    assert_eq!(rules(world, &sent, "web").await?, tolerant);
    let removed = client
        .ok(
            "RemoveRescueTolerations",
            with(&take_back, json!({"expectPlan": preview["planId"]})),
        )
        .await?;
    assert_eq!(column(&removed["policies"], "/name"), ["web"]);
    assert_eq!(
        (rules(world, &sent, "web").await?, sent.pods().await?),
        (before, pods)
    );
    Ok(())
}

async fn a_rescue_of_all_empties_karmadas_queue_on_real_karmada(world: &World) -> Result<()> {
    const OBJECTS: usize = 30;
    let (spare, client) = (world.spare().await?, world.admin(Transport::Rest).await?);
    let name = join_spare(world, &client, json!({"accept": ["WOULD_OVERWRITE"]})).await?;
    let sent = Propagated::new(world).await?;
    create_namespace(spare, &sent.namespace).await?;
    let selectors = json!([{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"sent": "yes"}}}]);
    let spec = json!({"resourceSelectors": selectors, "placement": {"clusterAffinity": {"clusterNames": [name]}}});
    sent.policy("PropagationPolicy", "all", spec).await?;
    try_join_all((0..OBJECTS).map(|number| {
        let mut object = config(&format!("c{number}"), "1");
        object["metadata"]["labels"] = json!({"sent": "yes"});
        sent.put(world.plane(), object)
    }))
    .await?;
    let copies = format!(
        "/api/v1/namespaces/{}/configmaps?labelSelector=sent=yes",
        sent.namespace
    );
    let before = wait::until("the copies to arrive", || async {
        Ok(Some(uids(spare, &copies).await?).filter(|uids| uids.len() == OBJECTS))
    })
    .await?;
    let original = rules(world, &sent, "all").await?;
    // Karmada sets the time of an eviction a little after it has begun.
    let in_flight = async || {
        let listed = client
            .ok("ListEvictions", json!({"namespace": sent.namespace}))
            .await?;
        let items = listed["items"].as_array().unwrap().iter();
        anyhow::Ok(items.filter(|item| item["startedAt"].is_string()).count())
    };

    // Past the gateway, whose call would wait for the whole queue.
    let cluster = format!("{CLUSTERS}/{name}");
    world
        .plane()
        .merge_patch(
            &cluster,
            &json!({"spec": {"taints": drain("", json!({}))["add"]}}),
        )
        .await?;
    wait::until("the first eviction", || async {
        Ok((in_flight().await? > 0).then_some(()))
    })
    .await?;
    let all = json!({"name": name, "all": true, "accept": ["TOLERATION_ADDED"]});
    let answer = client.ok("RescueWorkloads", all.clone()).await?;
    let started = by_name(&answer["rescued"], &sent, "startedAt");
    let started: Vec<_> = started.as_object().unwrap().values().collect();
    let queued = started.iter().filter(|time| time.is_null()).count();
    assert!(
        started.len() == OBJECTS && (1..OBJECTS).contains(&queued),
        "{answer}"
    );
    assert_eq!(
        by_name(&answer["findings"], &sent, "code")
            .to_string()
            .matches("NOT_RESCUED")
            .count(),
        0
    );

    // A newcomer joins the queue behind them all, so once it is evicted they have had their turn.
    let brief = json!([{"operator": "Exists", "tolerationSeconds": 1}]);
    let placement =
        json!({"clusterAffinity": {"clusterNames": [name]}, "clusterTolerations": brief});
    sent.place("last", &[], json!({"placement": placement}))
        .await?;
    sent.put(world.plane(), Propagated::deployment("last"))
        .await?;
    let evicted = wait::until("the queue to be worked through", || async {
        let listed = client
            .ok("ListEvictions", json!({"namespace": sent.namespace}))
            .await?;
        Ok(Some(by_name(&listed["items"], &sent, "reason"))
            .filter(|evicted| evicted["last"].is_string()))
    })
    .await?;
    assert_eq!(evicted, json!({"last": "TaintUntolerated"}));
    world.plane().delete(&sent.path("last")).await?;

    client
        .ok(
            "TaintCluster",
            json!({"name": name, "remove": [{"key": "example.com/drain"}]}),
        )
        .await?;
    let removed = client
        .ok("RemoveRescueTolerations", json!({"name": name}))
        .await?;
    assert!(
        column(&removed["policies"], "/namespace").contains(&sent.namespace.as_str()),
        "{removed}"
    );
    assert_eq!(
        (
            rules(world, &sent, "all").await?,
            uids(spare, &copies).await?
        ),
        (original, before)
    );
    clear_spare(&client, &name).await.map(drop)
}
