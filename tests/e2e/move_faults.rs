//! Moves during which something goes wrong.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_target_that_never_turns_ready_leaves_the_first_pods_on_real_karmada,
            a_move_whose_gateway_is_killed_at_each_write_never_dips_on_real_karmada,
            a_resumed_move_waits_for_its_companion_and_mends_a_stale_work_on_real_karmada,
            an_edit_midway_reaches_the_target_and_spares_the_source_on_real_karmada,
            a_deletion_midway_leaves_no_pin_on_real_karmada,
            a_placement_that_is_put_back_midway_ends_the_move_on_real_karmada,
            a_policy_that_is_deleted_midway_leaves_the_first_pods_on_real_karmada,
            a_healthy_target_is_not_taken_back_while_the_source_is_down_on_real_karmada,
        ]
    );
}

const WEB: &str = "/apis/apps/v1/deployments";

fn home() -> Value {
    json!({"web": "member1:3", "settings": "member1"})
}

async fn web(world: &World, placement: Value, settings: Value) -> Result<Movable<'_>> {
    let it = Movable::new(world).await?;
    it.deploy(workload("Deployment", "web", 3), placement, settings)
        .await?;
    it.until(home()).await?;
    Ok(it)
}

/// In member1, under a policy that would leave its copies running.
async fn preserved(world: &World) -> Result<Movable<'_>> {
    web(
        world,
        listed_in(&["member1"]),
        json!({"preserveResourcesOnDeletion": true}),
    )
    .await
}

fn policy_path(it: &Movable) -> String {
    it.path("/apis/policy.karmada.io/v1alpha1/propagationpolicies") + "/web"
}

fn binding_path(it: &Movable) -> String {
    it.path("/apis/work.karmada.io/v1alpha2/resourcebindings") + "/web-deployment"
}

/// Approves or cancels a job, and returns it once it has ended.
async fn end(it: &Movable<'_>, rpc: &str, job: &Value) -> Result<Value> {
    it.client
        .ended(&it.client.ok(rpc, json!({"id": job["id"]})).await?)
        .await
}

/// Starts a move to member2, and returns once it waits for approval.
async fn halfway(it: &Movable<'_>) -> Result<Value> {
    let request = it.request(
        "deploy/web",
        json!({"from": ["member1"], "to": ["member2"], "requireApproval": true}),
    );
    it.until_job(
        &it.client.ok("CreateMove", request).await?,
        r#""state":"waiting""#,
    )
    .await
}

async fn a_target_that_never_turns_ready_leaves_the_first_pods_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = web(
        world,
        divided(&["member1"], &[]),
        json!({"preserveResourcesOnDeletion": true}),
    )
    .await?;
    it.jam("web", "member2").await?;
    let (census, pods, placements) = (it.census().await?, it.pods().await?, it.placements().await?);

    let weights = json!({"placement": divided(&["member1", "member2"], &[1, 2])});
    let job = it
        .client
        .ok("CreateMove", it.request("deploy/web", weights))
        .await?;
    it.until_job(&job, "in member2: availableReplicas is 0, not 2")
        .await?;
    assert_eq!(it.layout().await?["web"], "member1:3 member2:0");
    let job = end(&it, "CancelJob", &job).await?;
    assert_eq!(
        (&job["state"], column(&job["objects"], "/state")),
        (&json!("cancelled"), vec!["untouched"]),
        "{job}"
    );
    it.assert_settled(home()).await?;

    let request = it.request(
        "deploy/web",
        json!({"from": ["member1"], "to": ["member2"], "timeout": "5s"}),
    );
    let job = it
        .client
        .ended(&it.client.ok("CreateMove", request).await?)
        .await?;
    assert_problem(&job["error"], 504, "STALLED", "waited 5s for");
    it.assert_settled(home()).await?;
    it.until_pods(&pods).await?;
    assert_eq!(
        (census.lowest()?["web"], it.placements().await?),
        (3, placements)
    );
    Ok(())
}

