//! A migration takes only what Karmada should own, and names whoever else writes that.

use reqwest::Method;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            state_that_controllers_write_is_skipped_or_left_out_and_a_risk_if_named,
            gitops_owners_aggregated_roles_and_misspelt_exclusions_are_findings,
            what_would_stall_the_job_or_lose_another_clusters_copy_is_in_the_plan,
            a_dual_stack_service_keeps_its_addresses_through_an_edit,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [a_retention_customization_is_a_risk_on_real_karmada]);
}

const STATE: &str = r#"
{apiVersion: v1, kind: ConfigMap, metadata: {name: lock, namespace: NAMESPACE, annotations: {control-plane.alpha.kubernetes.io/leader: a}}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: db, namespace: NAMESPACE, annotations: {leader: db-0, renewTime: now}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: NAMESPACE}, data: {mode: live}}
---
apiVersion: v1
kind: Service
metadata: {name: front, namespace: NAMESPACE, annotations: {cloud.google.com/neg: wanted, cloud.google.com/neg-status: a}}
spec: {selector: {app: front}, ports: [{port: 80}]}
"#;

/// Each finding or skipped object, as its code or reason and its object's name.
fn listed(entries: &Value, field: &str) -> Vec<String> {
    let each = column(entries, field)
        .into_iter()
        .zip(column(entries, "/object/name"));
    each.map(|(what, name)| format!("{what} {name}")).collect()
}

async fn state_that_controllers_write_is_skipped_or_left_out_and_a_risk_if_named(
    world: &World,
) -> Result<()> {
    let (app, client) = (
        App::install(world, STATE, 0).await?,
        world.admin(Transport::Rest).await?,
    );
    let at = |collection: &str, name: &str| {
        format!("{}/{name}", app.path(&format!("/api/v1/{collection}")))
    };
    let as_controller = async |path: String, patch: Value| {
        app.member
            .merge_patch(&format!("{path}?fieldManager=rotator"), &patch)
            .await
    };
    let lock = app.member.get(&at("configmaps", "lock")).await?;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "lock", "uid": lock["metadata"]["uid"]});
    app.member
        .create(
            &app.path("/api/v1/secrets"),
            &json!({"metadata": {"name": "db", "ownerReferences": [owner]}}),
        )
        .await?;
    as_controller(
        at("services", "front"),
        json!({"metadata": {"labels": {"seen": "1"}}}),
    )
    .await?;
    as_controller(
        at("configmaps", "settings"),
        json!({"data": {"token": "1"}}),
    )
    .await?;
    let endpoints = at("endpoints", "front");
    wait::until("the Service's Endpoints", || app.member.get_opt(&endpoints)).await?;

    let named = client
        .problem(
            "CreateMigration",
            app.request(&["secret/db", "cm/lock", "cm/settings"]),
        )
        .await;
    assert_eq!(
        listed(&named["findings"], "/code"),
        ["LIVE_WRITER db", "LIVE_WRITER lock", "LIVE_WRITER settings"]
    );
    assert_mentions(&named["findings"][2], "has written /data/token");

    let request = with(
        &app.whole(),
        json!({"exclude": [{"type": "cm", "name": "settings"}]}),
    );
    let plan = client
        .ok("CreateMigration", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        (column(&plan["objects"], "/object/name"), &plan["findings"]),
        (vec!["front"], &json!([]))
    );
    for skipped in [
        "CONTROLLER_OWNED db",
        "GENERATED db",
        "GENERATED lock",
        "GENERATED front",
    ] {
        assert!(
            listed(&plan["skipped"], "/reason").contains(&skipped.to_owned()),
            "{skipped}: {plan}"
        );
    }
    client.run("CreateMigration", request).await?;
    let state =
        json!({"labels": {"seen": "2"}, "annotations": {"cloud.google.com/neg-status": "b"}});
    as_controller(at("services", "front"), json!({"metadata": state})).await?;
    world
        .plane()
        .merge_patch(
            &at("services", "front"),
            &json!({"metadata": {"labels": {"edited": "yes"}}}),
        )
        .await?;
    let written = wait::until("Karmada to write the Service again", || async {
        Ok(
            Some(app.member.get(&at("services", "front")).await?["metadata"].take())
                .filter(|metadata| metadata["labels"]["edited"] == "yes"),
        )
    })
    .await?;
    assert_eq!(
        (
            &written["labels"]["seen"],
            &written["annotations"]["cloud.google.com/neg-status"]
        ),
        (&json!("2"), &json!("b"))
    );
    Ok(())
}

const MARKED: &str = r#"
{apiVersion: v1, kind: ConfigMap, metadata: {name: by-argo, namespace: NAMESPACE, annotations: {argocd.argoproj.io/tracking-id: shop}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: by-flux, namespace: NAMESPACE, labels: {kustomize.toolkit.fluxcd.io/name: shop}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: trust, namespace: NAMESPACE, labels: {config.openshift.io/inject-trusted-cabundle: "true"}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAMESPACE}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: NAMESPACE}}]}
"#;

