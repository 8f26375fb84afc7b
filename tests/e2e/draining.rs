//! Draining a member and bringing its workloads back. The member is the spare, so that no other test's objects move.

use karmada_gateway_sandbox::{Cluster, ports};

use crate::joining::{clear_spare, create_namespace, join_spare};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [
            a_drain_goes_on_past_a_stuck_workload_and_fails_back_on_real_karmada,
            what_failover_moved_to_a_backup_group_comes_back_on_real_karmada,
            a_drain_and_its_failback_outlast_their_gateways_on_real_karmada,
            a_member_that_is_down_is_drained_and_emptied_when_it_is_back_on_real_karmada,
        ]
    );
}

/// A namespace in the three members and in the spare, which is joined.
async fn with_spare(world: &World) -> Result<(Movable<'_>, &Cluster, String)> {
    let (mut it, spare) = (Movable::new(world).await?, world.spare().await?);
    // Earlier tests have left their workloads there.
    for namespace in column(
        &spare.get("/apis/apps/v1/deployments").await?["items"],
        "/metadata/namespace",
    ) {
        spare
            .request(
                http::Method::DELETE,
                &format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
            )
            .send()
            .await?
            .error_for_status()?;
    }
    let name = join_spare(world, &it.client, json!({"accept": ["WOULD_OVERWRITE"]})).await?;
    create_namespace(spare, &it.namespace).await?;
    it.members.push(("spare".to_owned(), spare));
    Ok((it, spare, name))
}

async fn a_drain_goes_on_past_a_stuck_workload_and_fails_back_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, spare, name) = with_spare(world).await?;
    let groups = json!({"clusterAffinities": [{"affinityName": "main", "clusterNames": [name]}, {"affinityName": "backup", "clusterNames": ["member2"]}]});
    it.deploy(workload("StatefulSet", "grouped", 2), groups, json!({}))
        .await?;
    it.deploy(
        workload("Deployment", "stuck", 2),
        divided(&[&name, "member3"], &[1]),
        json!({}),
    )
    .await?;
    it.jam("stuck", "member3").await?;
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    it.policy("PropagationPolicy", "team", json!({"resourceSelectors": selectors, "placement": divided(&["member1", &name], &[1, 1]), "propagateDeps": true})).await?;
    it.put(workload("Deployment", "shared", 4)).await?;
    let mut adopted = deployment("adopted", json!([{"name": "main", "image": "web:1"}]));
    adopted["metadata"]["namespace"] = it.namespace.as_str().into();
    spare.apply_object(&adopted).await?;
    let migration = json!({"clusters": [name], "namespace": it.namespace, "resources": [{"type": "deploy", "name": "adopted"}]});
    wait::until("the app to run", || async {
        Ok((it.layout().await?["adopted"] == "spare:1!").then_some(()))
    })
    .await?;
    it.client.run("CreateMigration", migration).await?;
    let home = json!({"grouped": "spare:2", "stuck": "spare:2", "shared": "member1:2 spare:2", "adopted": "spare:1", "settings": "member1 spare"});
    it.until(home.clone()).await?;
    let (census, placements) = (it.census().await?, it.placements().await?);

    let first = it
        .client
        .ended(
            &it.client
                .ok("DrainCluster", json!({"name": name, "timeout": "15s"}))
                .await?,
        )
        .await?;
    // A retry keeps the legs that are done, which the rollback below needs.
    let first = it
        .client
        .ended(&it.client.ok("RetryJob", json!({"id": first["id"]})).await?)
        .await?;
    let results: Value = column(&first["objects"], "/object/name")
        .into_iter()
        .zip(column(&first["objects"], "/state"))
        .collect();
    assert_eq!(
        results,
        json!({"grouped": "moved", "shared": "moved", "stuck": "untouched", "adopted": "skipped"}),
        "{first}"
    );
    assert_mentions(
        &first["summary"],
        &format!("moved 2 of 3 workloads; {name} is not safe to unjoin"),
    );
    assert_problem(
        &first["error"],
        500,
        "VERIFICATION_FAILED",
        "availableReplicas is 0",
    );
    it.assert_settled(with(
        &home,
        json!({"grouped": "member2:2", "shared": "member1:4", "settings": "member1 member2 spare"}),
    ))
    .await?;
    assert_eq!(it.placements().await?, placements);

    let second = it
        .client
        .run("DrainCluster", json!({"name": name, "to": ["member2"]}))
        .await?;
    assert_eq!(
        second["summary"],
        format!("moved 2 of 2 workloads; {name} is safe to unjoin")
    );
    it.assert_settled(json!({"grouped": "member2:2", "stuck": "member2:2", "shared": "member1:4", "adopted": "member2:1", "settings": "member1 member2"})).await?;

    for job in [second, first] {
        it.roll_back(&job, json!({"readyFor": "1s"})).await?;
    }
    it.assert_settled(home).await?;
    assert_eq!(
        (
            it.placements().await?,
            &it.client.ok("GetCluster", json!({"name": name})).await?["taints"]
        ),
        (placements, &json!([]))
    );
    assert_eq!(
        json!(census.lowest()?),
        json!({"grouped": 2, "stuck": 2, "shared": 4, "adopted": 1})
    );
    clear_spare(&it.client, &name).await.map(drop)
}

