//! A caller gets exactly their rights, through every read and every write.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [every_read_shows_one_namespace_of_one_member]
    );
    tests!(suite, [a_caller_who_may_only_read_is_denied_every_write]);
}

async fn every_read_shows_one_namespace_of_one_member(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (own, other, user) = (
        Propagated::new(world).await?,
        Propagated::new(world).await?,
        world.unique("tenant"),
    );
    tokio::try_join!(
        own.deploy("web", &["member1", "member2"], json!({})),
        other.deploy("web", &["member2"], json!({}))
    )?;
    let rules = json!([{"apiGroups": ["apps", "", "metrics.k8s.io"], "resources": ["deployments", "pods"], "verbs": ["get", "list"]}]);
    world
        .grant(
            world.member("member2"),
            &user,
            &own.namespace,
            rules.clone(),
        )
        .await?;
    for member in ["member1", "member2"] {
        world.grant_proxy(&user, member, &["get"]).await?;
    }
    let client = world.user(transport, &user).await?;

    let all = json!({"operationScope": "all", "clusters": MEMBERS});
    for (rpc, request) in [
        ("ListResources", json!({"type": "pods"})),
        (
            "ListResources",
            json!({"type": "pods", "sortBy": "-age", "search": "web", "view": "full"}),
        ),
        ("GetResource", json!({"type": "deploy", "name": "web"})),
        ("TopPods", json!({})),
    ] {
        let within = |namespace: &str| {
            with(
                &with(&all, request.clone()),
                json!({"namespace": namespace}),
            )
        };
        let answer = client.ok(rpc, within(&own.namespace)).await?;
        assert_eq!(
            column(&answer["clusters"], "/reason"),
            ["FORBIDDEN", "FORBIDDEN", "", "FORBIDDEN"],
            "{rpc}"
        );
        let mut clusters = column(&answer["items"], "/cluster");
        clusters.dedup();
        assert_eq!(clusters, ["member2"], "{rpc}");
        for elsewhere in [&other.namespace, ""] {
            assert_problem(
                &client.problem(rpc, within(elsewhere)).await,
                403,
                "FORBIDDEN",
                &user,
            );
        }
    }
    assert_problem(
        &client.problem("TopNodes", all).await,
        403,
        "FORBIDDEN",
        &user,
    );
    let path = format!(
        "/v1/resources/deploy?namespace={}&operationScope=all&clusters=member1,member2",
        own.namespace
    );
    let stream = client.text("application/x-ndjson", &path).await?;
    assert!(
        stream.lines().count() == 2 && stream.starts_with(r#"{"cluster":"member2""#),
        "{stream}"
    );

    let member2 = json!({"operationScope": "members", "cluster": "member2"});
    let described = client
        .ok("DescribeResource", own.request("web", member2.clone()))
        .await?;
    assert_eq!(
        (
            column(&described["pods"], "/name").len(),
            &described["events"]
        ),
        (2, &json!([]))
    );
    assert_mentions(&described["warnings"], "its events could not be read");
    for request in [
        other.request("web", member2.clone()),
        own.request("web", with(&member2, json!({"cluster": "member1"}))),
        own.request("web", json!({})),
    ] {
        assert_problem(
            &client.problem("DescribeResource", request).await,
            403,
            "FORBIDDEN",
            &user,
        );
    }
    for (rpc, request) in [
        ("ExplainType", json!({"path": "pods"})),
        ("ListApiResources", json!({})),
    ] {
        let request = with(&member2, request);
        client.ok(rpc, request.clone()).await?;
        assert_problem(
            &client
                .problem(rpc, with(&request, json!({"cluster": "member3"})))
                .await,
            403,
            "FORBIDDEN",
            "clusters/proxy",
        );
    }

    let trace = own.request("web", json!({"clusters": MEMBERS}));
    assert_problem(
        &client.problem("TraceResource", trace.clone()).await,
        403,
        "FORBIDDEN",
        &user,
    );
    world
        .grant(world.plane(), &user, &own.namespace, rules)
        .await?;
    let trace = client.ok("TraceResource", trace).await?;
    assert_eq!(column(&trace["clusters"], "/state"), ["unknown", "applied"]);
    assert_eq!(
        json!([
            trace["binding"]["object"]["name"],
            trace["clusters"][0]["live"],
            trace["clusters"][1]["work"]["suspended"],
            trace["partial"]
        ]),
        json!(["web-deployment", null, false, true])
    );
    assert_mentions(&trace["warnings"], "may not get clusters/proxy of member3");
    Ok(())
}

async fn a_caller_who_may_only_read_is_denied_every_write(world: &World) -> Result<()> {
    let (app, sent) = tokio::try_join!(App::pair(world), Propagated::new(world))?;
    let viewer = world.unique("viewer");
    tokio::try_join!(
        sent.deploy("web", &["member1"], json!({})),
        sent.deploy("held", &["member1"], json!({}))
    )?;
    let groups = [
        "",
        "apps",
        "autoscaling",
        "policy",
        "cluster.karmada.io",
        "config.karmada.io",
        "policy.karmada.io",
        "work.karmada.io",
    ];
    let reading =
        json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["list", "get", "watch"]}]);
    for cluster in [world.plane(), app.member] {
        world.grant(cluster, &viewer, "", reading.clone()).await?;
    }
    world.grant_proxy(&viewer, "member1", &["get"]).await?;
    let (tap, gateway, admin) = world.tapped(Transport::Rest).await?;
    let client = Client::new(&gateway, Transport::Rest, &["--user", &viewer]).await?;
    let job =
        json!({"id": admin.run("CreateMigration", app.request(&["deploy/first"])).await?["id"]});
    admin
        .ok("PausePropagation", sent.under("held", json!({})))
        .await?;

    let of_web = |fields| sent.request("web", fields);
    let manifests = json!({"namespace": sent.namespace, "manifests": Propagated::deployment("new").to_string()});
    let taints = json!([{"key": "example.com/viewer", "effect": "NoSchedule"}]);
    let when = json!([{"conditionType": "Never", "operator": "In", "statusValues": ["True"]}]);
    let writes = [
        ("CreateResources", manifests.clone()),
        ("ApplyResources", manifests),
        (
            "ReplaceResource",
            of_web(json!({"manifest": Propagated::deployment("web").to_string()})),
        ),
        (
            "PatchResource",
            of_web(json!({"patch": r#"{"spec": {"replicas": 3}}"#})),
        ),
        ("LabelResource", of_web(json!({"set": {"by": "viewer"}}))),
        ("AnnotateResource", of_web(json!({"set": {"by": "viewer"}}))),
        (
            "DeleteResource",
            of_web(json!({"type": "propagationpolicy"})),
        ),
        ("CreateMigration", app.request(&["deploy/second"])),
        (
            "ReleaseResources",
            json!({"namespace": app.namespace, "resources": [{"type": "deploy", "name": "first"}]}),
        ),
        ("RollBackJob", job.clone()),
        ("ApproveJob", job.clone()),
        ("CancelJob", job.clone()),
        ("RetryJob", job.clone()),
        ("GetJob", job),
        ("PausePropagation", sent.under("web", json!({}))),
        ("ResumePropagation", sent.under("held", json!({}))),
        (
            "CreateRollout",
            sent.under("held", json!({"waves": [{"clusters": ["member1"]}]})),
        ),
        ("CordonCluster", json!({"name": "member1"})),
        ("TaintCluster", json!({"name": "member1", "add": taints})),
        (
            "CreateTaintPolicy",
            json!({"name": viewer, "taints": taints, "addOnConditions": when}),
        ),
    ];
    tap.take_seen();
    let mut wrong = Vec::new();
    for (rpc, request) in writes {
        match client.call(rpc, request).await {
            Err(problem) if problem["reason"] == "FORBIDDEN" => {}
            outcome => wrong.push(format!("{rpc}: {outcome:?}")),
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    let sent_as_itself = tap
        .take_seen()
        .into_iter()
        .filter(|seen| !seen.headers.contains_key("impersonate-user"));
    let own_writes = Vec::from_iter(
        sent_as_itself
            .map(|seen| seen.text)
            .filter(|text| !text.starts_with("GET ")),
    );
    assert!(own_writes.is_empty(), "{own_writes:?}");
    admin
        .ok("ResumePropagation", sent.under("held", json!({})))
        .await
        .map(drop)
}
