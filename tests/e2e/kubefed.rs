//! Converting KubeFed manifests.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::support::*;

pub const FEDERATED: &str = include_str!("fixtures/federated.yaml");

pub fn register(suite: &mut Suite) {
    rpcs! { ConvertKubefed: ConvertKubefedRequest => Conversion }
    each!(
        suite,
        Transport::BOTH,
        [karmada_makes_the_objects_that_kubefed_would_have]
    );
    tests!(
        suite,
        [
            the_command_reads_files_as_they_are_saved_and_tells_its_outcome_by_its_exit_code,
            nowhere_stays_nowhere_and_a_preference_divides_on_real_karmada,
        ]
    );
}

/// The exit code, standard output and standard error of `convert`, which gets no environment.
async fn convert(args: &[&str], input: &[u8]) -> Result<(i32, String, String)> {
    let mut command = tokio::process::Command::new(&*BINARY);
    command.env_clear().arg("convert").args(args);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    child.stdin.take().unwrap().write_all(input).await?;
    let output = child.wait_with_output().await?;
    Ok((
        output.status.code().unwrap(),
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    ))
}

/// Converts and applies, and returns the conversion.
pub async fn apply_converted(client: &Client, request: Value) -> Result<Value> {
    let conversion = client.ok("ConvertKubefed", request).await?;
    let manifests = conversion["manifests"].as_array().unwrap().iter();
    let manifests = String::from_iter(manifests.map(Value::to_string));
    client
        .ok("ApplyResources", json!({"manifests": manifests}))
        .await?;
    Ok(conversion)
}

/// Applies the conversion suspended, and waits until so many copies are seen to have nothing pending.
pub async fn stage_converted(
    client: &Client,
    request: &Value,
    namespace: &str,
    copies: usize,
) -> Result<()> {
    apply_converted(client, with(request, json!({"suspended": true}))).await?;
    wait::until("nothing to be pending", || async {
        let pending = client
            .ok("ListPendingChanges", json!({"namespace": namespace}))
            .await?;
        anyhow::ensure!(
            column(&pending["items"], "/state") == vec!["current"; copies],
            "{pending}"
        );
        Ok(Some(()))
    })
    .await
}

/// The Deployment of the fixture, as KubeFed would send it to member1 or member2.
pub fn as_kubefed_makes_it(namespace: &str, member: &str) -> Value {
    let mut web = Propagated::deployment("web");
    web["metadata"]["namespace"] = namespace.into();
    web["spec"]["replicas"] = 1.into();
    web["spec"]["template"]["spec"]["containers"] = json!([{"name": "main", "image": "web:1"}]);
    if member == "member2" {
        web["metadata"]["annotations"] = json!({"owner": "west"});
        web["spec"]["replicas"] = 2.into();
        web["spec"]["minReadySeconds"] = 1.into();
        web["spec"]["template"]["spec"]["containers"] =
            json!([{"name": "main", "image": "mirror.example.com/web:latest", "args": ["--west"]}]);
    }
    web
}

async fn karmada_makes_the_objects_that_kubefed_would_have(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (client, namespace) = (world.admin(transport).await?, world.unique("fed"));
    let request = json!({"manifests": FEDERATED.replace("NAMESPACE", &namespace)});
    let conversion = apply_converted(&client, request).await?;
    assert_eq!(
        (&conversion["lossy"], &conversion["findings"]),
        (&json!(false), &json!([]))
    );

    for name in ["member1", "member2"] {
        let (member, path) = (
            world.member(name),
            format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
        );
        let live = wait::until("the Deployment", || async {
            member.get_opt(&format!("{path}/web")).await
        })
        .await?;
        let mut wanted = as_kubefed_makes_it(&namespace, name);
        wanted["metadata"]["name"] = "expected".into();
        let expected = member
            .create(&format!("{path}?dryRun=All"), &wanted)
            .await?;
        assert_eq!(live["spec"], expected["spec"], "in {name}");
        let annotations = &live["metadata"]["annotations"];
        assert_eq!(
            [&annotations["owner"], &annotations["stale"]],
            [&wanted["metadata"]["annotations"]["owner"], &Value::Null]
        );
    }
    let secret = format!("/api/v1/namespaces/{namespace}/secrets/web");
    assert_eq!(
        wait::until("the Secret", || world.member("member1").get_opt(&secret)).await?["data"]["password"],
        PASSWORD[1]
    );
    assert_eq!(world.member("member2").get_opt(&secret).await?, None);
    assert_eq!(
        world
            .member("member3")
            .get_opt(&format!("/api/v1/namespaces/{namespace}"))
            .await?,
        None
    );
    assert_problem(
        &client
            .problem("ConvertKubefed", json!({"manifests": "kind: ["}))
            .await,
        400,
        "INVALID_ARGUMENT",
        "line 1",
    );
    Ok(())
}

