//! Reading and following logs.

use futures::StreamExt;
use reqwest::Method;

use super::pod::{LOGS, Pod};
use super::session::{EXEC, Session, route};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [
            each_option_selects_its_lines,
            a_followed_log_grows_until_its_container_ends,
            a_wrong_request_is_refused_with_its_cause,
        ]
    );
    tests!(
        suite,
        [
            plain_text_is_the_logs_own_bytes,
            karmadactl_gets_the_same_on_real_karmada
        ]
    );
}

async fn each_option_selects_its_lines(world: &World, transport: Transport) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let recent = pod.app.namespace.as_str();
    for (options, expected) in [
        (json!({}), vec!["one", "two, zoë", recent]),
        (json!({"tail": 2}), vec!["two, zoë", recent]),
        (json!({"tail": 0}), vec![]),
        (json!({"since": "1h"}), vec![recent]),
        (
            json!({"sinceTime": "2020-01-01T01:00:02+01:00"}),
            vec!["two, zoë", recent],
        ),
        (json!({"previous": true}), vec!["out of memory"]),
        (
            json!({"previous": true, "follow": true}),
            vec!["out of memory"],
        ),
        (json!({"limitBytes": 7}), vec!["one", "two"]),
        (json!({"container": "console"}), vec![]),
    ] {
        let lines = client.collect(LOGS, pod.request(options.clone())).await?;
        assert_eq!(column(&lines, "/text"), expected, "{options}");
    }
    assert_eq!(
        client
            .collect(LOGS, pod.request(json!({"container": "sidecar"})))
            .await?,
        json!([{"text": "beside", "partial": false}, {"text": "no line feed", "partial": true}])
    );
    assert_eq!(
        client
            .ok(LOGS, pod.request(json!({"timestamps": true})))
            .await?,
        json!({"text": "one", "time": "2020-01-01T00:00:01.5Z", "partial": false})
    );

    let no_default =
        json!({"metadata": {"annotations": {"kubectl.kubernetes.io/default-container": null}}});
    pod.app.member.merge_patch(&pod.path(), &no_default).await?;
    assert_eq!(
        client.ok(LOGS, pod.request(json!({}))).await?["text"],
        "beside"
    );
    Ok(())
}

async fn a_followed_log_grows_until_its_container_ends(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let mut log = pod.follow(&client, json!({"tail": 1})).await;
    assert_eq!(
        log.next().await.unwrap().unwrap()["text"],
        pod.app.namespace
    );
    pod.assert_followed(&mut log, "three").await?;
    pod.assert_followed(&mut log, "event: error").await?;
    let of_sidecar = pod.follow(&client, json!({"container": "sidecar"})).await;

    let mut status = pod.app.member.get(&pod.path()).await?["status"].take();
    status["containerStatuses"][1]["state"] = json!({"terminated": {"exitCode": 0}});
    let path = pod.path() + "/status";
    pod.app
        .member
        .merge_patch(&path, &json!({"status": status}))
        .await?;
    assert_eq!(log.next().await, None);

    pod.app.member.delete(&pod.path()).await?;
    assert_eq!(of_sidecar.collect::<Vec<_>>().await, []);
    Ok(())
}

