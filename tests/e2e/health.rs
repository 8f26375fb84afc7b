//! `/v1/health`: each kind of problem is planted, and exactly those are found.

use futures::future::try_join_all;

use crate::pause_expiry::expire;
use crate::pausing::{TWO, by_id, pause, resume};
use crate::rollouts::waiting;
use crate::support::*;

const ONE: &[&str] = &["member1"];

pub fn register(suite: &mut Suite) {
    rpcs! { GetHealth: GetHealthRequest => FleetHealth }
    // Their gateways read the whole fleet, and the second one is small.
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [
            each_planted_problem_is_found_and_nothing_else,
            a_copy_that_a_rollback_has_released_is_no_problem_and_what_cannot_be_read_is_named,
            a_copy_is_unhealthy_until_it_is_mended_on_real_karmada,
        ]
    );
}

/// Each item as `CODE name@cluster`.
fn listed(health: &Value) -> Vec<String> {
    let [codes, names, clusters] =
        ["/code", "/object/name", "/cluster"].map(|it| column(&health["items"], it));
    (0..codes.len())
        .map(|at| format!("{} {}@{}", codes[at], names[at], clusters[at]))
        .collect()
}

async fn until_found(client: &Client, request: &Value, expected: &[&str]) -> Result<Value> {
    wait::until("exactly the planted problems", || async {
        let health = client.ok("GetHealth", request.clone()).await?;
        anyhow::ensure!(
            listed(&health) == expected,
            "{:#?} {}",
            listed(&health),
            health["warnings"]
        );
        Ok(Some(health))
    })
    .await
}

async fn override_of(
    sent: &Propagated<'_>,
    world: &World,
    name: &str,
    annotations: Value,
    path: &str,
) -> Result<()> {
    let step = json!({"operator": "replace", "path": path, "value": "IfNotPresent"});
    let spec = json!({"resourceSelectors": [Propagated::selector(name)], "overrideRules": [{"overriders": {"plaintext": [step]}}]});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"name": name, "annotations": annotations}, "spec": spec});
    sent.put(world.plane(), policy).await.map(drop)
}

/// Does with kubectl what leaves Karmada's objects in trouble. Returns the path of the stuck Work.
async fn plant(world: &World, sent: &Propagated<'_>) -> Result<String> {
    let plane = world.plane();
    for (name, clusters) in [("nowhere", &["no-such-member"][..]), ("taken", ONE)] {
        sent.put(world.member("member1"), Propagated::deployment(name))
            .await?;
        sent.place(name, clusters, json!({})).await?;
    }
    for name in ["loose", "nowhere", "taken"] {
        sent.put(plane, Propagated::deployment(name)).await?;
    }
    let stuck = &sent.works().await?["Deployment/stuck@member1"];
    let work = plane.path_of(stuck).await?;
    let mut finalizers = stuck["metadata"]["finalizers"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    finalizers.push("example.com/hold".into());
    plane
        .merge_patch(&work, &json!({"metadata": {"finalizers": finalizers}}))
        .await?;
    plane.delete(&sent.path("stuck")).await?;

    override_of(sent, world, "spoilt", json!({}), "/spec/no-such-field").await?;
    let first_release = json!({"gateway.karmada.io/job": "earlier"});
    override_of(
        sent,
        world,
        "unchecked",
        first_release,
        "/spec/template/spec/containers/0/imagePullPolicy",
    )
    .await?;
    let narrowed = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ONE}}}});
    plane
        .merge_patch(&sent.policy_path("dropped"), &narrowed)
        .await?;
    let binding = format!(
        "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/evicted-deployment",
        sent.namespace
    );
    let task = json!({"fromCluster": "member3", "producer": "test", "reason": "TaintUntolerated", "suppressDeletion": true});
    plane
        .merge_patch(
            &binding,
            &json!({"spec": {"gracefulEvictionTasks": [task]}}),
        )
        .await?;
    Ok(work)
}

