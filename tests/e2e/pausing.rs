//! Pausing and resuming: what is held, and how pauses compose.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::index::caught_up;
use crate::support::*;

pub const TWO: &[&str] = &["member1", "member2"];

pub fn register(suite: &mut Suite) {
    rpcs! {
        PausePropagation: PausePropagationRequest => PausePropagationResponse,
        ResumePropagation: ResumePropagationRequest => ResumePropagationResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [a_pause_holds_an_edit_and_is_resumed_cluster_by_cluster]
    );
    tests!(
        suite,
        [a_resume_is_not_confirmed_while_karmada_has_not_seen_the_latest_edit]
    );
    each!(
        suite,
        Database::BOTH,
        [a_pause_expires_although_the_gateway_was_restarted]
    );
    tests!(
        suite,
        [
            a_workload_is_paused_alone_or_on_acceptance_with_its_neighbours,
            a_workload_under_a_cluster_wide_policy_is_paused_alone,
            lifting_one_pause_leaves_anothers_and_kubectls,
            concurrent_calls_lose_no_update,
            any_order_of_pauses_and_resumes_holds_exactly_the_right_works,
            a_pause_that_is_interrupted_is_finished_or_taken_back,
            bad_requests_and_missing_rights_write_nothing,
            carried_dependencies_are_held_and_kept_on_real_karmada,
            a_lazy_policy_is_held_without_activating_its_placement_on_real_karmada,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [a_freeze_holds_all_that_goes_to_a_cluster]);
}

/// The Deployment `web` in two members, under a policy of its own.
pub async fn web(world: &World) -> Result<Propagated<'_>> {
    let sent = Propagated::new(world).await?;
    sent.deploy("web", TWO, json!({})).await?;
    Ok(sent)
}

/// The Deployments `s1` and `s2` in two members, both under the policy `team`.
pub async fn team(world: &World, settings: Value) -> Result<Propagated<'_>> {
    let sent = Propagated::new(world).await?;
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchLabels": {"team": "x"}}});
    let spec = json!({"resourceSelectors": [selector], "placement": {"clusterAffinity": {"clusterNames": TWO}}});
    sent.policy("PropagationPolicy", "team", with(&spec, settings))
        .await?;
    for name in ["s1", "s2"] {
        let mut deployment = Propagated::deployment(name);
        deployment["metadata"]["labels"]["team"] = "x".into();
        sent.put(world.plane(), deployment).await?;
    }
    until_ready(&sent, &["s1", "s2"]).await?;
    Ok(sent)
}

pub async fn until_ready(sent: &Propagated<'_>, names: &[&str]) -> Result<()> {
    for (name, member) in names
        .iter()
        .flat_map(|name| TWO.iter().map(move |member| (name, member)))
    {
        sent.until(member, name, |live| live["status"]["readyReplicas"] == 2)
            .await?;
    }
    Ok(())
}

/// A Deployment that takes its environment from a ConfigMap.
pub fn configured(name: &str, config: &str) -> Value {
    let mut deployment = Propagated::deployment(name);
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": config}}]);
    deployment
}

pub fn config(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"v": value}})
}

async fn confirmed(client: &Client, rpc: &str, request: Value) -> Result<Value> {
    let answer = client.ok(rpc, request).await?;
    assert_eq!(answer["partial"], false, "{answer}");
    Ok(answer)
}

pub async fn pause(client: &Client, request: Value) -> Result<Value> {
    confirmed(client, "PausePropagation", request).await
}

pub async fn resume(client: &Client, request: Value) -> Result<Value> {
    confirmed(client, "ResumePropagation", request).await
}

pub fn by_id(paused: &Value, fields: Value) -> Value {
    with(&json!({"pauseId": paused["pause"]["id"]}), fields)
}

async fn until_policies(world: &World, sent: &Propagated<'_>, names: &[&str]) -> Result<()> {
    wait::until("the copies to go", || async {
        let policies = world
            .plane()
            .get(sent.policy_path("").trim_end_matches('/'))
            .await?;
        Ok((column(&policies["items"], "/metadata/name") == names).then_some(()))
    })
    .await
}

