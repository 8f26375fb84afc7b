//! Moves under each kind of placement, with the members' pods counted all along.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        [
            Case::Duplicated,
            Case::Static,
            Case::Weights,
            Case::Dynamic,
            Case::Groups,
            Case::Lazy
        ],
        [a_move_and_its_failback_never_dip_on_real_karmada]
    );
    tests!(
        suite,
        [
            an_adopted_app_moves_with_its_companions_and_its_own_values_on_real_karmada,
            a_workload_under_a_shared_policy_moves_alone_and_then_all_do_on_real_karmada,
            a_spread_and_a_withdrawal_keep_what_an_unmanaged_workload_uses_on_real_karmada,
            an_autoscaled_workload_starts_at_its_real_count_on_real_karmada,
            a_single_writer_stops_first_and_keeps_its_claim_on_real_karmada,
        ]
    );
}

#[derive(Clone, Copy, Debug)]
enum Case {
    Duplicated,
    Static,
    Weights,
    Dynamic,
    Groups,
    Lazy,
}

fn shift(from: &str, to: &str) -> Value {
    json!({"from": [from], "to": [to]})
}

async fn a_move_and_its_failback_never_dip_on_real_karmada(
    world: &World,
    case: Case,
) -> Result<()> {
    let it = Movable::new(world).await?;
    let groups = json!({"clusterAffinities": [{"affinityName": "main", "clusterNames": ["member1"]}, {"affinityName": "backup", "clusterNames": ["member3"]}]});
    let (placement, wish, before, after) = match case {
        Case::Duplicated | Case::Lazy => (
            listed_in(&["member1"]),
            shift("member1", "member2"),
            "member1:4",
            "member2:4",
        ),
        Case::Groups => (
            groups,
            shift("member1", "member2"),
            "member1:4",
            "member2:4",
        ),
        Case::Static => (
            divided(&["member1", "member3"], &[3, 1]),
            shift("member1", "member2"),
            "member1:3 member3:1",
            "member2:3 member3:1",
        ),
        Case::Weights => (
            divided(&["member1", "member2"], &[3, 1]),
            json!({"placement": divided(&["member1", "member2"], &[1, 3])}),
            "member1:3 member2:1",
            "member1:1 member2:3",
        ),
        Case::Dynamic => (
            divided(&["member1", "member2"], &[]),
            shift("member1", "member3"),
            "member1:2 member2:2",
            "member2:2 member3:2",
        ),
    };
    let settings = match case {
        Case::Lazy => json!({"activationPreference": "Lazy"}),
        Case::Static | Case::Groups => json!({"preserveResourcesOnDeletion": true}),
        _ => json!({}),
    };
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "db")] {
        it.deploy(workload(kind, name, 4), placement.clone(), settings.clone())
            .await?;
    }
    let layout = |copies: &str| json!({"web": copies, "db": copies, "settings": copies.split(' ').map(|copy| &copy[..7]).collect::<Vec<_>>().join(" ")});
    if let Case::Dynamic = case {
        even_out(world, &it).await?;
    }
    it.until(layout(before)).await?;
    let (census, placements) = (it.census().await?, it.placements().await?);

    let job = it
        .client
        .run(
            "CreateMove",
            with(&wish, json!({"namespace": it.namespace})),
        )
        .await?;
    assert_eq!(
        (&job["summary"], column(&job["objects"], "/state")),
        (&json!("moved 2 of 2 workloads"), vec!["moved"; 2])
    );
    it.assert_settled(layout(after)).await?;
    it.roll_back(&job, json!({})).await?;
    it.assert_settled(layout(before)).await?;
    assert_eq!(
        (json!(census.lowest()?), it.placements().await?),
        (json!({"web": 4, "db": 4}), placements)
    );
    Ok(())
}

