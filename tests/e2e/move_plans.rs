//! What the plan of a move shows, and what it refuses.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        CreateMove: CreateMoveRequest => MoveResponse,
        DrainCluster: DrainClusterRequest => MoveResponse,
        FailBackCluster: FailBackClusterRequest => MoveResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            a_plan_shows_each_cluster_and_writes_nothing,
            bad_requests_name_their_cause
        ]
    );
    tests!(
        suite,
        [
            the_target_is_checked_for_namesakes_quota_and_storage,
            the_target_is_checked_for_room_on_real_karmada,
            a_refused_placement_edit_names_the_move_that_does_it_safely,
            a_drain_lists_what_cannot_move,
        ]
    );
}

async fn adopted(world: &World) -> Result<(App<'_>, Movable<'_>)> {
    let app = App::pair(world).await?;
    let it = Movable::of(world, &app.namespace).await?;
    it.client.run("CreateMigration", app.whole()).await?;
    Ok((app, it))
}

fn dry_run(fields: Value) -> Value {
    with(
        &json!({"from": ["member1"], "to": ["member2"], "dryRun": true}),
        fields,
    )
}

async fn a_plan_shows_each_cluster_and_writes_nothing(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (_app, it) = adopted(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let request = it.request("deploy/first", dry_run(json!({})));
    let plan = client.ok("CreateMove", request.clone()).await?;
    let clusters = json!([{"cluster": "member1", "before": 1, "certain": true}, {"cluster": "member2", "after": 1, "certain": true}]);
    assert_eq!(
        (
            column(&plan["moves"], "/object/name"),
            &plan["moves"][0]["clusters"]
        ),
        (vec!["first", "common"], &clusters)
    );
    let impact = plan["impact"].as_array().unwrap().iter().map(|entry| {
        format!(
            "{} {} {}",
            entry["cluster"], entry["object"]["name"], entry["fate"]
        )
        .replace('"', "")
    });
    assert_eq!(
        Vec::from_iter(impact),
        [
            "member1 first deleted",
            "member2 common created",
            "member2 first created"
        ]
    );
    assert_eq!(
        column(&plan["findings"], "/code"),
        ["NAMESPACE_CREATED", "TRAFFIC_NOT_SHIFTED"]
    );
    assert_eq!(column(&plan["skipped"], "/reason"), ["STILL_NEEDED"]);
    assert_eq!(
        (
            &client.ok("CreateMove", request).await?["planId"],
            tap.take_writes()
        ),
        (&plan["planId"], vec![])
    );

    let selection = client
        .ok("CreateMove", dry_run(json!({"namespace": it.namespace})))
        .await?;
    assert_eq!(
        (
            column(&selection["moves"], "/object/name"),
            &selection["skipped"]
        ),
        (vec!["first", "second", "common"], &json!([]))
    );
    Ok(())
}

async fn bad_requests_name_their_cause(world: &World, transport: Transport) -> Result<()> {
    let ((_app, it), client) = (adopted(world).await?, world.admin(transport).await?);
    let first = |fields| it.request("deploy/first", dry_run(fields));
    for (request, status, mentions) in [
        (dry_run(json!({})), 400, "give either workload"),
        (
            first(json!({"from": [], "to": []})),
            400,
            "give from, to or both",
        ),
        (
            first(json!({"to": ["member1"]})),
            400,
            "both left and gone to",
        ),
        (first(json!({"to": ["membre2"]})), 404, "membre2"),
        (
            first(json!({"from": ["member3"]})),
            400,
            "does not place Deployment",
        ),
        (first(json!({"timeout": "0s"})), 400, "timeout"),
        (first(json!({"to": []})), 409, "leaves it no other cluster"),
        (
            first(json!({"from": [], "to": [], "placement": listed_in(&["membre2"])})),
            409,
            "CANNOT_MOVE",
        ),
        (
            first(json!({"from": [], "to": [], "placement": "member2"})),
            400,
            "placement must be a mapping",
        ),
        (it.request("deploy/third", dry_run(json!({}))), 404, "third"),
        (
            it.request("cm/common", dry_run(json!({}))),
            409,
            "uses it; move the workload",
        ),
        (
            dry_run(json!({"namespace": it.namespace, "labelSelector": "app=none"})),
            404,
            "places nothing",
        ),
    ] {
        let problem = client.problem("CreateMove", request).await;
        assert_eq!(problem["status"], status, "{problem}");
        assert_mentions(&problem["detail"], mentions);
    }
    let drain = client
        .problem(
            "DrainCluster",
            json!({"name": "member1", "parallelism": 101, "dryRun": true}),
        )
        .await;
    assert_problem(&drain, 400, "INVALID_ARGUMENT", "parallelism");
    let stranger = world.user(transport, "nobody").await?;
    assert_problem(
        &stranger.problem("CreateMove", first(json!({}))).await,
        403,
        "FORBIDDEN",
        "nobody",
    );
    assert_problem(
        &stranger
            .problem("FailBackCluster", json!({"name": "member1"}))
            .await,
        403,
        "FORBIDDEN",
        "nobody",
    );
    Ok(())
}

async fn the_target_is_checked_for_namesakes_quota_and_storage(world: &World) -> Result<()> {
    let ((app, it), target) = (adopted(world).await?, world.member("member2"));
    let class = world.unique("class");
    let stored = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class}, "provisioner": "example.com/none"});
    app.member.apply_object(&stored).await?;
    let mut db = workload("StatefulSet", "db", 2);
    db["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([]);
    let size = json!({"requests": {"storage": "1Gi"}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": size}}]);
    it.deploy(db, listed_in(&["member1"]), json!({})).await?;
    wait::until("db to run", || async {
        Ok((it.layout().await?["db"] == "member1:2").then_some(()))
    })
    .await?;

    crate::joining::create_namespace(target, &it.namespace).await?;
    let own = "{apiVersion: v1, kind: ConfigMap, metadata: {name: common, namespace: NAMESPACE}}\n---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: few, namespace: NAMESPACE}, spec: {hard: {pods: 3}}}";
    app.apply(target, own).await?;
    let refusal = it
        .client
        .problem("CreateMove", dry_run(json!({"namespace": it.namespace})))
        .await;
    for expected in [
        "has its own ConfigMap",
        "pods (4 needed, 3 free)",
        &format!("has no storage class {class}"),
        "SECOND_WRITER",
        "DATA_NOT_MOVED",
    ] {
        assert_mentions(&refusal["findings"], expected);
    }

    app.apply(target, &workload("Deployment", "first", 0).to_string())
        .await?;
    let refusal = it
        .client
        .problem("CreateMove", it.request("deploy/first", dry_run(json!({}))))
        .await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "member2 has an object of that name already",
    );
    Ok(())
}

async fn the_target_is_checked_for_room_on_real_karmada(world: &World) -> Result<()> {
    let it = Movable::new(world).await?;
    let mut web = workload("Deployment", "web", 2);
    web["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"example.com/gpu": 2}});
    it.deploy(web, listed_in(&["member1"]), json!({})).await?;
    wait::until("web to arrive", || async {
        Ok(it.layout().await?["web"].as_str().map(drop))
    })
    .await?;
    let refusal = it
        .client
        .problem("CreateMove", it.request("deploy/web", dry_run(json!({}))))
        .await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "TARGET_LACKS_ROOM: member2 has too little example.com/gpu (4 needed, 0 free)",
    );
    Ok(())
}

async fn a_refused_placement_edit_names_the_move_that_does_it_safely(world: &World) -> Result<()> {
    let (_app, it) = adopted(world).await?;
    let place_in = |cluster| {
        let patch = json!({"spec": {"placement": listed_in(&[cluster])}}).to_string();
        let edit = json!({"type": "propagationpolicy", "name": "first-deployment", "namespace": it.namespace, "patch": patch});
        it.client.problem("PatchResource", edit)
    };
    // The advice must never be to withdraw the only copy: not for a misspelt name, nor for a member without the namespace.
    assert_mentions(
        &place_in("membr2").await["findings"],
        "POST /v1/moves and name the clusters",
    );
    let refusal = place_in("member2").await;
    let advice = column(&refusal["findings"], "/message")
        .into_iter()
        .find_map(|message| message.split_once("POST /v1/moves "))
        .unwrap()
        .1;
    let plan = it
        .client
        .ok(
            "CreateMove",
            with(&serde_json::from_str(advice)?, json!({"dryRun": true})),
        )
        .await?;
    assert_eq!(
        plan["moves"][0]["placement"]["clusterAffinity"],
        json!({"clusterNames": ["member2"]})
    );
    Ok(())
}

async fn a_drain_lists_what_cannot_move(world: &World) -> Result<()> {
    let (app, it) = adopted(world).await?;
    app.apply(
        app.member,
        &deployment("legacy", json!([{"name": "main", "image": "web:1"}])).to_string(),
    )
    .await?;
    let mut agent = deployment("agent", json!([{"name": "main", "image": "agent:1"}]));
    agent["kind"] = "DaemonSet".into();
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    it.deploy(agent, listed_in(&["member1"]), json!({})).await?;
    app.until_works(true, "agent:1").await?;
    crate::pausing::pause(&it.client, it.request("deploy/second", json!({}))).await?;

    // The cordon is judged for the whole member, where other tests are at work.
    let plan = async |to: &[&str]| {
        let request =
            json!({"name": "member1", "namespaces": [it.namespace], "to": to, "dryRun": true});
        let plan = it
            .client
            .call("DrainCluster", request)
            .await
            .unwrap_or_else(|mut refusal| refusal["plan"].take());
        let mut findings = plan["findings"].as_array().unwrap().iter();
        let obstacle = findings.find(|finding| {
            finding["object"]["namespace"] == it.namespace && finding["severity"] != "warning"
        });
        assert_eq!(obstacle, None, "{plan}");
        plan
    };
    let skipped = |plan: &Value| {
        let each = column(&plan["skipped"], "/object/name")
            .into_iter()
            .zip(column(&plan["skipped"], "/reason"));
        each.filter(|(name, _)| *name != "common")
            .collect::<Value>()
    };
    let expected = json!({"agent": "DAEMON_SET", "second": "PAUSED", "legacy": "UNMANAGED"});
    assert_eq!(
        skipped(&plan(&[]).await),
        with(&expected, json!({"first": "PINNED"}))
    );
    let plan = plan(&["member2"]).await;
    assert_eq!(
        (skipped(&plan), &plan["moves"][0]["object"]["name"]),
        (expected, &json!("first"))
    );
    crate::pausing::resume(&it.client, it.request("deploy/second", json!({})))
        .await
        .map(drop)
}