async fn a_pause_holds_an_edit_and_is_resumed_cluster_by_cluster(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(transport).await?);
    let (pods, request) = (
        sent.pods().await?,
        sent.under("web", json!({"reason": "release 2.4"})),
    );
    let plan = pause(&client, with(&request, json!({"dryRun": true}))).await?;
    assert_eq!(
        (column(&plan["objects"], "/state"), sent.held().await?),
        (vec!["pending"; 2], vec![])
    );
    resume(
        &client,
        by_id(&pause(&client, request.clone()).await?, json!({})),
    )
    .await?;
    assert_eq!(sent.pods().await?, pods);

    let request = with(&request, json!({"requestId": sent.namespace}));
    let paused = pause(&client, request.clone()).await?;
    assert_eq!(pause(&client, request).await?["pause"], paused["pause"]);
    assert_eq!(column(&paused["objects"], "/state"), ["paused"; 2]);
    assert_eq!(column(&paused["findings"], "/code"), ["REMOVAL_NOT_HELD"]);
    assert_eq!(
        sent.held().await?,
        ["Deployment/web@member1", "Deployment/web@member2"]
    );
    sent.release("web", "2").await?;
    sent.until_work("Deployment/web@member2", "app:2").await?;
    assert_eq!(sent.tags("web").await?, ["1", "1"]);

    let first = resume(
        &client,
        sent.under("web", json!({"clusters": ["member1"], "reason": "canary"})),
    )
    .await?;
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    assert_eq!(
        first["pauses"][0]["clusters"],
        json!(["member2", "member3"])
    );
    let suspension = async || {
        anyhow::Ok(world.plane().get(&sent.policy_path("web")).await?["spec"]["suspension"].take())
    };
    assert_eq!(
        suspension().await?,
        json!({"dispatchingOnClusters": {"clusterNames": ["member2", "member3"]}})
    );
    let last = resume(&client, by_id(&paused, json!({"clusters": ["member2"]}))).await?;
    assert_eq!(
        (sent.tags("web").await?, suspension().await?),
        (vec!["2".to_owned(); 2], json!({}))
    );
    assert!(last["pauses"][0]["endedAt"].is_string(), "{last}");

    for (id, kind, why) in [
        (&paused["pause"]["id"], "pause", "release 2.4"),
        (&first["jobId"], "resume", "canary"),
    ] {
        let history = client
            .all_pages("ListJobs", json!({"kind": [kind]}))
            .await?;
        let job = history["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|job| job["id"] == *id)
            .unwrap();
        assert_eq!(
            json!([job["caller"], job["request"]["reason"], job["state"]]),
            json!([paused["pause"]["owner"], why, "succeeded"])
        );
    }
    Ok(())
}

async fn a_workload_is_paused_alone_or_on_acceptance_with_its_neighbours(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        team(world, json!({})).await?,
        world.admin(Transport::Rest).await?,
    );
    let pods = sent.pods().await?;
    let paused = pause(&client, sent.workload("s1", json!({}))).await?;
    assert_mentions(&paused["findings"], "PAUSED_ALONE");
    // Karmada would give the template to this one, were it left to choose.
    sent.place("s1", &["member3"], json!({"priority": 9}))
        .await?;
    resume(&client, sent.workload("s1", json!({}))).await?;
    until_policies(world, &sent, &["s1", "team"]).await?;
    let template = world.plane().get(&sent.path("s1")).await?;
    assert_eq!(
        template["metadata"]["annotations"]["propagationpolicy.karmada.io/name"],
        "team"
    );
    assert_eq!(sent.pods().await?, pods);

    let paused = pause(&client, sent.workload("s1", json!({}))).await?;
    tokio::try_join!(sent.release("s1", "2"), sent.release("s2", "2"))?;
    sent.until_work("Deployment/s1@member1", "app:2").await?;
    wait::until("s2 to be updated", || async {
        Ok((sent.tags("s2").await? == ["2", "2"]).then_some(()))
    })
    .await?;
    assert_eq!(sent.tags("s1").await?, ["1", "1"]);

    let all = pause(
        &client,
        sent.workload("s2", json!({"accept": ["NEIGHBOURS_PAUSED"]})),
    )
    .await?;
    assert_eq!(
        column(&all["objects"], "/object/name"),
        ["s1", "s1", "s2", "s2"]
    );
    let still = resume(&client, by_id(&paused, json!({}))).await?;
    assert_eq!(
        (
            column(&still["objects"], "/state"),
            sent.held().await?.len()
        ),
        (vec!["paused"; 2], 4)
    );
    assert_eq!(sent.tags("s1").await?, ["1", "1"]);
    resume(&client, by_id(&all, json!({}))).await?;
    assert_eq!(sent.tags("s1").await?, ["2", "2"]);
    until_policies(world, &sent, &["s1", "team"]).await
}

