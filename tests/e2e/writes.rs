//! Writes to the control plane.

use reqwest::Method;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        CreateResources: CreateResourcesRequest => WriteResponse,
        ApplyResources: ApplyResourcesRequest => WriteResponse,
        ReplaceResource: ReplaceResourceRequest => WriteResponse,
        PatchResource: PatchResourceRequest => WriteResponse,
        LabelResource: EditMetadataRequest => WriteResponse,
        AnnotateResource: EditMetadataRequest => WriteResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            documents_are_created_and_applied_with_a_result_each,
            a_broken_document_is_placed_and_nothing_is_written,
            an_object_is_replaced_and_patched,
            labels_and_annotations_are_set_overwritten_and_removed,
            no_write_reaches_a_member,
        ]
    );
    tests!(
        suite,
        [
            manifests_mean_what_they_mean_to_kubectl,
            a_bundle_may_bring_its_own_namespace_and_definition,
            a_failure_midway_is_an_error_that_says_what_was_written,
            concurrent_labels_lose_no_update,
            a_faulty_policy_in_a_new_namespace_stops_the_bundle_on_real_karmada,
        ]
    );
}

fn config_map(name: &str, value: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{mode: {value}}}\n"
    )
}

async fn stored(world: &World, namespace: &str, plural: &str) -> Result<Value> {
    Ok(world
        .plane()
        .get(&format!("/api/v1/namespaces/{namespace}/{plural}"))
        .await?["items"]
        .take())
}

async fn documents_are_created_and_applied_with_a_result_each(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (namespace, client) = (
        Propagated::new(world).await?.namespace,
        world.admin(transport).await?,
    );
    let request = |manifests: String| json!({"namespace": namespace, "manifests": manifests});
    let modes = async || {
        anyhow::Ok(
            column(
                &stored(world, &namespace, "configmaps").await?,
                "/data/mode",
            )
            .join(" "),
        )
    };
    let two = request(config_map("a", "one") + &config_map("b", "one"));
    for (dry_run, expected) in [(true, ""), (false, "one one")] {
        let created = client
            .ok("CreateResources", with(&two, json!({"dryRun": dry_run})))
            .await?;
        assert_eq!(
            (column(&created["results"], "/outcome"), &created["dryRun"]),
            (vec!["created"; 2], &json!(dry_run))
        );
        let second = &created["results"][1];
        assert_eq!(
            json!([
                second["document"],
                second["line"],
                second["target"]["namespace"],
                second["object"]["data"]
            ]),
            json!([2, 7, namespace, {"mode": "one"}])
        );
        assert_eq!(modes().await?, expected);
    }
    let again = client
        .problem(
            "CreateResources",
            request(config_map("c", "one") + &config_map("a", "one")),
        )
        .await;
    assert_problem(&again, 409, "ALREADY_EXISTS", "document 2, line 7");
    assert_eq!(column(&again["results"], "/outcome"), ["skipped", "failed"]);

    let edited = format!("/api/v1/namespaces/{namespace}/configmaps/b?fieldManager=another");
    for mode in ["zero", "one"] {
        world
            .plane()
            .merge_patch(&edited, &json!({"data": {"mode": mode}}))
            .await?;
    }
    let three = request(config_map("a", "one") + &config_map("b", "two") + &config_map("c", "two"));
    assert_problem(
        &client.problem("ApplyResources", three.clone()).await,
        409,
        "CONFLICT",
        ".data.mode",
    );
    for (dry_run, expected) in [(true, "one one"), (false, "one two two")] {
        let applied = client
            .ok(
                "ApplyResources",
                with(&three, json!({"force": true, "dryRun": dry_run})),
            )
            .await?;
        assert_eq!(
            column(&applied["results"], "/outcome"),
            ["unchanged", "configured", "created"]
        );
        assert_eq!(modes().await?, expected);
    }
    let reader = world.user(transport, "nobody").await?;
    assert_problem(
        &reader.problem("ApplyResources", three).await,
        403,
        "FORBIDDEN",
        "nobody",
    );
    Ok(())
}

