//! Calling for attention: webhooks, the stream of all jobs, the metric of waiting jobs, and a wait that can fail.

mod receiver;

use futures::{StreamExt, TryStreamExt};
use karmada_gateway_sandbox::{Gateway, ports};
use reqwest::Method;
use tokio::process::Command;

use self::receiver::TOKEN;
pub use self::receiver::{Receiver, SECRET};
use crate::pausing::{by_id, pause, resume, web};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { StreamJobTransitions: StreamJobTransitionsRequest => JobTransition }
    each!(
        suite,
        Database::BOTH,
        [an_event_outlasts_a_failing_receiver_and_a_killed_gateway]
    );
    each!(
        suite,
        Transport::BOTH,
        [the_stream_shows_only_the_jobs_that_the_caller_may_list]
    );
    tests!(
        suite,
        [
            jobs_that_wait_fail_or_end_are_told_counted_and_fail_curl,
            a_bad_receiver_holds_up_nothing_else_and_its_url_stays_secret,
            replicas_share_one_stream_and_deliver_each_event_once,
            a_breached_pause_is_told_once_and_its_reason_stays_text,
            an_overdue_pause_is_told,
            the_stream_ends_when_its_right_is_taken_away,
            old_events_are_pruned_and_a_reader_is_told,
            a_faulty_webhook_stops_the_start,
        ]
    );
}

/// Runs a job that has nothing to do, and returns its id.
pub async fn idle_job(client: &Client) -> Result<String> {
    let request =
        json!({"clusters": ["member1"], "resources": [{"type": "cm", "name": "kube-root-ca.crt"}]});
    Ok(id_of(&client.run("CreateMigration", request).await?).to_owned())
}

fn id_of(job: &Value) -> &str {
    job["id"].as_str().unwrap()
}

fn config_flag(world: &World, tables: &[String]) -> Result<String> {
    Ok(format!(
        "--config={}",
        world.file(&tables.concat())?.display()
    ))
}

async fn metric(gateway: &Gateway, series: &str) -> Result<u64> {
    let log = std::fs::read_to_string(gateway.log())?;
    let url = log
        .lines()
        .find_map(|line| line.strip_prefix("metrics on "))
        .unwrap();
    let http = reqwest::Client::builder().no_proxy().build()?;
    let text = http.get(url).send().await?.text().await?;
    let prefix = format!("karmada_gateway_{series} ");
    let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
    Ok(value
        .ok_or_else(|| anyhow::anyhow!("{series} is not in {text}"))?
        .parse()?)
}

async fn follow(client: &Client, request: Value) -> Result<Messages> {
    let stream = client.stream("StreamJobTransitions", request).await;
    stream.map_err(|problem| anyhow::anyhow!("{problem}"))
}

async fn next(stream: &mut Messages, count: usize) -> Result<Value> {
    let taken = tokio::time::timeout(wait::PATIENCE, stream.take(count).try_collect::<Vec<_>>());
    taken
        .await?
        .map(Value::from)
        .map_err(|problem| anyhow::anyhow!("{problem}"))
}

/// Runs the manual's line, with a shorter wait so that curl has to ask again. Returns its exit code and output.
async fn curl_waits(client: &Client, id: &str) -> Result<(Option<i32>, String)> {
    let manual = include_str!("../../docs/notifications.md");
    let line = manual
        .lines()
        .find(|line| line.starts_with("curl") && line.contains("requireSuccess"))
        .unwrap();
    let line = line
        .replace("localhost:8080", &client.url)
        .replace("wait=50s", "wait=1s");
    let output = Command::new("sh")
        .args(["-c", &line])
        .env("AUTH", format!("Authorization: {}", client.headers[0].1))
        .env("JOB", id)
        .env("no_proxy", "127.0.0.1")
        .kill_on_drop(true)
        .output()
        .await?;
    Ok((output.status.code(), String::from_utf8(output.stdout)?))
}