async fn a_resume_is_not_confirmed_while_karmada_has_not_seen_the_latest_edit(
    world: &World,
) -> Result<()> {
    let sent = web(world).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let paused = pause(&client, json!({"workload": sent.request("web", json!({}))})).await?;
    // Only the gateway is told of this edit, as if Karmada's cache were behind.
    let mut edited = world.plane().get(&sent.path("web")).await?;
    edited["spec"]["template"]["spec"]["containers"][0]["image"] = "web:unseen".into();
    let read: &str = format!("GET {}", sent.path("web")).leak();
    let _edit = tap.trap(Fault::Answer(200, edited.to_string().leak()), &[read]);
    let answer = client
        .ok(
            "ResumePropagation",
            by_id(&paused, json!({"timeout": "10s"})),
        )
        .await?;
    assert_eq!(answer["partial"], true, "{answer}");
    Ok(())
}

async fn a_workload_under_a_cluster_wide_policy_is_paused_alone(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    let selector =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": sent.namespace});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": {"name": sent.namespace},
        "spec": {"resourceSelectors": [selector], "placement": {"clusterAffinity": {"clusterNames": TWO}}}});
    world.plane().apply_object(&policy).await?;
    for name in ["s1", "s2"] {
        sent.put(world.plane(), Propagated::deployment(name))
            .await?;
    }
    until_ready(&sent, &["s1", "s2"]).await?;
    let pods = sent.pods().await?;

    let alone = pause(
        &client,
        sent.workload("s1", json!({"clusters": ["member1"]})),
    )
    .await?;
    let whole = pause(
        &client,
        json!({"policy": {"name": sent.namespace}, "clusters": ["member2"]}),
    )
    .await?;
    assert_eq!(
        sent.held().await?,
        [
            "Deployment/s1@member1",
            "Deployment/s1@member2",
            "Deployment/s2@member2"
        ]
    );
    resume(&client, by_id(&whole, json!({}))).await?;
    assert_eq!(sent.held().await?, ["Deployment/s1@member1"]);
    resume(&client, by_id(&alone, json!({}))).await?;
    assert_eq!((sent.held().await?, sent.pods().await?), (vec![], pods));
    Ok(())
}

pub async fn release_manager(world: &World, sent: &Propagated<'_>) -> Result<Client> {
    world
        .user(Transport::Rest, &release_manager_name(world, sent).await?)
        .await
}

/// Grants a new user what the manual says that pausing in a namespace takes, without keeping the version.
pub async fn release_manager_name(world: &World, sent: &Propagated<'_>) -> Result<String> {
    let (user, plane) = (world.unique("manager"), world.plane());
    let rules = json!([
        {"apiGroups": ["policy.karmada.io"], "resources": ["propagationpolicies"], "verbs": ["get", "list", "patch", "create", "delete"]},
        {"apiGroups": ["work.karmada.io"], "resources": ["resourcebindings"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}]);
    world.grant(plane, &user, &sent.namespace, rules).await?;
    for member in TWO {
        world.grant_proxy(&user, member, &["get"]).await?;
        let objects =
            json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]);
        world
            .grant(world.member(member), &user, &sent.namespace, objects)
            .await?;
    }
    Ok(user)
}

