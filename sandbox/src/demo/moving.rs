//! An app that moves from one member to another.

use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::client::{Client, ensure_succeeded};
use crate::object::Object;
use crate::{Census, Cluster, Fleet, Mode, workloads};

const NAMESPACE: &str = "demo-move";

pub(super) async fn move_one(
    fleet: &Fleet,
    api: &Client,
    [from, to]: [&Cluster; 2],
    out: &mut (impl Write + Send),
) -> Result<()> {
    workloads::install(from, NAMESPACE, 1).await?;
    let name = workloads::name(0);
    let migration = json!({"clusters": [from.name()], "namespace": NAMESPACE, "all": true});
    ensure_succeeded(
        &api.ended(&api.post("/v1/migrations", &migration).await?)
            .await?,
    )?;

    // The stand-in ignores pins, and so could not keep the source.
    let is_real = fleet.mode() == Mode::Real;
    let request = json!({"workload": {"type": "deploy", "namespace": NAMESPACE, "name": name}, "from": [from.name()], "to": [to.name()], "dryRun": !is_real});
    writeln!(out, "\nPOST /v1/moves {request}")?;
    let census = Census::start([from, to], NAMESPACE).await?;
    let answer = api.post("/v1/moves", &request).await?;
    if !is_real {
        for copy in answer["moves"][0]["clusters"].items() {
            let [before, after] =
                ["before", "after"].map(|side| copy[side].as_u64().unwrap_or_default());
            writeln!(
                out,
                "  {}  replicas before: {before}, after: {after}",
                copy["cluster"].text()
            )?;
        }
        return Ok(writeln!(
            out,
            "That is the plan. The move itself needs real Karmada; see docs/sandbox.md."
        )?);
    }

    let show = |event: Value| {
        writeln!(
            out,
            "  {:<7} {}",
            event["step"].text(),
            event["message"].text()
        )?;
        Ok(true)
    };
    api.follow(&answer, show).await?;
    ensure_succeeded(&api.ended(&answer).await?)?;
    let lowest = census.lowest()?.remove(&name).unwrap_or_default();
    ensure!(lowest > 0, "{name} had no ready pod for a moment");
    Ok(writeln!(
        out,
        "{name} now runs in {}, and never had fewer ready pods than {lowest}.",
        to.name()
    )?)
}
