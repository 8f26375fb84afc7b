//! Several gateways on one database, and a database that is away.

use std::time::Duration;

use futures::StreamExt;
use karmada_gateway_sandbox::ports;
use reqwest::Url;

use crate::audit::only_record;
use crate::resources::{rows, seed};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            keys_events_and_pages_work_across_replicas_and_a_stopping_one_hands_its_job_over,
            without_its_database_the_gateway_reads_refuses_writes_and_recovers,
        ]
    );
    each!(
        suite,
        Transport::BOTH,
        [job_events_end_when_their_token_expires]
    );
}

async fn keys_events_and_pages_work_across_replicas_and_a_stopping_one_hands_its_job_over(
    world: &World,
) -> Result<()> {
    let (app, tap, mut home) = (
        App::pair(world).await?,
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    let before = app.snapshot().await?;
    // So long that only a hand-over can move the job.
    home.args[1] = "1h".into();
    let mut first = home.start(&tap.kubeconfig).await?;
    let hold = tap.trap(Fault::HoldRequest, &["GET ", "/works/"]);
    let request = with(
        &app.request(&["deploy/first"]),
        json!({"requestId": "once"}),
    );
    let on_first = Client::new(&first, Transport::Rest, &[]).await?;
    let job = on_first.ok("CreateMigration", request.clone()).await?;
    hold.sprung().await?;

    let second = home.start(world.plane().kubeconfig()).await?;
    let on_second = Client::new(&second, Transport::Grpc, &[]).await?;
    assert_eq!(
        on_second.ok("CreateMigration", request).await?["id"],
        job["id"]
    );
    let list = json!({"type": "deploy", "namespace": app.namespace, "operationScope": "members", "clusters": ["member1"], "pageSize": 1});
    let token = on_first.ok("ListResources", list.clone()).await?["nextPageToken"].take();
    assert_eq!(
        rows(
            &on_second
                .ok("ListResources", with(&list, json!({"pageToken": token})))
                .await?
        ),
        ["member1/second"]
    );

    let (events, stopped) = tokio::try_join!(
        on_second.collect("StreamJobEvents", json!({"id": job["id"]})),
        first.process().terminate()
    )?;
    assert!(stopped.success());
    let messages = column(&events, "/message");
    assert!(
        messages.contains(&"resumed") && messages.last() == Some(&"succeeded"),
        "{messages:?}"
    );
    app.assert_unchanged(&before).await
}

async fn without_its_database_the_gateway_reads_refuses_writes_and_recovers(
    world: &World,
) -> Result<()> {
    let (namespace, mut home) = (
        seed(world, [&["a"], &[], &[], &[]]).await?,
        world.home(Database::Postgres).await?,
    );
    let (mut url, port): (Url, _) = (home.args[3].parse()?, ports::reserve()?);
    let database = format!("postgres://127.0.0.1:{}", url.port().unwrap());
    let lay_wire = || Wire::on_port(port, &database, Duration::MAX);
    url.set_port(Some(port)).unwrap();
    home.args[3] = url.into();
    let wire = lay_wire().await?;
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let object = json!({"type": "cm", "name": "a", "namespace": namespace});

    drop(wire);
    let (problem, diagnosis) = tokio::join!(
        client.problem("DeleteResource", object.clone()),
        client.ok("Diagnose", json!({"clusters": ["member1"]}))
    );
    assert_problem(&problem, 503, "STORE_UNAVAILABLE", "nothing was done");
    assert_eq!(named(&diagnosis?["checks"], "database")["state"], "failed");
    client.ok("GetResource", object.clone()).await?;
    client.text("*/*", "/readyz").await?;
    client
        .with_token("rubbish")
        .problem("WhoAmI", json!({}))
        .await;

    let _wire = lay_wire().await?;
    wait::until("writes to work again", || async {
        client.ok("DeleteResource", object.clone()).await.map(Some)
    })
    .await?;
    assert_eq!(
        only_record(&client, json!({"operation": ["WhoAmI"]})).await?["outcome"],
        "UNAUTHENTICATED"
    );
    Ok(())
}

async fn job_events_end_when_their_token_expires(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(transport).await?);
    let job = client
        .ok(
            "CreateMigration",
            with(
                &app.request(&["deploy/first"]),
                json!({"requireApproval": true}),
            ),
        )
        .await?;
    let events = wait::until("a stream to start before its token expires", || async {
        let brief = client.with_token(&world.gateway.token(&["--ttl", "3s"])?);
        Ok(brief
            .stream("StreamJobEvents", json!({"id": job["id"]}))
            .await
            .ok())
    });
    let last = events.await?.collect::<Vec<_>>().await.pop().unwrap();
    assert_problem(&last.unwrap_err(), 401, "UNAUTHENTICATED", "expired");
    client.ok("CancelJob", json!({"id": job["id"]})).await?;
    client.ended(&job).await.map(drop)
}
