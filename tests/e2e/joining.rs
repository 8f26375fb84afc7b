//! Showing, joining and unjoining clusters.

use karmada_gateway_sandbox::Cluster;

use crate::pausing::web;
use crate::support::*;

pub const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const ACCOUNTS: &str = "/api/v1/namespaces/karmada-cluster/serviceaccounts";
const SECRETS: &str = "/api/v1/namespaces/karmada-cluster/secrets";

pub fn register(suite: &mut Suite) {
    rpcs! {
        GetCluster: GetClusterRequest => Cluster,
        JoinCluster: JoinClusterRequest => JoinClusterResponse,
        UnjoinCluster: UnjoinClusterRequest => UnjoinClusterResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            a_cluster_is_shown_with_what_is_placed_there,
            a_join_is_refused_before_anything_is_made
        ]
    );
    tests!(
        suite,
        [
            rights_and_the_operators_list_are_checked_before_anything_is_dialled,
            a_clusters_capacity_is_shown_on_real_karmada
        ]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [
            a_join_that_fails_removes_what_it_made,
            a_joined_cluster_takes_workloads_and_keeps_them_when_it_is_unjoined,
            an_unjoin_deletes_only_when_asked_and_says_what,
            a_retry_of_an_unjoins_last_step_keeps_what_was_seen_in_the_member,
            a_binding_that_cannot_do_without_the_member_does_not_stall_its_unjoin_on_real_karmada,
            an_unreachable_member_shows_its_pending_deletions_and_is_unjoined_untouched,
        ]
    );
}

fn request(name: &str, cluster: &Cluster) -> Result<Value> {
    Ok(json!({"name": name, "kubeconfig": std::fs::read_to_string(cluster.kubeconfig())?}))
}

/// Joins the spare cluster under a new name, and waits until workloads can be placed there.
pub async fn join_spare(world: &World, client: &Client, fields: Value) -> Result<String> {
    let name = world.unique("spare");
    let joined = client
        .ok(
            "JoinCluster",
            with(&request(&name, world.spare().await?)?, fields),
        )
        .await?;
    assert_eq!(joined["cluster"]["ready"], true, "{joined}");
    let through_proxy = format!("{CLUSTERS}/{name}/proxy/api/v1/namespaces/default");
    wait::until("the proxy to work, and the taints to go", || async {
        let is_free = client.ok("GetCluster", json!({"name": name})).await?["taints"] == json!([]);
        Ok(world
            .plane()
            .get_opt(&through_proxy)
            .await?
            .filter(|_| is_free))
    })
    .await?;
    Ok(name)
}

/// The request that unjoins the spare cluster the quick way.
fn clearing(name: &str) -> Value {
    let accept = [
        "ONLY_COPY",
        "UNMANAGED_DELETED",
        "BREACHES_PAUSE",
        "SECOND_WRITER",
    ];
    json!({"name": name, "deleteWorkloads": true, "accept": accept})
}

pub async fn clear_spare(client: &Client, name: &str) -> Result<Value> {
    client.run("UnjoinCluster", clearing(name)).await
}

pub async fn create_namespace(cluster: &Cluster, name: &str) -> Result<()> {
    cluster
        .create("/api/v1/namespaces", &json!({"metadata": {"name": name}}))
        .await
        .map(drop)
}

pub async fn until_in_spare(
    world: &World,
    sent: &Propagated<'_>,
    name: &str,
    test: impl Fn(&Value) -> bool,
) -> Result<Value> {
    let spare = world.spare().await?;
    wait::until(
        &format!("{name} to change in the spare cluster"),
        || async {
            Ok(Some(spare.get_opt(&sent.path(name)).await?.unwrap_or_default()).filter(&test))
        },
    )
    .await
}

pub async fn uids(cluster: &Cluster, path: &str) -> Result<Vec<String>> {
    Ok(column(&cluster.get(path).await?["items"], "/metadata/uid")
        .into_iter()
        .map(str::to_owned)
        .collect())
}

fn about<'a>(rows: &'a Value, sent: &Propagated<'_>, pointer: &str) -> Vec<&'a Value> {
    let is_ours = |row: &&Value| {
        [&row["object"]["namespace"], &row["object"]["name"]].contains(&&json!(sent.namespace))
    };
    rows.as_array()
        .unwrap()
        .iter()
        .filter(is_ours)
        .map(|row| row.pointer(pointer).unwrap())
        .collect()
}

