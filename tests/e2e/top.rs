//! CPU and memory across the fleet.

use crate::resources::{rows, seed};
use crate::support::*;

const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

pub fn register(suite: &mut Suite) {
    rpcs! {
        TopPods: TopPodsRequest => TopPodsResponse,
        TopNodes: TopNodesRequest => TopNodesResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            pods_are_summed_sorted_and_totalled,
            nodes_are_measured_against_their_size
        ]
    );
    tests!(
        suite,
        [
            a_cluster_without_metrics_is_named_and_not_counted,
            re_exported_metrics_are_counted_once,
            ndjson_has_every_pod_and_then_the_totals,
            the_numbers_are_those_of_karmadactl_on_real_karmada,
        ]
    );
}

/// A namespace with metrics for three pods, and the request for them.
pub async fn measured(world: &World) -> Result<Value> {
    let namespace = seed(world, [&[]; 4]).await?;
    for (member, name, containers) in [
        (
            "member1",
            "api",
            &[
                ("main", "1500001n", "20481Ki"),
                ("aid", "1500001n", "1023Ki"),
            ][..],
        ),
        ("member1", "db", &[("main", "0.25", "1Gi")]),
        ("member2", "api", &[("main", "1", "1500k")]),
    ] {
        let containers: Vec<_> = containers.iter().map(|(name, cpu, memory)| json!({"name": name, "usage": {"cpu": cpu, "memory": memory}})).collect();
        let metadata = json!({"name": name, "namespace": namespace, "labels": {"app": name}});
        let metrics = json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": metadata, "containers": containers});
        world.member(member).apply_object(&metrics).await?;
    }
    Ok(json!({"namespace": namespace, "operationScope": "members", "clusters": MEMBERS}))
}

async fn ndjson_has_every_pod_and_then_the_totals(world: &World) -> Result<()> {
    let namespace = measured(world).await?["namespace"].take();
    let path = format!(
        "/v1/top/pods?operationScope=members&clusters=member1,member2&pageSize=1&namespace={}",
        namespace.as_str().unwrap()
    );
    let text = world
        .admin(Transport::Rest)
        .await?
        .text("application/x-ndjson", &path)
        .await?;
    let lines: Vec<Value> = text
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    assert_eq!(column(&json!(lines), "/name"), ["api", "db", "api", ""]);
    assert_eq!(
        (&lines[3]["totals"]["fleet"]["count"], lines[3].get("items")),
        (&json!(3), None)
    );
    assert_mentions(&lines[3]["warnings"], "no effect on a stream");
    Ok(())
}

async fn pods_are_summed_sorted_and_totalled(world: &World, transport: Transport) -> Result<()> {
    let (client, request) = (world.admin(transport).await?, measured(world).await?);
    let top = client
        .ok("TopPods", with(&request, json!({"containers": true})))
        .await?;
    assert_eq!(
        (rows(&top), &top["partial"]),
        (
            ["member1/api", "member1/db", "member2/api"]
                .map(String::from)
                .to_vec(),
            &json!(false)
        )
    );
    let api = &top["items"][0];
    assert_eq!(
        json!([api["cpuMillicores"], api["memoryBytes"]]),
        json!([4, 21 << 20])
    );
    assert_eq!(
        api["containers"][0],
        json!({"name": "aid", "cpuMillicores": 2, "memoryBytes": 1023 << 10})
    );

    let heaviest = client
        .ok(
            "TopPods",
            with(&request, json!({"sortBy": "cpu", "pageSize": 1})),
        )
        .await?;
    assert_eq!(
        (rows(&heaviest), &heaviest["items"][0]["containers"]),
        (vec!["member2/api".to_owned()], &json!([]))
    );
    let sum = |name: &Value, count, cpu, memory: i64| json!({"name": name, "count": count, "cpuMillicores": cpu, "memoryBytes": memory});
    let totals = json!({
        "fleet": sum(&json!(""), 3, 1254, (1045 << 20) + 1_500_000),
        "clusters": [sum(&json!("member1"), 2, 254, 1045 << 20), sum(&json!("member2"), 1, 1000, 1_500_000)],
        "namespaces": [sum(&request["namespace"], 3, 1254, (1045 << 20) + 1_500_000)],
    });
    assert_eq!(heaviest["totals"], totals);

    for (changes, expected) in [
        (
            json!({"sortBy": "memory", "pageSize": 2}),
            "member1/db member1/api member2/api",
        ),
        (
            json!({"labelSelector": "app=api", "pageSize": 1}),
            "member1/api member2/api",
        ),
        (json!({"fieldSelector": "metadata.name=db"}), "member1/db"),
    ] {
        assert_eq!(
            rows(&client.all_pages("TopPods", with(&request, changes)).await?).join(" "),
            expected
        );
    }
    assert_problem(
        &client.problem("TopPods", json!({})).await,
        404,
        "NO_METRICS",
        "set operationScope to members",
    );
    Ok(())
}

