//! What happens to pauses unattended: their expiry, and the clearing away of their versions.

use sqlx::Connection;

use crate::pausing::{by_id, pause, resume, team, web};
use crate::rollouts::{staged, waiting};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            an_expiry_that_meets_a_risk_waits_unless_the_pause_accepted_it,
            an_expiry_never_releases_the_later_waves_of_a_rollout,
            the_version_of_a_rollout_is_cleared_away_after_a_week,
        ]
    );
}

/// Waits until the namespace's only pause is overdue, for a reason that has `mentions`.
async fn until_overdue(client: &Client, sent: &Propagated<'_>, mentions: &str) -> Result<()> {
    wait::until("the pause to be overdue", || async {
        let listed = client
            .ok("ListPauses", json!({"namespace": sent.namespace}))
            .await?;
        let [only] = listed["items"].as_array().unwrap().as_slice() else {
            anyhow::bail!("{listed}");
        };
        anyhow::ensure!(
            only["overdue"] == true && only["overdueReason"].to_string().contains(mentions),
            "{only}"
        );
        Ok(Some(()))
    })
    .await
}

/// Makes the pauses' time be up, so that no test races a real `ttl`.
pub async fn expire(database: &str) -> Result<()> {
    run_sql(
        database,
        "UPDATE pauses SET expires_at = (SELECT now_ms FROM clock)",
    )
    .await
}

async fn run_sql(database: &str, statement: &'static str) -> Result<()> {
    sqlx::any::install_default_drivers();
    let mut connection = sqlx::AnyConnection::connect(database).await?;
    sqlx::raw_sql(statement).execute(&mut connection).await?;
    Ok(())
}

async fn an_expiry_that_meets_a_risk_waits_unless_the_pause_accepted_it(
    world: &World,
) -> Result<()> {
    let (sent, home) = (
        team(world, json!({})).await?,
        world.home(Database::Postgres).await?,
    );
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Grpc, &[]).await?;
    let careful = pause(&client, sent.workload("s1", json!({"ttl": "1h"}))).await?;
    assert_eq!(careful["pause"]["overdue"], false);
    pause(
        &client,
        sent.workload("s2", json!({"ttl": "1h", "accept": ["PLACEMENT_WAITING"]})),
    )
    .await?;
    let moved = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["member2"]}}}});
    world
        .plane()
        .merge_patch(&sent.policy_path("team"), &moved)
        .await?;
    expire(home.args.last().unwrap()).await?;

    sent.until("member1", "s2", Value::is_null).await?;
    until_overdue(&client, &sent, "PLACEMENT_WAITING").await?;
    assert_eq!(sent.tags("s1").await?, ["1", "1"]);
    let resumed = client
        .ok(
            "ResumePropagation",
            by_id(&careful, json!({"accept": ["PLACEMENT_WAITING"]})),
        )
        .await?;
    assert_eq!(resumed["pauses"][0]["overdue"], false);
    Ok(())
}

async fn an_expiry_never_releases_the_later_waves_of_a_rollout(world: &World) -> Result<()> {
    let (sent, home) = (web(world).await?, world.home(Database::Postgres).await?);
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let paused = pause(&client, sent.workload("web", json!({"ttl": "1h"}))).await?;
    sent.release("web", "2").await?;
    let job = waiting(&client, &paused, json!({"accept": ["PAUSE_EXPIRES"]})).await?;
    expire(home.args.last().unwrap()).await?;
    until_overdue(&client, &sent, "a rollout holds it").await?;
    client.ok("CancelJob", json!({"id": job["id"]})).await?;
    until_overdue(&client, &sent, "its rollout has stopped").await?;
    assert_eq!(sent.tags("web").await?, ["2", "1"]);
    resume(&client, by_id(&paused, json!({}))).await.map(drop)
}

async fn the_version_of_a_rollout_is_cleared_away_after_a_week(world: &World) -> Result<()> {
    let home = world.home(Database::Postgres).await?;
    let mut gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    let (sent, paused) = staged(world, &client).await?;
    let job = client
        .run("CreateRollout", by_id(&paused, json!({})))
        .await?;
    assert_eq!(sent.kept().await?.len(), 1);
    gateway.process().kill();
    run_sql(
        home.args.last().unwrap(),
        "UPDATE pauses SET ended_at = ended_at - 8 * 24 * 3600 * 1000",
    )
    .await?;

    let gateway = home.start(world.plane().kubeconfig()).await?;
    wait::until("the Secret to go", || async {
        Ok(sent.kept().await?.is_empty().then_some(()))
    })
    .await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    assert_problem(
        &client
            .problem("RollBackJob", json!({"id": job["id"]}))
            .await,
        409,
        "REFUSED",
        "NO_KEPT_VERSION",
    );
    Ok(())
}
