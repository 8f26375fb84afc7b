//! One stream of changes for the fleet, and what it survives.

use futures::future::try_join_all;

use crate::cache::{FILL, SHORT_STALENESS, add_pod, delete_pod, let_read, two_pods};
use crate::resources::{everywhere, seed};
use crate::support::*;

/// Where a watch gets its changes.
#[derive(Clone, Copy, Debug)]
enum Feed {
    Shared,
    Own,
}

impl Feed {
    fn flag(self) -> &'static str {
        match self {
            Self::Shared => "--cache-memory=64Mi",
            Self::Own => "--cache-memory=0",
        }
    }

    /// What tells its watch from a trial of the caller's rights.
    fn needle(self) -> &'static str {
        match self {
            Self::Shared => FILL,
            Self::Own => "/pods?",
        }
    }
}

pub fn register(suite: &mut Suite) {
    rpcs! { WatchResources: WatchResourcesRequest => WatchEvent }
    each!(
        suite,
        Transport::BOTH,
        [
            a_snapshot_is_followed_by_each_change,
            a_watch_that_cannot_start_or_go_on_says_why
        ]
    );
    each!(
        suite,
        [Feed::Shared, Feed::Own],
        [
            an_object_that_stops_matching_is_deleted,
            after_a_410_what_changed_in_the_gap_is_reported,
            a_silently_dropped_watch_is_noticed,
            a_member_that_fails_is_lost_and_then_synced,
        ]
    );
    tests!(
        suite,
        [
            many_subscribers_share_one_upstream_watch,
            a_watch_does_not_wait_for_a_long_fill_and_joins_the_shared_one_later,
            a_watch_that_is_closed_as_it_opens_keeps_nothing_current,
            a_slow_client_is_told_to_resync_and_holds_nobody_up
        ]
    );
}

async fn a_snapshot_is_followed_by_each_change(world: &World, transport: Transport) -> Result<()> {
    let namespace = seed(world, [&["k"], &["a"], &["b"], &[]]).await?;
    let (client, request) = (world.admin(transport).await?, everywhere(&namespace));
    let mut table = Watcher::start(&client, &request).await?;
    let mut full = Watcher::start(&client, &with(&request, json!({"view": "full"}))).await?;
    assert_eq!(table.names(), ["Karmada/k", "member1/a", "member2/b"]);
    assert_eq!(column(&table.columns, "/name"), ["Name", "Data", "Age"]);
    assert_eq!(
        (
            &table.status("Karmada")["source"],
            &table.status("member3")["ok"]
        ),
        (&json!("live"), &json!(true))
    );

    let path = |name| format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
    for (cluster, name) in [(world.plane(), "k"), (world.member("member1"), "a")] {
        let (key, changed) = (
            format!("{}/{name}", name_in_results(cluster.name())),
            json!({"data": {"more": "1"}}),
        );
        let changed = cluster.merge_patch(&path(name), &changed).await?;
        table.until_event(&format!("modified {key}")).await?;
        full.until_event(&format!("modified {key}")).await?;
        assert_eq!(
            (&table.items[&key]["cells"][1], &full.items[&key]["object"]),
            (&json!(2), &changed)
        );
        cluster.delete(&path(name)).await?;
        table.until_event(&format!("deleted {key}")).await?;
    }
    full.until_it_has(&["member2/b"]).await
}

fn name_in_results(cluster: &str) -> &str {
    if cluster == "karmada" {
        "Karmada"
    } else {
        cluster
    }
}

async fn a_watch_that_cannot_start_or_go_on_says_why(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (client, request) = (
        world.admin(transport).await?,
        everywhere(&seed(world, [&[]; 4]).await?),
    );
    for (changes, status, reason, mentions) in [
        (
            json!({"type": "nothings"}),
            404,
            "TYPE_NOT_SERVED",
            "nothings",
        ),
        (
            json!({"labelSelector": "a=b=c"}),
            400,
            "INVALID_ARGUMENT",
            "expected",
        ),
        (
            json!({"clusters": ["member9"]}),
            404,
            "CLUSTER_NOT_FOUND",
            "member9",
        ),
        (
            json!({"namespace": "No/"}),
            400,
            "INVALID_ARGUMENT",
            "namespace",
        ),
    ] {
        assert_problem(
            &client
                .problem("WatchResources", with(&request, changes))
                .await,
            status,
            reason,
            mentions,
        );
    }
    let brief = wait::until("a watch to start before its token expires", || async {
        Watcher::start(
            &client.with_token(&world.gateway.token(&["--ttl", "4s"])?),
            &request,
        )
        .await
        .map(Some)
    });
    assert_problem(
        &brief.await?.end().await?,
        401,
        "UNAUTHENTICATED",
        "expired",
    );
    Ok(())
}

