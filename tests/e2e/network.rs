//! Browsers and proxies in front of the gateway, and rotating credentials behind it.

use std::time::{Duration, SystemTime};

use karmada_gateway_proto::v1::{Identity, ListResourcesRequest, ResourceList};
use prost::Message;
use reqwest::Method;

use crate::resources::seed;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            plain_http_is_refused_off_loopback,
            only_listed_origins_may_read_answers,
            grpc_web_works_through_an_http1_proxy_with_and_without_a_prefix,
            links_and_the_description_carry_the_prefix,
            a_short_lived_certificate_from_an_exec_plugin_is_renewed,
            a_rewritten_kubeconfig_is_used_without_a_restart,
        ]
    );
}

async fn plain_http_is_refused_off_loopback(_: &World) -> Result<()> {
    // An address for documentation, which no machine has.
    let output = std::process::Command::new(&*BINARY)
        .args(["serve", "--listen=192.0.2.1:8080"])
        .output()?;
    assert_mentions(&String::from_utf8(output.stderr)?, "--allow-plain-http");
    Ok(())
}

async fn only_listed_origins_may_read_answers(world: &World) -> Result<()> {
    const LISTED: &str = "https://dashboard.example.com";
    let (_gateway, client) = world
        .gateway_with(
            Transport::Rest,
            &["--cors-origins=https://Dashboard.example.com:443/"],
        )
        .await?;
    let unconfigured = world.admin(Transport::Rest).await?;
    for (client, origin, is_allowed) in [
        (&client, LISTED, true),
        (
            &client,
            "https://dashboard.example.com.other.example",
            false,
        ),
        (&unconfigured, LISTED, false),
    ] {
        let preflight = client
            .anonymous()
            .http(Method::OPTIONS, "/v1/migrations")
            .header("access-control-request-method", "POST");
        let preflight = preflight.header("access-control-request-headers", "authorization");
        // A page must be able to read a refusal too.
        for request in [
            preflight,
            client.http(Method::GET, "/v1/whoami"),
            client.anonymous().http(Method::GET, "/v1/whoami"),
        ] {
            let response = request.header("origin", origin).send().await?;
            let allowed = response.headers().get("access-control-allow-origin");
            assert_eq!(
                allowed.map(|it| it == origin),
                is_allowed.then_some(true),
                "{response:?}"
            );
        }
    }
    assert_mentions(
        &world.complaint_about(&["--cors-origins=*"]).await,
        "is not an origin",
    );
    Ok(())
}

