//! When the cache answers, and when it must not.

use karmada_gateway_sandbox::{Cluster, INERT_LABEL};

use crate::resources::{rows, seed};
use crate::support::*;

/// Short, so that a test need not wait long for it to pass.
pub const SHORT_STALENESS: &str = "--cache-staleness=6s";
/// Only the requests that fill a mirror have this.
pub const FILL: &str = "includeObject=Object";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_cached_list_asks_the_member_for_nothing,
            secrets_other_types_and_the_control_plane_are_always_read_live,
            the_cache_gives_each_caller_only_what_the_member_would,
            revoked_rights_stop_cached_reads_and_open_watches,
            a_cut_off_member_is_never_shown_as_current,
            past_the_budget_reads_and_watches_go_live_and_say_so,
            a_gateway_that_may_not_fill_the_cache_reads_live_and_says_why,
            top_is_fetched_once_for_all_who_may_read_it,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [a_removed_cluster_leaves_no_rows_behind]);
}

pub async fn add_pod(member: &Cluster, namespace: &str, name: &str) -> Result<Value> {
    let pod = json!({
        "metadata": {"name": name, "labels": {INERT_LABEL: "true", "app": name}},
        "spec": {"containers": [{"name": "main", "image": "images.example.com/app:1"}]},
    });
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    // A pod is admitted only once its namespace has its default account.
    wait::until("a pod to be admitted", || async {
        member.create(&pods, &pod).await.map(Some)
    })
    .await
}

pub async fn delete_pod(member: &Cluster, namespace: &str, name: &str) -> Result<()> {
    member
        .delete(&format!("/api/v1/namespaces/{namespace}/pods/{name}"))
        .await
}

/// A new namespace with the pod `a` in member1 and `b` in member2, and the request for them.
pub async fn two_pods(world: &World) -> Result<(String, Value)> {
    let namespace = seed(world, [&[]; 4]).await?;
    tokio::try_join!(
        add_pod(world.member("member1"), &namespace, "a"),
        add_pod(world.member("member2"), &namespace, "b")
    )?;
    let request = json!({"type": "pods", "namespace": namespace, "operationScope": "members", "clusters": ["member1", "member2"]});
    Ok((namespace, request))
}

pub async fn let_read(
    world: &World,
    user: &str,
    member: &str,
    namespace: &str,
    verbs: &[&str],
) -> Result<()> {
    let rules =
        json!([{"apiGroups": ["", "metrics.k8s.io"], "resources": ["pods"], "verbs": verbs}]);
    world.grant_proxy(user, member, &["get"]).await?;
    world
        .grant(world.member(member), user, namespace, rules)
        .await
}

/// The first answer in which each cluster that answered did so from memory.
pub async fn cached(client: &Client, rpc: &str, request: &Value) -> Result<Value> {
    wait::until("an answer from the cache", || async {
        let list = client.ok(rpc, request.clone()).await?;
        let sources = column(&list["clusters"], "/source");
        anyhow::ensure!(!sources.contains(&"live"), "{}", list["clusters"]);
        Ok(Some(list))
    })
    .await
}

async fn list_until(
    client: &Client,
    request: &Value,
    holds: impl Fn(&Value) -> bool,
) -> Result<Value> {
    wait::until("the list to change", || async {
        let list = client.ok("ListResources", request.clone()).await?;
        anyhow::ensure!(holds(&list), "{list}");
        Ok(Some(list))
    })
    .await
}

fn asks_for(tap: &Tap, needle: &str) -> usize {
    tap.take_seen()
        .iter()
        .filter(|seen| seen.text.contains(needle))
        .count()
}

