//! A user with rights in one namespace of one member sees exactly that, through every read.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [every_read_shows_one_namespace_of_one_member]
    );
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
    assert_eq!(
        column(&trace["clusters"], "/state"),
        ["unknown", "applied", "unknown"]
    );
    assert_eq!(
        json!([
            trace["binding"],
            trace["clusters"][0]["live"],
            trace["clusters"][1]["work"],
            trace["partial"]
        ]),
        json!([null, null, null, true])
    );
    Ok(())
}
