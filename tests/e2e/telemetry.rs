//! Metrics, logs and traces.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use reqwest::Method;
use tokio_util::task::AbortOnDropHandle;

use crate::cache::{cached, two_pods};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            metrics_have_their_own_listener,
            logs_and_answers_carry_the_request_id,
            a_call_continues_its_clients_trace
        ]
    );
}

async fn metrics_have_their_own_listener(world: &World) -> Result<()> {
    let (_, request) = two_pods(world).await?;
    let (gateway, client) = world
        .gateway_with(Transport::Grpc, &["--metrics-listen=127.0.0.1:0"])
        .await?;
    cached(&client, "ListResources", &request).await?;
    client.problem("GetJob", json!({"id": "none"})).await;
    let _watcher = Watcher::start(&client, &request).await?;
    assert_eq!(
        client.http(Method::GET, "/metrics").send().await?.status(),
        404
    );

    let log = std::fs::read_to_string(gateway.log())?;
    let url = log
        .lines()
        .find_map(|line| line.strip_prefix("metrics on "))
        .unwrap();
    let text = reqwest::Client::builder()
        .no_proxy()
        .build()?
        .get(url)
        .send()
        .await?
        .text()
        .await?;
    let value = |series: &str| {
        let found = text
            .lines()
            .find_map(|line| line.strip_prefix(&format!("karmada_gateway_{series} ")));
        found
            .unwrap_or_else(|| panic!("{series} is not in {text}"))
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(
        (
            value(r#"calls_total{operation="GetJob",outcome="NOT_FOUND"}"#),
            value("open_streams")
        ),
        (1, 1)
    );
    assert_eq!(
        value(r#"calls_total{operation="unknown",outcome="NO_SUCH_ROUTE"}"#),
        1
    );
    for series in [
        r#"upstream_requests_total{cluster="member2",outcome="OK"}"#,
        r#"cache_reads_total{outcome="cached"}"#,
        "cache_bytes",
    ] {
        assert!(value(series) > 0);
    }
    Ok(())
}

async fn logs_and_answers_carry_the_request_id(world: &World) -> Result<()> {
    let (gateway, client) = world
        .gateway_with(Transport::Rest, &["--log-format=json"])
        .await?;
    let id_of = async |given: &str| {
        let response = client
            .http(Method::DELETE, "/v1/resources/cm/absent")
            .header("x-request-id", given)
            .send()
            .await?;
        anyhow::Ok(response.headers()["x-request-id"].to_str()?.to_owned())
    };
    assert_eq!(id_of("deploy-42").await?, "deploy-42");
    let replaced = id_of("\"no\" id").await?;
    replaced.parse::<uuid::Uuid>()?;

    let log = std::fs::read_to_string(gateway.log())?;
    let lines = log
        .lines()
        .filter(|line| !line.starts_with("listening on "));
    let mut lines: Vec<Value> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
    lines.retain(|line| line["target"] == "audit");
    let lines = json!(lines);
    assert_eq!(
        (
            column(&lines, "/span/request_id"),
            column(&lines, "/outcome")
        ),
        (vec!["deploy-42", &replaced], vec!["NOT_FOUND"; 2])
    );
    Ok(())
}

async fn a_call_continues_its_clients_trace(world: &World) -> Result<()> {
    const TRACE: u128 = 0x4bf9_2f35_77b3_4da6_a3ce_929d_0e0e_4736;
    let (listener, received) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await?,
        Arc::new(Mutex::new(Vec::new())),
    );
    let flag = format!("--otlp-endpoint=http://{}", listener.local_addr()?);
    let collected = received.clone();
    let collect = async move |body: Bytes| {
        collected.lock().unwrap().extend(body);
        (
            [("content-type", "application/grpc"), ("grpc-status", "0")],
            "",
        )
    };
    let router = axum::Router::new().route(
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        axum::routing::post(collect),
    );
    let _collector =
        AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
    let (mut gateway, mut client) = world.gateway_with(Transport::Rest, &[&flag]).await?;
    client.headers.push((
        "traceparent",
        format!("00-{TRACE:032x}-00f067aa0ba902b7-01"),
    ));
    client.ok("ListClusters", json!({})).await?;

    // What is still waiting is sent as the gateway stops.
    assert!(gateway.process().terminate().await?.success());
    let count = |part: &[u8]| memchr::memmem::find_iter(&received.lock().unwrap(), part).count();
    assert!(
        count(&TRACE.to_be_bytes()) >= 2,
        "the call and its request are not both in the trace"
    );
    assert!(count(b"ListClusters") > 0 && count(b"upstream") > 0 && count(b"Bearer") == 0);
    Ok(())
}