async fn lifting_one_pause_leaves_anothers_and_kubectls(world: &World) -> Result<()> {
    let (sent, admin) = (web(world).await?, world.admin(Transport::Rest).await?);
    let manager = release_manager(world, &sent).await?;
    let by_hand = json!({"dispatchingOnClusters": {"clusterNames": ["member2"]}});
    world
        .plane()
        .merge_patch(
            &sent.policy_path("web"),
            &json!({"spec": {"suspension": by_hand}}),
        )
        .await?;
    let request = sent.workload("web", json!({}));
    tokio::try_join!(
        pause(&admin, request.clone()),
        pause(&manager, request.clone())
    )?;

    let own = resume(&manager, request.clone()).await?;
    assert_eq!(column(&own["findings"], "/code"), ["STILL_PAUSED"; 2]);
    assert_eq!(
        (
            own["pauses"].as_array().unwrap().len(),
            sent.held().await?.len()
        ),
        (1, 2)
    );
    assert_problem(
        &manager.problem("ResumePropagation", request.clone()).await,
        409,
        "REFUSED",
        "ANOTHERS_PAUSE",
    );
    let others = resume(
        &manager,
        with(&request, json!({"accept": ["ANOTHERS_PAUSE"]})),
    )
    .await?;
    assert_mentions(&others["findings"], "set outside the gateway");
    assert_eq!(sent.held().await?, ["Deployment/web@member2"]);
    assert_eq!(
        world.plane().get(&sent.policy_path("web")).await?["spec"]["suspension"],
        by_hand
    );
    assert_problem(
        &manager.problem("ResumePropagation", request).await,
        404,
        "NOT_FOUND",
        "outside the gateway",
    );
    Ok(())
}

async fn concurrent_calls_lose_no_update(world: &World) -> Result<()> {
    let (sent, client) = (
        team(world, json!({})).await?,
        world.admin(Transport::Rest).await?,
    );
    let one = json!({"clusters": ["member1"]});
    let requests = [
        sent.workload("s1", one.clone()),
        sent.workload("s1", json!({})),
        sent.under("team", one),
        sent.workload("s2", json!({})),
    ];
    let paused = try_join_all(
        requests
            .iter()
            .chain(&requests)
            .map(|request| pause(&client, request.clone())),
    )
    .await?;
    assert_eq!(sent.held().await?.len(), 4);
    let kept = pause(
        &client,
        sent.workload("s2", json!({"clusters": ["member2"]})),
    );
    let (kept, _) = tokio::try_join!(
        kept,
        try_join_all(
            paused
                .iter()
                .map(|it| resume(&client, by_id(it, json!({}))))
        )
    )?;
    wait::until("only one Work to be held", || async {
        Ok((sent.held().await? == ["Deployment/s2@member2"]).then_some(()))
    })
    .await?;
    resume(&client, by_id(&kept, json!({}))).await?;
    until_policies(world, &sent, &["team"]).await
}

async fn any_order_of_pauses_and_resumes_holds_exactly_the_right_works(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        team(world, json!({})).await?,
        world.admin(Transport::Grpc).await?,
    );
    let pods = sent.pods().await?;
    let mut seed = 20_261_225_u64;
    let mut pick = |count: usize| {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % count
    };
    let mut model: Vec<(Value, BTreeSet<String>)> = Vec::new();
    for step in 0.. {
        let clusters = [&[][..], &TWO[..1], &TWO[1..], TWO][pick(4)];
        let is_in =
            |work: &String| clusters.is_empty() || clusters.iter().any(|it| work.ends_with(it));
        let fields = json!({"clusters": clusters});
        if step < 24 && (model.is_empty() || pick(5) < 2) {
            let names = [&["s1"][..], &["s2"], &["s1", "s2"]][pick(3)];
            let request = if let [name] = names {
                sent.workload(name, fields)
            } else {
                sent.under("team", fields)
            };
            let works = names.iter().flat_map(|name| {
                TWO.iter()
                    .map(move |member| format!("Deployment/{name}@{member}"))
            });
            model.push((
                pause(&client, request).await?,
                works.filter(is_in).collect(),
            ));
        } else if model.is_empty() {
            break;
        } else {
            let index = pick(model.len());
            resume(&client, by_id(&model[index].0, fields)).await?;
            model[index].1.retain(|work| !is_in(work));
            model.retain(|(_, works)| !works.is_empty());
        }
        let expected = BTreeSet::from_iter(model.iter().flat_map(|(_, works)| works.clone()));
        assert_eq!(
            BTreeSet::from_iter(sent.held().await?),
            expected,
            "after step {step}"
        );
    }
    assert_eq!(sent.pods().await?, pods);
    until_policies(world, &sent, &["team"]).await
}

