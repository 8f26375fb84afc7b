//! Who may read a log, and who may enter a container.

use super::pod::{LOGS, MANIFESTS, Pod};
use super::session::{ATTACH, EXEC, Session};
use crate::audit::only_record;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [
            rights_in_one_namespace_of_one_member_give_exactly_those_logs,
            entering_takes_create_on_the_proxy_and_on_the_subresource,
        ]
    );
}

async fn rights_in_one_namespace_of_one_member_give_exactly_those_logs(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (own, other) = tokio::try_join!(Pod::start(world), Pod::start(world))?;
    let namespace = json!({"metadata": {"name": own.app.namespace}});
    world
        .member("member2")
        .create("/api/v1/namespaces", &namespace)
        .await?;
    own.app.apply(world.member("member2"), MANIFESTS).await?;
    let user = world.unique("reader");
    let client = world.user(transport, &user).await?;
    own.grant(&user, &["pods/log"], &["get"]).await?;
    let main = json!({"container": "main", "tail": 1});
    let problem = client.problem(LOGS, own.request(main.clone())).await;
    assert_problem(&problem, 403, "FORBIDDEN", "clusters/proxy");

    for member in ["member1", "member2"] {
        world.grant_proxy(&user, member, &["get"]).await?;
    }
    let lines = client.collect(LOGS, own.request(main.clone())).await?;
    assert_eq!(column(&lines, "/text"), [&own.app.namespace]);
    for (elsewhere, mentions) in [
        (json!({"namespace": other.app.namespace}), "pods/log"),
        (
            json!({"namespace": other.app.namespace, "name": "gone"}),
            "pods/log",
        ),
        (json!({"cluster": "member2"}), "pods/log"),
        (json!({"cluster": "member3"}), "clusters/proxy"),
        (json!({"operationScope": "karmada"}), "pods/log"),
    ] {
        let problem = client
            .problem(LOGS, with(&own.request(main.clone()), elsewhere))
            .await;
        assert_problem(&problem, 403, "FORBIDDEN", mentions);
    }
    // The default container is in the pod, which this user may not get.
    let problem = client.problem(LOGS, own.request(json!({}))).await;
    assert_problem(
        &problem,
        400,
        "INVALID_ARGUMENT",
        "a container name must be specified",
    );
    Ok(())
}

async fn entering_takes_create_on_the_proxy_and_on_the_subresource(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let pod = Pod::start(world).await?;
    let subresources = ["pods/exec", "pods/attach"];
    let (attach, exec) = (
        json!({"container": "main"}),
        json!({"container": "main", "command": ["hostname"]}),
    );
    let (attach, exec) = (pod.request(attach), pod.request(exec));
    // Kubernetes itself would let both in: each has `get` all the way.
    let (reads_proxy, reads_member) = (world.unique("reader"), world.unique("reader"));
    world.grant_proxy(&reads_proxy, "member1", &["get"]).await?;
    pod.grant(&reads_proxy, &subresources, &["get", "create"])
        .await?;
    world
        .grant_proxy(&reads_member, "member1", &["get", "create"])
        .await?;
    pod.grant(&reads_member, &subresources, &["get"]).await?;

    for (verb, request) in [(EXEC, &exec), (ATTACH, &attach)] {
        for (user, missing) in [
            (
                &reads_proxy,
                "may not create clusters.cluster.karmada.io/proxy of member1".to_owned(),
            ),
            (&reads_member, format!("may not create pods/{verb} of web")),
        ] {
            let client = world.user(transport, user).await?;
            let problem = Session::refusal(&client, transport, verb, request.clone()).await;
            assert_problem(&problem, 403, "FORBIDDEN", &missing);
        }
    }

    pod.grant(&reads_member, &["pods/exec"], &["create"])
        .await?;
    let client = world.user(transport, &reads_member).await?;
    let session = Session::open(&client, transport, EXEC, exec.clone()).await;
    assert_eq!(session.unwrap().finish().await.text(), "web\n");
    let with_password = with(&exec, json!({"command": ["echo", PASSWORD[0]]}));
    Session::open(&client, transport, EXEC, with_password)
        .await
        .unwrap()
        .finish()
        .await;
    let admin = world.admin(transport).await?;
    let record = only_record(&admin, json!({"caller": [reads_member], "search": "echo"})).await?;
    let target = json!({"cluster": "member1", "namespace": pod.app.namespace, "name": "web", "container": "main", "command": ["echo"]});
    assert_eq!(
        json!([record["operation"], record["outcome"], record["target"]]),
        json!(["ExecPod", "OK", target])
    );
    let record = only_record(
        &admin,
        json!({"caller": [reads_member], "operation": ["AttachPod"]}),
    )
    .await?;
    assert_eq!(record["outcome"], "FORBIDDEN");

    let elsewhere = with(&exec, json!({"namespace": "default"}));
    for (verb, request) in [(ATTACH, attach), (EXEC, elsewhere)] {
        let problem = Session::refusal(&client, transport, verb, request).await;
        assert_problem(&problem, 403, "FORBIDDEN", &format!("pods/{verb}"));
    }
    Ok(())
}