/// Like most ingresses, it speaks HTTP/1.1 to the gateway, and passes on no HTTP trailers.
async fn http1_proxy(upstream: &str) -> Result<(String, impl Drop + use<>)> {
    let (http, upstream) = (
        reqwest::Client::builder().no_proxy().http1_only().build()?,
        upstream.to_owned(),
    );
    let relay = async move |uri: http::Uri, headers: http::HeaderMap, body: bytes::Bytes| {
        let answer = http
            .post(format!("{upstream}{uri}"))
            .headers(headers)
            .body(body)
            .send()
            .await
            .unwrap();
        (
            answer.status(),
            answer.headers().clone(),
            axum::body::Body::from_stream(answer.bytes_stream()),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server =
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
    Ok((url, tokio_util::task::AbortOnDropHandle::new(server)))
}

/// The messages of an answer, and its trailers or else its headers as text.
async fn grpc_web(
    client: &Client,
    path: &str,
    request: &impl Message,
) -> Result<(Vec<Vec<u8>>, String)> {
    let body = [
        &[0][..],
        &(request.encoded_len() as u32).to_be_bytes(),
        &request.encode_to_vec(),
    ]
    .concat();
    let call = client
        .http(Method::POST, path)
        .header("content-type", "application/grpc-web+proto");
    let response = call.body(body).send().await?;
    assert_eq!(response.version(), http::Version::HTTP_11);
    assert_eq!(
        response.headers()["content-type"],
        "application/grpc-web+proto"
    );
    let mut end = response
        .headers()
        .get("grpc-status")
        .map(|code| format!("grpc-status:{}", code.to_str().unwrap()));
    let (body, mut messages) = (response.bytes().await?, Vec::new());
    let mut rest = &body[..];
    while let Some(([flags, length @ ..], after)) = rest.split_first_chunk::<5>() {
        let frame;
        (frame, rest) = after.split_at(u32::from_be_bytes(*length) as usize);
        match flags {
            0 => messages.push(frame.to_vec()),
            _ => end = Some(String::from_utf8(frame.to_vec())?.trim().to_owned()),
        }
    }
    Ok((messages, end.unwrap_or_default()))
}

async fn grpc_web_works_through_an_http1_proxy_with_and_without_a_prefix(
    world: &World,
) -> Result<()> {
    let namespace = seed(world, [&["a", "b"], &[], &[], &[]]).await?;
    let (gateway, mut client) = world
        .gateway_with(Transport::Rest, &["--path-prefix=tools/gateway/"])
        .await?;
    let _proxy;
    (client.url, _proxy) = http1_proxy(gateway.url()).await?;
    let list = ListResourcesRequest {
        r#type: "cm".into(),
        namespace,
        ..Default::default()
    };
    for prefix in ["", "/tools/gateway"] {
        let who = format!("{prefix}/karmada.gateway.v1.IdentityService/WhoAmI");
        let (messages, end) = grpc_web(&client, &who, &()).await?;
        assert_eq!(
            (
                Identity::decode(&messages[0][..])?.issuer.as_str(),
                end.as_str()
            ),
            ("karmada-gateway", "grpc-status:0")
        );
        assert_eq!(
            grpc_web(&client.anonymous(), &who, &()).await?,
            (vec![], "grpc-status:16".to_owned())
        );
        // An unknown field is refused here too.
        assert_eq!(grpc_web(&client, &who, &list).await?.1, "grpc-status:3");

        let stream = format!("{prefix}/karmada.gateway.v1.ResourceService/StreamResources");
        let (messages, end) = grpc_web(&client, &stream, &list).await?;
        let counts = messages
            .iter()
            .map(|message| ResourceList::decode(&message[..]).unwrap().items.len());
        assert_eq!(
            (Vec::from_iter(counts), end.as_str()),
            (vec![0, 2, 0], "grpc-status:0")
        );
    }
    Ok(())
}

async fn links_and_the_description_carry_the_prefix(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let (_gateway, client) = world
        .gateway_with(Transport::Rest, &["--path-prefix=/gateway"])
        .await?;
    assert_eq!(client.spec["servers"], json!([{"url": "/gateway"}]));
    for (start, end) in [
        ("", "console"),
        ("/", "console"),
        ("/console", "console"),
        ("/docs", "docs"),
    ] {
        let page = client
            .http(Method::GET, &format!("/gateway{start}"))
            .send()
            .await?
            .error_for_status()?;
        assert_eq!(page.url().path(), format!("/gateway/{end}/"));
    }
    let started = client
        .http(Method::POST, "/gateway/v1/migrations")
        .json(&app.request(&["deploy/first"]))
        .send()
        .await?;
    let location = started.headers()["location"].to_str()?;
    assert!(location.starts_with("/gateway/v1/jobs/"), "{location}");
    assert_mentions(
        &client.text("*/*", &format!("{location}?wait=5m")).await?,
        r#""state":"succeeded""#,
    );
    assert_eq!(
        client
            .http(Method::GET, "/gatewayv1/whoami")
            .send()
            .await?
            .status(),
        404
    );
    assert_mentions(
        &world.complaint_about(&["--path-prefix=/v1"]).await,
        "the gateway's own",
    );
    Ok(())
}

async fn a_short_lived_certificate_from_an_exec_plugin_is_renewed(world: &World) -> Result<()> {
    let (user, credential) = (world.unique("plugin"), world.file("")?);
    let issue = |life: u64| {
        let expiry = SystemTime::now() + Duration::from_secs(life);
        let (certificate, key) = world.fleet.client_certificate(&user, expiry)?;
        let status = json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": jiff::Timestamp::try_from(expiry)?.to_string()});
        std::fs::write(&credential, json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string())?;
        anyhow::Ok(expiry)
    };
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [credential], "interactiveMode": "Never"}});
    let (kubeconfig, home) = (
        world.file(&world.kubeconfig_as(plugin)?)?,
        world.home(Database::Sqlite).await?,
    );
    let (expiry, gateway) = wait::until("a start within the certificate's life", || async {
        Ok(Some((issue(8)?, home.start(&kubeconfig).await?)))
    })
    .await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    issue(3600)?;
    wait::until("a call after the first certificate's expiry", || async {
        let is_past = SystemTime::now() > expiry + Duration::from_secs(1);
        client
            .ok("ListApiResources", json!({}))
            .await
            .map(|_| is_past.then_some(()))
    })
    .await
}

async fn a_rewritten_kubeconfig_is_used_without_a_restart(world: &World) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let original = std::fs::read_to_string(&tap.kubeconfig)?;
    let mut config: Value = serde_json::from_str(&original)?;
    config["users"][0]["user"]["token"] = "rotated".into();
    for (text, is_good) in [(config.to_string(), false), (original, true)] {
        std::fs::write(&tap.kubeconfig, text)?;
        wait::until("the other token to be sent", || async {
            Ok((client.call("ListClusters", json!({})).await.is_ok() == is_good).then_some(()))
        })
        .await?;
    }
    assert!(
        tap.take_seen()
            .iter()
            .any(|seen| seen.headers["authorization"] == "Bearer rotated")
    );
    Ok(())
}