async fn a_pause_expires_although_the_gateway_was_restarted(
    world: &World,
    database: Database,
) -> Result<()> {
    let (sent, home, tap) = (
        web(world).await?,
        world.home(database).await?,
        Tap::start(world).await?,
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    // However slow the machine, this gateway cannot lift the pause.
    let trap = tap.trap(
        Fault::HoldRequest,
        &["PATCH ", r#""gateway.karmada.io/pauses":null"#],
    );
    let paused = pause(
        &Client::new(&gateway, Transport::Rest, &[]).await?,
        sent.under("web", json!({"ttl": "3s"})),
    )
    .await?;
    sent.release("web", "2").await?;
    gateway.process().kill();
    assert_eq!(sent.tags("web").await?, ["1", "1"]);

    let gateway = home.start(world.plane().kubeconfig()).await?;
    wait::until("the pause to expire", || async {
        Ok((sent.tags("web").await? == ["2", "2"]).then_some(()))
    })
    .await?;
    let history = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ok("ListJobs", json!({"kind": ["resume"]}))
        .await?;
    assert_eq!(
        column(&history["items"], "/request/reason"),
        ["the pause expired"]
    );
    assert_eq!(
        history["items"][0]["request"]["pauseId"],
        paused["pause"]["id"]
    );
    drop(trap);
    Ok(())
}

async fn a_pause_that_is_interrupted_is_finished_or_taken_back(world: &World) -> Result<()> {
    let (sent, home, tap) = (
        team(world, json!({})).await?,
        world.home(Database::Postgres).await?,
        Tap::start(world).await?,
    );
    let (pods, claiming) = (
        sent.pods().await?,
        ["PATCH ", "/deployments/s1?", "Strict {"],
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let mut client = Client::new(&gateway, Transport::Grpc, &[]).await?;
    let trap = tap.trap(Fault::Status(403), &claiming);
    assert_problem(
        &client
            .problem("PausePropagation", sent.workload("s1", json!({})))
            .await,
        403,
        "FORBIDDEN",
        "job",
    );
    until_policies(world, &sent, &["team"]).await?;
    assert_eq!(
        client
            .ok("ListPauses", json!({"namespace": sent.namespace}))
            .await?["items"],
        json!([])
    );
    drop(trap);

    for (rpc, held) in [("PausePropagation", 2), ("ResumePropagation", 0)] {
        let (request, trap) = (
            sent.workload("s1", json!({"requestId": rpc})),
            tap.trap(Fault::HoldAnswer, &claiming),
        );
        let killing = async {
            trap.sprung().await?;
            gateway.process().kill();
            anyhow::Ok(())
        };
        let (answer, killed) = tokio::join!(client.call(rpc, request.clone()), killing);
        assert!(answer.is_err() && killed.is_ok());
        drop(trap);
        gateway = home.start(&tap.kubeconfig).await?;
        client = Client::new(&gateway, Transport::Grpc, &[]).await?;
        confirmed(&client, rpc, request).await?;
        assert_eq!(sent.held().await?.len(), held);
    }
    assert_eq!(sent.pods().await?, pods);
    until_policies(world, &sent, &["team"]).await
}

async fn bad_requests_and_missing_rights_write_nothing(world: &World) -> Result<()> {
    let (sent, client) = (web(world).await?, world.admin(Transport::Rest).await?);
    sent.put(world.plane(), Propagated::deployment("idle"))
        .await?;
    let good = |fields| sent.under("web", fields);
    for (request, status, reason, mentions) in [
        (json!({}), 400, "INVALID_ARGUMENT", "exactly one of"),
        (
            good(json!({"all": true})),
            400,
            "INVALID_ARGUMENT",
            "exactly one of",
        ),
        (
            good(json!({"clusters": ["membr1"]})),
            404,
            "CLUSTER_NOT_FOUND",
            "membr1",
        ),
        (good(json!({"ttl": "0s"})), 400, "INVALID_ARGUMENT", "ttl"),
        (
            good(json!({"reason": "x".repeat(1001)})),
            400,
            "INVALID_ARGUMENT",
            "reason",
        ),
        (
            good(json!({"accept": ["ALL"]})),
            400,
            "INVALID_ARGUMENT",
            "ALL",
        ),
        (
            json!({"policy": {"name": "web"}}),
            404,
            "NOT_FOUND",
            "needs its namespace",
        ),
        (sent.workload("wbe", json!({})), 404, "NOT_FOUND", "wbe"),
        (
            sent.workload("idle", json!({})),
            409,
            "REFUSED",
            "NOT_BOUND",
        ),
    ] {
        assert_problem(
            &client.problem("PausePropagation", request).await,
            status,
            reason,
            mentions,
        );
    }
    assert_problem(
        &client
            .problem("ResumePropagation", json!({"pauseId": "x"}))
            .await,
        404,
        "NOT_FOUND",
        "no pause",
    );

    let reader = world.unique("reader");
    let rules = json!([{"apiGroups": ["policy.karmada.io", "work.karmada.io"], "resources": ["*"], "verbs": ["get", "list"]}]);
    world.grant(world.plane(), &reader, "", rules).await?;
    let reader = world.user(Transport::Rest, &reader).await?;
    assert_problem(
        &reader
            .problem("PausePropagation", good(json!({"dryRun": true})))
            .await,
        403,
        "FORBIDDEN",
        "patch",
    );
    assert_eq!(
        world.plane().get(&sent.policy_path("web")).await?["spec"]["suspension"],
        Value::Null
    );
    let paused = pause(&client, good(json!({}))).await?;
    assert_problem(
        &reader
            .problem("ResumePropagation", by_id(&paused, json!({})))
            .await,
        403,
        "FORBIDDEN",
        "patch",
    );
    let stranger = world.user(Transport::Rest, "nobody").await?;
    for rpc in [
        "ListPauses",
        "ListPendingChanges",
        "ListSuspendedScheduling",
    ] {
        assert_problem(
            &stranger
                .problem(rpc, json!({"namespace": sent.namespace}))
                .await,
            403,
            "FORBIDDEN",
            "list",
        );
    }
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn carried_dependencies_are_held_and_kept_on_real_karmada(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.place("web", TWO, json!({"propagateDeps": true}))
        .await?;
    for object in [
        config("old", "1"),
        config("new", "1"),
        configured("web", "old"),
    ] {
        sent.put(world.plane(), object).await?;
    }
    let value = async |member: &str, name: &str| {
        let path = format!("/api/v1/namespaces/{}/configmaps/{name}", sent.namespace);
        anyhow::Ok(
            world
                .member(member)
                .get_opt(&path)
                .await?
                .map(|it| it["data"]["v"].clone()),
        )
    };
    until_ready(&sent, &["web"]).await?;
    wait::until("the ConfigMap", || value("member2", "old")).await?;
    let pods = sent.pods().await?;

    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    assert_eq!(
        column(&paused["objects"], "/object/name"),
        ["web", "web", "old", "old"]
    );
    sent.put(world.plane(), config("old", "edited")).await?;
    sent.until_work("ConfigMap/old@member2", "edited").await?;
    let spec =
        json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}], "placement": {}});
    let broad = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "configs"}, "spec": spec});
    let creation = json!({"namespace": sent.namespace, "manifests": broad.to_string()});
    assert_problem(
        &client.problem("CreateResources", creation).await,
        409,
        "REFUSED",
        "/old would be written to member1",
    );
    resume(&client, by_id(&paused, json!({"clusters": ["member1"]}))).await?;
    assert_eq!(
        [
            value("member1", "old").await?,
            value("member2", "old").await?
        ],
        [Some(json!("edited")), Some(json!("1"))]
    );
    assert_eq!(sent.pods().await?, pods);

    // The paused pods still need the ConfigMap that the template has stopped referring to.
    sent.put(world.plane(), configured("web", "new")).await?;
    let until_gone = async |member: &str| {
        wait::until("the old ConfigMap to go", || async {
            Ok(value(member, "old").await?.is_none().then_some(()))
        })
        .await
    };
    until_gone("member1").await?;
    assert_eq!(value("member2", "old").await?, Some(json!("1")));
    resume(&client, by_id(&paused, json!({}))).await?;
    until_gone("member2").await
}