async fn a_broken_document_is_placed_and_nothing_is_written(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (namespace, client) = (
        Propagated::new(world).await?.namespace,
        world.admin(transport).await?,
    );
    let head = "---\napiVersion: v1\nkind: ConfigMap\n";
    for (broken, status, reason, mentions) in [
        (
            format!("{head}metadata:\n\tname: b\n"),
            400,
            "INVALID_ARGUMENT",
            "document 2, line 10",
        ),
        (
            format!("{head}metadata: {{}}\n"),
            400,
            "INVALID_ARGUMENT",
            "document 2, line 7: metadata.name is missing",
        ),
        (
            format!("{head}metadata: {{name: b, namespace: other}}\n"),
            400,
            "INVALID_ARGUMENT",
            r#"line 7: its namespace is "other""#,
        ),
        (
            format!("{head}metadata: {{name: b}}\ndate: {{}}\n"),
            400,
            "INVALID_ARGUMENT",
            r#"unknown field "date""#,
        ),
        (
            config_map("b", "yes"),
            400,
            "INVALID_ARGUMENT",
            "cannot unmarshal bool",
        ),
        (config_map("B", "x"), 422, "INVALID", "document 2, line 7"),
        (
            config_map("a", "x"),
            400,
            "INVALID_ARGUMENT",
            "an earlier document creates",
        ),
        (
            config_map("b", "x").replace("ConfigMap", "Deployment"),
            404,
            "TYPE_NOT_SERVED",
            "there is Deployment in apps/v1",
        ),
    ] {
        let request = json!({"namespace": namespace, "manifests": config_map("a", "x") + &broken});
        assert_problem(
            &client.problem("CreateResources", request).await,
            status,
            reason,
            mentions,
        );
    }
    assert_eq!(stored(world, &namespace, "configmaps").await?, json!([]));
    Ok(())
}

async fn manifests_mean_what_they_mean_to_kubectl(world: &World) -> Result<()> {
    let (namespace, client) = (
        Propagated::new(world).await?.namespace,
        world.admin(Transport::Rest).await?,
    );
    let text = include_str!("fixtures/as-saved.yaml");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (body, outcome) in [
        (text.into(), "created"),
        (windows.into_bytes(), "unchanged"),
        (utf16, "unchanged"),
    ] {
        let call = client
            .http(Method::PUT, &format!("/v1/resources?namespace={namespace}"))
            .header("accept", "text/plain");
        let expected = ["ConfigMap {}/settings", "Pod {}/web", "Secret {}/login"]
            .map(|name| format!("{} {outcome}\n", name.replace("{}", &namespace)));
        assert_eq!(
            call.body(body).send().await?.text().await?,
            expected.concat()
        );
    }
    let data = json!({"script": "---\necho done\n", "date": "2026-01-02", "time": "12:30", "almost": "yEs"});
    assert_eq!(
        stored(world, &namespace, "configmaps").await?[0]["data"],
        data
    );
    let pod = stored(world, &namespace, "pods").await?[0].take();
    assert_eq!(
        pod["metadata"]["labels"],
        json!({"app": "web", "on": "yes", "tier": "front"})
    );
    let spec = &pod["spec"];
    assert_eq!(
        json!([
            spec["hostNetwork"],
            spec["terminationGracePeriodSeconds"],
            spec["volumes"][0]["configMap"]["defaultMode"]
        ]),
        json!([true, 10, 0o644])
    );
    assert_eq!(
        stored(world, &namespace, "secrets").await?[0]["data"]["user"],
        "em/Dqw=="
    );
    Ok(())
}

