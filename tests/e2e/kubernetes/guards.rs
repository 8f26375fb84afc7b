//! What the gateway refuses to kubectl, how a risk is accepted, and what is recorded.

use std::os::unix::fs::PermissionsExt;

use karmada_gateway_sandbox::programs;
use reqwest::Method;

use crate::audit::only_record;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_misspelt_placement_is_refused_until_that_write_is_accepted,
            the_deletion_of_a_collection_is_judged,
            nothing_reaches_a_members_write_or_another_identity,
            a_watch_of_the_control_plane_ends_with_the_right_to_it,
            a_kubeconfig_signs_in_by_a_plugin_and_under_a_prefix,
            a_team_has_its_own_rights_and_no_more,
        ]
    );
}

/// The value of `--as` that a refusal offers.
pub fn acceptance(refusal: &str) -> &str {
    let (_, rest) = refusal
        .split_once("--as=")
        .unwrap_or_else(|| panic!("{refusal}"));
    rest.split(' ').next().unwrap()
}

async fn a_misspelt_placement_is_refused_until_that_write_is_accepted(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let (_gateway, kubectl) = world.kubectl(&sent.namespace).await?;
    let deploy = |name| sent.deploy(name, &MEMBERS[..2], json!({}));
    tokio::try_join!(deploy("web"), deploy("api"))?;
    let place = |name, second| {
        let patch = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member1", second]}}}});
        format!("patch propagationpolicy {name} --type merge -p {patch}")
    };
    let refusal = kubectl.refused(&place("web", "membr2"), "").await?;
    let harm = format!(
        "COPY_DELETED: Deployment {}/web would be deleted in member2",
        sent.namespace
    );
    for part in [
        "Error from server (Forbidden)",
        &harm,
        "Warning: in member2",
    ] {
        assert_mentions(&refusal, part);
    }
    let accept = format!("--as={}", acceptance(&refusal));
    for line in [
        format!("{} {accept}", place("api", "membr2")),
        format!("{} --as=accept:COPY_DELETED", place("web", "membr2")),
    ] {
        assert_mentions(&kubectl.refused(&line, "").await?, "COPY_DELETED");
    }
    assert!(
        !kubectl
            .ok("get propagationpolicies -o yaml")
            .await?
            .contains("membr2")
    );

    let accepted = format!("{} {accept}", place("web", "membr2"));
    assert_mentions(
        &kubectl.fed(&accepted, "").await?.err,
        &format!("Warning: {harm}"),
    );
    sent.until("member2", "web", Value::is_null).await?;
    kubectl.ok(&place("web", "member2")).await?;
    sent.until("member2", "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await?;
    assert_mentions(&kubectl.refused(&accepted, "").await?, &harm);
    Ok(())
}

async fn the_deletion_of_a_collection_is_judged(world: &World) -> Result<()> {
    let (sent, admin) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let deploy = |name| sent.deploy(name, &["member1"], json!({}));
    tokio::try_join!(deploy("web"), deploy("api"))?;
    let collection = format!(
        "/kubernetes/karmada/apis/apps/v1/namespaces/{}/deployments",
        sent.namespace
    );
    let delete = |query: &str| {
        admin
            .http(Method::DELETE, &format!("{collection}?{query}"))
            .send()
    };
    let refused: Value = delete("propagationPolicy=Orphan").await?.json().await?;
    assert_eq!(
        (&refused["code"], &refused["details"]["causes"][0]["reason"]),
        (&json!(403), &json!("ORPHAN_MAY_GO")),
        "{refused}"
    );
    let tried = delete("dryRun=All").await?.error_for_status()?;
    assert_eq!(
        tried.headers().get_all("warning").iter().count(),
        2,
        "{tried:?}"
    );

    let deleted: Value = delete("fieldSelector=metadata.name!=api")
        .await?
        .json()
        .await?;
    assert_eq!(column(&deleted["items"], "/metadata/name"), ["web"]);
    sent.until("member1", "web", Value::is_null).await?;
    assert!(world.plane().get_opt(&sent.path("api")).await?.is_some());
    Ok(())
}

async fn nothing_reaches_a_members_write_or_another_identity(world: &World) -> Result<()> {
    let namespace = crate::resources::seed(world, [&["k"], &["a"], &[], &[]]).await?;
    let (tap, _gateway, admin) = world.tapped(Transport::Rest).await?;
    let maps = format!("api/v1/namespaces/{namespace}/configmaps");
    let proxy = "karmada/apis/cluster.karmada.io/v1alpha1/clusters/member1";
    let send = async |method: Method, path: &str, header: (&str, &str)| {
        let request = admin
            .http(method, &format!("/kubernetes/{path}"))
            .header(header.0, header.1);
        let status: Value = request
            .json(&json!({"metadata": {"name": "b"}}))
            .send()
            .await?
            .json()
            .await?;
        anyhow::Ok((
            status["code"].as_u64().unwrap_or_default(),
            status["message"].to_string(),
        ))
    };
    let plain = ("x-request-id", "refused-write");
    tap.take_seen();
    for (method, path, header, code, mentions) in [
        (
            Method::DELETE,
            format!("clusters/member1/{maps}/a"),
            plain,
            405,
            "/kubernetes/karmada",
        ),
        (
            Method::POST,
            format!("members/{maps}"),
            ("x-http-method-override", "GET"),
            405,
            "read-only",
        ),
        (
            Method::POST,
            format!("{proxy}/proxy/{maps}"),
            ("accept", "*/*"),
            403,
            "proxy",
        ),
        (
            Method::POST,
            format!("{proxy}%2Fproxy/{maps}"),
            ("accept", "*/*"),
            400,
            "not a Kubernetes name",
        ),
        (
            Method::POST,
            format!("karmada/{maps}"),
            ("impersonate-user", "ann"),
            403,
            "--as",
        ),
        (
            Method::GET,
            format!("karmada/{maps}"),
            ("impersonate-group", "system:masters"),
            403,
            "--as-group",
        ),
        (
            Method::POST,
            format!("karmada/api/v1/namespaces/{namespace}/pods/a/eviction"),
            ("accept", "*/*"),
            405,
            "template",
        ),
        (
            Method::PUT,
            format!("karmada/{maps}/k/unheard-of"),
            ("accept", "*/*"),
            405,
            "cannot tell",
        ),
    ] {
        let answer = send(method, &path, header).await?;
        assert!(
            answer.0 == code && answer.1.contains(mentions),
            "{path}: {answer:?}"
        );
    }
    assert!(
        !tap.take_seen()
            .iter()
            .any(|seen| seen.text.contains(&namespace))
    );
    let record = only_record(&admin, json!({"requestId": plain.1})).await?;
    assert_eq!(
        json!([
            record["operation"],
            record["outcome"],
            record["target"]["cluster"],
            record["target"]["name"]
        ]),
        json!(["KubernetesDelete", "METHOD_NOT_ALLOWED", "member1", "a"])
    );

    send(
        Method::GET,
        &format!("karmada/{maps}"),
        ("x-remote-user", "ann"),
    )
    .await?;
    let mut seen = tap
        .take_seen()
        .into_iter()
        .filter(|seen| seen.text.contains(&namespace));
    assert!(
        seen.by_ref()
            .every(|seen| !seen.headers.contains_key("x-remote-user"))
    );
    let anonymous: Value = admin
        .anonymous()
        .http(Method::GET, "/kubernetes/karmada/api")
        .send()
        .await?
        .json()
        .await?;
    assert_eq!(
        json!([anonymous["kind"], anonymous["reason"]]),
        json!(["Status", "Unauthorized"])
    );

    let secret = json!({"metadata": {"name": "login"}, "stringData": {"key": PASSWORD[0]}});
    let create = admin.http(
        Method::POST,
        &format!("/kubernetes/karmada/api/v1/namespaces/{namespace}/secrets"),
    );
    assert_eq!(
        create
            .header("x-request-id", "stored")
            .json(&secret)
            .send()
            .await?
            .status(),
        201
    );
    let record = only_record(&admin, json!({"requestId": "stored"})).await?;
    assert_eq!(
        json!([record["outcome"], record["objects"][0]["name"]]),
        json!(["OK", format!("Secret {namespace}/login")])
    );
    assert!(
        !PASSWORD
            .iter()
            .any(|value| record.to_string().contains(value))
    );
    Ok(())
}

async fn a_team_has_its_own_rights_and_no_more(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let team = Team::new(world, "operator", &sent.namespace).await?;
    let gateway = world.tls_gateway(world.plane().kubeconfig(), &[]).await?;
    let kubectl = Kubectl::new(
        world,
        &gateway,
        &["--user", &team.user, "--group", &team.group],
        &sent.namespace,
    )?;
    assert_eq!(
        kubectl
            .ok("config get-contexts -o name")
            .await?
            .split_whitespace()
            .collect::<Vec<_>>(),
        [
            "gateway-cluster-member1",
            "gateway-cluster-member2",
            PLANE,
            ALL_MEMBERS
        ]
    );
    assert_mentions(&kubectl.ok("auth whoami").await?, &team.user);
    kubectl
        .fed(
            "apply -f -",
            &format!(
                "{}\n{}",
                super::writes::policy(&MEMBERS[..2]),
                Propagated::deployment("web")
            ),
        )
        .await?;
    sent.until("member2", "web", Value::is_object).await?;
    assert_mentions(
        &kubectl
            .refused("create configmap other -n default", "")
            .await?,
        "forbidden",
    );

    let members = kubectl.at(ALL_MEMBERS);
    assert_mentions(&members.ok("get deploy").await?, "web@member2");
    for (line, expected) in [
        ("list pods", "yes"),
        ("list pods -n default", "no"),
        ("delete pods", "no"),
        ("get deploy/web@member3", "no"),
    ] {
        assert!(
            members
                .run(&format!("auth can-i {line}"), "")
                .await?
                .out
                .starts_with(expected),
            "{line}"
        );
    }
    for line in ["get pods -A", "get pods -A -w", "get deploy web@member3"] {
        assert_mentions(&members.refused(line, "").await?, "(Forbidden)");
    }
    Ok(())
}

async fn a_watch_of_the_control_plane_ends_with_the_right_to_it(world: &World) -> Result<()> {
    let (namespace, user) = (
        crate::resources::seed(world, [&["k"], &[], &[], &[]]).await?,
        world.unique("watcher"),
    );
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["k"], "verbs": ["watch"]}]);
    world.grant(world.plane(), &user, &namespace, rules).await?;
    let path = format!(
        "/kubernetes/karmada/api/v1/namespaces/{namespace}/configmaps?watch=1&resourceVersion=0&fieldSelector=metadata.name=k"
    );
    let watch = world
        .user(Transport::Rest, &user)
        .await?
        .http(Method::GET, &path)
        .send()
        .await?
        .error_for_status()?;
    world
        .plane()
        .delete(&format!(
            "/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"
        ))
        .await?;
    assert_mentions(
        &tokio::time::timeout(wait::PATIENCE, watch.text()).await??,
        "ADDED",
    );
    let record = only_record(
        &world.admin(Transport::Rest).await?,
        json!({"caller": [user]}),
    )
    .await?;
    assert_eq!(
        json!([record["operation"], record["outcome"]]),
        json!(["KubernetesWatch", "FORBIDDEN"])
    );
    Ok(())
}

