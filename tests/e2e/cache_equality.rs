//! A cached answer is the live one, with the API servers as the judge.

use fastrand::Rng;
use karmada_gateway_sandbox::{Cluster, INERT_LABEL};

use crate::cache::add_pod;
use crate::resources::seed;
use crate::support::*;

const ROUNDS: usize = 4;
const CHANGES: usize = 20;
const QUERIES: usize = 12;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            cached_equals_live_after_random_changes,
            every_default_type_is_cached_with_its_times_current,
            a_selector_that_the_cache_cannot_judge_gets_the_members_own_answer,
            a_time_that_the_cache_cannot_follow_sends_only_tables_live,
        ]
    );
}

fn ago(seconds: i64) -> String {
    (jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - seconds).unwrap())
        .to_string()
}

/// Every page, each read in the next of these ways, less what must differ between them.
async fn read(client: &Client, request: &Value, ways: &[&str], is_cached: bool) -> Result<Value> {
    let (mut pages, mut token) = (Vec::new(), json!(""));
    for way in ways.iter().cycle() {
        let asked = with(request, json!({"consistency": way, "pageToken": token}));
        let mut page = match client.call("ListResources", asked).await {
            Ok(page) => page,
            Err(problem) => return Ok(json!([problem["reason"], problem["detail"]])),
        };
        let source = if *way == "auto" && is_cached {
            "cache"
        } else {
            "live"
        };
        let sources = column(&page["clusters"], "/source");
        anyhow::ensure!(
            sources.iter().every(|it| *it == source),
            "not from {source}: {}",
            page["clusters"]
        );
        token = page["nextPageToken"].take();
        // An API server may end with an empty page, as it cannot know that nothing more matches.
        if pages.is_empty() || page["items"] != json!([]) {
            pages.push(json!([page["columns"], page["items"], page["warnings"]]));
        }
        if token == "" {
            break;
        }
    }
    Ok(pages.into())
}

/// Nothing changes meanwhile but ages, so only a second's turn or the watch's lag can excuse a difference.
async fn assert_same(
    client: &Client,
    request: &Value,
    ways: &[&str],
    is_cached: bool,
) -> Result<Value> {
    wait::until(
        &format!("{request} to be the same when {ways:?}"),
        || async {
            let (live, other) = tokio::try_join!(
                read(client, request, &["live"], false),
                read(client, request, ways, is_cached)
            )?;
            anyhow::ensure!(live == other, "{}", json!(json_patch::diff(&live, &other)));
            Ok(Some(live))
        },
    )
    .await
}

fn pick<T: Clone>(random: &mut Rng, options: &[T]) -> T {
    random.choice(options).unwrap().clone()
}

async fn change(random: &mut Rng, member: &Cluster, namespace: &str, run: &str) -> Result<()> {
    // Their order by name differs from that by number, and by `namespace/name`.
    let name = pick(random, &["a", "a-1", "a.1", "b", "web-2", "web-10", "z"]);
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
    if member.get_opt(&path).await?.is_none() {
        add_pod(member, namespace, name).await?;
    } else if random.u8(..4) == 0 {
        return member.delete(&path).await;
    }
    let labels = json!({
        "run": run, INERT_LABEL: "true",
        "tier": pick(random, &[Some("web"), Some("db"), Some(""), None]),
        "tier.example.com/x": pick(random, &[Some("web"), None]),
        "karmada.io/managed": pick(random, &[Some("true"), None]),
    });
    let annotations = json!({"note": pick(random, &["<b>\"é\"</b>\n\u{0}", "512Mi", "2Gi"])});
    member
        .merge_patch(
            &path,
            &json!({"metadata": {"labels": labels, "annotations": annotations}}),
        )
        .await?;
    let finished = pick(random, &[None, Some(1000), Some(30_000), Some(900_000)]).map(ago);
    let last_state =
        json!({"terminated": finished.map(|time| json!({"exitCode": 1, "finishedAt": time}))});
    let container = json!({"name": "main", "image": "i", "imageID": "", "ready": random.bool(), "restartCount": random.u8(..12), "lastState": last_state});
    let status =
        json!({"phase": pick(random, &["Running", "Pending"]), "containerStatuses": [container]});
    member
        .merge_patch(&format!("{path}/status"), &json!({"status": status}))
        .await
        .map(drop)
}