async fn a_cached_list_asks_the_member_for_nothing(world: &World) -> Result<()> {
    let (_, request) = two_pods(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let fill = tap.trap(Fault::HoldRequest, &[FILL]);
    let first = client.ok("ListResources", request.clone()).await?;
    assert_eq!(rows(&first), ["member1/a", "member2/b"]);
    assert_eq!(
        column(&first["clusters"], "/liveBecause"),
        ["the cache is still being filled"; 2]
    );
    drop(fill);

    cached(&client, "ListResources", &request).await?;
    tap.take_seen();
    let list = client
        .ok(
            "ListResources",
            with(&request, json!({"labelSelector": "app=b"})),
        )
        .await?;
    assert_eq!(
        (rows(&list), asks_for(&tap, "labelSelector")),
        (vec!["member2/b".to_owned()], 0)
    );
    assert!(list["clusters"][0]["observedAt"].is_string());

    let live = client
        .ok(
            "ListResources",
            with(
                &request,
                json!({"labelSelector": "app=b", "consistency": "live"}),
            ),
        )
        .await?;
    assert_eq!(
        (
            column(&live["clusters"], "/source"),
            asks_for(&tap, "labelSelector")
        ),
        (vec!["live"; 2], 2)
    );
    Ok(())
}

async fn secrets_other_types_and_the_control_plane_are_always_read_live(
    world: &World,
) -> Result<()> {
    let (namespace, pods) = two_pods(world).await?;
    let (tap, gateway, client) = world.tapped(Transport::Rest).await?;
    // Nor may a caller without rights have a cached type filled.
    let stranger = Client::new(&gateway, Transport::Rest, &["--user", "nobody"]).await?;
    stranger
        .problem("ListResources", with(&pods, json!({"type": "nodes"})))
        .await;
    let (secrets, maps) = (
        with(&pods, json!({"type": "secrets"})),
        with(&pods, json!({"type": "cm"})),
    );
    let plane = json!({"type": "deploy", "namespace": namespace});
    for request in [&secrets, &maps, &plane, &secrets, &maps, &plane] {
        let list = client.ok("ListResources", request.clone()).await?;
        assert_eq!(list["clusters"][0]["source"], "live");
    }
    for request in [&secrets, &plane] {
        let watcher = Watcher::start(&client, request).await?;
        assert!(
            watcher
                .clusters
                .values()
                .every(|(_, status)| status["source"] == "live")
        );
    }
    cached(&client, "ListResources", &pods).await?;
    let fills = tap
        .take_seen()
        .into_iter()
        .filter(|seen| seen.text.contains(FILL));
    let fills: Vec<_> = fills.map(|seen| seen.text).collect();
    assert!(
        !fills.is_empty() && fills.iter().every(|text| text.contains("/pods?")),
        "{fills:?}"
    );

    let refused = std::process::Command::new(&*BINARY)
        .args(["serve", "--cache-types=pods,secrets"])
        .output()?;
    assert_mentions(
        &String::from_utf8(refused.stderr)?,
        "Secrets are never cached",
    );
    Ok(())
}

async fn the_cache_gives_each_caller_only_what_the_member_would(world: &World) -> Result<()> {
    let ((namespace, request), (other, _)) = tokio::try_join!(two_pods(world), two_pods(world))?;
    cached(
        &world.admin(Transport::Rest).await?,
        "ListResources",
        &request,
    )
    .await?;
    let (lister, named_only) = (world.unique("lister"), world.unique("named"));
    let_read(world, &lister, "member1", &namespace, &["list"]).await?;
    // All that member2 asks for, but no way through its proxy.
    let list_pods = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]});
    world
        .grant(
            world.member("member2"),
            &lister,
            &namespace,
            json!([list_pods]),
        )
        .await?;

    let client = world.user(Transport::Rest, &lister).await?;
    let list = cached(&client, "ListResources", &request).await?;
    assert_eq!(
        (rows(&list), column(&list["clusters"], "/reason")),
        (vec!["member1/a".to_owned()], vec!["", "FORBIDDEN"])
    );
    let in_member1 = with(&request, json!({"clusters": ["member1"]}));
    for elsewhere in [json!({"namespace": other}), json!({"namespace": ""})] {
        let problem = client
            .problem("ListResources", with(&in_member1, elsewhere))
            .await;
        assert_problem(&problem, 403, "FORBIDDEN", "cannot list");
    }
    assert_problem(
        &client.problem("WatchResources", in_member1.clone()).await,
        403,
        "FORBIDDEN",
        "cannot watch",
    );

    // A right to one name holds only with that selector, which the member must judge.
    world.grant_proxy(&named_only, "member1", &["get"]).await?;
    let rule = with(&list_pods, json!({"resourceNames": ["a"]}));
    world
        .grant(
            world.member("member1"),
            &named_only,
            &namespace,
            json!([rule]),
        )
        .await?;
    let client = world.user(Transport::Rest, &named_only).await?;
    let list = client
        .ok(
            "ListResources",
            with(&in_member1, json!({"fieldSelector": "metadata.name=a"})),
        )
        .await?;
    assert_eq!(
        (rows(&list), column(&list["clusters"], "/source")),
        (vec!["member1/a".to_owned()], vec!["live"])
    );
    assert_eq!(
        client.problem("ListResources", in_member1).await["reason"],
        "FORBIDDEN"
    );
    Ok(())
}

