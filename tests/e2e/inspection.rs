//! Describe, explain and api-resources.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        DescribeResource: DescribeResourceRequest => Description,
        ExplainType: ExplainTypeRequest => Explanation,
        ListApiResources: ListApiResourcesRequest => ListApiResourcesResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            a_description_has_conditions_owners_pods_and_events,
            types_and_fields_are_explained,
            types_are_listed_and_filtered,
            single_cluster_operations_need_one_cluster,
        ]
    );
    tests!(suite, [descriptions_hide_secret_values_and_keep_text_inert]);
}

fn in_member1(fields: Value) -> Value {
    with(
        &json!({"operationScope": "members", "cluster": "member1"}),
        fields,
    )
}

async fn a_description_has_conditions_owners_pods_and_events(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(transport).await?);
    let service = "{apiVersion: v1, kind: Service, metadata: {name: first, namespace: NAMESPACE}, spec: {selector: {app: first}, ports: [{port: 80}]}}";
    app.apply(app.member, service).await?;
    let describe = async |kind: &str, name: &str| {
        client
            .ok(
                "DescribeResource",
                in_member1(json!({"type": kind, "name": name, "namespace": app.namespace})),
            )
            .await
    };
    let first =
        wait::until("an event and a ready replica", || async {
            let first = describe("deploy", "first").await?;
            Ok((first["events"] != json!([])
                && named(&first["essentials"], "Ready")["value"] == "1/1")
                .then_some(first))
        })
        .await?;
    assert!(
        column(&first["conditions"], "/type").contains(&"Available"),
        "{first}"
    );
    assert_eq!(
        json!([first["events"][0]["reason"], first["events"][0]["source"]]),
        json!(["ScalingReplicaSet", "deployment-controller"])
    );
    assert_eq!(
        (
            column(&first["pods"], "/status"),
            column(&first["pods"], "/node")
        ),
        (vec!["Running"], vec!["node1"])
    );
    assert_eq!(
        json!([
            first["warnings"],
            first["object"]["metadata"]["managedFields"]
        ]),
        json!([[], null])
    );

    let pod = first["pods"][0]["name"].as_str().unwrap();
    let owners = describe("po", pod).await?["owners"].take();
    assert_eq!(
        (column(&owners, "/kind"), &owners[1]["name"]),
        (vec!["ReplicaSet", "Deployment"], &json!("first"))
    );
    assert_eq!(
        column(&describe("svc", "first").await?["pods"], "/name"),
        [pod]
    );
    assert_eq!(
        column(&describe("cm", "common").await?["pods"], "/name").len(),
        2
    );
    assert_eq!(
        describe("cm", "kube-root-ca.crt").await?["events"],
        json!([])
    );
    assert_ne!(describe("node", "node1").await?["pods"], json!([]));
    let absent = client
        .problem(
            "DescribeResource",
            in_member1(json!({"type": "deploy", "name": "first"})),
        )
        .await;
    assert_problem(&absent, 404, "NOT_FOUND", r#"in namespace "default""#);
    Ok(())
}

async fn descriptions_hide_secret_values_and_keep_text_inert(world: &World) -> Result<()> {
    let (app, client) = (App::web(world).await?, world.admin(Transport::Rest).await?);
    let hostile = json!({"metadata": {"annotations": {"note": "\u{1b}[2J\nName: forged"}}});
    app.member
        .merge_patch(&app.deployment("web"), &hostile)
        .await?;
    assert_eq!(
        client.migrate(app.request(&["secret/login"])).await?["state"],
        "succeeded"
    );
    let in_member = format!(
        "describe?namespace={}&operationScope=members&cluster=member1",
        app.namespace
    );
    let work = app.works().await?[0]["metadata"]["name"].take();
    let work = format!(
        "work/{}/describe?namespace=karmada-es-member1",
        work.as_str().unwrap()
    );
    for path in [format!("secret/login/{in_member}"), work] {
        for format in ["application/json", "text/plain"] {
            let shown = client
                .text(format, &format!("/v1/resources/{path}"))
                .await?;
            assert!(
                shown.contains("PASSWORD") && !PASSWORD.iter().any(|value| shown.contains(value)),
                "{shown}"
            );
        }
    }
    let text = client
        .text(
            "text/plain",
            &format!("/v1/resources/deploy/web/{in_member}"),
        )
        .await?;
    assert!(
        !text.contains('\u{1b}')
            && text
                .lines()
                .filter(|line| line.trim().starts_with("Name:"))
                .count()
                == 1,
        "{text}"
    );
    for part in [
        "\nSpec:\n",
        "image: images.example.com/web:1",
        "\nConditions:\n",
        "\nPods:\n",
        "  app=web\n",
    ] {
        assert_mentions(&text, part);
    }
    Ok(())
}

