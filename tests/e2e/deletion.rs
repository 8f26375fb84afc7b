//! Deleting on the control plane, and what that does in the members.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { DeleteResource: DeleteResourceRequest => WriteResponse }
    each!(
        suite,
        Transport::BOTH,
        [
            deleting_a_template_reports_what_then_happens,
            a_namespace_with_unmanaged_objects_is_refused_until_accepted,
        ]
    );
    tests!(
        suite,
        [
            a_namespace_that_karmada_did_not_make_loses_only_its_templates,
            a_definition_with_unmanaged_objects_is_refused,
            claims_and_karmadas_own_parts_are_never_deleted_unannounced,
            what_cannot_be_seen_is_a_risk_and_not_nothing,
        ]
    );
}

/// `cluster name fate` for the real members; other tests' aliases come and go.
fn impact(answer: &Value) -> Vec<String> {
    let reached = answer["impact"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| MEMBERS.contains(&it["cluster"].as_str().unwrap()));
    reached
        .map(|it| {
            format!("{} {} {}", it["cluster"], it["object"]["name"], it["fate"]).replace('"', "")
        })
        .collect()
}

fn findings<'a>(problem: &'a Value, code: &str) -> Vec<&'a str> {
    let all = problem["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["code"] == code)
        .map(|finding| finding["message"].as_str().unwrap())
        .collect()
}

async fn deleting_a_template_reports_what_then_happens(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    tokio::try_join!(
        sent.deploy("gone", &["member1", "member3"], json!({})),
        sent.deploy(
            "kept",
            &["member2"],
            json!({"preserveResourcesOnDeletion": true})
        ),
        sent.deploy("orphan", &["member2"], json!({})),
    )?;
    let preview = client
        .ok(
            "DeleteResource",
            sent.request("gone", json!({"dryRun": true})),
        )
        .await?;
    assert_eq!(
        impact(&preview),
        ["member1 gone deleted", "member3 gone deleted"]
    );
    assert!(
        world.plane().get(&sent.path("gone")).await?["metadata"]["deletionTimestamp"].is_null()
    );

    let orphaning = sent.request("orphan", json!({"cascade": "orphan"}));
    let refusal = client.problem("DeleteResource", orphaning.clone()).await;
    assert_problem(&refusal, 409, "REFUSED", "ORPHAN_MAY_GO");
    let accepted = with(
        &orphaning,
        json!({"accept": ["ORPHAN_MAY_GO"], "dryRun": true}),
    );
    assert_eq!(
        impact(&client.ok("DeleteResource", accepted).await?),
        ["member2 orphan deleted"]
    );
    assert_eq!(
        impact(
            &client
                .ok("DeleteResource", sent.request("gone", json!({})))
                .await?
        ),
        impact(&preview)
    );
    assert_eq!(
        impact(
            &client
                .ok("DeleteResource", sent.request("kept", json!({})))
                .await?
        ),
        ["member2 kept released"]
    );
    sent.until("member1", "gone", Value::is_null).await?;
    sent.until("member2", "kept", |live| {
        live["metadata"]["labels"] == json!({"app": "kept"})
    })
    .await?;

    assert_eq!(
        world.member("member2").get(&sent.path("orphan")).await?["metadata"]["labels"]["karmada.io/managed"],
        "true"
    );

    assert_problem(
        &client
            .problem("DeleteResource", sent.request("gone", json!({})))
            .await,
        404,
        "NOT_FOUND",
        &sent.namespace,
    );
    let policy = client
        .ok(
            "DeleteResource",
            sent.request("gone", json!({"type": "propagationpolicy"})),
        )
        .await?;
    assert_eq!(column(&policy["findings"], "/code"), ["POLICY_DELETED"]);
    Ok(())
}

async fn a_namespace_with_unmanaged_objects_is_refused_until_accepted(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (
        Propagated::with_managed_namespace(world).await?,
        world.admin(transport).await?,
    );
    sent.deploy("web", &["member2"], json!({})).await?;
    sent.deploy(
        "kept",
        &["member2"],
        json!({"preserveResourcesOnDeletion": true}),
    )
    .await?;
    sent.put(world.member("member3"), Propagated::deployment("local"))
        .await?;
    let (namespace, path) = (
        &sent.namespace,
        format!("/api/v1/namespaces/{}", sent.namespace),
    );
    let request = json!({"type": "ns", "name": namespace, "accept": ["IMPACT_UNKNOWN"]});

    for dry_run in [true, false] {
        let refusal = client
            .problem("DeleteResource", with(&request, json!({"dryRun": dry_run})))
            .await;
        assert_problem(
            &refusal,
            409,
            "REFUSED",
            r#"add "UNMANAGED_DELETED" to accept"#,
        );
        assert_eq!(
            findings(&refusal, "UNMANAGED_DELETED"),
            [
                format!(
                    "Deployment {namespace}/kept in member2 was to be preserved, and would be deleted with Namespace {namespace}"
                ),
                format!(
                    "Deployment {namespace}/local in member3 is not managed by Karmada, and would be deleted with Namespace {namespace}"
                ),
            ]
        );
    }
    assert_eq!(world.plane().get(&path).await?["status"]["phase"], "Active");

    let deleted = client
        .ok(
            "DeleteResource",
            with(
                &request,
                json!({"accept": ["IMPACT_UNKNOWN", "UNMANAGED_DELETED"]}),
            ),
        )
        .await?;
    let expected = [
        "member1 NS",
        "member2 kept",
        "member2 web",
        "member2 NS",
        "member3 local",
        "member3 NS",
    ];
    assert_eq!(
        impact(&deleted),
        expected.map(|line| format!("{} deleted", line.replace("NS", namespace)))
    );
    for (member, name) in [("member2", "kept"), ("member3", "local")] {
        sent.until(member, name, Value::is_null).await?;
    }
    Ok(())
}