/// Dynamic shares depend on what the other tests have running.
async fn even_out(world: &World, it: &Movable<'_>) -> Result<()> {
    for name in ["web-deployment", "db-statefulset"] {
        let path = format!(
            "{}/{name}",
            it.path("/apis/work.karmada.io/v1alpha2/resourcebindings")
        );
        wait::until("the first schedule", || async {
            Ok(world.plane().get(&path).await?["spec"]["clusters"]
                .as_array()
                .map(drop))
        })
        .await?;
        let even = json!({"spec": {"clusters": [{"name": "member1", "replicas": 2}, {"name": "member2", "replicas": 2}]}});
        world.plane().merge_patch(&path, &even).await?;
    }
    Ok(())
}

fn app(region: &str) -> String {
    let mut web = workload("Deployment", "web", 2);
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        variables(&format!("REGION={region}"));
    let metadata = |name: &str| json!({"name": name, "namespace": "NAMESPACE"});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("settings"), "data": {"region": region}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata("front"), "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    format!("{settings}\n---\n{service}\n---\n{web}")
}

async fn an_adopted_app_moves_with_its_companions_and_its_own_values_on_real_karmada(
    world: &World,
) -> Result<()> {
    let adopted = Adopted::new(world, [(&app("eu"), 2), (&app("us"), 2)]).await?;
    let it = Movable::of(world, &adopted.namespace).await?;
    let namespace = format!("/api/v1/namespaces/{}", it.namespace);
    world
        .member("member2")
        .merge_patch(
            &namespace,
            &json!({"metadata": {"labels": {"team": "shop"}}}),
        )
        .await?;
    let (census, overrides) = (it.census().await?, adopted.overrides().await?);

    let request = it.request(
        "deploy/web",
        with(
            &shift("member2", "member3"),
            json!({"requireApproval": true, "soak": "1s"}),
        ),
    );
    let job = it.client.ok("CreateMove", request).await?;
    assert_mentions(
        &job["findings"],
        "member3 gets member2's overrides of Deployment",
    );
    let waiting = it
        .client
        .ok("GetJob", json!({"id": job["id"], "wait": "3m"}))
        .await?;
    assert_eq!(
        column(&waiting["approval"]["findings"], "/code"),
        ["TRAFFIC_NOT_SHIFTED"],
        "{waiting}"
    );
    assert_eq!(it.layout().await?["web"], "member1:2 member2:2 member3:2");
    it.client
        .run("ApproveJob", json!({"id": job["id"]}))
        .await?;

    it.assert_settled(json!({"web": "member1:2 member3:2", "settings": "member1 member3", "front": "member1 member3"})).await?;
    let target = world.member("member3");
    assert_eq!(
        containers(
            &target
                .get(&adopted.path("/apis/apps/v1/deployments/web"))
                .await?
        ),
        "main web:1 REGION=us"
    );
    assert_eq!(
        target
            .get(&adopted.path("/api/v1/configmaps/settings"))
            .await?["data"]["region"],
        "us"
    );
    assert_eq!(
        target.get(&namespace).await?["metadata"]["labels"]["team"],
        "shop"
    );
    assert!(
        world
            .works_for(&it.namespace)
            .await?
            .iter()
            .any(|work| work["spec"]["preserveResourcesOnDeletion"] == true)
    );

    it.roll_back(&job, json!({"readyFor": "1s"})).await?;
    it.assert_settled(json!({"web": "member1:2 member2:2", "settings": "member1 member2", "front": "member1 member2"})).await?;
    assert_eq!(
        containers(&adopted.copies("/apis/apps/v1/deployments/web").await?[1]),
        "main web:1 REGION=us"
    );
    let rules = |policies: &Value| {
        Vec::from_iter(
            policies
                .as_array()
                .unwrap()
                .iter()
                .map(|policy| policy["spec"].clone()),
        )
    };
    assert_eq!(
        (rules(&adopted.overrides().await?), json!(census.lowest()?)),
        (rules(&overrides), json!({"web": 4}))
    );
    adopted.roll_back().await
}