/// Each kind of write of a move under a shared, preserving policy, in their order.
const WRITES: [&[&str]; 9] = [
    &[
        "PATCH ",
        "/resourcebindings/settings-configmap",
        r#""scheduling":true"#,
    ],
    &["PATCH ", "/resourcebindings/web-", r#""scheduling":true"#],
    &["POST ", "/propagationpolicies", r#""name":"web-"#],
    &["PATCH ", "/apis/apps/v1/", "permanent-id"],
    &["PATCH ", "/resourcebindings/web-", r#""scheduling":null"#],
    &[
        "PATCH ",
        "/resourcebindings/web-",
        r#""preserveResourcesOnDeletion":false"#,
    ],
    &["PATCH ", "/resourcebindings/web-", r#""requiredBy":null"#],
    &[
        "PATCH ",
        "/propagationpolicies/web-",
        r#""dispatchingOnClusters":null"#,
    ],
    &["PATCH ", "/propagationpolicies/team", "member2"],
];

async fn a_move_whose_gateway_is_killed_at_each_write_never_dips_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, tap, home) = (
        Movable::new(world).await?,
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet"}, {"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}]);
    let spec = json!({"resourceSelectors": selectors, "placement": listed_in(&["member1"]), "preserveResourcesOnDeletion": true});
    it.policy("PropagationPolicy", "team", spec).await?;
    it.put(workload("StatefulSet", "web", 3)).await?;
    it.put(workload("Deployment", "other", 2)).await?;
    it.until(json!({"web": "member1:3", "other": "member1:2", "settings": "member1"}))
        .await?;
    let census = it.census().await?;

    let request = json!({"namespace": it.namespace, "from": ["member1"], "to": ["member2"]});
    home.run_with_kills(&tap, &WRITES, "CreateMove", request)
        .await?;
    it.assert_settled(json!({"web": "member2:3", "other": "member2:2", "settings": "member2"}))
        .await?;
    assert_eq!(
        (json!(census.lowest()?), it.placements().await?),
        (
            json!({"web": 3, "other": 2}),
            json!({"team": listed_in(&["member2"])})
        )
    );
    Ok(())
}

async fn a_resumed_move_waits_for_its_companion_and_mends_a_stale_work_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = Movable::new(world).await?;
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}]);
    let settings = json!({"resourceSelectors": selectors, "propagateDeps": false, "preserveResourcesOnDeletion": true});
    it.deploy(
        workload("Deployment", "web", 3),
        listed_in(&["member1"]),
        settings,
    )
    .await?;
    it.until(home()).await?;
    let (source, config) = (
        world.member("member1"),
        it.path("/api/v1/configmaps") + "/settings",
    );
    let finalize = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    source
        .merge_patch(&config, &finalize(json!(["example.com/hold"])))
        .await?;

    let (home, tap) = (
        world.home(Database::Postgres).await?,
        Tap::start(world).await?,
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let unpinning = [
        "PATCH ",
        "/resourcebindings/settings-configmap",
        r#""requiredBy":null"#,
    ];
    let trap = tap.trap(Fault::HoldStored, &unpinning);
    let request = it.request(
        "deploy/web",
        json!({"from": ["member1"], "to": ["member2"]}),
    );
    let job = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ok("CreateMove", request)
        .await?;
    trap.sprung().await?;
    gateway.process().kill();

    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    wait::until("the job to be resumed", || async {
        let log = std::fs::read_to_string(gateway.log())?;
        Ok(log.contains("resumed").then_some(()))
    })
    .await?;
    let job = client
        .ok("GetJob", json!({"id": job["id"], "wait": "5s"}))
        .await?;
    assert_eq!(job["state"], "running");

    // As if Karmada had missed the flag's way back.
    let works = "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member2/works";
    let is_webs = |work: &&Value| {
        let metadata = &work["spec"]["workload"]["manifests"][0]["metadata"];
        metadata["namespace"] == it.namespace && metadata["name"] == "web"
    };
    let listed = world.plane().get(works).await?;
    let work = listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_webs)
        .unwrap();
    let work = format!("{works}/{}", work["metadata"]["name"].as_str().unwrap());
    world
        .plane()
        .merge_patch(
            &work,
            &json!({"spec": {"preserveResourcesOnDeletion": false}}),
        )
        .await?;
    source.merge_patch(&config, &finalize(Value::Null)).await?;
    assert_eq!(client.ended(&job).await?["state"], "succeeded");
    assert_eq!(source.get_opt(&config).await?, None);
    assert_eq!(
        world.plane().get(&work).await?["spec"]["preserveResourcesOnDeletion"],
        true
    );
    Ok(())
}

