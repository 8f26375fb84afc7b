//! The programs in `examples/`.

use std::process::Output;

use karmada_gateway_sandbox::programs::{self, python_tool, repository};
use tokio::process::Command;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            curl_migrates,
            grpcurl_reads_the_fleet,
            a_generated_python_client_migrates
        ]
    );
}

async fn run(world: &World, command: &mut Command) -> Result<Output> {
    command
        .current_dir(repository())
        .env("no_proxy", "127.0.0.1");
    command
        .env("GATEWAY", world.gateway.url())
        .env("TOKEN", world.gateway.token(&[])?);
    Ok(command.output().await?)
}

#[track_caller]
fn said(output: Output, should_succeed: bool) -> String {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.success(), should_succeed, "{text}");
    text
}

async fn curl_migrates(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let first = format!(
        "/apis/apps/v1/namespaces/{}/deployments/first",
        app.namespace
    );
    let label = json!({"metadata": {"labels": {"tier": "front"}}});
    world.member("member1").merge_patch(&first, &label).await?;
    let migrate = async |cluster| {
        run(
            world,
            Command::new("sh").args([
                "examples/curl.sh",
                cluster,
                &app.namespace,
                "tier in (front)",
            ]),
        )
        .await
    };
    assert_mentions(&said(migrate("nowhere").await?, false), "CLUSTER_NOT_FOUND");
    assert_mentions(
        &said(migrate("member1").await?, true),
        "kind: PropagationPolicy",
    );
    assert_eq!(
        world.member("member1").get(&first).await?["metadata"]["labels"]["karmada.io/managed"],
        "true"
    );

    Ok(())
}

async fn grpcurl_reads_the_fleet(world: &World) -> Result<()> {
    let grpcurl = programs::find("grpcurl").await?;
    let path = format!(
        "{}:{}",
        grpcurl.parent().unwrap().display(),
        std::env::var("PATH")?
    );
    let text = said(
        run(
            world,
            Command::new("sh")
                .arg("examples/grpcurl.sh")
                .env("PATH", path),
        )
        .await?,
        true,
    );
    for part in [
        "system:admin",
        r#""name": "member3""#,
        r#""name": "node1""#,
        "cpuMillicores",
    ] {
        assert_mentions(&text, part);
    }
    Ok(())
}

async fn a_generated_python_client_migrates(world: &World) -> Result<()> {
    let (app, client) = (
        App::pair(world).await?,
        world.fleet.dir().join("python-client"),
    );
    let before = app.snapshot().await?;
    said(
        run(
            world,
            Command::new("sh")
                .arg("examples/generate-python.sh")
                .arg(&client)
                .env("PYTHON", python_tool("python")?),
        )
        .await?,
        true,
    );
    let migrate = async |name| {
        let mut python = Command::new(python_tool("python")?);
        run(
            world,
            python
                .args(["examples/migrate.py", "member1", &app.namespace, name])
                .env("PYTHONPATH", &client),
        )
        .await
    };
    assert_mentions(&said(migrate("absent").await?, false), "absent");
    assert_mentions(&said(migrate("first").await?, true), "job     succeeded");
    app.assert_unchanged(&before).await
}