async fn a_workload_under_a_shared_policy_moves_alone_and_then_all_do_on_real_karmada(
    world: &World,
) -> Result<()> {
    for kind in ["ClusterPropagationPolicy", "PropagationPolicy"] {
        let it = Movable::new(world).await?;
        let selectors = [("apps/v1", "Deployment"), ("v1", "ConfigMap")].map(|(version, kind)| json!({"apiVersion": version, "kind": kind, "namespace": it.namespace}));
        let policy = it
            .policy(
                kind,
                &it.namespace,
                json!({"resourceSelectors": selectors, "placement": listed_in(&["member1"])}),
            )
            .await?;
        let mirror = json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "mirror.example.com"}]});
        let rules = json!([{"targetCluster": {"clusterNames": ["member1"]}, "overriders": mirror}]);
        it.policy(
            "OverridePolicy",
            "mirror",
            json!({"resourceSelectors": [selectors[0]], "overrideRules": rules}),
        )
        .await?;
        for name in ["web", "other"] {
            it.put(workload("Deployment", name, 2)).await?;
        }
        let home = json!({"web": "member1:2", "other": "member1:2", "settings": "member1"});
        it.until(home.clone()).await?;
        let (census, placements) = (it.census().await?, it.placements().await?);

        let job = it
            .client
            .run(
                "CreateMove",
                it.request("deploy/web", shift("member1", "member2")),
            )
            .await?;
        it.assert_settled(
            json!({"web": "member2:2", "other": "member1:2", "settings": "member1 member2"}),
        )
        .await?;
        let moved = world
            .member("member2")
            .get(&format!("{}/web", it.path("/apis/apps/v1/deployments")))
            .await?;
        assert_eq!(containers(&moved), "main mirror.example.com/web:1");
        it.roll_back(&job, json!({})).await?;
        it.assert_settled(home.clone()).await?;
        assert_eq!(it.placements().await?, placements);
        assert_eq!(
            column(
                &it.list("/apis/policy.karmada.io/v1alpha1/overridepolicies")
                    .await?,
                "/metadata/name"
            ),
            ["mirror"]
        );

        if kind == "PropagationPolicy" {
            let job = it
                .client
                .run(
                    "CreateMove",
                    with(
                        &shift("member1", "member3"),
                        json!({"namespace": it.namespace}),
                    ),
                )
                .await?;
            it.assert_settled(
                json!({"web": "member3:2", "other": "member3:2", "settings": "member3"}),
            )
            .await?;
            assert_eq!(
                it.placements().await?,
                json!({&it.namespace: listed_in(&["member3"])})
            );
            it.roll_back(&job, json!({})).await?;
            it.assert_settled(home).await?;
            assert_eq!(it.placements().await?, placements);
        }
        assert_eq!(json!(census.lowest()?), json!({"web": 2, "other": 2}));
        world
            .plane()
            .delete(&world.plane().path_of(&policy).await?)
            .await?;
    }
    Ok(())
}

async fn a_spread_and_a_withdrawal_keep_what_an_unmanaged_workload_uses_on_real_karmada(
    world: &World,
) -> Result<()> {
    let source = App::install(
        world,
        &format!(
            "{}\n---\n{}",
            app("eu"),
            workload("Deployment", "legacy", 1)
        ),
        3,
    )
    .await?;
    let it = Movable::of(world, &source.namespace).await?;
    it.client
        .run(
            "CreateMigration",
            with(
                &source.request(&["deploy/web"]),
                json!({"related": ["services"]}),
            ),
        )
        .await?;
    let census = it.census().await?;

    it.client
        .run(
            "CreateMove",
            it.request("deploy/web", json!({"to": ["member2"]})),
        )
        .await?;
    it.assert_settled(json!({"web": "member1:2 member2:2", "settings": "member1 member2", "front": "member1 member2", "legacy": "member1:1!"})).await?;
    let job = it
        .client
        .run(
            "CreateMove",
            it.request("deploy/web", json!({"from": ["member1"]})),
        )
        .await?;
    assert_mentions(&job["findings"], "goes from 4 replicas to 2");
    it.assert_settled(json!({"web": "member2:2", "settings": "member1 member2", "front": "member2", "legacy": "member1:1!"})).await?;
    assert_eq!(json!(census.lowest()?), json!({"web": 2, "legacy": 1}));
    Ok(())
}