async fn a_lazy_policy_is_held_without_activating_its_placement_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        team(world, json!({"activationPreference": "Lazy"})).await?,
        world.admin(Transport::Rest).await?,
    );
    let pods = sent.pods().await?;
    let place = async |clusters: &[&str]| {
        let placement =
            json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": clusters}}}});
        world
            .plane()
            .merge_patch(&sent.policy_path("team"), &placement)
            .await
    };
    place(&["member3"]).await?;
    for (request, held) in [
        (sent.under("team", json!({})), 4),
        (sent.workload("s1", json!({})), 2),
    ] {
        pause(&client, request.clone()).await?;
        assert_eq!(sent.held().await?.len(), held);
        resume(&client, request).await?;
        assert_eq!(
            (sent.held().await?, sent.pods().await?),
            (vec![], pods.clone())
        );
    }

    place(TWO).await?;
    for (request, [old, new]) in [
        (sent.workload("s1", json!({})), ["1", "2"]),
        (sent.under("team", json!({})), ["2", "3"]),
    ] {
        pause(&client, request.clone()).await?;
        sent.release("s1", new).await?;
        sent.until_work("Deployment/s1@member2", &format!("app:{new}"))
            .await?;
        assert_eq!(sent.tags("s1").await?, [old; 2]);
        resume(&client, request).await?;
        assert_eq!(sent.tags("s1").await?, [new; 2]);
    }
    until_policies(world, &sent, &["team"]).await
}

