//! Migrations that must succeed, and change nothing.

use reqwest::Method;

use crate::support::*;

pub const WEB_OBJECTS: [&str; 6] = [
    "configmaps/settings",
    "deployments/web",
    "persistentvolumeclaims/uploads",
    "secrets/login",
    "secrets/registry",
    "serviceaccounts/web",
];

pub fn register(suite: &mut Suite) {
    rpcs! {
        CreateMigration: CreateMigrationRequest => CreateMigrationResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            a_deployment_and_its_dependencies_are_adopted_in_place,
            a_dry_run_gives_the_plan_and_writes_nothing
        ]
    );
    tests!(
        suite,
        [
            the_plan_as_yaml_can_be_applied_and_changes_no_member,
            other_kinds_keep_their_ports_addresses_and_pods,
            a_shared_dependency_is_adopted_once_and_a_second_run_does_nothing,
            dependencies_can_be_left_out,
            an_autoscaled_deployment_keeps_the_members_replica_count,
            broad_policies_of_higher_priority_are_outranked,
            the_documented_rights_are_enough,
        ]
    );
}

async fn a_deployment_and_its_dependencies_are_adopted_in_place(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::web(world).await?, world.admin(transport).await?);
    let before = app.snapshot().await?;

    let job = client.migrate(app.request(&["deploy/web"])).await?;
    assert_eq!(job["state"], "succeeded", "{job}");
    assert_eq!(
        column(&job["steps"], "/name"),
        ["plan", "stage", "prove", "commit", "verify"]
    );
    assert_eq!(column(&job["steps"], "/state"), ["succeeded"; 5]);
    assert_eq!(
        column(&job["objects"], "/state").join(" "),
        format!("{}skipped", "managed ".repeat(6))
    );
    assert_eq!(
        job["objects"][0]["message"],
        "same UID and content; 2 of 2 pods kept"
    );
    assert_eq!(app.managed().await?, WEB_OBJECTS);
    app.assert_unchanged(&before).await?;
    assert!(
        app.works()
            .await?
            .iter()
            .every(|work| work["spec"]["preserveResourcesOnDeletion"] == true)
    );

    let live = app.member.get(&app.deployment("web")).await?;
    assert_eq!(
        live["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "storefront"
    );
    let template = world.plane().get(&app.deployment("web")).await?;
    assert_eq!(
        template["metadata"]["annotations"]["deployment.kubernetes.io/revision"],
        Value::Null
    );

    app.set_image(world.plane(), "web", "images.example.com/web:2")
        .await?;
    wait::until("the edit to reach the member", || async {
        Ok((app.image("web").await? == "images.example.com/web:2").then_some(()))
    })
    .await
}

async fn a_dry_run_gives_the_plan_and_writes_nothing(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let app = App::web(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;

    let plan = client
        .ok(
            "CreateMigration",
            with(&app.request(&["deploy/web"]), json!({"dryRun": true})),
        )
        .await?;
    assert_eq!(
        column(&plan["objects"], "/object/name"),
        ["web", "settings", "uploads", "login", "web", "registry"]
    );
    assert_eq!(plan["objects"][5]["requiredBy"]["kind"], "ServiceAccount");
    assert_eq!(column(&plan["skipped"], "/reason"), ["ABSENT"]);
    assert_eq!(
        column(&plan["manifests"], "/kind")[..3],
        ["Namespace", "PropagationPolicy", "Deployment"]
    );
    assert_eq!(
        plan["manifests"][1]["spec"]["suspension"]["dispatching"],
        true
    );
    assert!(
        PASSWORD
            .iter()
            .every(|secret| !plan.to_string().contains(secret)),
        "{plan}"
    );

    assert_eq!(tap.take_writes(), [""; 0]);
    assert_eq!(client.ok("ListJobs", json!({})).await?["items"], json!([]));
    Ok(())
}

async fn the_plan_as_yaml_can_be_applied_and_changes_no_member(world: &World) -> Result<()> {
    let (app, client) = (App::web(world).await?, world.admin(Transport::Rest).await?);
    let before = app.snapshot().await?;
    let body = format!(
        "\u{feff}# what to move\r\nclusters: [member1]\r\nnamespace: {}\r\nresources:\r\n- {{type: deploy, name: web}}\r\n",
        app.namespace
    );
    let request = client
        .http(Method::POST, "/v1/migrations?dryRun=true&showSecrets=true")
        .header("accept", "application/yaml");
    let response = request.body(body).send().await?;
    assert_eq!(
        (
            response.status().as_u16(),
            response.headers()["content-type"].to_str()?
        ),
        (200, "application/yaml")
    );

    world.plane().apply(&response.text().await?).await?;
    let works = wait::until("six Works", || async {
        Ok(Some(app.works().await?).filter(|works| works.len() == 6))
    })
    .await?;
    assert!(
        works
            .iter()
            .every(|work| work["spec"]["suspendDispatching"] == true)
    );
    assert_eq!(
        app.list(world.plane(), "/api/v1/secrets").await?[0]["data"]["PASSWORD"],
        PASSWORD[1]
    );
    assert_eq!(app.managed().await?, [""; 0]);
    app.assert_unchanged(&before).await
}

async fn other_kinds_keep_their_ports_addresses_and_pods(world: &World) -> Result<()> {
    let app = App::install(world, include_str!("fixtures/kinds.yaml"), 3).await?;
    let before = app.snapshot().await?;
    let named = [
        "svc/inner",
        "svc/outer",
        "svc/db",
        "sts/db",
        "job/import",
        "cj/report",
        "ing/site",
        "pdb/db",
    ];
    let job = world
        .admin(Transport::Rest)
        .await?
        .migrate(app.request(&named))
        .await?;
    assert_eq!(job["state"], "succeeded", "{job}");
    assert_eq!(app.managed().await?.len(), named.len() + 1);
    app.assert_rolls_back(&world.admin(Transport::Rest).await?, &job, &before)
        .await
}

async fn a_shared_dependency_is_adopted_once_and_a_second_run_does_nothing(
    world: &World,
) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let before = app.snapshot().await?;
    let states = async |resources| {
        anyhow::Ok(
            column(
                &client.migrate(app.request(resources)).await?["objects"],
                "/state",
            )
            .join(" "),
        )
    };

    assert_eq!(states(&["deploy/first"]).await?, "managed managed");
    assert_eq!(states(&["deploy/second"]).await?, "managed skipped");
    tap.take_seen();
    assert_eq!(
        states(&["deploy/first", "deploy/second"]).await?,
        "skipped skipped skipped"
    );
    assert_eq!(tap.take_writes(), [""; 0]);
    app.assert_unchanged(&before).await
}

