//! Cordons and taints that evict nothing, and the refusal of NoExecute.

use futures::future::try_join_all;
use karmada_gateway_sandbox::Gateway;

use crate::joining::CLUSTERS;
use crate::pausing::{by_id, pause, resume, web};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        CordonCluster: CordonClusterRequest => TaintClusterResponse,
        UncordonCluster: UncordonClusterRequest => TaintClusterResponse,
        TaintCluster: TaintClusterRequest => TaintClusterResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            bad_taints_are_refused,
            no_execute_is_refused_on_every_route_unless_it_was_allowed
        ]
    );
    tests!(
        suite,
        [
            the_preview_of_no_execute_tells_each_fate,
            a_label_or_a_lost_toleration_is_judged_like_a_taint,
            a_taint_that_evicts_nothing_is_no_success
        ]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [a_cordon_keeps_newcomers_out_and_concurrent_taints_are_all_kept]
    );
}

pub const RISKS: [&str; 4] = ["STRANDED", "ORPHANED", "HURT_BY_PAUSE", "CLAIM_DELETED"];

/// A gateway that was started with `--allow-no-execute`.
pub async fn evicting(world: &World, kubeconfig: &std::path::Path) -> Result<(Gateway, Client)> {
    let mut home = world.home(Database::Sqlite).await?;
    home.args.push("--allow-no-execute".to_owned());
    let gateway = home.start(kubeconfig).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    Ok((gateway, client))
}

pub fn drain(cluster: &str, fields: Value) -> Value {
    with(
        &json!({"name": cluster, "add": [{"key": "example.com/drain", "effect": "NoExecute"}]}),
        fields,
    )
}

/// A field of each row about an object in this namespace, after that object's name.
pub fn by_name(rows: &Value, sent: &Propagated<'_>, field: &str) -> Value {
    let ours = rows
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["object"]["namespace"] == sent.namespace.as_str());
    ours.map(|row| {
        (
            row["object"]["name"].as_str().unwrap().to_owned(),
            row[field].clone(),
        )
    })
    .collect::<serde_json::Map<_, _>>()
    .into()
}

async fn bad_taints_are_refused(world: &World, transport: Transport) -> Result<()> {
    let client = world.admin(transport).await?;
    let taint = |key: &str, value: &str, effect: &str| json!({"key": key, "value": value, "effect": effect});
    let good = taint("a", "", "NoSchedule");
    for (fields, mentions) in [
        (json!({}), "give add or remove"),
        (
            json!({"add": [taint("a b", "", "NoSchedule")]}),
            "key must be",
        ),
        (
            json!({"add": [taint("a", "-", "NoSchedule")]}),
            "value may have",
        ),
        (
            json!({"add": [taint("a", "", "PreferNoSchedule")]}),
            "PreferNoSchedule",
        ),
        (json!({"add": [good, good]}), "twice"),
        (
            json!({"add": [good], "remove": [{"key": "a"}]}),
            "both in add and in remove",
        ),
        (
            json!({"remove": [taint("a", "", "noexecute")]}),
            "noexecute",
        ),
    ] {
        let request = with(&json!({"name": "member3", "dryRun": true}), fields);
        assert_problem(
            &client.problem("TaintCluster", request).await,
            400,
            "INVALID_ARGUMENT",
            mentions,
        );
    }
    assert_problem(
        &client
            .problem("CordonCluster", json!({"name": "membr3"}))
            .await,
        404,
        "CLUSTER_NOT_FOUND",
        "membr3",
    );
    let stranger = world.user(transport, "nobody").await?;
    assert_problem(
        &stranger
            .problem("CordonCluster", json!({"name": "member3"}))
            .await,
        403,
        "FORBIDDEN",
        "clusters",
    );
    Ok(())
}

async fn no_execute_is_refused_on_every_route_unless_it_was_allowed(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let client = world.admin(transport).await?;
    let taints = drain("", json!({}))["add"].take();
    let rules = json!({"addOnConditions": [{"conditionType": "Never", "operator": "In", "statusValues": ["True"]}], "taints": taints});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterTaintPolicy", "metadata": {"name": "drain"}, "spec": rules});
    let cluster = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "member3"}, "spec": {"taints": taints}});
    for (rpc, request) in [
        ("TaintCluster", drain("member3", json!({}))),
        ("CreateTaintPolicy", with(&rules, json!({"name": "drain"}))),
        ("CreateResources", json!({"manifests": policy.to_string()})),
        (
            "ApplyResources",
            json!({"manifests": cluster.to_string(), "force": true}),
        ),
        (
            "PatchResource",
            json!({"type": "clusters", "name": "member3", "patch": json!({"spec": cluster["spec"]}).to_string(), "patchType": "merge"}),
        ),
    ] {
        // A dry run, so that a fault in the guard cannot evict the other tests' workloads.
        let request = with(&request, json!({"dryRun": true, "accept": RISKS}));
        assert_problem(
            &client.problem(rpc, request).await,
            409,
            "REFUSED",
            "--allow-no-execute",
        );
    }
    Ok(())
}