async fn the_command_reads_files_as_they_are_saved_and_tells_its_outcome_by_its_exit_code(
    _: &World,
) -> Result<()> {
    let text = FEDERATED.replace("NAMESPACE", "shop");
    let (code, clean, findings) = convert(&["-"], text.as_bytes()).await?;
    assert_eq!((code, findings.as_str()), (0, ""));
    let kinds = Vec::from_iter(clean.lines().filter_map(|line| line.strip_prefix("kind: ")));
    assert_eq!(
        kinds,
        [
            "ClusterPropagationPolicy",
            "Namespace",
            "OverridePolicy",
            "PropagationPolicy",
            "PropagationPolicy",
            "Secret",
            "Deployment"
        ]
    );

    let mut items = text
        .split("---\n")
        .map(serde_saphyr::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    for item in &mut items {
        item["status"] = json!({"clusters": []});
        item["metadata"]["uid"] = "1".into();
    }
    let export = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let windows = format!("\u{feff}---\n# nothing\n---\n{text}").replace('\n', "\r\n");
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let unplaced = text.replace(", namespace: shop", "");
    for variant in [
        export.as_bytes(),
        windows.as_bytes(),
        &utf16,
        unplaced.as_bytes(),
    ] {
        assert_eq!(
            convert(&["-n", "shop", "-"], variant).await?,
            (0, clean.clone(), String::new())
        );
    }

    let dir = tempfile::tempdir()?;
    let (folder, nested) = (dir.path().to_str().unwrap(), dir.path().join("nested"));
    std::fs::create_dir(&nested)?;
    std::fs::write(dir.path().join("app.yaml"), &text)?;
    std::fs::write(dir.path().join("notes.txt"), "kind: [")?;
    let cluster = "{apiVersion: core.kubefed.io/v1beta1, kind: KubeFedCluster, metadata: {name: member1, labels: {tier: core}}, spec: {disabledTLSValidations: [SubjectName]}}";
    std::fs::write(nested.join("cluster.yml"), cluster)?;
    let (code, output, findings) = convert(&[folder], b"").await?;
    assert_eq!((code, output), (3, clean));
    assert_mentions(&findings, "with the labels tier=core");
    assert_mentions(&findings, "risk NO_EQUIVALENT");

    std::fs::write(
        nested.join("odd.json"),
        r#"{"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedGizmo", "metadata": {"name": "red"}}"#,
    )?;
    let (code, output, findings) = convert(&[folder], b"").await?;
    assert_eq!((code, output.as_str()), (1, ""));
    assert_mentions(&findings, "odd.json, document 1, line 1");
    Ok(())
}

async fn nowhere_stays_nowhere_and_a_preference_divides_on_real_karmada(
    world: &World,
) -> Result<()> {
    let sent = Propagated::new(world).await?;
    sent.place(
        "broad",
        &["member3"],
        json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]}),
    )
    .await?;
    let federated = |name: &str, placement: Value| {
        json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment", "metadata": {"name": name},
            "spec": {"template": Propagated::deployment(name), "placement": placement}})
    };
    let preference = json!({"apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference", "metadata": {"name": "web"},
        "spec": {"targetKind": "FederatedDeployment", "totalReplicas": 4, "clusters": {"*": {"weight": 3}, "member1": {"weight": 1}, "member3": {}}}});
    let namespace = json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedNamespace", "metadata": {"name": sent.namespace},
        "spec": {"placement": {"clusters": MEMBERS.map(|name| json!({"name": name}))}}});
    let documents = [
        federated("idle", json!({"clusters": [], "clusterSelector": {}})),
        federated("web", json!({})),
        preference,
        namespace,
    ];
    let (code, manifests, _) = convert(
        &["-n", &sent.namespace, "-"],
        String::from_iter(documents.iter().map(Value::to_string)).as_bytes(),
    )
    .await?;
    assert_eq!(code, 0);
    world
        .admin(Transport::Rest)
        .await?
        .ok("ApplyResources", json!({"manifests": manifests}))
        .await?;
    for (member, replicas) in [("member1", 1), ("member2", 3)] {
        sent.until(member, "web", |live| {
            live["status"]["readyReplicas"] == replicas
        })
        .await?;
    }
    assert_eq!(
        Vec::from_iter(sent.works().await?.into_keys()),
        ["Deployment/web@member1", "Deployment/web@member2"]
    );
    Ok(())
}