async fn an_edit_midway_reaches_the_target_and_spares_the_source_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = preserved(world).await?;
    let (census, pods) = (it.census().await?, it.pods().await?);
    let job = halfway(&it).await?;

    // The new version needs no ConfigMap, which the source's pods still do.
    let patch =
        of_containers(json!([{"name": "main", "image": "web:2", "envFrom": null}])).to_string();
    let edit = json!({"type": "deploy", "name": "web", "namespace": it.namespace, "patch": patch});
    assert_mentions(&it.client.ok("PatchResource", edit).await?, "HELD_BY_MOVE");
    let pause = it
        .client
        .problem("PausePropagation", it.request("deploy/web", json!({})))
        .await;
    assert_problem(&pause, 409, "OBJECT_BUSY", "is working on");
    let patch = json!({"spec": {"placement": listed_in(&["member2", "member3"])}}).to_string();
    let edit = json!({"type": "propagationpolicy", "name": "web", "namespace": it.namespace, "patch": patch});
    assert_problem(
        &it.client.problem("PatchResource", edit).await,
        409,
        "REFUSED",
        "BREACHES_MOVE",
    );
    let path = format!("{}/web", it.path(WEB));
    wait::until("the edit to reach the target", || async {
        Ok((containers(&world.member("member2").get(&path).await?) == "main web:2").then_some(()))
    })
    .await?;
    assert_eq!(it.pods().await?[..3], pods);
    assert_mentions(&it.layout().await?["settings"], "member1 ");

    it.client
        .run("ApproveJob", json!({"id": job["id"]}))
        .await?;
    it.assert_settled(json!({"web": "member2:3"})).await?;
    assert_eq!(census.lowest()?["web"], 3);
    Ok(())
}

async fn a_deletion_midway_leaves_no_pin_on_real_karmada(world: &World) -> Result<()> {
    for (preserves, left) in [
        (false, json!({})),
        (
            true,
            json!({"web": "member1:3! member2:3!", "settings": "member1! member2!"}),
        ),
    ] {
        let it = web(
            world,
            listed_in(&["member1"]),
            json!({"preserveResourcesOnDeletion": preserves}),
        )
        .await?;
        let job = halfway(&it).await?;
        world
            .plane()
            .delete(&format!("{}/web", it.path(WEB)))
            .await?;
        let job = end(&it, "ApproveJob", &job).await?;
        assert_problem(
            &job["error"],
            500,
            "VERIFICATION_FAILED",
            "its template has been deleted",
        );
        it.assert_settled(left).await?;
        if preserves {
            assert_mentions(&job["objects"], "stays in member2, unmanaged");
        }
    }
    Ok(())
}

async fn a_placement_that_is_put_back_midway_ends_the_move_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = preserved(world).await?;
    let (pods, job) = (it.pods().await?, halfway(&it).await?);
    let policy = policy_path(&it);
    world
        .plane()
        .merge_patch(
            &policy,
            &json!({"spec": {"placement": listed_in(&["member1"])}}),
        )
        .await?;
    let binding = binding_path(&it);
    wait::until("the scheduler to go back", || async {
        Ok((column(
            &world.plane().get(&binding).await?["spec"]["clusters"],
            "/name",
        ) == ["member1"])
        .then_some(()))
    })
    .await?;

    let job = end(&it, "ApproveJob", &job).await?;
    assert_problem(
        &job["error"],
        500,
        "VERIFICATION_FAILED",
        "something else has changed its placement",
    );
    it.assert_settled(home()).await?;
    it.until_pods(&pods).await
}

async fn a_policy_that_is_deleted_midway_leaves_the_first_pods_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = preserved(world).await?;
    let (pods, job) = (it.pods().await?, halfway(&it).await?);
    let policy = policy_path(&it);
    world.plane().delete(&policy).await?;
    wait::until("the policy to go", || async {
        Ok(world
            .plane()
            .get_opt(&policy)
            .await?
            .is_none()
            .then_some(()))
    })
    .await?;

    let job = end(&it, "CancelJob", &job).await?;
    assert_eq!(column(&job["objects"], "/state"), ["untouched"], "{job}");
    it.assert_settled(home()).await?;
    it.until_pods(&pods).await
}

async fn a_healthy_target_is_not_taken_back_while_the_source_is_down_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = web(world, listed_in(&["member1"]), json!({})).await?;
    let binding = binding_path(&it);
    let until_healthy_in = async |cluster: &str| {
        wait::until("Karmada to report its health", || async {
            let status = world.plane().get(&binding).await?["status"]["aggregatedStatus"].take();
            Ok(status
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["clusterName"] == cluster && it["health"] == "Healthy")
                .then_some(()))
        })
        .await
    };
    until_healthy_in("member1").await?;
    let job = halfway(&it).await?;
    until_healthy_in("member2").await?;
    let set_gates = async |gates: Value| {
        let patch = json!({"spec": {"template": {"spec": {"schedulingGates": gates}}}});
        world
            .member("member1")
            .merge_patch(&format!("{}/web", it.path(WEB)), &patch)
            .await
    };
    set_gates(json!([{"name": "example.com/never"}])).await?;

    it.client.ok("CancelJob", json!({"id": job["id"]})).await?;
    it.until_job(&job, "to be healthy again in member1").await?;
    assert_mentions(&it.layout().await?["web"], "member2:3");
    set_gates(Value::Null).await?;
    it.client.ended(&job).await?;
    it.assert_settled(home()).await
}
