//! kubectl and k9s on all members at once, and on one.

use karmada_gateway_sandbox::programs;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            namesakes_stay_apart_and_each_command_reaches_its_own_cluster,
            one_member_is_read_by_its_own_names,
            top_is_fetched_once_and_only_for_those_who_may_read_it,
            only_kubectls_default_page_is_the_whole_list,
            k9s_shows_the_members_pods_and_follows_them,
        ]
    );
}

/// The Deployment `web` and its Service in member1 and member2. Each pod logs its cluster's side.
async fn twins(world: &World) -> Result<[App<'_>; 2]> {
    let [east, west] = ["east", "west"].map(|side| {
        let mut web = deployment("web", json!([{"name": "main", "image": format!("{side}:1")}]));
        web["spec"]["template"]["metadata"]["annotations"] = json!({"log.stand-in.invalid/main": format!("from the {side}\n")});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "NAMESPACE"},
            "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
        format!("{web}\n---\n{service}")
    });
    App::twins(world, [(&east, 1), (&west, 1)]).await
}

async fn pod_of(app: &App<'_>) -> Result<String> {
    Ok(column(
        &app.list(app.member, "/api/v1/pods").await?,
        "/metadata/name",
    )[0]
    .to_owned())
}

async fn namesakes_stay_apart_and_each_command_reaches_its_own_cluster(
    world: &World,
) -> Result<()> {
    let apps = twins(world).await?;
    let (_gateway, kubectl) = world.kubectl(&apps[0].namespace).await?;
    let kubectl = kubectl.at(ALL_MEMBERS);
    let table = words(&kubectl.ok("get deploy --chunk-size 1").await?);
    let starts = Vec::from_iter(table.iter().map(|row| row[..2].join(" ")));
    assert_eq!(
        starts,
        ["NAME CLUSTER", "web@member1 member1", "web@member2 member2"]
    );
    let labelled = kubectl.ok("get pods --show-labels").await?;
    assert_mentions(&labelled, "app=web,gateway.karmada.io/cluster=member2");
    let only_second = format!("get deploy -o name -n {}@member2", apps[0].namespace);
    for line in [
        "get deploy -o name -l app!=other,gateway.karmada.io/cluster=member2",
        "get deploy web@member2 -o name",
        &only_second,
    ] {
        assert_eq!(
            kubectl.ok(line).await?,
            "deployment.apps/web@member2\n",
            "{line}"
        );
    }
    assert_mentions(
        &kubectl.ok("get svc --sort-by .spec.selector.app").await?,
        "web@member2",
    );
    assert_mentions(&kubectl.ok("get deploy,svc").await?, "service/web@member2");
    assert_mentions(
        &kubectl.refused("get deploy web", "").await?,
        "name the cluster too: web@member1, web@member2",
    );
    assert_mentions(&kubectl.refused("get deploy gone", "").await?, "(NotFound)");
    assert_mentions(
        &kubectl
            .refused("wait --for delete deploy/web@membr1", "")
            .await?,
        "no member cluster",
    );
    assert_mentions(
        &kubectl.refused("delete deploy web@member1", "").await?,
        "change the template at /kubernetes/karmada",
    );
    assert_mentions(&kubectl.ok("explain pod.spec.nodeName").await?, "NodeName");
    kubectl
        .ok("wait deploy --all --for condition=Available")
        .await?;

    for (app, side) in apps.iter().zip(["east", "west"]) {
        let (cluster, pod) = (app.member.name(), pod_of(app).await?);
        // kubectl finds these pods by the workload's selector, which matches in both clusters.
        for target in [
            format!("{pod}@{cluster}"),
            format!("deploy/web@{cluster}"),
            format!("svc/web@{cluster}"),
        ] {
            assert_eq!(
                kubectl.ok(&format!("logs {target}")).await?,
                format!("from the {side}\n")
            );
        }
        assert_eq!(
            kubectl
                .ok(&format!("exec deploy/web@{cluster} -- hostname"))
                .await?,
            format!("{pod}\n")
        );
        let described = kubectl
            .ok(&format!("describe deploy web@{cluster}"))
            .await?;
        assert_mentions(&described, &format!("{side}:1"));
        assert_eq!(
            described.matches("Scaled up replica set").count(),
            1,
            "{described}"
        );
        wait::until("the pod's usage", || async {
            Ok(kubectl
                .ok("top pods")
                .await?
                .contains(&format!("{pod}@{cluster}"))
                .then_some(()))
        })
        .await?;
    }
    assert_mentions(&kubectl.ok("top nodes").await?, "@member2");
    Ok(())
}

