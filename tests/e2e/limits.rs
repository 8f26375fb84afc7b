//! Past a limit, a caller is refused at once, and nobody else notices.

use futures::future::join_all;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::resources::seed;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [
            one_callers_rate_is_limited,
            every_kind_of_input_meets_the_one_budget,
            streams_are_limited_and_their_places_come_back
        ]
    );
    tests!(
        suite,
        [
            one_callers_hung_calls_starve_nobody,
            a_slow_or_silent_client_is_cut_off,
            a_client_that_stops_reading_loses_its_connection_and_its_place,
            a_dry_run_stops_when_its_client_hangs_up,
            large_messages_share_one_connection,
            deep_nesting_and_yaml_bombs_are_refused_by_name,
        ]
    );
}

async fn one_callers_rate_is_limited(world: &World, transport: Transport) -> Result<()> {
    let (gateway, greedy) = world.gateway_with(transport, &["--rate-limit=2"]).await?;
    let refusal = wait::until("a refusal", || async {
        Ok(join_all((0..10).map(|_| greedy.call("WhoAmI", json!({}))))
            .await
            .into_iter()
            .find_map(Result::err))
    });
    assert_problem(&refusal.await?, 429, "LIMIT_EXCEEDED", "--rate-limit");
    Client::new(&gateway, transport, &["--user", "other"])
        .await?
        .ok("WhoAmI", json!({}))
        .await?;
    wait::until("the limit to pass", || async {
        greedy.ok("WhoAmI", json!({})).await.map(Some)
    })
    .await
    .map(drop)
}

async fn streams_are_limited_and_their_places_come_back(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let request = json!({"type": "cm", "namespace": seed(world, [&[]; 4]).await?});
    let (_gateway, client) = world.gateway_with(transport, &["--max-streams=2"]).await?;
    let (first, _second) = tokio::try_join!(
        Watcher::start(&client, &request),
        Watcher::start(&client, &request)
    )?;
    assert_problem(
        &client.problem("WatchResources", request.clone()).await,
        429,
        "LIMIT_EXCEEDED",
        "--max-streams",
    );
    client.ok("ListResources", request.clone()).await?;
    drop(first);
    wait::until("room for a stream", || async {
        Watcher::start(&client, &request).await.map(Some)
    })
    .await
    .map(drop)
}

async fn one_callers_hung_calls_starve_nobody(world: &World) -> Result<()> {
    let flags = ["--max-calls=3", "--max-upstream-requests=8"];
    let (tap, gateway, other) = world.tapped_with(Transport::Rest, &flags).await?;
    let greedy = Client::new(&gateway, Transport::Rest, &["--user", "greedy"]).await?;
    other.ok("ListResources", json!({"type": "ns"})).await?;
    let _hang = tap.trap(Fault::HoldRequest, &["/secrets"]);
    let hung = || greedy.problem("ListResources", json!({"type": "secrets", "timeout": "5m"}));
    let held = std::cell::Cell::new(0);
    let meanwhile = async {
        wait::until("two requests to hang", || async {
            held.set(
                held.get()
                    + tap
                        .take_seen()
                        .iter()
                        .filter(|seen| seen.text.contains("/secrets"))
                        .count(),
            );
            Ok((held.get() == 2).then_some(()))
        })
        .await?;
        // Of two more, one is a call too many, and the other finds no turn upstream.
        let (mut refusals, _) = tokio::try_join!(
            async { Ok(join_all([hung(), hung()]).await) },
            other.ok("ListResources", json!({"type": "ns"})),
        )?;
        refusals.sort_by_key(|problem| problem["reason"].to_string());
        assert_problem(&refusals[0], 429, "LIMIT_EXCEEDED", "--max-calls");
        assert_problem(&refusals[1], 429, "THROTTLED", "--max-upstream-requests");
        Ok(())
    };
    tokio::select! {
        ended = join_all([hung(), hung()]) => panic!("{ended:?}"),
        outcome = meanwhile => outcome,
    }
}

async fn a_slow_or_silent_client_is_cut_off(world: &World) -> Result<()> {
    let (gateway, client) = world
        .gateway_with(Transport::Rest, &["--client-timeout=3s"])
        .await?;
    let head = format!(
        "POST /v1/migrations HTTP/1.1\r\nHost: a\r\nAuthorization: {}\r\nContent-Length: 9\r\n\r\n{{",
        client.headers[0].1
    );
    let answer_to = async |start: &str| {
        let mut socket =
            tokio::net::TcpStream::connect(gateway.url().trim_start_matches("http://")).await?;
        socket.write_all(start.as_bytes()).await?;
        let mut answer = Vec::new();
        drop(tokio::time::timeout(wait::PATIENCE, socket.read_to_end(&mut answer)).await?);
        anyhow::Ok(String::from_utf8(answer)?)
    };
    let (silent, halting, bodiless) =
        tokio::try_join!(answer_to(""), answer_to(&head[..40]), answer_to(&head))?;
    assert!(silent.is_empty() && !halting.contains("200 OK"));
    assert!(
        bodiless.starts_with("HTTP/1.1 408") && bodiless.contains("REQUEST_TOO_SLOW"),
        "{bodiless}"
    );
    Ok(())
}

