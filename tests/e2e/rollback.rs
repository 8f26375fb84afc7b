//! Letting objects go, so that they run on unmanaged.

use crate::migration::WEB_OBJECTS;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        RollBackJob: RollBackJobRequest => RollbackResponse,
        ReleaseResources: ReleaseResourcesRequest => RollbackResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [a_migration_is_rolled_back_and_can_be_made_again]
    );
    tests!(
        suite,
        [
            what_another_workload_needs_stays_until_it_goes_too,
            a_paused_workloads_pending_change_is_not_shipped,
            a_rollback_does_not_get_past_a_pause_unasked,
            a_shared_policy_that_does_not_preserve_does_so_just_meanwhile,
            a_work_that_the_member_rejects_is_withdrawn,
            a_bare_pod_goes_and_a_handwritten_override_stays,
            a_template_that_is_placed_nowhere_is_cleared_away,
            what_karmadactl_promoted_is_released_on_real_karmada,
            a_lazy_policy_that_does_not_preserve_is_refused_on_real_karmada,
        ]
    );
}

async fn a_migration_is_rolled_back_and_can_be_made_again(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let before = app.snapshot().await?;
    let id =
        json!({"id": client.run("CreateMigration", app.request(&["deploy/web"])).await?["id"]});
    tap.take_seen();
    let plan = client
        .ok("RollBackJob", with(&id, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        (
            column(&plan["objects"], "/clusters/0"),
            column(&plan["deletedPolicies"], "/name")
        ),
        (vec!["member1"; 6], vec!["web-deployment"])
    );
    assert_eq!(
        (tap.take_writes(), app.managed().await?),
        (vec![], WEB_OBJECTS.map(String::from).to_vec())
    );
    for (changes, status, reason, mentions) in [
        (
            json!({"resources": [{"type": "deploy", "name": "db"}]}),
            404,
            "NOT_FOUND",
            "did not migrate Deployment db",
        ),
        (
            json!({"clusters": ["member2"]}),
            400,
            "INVALID_ARGUMENT",
            "member2",
        ),
    ] {
        assert_problem(
            &client.problem("RollBackJob", with(&id, changes)).await,
            status,
            reason,
            mentions,
        );
    }

    let keyed = with(&id, json!({"requestId": "once"}));
    let rollback = client.run("RollBackJob", keyed.clone()).await?;
    assert_eq!(
        (&rollback["kind"], column(&rollback["objects"], "/state")),
        (&json!("rollback"), vec!["released"; 6])
    );
    assert_eq!(
        rollback["objects"][0]["message"],
        "same UID and content; 2 of 2 pods kept"
    );
    assert_eq!(client.ok("RollBackJob", keyed).await?["id"], rollback["id"]);
    assert_eq!(
        (app.managed().await?, app.on_plane().await?),
        (vec![], vec![])
    );
    app.assert_unchanged(&before).await?;
    assert_eq!(
        app.member
            .get(&format!("/api/v1/namespaces/{}", app.namespace))
            .await?["status"]["phase"],
        "Active"
    );

    let anew = client
        .run("CreateMigration", app.request(&["deploy/web"]))
        .await?;
    assert_eq!(
        column(&client.run("RollBackJob", id).await?["objects"], "/state"),
        ["skipped"; 6],
        "they are the new job's"
    );
    app.assert_rolls_back(&client, &anew, &before).await
}

async fn what_another_workload_needs_stays_until_it_goes_too(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let first = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    let second = client
        .run("CreateMigration", app.request(&["deploy/second"]))
        .await?;

    let rollback = client
        .run("RollBackJob", json!({"id": first["id"]}))
        .await?;
    assert_eq!(
        rollback["objects"][1]["message"],
        format!("Deployment {}/second still needs it", app.namespace)
    );
    assert_eq!(
        app.managed().await?,
        ["configmaps/common", "deployments/second"]
    );
    let selectors =
        world.plane().get(&app.policy("first-deployment")).await?["spec"]["resourceSelectors"]
            .take();
    assert_eq!(column(&selectors, "/name"), ["common"]);
    client
        .run("RollBackJob", json!({"id": second["id"]}))
        .await?;
    app.assert_rolls_back(&client, &first, &before).await
}

async fn a_paused_workloads_pending_change_is_not_shipped(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let job = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    app.hold_an_edit("first", "first:2").await?;

    let refusal = client
        .problem(
            "RollBackJob",
            json!({"id": job["id"], "accept": ["WOULD_CHANGE"]}),
        )
        .await;
    assert_problem(&refusal, 409, "REFUSED", "PENDING_CHANGES");
    assert_eq!(
        refusal["findings"][0]["differences"][0]["proposed"],
        "first:2"
    );
    app.set_image(world.plane(), "first", "first:1").await?;
    app.until_works(false, "first:2").await?;
    app.assert_rolls_back(&client, &job, &before).await
}

async fn a_rollback_does_not_get_past_a_pause_unasked(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let job = client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    let paused =
        json!({"workload": {"type": "deploy", "namespace": app.namespace, "name": "first"}});
    client.ok("PausePropagation", paused.clone()).await?;

    let refusal = client
        .problem("RollBackJob", json!({"id": job["id"]}))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "BREACHES_PAUSE");
    client.ok("ResumePropagation", paused).await?;
    app.assert_rolls_back(&client, &job, &before).await
}