async fn jobs_that_wait_fail_or_end_are_told_counted_and_fail_curl(world: &World) -> Result<()> {
    const WAITING: &str = r#"jobs_waiting{kind="migration"}"#;
    let (app, robot, chat) =
        tokio::try_join!(App::pair(world), Receiver::start(), Receiver::start())?;
    let tables = [
        robot.table("robot", "source = 'urn:example:prod'"),
        chat.table("chat", "format = 'text'\nevents = ['job.failed']"),
    ];
    let flags = [
        &config_flag(world, &tables)?,
        "--metrics-listen=127.0.0.1:0",
    ];
    let (tap, gateway, client) = world.tapped_with(Transport::Rest, &flags).await?;
    assert_eq!(metric(&gateway, WAITING).await?, 0);

    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let trap = tap.trap(
        Fault::Status(403),
        &["POST ", "/propagationpolicies?", "Strict {"],
    );
    let job = client.ok("CreateMigration", request).await?;
    let (id, by_id) = (id_of(&job), json!({"id": job["id"]}));
    let (code, said) = curl_waits(&client, id).await?;
    assert_eq!(code, Some(22), "{said}");
    assert_mentions(&said, "failed with FORBIDDEN");
    drop(trap);

    client.ok("RetryJob", by_id.clone()).await?;
    let post = robot.taken("job.waiting", id).await?;
    post.assert_signed(SECRET);
    let event = post.json();
    assert_eq!(post.header("content-type"), "application/cloudevents+json");
    assert_eq!(
        json!([
            event["specversion"],
            event["id"],
            event["source"],
            event["data"]["caller"],
            event["data"]["clusters"]
        ]),
        json!([
            "1.0",
            post.header("webhook-id"),
            "urn:example:prod",
            job["caller"],
            ["member1"]
        ])
    );
    event["time"].as_str().unwrap().parse::<jiff::Timestamp>()?;
    assert_eq!(metric(&gateway, WAITING).await?, 1);

    client.ok("CancelJob", by_id.clone()).await?;
    let (code, said) = curl_waits(&client, id).await?;
    assert_eq!(code, Some(22), "{said}");
    assert_mentions(&said, "was cancelled");
    assert_eq!(metric(&gateway, WAITING).await?, 0);

    client.ok("RetryJob", by_id.clone()).await?;
    let approve_late = async {
        client
            .ok("GetJob", with(&by_id, json!({"wait": "5m"})))
            .await?;
        client
            .ok("ApproveJob", with(&by_id, json!({"dryRun": true})))
            .await?;
        let stalled = r#"calls_total{operation="GetJob",outcome="STALLED"}"#;
        let before = metric(&gateway, stalled).await.unwrap_or_default();
        let has_asked = || async { Ok((metric(&gateway, stalled).await? > before).then_some(())) };
        wait::until("curl's wait to run out", has_asked).await?;
        client.ok("ApproveJob", by_id.clone()).await
    };
    let ((code, said), _) = tokio::try_join!(curl_waits(&client, id), approve_late)?;
    assert_eq!(code, Some(0), "{said}");
    assert_mentions(&said, "succeeded");

    robot.taken("job.succeeded", id).await?;
    assert_eq!(
        robot.types_about(id),
        [
            "job.failed",
            "job.waiting",
            "job.cancelled",
            "job.waiting",
            "job.succeeded"
        ]
    );
    let failure = chat.taken("failed", id).await?;
    assert_eq!(
        (failure.header("content-type"), chat.posts().len()),
        ("application/json", 1)
    );
    assert_mentions(&failure.json()["text"], "in `member1` failed.");
    Ok(())
}

async fn an_event_outlasts_a_failing_receiver_and_a_killed_gateway(
    world: &World,
    database: Database,
) -> Result<()> {
    let (mut home, receiver) = (world.home(database).await?, Receiver::start().await?);
    let kubeconfig = world.plane().kubeconfig();
    let mut gateway = home.start(kubeconfig).await?;
    let history = idle_job(&Client::new(&gateway, Transport::Rest, &[]).await?).await?;
    gateway.process().kill();

    let secret = world.file(SECRET)?;
    let table = format!(
        "[webhooks.robot]\nurl = '{}'\nsecret-file = '{}'\ntimeout = '2s'",
        receiver.url,
        secret.display()
    );
    home.args.push(config_flag(world, &[table])?);
    receiver.answer(|_| Some(503));
    let mut gateway = home.start(kubeconfig).await?;
    let id = idle_job(&Client::new(&gateway, Transport::Rest, &[]).await?).await?;
    let first = receiver.until("an attempt", |_| true).await?;
    first.assert_signed(SECRET);

    let replacement = "whsec_dGhlIGtleSB0aGF0IHJlcGxhY2VzIGl0";
    std::fs::write(&secret, replacement)?;
    receiver.answer(|_| None);
    receiver
        .until("a request to hang", |post| post.status.is_none())
        .await?;
    gateway.process().kill();
    receiver.answer(|_| Some(204));
    let _gateway = home.start(kubeconfig).await?;
    let taken = receiver.taken("job.succeeded", &id).await?;
    taken.assert_signed(replacement);
    assert_eq!(taken.body, first.body);
    assert_eq!(receiver.types_about(&history), [""; 0]);
    Ok(())
}