async fn a_cluster_is_shown_with_what_is_placed_there(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(transport).await?);
    let shown = client.ok("GetCluster", json!({"name": "member2"})).await?;
    assert_eq!(
        json!([shown["ready"], shown["mode"], shown["endpoint"]]),
        json!([true, "push", world.member("member2").server()])
    );
    assert_eq!(about(&shown["placed"], &sent, "/replicas"), [2]);
    assert_eq!(
        shown["placedCount"],
        shown["placed"].as_array().unwrap().len()
    );

    assert_problem(
        &client
            .problem("GetCluster", json!({"name": "membr2"}))
            .await,
        404,
        "CLUSTER_NOT_FOUND",
        "member2",
    );

    let viewer = world.unique("viewer");
    world.grant(world.plane(), &viewer, "", json!([{"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "verbs": ["get"]}])).await?;
    let limited = world
        .user(transport, &viewer)
        .await?
        .ok("GetCluster", json!({"name": "member2"}))
        .await?;
    assert_eq!(
        json!([
            limited["placedCount"],
            limited["placed"],
            limited["warnings"].as_array().unwrap().len()
        ]),
        json!([null, null, 1])
    );
    Ok(())
}

async fn a_join_is_refused_before_anything_is_made(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (client, member) = (world.admin(transport).await?, world.member("member1"));
    let good = request(&world.unique("twin"), member)?;
    let mut plugin: Value = serde_saphyr::from_str(good["kubeconfig"].as_str().unwrap())?;
    plugin["users"][0]["user"]["exec"] =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "true"});
    let mut broken = plugin.clone();
    broken["users"][0]["user"] = json!({"token": "two\nlines"});
    for (fields, status, reason, mentions) in [
        (
            json!({"kubeconfig": broken.to_string()}),
            400,
            "INVALID_ARGUMENT",
            "line break",
        ),
        (
            json!({"name": "member2"}),
            409,
            "ALREADY_EXISTS",
            "called member2",
        ),
        (json!({}), 409, "ALREADY_EXISTS", "already, as member1"),
        (
            json!({"name": "Not_a_label"}),
            400,
            "INVALID_ARGUMENT",
            "lower-case",
        ),
        (
            json!({"context": "other"}),
            400,
            "INVALID_ARGUMENT",
            "no context \"other\"",
        ),
        (
            json!({"kubeconfig": ""}),
            400,
            "INVALID_ARGUMENT",
            "one kubeconfig",
        ),
        (
            json!({"kubeconfig": plugin.to_string()}),
            400,
            "INVALID_ARGUMENT",
            "would run a plugin",
        ),
    ] {
        assert_problem(
            &client.problem("JoinCluster", with(&good, fields)).await,
            status,
            reason,
            mentions,
        );
    }
    assert_eq!(
        member
            .get_opt(&format!(
                "{ACCOUNTS}/karmada-{}",
                good["name"].as_str().unwrap()
            ))
            .await?,
        None
    );
    Ok(())
}

async fn rights_and_the_operators_list_are_checked_before_anything_is_dialled(
    world: &World,
) -> Result<()> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let mut join = request("bait", world.member("member1"))?;
    let server = format!("https://{}", listener.local_addr()?);
    join["kubeconfig"] = join["kubeconfig"]
        .as_str()
        .unwrap()
        .replace(world.member("member1").server(), &server)
        .into();

    let stranger = world.user(Transport::Rest, "nobody").await?;
    assert_problem(
        &stranger.problem("JoinCluster", join.clone()).await,
        403,
        "FORBIDDEN",
        "create clusters",
    );
    assert_problem(
        &stranger
            .problem("UnjoinCluster", json!({"name": "member1", "dryRun": true}))
            .await,
        403,
        "FORBIDDEN",
        "clusters",
    );
    let mut home = world.home(Database::Sqlite).await?;
    home.args
        .push("--join-endpoints=10.0.0.0/8,*.example.com".to_owned());
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    assert_problem(
        &client.problem("JoinCluster", join).await,
        403,
        "FORBIDDEN",
        "--join-endpoints",
    );
    assert!(listener.accept().is_err(), "the endpoint was dialled");
    Ok(())
}

