//! The fleet's behaviour. Each test holds on real Karmada too, which keeps the stand-in honest.

mod hazards;
mod members;
mod proxy;

use std::sync::LazyLock;

use anyhow::Result;
use karmada_gateway_sandbox::{Cluster, Fleet, wait};
use serde_json::Value;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static FLEET: LazyLock<Result<Fleet>> = LazyLock::new(|| RUNTIME.block_on(Fleet::start(1)));

/// Runs a test on the shared fleet, giving it the control plane and the one member.
fn on_fleet(test: impl AsyncFnOnce(&Fleet, &Cluster, &Cluster) -> Result<()>) -> Result<()> {
    let fleet = FLEET
        .as_ref()
        .map_err(|error| anyhow::anyhow!("{error:#}"))?;
    RUNTIME.block_on(test(fleet, fleet.control_plane(), fleet.member("member1")?))
}

async fn when(cluster: &Cluster, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    wait::until(path, || async {
        Ok(Some(cluster.get(path).await?).filter(&holds))
    })
    .await
}

async fn when_gone(cluster: &Cluster, path: &str) -> Result<()> {
    let gone = || async { Ok(cluster.get_opt(path).await?.is_none().then_some(())) };
    wait::until(&format!("{path} to go"), gone).await
}

fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"]["karmada.io/managed"] == "true"
}

fn has_condition(object: &Value, kind: &str, status: &str) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == status)
}
