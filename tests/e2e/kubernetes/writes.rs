//! What kubectl and Helm do every day, on the control plane.

use crate::support::*;

const WEB: &str = "/apis/apps/v1/deployments/web";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            kubectl_takes_an_app_through_its_life,
            a_sidecar_arrives_rightly_in_clusters_that_differ,
            helm_installs_upgrades_and_uninstalls,
            protobuf_and_cbor_bodies_are_stored_as_sent,
        ]
    );
}

pub fn policy(clusters: &[&str]) -> Value {
    json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "web"},
        "spec": {"resourceSelectors": [Propagated::selector("web")], "placement": {"clusterAffinity": {"clusterNames": clusters}}}})
}

fn image(live: &Value) -> &Value {
    &live["spec"]["template"]["spec"]["containers"][0]["image"]
}

fn web(tag: &str) -> Value {
    let mut web = Propagated::deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["image"] =
        format!("images.example.com/app:{tag}").into();
    web
}

async fn kubectl_takes_an_app_through_its_life(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let (_gateway, kubectl) = world.kubectl(&sent.namespace).await?;
    let until_tag = async |tag: &str| {
        sent.until("member2", "web", |live| {
            *image(live) == format!("images.example.com/app:{tag}")
        })
        .await
    };
    let mut watch = kubectl.start("get deploy -w").await?;
    kubectl.fed("apply -f -", &policy(&MEMBERS[..2])).await?;
    assert_mentions(
        &kubectl.fed("apply -f -", &web("1")).await?.out,
        "deployment.apps/web created",
    );
    watch.until(&["web"]).await?;
    until_tag("1").await?;
    assert_mentions(
        &kubectl.fed("apply -f -", &web("1")).await?.out,
        "unchanged",
    );
    assert_mentions(
        &kubectl.ok("describe deploy web").await?,
        "images.example.com/app:1",
    );
    assert_mentions(
        &kubectl.ok("explain deploy.spec.replicas").await?,
        "Number of desired pods",
    );
    assert_eq!(kubectl.ok("auth can-i create deploy").await?, "yes\n");

    let diff = kubectl.run("diff -f -", &web("2").to_string()).await?;
    assert_mentions(&diff.out, "+      - image: images.example.com/app:2");
    let effect = format!(
        "Warning: in member1, member2, Deployment {}/web would be updated",
        sent.namespace
    );
    for part in [&effect, "to \"images.example.com/app:2\"; its pods restart"] {
        assert_mentions(&diff.err, part);
    }
    assert_eq!(
        image(&world.plane().get(&sent.path("web")).await?),
        "images.example.com/app:1"
    );

    kubectl.fed("apply -f -", &web("2")).await?;
    until_tag("2").await?;
    kubectl
        .with_variable("KUBE_EDITOR", "sed -i s/app:2/app:3/")
        .ok("edit deploy web")
        .await?;
    until_tag("3").await?;
    let conflict = kubectl
        .refused(
            "apply --server-side --field-manager pipeline -f -",
            &web("4"),
        )
        .await?;
    assert_mentions(&conflict, r#"conflict with "kubectl-edit""#);
    kubectl
        .fed("apply --server-side --force-conflicts -f -", &web("4"))
        .await?;
    until_tag("4").await?;
    wait::until("a replacement that no status overtakes", || async {
        kubectl.fed("replace -f -", &web("5")).await.map(Some)
    })
    .await?;
    until_tag("5").await?;
    kubectl.ok("rollout restart deploy/web").await?;
    sent.until("member1", "web", |live| {
        live["spec"]["template"].to_string().contains("restartedAt")
    })
    .await?;
    kubectl.ok("scale deploy web --replicas 3").await?;
    sent.until("member1", "web", |live| live["spec"]["replicas"] == 3)
        .await?;
    kubectl
        .ok("wait deploy/web --for jsonpath={.spec.replicas}=3")
        .await?;

    let (admin, pause) = (
        world.admin(Transport::Rest).await?,
        json!({"policy": {"namespace": sent.namespace, "name": "web"}}),
    );
    admin.ok("PausePropagation", pause.clone()).await?;
    assert_mentions(
        &kubectl.fed("label deploy web tier=edge", "").await?.err,
        "it is paused there",
    );
    admin.ok("ResumePropagation", pause).await?;

    assert_mentions(
        &kubectl
            .fed("delete deploy web --dry-run=server", "")
            .await?
            .err,
        "would be deleted",
    );
    assert!(world.plane().get_opt(&sent.path("web")).await?.is_some());
    kubectl.ok("delete deploy web").await?;
    sent.until("member1", "web", Value::is_null).await?;
    assert_mentions(
        &kubectl.refused("delete deploy web", "").await?,
        "(NotFound)",
    );
    Ok(())
}

async fn a_sidecar_arrives_rightly_in_clusters_that_differ(world: &World) -> Result<()> {
    let server = |region: &str| json!({"name": "server", "image": format!("{region}.example.com/web:1"), "env": variables(&format!("REGION={region}"))});
    let [east, west] =
        ["east", "west"].map(|region| deployment("web", json!([server(region)])).to_string());
    let adopted = Adopted::new(world, [(&east, 1), (&west, 1)]).await?;
    let (_gateway, kubectl) = world.kubectl(&adopted.namespace).await?;
    let own = east.replace("NAMESPACE", &adopted.namespace);
    let other = west.replace("NAMESPACE", &adopted.namespace);
    let stored = kubectl.json("get deploy web").await?.to_string();
    let foreign = if stored.contains("east.example.com") {
        other
    } else {
        own
    };
    assert_mentions(
        &kubectl.refused("apply -f -", &foreign).await?,
        "OWN_VALUE_SPREADS",
    );
    // In front, where it would take the server's place for a rule that counts.
    let step = json!([{"op": "add", "path": "/spec/template/spec/containers/0", "value": {"name": "proxy", "image": "proxy:1"}}]);
    kubectl
        .ok(&format!("patch deploy web --type json -p {step}"))
        .await?;
    let expected = ["east", "west"]
        .map(|region| format!("proxy proxy:1; server {region}.example.com/web:1 REGION={region}"));
    adopted.until(WEB, containers, json!(expected)).await?;

    // kubectl patches the scale, and replaces it if it is given the current count.
    let replicas = |live: &Value| live["spec"]["replicas"].clone();
    for condition in ["", "--current-replicas 2"] {
        kubectl.ok("scale deploy web --replicas 2").await?;
        adopted.until(WEB, replicas, json!([2, 2])).await?;
        wait::until("a scale that no status overtakes", || async {
            kubectl
                .ok(&format!("scale deploy web --replicas 0 {condition}"))
                .await
                .map(Some)
        })
        .await?;
        adopted.until(WEB, replicas, json!([0, 0])).await?;
    }
    kubectl
        .ok("wait deploy --all --for jsonpath={.spec.replicas}=0")
        .await?;
    // The stopped template stores the very count that this manifest has.
    let mut manifest = kubectl.json("get deploy web").await?;
    assert_eq!(manifest["spec"]["replicas"], 0);
    manifest["spec"]["replicas"] = 2.into();
    manifest["metadata"] = json!({"name": "web"});
    kubectl.fed("apply -f -", &manifest).await?;
    adopted.until(WEB, replicas, json!([2, 2])).await?;
    let deleted = kubectl.fed("delete deploy web", "").await?;
    assert_mentions(
        &deleted.err,
        "Warning: the copies in member1, member2 run on, unmanaged",
    );
    Ok(())
}

async fn helm_installs_upgrades_and_uninstalls(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let (_gateway, kubectl) = world.kubectl(&sent.namespace).await?;
    let chart = world.fleet.dir().join(world.unique("chart"));
    std::fs::create_dir_all(chart.join("templates"))?;
    for (file, content) in [
        (
            "Chart.yaml",
            json!({"apiVersion": "v2", "name": "web", "version": "1.0.0"}),
        ),
        ("values.yaml", json!({"tag": "1", "cluster": "member2"})),
        ("templates/web.yaml", web("{{ .Values.tag }}")),
        (
            "templates/policy.yaml",
            policy(&["member1", "{{ .Values.cluster }}"]),
        ),
    ] {
        std::fs::write(chart.join(file), format!("{content:#}"))?;
    }
    let upgrade = format!("helm upgrade web {}", chart.display());
    kubectl
        .ok(&format!("helm install web {}", chart.display()))
        .await?;
    sent.until("member2", "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    kubectl.ok(&format!("{upgrade} --set tag=2")).await?;
    sent.until("member2", "web", |live| {
        image(live) == "images.example.com/app:2"
    })
    .await?;

    kubectl.ok("helm rollback web").await?;
    sent.until("member2", "web", |live| {
        image(live) == "images.example.com/app:1"
    })
    .await?;

    let moving = format!("{upgrade} --set tag=2 --set cluster=member3");
    let refusal = kubectl.refused(&moving, "").await?;
    assert_mentions(&refusal, "COPY_DELETED");
    // The refused upgrade has written the Deployment, and the word must hold while that spreads.
    let word = super::guards::acceptance(&refusal);
    kubectl
        .ok(&format!("{moving} --kube-as-user {word}"))
        .await?;
    sent.until("member2", "web", Value::is_null).await?;

    kubectl.ok("helm uninstall web").await?;
    for member in ["member1", "member3"] {
        sent.until(member, "web", Value::is_null).await?;
    }
    assert_eq!(kubectl.ok("get secrets -o name").await?, "");
    Ok(())
}

async fn protobuf_and_cbor_bodies_are_stored_as_sent(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let (_gateway, kubectl) = world.kubectl(&sent.namespace).await?;
    // A dry run makes up a Job's selector and a Service's address, and the API server would refuse either.
    for line in [
        "create job once --image once:1",
        "create service nodeport door --tcp 80",
        "create serviceaccount robot",
    ] {
        assert_mentions(
            &kubectl.fed(&format!("{line} -v 8"), "").await?.err,
            "Content-Type: application/vnd.kubernetes.protobuf",
        );
    }
    let job = kubectl.json("get job once --show-managed-fields").await?;
    assert_mentions(
        &job["spec"]["selector"],
        job["metadata"]["uid"].as_str().unwrap(),
    );
    assert_eq!(
        job["metadata"]["managedFields"][0]["manager"],
        "kubectl-create"
    );
    assert_mentions(&kubectl.ok("create token robot").await?, "ey");

    // Karmada would delete the members' copies of a template with no replicas.
    sent.place("web", &["member1"], json!({})).await?;
    kubectl
        .ok("create deploy web --image web:1 --replicas 0")
        .await?;
    sent.until("member1", "web", |live| live["spec"]["replicas"] == 0)
        .await?;

    // kubectl sends no CBOR. This is {"metadata": {"name": "binary"}, "data": {"key": 22(h'00ff')}}, with text as bytes.
    let secret =
        b"\xd9\xd9\xf7\xa2\x48metadata\xa1\x44name\x46binary\x44data\xa1\x43key\xd6\x42\x00\xff";
    let path = format!(
        "/kubernetes/karmada/api/v1/namespaces/{}/secrets",
        sent.namespace
    );
    let request = world
        .admin(Transport::Rest)
        .await?
        .http(reqwest::Method::POST, &path);
    request
        .header("content-type", "application/cbor")
        .body(&secret[..])
        .send()
        .await?
        .error_for_status()?;
    assert_eq!(
        kubectl.json("get secret binary").await?["data"]["key"],
        "AP8="
    );
    Ok(())
}