async fn a_join_that_fails_removes_what_it_made(world: &World) -> Result<()> {
    let ((tap, _gateway, client), spare) =
        (world.tapped(Transport::Rest).await?, world.spare().await?);
    let join = request("doomed", spare)?;
    let _trap = tap.trap(Fault::Status(403), &["POST ", "/clusters?", "Strict {"]);
    assert_problem(
        &client.problem("JoinCluster", join.clone()).await,
        403,
        "FORBIDDEN",
        "all that the join had made is removed",
    );
    for path in [
        format!("{ACCOUNTS}/karmada-doomed"),
        format!("{ROLES}/karmada-controller-manager:karmada-doomed"),
    ] {
        assert_eq!(spare.get_opt(&path).await?, None);
    }
    assert_eq!(
        world.plane().get_opt(&format!("{SECRETS}/doomed")).await?,
        None
    );

    world
        .plane()
        .create(SECRETS, &json!({"metadata": {"name": "doomed"}}))
        .await?;
    assert_problem(
        &client
            .problem("JoinCluster", with(&join, json!({"dryRun": true})))
            .await,
        409,
        "REFUSED",
        "STALE_SECRET",
    );
    world.plane().delete(&format!("{SECRETS}/doomed")).await
}

async fn a_joined_cluster_takes_workloads_and_keeps_them_when_it_is_unjoined(
    world: &World,
) -> Result<()> {
    let (spare, home, tap) = (
        world.spare().await?,
        world.home(Database::Postgres).await?,
        Tap::start(world).await?,
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, Transport::Grpc, &[]).await?;
    let (sent, legacy) = (
        Propagated::with_managed_namespace(world).await?,
        Propagated::new(world).await?,
    );
    let labels = json!({"labels": {"for": sent.namespace}});
    let placement = json!({"placement": {"clusterAffinity": {"labelSelector": {"matchLabels": labels["labels"]}}}, "conflictResolution": "Overwrite"});
    for space in [&sent, &legacy] {
        space.place("web", &[], placement.clone()).await?;
        space
            .put(world.plane(), Propagated::deployment("web"))
            .await?;
    }
    create_namespace(spare, &legacy.namespace).await?;
    legacy.put(spare, Propagated::deployment("web")).await?;
    let preview = with(
        &request("preview", spare)?,
        with(&labels, json!({"dryRun": true})),
    );
    wait::until("the bindings", || async {
        Ok(client
            .call("JoinCluster", preview.clone())
            .await
            .err()
            .filter(|it| it.to_string().contains("WOULD_OVERWRITE")))
    })
    .await?;
    world.plane().delete(&legacy.path("web")).await?;
    let plan = wait::until("the namesake's binding to go", || async {
        Ok(client.call("JoinCluster", preview.clone()).await.ok())
    })
    .await?;
    assert_eq!(
        about(&plan["arrivals"], &sent, "/object/kind"),
        ["Namespace", "Deployment"]
    );
    assert_eq!(
        world
            .plane()
            .get_opt(&format!("{CLUSTERS}/preview"))
            .await?,
        None
    );

    let name = join_spare(world, &client, labels).await?;
    let secret = world.plane().get(&format!("{SECRETS}/{name}")).await?;
    assert_eq!(secret["metadata"]["ownerReferences"][0]["name"], name);
    until_in_spare(world, &sent, "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    sent.put(spare, Propagated::deployment("local")).await?;
    until_in_spare(world, &sent, "local", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    // A release would write this pending change, and a deletion would remove the workload.
    crate::pausing::pause(&client, sent.workload("web", json!({}))).await?;
    sent.release("web", "2").await?;
    let paths = [
        "/api/v1/namespaces".to_owned(),
        sent.path("").trim_end_matches('/').to_owned(),
        format!("/api/v1/namespaces/{}/pods", sent.namespace),
    ];
    let all_uids =
        async || futures::future::try_join_all(paths.iter().map(|path| uids(spare, path))).await;
    let before = all_uids().await?;

    let unjoin = json!({"name": name});
    let plan = client
        .ok("UnjoinCluster", with(&unjoin, json!({"dryRun": true})))
        .await?;
    assert_eq!(about(&plan["impact"], &sent, "/fate"), ["released"; 2]);
    let job = client.ok("UnjoinCluster", unjoin.clone()).await?;
    wait::until("the fence", || async {
        Ok(
            world.plane().get(&format!("{SECRETS}/{name}")).await?["data"]
                .get("withheld-token")
                .map(drop),
        )
    })
    .await?;
    assert_eq!(
        client
            .ended(&client.ok("CancelJob", json!({"id": job["id"]})).await?)
            .await?["state"],
        "cancelled"
    );
    assert_eq!(
        world.plane().get(&format!("{SECRETS}/{name}")).await?["data"],
        secret["data"]
    );

    let trap = tap.trap(
        Fault::HoldAnswer,
        &["DELETE ", &format!("/clusters/{name} "), r#""dryRun":[]"#],
    );
    let job = client.ok("UnjoinCluster", unjoin).await?;
    trap.sprung().await?;
    gateway.process().kill();
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let job = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ended(&job)
        .await?;
    assert_eq!(job["state"], "succeeded", "{job}");
    assert_eq!(about(&job["objects"], &sent, "/message"), ["same UID"; 2]);
    let now = all_uids().await?;
    assert!(before[0].iter().every(|uid| now[0].contains(uid)) && before[1..] == now[1..]);
    let namespace = spare
        .get(&format!("/api/v1/namespaces/{}", sent.namespace))
        .await?;
    assert_eq!(namespace["status"]["phase"], "Active");
    assert_eq!(
        spare.get(&sent.path("web")).await?["metadata"]["labels"],
        json!({"app": "web"})
    );
    assert_gone(world, &name).await
}

async fn a_clusters_capacity_is_shown_on_real_karmada(world: &World) -> Result<()> {
    let shown = world
        .admin(Transport::Grpc)
        .await?
        .ok("GetCluster", json!({"name": "member2"}))
        .await?;
    assert_eq!(
        json!([
            shown["capacity"]["nodes"],
            shown["capacity"]["cpuAllocatableMillicores"]
        ]),
        json!([1, 60_500])
    );
    Ok(())
}

async fn assert_gone(world: &World, name: &str) -> Result<()> {
    for path in [
        format!("{CLUSTERS}/{name}"),
        format!("{SECRETS}/{name}"),
        format!("/api/v1/namespaces/karmada-es-{name}"),
    ] {
        assert_eq!(world.plane().get_opt(&path).await?, None);
    }
    let spare = world.spare().await?;
    wait::until("Karmada's accounts to go", || async {
        let has_role = spare
            .get_opt(&format!("{ROLES}/karmada-impersonator"))
            .await?
            .is_some();
        let accounts = spare.get(ACCOUNTS).await?;
        let is_karmadas =
            |it: &&str| ["karmada-impersonator", &format!("karmada-{name}")].contains(it);
        Ok((!has_role
            && !column(&accounts["items"], "/metadata/name")
                .iter()
                .any(is_karmadas))
        .then_some(()))
    })
    .await
}

/// A client that has only what `rbac` prints for an admin.
async fn fleet_admin(world: &World) -> Result<Client> {
    let user = world.unique("admin");
    for (cluster, place) in [(world.plane(), "karmada"), (world.spare().await?, "member")] {
        cluster
            .apply(
                &rbac(&[
                    "--role=admin",
                    "--user",
                    &user,
                    "--team",
                    &user,
                    "--for",
                    place,
                ])
                .await?,
            )
            .await?;
    }
    let client = world.user(Transport::Rest, &user).await?;
    wait::until("the grant to hold", || async {
        client
            .ok("GetCluster", json!({"name": "member1"}))
            .await
            .map(Some)
    })
    .await?;
    Ok(client)
}

/// Karmada's scheduler leaves such a binding as it is.
async fn a_binding_that_cannot_do_without_the_member_does_not_stall_its_unjoin_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (client, spread) = (fleet_admin(world).await?, Propagated::new(world).await?);
    let name = join_spare(world, &client, json!({})).await?;
    create_namespace(world.spare().await?, &spread.namespace).await?;
    let placement = json!({"clusterAffinity": {"clusterNames": [name, "member1"]}, "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 2, "maxGroups": 2}]});
    spread
        .place("web", &[], json!({"placement": placement}))
        .await?;
    spread
        .put(world.plane(), Propagated::deployment("web"))
        .await?;
    until_in_spare(world, &spread, "web", |live| !live.is_null()).await?;
    let job = clear_spare(&client, &name).await?;
    assert_eq!(about(&job["objects"], &spread, "/state"), ["deleted"]);
    assert_gone(world, &name).await
}

async fn an_unjoin_deletes_only_when_asked_and_says_what(world: &World) -> Result<()> {
    let (spare, client) = (world.spare().await?, fleet_admin(world).await?);
    let name = join_spare(world, &client, json!({})).await?;
    let (doomed, kept) = (
        Propagated::with_managed_namespace(world).await?,
        Propagated::new(world).await?,
    );
    create_namespace(spare, &kept.namespace).await?;
    for (space, preserves) in [(&doomed, false), (&kept, true)] {
        space
            .place(
                "web",
                &[&name],
                json!({"preserveResourcesOnDeletion": preserves}),
            )
            .await?;
        space
            .put(world.plane(), Propagated::deployment("web"))
            .await?;
        until_in_spare(world, space, "web", |live| {
            live["status"]["readyReplicas"] == 2
        })
        .await?;
    }
    doomed.put(spare, Propagated::deployment("local")).await?;

    let uid = spare.get(&kept.path("web")).await?["metadata"]["uid"].take();

    let refusal = client
        .problem(
            "UnjoinCluster",
            json!({"name": name, "deleteWorkloads": true}),
        )
        .await;
    assert_eq!(
        about(&refusal["findings"], &doomed, "/code"),
        ["UNMANAGED_DELETED", "ONLY_COPY"]
    );
    let job = clear_spare(&client, &name).await?;
    assert_eq!(
        [
            about(&job["objects"], &doomed, "/state"),
            about(&job["objects"], &kept, "/state")
        ],
        [vec!["deleted"; 2], vec!["released"]]
    );
    until_in_spare(world, &doomed, "local", Value::is_null).await?;
    assert_eq!(spare.get(&kept.path("web")).await?["metadata"]["uid"], uid);
    assert_gone(world, &name).await
}

async fn a_retry_of_an_unjoins_last_step_keeps_what_was_seen_in_the_member(
    world: &World,
) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let name = join_spare(world, &client, json!({})).await?;
    let sent = Propagated::new(world).await?;
    create_namespace(world.spare().await?, &sent.namespace).await?;
    sent.place(
        "web",
        &[&name],
        json!({"preserveResourcesOnDeletion": true}),
    )
    .await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    until_in_spare(world, &sent, "web", Value::is_object).await?;

    let trap = tap.trap(
        Fault::Status(400),
        &["DELETE /api/v1/namespaces/karmada-cluster/secrets/"],
    );
    let failed = client
        .ended(&client.ok("UnjoinCluster", clearing(&name)).await?)
        .await?;
    drop(trap);
    let retried = client.run("RetryJob", json!({"id": failed["id"]})).await?;
    assert_eq!(named(&failed["steps"], "finish")["state"], "failed");
    assert_eq!(about(&retried["objects"], &sent, "/state"), ["released"]);
    assert_gone(world, &name).await
}

async fn an_unreachable_member_shows_its_pending_deletions_and_is_unjoined_untouched(
    world: &World,
) -> Result<()> {
    let (spare, client) = (world.spare().await?, world.admin(Transport::Grpc).await?);
    let (name, sent) = (
        join_spare(world, &client, json!({})).await?,
        Propagated::new(world).await?,
    );
    create_namespace(spare, &sent.namespace).await?;
    sent.place("web", &[&name], json!({})).await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    let uid = until_in_spare(world, &sent, "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?["metadata"]["uid"]
        .take();

    let (cluster, unjoin) = (format!("{CLUSTERS}/{name}"), json!({"name": name}));
    // It accepts connections and closes them, and keeps the port from being anyone else's.
    let dead = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("https://{}", dead.local_addr()?);
    let _closing = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        while dead.accept().await.is_ok() {}
    }));
    world
        .plane()
        .merge_patch(&cluster, &json!({"spec": {"apiEndpoint": endpoint}}))
        .await?;
    world.plane().delete(&sent.path("web")).await?;
    wait::until("the deletion to be pending", || async {
        Ok((about(
            &client.ok("GetCluster", unjoin.clone()).await?["pendingDeletions"],
            &sent,
            "/fate",
        ) == ["deleted"])
        .then_some(()))
    })
    .await?;

    world
        .plane()
        .merge_patch(&cluster, &json!({"spec": {"syncMode": "Pull"}}))
        .await?;
    assert_problem(
        &client.problem("UnjoinCluster", unjoin.clone()).await,
        409,
        "REFUSED",
        "karmadactl unregister",
    );
    world
        .plane()
        .merge_patch(&cluster, &json!({"spec": {"syncMode": "Push"}}))
        .await?;
    assert_problem(
        &client
            .problem(
                "UnjoinCluster",
                with(&unjoin, json!({"deleteWorkloads": true})),
            )
            .await,
        409,
        "REFUSED",
        "CLUSTER_UNREACHABLE",
    );
    assert_problem(
        &client.problem("UnjoinCluster", unjoin.clone()).await,
        409,
        "REFUSED",
        "CLUSTER_NOT_TIDIED",
    );
    let job = client
        .run(
            "UnjoinCluster",
            with(&unjoin, json!({"accept": ["CLUSTER_NOT_TIDIED"]})),
        )
        .await?;
    assert_eq!(about(&job["objects"], &sent, "/state"), ["unconfirmed"]);
    assert_eq!(
        (
            world.plane().get_opt(&cluster).await?,
            &spare.get(&sent.path("web")).await?["metadata"]["uid"]
        ),
        (None, &uid)
    );
    Ok(())
}