async fn one_member_is_read_by_its_own_names(world: &World) -> Result<()> {
    let apps = twins(world).await?;
    let (gateway, kubectl) = world.kubectl(&apps[1].namespace).await?;
    let (kubectl, pod) = (
        kubectl.at("gateway-cluster-member2"),
        pod_of(&apps[1]).await?,
    );
    let listed = kubectl.json("get pods").await?;
    let own = apps[1].list(apps[1].member, "/api/v1/pods").await?;
    for part in [
        "/metadata/name",
        "/metadata/labels",
        "/metadata/ownerReferences",
        "/spec",
    ] {
        assert_eq!(listed["items"][0].pointer(part), own[0].pointer(part));
    }
    assert_mentions(&kubectl.ok("describe svc web").await?, "app=web\n");
    assert_mentions(
        &kubectl.refused("scale deploy web --replicas 5", "").await?,
        "read-only",
    );
    kubectl
        .start("logs -f deploy/web")
        .await?
        .until(&["from the west"])
        .await?;
    assert_eq!(
        kubectl
            .fed(&format!("exec -i {pod} -- cat"), "typed")
            .await?
            .out,
        "typed"
    );
    assert_mentions(
        &kubectl
            .run(&format!("exec -i {pod} -- sh"), "exit 3\n")
            .await?
            .err,
        "exit code 3",
    );

    for uses_websockets in ["true", "false"] {
        let kubectl = kubectl.with_variable("KUBECTL_PORT_FORWARD_WEBSOCKETS", uses_websockets);
        let mut forward = kubectl
            .start("port-forward --address 127.0.0.1 svc/web :80")
            .await?;
        let line = forward.until(&["Forwarding from"]).await?;
        let mut connection =
            tokio::net::TcpStream::connect(line.split(' ').nth(2).unwrap()).await?;
        connection.write_all(b"ping").await?;
        let mut echo = [0; 4];
        tokio::time::timeout(wait::PATIENCE, connection.read_exact(&mut echo)).await??;
        assert_eq!(&echo, b"ping");
    }

    let reader = world.unique("reader");
    crate::cache::let_read(
        world,
        &reader,
        "member2",
        &apps[1].namespace,
        &["get", "list"],
    )
    .await?;
    let rules = json!([{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get"]}]);
    world
        .grant(apps[1].member, &reader, &apps[1].namespace, rules)
        .await?;
    let reader =
        Kubectl::new(world, &gateway, &["--user", &reader], &apps[1].namespace)?.at(ALL_MEMBERS);
    assert_mentions(
        &reader
            .refused(&format!("exec {pod}@member2 -- hostname"), "")
            .await?,
        "may not create clusters",
    );
    Ok(())
}

async fn top_is_fetched_once_and_only_for_those_who_may_read_it(world: &World) -> Result<()> {
    let ([app, _], stranger) = (twins(world).await?, world.unique("stranger"));
    world.grant_proxy(&stranger, "member1", &["get"]).await?;
    let (tap, gateway, admin) = world.tapped(Transport::Rest).await?;
    let path = format!(
        "/kubernetes/clusters/member1/apis/metrics.k8s.io/v1beta1/namespaces/{}/pods",
        app.namespace
    );
    wait::until("a list that asks the member for nothing", || async {
        tap.take_seen();
        let has_pod = admin
            .text("application/json", &path)
            .await?
            .contains("usage");
        Ok((has_pod
            && !tap
                .take_seen()
                .iter()
                .any(|seen| seen.text.contains("metrics")))
        .then_some(()))
    })
    .await?;
    let stranger = Client::new(&gateway, Transport::Rest, &["--user", &stranger]).await?;
    assert_mentions(
        &stranger.text("application/json", &path).await.unwrap_err(),
        "Forbidden",
    );
    Ok(())
}

async fn only_kubectls_default_page_is_the_whole_list(world: &World) -> Result<()> {
    let names = Vec::from_iter((0..170).map(|number| format!("m{number}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let namespace = crate::resources::seed(world, [&[], &names, &names, &names]).await?;
    let (admin, path) = (
        world.admin(Transport::Rest).await?,
        format!("/kubernetes/members/api/v1/namespaces/{namespace}/configmaps?labelSelector=set"),
    );
    for (agent, limit, expected) in [
        ("kubectl/v1", 500, 510),
        ("kubectl/v1", 499, 499),
        ("controller/v1", 500, 500),
    ] {
        let request = admin
            .http(reqwest::Method::GET, &format!("{path}&limit={limit}"))
            .header("user-agent", agent);
        let list: Value = request.send().await?.json().await?;
        assert_eq!(
            (
                column(&list["items"], "/metadata/name").len(),
                list["metadata"]["continue"] == ""
            ),
            (expected, expected == 510)
        );
    }
    for member in world.fleet.members() {
        member
            .delete(&format!(
                "/api/v1/namespaces/{namespace}/configmaps?labelSelector=set"
            ))
            .await?;
    }
    Ok(())
}

async fn k9s_shows_the_members_pods_and_follows_them(world: &World) -> Result<()> {
    let (namespace, _) = crate::cache::two_pods(world).await?;
    let (_gateway, kubectl) = world.kubectl(&namespace).await?;
    let (k9s, screen) = (programs::pinned("k9s").await?, world.file("")?);
    let settings = world.fleet.dir().join(world.unique("k9s"));
    std::fs::create_dir(&settings)?;
    // It would ask its makers for their latest release.
    std::fs::write(
        settings.join("config.yaml"),
        "k9s: {skipLatestRevCheck: true}",
    )?;
    let mut terminal = kubectl.command("script".as_ref());
    let line = r#"stty rows 40 cols 200; exec "$K9S" --context gateway-members -n "$NAMESPACE" --splashless --logFile "$K9S_CONFIG_DIR/log""#;
    terminal
        .args(["--quiet", "--flush", "--command", line])
        .arg(&screen)
        .stdout(std::process::Stdio::null());
    terminal
        .env("K9S", k9s)
        .env("NAMESPACE", &namespace)
        .env("K9S_CONFIG_DIR", &settings)
        .env("TERM", "xterm")
        .env("SHELL", "sh");
    let _terminal = terminal.spawn()?;
    let until_shown = async |name: &str| {
        wait::until(&format!("k9s to show {name}"), || async {
            Ok(String::from_utf8_lossy(&std::fs::read(&screen)?)
                .contains(name)
                .then_some(()))
        })
        .await
    };
    until_shown("a@member1").await?;
    until_shown("b@member2").await?;
    crate::cache::add_pod(world.member("member3"), &namespace, "z").await?;
    until_shown("z@member3").await
}
