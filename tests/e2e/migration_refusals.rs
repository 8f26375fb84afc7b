//! Migrations that must be refused before anything is written.

use reqwest::Method;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [
            whatever_is_unknown_is_named,
            a_caller_without_rights_is_told_which,
            harm_is_refused_with_findings,
        ]
    );
    tests!(
        suite,
        [
            a_misspelt_dry_run_never_writes,
            a_difference_too_large_for_a_work_is_refused,
            a_name_whose_binding_is_taken_is_refused,
            a_field_from_a_newer_grpc_client_is_refused
        ]
    );
}

async fn whatever_is_unknown_is_named(world: &World, transport: Transport) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let good = app.request(&["deploy/first"]);
    let naming = |resource| app.request(&["deploy/first", resource]);
    for (request, status, reason, mentions) in [
        (
            with(&good, json!({"clusters": ["membr1"]})),
            404,
            "CLUSTER_NOT_FOUND",
            "membr1",
        ),
        (naming("deploi/second"), 404, "TYPE_NOT_SERVED", "deploi"),
        (naming("deploy/third"), 404, "NOT_FOUND", "third"),
        (
            with(&good, json!({"namespace": "nowhere"})),
            404,
            "NOT_FOUND",
            "nowhere/first",
        ),
        (
            with(&good, json!({"accept": ["EVERYTHING"]})),
            400,
            "INVALID_ARGUMENT",
            "EVERYTHING",
        ),
        (
            with(&good, json!({"clusters": []})),
            400,
            "INVALID_ARGUMENT",
            "clusters",
        ),
        (
            with(&good, json!({"resources": []})),
            400,
            "INVALID_ARGUMENT",
            "resources",
        ),
        (
            naming("deploy/../secrets/x"),
            400,
            "INVALID_ARGUMENT",
            "../secrets/x",
        ),
        (
            with(&good, json!({"namespace": "a/../b"})),
            400,
            "INVALID_ARGUMENT",
            "a/../b",
        ),
    ] {
        for dry_run in [true, false] {
            let problem = client
                .problem(
                    "CreateMigration",
                    with(&request, json!({"dryRun": dry_run})),
                )
                .await;
            assert_problem(&problem, status, reason, mentions);
        }
    }
    assert_eq!(tap.take_writes(), [""; 0]);
    assert_eq!(client.ok("ListJobs", json!({})).await?["items"], json!([]));
    Ok(())
}

async fn a_caller_without_rights_is_told_which(world: &World, transport: Transport) -> Result<()> {
    let (app, user) = (App::pair(world).await?, world.unique("reader"));
    let client = world.user(transport, &user).await?;
    let request = app.request(&["deploy/first"]);
    assert_problem(
        &client.problem("CreateMigration", request.clone()).await,
        403,
        "FORBIDDEN",
        "clusters/proxy",
    );

    world.grant_proxy(&user, "member1", &["get"]).await?;
    let read_all = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    world
        .grant(app.member, &user, &app.namespace, read_all)
        .await?;
    for dry_run in [true, false] {
        let problem = client
            .problem(
                "CreateMigration",
                with(&request, json!({"dryRun": dry_run})),
            )
            .await;
        assert_problem(
            &problem,
            403,
            "FORBIDDEN",
            &format!("create deployments.apps in namespace {}", app.namespace),
        );
    }
    assert_eq!(client.ok("ListJobs", json!({})).await?["items"], json!([]));
    Ok(())
}

async fn harm_is_refused_with_findings(world: &World, transport: Transport) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(transport).await?;
    app.create_plane_namespace().await?;
    app.apply(
        world.plane(),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: common, namespace: NAMESPACE}}",
    )
    .await?;
    let problem = client
        .problem("CreateMigration", app.request(&["deploy/first"]))
        .await;
    assert_problem(&problem, 409, "REFUSED", "TEMPLATE_EXISTS");
    assert_eq!(
        (
            &problem["findings"][0]["object"]["name"],
            &problem["findings"][0]["cluster"]
        ),
        (&json!("common"), &json!("member1"))
    );

    let name = world.unique("dns");
    app.member
        .create(
            "/api/v1/namespaces/kube-system/configmaps",
            &json!({"metadata": {"name": name}}),
        )
        .await?;
    let request = with(
        &app.request(&[&format!("cm/{name}")]),
        json!({"namespace": "kube-system"}),
    );
    assert_problem(
        &client.problem("CreateMigration", request.clone()).await,
        409,
        "REFUSED",
        r#"add "SYSTEM_NAMESPACE" to accept"#,
    );
    let plan = client
        .ok(
            "CreateMigration",
            with(
                &request,
                json!({"accept": ["SYSTEM_NAMESPACE"], "dryRun": true}),
            ),
        )
        .await?;
    assert_eq!(column(&plan["findings"], "/severity"), ["risk"]);
    assert_eq!(tap.take_writes(), [""; 0]);
    Ok(())
}