async fn a_freeze_holds_all_that_goes_to_a_cluster(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", &["member1", "member3"], json!({}))
        .await?;
    sent.put(world.member("member3"), Propagated::deployment("legacy"))
        .await?;
    // Other tests leave broken objects behind, which may stay unconfirmed.
    let freeze = json!({"all": true, "clusters": ["member3"], "timeout": "20s"});
    let frozen = client.ok("PausePropagation", freeze.clone()).await?;
    assert_mentions(&frozen["findings"], "NEW_POLICIES_NOT_HELD");
    assert_eq!(sent.held().await?, ["Deployment/web@member3"]);
    sent.release("web", "2").await?;
    sent.until("member1", "web", |live| {
        live["spec"].to_string().contains("app:2")
    })
    .await?;
    assert_mentions(
        &world.member("member3").get(&sent.path("web")).await?["spec"],
        "app:1",
    );

    let policy = |member: &str| {
        let spec = json!({"resourceSelectors": [Propagated::selector("late")], "placement": {"clusterAffinity": {"clusterNames": [member]}}});
        let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "late"}, "spec": spec});
        json!({"namespace": sent.namespace, "manifests": policy.to_string(), "dryRun": true})
    };
    client.ok("CreateResources", policy("member1")).await?;
    sent.deploy("outside", &["member3"], json!({})).await?;
    let migration = json!({"clusters": ["member3"], "namespace": sent.namespace, "resources": [{"type": "deploy", "name": "legacy"}]});
    for (rpc, request) in [
        ("CreateResources", policy("member3")),
        ("CreateMigration", migration),
        (
            "CreateResources",
            json!({"manifests": "{apiVersion: v1, kind: Namespace, metadata: {name: frozen-out}}", "dryRun": true}),
        ),
        (
            "PatchResource",
            sent.request(
                "outside",
                json!({"patch": r#"{"spec": {"minReadySeconds": 1}}"#}),
            ),
        ),
        ("DeleteResource", sent.request("outside", json!({}))),
    ] {
        assert_problem(
            &client.problem(rpc, request).await,
            409,
            "REFUSED",
            "BREACHES_PAUSE",
        );
    }
    let listed = caught_up(&client, "ListPauses", json!({"namespace": sent.namespace})).await?;
    assert_eq!(
        column(&listed["items"][0]["breaches"], "/object/name"),
        ["outside"]
    );

    let broken = json!({"accept": ["TARGET_LACKS_NAMESPACE", "TARGET_LACKS_TYPE", "TARGET_LACKS_DEPENDENCY", "WOULD_OVERWRITE"]});
    client
        .ok("ResumePropagation", with(&freeze, broken))
        .await?;
    assert_mentions(
        &world.member("member3").get(&sent.path("web")).await?["spec"],
        "app:2",
    );
    Ok(())
}
