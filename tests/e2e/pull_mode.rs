//! A member in Pull mode, under Karmada's own agent.

use crate::joining::{create_namespace, uids, until_in_spare};
use crate::pausing::{by_id, pause, resume};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [an_app_is_migrated_paused_moved_and_rolled_back_under_the_agent_on_real_karmada]
    );
}

async fn an_app_is_migrated_paused_moved_and_rolled_back_under_the_agent_on_real_karmada(
    world: &World,
) -> Result<()> {
    let name = world.unique("pull");
    world.fleet.start_agent(world.spare().await?, &name).await?;
    let outcome = life(world, &name).await;
    world.fleet.stop_agent(&name).await.and(outcome)
}

async fn life(world: &World, name: &str) -> Result<()> {
    let (spare, sent, client) = (
        world.spare().await?,
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    assert_eq!(
        client.ok("GetCluster", json!({"name": name})).await?["mode"],
        "pull"
    );
    create_namespace(spare, &sent.namespace).await?;
    sent.put(spare, Propagated::deployment("web")).await?;
    let is_managed = |live: &Value| live["metadata"]["labels"]["karmada.io/managed"] == "true";
    let at_rest = async |tag: &str| {
        let runs = |live: &Value| {
            containers(live) == format!("main images.example.com/app:{tag}")
                && live["status"]["observedGeneration"] == live["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"]
                    .iter()
                    .every(|count| live["status"][count] == 2)
        };
        until_in_spare(world, &sent, "web", runs).await?;
        let pods = format!("/api/v1/namespaces/{}/pods", sent.namespace);
        wait::until("the old pods to go", || async {
            Ok(Some(uids(spare, &pods).await?).filter(|uids| uids.len() == 2))
        })
        .await
    };
    let live = async || anyhow::Ok(spare.get_opt(&sent.path("web")).await?.unwrap_or_default());

    let pods = at_rest("1").await?;
    let migration = client
        .run(
            "CreateMigration",
            json!({"clusters": [name], "namespace": sent.namespace, "all": true}),
        )
        .await?;
    assert!(is_managed(&live().await?));
    assert_eq!(at_rest("1").await?, pods);

    let paused = pause(&client, sent.workload("web", json!({}))).await?;
    assert_eq!(paused["partial"], false);
    sent.release("web", "2").await?;
    sent.until_work(&format!("Deployment/web@{name}"), "app:2")
        .await?;
    assert_eq!(
        column(
            &client
                .ok("ListPendingChanges", json!({"namespace": sent.namespace}))
                .await?["items"],
            "/cluster"
        ),
        [name]
    );
    assert_eq!(at_rest("1").await?, pods);
    assert_eq!(
        resume(&client, by_id(&paused, json!({}))).await?["partial"],
        false
    );
    assert_eq!(containers(&live().await?), "main images.example.com/app:2");
    at_rest("2").await?;

    let moved = client
        .run(
            "CreateMove",
            sent.workload("web", json!({"from": [name], "to": ["member1"]})),
        )
        .await?;
    assert_eq!(
        (live().await?, sent.tags("web").await?),
        (Value::Null, vec!["2".into(), String::new()])
    );
    client
        .run("RollBackJob", json!({"id": moved["id"], "readyFor": "0s"}))
        .await?;
    assert_eq!(sent.tags("web").await?, ["", ""]);

    let pods = at_rest("2").await?;
    assert_problem(
        &client.problem("UnjoinCluster", json!({"name": name})).await,
        409,
        "REFUSED",
        "karmadactl unregister",
    );
    client
        .run("RollBackJob", json!({"id": migration["id"]}))
        .await?;
    assert!(!is_managed(&live().await?) && sent.works().await?.is_empty());
    assert_eq!(at_rest("2").await?, pods);
    Ok(())
}