async fn the_preview_of_no_execute_tells_each_fate(world: &World) -> Result<()> {
    let (sent, (_gateway, client)) = (
        web(world).await?,
        evicting(world, world.plane().kubeconfig()).await?,
    );
    let tolerating = |toleration: Value| json!({"placement": {"clusterAffinity": {"clusterNames": ["member2"]}, "clusterTolerations": [toleration]}});
    let (here, both) = (&["member2"][..], crate::pausing::TWO);
    try_join_all([
        sent.deploy("pinned", here, json!({})),
        sent.deploy("tolerant", here, tolerating(json!({"operator": "Exists"}))),
        sent.deploy(
            "patient",
            here,
            tolerating(
                json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 3600}),
            ),
        ),
        sent.deploy(
            "preserved",
            both,
            json!({"preserveResourcesOnDeletion": true}),
        ),
        sent.deploy("paused", both, json!({})),
    ])
    .await?;
    until_reported_healthy(world, &sent, &["web", "paused"]).await?;
    let paused = pause(&client, sent.workload("paused", json!({}))).await?;

    let refusal = client
        .problem("TaintCluster", drain("member2", json!({"dryRun": true})))
        .await;
    let risks = json!({"pinned": "STRANDED", "patient": "STRANDED", "preserved": "ORPHANED", "paused": "HURT_BY_PAUSE"});
    assert_eq!(by_name(&refusal["findings"], &sent, "code"), risks);
    let patch = json!({"spec": {"taints": drain("", json!({}))["add"]}}).to_string();
    let generic = json!({"type": "clusters", "name": "member2", "patch": patch, "patchType": "merge", "dryRun": true});
    assert_eq!(
        by_name(
            &client.problem("PatchResource", generic).await["findings"],
            &sent,
            "code"
        ),
        risks
    );

    let preview = client
        .ok(
            "TaintCluster",
            drain("member2", json!({"dryRun": true, "accept": RISKS})),
        )
        .await?;
    assert_eq!(
        by_name(&preview["forecasts"], &sent, "verdict"),
        json!({"web": "moves", "pinned": "stranded", "patient": "stranded", "tolerant": "tolerated", "preserved": "orphaned", "paused": "paused"})
    );
    let delays = by_name(&preview["forecasts"], &sent, "evictedAfter");
    assert_eq!(
        json!([
            delays["pinned"],
            delays["tolerant"],
            delays["patient"] != "0s"
        ]),
        json!(["0s", null, true])
    );
    assert_mentions(&preview["findings"], "PREVIEW_LIMITS");
    assert_eq!(
        world.plane().get(&format!("{CLUSTERS}/member2")).await?["spec"]["taints"],
        Value::Null
    );
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

/// Waits, and checks nothing. The stand-in reports no health, so there it waits only until they are applied.
pub async fn until_reported_healthy(
    world: &World,
    sent: &Propagated<'_>,
    names: &[&str],
) -> Result<()> {
    for name in names {
        let path = format!(
            "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/{name}-deployment",
            sent.namespace
        );
        wait::until("the binding's status", || async {
            let bound = world.plane().get(&path).await?;
            let is_up = |it: &&Value| {
                it["applied"] == true
                    && (it["health"] == "Healthy"
                        || world.fleet.mode() != karmada_gateway_sandbox::Mode::Real)
            };
            let up = bound["status"]["aggregatedStatus"]
                .as_array()
                .map(|all| all.iter().filter(is_up).count());
            Ok(up.filter(|up| Some(*up) == bound["spec"]["clusters"].as_array().map(Vec::len)))
        })
        .await?;
    }
    Ok(())
}