async fn a_bad_receiver_holds_up_nothing_else_and_its_url_stays_secret(
    world: &World,
) -> Result<()> {
    let (good, hung, picky, moved) = tokio::try_join!(
        Receiver::start(),
        Receiver::start(),
        Receiver::start(),
        Receiver::start()
    )?;
    hung.answer(|_| None);
    picky.answer(|_| Some(400));
    moved.answer(|_| Some(307));
    let nobody = format!("http://127.0.0.1:{}/{TOKEN}", ports::reserve()?);
    let tables = [
        good.table("good", ""),
        good.table("dead", "").replace(&good.url, &nobody),
        hung.table("hung", "timeout = '1m'"),
        moved.table("moved", ""),
        picky.table("picky", ""),
    ];
    let flags = [
        &config_flag(world, &tables)?,
        "--metrics-listen=127.0.0.1:0",
    ];
    let (gateway, client) = world.gateway_with(Transport::Rest, &flags).await?;
    let first = idle_job(&client).await?;
    let refused = first.clone();
    picky.answer(move |body| Some(if body.contains(&refused) { 400 } else { 204 }));
    hung.until("a request to hang", |_| true).await?;
    let second = idle_job(&client).await?;
    good.taken("job.succeeded", &second).await?;
    assert_eq!(hung.posts().len(), 1);
    picky.taken("job.succeeded", &second).await?;

    // A redirect is a failure, and is not followed.
    let log = std::fs::read_to_string(gateway.log())?;
    assert_mentions(&log, "it answered 307");
    assert_mentions(&log, "Connection refused");
    assert_eq!(
        metric(&gateway, r#"webhook_backlog{webhook="good"}"#).await?,
        0
    );
    assert!(metric(&gateway, r#"webhook_backlog{webhook="dead"}"#).await? > 0);
    assert!(
        metric(
            &gateway,
            r#"webhook_attempts_total{webhook="dead",outcome="FAILED"}"#
        )
        .await?
            > 0
    );
    // The log and the database lie side by side.
    for file in std::fs::read_dir(gateway.log().parent().unwrap())? {
        let path = file?.path();
        let content = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
        assert!(
            !content.contains(TOKEN) && !content.contains(&SECRET[6..]),
            "{}",
            path.display()
        );
    }
    Ok(())
}

async fn replicas_share_one_stream_and_deliver_each_event_once(world: &World) -> Result<()> {
    const JOBS: usize = 8;
    let (mut home, receiver) = (
        world.home(Database::Postgres).await?,
        Receiver::start().await?,
    );
    home.args[1] = "1m".into();
    home.args.push(config_flag(
        world,
        &[receiver.table("robot", "timeout = '1m'")],
    )?);
    let mut first = home.start(world.plane().kubeconfig()).await?;
    let second = home.start(world.plane().kubeconfig()).await?;
    let clients = [
        Client::new(&first, Transport::Rest, &[]).await?,
        Client::new(&second, Transport::Grpc, &[]).await?,
    ];
    let earlier = idle_job(&clients[0]).await?;
    let mut live = follow(&clients[0], json!({})).await?;
    let jobs = (0..JOBS).map(|index| idle_job(&clients[index % 2]));
    let (ids, seen) = tokio::try_join!(
        futures::future::try_join_all(jobs),
        next(&mut live, 3 * JOBS)
    )?;
    let seen = seen.as_array().unwrap();
    for id in &ids {
        let own: Value = seen
            .iter()
            .filter(|change| change["jobId"] == **id)
            .cloned()
            .collect();
        assert_eq!(column(&own, "/state"), ["queued", "running", "succeeded"]);
        receiver.taken("job.succeeded", id).await?;
    }
    receiver.taken("job.succeeded", &earlier).await?;
    assert_eq!(receiver.posts().len(), JOBS + 1);

    let resumed = clients[0]
        .http(Method::GET, "/v1/job-events?lastEventId=0")
        .header("last-event-id", seen[0]["id"].to_string());
    let start = resumed.send().await?.chunk().await?.unwrap();

    assert!(start.starts_with(format!("id: {}\n", seen[1]["id"]).as_bytes()));

    first.process().terminate().await?;
    assert_problem(
        &live.next().await.unwrap().unwrap_err(),
        503,
        "SHUTTING_DOWN",
        "reconnect",
    );
    let mut rest = follow(&clients[1], json!({"lastEventId": seen[4]["id"]})).await?;
    assert_eq!(next(&mut rest, seen.len() - 5).await?, json!(seen[5..]));
    let mut ends = follow(
        &clients[1],
        json!({"since": "2020-01-01T00:00:00Z", "state": ["succeeded"]}),
    )
    .await?;
    let ends = next(&mut ends, JOBS + 1).await?;
    assert_eq!(
        (&ends[0]["jobId"], column(&ends, "/state")),
        (&json!(earlier), vec!["succeeded"; JOBS + 1])
    );
    Ok(())
}

/// A user who may run an `idle_job`, and nothing more.
async fn job_starter(world: &World) -> Result<String> {
    let user = world.unique("starter");
    let reads = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "get"]}]);
    world
        .grant(world.member("member1"), &user, "", reads.clone())
        .await?;
    world.grant(world.plane(), &user, "default", reads).await?;
    world.grant_proxy(&user, "member1", &["get"]).await?;
    Ok(user)
}