fn release(sent: &Propagated, name: &str) -> Value {
    json!({"namespace": sent.namespace, "resources": [{"type": "deploy", "name": name}]})
}

async fn a_shared_policy_that_does_not_preserve_does_so_just_meanwhile(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    let all = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]});
    sent.deploy("web", &["member1", "member3"], all).await?;
    sent.put(world.plane(), Propagated::deployment("other"))
        .await?;
    sent.until("member3", "other", Value::is_object).await?;
    let path = format!(
        "/apis/policy.karmada.io/v1alpha1/namespaces/{}/propagationpolicies/web",
        sent.namespace
    );
    let (policy, uid) = (
        world.plane().get(&path).await?,
        sent.until("member3", "web", Value::is_object).await?["metadata"]["uid"].take(),
    );

    let partly = client
        .problem(
            "ReleaseResources",
            with(&release(&sent, "web"), json!({"clusters": ["member3"]})),
        )
        .await;
    assert_problem(&partly, 409, "REFUSED", "other shares its policy");
    assert_problem(
        &client
            .problem("ReleaseResources", release(&sent, "gone"))
            .await,
        404,
        "NOT_FOUND",
        "no template",
    );
    assert_eq!(
        column(
            &client
                .run("ReleaseResources", release(&sent, "web"))
                .await?["objects"],
            "/state"
        ),
        ["released"; 2]
    );
    let live = world.member("member3").get(&sent.path("web")).await?;
    assert_eq!(
        (&live["metadata"]["uid"], &live["metadata"]["labels"]),
        (&uid, &json!({"app": "web"}))
    );
    let after = world.plane().get(&path).await?;
    assert_eq!(
        (
            &after["spec"]["resourceSelectors"],
            after["spec"]["preserveResourcesOnDeletion"] == true
        ),
        (&policy["spec"]["resourceSelectors"], false)
    );
    assert_eq!(
        world.member("member3").get(&sent.path("other")).await?["metadata"]["labels"]["karmada.io/managed"],
        "true"
    );
    Ok(())
}

async fn what_karmadactl_promoted_is_released_on_real_karmada(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    app.create_plane_namespace().await?;
    world
        .karmadactl(&format!(
            "promote deployment first -n {} -C member1 --dependencies",
            app.namespace
        ))
        .await?;
    wait::until("the takeover", || async {
        Ok((app.managed().await?.len() == 2).then_some(()))
    })
    .await?;

    let request =
        json!({"namespace": app.namespace, "resources": [{"type": "deploy", "name": "first"}]});
    assert_eq!(
        column(
            &client.run("ReleaseResources", request).await?["objects"],
            "/state"
        ),
        ["released"; 2]
    );
    for collection in [
        "/api/v1/configmaps",
        "/apis/apps/v1/deployments",
        "/apis/policy.karmada.io/v1alpha1/propagationpolicies",
    ] {
        assert_eq!(app.list(world.plane(), collection).await?, json!([]));
    }
    assert_eq!(app.managed().await?, [""; 0]);
    app.assert_unchanged(&before).await
}

async fn a_lazy_policy_that_does_not_preserve_is_refused_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", &["member1"], json!({})).await?;
    sent.place("web", &["member1"], json!({"activationPreference": "Lazy"}))
        .await?;
    assert_problem(
        &client
            .problem("ReleaseResources", release(&sent, "web"))
            .await,
        409,
        "REFUSED",
        "CANNOT_PRESERVE",
    );
    Ok(())
}

