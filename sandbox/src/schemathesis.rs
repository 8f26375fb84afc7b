//! Runs Schemathesis against a gateway, behind `./dev schemathesis`.
//!
//! It writes whatever the description allows, as the administrator, so it gets a fleet of its own.

use anyhow::{Result, ensure};

use crate::{Fleet, Gateway, client::Client, object::Object, programs};

/// No generated kubeconfig may lead the gateway to another host.
pub const GATEWAY_FLAG: &str = "--join-endpoints=nowhere.invalid";

/// Each is a file of settings, and the paths that it is for.
const PASSES: [(&str, &str); 2] = [
    ("existing.toml", "^/v1/(resources|clusters|jobs|top|pods)/"),
    ("anything.toml", "^/v1/"),
];

const FLAGS: [&str; 7] = [
    // The other checks take a refusal of well-formed input for a fault, though it names nothing that exists.
    "--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance,ignored_auth",
    // A watch never ends.
    "--exclude-operation-id=WatchResources",
    "--exclude-operation-id=StreamJobTransitions",
    "--seed=1",
    "--max-examples=30",
    "--request-timeout=90",
    "--generation-database=none",
];

pub async fn run(fleet: &Fleet, gateway: &Gateway, args: &[String]) -> Result<()> {
    let client = Client::of(gateway)?;
    let migrations = client.get("/v1/jobs?kind=migration").await?;
    let mut is_clean = true;
    for (settings, paths) in PASSES {
        let status = tokio::process::Command::new(programs::python_tool("schemathesis")?)
            .arg("--config-file")
            .arg(
                programs::repository()
                    .join("fuzz/schemathesis")
                    .join(settings),
            )
            .args([
                "run",
                &format!("{}/openapi.json", client.url),
                "--include-path-regex",
                paths,
            ])
            .args(FLAGS)
            .args(args)
            .env("TOKEN", &client.token)
            .env("JOB", migrations["items"][0]["id"].text())
            .env("NO_PROXY", "*")
            .current_dir(fleet.dir())
            .kill_on_drop(true)
            .status()
            .await?;
        is_clean &= status.success();
    }
    ensure!(is_clean, "Schemathesis found a fault, or could not run");
    Ok(())
}
