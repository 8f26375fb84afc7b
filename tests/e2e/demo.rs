//! What `./dev demo` shows.

use karmada_gateway_sandbox::demo;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(suite, [the_demo_migrates_an_app_and_its_lines_work]);
}

async fn the_demo_migrates_an_app_and_its_lines_work(world: &World) -> Result<()> {
    let mut shown = Vec::new();
    demo::run(&world.fleet, &world.gateway, &mut shown).await?;
    // Not of the shared gateway, whose jobs a replica would take.
    let own = world
        .home(Database::Postgres)
        .await?
        .start(world.plane().kubeconfig())
        .await?;
    let _replica = demo::suggest_kubectl(&world.fleet, &own, &mut shown).await?;
    let shown = String::from_utf8(shown)?;
    assert!(
        shown.contains("pods are the same ones")
            && shown.contains("grpcurl")
            && shown.contains("/console/#token=ey"),
        "{shown}"
    );

    assert_mentions(&shown, "POST /v1/moves");
    let lines = shown.lines().map(str::trim);
    let script: Vec<_> = lines
        .filter(|line| {
            line.starts_with("TOKEN=") || line.starts_with("curl ") || line.contains("--kubeconfig")
        })
        .collect();
    let mut shell = tokio::process::Command::new("sh");
    let output = shell
        .arg("-ec")
        .arg(script.join("\n"))
        .env("no_proxy", "*")
        .env("HOME", world.fleet.dir())
        .output()
        .await?;
    let answers = String::from_utf8(output.stdout)?;
    assert!(
        output.status.success() && !answers.contains("urn:karmada-gateway:problem"),
        "{answers}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert!(
        answers.contains("kind: PropagationPolicy") && answers.contains(r#""kind":"migration""#),
        "{answers}"
    );

    assert_mentions(&answers, "@member1");
    assert_mentions(
        &String::from_utf8(output.stderr)?,
        "would be updated: /spec/replicas",
    );

    let client = world.admin(Transport::Rest).await?;
    wait::until("the new version to be pending", || async {
        let pending = client
            .ok("ListPendingChanges", json!({"namespace": "demo-web"}))
            .await?;
        Ok((pending.to_string().matches("frontend:5.2").count() >= MEMBERS.len()).then_some(()))
    })
    .await?;
    let resume = json!({"policy": {"namespace": "demo-web", "name": "frontend"}});
    client.ok("ResumePropagation", resume).await.map(drop)
}
