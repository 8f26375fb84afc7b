//! What `./dev demo` shows.

use karmada_gateway_sandbox::demo;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(suite, [the_demo_migrates_an_app_and_its_curl_lines_work]);
}

async fn the_demo_migrates_an_app_and_its_curl_lines_work(world: &World) -> Result<()> {
    let mut shown = Vec::new();
    demo::run(&world.fleet, &world.gateway, &mut shown).await?;
    let shown = String::from_utf8(shown)?;
    assert!(
        shown.contains("pods are the same ones") && shown.contains("grpcurl"),
        "{shown}"
    );

    let lines = shown.lines().map(str::trim);
    let script: Vec<_> = lines
        .filter(|line| line.starts_with("TOKEN=") || line.starts_with("curl "))
        .collect();
    let mut shell = tokio::process::Command::new("sh");
    let output = shell
        .arg("-ec")
        .arg(script.join("\n"))
        .env("no_proxy", "*")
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
    Ok(())
}
