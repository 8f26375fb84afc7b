//! PostgreSQL behind a real PgBouncer, and one that is read-only.

use futures::future::try_join_all;
use karmada_gateway_sandbox::{PgBouncer, Postgres};

use crate::attention::idle_job;
use crate::support::*;

const IGNORING: &str = "ignore_startup_parameters = extra_float_digits";

pub fn register(suite: &mut Suite) {
    suite
        .unrunnable
        .extend((!PgBouncer::tracks_statements()).then_some("pgbouncer_1_21"));
    tests!(
        suite,
        [
            replicas_share_pgbouncer_in_session_mode,
            replicas_share_two_connections_of_pgbouncer_1_21_in_transaction_mode,
            a_pooler_that_cannot_work_stops_the_start_with_the_setting_to_change,
            a_read_only_server_is_refused_and_one_that_turns_so_is_left,
        ]
    );
}

async fn replicas_share_pgbouncer_in_session_mode(world: &World) -> Result<()> {
    replicas_share(
        world,
        &[IGNORING, "pool_mode = session", "default_pool_size = 30"],
    )
    .await
}

async fn replicas_share_two_connections_of_pgbouncer_1_21_in_transaction_mode(
    world: &World,
) -> Result<()> {
    replicas_share(
        world,
        &[
            IGNORING,
            "pool_mode = transaction",
            "default_pool_size = 2",
            "max_prepared_statements = 200",
            "server_round_robin = 1",
        ],
    )
    .await
}

/// They start together on an empty database, and each sees the jobs of the other through.
async fn replicas_share(world: &World, settings: &[&str]) -> Result<()> {
    let pooler = PgBouncer::start(&world.postgres.create_database().await?, settings).await?;
    let mut home = world.home(Database::Sqlite).await?;
    home.args.push(format!("--database-url={}", pooler.url()));
    let start = || home.start(world.plane().kubeconfig());
    let replicas = <[_; 2]>::from(tokio::try_join!(start(), start())?);
    let clients = try_join_all(
        replicas
            .iter()
            .map(|replica| Client::new(replica, Transport::Rest, &[])),
    )
    .await?;
    let ids = try_join_all(clients.iter().cycle().take(8).map(idle_job)).await?;
    for (id, client) in ids.iter().zip(clients.iter().cycle().skip(1)) {
        assert_eq!(
            client.ended(&json!({"id": id})).await?["state"],
            "succeeded"
        );
    }
    for replica in &replicas {
        let log = std::fs::read_to_string(replica.log())?;
        assert!(!log.contains("the database failed"), "{log}");
    }
    Ok(())
}

async fn a_pooler_that_cannot_work_stops_the_start_with_the_setting_to_change(
    world: &World,
) -> Result<()> {
    let untracked = if PgBouncer::tracks_statements() {
        "max_prepared_statements = 0"
    } else {
        ""
    };
    for (settings, mentions) in [
        (
            &[][..],
            "add extra_float_digits to ignore_startup_parameters",
        ),
        (
            &[IGNORING, "pool_mode = transaction", untracked],
            "max_prepared_statements",
        ),
    ] {
        let pooler = PgBouncer::start(&world.postgres.create_database().await?, settings).await?;
        assert_mentions(
            &world
                .complaint_about(&["--database-url", pooler.url()])
                .await,
            mentions,
        );
    }
    Ok(())
}

async fn a_read_only_server_is_refused_and_one_that_turns_so_is_left(world: &World) -> Result<()> {
    let server = Postgres::start_without_scram().await?;
    let flags = ["--database-url", &server.create_database().await?];
    let (gateway, client) = world.gateway_with(Transport::Rest, &flags).await?;
    idle_job(&client).await?;

    server.set_read_only(true).await?;
    wait::until("its connections to be closed", || async {
        Ok(std::fs::read_to_string(gateway.log())?
            .contains("it is read-only")
            .then_some(()))
    })
    .await?;
    assert_mentions(
        &world.complaint_about(&flags).await,
        "give the address of the primary",
    );
    let (is_ok, report) =
        crate::diagnostics::check(world, world.plane().kubeconfig(), &flags).await?;
    assert!(!is_ok && report.contains("it is read-only"), "{report}");

    server.set_read_only(false).await?;
    wait::until("a job to run again", || async {
        idle_job(&client).await.map(Some)
    })
    .await
    .map(drop)
}
