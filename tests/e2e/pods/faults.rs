//! How streams end when something other than their container ends them, and that quiet ones do not.

use std::time::Duration;

use futures::StreamExt;
use reqwest::Method;
use tokio_tungstenite::tungstenite::Message;

use super::logs::plain;
use super::pod::{Pod, failure_of, revoke};
use super::session::{ATTACH, EXEC, Session, handshake, route};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            idle_streams_outlive_five_minutes_on_real_karmada,
            heartbeats_carry_quiet_streams_through_a_proxy_with_an_idle_limit,
            a_log_that_breaks_off_while_its_container_runs_is_an_error,
        ]
    );
    each!(
        suite,
        Transport::BOTH,
        [
            withdrawn_rights_end_open_streams,
            an_expired_token_ends_its_streams_even_if_they_are_not_read,
            a_stopping_gateway_says_so_on_every_stream,
            a_lost_member_or_control_plane_ends_its_streams,
            a_closed_client_closes_the_upstream,
        ]
    );
}

async fn idle_streams_outlive_five_minutes_on_real_karmada(world: &World) -> Result<()> {
    stay_quiet(world, 61).await
}

async fn heartbeats_carry_quiet_streams_through_a_proxy_with_an_idle_limit(
    world: &World,
) -> Result<()> {
    stay_quiet(world, 3).await
}

/// Leaves streams unused for so many heartbeats of 5 s, those of REST behind a 10 s idle limit.
async fn stay_quiet(world: &World, heartbeats: usize) -> Result<()> {
    let pod = Pod::start(world).await?;
    let proxy = Wire::to(world.gateway.url(), Duration::from_secs(10)).await?;
    let user = pod.operator().await?;
    let (grpc, mut rest) = (
        world.user(Transport::Grpc, &user).await?,
        world.user(Transport::Rest, &user).await?,
    );
    rest.url = proxy.url.clone();
    let mut grpc_shell = pod.shell(&grpc, Transport::Grpc, json!({})).await;
    let mut grpc_log = pod.follow(&grpc, json!({})).await;
    let follow = route("logs", pod.request(json!({"follow": true, "tail": 0})));
    let mut events = rest.http(Method::GET, &follow).send().await?;
    let request = pod.request(json!({"command": ["sh"], "stdin": true}));
    let mut socket = handshake(&rest, EXEC, request).await.unwrap();

    assert!(socket.next().await.unwrap()?.is_text());
    for _ in 0..heartbeats {
        assert!(matches!(socket.next().await.unwrap()?, Message::Ping(_)));
    }
    for shell in [&mut Session::over_websocket(socket), &mut grpc_shell] {
        assert_eq!(shell.ask("echo still here").await, "still here\n");
    }
    pod.assert_followed(&mut grpc_log, "at last").await?;
    let mut text = String::new();
    while !text.contains("at last") {
        text += std::str::from_utf8(&events.chunk().await?.unwrap())?;
    }
    assert!(text.starts_with(":\n\n:\n\n"), "{text:?}");
    Ok(())
}

async fn a_log_that_breaks_off_while_its_container_runs_is_an_error(world: &World) -> Result<()> {
    let pod = Pod::start(world).await?;
    let mut logs = Vec::new();
    for transport in Transport::BOTH {
        logs.push(pod.follow(&world.admin(transport).await?, json!({})).await);
    }
    // The node ends a stream whose log is replaced, as a kubelet does when it restarts.
    pod.set_log("another\n").await?;
    for log in logs {
        assert_problem(&failure_of(log).await, 503, "UNREACHABLE", "still runs");
    }
    Ok(())
}

async fn withdrawn_rights_end_open_streams(world: &World, transport: Transport) -> Result<()> {
    let pod = Pod::start(world).await?;
    let in_member = pod
        .app
        .path("/apis/rbac.authorization.k8s.io/v1/rolebindings");
    let on_plane = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
    let ends = [
        (pod.app.member, in_member.as_str(), "pods/"),
        (world.plane(), on_plane, "proxy"),
    ];
    let ends = ends.map(async |(cluster, bindings, mentions)| {
        let user = pod.operator().await?;
        let client = world.user(transport, &user).await?;
        let log = pod.follow(&client, json!({})).await;
        let shell = pod.shell(&client, transport, json!({})).await;
        revoke(cluster, bindings, &user).await?;
        for problem in [failure_of(log).await, shell.finish().await.end] {
            assert_problem(&problem, 403, "FORBIDDEN", mentions);
        }
        anyhow::Ok(())
    });
    futures::future::try_join_all(ends).await?;
    pod.until_streams_are("").await
}

