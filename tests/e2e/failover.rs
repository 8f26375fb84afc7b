//! Evictions: the preview against what Karmada then does, and rescue.

use futures::future::try_join_all;

use crate::index::caught_up;
use crate::joining::{clear_spare, create_namespace, join_spare, uids, until_in_spare};
use crate::pausing::pause;
use crate::support::*;
use crate::taints::{RISKS, by_name, drain, evicting};

pub fn register(suite: &mut Suite) {
    rpcs! {
        ListEvictions: ListEvictionsRequest => ListEvictionsResponse,
        RescueWorkloads: RescueWorkloadsRequest => RescueWorkloadsResponse,
    }
    each!(suite, Transport::BOTH, [only_an_eviction_can_be_rescued]);
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [the_preview_equals_what_the_taint_does_and_a_rescue_keeps_the_pods_on_real_karmada]
    );
}

async fn only_an_eviction_can_be_rescued(world: &World, transport: Transport) -> Result<()> {
    let (sent, client) = (
        crate::pausing::web(world).await?,
        world.admin(transport).await?,
    );
    assert_eq!(
        client
            .ok("ListEvictions", json!({"namespace": sent.namespace}))
            .await?["items"],
        json!([])
    );
    assert_problem(
        &client
            .problem("RescueWorkloads", json!({"name": "member1"}))
            .await,
        400,
        "INVALID_ARGUMENT",
        "exactly one",
    );
    let request = json!({"name": "member1", "workloads": [sent.request("web", json!({}))]});
    assert_problem(
        &client.problem("RescueWorkloads", request).await,
        404,
        "NOT_FOUND",
        "not being evicted",
    );
    Ok(())
}