async fn a_kubeconfig_signs_in_by_a_plugin_and_under_a_prefix(world: &World) -> Result<()> {
    let gateway = world
        .tls_gateway(world.plane().kubeconfig(), &["--path-prefix=/fleet"])
        .await?;
    let print = async |server: &str| {
        let mut command = tokio::process::Command::new(&*BINARY);
        command.args([
            "kubeconfig",
            "--server",
            server,
            "--oidc-issuer=https://login.example.com",
            "--oidc-client-id=cli",
            "--clusters=member1",
        ]);
        command
            .arg("--certificate-authority")
            .arg(world.fleet.authority())
            .output()
            .await
    };
    assert_mentions(
        &String::from_utf8(print("http://127.0.0.1").await?.stderr)?,
        "it must begin with https://",
    );

    // It stands in for the plugin, and has a token only for the right arguments.
    let (plugins, real) = (
        world.fleet.dir().join(world.unique("plugins")),
        programs::pinned("kubectl").await?,
    );
    let token = gateway.token(&["--user", "signed-in"])?;
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let expected = "get-token --oidc-issuer-url=https://login.example.com --oidc-client-id=cli";
    let plugin = plugins.join("kubectl-oidc_login");
    std::fs::create_dir(&plugins)?;
    std::fs::write(
        &plugin,
        format!("#!/bin/sh\n[ \"$*\" = '{expected}' ] && echo '{credential}'"),
    )?;
    std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o700))?;
    let path = format!("{}:{}", plugins.display(), real.parent().unwrap().display());
    let mut kubectl = Kubectl::new(world, &gateway, &[], "default")?.with_variable("PATH", &path);
    kubectl.kubeconfig = world.file(&String::from_utf8(
        print(&format!("{}/fleet/", gateway.url())).await?.stdout,
    )?)?;
    assert_mentions(&kubectl.ok("auth whoami").await?, "signed-in");
    assert_mentions(
        &kubectl.ok("explain propagationpolicy").await?,
        "policy.karmada.io",
    );
    Ok(())
}