async fn nodes_are_measured_against_their_size(world: &World, transport: Transport) -> Result<()> {
    let (client, member, pool) = (
        world.admin(transport).await?,
        world.member("member3"),
        world.unique("pool"),
    );
    let metadata = |name: &str| json!({"name": format!("{pool}-{name}"), "labels": {"pool": pool}});
    let status = json!({"capacity": {"cpu": "4", "memory": "8Gi"}, "allocatable": {"cpu": "1500m", "memory": "6Gi"}});
    let spec = json!({"taints": [{"key": "test", "effect": "NoSchedule"}]});
    let usage = json!({"cpu": "1999000001n", "memory": "2Gi"});
    member.apply_object(&json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", "metadata": metadata("busy"), "usage": usage})).await?;
    for name in ["busy", "absent"] {
        member
            .create(
                "/api/v1/nodes",
                &json!({"metadata": metadata(name), "spec": spec, "status": status}),
            )
            .await?;
    }
    let request = json!({"operationScope": "members", "clusters": MEMBERS, "labelSelector": format!("pool={pool}"), "sortBy": "cpu"});
    let top = client.ok("TopNodes", request.clone()).await?;
    let size = json!({"cpuMillicores": 1500, "memoryBytes": 6_i64 << 30});
    let used = with(&size, json!({"cpuPercent": 133, "memoryPercent": 33}));
    assert_eq!(
        top["items"],
        json!([
            {"cluster": "member3", "name": format!("{pool}-busy"), "cpuMillicores": 2000, "memoryBytes": 2_i64 << 30, "capacity": used},
            {"cluster": "member3", "name": format!("{pool}-absent"), "capacity": size},
        ])
    );
    assert_eq!(
        (
            &top["totals"]["fleet"]["count"],
            &top["totals"]["fleet"]["capacity"]
        ),
        (&json!(1), &used)
    );
    assert_mentions(&top["warnings"], &format!("without metrics: {pool}-absent"));
    let whole = client
        .ok("TopNodes", with(&request, json!({"showCapacity": true})))
        .await?;
    assert_eq!(whole["items"][0]["capacity"]["cpuPercent"], 50);
    Ok(())
}

async fn a_cluster_without_metrics_is_named_and_not_counted(world: &World) -> Result<()> {
    let (request, app) = tokio::try_join!(measured(world), App::pair(world))?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    for (fault, mentions) in [
        (
            Fault::Answer(404, "404 page not found"),
            "install metrics-server",
        ),
        (
            Fault::Answer(503, "service unavailable\n"),
            "does not answer",
        ),
    ] {
        let _lack = tap.trap(fault, &["/member2/proxy", METRICS]);
        let top = client.ok("TopPods", request.clone()).await?;
        assert_eq!(column(&top["clusters"], "/reason"), ["", "NO_METRICS", ""]);
        assert_eq!(
            (column(&top["totals"]["clusters"], "/name"), &top["partial"]),
            (vec!["member1"], &json!(true))
        );
        let text = client
            .text(
                "text/plain",
                "/v1/top/nodes?operationScope=members&clusters=member1,member2",
            )
            .await?;
        assert_mentions(text.lines().last().unwrap(), "Error: member2: NO_METRICS");
        assert_mentions(&text, mentions);
    }
    let _blind = tap.trap(
        Fault::Answer(200, r#"{"items": []}"#),
        &["/member1/proxy", METRICS],
    );
    let member1 =
        json!({"operationScope": "members", "clusters": ["member1"], "consistency": "live"});
    assert_problem(
        &client
            .problem(
                "TopPods",
                with(&member1, json!({"namespace": app.namespace})),
            )
            .await,
        404,
        "NO_METRICS",
        "has such pods",
    );
    assert_problem(
        &client.problem("TopNodes", member1).await,
        404,
        "NO_METRICS",
        "has such nodes",
    );
    Ok(())
}

async fn re_exported_metrics_are_counted_once(world: &World) -> Result<()> {
    let request = measured(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let adapter = r#"{"items": [{"containers": [{"name": "main", "usage": {"cpu": "1", "memory": "1500k"}}],
        "metadata": {"name": "api", "namespace": "any", "annotations": {"resource.karmada.io/query-from-cluster": "member2"}}}]}"#;
    let _adapter = tap.trap(Fault::Answer(200, adapter), &[&format!("GET {METRICS}")]);
    assert_eq!(
        rows(&client.ok("TopPods", json!({})).await?),
        ["member2/api"]
    );
    let all = client
        .ok("TopPods", with(&request, json!({"operationScope": "all"})))
        .await?;
    assert_eq!(
        all["totals"],
        client.ok("TopPods", request).await?["totals"]
    );
    assert_eq!(all["partial"], false);
    Ok(())
}