fn query(random: &mut Rng, namespaces: &[String], run: &str) -> Value {
    let labels = pick(
        random,
        &[
            "",
            "",
            ",tier=web",
            ",tier==db",
            ",tier!=web",
            ",tier=",
            ",tier",
            ", !tier",
            ",tier in (web, db)",
            ",tier notin (db),app",
        ],
    );
    let view = pick(random, &["table", "table", "metadata", "full"]);
    let sorts = [
        "",
        "",
        "name",
        "-name",
        "namespace",
        "-cluster",
        "age",
        ".metadata.annotations.note",
        "-.metadata.labels.tier",
        ".metadata.nothing",
        "-restarts",
        "ready",
        "status",
    ];
    json!({
        "type": "pods", "operationScope": "members", "clusters": ["member1", "member2"], "view": view,
        "namespace": pick(random, &[namespaces, &[String::new(), String::new()]].concat()),
        // The first term decides which index is used.
        "labelSelector": match labels.strip_prefix(',').filter(|_| random.bool()) {
            Some(first) => format!("{first},run={run}"),
            None => format!("run={run}{labels}"),
        },
        "fieldSelector": pick(random, &["", "", "", "status.phase=Running", "status.phase!=Running,spec.nodeName=", "metadata.name!=a"]),
        "search": pick(random, &["", "", "", "A", "web"]),
        "sortBy": pick(random, &sorts[..if view == "table" { sorts.len() } else { sorts.len() - 3 }]),
        "pageSize": pick(random, &[0, 0, 4, 7]),
    })
}