async fn a_client_that_stops_reading_loses_its_connection_and_its_place(
    world: &World,
) -> Result<()> {
    let namespace = seed(world, [&["big"], &[], &[], &[]]).await?;
    let (gateway, client) = world
        .gateway_with(Transport::Rest, &["--client-timeout=1s", "--max-streams=1"])
        .await?;
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(1024)?;
    let mut socket = socket
        .connect(gateway.url().trim_start_matches("http://").parse()?)
        .await?;
    let head = format!(
        "GET /v1/watch/cm?view=full&namespace={namespace} HTTP/1.1\r\nHost: a\r\nAuthorization: {}\r\n\r\n",
        client.headers[0].1
    );
    socket.write_all(head.as_bytes()).await?;
    let mut status = [0; 12];
    socket.read_exact(&mut status).await?;
    assert_eq!(&status, b"HTTP/1.1 200");

    let (request, path) = (
        json!({"type": "cm", "namespace": namespace}),
        format!("/api/v1/namespaces/{namespace}/configmaps/big"),
    );
    assert_problem(
        &client.problem("WatchResources", request.clone()).await,
        429,
        "LIMIT_EXCEEDED",
        "--max-streams",
    );
    // More than the kernel's buffers hold.
    for filling in 0..12 {
        world
            .plane()
            .merge_patch(
                &path,
                &json!({"data": {"text": format!("{filling:02}").repeat(250_000)}}),
            )
            .await?;
    }
    world.plane().delete(&path).await?;
    wait::until("the stream's place to be free", || async {
        Watcher::start(&client, &request).await.map(Some)
    })
    .await
    .map(drop)
}

async fn deep_nesting_and_yaml_bombs_are_refused_by_name(world: &World) -> Result<()> {
    let (_gateway, client) = world.gateway_with(Transport::Rest, &[]).await?;
    let levels = (1..10).map(|level| {
        format!(
            "a{level}: &a{level} [{}]\n",
            vec![format!("*a{}", level - 1); 10].join(",")
        )
    });
    let bomb = format!("a0: &a0 [x]\n{}", String::from_iter(levels));
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for path in ["/v1/resources", "/v1/migrations", "/v1/kubefed/convert"] {
        for (body, statuses) in [(&bomb, [400, 413]), (&deep, [400, 400])] {
            let response = client
                .http(Method::POST, path)
                .body(body.clone())
                .send()
                .await?;
            let problem: Value = response.json().await?;
            assert!(
                statuses.iter().any(|status| problem["status"] == *status)
                    && problem["detail"].as_str().unwrap().len() < 1000,
                "{path}: {problem}"
            );
        }
    }
    for (manifests, mentions) in [(bomb, "aliases"), (deep, "limit")] {
        assert_mentions(
            &client
                .problem("CreateResources", json!({"manifests": manifests}))
                .await["detail"],
            mentions,
        );
    }
    Ok(())
}

async fn every_kind_of_input_meets_the_one_budget(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (_gateway, client) = world.gateway_with(transport, &[]).await?;
    let many = vec!["a"; 200_001];
    let manifests = json!({"manifests": json!(many).to_string()});
    for (rpc, request) in [
        ("ApplyResources", manifests.clone()),
        ("ConvertKubefed", manifests),
        ("CreateMigration", json!({"clusters": many})),
    ] {
        assert_problem(
            &client.problem(rpc, request).await,
            413,
            "TOO_LARGE",
            "200000 values",
        );
    }
    Ok(())
}

/// Those that wait for room must not use up the HTTP/2 window of the one whose turn it is.
async fn large_messages_share_one_connection(world: &World) -> Result<()> {
    let (_gateway, client) = world.gateway_with(Transport::Grpc, &[]).await?;
    let request = json!({"manifests": json!(["x".repeat(1 << 20)]).to_string()});
    for problem in join_all((0..8).map(|_| client.problem("ConvertKubefed", request.clone()))).await
    {
        assert_problem(&problem, 400, "INVALID_ARGUMENT", "not a Kubernetes object");
    }
    Ok(())
}

async fn a_dry_run_stops_when_its_client_hangs_up(world: &World) -> Result<()> {
    let namespace = seed(world, [&["a"], &[], &[], &[]]).await?;
    let flags = ["--max-calls=1"];
    let (tap, _gateway, client) = world.tapped_with(Transport::Rest, &flags).await?;
    let held = tap.trap(Fault::HoldRequest, &["GET ", "/configmaps/a"]);
    let path = format!("/v1/resources/cm/a?namespace={namespace}&dryRun=true");
    tokio::select! {
        answer = client.http(Method::DELETE, &path).send() => panic!("{answer:?}"),
        sprung = held.sprung() => sprung?,
    }
    wait::until("the dry run's place to be free", || async {
        client.ok("WhoAmI", json!({})).await.map(Some)
    })
    .await?;
    drop(held);
    Ok(())
}