async fn a_namespace_that_karmada_did_not_make_loses_only_its_templates(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", &["member1"], json!({})).await?;
    let local = sent
        .put(world.member("member1"), Propagated::deployment("local"))
        .await?;
    assert_eq!(
        impact(
            &client
                .ok(
                    "DeleteResource",
                    json!({"type": "ns", "name": sent.namespace})
                )
                .await?
        ),
        ["member1 web deleted"]
    );
    sent.until("member1", "web", Value::is_null).await?;
    assert_eq!(
        world.member("member1").get(&sent.path("local")).await?["metadata"]["uid"],
        local["metadata"]["uid"]
    );
    Ok(())
}

async fn a_definition_with_unmanaged_objects_is_refused(world: &World) -> Result<()> {
    let (client, group) = (world.admin(Transport::Rest).await?, world.unique("defined"));
    let name = format!("gizmos.{group}.example.com");
    let spec = json!({"resourceSelectors": [{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "name": name}],
        "placement": {"clusterAffinity": {"clusterNames": ["member3"]}}});
    world.plane().apply_object(&json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": {"name": group}, "spec": spec})).await?;
    world
        .plane()
        .apply(
            &include_str!("fixtures/gizmos.crd.yaml")
                .replace("toys", &group)
                .replace("[gz]", "[]"),
        )
        .await?;
    let gizmo = format!(
        "{{apiVersion: {group}.example.com/v1, kind: Gizmo, metadata: {{name: red}}, spec: {{teeth: 1}}}}"
    );
    wait::until("the type to arrive", || async {
        world.member("member3").apply(&gizmo).await.map(Some)
    })
    .await?;
    let refusal = client
        .problem("DeleteResource", json!({"type": "crd", "name": name}))
        .await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "Gizmo default/red in member3 is not managed",
    );
    Ok(())
}

async fn what_cannot_be_seen_is_a_risk_and_not_nothing(world: &World) -> Result<()> {
    let sent = Propagated::with_managed_namespace(world).await?;
    sent.deploy("web", &["member2"], json!({})).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _faults = [
        tap.trap(Fault::Status(503), &["/member2/proxy"]),
        tap.trap(Fault::Status(403), &["/member3/proxy", "/secrets"]),
    ];
    let refusal = client
        .problem(
            "DeleteResource",
            json!({"type": "ns", "name": sent.namespace}),
        )
        .await;
    let clusters = column(&refusal["findings"], "/cluster");
    assert_eq!(
        MEMBERS.map(|member| clusters.contains(&member)),
        [false, true, true],
        "{refusal}"
    );
    assert_eq!(findings(&refusal, "IMPACT_UNKNOWN").len(), clusters.len());
    let preview = sent.request("web", json!({"dryRun": true}));
    assert_eq!(
        impact(&client.ok("DeleteResource", preview.clone()).await?),
        ["member2 web deleted"]
    );

    let user = world.unique("deleter");
    let limited = world.user(Transport::Rest, &user).await?;
    assert_problem(
        &limited.problem("DeleteResource", preview.clone()).await,
        403,
        "FORBIDDEN",
        "cannot delete",
    );
    let rules = json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["delete"]}]);
    world
        .grant(world.plane(), &user, &sent.namespace, rules)
        .await?;
    assert_eq!(
        impact(&limited.ok("DeleteResource", preview).await?),
        ["member2 web deleted"]
    );
    Ok(())
}

async fn claims_and_karmadas_own_parts_are_never_deleted_unannounced(world: &World) -> Result<()> {
    let (sent, client, member) = (
        Propagated::with_managed_namespace(world).await?,
        world.admin(Transport::Rest).await?,
        world.member("member3"),
    );
    let mut set = with(
        &Propagated::deployment("db"),
        json!({"kind": "StatefulSet"}),
    );
    set["spec"]["replicas"] = 1.into();
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    sent.place(
        "db",
        &["member3"],
        json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "StatefulSet"}]}),
    )
    .await?;
    sent.put(world.plane(), set).await?;
    let node = member.get("/api/v1/nodes/node1").await?;
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "node1", "uid": node["metadata"]["uid"]});
    sent.put(member, json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", "ownerReferences": [owner]}})).await?;

    let preview = |kind: &str, name: &str| {
        sent.request(
            name,
            json!({"type": kind, "dryRun": true, "accept": ["IMPACT_UNKNOWN"]}),
        )
    };
    let refusal = wait::until("the claim to be owned", || async {
        Ok(client
            .call("DeleteResource", preview("sts", "db"))
            .await
            .err())
    })
    .await?;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "data-db-0 in member3 is not managed by Karmada, and would be deleted with StatefulSet",
    );
    let refusal = client
        .problem("DeleteResource", preview("ns", &sent.namespace))
        .await;
    assert_eq!(
        findings(&refusal, "UNMANAGED_DELETED").len(),
        2,
        "{refusal}"
    );
    for (kind, name) in [
        ("crd", "resourcebindings.work.karmada.io"),
        ("ns", "karmada-cluster"),
    ] {
        assert_problem(
            &client.problem("DeleteResource", preview(kind, name)).await,
            409,
            "REFUSED",
            "PART_OF_KARMADA",
        );
    }
    Ok(())
}
