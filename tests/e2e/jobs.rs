//! The job history, and following a job.

use futures::{StreamExt, TryStreamExt, future::join_all};
use reqwest::Method;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        ListJobs: ListJobsRequest => ListJobsResponse,
        GetJob: GetJobRequest => Job,
        StreamJobEvents: StreamJobEventsRequest => JobEvent,
    }
    each!(
        suite,
        Database::BOTH,
        [the_history_is_whole_after_a_restart]
    );
    each!(
        suite,
        Transport::BOTH,
        [
            a_retry_with_the_same_key_returns_the_same_job,
            a_running_job_can_be_awaited_and_followed_across_a_restart,
            jobs_are_filtered_and_paged,
            others_jobs_need_a_right,
        ]
    );
    tests!(
        suite,
        [
            rest_has_headers_for_the_key_the_location_and_the_last_event,
            no_secret_value_reaches_the_database_or_the_log
        ]
    );
}

/// A migration whose only object is skipped, so that it ends at once and writes nothing.
fn idle_migration(cluster: &str) -> Value {
    json!({"clusters": [cluster], "resources": [{"type": "cm", "name": "kube-root-ca.crt"}]})
}

async fn the_history_is_whole_after_a_restart(world: &World, database: Database) -> Result<()> {
    let (app, home) = (App::pair(world).await?, world.home(database).await?);
    let mut gateway = home.start(world.plane().kubeconfig()).await?;
    let token = gateway.token(&[])?;
    let history = async |client: Client, id: &Value| {
        let list = client.ok("ListJobs", json!({})).await?;
        anyhow::Ok([
            list,
            client.ok("GetJob", json!({"id": id})).await?,
            client.collect("StreamJobEvents", json!({"id": id})).await?,
        ])
    };
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let job = client.migrate(app.request(&["deploy/first"])).await?;
    assert_eq!(job["state"], "succeeded");
    let before = history(client, &job["id"]).await?;
    assert_eq!(
        before[2].as_array().unwrap().last().unwrap()["state"],
        "succeeded"
    );

    gateway.process().kill();
    let gateway = home.start(world.plane().kubeconfig()).await?;
    for transport in Transport::BOTH {
        let client = Client::new(&gateway, transport, &[])
            .await?
            .with_token(&token);
        assert_eq!(history(client, &job["id"]).await?, before);
    }
    assert_eq!(
        home.dir.join("gateway.db").exists(),
        matches!(database, Database::Sqlite)
    );
    Ok(())
}

async fn a_retry_with_the_same_key_returns_the_same_job(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(transport).await?);
    let key = json!({"requestId": world.unique("key")});
    let request = with(&app.request(&["deploy/first"]), key.clone());
    let twins = join_all((0..4).map(|_| client.ok("CreateMigration", request.clone()))).await;
    let twins = Value::from(twins.into_iter().collect::<Result<Vec<_>>>()?);
    let job = client.ended(&twins[0]).await?;
    assert_eq!(column(&twins, "/id"), [job["id"].as_str().unwrap(); 4]);
    assert_eq!(client.ok("CreateMigration", request).await?, job);

    let other = client
        .problem(
            "CreateMigration",
            with(&app.request(&["deploy/second"]), key),
        )
        .await;
    assert_problem(
        &other,
        422,
        "IDEMPOTENCY_KEY_REUSED",
        job["id"].as_str().unwrap(),
    );
    Ok(())
}

async fn a_running_job_can_be_awaited_and_followed_across_a_restart(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, tap, home) = (
        App::pair(world).await?,
        Tap::start(world).await?,
        world.home(Database::Sqlite).await?,
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, transport, &[]).await?;
    let trap = tap.trap(Fault::HoldRequest, &["GET ", "/works/"]);
    let id = client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?["id"]
        .take();
    let mut stream = client
        .stream("StreamJobEvents", json!({"id": id}))
        .await
        .unwrap();
    let mut events: Vec<_> = stream.by_ref().take(3).try_collect().await.unwrap();
    trap.sprung().await?;
    assert_eq!(
        client
            .ok("GetJob", json!({"id": id, "wait": "100ms"}))
            .await?["state"],
        "running"
    );

    let (status, rest) = tokio::join!(gateway.process().terminate(), stream.collect::<Vec<_>>());
    assert!(status?.success());
    assert_problem(
        rest.last().unwrap().as_ref().unwrap_err(),
        503,
        "SHUTTING_DOWN",
        "reconnect",
    );
    events.extend(rest.into_iter().flatten());
    drop(trap);

    let gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, transport, &[]).await?;
    let resumed = client
        .collect(
            "StreamJobEvents",
            json!({"id": id, "lastEventId": events.last().unwrap()["id"]}),
        )
        .await?;
    events.extend(resumed.as_array().unwrap().clone());
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event["id"].as_u64().unwrap())),
        Vec::from_iter(1..=events.len() as u64)
    );
    assert_eq!(events.last().unwrap()["state"], "succeeded");
    Ok(())
}