async fn a_wrong_request_is_refused_with_its_cause(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let gated = json!({
        "metadata": {"name": "gated"},
        "spec": {"schedulingGates": [{"name": "wait"}], "containers": [{"name": "main", "image": "main:1"}]},
    });
    pod.app
        .member
        .create(&pod.app.path("/api/v1/pods"), &gated)
        .await?;
    for (fields, mentions) in [
        (json!({"tail": -1}), "tail"),
        (json!({"limitBytes": -1}), "limitBytes"),
        (json!({"since": "0s"}), "since"),
        (
            json!({"since": "1s", "sinceTime": "2020-01-01T00:00:00Z"}),
            "not both",
        ),
        (json!({"container": "nope"}), "container nope is not valid"),
        (
            json!({"container": "main&previous=true"}),
            "main&previous=true is not valid",
        ),
        (
            json!({"container": "sidecar", "previous": true}),
            "previous terminated container",
        ),
        (json!({"name": "web/exec"}), "not a Kubernetes name"),
        (json!({"name": "gated"}), "not been scheduled"),
        (json!({"namespace": "../x"}), "not a namespace name"),
        (json!({"cluster": ""}), "must specify a cluster"),
        (json!({"operationScope": "all"}), "one cluster"),
    ] {
        let problem = client.problem(LOGS, pod.request(fields)).await;
        assert_problem(&problem, 400, "INVALID_ARGUMENT", mentions);
    }
    for (fields, reason, mentions) in [
        (
            json!({"name": "gone"}),
            "NOT_FOUND",
            pod.app.namespace.as_str(),
        ),
        (json!({"cluster": "member2"}), "NOT_FOUND", "member2: "),
        (
            json!({"cluster": "member9"}),
            "CLUSTER_NOT_FOUND",
            "member9",
        ),
        (
            json!({"operationScope": "karmada"}),
            "NOT_FOUND",
            "set operationScope to members",
        ),
    ] {
        let problem = client.problem(LOGS, pod.request(fields)).await;
        assert_problem(&problem, 404, reason, mentions);
    }
    Ok(())
}

/// The log as plain text.
pub async fn plain(client: &Client, request: Value) -> Result<reqwest::Response> {
    let call = client.http(Method::GET, &route("logs", request));
    Ok(call
        .header("accept", "text/plain")
        .send()
        .await?
        .error_for_status()?)
}

async fn plain_text_is_the_logs_own_bytes(world: &World) -> Result<()> {
    let (pod, client) = (
        Pod::start(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let log = format!("<script>\x1b[31m\r\n\n{}\nend", "é".repeat(50_000));
    pod.set_log(&format!("2020-01-01T00:00:01Z {log}")).await?;
    let answer = plain(&client, pod.request(json!({}))).await?;
    assert_eq!(
        answer.headers()["content-type"],
        "text/plain; charset=utf-8"
    );
    assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
    assert!(answer.text().await? == log);

    let stamped = plain(&client, pod.request(json!({"timestamps": true}))).await?;
    assert!(
        stamped
            .text()
            .await?
            .starts_with("2020-01-01T00:00:01.000000000Z <script>")
    );
    Ok(())
}

async fn karmadactl_gets_the_same_on_real_karmada(world: &World) -> Result<()> {
    let (pod, client) = (
        Pod::start(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let karmadactl = async |verb: &str, args: &[&str]| {
        tokio::process::Command::new(std::env::var("KARMADA_BIN")? + "/karmadactl")
            .args([
                verb,
                "web",
                "--cluster=member1",
                "-n",
                &pod.app.namespace,
                "--kubeconfig",
            ])
            .arg(world.plane().kubeconfig())
            .args(args)
            .env("HOME", world.fleet.dir())
            .env("NO_PROXY", "*")
            .output()
            .await
            .map_err(anyhow::Error::from)
    };
    let theirs = karmadactl("logs", &["--tail=2", "--timestamps"]).await?;
    let ours = plain(&client, pod.request(json!({"tail": 2, "timestamps": true}))).await?;
    assert_eq!(ours.bytes().await?, theirs.stdout, "{theirs:?}");

    let script = "hostname; exit 9";
    let theirs = karmadactl(
        "exec",
        &["--operation-scope=members", "--", "sh", "-c", script],
    )
    .await?;
    let request = pod.request(json!({"command": ["sh", "-c", script]}));
    let ours = Session::open(&client, Transport::Rest, EXEC, request)
        .await
        .unwrap()
        .finish()
        .await;
    assert_eq!(
        (&ours.stdout, &ours.end["exitCode"]),
        (&theirs.stdout, &json!(theirs.status.code())),
        "{theirs:?}"
    );
    Ok(())
}