/// The taint and the taint policy are only in the tap's answers, so nothing is evicted.
async fn a_label_or_a_lost_toleration_is_judged_like_a_taint(world: &World) -> Result<()> {
    let (sent, (tap, _gateway, client)) = (
        Propagated::new(world).await?,
        world.tapped(Transport::Rest).await?,
    );
    let placement = json!({"clusterAffinity": {"clusterNames": ["member2"]}, "clusterTolerations": [{"operator": "Exists"}]});
    sent.deploy("web", &["member2"], json!({"placement": placement}))
        .await?;
    let taints = drain("", json!({}))["add"].take();
    // The taint strands this one whatever is written to the other's policy.
    sent.deploy("bystander", &["member2"], json!({})).await?;
    let policies = json!({"items": [{"spec": {"targetClusters": {"labelSelector": {"matchLabels": {"tier": "edge"}}}, "taints": taints}}]});
    let label = |value: &str| json!({"type": "clusters", "name": "member2", "set": {"tier": value}, "dryRun": true});
    let listing = || {
        tap.trap(
            Fault::Answer(200, policies.to_string().leak()),
            &["GET ", "/clustertaintpolicies"],
        )
    };
    let _listing = listing();
    assert_problem(
        &client.problem("LabelResource", label("edge")).await,
        409,
        "REFUSED",
        "--allow-no-execute",
    );
    client.ok("LabelResource", label("core")).await?;

    let mut clusters = world.plane().get(CLUSTERS).await?;
    clusters["items"][1]["spec"]["taints"] = taints;
    let _reading = tap.trap(
        Fault::Answer(200, clusters.to_string().leak()),
        &["GET ", CLUSTERS],
    );
    let patch = json!({"spec": {"placement": {"clusterTolerations": null}}});
    let request = sent.request(
        "web",
        json!({"type": "propagationpolicy", "patch": patch.to_string(), "dryRun": true}),
    );
    let refusal = wait::until("the gateway to see the taint", || async {
        Ok(client.call("PatchResource", request.clone()).await.err())
    })
    .await?;
    assert_eq!(
        by_name(&refusal["findings"], &sent, "code"),
        json!({"web": "STRANDED"})
    );
    Ok(())
}

async fn a_taint_that_evicts_nothing_is_no_success(world: &World) -> Result<()> {
    let (_sent, tap) = (web(world).await?, Tap::start(world).await?);
    let (_gateway, client) = evicting(world, &tap.kubeconfig).await?;
    // The taint never arrives, which looks the same as a Karmada that does not evict. Nor may other tests' changes pass for evictions.
    let _write = tap.trap(
        Fault::Answer(200, "{}"),
        &["PATCH ", "/clusters/member2?", "Strict {"],
    );
    let bindings = "/apis/work.karmada.io/v1alpha2/resourcebindings";
    let frozen = world.plane().get(bindings).await?.to_string().leak();
    let _reads = [
        tap.trap(Fault::Answer(200, frozen), &["GET ", bindings]),
        tap.trap(
            Fault::Answer(200, "{}"),
            &["GET ", "/clusterresourcebindings"],
        ),
    ];
    let problem = client
        .problem(
            "TaintCluster",
            drain("member2", json!({"accept": RISKS, "timeout": "1s"})),
        )
        .await;
    assert_problem(&problem, 504, "STALLED", "nothing was evicted");
    assert_mentions(&problem["detail"], "--enable-no-execute-taint-eviction");
    Ok(())
}

async fn a_cordon_keeps_newcomers_out_and_concurrent_taints_are_all_kept(
    world: &World,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Grpc).await?);
    let (pods, member) = (sent.pods().await?, json!({"name": "member2"}));
    let shown = async || client.ok("GetCluster", member.clone()).await;
    client
        .ok("CordonCluster", with(&member, json!({"dryRun": true})))
        .await?;
    assert_eq!(shown().await?["cordoned"], false);

    let keys = Vec::from_iter((0..8).map(|number| format!("example.com/t{number}")));
    let change = |list: &str, key: &String| {
        client.ok(
            "TaintCluster",
            with(
                &member,
                json!({list: [{"key": key, "effect": "NoSchedule"}]}),
            ),
        )
    };
    tokio::try_join!(
        client.ok("CordonCluster", member.clone()),
        try_join_all(keys.iter().map(|key| change("add", key)))
    )?;
    assert_eq!(shown().await?["taints"].as_array().unwrap().len(), 9);
    try_join_all(keys.iter().map(|key| change("remove", key))).await?;
    assert_eq!(
        column(&change("remove", &keys[0]).await?["findings"], "/code"),
        ["NO_SUCH_TAINT"]
    );
    let cordoned = shown().await?;
    assert_eq!(
        (
            &cordoned["cordoned"],
            cordoned["taints"].as_array().unwrap().len(),
            sent.pods().await?
        ),
        (&json!(true), 1, pods)
    );

    sent.place("late", crate::pausing::TWO, json!({})).await?;
    sent.put(world.plane(), Propagated::deployment("late"))
        .await?;
    sent.until("member1", "late", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    assert_eq!(sent.tags("late").await?, ["1", ""]);
    assert_eq!(
        client.ok("UncordonCluster", member.clone()).await?["taints"],
        json!([])
    );
    sent.until("member2", "late", Value::is_object)
        .await
        .map(drop)
}
