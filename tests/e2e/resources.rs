//! Reading clusters and objects across the fleet.

use futures::future::try_join_all;
use karmada_gateway_sandbox::{Cluster, ports};

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        ListClusters: ListClustersRequest => ListClustersResponse,
        ListResources: ListResourcesRequest => ResourceList,
        GetResource: GetResourceRequest => ResourceList,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            clusters_are_listed_and_paged,
            each_scope_reads_its_clusters,
            each_view_gives_its_part_of_the_object,
            a_named_object_comes_from_each_cluster_that_has_it,
            bad_reads_name_their_cause,
            failing_clusters_are_named_beside_the_others_rows,
        ]
    );
    tests!(
        suite,
        [
            the_clusters_are_asked_at_the_same_time,
            pages_hold_each_object_once_despite_writes,
            a_member_that_is_down_is_unreachable_and_then_not_ready,
            a_new_custom_resource_is_found_at_once,
            a_user_sees_only_what_their_rights_cover,
        ]
    );
}

/// A new namespace with these ConfigMaps, labelled `set=test`, on the control plane and in each member.
pub async fn seed(world: &World, names: [&[&str]; 4]) -> Result<String> {
    let namespace = world.unique("read");
    let fill = async |(cluster, names): (&Cluster, &[&str])| {
        let metadata = json!({"name": namespace, "labels": {"namespace.karmada.io/skip-auto-propagation": "true"}});
        cluster
            .create("/api/v1/namespaces", &json!({"metadata": metadata}))
            .await?;
        for name in names {
            add_config_map(cluster, &namespace, name).await?;
        }
        anyhow::Ok(())
    };
    try_join_all(
        [world.plane()]
            .into_iter()
            .chain(world.fleet.members())
            .zip(names)
            .map(fill),
    )
    .await?;
    Ok(namespace)
}

async fn add_config_map(cluster: &Cluster, namespace: &str, name: &str) -> Result<()> {
    let object = json!({"metadata": {"name": name, "labels": {"set": "test"}}, "data": {"from": cluster.name()}});
    cluster
        .create(
            &format!("/api/v1/namespaces/{namespace}/configmaps"),
            &object,
        )
        .await
        .map(drop)
}

pub fn everywhere(namespace: &str) -> Value {
    json!({"type": "cm", "namespace": namespace, "labelSelector": "set in (test)", "operationScope": "all", "clusters": MEMBERS})
}

/// `cluster/name` of each item.
pub fn rows(list: &Value) -> Vec<String> {
    let rows = column(&list["items"], "/cluster")
        .into_iter()
        .zip(column(&list["items"], "/name"));
    rows.map(|(cluster, name)| format!("{cluster}/{name}"))
        .collect()
}

async fn clusters_are_listed_and_paged(world: &World, transport: Transport) -> Result<()> {
    let client = world.admin(transport).await?;
    let (mut clusters, mut token) = (Vec::new(), json!(""));
    while clusters.is_empty() || token != "" {
        let mut page = client
            .ok("ListClusters", json!({"pageSize": 2, "pageToken": token}))
            .await?;
        assert!(page["items"].as_array().unwrap().len() <= 2);
        clusters.append(page["items"].as_array_mut().unwrap());
        token = page["nextPageToken"].take();
    }
    clusters.retain(|cluster| cluster["name"].as_str().unwrap().starts_with("member"));
    assert_eq!(column(&json!(clusters), "/name"), MEMBERS);
    let version = world.member("member1").get("/version").await?["gitVersion"].take();
    assert_eq!(
        [
            &clusters[0]["ready"],
            &clusters[0]["mode"],
            &clusters[0]["version"]
        ],
        [&json!(true), &json!("push"), &version]
    );
    assert_eq!(
        client
            .ok("ListClusters", json!({"labelSelector": "no=such"}))
            .await?["items"],
        json!([])
    );
    Ok(())
}