async fn a_bundle_may_bring_its_own_namespace_and_definition(world: &World) -> Result<()> {
    let (client, namespace) = (world.admin(Transport::Rest).await?, world.unique("bundle"));
    let definition = include_str!("fixtures/gizmos.crd.yaml")
        .replace("toys", &namespace)
        .replace("[gz]", "[]");
    let bundle = |value| {
        format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}, labels: {{namespace.karmada.io/skip-auto-propagation: 'true'}}}}}}\n---\n{definition}{}---\n\
         {{apiVersion: {namespace}.example.com/v1, kind: Gizmo, metadata: {{name: red}}, spec: {{teeth: 12}}}}",
            config_map("a", value)
        )
    };
    let request = |value, dry_run| json!({"namespace": namespace, "manifests": bundle(value), "dryRun": dry_run});
    assert_problem(
        &client.problem("ApplyResources", request("[]", false)).await,
        400,
        "INVALID_ARGUMENT",
        "document 3",
    );
    let preview = client.ok("ApplyResources", request("x", true)).await?;
    assert_mentions(
        &preview["results"][2]["message"],
        &format!("until Namespace {namespace} is written"),
    );
    assert_eq!(
        world
            .plane()
            .get_opt(&format!("/api/v1/namespaces/{namespace}"))
            .await?,
        None
    );
    assert_eq!(
        column(
            &client.ok("ApplyResources", request("x", false)).await?["results"],
            "/outcome"
        ),
        ["created"; 4]
    );

    let patch = json!({"type": format!("gizmos.{namespace}.example.com"), "name": "red", "namespace": namespace, "patch": "spec: {teeth: 13}"});
    assert_eq!(
        client.ok("PatchResource", patch).await?["results"][0]["object"]["spec"]["teeth"],
        13
    );
    Ok(())
}