async fn gitops_owners_aggregated_roles_and_misspelt_exclusions_are_findings(
    world: &World,
) -> Result<()> {
    let (app, client) = (
        App::install(world, MARKED, 0).await?,
        world.admin(Transport::Rest).await?,
    );
    let exclude = json!({"exclude": [{"type": "cm", "name": "by-agro"}]});
    let refusal = client
        .problem("CreateMigration", with(&app.whole(), exclude))
        .await;
    assert_eq!(
        listed(&refusal["findings"], "/code"),
        [
            "GITOPS_MANAGED by-argo",
            "GITOPS_MANAGED by-flux",
            "EXCLUDES_NOTHING "
        ]
    );
    assert_mentions(&refusal["findings"][0], "--cascade=false");
    assert_mentions(&refusal["plan"]["skipped"], "keeps its CA bundle current");
    let role = app.request(&[&format!("clusterrole/{}", app.namespace)]);
    assert_problem(
        &client.problem("CreateMigration", role).await,
        409,
        "REFUSED",
        "LIVE_WRITER",
    );
    Ok(())
}

async fn what_would_stall_the_job_or_lose_another_clusters_copy_is_in_the_plan(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let secret = |name: &str, labels| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}});
    let migrate = |kind: &str, name: &str| json!({"clusters": ["member2"], "namespace": sent.namespace, "resources": [{"type": kind, "name": name}]});
    let long = "n".repeat(245);
    for (name, labels, mentions) in [
        (long.as_str(), json!({}), "no room for a hash"),
        (
            "claimed",
            json!({"resourcetemplate.karmada.io/claimed-by": "x"}),
            "Karmada ignores",
        ),
    ] {
        sent.put(world.member("member2"), secret(name, labels))
            .await?;
        assert_problem(
            &client
                .problem("CreateMigration", migrate("secret", name))
                .await,
            409,
            "REFUSED",
            mentions,
        );
    }

    // Its policy is gone, and its binding still keeps the copy in member1.
    sent.deploy("web", &["member1"], json!({})).await?;
    world
        .plane()
        .request(Method::DELETE, &sent.policy_path("web"))
        .send()
        .await?
        .error_for_status()?;
    wait::until("the claim to go", || async {
        Ok(
            (!world.plane().get(&sent.path("web")).await?["metadata"]["labels"]
                .to_string()
                .contains("permanent-id"))
            .then_some(()),
        )
    })
    .await?;
    sent.put(world.member("member2"), Propagated::deployment("web"))
        .await?;
    assert_problem(
        &client
            .problem("CreateMigration", migrate("deploy", "web"))
            .await,
        409,
        "REFUSED",
        "it serves member1",
    );
    Ok(())
}

async fn a_retention_customization_is_a_risk_on_real_karmada(world: &World) -> Result<()> {
    let app = App::install(
        world,
        "{apiVersion: v1, kind: LimitRange, metadata: {name: caps, namespace: NAMESPACE}}",
        0,
    )
    .await?;
    let script = "function Retain(desiredObj, observedObj) return desiredObj end";
    let customization = json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": "caps"},
        "spec": {"target": {"apiVersion": "v1", "kind": "LimitRange"}, "customizations": {"retention": {"luaScript": script}}}});
    world.plane().apply_object(&customization).await?;
    let refusal = world
        .admin(Transport::Rest)
        .await?
        .problem("CreateMigration", app.request(&["limitrange/caps"]))
        .await;
    world
        .plane()
        .delete(&world.plane().path_of(&customization).await?)
        .await?;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "RETENTION_CUSTOMIZED: ResourceInterpreterCustomization caps",
    );
    Ok(())
}

async fn a_dual_stack_service_keeps_its_addresses_through_an_edit(world: &World) -> Result<()> {
    let service = |families: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web, namespace: NAMESPACE}}, spec: {{ipFamilyPolicy: RequireDualStack, ipFamilies: [{families}], selector: {{app: web}}, ports: [{{port: 80}}]}}}}"
        )
    };
    let app = Adopted::new(
        world,
        [(&service("IPv4, IPv6"), 0), (&service("IPv6, IPv4"), 0)],
    )
    .await?;
    let before = app.copies("/api/v1/services/web").await?;
    assert!(
        before
            .iter()
            .all(|live| live["spec"]["clusterIPs"][1].is_string())
    );

    app.patch(
        "svc/web",
        json!({"metadata": {"labels": {"edited": "yes"}}}),
    )
    .await?;
    let expected = before
        .iter()
        .map(|live| json!(["yes", live["spec"]]))
        .collect();
    app.until(
        "/api/v1/services/web",
        |live| json!([live["metadata"]["labels"]["edited"], live["spec"]]),
        expected,
    )
    .await?;
    app.roll_back().await
}