async fn an_expired_token_ends_its_streams_even_if_they_are_not_read(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let pod = Pod::start(world).await?;
    let client = Client::new(&world.gateway, transport, &["--ttl", "15s"]).await?;
    let log = pod.follow(&client, json!({})).await;
    let mut flood = pod.shell(&client, transport, json!({})).await;
    flood.type_in("yes\n").await;
    assert_problem(&failure_of(log).await, 401, "UNAUTHENTICATED", "expired");
    pod.until_streams_are("").await?;
    assert_problem(&flood.finish().await.end, 401, "UNAUTHENTICATED", "expired");
    Ok(())
}

async fn a_stopping_gateway_says_so_on_every_stream(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let pod = Pod::start(world).await?;
    let home = world.home(Database::Sqlite).await?;
    let mut gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, transport, &[]).await?;
    let log = pod.follow(&client, json!({})).await;
    let shell = pod.shell(&client, transport, json!({})).await;
    let mut text = plain(&client, pod.request(json!({"follow": true, "tail": 0}))).await?;

    let (status, log, shell) = tokio::join!(
        gateway.process().terminate(),
        failure_of(log),
        shell.finish()
    );
    assert!(status?.success());
    for problem in [log, shell.end] {
        assert_problem(&problem, 503, "SHUTTING_DOWN", "reconnect");
    }
    let last_line = text.chunk().await?.unwrap();
    assert!(
        last_line.starts_with(b"\nkarmada-gateway: SHUTTING_DOWN: "),
        "{last_line:?}"
    );
    assert!(text.chunk().await.is_err(), "the text looks complete");
    pod.until_streams_are("").await
}

async fn a_lost_member_or_control_plane_ends_its_streams(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let pod = Pod::start(world).await?;
    let cut = async |wire: Wire, client: &Client, cluster: &str| {
        let mut log = pod.follow(client, json!({"cluster": cluster})).await;
        let shell = pod
            .shell(client, transport, json!({"cluster": cluster}))
            .await;
        pod.assert_followed(&mut log, "before").await?;
        drop(wire);
        for problem in [failure_of(log).await, shell.finish().await.end] {
            assert_problem(&problem, 503, "UNREACHABLE", &format!("{cluster}: "));
        }
        pod.until_streams_are("").await
    };

    let (wire, alias) = (
        Wire::to(pod.app.member.server(), Duration::MAX).await?,
        world.unique("far"),
    );
    world.fleet.add_alias(&alias, &wire.url).await?;
    cut(wire, &world.admin(transport).await?, &alias).await?;
    world.fleet.remove_alias(&alias).await?;

    let (plane, kubeconfig) = (world.plane(), world.fleet.dir().join(world.unique("wired")));
    let wire = Wire::to(plane.server(), Duration::MAX).await?;
    let direct = std::fs::read_to_string(plane.kubeconfig())?;
    std::fs::write(&kubeconfig, direct.replace(plane.server(), &wire.url))?;
    let gateway = world
        .home(Database::Sqlite)
        .await?
        .start(&kubeconfig)
        .await?;
    cut(
        wire,
        &Client::new(&gateway, transport, &[]).await?,
        "member1",
    )
    .await
}

async fn a_closed_client_closes_the_upstream(world: &World, transport: Transport) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let log = pod.follow(&client, json!({})).await;
    // Without stdin, nothing but the closed connection can end it.
    let attached = Session::open(&client, transport, ATTACH, pod.request(json!({})))
        .await
        .unwrap();
    let shell = pod.shell(&client, transport, json!({})).await;
    pod.until_streams_are("logs attach exec").await?;
    drop(log);
    pod.until_streams_are("attach exec").await?;
    drop(attached);
    pod.until_streams_are("exec").await?;
    drop(shell);
    pod.until_streams_are("").await
}