async fn types_and_fields_are_explained(world: &World, transport: Transport) -> Result<()> {
    let client = world.admin(transport).await?;
    let paths = |explained: &Value| -> Vec<String> {
        explained["fields"]
            .as_array()
            .unwrap()
            .iter()
            .map(|field| column(&field["path"], "").join("."))
            .collect()
    };
    for path in [
        "deploy.spec.replicas",
        "deployments.apps.spec.replicas",
        "Deployment.v1.apps.spec.replicas",
    ] {
        let explained = client.ok("ExplainType", json!({"path": path})).await?;
        assert_eq!(
            json!([
                explained["kind"],
                explained["field"]["type"],
                explained["fields"]
            ]),
            json!(["Deployment", "integer", []])
        );
        assert_mentions(&explained["field"]["description"], "Number of desired pods");
    }
    let containers = client
        .ok(
            "ExplainType",
            in_member1(json!({"path": "pod.spec.containers"})),
        )
        .await?;
    assert_eq!(
        json!([
            containers["cluster"],
            containers["field"]["type"],
            containers["field"]["required"]
        ]),
        json!(["member1", "[]Container", true])
    );
    assert!(
        paths(&containers).contains(&"spec.containers.env".to_owned())
            && !paths(&containers).contains(&"spec.containers.env.name".to_owned())
    );
    let policy = client
        .ok("ExplainType", json!({"path": "pod.spec.restartPolicy"}))
        .await?;
    assert_eq!(
        policy["field"]["allowedValues"],
        json!(["Always", "Never", "OnFailure"])
    );
    // Its schema holds itself.
    let recursive = client
        .ok("ExplainType", json!({"path": "crd", "recursive": true}))
        .await?;
    assert!(
        paths(&recursive).contains(&"spec.versions.schema.openAPIV3Schema.properties".to_owned())
    );
    let old = client
        .ok(
            "ExplainType",
            json!({"path": "hpa.spec", "apiVersion": "autoscaling/v1"}),
        )
        .await?;
    assert!(paths(&old).contains(&"spec.targetCPUUtilizationPercentage".to_owned()));
    let custom = client
        .ok(
            "ExplainType",
            json!({"path": "propagationpolicies.policy.karmada.io"}),
        )
        .await?;
    assert!(paths(&custom).contains(&"metadata".to_owned()), "{custom}");

    let misspelt = client
        .problem("ExplainType", json!({"path": "deploy.spec.replica"}))
        .await;
    assert_problem(
        &misspelt,
        404,
        "NOT_FOUND",
        r#"Deployment.spec has no field "replica"; it has minReadySeconds"#,
    );
    assert_problem(
        &client
            .problem("ExplainType", json!({"path": "deploi.spec"}))
            .await,
        404,
        "TYPE_NOT_SERVED",
        "deploi",
    );
    let text = client
        .text(
            "text/plain",
            "/v1/explain/deploy.spec.strategy?recursive=true",
        )
        .await?;
    assert_mentions(
        &text,
        "FIELDS:\n  rollingUpdate <RollingUpdateDeployment>\n    maxSurge <IntOrString>\n",
    );
    Ok(())
}

async fn types_are_listed_and_filtered(world: &World, transport: Transport) -> Result<()> {
    let client = world.admin(transport).await?;
    let names = async |request: Value| {
        anyhow::Ok(
            column(
                &client.all_pages("ListApiResources", request).await?["items"],
                "/name",
            )
            .join(" "),
        )
    };
    assert_eq!(
        names(json!({"apiGroup": "apps", "categories": ["all"], "pageSize": 3})).await?,
        "daemonsets deployments replicasets statefulsets"
    );
    assert_eq!(
        names(json!({"apiGroup": "", "namespaced": false, "verbs": ["list", "delete"]})).await?,
        "namespaces nodes persistentvolumes"
    );
    assert_mentions(&names(json!({})).await?, "propagationpolicies");
    assert!(
        !names(in_member1(json!({})))
            .await?
            .contains("propagationpolicies")
    );
    let scalers = client
        .ok("ListApiResources", json!({"apiGroup": "autoscaling"}))
        .await?;
    assert_eq!(
        (
            column(&scalers["items"], "/apiVersion"),
            &scalers["items"][0]["shortNames"]
        ),
        (vec!["autoscaling/v2"], &json!(["hpa"]))
    );
    Ok(())
}

async fn single_cluster_operations_need_one_cluster(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let client = world.admin(transport).await?;
    for (rpc, request) in [
        ("DescribeResource", json!({"type": "ns", "name": "default"})),
        ("ExplainType", json!({"path": "ns"})),
        ("ListApiResources", json!({})),
    ] {
        for (changes, status, reason, mentions) in [
            (
                json!({"operationScope": "members"}),
                400,
                "INVALID_ARGUMENT",
                "must specify a cluster",
            ),
            (
                json!({"operationScope": "all", "cluster": "member1"}),
                400,
                "INVALID_ARGUMENT",
                "cannot be all",
            ),
            (
                json!({"operationScope": "members", "cluster": "mars"}),
                404,
                "CLUSTER_NOT_FOUND",
                "member1, member2",
            ),
        ] {
            assert_problem(
                &client.problem(rpc, with(&request, changes)).await,
                status,
                reason,
                mentions,
            );
        }
        let answer = client
            .ok(rpc, with(&request, json!({"cluster": "member1"})))
            .await?;
        assert_eq!(answer["cluster"], "Karmada");
        assert_mentions(&answer["warnings"], "no effect");
    }
    Ok(())
}
