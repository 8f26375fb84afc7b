//! A team with only the rights that `rbac` printed, beside a second team and a member that are none of its business.

use crate::migration_faults::{rejected, until_admits};
use crate::pausing::{by_id, pause, resume};
use crate::rollouts::at_rest;
use crate::support::*;

/// In every name and value of the second team's.
const MARK: &str = "zebra";
const SECRETS: [&str; 2] = [MARK, "member3"];

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            an_app_lives_its_life_and_nothing_of_the_neighbours_shows,
            an_app_moves_too_and_nothing_of_the_neighbours_shows_on_real_karmada,
            a_team_pauses_and_releases_its_share_of_a_cluster_wide_policy,
            a_team_leaves_a_migration_that_its_member_rejects,
            a_colleague_approves_and_a_neighbour_cannot_even_look,
            a_member_out_of_reach_cannot_be_told_from_none,
            an_admins_pause_tells_a_team_of_no_other_member,
        ]
    );
}

/// The second team's namespace, with a Deployment of these labels.
async fn neighbours(world: &World, labels: Value) -> Result<String> {
    let namespace = world.unique(MARK);
    let metadata = json!({"name": namespace, "labels": {"namespace.karmada.io/skip-auto-propagation": "true"}});
    for cluster in world.fleet.members().iter().chain([world.plane()]) {
        cluster
            .create("/api/v1/namespaces", &json!({"metadata": metadata}))
            .await?;
    }
    let mut app = deployment(
        MARK,
        json!([{"name": "main", "image": "zebra:1", "env": variables("TOKEN=zebra-token")}]),
    );
    (app["metadata"]["namespace"], app["metadata"]["labels"]) = (json!(namespace), labels);
    world.plane().apply_object(&app).await?;
    Ok(namespace)
}

async fn until_running(world: &World, member: &str, namespace: &str, name: &str) -> Result<()> {
    let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
    wait::until(&format!("{name} to run in {member}"), || {
        world.member(member).get_opt(&path)
    })
    .await
    .map(drop)
}

async fn an_app_lives_its_life_and_nothing_of_the_neighbours_shows(world: &World) -> Result<()> {
    life(world, false).await
}

async fn an_app_moves_too_and_nothing_of_the_neighbours_shows_on_real_karmada(
    world: &World,
) -> Result<()> {
    life(world, true).await
}

