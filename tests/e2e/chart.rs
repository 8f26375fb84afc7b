//! The Helm chart.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use karmada_gateway_sandbox::programs;
use tokio::process::Command;

use crate::attention::{Receiver, SECRET, idle_job};
use crate::cache::cached;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            with_the_charts_rbac_alone_the_gateway_caches_and_migrates,
            an_api_server_takes_the_chart_and_serve_takes_its_flags,
            the_charts_webhooks_are_read_from_their_secrets
        ]
    );
}

pub async fn render(world: &World, release: &str, values: Value) -> Result<String> {
    let mut helm = Command::new(programs::find("helm").await?);
    helm.args([
        "template",
        release,
        concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart"),
        "--kube-version=1.34.0",
        "--values",
    ]);
    let output = helm
        .arg(world.file(&values.to_string())?)
        .env("HOME", world.fleet.dir())
        .output()
        .await?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

async fn with_the_charts_rbac_alone_the_gateway_caches_and_migrates(world: &World) -> Result<()> {
    let (app, name, operator) = (
        App::pair(world).await?,
        world.unique("charted"),
        world.unique("operator"),
    );
    for (cluster, part) in [(world.plane(), "karmada"), (app.member, "member")] {
        cluster
            .apply(
                &render(
                    world,
                    &name,
                    json!({"render": part, "identity": {"user": name}}),
                )
                .await?,
            )
            .await?;
        world
            .grant(
                cluster,
                &operator,
                "",
                json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
            )
            .await?;
    }
    world.grant_proxy(&operator, "member1", &["get"]).await?;
    let (certificate, key) = world
        .fleet
        .client_certificate(&name, SystemTime::now() + Duration::from_secs(3600))?;
    let credentials = json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)});
    let kubeconfig = world.file(&world.kubeconfig_as(credentials)?)?;
    let gateway = world
        .home(Database::Postgres)
        .await?
        .start(&kubeconfig)
        .await?;

    let client = Client::new(&gateway, Transport::Rest, &["--user", &operator]).await?;
    wait::until("every check to pass", || async {
        let diagnosis = client
            .ok("Diagnose", json!({"clusters": ["member1"]}))
            .await?;
        anyhow::ensure!(
            column(&diagnosis["checks"], "/state")
                .iter()
                .every(|state| *state == "ok"),
            "{diagnosis}"
        );
        Ok(Some(()))
    })
    .await?;
    let pods = json!({"type": "pods", "namespace": app.namespace, "operationScope": "members", "clusters": ["member1"]});
    assert!(cached(&client, "ListResources", &pods).await?["items"][0].is_object());
    let before = app.snapshot().await?;
    client
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    app.assert_unchanged(&before).await?;

    let itself = Client::new(&gateway, Transport::Rest, &[]).await?;
    let companions = with(&pods, json!({"type": "cm,sa,pvc,ing,hpa,pdb"}));
    assert_eq!(
        itself.ok("ListResources", companions).await?["partial"],
        false
    );
    let secrets = with(&pods, json!({"type": "secrets", "operationScope": "all"}));
    assert_eq!(
        itself.problem("ListResources", secrets).await["reason"],
        "FORBIDDEN"
    );
    Ok(())
}