async fn the_numbers_are_those_of_karmadactl_on_real_karmada(world: &World) -> Result<()> {
    let (client, request) = (world.admin(Transport::Rest).await?, measured(world).await?);
    let (namespace, members) = (request["namespace"].as_str().unwrap(), "member1,member2");
    let ours = async |path: &str| {
        let text = client
            .text(
                "text/plain",
                &format!("/v1/top/{path}&operationScope=members&clusters={members}"),
            )
            .await?;
        anyhow::Ok(words(&text))
    };
    let theirs = async |command: &str| {
        world
            .karmadactl(&format!("top {command} --clusters={members}"))
            .await
    };
    let table = |lines: Vec<Vec<String>>, skip: usize| {
        Vec::from_iter(
            lines
                .into_iter()
                .take_while(|line| !line.is_empty())
                .map(|line| line[skip..].to_vec()),
        )
    };
    for (query, flags) in [
        ("sortBy=cpu", "--sort-by=cpu"),
        ("sortBy=memory", "--sort-by=memory"),
        ("containers=true", "--containers"),
    ] {
        let ours = table(
            ours(&format!("pods?namespace={namespace}&{query}")).await?,
            1,
        );
        assert_eq!(ours, theirs(&format!("pod -n {namespace} {flags}")).await?);
    }
    let (our_sum, their_sum) = (
        ours(&format!("pods?namespace={namespace}")).await?,
        theirs(&format!("pod -n {namespace} --sum")).await?,
    );
    assert_eq!(our_sum.last().unwrap()[2..], their_sum.last().unwrap()[..]);
    for capacity in [false, true] {
        let ours = table(
            ours(&format!("nodes?sortBy=cpu&showCapacity={capacity}")).await?,
            0,
        );
        assert_eq!(
            ours,
            theirs(&format!("node --sort-by=cpu --show-capacity={capacity}")).await?
        );
    }
    Ok(())
}