async fn life(world: &World, moves: bool) -> Result<()> {
    let manifests = |region: &str| {
        let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "NAMESPACE"}, "stringData": {"password": PASSWORD[0]}});
        let main = json!({"name": "main", "image": "web:1", "env": variables(&format!("REGION={region}")), "envFrom": [{"secretRef": {"name": "login"}}]});
        format!("{login}\n---\n{}", deployment("web", json!([main])))
    };
    let apps = App::twins(world, [(&manifests("eu"), 1), (&manifests("us"), 1)]).await?;
    let (app, namespace) = (&apps[0], apps[0].namespace.as_str());
    let other = neighbours(world, json!({})).await?;
    let placement = json!({"resourceSelectors": [Propagated::selector(MARK)], "placement": listed_in(&["member1", "member3"])});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": MARK, "namespace": other}, "spec": placement});
    world.plane().apply_object(&policy).await?;
    until_running(world, "member1", &other, MARK).await?;
    let admin = world.admin(Transport::Rest).await?;
    let theirs = pause(
        &admin,
        json!({"policy": {"namespace": other, "name": MARK}, "reason": "zebra day"}),
    )
    .await?;

    let ann = Team::new(world, "operator", namespace).await?;
    let diagnosis = ann
        .ok(
            "Diagnose",
            json!({"role": "operator", "namespace": namespace}),
        )
        .await?;
    assert_eq!(diagnosis["ok"], true, "{diagnosis}");
    let web = |fields| {
        with(
            &json!({"type": "deploy", "name": "web", "namespace": namespace}),
            fields,
        )
    };
    let workload = |fields| with(&json!({"workload": web(json!({}))}), fields);
    let running = async |expected: Value| {
        wait::until(&format!("the members to run {expected}"), || async {
            let mut seen = Vec::new();
            for app in &apps {
                seen.push(containers(
                    &app.member
                        .get_opt(&app.deployment("web"))
                        .await?
                        .unwrap_or_default(),
                ));
            }
            anyhow::ensure!(json!(seen) == expected, "they run {seen:?}");
            Ok(Some(()))
        })
        .await
    };

    // Read, and migrate one member after the other.
    let everywhere = json!({"namespace": namespace, "operationScope": "all"});
    let pods = ann
        .ok("ListResources", with(&everywhere, json!({"type": "pods"})))
        .await?;
    assert_eq!(
        (column(&pods["items"], "/cluster"), &pods["partial"]),
        (vec!["member1", "member2"], &json!(false))
    );
    assert_eq!(
        column(&ann.ok("ListClusters", json!({})).await?["items"], "/name"),
        ["member1", "member2"]
    );
    ann.ok(
        "TopPods",
        with(&everywhere, json!({"operationScope": "members"})),
    )
    .await?;
    let mut migrations = Vec::new();
    for app in &apps {
        migrations.push(ann.run("CreateMigration", app.whole()).await?);
        assert_eq!(app.managed().await?, ["deployments/web", "secrets/login"]);
    }
    let trace = ann.ok("TraceResource", web(json!({}))).await?;
    assert_eq!(
        (column(&trace["clusters"], "/state"), &trace["partial"]),
        (vec!["applied"; 2], &json!(false))
    );
    ann.ok(
        "DescribeResource",
        web(json!({"operationScope": "members", "cluster": "member1"})),
    )
    .await?;
    assert_eq!(
        ann.ok("ExportResources", json!({"namespace": namespace}))
            .await?["partial"],
        false
    );

    // Edit, pause, roll out, and take that back.
    let edit = |main: Value| json!({"patch": of_containers(json!([with(&json!({"name": "main"}), main)])).to_string()});
    ann.ok(
        "PatchInCluster",
        web(with(
            &edit(json!({"env": variables("REGION=ca")})),
            json!({"cluster": "member2"}),
        )),
    )
    .await?;
    running(json!(["main web:1 REGION=eu", "main web:1 REGION=ca"])).await?;
    let paused = ann.ok("PausePropagation", workload(json!({}))).await?;
    assert_eq!(
        json!([paused["partial"], paused["pause"]["versionKept"]]),
        json!([false, true])
    );
    ann.ok("PatchResource", web(edit(json!({"image": "web:2"}))))
        .await?;
    app.until_works(true, "web:2").await?;
    ann.ok("ListPendingChanges", json!({"namespace": namespace}))
        .await?;
    let waves = json!({"waves": [{"clusters": ["member1"], "requireApproval": true}, {"clusters": ["member2"]}]});
    let rollout = at_rest(
        &ann.client,
        &ann.ok("CreateRollout", by_id(&paused, waves)).await?,
    )
    .await?;
    running(json!(["main web:2 REGION=eu", "main web:1 REGION=ca"])).await?;
    ann.ok(
        "ListResources",
        json!({"type": "propagationpolicies", "namespace": namespace, "view": "full"}),
    )
    .await?;
    assert_eq!(
        column(
            &ann.ok("ListPauses", json!({"namespace": namespace}))
                .await?["items"],
            "/owner"
        ),
        [&ann.user]
    );
    ann.ok("GetJob", json!({"id": rollout["id"]})).await?;
    ann.run("ApproveJob", json!({"id": rollout["id"]})).await?;
    running(json!(["main web:2 REGION=eu", "main web:2 REGION=ca"])).await?;
    ann.run("RollBackJob", json!({"id": rollout["id"]})).await?;
    running(json!(["main web:1 REGION=eu", "main web:1 REGION=ca"])).await?;

    if moves {
        let anywhere = workload(
            json!({"placement": {"clusterAffinity": {"exclude": ["member1"]}}, "dryRun": true}),
        );
        assert_problem(
            &ann.problem("CreateMove", anywhere).await,
            403,
            "FORBIDDEN",
            "every member",
        );
        let moved = ann
            .run("CreateMove", workload(json!({"from": ["member2"]})))
            .await?;
        running(json!(["main web:1 REGION=eu", ""])).await?;
        ann.run("RollBackJob", json!({"id": moved["id"], "readyFor": "0s"}))
            .await?;
        running(json!(["main web:1 REGION=eu", "main web:1 REGION=ca"])).await?;
    }

    // What she might try, to learn more.
    let anywhere = json!({"type": "propagationpolicy", "name": "web-deployment", "namespace": namespace, "dryRun": true,
        "patch": json!({"spec": {"placement": {"clusterAffinity": null}}}).to_string(), "accept": ["IMPACT_UNKNOWN"]});
    assert_mentions(
        &ann.ok("PatchResource", anywhere).await?["findings"],
        "members that you may not reach",
    );
    for (rpc, request) in [
        ("ListPauses", json!({})),
        (
            "ListPendingChanges",
            json!({"pauseId": theirs["pause"]["id"]}),
        ),
        ("ResumePropagation", by_id(&theirs, json!({}))),
        ("GetJob", json!({"id": theirs["pause"]["id"]})),
        (
            "ListResources",
            json!({"type": "works", "namespace": "karmada-es-member1"}),
        ),
        (
            "ListResources",
            json!({"type": "pods", "operationScope": "all"}),
        ),
    ] {
        assert_eq!(
            ann.problem(rpc, request).await["reason"],
            "FORBIDDEN",
            "{rpc}"
        );
    }
    ann.ok("ListJobs", json!({})).await?;
    let elsewhere = json!({"spec": {"resource": {"namespace": other, "name": MARK}}});
    let binding = format!(
        "{}/web-deployment?dryRun=All",
        app.path("/apis/work.karmada.io/v1alpha2/resourcebindings")
    );
    let refusal = world
        .plane()
        .merge_patch(&binding, &elsewhere)
        .await
        .unwrap_err();
    assert_mentions(
        &format!("{refusal:#}"),
        "cannot be pointed at another namespace",
    );

    for path in [
        "/metadata/namespace",
        "x/metadata/namespace",
        "/metadata",
        "/kind",
        "/roleRef/name",
    ] {
        let overriders =
            json!({"plaintext": [{"path": path, "operator": "replace", "value": "elsewhere"}]});
        let spec = json!({"resourceSelectors": [Propagated::selector("none")], "overrideRules": [{"overriders": overriders}]});
        let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "astray"}, "spec": spec});
        let refusal = ann
            .problem(
                "CreateResources",
                json!({"namespace": namespace, "manifests": policy.to_string()}),
            )
            .await;
        assert_mentions(&refusal, "an override cannot change");
    }

    let released = [
        json!({"type": "deploy", "name": "web"}),
        json!({"type": "secret", "name": "login"}),
    ];
    match moves {
        true => drop(
            ann.run(
                "ReleaseResources",
                json!({"namespace": namespace, "resources": released}),
            )
            .await?,
        ),
        false => {
            for job in migrations.iter().rev() {
                ann.run("RollBackJob", json!({"id": job["id"]})).await?;
            }
        }
    }
    assert_eq!(
        (
            apps[0].managed().await?,
            apps[1].managed().await?,
            app.works().await?
        ),
        (vec![], vec![], vec![])
    );
    running(json!(["main web:1 REGION=eu", "main web:1 REGION=ca"])).await?;
    ann.assert_never_told(&[&SECRETS[..], &PASSWORD].concat());
    resume(&admin, by_id(&theirs, json!({}))).await.map(drop)
}