async fn an_autoscaled_workload_starts_at_its_real_count_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = Movable::new(world).await?;
    let mut web = workload("Deployment", "web", 1);
    web["metadata"]["labels"]["resourcetemplate.karmada.io/retain-replicas"] = "true".into();
    it.deploy(web, listed_in(&["member1"]), json!({})).await?;
    it.until(json!({"web": "member1:1", "settings": "member1"}))
        .await?;
    world
        .member("member1")
        .merge_patch(
            &format!("{}/web", it.path("/apis/apps/v1/deployments")),
            &json!({"spec": {"replicas": 5}}),
        )
        .await?;
    it.until(json!({"web": "member1:5", "settings": "member1"}))
        .await?;

    let census = it.census().await?;
    it.client
        .run(
            "CreateMove",
            it.request("deploy/web", shift("member1", "member2")),
        )
        .await?;
    it.assert_settled(json!({"web": "member2:5", "settings": "member2"}))
        .await?;
    assert_eq!(
        (
            census.lowest()?["web"],
            it.list("/apis/policy.karmada.io/v1alpha1/overridepolicies")
                .await?
        ),
        (5, json!([]))
    );
    Ok(())
}

async fn a_single_writer_stops_first_and_keeps_its_claim_on_real_karmada(
    world: &World,
) -> Result<()> {
    let mut db = deployment("db", json!([{"name": "main", "image": "db:1"}]));
    db["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NAMESPACE}, spec: {accessModes: [ReadWriteOnce], storageClassName: by-hand, resources: {requests: {storage: 1Gi}}}}";
    let source = App::install(world, &db.to_string(), 1).await?;
    source.apply(source.member, claim).await?;
    let it = Movable::of(world, &source.namespace).await?;
    it.client.run("CreateMigration", source.whole()).await?;
    let request = it.request("deploy/db", shift("member1", "member2"));
    let refusal = it.client.problem("CreateMove", request.clone()).await;
    assert_eq!(
        column(&refusal["findings"], "/code")[..2],
        ["SECOND_WRITER", "DATA_NOT_MOVED"]
    );

    let census = it.census().await?;
    let request = with(
        &request,
        json!({"stopFirst": true, "requireApproval": true, "accept": ["DATA_NOT_MOVED"]}),
    );
    let job = it.client.ok("CreateMove", request).await?;
    it.until_job(&job, r#""state":"waiting""#).await?;
    assert_eq!(
        (it.layout().await?, it.pods().await?.len()),
        (json!({"data": "member1 member2"}), 0)
    );
    it.client
        .ended(&it.client.ok("CancelJob", json!({"id": job["id"]})).await?)
        .await?;
    it.assert_settled(json!({"db": "member1:1", "data": "member1 member2!"}))
        .await?;

    it.client.ok("RetryJob", json!({"id": job["id"]})).await?;
    it.until_job(&job, r#""state":"waiting""#).await?;
    it.client
        .run("ApproveJob", json!({"id": job["id"]}))
        .await?;
    it.assert_settled(json!({"db": "member2:1", "data": "member1! member2"}))
        .await?;
    it.roll_back(&job, json!({"accept": ["DATA_NOT_MOVED"]}))
        .await?;
    it.assert_settled(json!({"db": "member1:1", "data": "member1 member2!"}))
        .await?;
    assert_eq!(census.most_members()?["db"], 1);
    Ok(())
}
