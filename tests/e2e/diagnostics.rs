//! `/v1/diagnostics` and `check`.

use std::path::Path;

use karmada_gateway_sandbox::ports;

use crate::cache::{cached, two_pods};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { Diagnose: DiagnoseRequest => Diagnosis }
    each!(
        suite,
        Transport::BOTH,
        [a_caller_who_cannot_reach_a_member_gets_the_rbac_that_mends_it]
    );
    tests!(
        suite,
        [
            check_prints_all_the_rbac_that_a_bare_service_account_needs,
            check_names_each_part_that_fails
        ]
    );
}

async fn a_caller_who_cannot_reach_a_member_gets_the_rbac_that_mends_it(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let request = json!({"clusters": ["member1"]});
    let healthy = world
        .admin(transport)
        .await?
        .ok("Diagnose", request.clone())
        .await?;
    assert!(
        column(&healthy["checks"], "/state")
            .iter()
            .every(|state| *state == "ok"),
        "{healthy}"
    );
    assert_eq!(
        (
            &healthy["fixes"],
            &named(&healthy["checks"], "cache")["cluster"]
        ),
        (&json!([]), &json!("member1"))
    );

    let (user, group) = (world.unique("newcomer"), world.unique("team"));
    let client = Client::new(
        &world.gateway,
        transport,
        &["--user", &user, "--group", &group],
    )
    .await?;
    let before = client.ok("Diagnose", request.clone()).await?;
    assert_eq!(
        (&before["ok"], &named(&before["checks"], "member")["state"]),
        (&json!(false), &json!("failed"))
    );
    assert_eq!(column(&before["fixes"], "/cluster"), ["Karmada"]);
    world
        .plane()
        .apply(before["fixes"][0]["yaml"].as_str().unwrap())
        .await?;
    let after = wait::until("the fix to work", || async {
        Ok(Some(client.ok("Diagnose", request.clone()).await?).filter(|it| it["ok"] == true))
    });
    assert_eq!(
        named(&after.await?["checks"], "reading")["state"],
        "warning"
    );

    // Naming the group gives its other members nothing.
    let colleague = Client::new(
        &world.gateway,
        transport,
        &["--user", "colleague", "--group", &group],
    )
    .await?;
    assert_mentions(
        &named(
            &colleague.ok("Diagnose", request).await?["checks"],
            "member",
        )["message"],
        "clusters/proxy",
    );
    Ok(())
}

/// Whether it succeeded, and what it printed.
pub async fn check(world: &World, kubeconfig: &Path, flags: &[&str]) -> Result<(bool, String)> {
    let mut command = tokio::process::Command::new(&*BINARY);
    command
        .args(["check", "--clusters=member1,member2", "--data-dir"])
        .arg(&world.data_dir);
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .args(flags)
        .env_remove("DATABASE_URL");
    let output = command
        .env_remove("HTTPS_PROXY")
        .env_remove("https_proxy")
        .output()
        .await?;
    Ok((
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

async fn check_prints_all_the_rbac_that_a_bare_service_account_needs(world: &World) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    world
        .plane()
        .create(&accounts, &json!({"metadata": {"name": "gateway"}}))
        .await?;
    let token = world
        .plane()
        .create(&format!("{accounts}/gateway/token"), &json!({"spec": {}}))
        .await?["status"]["token"]
        .take();
    let kubeconfig = world.file(&world.kubeconfig_as(json!({"token": token}))?)?;
    let (is_ok, report) = check(world, &kubeconfig, &[]).await?;
    assert!(!is_ok && report.contains("; impersonate users"), "{report}");

    // Each grant uncovers the next: the control plane, then the proxy, then the members.
    wait::until("every fix to be applied", || async {
        let (is_ok, report) = check(world, &kubeconfig, &[]).await?;
        for fix in report.split("\n# Apply in ").skip(1) {
            match fix.split_once(":\n").unwrap() {
                ("Karmada", yaml) => world.plane().apply(yaml).await?,
                (member, yaml) => world.member(member).apply(yaml).await?,
            }
        }
        anyhow::ensure!(is_ok && !report.contains("warning"), "{report}");
        Ok(Some(()))
    })
    .await?;
    let gateway = world
        .home(Database::Sqlite)
        .await?
        .start(&kubeconfig)
        .await?;
    let client = Client::new(
        &gateway,
        Transport::Rest,
        &["--user", karmada_gateway_sandbox::ADMIN],
    )
    .await?;
    // This user has no rights of their own in the members, and gets none from the gateway's.
    assert_eq!(
        client.problem("ListResources", request.clone()).await["reason"],
        "FORBIDDEN"
    );
    let user = world.unique("reader");
    crate::cache::let_read(world, &user, "member1", &namespace, &["list"]).await?;
    let client = Client::new(&gateway, Transport::Rest, &["--user", &user]).await?;
    assert_eq!(
        crate::resources::rows(&cached(&client, "ListResources", &request).await?),
        ["member1/a"]
    );
    Ok(())
}

async fn check_names_each_part_that_fails(world: &World) -> Result<()> {
    let closed = format!("127.0.0.1:{}", ports::reserve()?);
    let (database, issuer) = (
        format!("--database-url=postgres://u:hunter2@{closed}/db"),
        format!("--oidc-issuer=http://{closed}"),
    );
    let (is_ok, report) = check(
        world,
        world.plane().kubeconfig(),
        &[&database, &issuer, "--oidc-audience=a", "--user=stranger"],
    )
    .await?;
    let failed = words(&report)
        .into_iter()
        .filter(|line| line.first().is_some_and(|state| state == "FAILED"));
    assert_eq!(
        Vec::from_iter(failed.map(|line| line[1].clone())),
        ["database", "issuer", "member", "member"],
        "{report}"
    );
    assert!(!is_ok && !report.contains("hunter2"));

    let database = format!("--database-url={}", world.postgres.create_database().await?);
    let (is_ok, report) = check(world, world.plane().kubeconfig(), &[&database]).await?;
    assert!(is_ok && report.contains("PostgreSQL answers"), "{report}");
    Ok(())
}