async fn cached_equals_live_after_random_changes(world: &World) -> Result<()> {
    let (random, run) = (&mut Rng::with_seed(8), world.unique("run"));
    let client = world.admin(Transport::Rest).await?;
    // One name begins the other, which a careless index by namespace would mix up.
    let first = seed(world, [&[]; 4]).await?;
    let namespaces = [format!("{first}-b"), first];
    let members = &world.fleet.members()[..2];
    for member in members {
        member
            .create(
                "/api/v1/namespaces",
                &json!({"metadata": {"name": namespaces[0]}}),
            )
            .await?;
    }
    let mut items_compared = 0;
    for _ in 0..ROUNDS {
        for _ in 0..CHANGES {
            let (member, namespace) = (random.choice(members).unwrap(), pick(random, &namespaces));
            change(random, member, &namespace, &run).await?;
        }
        for _ in 0..QUERIES {
            let ways = pick(
                random,
                &[
                    &["auto"][..],
                    &["auto"],
                    &["auto", "live"],
                    &["live", "auto"],
                ],
            );
            let pages = assert_same(&client, &query(random, &namespaces, &run), ways, true).await?;
            items_compared += pages.to_string().matches(r#""managed":"#).count();
        }
    }
    assert!(
        items_compared > 100,
        "only {items_compared} items were selected"
    );
    Ok(())
}

async fn every_default_type_is_cached_with_its_times_current(world: &World) -> Result<()> {
    let (namespace, member) = (seed(world, [&[]; 4]).await?, world.member("member3"));
    let pod = |policy| json!({"metadata": {"labels": {"app": "a"}}, "spec": {"restartPolicy": policy, "containers": [{"name": "main", "image": "images.example.com/app:1"}]}});
    let workload = json!({"selector": {"matchLabels": {"app": "a"}}, "template": pod("Always")});
    for (api_version, kind, spec) in [
        ("apps/v1", "Deployment", &workload),
        ("apps/v1", "StatefulSet", &workload),
        ("apps/v1", "DaemonSet", &workload),
        ("v1", "Service", &json!({"ports": [{"port": 80}]})),
        ("batch/v1", "Job", &json!({"template": pod("Never")})),
        (
            "batch/v1",
            "CronJob",
            &json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": pod("Never")}}}),
        ),
    ] {
        let metadata = json!({"name": kind.to_lowercase(), "namespace": namespace});
        member.apply_object(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).await?;
    }
    let status = format!("/apis/batch/v1/namespaces/{namespace}/cronjobs/cronjob/status");
    member
        .merge_patch(&status, &json!({"status": {"lastScheduleTime": ago(200)}}))
        .await?;

    let client = world.admin(Transport::Grpc).await?;
    let of_type = |name: &str| {
        let fields = match name {
            "ns" => format!("metadata.name={namespace},status.phase=Active"),
            "no" => "spec.unschedulable=false".to_owned(),
            _ => String::new(),
        };
        json!({"type": name, "namespace": namespace, "fieldSelector": fields, "operationScope": "members", "clusters": ["member3"]})
    };
    for name in [
        "job", "cj", "po", "no", "ns", "svc", "deploy", "rs", "sts", "ds",
    ] {
        for view in ["table", "metadata", "full"] {
            let pages = assert_same(
                &client,
                &with(&of_type(name), json!({"view": view})),
                &["auto"],
                (name, view) != ("ds", "metadata"),
            )
            .await?;
            assert!(pages[0][1][0].is_object(), "there is no {name}");
        }
    }
    // Once they have ticked, what was printed when they were cached cannot pass for current.
    for name in ["job", "cj"] {
        let earlier = assert_same(&client, &of_type(name), &["auto"], true).await?;
        wait::until("the times to move on", || async {
            Ok(
                (assert_same(&client, &of_type(name), &["auto"], true).await? != earlier)
                    .then_some(()),
            )
        })
        .await?;
    }
    Ok(())
}

async fn a_selector_that_the_cache_cannot_judge_gets_the_members_own_answer(
    world: &World,
) -> Result<()> {
    let (_, request) = crate::cache::two_pods(world).await?;
    let client = world.admin(Transport::Rest).await?;
    assert_same(&client, &request, &["auto"], true).await?;
    let labels = [
        "app=a=b",
        "app in ()",
        "app in a",
        "a b",
        "app,",
        "-x",
        "app=-",
        "n>1",
        "app in (a",
        "!app=a",
        "in",
    ];
    let fields = [
        "spec.nothing=1",
        "status.podIP=",
        "metadata.name",
        "metadata.name=a=b",
        " metadata.name=a",
        r"metadata.name=a\,b",
    ];
    let selectors = labels.map(|it| json!({"labelSelector": it})).into_iter();
    let mut refusals = 0;
    for selector in selectors.chain(fields.map(|it| json!({"fieldSelector": it}))) {
        let answer = assert_same(&client, &with(&request, selector), &["auto"], false).await?;
        refusals += usize::from(answer[0] == "INVALID_ARGUMENT");
    }
    assert!(refusals >= 10, "only {refusals} were refused");
    Ok(())
}

async fn a_time_that_the_cache_cannot_follow_sends_only_tables_live(world: &World) -> Result<()> {
    let (group, member) = (
        format!("{}.example.com", world.unique("clock")),
        world.member("member3"),
    );
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "additionalPrinterColumns": [{"name": "Rung", "type": "date", "jsonPath": ".rung"}, {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}],
    });
    let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Bell", "plural": "bells"}, "versions": [version]});
    let name = format!("bells.{group}");
    member
        .create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await?;
    let mut bell =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Bell", "metadata": {"name": "big"}});
    member.apply_object(&bell).await?;

    let (_tap, _gateway, client) = world
        .tapped_with(Transport::Rest, &[&format!("--cache-types={name}")])
        .await?;
    let request = json!({"type": name, "operationScope": "members", "clusters": ["member3"]});
    crate::cache::cached(&client, "ListResources", &request).await?;
    assert_same(&client, &request, &["auto"], true).await?;
    bell["rung"] = ago(30).into();
    member.apply_object(&bell).await?;
    assert_same(&client, &request, &["auto"], false).await?;
    for view in ["metadata", "full"] {
        assert_same(
            &client,
            &with(&request, json!({"view": view})),
            &["auto"],
            true,
        )
        .await?;
    }
    Ok(())
}