async fn what_failover_moved_to_a_backup_group_comes_back_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, _, name) = with_spare(world).await?;
    let groups = json!({"clusterAffinities": [{"affinityName": "main", "clusterNames": [name]}, {"affinityName": "backup", "clusterNames": ["member2"]}]});
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}]);
    it.policy(
        "PropagationPolicy",
        "team",
        json!({"resourceSelectors": selectors, "placement": groups}),
    )
    .await?;
    let mut writer = workload("Deployment", "writer", 1);
    writer["spec"]["strategy"] = json!({"type": "Recreate"});
    it.put(writer).await?;
    it.put(workload("Deployment", "web", 2)).await?;
    let home = json!({"web": "spare:2", "writer": "spare:1", "settings": "spare"});
    it.until(home.clone()).await?;
    let unjoin = it
        .client
        .problem("UnjoinCluster", json!({"name": name, "dryRun": true}))
        .await;
    assert_problem(&unjoin, 409, "REFUSED", "SECOND_WRITER: Deployment");

    let cluster = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}");
    world
        .plane()
        .merge_patch(
            &cluster,
            &json!({"spec": {"taints": [{"key": "example.com/down", "effect": "NoExecute"}]}}),
        )
        .await?;
    it.until(json!({"web": "member2:2", "writer": "member2:1", "settings": "member2"}))
        .await?;
    let request = json!({"name": name, "stopFirst": true});
    let plan = it
        .client
        .ok("FailBackCluster", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        (&plan["moves"], column(&plan["skipped"], "/reason")[0]),
        (&json!([]), "BLOCKED"),
        "{plan}"
    );

    world
        .plane()
        .merge_patch(&cluster, &json!({"spec": {"taints": null}}))
        .await?;
    let (census, placements) = (it.census().await?, it.placements().await?);
    assert_eq!(
        it.client.run("FailBackCluster", request).await?["summary"],
        "moved 2 of 2 workloads"
    );
    it.assert_settled(home).await?;
    assert_eq!(
        (
            census.lowest()?["web"],
            census.most_members()?["writer"],
            it.placements().await?
        ),
        (2, 1, placements)
    );
    clear_spare(&it.client, &name).await.map(drop)
}

/// Each kind of write with which a drain or its failback moves a workload under its own policy, in their order.
const WRITES: [&[&str]; 6] = [
    &["PATCH ", "/clusters/spare-", "taints"],
    &["PATCH ", "/resourcebindings/web-", r#""scheduling":true"#],
    &["PATCH ", "/propagationpolicies/web", "placement"],
    &["PATCH ", "/resourcebindings/web-", r#""scheduling":null"#],
    &["PATCH ", "/resourcebindings/web-", r#""requiredBy":null"#],
    &[
        "PATCH ",
        "/propagationpolicies/web",
        r#""dispatchingOnClusters":null"#,
    ],
];

async fn a_drain_and_its_failback_outlast_their_gateways_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, _, name) = with_spare(world).await?;
    let (tap, home) = (
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    it.deploy(
        workload("Deployment", "web", 3),
        listed_in(&[&name]),
        json!({}),
    )
    .await?;
    let before = json!({"web": "spare:3", "settings": "spare"});
    it.until(before.clone()).await?;
    let (census, placements) = (it.census().await?, it.placements().await?);

    let drain = json!({"name": name, "to": ["member2"]});
    let drain = home
        .run_with_kills(&tap, &WRITES, "DrainCluster", drain)
        .await?;
    it.assert_settled(json!({"web": "member2:3", "settings": "member2"}))
        .await?;
    home.run_with_kills(&tap, &WRITES, "RollBackJob", json!({"id": drain["id"]}))
        .await?;
    it.assert_settled(before).await?;
    assert_eq!(
        (census.lowest()?["web"], it.placements().await?),
        (3, placements)
    );
    clear_spare(&it.client, &name).await.map(drop)
}

async fn a_member_that_is_down_is_drained_and_emptied_when_it_is_back_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, spare, name) = with_spare(world).await?;
    let preserving = json!({"preserveResourcesOnDeletion": true});
    it.deploy(
        workload("Deployment", "web", 2),
        listed_in(&[&name]),
        preserving,
    )
    .await?;
    it.until(json!({"web": "spare:2", "settings": "spare"}))
        .await?;
    let reach_at = async |endpoint: &str, is_ready: bool| {
        let cluster = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}");
        world
            .plane()
            .merge_patch(&cluster, &json!({"spec": {"apiEndpoint": endpoint}}))
            .await?;
        wait::until("Karmada to notice", || async {
            Ok(
                (it.client.ok("GetCluster", json!({"name": name})).await?["ready"] == is_ready)
                    .then_some(()),
            )
        })
        .await
    };
    reach_at(&format!("https://127.0.0.1:{}", ports::reserve()?), false).await?;

    let job = it
        .client
        .run(
            "DrainCluster",
            json!({"name": name, "to": ["member2"], "accept": ["NOT_DELIVERED"]}),
        )
        .await?;
    assert_mentions(
        &job["summary"],
        &format!("moved 1 of 1 workload; whether {name} is safe to unjoin cannot be told"),
    );
    assert_mentions(&job["objects"], "only when it is back");
    assert_eq!(it.layout().await?["web"], "member2:2 spare:2");

    reach_at(spare.server(), true).await?;
    let after = json!({"web": "member2:2", "settings": "member2"});
    it.until(after.clone()).await?;
    it.assert_settled(after).await?;
    clear_spare(&it.client, &name).await.map(drop)
}