async fn the_preview_equals_what_the_taint_does_and_a_rescue_keeps_the_pods_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (spare, (_gateway, client)) = (
        world.spare().await?,
        evicting(world, world.plane().kubeconfig()).await?,
    );
    // An earlier unjoin that could not reach the spare has left Karmada's labels there.
    let name = join_spare(world, &client, json!({"accept": ["WOULD_OVERWRITE"]})).await?;
    let sent = Propagated::new(world).await?;
    create_namespace(spare, &sent.namespace).await?;
    let (here, both) = (
        json!({"clusterNames": [name]}),
        json!({"clusterNames": [name, "member2"]}),
    );
    let pinned = json!({"placement": {"clusterAffinity": here}});
    let divided = json!({"placement": {"clusterAffinity": both, "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}}});
    let groups = json!([with(&here, json!({"affinityName": "main"})), {"affinityName": "backup", "clusterNames": ["member2"]}]);
    let cases = [
        ("pinned", pinned.clone(), "stranded"),
        (
            "direct",
            with(
                &pinned,
                json!({"failover": {"cluster": {"purgeMode": "Directly"}}}),
            ),
            "stranded",
        ),
        (
            "tolerant",
            json!({"placement": {"clusterAffinity": here, "clusterTolerations": [{"operator": "Exists"}]}}),
            "tolerated",
        ),
        (
            "duplicated",
            json!({"placement": {"clusterAffinity": both}}),
            "moves",
        ),
        ("divided", divided.clone(), "moves"),
        (
            "preserved",
            with(&divided, json!({"preserveResourcesOnDeletion": true})),
            "orphaned",
        ),
        ("paused", divided.clone(), "paused"),
        ("saved", pinned.clone(), "stranded"),
        ("saved-later", pinned, "stranded"),
        ("saved-divided", divided, "moves"),
        (
            "saved-single",
            json!({"placement": {"clusterAffinity": here, "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]}}),
            "moves",
        ),
        (
            "saved-main",
            json!({"placement": {"clusterAffinities": groups}}),
            "moves",
        ),
    ];
    // No new pod starts in member2 for these, so that their evictions stay in flight.
    for held in ["saved-divided", "saved-single", "saved-main"] {
        let gate = json!({"plaintext": [{"path": "/spec/template/spec/schedulingGates", "operator": "add", "value": [{"name": "example.com/never"}]}]});
        let rules = json!([{"targetCluster": {"clusterNames": ["member2"]}, "overriders": gate}]);
        sent.policy(
            "OverridePolicy",
            held,
            json!({"resourceSelectors": [Propagated::selector(held)], "overrideRules": rules}),
        )
        .await?;
    }
    let start = async |(case, settings, _): &(&str, Value, &str)| {
        sent.place(case, &[], settings.clone()).await?;
        sent.put(world.plane(), Propagated::deployment(case))
            .await?;
        until_in_spare(world, &sent, case, |live| {
            live.is_object() && live["status"]["readyReplicas"] == live["spec"]["replicas"]
        })
        .await
    };
    try_join_all(cases.iter().map(&start)).await?;
    let widened = json!({"spec": {"placement": {"clusterAffinity": both}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("saved-single"), &widened)
        .await?;
    wait::until("the wider placement", || async {
        let path = format!("/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/saved-single-deployment", sent.namespace);
        let applied = world.plane().get(&path).await?["metadata"]["annotations"]["policy.karmada.io/applied-placement"].take();
        Ok(applied.to_string().contains("member2").then_some(()))
    })
    .await?;
    crate::taints::until_reported_healthy(world, &sent, &["duplicated"]).await?;
    pause(&client, sent.workload("paused", json!({}))).await?;
    let survivors = format!(
        "/api/v1/namespaces/{}/pods?labelSelector=app+in+(tolerant,preserved,saved,saved-later,saved-divided,saved-single,saved-main)",
        sent.namespace
    );
    let before = uids(spare, &survivors).await?;

    let tainted = client
        .ok("TaintCluster", drain(&name, json!({"accept": RISKS})))
        .await?;
    let (verdicts, evicted) = (
        by_name(&tainted["forecasts"], &sent, "verdict"),
        by_name(&tainted["forecasts"], &sent, "evicted"),
    );
    for (case, _, verdict) in &cases {
        assert_eq!(
            json!([verdicts[case], evicted[case]]),
            json!([verdict, *verdict != "tolerated"]),
            "{case}"
        );
    }
    let in_flight = async || {
        anyhow::Ok(by_name(
            &client
                .all_pages("ListEvictions", json!({"clusters": [name], "pageSize": 2}))
                .await?["items"],
            &sent,
            "reason",
        ))
    };
    caught_up(&client, "ListEvictions", json!({"clusters": [name]})).await?;
    assert_eq!(in_flight().await?["pinned"], "TaintUntolerated");

    let rescue = |cases: &[&str], fields| {
        with(
            &json!({"name": name, "workloads": Vec::from_iter(cases.iter().map(|it| sent.request(it, json!({}))))}),
            fields,
        )
    };
    let saved = ["saved", "saved-divided", "saved-single", "saved-main"];
    let refusal = client
        .problem("RescueWorkloads", rescue(&saved, json!({})))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "TOLERATION_ADDED");
    assert_eq!(column(&refusal["plan"]["rescued"], "/object/name"), saved);
    // A rescue takes the replacement out of member2, where this pause holds it.
    let held = sent.workload("saved-main", json!({"clusters": ["member2"]}));
    pause(&client, held.clone()).await?;
    let accepting = rescue(&saved, json!({"accept": ["TOLERATION_ADDED"]}));
    let refusal = client.problem("RescueWorkloads", accepting.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "BREACHES_PAUSE");
    client.ok("ResumePropagation", held).await?;
    let rescued = client.ok("RescueWorkloads", accepting).await?;
    assert_eq!(
        (
            column(&rescued["rescued"], "/object/name"),
            &rescued["partial"]
        ),
        (saved.to_vec(), &json!(false)),
        "{rescued}"
    );

    // In place of Karmada's ten minutes.
    let binding = format!(
        "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/pinned-deployment",
        sent.namespace
    );
    let mut tasks = world.plane().get(&binding).await?["spec"]["gracefulEvictionTasks"].take();
    tasks[0]["gracePeriodSeconds"] = 1.into();
    world
        .plane()
        .merge_patch(&binding, &json!({"spec": {"gracefulEvictionTasks": tasks}}))
        .await?;
    for deleted in ["pinned", "direct", "duplicated", "divided", "paused"] {
        until_in_spare(world, &sent, deleted, Value::is_null).await?;
    }
    until_in_spare(world, &sent, "preserved", |live| {
        live["metadata"]["labels"] == json!({"app": "preserved"})
    })
    .await?;
    for (case, replicas) in [
        ("duplicated", 2),
        ("divided", 2),
        ("preserved", 2),
        ("paused", 1),
    ] {
        sent.until("member2", case, |live| {
            live["status"]["readyReplicas"] == replicas
        })
        .await?;
    }

    let untainted = client
        .ok(
            "TaintCluster",
            json!({"name": name, "remove": [{"key": "example.com/drain"}]}),
        )
        .await?;
    assert_eq!(
        column(&untainted["findings"], "/code"),
        ["EVICTIONS_CONTINUE"]
    );
    let rest = client
        .ok("RescueWorkloads", json!({"name": name, "all": true}))
        .await?;
    assert_eq!(
        (column(&rest["rescued"], "/object/name"), in_flight().await?),
        (vec!["saved-later"], json!({"direct": "TaintUntolerated"}))
    );
    assert_eq!(
        by_name(&rest["findings"], &sent, "code"),
        json!({"direct": "NOT_RESCUED"})
    );
    assert_eq!(uids(spare, &survivors).await?, before);
    clear_spare(&client, &name).await.map(drop)
}