async fn an_api_server_takes_the_chart_and_serve_takes_its_flags(world: &World) -> Result<()> {
    let (host, namespace) = (world.member("member3"), world.unique("host"));
    let restricted =
        json!({"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    host.create("/api/v1/namespaces", &json!({"metadata": restricted}))
        .await?;
    let required = json!({"image": {"repository": "images.example.com/gateway"}, "kubeconfigSecret": "k", "databaseSecret": "d", "replicas": 1});
    for (release, choices) in [
        (
            "oidc",
            json!({"tlsSecret": "t", "oidc": {"issuer": "https://id.example.com", "audience": "a", "clientId": "a"}, "settings": "rate-limit = 5\n"}),
        ),
        (
            "local",
            json!({"allowPlainHttp": true, "localKeySecret": "l", "cache": {"enabled": false}, "webhooks": {"Ops_Chat": {"secretName": "w"}},
                "extraEnv": [{"name": "NO_PROXY", "value": "*"}], "extraVolumes": [{"name": "extra", "configMap": {"name": "ca"}}],
                "extraVolumeMounts": [{"name": "extra", "mountPath": "/etc/extra"}]}),
        ),
    ] {
        let manifests = render(world, release, with(&required, choices)).await?;
        host.apply(&manifests.replace(
            "\nmetadata:\n",
            &format!("\nmetadata:\n  namespace: {namespace}\n"),
        ))
        .await?;
        let pods = format!(
            "/api/v1/namespaces/{namespace}/pods?labelSelector=app.kubernetes.io/instance={release}"
        );
        let pod = wait::until("a pod to be admitted", || async {
            Ok(host.get(&pods).await?["items"].get(0).cloned())
        })
        .await?;

        let container = &pod["spec"]["containers"][0];
        let has_extras = [
            (&container["env"], "NO_PROXY"),
            (&container["volumeMounts"], "extra"),
            (&pod["spec"]["volumes"], "extra"),
        ]
        .map(|(list, name)| column(list, "/name").contains(&name));
        assert_eq!(has_extras, [release == "local"; 3]);
        let services = host.get(&pods.replace("/pods?", "/services?")).await?;
        let ports = |service: &Value| {
            json!([
                column(&service["spec"]["ports"], "/name"),
                service["spec"]["clusterIP"] == "None"
            ])
        };
        assert_eq!(
            Value::from_iter(services["items"].as_array().unwrap().iter().map(ports)),
            json!([[["api"], false], [["metrics"], true]])
        );

        // It gets as far as the first file, which only the pod has.
        let args = column(&pod["spec"]["containers"][0]["args"], "");
        let args = args.iter().map(|arg| arg.replace("0.0.0.0", "127.0.0.1"));
        let output = Command::new(&*BINARY).args(args).output().await?;
        assert_mentions(
            &String::from_utf8(output.stderr)?,
            "cannot read the settings in /etc/karmada-gateway",
        );
    }
    assert_mentions(
        &render(world, "bare", required).await.unwrap_err(),
        "set tlsSecret",
    );
    host.delete(&format!("/api/v1/namespaces/{namespace}"))
        .await
}

/// The test stands in for the kubelet: it lays each Secret out where the pod would have it.
async fn the_charts_webhooks_are_read_from_their_secrets(world: &World) -> Result<()> {
    let (robot, chat) = (Receiver::start().await?, Receiver::start().await?);
    let secrets =
        json!({"of-robot": {"url": robot.url, "secret": SECRET}, "of-chat": {"url": chat.url}});
    let text = json!({"secretName": "of-chat", "format": "text", "events": ["job.succeeded"], "source": "prod", "timeout": "30s", "allowPlainHttp": true});
    let values = json!({"image": {"repository": "g"}, "kubeconfigSecret": "k", "databaseSecret": "d", "tlsSecret": "t", "localKeySecret": "l",
        "settings": "rate-limit = 500", "webhooks": {"robot": {"secretName": "of-robot"}, "chat": text}});
    let manifests = render(world, "hooked", values.clone()).await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifests)?;
    let of_kind = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    let pod = &of_kind("Deployment")["spec"]["template"]["spec"];
    let root = world
        .fleet
        .dir()
        .join(world.unique("pod"))
        .display()
        .to_string();
    for mount in pod["containers"][0]["volumeMounts"].as_array().unwrap() {
        let volume = named(&pod["volumes"], mount["name"].as_str().unwrap());
        let folder = format!("{root}{}", mount["mountPath"].as_str().unwrap());
        let secret = &secrets[volume["secret"]["secretName"].as_str().unwrap_or_default()];
        std::fs::create_dir_all(&folder)?;
        for (key, value) in secret.as_object().into_iter().flatten() {
            std::fs::write(format!("{folder}/{key}"), value.as_str().unwrap())?;
        }
    }
    let settings = of_kind("ConfigMap")["data"]["settings.toml"]
        .as_str()
        .unwrap();
    let settings = world.file(&settings.replace("/etc/", &format!("{root}/etc/")))?;
    let (_gateway, client) = world
        .gateway_with(
            Transport::Rest,
            &[&format!("--config={}", settings.display())],
        )
        .await?;

    let id = idle_job(&client).await?;
    robot
        .taken("job.succeeded", &id)
        .await?
        .assert_signed(SECRET);
    assert_mentions(
        &chat.taken("succeeded", &id).await?.body,
        "prod: The migration job",
    );

    for (webhook, mentions) in [
        (json!({}), "set webhooks.chat.secretName"),
        (json!({"secretName": "s", "url": "u"}), "does not take url"),
    ] {
        let faulty = with(&values, json!({"webhooks": {"chat": webhook}}));
        assert_mentions(
            &render(world, "hooked", faulty).await.unwrap_err(),
            mentions,
        );
    }
    Ok(())
}