async fn a_misspelt_dry_run_never_writes(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let good = app.request(&["deploy/first"]);
    let adding = |fields: &str| format!("{{{fields}, {}", &good.to_string()[1..]);
    for (query, body, mentions) in [
        ("?dryrun=true", good.to_string(), "dryrun"),
        ("?dryRun", good.to_string(), "dryRun"),
        (
            "?namespace=other",
            good.to_string(),
            "namespace has one value in the body",
        ),
        ("?dryRun=All", good.to_string(), "All"),
        ("", adding(r#""dry_run": true"#), "dry_run"),
        ("", adding(r#""dryRun": "true""#), "dryRun"),
        ("", adding(r#""dryRun": true, "dryRun": false"#), "dryRun"),
        ("", adding("dry-run: yes"), "dry-run"),
        ("", format!("{good}\n---\ndryRun: true"), "body"),
        (
            "",
            with(
                &good,
                json!({"resources": [{"type": "deploy", "name": "first", "dryRun": true}]}),
            )
            .to_string(),
            "resources[0]",
        ),
    ] {
        let response = client
            .http(Method::POST, &format!("/v1/migrations{query}"))
            .body(body)
            .send()
            .await?;
        assert_problem(&response.json().await?, 400, "INVALID_ARGUMENT", mentions);
    }
    for (query, in_body) in [("true", false), ("false", true)] {
        let request = client.http(Method::POST, &format!("/v1/migrations?dryRun={query}"));
        assert_eq!(
            request
                .json(&with(&good, json!({"dryRun": in_body})))
                .send()
                .await?
                .status(),
            200
        );
    }
    assert_eq!(tap.take_writes(), [""; 0]);
    Ok(())
}

async fn a_field_from_a_newer_grpc_client_is_refused(world: &World) -> Result<()> {
    #[derive(prost::Message)]
    struct NewerRequest {
        #[prost(bool, tag = "999")]
        new_safeguard: bool,
    }
    let client = world.admin(Transport::Grpc).await?;
    let path = "/karmada.gateway.v1.MigrationService/CreateMigration";
    let problem = client
        .grpc_raw::<_, ()>(
            path,
            NewerRequest {
                new_safeguard: true,
            },
        )
        .await
        .err()
        .unwrap();
    assert_problem(&problem, 400, "INVALID_ARGUMENT", "field number 999");

    let request = karmada_gateway_proto::v1::ListResourcesRequest {
        r#type: "ns".into(),
        operation_scope: 77,
        ..Default::default()
    };
    let problem = client
        .grpc_raw::<_, ()>("/karmada.gateway.v1.ResourceService/ListResources", request)
        .await
        .err()
        .unwrap();
    assert_problem(
        &problem,
        400,
        "INVALID_ARGUMENT",
        "operation_scope cannot be 77",
    );
    Ok(())
}

async fn a_difference_too_large_for_a_work_is_refused(world: &World) -> Result<()> {
    let big = |letter: &str| {
        let data = letter.repeat(300_000);
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: big, namespace: NAMESPACE}}, data: {{k: {data}}}}}"
        )
    };
    let [app, _] = App::twins(world, [(&big("a"), 0), (&big("b"), 0)]).await?;
    let request = with(
        &app.request(&["cm/big"]),
        json!({"clusters": ["member1", "member2"], "dryRun": true}),
    );
    let refusal = world
        .admin(Transport::Rest)
        .await?
        .problem("CreateMigration", request)
        .await;
    assert_problem(&refusal, 409, "REFUSED", "a Work can record 250");
    Ok(())
}

async fn a_name_whose_binding_is_taken_is_refused(world: &World) -> Result<()> {
    let role = |name| {
        format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: '{name}', namespace: NAMESPACE}}}}\n"
        )
    };
    let app = App::install(world, &(role("team:reader") + &role("team.reader")), 0).await?;
    let client = world.admin(Transport::Rest).await?;
    client
        .run("CreateMigration", app.request(&["role/team.reader"]))
        .await?;
    let refusal = client
        .problem("CreateMigration", app.request(&["role/team:reader"]))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "has the binding team.reader-role");
    Ok(())
}