async fn an_object_that_stops_matching_is_deleted(world: &World, feed: Feed) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let (_tap, _gateway, client) = world.tapped_with(Transport::Rest, &[feed.flag()]).await?;
    let request = with(
        &request,
        json!({"labelSelector": "app!=b", "view": "metadata"}),
    );
    let mut watcher = Watcher::start(&client, &request).await?;
    let mut searcher = Watcher::start(&client, &with(&request, json!({"search": "B"}))).await?;
    assert_eq!(
        (watcher.names(), searcher.names()),
        (vec!["member1/a"], vec![])
    );
    for (member, name, app) in [("member1", "a", "b"), ("member2", "b", "c")] {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        world
            .member(member)
            .merge_patch(&path, &json!({"metadata": {"labels": {"app": app}}}))
            .await?;
    }
    watcher.until_it_has(&["member2/b"]).await?;
    searcher.until_it_has(&["member2/b"]).await?;
    let object = &watcher.items["member2/b"]["object"];
    assert_eq!(
        (&object["kind"], &object["metadata"]["labels"]["app"]),
        (&json!("PartialObjectMetadata"), &json!("c"))
    );
    Ok(())
}

/// In member1, `a` goes and `c` comes, beside `steady`.
async fn change_unseen(world: &World, namespace: &str) -> Result<[&'static str; 3]> {
    delete_pod(world.member("member1"), namespace, "a").await?;
    add_pod(world.member("member1"), namespace, "c").await?;
    Ok(["member1/c", "member1/steady", "member2/b"])
}

async fn watched(
    world: &World,
    flags: &[&str],
) -> Result<(String, Tap, impl Sized + use<>, Watcher)> {
    let (namespace, request) = two_pods(world).await?;
    add_pod(world.member("member1"), &namespace, "steady").await?;
    let (tap, gateway, client) = world.tapped_with(Transport::Rest, flags).await?;
    let mut watcher = Watcher::start(&client, &with(&request, json!({"timeout": "1m"}))).await?;
    watcher
        .until_it_has(&["member1/a", "member1/steady", "member2/b"])
        .await?;
    watcher.log.clear();
    Ok((namespace, tap, gateway, watcher))
}

async fn after_a_410_what_changed_in_the_gap_is_reported(world: &World, feed: Feed) -> Result<()> {
    let (namespace, tap, _gateway, mut watcher) =
        watched(world, &[feed.flag(), "--cache-staleness=5m"]).await?;
    let relist = tap.trap(Fault::HoldRequest, &["/member1/", feed.needle(), "limit="]);
    tap.befall(Mishap::Gone, &["/member1/", feed.needle()])
        .await?;
    relist.sprung().await?;
    change_unseen(world, &namespace).await?;
    drop(relist);
    watcher.until_event("synced member1").await?;
    assert_eq!(
        watcher.log,
        ["added member1/c", "deleted member1/a", "synced member1"]
    );
    Ok(())
}

async fn a_silently_dropped_watch_is_noticed(world: &World, feed: Feed) -> Result<()> {
    let (namespace, tap, _gateway, mut watcher) =
        watched(world, &[feed.flag(), SHORT_STALENESS]).await?;
    tap.befall(Mishap::Silence, &["/member1/", feed.needle()])
        .await?;
    let names = change_unseen(world, &namespace).await?;
    watcher.until_event("lost member1").await?;
    assert_eq!(watcher.status("member1")["reason"], "TIMED_OUT");
    watcher.until_it_has(&names).await
}

async fn a_member_that_fails_is_lost_and_then_synced(world: &World, feed: Feed) -> Result<()> {
    let (namespace, tap, _gateway, mut watcher) =
        watched(world, &[feed.flag(), "--cache-staleness=5m"]).await?;
    let outage = tap.trap(Fault::Status(503), &["/member1/proxy"]);
    tap.befall(Mishap::Cut, &["/member1/", feed.needle()])
        .await?;
    watcher.until_event("lost member1").await?;
    assert_eq!(watcher.status("member1")["reason"], "UNREACHABLE");
    change_unseen(world, &namespace).await?;
    delete_pod(world.member("member2"), &namespace, "b").await?;
    watcher.until_event("deleted member2/b").await?;
    drop(outage);
    watcher.until_event("synced member1").await?;
    // A deletion begins as a change.
    watcher.log.retain(|line| line != "modified member2/b");
    assert_eq!(
        watcher.log,
        [
            "lost member1",
            "deleted member2/b",
            "added member1/c",
            "deleted member1/a",
            "synced member1"
        ]
    );
    Ok(())
}