async fn revoked_rights_stop_cached_reads_and_open_watches(world: &World) -> Result<()> {
    let ((namespace, request), user) = (two_pods(world).await?, world.unique("revoked"));
    for member in ["member1", "member2"] {
        let_read(world, &user, member, &namespace, &["list", "watch"]).await?;
    }
    let (_tap, gateway, admin) = world
        .tapped_with(Transport::Rest, &[SHORT_STALENESS])
        .await?;
    let client = Client::new(&gateway, Transport::Grpc, &["--user", &user]).await?;
    assert_eq!(
        rows(&cached(&client, "ListResources", &request).await?).len(),
        2
    );
    // The second is one that the cache cannot evaluate, so it has a watch of its own.
    let mut shared = Watcher::start(&client, &request).await?;
    let mut own = Watcher::start(
        &client,
        &with(&request, json!({"fieldSelector": "status.podIP="})),
    )
    .await?;
    let mut witness = Watcher::start(&admin, &request).await?;

    let bindings =
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
    world.member("member1").delete(&bindings).await?;
    let list = list_until(&client, &request, |list| {
        list["clusters"][0]["reason"] == "FORBIDDEN"
    })
    .await?;
    assert_eq!(rows(&list), ["member2/b"]);
    for watcher in [&mut shared, &mut own] {
        watcher
            .until("a refusal", |it| {
                it.status("member1")["reason"] == "FORBIDDEN"
            })
            .await?;
    }
    add_pod(world.member("member1"), &namespace, "hidden").await?;
    witness.until_event("added member1/hidden").await?;

    world.member("member2").delete(&bindings).await?;
    for watcher in [&mut shared, &mut own] {
        assert_problem(&watcher.end().await?, 403, "FORBIDDEN", &user);
        assert!(!watcher.has_logged("added member1/hidden"));
    }
    Ok(())
}

async fn a_cut_off_member_is_never_shown_as_current(world: &World) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let request = with(&request, json!({"timeout": "3s"}));
    let (tap, _gateway, client) = world
        .tapped_with(Transport::Rest, &[SHORT_STALENESS])
        .await?;
    for (name, fault, mishap, reason) in [
        ("c", Fault::Status(503), Mishap::Cut, "UNREACHABLE"),
        ("d", Fault::HoldRequest, Mishap::Silence, "TIMED_OUT"),
    ] {
        let is_whole = |list: &Value| column(&list["clusters"], "/source") == ["cache"; 2];
        list_until(&client, &request, is_whole).await?;
        tap.befall(mishap, &["/member2/", FILL]).await?;
        let outage = tap.trap(fault, &["/member2/proxy"]);
        let list = list_until(&client, &request, |list| {
            list["clusters"][1]["reason"] == reason
        })
        .await?;
        assert_eq!(
            (rows(&list), &list["partial"]),
            (vec!["member1/a".to_owned()], &json!(true))
        );

        add_pod(world.member("member2"), &namespace, name).await?;
        drop(outage);
        let list = list_until(&client, &request, is_whole).await?;
        assert_eq!(rows(&list).last(), Some(&format!("member2/{name}")));
    }
    Ok(())
}

async fn past_the_budget_reads_and_watches_go_live_and_say_so(world: &World) -> Result<()> {
    let namespace = seed(world, [&[]; 4]).await?;
    let flags = ["--cache-types=podtemplates", "--cache-memory=64Ki"];
    let (_tap, _gateway, client) = world.tapped_with(Transport::Rest, &flags).await?;
    let add = async |name: &str, bytes: usize| {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = String::from_iter((0..bytes).map(|_| random.alphanumeric()));
        let spec = json!({"containers": [{"name": "main", "image": "images.example.com/app:1", "args": [noise]}]});
        let templates = format!("/api/v1/namespaces/{namespace}/podtemplates");
        world
            .member("member3")
            .create(
                &templates,
                &json!({"metadata": {"name": name}, "template": {"spec": spec}}),
            )
            .await
    };
    add("small", 10).await?;
    let request = json!({"type": "podtemplates", "namespace": namespace, "operationScope": "members", "clusters": ["member3"]});
    cached(&client, "ListResources", &request).await?;
    let mut watcher = Watcher::start(&client, &request).await?;
    assert_eq!(watcher.status("member3")["source"], "cache");

    add("large", 200_000).await?;
    let list = list_until(&client, &request, |list| {
        list["clusters"][0]["source"] == "live"
    })
    .await?;
    assert_eq!(rows(&list), ["member3/large", "member3/small"]);
    assert_mentions(
        &list["warnings"],
        "memory budget is used up, so these were read live: member3",
    );
    watcher
        .until("a watch of its own", |it| {
            it.status("member3")["source"] == "live"
        })
        .await?;
    add("later", 10).await?;
    watcher
        .until_it_has(&["member3/large", "member3/later", "member3/small"])
        .await?;
    assert!(
        !watcher.has_logged("lost") && !watcher.has_logged("modified"),
        "{:?}",
        watcher.log
    );
    Ok(())
}

