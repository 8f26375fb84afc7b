//! A member that the cluster proxy cannot reach, as in Pull mode.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [a_configured_kubeconfig_replaces_the_proxy_but_not_its_rights]
    );
}

async fn a_configured_kubeconfig_replaces_the_proxy_but_not_its_rights(
    world: &World,
) -> Result<()> {
    let (app, tap, mut home) = (
        App::pair(world).await?,
        Tap::start(world).await?,
        world.home(Database::Sqlite).await?,
    );
    let config = world.fleet.dir().join(world.unique("config"));
    std::fs::write(
        &config,
        format!(
            "[members.member1]\nkubeconfig = {:?}\ncontext = \"member1\"\n",
            app.member.kubeconfig()
        ),
    )?;
    home.args
        .extend(["--config".to_owned(), config.display().to_string()]);
    let gateway = home.start(&tap.kubeconfig).await?;
    let _no_proxy = tap.trap(Fault::Status(503), &["/member1/proxy"]);

    let (admin, before) = (
        Client::new(&gateway, Transport::Rest, &[]).await?,
        app.snapshot().await?,
    );
    let job = admin
        .run("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    assert_eq!(
        app.managed().await?,
        ["configmaps/common", "deployments/first"]
    );
    app.assert_rolls_back(&admin, &job, &before).await?;

    let user = world.unique("puller");
    let client = Client::new(&gateway, Transport::Rest, &["--user", &user]).await?;
    let read = |kind| json!({"type": kind, "namespace": app.namespace, "operationScope": "members", "clusters": ["member1"]});
    world
        .grant(
            app.member,
            &user,
            &app.namespace,
            json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
        )
        .await?;
    assert_problem(
        &client.problem("ListResources", read("pods")).await,
        403,
        "FORBIDDEN",
        "proxy of member1",
    );
    world.grant_proxy(&user, "member1", &["get"]).await?;
    assert_eq!(
        column(
            &client.ok("ListResources", read("pods")).await?["items"],
            "/name"
        )
        .len(),
        2
    );
    assert_problem(
        &client.problem("ListResources", read("secrets")).await,
        403,
        "FORBIDDEN",
        &user,
    );
    Ok(())
}