async fn many_subscribers_share_one_upstream_watch(world: &World) -> Result<()> {
    let ((namespace, request), user) = (two_pods(world).await?, world.unique("watcher"));
    let_read(world, &user, "member1", &namespace, &["list", "watch"]).await?;
    let (tap, gateway, admin) = world
        .tapped_with(Transport::Rest, &["--cache-staleness=5m"])
        .await?;
    let other = Client::new(&gateway, Transport::Grpc, &["--user", &user]).await?;
    let requests = ["table", "metadata", "full"].map(|view| {
        with(
            &request,
            json!({"clusters": ["member1"], "view": view, "timeout": "1m"}),
        )
    });
    let starts = [&admin, &other]
        .into_iter()
        .flat_map(|client| requests.iter().map(move |it| Watcher::start(client, it)));
    let mut watchers = try_join_all(starts).await?;
    add_pod(world.member("member1"), &namespace, "c").await?;
    for watcher in &mut watchers {
        watcher.until_it_has(&["member1/a", "member1/c"]).await?;
    }
    // A trial of a caller's rights is a watch of one second, which is closed at once.
    let lasting = tap.take_seen().into_iter().filter(|seen| {
        seen.text.contains("watch=true") && !seen.text.contains("timeoutSeconds=1 ")
    });
    assert_eq!(lasting.count(), 1);
    Ok(())
}

async fn a_watch_does_not_wait_for_a_long_fill_and_joins_the_shared_one_later(
    world: &World,
) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let (tap, _gateway, client) = world
        .tapped_with(Transport::Rest, &[SHORT_STALENESS])
        .await?;
    let fill = tap.trap(Fault::HoldRequest, &[FILL]);
    let mut watcher = Watcher::start(&client, &request).await?;
    watcher.until_it_has(&["member1/a", "member2/b"]).await?;
    assert_mentions(
        &watcher.status("member1")["liveBecause"],
        "still being filled",
    );
    drop(fill);
    watcher
        .until("the shared watch", |it| {
            it.status("member1")["source"] == "cache"
        })
        .await?;
    delete_pod(world.member("member1"), &namespace, "a").await?;
    watcher.until_it_has(&["member2/b"]).await
}

async fn a_watch_that_is_closed_as_it_opens_keeps_nothing_current(world: &World) -> Result<()> {
    let (_, tap, _gateway, mut watcher) = watched(world, &[SHORT_STALENESS]).await?;
    let _closing = tap.trap(Fault::Answer(200, ""), &["/member1/", FILL, "watch=true"]);
    let is_told = |it: &Watcher| {
        it.status("member1")["message"]
            .to_string()
            .contains("closed as soon as")
    };
    watcher.until("the loss", is_told).await
}

async fn a_slow_client_is_told_to_resync_and_holds_nobody_up(world: &World) -> Result<()> {
    // Enough to fill the sockets' buffers and then the backlog of 16 MiB.
    const EDITS: usize = 70;
    let namespace = seed(world, [&[], &[], &[], &["big"]]).await?;
    let request = with(
        &everywhere(&namespace),
        json!({"operationScope": "members", "clusters": ["member3"]}),
    );
    let client = world.admin(Transport::Rest).await?;
    let mut quick = Watcher::start(&client, &request).await?;
    let mut slow = Watcher::start(&client, &with(&request, json!({"view": "full"}))).await?;
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/big");
    world
        .member("member3")
        .merge_patch(&path, &json!({"data": {"ballast": "x".repeat(900_000)}}))
        .await?;
    for edit in 1..=EDITS {
        quick.until_event("modified member3/big").await?;
        world
            .member("member3")
            .merge_patch(&path, &json!({"data": {"edit": edit.to_string()}}))
            .await?;
    }
    slow.until_event("resync member3").await?;
    let last = EDITS.to_string();
    slow.until("the last edit", |it| {
        it.items
            .values()
            .any(|item| item["object"]["data"]["edit"] == last)
    })
    .await?;
    assert!(
        slow.log.len() < EDITS && !quick.has_logged("resync"),
        "{:?}",
        slow.log
    );
    world.member("member3").delete(&path).await
}