async fn a_work_that_the_member_rejects_is_withdrawn(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let frozen = |value| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: frozen, namespace: NAMESPACE}},
        immutable: true, data: {{key: {value}}}}}"
        )
    };
    app.apply(app.member, &frozen("hotfix")).await?;
    let before = app.snapshot().await?;
    app.create_plane_namespace().await?;
    let policy = "{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {name: frozen, namespace: NAMESPACE},
        spec: {resourceSelectors: [{apiVersion: v1, kind: ConfigMap, name: frozen}], conflictResolution: Overwrite,
               preserveResourcesOnDeletion: true, placement: {clusterAffinity: {clusterNames: [member1]}}}}";
    app.apply(world.plane(), policy).await?;
    app.apply(world.plane(), &frozen("stale")).await?;
    app.until_works(true, "field is immutable").await?;

    let request =
        json!({"namespace": app.namespace, "resources": [{"type": "cm", "name": "frozen"}]});
    let job = client.run("ReleaseResources", request).await?;
    assert_eq!(column(&job["objects"], "/state"), ["released"]);
    assert_eq!(
        (app.on_plane().await?, app.works().await?),
        (vec![], vec![])
    );
    app.assert_unchanged(&before).await
}

async fn a_bare_pod_goes_and_a_handwritten_override_stays(world: &World) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: NAMESPACE},
        spec: {containers: [{name: main, image: 'bare:1'}]}}";
    app.apply(app.member, pod).await?;
    let path = format!("{}/bare", app.path("/api/v1/pods"));
    let running = wait::until("the pod to run", || async {
        Ok(Some(app.member.get(&path).await?).filter(|pod| pod["status"]["phase"] == "Running"))
    })
    .await?;
    app.create_plane_namespace().await?;
    let theirs = "{apiVersion: policy.karmada.io/v1alpha1, kind: OverridePolicy, metadata: {name: theirs, namespace: NAMESPACE},
        spec: {resourceSelectors: [{apiVersion: v1, kind: Pod, name: bare}], overrideRules: [{targetCluster: {clusterNames: [member3]},
               overriders: {labelsOverrider: [{operator: add, value: {a: b}}]}}]}}";
    app.apply(world.plane(), theirs).await?;

    let job = client
        .run("CreateMigration", app.request(&["pod/bare"]))
        .await?;
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(app.list(world.plane(), "/api/v1/pods").await?, json!([]));
    let overrides = app
        .list(
            world.plane(),
            "/apis/policy.karmada.io/v1alpha1/overridepolicies",
        )
        .await?;
    assert_eq!(
        (column(&overrides, "/metadata/name"), app.on_plane().await?),
        (vec!["theirs"], vec![])
    );
    let after = app.member.get(&path).await?;
    assert_eq!(after["metadata"]["uid"], running["metadata"]["uid"]);
    Ok(())
}

async fn a_template_that_is_placed_nowhere_is_cleared_away(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let sized = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: sized, namespace: NAMESPACE},
        spec: {replicas: 1, selector: {matchLabels: {app: sized}}, template: {metadata: {labels: {app: sized}},
               spec: {containers: [{name: main, image: 'sized:1', resources: {requests: {cpu: 1m}}}]}}}}";
    let app = App::install(world, sized, 1).await?;
    let job = client
        .run("CreateMigration", app.request(&["deploy/sized"]))
        .await?;
    // Karmada schedules no workload that has requirements and no replicas.
    let none = json!({"spec": {"replicas": 0}});
    world
        .plane()
        .merge_patch(&app.deployment("sized"), &none)
        .await?;
    app.until_works(false, r#""kind":"Deployment""#).await?;
    // Karmada 1.16 may send the new count before it lets go.
    let before = wait::until("the pods to match the count", || async {
        let snapshot = app.snapshot().await?;
        let pods = snapshot.keys().filter(|key| key.contains("/pods/")).count();
        let wanted = &snapshot["/apis/apps/v1/deployments/sized"]["spec"]["replicas"];
        let sets = snapshot
            .iter()
            .filter(|(key, _)| key.contains("/replicasets/"));
        let is_settled =
            *wanted == pods && sets.every(|(_, set)| set["spec"]["replicas"] == *wanted);
        Ok(is_settled.then_some(snapshot))
    })
    .await?;
    app.assert_rolls_back(&client, &job, &before).await
}