async fn a_gateway_that_may_not_fill_the_cache_reads_live_and_says_why(
    world: &World,
) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _refusal = tap.trap(Fault::Status(403), &[FILL]);
    let says_why = |status: &Value| {
        status["liveBecause"]
            .to_string()
            .contains("own identity may not fill")
    };
    let list = list_until(&client, &request, |list| says_why(&list["clusters"][0])).await?;
    assert_eq!(rows(&list), ["member1/a", "member2/b"]);

    let mut watcher = Watcher::start(&client, &request).await?;
    assert!(says_why(watcher.status("member1")));
    delete_pod(world.member("member1"), &namespace, "a").await?;
    watcher.until_it_has(&["member2/b"]).await
}

async fn top_is_fetched_once_for_all_who_may_read_it(world: &World) -> Result<()> {
    let request = with(
        &crate::top::measured(world).await?,
        json!({"clusters": ["member2"], "labelSelector": "app=api"}),
    );
    let (reader, stranger) = (world.unique("reader"), world.unique("stranger"));
    let_read(
        world,
        &reader,
        "member2",
        request["namespace"].as_str().unwrap(),
        &["list"],
    )
    .await?;
    world.grant_proxy(&stranger, "member2", &["get"]).await?;
    let (tap, gateway, admin) = world.tapped(Transport::Rest).await?;
    let reader = Client::new(&gateway, Transport::Grpc, &["--user", &reader]).await?;
    let stranger = Client::new(&gateway, Transport::Rest, &["--user", &stranger]).await?;

    let (fetched, shared, fetches) =
        wait::until("two calls within one fetch's lifetime", || async {
            tap.take_seen();
            let fetched = admin
                .ok("TopPods", with(&request, json!({"consistency": "live"})))
                .await?;
            let shared = reader.ok("TopPods", request.clone()).await?;
            let fetches = asks_for(&tap, "app%3Dapi");
            Ok((shared["clusters"][0]["source"] == "cache").then_some((fetched, shared, fetches)))
        })
        .await?;
    assert_eq!((&shared["items"], fetches), (&fetched["items"], 1));
    assert_eq!(
        (rows(&fetched), &fetched["clusters"][0]["source"]),
        (vec!["member2/api".to_owned()], &json!("live"))
    );
    assert_problem(
        &stranger.problem("TopPods", request).await,
        403,
        "FORBIDDEN",
        "cannot list",
    );
    Ok(())
}

async fn a_removed_cluster_leaves_no_rows_behind(world: &World) -> Result<()> {
    let ((_, request), alias) = (two_pods(world).await?, world.unique("alias"));
    let request = with(&request, json!({"clusters": []}));
    let (client, row) = (world.admin(Transport::Rest).await?, format!("{alias}/a"));
    let mut watcher = Watcher::start(&client, &request).await?;
    let home = world.home(Database::Sqlite).await?;
    let stopped = home.start(world.plane().kubeconfig()).await?;

    world
        .fleet
        .add_alias(&alias, world.member("member1").server())
        .await?;
    watcher
        .until("the new member", |it| it.items.contains_key(&row))
        .await?;
    assert!(watcher.has_logged(&format!("joined {alias}")));
    let is_cached = |list: &Value| {
        rows(list).contains(&row) && named(&list["clusters"], &alias)["source"] == "cache"
    };
    list_until(&client, &request, is_cached).await?;
    list_until(
        &Client::new(&stopped, Transport::Rest, &[]).await?,
        &request,
        is_cached,
    )
    .await?;
    drop(stopped);

    world.fleet.remove_alias(&alias).await?;
    watcher.until_event(&format!("left {alias}")).await?;
    assert_eq!(watcher.names(), ["member1/a", "member2/b"]);
    list_until(&client, &request, |list| {
        !column(&list["clusters"], "/name").contains(&alias.as_str())
    })
    .await?;
    let restarted = home.start(world.plane().kubeconfig()).await?;
    let list = Client::new(&restarted, Transport::Rest, &[])
        .await?
        .ok("ListResources", request)
        .await?;
    assert_eq!(rows(&list), ["member1/a", "member2/b"]);
    Ok(())
}