async fn jobs_are_filtered_and_paged(world: &World, transport: Transport) -> Result<()> {
    let (_tap, _gateway, client) = world.tapped(transport).await?;
    let mut jobs = Vec::new();
    for cluster in ["member1", "member2", "member1"] {
        jobs.insert(0, client.migrate(idle_migration(cluster)).await?);
    }
    let (jobs, none) = (Value::from(jobs), [""; 0]);
    let all = column(&jobs, "/id");
    let ids = async |filter| {
        anyhow::Ok(column(&client.ok("ListJobs", filter).await?["items"], "/id").join(" "))
    };
    for (filter, expected) in [
        (
            json!({"kind": ["migration"], "state": ["failed", "succeeded"], "caller": ["system:admin", "another"]}),
            &all[..],
        ),
        (json!({"state": ["running"]}), &none),
        (json!({"caller": ["someone-else"]}), &none),
        (json!({"cluster": ["member2"]}), &all[1..2]),
        (json!({"since": jobs[1]["createdAt"]}), &all[..2]),
        (json!({"until": jobs[1]["createdAt"]}), &all[2..]),
    ] {
        assert_eq!(ids(filter.clone()).await?, expected.join(" "), "{filter}");
    }
    let first = client.ok("ListJobs", json!({"pageSize": 2})).await?;
    let second = client
        .ok(
            "ListJobs",
            json!({"pageSize": 2, "pageToken": first["nextPageToken"]}),
        )
        .await?;
    assert_eq!(
        [
            column(&first["items"], "/id"),
            column(&second["items"], "/id")
        ]
        .concat(),
        all
    );
    assert_eq!(second["nextPageToken"], "");

    assert_problem(
        &client
            .problem("ListJobs", json!({"kind": ["migratoin"]}))
            .await,
        400,
        "INVALID_ARGUMENT",
        "migratoin",
    );
    assert_problem(
        &client.problem("GetJob", json!({"id": "no\0pe"})).await,
        404,
        "NOT_FOUND",
        "pe",
    );
    Ok(())
}

async fn others_jobs_need_a_right(world: &World, transport: Transport) -> Result<()> {
    let job = world
        .admin(transport)
        .await?
        .migrate(idle_migration("member3"))
        .await?;
    let user = world.unique("auditor");
    let (client, named) = (
        world.user(transport, &user).await?,
        json!({"id": job["id"]}),
    );
    assert_eq!(client.ok("ListJobs", json!({})).await?["items"], json!([]));
    for (rpc, request) in [
        ("GetJob", &named),
        ("StreamJobEvents", &named),
        ("ListJobs", &json!({"caller": [job["caller"]]})),
    ] {
        assert_problem(
            &client.problem(rpc, request.clone()).await,
            403,
            "FORBIDDEN",
            "jobs.gateway.karmada.io",
        );
    }

    let rule = json!({"apiGroups": ["gateway.karmada.io"], "resources": ["jobs"], "verbs": ["get", "list"]});
    world.grant(world.plane(), &user, "", json!([rule])).await?;
    let mut without_plan = job.clone();
    without_plan
        .as_object_mut()
        .unwrap()
        .remove("planId")
        .unwrap();
    assert_eq!(client.ok("GetJob", named).await?, without_plan);
    assert!(
        column(&client.ok("ListJobs", json!({})).await?["items"], "/id")
            .contains(&job["id"].as_str().unwrap())
    );
    Ok(())
}

async fn rest_has_headers_for_the_key_the_location_and_the_last_event(world: &World) -> Result<()> {
    let (client, key) = (world.admin(Transport::Rest).await?, world.unique("key"));
    let start = || {
        client
            .http(Method::POST, "/v1/migrations")
            .header("idempotency-key", &key)
            .json(&idle_migration("member2"))
            .send()
    };
    let (first, again) = (start().await?, start().await?);
    assert_eq!(
        (first.status().as_u16(), &first.headers()["location"]),
        (202, &again.headers()["location"])
    );

    let events = format!(
        "{}/events?lastEventId=1",
        first.headers()["location"].to_str()?
    );
    let text = client
        .http(Method::GET, &events)
        .header("last-event-id", "4")
        .send()
        .await?
        .text()
        .await?;
    assert_eq!(
        text.lines().find(|line| line.starts_with("id: ")),
        Some("id: 5"),
        "{text}"
    );
    Ok(())
}

async fn no_secret_value_reaches_the_database_or_the_log(world: &World) -> Result<()> {
    let (app, home) = (App::web(world).await?, world.home(Database::Sqlite).await?);
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    client
        .migrate(with(
            &app.request(&["deploy/web"]),
            json!({"showSecrets": true}),
        ))
        .await?;

    let mut stored = String::new();
    for file in std::fs::read_dir(&home.dir)? {
        stored += &String::from_utf8_lossy(&std::fs::read(file?.path())?);
    }
    assert!(
        stored.contains(&format!("Secret {}/login is managed", app.namespace)),
        "the search must be able to find things"
    );
    let token = client.headers[0].1.trim_start_matches("Bearer ");
    assert!(
        !PASSWORD
            .iter()
            .chain([&token])
            .any(|secret| stored.contains(secret))
    );
    Ok(())
}