async fn dependencies_can_be_left_out(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"dependencies": false}),
    );
    world.admin(Transport::Grpc).await?.migrate(request).await?;
    assert_eq!(app.managed().await?, ["deployments/first"]);
    Ok(())
}

async fn an_autoscaled_deployment_keeps_the_members_replica_count(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: first, namespace: NAMESPACE},
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: first}, minReplicas: 1, maxReplicas: 9}}";
    app.apply(app.member, autoscaler).await?;
    let job = world
        .admin(Transport::Rest)
        .await?
        .migrate(app.request(&["deploy/first", "hpa.v1.autoscaling/first"]))
        .await?;
    assert_eq!(job["state"], "succeeded", "{job}");

    app.member
        .merge_patch(&app.deployment("first"), &json!({"spec": {"replicas": 4}}))
        .await?;
    // Karmada writes the whole object for this edit, and would reset the count with it.
    app.set_image(world.plane(), "first", "first:2").await?;
    wait::until("the edit to arrive", || async {
        Ok((app.image("first").await? == "first:2").then_some(()))
    })
    .await?;
    assert_eq!(
        app.member.get(&app.deployment("first")).await?["spec"]["replicas"],
        4
    );
    Ok(())
}

async fn broad_policies_of_higher_priority_are_outranked(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    app.create_plane_namespace().await?;
    let spec = "{resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE}], placement: {}, conflictResolution: Overwrite";
    let policies = format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {{name: all, namespace: NAMESPACE}}, spec: {spec}, priority: 70000}}}}\n---\n\
         {{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy, metadata: {{name: NAMESPACE}}, spec: {spec}, priority: 90000}}}}"
    );
    app.apply(world.plane(), &policies).await?;
    let before = app.snapshot().await?;

    let job = world
        .admin(Transport::Rest)
        .await?
        .migrate(app.request(&["deploy/first"]))
        .await?;
    assert_eq!(job["state"], "succeeded", "{job}");
    assert_eq!(
        column(&app.works().await?.into(), "/metadata/namespace"),
        ["karmada-es-member1"; 2]
    );
    app.assert_unchanged(&before).await
}

/// The rules of docs/migration.md.
async fn the_documented_rights_are_enough(world: &World) -> Result<()> {
    let (app, user) = (App::pair(world).await?, world.unique("mover"));
    let rule = |groups: &[&str], resources: &[&str], verbs: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": verbs});
    let objects = |verbs| {
        rule(
            &["apps", ""],
            &["deployments", "configmaps", "serviceaccounts"],
            verbs,
        )
    };
    app.create_plane_namespace().await?;
    world.grant_proxy(&user, "member1", &["get"]).await?;
    let in_member = json!([
        objects(&["get"]),
        rule(
            &["", "autoscaling"],
            &["pods", "horizontalpodautoscalers"],
            &["list"]
        )
    ]);
    world
        .grant(app.member, &user, &app.namespace, in_member)
        .await?;
    let on_plane = json!([
        objects(&["get", "create", "delete"]),
        rule(&[""], &["namespaces"], &["get"]),
        rule(
            &["policy.karmada.io"],
            &["propagationpolicies"],
            &["get", "create", "patch", "delete"]
        ),
    ]);
    world
        .grant(world.plane(), &user, &app.namespace, on_plane)
        .await?;

    let (tap, gateway, _) = world.tapped(Transport::Rest).await?;
    let client = Client::new(&gateway, Transport::Rest, &["--user", &user]).await?;
    tap.take_seen();
    let job = client.migrate(app.request(&["deploy/first"])).await?;
    assert_eq!(
        (&job["state"], &job["caller"]),
        (&json!("succeeded"), &json!(user)),
        "{job}"
    );
    let as_gateway = tap.take_seen().into_iter().filter(|seen| {
        seen.headers
            .get("impersonate-user")
            .is_none_or(|name| *name != user)
    });
    for seen in as_gateway {
        let is_karmadas = ["cluster", "config", "policy", "work"].iter().any(|group| {
            seen.text
                .starts_with(&format!("GET /apis/{group}.karmada.io/"))
        });
        let is_about_itself = [
            "GET /openapi/",
            "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews ",
        ]
        .iter()
        .any(|start| seen.text.starts_with(start));
        assert!(
            is_about_itself || is_karmadas && !seen.text.contains("/proxy"),
            "{}",
            seen.text
        );
    }
    Ok(())
}