async fn a_team_pauses_and_releases_its_share_of_a_cluster_wide_policy(
    world: &World,
) -> Result<()> {
    let (sent, shared) = (Propagated::new(world).await?, world.unique("shared"));
    let labels = json!({"placed-by": shared});
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchLabels": labels}});
    let spec =
        json!({"resourceSelectors": [selector], "placement": listed_in(&["member1", "member2"])});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": {"name": shared}, "spec": spec});
    world.plane().apply_object(&policy).await?;
    let mut web = Propagated::deployment("web");
    web["metadata"]["labels"] = labels.clone();
    sent.put(world.plane(), web).await?;
    let other = neighbours(world, labels).await?;
    crate::pausing::until_ready(&sent, &["web"]).await?;
    until_running(world, "member2", &other, MARK).await?;
    let (ann, pods) = (
        Team::new(world, "operator", &sent.namespace).await?,
        sent.pods().await?,
    );

    let paused = ann
        .ok("PausePropagation", sent.workload("web", json!({})))
        .await?;
    assert_eq!(
        sent.held().await?,
        ["Deployment/web@member1", "Deployment/web@member2"]
    );
    assert!(
        world
            .works_for(&other)
            .await?
            .iter()
            .every(|work| work["spec"]["suspendDispatching"] != true)
    );

    // An admin pauses the whole policy by way of the neighbours' workload, and that holds hers too.
    let admin = world.admin(Transport::Rest).await?;
    let whole = json!({"workload": {"type": "deploy", "namespace": other, "name": MARK}, "reason": "zebra day", "accept": ["NEIGHBOURS_PAUSED"]});
    let theirs = pause(&admin, whole).await?;
    assert_mentions(
        &ann.ok("ResumePropagation", by_id(&paused, json!({})))
            .await?["findings"],
        "STILL_PAUSED",
    );
    assert_eq!(sent.held().await?.len(), 2);
    let listed = ann
        .ok("ListPauses", json!({"namespace": sent.namespace}))
        .await?;
    assert_eq!(column(&listed["items"], "/id"), [&theirs["pause"]["id"]]);
    assert_problem(
        &ann.problem(
            "DeleteResource",
            sent.request("web", json!({"dryRun": true})),
        )
        .await,
        409,
        "REFUSED",
        "in another namespace",
    );
    resume(&admin, by_id(&theirs, json!({}))).await?;
    wait::until("her Works to be let through", || async {
        Ok(sent.held().await?.is_empty().then_some(()))
    })
    .await?;

    let release =
        json!({"namespace": sent.namespace, "resources": [{"type": "deploy", "name": "web"}]});
    assert_problem(
        &ann.problem("ReleaseResources", release.clone()).await,
        409,
        "REFUSED",
        "ask its owner",
    );
    let path = format!("/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies/{shared}");
    world
        .plane()
        .merge_patch(
            &path,
            &json!({"spec": {"preserveResourcesOnDeletion": true}}),
        )
        .await?;
    ann.run("ReleaseResources", release).await?;
    assert_eq!((sent.works().await?.len(), sent.pods().await?), (0, pods));
    ann.assert_never_told(&SECRETS);
    Ok(())
}