async fn each_scope_reads_its_clusters(world: &World, transport: Transport) -> Result<()> {
    let namespace = seed(world, [&["k"], &["b", "a"], &[], &["a"]]).await?;
    let (client, all) = (world.admin(transport).await?, everywhere(&namespace));

    let list = client.ok("ListResources", all.clone()).await?;
    assert_eq!(
        rows(&list),
        ["Karmada/k", "member1/a", "member1/b", "member3/a"]
    );
    assert_eq!(
        column(&list["clusters"], "/name"),
        ["Karmada", "member1", "member2", "member3"]
    );
    assert_eq!(column(&list["clusters"], "/source"), ["live"; 4]);
    assert_eq!(
        [&list["partial"], &list["warnings"], &list["nextPageToken"]],
        [&json!(false), &json!([]), &json!("")]
    );

    let members = client
        .ok(
            "ListResources",
            with(&all, json!({"operationScope": "members", "clusters": []})),
        )
        .await?;
    assert_eq!(rows(&members), ["member1/a", "member1/b", "member3/a"]);
    let narrowed = json!({"operationScope": "members", "clusters": ["member3", "member1"], "fieldSelector": "metadata.name=a"});
    assert_eq!(
        rows(&client.ok("ListResources", with(&all, narrowed)).await?),
        ["member1/a", "member3/a"]
    );

    let by_default = client
        .ok(
            "ListResources",
            json!({"type": "cm", "namespace": namespace, "cluster": ["member1"]}),
        )
        .await?;
    assert_eq!(rows(&by_default), ["Karmada/k"]);
    assert!(
        by_default["warnings"][0]
            .as_str()
            .unwrap()
            .contains("operationScope")
    );
    Ok(())
}

async fn each_view_gives_its_part_of_the_object(world: &World, transport: Transport) -> Result<()> {
    let namespace = seed(world, [&[], &["a"], &[], &[]]).await?;
    let (client, all) = (world.admin(transport).await?, everywhere(&namespace));
    let stored = world
        .member("member1")
        .get(&format!("/api/v1/namespaces/{namespace}/configmaps/a"))
        .await?;

    let table = client.ok("ListResources", all.clone()).await?;
    assert_eq!(column(&table["columns"], "/name"), ["Name", "Data", "Age"]);
    let row = json!({"cluster": "member1", "namespace": namespace, "name": "a", "managed": false, "cells": ["a", 1, table["items"][0]["cells"][2]]});
    assert_eq!(table["items"], json!([row]));

    let metadata = &client
        .ok("ListResources", with(&all, json!({"view": "metadata"})))
        .await?["items"][0]["object"];
    assert_eq!(
        (&metadata["metadata"], &metadata["data"]),
        (&stored["metadata"], &Value::Null)
    );
    for spelling in ["ConfigMap", "configmaps", "configmap.v1."] {
        let full = client
            .ok(
                "ListResources",
                with(&all, json!({"view": "full", "type": spelling})),
            )
            .await?;
        assert_eq!(full["items"][0]["object"], stored);
    }
    Ok(())
}

async fn a_named_object_comes_from_each_cluster_that_has_it(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let namespace = seed(world, [&[], &["a"], &["b"], &["a"]]).await?;
    let client = world.admin(transport).await?;
    let request = json!({"type": "cm", "name": "a", "namespace": namespace, "operationScope": "all", "clusters": MEMBERS});

    let found = client.ok("GetResource", request.clone()).await?;
    assert_eq!(
        column(&found["items"], "/object/data/from"),
        ["member1", "member3"]
    );
    assert_eq!(found["partial"], false);
    assert_eq!(
        client
            .ok("GetResource", with(&request, json!({"view": "table"})))
            .await?["items"][1]["cells"][0],
        "a"
    );
    assert_problem(
        &client
            .problem("GetResource", with(&request, json!({"name": "c?watch=1"})))
            .await,
        404,
        "NOT_FOUND",
        "c?watch=1",
    );
    assert_problem(
        &client
            .problem("GetResource", with(&request, json!({"namespace": ""})))
            .await,
        404,
        "NOT_FOUND",
        r#"namespace "default""#,
    );
    let cluster_scoped = client
        .ok(
            "GetResource",
            with(&request, json!({"type": "ns", "name": "default"})),
        )
        .await?;
    assert_eq!(column(&cluster_scoped["items"], "/namespace"), [""; 4]);
    Ok(())
}

