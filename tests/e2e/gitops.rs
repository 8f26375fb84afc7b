//! After a migration, the team's own manifests and tools work against the control plane.

use crate::support::*;

const WEB: &str = "/apis/apps/v1/deployments/web";

#[derive(Clone, Copy, Debug)]
enum Tool {
    Gateway,
    ClientSide,
    ServerSide,
    Helm,
}

pub fn register(suite: &mut Suite) {
    rpcs!(ExportResources: ExportResourcesRequest => Export);
    each!(
        suite,
        [
            Tool::Gateway,
            Tool::ClientSide,
            Tool::ServerSide,
            Tool::Helm
        ],
        [the_teams_manifest_applies_with_no_force_and_removes_what_it_drops]
    );
    each!(
        suite,
        Transport::BOTH,
        [an_export_applies_back_with_no_change_and_has_no_secret_unless_asked]
    );
    tests!(
        suite,
        [
            a_template_whose_fields_the_gateway_owns_is_handed_over_by_an_apply_or_a_repair,
            a_manifest_with_one_clusters_values_is_a_risk,
        ]
    );
}

fn web(tag: &str, words: &str) -> Value {
    let mut web = deployment(
        "web",
        json!([{"name": "main", "image": format!("example.com/web:{tag}"), "env": variables(words)}]),
    );
    web["metadata"].as_object_mut().unwrap().remove("namespace");
    web
}

/// The gateway cannot write to a member, so there kubectl stands in for it.
async fn deploy(
    world: &World,
    tool: Tool,
    cluster: &str,
    namespace: &str,
    manifest: &Value,
) -> Result<()> {
    let target = if cluster.is_empty() {
        world.plane()
    } else {
        world.member(cluster)
    };
    let text = manifest.to_string();
    match tool {
        Tool::Gateway if cluster.is_empty() => {
            let request = json!({"manifests": text, "namespace": namespace});
            world
                .admin(Transport::Rest)
                .await?
                .ok("ApplyResources", request)
                .await?;
        }
        Tool::Gateway | Tool::ClientSide => drop(
            run_client(
                target,
                "kubectl",
                &["-n", namespace, "apply", "-f", "-"],
                &text,
            )
            .await?,
        ),
        Tool::ServerSide => drop(
            run_client(
                target,
                "kubectl",
                &["-n", namespace, "apply", "--server-side", "-f", "-"],
                &text,
            )
            .await?,
        ),
        Tool::Helm => {
            let chart = world.fleet.dir().join(world.unique("chart"));
            std::fs::create_dir_all(chart.join("templates"))?;
            std::fs::write(
                chart.join("Chart.yaml"),
                "{apiVersion: v2, name: web, version: 1.0.0}",
            )?;
            std::fs::write(chart.join("templates/web.yaml"), format!("{manifest:#}"))?;
            run_client(
                target,
                "helm",
                &[
                    "-n",
                    namespace,
                    "upgrade",
                    "--install",
                    "web",
                    chart.to_str().unwrap(),
                ],
                "",
            )
            .await?;
        }
    }
    Ok(())
}

async fn adopt(world: &World, tool: Tool) -> Result<Adopted<'_>> {
    let apps = App::twins(world, [("", 0), ("", 0)]).await?;
    for (app, region) in apps.iter().zip(["eu", "us"]) {
        let manifest = web("1", &format!("REGION={region} MODE=live DEBUG=1"));
        deploy(world, tool, app.member.name(), &app.namespace, &manifest).await?;
        run_client(
            app.member,
            "kubectl",
            &["-n", &app.namespace, "rollout", "status", "deploy/web"],
            "",
        )
        .await?;
    }
    Adopted::of(world, apps, json!({})).await
}

async fn the_teams_manifest_applies_with_no_force_and_removes_what_it_drops(
    world: &World,
    tool: Tool,
) -> Result<()> {
    let app = adopt(world, tool).await?;
    assert_eq!(
        column(&app.job["findings"], "/code").contains(&"HELM_MANAGED"),
        matches!(tool, Tool::Helm)
    );
    let expected = |line: &str| json!(["eu", "us"].map(|region| line.replace('?', region)));
    deploy(
        world,
        tool,
        "",
        &app.namespace,
        &web("2", "REGION=eu MODE=live"),
    )
    .await?;
    app.until(
        WEB,
        containers,
        expected("main example.com/web:2 REGION=? MODE=live"),
    )
    .await?;
    deploy(
        world,
        tool,
        "",
        &app.namespace,
        &web("3", "REGION=eu MODE=test NEW=1"),
    )
    .await?;
    app.until(
        WEB,
        containers,
        expected("main example.com/web:3 REGION=? MODE=test NEW=1"),
    )
    .await?;
    let revisions = wait::until("the last ReplicaSets", || async {
        Ok(Some(app.revisions().await?.len()).filter(|count| *count >= 6))
    });
    assert_eq!(revisions.await?, 6);
    app.roll_back().await
}