async fn the_stream_shows_only_the_jobs_that_the_caller_may_list(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (admin, user) = (world.admin(transport).await?, job_starter(world).await?);
    let client = world.user(transport, &user).await?;
    let mut own = follow(&client, json!({})).await?;
    let mut theirs = follow(
        &admin,
        json!({"caller": [user], "kind": ["migration"], "clusters": ["member1"]}),
    )
    .await?;
    idle_job(&admin).await?;
    let id = idle_job(&client).await?;
    let seen = next(&mut own, 3).await?;
    assert_eq!(column(&seen, "/jobId"), [&id; 3]);
    assert_eq!(seen[0]["message"], format!("requested by {user}"));
    assert_eq!(next(&mut theirs, 3).await?, seen);

    for (request, status, reason, mentions) in [
        (
            json!({"caller": ["someone-else"]}),
            403,
            "FORBIDDEN",
            "list jobs.gateway.karmada.io",
        ),
        (
            json!({"kind": ["migraton"]}),
            400,
            "INVALID_ARGUMENT",
            "migraton",
        ),
        (
            json!({"lastEventId": -1}),
            400,
            "INVALID_ARGUMENT",
            "negative",
        ),
        (
            json!({"lastEventId": i64::MAX}),
            410,
            "EXPIRED",
            "has no event",
        ),
    ] {
        assert_problem(
            &client.problem("StreamJobTransitions", request).await,
            status,
            reason,
            mentions,
        );
    }
    Ok(())
}