async fn bad_reads_name_their_cause(world: &World, transport: Transport) -> Result<()> {
    let (client, all) = (world.admin(transport).await?, everywhere("default"));
    for (changes, status, reason, mentions) in [
        (
            json!({"type": "configmapz"}),
            404,
            "TYPE_NOT_SERVED",
            "configmapz",
        ),
        (
            json!({"clusters": ["member1", "mars"]}),
            404,
            "CLUSTER_NOT_FOUND",
            "mars",
        ),
        (json!({"clusters": ["*"]}), 404, "CLUSTER_NOT_FOUND", "*"),
        (
            json!({"labelSelector": "a in b"}),
            400,
            "INVALID_ARGUMENT",
            "unable to parse",
        ),
        (
            json!({"fieldSelector": "spec.colour=red"}),
            400,
            "INVALID_ARGUMENT",
            "spec.colour",
        ),
        (
            json!({"namespace": "../.."}),
            400,
            "INVALID_ARGUMENT",
            "../..",
        ),
        (
            json!({"pageToken": "abc"}),
            400,
            "INVALID_ARGUMENT",
            "pageToken",
        ),
        (json!({"pageSize": -1}), 400, "INVALID_ARGUMENT", "pageSize"),
        (json!({"timeout": "1h"}), 400, "INVALID_ARGUMENT", "timeout"),
    ] {
        assert_problem(
            &client.problem("ListResources", with(&all, changes)).await,
            status,
            reason,
            mentions,
        );
    }
    let through_the_proxy = json!({"type": "clusters", "name": "member1/proxy/api/v1/secrets"});
    assert_problem(
        &client.problem("GetResource", through_the_proxy).await,
        400,
        "INVALID_ARGUMENT",
        "member1/proxy",
    );
    Ok(())
}

async fn failing_clusters_are_named_beside_the_others_rows(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let namespace = seed(world, [&["k"], &["a"], &["b"], &["c"]]).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let _faults = [
        tap.trap(Fault::Status(403), &["/member1/proxy"]),
        tap.trap(Fault::Status(503), &["/member2/proxy"]),
        tap.trap(Fault::HoldRequest, &["/member3/proxy"]),
    ];
    let all = with(&everywhere(&namespace), json!({"timeout": "4s"}));
    let absent = json!({"type": "cm", "name": "a", "namespace": namespace, "operationScope": "all", "clusters": ["member2"]});
    let (list, none, unsure) = tokio::join!(
        client.ok("ListResources", all.clone()),
        client.problem(
            "ListResources",
            with(&all, json!({"operationScope": "members"}))
        ),
        client.ok("GetResource", absent),
    );

    let (list, unsure) = (list?, unsure?);
    assert_eq!(
        (rows(&list), &list["partial"]),
        (vec!["Karmada/k".to_owned()], &json!(true))
    );
    assert_eq!(
        column(&list["clusters"], "/reason"),
        ["", "FORBIDDEN", "UNREACHABLE", "TIMED_OUT"]
    );
    assert_problem(
        &none,
        503,
        "NO_CLUSTER_ANSWERED",
        "member3: no answer within 4s",
    );
    assert_eq!(none["clusters"].as_array().unwrap().len(), 3);
    assert_eq!(
        (&unsure["items"], &unsure["partial"]),
        (&json!([]), &json!(true)),
        "the failed cluster might have it"
    );
    Ok(())
}

async fn the_clusters_are_asked_at_the_same_time(world: &World) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let traps = MEMBERS.map(|member| {
        tap.trap(
            Fault::HoldRequest,
            &[&format!("/{member}/proxy"), "/configmaps"],
        )
    });
    let release_once_all_are_waiting =
        async move { try_join_all(traps.iter().map(|trap| trap.sprung())).await };
    let request = with(&everywhere("default"), json!({"timeout": "5m"}));
    let (list, _) = tokio::try_join!(
        client.ok("ListResources", request),
        release_once_all_are_waiting
    )?;
    assert_eq!(list["partial"], false);
    Ok(())
}