async fn a_template_whose_fields_the_gateway_owns_is_handed_over_by_an_apply_or_a_repair(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let path = sent.path("web");
    let create = async || {
        let mut template = web("1", "MODE=live DEBUG=1");
        template["metadata"]["annotations"] = json!({"gateway.karmada.io/job": "earlier"});
        world
            .plane()
            .create(
                &path.replace("/web", "?fieldManager=karmada-gateway"),
                &template,
            )
            .await
    };
    create().await?;
    let request =
        json!({"manifests": web("2", "MODE=live").to_string(), "namespace": sent.namespace});
    for is_dry_run in [true, false] {
        let answer = client
            .ok(
                "ApplyResources",
                with(&request, json!({"dryRun": is_dry_run})),
            )
            .await?;
        assert_eq!(
            containers(&answer["results"][0]["object"]),
            "main example.com/web:2 MODE=live"
        );
    }
    // A patch is the gateway's own write too.
    client
        .ok(
            "PatchResource",
            sent.request("web", json!({"patch": "spec: {replicas: 3}"})),
        )
        .await?;
    assert_eq!(
        client.ok("ApplyResources", request).await?["results"][0]["object"]["spec"]["replicas"],
        1
    );

    world.plane().delete(&path).await?;
    create().await?;
    client
        .ok("RepairResource", sent.request("web", json!({})))
        .await?;
    deploy(
        world,
        Tool::ServerSide,
        "",
        &sent.namespace,
        &web("2", "MODE=live"),
    )
    .await?;
    assert_eq!(
        containers(&world.plane().get(&path).await?),
        "main example.com/web:2 MODE=live"
    );
    Ok(())
}

async fn a_manifest_with_one_clusters_values_is_a_risk(world: &World) -> Result<()> {
    let app = adopt(world, Tool::ServerSide).await?;
    let same = app
        .apply(
            &web("1", "REGION=eu MODE=live DEBUG=1").to_string(),
            json!({}),
        )
        .await
        .unwrap();
    assert_eq!(
        (&same["results"][0]["outcome"], &same["impact"]),
        (&json!("unchanged"), &json!([]))
    );
    let refusal = app
        .apply(
            &web("2", "REGION=us MODE=live DEBUG=1").to_string(),
            json!({}),
        )
        .await
        .unwrap_err();
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "OWN_VALUE_SPREADS: the manifest has member2's own value",
    );
    assert_eq!(refusal["findings"][0]["cluster"], "member1");
    Ok(())
}

async fn an_export_applies_back_with_no_change_and_has_no_secret_unless_asked(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let manifests = |region: &str, password: &str| {
        let web = deployment(
            "web",
            json!([{"name": "main", "image": "web:1", "env": variables(&format!("DB={region} LOG=info")),
            "resources": {"limits": {"cpu": "1"}}}]),
        );
        let named = |kind: &str, fields| {
            with(
                &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "web", "namespace": "NAMESPACE", "labels": {"kind": kind}}}),
                fields,
            )
        };
        let service = named(
            "Service",
            json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
        );
        format!(
            "{web}\n---\n{service}\n---\n{}",
            named("Secret", json!({"data": {"password": password}}))
        )
    };
    let apps = App::twins(
        world,
        [
            (&manifests("eu", PASSWORD[1]), 1),
            (&manifests("us", OTHER_PASSWORD[1]), 1),
        ],
    )
    .await?;
    let app = Adopted::of(world, apps, json!({"accept": ["SECRET_DIFFERS"]})).await?;
    app.patch("deploy/web", json!({"spec": {"replicas": 0}}))
        .await?;
    app.until(WEB, |live| live["spec"]["replicas"].clone(), json!([0, 0]))
        .await?;

    let client = world.admin(transport).await?;
    let export = async |fields| {
        client
            .ok(
                "ExportResources",
                with(&json!({"namespace": app.namespace}), fields),
            )
            .await
    };
    let plain = export(json!({})).await?;
    assert!(
        !plain.to_string().contains(PASSWORD[1]) && !plain.to_string().contains(OTHER_PASSWORD[1])
    );
    assert_eq!(
        column(&plain["omitted"], "/kind"),
        ["OverridePolicy", "Secret"]
    );
    let selected = export(json!({"labelSelector": "kind=Service"})).await?;
    assert_eq!(
        column(&selected["manifests"], "/kind"),
        [
            "Namespace",
            "OverridePolicy",
            "PropagationPolicy",
            "Service"
        ]
    );

    let path = format!("/v1/export?namespace={}&showSecrets=true", app.namespace);
    let text = app.client.text("application/yaml", &path).await?;
    assert_mentions(&text, OTHER_PASSWORD[1]);
    let answer = app.apply(&text, json!({})).await.unwrap();
    assert_eq!(
        (column(&answer["results"], "/outcome"), &answer["impact"]),
        (vec!["unchanged"; 10], &json!([]))
    );
    run_client(
        world.plane(),
        "kubectl",
        &["apply", "--server-side", "-f", "-"],
        &text,
    )
    .await?;
    assert_eq!(app.client.text("application/yaml", &path).await?, text);
    Ok(())
}