async fn each_planted_problem_is_found_and_nothing_else(world: &World) -> Result<()> {
    let (sent, tap, mut home) = (
        Propagated::new(world).await?,
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    let database = home.args.last().unwrap().clone();
    home.args.push("--metrics-listen=127.0.0.1:0".to_owned());
    let gateway = home.start(&tap.kubeconfig).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let here = json!({"namespace": sent.namespace});
    let plain = ["spoilt", "unchecked", "stuck", "breached", "evicted"]
        .map(|name| sent.deploy(name, ONE, json!({})));
    let preserved = ["web", "dropped"]
        .map(|name| sent.deploy(name, TWO, json!({"preserveResourcesOnDeletion": true})));
    try_join_all(plain.into_iter().chain(preserved)).await?;
    let sound = until_found(&client, &here, &[]).await?;
    assert_eq!(
        (&sound["partial"], &sound["counts"]),
        (&json!(false), &json!([])),
        "{sound}"
    );

    let work = plant(world, &sent).await?;
    let overdue = pause(&client, sent.workload("web", json!({"ttl": "1h"}))).await?;
    sent.release("web", "2").await?;
    let rollout = waiting(&client, &overdue, json!({"accept": ["PAUSE_EXPIRES"]})).await?;
    expire(&database).await?;
    let breached = pause(&client, sent.workload("breached", json!({}))).await?;
    world
        .plane()
        .merge_patch(
            &sent.policy_path("breached"),
            &json!({"spec": {"suspension": null}}),
        )
        .await?;
    let undeliverable = pause(&client, sent.workload("taken", json!({}))).await?;
    let failed = client
        .ok(
            "ResumePropagation",
            by_id(&undeliverable, json!({"timeout": "1s"})),
        )
        .await?;
    let planted = [
        "NOT_SCHEDULED nowhere@Karmada",
        "OVERRIDE_FAILS spoilt@member1",
        "NOT_APPLIED taken@member1",
        "WORK_STUCK stuck@member1",
        "PAUSE_BREACHED breached@member1",
        "LEFT_UNMANAGED dropped@member2",
        "JOB_FAILED @Karmada",
        "NOT_CLAIMED loose@Karmada",
        "PAUSE_OVERDUE web@Karmada",
        "OVERRIDE_UNSAFE unchecked@Karmada",
        "EVICTING evicted@member3",
        "JOB_WAITING @Karmada",
    ];
    let health = until_found(&client, &here, &planted).await?;
    let items = &health["items"];
    assert_eq!(
        [&items[6]["jobId"], &items[11]["jobId"]],
        [&failed["jobId"], &rollout["id"]]
    );
    assert_mentions(&items[1]["message"], "replace /spec/no-such-field");
    assert!(
        column(items, "/nextStep")
            .iter()
            .every(|step| !step.is_empty())
    );
    assert_eq!(column(&health["counts"], "/code"), column(items, "/code"));

    let grpc = Client::new(&gateway, Transport::Grpc, &[]).await?;
    assert_eq!(
        grpc.all_pages("GetHealth", with(&here, json!({"pageSize": 5})))
            .await?["items"],
        *items
    );
    until_found(
        &client,
        &with(&here, json!({"consistency": "live"})),
        &planted,
    )
    .await?;
    let in_member2 = client
        .ok("GetHealth", with(&here, json!({"clusters": ["member2"]})))
        .await?;
    assert_eq!(listed(&in_member2), [5, 6, 8, 11].map(|at| planted[at]));
    let text = client
        .text(
            "text/plain",
            &format!("/v1/health?namespace={}", sent.namespace),
        )
        .await?;
    assert_eq!(
        words(&text)[1][..3],
        ["critical", "NOT_SCHEDULED", "Karmada"],
        "{text}"
    );

    let log = std::fs::read_to_string(gateway.log())?;
    let url = log
        .lines()
        .find_map(|line| line.strip_prefix("metrics on "))
        .unwrap();
    let http = reqwest::Client::builder().no_proxy().build()?;
    wait::until("the metrics to count them", || async {
        let metrics = http.get(url).send().await?.text().await?;
        Ok(metrics
            .contains("karmada_gateway_problems{code=\"JOB_WAITING\"} 1\n")
            .then_some(()))
    })
    .await?;
    wait::until("a poll to list nothing", || async {
        tap.take_seen();
        client.ok("GetHealth", json!({})).await?;
        let lists = tap
            .take_seen()
            .into_iter()
            .map(|seen| seen.text)
            .filter(|text| text.contains("limit="));
        let lists = Vec::from_iter(lists);
        anyhow::ensure!(lists.is_empty(), "{lists:?}");
        Ok(Some(()))
    })
    .await?;

    // A problem goes when it is mended.
    world
        .plane()
        .merge_patch(&work, &json!({"metadata": {"finalizers": null}}))
        .await?;
    override_of(
        &sent,
        world,
        "spoilt",
        json!({}),
        "/spec/template/spec/containers/0/imagePullPolicy",
    )
    .await?;
    client.ok("CancelJob", json!({"id": rollout["id"]})).await?;
    client.ended(&rollout).await?;
    for paused in [&overdue, &breached] {
        resume(&client, by_id(paused, json!({}))).await?;
    }
    until_found(
        &client,
        &here,
        &[0, 2, 5, 6, 7, 9, 10].map(|at| planted[at]),
    )
    .await?;
    world.plane().delete(&sent.path("evicted")).await
}

async fn a_copy_that_a_rollback_has_released_is_no_problem_and_what_cannot_be_read_is_named(
    world: &World,
) -> Result<()> {
    let manifest = deployment(
        "web",
        json!([{"name": "main", "image": "images.example.com/app:1"}]),
    )
    .to_string();
    let adopted = Adopted::new(world, [(&manifest, 1); 2]).await?;
    let (admin, here) = (&adopted.client, json!({"namespace": adopted.namespace}));
    admin
        .run(
            "RollBackJob",
            json!({"id": adopted.job["id"], "clusters": ["member2"]}),
        )
        .await?;
    until_found(admin, &with(&here, json!({"consistency": "live"})), &[]).await?;

    let other = Propagated::new(world).await?;
    other
        .place("marked", &["no-such-member"], json!({}))
        .await?;
    other
        .put(world.plane(), Propagated::deployment("marked"))
        .await?;
    until_found(
        admin,
        &json!({"namespace": other.namespace}),
        &["NOT_SCHEDULED marked@Karmada"],
    )
    .await?;
    let ann = Team::new(world, "viewer", &adopted.namespace).await?;
    world
        .plane()
        .delete(&adopted.path("/apis/apps/v1/deployments/web"))
        .await?;
    until_found(&ann.client, &here, &["LEFT_UNMANAGED web@member1"]).await?;
    assert_eq!(
        ann.ok("GetHealth", here.clone()).await?["warnings"],
        json!([])
    );
    assert_problem(
        &ann.problem("GetHealth", json!({})).await,
        403,
        "FORBIDDEN",
        "name it",
    );
    ann.assert_never_told(&["marked", &other.namespace, "member3"]);

    let user = world.unique("bindings-only");
    let rule = json!({"apiGroups": ["work.karmada.io"], "resources": ["resourcebindings"], "verbs": ["list"]});
    world
        .grant(world.plane(), &user, &adopted.namespace, json!([rule]))
        .await?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "name": "keys"});
    let step = json!({"operator": "replace", "path": "/data/absent", "value": ""});
    for (kind, mut spec) in [
        (
            "OverridePolicy",
            json!({"overrideRules": [{"overriders": {"plaintext": [step]}}]}),
        ),
        (
            "PropagationPolicy",
            json!({"placement": {"clusterAffinity": {"clusterNames": ONE}}}),
        ),
    ] {
        spec["resourceSelectors"] = json!([secret]);
        let metadata = json!({"namespace": adopted.namespace, "name": "keys"});
        world.plane().apply_object(&json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})).await?;
    }
    world.plane().apply_object(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": adopted.namespace, "name": "keys"}})).await?;
    until_found(
        admin,
        &here,
        &["OVERRIDE_FAILS keys@member1", "LEFT_UNMANAGED web@member1"],
    )
    .await?;
    let hers = ann.ok("GetHealth", here.clone()).await?;
    assert!(
        !column(&hers["items"], "/code").contains(&"OVERRIDE_FAILS"),
        "{hers}"
    );
    assert_mentions(&hers["warnings"], "types secrets");
    world
        .plane()
        .delete(&adopted.path("/api/v1/secrets/keys"))
        .await?;
    until_found(admin, &here, &["LEFT_UNMANAGED web@member1"]).await?;

    let narrow = world
        .user(Transport::Rest, &user)
        .await?
        .ok("GetHealth", here)
        .await?;
    assert_eq!(
        (listed(&narrow).len(), &narrow["partial"]),
        (0, &json!(true))
    );
    for unread in [
        "deployments could not be read",
        "only your own jobs",
        "members that you may not reach",
    ] {
        assert_mentions(&narrow["warnings"], unread);
    }

    let down = world.unique("down");
    // It holds the port, and refuses every connection since it never listens.
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    world
        .fleet
        .add_alias(&down, &format!("https://{}", closed.local_addr()?))
        .await?;
    let found = until_found(
        admin,
        &json!({"clusters": [down]}),
        &[&format!("CLUSTER_NOT_READY {down}@{down}")],
    )
    .await;
    let unconcerned = admin
        .ok("GetHealth", json!({"namespace": adopted.namespace}))
        .await;
    world.fleet.remove_alias(&down).await?;
    assert_eq!(found?["partial"], true);
    assert_eq!(unconcerned?["warnings"], json!([]));
    Ok(())
}

async fn a_copy_is_unhealthy_until_it_is_mended_on_real_karmada(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let here = json!({"namespace": sent.namespace});
    sent.deploy("web", ONE, json!({})).await?;
    sent.release_broken("web", "2").await?;
    wait::until("the cause to show", || async {
        let health = until_found(&client, &here, &["UNHEALTHY web@member1"]).await?;
        Ok(health["items"][0]["message"]
            .to_string()
            .contains("of 3 pods, 2 ready and 1 up to date")
            .then_some(()))
    })
    .await?;
    sent.set_gates("web", Value::Null).await?;
    until_found(&client, &here, &[]).await.map(drop)
}