async fn pages_hold_each_object_once_despite_writes(world: &World) -> Result<()> {
    let names = ["a", "a-b", "b", "c", "d", "e", "f"];
    let namespace = seed(world, [&names[..2], &names, &[], &names[..5]]).await?;
    let (client, all) = (world.admin(Transport::Rest).await?, everywhere(&namespace));
    // Without a selector the API servers count what remains, which lets a page ask fewer clusters.
    for request in [all.clone(), with(&all, json!({"labelSelector": ""}))] {
        for size in [1, 2, 3, 5, 7, 9] {
            let original = rows(&client.ok("ListResources", request.clone()).await?);
            let (mut seen, mut token) = (Vec::new(), json!(""));
            while seen.is_empty() || token != "" {
                let mut page = client
                    .ok(
                        "ListResources",
                        with(&request, json!({"pageSize": size, "pageToken": token})),
                    )
                    .await?;
                token = page["nextPageToken"].take();
                assert!(
                    rows(&page).len() == size || (token == "" && rows(&page).len() < size),
                    "{page}"
                );
                if seen.is_empty() {
                    add_config_map(world.member("member1"), &namespace, &world.unique("0")).await?;
                }
                seen.extend(rows(&page));
            }
            assert!(seen.is_sorted_by(|a, b| a < b), "{seen:?}");
            seen.retain(|row| original.contains(row));
            assert_eq!(seen, original, "pages of {size}");
        }
    }
    Ok(())
}

async fn a_member_that_is_down_is_unreachable_and_then_not_ready(world: &World) -> Result<()> {
    let (client, down) = (world.admin(Transport::Rest).await?, world.unique("down"));
    world
        .fleet
        .add_alias(&down, &format!("https://127.0.0.1:{}", ports::reserve()?))
        .await?;
    let status_in = |list: &Value| {
        list["clusters"]
            .as_array()
            .unwrap()
            .iter()
            .find(|status| status["name"] == down)
            .cloned()
            .unwrap()
    };
    let request = json!({"type": "ns", "operationScope": "members"});

    let named = client
        .ok(
            "ListResources",
            with(&request, json!({"clusters": ["member1", down]})),
        )
        .await?;
    assert_eq!(
        (&status_in(&named)["reason"], &named["partial"]),
        (&json!("UNREACHABLE"), &json!(true)),
        "{}",
        named["clusters"]
    );
    assert!(
        status_in(&named)["message"]
            .as_str()
            .unwrap()
            .contains("connection refused")
    );
    wait::until("Karmada to notice", || async {
        Ok(
            (status_in(&client.ok("ListResources", request.clone()).await?)["reason"]
                == "NOT_READY")
                .then_some(()),
        )
    })
    .await?;
    world.fleet.remove_alias(&down).await
}

async fn a_new_custom_resource_is_found_at_once(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let request = json!({"type": "gz", "operationScope": "all", "clusters": MEMBERS});
    assert_problem(
        &client.problem("ListResources", request.clone()).await,
        404,
        "TYPE_NOT_SERVED",
        "gz",
    );

    let member = world.member("member2");
    member
        .apply(include_str!("fixtures/gizmos.crd.yaml"))
        .await?;
    let gizmo = "{apiVersion: toys.example.com/v1, kind: Gizmo, metadata: {name: red, namespace: default}, spec: {teeth: 12}}";
    wait::until("the type to be served", || async {
        member.apply(gizmo).await.map(Some)
    })
    .await?;
    let list = client.ok("ListResources", request).await?;
    assert_eq!(
        (
            column(&list["columns"], "/name"),
            &list["items"][0]["cells"]
        ),
        (vec!["Name", "Teeth"], &json!(["red", 12]))
    );
    assert_eq!(
        column(&list["clusters"], "/reason"),
        ["TYPE_NOT_SERVED", "TYPE_NOT_SERVED", "", "TYPE_NOT_SERVED"]
    );
    Ok(())
}

async fn a_user_sees_only_what_their_rights_cover(world: &World) -> Result<()> {
    let (namespace, user) = (
        seed(world, [&["k"], &["a"], &["b"], &["c"]]).await?,
        world.unique("viewer"),
    );
    world.grant_proxy(&user, "member2", &["get"]).await?;
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]});
    world
        .grant(world.member("member2"), &user, &namespace, json!([rule]))
        .await?;
    let client = world.user(Transport::Rest, &user).await?;

    let list = client.ok("ListResources", everywhere(&namespace)).await?;
    assert_eq!(rows(&list), ["member2/b"]);
    assert_eq!(
        column(&list["clusters"], "/reason"),
        ["FORBIDDEN", "FORBIDDEN", "", "FORBIDDEN"]
    );
    assert_problem(
        &client.problem("ListResources", everywhere("default")).await,
        403,
        "FORBIDDEN",
        &user,
    );
    Ok(())
}
