//! Runs Schemathesis against a gateway, behind `./dev schemathesis`.
//!
//! It writes whatever the description allows, as the administrator, so it gets a fleet of its own.

use anyhow::{Result, ensure};

use crate::{Fleet, Gateway, client::Client, programs};

/// No generated kubeconfig may lead the gateway to another host.
pub const GATEWAY_FLAG: &str = "--join-endpoints=nowhere.invalid";

pub async fn run(fleet: &Fleet, gateway: &Gateway, args: &[String]) -> Result<()> {
    let client = Client::of(gateway)?;
    let status = tokio::process::Command::new(programs::python_tool("schemathesis")?)
        .arg("--config-file")
        .arg(programs::repository().join("fuzz/schemathesis.toml"))
        .args(["run", &format!("{}/openapi.json", client.url)])
        .args(args)
        .env("TOKEN", &client.token)
        .env("NO_PROXY", "*")
        .current_dir(fleet.dir())
        .kill_on_drop(true)
        .status()
        .await?;
    ensure!(
        status.success(),
        "Schemathesis found a fault, or could not run"
    );
    Ok(())
}