/// The one case in which a Work must be patched, which the gateway does as itself.
async fn a_team_leaves_a_migration_that_its_member_rejects(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let ann = Team::new(world, "operator", &app.namespace).await?;
    let (job, rule) = rejected(&app, &ann.client).await?;
    ann.client.undone(&job).await?;
    ann.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(
        (app.on_plane().await?, app.managed().await?),
        (vec![], vec![])
    );
    app.member.delete(&rule).await?;
    until_admits(&app, true).await
}

async fn a_colleague_approves_and_a_neighbour_cannot_even_look(world: &World) -> Result<()> {
    let (app, elsewhere) = (App::pair(world).await?, world.unique(MARK));
    let team = |role, namespace| Team::new(world, role, namespace);
    let ann = team("operator", &app.namespace).await?;
    let (bob, viewer, neighbour) = tokio::try_join!(
        team("operator", &app.namespace),
        team("viewer", &app.namespace),
        team("operator", &elsewhere)
    )?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireOtherApprover": true}),
    );
    let job = at_rest(&ann.client, &ann.ok("CreateMigration", request).await?).await?;
    let (id, here) = (
        json!({"id": job["id"]}),
        json!({"namespace": app.namespace}),
    );
    assert_eq!(
        json!([job["state"], job["namespace"]]),
        json!(["waiting", app.namespace])
    );

    assert_eq!(
        neighbour.ok("ListJobs", here.clone()).await?["items"],
        json!([])
    );
    for rpc in ["GetJob", "ApproveJob"] {
        assert_eq!(
            neighbour.problem(rpc, id.clone()).await["reason"],
            "FORBIDDEN"
        );
    }
    neighbour.assert_never_told(&[&app.namespace, &ann.user]);

    assert_eq!(
        column(&viewer.ok("ListJobs", here.clone()).await?["items"], "/id"),
        [&job["id"]]
    );
    assert_ne!(
        viewer.ok("GetJob", id.clone()).await?["planId"],
        job["planId"]
    );
    assert_eq!(
        viewer.problem("ApproveJob", id.clone()).await["reason"],
        "FORBIDDEN"
    );
    let mut changes = viewer
        .client
        .stream(
            "StreamJobTransitions",
            with(&here, json!({"lastEventId": 0})),
        )
        .await
        .unwrap();
    assert_eq!(
        futures::StreamExt::next(&mut changes)
            .await
            .unwrap()
            .unwrap()["jobId"],
        job["id"]
    );

    assert_eq!(bob.ok("GetJob", id.clone()).await?["planId"], job["planId"]);
    assert_eq!(
        bob.client.run("ApproveJob", id).await?["approvedBy"],
        json!([bob.user])
    );
    Ok(())
}