async fn the_stream_ends_when_its_right_is_taken_away(world: &World) -> Result<()> {
    let user = world.unique("auditor");
    let rule =
        json!({"apiGroups": ["gateway.karmada.io"], "resources": ["jobs"], "verbs": ["list"]});
    world.grant(world.plane(), &user, "", json!([rule])).await?;
    let mut stream = follow(&world.user(Transport::Grpc, &user).await?, json!({})).await?;
    idle_job(&world.admin(Transport::Rest).await?).await?;
    assert_ne!(next(&mut stream, 1).await?[0]["caller"], user);

    let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
    let all = world.plane().get(bindings).await?;
    let granted = all["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|binding| binding["subjects"][0]["name"] == user);
    world
        .plane()
        .delete(&format!(
            "{bindings}/{}",
            granted.unwrap()["metadata"]["name"].as_str().unwrap()
        ))
        .await?;
    let rest = tokio::time::timeout(wait::PATIENCE, stream.try_collect::<Vec<_>>()).await?;
    assert_problem(
        &rest.unwrap_err(),
        403,
        "FORBIDDEN",
        "list jobs.gateway.karmada.io",
    );
    Ok(())
}

async fn old_events_are_pruned_and_a_reader_is_told(world: &World) -> Result<()> {
    let receiver = Receiver::start().await?;
    receiver.answer(|_| Some(503));
    let config = config_flag(world, &[receiver.table("away", "")])?;
    let flags = [
        &config,
        "--event-retention=2s",
        "--metrics-listen=127.0.0.1:0",
    ];
    let (gateway, client) = world.gateway_with(Transport::Rest, &flags).await?;
    idle_job(&client).await?;
    receiver.until("an attempt", |_| true).await?;
    idle_job(&client).await?;
    let has_dropped = || async {
        Ok((metric(&gateway, "webhook_events_dropped_total").await? > 0).then_some(()))
    };
    wait::until("the first job's events to be pruned", has_dropped).await?;
    let problem = client
        .problem("StreamJobTransitions", json!({"lastEventId": 1}))
        .await;
    assert_problem(&problem, 410, "EXPIRED", "no longer kept");
    Ok(())
}

async fn a_breached_pause_is_told_once_and_its_reason_stays_text(world: &World) -> Result<()> {
    let (sent, robot, chat) = tokio::try_join!(web(world), Receiver::start(), Receiver::start())?;
    let mut home = world.home(Database::Postgres).await?;
    let kubeconfig = world.plane().kubeconfig();
    let tables = [
        robot.table("robot", ""),
        chat.table("chat", "format = 'text'"),
    ];
    home.args.extend([
        config_flag(world, &tables)?,
        "--pause-check-interval=1s".into(),
    ]);
    let replicas = [home.start(kubeconfig).await?, home.start(kubeconfig).await?];
    let client = Client::new(&replicas[0], Transport::Rest, &[]).await?;
    let reason = "<!channel> @all `[approve](https://example.com)";
    let paused = pause(&client, sent.under("web", json!({"reason": reason}))).await?;
    let id = id_of(&paused["pause"]);

    let unheld = json!({"spec": {"suspension": {"dispatching": null, "dispatchingOnClusters": {"clusterNames": ["member1"]}}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("web"), &unheld)
        .await?;
    let told = robot.taken("pause.breached", id).await?.json();
    assert_eq!(
        (
            &told["data"]["reason"],
            column(&told["data"]["breaches"], "/cluster")
        ),
        (&json!(reason), vec!["member2"])
    );
    let text = chat.taken("is breached", id).await?.json()["text"].take();
    assert_mentions(
        &text,
        "for `‹!channel› ＠all '[approve] (https[:]//example[.]com)` is breached",
    );

    // The second breach shows that later looks have passed over the first.
    world
        .plane()
        .merge_patch(
            &sent.policy_path("web"),
            &json!({"spec": {"suspension": null}}),
        )
        .await?;
    let second = robot.taken("in member1", id).await?.json();
    assert_eq!(column(&second["data"]["breaches"], "/cluster"), ["member1"]);
    assert_eq!(
        robot.types_about(id),
        ["job.succeeded", "pause.breached", "pause.breached"]
    );
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn an_overdue_pause_is_told(world: &World) -> Result<()> {
    let (sent, robot) = tokio::try_join!(web(world), Receiver::start())?;
    let config = config_flag(world, &[robot.table("robot", "events = ['pause.overdue']")])?;
    let (tap, _gateway, client) = world
        .tapped_with(Transport::Rest, &[&config, "--pause-check-interval=1s"])
        .await?;
    let trap = tap.trap(
        Fault::Status(403),
        &["PATCH ", r#""gateway.karmada.io/pauses":null"#],
    );
    let paused = pause(&client, sent.under("web", json!({"ttl": "1s"}))).await?;
    let told = robot
        .taken("pause.overdue", id_of(&paused["pause"]))
        .await?
        .json();
    assert_eq!(
        (&told["data"]["overdue"], &told["data"]["owner"]),
        (&json!(true), &paused["pause"]["owner"])
    );
    drop(trap);
    resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(robot.posts().len(), 1);
    Ok(())
}

async fn a_faulty_webhook_stops_the_start(world: &World) -> Result<()> {
    let table = format!("[webhooks.robot]\nurl = 'http://127.0.0.1/{TOKEN}'");
    let complaint = world
        .complaint_about(&[&config_flag(world, &[table])?])
        .await;
    assert_mentions(
        &complaint,
        "cannot use the webhook robot: it needs secret or secret-file",
    );
    assert!(!complaint.contains(TOKEN), "{complaint}");
    Ok(())
}