async fn a_failure_midway_is_an_error_that_says_what_was_written(world: &World) -> Result<()> {
    let namespace = Propagated::new(world).await?.namespace;
    let (tap, _gateway, client) = world.tapped(Transport::Grpc).await?;
    let _fault = tap.trap(Fault::Status(503), &["Strict {", r#""name":"b""#]);
    let manifests = ["a", "b", "c"].map(|name| config_map(name, "x")).concat();
    let problem = client
        .problem(
            "CreateResources",
            json!({"namespace": namespace, "manifests": manifests}),
        )
        .await;
    assert_problem(
        &problem,
        503,
        "UNREACHABLE",
        "the 1 other document that was written stays",
    );
    assert_eq!(
        column(&problem["results"], "/outcome"),
        ["created", "failed", "skipped"]
    );
    assert_eq!(
        column(
            &stored(world, &namespace, "configmaps").await?,
            "/metadata/name"
        ),
        ["a"]
    );
    Ok(())
}

async fn an_object_is_replaced_and_patched(world: &World, transport: Transport) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    let mut copy = sent
        .put(world.plane(), Propagated::deployment("web"))
        .await?;
    let spec = async || anyhow::Ok(world.plane().get(&sent.path("web")).await?["spec"].take());
    copy["spec"]["replicas"] = 3.into();
    let replace = sent.request("web", json!({"manifest": copy.to_string()}));
    for (dry_run, replicas) in [(true, 2), (false, 3)] {
        assert_eq!(
            client
                .ok(
                    "ReplaceResource",
                    with(&replace, json!({"dryRun": dry_run}))
                )
                .await?["results"][0]["outcome"],
            "configured"
        );
        assert_eq!(spec().await?["replicas"], replicas);
    }
    assert_problem(
        &client.problem("ReplaceResource", replace.clone()).await,
        409,
        "CONFLICT",
        "has been modified",
    );
    assert_problem(
        &client
            .problem("ReplaceResource", with(&replace, json!({"name": "db"})))
            .await,
        400,
        "INVALID_ARGUMENT",
        "this is Deployment web",
    );

    let container = "spec: {template: {spec: {containers: [{name: aid, image: aid}]}}}";
    for (fields, outcome, containers, replicas) in [
        (
            json!({"patch": container, "dryRun": true}),
            "configured",
            "main",
            3,
        ),
        (json!({"patch": container}), "configured", "aid main", 3),
        (
            json!({"patch": container, "patchType": "merge"}),
            "configured",
            "aid",
            3,
        ),
        (json!({"patch": container}), "unchanged", "aid", 3),
        (
            json!({"patch": r#"[{"op": "replace", "path": "/spec/replicas", "value": 4}]"#}),
            "configured",
            "aid",
            4,
        ),
        (
            json!({"patch": "spec: {replicas: 0}", "subresource": "scale"}),
            "configured",
            "aid",
            0,
        ),
    ] {
        assert_eq!(
            client
                .ok("PatchResource", sent.request("web", fields.clone()))
                .await?["results"][0]["outcome"],
            outcome,
            "{fields}"
        );
        let spec = spec().await?;
        assert_eq!(
            (
                column(&spec["template"]["spec"]["containers"], "/name").join(" "),
                &spec["replicas"]
            ),
            (containers.to_owned(), &json!(replicas))
        );
    }
    let nameless = sent.request(
        "web",
        json!({"patch": "spec: {template: {spec: {containers: [{image: x}]}}}"}),
    );
    assert_problem(
        &client.problem("PatchResource", nameless).await,
        400,
        "INVALID_ARGUMENT",
        "merge key: name",
    );
    let mistyped = client
        .problem(
            "PatchResource",
            sent.request("web", json!({"patch": "spec: {}", "patchType": "json"})),
        )
        .await;
    assert_problem(&mistyped, 400, "INVALID_ARGUMENT", "list of operations");

    sent.put(world.plane(), json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": PASSWORD[0]}})).await?;
    let misspelt = client
        .problem(
            "PatchResource",
            sent.request(
                "login",
                json!({"type": "secret", "patch": "dta: {}", "patchType": "merge"}),
            ),
        )
        .await;
    assert_problem(&misspelt, 422, "INVALID", r#"unknown field "dta""#);
    assert!(!misspelt.to_string().contains(PASSWORD[1]), "{misspelt}");
    Ok(())
}

async fn labels_and_annotations_are_set_overwritten_and_removed(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    let created = sent
        .put(world.plane(), Propagated::deployment("web"))
        .await?;
    for (rpc, map) in [
        ("LabelResource", "labels"),
        ("AnnotateResource", "annotations"),
    ] {
        let team = async || {
            anyhow::Ok(
                world.plane().get(&sent.path("web")).await?["metadata"][map]["example.com/team"]
                    .take(),
            )
        };
        let set = |value: &str, more: Value| {
            with(
                &sent.request("web", json!({"set": {"example.com/team": value}})),
                more,
            )
        };
        client.ok(rpc, set("red", json!({}))).await?;
        assert_eq!(
            client.ok(rpc, set("red", json!({}))).await?["results"][0]["outcome"],
            "unchanged"
        );
        assert_problem(
            &client.problem(rpc, set("blue", json!({}))).await,
            409,
            "ALREADY_EXISTS",
            "set overwrite",
        );
        let stale =
            json!({"overwrite": true, "resourceVersion": created["metadata"]["resourceVersion"]});
        assert_problem(
            &client.problem(rpc, set("blue", stale)).await,
            409,
            "CONFLICT",
            "has been modified",
        );
        client
            .ok(rpc, set("blue", json!({"overwrite": true, "dryRun": true})))
            .await?;
        assert_eq!(team().await?, "red");
        client
            .ok(rpc, set("blue", json!({"overwrite": true})))
            .await?;
        assert_eq!(team().await?, "blue");
        let removed = client
            .ok(
                rpc,
                sent.request("web", json!({"remove": ["example.com/team", "absent"]})),
            )
            .await?;
        assert_eq!(
            (team().await?, &removed["warnings"]),
            (
                Value::Null,
                &json!([format!("\"absent\" was not among the {map}")])
            )
        );
        assert_problem(
            &client.problem(rpc, sent.request("web", json!({}))).await,
            400,
            "INVALID_ARGUMENT",
            "give set or remove",
        );
        assert_problem(
            &client
                .problem(rpc, sent.request("web", json!({"set": {"a b": ""}})))
                .await,
            422,
            "INVALID",
            "a b",
        );
    }
    Ok(())
}

async fn concurrent_labels_lose_no_update(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.put(world.plane(), Propagated::deployment("web"))
        .await?;
    let calls = ["a", "b", "c", "d"].map(|value| {
        client.call(
            "LabelResource",
            sent.request("web", json!({"set": {"owner": value}})),
        )
    });
    let winners: Vec<_> = futures::future::join_all(calls)
        .await
        .into_iter()
        .flatten()
        .collect();
    let labels = world.plane().get(&sent.path("web")).await?["metadata"]["labels"].take();
    assert_eq!(
        column(&winners.into(), "/results/0/object/metadata/labels/owner"),
        [&labels["owner"]]
    );
    Ok(())
}

async fn no_write_reaches_a_member(world: &World, transport: Transport) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(transport).await?;
    let manifest = config_map("a", "x");
    let to_one = [
        ("ReplaceResource", json!({"manifest": manifest})),
        ("PatchResource", json!({"patch": "{}"})),
        ("DeleteResource", json!({})),
        ("LabelResource", json!({"set": {"a": "b"}})),
        ("AnnotateResource", json!({"set": {"a": "b"}})),
    ];
    let to_one =
        to_one.map(|(rpc, request)| (rpc, with(&request, json!({"type": "cm", "name": "a"}))));
    let to_many =
        ["CreateResources", "ApplyResources"].map(|rpc| (rpc, json!({"manifests": manifest})));
    for (rpc, request) in to_one.iter().chain(&to_many) {
        for scope in [
            json!({"operationScope": "members", "clusters": ["member1"]}),
            json!({"operationScope": "all"}),
            json!({"clusters": ["member1"]}),
        ] {
            assert_problem(
                &client.problem(rpc, with(request, scope)).await,
                400,
                "INVALID_ARGUMENT",
                "control plane only",
            );
        }
    }
    let inner = "member1/proxy/api/v1/namespaces/default/configmaps";
    for (rpc, request) in &to_one {
        for crafted in [
            json!({"type": "clusters", "name": format!("{inner}/a")}),
            json!({"type": "clusters", "name": format!("{inner}/a").replace('/', "%2F")}),
            json!({"type": format!("clusters/{inner}")}),
            json!({"type": "clusters/proxy.cluster.karmada.io", "name": "member1"}),
            json!({"namespace": format!("../../../apis/cluster.karmada.io/v1alpha1/clusters/{inner}/..")}),
        ] {
            let status = client.problem(rpc, with(request, crafted.clone())).await["status"].take();
            assert!(status == 400 || status == 404, "{rpc} {crafted}: {status}");
        }
    }
    for (api_version, kind, name) in [
        (
            "cluster.karmada.io/v1alpha1/clusters/member1/proxy/api/v1",
            "ConfigMap",
            "a",
        ),
        (
            "cluster.karmada.io/v1alpha1",
            "ClusterProxyOptions",
            "member1",
        ),
        ("cluster.karmada.io/v1alpha1", "Cluster", inner),
    ] {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        client
            .problem("ApplyResources", json!({"manifests": object.to_string()}))
            .await;
    }
    let subresource = client
        .http(
            Method::PATCH,
            "/v1/resources/clusters/member1?subresource=proxy",
        )
        .body("{}");
    assert_problem(
        &subresource.send().await?.json().await?,
        400,
        "INVALID_ARGUMENT",
        "proxy",
    );
    let sent: Vec<_> = tap.take_seen().into_iter().map(|seen| seen.text).collect();
    assert!(!sent.iter().any(|text| text.contains("proxy")), "{sent:#?}");
    Ok(())
}

async fn a_faulty_policy_in_a_new_namespace_stops_the_bundle_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (client, namespace) = (world.admin(Transport::Rest).await?, world.unique("bundle"));
    let bundle = |most: u8| {
        format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}\n---\n\
         {{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy, metadata: {{name: web, namespace: {namespace}}}, spec: {{
           resourceSelectors: [{{apiVersion: v1, kind: ConfigMap, namespace: {namespace}}}],
           placement: {{spreadConstraints: [{{spreadByField: cluster, minGroups: 2, maxGroups: {most}}}]}}}}}}")
    };
    client
        .ok(
            "ApplyResources",
            json!({"manifests": bundle(3), "dryRun": true}),
        )
        .await?;
    let problem = client
        .problem("ApplyResources", json!({"manifests": bundle(1)}))
        .await;
    assert_eq!(
        column(&problem["results"], "/outcome"),
        ["skipped", "failed"],
        "{problem}"
    );
    Ok(())
}