async fn a_member_out_of_reach_cannot_be_told_from_none(world: &World) -> Result<()> {
    let namespace = world.unique("app");
    let ann = Team::new(world, "operator", &namespace).await?;
    let web = json!({"type": "deploy", "name": "web", "namespace": namespace});
    let answers = async |member: &str| {
        let mut answers = Vec::new();
        for (rpc, request) in [
            (
                "ListResources",
                json!({"type": "pods", "namespace": namespace, "operationScope": "members", "clusters": [member]}),
            ),
            (
                "DescribeResource",
                with(
                    &web,
                    json!({"operationScope": "members", "cluster": member}),
                ),
            ),
            ("GetInCluster", with(&web, json!({"cluster": member}))),
            (
                "CreateMigration",
                json!({"namespace": namespace, "all": true, "clusters": [member]}),
            ),
            ("CreateMove", json!({"workload": web, "to": [member]})),
            ("GetCluster", json!({"name": member})),
            (
                "ListPauses",
                json!({"namespace": namespace, "clusters": [member]}),
            ),
            (
                "ListJobs",
                json!({"namespace": namespace, "clusters": [member]}),
            ),
        ] {
            let problem = ann.problem(rpc, request).await;
            assert_eq!(problem["reason"], "FORBIDDEN", "{rpc}: {problem}");
            answers.push(problem["detail"].to_string().replace(member, "NAME"));
        }
        answers
    };
    assert_eq!(answers("member3").await, answers("member4").await);

    let stranger = world
        .user(Transport::Rest, &world.unique("stranger"))
        .await?;
    let all = json!({"type": "pods", "operationScope": "members"});
    let told = json!([
        stranger.problem("ListResources", all).await,
        stranger.problem("ListClusters", json!({})).await,
        stranger.ok("Diagnose", json!({})).await?
    ]);
    assert!(
        MEMBERS
            .iter()
            .every(|member| !told.to_string().contains(member)),
        "{told}"
    );
    assert_eq!(told[2]["ok"], false);
    Ok(())
}

async fn an_admins_pause_tells_a_team_of_no_other_member(world: &World) -> Result<()> {
    let (sent, admin) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.place("web", &["member1", "member2"], json!({}))
        .await?;
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    crate::pausing::until_ready(&sent, &["web"]).await?;
    let ann = Team::new(world, "operator", &sent.namespace).await?;
    let paused = pause(
        &admin,
        sent.workload("web", json!({"clusters": ["member1", "member3"]})),
    )
    .await?;
    let log = async |id: &Value, part: &str| {
        let events = ann
            .client
            .collect("StreamJobEvents", json!({"id": id}))
            .await?;
        assert!(!events.to_string().contains("member3"), "{events}");
        assert_mentions(&events, part);
        anyhow::Ok(())
    };

    let id = json!({"id": paused["pause"]["id"]});
    assert_mentions(&admin.ok("GetJob", id.clone()).await?["request"], "member3");
    assert_eq!(ann.ok("GetJob", id).await?["clusters"], json!(["member1"]));
    ann.ok("ListJobs", json!({"namespace": sent.namespace}))
        .await?;
    log(&paused["pause"]["id"], "in member1, (hidden)").await?;
    let waves = json!({"waves": [{"clusters": ["member2"]}]});
    assert_mentions(
        &ann.problem("CreateRollout", by_id(&paused, waves)).await,
        "holds member1",
    );

    let waves =
        json!({"waves": [{"clusters": ["member1", "member3"]}], "requireOtherApprover": true});
    let rollout = admin.ok("CreateRollout", by_id(&paused, waves)).await?;
    assert_mentions(&at_rest(&admin, &rollout).await?["clusters"], "member3");
    let id = json!({"id": rollout["id"]});
    let here = json!({"namespace": sent.namespace, "lastEventId": 0, "state": ["cancelled"]});
    let mut changes = ann
        .client
        .stream("StreamJobTransitions", here)
        .await
        .unwrap();
    assert_eq!(
        ann.ok("CancelJob", id.clone()).await?["clusters"],
        json!(["member1"])
    );
    let cancelled = futures::StreamExt::next(&mut changes)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(cancelled["clusters"], json!(["member1"]));
    ann.ok("RetryJob", id.clone()).await?;
    assert_mentions(
        &ann.ok("GetJob", id.clone()).await?["findings"],
        "NOTHING_AFFECTED",
    );
    assert_mentions(
        &admin.ok("GetJob", id.clone()).await?["findings"],
        "member3 has none",
    );
    admin.ended(&admin.ok("CancelJob", id).await?).await?;

    let in_part = ann
        .ok(
            "ResumePropagation",
            by_id(&paused, json!({"clusters": ["member1"]})),
        )
        .await?;
    log(&in_part["jobId"], "narrowing the pause").await?;
    let resumed = ann
        .ok("ResumePropagation", by_id(&paused, json!({})))
        .await?;
    log(&resumed["jobId"], "everywhere").await?;
    ann.assert_never_told(&SECRETS);
    Ok(())
}
